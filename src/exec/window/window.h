/*
 * window.h
 *		Window functions over whole sorted partitions.
 *
 * The plan keeps PostgreSQL's WindowAgg nodes, above a sort by groups.  When one
 * of our operators reads them, and their functions are among the common ones, it
 * takes the sorted rows a few partitions at a time and computes each function in
 * one pass.  On meeting what that cannot do, such as a sum too large for a
 * word, it leaves the rest to WindowAgg.  Only ranks go on through a partition that
 * is too large for memory.
 */
#ifndef MT_WINDOW_H
#define MT_WINDOW_H

#include "exec/node/node.h"
#include "exec/table/store.h"

/* NULL unless the node is such a window. */
extern MtSource *mt_window_source_create(PlanState *plan);

/* Some groups of a sort by groups, in memory and in order. */
typedef struct MtSortedRows
{
	MtNode *sort;
	int nrows;
	int ngroups;
	const uint32 *group_ends;
	int64 rows_before; /* of the first group, that came with earlier rows */
} MtSortedRows;

/*
 * The next such rows, or false if there are none, or if whole groups are wanted and
 * do not fit.  They stay the operator's next rows until they are skipped.
 */
extern bool mt_group_sort_peek(MtNode *sort, bool whole, MtSortedRows *rows);
extern void mt_group_sort_skip(const MtSortedRows *rows);
extern MtBatch *mt_sorted_slice(const MtSortedRows *rows, MtArena *arena, int first,
								int count);

/* A batch of the rows at these places in the order. */
extern MtBatch *mt_sorted_pick(const MtSortedRows *rows, MtArena *arena,
							   const uint32 *places, int count);

/* Whether a row ties with the one before it on the first keys of the order. */
extern bool mt_sorted_ties(const MtSortedRows *rows, int row, int nkeys);

#endif
