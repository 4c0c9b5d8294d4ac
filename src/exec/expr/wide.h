/*
 * wide.h
 *		Numerics of up to 37 digits, one at a time.
 *
 * A quotient has 16 digits or more after its point, and so rarely fits a decimal
 * vector.  Such values travel as numerics, and are computed with as 128-bit
 * integers.  Each function returns false where that is not enough.
 *
 * To pack one as a numeric and read it again takes longer than to divide.  So a reader
 * may ask for entries "unpacked": some then point into an MtWide instead, which only
 * mt_wide_of_entry() and mt_wide_pack() understand.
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
	uint32 header; /* of an unpacked entry: zero, which no varlena has */
} MtWide;

/* The most digits that an entry of a vector of decimals shows after its point. */
extern int mt_longest_display(const MtVector *decimals);

/* Decimals if they all fit; else the values, unpacked.  Null entries are not read. */
extern const MtVector *mt_wide_vector(MtArena *arena, MtWide *values, const bool *nulls,
									  int n);

/* The same vector of numerics, with none unpacked. */
extern const MtVector *mt_wide_pack(MtArena *arena, const MtVector *vector);

/* NULL if it is a real numeric. */
static inline const MtWide *
mt_wide_unpacked(Datum numeric)
{
	const char *header = DatumGetPointer(numeric);

	return VARATT_IS_4B_U(header) && VARSIZE_4B(header) == 0
			   ? (const MtWide *) (header - offsetof(MtWide, header))
			   : NULL;
}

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

/* The same number at a scale no lower, if it is then below 2^126. */
static inline bool
mt_wide_rescale(MtWide *number, int scale)
{
	int shift = scale - number->scale;
	uint128 bound = (uint128) mt_wide_power(MT_WIDE_MAX_SCALE - shift) * 64;
	uint128 value = (uint128) number->value;

	number->value = (int128) (value * (uint128) mt_wide_power(shift));
	number->scale = scale;
	return value + bound < 2 * bound;
}

/* An entry of a vector of numerics or integers that is not null. */
static inline bool
mt_wide_of_entry(const MtVector *vector, int entry, MtWide *result)
{
	if (vector->rep == MT_REP_POINTER)
	{
		const MtWide *unpacked = mt_wide_unpacked(vector->datums[entry]);

		if (unpacked == NULL)
			return mt_decimal_from_long_numeric(vector->datums[entry], &result->value,
												&result->scale);
		result->value = unpacked->value;
		result->scale = unpacked->scale;
		return true;
	}

	int scale = vector->display_scales ? vector->display_scales[entry] : vector->scale;

	*result = (MtWide){vector->ints[entry], vector->scale};
	if (scale == vector->scale)
		return true;
	if (scale > vector->scale)
		return mt_wide_rescale(result, scale);
	*result =
		(MtWide){vector->ints[entry] / mt_powers_of_ten[vector->scale - scale], scale};
	return true;
}

/* Add to a sum, whose value is unchanged if that fails. */
static inline bool
mt_wide_add(MtWide *sum, MtWide term)
{
	if (term.scale > sum->scale)
	{
		MtWide raised = *sum;

		if (!mt_wide_rescale(&raised, term.scale))
			return false;
		*sum = raised;
	}
	if (!mt_wide_rescale(&term, sum->scale) || (uint64) ((sum->value >> 126) + 1) > 1)
		return false;
	sum->value += term.value;
	return true;
}

/* Sets the sign of a - b. */
static inline bool
mt_wide_compare(MtWide a, MtWide b, int *order)
{
	int scale = Max(a.scale, b.scale);

	if (!mt_wide_rescale(&a, scale) || !mt_wide_rescale(&b, scale))
		return false;
	*order = (int) ((a.value - b.value) >> 127) | (a.value != b.value);
	return true;
}

static inline bool
mt_wide_multiply(MtWide a, MtWide b, MtWide *product)
{
	product->scale = a.scale + b.scale;
	return product->scale <= MT_WIDE_MAX_SCALE &&
		   mt_wide_times(a.value, b.value, &product->value);
}

/*
 * As mt_wide_vector(), at the scales that PostgreSQL would choose.  An operand has n
 * entries, or one for all.  A bit is set for each quotient that was not computed.
 */
extern const MtVector *mt_wide_quotients(MtArena *arena, const MtVector *a,
										 const MtVector *b, const bool *nulls, int n,
										 uint64 *failed);

/* Decimals, if the one divisor leaves no remainder and they fit; else NULL. */
extern const MtVector *mt_exact_quotients(MtArena *arena, const MtVector *dividends,
										  const MtVector *divisor);

/* The nearest double, as reading the digits gives it. */
extern bool mt_wide_to_float(MtWide number, double *result);

/* Rounded to 15 digits, without trailing zeros, as PostgreSQL casts it. */
extern bool mt_wide_of_float(double value, MtWide *result);

#endif
