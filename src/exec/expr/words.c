/*
 * words.c
 *		The loops behind words.h.
 *
 * A null entry's word is arbitrary, so the loops wrap around rather than trap.
 */
#include "compat.h"

#include "column/simd.h"
#include "exec/expr/words.h"

/*
 * Added to an integer of up to 51 bits, this double holds it in its low bits.
 * That converts either way with instructions that AVX2 has.
 */
#define MAGIC 0x1.8p52
#define MAGIC_BITS INT64CONST(0x4338000000000000)

/* Below this, multiplying by a reciprocal is off by less than half a remainder. */
#define EXACT_LIMIT (INT64CONST(1) << 50)

typedef union Word
{
	uint64 bits;
	double real;
} Word;

static inline double
small_to_double(uint64 word)
{
	return (Word){.bits = word + MAGIC_BITS}.real - MAGIC;
}

static inline bool
fits(int128 min, int128 max, int64 low, int64 high)
{
	return min >= low && max <= high;
}

MtVector *
mt_words_make(MtArena *arena, const int64 *words, const bool *nulls, int n, int64 min,
			  int64 max)
{
	MtVector *result = mt_vector_make(arena, MT_REP_INT, words, nulls, n);

	result->bounded = true;
	result->min = min;
	result->max = max;
	return result;
}

const MtVector *
mt_words_within(MtArena *arena, const MtVector *vector, int64 low, int64 high)
{
	if (vector->bounded && fits(vector->min, vector->max, low, high))
		return vector;

	MtVector *loose = mt_vector_copy(arena, vector);

	loose->bounded = false;
	vector = mt_vector_bounded(arena, loose);
	return fits(vector->min, vector->max, low, high) ? vector : NULL;
}

const MtVector *
mt_words_as_integers(const MtCall *call, const MtVector *vector)
{
	int64 max = mt_integer_max(&call->expr->type);

	return vector != NULL ? mt_words_within(call->arena, vector, -max - 1, max) : NULL;
}

static MT_KERNEL void
combine_unchecked(uint64 *restrict out, MtOperator op, const MtVector *a,
				  const MtVector *b, int n)
{
	if (op == MT_ADD)
		MT_FOR_PAIRS(uint64, a, b, n, out[i] = x + y);
	else if (op == MT_SUBTRACT)
		MT_FOR_PAIRS(uint64, a, b, n, out[i] = x - y);
	else
		MT_FOR_PAIRS(uint64, a, b, n, out[i] = x * y);
}

#ifdef MT_HAVE_AVX2
/* AVX2 multiplies 32-bit words in one instruction, and 64-bit ones in seven. */
static MT_AVX2 void
multiply_narrow_avx2(int64 *out, const MtVector *a, const MtVector *b, int n)
{
	const int64 *xs = mt_is_scalar(a) ? b->ints : a->ints;
	const int64 *ys = mt_is_scalar(a) ? a->ints : b->ints;
	bool scalar = mt_is_scalar(a) || mt_is_scalar(b);
	__m256i factor = _mm256_set1_epi64x(ys[0]);
	int i = 0;

	for (; i + 4 <= n; i += 4)
		_mm256_storeu_si256(
			(__m256i *) (out + i),
			_mm256_mul_epi32(_mm256_loadu_si256((const __m256i *) (xs + i)),
							 scalar ? factor
									: _mm256_loadu_si256((const __m256i *) (ys + i))));
	for (; i < n; i++)
		out[i] = (int64) (int32) xs[i] * (int32) ys[scalar ? 0 : i];
}
#endif

static inline int128
apply(MtOperator op, int128 x, int128 y)
{
	return op == MT_ADD ? x + y : op == MT_SUBTRACT ? x - y : x * y;
}

static MtVector *
combine_checked(const MtCall *call, MtOperator op, const MtVector *a, const MtVector *b,
				int64 low, int64 high)
{
	int64 *out = mt_arena_array0(call->arena, int64, call->n);

	for (int i = 0; i < call->n; i++)
	{
		if (mt_call_is_null(call, i))
			continue;

		int64 x = a->ints[mt_arg_index(a, i)];
		int64 y = b->ints[mt_arg_index(b, i)];
		int128 result;

		if (op < MT_DIVIDE)
			result = apply(op, x, y);
		else if (y == 0)
			return NULL;
		else if (y == -1)
			result = op == MT_DIVIDE ? -(int128) x : 0;
		else
			result = op == MT_DIVIDE ? x / y : x % y;
		if (!fits(result, result, low, high))
			return NULL;
		out[i] = (int64) result;
	}
	return mt_vector_copy(
		call->arena,
		mt_vector_bounded(call->arena, mt_vector_make(call->arena, MT_REP_INT, out,
													  call->nulls, call->n)));
}

MtVector *
mt_words_combine(const MtCall *call, MtOperator op, const MtVector *a,
				 const MtVector *b, int64 low, int64 high)
{
	MtArena *arena = call->arena;

	a = mt_vector_bounded(arena, a);
	b = mt_vector_bounded(arena, b);
	if (op >= MT_DIVIDE)
	{
		if (!mt_is_scalar(b) || b->ints[0] <= 0 || a->min < 0)
			return combine_checked(call, op, a, b, low, high);
		return op == MT_DIVIDE ? mt_words_quotient(arena, a, b->ints[0])
							   : mt_words_remainder(arena, a, b->ints[0]);
	}

	int128 corners[] = {apply(op, a->min, b->min), apply(op, a->min, b->max),
						apply(op, a->max, b->min), apply(op, a->max, b->max)};
	int128 min = Min(Min(corners[0], corners[1]), Min(corners[2], corners[3]));
	int128 max = Max(Max(corners[0], corners[1]), Max(corners[2], corners[3]));

	if (!fits(min, max, low, high))
		return combine_checked(call, op, a, b, low, high);

	int n = Max(a->nentries, b->nentries);
	int64 *out = mt_arena_array(arena, int64, n);

#ifdef MT_HAVE_AVX2
	if (op == MT_MULTIPLY && mt_cpu_has_avx2() &&
		fits(Min(a->min, b->min), Max(a->max, b->max), PG_INT32_MIN, PG_INT32_MAX))
		multiply_narrow_avx2(out, a, b, n);
	else
#endif
		combine_unchecked((uint64 *) out, op, a, b, n);
	return mt_words_make(arena, out, call->nulls, n, (int64) min, (int64) max);
}

static MT_KERNEL void
affine_words(uint64 *restrict out, const uint64 *restrict in, uint64 factor,
			 uint64 addend, int n)
{
	if (factor == 1)
		for (int i = 0; i < n; i++)
			out[i] = in[i] + addend;
	else
		for (int i = 0; i < n; i++)
			out[i] = in[i] * factor + addend;
}

MtVector *
mt_words_affine(MtArena *arena, const MtVector *vector, int64 factor, int64 addend)
{
	vector = mt_vector_bounded(arena, vector);

	int n = vector->nentries;
	int128 min = (int128) (factor < 0 ? vector->max : vector->min) * factor + addend;
	int128 max = (int128) (factor < 0 ? vector->min : vector->max) * factor + addend;
	const int64 *words = vector->ints;

	if (!fits(min, max, PG_INT64_MIN, PG_INT64_MAX))
		return NULL;
	if (factor != 1 || addend != 0)
	{
		uint64 *out = mt_arena_array(arena, uint64, n);

		affine_words(out, (const uint64 *) words, factor, addend, n);
		words = (const int64 *) out;
	}
	return mt_words_make(arena, words, vector->nulls, n, (int64) min, (int64) max);
}

/*
 * Shifted by half the divisor, the quotient rounds to nearest, which adding
 * MAGIC does.  first is the quotient of the lowest word.
 */
static MT_KERNEL void
divide_small(uint64 *restrict out, const uint64 *restrict in, int n, int64 divisor,
			 int64 first, bool remainder)
{
	uint64 base = (uint64) first * (uint64) divisor;
	double real_divisor = (double) divisor;
	double inverse = 1.0 / real_divisor;
	double half = (real_divisor - 1) / 2;

	if (remainder)
		for (int i = 0; i < n; i++)
		{
			double value = small_to_double(in[i] - base);
			double quotient = ((value - half) * inverse + MAGIC) - MAGIC;

			out[i] = (Word){.real = value - quotient * real_divisor + MAGIC}.bits -
					 MAGIC_BITS;
		}
	else
		for (int i = 0; i < n; i++)
			out[i] =
				(Word){.real = (small_to_double(in[i] - base) - half) * inverse + MAGIC}
					.bits -
				MAGIC_BITS + first;
}

static MtVector *
divide(MtArena *arena, const MtVector *vector, int64 divisor, bool remainder)
{
	vector = mt_vector_bounded(arena, vector);

	int n = vector->nentries;
	int64 first = mt_floor_divide(vector->min, divisor);
	int64 last = mt_floor_divide(vector->max, divisor);
	int128 base = (int128) first * divisor;
	int64 *out = mt_arena_array(arena, int64, n);

	if (vector->max - base < EXACT_LIMIT && divisor < EXACT_LIMIT)
		divide_small((uint64 *) out, (const uint64 *) vector->ints, n, divisor, first,
					 remainder);
	else
		for (int i = 0; i < n; i++)
		{
			int64 rest = vector->ints[i] % divisor;

			out[i] = remainder ? rest + (rest < 0 ? divisor : 0)
							   : vector->ints[i] / divisor - (rest < 0);
		}
	if (!remainder)
		return mt_words_make(arena, out, vector->nulls, n, first, last);
	if (first < last)
		return mt_words_make(arena, out, vector->nulls, n, 0, divisor - 1);
	return mt_words_make(arena, out, vector->nulls, n, (int64) (vector->min - base),
						 (int64) (vector->max - base));
}

MtVector *
mt_words_quotient(MtArena *arena, const MtVector *vector, int64 divisor)
{
	return divide(arena, vector, divisor, false);
}

MtVector *
mt_words_remainder(MtArena *arena, const MtVector *vector, int64 divisor)
{
	return divide(arena, vector, divisor, true);
}

static MT_KERNEL void
absolute_words(uint64 *restrict out, const int64 *restrict in, int n)
{
	for (int i = 0; i < n; i++)
		out[i] = in[i] < 0 ? -(uint64) in[i] : (uint64) in[i];
}

MtVector *
mt_words_absolute(MtArena *arena, const MtVector *vector)
{
	vector = mt_words_within(arena, vector, -PG_INT64_MAX, PG_INT64_MAX);
	if (vector == NULL)
		return NULL;

	int64 *out = mt_arena_array(arena, int64, vector->nentries);

	absolute_words((uint64 *) out, vector->ints, vector->nentries);
	return mt_words_make(arena, out, vector->nulls, vector->nentries,
						 Max(0, Max(vector->min, -vector->max)),
						 Max(vector->max, -vector->min));
}

static MT_KERNEL void
convert_words(double *restrict out, const int64 *restrict in, int n, bool small,
			  double divisor)
{
	if (small)
		for (int i = 0; i < n; i++)
			out[i] = small_to_double(in[i]);
	else
		for (int i = 0; i < n; i++)
			out[i] = (double) in[i];
	if (divisor != 1)
		for (int i = 0; i < n; i++)
			out[i] /= divisor;
}

MtVector *
mt_words_to_floats(MtArena *arena, const MtVector *vector, double divisor)
{
	double *out = mt_arena_array(arena, double, vector->nentries);

	convert_words(out, vector->ints, vector->nentries,
				  vector->bounded &&
					  fits(vector->min, vector->max, -EXACT_LIMIT, EXACT_LIMIT),
				  divisor);
	return mt_vector_make(arena, MT_REP_FLOAT, out, vector->nulls, vector->nentries);
}

static MT_KERNEL void
narrow_words(MtRow *restrict codes, const uint64 *restrict in,
			 const uint8 *restrict nulls, uint64 base, int n)
{
	for (int i = 0; i < n; i++)
		codes[i] = (MtRow) (in[i] - base);
	if (nulls != NULL)
		for (int i = 0; i < n; i++)
			codes[i] = nulls[i] ? 0 : codes[i];
}

MtRow *
mt_words_to_codes(MtArena *arena, const MtVector *vector)
{
	MtRow *codes = mt_arena_array(arena, MtRow, vector->nentries);

	Assert(vector->bounded && vector->max - vector->min <= PG_UINT16_MAX);
	narrow_words(codes, (const uint64 *) vector->ints, (const uint8 *) vector->nulls,
				 vector->min, vector->nentries);
	return codes;
}

const MtVector *
mt_words_as_range(MtArena *arena, const MtVector *vector, int limit)
{
	if (vector->shape != MT_FLAT || !vector->bounded ||
		vector->display_scales != NULL ||
		(uint64) vector->max - (uint64) vector->min >= (uint64) limit)
		return vector;

	int span = (int) (vector->max - vector->min + 1);
	MtVector *range = mt_vector_copy(arena, vector);
	int64 *words = mt_arena_array0(arena, int64, span + 1);
	MtRow *codes = mt_words_to_codes(arena, vector);

	for (int i = 0; i < span; i++)
		words[i] = vector->min + i;
	range->shape = MT_DICTIONARY;
	range->nentries = span;
	range->ints = words;
	range->codes = codes;
	range->all_entries_used = false;
	if (vector->nulls != NULL)
	{
		bool *nulls = mt_arena_array0(arena, bool, ++range->nentries);

		nulls[span] = true;
		range->nulls = nulls;
		mt_bits_assign(codes, mt_null_rows(arena, vector, vector->nentries),
					   vector->nentries, (MtRow) span);
	}
	return range;
}
