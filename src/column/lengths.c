/*
 * lengths.c
 *		Measure the entries of a vector.
 */
#include "compat.h"

#include "column/lengths.h"
#include "column/simd.h"

#ifdef MT_HAVE_AVX2
static inline MT_AVX2 uint32
find_continuations(const char *bytes)
{
	return (uint32) _mm256_movemask_epi8(_mm256_cmpgt_epi8(
		_mm256_set1_epi8((char) 0xC0), _mm256_loadu_si256((const __m256i *) bytes)));
}

/* For 32 bytes or more.  The last stretch overlaps the one before. */
static inline MT_AVX2 int
count_long(const char *bytes, int size)
{
	int count = size;
	int i = 0;

	for (; i + 32 < size; i += 32)
		count -= __builtin_popcount(find_continuations(bytes + i));
	return count -
		   __builtin_popcount(find_continuations(bytes + size - 32) >> (i + 32 - size));
}

static MT_AVX2 void
to_characters_avx2(int64 *lengths, const Datum *strings, int n)
{
	for (int e = 0; e < n; e++)
		if (lengths[e] >= 32)
			lengths[e] =
				count_long(VARDATA_ANY(DatumGetPointer(strings[e])), (int) lengths[e]);
		else if (lengths[e] > 0)
			lengths[e] = mt_count_characters(VARDATA_ANY(DatumGetPointer(strings[e])),
											 (int) lengths[e]);
}
#endif

/* Replace lengths in bytes with those in characters. */
static void
to_characters(int64 *lengths, const Datum *strings, int n)
{
#ifdef MT_HAVE_AVX2
	if (mt_cpu_has_avx2())
	{
		to_characters_avx2(lengths, strings, n);
		return;
	}
#endif
	for (int e = 0; e < n; e++)
		if (lengths[e] > 0)
			lengths[e] = mt_count_characters(VARDATA_ANY(DatumGetPointer(strings[e])),
											 (int) lengths[e]);
}

MtVector *
mt_vector_lengths(MtArena *arena, const MtVector *strings, MtLengthUnit unit)
{
	int n = strings->nentries;
	int64 *lengths = mt_arena_array(arena, int64, n);
	MtVector *result = mt_vector_make(arena, MT_REP_INT, lengths, strings->nulls, n);

	for (int e = 0; e < n; e++)
		lengths[e] = mt_vector_entry_is_null(strings, e)
						 ? 0
						 : VARSIZE_ANY_EXHDR(DatumGetPointer(strings->datums[e]));
	if (unit == MT_IN_CHARACTERS)
		to_characters(lengths, strings->datums, n);
	result->shape = strings->shape;
	result->codes = strings->codes;
	result->all_entries_used = strings->all_entries_used;
	return result;
}
