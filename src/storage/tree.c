/*
 * tree.c
 *		Find a tree's leaves and change their items.
 */
#include "compat.h"

#include "miscadmin.h"
#include "storage/edit.h"
#include "storage/fork.h"
#include "storage/node.h"

/* A descent fails only if it races with a split or a join, or meets damage. */
#define MAX_DESCENTS 10000

StaticAssertDecl(MT_TREE_ITEM_SPACE(MT_TREE_MAX_PAYLOAD) <= MT_TREE_NODE_CAPACITY,
				 "the largest item must fit in a leaf");

void
mt_leaf_damaged(const MtLeaf *leaf)
{
	mt_fork_damaged(leaf->rel, BufferIsValid(leaf->buffer)
								   ? BufferGetBlockNumber(leaf->buffer)
								   : (BlockNumber) leaf->tree);
}

/* Lock a block if it is a page of the tree and covers key. */
static bool
visit(MtLeaf *page, BlockNumber block, int mode, uint64 key)
{
	const MtTreeNode *node;

	page->buffer = mt_fork_lock(page->rel, block, mode);
	page->page = BufferGetPage(page->buffer);
	node = mt_tree_node_of(page);
	if (((PageHeader) page->page)->pd_special != MT_TREE_NODE_OFFSET ||
		node->tree != page->tree || key < node->low || key > node->high)
	{
		UnlockReleaseBuffer(page->buffer);
		return false;
	}
	page->low = node->low;
	page->high = node->high;
	page->mark = node->mark;
	return true;
}

int
mt_leaf_find(const MtLeaf *leaf, uint64 key)
{
	int low = 0;
	int high = mt_leaf_count(leaf);

	/* Most keys are new and go at the end. */
	if (high == 0 || mt_leaf_key(leaf, high - 1) < key)
		return high;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (mt_leaf_key(leaf, middle) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int
mt_tree_node_first_after(const MtLeaf *page, uint64 key)
{
	return key == PG_UINT64_MAX ? mt_leaf_count(page) : mt_leaf_find(page, key + 1);
}

int
mt_tree_node_child_for(const MtLeaf *parent, uint64 key)
{
	int item = mt_tree_node_first_after(parent, key) - 1;

	if (item < 0)
		mt_leaf_damaged(parent);
	return item;
}

BlockNumber
mt_tree_node_child_block(const MtLeaf *parent, int item)
{
	Size size;
	const BlockNumber *block = mt_leaf_payload(parent, item, &size);

	/* The invalid number would ask the buffer manager for a new page. */
	if (size != sizeof(BlockNumber) || *block < MT_FIXED_BLOCKS ||
		*block == InvalidBlockNumber || *block == BufferGetBlockNumber(parent->buffer))
		mt_leaf_damaged(parent);
	return *block;
}

void
mt_tree_node_lock_child(const MtLeaf *parent, int item, MtLeaf *child)
{
	*child = *parent;
	if (!visit(child, mt_tree_node_child_block(parent, item), BUFFER_LOCK_EXCLUSIVE,
			   mt_leaf_key(parent, item)) ||
		mt_tree_node_of(child)->level + 1 != mt_tree_node_of(parent)->level)
		mt_leaf_damaged(parent);
}

void
mt_tree_node_descend(MtLeaf *page, uint64 key, uint32 level)
{
	int final_mode = page->exclusive ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE;
	BlockNumber block = page->tree;
	int mode = BUFFER_LOCK_SHARE;

	for (int visits = 0; visits < MAX_DESCENTS; visits++)
	{
		uint32 found;

		if (!visit(page, block, mode, key))
		{
			block = page->tree;
			mode = BUFFER_LOCK_SHARE;
			continue;
		}
		found = mt_tree_node_of(page)->level;
		if (found > level)
		{
			block = mt_tree_node_child_block(page, mt_tree_node_child_for(page, key));
			mode = found == level + 1 ? final_mode : BUFFER_LOCK_SHARE;
		}
		else if (found < level && block != page->tree)
		{
			block = page->tree;
			mode = BUFFER_LOCK_SHARE;
		}
		else if (mode == final_mode)
			return;
		else
			mode = final_mode;
		UnlockReleaseBuffer(page->buffer);
	}
	mt_fork_damaged(page->rel, page->tree);
}

static bool
visit_hinted(MtLeaf *leaf, const MtLeafHint *hint, uint64 key)
{
	if (hint->block == MT_META_BLOCK || key < hint->low || key > hint->high ||
		!visit(leaf, hint->block,
			   leaf->exclusive ? BUFFER_LOCK_EXCLUSIVE : BUFFER_LOCK_SHARE, key))
		return false;
	if (mt_tree_node_of(leaf)->level == 0)
		return true;
	UnlockReleaseBuffer(leaf->buffer);
	return false;
}

static bool
lock_leaf(Relation rel, MtTree tree, uint64 key, bool exclusive, MtLeaf *leaf)
{
	MtLeafHint *hints = mt_fork_open(rel, exclusive);

	if (!hints)
		return false;
	*leaf = (MtLeaf){.rel = rel, .tree = tree, .exclusive = exclusive};
	if (!visit_hinted(leaf, &hints[tree], key))
		mt_tree_node_descend(leaf, key, 0);
	hints[tree] =
		(MtLeafHint){BufferGetBlockNumber(leaf->buffer), leaf->low, leaf->high};
	leaf->first = key == leaf->low ? 0 : mt_leaf_find(leaf, key);
	return true;
}

bool
mt_tree_read(Relation rel, MtTree tree, uint64 key, MtLeaf *leaf)
{
	return lock_leaf(rel, tree, key, false, leaf);
}

bool
mt_tree_write(Relation rel, MtTree tree, uint64 key, Size room, MtLeaf *leaf)
{
	Assert(room <= MT_TREE_MAX_PAYLOAD);
	for (;;)
	{
		lock_leaf(rel, tree, key, true, leaf);
		if (room == 0 || mt_leaf_has_room(leaf, room))
			return true;
		UnlockReleaseBuffer(leaf->buffer);
		if (!mt_tree_node_split(rel, tree, key, 0, room))
			return false;
		CHECK_FOR_INTERRUPTS();
	}
}

bool
mt_tree_next(MtLeaf *leaf, uint64 last_key)
{
	mt_leaf_release(leaf);
	if (leaf->high >= last_key)
		return false;
	CHECK_FOR_INTERRUPTS();
	return lock_leaf(leaf->rel, leaf->tree, leaf->high + 1, leaf->exclusive, leaf);
}

static void
unlock(MtLeaf *leaf)
{
	if (BufferIsValid(leaf->buffer))
		UnlockReleaseBuffer(leaf->buffer);
	leaf->buffer = InvalidBuffer;
}

void
mt_leaf_release(MtLeaf *leaf)
{
	bool sparse = leaf->shrunk && mt_tree_node_used(leaf) < MT_TREE_NODE_SPARSE &&
				  (leaf->low > 0 || leaf->high < PG_UINT64_MAX);

	unlock(leaf);
	leaf->shrunk = false;
	if (sparse)
		mt_tree_node_join(leaf->rel, leaf->tree, leaf->low, 0);
}

void
mt_leaf_detach(MtLeaf *leaf, PGAlignedBlock *copy)
{
	memcpy(copy->data, leaf->page, BLCKSZ);
	leaf->page = copy->data;
	unlock(leaf);
}

bool
mt_leaf_has_room(const MtLeaf *leaf, Size size)
{
	return PageGetExactFreeSpace(leaf->page) >= MT_TREE_ITEM_SPACE(size);
}

void
mt_tree_node_check_items(const MtLeaf *page)
{
	const PageHeaderData *header = (const PageHeaderData *) page->page;
	Size total = 0;

	if (mt_leaf_count(page) > (int) (MT_TREE_NODE_CAPACITY / MT_TREE_ITEM_SPACE(1)))
		mt_leaf_damaged(page);
	for (int i = 0; i < mt_leaf_count(page); i++)
	{
		const ItemIdData *id = PageGetItemId(page->page, i + 1);

		if (id->lp_off < header->pd_upper || id->lp_off != MAXALIGN(id->lp_off) ||
			id->lp_len <= sizeof(uint64) ||
			id->lp_off + id->lp_len > (int) MT_TREE_NODE_OFFSET)
			mt_leaf_damaged(page);
		total += MAXALIGN(id->lp_len);
	}
	if (total != MT_TREE_NODE_OFFSET - header->pd_upper)
		mt_leaf_damaged(page);
}

static void
commit(MtLeaf *leaf, const MtLeafStamp *stamp)
{
	if (stamp)
	{
		if (stamp->mark > leaf->mark)
		{
			leaf->mark = stamp->mark;
			mt_edit_write(leaf->buffer,
						  MT_TREE_NODE_OFFSET + offsetof(MtTreeNode, mark),
						  &stamp->mark, sizeof(uint64));
		}
		mt_fork_stamp(leaf->rel, stamp);
	}
	mt_edit_commit();
}

void
mt_leaf_insert(MtLeaf *leaf, uint64 key, const void *payload, Size size,
			   const MtLeafStamp *stamp)
{
	Assert(leaf->exclusive && size > 0);
	if (key < leaf->low || key > leaf->high || !mt_leaf_has_room(leaf, size))
		mt_leaf_damaged(leaf);
	mt_edit_begin(leaf->rel);
	mt_edit_insert(leaf->buffer, mt_tree_node_first_after(leaf, key), key, payload,
				   size);
	commit(leaf, stamp);
}

void
mt_leaf_overwrite(MtLeaf *leaf, int item, Size offset, const void *bytes, Size size,
				  const MtLeafStamp *stamp)
{
	Size payload_size;
	const char *payload = mt_leaf_payload(leaf, item, &payload_size);

	Assert(leaf->exclusive);
	if (offset + size > payload_size)
		mt_leaf_damaged(leaf);
	mt_edit_begin(leaf->rel);
	mt_edit_write(leaf->buffer, payload - leaf->page + offset, bytes, size);
	commit(leaf, stamp);
}

void
mt_leaf_remove(MtLeaf *leaf, const uint16 *items, int nitems, const MtLeafStamp *stamp)
{
	Assert(leaf->exclusive);
	if (nitems == 0)
		return;
	mt_tree_node_check_items(leaf);
	mt_edit_begin(leaf->rel);
	mt_edit_remove(leaf->buffer, items, nitems);
	commit(leaf, stamp);
	leaf->shrunk = true;
}
