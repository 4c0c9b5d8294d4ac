/*
 * extreme.c
 *		The least, the greatest, or any one of a group's values.
 */
#include "compat.h"

#include "utils/datum.h"
#include "utils/float.h"
#include "utils/sortsupport.h"

#include "column/simd.h"
#include "exec/aggregate/accumulator.h"

#define PREFETCH_DISTANCE 16

typedef struct Extreme
{
	MtAccumulator accumulator;
	MtExtreme which;
	MtStore values; /* NULL for a group that has had none */
	SortSupportData order;
} Extreme;

/* The word of a group without a value, which any other beats. */
static inline int64
worst_word(const Extreme *self)
{
	return self->which == MT_GREATEST ? PG_INT64_MIN : PG_INT64_MAX;
}

static void
extreme_resize(MtAccumulator *accumulator, int count)
{
	Extreme *self = (Extreme *) accumulator;

	if (count == 0)
		mt_store_reset(&self->values);
	else
		mt_store_append_nulls(&self->values, count - accumulator->count);
	for (int i = accumulator->count; i < count; i++)
		self->values.words[i] = worst_word(self);
}

static pg_attribute_always_inline void
add_words(Extreme *self, const MtNumbering *grouping, const MtVector *vector,
		  bool greatest)
{
	int64 *restrict best = self->values.words;
	bool *restrict empty = self->values.nulls;
	const int64 *restrict values = vector->ints;
	const bool *restrict nulls = vector->nulls;
	const uint32 *restrict groups = grouping->groups;
	int64 worst = greatest ? PG_INT64_MIN : PG_INT64_MAX;
	int nrows = grouping->nruns == 0 ? grouping->nrows : 0;

	for (int run = 0; run < grouping->nruns; run++)
	{
		int begin = grouping->run_starts[run];
		int count = grouping->run_starts[run + 1] - begin;
		uint32 group = groups[run];

		if (nulls != NULL && memchr(nulls + begin, false, count) == NULL)
			continue;

		const MtVector *range = mt_vector_bounded(
			grouping->arena,
			mt_vector_make(grouping->arena, MT_REP_INT, values + begin,
						   nulls != NULL ? nulls + begin : NULL, count));

		best[group] =
			greatest ? Max(best[group], range->max) : Min(best[group], range->min);
		empty[group] = false;
	}
	if (nulls == NULL)
		for (int i = 0; i < nrows; i++)
		{
			int64 old = best[groups[i]];

			best[groups[i]] = greatest ? Max(old, values[i]) : Min(old, values[i]);
			empty[groups[i]] = false;
		}
	else
		for (int i = 0; i < nrows; i++)
		{
			int64 old = best[groups[i]];
			int64 kept = (int64) nulls[i] - 1;
			int64 value = (values[i] & kept) | (worst & ~kept);

			best[groups[i]] = greatest ? Max(old, value) : Min(old, value);
			empty[groups[i]] &= nulls[i];
		}
}

static inline int
compare(Extreme *self, const MtVector *vector, int row, uint32 group)
{
	int64 best = self->values.words[group];

	if (vector->rep == MT_REP_FLOAT)
		return float8_cmp_internal(vector->floats[row], DatumGetFloat8(best));
	if (vector->rep == MT_REP_DECIMAL)
		return (vector->ints[row] > best) - (vector->ints[row] < best);
	return self->order.comparator(vector->datums[row], (Datum) best, &self->order);
}

/* Of equal values that print differently, PostgreSQL keeps the later. */
static inline bool
replaces(Extreme *self, const MtVector *vector, int row, uint32 group)
{
	int order = compare(self, vector, row, group);

	if (order != 0)
		return (order > 0) == (self->which == MT_GREATEST);
	return vector->rep != MT_REP_POINTER ||
		   !datumIsEqual(vector->datums[row], (Datum) self->values.words[group], false,
						 self->values.type.length);
}

static void
extreme_add(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *arguments)
{
	Extreme *self = (Extreme *) accumulator;
	MtStore *values = &self->values;
	int scale = values->scale;
	const MtVector *vector = mt_vector_flatten(
		grouping->arena, mt_store_conform(values, grouping->arena, arguments[0]),
		grouping->nrows);

	for (int i = 0; values->scale != scale && i < values->count; i++)
		if (values->nulls[i])
			values->words[i] = worst_word(self);
	if (vector->rep == MT_REP_DECIMAL
			? vector->display_scales == NULL && values->display_scales == NULL
			: values->type.int_order)
	{
		if (self->which == MT_GREATEST)
			add_words(self, grouping, vector, true);
		else
			add_words(self, grouping, vector, false);
		return;
	}

	const uint32 *groups = mt_numbering_by_row(grouping);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));

	for (int i = 0; i < grouping->nrows; i++)
	{
		if (vector->rep == MT_REP_POINTER && i + PREFETCH_DISTANCE < grouping->nrows)
			__builtin_prefetch(DatumGetPointer(vector->datums[i + PREFETCH_DISTANCE]));
		if (mt_vector_entry_is_null(vector, i))
			continue;
		if (values->nulls[groups[i]] ||
			(self->which != MT_ANY_VALUE && replaces(self, vector, i, groups[i])))
			mt_store_set(values, groups[i], vector, i);
	}
	MemoryContextSwitchTo(caller);
}

static bool
extreme_add_summary(MtAccumulator *accumulator, MtArena *arena, uint32 group,
					const MtBatchSummary *summary)
{
	Extreme *self = (Extreme *) accumulator;

	if (!summary->has_bounds || self->values.type.rep == MT_REP_POINTER)
		return false;

	MtNumbering grouping = {arena, 1, 0, &group};
	const MtVector *bound = mt_vector_constant(
		arena, &self->values.type,
		self->which == MT_GREATEST ? summary->max : summary->min, false);

	extreme_add(accumulator, &grouping, &bound);
	return true;
}

static const MtVector *
extreme_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	MtVector *vector =
		mt_store_slice(&((Extreme *) accumulator)->values, arena, first, count);

	if (memchr(vector->nulls, true, count) == NULL)
		vector->nulls = NULL;
	return vector;
}

static Size
extreme_extra_memory(const MtAccumulator *accumulator)
{
	return mt_heap_used(&((const Extreme *) accumulator)->values.heap);
}

MtAccumulator *
mt_extreme_create(MtExtreme which, Oid type, Oid less, Oid collation)
{
	static const MtAccumulatorMethods methods = {
		extreme_resize,		 extreme_add,		   extreme_add, extreme_state,
		extreme_add_summary, extreme_extra_memory, extreme_add};
	Extreme *self = mt_accumulator_create(sizeof(Extreme), &methods, type);

	self->which = which;
	mt_store_init(&self->values, &self->accumulator.state_type);
	if (which != MT_ANY_VALUE && !self->values.type.int_order)
	{
		self->order.ssup_cxt = CurrentMemoryContext;
		self->order.ssup_collation = collation;
		PrepareSortSupportFromOrderingOp(less, &self->order);
	}
	return &self->accumulator;
}
