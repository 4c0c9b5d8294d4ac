/*
 * node.c
 *		Split and join a tree's pages.
 *
 * Each split or join is one edit under the parent's lock, so the tree is whole at
 * every point of the WAL.  A full parent is split first, as a step of its own.  The
 * root never moves: it hands its items to a new child, or takes those of its only one.
 */
#include "compat.h"

#include "storage/edit.h"
#include "storage/fork.h"
#include "storage/node.h"
#include "storage/space.h"

static bool
is_root(const MtLeaf *page)
{
	return BufferGetBlockNumber(page->buffer) == (BlockNumber) page->tree;
}

static void
append_items(PGAlignedBlock *image, const MtLeaf *source, int from, int to)
{
	for (int i = from; i < to; i++)
	{
		const ItemIdData *id = PageGetItemId(source->page, i + 1);

		if (PageAddItem(image->data, source->page + id->lp_off, id->lp_len,
						InvalidOffsetNumber, false, false) == InvalidOffsetNumber)
			mt_leaf_damaged(source);
	}
}

/* Begin an edit that stores the image in a new page. */
static BlockNumber
begin_with_new_page(Relation rel, const PGAlignedBlock *image)
{
	BlockNumber block = mt_space_begin_take(rel, 1);
	Buffer buffer = mt_fork_lock_new(rel, block);

	mt_edit_replace(buffer, image);
	mt_edit_adopt(buffer);
	return block;
}

static void
edit_node(const MtLeaf *page, const MtTreeNode *node)
{
	mt_edit_write(page->buffer, MT_TREE_NODE_OFFSET, node, sizeof(*node));
}

static void
edit_child_block(const MtLeaf *parent, int item, BlockNumber block)
{
	mt_edit_write(parent->buffer,
				  (char *) mt_leaf_payload(parent, item, NULL) - parent->page, &block,
				  sizeof(block));
}

static void
edit_blank_page(const MtLeaf *page)
{
	static PGAlignedBlock blank;

	mt_tree_node_init(&blank, &(MtTreeNode){0});
	mt_edit_replace(page->buffer, &blank);
}

static void
edit_free_page(const MtLeaf *page)
{
	edit_blank_page(page);
	mt_space_give_back(page->rel, BufferGetBlockNumber(page->buffer), 1);
}

/* Whether the newest item, which is the lowest in the page, comes shortly before. */
static bool
follows_newest(const MtLeaf *page, int position)
{
	for (int i = Max(position - 4, 0); i < position; i++)
		if (PageGetItemId(page->page, i + 1)->lp_off ==
			((PageHeader) page->page)->pd_upper)
			return true;
	return false;
}

/*
 * The lowest key of the right half, or 0 if there is no way to split.  A key's items
 * stay together.  Ascending keys leave full leaves behind.
 */
static uint64
choose_separator(const MtLeaf *page, uint64 key)
{
	int count = mt_leaf_count(page);
	uint64 last = mt_leaf_key(page, count - 1);
	Size half = mt_tree_node_used(page) / 2;
	int position = mt_tree_node_first_after(page, key);
	Size before = 0;
	uint64 separator = 0;

	if (mt_tree_node_of(page)->level > 0)
		return mt_leaf_key(page, count / 2);
	if (key > last && (page->high == PG_UINT64_MAX || follows_newest(page, count)))
		return last + 1;
	if (key < last && position > count / 2 && follows_newest(page, position))
		return mt_leaf_key(page, position);

	for (int i = 1; i < count && (separator == 0 || before < half); i++)
	{
		Size size;

		mt_leaf_payload(page, i - 1, &size);
		before += MT_TREE_ITEM_SPACE(size);
		if (mt_leaf_key(page, i - 1) != mt_leaf_key(page, i))
			separator = mt_leaf_key(page, i);
	}
	if (separator != 0 || key == last)
		return separator;
	return key > last ? last + 1 : last;
}

static void
push_root_down(const MtLeaf *root)
{
	MtTreeNode node = *mt_tree_node_of(root);
	PGAlignedBlock child;
	PGAlignedBlock image;
	BlockNumber block;

	memcpy(child.data, root->page, BLCKSZ);
	node.level++;
	mt_tree_node_init(&image, &node);
	block = begin_with_new_page(root->rel, &child);
	mt_edit_replace(root->buffer, &image);
	mt_edit_insert(root->buffer, 0, 0, &block, sizeof(block));
	mt_edit_commit();
}

static bool
split_child(const MtLeaf *parent, int item, const MtLeaf *child, uint64 key)
{
	int count = mt_leaf_count(child);
	MtTreeNode left = *mt_tree_node_of(child);
	MtTreeNode right = left;
	PGAlignedBlock left_image;
	PGAlignedBlock right_image;
	BlockNumber block;
	int nleft;

	mt_tree_node_check_items(child);
	right.low = choose_separator(child, key);
	if (right.low == 0)
		return false;
	if (right.low <= left.low || right.low > left.high)
		mt_leaf_damaged(child);
	left.high = right.low - 1;
	nleft = mt_leaf_find(child, right.low);

	mt_tree_node_init(&right_image, &right);
	append_items(&right_image, child, nleft, count);
	block = begin_with_new_page(child->rel, &right_image);
	if (nleft == count)
		edit_node(child, &left);
	else
	{
		mt_tree_node_init(&left_image, &left);
		append_items(&left_image, child, 0, nleft);
		mt_edit_replace(child->buffer, &left_image);
	}
	mt_edit_insert(parent->buffer, item + 1, right.low, &block, sizeof(block));
	mt_edit_commit();
	return true;
}

bool
mt_tree_node_split(Relation rel, MtTree tree, uint64 key, uint32 level, Size room)
{
	MtLeaf parent = {.rel = rel, .tree = tree, .exclusive = true};
	bool possible = true;

	mt_tree_node_descend(&parent, key, level + 1);
	if (mt_tree_node_of(&parent)->level <= level)
	{
		if (!mt_leaf_has_room(&parent, room))
			push_root_down(&parent);
	}
	else if (!mt_leaf_has_room(&parent, sizeof(BlockNumber)))
	{
		UnlockReleaseBuffer(parent.buffer);
		return mt_tree_node_split(rel, tree, key, level + 1, sizeof(BlockNumber));
	}
	else
	{
		int item = mt_tree_node_child_for(&parent, key);
		MtLeaf child;

		mt_tree_node_lock_child(&parent, item, &child);
		if (!mt_leaf_has_room(&child, room))
			possible = split_child(&parent, item, &child, key);
		UnlockReleaseBuffer(child.buffer);
	}
	UnlockReleaseBuffer(parent.buffer);
	return possible;
}

static void
join_pair(const MtLeaf *parent, int item, const MtLeaf *left, const MtLeaf *right)
{
	MtTreeNode node = *mt_tree_node_of(left);
	bool left_empty = mt_leaf_count(left) == 0;
	bool one_empty = left_empty != (mt_leaf_count(right) == 0);
	uint16 removed = item + 1;
	PGAlignedBlock image;
	BlockNumber block;
	const MtLeaf *kept;

	/* Items stay where they are if they can; else the lower block is kept. */
	if (one_empty)
		kept = left_empty ? right : left;
	else
		kept = BufferGetBlockNumber(left->buffer) < BufferGetBlockNumber(right->buffer)
				   ? left
				   : right;
	block = BufferGetBlockNumber(kept->buffer);
	node.high = right->high;
	node.mark = Max(left->mark, right->mark);

	mt_tree_node_check_items(parent);
	mt_edit_begin(parent->rel);
	if (one_empty)
		edit_node(kept, &node);
	else
	{
		mt_tree_node_check_items(left);
		mt_tree_node_check_items(right);
		mt_tree_node_init(&image, &node);
		append_items(&image, left, 0, mt_leaf_count(left));
		append_items(&image, right, 0, mt_leaf_count(right));
		mt_edit_replace(kept->buffer, &image);
	}
	edit_child_block(parent, item, block);
	mt_edit_remove(parent->buffer, &removed, 1);
	edit_free_page(kept == left ? right : left);
	mt_edit_commit();
}

/* Join children item and item + 1, unless the result would soon split again. */
static bool
try_join(const MtLeaf *parent, int item)
{
	MtLeaf left;
	MtLeaf right;
	bool fits;

	if (item < 0 || item + 1 >= mt_leaf_count(parent))
		return false;
	if (mt_tree_node_child_block(parent, item) ==
		mt_tree_node_child_block(parent, item + 1))
		mt_leaf_damaged(parent);
	mt_tree_node_lock_child(parent, item, &left);
	mt_tree_node_lock_child(parent, item + 1, &right);
	fits = mt_leaf_count(&left) == 0 || mt_leaf_count(&right) == 0 ||
		   mt_tree_node_used(&left) + mt_tree_node_used(&right) <=
			   MT_TREE_NODE_CAPACITY - MT_TREE_NODE_SPARSE;
	if (fits)
		join_pair(parent, item, &left, &right);
	UnlockReleaseBuffer(left.buffer);
	UnlockReleaseBuffer(right.buffer);
	return fits;
}

static void
pull_root_up(const MtLeaf *root)
{
	while (mt_tree_node_of(root)->level > 0 && mt_leaf_count(root) == 1)
	{
		PGAlignedBlock image;
		MtLeaf child;

		mt_tree_node_lock_child(root, 0, &child);
		memcpy(image.data, child.page, BLCKSZ);
		mt_edit_begin(root->rel);
		mt_edit_replace(root->buffer, &image);
		edit_free_page(&child);
		mt_edit_commit();
		UnlockReleaseBuffer(child.buffer);
	}
}

void
mt_tree_node_join(Relation rel, MtTree tree, uint64 key, uint32 level)
{
	MtLeaf parent = {.rel = rel, .tree = tree, .exclusive = true};
	bool parent_sparse = false;

	mt_tree_node_descend(&parent, key, level + 1);
	if (mt_tree_node_of(&parent)->level > level)
	{
		int item = mt_tree_node_child_for(&parent, key);

		if (try_join(&parent, item - 1))
			item--;
		try_join(&parent, item);
		if (is_root(&parent))
			pull_root_up(&parent);
		else
			parent_sparse = mt_tree_node_used(&parent) < MT_TREE_NODE_SPARSE;
	}
	UnlockReleaseBuffer(parent.buffer);
	if (parent_sparse)
		mt_tree_node_join(rel, tree, key, level + 1);
}

static void
lower_children(const MtLeaf *parent, BlockNumber limit, int *budget)
{
	for (int item = mt_leaf_count(parent) - 1; item >= 0 && *budget > 0; item--)
	{
		BlockNumber block = mt_tree_node_child_block(parent, item);
		MtLeaf child;

		if (block < limit && mt_tree_node_of(parent)->level == 1)
			continue;
		mt_tree_node_lock_child(parent, item, &child);
		if (mt_tree_node_of(&child)->level > 0)
			lower_children(&child, limit, budget);
		if (block >= limit && mt_space_find(parent->rel, 1) < block)
		{
			PGAlignedBlock image;
			BlockNumber lower;
			Buffer buffer;

			memcpy(image.data, child.page, BLCKSZ);
			lower = mt_space_begin_move(parent->rel, block);
			buffer = mt_fork_lock_new(parent->rel, lower);
			mt_edit_replace(buffer, &image);
			mt_edit_adopt(buffer);
			edit_child_block(parent, item, lower);
			edit_blank_page(&child);
			mt_edit_commit();
			--*budget;
		}
		UnlockReleaseBuffer(child.buffer);
	}
}

bool
mt_fork_lower_trees(Relation rel, BlockNumber limit, int most)
{
	for (MtTree tree = MT_TREES; tree >= 1; tree--)
	{
		MtLeaf root = {.rel = rel, .tree = tree, .exclusive = true};

		mt_tree_node_descend(&root, 0, PG_UINT32_MAX);
		if (mt_tree_node_of(&root)->level > 0)
			lower_children(&root, limit, &most);
		UnlockReleaseBuffer(root.buffer);
	}
	return most <= 0;
}
