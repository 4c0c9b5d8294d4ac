/*
 * float_sum.c
 *		The sum of floats, with PostgreSQL's errors on overflow.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/float.h"

#include "column/simd.h"
#include "exec/aggregate/accumulator.h"

#define LANES 16

typedef struct FloatSum
{
	MtAccumulator accumulator;
	MtValueCount counts;
	double *values;
	bool single_precision;
	bool may_overflow;
} FloatSum;

/* As integers, so that the loop needs no leave to reorder.  NaN counts as huge. */
static MT_KERNEL bool
has_huge(const int64 *restrict bits, const uint8 *restrict nulls, int n)
{
	double huge = MT_HUGE_FLOAT;
	int64 limit;
	int64 found = 0;

	memcpy(&limit, &huge, sizeof(limit));
	if (nulls == NULL)
		for (int i = 0; i < n; i++)
			found |= limit - (bits[i] & PG_INT64_MAX);
	else
		for (int i = 0; i < n; i++)
			found |= (limit - (bits[i] & PG_INT64_MAX)) & ((int64) nulls[i] - 1);
	return found < 0;
}

static bool
vector_has_huge(const MtVector *vector)
{
	return has_huge(vector->ints, (const uint8 *) vector->nulls, vector->nentries);
}

/* Minus zero is what adds nothing: a sum of minus zeroes keeps its sign. */
static void
sum_resize(MtAccumulator *accumulator, int count)
{
	FloatSum *self = (FloatSum *) accumulator;

	self->values =
		mt_accumulator_grow(accumulator, self->values, sizeof(double), count);
	for (int i = accumulator->count; i < count; i++)
		self->values[i] = -0.0;
}

static MT_KERNEL double
sum_range(const double *restrict values, int begin, int end)
{
	double lanes[LANES];
	double sum = -0.0;
	int i = begin;

	for (int lane = 0; lane < LANES; lane++)
		lanes[lane] = -0.0;
	for (; i + LANES <= end; i += LANES)
		for (int lane = 0; lane < LANES; lane++)
			lanes[lane] += values[i + lane];
	for (int lane = 0; lane < LANES; lane++)
		sum += lanes[lane];
	for (; i < end; i++)
		sum += values[i];
	return sum;
}

static MT_KERNEL void
blank_nulls(int64 *restrict out, const int64 *restrict bits,
			const uint8 *restrict nulls, int n)
{
	for (int i = 0; i < n; i++)
	{
		int64 kept = (int64) nulls[i] - 1;

		out[i] = (bits[i] & kept) | (PG_INT64_MIN & ~kept);
	}
}

static void
sum_add(MtAccumulator *accumulator, const MtNumbering *grouping,
		const MtVector *const *arguments)
{
	FloatSum *self = (FloatSum *) accumulator;
	int nrows = grouping->nrows;
	const MtVector *vector = mt_vector_flatten(grouping->arena, arguments[0], nrows);
	const double *values = vector->floats;
	double *restrict sums = self->values;

	self->may_overflow |= vector_has_huge(arguments[0]);
	if (vector->nulls != NULL)
	{
		int64 *blanked = mt_arena_array(grouping->arena, int64, nrows);

		blank_nulls(blanked, vector->ints, (const uint8 *) vector->nulls, nrows);
		values = (const double *) blanked;
	}
	if (grouping->nruns > 0 && !self->may_overflow && !self->single_precision)
	{
		for (int run = 0; run < grouping->nruns; run++)
			sums[grouping->groups[run]] += sum_range(values, grouping->run_starts[run],
													 grouping->run_starts[run + 1]);
		return;
	}

	const uint32 *groups = mt_numbering_by_row(grouping);

	if (self->single_precision)
		for (int i = 0; i < nrows; i++)
			sums[groups[i]] = float4_pl((float4) sums[groups[i]], (float4) values[i]);
	else if (self->may_overflow)
		for (int i = 0; i < nrows; i++)
			sums[groups[i]] = float8_pl(sums[groups[i]], values[i]);
	else
#pragma GCC unroll 4
		for (int i = 0; i < nrows; i++)
			sums[groups[i]] += values[i];
}

static const MtVector *
sum_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	FloatSum *self = (FloatSum *) accumulator;

	return mt_vector_make(arena, MT_REP_FLOAT, self->values + first,
						  mt_groups_without_value(self->counts, arena, first, count),
						  count);
}

MtAccumulator *
mt_float_sum_create(MtValueCount counts, bool single_precision)
{
	static const MtAccumulatorMethods methods = {sum_resize, sum_add, sum_add,
												 sum_state, .add_values = sum_add};
	FloatSum *self = mt_accumulator_create(sizeof(FloatSum), &methods, FLOAT8OID);

	self->counts = counts;
	self->single_precision = single_precision;
	return &self->accumulator;
}

static void
huge_resize(MtAccumulator *accumulator, int count)
{
	FloatSum *self = (FloatSum *) accumulator;

	if (self->values != NULL)
		self->values =
			mt_accumulator_grow(accumulator, self->values, sizeof(double), count);
}

static void
huge_add(MtAccumulator *accumulator, const MtNumbering *grouping,
		 const MtVector *const *arguments)
{
	FloatSum *self = (FloatSum *) accumulator;

	if (!vector_has_huge(arguments[0]))
		return;

	const MtVector *vector =
		mt_vector_flatten(grouping->arena, arguments[0], grouping->nrows);
	const uint32 *groups = mt_numbering_by_row(grouping);

	if (self->values == NULL)
		self->values = mt_accumulator_array(accumulator, sizeof(double));
	for (int i = 0; i < grouping->nrows; i++)
		if (!mt_vector_entry_is_null(vector, i) &&
			fabs(vector->floats[i]) > MT_HUGE_FLOAT &&
			fabs(vector->floats[i]) > fabs(self->values[groups[i]]))
			self->values[groups[i]] = vector->floats[i];
}

static const MtVector *
huge_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	const double *values = ((FloatSum *) accumulator)->values;

	if (values == NULL)
		return mt_vector_constant(arena, &accumulator->state_type, Float8GetDatum(0),
								  false);
	return mt_vector_make(arena, MT_REP_FLOAT, values + first, NULL, count);
}

MtAccumulator *
mt_huge_float_create(void)
{
	static const MtAccumulatorMethods methods = {huge_resize, huge_add, huge_add,
												 huge_state, .add_values = huge_add};

	return mt_accumulator_create(sizeof(FloatSum), &methods, FLOAT8OID);
}
