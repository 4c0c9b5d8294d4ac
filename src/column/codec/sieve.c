/*
 * sieve.c
 *		Work out the sets of codes for a substring, and search for them.
 *
 * A placement of a symbol is where it starts relative to the substring.  Bit k of
 * a set of placements stands for the start k - LEAD.
 */
#include "compat.h"

#include "column/codec/forms.h"
#include "column/codec/sieve.h"
#include "column/simd.h"

#define LEAD (MT_SYMBOL_MAX_BYTES - 1)

/* Only this much of the substring is used, from its end, which varies more. */
#define LONGEST_NEEDLE 16

#define SAMPLED_CODES 1024
#define STRIDE 32

/* The sets that a code is in. */
#define IS_WHOLE 1
#define IS_FIRST 2
#define IS_SECOND 4
#define SETS 3

/* A symbol that agrees with the substring in some placement. */
typedef struct Fit
{
	uint8 code;
	uint8 length;
	uint32 placements;
	int frequency;
} Fit;

typedef struct Fits
{
	int needle_length;
	bool needs_escape; /* some byte of the substring has no symbol of its own */
	int count;
	Fit fits[256];
} Fits;

static inline uint32
bits_below(int bit)
{
	return (uint32) ((UINT64CONST(1) << bit) - 1);
}

static void
find_fits(Fits *result, const MtSieve *sieve, const MtSymbols *symbols,
		  const uint8 *codes, Size ncodes)
{
	int length = Min(sieve->length, LONGEST_NEEDLE);
	uint32 inside = bits_below(LEAD + length) & ~bits_below(LEAD);
	uint32 places[256] = {0}; /* where the substring has each byte */
	uint16 frequencies[256] = {0};
	bool alone[256] = {0};

	for (int i = 0; i < length; i++)
	{
		uint8 byte = (uint8) sieve->bytes[sieve->length - length + i];

		places[byte] |= 1U << (LEAD + i);
		if (sieve->fold && byte >= 'a' && byte <= 'z')
			places[byte - 'a' + 'A'] |= 1U << (LEAD + i);
	}
	for (Size i = 0; i < Min(ncodes, SAMPLED_CODES); i++)
		frequencies[codes[ncodes / 2 - Min(ncodes, SAMPLED_CODES) / 2 + i]]++;
	result->needle_length = length;
	result->count = 0;
	for (int code = 1; code <= symbols->count; code++)
	{
		int size = symbols->lengths[code];
		uint32 placements = bits_below(LEAD + length) & ~bits_below(LEAD + 1 - size);

		for (int j = 0; j < size; j++)
			placements &=
				(places[(uint8) (symbols->bytes[code] >> 8 * j)] | ~inside) >> j;
		alone[(uint8) symbols->bytes[code]] |= size == 1;
		result->fits[result->count] =
			(Fit){code, size, placements, frequencies[code] + 1};
		result->count += placements != 0;
	}
	result->needs_escape = false;
	for (int byte = 0; byte < 256; byte++)
		result->needs_escape |= places[byte] != 0 && !alone[byte];
}

/* Fill in each code's sets for one byte of the substring; return how many hit. */
static double
choose_sets(const Fits *fits, int anchor, uint8 *sets)
{
	uint32 next_starts = 0;
	uint32 previous_ends = 0;
	double shares[SETS] = {0};

	memset(sets, 0, 256);
	for (const Fit *fit = fits->fits; fit < fits->fits + fits->count; fit++)
	{
		uint32 covering = fit->placements & bits_below(LEAD + anchor + 1) &
						  ~bits_below(LEAD + anchor + 1 - fit->length);
		uint32 continued =
			covering & bits_below(LEAD + fits->needle_length - fit->length);
		uint32 ending = covering & ~continued & ~bits_below(LEAD + 1);

		sets[fit->code] = (continued != 0 ? IS_FIRST : 0) |
						  (ending != 0 ? IS_SECOND : 0) |
						  (covering != (continued | ending) ? IS_WHOLE : 0);
		next_starts |= continued << fit->length;
		previous_ends |= ending;
	}
	for (const Fit *fit = fits->fits; fit < fits->fits + fits->count; fit++)
	{
		sets[fit->code] |=
			(fit->placements & next_starts ? IS_SECOND : 0) |
			(fit->placements << fit->length & previous_ends ? IS_FIRST : 0);
		for (int set = 0; set < SETS; set++)
			shares[set] += (sets[fit->code] >> set & 1) * fit->frequency;
	}
	sets[MT_SYMBOL_ESCAPE] = fits->needs_escape ? IS_WHOLE : 0;
	return shares[0] + shares[1] * shares[2] / SAMPLED_CODES;
}

/* The first place from which codes are in the right sets, or one at or past the end. */
static Size
find_hit(const uint8 *sets, const uint8 *codes, Size place, Size ncodes)
{
	for (; place < ncodes; place++)
		if ((sets[codes[place]] & IS_WHOLE) |
			(sets[codes[place]] & sets[codes[place + 1]] >> 1 & IS_FIRST))
			break;
	return place;
}

#ifdef MT_HAVE_AVX2

/* Byte (code % 16) of half (code / 128) has bit (code / 16 % 8) for each member. */
typedef struct Bitmaps
{
	uint8 of[SETS][2][16];
} Bitmaps;

static Bitmaps
bitmaps_of(const uint8 *sets)
{
	Bitmaps bitmaps = {0};

	for (int code = 0; code < 256; code++)
		for (int set = 0; sets[code] != 0 && set < SETS; set++)
			bitmaps.of[set][code / 128][code % 16] |= (sets[code] >> set & 1)
													  << (code / 16 % 8);
	return bitmaps;
}

/* A shuffle gives zero where the index has its top bit set. */
static inline MT_AVX2 __m256i
members(const uint8 bitmap[2][16], __m256i codes)
{
	__m256i low =
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *) bitmap[0]));
	__m256i high =
		_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *) bitmap[1]));
	__m256i bytes = _mm256_or_si256(
		_mm256_shuffle_epi8(low, codes),
		_mm256_shuffle_epi8(high,
							_mm256_xor_si256(codes, _mm256_set1_epi8(PG_INT8_MIN))));
	__m256i bit = _mm256_shuffle_epi8(
		_mm256_set1_epi64x((int64) UINT64CONST(0x8040201008040201)),
		_mm256_and_si256(_mm256_srli_epi16(codes, 4), _mm256_set1_epi8(7)));

	return _mm256_and_si256(bytes, bit);
}

static MT_AVX2 Size
find_hit_avx2(const Bitmaps *bitmaps, const uint8 *codes, Size place, Size ncodes)
{
	for (; place < ncodes; place += STRIDE)
	{
		__m256i these = _mm256_loadu_si256((const __m256i *) (codes + place));
		__m256i next = _mm256_loadu_si256((const __m256i *) (codes + place + 1));
		__m256i hits = _mm256_or_si256(members(bitmaps->of[0], these),
									   _mm256_min_epu8(members(bitmaps->of[1], these),
													   members(bitmaps->of[2], next)));
		uint32 found = ~(uint32) _mm256_movemask_epi8(
			_mm256_cmpeq_epi8(hits, _mm256_setzero_si256()));

		if (found != 0)
			return place + pg_rightmost_one_pos32(found);
	}
	return place;
}

#endif

int
mt_sieve_entries(const MtSieve *sieve, const MtSymbols *symbols, const uint8 *codes,
				 Size ncodes, const int64 *tags, MtRow *passed, int most)
{
	uint8 sets[256];
	Fits fits;
	int best = 0;
	double fewest = 0;

	find_fits(&fits, sieve, symbols, codes, ncodes);
	for (int anchor = 0; anchor < fits.needle_length;
		 anchor += 1 + fits.needle_length / 8)
	{
		double hits = choose_sets(&fits, anchor, sets);

		if (anchor == 0 || hits < fewest)
		{
			best = anchor;
			fewest = hits;
		}
	}
	choose_sets(&fits, best, sets);

#ifdef MT_HAVE_AVX2
	Bitmaps bitmaps = bitmaps_of(sets);
#endif
	int count = 0;
	int entry = 0;

	for (Size end = 0; count <= most;)
	{
		Size hit;

#ifdef MT_HAVE_AVX2
		if (mt_cpu_has_avx2())
			hit = find_hit_avx2(&bitmaps, codes, end, ncodes);
		else
#endif
			hit = find_hit(sets, codes, end, ncodes);
		if (hit >= ncodes)
			return count;
		while (end <= hit)
		{
			end += MT_TAG_LENGTH((uint64) tags[entry]);
			entry++;
		}
		passed[count++] = (MtRow) (entry - 1);
	}
	return -1;
}
