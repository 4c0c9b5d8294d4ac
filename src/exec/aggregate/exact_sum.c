/*
 * exact_sum.c
 *		The sum of integers or numerics, to the last digit.
 *
 * A group's sum is an int64 at a scale common to all groups.  More arrays exist
 * only once they are needed: carries out of that word, the display scale of each
 * group, a sum of values too long for decimals, and a numeric for all the rest.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"

#include "column/decimal.h"
#include "column/simd.h"
#include "exec/aggregate/accumulator.h"
#include "exec/expr/wide.h"

/* A batch of values no larger than this cannot overflow. */
#define SAFE_MAGNITUDE (PG_INT64_MAX / MT_BATCH_ROWS)

typedef struct ExactSum
{
	MtAccumulator accumulator;
	MtValueCount counts;
	int scale;
	int64 *sums;
	int64 *carries; /* times 2^64 */
	uint8 *display_scales;
	MtWide *longs;
	Datum *rests; /* 0 for none */
} ExactSum;

static void
sum_resize(MtAccumulator *accumulator, int count)
{
	ExactSum *self = (ExactSum *) accumulator;

	if (count == 0)
	{
		for (int i = 0; self->rests != NULL && i < accumulator->count; i++)
			if (self->rests[i] != 0)
				pfree(DatumGetPointer(self->rests[i]));
		self->carries = mt_large_free(self->carries);
		self->display_scales = mt_large_free(self->display_scales);
		self->longs = mt_large_free(self->longs);
		self->rests = mt_large_free(self->rests);
		self->scale = 0;
	}
	self->sums = mt_accumulator_grow(accumulator, self->sums, sizeof(int64), count);
	if (self->carries != NULL)
		self->carries =
			mt_accumulator_grow(accumulator, self->carries, sizeof(int64), count);
	if (self->display_scales != NULL)
		self->display_scales =
			mt_accumulator_grow(accumulator, self->display_scales, 1, count);
	if (self->longs != NULL)
		self->longs =
			mt_accumulator_grow(accumulator, self->longs, sizeof(MtWide), count);
	if (self->rests != NULL)
		self->rests =
			mt_accumulator_grow(accumulator, self->rests, sizeof(Datum), count);
}

static int128
wide_sum(const ExactSum *self, uint32 group)
{
	return self->sums[group] +
		   (self->carries != NULL ? self->carries[group] * ((int128) 1 << 64) : 0);
}

static pg_noinline void
set_wide_sum(ExactSum *self, uint32 group, int128 sum)
{
	self->sums[group] = (int64) sum;
	if (self->carries == NULL && sum != (int64) sum)
		self->carries = mt_accumulator_array(&self->accumulator, sizeof(int64));
	if (self->carries != NULL)
		self->carries[group] = (int64) ((sum - (int64) sum) >> 64);
}

static Datum
word_as_numeric(const ExactSum *self, uint32 group)
{
	return mt_decimal_to_numeric(
		wide_sum(self, group), self->scale,
		self->display_scales != NULL ? self->display_scales[group] : self->scale);
}

/* Until now, every value has had the common scale. */
static void
keep_display_scales(ExactSum *self, MtArena *arena)
{
	int count = self->accumulator.count;

	if (self->display_scales != NULL)
		return;

	const int64 *values = mt_value_count(self->counts, arena, 0, count)->ints;

	self->display_scales = mt_accumulator_array(&self->accumulator, 1);
	for (int i = 0; i < count; i++)
		self->display_scales[i] = values[i] > 0 ? (uint8) self->scale : 0;
}

static void
add_rest(ExactSum *self, MtArena *arena, uint32 group, Datum numeric)
{
	if (self->rests == NULL)
		self->rests = mt_accumulator_array(&self->accumulator, sizeof(Datum));

	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	if (self->rests[group] != 0)
		numeric = DirectFunctionCall2(numeric_add, self->rests[group], numeric);
	MemoryContextSwitchTo(self->accumulator.context);
	if (self->rests[group] != 0)
		pfree(DatumGetPointer(self->rests[group]));
	self->rests[group] = datumCopy(numeric, false, -1);
	MemoryContextSwitchTo(caller);
}

static void
add_numerics(ExactSum *self, const MtNumbering *grouping, const MtVector *vector)
{
	const uint32 *groups = mt_numbering_by_row(grouping);
	const MtVector *packed = NULL;

	if (self->longs == NULL)
		self->longs = mt_accumulator_array(&self->accumulator, sizeof(MtWide));
	for (int i = 0; i < grouping->nrows; i++)
	{
		MtWide *sum = &self->longs[groups[i]];
		MtWide value;

		if (mt_vector_entry_is_null(vector, i) ||
			(mt_wide_of_entry(vector, i, &value) && mt_wide_add(sum, value)))
			continue;
		if (packed == NULL)
			packed = mt_wide_pack(grouping->arena, vector);
		add_rest(self, grouping->arena, groups[i], packed->datums[i]);
	}
}

static void
raise_scale(ExactSum *self, MtArena *arena, int scale)
{
	int count = self->accumulator.count;
	const MtVector *values =
		mt_vector_bounded(arena, mt_value_count(self->counts, arena, 0, count));
	int64 factor = mt_powers_of_ten[scale - self->scale];
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	if (values->max > 0)
		keep_display_scales(self, arena);
	for (int i = 0; i < count && values->max > 0; i++)
	{
		int128 sum = wide_sum(self, i);

		if (sum != (int64) sum)
		{
			add_rest(self, arena, i, word_as_numeric(self, i));
			sum = 0;
		}
		set_wide_sum(self, i, sum * factor);
	}
	MemoryContextSwitchTo(caller);
	self->scale = scale;
}

static MT_KERNEL int64
sum_range(const int64 *restrict values, const uint8 *restrict nulls, int begin, int end)
{
	int64 sum = 0;

	if (nulls == NULL)
		for (int i = begin; i < end; i++)
			sum += values[i];
	else
		for (int i = begin; i < end; i++)
			sum += values[i] & ((int64) nulls[i] - 1);
	return sum;
}

static pg_attribute_always_inline void
add_word(ExactSum *self, int64 *sums, uint32 group, int64 value)
{
	int64 sum;

	if (unlikely(pg_add_s64_overflow(sums[group], value, &sum)))
		set_wide_sum(self, group, wide_sum(self, group) + value);
	else
		sums[group] = sum;
}

static void
add_words(ExactSum *self, const MtNumbering *grouping, const MtVector *vector)
{
	const int64 *values = vector->ints;
	const uint8 *nulls = (const uint8 *) vector->nulls;
	const int *starts = grouping->run_starts;
	int64 *sums = self->sums;
	int nrows = grouping->nrows;

	if (grouping->nruns > 0)
	{
		vector = mt_vector_bounded(grouping->arena, vector);
		if (vector->min >= -SAFE_MAGNITUDE && vector->max <= SAFE_MAGNITUDE)
		{
			for (int run = 0; run < grouping->nruns; run++)
				add_word(self, sums, grouping->groups[run],
						 sum_range(values, nulls, starts[run], starts[run + 1]));
			return;
		}
	}

	const uint32 *groups = mt_numbering_by_row(grouping);

	if (nulls == NULL)
#pragma GCC unroll 4
		for (int i = 0; i < nrows; i++)
			add_word(self, sums, groups[i], values[i]);
	else
#pragma GCC unroll 4
		for (int i = 0; i < nrows; i++)
			add_word(self, sums, groups[i], values[i] & ((int64) nulls[i] - 1));
}

static void
note_display_scales(ExactSum *self, const MtNumbering *grouping, const MtVector *vector)
{
	const uint32 *restrict groups = mt_numbering_by_row(grouping);
	const uint8 *restrict given = vector->display_scales;
	const bool *restrict nulls = vector->nulls;
	uint8 *restrict scales = self->display_scales;
	uint8 common = (uint8) vector->scale;
	int nrows = grouping->nrows;

	for (int i = 0; i < nrows; i++)
	{
		uint8 scale =
			(given != NULL ? given[i] : common) & ((nulls != NULL && nulls[i]) - 1);

		if (unlikely(scale > scales[groups[i]]))
			scales[groups[i]] = scale;
	}
}

static void
sum_add(MtAccumulator *accumulator, const MtNumbering *grouping,
		const MtVector *const *arguments)
{
	ExactSum *self = (ExactSum *) accumulator;
	MtArena *arena = grouping->arena;
	const MtVector *vector = arguments[0];

	if (vector->nulls != NULL && memchr(vector->nulls, false, vector->nentries) == NULL)
		return;
	if (vector->rep == MT_REP_DECIMAL)
	{
		if (vector->scale > self->scale)
			raise_scale(self, arena, vector->scale);

		const MtVector *scaled = mt_vector_rescale(arena, vector, self->scale);

		vector = scaled != NULL ? scaled : mt_vector_undecimal(arena, vector);
	}
	vector = mt_vector_flatten(arena, vector, grouping->nrows);
	if (vector->rep == MT_REP_POINTER || vector->display_scales != NULL)
		keep_display_scales(self, arena);
	if (vector->rep == MT_REP_POINTER)
	{
		add_numerics(self, grouping, vector);
		return;
	}
	if (self->display_scales != NULL)
		note_display_scales(self, grouping, vector);
	add_words(self, grouping, vector);
}

static bool
sum_add_summary(MtAccumulator *accumulator, MtArena *arena, uint32 group,
				const MtBatchSummary *summary)
{
	ExactSum *self = (ExactSum *) accumulator;

	if (!summary->has_sum || !summary->has_bounds || summary->scale < self->scale)
		return false;
	if (summary->scale > self->scale)
		raise_scale(self, arena, summary->scale);
	if (self->display_scales != NULL)
		self->display_scales[group] =
			Max(self->display_scales[group], (uint8) self->scale);
	set_wide_sum(self, group, wide_sum(self, group) + summary->sum);
	return true;
}

/* Where there are long sums, there are display scales. */
static Datum
with_long_sum(const ExactSum *self, uint32 group)
{
	const MtWide *more = &self->longs[group];
	MtWide total = {wide_sum(self, group), self->scale};

	if (mt_wide_add(&total, *more))
		return mt_decimal_to_numeric(total.value, total.scale,
									 Max(self->display_scales[group], more->scale));
	return DirectFunctionCall2(
		numeric_add, word_as_numeric(self, group),
		mt_decimal_to_numeric(more->value, more->scale, more->scale));
}

static const MtVector *
sum_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	ExactSum *self = (ExactSum *) accumulator;
	MtVector *vector = mt_vector_make(
		arena, MT_REP_DECIMAL, self->sums + first,
		mt_groups_without_value(self->counts, arena, first, count), count);

	if (self->carries == NULL && self->longs == NULL && self->rests == NULL)
	{
		vector->scale = self->scale;
		if (self->display_scales != NULL)
			vector->display_scales = self->display_scales + first;
		return vector;
	}

	Datum *numerics = mt_arena_array(arena, Datum, count);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	for (int i = 0; i < count; i++)
	{
		numerics[i] =
			(self->longs != NULL ? with_long_sum : word_as_numeric)(self, first + i);
		if (self->rests != NULL && self->rests[first + i] != 0)
			numerics[i] =
				DirectFunctionCall2(numeric_add, numerics[i], self->rests[first + i]);
	}
	MemoryContextSwitchTo(caller);
	vector->rep = MT_REP_POINTER;
	vector->datums = numerics;
	return vector;
}

static Size
sum_extra_memory(const MtAccumulator *accumulator)
{
	const ExactSum *self = (const ExactSum *) accumulator;

	return (Size) accumulator->count * ((self->carries != NULL ? sizeof(int64) : 0) +
										(self->longs != NULL ? sizeof(MtWide) : 0) +
										(self->rests != NULL ? 64 : 0));
}

MtAccumulator *
mt_exact_sum_create(MtValueCount counts)
{
	static const MtAccumulatorMethods methods = {
		sum_resize,		 sum_add,		   sum_add, sum_state,
		sum_add_summary, sum_extra_memory, sum_add, .takes_unpacked = true};
	ExactSum *self = mt_accumulator_create(sizeof(ExactSum), &methods, NUMERICOID);

	self->counts = counts;
	return &self->accumulator;
}

/* The squares of entries that are all below this fit a word. */
#define MAX_ROOT INT64CONST(3037000499)

static const MtVector *
small_squares(MtArena *arena, const MtVector *vector)
{
	vector = mt_vector_bounded(arena, vector);
	if (vector->min < -MAX_ROOT || vector->max > MAX_ROOT ||
		2 * vector->scale > MT_DECIMAL_MAX_SCALE ||
		2 * mt_longest_display(vector) > MT_WIDE_MAX_SCALE)
		return NULL;

	int n = vector->nentries;
	MtVector *result = mt_vector_copy(arena, vector);
	Datum *words = mt_arena_array(arena, Datum, n);

	for (int i = 0; i < n; i++)
		words[i] = vector->datums[i] * vector->datums[i];
	if (vector->display_scales != NULL)
	{
		uint8 *scales = mt_arena_array(arena, uint8, n);

		for (int i = 0; i < n; i++)
			scales[i] = 2 * vector->display_scales[i];
		result->display_scales = scales;
	}
	result->datums = words;
	result->scale *= 2;
	result->min = 0;
	result->max = Max(vector->min * vector->min, vector->max * vector->max);
	return result;
}

static const MtVector *
large_squares(MtArena *arena, const MtVector *vector, const MtType *type)
{
	Datum *squares = mt_arena_array0(arena, Datum, vector->nentries);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	for (int i = 0; i < vector->nentries; i++)
	{
		MtWide value;

		if (mt_vector_entry_is_null(vector, i))
			continue;
		if (mt_wide_of_entry(vector, i, &value) && value.value == (int64) value.value &&
			2 * value.scale <= MT_WIDE_MAX_SCALE)
			squares[i] = mt_decimal_to_numeric(value.value * value.value,
											   2 * value.scale, 2 * value.scale);
		else
		{
			Datum numeric = mt_vector_entry_datum(vector, type, i);

			squares[i] = DirectFunctionCall2(numeric_mul, numeric, numeric);
		}
	}
	MemoryContextSwitchTo(caller);
	return mt_vector_make(arena, MT_REP_POINTER, squares, vector->nulls,
						  vector->nentries);
}

static void
add_squares(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *arguments)
{
	MtArena *arena = grouping->arena;
	const MtVector *vector = mt_vector_flatten(arena, arguments[0], grouping->nrows);
	const MtVector *squares =
		vector->rep != MT_REP_POINTER ? small_squares(arena, vector) : NULL;

	if (squares == NULL)
		squares = large_squares(arena, vector, &accumulator->state_type);
	sum_add(accumulator, grouping, &squares);
}

MtAccumulator *
mt_square_sum_create(MtValueCount counts)
{
	static const MtAccumulatorMethods methods = {
		sum_resize, add_squares, sum_add, sum_state, NULL, sum_extra_memory};
	MtAccumulator *accumulator = mt_exact_sum_create(counts);

	accumulator->methods = &methods;
	return accumulator;
}
