/*
 * wide.h
 *		Numerics of up to 37 digits, one at a time.
 *
 * A quotient has 16 digits or more after its point, and so rarely fits a decimal
 * vector.  Such values travel as numerics, and are computed with as 128-bit
 * integers.  Each function returns false where that is not enough.
 */
#ifndef MT_WIDE_H
#define MT_WIDE_H

#include "column/decimal.h"
#include "column/vector.h"

#define MT_WIDE_MAX_SCALE (2 * MT_DECIMAL_MAX_SCALE)

/* value / 10^scale, which prints with that many digits. */
typedef struct MtWide
{
	int128 value;
	int scale;
} MtWide;

/* The most digits that an entry of a vector of decimals shows after its point. */
extern int mt_longest_display(const MtVector *decimals);

/* Decimals if they all fit; else numerics.  Null entries are not read. */
extern const MtVector *mt_wide_vector(MtArena *arena, const MtWide *values,
									  const bool *nulls, int n);

extern const int128 mt_wide_powers[MT_WIDE_MAX_SCALE + 1];

static inline int128
mt_wide_power(int exponent)
{
	Assert(exponent >= 0 && exponent <= MT_WIDE_MAX_SCALE);
	return mt_wide_powers[exponent];
}

static inline int
mt_wide_bits(int128 value)
{
	uint128 magnitude = value < 0 ? -(uint128) value : (uint128) value;
	uint64 high = (uint64) (magnitude >> 64);

	return high != 0 ? 128 - __builtin_clzll(high)
					 : 64 - __builtin_clzll((uint64) magnitude | 1);
}

/* Counting bits is much faster than an exact test for overflow. */
static inline bool
mt_wide_times(int128 a, int128 b, int128 *product)
{
	*product = (int128) ((uint128) a * (uint128) b);
	return mt_wide_bits(a) + mt_wide_bits(b) <= 126;
}

/* The same number at a scale no lower. */
static inline bool
mt_wide_rescale(MtWide *number, int scale)
{
	int shift = scale - number->scale;

	number->scale = scale;
	return shift == 0 ||
		   mt_wide_times(number->value, mt_wide_power(shift), &number->value);
}

/* An entry of a vector of numerics or integers that is not null. */
static inline bool
mt_wide_of_entry(const MtVector *vector, int entry, MtWide *result)
{
	if (vector->rep == MT_REP_POINTER)
		return mt_decimal_from_long_numeric(vector->datums[entry], &result->value,
											&result->scale);

	int scale = vector->display_scales ? vector->display_scales[entry] : vector->scale;

	*result = (MtWide){vector->ints[entry], vector->scale};
	if (scale >= vector->scale)
		return mt_wide_rescale(result, scale);
	*result =
		(MtWide){vector->ints[entry] / mt_powers_of_ten[vector->scale - scale], scale};
	return true;
}

static inline bool
mt_wide_add(MtWide a, MtWide b, MtWide *sum)
{
	int scale = Max(a.scale, b.scale);

	if (!mt_wide_rescale(&a, scale) || !mt_wide_rescale(&b, scale) ||
		__builtin_add_overflow(a.value, b.value, &a.value))
		return false;
	sum->value = a.value;
	sum->scale = scale;
	return true;
}

static inline bool
mt_wide_multiply(MtWide a, MtWide b, MtWide *product)
{
	product->scale = a.scale + b.scale;
	return product->scale <= MT_WIDE_MAX_SCALE &&
		   mt_wide_times(a.value, b.value, &product->value);
}

/* At the scale that PostgreSQL would choose.  False for a divisor of zero, too. */
extern bool mt_wide_divide(MtWide a, MtWide b, MtWide *quotient);

/* The same for entries of two vectors, as mt_wide_of_entry takes them. */
extern bool mt_wide_divide_entries(const MtVector *a, int i, const MtVector *b, int j,
								   MtWide *quotient);

/* Decimals, if the one divisor leaves no remainder and they fit; else NULL. */
extern const MtVector *mt_exact_quotients(MtArena *arena, const MtVector *dividends,
										  const MtVector *divisor);

/* The nearest double, as reading the digits gives it. */
extern bool mt_wide_to_float(MtWide number, double *result);

/* Rounded to 15 digits, without trailing zeros, as PostgreSQL casts it. */
extern bool mt_wide_of_float(double value, MtWide *result);

#endif
