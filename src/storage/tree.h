/*
 * tree.h
 *		B+trees in a table's main fork: 64-bit keys with short payloads.
 *
 * Callers work on one locked leaf at a time.  The leaves divide the key space
 * among them, so all items of a key are under one lock, in order of insertion.
 * Changes are WAL-logged and visible at once; visibility is the caller's job.
 *
 * Every page states the keys it covers.  A reader holds one lock at a time,
 * checks that statement on arrival, and starts again from the root if it no
 * longer holds.  So pages are reused at once, on a standby too, and a backend
 * goes straight to the leaf that it used last.
 *
 * A leaf's lock is a buffer lock.  While holding one, lock no other leaf, touch
 * no blob, manifest or catalog, and wait for nothing.  To visit a key range:
 *
 *		for (bool more = mt_tree_read(rel, tree, from, &leaf); more;
 *			 more = mt_tree_next(&leaf, to))
 *			for (int i = leaf.first; i < mt_leaf_count(&leaf); i++)
 *				...
 */
#ifndef MT_TREE_H
#define MT_TREE_H

#include "storage/bufmgr.h"
#include "storage/meta.h"

/* The numbers are stored: each is the block of the tree's root. */
typedef enum MtTree
{
	MT_TREE_MANIFEST = 1,
	MT_TREE_ROWS = 2,
	MT_TREE_PATCHES = 3,
	MT_TREE_EXTENTS = 4,
} MtTree;

/* Payloads have 1 to this many bytes, and are aligned to 8. */
#define MT_TREE_MAX_PAYLOAD (BLCKSZ - 128)

/* What an item takes of a leaf. */
#define MT_TREE_ITEM_SPACE(size) (MAXALIGN(size) + sizeof(uint64) + sizeof(ItemIdData))

typedef struct MtLeaf
{
	Page page;
	uint64 low; /* covers low <= key <= high */
	uint64 high;
	uint64 mark; /* at least the highest MtLeafStamp.mark of any of its items */
	int first;	 /* the first item at or after the key asked for */

	/* private */
	Relation rel;
	MtTree tree;
	Buffer buffer;
	bool exclusive;
	bool shrunk;
} MtLeaf;

/* Bookkeeping that a change does atomically, in the same WAL record. */
typedef struct MtLeafStamp
{
	uint64 mark;	  /* raise the leaf's mark to this */
	uint32 raise;	  /* MT_COUNTER_BITs of counters to raise to mark */
	uint32 increment; /* MT_COUNTER_BITs of counters to add one to */
} MtLeafStamp;

/* Share-lock the leaf that covers key.  False, with no lock, if the fork is empty. */
extern bool mt_tree_read(Relation rel, MtTree tree, uint64 key, MtLeaf *leaf);

/*
 * Lock exclusively the leaf that covers key, with room for one more payload of
 * the given size under that key; 0 asks for no room.  False, with no lock, only
 * if the key's own items leave no such room in a page.
 */
extern bool mt_tree_write(Relation rel, MtTree tree, uint64 key, Size room,
						  MtLeaf *leaf);

/*
 * Release the leaf, check for interrupts, and lock the next one in the same
 * mode.  False, with no lock, if the leaf covered last_key.
 */
extern bool mt_tree_next(MtLeaf *leaf, uint64 last_key);

/* Unlock.  A leaf that removals left nearly empty is joined with a neighbour. */
extern void mt_leaf_release(MtLeaf *leaf);

/* Unlock, and go on reading from a copy.  Release and next still work. */
extern void mt_leaf_detach(MtLeaf *leaf, PGAlignedBlock *copy);

/* The first item whose key is at least key, or the count. */
extern int mt_leaf_find(const MtLeaf *leaf, uint64 key);

extern bool mt_leaf_has_room(const MtLeaf *leaf, Size size);

/*
 * Changes need mt_tree_write().  They move items, so pointers and indexes go
 * stale, except after an overwrite.  stamp may be NULL.
 */
extern void mt_leaf_insert(MtLeaf *leaf, uint64 key, const void *payload, Size size,
						   const MtLeafStamp *stamp);
extern void mt_leaf_overwrite(MtLeaf *leaf, int item, Size offset, const void *bytes,
							  Size size, const MtLeafStamp *stamp);

/* items[] ascends. */
extern void mt_leaf_remove(MtLeaf *leaf, const uint16 *items, int nitems,
						   const MtLeafStamp *stamp);
#define MT_LEAF_MAX_ITEMS (BLCKSZ / MT_TREE_ITEM_SPACE(1))

pg_noreturn extern void mt_leaf_damaged(const MtLeaf *leaf);
pg_noreturn extern void mt_fork_damaged(Relation rel, BlockNumber block);

static inline int
mt_leaf_count(const MtLeaf *leaf)
{
	return PageGetMaxOffsetNumber(leaf->page);
}

/* An item's payload, counting items from 0.  size may be NULL. */
static inline void *
mt_leaf_payload(const MtLeaf *leaf, int item, Size *size)
{
	const ItemIdData *id = PageGetItemId(leaf->page, item + 1);

	if (unlikely(id->lp_len <= sizeof(uint64) || id->lp_off + id->lp_len > BLCKSZ))
		mt_leaf_damaged(leaf);
	if (size)
		*size = id->lp_len - sizeof(uint64);
	return leaf->page + id->lp_off + sizeof(uint64);
}

static inline uint64
mt_leaf_key(const MtLeaf *leaf, int item)
{
	return ((const uint64 *) mt_leaf_payload(leaf, item, NULL))[-1];
}

#endif
