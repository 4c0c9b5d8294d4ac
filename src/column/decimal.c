/*
 * decimal.c
 *		Read and write numeric's stored form directly.
 *
 * PostgreSQL exports no conversion that keeps the scale.  The layout is part
 * of its on-disk format, so it cannot change between versions.
 */
#include "compat.h"

#include "common/int.h"

#include "column/decimal.h"

#define DIGIT_BASE 10000
#define DECIMALS_PER_DIGIT 4

/* An int128 has 39 decimals, and padding the fraction adds up to three. */
#define MAX_DIGITS 11

#define FORM_MASK 0xC000
#define FORM_LONG_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000
#define LONG_SCALE_MASK 0x3FFF
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MASK 0x3F
#define SHORT_WEIGHT_SIGN 0x40
#define SHORT_WEIGHT_MASK 0x3F

const int64 mt_powers_of_ten[MT_DECIMAL_MAX_SCALE + 1] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	INT64CONST(10000000000),
	INT64CONST(100000000000),
	INT64CONST(1000000000000),
	INT64CONST(10000000000000),
	INT64CONST(100000000000000),
	INT64CONST(1000000000000000),
	INT64CONST(10000000000000000),
	INT64CONST(100000000000000000),
	INT64CONST(1000000000000000000),
};

/* After a one-byte header nothing is aligned. */
static inline uint16
read_word(const char *bytes, int index)
{
	uint16 word;

	memcpy(&word, bytes + index * sizeof(uint16), sizeof(word));
	return word;
}

bool
mt_decimal_from_numeric(Datum numeric, int64 *value, int *scale)
{
	const char *bytes = VARDATA_ANY(DatumGetPointer(numeric));
	int nwords = (int) (VARSIZE_ANY_EXHDR(DatumGetPointer(numeric)) / sizeof(uint16));
	uint16 header = read_word(bytes, 0);
	int first_digit;
	int weight;
	bool negative;

	if ((header & FORM_MASK) == FORM_SPECIAL)
		return false;
	if ((header & FORM_MASK) == FORM_SHORT)
	{
		negative = (header & SHORT_NEGATIVE) != 0;
		*scale = (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MASK;
		weight = (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_SIGN);
		first_digit = 1;
	}
	else
	{
		negative = (header & FORM_MASK) == FORM_LONG_NEGATIVE;
		*scale = header & LONG_SCALE_MASK;
		weight = (int16) read_word(bytes, 1);
		first_digit = 2;
	}
	if (*scale > MT_DECIMAL_MAX_SCALE)
		return false;

	/* The power of ten that the next digit stands for in the result. */
	int exponent = weight * DECIMALS_PER_DIGIT + *scale;
	int64 total = 0;

	if (nwords > first_digit && exponent > MT_DECIMAL_MAX_SCALE)
		return false;
	for (int i = first_digit; i < nwords; i++, exponent -= DECIMALS_PER_DIGIT)
	{
		int64 term = read_word(bytes, i);

		if (exponent >= 0)
		{
			if (pg_mul_s64_overflow(term, mt_powers_of_ten[exponent], &term))
				return false;
		}
		else if (exponent <= -DECIMALS_PER_DIGIT)
			return false;
		else
		{
			uint32 divisor = (uint32) mt_powers_of_ten[-exponent];

			if ((uint32) term % divisor != 0)
				return false;
			term = (uint32) term / divisor;
		}
		if (pg_add_s64_overflow(total, term, &total))
			return false;
	}
	*value = negative ? -total : total;
	return true;
}

Datum
mt_decimal_to_numeric(int128 value, int scale, int display_scale)
{
	uint128 rest = value < 0 ? -(uint128) value : (uint128) value;
	uint16 digits[MAX_DIGITS + 1]; /* least significant first */
	int ndigits = 0;
	int fraction_digits = (scale + DECIMALS_PER_DIGIT - 1) / DECIMALS_PER_DIGIT;
	int partial = scale % DECIMALS_PER_DIGIT;

	if (partial != 0)
	{
		uint64 unit = mt_powers_of_ten[partial];
		uint128 quotient = rest >> 64 ? rest / unit : (uint64) rest / unit;

		digits[ndigits++] = (uint16) ((uint64) (rest - quotient * unit) *
									  mt_powers_of_ten[DECIMALS_PER_DIGIT - partial]);
		rest = quotient;
	}
	for (; rest >> 64; rest /= DIGIT_BASE)
		digits[ndigits++] = (uint16) (rest % DIGIT_BASE);
	for (uint64 low = (uint64) rest; low != 0; low /= DIGIT_BASE)
		digits[ndigits++] = (uint16) (low % DIGIT_BASE);

	int lowest = 0;

	while (lowest < ndigits && digits[lowest] == 0)
		lowest++;

	int weight = lowest == ndigits ? 0 : ndigits - 1 - fraction_digits;
	Size size = VARHDRSZ + sizeof(uint16) * (1 + ndigits - lowest);
	char *result = palloc(size);
	uint16 *words = (uint16 *) (result + VARHDRSZ);

	Assert(display_scale <= SHORT_SCALE_MASK);
	SET_VARSIZE(result, size);
	*words++ = FORM_SHORT | (value < 0 ? SHORT_NEGATIVE : 0) |
			   (display_scale << SHORT_SCALE_SHIFT) |
			   (weight & (SHORT_WEIGHT_SIGN | SHORT_WEIGHT_MASK));
	for (int i = ndigits - 1; i >= lowest; i--)
		*words++ = digits[i];
	return PointerGetDatum(result);
}
