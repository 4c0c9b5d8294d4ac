/*
 * accumulator.c
 *		What accumulators share: their arrays, and the groups of a batch.
 */
#include "compat.h"

#include "exec/aggregate/accumulator.h"

#define FIRST_CAPACITY 32

MtNumbering
mt_numbering_select(const MtNumbering *all, const MtRow *rows, int nrows)
{
	const MtNumbering source = mt_without_short_runs(all);
	const MtNumbering *grouping = &source;
	MtNumbering selected = {grouping->arena, nrows};
	uint32 *restrict groups = mt_arena_array(grouping->arena, uint32, nrows);

	selected.groups = groups;
	if (grouping->nruns == 0)
	{
		for (int i = 0; i < nrows; i++)
			groups[i] = grouping->groups[rows[i]];
		return selected;
	}

	int *starts = mt_arena_array(grouping->arena, int, grouping->nruns + 1);

	starts[0] = 0;
	for (int run = 0; run < grouping->nruns; run++)
	{
		int begin = starts[selected.nruns];
		int end = begin;
		int limit = grouping->run_starts[run + 1];

		for (int span = Min(nrows - begin, limit - grouping->run_starts[run]); span > 0;
			 span /= 2)
			end += rows[end + span / 2] < limit ? span - span / 2 : 0;
		if (end > begin)
		{
			groups[selected.nruns] = grouping->groups[run];
			starts[++selected.nruns] = end;
		}
	}
	selected.run_starts = starts;
	return selected;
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
