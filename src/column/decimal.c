/*
 * decimal.c
 *		Read and write numeric's stored form directly.
 *
 * PostgreSQL exports no conversion that keeps the scale.  The layout is part
 * of its on-disk format, so it cannot change between versions.
 */
#include "compat.h"

#include "column/decimal.h"

#define DIGIT_BASE 10000
#define DECIMALS_PER_DIGIT 4

/* An int128 has 39 decimals, and padding the fraction adds up to three. */
#define MAX_DIGITS 11

#define MAX_LONG_DECIMALS 37

/* Four digits, which 64-bit arithmetic can take apart. */
#define CHUNK_DIGITS 4
#define CHUNK_BASE UINT64CONST(10000000000000000)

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

/* A numeric's digits, of which the first stands for DIGIT_BASE to the weight. */
typedef struct Digits
{
	const char *bytes;
	int count;
	int weight;
	int scale;
	bool negative;
} Digits;

static inline bool
read_digits(Datum numeric, Digits *digits)
{
	const char *bytes = VARDATA_ANY(DatumGetPointer(numeric));
	int nwords = (int) (VARSIZE_ANY_EXHDR(DatumGetPointer(numeric)) / sizeof(uint16));
	uint16 header = read_word(bytes, 0);

	if ((header & FORM_MASK) == FORM_SPECIAL)
		return false;
	if ((header & FORM_MASK) == FORM_SHORT)
		*digits = (Digits){bytes + sizeof(uint16), nwords - 1,
						   (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_SIGN),
						   (header >> SHORT_SCALE_SHIFT) & SHORT_SCALE_MASK,
						   (header & SHORT_NEGATIVE) != 0};
	else
		*digits = (Digits){bytes + 2 * sizeof(uint16), nwords - 2,
						   (int16) read_word(bytes, 1), header & LONG_SCALE_MASK,
						   (header & FORM_MASK) == FORM_LONG_NEGATIVE};
	return true;
}

bool
mt_decimal_from_numeric(Datum numeric, int64 *value, int *scale)
{
	int128 wide;

	if (!mt_decimal_from_long_numeric(numeric, &wide, scale) ||
		*scale > MT_DECIMAL_MAX_SCALE || wide > PG_INT64_MAX || wide < -PG_INT64_MAX)
		return false;
	*value = (int64) wide;
	return true;
}

bool
mt_decimal_from_long_numeric(Datum numeric, int128 *value, int *scale)
{
	Digits digits;

	if (!read_digits(numeric, &digits) || digits.scale > 2 * MT_DECIMAL_MAX_SCALE)
		return false;
	*scale = digits.scale;
	*value = 0;
	if (digits.count == 0)
		return true;

	/* The powers of ten that the first and the last digit stand for in the result. */
	int first_exponent = digits.weight * DECIMALS_PER_DIGIT + digits.scale;
	int exponent = first_exponent - (digits.count - 1) * DECIMALS_PER_DIGIT;
	uint32 last = read_word(digits.bytes, digits.count - 1);
	uint128 total = 0;

	if (first_exponent + DECIMALS_PER_DIGIT > MAX_LONG_DECIMALS ||
		exponent <= -DECIMALS_PER_DIGIT)
		return false;
	for (int i = 0; i < digits.count - 1; i++)
		total = total * DIGIT_BASE + read_word(digits.bytes, i);
	if (exponent < 0)
	{
		uint32 divisor = (uint32) mt_powers_of_ten[-exponent];

		if (last % divisor != 0)
			return false;
		total = total * (uint64) mt_powers_of_ten[DECIMALS_PER_DIGIT + exponent] +
				last / divisor;
	}
	else
		total = (total * DIGIT_BASE + last) * (uint64) mt_powers_of_ten[exponent / 2] *
				(uint64) mt_powers_of_ten[exponent - exponent / 2];
	*value = (int128) (digits.negative ? -total : total);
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

	if (partial != 0 && rest >> 112 == 0)
		rest *= (uint64) mt_powers_of_ten[DECIMALS_PER_DIGIT - partial];
	else if (partial != 0)
	{
		uint64 unit = mt_powers_of_ten[partial];
		uint128 quotient = rest / unit;

		digits[ndigits++] = (uint16) ((uint64) (rest - quotient * unit) *
									  mt_powers_of_ten[DECIMALS_PER_DIGIT - partial]);
		rest = quotient;
	}
	while (rest >> 64)
	{
		uint128 quotient = rest / CHUNK_BASE;
		uint64 chunk = (uint64) (rest - quotient * CHUNK_BASE);

		for (int i = 0; i < CHUNK_DIGITS; i++, chunk /= DIGIT_BASE)
			digits[ndigits++] = (uint16) (chunk % DIGIT_BASE);
		rest = quotient;
	}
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
