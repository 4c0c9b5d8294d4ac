/*
 * sorted.h
 *		Read a sort by groups many groups at a time, and in any order.
 *
 * Other readers take its batches, as from any operator.
 */
#ifndef MT_SORTED_H
#define MT_SORTED_H

#include "exec/node/node.h"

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
extern bool mt_sorted_peek(MtNode *sort, bool whole, MtSortedRows *rows);
extern void mt_sorted_skip(const MtSortedRows *rows);
extern MtBatch *mt_sorted_slice(const MtSortedRows *rows, MtArena *arena, int first,
								int count);

/* A batch of the rows at these places in the order. */
extern MtBatch *mt_sorted_pick(const MtSortedRows *rows, MtArena *arena,
							   const uint32 *places, int count);

/* Whether a row ties with the one before it on the first keys of the order. */
extern bool mt_sorted_ties(const MtSortedRows *rows, int row, int nkeys);

#endif
