/*
 * live.c
 *		A stored granule without its dead rows.
 */
#include "compat.h"

#include "utils/memutils.h"

#include "column/codec/hash.h"
#include "column/decimal.h"
#include "column/simd.h"
#include "table/read/live.h"

/* With fewer than one row in this many alive, only those are decoded. */
#define FEW_ALIVE 3

/* A backend that has tallied this many blocks starts afresh. */
#define KEPT_TALLIES 100000

typedef struct Live
{
	MtBatch batch;
	MtBatch *stored;
	const MtSnapshotPart *part;
	int granule;
	const uint64 *bits;
	const MtRow *rows; /* NULL until needed */
} Live;

/*
 * Closing up
 */

#ifdef MT_HAVE_AVX2

/* For each pattern of bits, the shuffle that brings its elements to the front. */
static uint8 byte_shuffles[256][8];
static uint8 code_shuffles[256][8][2];
static uint32 word_shuffles[16][4][2];

static void
make_shuffles(void)
{
	for (int bits = 0; bits < 256; bits++)
		for (int from = 0, to = 0; from < 8; to += bits >> from++ & 1)
			for (int half = 0; half < 2; half++)
			{
				byte_shuffles[bits][to] = (uint8) from;
				code_shuffles[bits][to][half] = (uint8) (2 * from + half);
				if (bits < 16 && from < 4)
					word_shuffles[bits][to][half] = 2 * from + half;
			}
}

static inline MT_AVX2 char *
keep_words(char *out, const char *in, unsigned bits)
{
	_mm256_storeu_si256((__m256i *) out,
						_mm256_permutevar8x32_epi32(
							_mm256_loadu_si256((const __m256i *) in),
							_mm256_loadu_si256((const __m256i *) word_shuffles[bits])));
	return out + sizeof(int64) * __builtin_popcount(bits);
}

/* Eight elements at a time, so it reads and writes into the arrays' slack. */
static MT_AVX2 void
close_up_avx2(char *out, const char *in, Size size, const uint8 *bits, int n)
{
	const uint8 *end = bits + (n + 7) / 8;

	if (unlikely(byte_shuffles[2][0] == 0))
		make_shuffles();
	if (size == sizeof(int64))
#pragma GCC unroll 2
		for (; bits < end; bits++, in += 64)
		{
			unsigned eight = *bits;

			out = keep_words(keep_words(out, in, eight & 15), in + 32, eight >> 4);
		}
	else
#pragma GCC unroll 4
		for (; bits < end; bits++, in += 8 * size)
		{
			unsigned eight = *bits;
			__m128i shuffle =
				size == sizeof(MtRow)
					? _mm_loadu_si128((const __m128i *) code_shuffles[eight])
					: _mm_loadl_epi64((const __m128i *) byte_shuffles[eight]);

			_mm_storeu_si128(
				(__m128i *) out,
				_mm_shuffle_epi8(_mm_loadu_si128((const __m128i *) in), shuffle));
			out += size * __builtin_popcount(eight);
		}
}

#endif

/* The live elements of an array that has one for each stored row. */
static pg_attribute_always_inline void *
close_up(const Live *live, const void *array, Size size)
{
	int n = live->stored->nrows;

	if (array == NULL)
		return NULL;

	char *out = mt_arena_alloc(live->batch.arena, size * live->batch.nrows);

#ifdef MT_HAVE_AVX2
	if (mt_cpu_has_avx2())
	{
		close_up_avx2(out, array, size, (const uint8 *) live->bits, n);
		return out;
	}
#endif
	for (Size i = 0, kept = 0; i < (Size) n; kept += mt_mask_has(live->bits, i++))
		memcpy(out + kept * size, (const char *) array + i * size, size);
	return out;
}

static const MtRow *
rows_of(Live *live)
{
	if (live->rows == NULL)
		live->rows = close_up(live, mt_all_rows(), sizeof(MtRow));
	return live->rows;
}

static const MtVector *
live_values(Live *live, const MtVector *all)
{
	if (all == NULL || all->shape == MT_CONSTANT)
		return all;
	if (all->shape == MT_DICTIONARY && all->nentries > live->batch.nrows)
		return mt_vector_gather(live->batch.arena, all, rows_of(live),
								live->batch.nrows);

	MtVector *vector = mt_vector_copy(live->batch.arena, all);

	if (all->shape == MT_DICTIONARY)
	{
		vector->codes = close_up(live, all->codes, sizeof(MtRow));
		vector->all_entries_used = false;
		return vector;
	}
	vector->nentries = live->batch.nrows;
	vector->ints = close_up(live, all->ints, sizeof(int64));
	vector->nulls = close_up(live, all->nulls, sizeof(bool));
	vector->display_scales = close_up(live, all->display_scales, sizeof(uint8));
	vector->bytes_begin = vector->bytes_end = NULL;
	return vector;
}

static const MtVector *
load_live(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	Live *live = (Live *) batch;

	if (rows == NULL)
		return live_values(live, mt_batch_column(live->stored, column));
	return mt_batch_column_rows(
		live->stored, column, mt_rows_compose(batch->arena, rows_of(live), rows, nrows),
		nrows);
}

static const MtVector *
sift_live(MtBatch *batch, int column, const MtSieve *sieve)
{
	Live *live = (Live *) batch;

	return live_values(live, mt_batch_sift(live->stored, column, sieve));
}

static const MtVector *
measure_live(MtBatch *batch, int column, MtLengthUnit unit, const MtRow *rows,
			 int nrows)
{
	Live *live = (Live *) batch;

	return mt_batch_measure(live->stored, column, unit,
							mt_rows_compose(batch->arena, rows_of(live), rows, nrows),
							nrows);
}

/* Set a bit for each of n live rows from a position on, and count them. */
static MT_KERNEL int
find_live(uint64 *restrict bits, const uint64 *restrict dead, uint64 start, int n)
{
	const uint64 *words = dead + start / 64;
	int shift = (int) (start % 64);
	int last = (n - 1) / 64;
	int count = 0;

	for (int w = 0; w < last; w++)
		bits[w] = ~(words[w] >> shift | words[w + 1] << 1 << (63 - shift));
	bits[last] =
		~(words[last] >> shift | words[(shift + n - 1) / 64] << 1 << (63 - shift)) &
		PG_UINT64_MAX >> (-n & 63);
	for (int w = 0; w <= last; w++)
		count += __builtin_popcountll(bits[w]);
	return count;
}

MtBatch *
mt_live_rows(const MtSnapshotPart *part, int granule, MtBatch *stored,
			 const MtRow *rows, int nrows)
{
	if (part->dead == NULL)
		return mt_batch_select(stored, rows, nrows);

	MtArena *arena = stored->arena;
	uint64 start = mt_part_info(part->part)->granule_starts[granule];
	int count = 0;

	if (nrows < stored->nrows)
	{
		MtRow *alive = mt_arena_array(arena, MtRow, nrows);

		for (int i = 0; i < nrows; i++)
		{
			alive[count] = rows[i];
			count += !mt_mask_has(part->dead, start + rows[i]);
		}
		return count > 0 ? mt_batch_select(stored, alive, count) : NULL;
	}

	uint64 *bits = mt_arena_array(arena, uint64, MT_MASK_WORDS(nrows));

	count = find_live(bits, part->dead, start, nrows);
	if (count == 0 || count == nrows)
		return count > 0 ? stored : NULL;

	Live *live = mt_arena_alloc(arena, sizeof(Live));

	*live = (Live){.stored = stored, .part = part, .granule = granule, .bits = bits};
	mt_batch_init(&live->batch, arena, stored->ncolumns, count, load_live);
	live->batch.sift = sift_live;
	live->batch.measure = measure_live;

	/* A mutation's expression must not be computed for dead rows. */
	if (count * FEW_ALIVE < nrows || mt_part_has_overlay(part->part))
		return mt_batch_select(stored, rows_of(live), count);
	return &live->batch;
}

MtBatch *
mt_live_granule(const MtBatch *batch, const uint64 **live)
{
	if (batch->load != load_live)
		return NULL;
	*live = ((const Live *) batch)->bits;
	return ((const Live *) batch)->stored;
}

/*
 * Summaries
 */

typedef struct TallyKey
{
	uint64 blob_id;
	uint64 live_rows; /* a hash of the bits */
	int granule;
	int column;
} TallyKey;

/* Of the live rows of one block of integers or decimals. */
typedef struct Tally
{
	TallyKey key;
	int64 min;
	int64 max;
	int64 high_sum; /* of the words' halves, so that neither overflows */
	int64 low_sum;
	int nnulls;
	int16 scale; /* -1 unless all values are words that print alike */
	char status;
} Tally;

#define SH_PREFIX tallies
#define SH_ELEMENT_TYPE Tally
#define SH_KEY_TYPE TallyKey
#define SH_KEY key
#define SH_HASH_KEY(table, key)                                                        \
	((uint32) mt_stable_hash_bytes((const char *) &(key), sizeof(TallyKey)))
#define SH_EQUAL(table, a, b) (memcmp(&(a), &(b), sizeof(TallyKey)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static MT_KERNEL void
add_up_words(Tally *tally, const int64 *words, const uint8 *nulls, int n)
{
	int64 high = 0;
	int64 low = 0;
	int64 nnulls = 0;

	for (int i = 0; i < n; i++)
	{
		int64 null = nulls != NULL ? nulls[i] : 0;
		int64 word = words[i] & (null - 1);

		high += word >> 32;
		low += (uint32) word;
		nnulls += null;
	}
	tally->high_sum = high;
	tally->low_sum = low;
	tally->nnulls = (int) nnulls;
}

static Tally
tally_column(MtBatch *batch, TallyKey key)
{
	const MtVector *column = mt_batch_column(batch, key.column);
	Tally tally = {key, .scale = -1};

	if (column->rep == MT_REP_POINTER || column->display_scales != NULL)
		return tally;

	MtVector values = *mt_vector_flatten(batch->arena, column, batch->nrows);

	values.bounded = false;
	values = *mt_vector_bounded(batch->arena, &values);
	tally.min = values.min;
	tally.max = values.max;
	tally.scale = (int16) values.scale;
	add_up_words(&tally, values.ints, (const uint8 *) values.nulls, batch->nrows);
	return tally;
}

/* Keyed by the bits themselves, a tally outlasts deletions in other granules. */
static Tally
tally_of(Live *live, int column)
{
	static tallies_hash *kept;
	TallyKey key = {
		live->part->entry->blob.id,
		mt_stable_hash_bytes((const char *) live->bits,
							 sizeof(uint64) * MT_MASK_WORDS(live->stored->nrows)),
		live->granule, column};

	/* The value of an added column is not the part's own. */
	if (mt_part_column_size(live->part->part, column).compressed_bytes == 0)
		return tally_column(&live->batch, key);
	if (kept == NULL)
		kept = tallies_create(TopMemoryContext, 256, NULL);

	Tally *known = tallies_lookup(kept, key);

	if (known != NULL)
		return *known;

	Tally tally = tally_column(&live->batch, key);
	bool found;

	if (kept->members >= KEPT_TALLIES)
		tallies_reset(kept);
	known = tallies_insert(kept, key, &found);
	tally.status = known->status;
	return *known = tally;
}

static Datum
bound_datum(MtArena *arena, const MtType *type, int64 word, int scale)
{
	if (type->rep != MT_REP_DECIMAL)
		return (Datum) word;

	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));
	Datum bound = mt_decimal_to_numeric(word, scale, scale);

	MemoryContextSwitchTo(caller);
	return bound;
}

bool
mt_live_summary(MtBatch *batch, int column, const MtType *type, MtBatchSummary *summary)
{
	if (batch->load != load_live)
		return false;

	Live *live = (Live *) batch;
	const MtColumnStats *stats = mt_part_stats(live->part->part, column);
	uint8 flags = stats->flags[live->granule];

	*summary = (MtBatchSummary){0};
	if (!(flags & MT_STATS_HAS_MIN) ||
		(!type->int_order && type->rep != MT_REP_DECIMAL))
		return stats->null_counts[live->granule] == 0;

	Tally tally = tally_of(live, column);

	if (tally.scale < 0)
		return false;
	summary->nnulls = tally.nnulls;
	summary->has_bounds = tally.nnulls < batch->nrows;
	summary->min = bound_datum(batch->arena, type, tally.min, tally.scale);
	summary->max = bound_datum(batch->arena, type, tally.max, tally.scale);
	summary->has_sum = (flags & MT_STATS_HAS_SUM) != 0;
	summary->sum = (int128) tally.high_sum * ((int128) 1 << 32) + tally.low_sum;
	summary->scale = tally.scale;
	return true;
}
