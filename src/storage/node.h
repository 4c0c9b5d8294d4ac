/*
 * node.h
 *		Pages of a tree at any level; private to this stage.
 *
 * An inner page has the form of a leaf.  Its items are its children's lowest keys,
 * each with the child's block as payload.  MtLeaf serves as the handle of both.
 */
#ifndef MT_STORAGE_NODE_H
#define MT_STORAGE_NODE_H

#include "storage/tree.h"

/* A tree page's special space.  No other page of a main fork has any. */
typedef struct MtTreeNode
{
	uint64 low;
	uint64 high;
	uint64 mark;
	uint32 tree; /* 0 once the page is free */
	uint32 level;
} MtTreeNode;

#define MT_TREE_NODE_OFFSET (BLCKSZ - sizeof(MtTreeNode))
#define MT_TREE_NODE_CAPACITY (MT_TREE_NODE_OFFSET - SizeOfPageHeaderData)

static inline const MtTreeNode *
mt_tree_node_of(const MtLeaf *page)
{
	return (const MtTreeNode *) (page->page + MT_TREE_NODE_OFFSET);
}

static inline void
mt_tree_node_init(PGAlignedBlock *image, const MtTreeNode *node)
{
	PageInit(image->data, BLCKSZ, sizeof(MtTreeNode));
	memcpy(image->data + MT_TREE_NODE_OFFSET, node, sizeof(MtTreeNode));
}

static inline Size
mt_tree_node_used(const MtLeaf *page)
{
	return MT_TREE_NODE_CAPACITY - PageGetExactFreeSpace(page->page);
}

/*
 * Lock the page that covers key at a level, or the root if that is lower.  page must
 * have rel, tree and exclusive set.
 */
extern void mt_tree_node_descend(MtLeaf *page, uint64 key, uint32 level);

extern BlockNumber mt_tree_node_child_block(const MtLeaf *parent, int item);

/* Lock exclusively a child of an exclusively locked page. */
extern void mt_tree_node_lock_child(const MtLeaf *parent, int item, MtLeaf *child);

/* The first item whose key is above key, or the count. */
extern int mt_tree_node_first_after(const MtLeaf *page, uint64 key);

/* The item of an inner page whose child covers key. */
extern int mt_tree_node_child_for(const MtLeaf *parent, uint64 key);

/* Raise an error unless the page's items can safely be moved. */
extern void mt_tree_node_check_items(const MtLeaf *page);

/*
 * Take one step towards room for a payload under key, with no lock held.  False if
 * the key's own items are in the way.
 */
extern bool mt_tree_node_split(Relation rel, MtTree tree, uint64 key, uint32 level,
							   Size room);

/* Join the page that covers key with a neighbour, if both fit in one. */
extern void mt_tree_node_join(Relation rel, MtTree tree, uint64 key, uint32 level);

/* Pages that hold less are worth joining. */
#define MT_TREE_NODE_SPARSE (MT_TREE_NODE_CAPACITY / 4)

#endif
