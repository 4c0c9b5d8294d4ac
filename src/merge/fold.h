/*
 * fold.h
 *		Move row-form rows into parts, and logged deletions into masks.
 *
 * Everything that retires a manifest entry holds the table's fold lock, from
 * before it looks at the manifest until it commits.  Readers and inserts never
 * take that lock, and merges take it only to choose and to swap.
 */
#ifndef MT_MERGE_FOLD_H
#define MT_MERGE_FOLD_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

/* Wait for the lock, which is held until the transaction ends. */
extern void mt_fold_lock(Relation rel);
extern bool mt_fold_try_lock(Relation rel);

/* Only for a holder that has changed nothing. */
extern void mt_fold_unlock(Relation rel);

/*
 * The snapshot for work under the lock, unregistered: the latest one, or the
 * transaction's own if that must be repeatable.
 */
extern Snapshot mt_fold_snapshot(void);

/*
 * Take the lock, fold what mt_fold_snapshot() sees and increment the command
 * counter.  With purge_superseded, also mask the rows of a replacing table that
 * newer versions hide, so that removing a newer one cannot bring them back.
 * Raises a serialization failure if a repeatable snapshot is too old for that.
 * Returns whether anything changed.
 */
extern bool mt_fold_now(Relation rel, bool purge_superseded);

#endif
