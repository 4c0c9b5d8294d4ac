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

#include "manifest/manifest.h"
#include "rows/fold.h"

/* Wait for the lock, which is held until the transaction ends. */
extern void mt_fold_lock(Relation rel);
extern bool mt_fold_try_lock(Relation rel);

/* Only for a holder that has changed nothing. */
extern void mt_fold_unlock(Relation rel);

/* Wait until the lock is free, without keeping it. */
extern void mt_fold_wait(Relation rel);

/* Retire an entry in the current command, or raise a serialization failure. */
extern void mt_fold_retire(Relation rel, const MtEntry *entry, MtEntryEffect effect);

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

/* Under the lock: whether no fold has committed that mt_fold_snapshot() misses. */
extern bool mt_fold_is_possible(Relation rel);

/* Whether any transaction, even a running one, has logged deletions since the mark. */
extern bool mt_fold_has_deletions(Relation rel, const MtFoldMark *mark);

/* Whether the snapshot, whose mark this is, misses one that has not been rolled back.
 */
extern bool mt_fold_misses_deletions(Relation rel, Snapshot snapshot,
									 const MtFoldMark *mark);

#endif
