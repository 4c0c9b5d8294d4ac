/*
 * window.h
 *		Window functions over whole sorted partitions.
 *
 * The plan keeps PostgreSQL's WindowAgg nodes, above a sort by groups.  When one
 * of our operators reads them, and their functions are among the common ones, it
 * takes the sorted rows a few partitions at a time and computes each function in
 * one pass.  On meeting what that cannot do, such as a partition too large for
 * memory or a sum too large for a word, it leaves the rest to WindowAgg.
 */
#ifndef MT_WINDOW_H
#define MT_WINDOW_H

#include "exec/node/node.h"
#include "exec/table/store.h"

/* NULL unless the node is such a window. */
extern MtSource *mt_window_source_create(PlanState *plan);

/* Some whole groups of a sort by groups, in memory and in order. */
typedef struct MtSortedRows
{
	MtNode *sort;
	int nrows;
	int ngroups;
	const uint32 *group_ends;
} MtSortedRows;

/*
 * The next such rows, or false if there are none or they are not in memory.  They
 * stay the operator's next rows until they are skipped.
 */
extern bool mt_group_sort_peek(MtNode *sort, MtSortedRows *rows);
extern void mt_group_sort_skip(MtNode *sort);
extern MtBatch *mt_sorted_slice(const MtSortedRows *rows, MtArena *arena, int first,
								int count);

/* Whether a row ties with the one before it on the first keys of the order. */
extern bool mt_sorted_ties(const MtSortedRows *rows, int row, int nkeys);

typedef enum MtWindowKind
{
	MT_WINDOW_ROW_NUMBER,
	MT_WINDOW_RANK,
	MT_WINDOW_DENSE_RANK,
	MT_WINDOW_SHIFT, /* lag and lead */
	MT_WINDOW_FIRST,
	MT_WINDOW_LAST,
	MT_WINDOW_COUNT,
	MT_WINDOW_SUM,
	MT_WINDOW_MIN,
	MT_WINDOW_MAX
} MtWindowKind;

typedef struct MtWindowFunction
{
	MtWindowKind kind;
	const WindowAgg *window;
	MtRep result_rep;
	MtExpr *argument; /* NULL if there is none */
	MtStore values;	  /* of the argument, in sorted order */
	int64 shift;
	const Const *fallback; /* for a shift past the partition; may be NULL */

	/* The result: these values, or else these rows of the argument's. */
	MtVector *computed;
	uint32 *rows;
} MtWindowFunction;

extern bool mt_window_frame_supported(const WindowAgg *window);

/* Set the result, in the arena; false if the values do not allow it. */
extern bool mt_window_compute(MtWindowFunction *function, const MtSortedRows *rows,
							  MtArena *arena);

#endif
