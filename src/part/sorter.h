/*
 * sorter.h
 *		Collect rows in memory, and give them back by partition and sort key.
 *
 * The sort is stable.  Nothing spills: the caller watches mt_sorter_bytes, and
 * empties the sorter when that is enough.
 */
#ifndef MT_SORTER_H
#define MT_SORTER_H

#include "schema/schema.h"

typedef struct MtSorter MtSorter;

/* Consecutive sorted rows that share a partition. */
typedef struct MtSortedRange
{
	int64 first;
	int64 nrows;
	Datum partition;
	bool partition_is_null;
} MtSortedRange;

/*
 * The sorter has a memory context of its own below the current one.  Unless
 * by_partition, all rows form one range, in key order across partitions.
 */
extern MtSorter *mt_sorter_create(const MtSchema *schema, bool by_partition);
extern void mt_sorter_destroy(MtSorter *sorter);

/* Forget all rows. */
extern void mt_sorter_reset(MtSorter *sorter);

/* The arrays have schema->ncolumns entries.  Values are detoasted and copied. */
extern void mt_sorter_add(MtSorter *sorter, const Datum *values, const bool *nulls,
						  uint64 row_id);

/* Row ids are taken from column schema->ncolumns, if the batch has it. */
extern void mt_sorter_add_batch(MtSorter *sorter, MtBatch *batch);

extern int64 mt_sorter_rows(const MtSorter *sorter);

/* Memory in use, with what sorting will need. */
extern Size mt_sorter_bytes(const MtSorter *sorter);

/* What mt_sorter_bytes counts for each row, apart from by-reference values. */
extern Size mt_sorter_row_bytes(const MtSchema *schema);

/* Before sorting: the id and values of the n-th row added, which last until a reset. */
extern uint64 mt_sorter_row(const MtSorter *sorter, int64 n, Datum *values,
							bool *nulls);

/* Returns the number of ranges.  No row may be added until the next reset. */
extern int mt_sorter_sort(MtSorter *sorter, const MtSortedRange **ranges);

/* Give the rows from the first on, in their present order, ids that count up. */
extern void mt_sorter_renumber(MtSorter *sorter, int64 first, uint64 first_id);

/*
 * At most MT_BATCH_ROWS sorted rows, as a lazy batch with the row ids in column
 * schema->ncolumns.  It points into the sorter.
 */
extern MtBatch *mt_sorter_batch(MtSorter *sorter, MtArena *arena, int64 first,
								int nrows);

#endif
