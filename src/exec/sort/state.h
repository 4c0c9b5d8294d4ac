/*
 * state.h
 *		A running sort, as the files of this folder see it.
 */
#ifndef MT_SORT_STATE_H
#define MT_SORT_STATE_H

#include "exec/node/node.h"
#include "exec/table/keys.h"
#include "exec/table/partitions.h"
#include "exec/table/ranges.h"

typedef struct MtSortNode
{
	MtNode node;
	MtRowFormat format; /* its keys are the groups' */
	int nkeys;			/* the groups', then the order's */
	MtOrderKey *keys;
	MtKeyTable *groups;
	MtArena *arena;
	MtArena *sort_arena;
	MtUsage usage;

	bool started;
	MtPartitions *partitions; /* NULL if the rows all stayed in the store */
	MtPartitionRange range;
	MtRowStore rows;
	const uint32 *sorted;
	const uint32 *group_ends;
	int next;
	MtRowStore seam;	 /* the last row that was skipped in a stretch, then the next */
	int64 rows_in_group; /* up to that last row */
	bool passes_on;		 /* there are no keys, and more rows than fit */
	bool has_more;		 /* ... of which some are still to be read */
	MtRanges *ranges;	 /* if set, the store has only a stretch of some groups */
} MtSortNode;

/* Whether there are more rows, which are then in the store. */
extern bool mt_sort_advance(MtSortNode *self);

/* A batch of some of the store's rows.  It keeps the array. */
extern MtBatch *mt_sort_batch(const MtSortNode *self, MtArena *arena,
							  const uint32 *rows, int count);

#endif
