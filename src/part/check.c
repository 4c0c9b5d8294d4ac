/*
 * check.c
 *		Verify a part against itself.
 *
 * Each block is decoded and summarized anew, and the result compared with what
 * the part says.  Page checksums are verified on the way, by reading.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "part/bloom.h"
#include "part/handle.h"
#include "part/key.h"
#include "part/stats.h"

pg_noreturn static void
report(const MtPart *part, const char *subject, int column, int granule)
{
	mt_blob_damaged(
		&part->source,
		psprintf("The %s of column %d in granule %d does not match its rows.", subject,
				 column + 1, granule));
}

/* Stored statistics may know less than the rows, but nothing else. */
static bool
summaries_agree(MtStatsBuilder *builder, MtSummary stored, MtSummary found)
{
	uint8 both = stored.flags & found.flags;

	return stored.null_count == found.null_count &&
		   (!(both & MT_STATS_HAS_MIN) ||
			mt_stats_bounds_equal(builder, stored.min, found.min)) &&
		   (!(both & MT_STATS_HAS_MAX) ||
			mt_stats_bounds_equal(builder, stored.max, found.max)) &&
		   (!(both & MT_STATS_HAS_SUM) ||
			(stored.sum == found.sum && stored.sum_scale == found.sum_scale));
}

static bool
within_bounds(const MtVector *vector)
{
	for (int e = 0; vector->bounded && e < vector->nentries; e++)
		if (!mt_vector_entry_is_null(vector, e) &&
			(vector->ints[e] < vector->min || vector->ints[e] > vector->max))
			return false;
	return true;
}

static bool
filter_matches(MtPart *part, int granule, int column, const MtVector *values,
			   MtArena *arena)
{
	MtBytesOut filter = {0};

	mt_bloom_build(&filter, arena, &part->schema->columns[column], values);

	MtBytesIn stored = mt_part_block(part, granule, column, true, MT_BATCH_ROWS, arena);

	return (Size) (stored.end - stored.next) == filter.size &&
		   memcmp(stored.next, filter.bytes, filter.size) == 0;
}

static bool
lengths_match(MtPart *part, int granule, int column, const MtVector *strings,
			  MtLengthUnit unit, MtArena *arena)
{
	MtBatch *batch = mt_part_batch(part, granule, arena);
	const MtVector *stored = mt_batch_measure(batch, column, unit, NULL, batch->nrows);

	if (stored == NULL)
		return true;
	if (mt_part_column(part->schema, column)->type.length != -1 ||
		strings->rep != MT_REP_POINTER || !within_bounds(stored))
		return false;

	const MtVector *found = mt_vector_lengths(arena, strings, unit);

	for (int row = 0; row < batch->nrows; row++)
	{
		int a = mt_vector_entry(stored, row);
		int b = mt_vector_entry(found, row);
		bool isnull = mt_vector_entry_is_null(found, b);

		if (mt_vector_entry_is_null(stored, a) != isnull ||
			(!isnull && stored->ints[a] != found->ints[b]))
			return false;
	}
	return true;
}

static void
check_column(MtPart *part, int column, MtArena *arena)
{
	const MtColumnStats *stats = mt_part_stats(part, column);
	MtStatsBuilder *builder = mt_stats_begin(part->schema, column);
	bool has_filter = mt_part_has_bloom_filter(part, column);

	for (int g = 0; g < part->info.ngranules; g++)
	{
		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));
		int nrows = mt_granule_rows(part, g);
		const MtVector *vector = mt_part_vector(part, g, column, NULL, nrows, arena);
		MtEncoder encoder = {.type = mt_part_column(part->schema, column)->type};
		MtBytesOut unused = {0};
		MtEncoded block = mt_block_encode(&encoder, &unused, arena, vector, nrows);
		MtSummary found = mt_stats_measure(builder, &block);

		if (!within_bounds(vector) ||
			!summaries_agree(builder, mt_stats_entry(stats, g), found))
			report(part, "summary", column, g);
		if (has_filter && !filter_matches(part, g, column, block.values, arena))
			report(part, "bloom filter", column, g);
		if (!lengths_match(part, g, column, vector, MT_IN_BYTES, arena) ||
			!lengths_match(part, g, column, vector, MT_IN_CHARACTERS, arena))
			report(part, "list of lengths", column, g);
		mt_stats_add(builder, found, nrows);
		MemoryContextSwitchTo(caller);
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
	if (!summaries_agree(builder, mt_stats_entry(stats, part->info.ngranules),
						 mt_stats_total(builder)))
		mt_blob_damaged(
			&part->source,
			psprintf("The summary of column %d does not match its rows.", column + 1));
	mt_part_release_buffers(part);
}

static void
check_order(MtPart *part, MtArena *arena)
{
	MtKeyOrder *order = mt_key_order_create(part->schema);
	MtKeyColumn marks[MT_MAX_SORT_KEYS] = {0};
	int highest = part->info.unique_keys ? -1 : 0;

	for (int k = 0; k < order->nkeys; k++)
		marks[k] = (MtKeyColumn){mt_part_key_marks(part, k)->values,
								 mt_part_key_marks(part, k)->nulls};
	for (int g = 0; g < part->info.ngranules; g++)
	{
		MtBatch *batch = mt_part_batch(part, g, arena);
		const MtKeyColumn *keys = mt_key_columns(order, batch);
		bool sound =
			mt_key_compare(order, marks, 2 * g, keys, 0) == 0 &&
			mt_key_compare(order, marks, 2 * g + 1, keys, batch->nrows - 1) == 0 &&
			(g == 0 || mt_key_compare(order, marks, 2 * g - 1, keys, 0) <= highest);

		for (int row = 1; sound && row < batch->nrows; row++)
			sound = mt_key_compare(order, keys, row - 1, keys, row) <= highest;
		if (!sound)
			mt_blob_damaged(
				&part->source,
				psprintf("The rows of granule %d are not in the order of the sort key.",
						 g));
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
}

/* A look-up may cost a read, so only some rows of each granule are tried. */
static void
check_row_ids(MtPart *part, MtArena *arena)
{
	for (int g = 0; g < part->info.ngranules; g++)
	{
		int nrows = mt_granule_rows(part, g);
		const MtVector *ids =
			mt_part_vector(part, g, part->schema->ncolumns, NULL, nrows, arena);

		for (int row = nrows - 1; row >= 0; row -= 61)
			if (mt_part_find_row(part, ids->ints[mt_vector_entry(ids, row)]) !=
				part->info.granule_starts[g] + row)
				mt_blob_damaged(
					&part->source,
					psprintf("The map of row ids does not match granule %d.", g));
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
read_every_page(MtPart *part, MtArena *arena)
{
	const uint64 step = (uint64) 32 * MT_BLOB_PAGE_BYTES;
	char *pages = mt_arena_alloc(arena, step);

	for (uint64 offset = 0; offset < part->source.blob.size; offset += step)
	{
		mt_blob_read(&part->source, offset, Min(step, part->source.blob.size - offset),
					 pages);
		CHECK_FOR_INTERRUPTS();
	}
	mt_arena_reset(arena);
}

void
mt_part_check(MtPart *part)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MtArena *arena = mt_arena_create();

	read_every_page(part, arena);
	part = mt_part_reopen(part);
	for (int c = 0; c <= part->schema->ncolumns; c++)
		if (mt_part_stored_column(part, c) >= 0)
			check_column(part, c, arena);
	if (part->info.sorted)
		check_order(part, arena);
	check_row_ids(part, arena);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
