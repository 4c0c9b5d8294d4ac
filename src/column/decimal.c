/*
 * decimal.c
 *		Read and write numeric's stored form directly.
 *
 * PostgreSQL exports no conversion that keeps the scale.  The layout is part
 * of its on-disk format, so it cannot change between versions.
 */
#include "compat.h"

#include "port/pg_bitutils.h"

#include "column/decimal.h"

#define DIGIT_BASE 10000
#define DECIMALS_PER_DIGIT 4

/* An int128 has 39 decimals, and padding the fraction adds up to three: three chunks.
 */
#define MAX_DIGITS 12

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

/* Returns the digits that are not zero as bits, the first lowest. */
static inline uint32
split_chunk(uint64 chunk, uint16 *digits)
{
	uint32 high = (uint32) (chunk / ((uint64) DIGIT_BASE * DIGIT_BASE));
	uint32 low = (uint32) (chunk % ((uint64) DIGIT_BASE * DIGIT_BASE));
	uint32 values[CHUNK_DIGITS] = {high / DIGIT_BASE, high % DIGIT_BASE,
								   low / DIGIT_BASE, low % DIGIT_BASE};
	uint32 used = 0;

	for (int i = 0; i < CHUNK_DIGITS; i++)
	{
		digits[i] = (uint16) values[i];
		used |= (uint32) (values[i] != 0) << i;
	}
	return used;
}

Size
mt_decimal_write(char *out, int128 value, int scale, int display_scale)
{
	uint128 rest = value < 0 ? -(uint128) value : (uint128) value;
	int padding = -scale & (DECIMALS_PER_DIGIT - 1);
	uint64 unit = mt_powers_of_ten[CHUNK_DIGITS * DECIMALS_PER_DIGIT - padding];
	uint16 digits[MAX_DIGITS];
	int start = MAX_DIGITS - CHUNK_DIGITS;
	uint32 used = 0;

	if (rest >= unit)
	{
		uint128 high = rest / unit;

		rest -= high * unit;
		start -= CHUNK_DIGITS;
		if (high >= CHUNK_BASE)
		{
			used = split_chunk((uint64) (high / CHUNK_BASE), digits);
			high %= CHUNK_BASE;
			start = 0;
		}
		used |= split_chunk((uint64) high, digits + CHUNK_DIGITS) << CHUNK_DIGITS;
	}
	used |= split_chunk((uint64) rest * mt_powers_of_ten[padding],
						digits + MAX_DIGITS - CHUNK_DIGITS)
			<< (MAX_DIGITS - CHUNK_DIGITS);

	int first = used == 0 ? start : pg_rightmost_one_pos32(used);
	int count = used == 0 ? 0 : pg_leftmost_one_pos32(used) + 1 - first;
	int weight =
		used == 0 ? 0 : MAX_DIGITS - 1 - first - (scale + padding) / DECIMALS_PER_DIGIT;
	Size size = VARHDRSZ + sizeof(uint16) * (1 + count);
	uint16 *words = (uint16 *) (out + VARHDRSZ);

	Assert(display_scale <= SHORT_SCALE_MASK);
	SET_VARSIZE(out, size);
	words[0] = FORM_SHORT | (value < 0 ? SHORT_NEGATIVE : 0) |
			   (display_scale << SHORT_SCALE_SHIFT) |
			   (weight & (SHORT_WEIGHT_SIGN | SHORT_WEIGHT_MASK));

	/* Leading zeros land on the first digit's place, so no branch depends on them. */
	for (int i = start; i < MAX_DIGITS; i++)
		words[1 + Max(i - first, 0)] = digits[i];
	return size;
}

Datum
mt_decimal_to_numeric(int128 value, int scale, int display_scale)
{
	char *result = palloc(MT_NUMERIC_ROOM);

	mt_decimal_write(result, value, scale, display_scale);
	return PointerGetDatum(result);
}
