/*
 * interval_sum.c
 *		The sum of intervals, field by field.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "exec/aggregate/accumulator.h"

typedef struct IntervalSum
{
	MtAccumulator accumulator;
	MtValueCount counts;
	Interval *sums;
} IntervalSum;

static void
sum_resize(MtAccumulator *accumulator, int count)
{
	IntervalSum *self = (IntervalSum *) accumulator;

	self->sums = mt_accumulator_grow(accumulator, self->sums, sizeof(Interval), count);
}

/* Where intervals can be infinite, those have the most or the fewest months. */
static inline bool
may_be_infinite(const Interval *interval)
{
	return interval->month == PG_INT32_MAX || interval->month == PG_INT32_MIN;
}

static void
sum_add(MtAccumulator *accumulator, const MtNumbering *grouping,
		const MtVector *const *arguments)
{
	Interval *sums = ((IntervalSum *) accumulator)->sums;
	const MtVector *values =
		mt_vector_flatten(grouping->arena, arguments[0], grouping->nrows);
	const uint32 *groups = mt_numbering_by_row(grouping);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));

	for (int i = 0; i < grouping->nrows; i++)
	{
		if (mt_vector_entry_is_null(values, i))
			continue;

		const Interval *value = DatumGetIntervalP(values->datums[i]);
		Interval *sum = &sums[groups[i]];
		Interval next;

		if (unlikely(may_be_infinite(value) || may_be_infinite(sum) ||
					 pg_add_s64_overflow(sum->time, value->time, &next.time) ||
					 pg_add_s32_overflow(sum->day, value->day, &next.day) ||
					 pg_add_s32_overflow(sum->month, value->month, &next.month)))
			next = *DatumGetIntervalP(DirectFunctionCall2(
				interval_pl, IntervalPGetDatum(sum), values->datums[i]));
		*sum = next;
	}
	MemoryContextSwitchTo(caller);
}

static const MtVector *
sum_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	IntervalSum *self = (IntervalSum *) accumulator;
	Datum *sums = mt_arena_array(arena, Datum, count);

	for (int i = 0; i < count; i++)
		sums[i] = IntervalPGetDatum(&self->sums[first + i]);
	return mt_vector_make(arena, MT_REP_POINTER, sums,
						  mt_groups_without_value(self->counts, arena, first, count),
						  count);
}

static Size
sum_extra_memory(const MtAccumulator *accumulator)
{
	return (sizeof(Interval) - sizeof(int64)) * accumulator->count;
}

MtAccumulator *
mt_interval_sum_create(MtValueCount counts)
{
	static const MtAccumulatorMethods methods = {sum_resize, sum_add, sum_add,
												 sum_state,	 NULL,	  sum_extra_memory};
	IntervalSum *self =
		mt_accumulator_create(sizeof(IntervalSum), &methods, INTERVALOID);

	self->counts = counts;
	return &self->accumulator;
}
