/*
 * count.c
 *		Accumulators that count rows, and NULLs.
 *
 * Values are counted as the difference, so a column without NULLs costs nothing.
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
} Count;

static void
count_resize(MtAccumulator *accumulator, int count)
{
	Count *self = (Count *) accumulator;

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
add_rows(MtAccumulator *accumulator, const MtGrouping *grouping,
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

static MT_KERNEL int
count_flags(const uint8 *restrict flags, int n)
{
	uint16 count = 0;

	for (int i = 0; i < n; i++)
		count += flags[i];
	return count;
}

static void
add_nulls(MtAccumulator *accumulator, const MtGrouping *grouping,
		  const MtVector *const *arguments)
{
	const MtVector *vector = arguments[0];

	if (vector->nulls == NULL)
		return;

	const uint8 *restrict nulls =
		(const uint8 *) mt_vector_flatten(grouping->arena, vector, grouping->nrows)
			->nulls;
	int64 *restrict counts = counts_of(accumulator);
	const uint32 *restrict groups = grouping->groups;
	const int *starts = grouping->run_starts;
	int nrows = grouping->nruns == 0 ? grouping->nrows : 0;

	if (nulls == NULL)
		return;
	for (int run = 0; run < grouping->nruns; run++)
		counts[groups[run]] +=
			count_flags(nulls + starts[run], starts[run + 1] - starts[run]);
#pragma GCC unroll 4
	for (int i = 0; i < nrows; i++)
		counts[groups[i]] += nulls[i];
}

static bool
add_null_summary(MtAccumulator *accumulator, MtArena *arena, uint32 group,
				 const MtBatchSummary *summary)
{
	if (summary->nnulls > 0)
		counts_of(accumulator)[group] += summary->nnulls;
	return true;
}

static void
count_merge(MtAccumulator *accumulator, const MtGrouping *grouping,
			const MtVector *const *state)
{
	if (state[0]->bounded && state[0]->max == 0)
		return;

	const int64 *restrict more =
		mt_vector_flatten(grouping->arena, state[0], grouping->nrows)->ints;
	const uint32 *restrict groups = mt_grouping_by_row(grouping);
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
	return mt_vector_make(arena, MT_REP_INT, counts + first, NULL, count);
}

MtAccumulator *
mt_row_count_create(void)
{
	static const MtAccumulatorMethods methods = {count_resize, add_rows, count_merge,
												 count_state};

	return mt_accumulator_create(sizeof(Count), &methods, INT8OID);
}

MtAccumulator *
mt_null_count_create(void)
{
	static const MtAccumulatorMethods methods = {count_resize, add_nulls, count_merge,
												 count_state, add_null_summary};

	return mt_accumulator_create(sizeof(Count), &methods, INT8OID);
}

const MtVector *
mt_value_count(MtValueCount counts, MtArena *arena, int first, int count)
{
	const int64 *nulls = ((Count *) counts.nulls)->counts;
	const int64 *rows = counts_of(counts.rows) + first;

	if (nulls == NULL)
		return mt_vector_make(arena, MT_REP_INT, rows, NULL, count);

	int64 *values = mt_arena_array(arena, int64, count);

	for (int i = 0; i < count; i++)
		values[i] = rows[i] - nulls[first + i];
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
