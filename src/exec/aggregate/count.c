/*
 * count.c
 *		Accumulators that count rows, and NULLs.
 *
 * Values are counted as the difference, so a column without NULLs costs nothing.
 * Where most rows are NULL it is the values that are counted instead.
 */
#include "compat.h"

#include "catalog/pg_type.h"

#include "column/simd.h"
#include "exec/aggregate/accumulator.h"

/* With so few groups, a row would often wait for the last one's increment. */
#define FEW_GROUPS 256
#define LANES 4

typedef struct Count
{
	MtAccumulator accumulator;
	int64 *counts; /* NULL while all are zero */

	/* For a count of NULLs. */
	MtAccumulator *rows;
	bool of_values;
} Count;

static void
count_resize(MtAccumulator *accumulator, int count)
{
	Count *self = (Count *) accumulator;

	self->of_values &= count > 0;
	if (self->counts != NULL)
		self->counts =
			mt_accumulator_grow(accumulator, self->counts, sizeof(int64), count);
}

static int64 *
counts_of(MtAccumulator *accumulator)
{
	Count *self = (Count *) accumulator;

	if (self->counts == NULL)
		self->counts = mt_accumulator_array(accumulator, sizeof(int64));
	return self->counts;
}

static void
add_rows(MtAccumulator *accumulator, const MtNumbering *grouping,
		 const MtVector *const *arguments)
{
	int64 *restrict counts = counts_of(accumulator);
	const uint32 *restrict groups = grouping->groups;
	int nrows = grouping->nrows;
	int i = 0;

	for (int run = 0; run < grouping->nruns; run++)
		counts[groups[run]] +=
			grouping->run_starts[run + 1] - grouping->run_starts[run];
	if (grouping->nruns > 0)
		return;
	if (accumulator->count <= Min(FEW_GROUPS, nrows / 16))
	{
		uint32 lanes[FEW_GROUPS][LANES];

		memset(lanes, 0, sizeof(lanes[0]) * accumulator->count);
		for (; i + LANES <= nrows; i += LANES)
			for (int lane = 0; lane < LANES; lane++)
				lanes[groups[i + lane]][lane]++;
		for (int group = 0; group < accumulator->count; group++)
			for (int lane = 0; lane < LANES; lane++)
				counts[group] += lanes[group][lane];
	}
#pragma GCC unroll 4
	for (; i < nrows; i++)
		counts[groups[i]]++;
}

static const int64 *
complement(MtAccumulator *nulls, int64 *result, int first, int count)
{
	const int64 *rows = counts_of(((Count *) nulls)->rows) + first;
	const int64 *counts = counts_of(nulls) + first;

	for (int i = 0; i < count; i++)
		result[i] = rows[i] - counts[i];
	return result;
}

static void
count_values_instead(MtAccumulator *nulls, bool of_values)
{
	if (((Count *) nulls)->of_values != of_values)
		complement(nulls, counts_of(nulls), 0, nulls->count);
	((Count *) nulls)->of_values = of_values;
}

static void
add_values(MtAccumulator *accumulator, const MtNumbering *grouping,
		   const MtVector *const *arguments)
{
	count_values_instead(accumulator, true);
	add_rows(accumulator, grouping, arguments);
}

static MT_KERNEL int
count_flags(const uint8 *restrict flags, int n)
{
	uint16 count = 0;

	for (int i = 0; i < n; i++)
		count += flags[i];
	return count;
}

static void
add_nulls(MtAccumulator *accumulator, const MtNumbering *grouping,
		  const MtVector *const *arguments)
{
	bool of_values = ((Count *) accumulator)->of_values;
	const MtVector *vector = arguments[0];

	if (vector->nulls != NULL)
		vector = mt_vector_flatten(grouping->arena, vector, grouping->nrows);
	if (vector->nulls == NULL)
	{
		if (of_values)
			add_rows(accumulator, grouping, arguments);
		return;
	}

	const uint8 *restrict nulls = (const uint8 *) vector->nulls;
	int64 *restrict counts = counts_of(accumulator);
	const uint32 *restrict groups = grouping->groups;
	int nrows = grouping->nruns == 0 ? grouping->nrows : 0;

	for (int run = 0; run < grouping->nruns; run++)
	{
		int length = grouping->run_starts[run + 1] - grouping->run_starts[run];
		int nnulls = count_flags(nulls + grouping->run_starts[run], length);

		counts[groups[run]] += of_values ? length - nnulls : nnulls;
	}
#pragma GCC unroll 4
	for (int i = 0; i < nrows; i++)
		counts[groups[i]] += nulls[i] ^ of_values;
}

static bool
add_null_summary(MtAccumulator *accumulator, MtArena *arena, uint32 group,
				 const MtBatchSummary *summary)
{
	if (((Count *) accumulator)->of_values)
		return false;
	if (summary->nnulls > 0)
		counts_of(accumulator)[group] += summary->nnulls;
	return true;
}

static void
count_merge(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *state)
{
	count_values_instead(accumulator, false);
	if (state[0]->bounded && state[0]->max == 0)
		return;

	const int64 *restrict more =
		mt_vector_flatten(grouping->arena, state[0], grouping->nrows)->ints;
	const uint32 *restrict groups = mt_numbering_by_row(grouping);
	int64 *restrict counts = counts_of(accumulator);
	int nrows = grouping->nrows;

	for (int i = 0; i < nrows; i++)
		counts[groups[i]] += more[i];
}

static const MtVector *
count_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	const int64 *counts = ((Count *) accumulator)->counts;

	if (counts == NULL)
		return mt_vector_constant(arena, &accumulator->state_type, Int64GetDatum(0),
								  false);
	if (((Count *) accumulator)->of_values)
		counts =
			complement(accumulator, mt_arena_array(arena, int64, count), first, count);
	else
		counts += first;
	return mt_vector_make(arena, MT_REP_INT, counts, NULL, count);
}

MtAccumulator *
mt_row_count_create(void)
{
	static const MtAccumulatorMethods methods = {count_resize, add_rows, count_merge,
												 count_state};

	return mt_accumulator_create(sizeof(Count), &methods, INT8OID);
}

MtAccumulator *
mt_null_count_create(MtAccumulator *rows)
{
	static const MtAccumulatorMethods methods = {
		count_resize,	  add_nulls, count_merge, count_state,
		add_null_summary, NULL,		 add_values,  .takes_unpacked = true};
	Count *self = mt_accumulator_create(sizeof(Count), &methods, INT8OID);

	self->rows = rows;
	return &self->accumulator;
}

const MtVector *
mt_value_count(MtValueCount counts, MtArena *arena, int first, int count)
{
	const Count *nulls = (const Count *) counts.nulls;
	const int64 *values =
		nulls->counts == NULL ? counts_of(counts.rows) + first
		: nulls->of_values
			? nulls->counts + first
			: complement(counts.nulls, mt_arena_array(arena, int64, count), first,
						 count);

	return mt_vector_make(arena, MT_REP_INT, values, NULL, count);
}

static MT_KERNEL bool
flag_zeroes(uint8 *restrict flags, const int64 *restrict values, int n)
{
	uint8 any = 0;

	for (int i = 0; i < n; i++)
		any |= flags[i] = values[i] == 0;
	return any != 0;
}

const bool *
mt_groups_without_value(MtValueCount counts, MtArena *arena, int first, int count)
{
	uint8 *flags = mt_arena_alloc(arena, count);

	return flag_zeroes(flags, mt_value_count(counts, arena, first, count)->ints, count)
			   ? (const bool *) flags
			   : NULL;
}
