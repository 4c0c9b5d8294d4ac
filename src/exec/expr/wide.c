/*
 * wide.c
 *		Convert and divide 128-bit decimals.
 */
#include "compat.h"

#include "port/pg_bitutils.h"

#include "exec/expr/wide.h"

/* PostgreSQL gives a quotient this many significant digits, counted in groups. */
#define QUOTIENT_DIGITS 16
#define GROUP_DIGITS 4

static const MtVector *
as_decimals(MtArena *arena, const MtWide *values, const bool *nulls, int n)
{
	int64 *words = mt_arena_array0(arena, int64, n);
	uint8 *scales = mt_arena_array0(arena, uint8, n);
	MtVector *result = mt_vector_make(arena, MT_REP_DECIMAL, words, nulls, n);

	for (int i = 0; i < n; i++)
	{
		if (mt_vector_entry_is_null(result, i))
			continue;
		if (values[i].scale > MT_DECIMAL_MAX_SCALE)
			return NULL;
		result->scale = Max(result->scale, values[i].scale);
	}
	for (int i = 0; i < n; i++)
	{
		if (mt_vector_entry_is_null(result, i))
			continue;
		if (values[i].value != (int64) values[i].value ||
			__builtin_mul_overflow((int64) values[i].value,
								   mt_powers_of_ten[result->scale - values[i].scale],
								   &words[i]))
			return NULL;
		scales[i] = (uint8) values[i].scale;
		if (values[i].scale != result->scale)
			result->display_scales = scales;
	}
	return result;
}

const MtVector *
mt_wide_vector(MtArena *arena, const MtWide *values, const bool *nulls, int n)
{
	const MtVector *decimals = as_decimals(arena, values, nulls, n);

	if (decimals != NULL)
		return decimals;

	Datum *numerics = mt_arena_array(arena, Datum, n);

	for (int i = 0; i < n; i++)
		numerics[i] = nulls != NULL && nulls[i]
						  ? (Datum) 0
						  : mt_decimal_to_numeric(values[i].value, values[i].scale,
												  values[i].scale);
	return mt_vector_make(arena, MT_REP_POINTER, numerics, nulls, n);
}

static inline uint128
magnitude_of(int128 value)
{
	return value < 0 ? -(uint128) value : (uint128) value;
}

/* The first group of digits that is not zero, and how many groups from the point. */
static inline int
leading_group(uint64 magnitude, int scale, int *weight)
{
	*weight = 0;
	if (magnitude == 0)
		return 0;

	/* 1233 / 4096 is the logarithm of two. */
	int exponent = (pg_leftmost_one_pos64(magnitude) + 1) * 1233 >> 12;

	exponent = Min(exponent, MT_DECIMAL_MAX_SCALE);
	exponent -= magnitude < (uint64) mt_powers_of_ten[exponent];
	*weight = (exponent - scale + MT_WIDE_MAX_SCALE) / GROUP_DIGITS -
			  MT_WIDE_MAX_SCALE / GROUP_DIGITS;

	int lower_digits = *weight * GROUP_DIGITS + scale;

	return (int) (lower_digits > 0 ? magnitude / mt_powers_of_ten[lower_digits]
								   : magnitude * mt_powers_of_ten[-lower_digits]);
}

bool
mt_wide_divide(MtWide a, MtWide b, MtWide *quotient)
{
	uint128 dividend = magnitude_of(a.value);
	uint128 divisor = magnitude_of(b.value);
	int a_weight;
	int b_weight;

	if (divisor == 0 || (dividend | divisor) >> 63)
		return false;

	int a_group = leading_group((uint64) dividend, a.scale, &a_weight);
	int b_group = leading_group((uint64) divisor, b.scale, &b_weight);
	int scale =
		QUOTIENT_DIGITS - GROUP_DIGITS * (a_weight - b_weight - (a_group <= b_group));

	scale = Max(scale, Max(a.scale, b.scale));

	int shift = scale + b.scale - a.scale;

	if (Max(scale, shift) > MT_WIDE_MAX_SCALE ||
		!mt_wide_times((int128) dividend, mt_wide_power(shift), (int128 *) &dividend))
		return false;
	quotient->value = (int128) ((dividend + divisor / 2) / divisor);
	quotient->scale = scale;
	if ((a.value < 0) != (b.value < 0))
		quotient->value = -quotient->value;
	return true;
}
