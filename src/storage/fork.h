/*
 * fork.h
 *		The layout of a table's main fork; private to this stage and lifecycle/.
 *
 * Block 0 is the metapage, blocks 1 to 4 are the trees' roots, and block 5 is the
 * first page of the allocation map.  The first write makes all six.  Every other block
 * is a tree page, a map page, part of an extent, or free.
 *
 * Locks are taken in this order: a tree's parent page, its children from left to
 * right, the first map page, other map pages, the metapage, a page just allocated.
 */
#ifndef MT_FORK_H
#define MT_FORK_H

#include "storage/tree.h"

#define MT_FORMAT_VERSION 1

#define MT_META_BLOCK 0
#define MT_TREES 4
#define MT_FIRST_MAP_BLOCK 5
#define MT_FIXED_BLOCKS 6

#define MT_MAX_MAP_PAGES (BLCKSZ / 4 - 128)

typedef struct MtMetaPage
{
	PageHeaderData header;
	uint32 magic;
	uint32 version;
	MtCounters counters;
	uint32 nmaps;
	BlockNumber maps[MT_MAX_MAP_PAGES];
} MtMetaPage;

/* Where this backend last found a leaf.  It may be anything by now. */
typedef struct MtLeafHint
{
	BlockNumber block;
	uint64 low;
	uint64 high;
} MtLeafHint;

/* Hints for each tree, or NULL if the fork is empty and create is false. */
extern MtLeafHint *mt_fork_open(Relation rel, bool create);

extern Buffer mt_fork_lock(Relation rel, BlockNumber block, int mode);

/* Lock exclusively a block that was just allocated; its contents are undefined. */
extern Buffer mt_fork_lock_new(Relation rel, BlockNumber block);

extern void mt_fork_extend(Relation rel, BlockNumber nblocks);

/* Add to the current edit the changes of counters that a stamp asks for. */
extern void mt_fork_stamp(Relation rel, const MtLeafStamp *stamp);

/* Move at most so many tree pages from limit on to lower blocks.  The table must be
 * locked exclusively.  True if more remain. */
extern bool mt_fork_lower_trees(Relation rel, BlockNumber limit, int most);

/* A nonzero number that no other process will draw. */
extern uint64 mt_random_id(void);

#endif
