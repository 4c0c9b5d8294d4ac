/*
 * idmap.c
 *		Write the map from row ids to positions, and look ids up in it.
 *
 * The ranges are stored in chunks.  The map's section is a directory of those.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "column/codec/ints.h"
#include "column/simd.h"
#include "part/handle.h"
#include "part/idmap.h"

#define CHUNK_RANGES 1024

/* Loose ranges are slower to look up, so they must be this many times fewer. */
#define LOOSE_SAVING 4

#define LENGTH_BITS 15

#define IDS_AT_ONCE 32

typedef struct Range
{
	int64 id;
	int64 position; /* of the first id */
	int64 length;	/* twice the number of ids, plus 1 if loose */
} Range;

#define RANGE_IDS(length) ((length) / 2)
#define RANGE_IS_LOOSE(length) ((length) % 2 != 0)

struct MtIdMapBuilder
{
	MemoryContext context;
	int64 nrows;

	/* Until the ids stop counting up from this one, there is no sort. */
	int64 first_id;
	Tuplesortstate *sort;
};

typedef struct MtIdDirectory
{
	int64 nranges;
	int64 nchunks;
	const int64 *first_ids;
	const int64 *offsets; /* with one more, for the end */
} MtIdDirectory;

/* The chunk that a handle used last. */
typedef struct MtIdChunk
{
	int64 number;
	int count;
	int64 ids[CHUNK_RANGES];
	int64 positions[CHUNK_RANGES];
	int64 lengths[CHUNK_RANGES];
} MtIdChunk;

#define ST_SORT sort_ranges
#define ST_ELEMENT_TYPE Range
#define ST_COMPARE(a, b) (((a)->id > (b)->id) - ((a)->id < (b)->id))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

MtIdMapBuilder *
mt_id_map_begin(void)
{
	MtIdMapBuilder *builder = palloc0(sizeof(MtIdMapBuilder));

	builder->context = CurrentMemoryContext;
	return builder;
}

/* A uuid is 16 bytes that PostgreSQL sorts quickly, in byte order. */
static void
put_range(MtIdMapBuilder *builder, Range range)
{
	uint64 words[2] = {
		pg_hton64(range.id),
		pg_hton64((uint64) range.position << LENGTH_BITS | range.length)};

	StaticAssertStmt(sizeof(words) == UUID_LEN, "a range travels as a uuid");
	tuplesort_putdatum(builder->sort, PointerGetDatum(words), false);
}

static bool
get_range(MtIdMapBuilder *builder, Range *range)
{
	Datum value;
	bool isnull;

	if (!tuplesort_getdatum(builder->sort, true MT_GETDATUM_COPY(true), &value, &isnull,
							NULL))
		return false;

	uint64 rest = pg_ntoh64(mt_load64(DatumGetPointer(value) + sizeof(uint64)));

	*range = (Range){(int64) pg_ntoh64(mt_load64(DatumGetPointer(value))),
					 (int64) (rest >> LENGTH_BITS),
					 (int64) (rest & mt_width_mask(LENGTH_BITS))};
	pfree(DatumGetPointer(value));
	return true;
}

static void
start_sort(MtIdMapBuilder *builder)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->context);

	builder->sort = tuplesort_begin_datum(
		UUIDOID, lookup_type_cache(UUIDOID, TYPECACHE_LT_OPR)->lt_opr, InvalidOid,
		false, Max(maintenance_work_mem / 4, 64), NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
	for (int64 row = 0; row < builder->nrows; row += MT_BATCH_ROWS)
		put_range(builder, (Range){builder->first_id + row, row,
								   2 * Min(builder->nrows - row, MT_BATCH_ROWS)});
}

static inline bool
follows(Range before, Range after)
{
	return before.id + RANGE_IDS(before.length) == after.id;
}

/* Join sorted ranges whose ids are consecutive, if that leaves far fewer. */
static int
loosen(Range *ranges, int count)
{
	int joined = 1;

	for (int i = 1; i < count; i++)
		joined += !follows(ranges[i - 1], ranges[i]);
	if (joined * LOOSE_SAVING > count)
		return count;
	joined = 1;
	for (int i = 1; i < count; i++)
		if (follows(ranges[joined - 1], ranges[i]))
			ranges[joined - 1].length =
				(ranges[joined - 1].length + ranges[i].length) | 1;
		else
			ranges[joined++] = ranges[i];
	return joined;
}

void
mt_id_map_add(MtIdMapBuilder *builder, MtArena *arena, const int64 *ids, int nrows)
{
	Range *ranges = mt_arena_array(arena, Range, nrows);
	int count = 0;

	for (int first = 0, end; first < nrows; first = end)
	{
		for (end = first + 1; end < nrows && ids[end] == ids[end - 1] + 1; end++)
			;
		ranges[count++] =
			(Range){ids[first], builder->nrows + first, (int64) 2 * (end - first)};
	}
	if (builder->nrows == 0)
		builder->first_id = ids[0];
	if (builder->sort == NULL &&
		(count > 1 || ids[0] != builder->first_id + builder->nrows))
		start_sort(builder);
	if (builder->sort != NULL)
	{
		sort_ranges(ranges, count);
		count = loosen(ranges, count);
		for (int i = 0; i < count; i++)
			put_range(builder, ranges[i]);
	}
	builder->nrows += nrows;
}

static bool
fill_chunk(MtIdMapBuilder *builder, MtIdChunk *chunk)
{
	Range range;

	for (chunk->count = 0; chunk->count < CHUNK_RANGES && get_range(builder, &range);
		 chunk->count++)
	{
		chunk->ids[chunk->count] = range.id;
		chunk->positions[chunk->count] = range.position;
		chunk->lengths[chunk->count] = range.length;
	}
	return chunk->count > 0;
}

MtSection
mt_id_map_finish(MtIdMapBuilder *builder, MtArena *arena, MtSectionSink sink,
				 void *sink_arg)
{
	if (builder->sort == NULL)
		return (MtSection){0};

	MtIdChunk *chunk = palloc(sizeof(MtIdChunk));
	MtBytesOut first_ids = {0};
	MtBytesOut offsets = {0};
	MtBytesOut out = {0};
	MtSection last = {0};
	int64 nranges = 0;
	int64 nchunks = 0;

	tuplesort_performsort(builder->sort);
	for (; fill_chunk(builder, chunk); out.size = 0, nchunks++)
	{
		mt_int_array_write(&out, arena, chunk->ids, chunk->count);
		mt_int_array_write(&out, arena, chunk->positions, chunk->count);
		mt_int_array_write(&out, arena, chunk->lengths, chunk->count);
		last = sink(sink_arg, &out);
		mt_int_list_add(&first_ids, chunk->ids[0]);
		mt_int_list_add(&offsets, (int64) last.offset);
		nranges += chunk->count;
		CHECK_FOR_INTERRUPTS();
	}
	tuplesort_end(builder->sort);
	mt_int_list_add(&offsets, (int64) (last.offset + last.size));
	mt_put_unsigned(&out, nranges);
	mt_int_array_write(&out, arena, mt_int_list_array(&first_ids), nchunks);
	mt_int_array_write(&out, arena, mt_int_list_array(&offsets), nchunks + 1);
	return sink(sink_arg, &out);
}

/*
 * Looking up
 */

static const MtIdDirectory *
load_directory(MtPart *part)
{
	if (part->loaded->id_directory != NULL)
		return part->loaded->id_directory;

	MtSection section = part->loaded->footer.id_map;
	MtSectionReader reader = mt_section_open(part, section);
	MtIdDirectory *directory = palloc(sizeof(MtIdDirectory));

	directory->nranges = mt_get_bounded(&reader.in, 1, part->info.nrows);
	directory->nchunks = (directory->nranges - 1) / CHUNK_RANGES + 1;
	directory->first_ids = mt_int_array_read(&reader.in, directory->nchunks);
	directory->offsets = mt_int_array_read(&reader.in, directory->nchunks + 1);
	for (int64 i = 0; i < directory->nchunks; i++)
		if (directory->offsets[i] < 0 ||
			directory->offsets[i] >= directory->offsets[i + 1] ||
			directory->offsets[i + 1] > (int64) section.offset)
			mt_input_damaged(&reader.in, "The map of row ids lies outside the part.");
	mt_section_close(&reader);
	return part->loaded->id_directory = directory;
}

static const MtIdChunk *
load_chunk(MtPart *part, const MtIdDirectory *directory, int64 number)
{
	if (part->id_chunk != NULL && part->id_chunk->number == number)
		return part->id_chunk;
	if (part->id_chunk == NULL)
		part->id_chunk = MemoryContextAlloc(part->context, sizeof(MtIdChunk));

	MtIdChunk *chunk = part->id_chunk;
	int64 *arrays[] = {chunk->ids, chunk->positions, chunk->lengths};
	int count = (int) Min(directory->nranges - number * CHUNK_RANGES, CHUNK_RANGES);
	Size size = directory->offsets[number + 1] - directory->offsets[number];

	chunk->number = -1;

	MtArena *arena = mt_part_scratch_arena();
	char *bytes = mt_arena_alloc(arena, size);
	MtBytesIn in = {bytes, bytes + size, &part->origin, arena};

	mt_blob_read(&part->source, directory->offsets[number], size, bytes);
	for (Size i = 0; i < lengthof(arrays); i++)
		memcpy(arrays[i], mt_ints_decode(&in, count, NULL, count),
			   sizeof(int64) * count);
	chunk->number = number;
	chunk->count = count;
	return chunk;
}

/* The last of the sorted values that is at most the target, or else the first. */
static int64
last_at_most(const int64 *values, int64 count, int64 target)
{
	int64 low = 0;

	for (; count > 1; count -= count / 2)
		low += values[low + count / 2] <= target ? count / 2 : 0;
	return low;
}

/* The last range of a chunk that starts at or before the id. */
static Range
find_range(MtPart *part, const MtIdDirectory *directory, int64 number, int64 row_id)
{
	bool comes_back = part->last_id_chunk == number + 1;

	part->last_id_chunk = number + 1;
	if (comes_back || (part->id_chunk != NULL && part->id_chunk->number == number))
	{
		const MtIdChunk *chunk = load_chunk(part, directory, number);
		int64 i = last_at_most(chunk->ids, chunk->count, row_id);

		return (Range){chunk->ids[i], chunk->positions[i], chunk->lengths[i]};
	}

	int count = (int) Min(directory->nranges - number * CHUNK_RANGES, CHUNK_RANGES);
	MtBytesIn in =
		mt_part_pieces(part, directory->offsets[number],
					   directory->offsets[number + 1] - directory->offsets[number],
					   mt_part_scratch_arena());
	const int64 *ids = mt_ints_decode(&in, count, NULL, count);
	MtRow i = (MtRow) last_at_most(ids, count, row_id);
	Range range = {ids[i]};

	range.position = *mt_ints_decode(&in, count, &i, 1);
	range.length = *mt_ints_decode(&in, count, &i, 1);
	return range;
}

/* The first row from one up to the end that has the id, or -1. */
static MT_KERNEL int
find_id(const MtVector *ids, int row, int end, int64 row_id)
{
	for (; ids->shape == MT_FLAT && row + IDS_AT_ONCE <= end; row += IDS_AT_ONCE)
	{
		const int64 *some = ids->ints + row;
		int64 found = 0;

#pragma GCC unroll 8
		for (int i = 0; i < IDS_AT_ONCE; i++)
			found |= -(int64) (some[i] == row_id);
		if (found)
			break;
	}
	for (; row < end; row++)
		if (ids->ints[mt_vector_entry(ids, row)] == row_id)
			return row;
	return -1;
}

/* Ids mostly rise with positions, so search on from the guess or the last row found. */
static int64
search_granule(MtPart *part, Range range, int64 row_id)
{
	int granule = mt_part_granule_of(part, range.position);
	int64 start = part->info.granule_starts[granule];
	int nrows = mt_granule_rows(part, granule);
	const MtVector *ids = mt_part_hot_vector(part, granule, part->schema->ncolumns);
	int from = (int) Min(range.position + (row_id - range.id) - start, nrows);
	int last = part->last_loose_row;

	if (last > from && last < nrows &&
		ids->ints[mt_vector_entry(ids, last)] >= range.id &&
		ids->ints[mt_vector_entry(ids, last)] <= row_id)
		from = last;

	int row = find_id(ids, from, nrows, row_id);

	if (row < 0 && (row = find_id(ids, 0, from, row_id)) < 0)
		mt_blob_damaged(&part->source, "The map of row ids names the wrong granule.");
	part->last_loose_row = row;
	return start + row;
}

int64
mt_part_find_row(MtPart *part, uint64 row_id)
{
	if (row_id < part->info.min_row_id || row_id > part->info.max_row_id)
		return -1;
	if (part->loaded->footer.flags & MT_FOOTER_DENSE_IDS)
		return (int64) (row_id - part->info.min_row_id);

	const MtIdDirectory *directory = load_directory(part);
	Range range = find_range(
		part, directory,
		last_at_most(directory->first_ids, directory->nchunks, (int64) row_id),
		(int64) row_id);
	uint64 distance = row_id - (uint64) range.id;
	int64 length = range.length;
	int64 position = range.position;

	if (length < 0 || length > 2 * MT_BATCH_ROWS + 1 || position < 0 ||
		position > part->info.nrows - (RANGE_IS_LOOSE(length) ? 1 : RANGE_IDS(length)))
		mt_blob_damaged(&part->source, "The map of row ids points outside the part.");
	if (distance >= (uint64) RANGE_IDS(length))
		return -1;
	if (RANGE_IS_LOOSE(length))
		return search_granule(part, range, (int64) row_id);
	return position + (int64) distance;
}
