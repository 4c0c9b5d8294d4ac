/*
 * extent.c
 *		Make and free extents.
 */
#include "compat.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/edit.h"
#include "storage/extent.h"
#include "storage/fork.h"
#include "storage/node.h"
#include "storage/procarray.h"
#include "storage/space.h"

typedef struct Extent
{
	BlockNumber first;
	BlockNumber npages;
	TransactionId creator; /* frozen once known to have committed */
} Extent;

static const Extent *
extent_at(const MtLeaf *leaf, int item)
{
	Size size;
	const Extent *extent = mt_leaf_payload(leaf, item, &size);

	if (size != sizeof(Extent))
		mt_leaf_damaged(leaf);
	return extent;
}

BlockNumber
mt_extent_create(Relation rel, uint64 blob_id, BlockNumber npages)
{
	Extent extent = {.npages = npages, .creator = GetCurrentTransactionId()};
	MtLeaf leaf;

	if (!mt_tree_write(rel, MT_TREE_EXTENTS, blob_id, sizeof(extent), &leaf))
		mt_fork_damaged(rel, MT_TREE_EXTENTS);
	extent.first = mt_space_begin_take(rel, npages);
	mt_edit_insert(leaf.buffer, leaf.first, blob_id, &extent, sizeof(extent));
	mt_edit_commit();
	mt_leaf_release(&leaf);

	mt_fork_extend(rel, extent.first + npages);
	return extent.first;
}

void
mt_extent_write(Relation rel, BlockNumber block, const char *page,
				BufferAccessStrategy strategy)
{
	Buffer buffer =
		ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, strategy);

	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), page, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(rel))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

static void
free_item(MtLeaf *leaf, int item)
{
	const Extent *extent = extent_at(leaf, item);
	uint16 removed = item;

	mt_tree_node_check_items(leaf);
	mt_edit_begin(leaf->rel);
	mt_edit_remove(leaf->buffer, &removed, 1);
	mt_space_give_back(leaf->rel, extent->first, extent->npages);
	mt_edit_commit();
	leaf->shrunk = true;
}

static void
freeze_item(MtLeaf *leaf, int item)
{
	const TransactionId frozen = FrozenTransactionId;

	mt_leaf_overwrite(leaf, item, offsetof(Extent, creator), &frozen, sizeof(frozen),
					  NULL);
}

static void
change_extent(Relation rel, uint64 blob_id, void (*change)(MtLeaf *leaf, int item))
{
	MtLeaf leaf;

	mt_tree_write(rel, MT_TREE_EXTENTS, blob_id, 0, &leaf);
	if (leaf.first < mt_leaf_count(&leaf) && mt_leaf_key(&leaf, leaf.first) == blob_id)
		change(&leaf, leaf.first);
	mt_leaf_release(&leaf);
}

void
mt_extent_free(Relation rel, uint64 blob_id)
{
	change_extent(rel, blob_id, free_item);
}

void
mt_extent_keep(Relation rel, uint64 blob_id)
{
	change_extent(rel, blob_id, freeze_item);
}

/* is_named may be NULL, for "all are". */
void
mt_extent_free_unnamed(Relation rel, bool (*is_named)(uint64 blob_id, void *arg),
					   void *arg)
{
	MtLeaf leaf;

	for (bool more = mt_tree_write(rel, MT_TREE_EXTENTS, 0, 0, &leaf); more;
		 more = mt_tree_next(&leaf, PG_UINT64_MAX))
		for (int i = mt_leaf_count(&leaf) - 1; i >= leaf.first; i--)
		{
			TransactionId creator = extent_at(&leaf, i)->creator;

			if (TransactionIdIsNormal(creator) && TransactionIdIsInProgress(creator))
				continue;
			if (!TransactionIdDidCommit(creator) ||
				(is_named && !is_named(mt_leaf_key(&leaf, i), arg)))
				free_item(&leaf, i);
			else if (creator != FrozenTransactionId)
				freeze_item(&leaf, i);
		}
}

void
mt_blob_reclaim(Relation rel)
{
	if (mt_fork_open(rel, false))
		mt_extent_free_unnamed(rel, NULL, NULL);
}
