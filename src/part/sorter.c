/*
 * sorter.c
 *		Sort buffered rows by radix.
 *
 * Each expression of the key becomes an unsigned integer that orders alike, and
 * a row's integers are joined into one string of bits.  That string is cut into
 * chunks that leave room in a word for the row's number.  Sorting such words
 * orders the rows by one chunk, stably; ties go on to the next chunk.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "column/codec/bitpack.h"
#include "column/codec/hash.h"
#include "part/buffer.h"
#include "part/key.h"
#include "part/sorter.h"

#define INSERTION_SORT_ROWS 24
#define RADIX_SORT_ROWS 200
/* Few rows would not pay for clearing many counters. */
#define SHORT_DIGIT_BITS 8
#define LONG_DIGIT_BITS 11

#define SIGN_BIT (UINT64CONST(1) << 63)

/* Sorting's memory for each row: in all, and for each expression of the key. */
#define SORT_BYTES_PER_ROW 36
#define SORT_BYTES_PER_KEY 12
#define RANK_BYTES_PER_ROW 48

typedef struct SortKey
{
	const MtKey *key;
	MtEvaluator *evaluator; /* NULL for a plain column */

	/* For each row, while sorting: the Datum, then an integer that orders alike. */
	uint64 *values;
	bool *nulls; /* NULL if no row is null */
	int width;
} SortKey;

struct MtSorter
{
	MemoryContext context;
	MemoryContext ranges_context;
	MtRowBuffer buffer;
	bool by_partition; /* then the partition key is the first key */
	int nkeys;
	SortKey *keys;
	Size sort_bytes_per_row;
	bool sorted;
};

/* The rows' keys as chunks, row after row, each shifted left by row_bits. */
typedef struct Chunks
{
	uint64 *words;
	int per_row;
	int row_bits;
	uint64 *spare; /* a word for each row */
} Chunks;

typedef struct Distinct
{
	Datum abbreviated;
	Datum value;
	uint32 number;
} Distinct;

static inline int
compare_distinct(const Distinct *a, const Distinct *b, SortSupport support)
{
	int order =
		ApplySortComparator(a->abbreviated, false, b->abbreviated, false, support);

	if (order != 0 || support->abbrev_converter == NULL)
		return order;
	return ApplySortAbbrevFullComparator(a->value, false, b->value, false, support);
}

#define ST_SORT sort_distinct
#define ST_ELEMENT_TYPE Distinct
#define ST_COMPARE(a, b, support) compare_distinct(a, b, support)
#define ST_COMPARE_ARG_TYPE SortSupportData
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define ST_SORT sort_words
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define huge_array(type, count, flags)                                                 \
	((type *) palloc_extended(sizeof(type) * (Size) (count), MCXT_ALLOC_HUGE | (flags)))

static void
add_key(MtSorter *sorter, const MtKey *key)
{
	SortKey *sort_key = &sorter->keys[sorter->nkeys++];

	sort_key->key = key;
	if (key->value.attnum == 0)
		sort_key->evaluator = mt_evaluator_create(sorter->buffer.schema, &key->value);
}

static Size
sort_bytes_of_key(const MtKey *key)
{
	return SORT_BYTES_PER_KEY + (key->value.type.int_order ? 0 : RANK_BYTES_PER_ROW);
}

static Size
sort_bytes_per_row(const MtSchema *schema)
{
	Size bytes = SORT_BYTES_PER_ROW +
				 (schema->partition ? sort_bytes_of_key(schema->partition) : 0);

	for (int k = 0; k < schema->nkeys; k++)
		bytes += sort_bytes_of_key(&schema->keys[k]);
	return bytes;
}

Size
mt_sorter_row_bytes(const MtSchema *schema)
{
	return MAXALIGN(mt_buffer_row_bytes(schema)) + sort_bytes_per_row(schema);
}

MtSorter *
mt_sorter_create(const MtSchema *schema, bool by_partition)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree sorter", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MtSorter *sorter = palloc0(sizeof(MtSorter));

	sorter->context = context;
	sorter->ranges_context =
		AllocSetContextCreate(context, "mergetree sorted ranges", ALLOCSET_SMALL_SIZES);
	sorter->by_partition = by_partition && schema->partition != NULL;
	sorter->keys = palloc0(sizeof(SortKey) * (schema->nkeys + 1));
	sorter->sort_bytes_per_row = sort_bytes_per_row(schema);
	mt_buffer_init(&sorter->buffer, schema);
	if (by_partition && schema->partition != NULL)
		add_key(sorter, schema->partition);
	for (int k = 0; k < schema->nkeys; k++)
		add_key(sorter, &schema->keys[k]);
	MemoryContextSwitchTo(caller);
	return sorter;
}

void
mt_sorter_destroy(MtSorter *sorter)
{
	MemoryContextDelete(sorter->context);
}

void
mt_sorter_reset(MtSorter *sorter)
{
	mt_buffer_reset(&sorter->buffer);
	MemoryContextReset(sorter->ranges_context);
	sorter->sorted = false;
}

void
mt_sorter_add(MtSorter *sorter, const Datum *values, const bool *nulls, uint64 row_id)
{
	Assert(!sorter->sorted);
	mt_buffer_add(&sorter->buffer, values, nulls, row_id);
}

void
mt_sorter_add_batch(MtSorter *sorter, MtBatch *batch)
{
	Assert(!sorter->sorted);
	mt_buffer_add_batch(&sorter->buffer, batch, 0, batch->nrows);
}

int64
mt_sorter_rows(const MtSorter *sorter)
{
	return sorter->buffer.nrows;
}

Size
mt_sorter_bytes(const MtSorter *sorter)
{
	return sorter->buffer.bytes + sorter->buffer.nrows * sorter->sort_bytes_per_row;
}

void
mt_sorter_row(const MtSorter *sorter, int64 n, Datum *values, bool *nulls)
{
	mt_buffer_row(&sorter->buffer, n, values, nulls);
}

void
mt_sorter_renumber(MtSorter *sorter, int64 first, uint64 first_id)
{
	int column = sorter->buffer.schema->ncolumns;

	for (int64 i = first; i < sorter->buffer.nrows; i++)
		sorter->buffer.rows[i][column] = (int64) first_id + (i - first);
}

MtBatch *
mt_sorter_batch(MtSorter *sorter, MtArena *arena, int64 first, int nrows)
{
	return mt_buffer_batch(&sorter->buffer, arena, first, nrows, true);
}

/*
 * From keys to integers
 */

static MtKeyColumn
evaluate_key(const SortKey *key, MtBatch *batch)
{
	const MtRowExpr *value = &key->key->value;

	return mt_key_column_of(batch->arena,
							key->evaluator != NULL
								? mt_evaluate_batch(key->evaluator, batch)
								: mt_batch_column(batch, value->attnum - 1),
							&value->type, batch->nrows);
}

static void
keep_key_values(SortKey *key, MtKeyColumn column, int64 first, int count, int64 nrows)
{
	const MtType *type = &key->key->value.type;

	memcpy(key->values + first, column.values, sizeof(Datum) * count);
	if (column.nulls != NULL)
	{
		if (key->nulls == NULL)
			key->nulls = huge_array(bool, nrows, MCXT_ALLOC_ZERO);
		memcpy(key->nulls + first, column.nulls, count);
	}

	/* Other Datums point into the buffer, which outlives the batch. */
	if (!type->by_value && (key->evaluator != NULL || type->rep == MT_REP_DECIMAL))
		for (int i = 0; i < count; i++)
			if (column.nulls == NULL || !column.nulls[i])
				key->values[first + i] =
					datumCopy(column.values[i], false, type->length);
}

static void
evaluate_keys(MtSorter *sorter, MtArena *arena)
{
	/* Few enough rows that they stay in the cache from one key to the next. */
	const int step = 1024;
	int64 nrows = sorter->buffer.nrows;

	for (int k = 0; k < sorter->nkeys; k++)
	{
		sorter->keys[k].values = huge_array(uint64, nrows, 0);
		sorter->keys[k].nulls = NULL;
	}
	for (int64 first = 0; first < nrows; first += step)
	{
		int count = (int) Min(step, nrows - first);
		MtBatch *batch = mt_buffer_batch(&sorter->buffer, arena, first, count, false);

		for (int k = 0; k < sorter->nkeys; k++)
			keep_key_values(&sorter->keys[k], evaluate_key(&sorter->keys[k], batch),
							first, count, nrows);
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
}

static inline bool
is_null(const SortKey *key, int64 row)
{
	return key->nulls != NULL && key->nulls[row];
}

/* Replace each value with its number in the list of distinct images. */
static uint32
find_distinct(SortKey *key, int64 nrows, Distinct *distinct)
{
	const MtType *type = &key->key->value.type;
	uint64 mask = pg_nextpower2_64(nrows + nrows / 2 + 1) - 1;
	uint32 *slots = huge_array(uint32, mask + 1, MCXT_ALLOC_ZERO);
	uint32 count = 0;

	for (int64 row = 0; row < nrows; row++)
	{
		if (is_null(key, row))
			continue;

		Datum value = key->values[row];
		uint64 slot = type->by_value
						  ? mt_stable_hash_word(value)
						  : mt_stable_hash_bytes(DatumGetPointer(value),
												 mt_pointer_size(type, value));

		for (slot &= mask; slots[slot] != 0; slot = (slot + 1) & mask)
			if (datumIsEqual(distinct[slots[slot] - 1].value, value, type->by_value,
							 type->length))
				break;
		if (slots[slot] == 0)
		{
			distinct[count] = (Distinct){value, value, count};
			slots[slot] = ++count;
		}
		key->values[row] = slots[slot] - 1;
		CHECK_FOR_INTERRUPTS();
	}
	pfree(slots);
	return count;
}

static void
rank_values(SortKey *key, int64 nrows)
{
	Distinct *distinct = huge_array(Distinct, nrows, 0);
	uint32 count = find_distinct(key, nrows, distinct);
	uint32 *ranks = huge_array(uint32, count, 0);
	SortSupportData support = {0};
	uint32 rank = 0;

	mt_key_sort_support(key->key, &support, true);
	for (uint32 i = 0; support.abbrev_converter != NULL && i < count; i++)
		distinct[i].abbreviated = support.abbrev_converter(distinct[i].value, &support);
	sort_distinct(distinct, count, &support);
	for (uint32 i = 0; i < count; i++)
	{
		rank +=
			i > 0 && compare_distinct(&distinct[i - 1], &distinct[i], &support) != 0;
		ranks[distinct[i].number] = rank;
	}
	for (int64 row = 0; row < nrows; row++)
		if (!is_null(key, row))
			key->values[row] = ranks[key->values[row]];
	pfree(ranks);
	pfree(distinct);
}

/* Make the values unsigned, in stored order, and as narrow as they can be. */
static void
normalize_key(SortKey *key, int64 nrows)
{
	uint64 *values = key->values;
	uint64 flip = 0;
	uint64 min = PG_UINT64_MAX;
	uint64 set_bits = 0;

	if (key->key->value.type.int_order)
		flip = key->key->descending ? ~SIGN_BIT : SIGN_BIT;
	else
		rank_values(key, nrows);
	for (int64 row = 0; row < nrows; row++)
		if (!is_null(key, row))
			min = Min(min, values[row] ^ flip);
	for (int64 row = 0; row < nrows; row++)
	{
		values[row] = is_null(key, row) ? 0 : (values[row] ^ flip) - min;
		set_bits |= values[row];
	}
	key->width = set_bits == 0 ? 0 : pg_leftmost_one_pos64(set_bits) + 1;
}

/* Append bits to every row's string, of which *used are taken. */
static void
append_bits(const Chunks *chunks, int64 nrows, const uint64 *values, int width,
			int *used)
{
	int chunk_bits = 64 - chunks->row_bits;

	while (width > 0)
	{
		int room = chunk_bits - *used % chunk_bits;
		int taken = Min(room, width);
		int shift = chunks->row_bits + room - taken;
		uint64 mask = mt_width_mask(taken);
		uint64 *word = chunks->words + *used / chunk_bits;

		width -= taken;
		for (int64 row = 0; row < nrows; row++, word += chunks->per_row)
			*word |= (values[row] >> width & mask) << shift;
		*used += taken;
	}
}

static Chunks
make_chunks(MtSorter *sorter)
{
	int64 nrows = sorter->buffer.nrows;
	Chunks chunks = {.row_bits = pg_leftmost_one_pos32((uint32) nrows) + 1,
					 .spare = huge_array(uint64, nrows, 0)};
	int total = 0;
	int used = 0;

	for (int k = 0; k < sorter->nkeys; k++)
	{
		normalize_key(&sorter->keys[k], nrows);
		total += sorter->keys[k].width + (sorter->keys[k].nulls != NULL);
	}
	chunks.per_row = Max(total - 1, 0) / (64 - chunks.row_bits) + 1;
	chunks.words = huge_array(uint64, nrows * chunks.per_row, MCXT_ALLOC_ZERO);
	for (int k = 0; k < sorter->nkeys; k++)
	{
		const SortKey *key = &sorter->keys[k];

		if (key->nulls != NULL)
		{
			for (int64 row = 0; row < nrows; row++)
				chunks.spare[row] = key->nulls[row] != key->key->nulls_first;
			append_bits(&chunks, nrows, chunks.spare, 1, &used);
		}
		append_bits(&chunks, nrows, key->values, key->width, &used);
		CHECK_FOR_INTERRUPTS();
	}
	return chunks;
}

/*
 * Sorting
 */

/* Stably, by the bits from low to high - 1, least significant digit first. */
static void
radix_sort(uint64 *items, uint64 *spare, int64 n, int low, int high)
{
	int most = n < 1 << LONG_DIGIT_BITS ? SHORT_DIGIT_BITS : LONG_DIGIT_BITS;
	int passes = 1 + (high - low - 1) / most;
	int bits = (high - low + passes - 1) / passes;
	uint64 mask = mt_width_mask(bits);
	uint64 *from = items;
	uint64 *to = spare;

	for (int shift = low; shift < high; shift += bits)
	{
		uint32 starts[1 << LONG_DIGIT_BITS];
		uint64 *swap = from;
		uint32 total = 0;

		memset(starts, 0, sizeof(uint32) << bits);
		for (int64 i = 0; i < n; i++)
			starts[from[i] >> shift & mask]++;
		for (uint64 digit = 0; digit <= mask; digit++)
		{
			total += starts[digit];
			starts[digit] = total - starts[digit];
		}
		for (int64 i = 0; i < n; i++)
			to[starts[from[i] >> shift & mask]++] = from[i];
		from = to;
		to = swap;
		CHECK_FOR_INTERRUPTS();
	}
	if (from != items)
		memcpy(items, from, sizeof(uint64) * n);
}

/* The items' row numbers ascend. */
static void
sort_items(const Chunks *chunks, uint64 *items, int64 n)
{
	uint64 differing = 0;
	bool ascending = true;

	for (int64 i = 1; i < n; i++)
	{
		differing |= items[i] ^ items[0];
		ascending &= items[i - 1] < items[i];
	}
	if (ascending)
		return;
	if (n >= RADIX_SORT_ROWS)
		radix_sort(items, chunks->spare, n,
				   pg_rightmost_one_pos64(differing & ~mt_width_mask(chunks->row_bits)),
				   pg_leftmost_one_pos64(differing) + 1);
	else if (n > INSERTION_SORT_ROWS)
		sort_words(items, n);
	else
		for (int64 i = 1; i < n; i++)
		{
			uint64 item = items[i];
			int64 place = i;

			for (; place > 0 && items[place - 1] > item; place--)
				items[place] = items[place - 1];
			items[place] = item;
		}
}

/* Order items that tie in the chunks before this one.  Their low bits are rows. */
static void
sort_from_chunk(const Chunks *chunks, uint64 *items, int64 n, int chunk)
{
	uint64 row_mask = mt_width_mask(chunks->row_bits);

	for (int64 i = 0; i < n; i++)
	{
		uint64 row = items[i] & row_mask;

		items[i] = chunks->words[row * chunks->per_row + chunk] | row;
	}
	sort_items(chunks, items, n);
	for (int64 first = 0, end; chunk + 1 < chunks->per_row && first < n; first = end)
	{
		for (end = first + 1; end < n && (items[end] ^ items[first]) <= row_mask; end++)
			if (end + 32 < n)
				__builtin_prefetch(
					&chunks->words[(items[end + 32] & row_mask) * chunks->per_row +
								   chunk + 1]);
		if (end - first > 1)
			sort_from_chunk(chunks, items + first, end - first, chunk + 1);
	}
}

/* Put the buffer's rows in order, and return where each came from. */
static const uint64 *
sort_rows(MtSorter *sorter)
{
	int64 nrows = sorter->buffer.nrows;
	Chunks chunks = make_chunks(sorter);
	uint64 *order = huge_array(uint64, nrows, 0);
	int64 **sorted = (int64 **) chunks.spare;

	for (int64 row = 0; row < nrows; row++)
		order[row] = row;
	sort_from_chunk(&chunks, order, nrows, 0);
	for (int64 i = 0; i < nrows; i++)
	{
		order[i] &= mt_width_mask(chunks.row_bits);
		sorted[i] = sorter->buffer.rows[order[i]];
	}
	memcpy(sorter->buffer.rows, sorted, sizeof(int64 *) * nrows);
	return order;
}

static inline bool
starts_partition(const SortKey *key, const uint64 *order, int64 i)
{
	return i == 0 || key->values[order[i]] != key->values[order[i - 1]] ||
		   is_null(key, (int64) order[i]) != is_null(key, (int64) order[i - 1]);
}

static int
find_partitions(MtSorter *sorter, const uint64 *order, MtArena *arena,
				MtBytesOut *ranges)
{
	const SortKey *key = &sorter->keys[0];
	const MtType *type = &key->key->value.type;
	int64 nrows = sorter->buffer.nrows;

	for (int64 first = 0, end; first < nrows; first = end)
	{
		MtKeyColumn column =
			evaluate_key(key, mt_buffer_batch(&sorter->buffer, arena, first, 1, false));
		MtSortedRange range = {.first = first,
							   .partition_is_null =
								   column.nulls != NULL && column.nulls[0]};
		MemoryContext caller = MemoryContextSwitchTo(sorter->ranges_context);

		for (end = first + 1; end < nrows && !starts_partition(key, order, end); end++)
			;
		range.nrows = end - first;
		if (!range.partition_is_null)
			range.partition = datumCopy(column.values[0], type->by_value, type->length);
		mt_put_bytes(ranges, &range, sizeof(range));
		MemoryContextSwitchTo(caller);
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
	return (int) (ranges->size / sizeof(MtSortedRange));
}

int
mt_sorter_sort(MtSorter *sorter, const MtSortedRange **ranges)
{
	int64 nrows = sorter->buffer.nrows;
	MtSortedRange *all =
		MemoryContextAlloc(sorter->ranges_context, sizeof(MtSortedRange));
	int nranges = nrows > 0;

	*all = (MtSortedRange){.nrows = nrows, .partition_is_null = true};
	*ranges = all;
	sorter->sorted = true;
	if (nrows == 0 || sorter->nkeys == 0)
		return nranges;
	if (nrows >= PG_UINT32_MAX)
		elog(ERROR, "too many rows to sort in memory");

	MemoryContext work = AllocSetContextCreate(sorter->context, "mergetree sort",
											   ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	MtArena *arena = mt_arena_create();

	evaluate_keys(sorter, arena);

	const uint64 *order = sort_rows(sorter);

	if (sorter->by_partition)
	{
		MtBytesOut found = {0};

		nranges = find_partitions(sorter, order, arena, &found);
		*ranges = (const MtSortedRange *) found.bytes;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return nranges;
}
