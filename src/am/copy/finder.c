/*
 * finder.c
 *		Compare a stride of text with four bytes.
 */
#include "compat.h"

#include "am/copy/finder.h"
#include "column/simd.h"

#ifdef MT_HAVE_AVX2
static MT_AVX2 uint64
match_avx2(const char *text, const char *wanted)
{
	uint64 found = 0;

#pragma GCC unroll 2
	for (int half = 0; half < MT_FINDER_STRIDE; half += 32)
	{
		__m256i bytes = _mm256_loadu_si256((const __m256i *) (text + half));
		__m256i equal = _mm256_setzero_si256();

#pragma GCC unroll 4
		for (int w = 0; w < 4; w++)
			equal = _mm256_or_si256(
				equal, _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(wanted[w])));
		found |= (uint64) (uint32) _mm256_movemask_epi8(equal) << half;
	}
	return found;
}
#endif

uint64
mt_finder_match(const char *text, Size size, const char *wanted)
{
	uint64 found = 0;

#ifdef MT_HAVE_AVX2
	if (size >= MT_FINDER_STRIDE && mt_cpu_has_avx2())
		return match_avx2(text, wanted);
#endif
	for (Size i = 0; i < Min(size, MT_FINDER_STRIDE); i++)
		found |= (uint64) ((text[i] == wanted[0]) | (text[i] == wanted[1]) |
						   (text[i] == wanted[2]) | (text[i] == wanted[3]))
				 << i;
	return found;
}
