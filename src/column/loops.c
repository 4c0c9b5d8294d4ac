/*
 * loops.c
 *		Each loop is static, since not every compiler can export a cloned function.
 */
#include "compat.h"

#include "column/loops.h"
#include "column/simd.h"

static MT_KERNEL void
fill_words(int64 *out, int64 word, int n)
{
	for (int i = 0; i < n; i++)
		out[i] = word;
}

void
mt_fill_words(int64 *words, int64 word, int n)
{
	fill_words(words, word, n);
}

static MT_KERNEL void
replace_words(int64 *restrict out, const int64 *restrict words,
			  const uint8 *restrict marks, int64 word, int n)
{
	for (int i = 0; i < n; i++)
		out[i] = words[i] ^ ((words[i] ^ word) & -(int64) marks[i]);
}

void
mt_replace_words(int64 *out, const int64 *words, const uint8 *marks, int64 word, int n)
{
	replace_words(out, words, marks, word, n);
}

static MT_KERNEL void
find_bounds(const int64 *restrict ints, const uint8 *restrict nulls, int n, int64 *min,
			int64 *max)
{
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;

	if (nulls == NULL)
		for (int i = 0; i < n; i++)
		{
			low = Min(low, ints[i]);
			high = Max(high, ints[i]);
		}
	else
		for (int i = 0; i < n; i++)
		{
			int64 null_mask = -(int64) nulls[i];
			int64 kept = ints[i] & ~null_mask;
			int64 for_low = kept | (null_mask & PG_INT64_MAX);
			int64 for_high = kept | (null_mask & PG_INT64_MIN);

			low = Min(low, for_low);
			high = Max(high, for_high);
		}
	*min = low <= high ? low : 0;
	*max = low <= high ? high : 0;
}

void
mt_find_bounds(const int64 *words, const bool *nulls, int n, int64 *min, int64 *max)
{
	find_bounds(words, (const uint8 *) nulls, n, min, max);
}

static MT_KERNEL void
find_nulls(uint8 *restrict nulls, const int64 *restrict words, int64 null_word, int n)
{
	for (int i = 0; i < n; i++)
		nulls[i] = words[i] == null_word;
}

const bool *
mt_find_nulls(MtArena *arena, const int64 *words, int64 null_word, int n)
{
	uint8 *nulls = mt_arena_array(arena, uint8, n);

	find_nulls(nulls, words, null_word, n);
	return memchr(nulls, true, n) != NULL ? (const bool *) nulls : NULL;
}
