/*
 * deltas.c
 *		Turn differences back into values.
 */
#include "compat.h"

#include "column/codec/deltas.h"
#include "column/simd.h"

/* So many unpacked values stay in the cache. */
#define SUMMED_AT_ONCE 512

/* A short run is two stores, which the next run partly overwrites. */
static MT_KERNEL void
expand_slopes(int64 *words, const int64 *heads, const MtRow *lengths, int nruns,
			  uint64 step)
{
	typedef uint64 Words
		__attribute__((vector_size(4 * sizeof(uint64)), aligned(8), may_alias));

	Words offsets = (Words){0, 1, 2, 3} * step;

	for (int r = 0; r < nruns; r++)
	{
		Words next = offsets + (uint64) heads[r];
		int length = lengths[r];

		for (int i = 0; i == 0 || unlikely(i < length); i += 8, next += 8 * step)
		{
			*(Words *) (words + i) = next;
			*(Words *) (words + i + 4) = next + 4 * step;
		}
		words += length;
	}
}

void
mt_expand_slopes(int64 *words, const int64 *heads, const MtRow *lengths, int nruns,
				 uint64 step)
{
	expand_slopes(words, heads, lengths, nruns, step);
}

#ifdef MT_HAVE_AVX2
static MT_AVX2 void
add_up_avx2(int64 *words, uint64 first, int n)
{
	__m256i total = _mm256_set1_epi64x((int64) first);

	for (int i = 0; i < n; i += 4)
	{
		__m256i deltas = _mm256_loadu_si256((const __m256i *) (words + i));
		__m256i pairs = _mm256_add_epi64(deltas, _mm256_shuffle_epi32(deltas, 0x4E));
		__m256i others = _mm256_permute2x128_si256(pairs, pairs, 0x01);
		__m256i before =
			_mm256_add_epi64(_mm256_slli_si256(deltas, 8),
							 _mm256_blend_epi32(others, _mm256_setzero_si256(), 0x0F));

		_mm256_storeu_si256((__m256i *) (words + i), _mm256_add_epi64(total, before));
		total = _mm256_add_epi64(total, _mm256_add_epi64(pairs, others));
	}
}
#endif

void
mt_deltas_add_up(int64 *words, uint64 first, int n)
{
#ifdef MT_HAVE_AVX2
	if (mt_cpu_has_avx2())
	{
		add_up_avx2(words, first, n);
		return;
	}
#endif
	for (int i = 0; i < n; i++)
	{
		uint64 delta = (uint64) words[i];

		words[i] = (int64) first;
		first += delta;
	}
}

static MT_KERNEL uint64
sum_words(const int64 *words, int n)
{
	uint64 total = 0;

	for (int i = 0; i < n; i++)
		total += (uint64) words[i];
	return total;
}

uint64
mt_deltas_sum(MtArena *arena, MtFrame frame, const char *packed, int n)
{
	int64 *words = mt_arena_array(arena, int64, SUMMED_AT_ONCE);
	uint64 total = 0;

	for (int done = 0; done < n; done += SUMMED_AT_ONCE)
	{
		int some = Min(n - done, SUMMED_AT_ONCE);

		mt_unpack(words, frame, packed + mt_packed_size(done, frame.width), some);
		total += sum_words(words, some);
	}
	return total;
}
