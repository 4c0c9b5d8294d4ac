/*
 * sums.c
 *		Look for transactions that could delete a part of a sum.
 */
#include "compat.h"

#include "access/transam.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "merge/fold.h"
#include "merge/pool.h"
#include "merge/sums.h"

static bool
are_seen_by_all(const MtSnapshot *table, const List *inputs)
{
	TransactionId horizon = GetOldestNonRemovableTransactionId(table->rel);
	ListCell *cell;

	foreach (cell, inputs)
		if (!TransactionIdPrecedes(((const MtEntry *) lfirst(cell))->xmin, horizon))
			return false;
	return true;
}

/*
 * Whether no other snapshot misses a committed row that ours sees.  Rows that this
 * transaction wrote are missed by all, so then other writers are kept out.
 */
static bool
is_alone(const MtSnapshot *table)
{
	TransactionId newest = table->snapshot->xmax;
	int older_snapshots;

	TransactionIdRetreat(newest);
	pfree(GetCurrentVirtualXIDs(newest, true, false,
								PROC_IS_AUTOVACUUM | PROC_IN_VACUUM, &older_snapshots));
	return older_snapshots == 0 &&
		   (!CheckRelationLockedByMe(table->rel, RowExclusiveLock, false) ||
			ConditionalLockRelation(table->rel, ShareLock));
}

/* Snapshots come first: a deleter logs its deletions before it gives up its own. */
bool
mt_may_add_up(const MtSnapshot *table, const List *inputs)
{
	return (are_seen_by_all(table, inputs) ||
			(mt_my_worker == NULL && is_alone(table))) &&
		   !mt_fold_misses_deletions(table->rel, table->snapshot, &table->mark);
}
