/*
 * accumulator.c
 *		What accumulators share: their arrays, and the groups of a batch.
 */
#include "compat.h"

#include "column/simd.h"
#include "exec/aggregate/accumulator.h"

#define FIRST_CAPACITY 32

/* Shorter runs do not repay the start of a SIMD loop. */
#define MIN_RUN_ROWS 24

static MT_KERNEL int
count_runs(const uint32 *restrict groups, int nrows)
{
	int nruns = 1;

	for (int i = 1; i < nrows; i++)
		nruns += groups[i] != groups[i - 1];
	return nruns;
}

MtGrouping
mt_grouping_make(MtArena *arena, const uint32 *groups, int nrows, bool same)
{
	int nruns = same ? 1 : count_runs(groups, nrows);

	if (nruns > 1 && nruns * MIN_RUN_ROWS > nrows)
		return (MtGrouping){arena, nrows, 0, groups};

	uint32 *run_groups = mt_arena_array(arena, uint32, nruns);
	int *starts = mt_arena_array(arena, int, nruns + 1);

	starts[0] = 0;
	run_groups[0] = groups[0];
	for (int run = 1, i = 1; run < nruns; run++)
	{
		uint32 previous = run_groups[run - 1];
		uint64 pair = (uint64) previous << 32 | previous;
		uint64 next[2];

		for (; i + 4 <= nrows; i += 4)
		{
			memcpy(next, groups + i, sizeof(next));
			if (((next[0] ^ pair) | (next[1] ^ pair)) != 0)
				break;
		}
		while (groups[i] == previous)
			i++;
		starts[run] = i;
		run_groups[run] = groups[i];
	}
	starts[nruns] = nrows;
	return (MtGrouping){arena, nrows, nruns, run_groups, starts};
}

const uint32 *
mt_grouping_by_row(const MtGrouping *grouping)
{
	if (grouping->nruns == 0)
		return grouping->groups;

	uint32 *restrict groups = mt_arena_array(grouping->arena, uint32, grouping->nrows);

	for (int run = 0; run < grouping->nruns; run++)
	{
		uint32 group = grouping->groups[run];
		int end = grouping->run_starts[run + 1];

		for (int i = grouping->run_starts[run]; i < end; i++)
			groups[i] = group;
	}
	return groups;
}

MtGrouping
mt_grouping_select(const MtGrouping *grouping, const MtRow *rows, int nrows)
{
	if (grouping->nruns == 1)
		return mt_grouping_make(grouping->arena, grouping->groups, nrows, true);

	const uint32 *restrict all = mt_grouping_by_row(grouping);
	uint32 *restrict groups = mt_arena_array(grouping->arena, uint32, nrows);

	for (int i = 0; i < nrows; i++)
		groups[i] = all[rows[i]];
	return mt_grouping_make(grouping->arena, groups, nrows, false);
}

void *
mt_accumulator_create(Size size, const MtAccumulatorMethods *methods, Oid state_type)
{
	MtAccumulator *accumulator = palloc0(size);

	accumulator->methods = methods;
	accumulator->context = CurrentMemoryContext;
	accumulator->state_type = mt_type_of(state_type);
	return accumulator;
}

static int
capacity_for(const MtAccumulator *accumulator, int count)
{
	return count <= accumulator->capacity
			   ? accumulator->capacity
			   : Max(Max(2 * accumulator->capacity, FIRST_CAPACITY), count);
}

void
mt_accumulator_resize(MtAccumulator *accumulator, int count)
{
	if (count == accumulator->count)
		return;
	accumulator->methods->resize(accumulator, count);
	accumulator->capacity = capacity_for(accumulator, count);
	accumulator->count = count;
}

void *
mt_accumulator_grow(const MtAccumulator *accumulator, void *array, Size element_size,
					int count)
{
	Size used = element_size * accumulator->count;

	if (count > accumulator->capacity)
		array = mt_large_grow(accumulator->context, array, used,
							  element_size * capacity_for(accumulator, count));
	if (count > accumulator->count)
		memset((char *) array + used, 0, element_size * count - used);
	return array;
}

void *
mt_accumulator_array(const MtAccumulator *accumulator, Size element_size)
{
	return memset(
		mt_large_alloc(accumulator->context, element_size * accumulator->capacity), 0,
		element_size * accumulator->count);
}
