/*
 * read.c
 *		Bring a part's blocks into memory, and decode them.
 *
 * Small blocks come through a window for each column, which reads further ahead
 * the longer a scan goes on.  A large block is read alone, into a buffer that
 * all parts share and that so stays in the processor's cache.  When only a few
 * values of it are wanted, its pages are read as the decoder asks for them.
 *
 * Scans read files directly.  Lookups go through shared buffers, where a page
 * costs neither a system call nor a checksum the next time.
 */
#include "compat.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "part/bloom.h"
#include "part/handle.h"

#define PAGE ((uint64) MT_BLOB_PAGE_BYTES)

#define LARGE_BLOCK (6 * PAGE)
#define MAX_READ_AHEAD (14 * PAGE)
#define SHARED_BUFFER_BYTES (512 * PAGE)

/* A scan that skips fewer granules than this still reads ahead. */
#define NEAR_GRANULES 3

/* Reading one page alone costs as much as this many pages of a long read. */
#define PAGES_PER_LAZY_VALUE 3
#define PIECES_PER_LAZY_VALUE 8

/* A lookup copies this much at a time out of shared buffers, from blocks up to a size.
 */
#define PIECE ((uint64) 512)
#define LARGEST_BLOCK_IN_PIECES ((int64) 1024 * 1024)

/* Decode a whole block once single values have cost about as much. */
#define MIN_HOT_READS 6
#define BYTES_PER_HOT_READ 8192
#define LARGEST_HOT_BLOCK ((int64) 1024 * 1024)

/* More than this cost as much as decoding. */
#define MAX_SIFTS_PER_GRANULE 3

typedef struct GranuleBatch
{
	MtBatch batch;
	MtPart *part;
	int granule;
	int nsifts;
} GranuleBatch;

static char *shared_buffer;

/* The block that the shared buffer holds all of; a blob id of 0 for none. */
static uint64 shared_blob_id;
static uint64 shared_offset;
static const char *shared_block;
static MtArena *scratch_arena;

MtArena *
mt_part_scratch_arena(void)
{
	if (scratch_arena == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		scratch_arena = mt_arena_create();
		MemoryContextSwitchTo(caller);
	}
	mt_arena_reset(scratch_arena);
	return scratch_arena;
}

static inline uint64
page_start(uint64 offset)
{
	return offset - offset % PAGE;
}

static inline uint64
page_end(const MtPart *part, uint64 offset)
{
	return Min(page_start(offset + PAGE - 1), part->source.blob.size);
}

static pg_attribute_always_inline void
fetch_units(MtPart *part, const char *bytes, Size size, uint64 unit_size)
{
	uint64 unit = (bytes - part->lazy_pages) / unit_size;
	uint64 end = (bytes - part->lazy_pages + size + unit_size - 1) / unit_size;

	while (size > 0 && unit < end)
	{
		uint64 start = unit * unit_size;

		if (part->lazy_present[unit])
		{
			unit++;
			continue;
		}
		while (unit < end && !part->lazy_present[unit])
			part->lazy_present[unit++] = true;
		(unit_size == PIECE ? mt_blob_read_buffered : mt_blob_read)(
			&part->source, part->lazy_offset + start,
			Min(unit * unit_size, part->lazy_size) - start, part->lazy_pages + start);
	}
}

void
mt_part_fetch_pages(MtOrigin *origin, const char *bytes, Size size)
{
	MtPart *part = (MtPart *) origin;

	if (part->lazy_in_pieces)
		fetch_units(part, bytes, size, PIECE);
	else
		fetch_units(part, bytes, size, PAGE);
}

MtBytesIn
mt_part_pieces(MtPart *part, uint64 offset, Size size, MtArena *arena)
{
	char *bytes = mt_arena_alloc(arena, size);

	part->lazy_pages = bytes;
	part->lazy_offset = offset;
	part->lazy_size = size;
	part->lazy_in_pieces = true;
	part->lazy_present = mt_arena_array0(arena, bool, size / PIECE + 1);
	return (MtBytesIn){bytes, bytes + size, &part->origin, arena, true};
}

/* unit is PIECE or PAGE to fetch that much at a time, or 0 to read all now. */
static MtBytesIn
read_alone(MtPart *part, uint64 offset, Size size, uint64 unit, MtArena *arena)
{
	uint64 start = unit == PIECE ? offset : page_start(offset);
	Size span = unit == PIECE ? size : page_end(part, offset + size) - start;
	bool lazy = unit != 0;

	if (shared_buffer == NULL)
		shared_buffer =
			MemoryContextAlloc(TopMemoryContext, SHARED_BUFFER_BYTES + MT_ARENA_SLACK);

	char *pages =
		span <= SHARED_BUFFER_BYTES ? shared_buffer : mt_arena_alloc(arena, span);
	const char *block = pages + (offset - start);

	if (pages == shared_buffer)
	{
		if (shared_blob_id != 0 && shared_blob_id == part->source.blob.id &&
			shared_offset == offset)
			return (MtBytesIn){shared_block, shared_block + size, &part->origin, arena,
							   false};
		shared_blob_id = 0;
	}
	if (lazy)
	{
		part->lazy_pages = pages;
		part->lazy_offset = start;
		part->lazy_size = span;
		part->lazy_in_pieces = unit == PIECE;
		part->lazy_present = mt_arena_array0(arena, bool, span / unit + 1);
	}
	else
		mt_blob_read(&part->source, start, span, pages);
	if (!lazy && pages == shared_buffer)
	{
		shared_blob_id = part->source.blob.id;
		shared_offset = offset;
		shared_block = block;
	}
	return (MtBytesIn){block, block + size, &part->origin, arena, lazy};
}

static void
fill_window(MtPart *part, MtReadWindow *window, const MtMarks *marks, int granule,
			bool buffered)
{
	uint64 start = marks->offsets[granule];
	uint64 end = start + marks->sizes[granule];

	if (!buffered)
	{
		start = page_start(start);
		for (int g = granule + 1;
			 g < part->info.ngranules && (uint64) marks->offsets[g] == end &&
			 end + marks->sizes[g] - start <= window->read_ahead;
			 g++)
			end += marks->sizes[g];
		end = page_end(part, end);
	}

	Size size = end - start;

	window->size = 0;
	if (size > window->capacity)
	{
		char *bytes = MemoryContextAlloc(part->context, size + MT_ARENA_SLACK);

		if (window->bytes != NULL)
			pfree(window->bytes);
		window->bytes = bytes;
		window->capacity = size;
	}
	(buffered ? mt_blob_read_buffered : mt_blob_read)(&part->source, start, size,
													  window->bytes);
	window->offset = start;
	window->size = size;
}

MtBytesIn
mt_part_block(MtPart *part, int granule, int column, bool of_bloom, int nvalues,
			  MtArena *arena)
{
	const MtMarks *marks = mt_part_marks(part, column, of_bloom);
	MtOpenColumn *open = mt_part_open_column(part, column);
	MtReadWindow *window = of_bloom ? &open->bloom_window : &open->window;
	uint64 offset = marks->offsets[granule];
	Size size = marks->sizes[granule];
	int advance = granule - window->last_granule;

	window->last_granule = granule;
	if (advance != 0)
		window->steps_less_jumps += abs(advance) <= NEAR_GRANULES ? 1 : -1;
	if (offset < window->offset || offset + size > window->offset + window->size)
	{
		bool lookup = window->steps_less_jumps <= 1 && part->loaded->cached;
		bool some = nvalues < mt_granule_rows(part, granule);

		if (some && lookup && size > PIECES_PER_LAZY_VALUE * PIECE * nvalues &&
			size <= LARGEST_BLOCK_IN_PIECES)
			return read_alone(part, offset, size, PIECE, arena);
		if (some && size > PAGE * PAGES_PER_LAZY_VALUE * nvalues / 2)
			return read_alone(part, offset, size, PAGE, arena);
		if (size >= LARGE_BLOCK)
			return read_alone(part, offset, size, 0, arena);
		window->read_ahead =
			advance > 0 && advance <= NEAR_GRANULES
				? Min(2 * Max(window->read_ahead, size + PAGE), MAX_READ_AHEAD)
				: 0;
		fill_window(part, window, marks, granule, lookup);
	}

	const char *block = window->bytes + (offset - window->offset);

	return (MtBytesIn){block, block + size, &part->origin, arena, false};
}

static const MtVector *
stored_vector(MtPart *part, int granule, int column, const MtRow *rows, int nrows,
			  MtArena *arena)
{
	const MtColumn *described = mt_part_column(part->schema, column);
	int n = mt_granule_rows(part, granule);

	Assert(granule >= 0 && granule < part->info.ngranules);
	if (mt_part_stored_column(part, column) < 0)
		return mt_vector_constant(arena, &described->type, described->missing,
								  !described->stored || !described->has_missing);
	if (rows == NULL || nrows == n)
	{
		rows = NULL;
		nrows = n;
	}

	MtBytesIn in = mt_part_block(part, granule, column, false, nrows, arena);

	return mt_block_decode(&in, &described->type, n, rows, nrows);
}

static const MtVector *
load_column(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const GranuleBatch *source = (const GranuleBatch *) batch;

	return stored_vector(source->part, source->granule, column, rows, nrows,
						 batch->arena);
}

static const MtVector *
sift_column(MtBatch *batch, int column, const MtSieve *sieve)
{
	GranuleBatch *source = (GranuleBatch *) batch;

	if (!mt_encodings_can_sift(mt_part_column_size(source->part, column).encodings) ||
		source->nsifts++ >= MAX_SIFTS_PER_GRANULE)
		return NULL;

	MtBytesIn in = mt_part_block(source->part, source->granule, column, false,
								 batch->nrows, batch->arena);

	return mt_block_sift(&in, &source->part->schema->columns[column].type, batch->nrows,
						 sieve);
}

static const MtVector *
measure_column(MtBatch *batch, int column, MtLengthUnit unit, const MtRow *rows,
			   int nrows)
{
	const GranuleBatch *source = (const GranuleBatch *) batch;

	if (!mt_encodings_have_lengths(mt_part_column_size(source->part, column).encodings))
		return NULL;

	/* The lengths take about as few pages as one value. */
	MtBytesIn in =
		mt_part_block(source->part, source->granule, column, false, 1, batch->arena);

	return mt_block_lengths(&in, unit, batch->nrows, rows, nrows);
}

static MtBatch *
stored_batch(MtPart *part, int granule, MtArena *arena)
{
	GranuleBatch *source = mt_arena_alloc(arena, sizeof(GranuleBatch));

	mt_batch_init(&source->batch, arena, part->schema->ncolumns + 1,
				  mt_granule_rows(part, granule), load_column);
	source->batch.sift = sift_column;
	source->batch.measure = measure_column;
	source->part = part;
	source->granule = granule;
	source->nsifts = 0;
	return &source->batch;
}

MtBatch *
mt_part_batch(MtPart *part, int granule, MtArena *arena)
{
	MtBatch *batch = stored_batch(part, granule, arena);

	return part->overlay != NULL ? part->overlay->apply(part->overlay, batch) : batch;
}

const MtVector *
mt_part_vector(MtPart *part, int granule, int column, const MtRow *rows, int nrows,
			   MtArena *arena)
{
	if (mt_part_is_overlaid(part, column))
		return mt_batch_column_rows(mt_part_batch(part, granule, arena), column, rows,
									nrows);
	return stored_vector(part, granule, column, rows, nrows, arena);
}

void
mt_part_set_overlay(MtPart *part, MtPartOverlay *overlay)
{
	part->overlay = overlay;
}

bool
mt_part_has_overlay(const MtPart *part)
{
	return part->overlay != NULL;
}

/*
 * Single values
 */

static MtOpenColumn *
hot_column(MtPart *part, int granule, int column)
{
	MtOpenColumn *open = mt_part_open_column(part, column);

	if (granule == part->hot_granule)
		return open;
	for (int c = 0; c <= part->schema->ncolumns; c++)
		if (part->columns[c] != NULL)
		{
			part->columns[c]->hot_vector = NULL;
			part->columns[c]->hot_reads = 0;
		}
	if (part->hot_arena != NULL)
		mt_arena_reset(part->hot_arena);
	part->hot_granule = granule;
	return open;
}

const MtVector *
mt_part_hot_vector(MtPart *part, int granule, int column)
{
	MtOpenColumn *open = hot_column(part, granule, column);

	if (part->hot_arena == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(part->context);

		part->hot_arena = mt_arena_create();
		MemoryContextSwitchTo(caller);
	}
	if (open->hot_vector == NULL)
		open->hot_vector =
			mt_part_vector(part, granule, column, NULL, 0, part->hot_arena);
	return open->hot_vector;
}

const MtVector *
mt_part_few_values(MtPart *part, int granule, int column, const MtRow *rows, int nrows)
{
	MtArena *arena = mt_part_scratch_arena();
	int n = mt_granule_rows(part, granule);
	const MtMarks *marks =
		mt_part_is_overlaid(part, column) || mt_part_stored_column(part, column) < 0
			? NULL
			: mt_part_marks(part, column, false);

	if (marks == NULL || marks->sizes[granule] > LARGEST_BLOCK_IN_PIECES || nrows == n)
		return mt_vector_flatten(
			arena, mt_part_vector(part, granule, column, rows, nrows, arena), nrows);

	MtBytesIn in =
		mt_part_pieces(part, marks->offsets[granule], marks->sizes[granule], arena);

	return mt_vector_flatten(
		arena,
		mt_block_decode(&in, &mt_part_column(part->schema, column)->type, n, rows,
						nrows),
		nrows);
}

Datum
mt_part_value(MtPart *part, int64 position, int column, bool *isnull)
{
	const MtColumn *described = mt_part_column(part->schema, column);

	bool overlaid = mt_part_is_overlaid(part, column);

	if (!overlaid && mt_part_stored_column(part, column) < 0)
	{
		*isnull = !described->stored || !described->has_missing;
		return *isnull ? (Datum) 0 : described->missing;
	}

	int granule = mt_part_granule_of(part, position);
	MtRow row = (MtRow) (position - part->info.granule_starts[granule]);
	MtOpenColumn *open = hot_column(part, granule, column);

	/* An overlay is not computed for a whole granule, whose dead rows it may fail on.
	 */
	int64 size =
		overlaid ? PG_INT64_MAX : mt_part_marks(part, column, false)->sizes[granule];
	bool hot = open->hot_vector != NULL ||
			   (size <= LARGEST_HOT_BLOCK &&
				open->hot_reads++ > MIN_HOT_READS + size / BYTES_PER_HOT_READ);
	const MtVector *vector = hot ? mt_part_hot_vector(part, granule, column)
								 : mt_part_few_values(part, granule, column, &row, 1);
	Datum value = mt_vector_datum(vector, &described->type, hot ? row : 0, isnull);

	if (vector->rep == MT_REP_POINTER && !*isnull)
	{
		value = datumCopy(value, false, described->type.length);

		/* Let go of a huge value's buffers now. */
		mt_part_scratch_arena();
	}
	return value;
}

uint64
mt_part_row_id(MtPart *part, int64 position)
{
	bool isnull;

	if (part->loaded->footer.flags & MT_FOOTER_DENSE_IDS)
		return part->info.min_row_id + position;
	return mt_part_value(part, position, part->schema->ncolumns, &isnull);
}

bool
mt_part_may_contain(MtPart *part, int granule, int column, const uint64 *hashes,
					int nhashes)
{
	MtBytesIn filter =
		mt_part_block(part, granule, column, true, nhashes, mt_part_scratch_arena());

	for (int i = 0; i < nhashes; i++)
		if (mt_bloom_probe(&filter, hashes[i]))
			return true;
	return false;
}
