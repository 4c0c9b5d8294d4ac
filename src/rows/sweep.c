/*
 * sweep.c
 *		Remove what folds have made redundant, and freeze what remains.
 */
#include "compat.h"

#include "rows/fold.h"
#include "rows/items.h"
#include "storage/wal.h"

static bool
row_is_folded(void *arg, MtLeaf *leaf, int item)
{
	return mt_fold_covers(arg, mt_leaf_key(leaf, item));
}

/* Whether a patch holds nothing and ends nothing. */
static bool
patch_is_spent(MtPatch patch, MtXidState state)
{
	return state == MT_XID_ABORTED ||
		   (state == MT_XID_COMMITTED && !mt_patch_ends_row(patch));
}

static bool
is_folded_or_spent(void *arg, MtLeaf *leaf, int item)
{
	const MtFoldMark *mark = arg;
	uint64 key = mt_leaf_key(leaf, item);

	if (key >= MT_LOG_KEY(0))
		return key < MT_LOG_KEY(mark->deletions_from);
	if (key >= MT_PIECE_KEY(0, 0))
		return mt_fold_covers(mark, MT_PIECE_ROW(key));

	Size size;
	const MtPatchItem *stored = mt_leaf_payload(leaf, item, &size);
	MtPatch patch = mt_patch_of_item(leaf->rel, stored, size);

	if (mt_patch_ends_row(patch) &&
		((uint64) stored->epoch << 32 | stored->xid) < mark->deletions_from &&
		mt_fold_covers(mark, key))
		return true;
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
	MtFoldMark folded = *mark;

	if (trees_are_empty(rel))
		return false;
	if (TransactionIdIsNormal(published_by))
		mt_wal_log_conflict(rel, published_by);

	/* Rows go first, so a deleted row is never found without its patch. */
	mt_items_sweep(rel, MT_TREE_ROWS, 0, folded.tail, row_is_folded, &folded);
	mt_items_sweep(rel, MT_TREE_PATCHES, 0, MT_LOG_KEY(folded.deletions_from),
				   is_folded_or_spent, &folded);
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
