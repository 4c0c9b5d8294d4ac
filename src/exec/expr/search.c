/*
 * search.c
 *		Find a string in a range of bytes, or in all entries of a vector at once.
 *
 * Three bytes of the needle are compared at 32 places in each step, and the few
 * places where all three agree are checked in full.
 */
#include "compat.h"

#include "column/simd.h"
#include "exec/expr/text.h"

#define CASE_BIT 0x20

static inline char
ignored_bits(const MtNeedle *needle, int at)
{
	return needle->fold && (uint8) (needle->bytes.data[at] - 'a') < 26 ? CASE_BIT : 0;
}

#ifdef MT_HAVE_AVX2
/* One step over blocks of some width; the last block overlaps the one before. */
#define SEARCH_BLOCKS(width, vector, call, whole)                                      \
	do                                                                                 \
	{                                                                                  \
		const int places[3] = {0, needle->bytes.length / 2, needle->bytes.length - 1}; \
		vector bytes[3], ignored[3];                                                   \
		for (int p = 0; p < 3; p++)                                                    \
		{                                                                              \
			bytes[p] = call##set1_epi8(needle->bytes.data[places[p]]);                 \
			ignored[p] = call##set1_epi8(ignored_bits(needle, places[p]));             \
		}                                                                              \
		for (const char *at = begin;; at += (width))                                   \
		{                                                                              \
			bool is_last = at >= limit - (width);                                      \
			vector same = call##set1_epi8(-1);                                         \
			at = is_last ? limit - (width) : at;                                       \
			for (int p = 0; p < 3; p++)                                                \
				same &= call##cmpeq_epi8(                                              \
					call##loadu_##whole((const vector *) (at + places[p])) |           \
						ignored[p],                                                    \
					bytes[p]);                                                         \
			for (uint32 hits = call##movemask_epi8(same); unlikely(hits != 0);         \
				 hits &= hits - 1)                                                     \
				if (mt_needle_is_at(needle, at + __builtin_ctz(hits)))                 \
					return at + __builtin_ctz(hits);                                   \
			if (is_last)                                                               \
				return NULL;                                                           \
		}                                                                              \
	} while (0)

/* The needle may start before limit, which is 16 bytes or more from begin. */
static MT_AVX2 const char *
search_avx2(const MtNeedle *needle, const char *begin, const char *limit)
{
	if (limit - begin >= 32)
		SEARCH_BLOCKS(32, __m256i, _mm256_, si256);
	SEARCH_BLOCKS(16, __m128i, _mm_, si128);
}
#endif

const char *
mt_search(const MtNeedle *needle, const char *begin, const char *end)
{
	if (end - begin < needle->bytes.length)
		return NULL;

	const char *limit = end - needle->bytes.length + 1;

#ifdef MT_HAVE_AVX2
	if (limit - begin >= 16 && mt_cpu_has_avx2())
		return search_avx2(needle, begin, limit);
#endif

	char first = needle->bytes.data[0];
	char ignored = ignored_bits(needle, 0);

	for (const char *at = begin; at < limit; at++)
		if ((*at | ignored) == first && mt_needle_is_at(needle, at))
			return at;
	return NULL;
}

/* The last entry from this one on that starts by the address, or else this one. */
static inline int
entry_at(const MtVector *texts, int entry, const char *address)
{
	const Datum *starts = texts->datums;
	Datum wanted = PointerGetDatum(address);
	int n = texts->nentries;

	if (texts->nulls == NULL)
		while (entry + 16 < n && starts[entry + 16] <= wanted)
			entry += 16;
	for (int next = entry + 1; next < n; next++)
	{
		if (mt_vector_entry_is_null(texts, next))
			continue;
		if (starts[next] > wanted)
			break;
		entry = next;
	}
	return entry;
}

uint64 *
mt_search_entries(MtArena *arena, const MtNeedle *needle, const MtVector *texts)
{
	uint64 *found = mt_bits_filled(arena, texts->nentries, false);

	if (texts->bytes_begin == NULL)
	{
		for (int i = 0; i < texts->nentries; i++)
		{
			if (mt_vector_entry_is_null(texts, i))
				continue;

			MtBytes text = mt_varlena_bytes(texts->datums[i]);

			if (mt_search(needle, text.data, text.data + text.length) != NULL)
				mt_bits_set(found, i);
		}
		return found;
	}

	const char *at = texts->bytes_begin;
	int entry = 0;

	/* A hit may also lie in a header, in padding or across two entries. */
	while ((at = mt_search(needle, at, texts->bytes_end)) != NULL)
	{
		entry = entry_at(texts, entry, at);

		MtBytes text = mt_vector_entry_is_null(texts, entry)
						   ? (MtBytes){at, 0}
						   : mt_varlena_bytes(texts->datums[entry]);

		if (at >= text.data && at + needle->bytes.length <= text.data + text.length)
		{
			mt_bits_set(found, entry);
			at = text.data + text.length;
		}
		else
			at++;
	}
	return found;
}
