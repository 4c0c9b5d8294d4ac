/*
 * wide.c
 *		Convert and divide 128-bit decimals.
 */
#include "compat.h"

#include <float.h>
#include <math.h>

#include "column/simd.h"
#include "exec/expr/wide.h"
#include "exec/expr/words.h"

/* PostgreSQL gives a quotient this many significant digits, counted in groups. */
#define QUOTIENT_DIGITS 16
#define GROUP_DIGITS 4

/* Five to this power fits a word. */
#define MAX_POWER_OF_FIVE 27

#define SIX_POWERS(first)                                                              \
	(first), (first) *10, (first) *100, (first) *1000, (first) *10000, (first) *100000
#define MILLION ((int128) 1000000)
#define TRILLION (MILLION * MILLION)

const int128 mt_wide_powers[MT_WIDE_MAX_SCALE + 1] = {
	SIX_POWERS((int128) 1),
	SIX_POWERS(MILLION),
	SIX_POWERS(TRILLION),
	SIX_POWERS((TRILLION * MILLION)),
	SIX_POWERS((TRILLION * TRILLION)),
	SIX_POWERS((TRILLION * TRILLION * MILLION)),
	(TRILLION * TRILLION * TRILLION)};

int
mt_longest_display(const MtVector *decimals)
{
	const uint8 *scales = decimals->display_scales;
	int longest = scales != NULL ? 0 : decimals->scale;

	for (int i = 0; scales != NULL && i < decimals->nentries; i++)
		longest = Max(longest, scales[i]);
	return longest;
}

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
	char *next = mt_arena_alloc(arena, (Size) n * MT_NUMERIC_ROOM);

	for (int i = 0; i < n; i++)
	{
		numerics[i] = PointerGetDatum(next);
		if (nulls == NULL || !nulls[i])
			next += INTALIGN(mt_decimal_write(next, values[i].value, values[i].scale,
											  values[i].scale));
	}
	return mt_vector_make(arena, MT_REP_POINTER, numerics, nulls, n);
}

static inline uint128
magnitude_of(int128 value)
{
	return value < 0 ? -(uint128) value : (uint128) value;
}

/* The first group of digits that is not zero, and how many groups from the point. */
static pg_attribute_always_inline int
leading_group(MtWide number, int *weight)
{
	uint128 magnitude = magnitude_of(number.value);

	*weight = 0;
	if (magnitude == 0)
		return 0;

	/* 1233 / 4096 is the logarithm of two. */
	int exponent = Min(mt_wide_bits(number.value) * 1233 >> 12, MT_WIDE_MAX_SCALE);

	exponent -= magnitude < (uint128) mt_wide_power(exponent);
	*weight = (exponent - number.scale + MT_WIDE_MAX_SCALE) / GROUP_DIGITS -
			  MT_WIDE_MAX_SCALE / GROUP_DIGITS;

	int lower_digits = *weight * GROUP_DIGITS + number.scale;

	if (unlikely(exponent > MT_DECIMAL_MAX_SCALE))
		return (int) (magnitude / (uint128) mt_wide_power(lower_digits));

	/* Masks, since a branch here could not be predicted. */
	int is_negative = lower_digits >> 31;

	return (int) ((uint64) magnitude * mt_powers_of_ten[-lower_digits & is_negative] /
				  mt_powers_of_ten[lower_digits & ~is_negative]);
}

/* The scale that PostgreSQL gives a quotient, unless an operand shows more digits. */
static pg_attribute_always_inline int
quotient_scale(MtWide a, MtWide b)
{
	int a_weight;
	int b_weight;
	int a_group = leading_group(a, &a_weight);
	int b_group = leading_group(b, &b_weight);

	return QUOTIENT_DIGITS -
		   GROUP_DIGITS * (a_weight - b_weight - (a_group <= b_group));
}

static pg_attribute_always_inline bool
divide(MtWide a, MtWide b, int least_scale, MtWide *quotient)
{
	uint128 divisor = magnitude_of(b.value);
	int128 dividend;

	if (divisor == 0 || (magnitude_of(a.value) | divisor) >> 120)
		return false;

	int scale = quotient_scale(a, b);

	scale = Max(scale, least_scale);

	int shift = scale + b.scale - a.scale;

	if (shift < 0 || Max(scale, shift) > MT_WIDE_MAX_SCALE ||
		!mt_wide_times((int128) magnitude_of(a.value), mt_wide_power(shift), &dividend))
		return false;
	quotient->value = (int128) (((uint128) dividend + divisor / 2) / divisor);
	quotient->scale = scale;
	if ((a.value < 0) != (b.value < 0))
		quotient->value = -quotient->value;
	return true;
}

bool
mt_wide_divide(MtWide a, MtWide b, MtWide *quotient)
{
	return divide(a, b, Max(a.scale, b.scale), quotient);
}

bool
mt_wide_divide_entries(const MtVector *a, int i, const MtVector *b, int j,
					   MtWide *quotient)
{
	MtWide x;
	MtWide y;

	if (a->rep == MT_REP_DECIMAL && b->rep == MT_REP_DECIMAL &&
		divide((MtWide){a->ints[i], a->scale}, (MtWide){b->ints[j], b->scale},
			   Max(mt_display_scale(a, i), mt_display_scale(b, j)), quotient))
		return true;
	return mt_wide_of_entry(a, i, &x) && mt_wide_of_entry(b, j, &y) &&
		   mt_wide_divide(x, y, quotient);
}

static MT_KERNEL void
assign_scale(uint8 *restrict scales, const int64 *restrict magnitudes, int64 from,
			 uint8 scale, int n)
{
	for (int i = 0; i < n; i++)
		scales[i] = magnitudes[i] >= from ? scale : scales[i];
}

/*
 * Above zero, a quotient's scale only falls as the dividend grows: each time that it
 * passes the divisor's leading group, in one place or another.  NULL if a scale would
 * be below least, or too large.
 */
static const uint8 *
quotient_scales(MtArena *arena, const MtVector *dividends, const MtVector *divisor,
				int least)
{
	const MtVector *magnitudes = mt_words_absolute(arena, dividends);
	MtWide b = {divisor->ints[0], divisor->scale};
	int n = dividends->nentries;
	int shown = mt_display_scale(divisor, 0);
	uint8 *restrict scales = mt_arena_array0(arena, uint8, n);
	int weight;
	int128 step = leading_group(b, &weight) + 1;

	if (magnitudes == NULL)
		return NULL;

	int64 starts[2 + MT_WIDE_MAX_SCALE / GROUP_DIGITS] = {0, 1};
	int nstarts = 2;

	step *= mt_powers_of_ten[dividends->scale % GROUP_DIGITS];
	for (int64 unit = mt_powers_of_ten[GROUP_DIGITS];
		 (step + unit - 1) / unit <= magnitudes->max; step *= unit)
		starts[nstarts++] = (int64) ((step + unit - 1) / unit);
	for (int s = 0; s < nstarts; s++)
	{
		int scale = quotient_scale((MtWide){starts[s], dividends->scale}, b);

		scale = Max(scale, shown);
		if (scale < least || scale > MT_WIDE_MAX_SCALE)
			return NULL;
		assign_scale(scales, magnitudes->ints, starts[s], (uint8) scale, n);
	}

	const uint8 *restrict own = mt_display_scales(arena, dividends, n);

	for (int i = 0; i < n; i++)
		scales[i] = Max(scales[i], own[i]);
	return scales;
}

const MtVector *
mt_exact_quotients(MtArena *arena, const MtVector *dividends, const MtVector *divisor)
{
	int64 word = divisor->ints[0];
	int power = Max(divisor->scale - dividends->scale, 0);

	while (word > 0 && power <= MT_DECIMAL_MAX_SCALE &&
		   mt_powers_of_ten[power] % word != 0)
		power++;

	int scale = dividends->scale + power - divisor->scale;

	if (word <= 0 || Max(power, scale) > MT_DECIMAL_MAX_SCALE)
		return NULL;

	MtVector *result =
		mt_words_affine(arena, dividends, mt_powers_of_ten[power] / word, 0);

	if (result == NULL)
		return NULL;
	result->rep = MT_REP_DECIMAL;
	result->scale = scale;
	result->display_scales = quotient_scales(arena, dividends, divisor, scale);
	return result->display_scales != NULL ? result : NULL;
}

static inline double
power_of_two(int exponent)
{
	return DatumGetFloat8((Datum) (exponent + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1));
}

/* Divide by the fives of the unit to 62 bits, the last of which marks a remainder. */
bool
mt_wide_to_float(MtWide number, double *result)
{
	if (number.scale <= MT_DECIMAL_MAX_SCALE &&
		mt_wide_bits(number.value) <= DBL_MANT_DIG)
	{
		*result =
			(double) (int64) number.value / (double) mt_powers_of_ten[number.scale];
		return true;
	}
	if (number.scale > MAX_POWER_OF_FIVE)
		return false;

	uint64 fives = (uint64) (mt_wide_power(number.scale) >> number.scale);
	int shift = mt_wide_bits(fives) + 62 - mt_wide_bits(number.value);

	if (shift < 0)
		return false;

	uint128 dividend = magnitude_of(number.value) << shift;
	int64 quotient = (int64) (dividend / fives);

	quotient |= (uint128) quotient * fives != dividend;
	*result = (double) (number.value < 0 ? -quotient : quotient) *
			  power_of_two(-shift - number.scale);
	return true;
}

bool
mt_wide_of_float(double value, MtWide *result)
{
	*result = (MtWide){0, 0};
	if (!(fabs(value) >= 1e-6 && fabs(value) < 1e15))
		return value == 0;

	/* The value is mantissa / 2^shift. */
	uint64 bits = Float8GetDatum(fabs(value));
	uint64 one = UINT64CONST(1) << (DBL_MANT_DIG - 1);
	uint64 mantissa = (bits & (one - 1)) | one;
	int exponent = (int) (bits >> (DBL_MANT_DIG - 1)) - (DBL_MAX_EXP - 1);
	int shift = DBL_MANT_DIG - 1 - exponent;
	int scale = DBL_DIG - 1 - (exponent * 1233 >> 12);
	uint128 scaled = mantissa * (uint128) mt_wide_power(scale);

	if (scaled >> shift >= (uint128) mt_powers_of_ten[DBL_DIG])
		scaled = mantissa * (uint128) mt_wide_power(--scale);

	/* A half goes to the even digit, as in printf. */
	scaled += ((uint128) 1 << (shift - 1)) - 1 + ((scaled >> shift) & 1);

	int64 digits = (int64) (scaled >> shift);

	for (; scale >= GROUP_DIGITS && digits % 10000 == 0; scale -= GROUP_DIGITS)
		digits /= 10000;
	for (; scale > 0 && digits % 10 == 0; scale--)
		digits /= 10;
	*result = (MtWide){value < 0 ? -digits : digits, scale};
	return true;
}
