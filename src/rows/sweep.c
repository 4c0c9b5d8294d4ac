/*
 * sweep.c
 *		Remove what folds have made redundant, and freeze what remains.
 */
#include "compat.h"

#include "rows/fold.h"
#include "rows/idset.h"
#include "rows/items.h"
#include "storage/wal.h"

/* Whether a patch holds nothing and ends nothing. */
static bool
patch_is_spent(MtPatch patch, MtXidState state)
{
	return state == MT_XID_ABORTED ||
		   (state == MT_XID_COMMITTED && !mt_patch_ends_row(patch));
}

typedef struct Removal
{
	const MtFoldMark *mark;
	MtIdSet *deleted; /* ids whose patches have no more to say */
	uint64 log_end;	  /* entries before this position have no more to say either */
} Removal;

static bool
row_is_folded(void *arg, MtLeaf *leaf, int item)
{
	return mt_fold_covers(((const Removal *) arg)->mark, mt_leaf_key(leaf, item));
}

static bool
list_folded_deletions(void *arg, uint64 position, MtStamp stamp, const MtRowId *ids,
					  int nids)
{
	Removal *removal = arg;

	if (mt_xid_state(stamp.xid) != MT_XID_COMMITTED)
		return true;
	for (int i = 0; i < nids; i++)
	{
		/* A row that is still in row form needs its patch. */
		if (mt_fold_covers(removal->mark, ids[i]))
			mt_idset_add(removal->deleted, ids[i]);
		else
			removal->log_end = Min(removal->log_end, position);
	}
	return true;
}

static bool
is_folded_or_spent(void *arg, MtLeaf *leaf, int item)
{
	const Removal *removal = arg;
	uint64 key = mt_leaf_key(leaf, item);

	if (key >= MT_LOG_KEY(0))
		return true;
	if (key >= MT_PIECE_KEY(0, 0))
		return mt_fold_covers(removal->mark, MT_PIECE_ROW(key));
	if (mt_idset_has(removal->deleted, key))
		return true;

	Size size;
	const void *payload = mt_leaf_payload(leaf, item, &size);
	MtPatch patch = mt_patch_of_item(leaf->rel, payload, size);

	return patch_is_spent(patch, mt_xid_state(patch.stamp.xid));
}

static bool
stop_at_once(void *arg, uint64 key, const void *payload, Size size)
{
	return false;
}

static bool
trees_are_empty(Relation rel)
{
	return mt_items_visit(rel, MT_TREE_ROWS, 0, PG_UINT64_MAX, stop_at_once, NULL) &&
		   mt_items_visit(rel, MT_TREE_PATCHES, 0, PG_UINT64_MAX, stop_at_once, NULL);
}

bool
mt_fold_remove(Relation rel, const MtFoldMark *mark, TransactionId published_by)
{
	if (trees_are_empty(rel))
		return false;
	if (TransactionIdIsNormal(published_by))
		mt_wal_log_conflict(rel, published_by);

	Removal removal = {mark, mt_idset_create(), mark->deletions_from};

	mt_deletions_walk(rel, 0, mark->deletions_from, list_folded_deletions, &removal);

	/* Rows, then patches, then the log: each is found through the next. */
	mt_items_sweep(rel, MT_TREE_ROWS, 0, mark->tail, row_is_folded, &removal);
	mt_items_sweep(rel, MT_TREE_PATCHES, 0, MT_LOG_KEY(removal.log_end) - 1,
				   is_folded_or_spent, &removal);
	mt_idset_destroy(removal.deleted);
	return !trees_are_empty(rel);
}

static bool
is_older(TransactionId xid, TransactionId cutoff)
{
	return TransactionIdIsNormal(xid) && TransactionIdPrecedes(xid, cutoff);
}

/* For rows, reservations and log entries, which all begin with a stamp. */
static bool
freeze_stamp(void *arg, MtLeaf *leaf, int item)
{
	Size size;
	const MtStamp *stamp = mt_leaf_payload(leaf, item, &size);

	if (size < sizeof(MtStamp))
		mt_leaf_damaged(leaf);
	if (is_older(stamp->xid, *(const TransactionId *) arg))
	{
		TransactionId settled = TransactionIdDidCommit(stamp->xid)
									? FrozenTransactionId
									: InvalidTransactionId;

		mt_leaf_overwrite(leaf, item, offsetof(MtStamp, xid), &settled, sizeof(settled),
						  NULL);
	}
	return false;
}

static bool
freeze_patch(void *arg, MtLeaf *leaf, int item)
{
	Size size;
	const void *payload = mt_leaf_payload(leaf, item, &size);
	MtPatch patch = mt_patch_of_item(leaf->rel, payload, size);
	const uint8 frozen = true;

	if (patch_is_spent(patch, mt_xid_state(patch.stamp.xid)))
		return true;
	if (is_older(patch.stamp.xid, *(const TransactionId *) arg))
		mt_leaf_overwrite(leaf, item, offsetof(MtPatchItem, frozen), &frozen,
						  sizeof(frozen), NULL);
	return false;
}

void
mt_fold_freeze(Relation rel, TransactionId cutoff)
{
	TransactionId newest_frozen = cutoff;

	if (trees_are_empty(rel))
		return;
	TransactionIdRetreat(newest_frozen);
	mt_wal_log_conflict(rel, newest_frozen);
	mt_items_sweep(rel, MT_TREE_ROWS, 0, PG_UINT64_MAX, freeze_stamp, &cutoff);
	mt_items_sweep(rel, MT_TREE_PATCHES, 0, MT_MAX_ROW_ID, freeze_patch, &cutoff);
	mt_items_sweep(rel, MT_TREE_PATCHES, MT_LOG_KEY(0), PG_UINT64_MAX, freeze_stamp,
				   &cutoff);
}
