/*
 * numbers.c
 *		Integers, decimals and floats, each as one stream of integers.
 *
 * NULL is a word that no value uses, just beyond the others.  So runs of NULLs
 * and mostly-NULL columns need no encoding of their own.
 *
 * Most floats were once decimal text, and equal an integer divided by a power
 * of ten.  Those that do not are kept aside, and named by further spare words.
 */
#include "compat.h"

#include <math.h>

#include "common/int.h"

#include "column/codec/forms.h"
#include "column/decimal.h"
#include "column/loops.h"
#include "column/simd.h"

/* Adding it to a double below 2^51 leaves the nearest integer in the low bits. */
#define ROUNDING_BIAS 0x1.8p52
#define ROUNDING_BIAS_BITS INT64CONST(0x4338000000000000)
#define MAX_FLOAT_INTEGER 0x1p50

#define NOT_DECIMAL PG_INT64_MIN
#define FLOAT_SAMPLE_SIZE 32
#define BITS_PER_DIGIT 3.32
#define BITS_PER_ODD_FLOAT 80

#define HAS_DISPLAY_SCALES 1

/*
 * Words with NULLs
 */

static int64
first_value(const int64 *words, const bool *nulls)
{
	int row = 0;

	while (nulls[row])
		row++;
	return words[row];
}

static MT_KERNEL int
count_nulls(const uint8 *nulls, int n)
{
	int count = 0;

	for (int i = 0; i < n; i++)
		count += nulls[i];
	return count;
}

static int64
unused_word(MtArena *arena, const int64 *words, int n, int64 min, int64 max)
{
	uint64 step = mt_common_step(words, n, min);
	int64 word;

	if (step <= PG_INT64_MAX && (!pg_add_s64_overflow(max, (int64) step, &word) ||
								 !pg_sub_s64_overflow(min, (int64) step, &word)))
		return word;

	/* One of 0 to n is free. */
	bool *taken = mt_arena_array0(arena, bool, n + 1);

	for (int i = 0; i < n; i++)
		if ((uint64) words[i] <= (uint64) n)
			taken[words[i]] = true;
	return (const bool *) memchr(taken, false, n + 1) - taken;
}

/* A flat vector with a row that is not null.  Sets its bounds. */
static uint32
write_words(MtBytesOut *out, MtArena *arena, MtVector *vector)
{
	const int64 *words = vector->ints;
	const bool *nulls = vector->nulls;
	int n = vector->nentries;
	int64 min;
	int64 max;

	mt_put_unsigned(out, nulls != NULL);
	if (nulls != NULL)
	{
		int64 *filled = mt_arena_array(arena, int64, n);

		mt_replace_words(filled, words, (const uint8 *) nulls,
						 first_value(words, nulls), n);
		mt_find_bounds(filled, NULL, n, &min, &max);

		int64 null_word = unused_word(arena, filled, n, min, max);

		mt_replace_words(filled, words, (const uint8 *) nulls, null_word, n);
		mt_put_signed(out, null_word);
		words = filled;
	}
	else
		mt_find_bounds(words, NULL, n, &min, &max);
	vector->bounded = vector->rep != MT_REP_FLOAT;
	vector->min = min;
	vector->max = max;
	mt_put_signed(out, min);
	mt_put_unsigned(out, (uint64) max - (uint64) min);
	return MT_ENCODING_OF_INTS(mt_ints_encode(out, arena, words, n));
}

static MtVector *
read_words(MtBytesIn *in, int n, const MtRow *rows, int nrows)
{
	bool has_nulls = mt_get_bounded(in, 0, 1);
	int64 null_word = has_nulls ? mt_get_signed(in) : 0;
	int64 min = mt_get_signed(in);
	int64 max = (int64) ((uint64) min + mt_get_unsigned(in));
	MtVector *vector = mt_ints_decode_vector(in, n, rows, nrows);

	if (max < min)
		mt_input_damaged(in, "A block's bounds are reversed.");
	if (has_nulls)
		vector->nulls =
			mt_find_nulls(in->arena, vector->ints, null_word, vector->nentries);
	vector->bounded = true;
	vector->min = min;
	vector->max = max;
	return vector;
}

/*
 * Decimals
 */

/* Use the least scale that shows all values, and list theirs only if they differ. */
static void
normalize_scale(MtArena *arena, MtVector *vector)
{
	int lowest = MT_DECIMAL_MAX_SCALE;
	int highest = 0;

	if (vector->display_scales == NULL)
		return;
	for (int i = 0; i < vector->nentries; i++)
		if (!mt_vector_entry_is_null(vector, i))
		{
			lowest = Min(lowest, vector->display_scales[i]);
			highest = Max(highest, vector->display_scales[i]);
		}
	if (lowest == highest)
		vector->display_scales = NULL;
	if (highest < vector->scale)
	{
		int64 *ints = mt_arena_array(arena, int64, vector->nentries);

		for (int i = 0; i < vector->nentries; i++)
			ints[i] = vector->ints[i] / mt_powers_of_ten[vector->scale - highest];
		vector->ints = ints;
		vector->scale = highest;
	}
}

static uint32
write_decimals(MtBytesOut *out, MtArena *arena, MtVector *vector, int n)
{
	normalize_scale(arena, vector);
	mt_put_unsigned(out, MT_FORM_DECIMALS);
	mt_put_unsigned(out, 2 * vector->scale + (vector->display_scales != NULL));

	uint32 encodings = write_words(out, arena, vector);

	if (vector->display_scales != NULL)
	{
		int64 *scales = mt_arena_array(arena, int64, n);

		for (int i = 0; i < n; i++)
			scales[i] = mt_vector_entry_is_null(vector, i) ? vector->scale
														   : vector->display_scales[i];
		mt_ints_encode(out, arena, scales, n);
	}
	return encodings | MT_ENCODING_OF_FORM(MT_FORM_DECIMALS);
}

static const MtVector *
read_decimals(MtBytesIn *in, int n, const MtRow *rows, int nrows)
{
	int header = (int) mt_get_bounded(in, 0, 2 * MT_DECIMAL_MAX_SCALE + 1);
	MtVector *vector = read_words(in, n, rows, nrows);

	vector->rep = MT_REP_DECIMAL;
	vector->scale = header / 2;
	if (header & HAS_DISPLAY_SCALES)
	{
		const MtRow *codes =
			mt_ints_decode_codes(in, n, rows, nrows, vector->scale + 1);
		uint8 *scales = mt_arena_array(in->arena, uint8, nrows);

		for (int i = 0; i < nrows; i++)
			scales[i] = (uint8) codes[i];
		vector = mt_vector_copy(in->arena, mt_vector_flatten(in->arena, vector, nrows));
		vector->display_scales = scales;
	}
	return vector;
}

/*
 * Floats
 */

static inline int64
bits_of(double value)
{
	return (int64) mt_load64(&value);
}

static inline double
float_of(int64 word, double power, bool single)
{
	double biased;

	mt_store64(&biased, (uint64) word + ROUNDING_BIAS_BITS);

	double value = (biased - ROUNDING_BIAS) / power;

	return single ? (double) (float) value : value;
}

/* The integer that gives back exactly this value, or NOT_DECIMAL. */
static inline int64
integer_of(double value, double power, bool single)
{
	double scaled = value * power;
	int64 word =
		(int64) ((uint64) bits_of(scaled + ROUNDING_BIAS) - ROUNDING_BIAS_BITS);
	bool exact = (fabs(scaled) < MAX_FLOAT_INTEGER) &
				 (bits_of(float_of(word, power, single)) == bits_of(value));

	return exact ? word : NOT_DECIMAL;
}

static MT_KERNEL void
floats_to_integers(int64 *restrict words, const double *restrict floats, int n,
				   double power, bool single)
{
	for (int i = 0; i < n; i++)
		words[i] = integer_of(floats[i], power, single);
}

static MT_KERNEL void
integers_to_floats(double *restrict floats, const int64 *restrict words, int n,
				   double power, bool single)
{
	for (int i = 0; i < n; i++)
		floats[i] = float_of(words[i], power, single);
}

/* The number of decimals that suits a sample best, or -1 if most need more. */
static int
choose_exponent(const MtVector *vector, int n, bool single)
{
	double sample[FLOAT_SAMPLE_SIZE];
	int count = 0;
	int best = -1;
	double best_bits = 0;

	for (int i = 0; i < n && count < FLOAT_SAMPLE_SIZE; i++)
		if (!mt_vector_entry_is_null(vector, i))
		{
			sample[count++] = vector->floats[i];
			i += n / FLOAT_SAMPLE_SIZE - (n >= FLOAT_SAMPLE_SIZE ? count % 2 : 0);
		}
	for (int exponent = 0; exponent <= MT_DECIMAL_MAX_SCALE; exponent++)
	{
		int odd = 0;

		for (int i = 0; i < count; i++)
			odd += integer_of(sample[i], (double) mt_powers_of_ten[exponent], single) ==
				   NOT_DECIMAL;

		double bits = count * exponent * BITS_PER_DIGIT + odd * BITS_PER_ODD_FLOAT;

		if (odd * 4 <= count && (best < 0 || bits < best_bits))
		{
			best = exponent;
			best_bits = bits;
		}
		if (odd == 0)
			break;
	}
	return best;
}

/* Returns 0, having written nothing, if too many floats are not decimals. */
static uint32
write_float_decimals(MtBytesOut *out, MtArena *arena, const MtVector *vector, int n,
					 int exponent, bool single)
{
	int64 *words = mt_arena_array(arena, int64, n);
	int64 *odd = mt_arena_array(arena, int64, n);
	int64 min;
	int64 max;
	int nodd = 0;

	floats_to_integers(words, vector->floats, n, (double) mt_powers_of_ten[exponent],
					   single);
	if (vector->nulls != NULL)
	{
		int64 *filled = mt_arena_array(arena, int64, n);

		mt_replace_words(filled, words, (const uint8 *) vector->nulls,
						 first_value(words, vector->nulls), n);
		words = filled;
	}
	mt_find_bounds(words, NULL, n, &min, &max);
	for (int i = 0; min == NOT_DECIMAL && i < n; i++)
		if (words[i] == NOT_DECIMAL && !mt_vector_entry_is_null(vector, i))
		{
			if (nodd == 0 || odd[nodd - 1] != vector->ints[i])
				odd[nodd++] = vector->ints[i];
			words[i] = max + nodd;
		}
	if (max == NOT_DECIMAL || nodd * 3 > n)
		return 0;
	mt_put_unsigned(out, MT_FORM_FLOAT_DECIMALS);
	mt_put_unsigned(out, 2 * exponent + single);
	mt_put_unsigned(out, nodd);
	if (nodd > 0)
	{
		mt_put_signed(out, max + 1);
		mt_ints_encode(out, arena, odd, nodd);
	}
	return write_words(out, arena,
					   mt_vector_make(arena, MT_REP_INT, words, vector->nulls, n)) |
		   MT_ENCODING_OF_FORM(MT_FORM_FLOAT_DECIMALS);
}

static uint32
write_floats(MtBytesOut *out, MtArena *arena, MtVector *vector, int n, bool single)
{
	int exponent = choose_exponent(vector, n, single);
	uint32 encodings =
		exponent < 0 ? 0
					 : write_float_decimals(out, arena, vector, n, exponent, single);

	if (encodings != 0)
		return encodings;
	mt_put_unsigned(out, MT_FORM_FLOAT_BITS);
	return write_words(out, arena, vector);
}

static MtVector *
read_float_decimals(MtBytesIn *in, int n, const MtRow *rows, int nrows)
{
	int header = (int) mt_get_bounded(in, 0, 2 * MT_DECIMAL_MAX_SCALE + 1);
	int64 power = mt_powers_of_ten[header / 2];
	int nodd = (int) mt_get_bounded(in, 0, n);
	uint64 first_odd = nodd > 0 ? (uint64) mt_get_signed(in) : 0;
	const int64 *odd = nodd > 0 ? mt_ints_decode(in, nodd, NULL, nodd) : NULL;
	MtVector *vector = read_words(in, n, rows, nrows);
	double *floats = mt_arena_array(in->arena, double, vector->nentries);

	integers_to_floats(floats, vector->ints, vector->nentries, (double) power,
					   header % 2);
	for (int i = 0; nodd > 0 && i < vector->nentries; i++)
	{
		uint64 index = (uint64) vector->ints[i] - first_odd;

		if (unlikely(index < (uint64) nodd))
			mt_store64(&floats[i], odd[index]);
	}
	vector->floats = floats;
	return vector;
}

/*
 * Entry points
 */

MtEncoded
mt_numbers_encode(const MtType *type, MtBytesOut *out, MtArena *arena,
				  const MtVector *vector, int nrows)
{
	MtVector *flat = mt_vector_copy(arena, mt_vector_flatten(arena, vector, nrows));
	MtEncoded result = {.values = flat};

	flat->nentries = nrows;
	if (flat->nulls != NULL)
		result.null_count = count_nulls((const uint8 *) flat->nulls, nrows);
	if (result.null_count == 0)
		flat->nulls = NULL;
	result.plain_bytes = (uint64) (nrows - result.null_count) *
						 (type->by_value ? (Size) type->length : sizeof(int64));
	if (flat->rep == MT_REP_DECIMAL)
		result.encodings = write_decimals(out, arena, flat, nrows);
	else if (flat->rep == MT_REP_FLOAT)
		result.encodings = write_floats(out, arena, flat, nrows, type->length == 4);
	else
	{
		mt_put_unsigned(out, MT_FORM_INTS);
		result.encodings = write_words(out, arena, flat);
	}
	return result;
}

const MtVector *
mt_numbers_decode(MtBytesIn *in, MtForm form, int n, const MtRow *rows, int nrows)
{
	if (form == MT_FORM_INTS)
		return read_words(in, n, rows, nrows);
	if (form == MT_FORM_DECIMALS)
		return read_decimals(in, n, rows, nrows);

	MtVector *vector = form == MT_FORM_FLOAT_BITS
						   ? read_words(in, n, rows, nrows)
						   : read_float_decimals(in, n, rows, nrows);

	vector->rep = MT_REP_FLOAT;
	vector->bounded = false;
	return vector;
}
