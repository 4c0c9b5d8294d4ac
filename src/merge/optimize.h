/*
 * optimize.h
 *		Merges that run in the caller's own transaction, and pausing the others.
 */
#ifndef MT_OPTIMIZE_H
#define MT_OPTIMIZE_H

#include "utils/relcache.h"

/*
 * Fold, and merge the parts that the caller sees in one partition, or with NULL
 * in each.  With final, the size limit is ignored and a lone part is rewritten
 * too, if that would remove anything.
 */
extern void mt_optimize(Relation rel, const char *partition_id, bool final);

/* Takes effect at once and whatever becomes of the transaction. */
extern void mt_set_merges_stopped(Relation rel, bool stopped);

/* Do for a temporary table what workers do for the others. */
extern void mt_tidy_temporary(Oid relid);

#endif
