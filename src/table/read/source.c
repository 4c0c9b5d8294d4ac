/*
 * source.c
 *		Open, search and read the sources of a scan.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/datum.h"

#include "table/read/source.h"

/* Stored columns and ids from another batch, followed by the rows' whereabouts. */
typedef struct Located
{
	MtBatch batch;
	MtBatch *rows;
	const MtSnapshotPart *stored; /* NULL in row form */
	int64 first_position;		  /* -1 if the rows are not in stored order */
} Located;

static const MtVector *
constant_int(MtArena *arena, int64 value)
{
	int64 *word = mt_arena_array(arena, int64, 1);
	MtVector *vector = mt_vector_make(arena, MT_REP_INT, word, NULL, 1);

	vector->shape = MT_CONSTANT;
	vector->bounded = true;
	vector->min = vector->max = *word = value;
	return vector;
}

static const MtVector *
load_positions(const Located *located, int id_column, const MtRow *rows, int nrows)
{
	MtArena *arena = located->batch.arena;
	int64 *positions = mt_arena_array(arena, int64, nrows);

	if (located->first_position >= 0)
		for (int i = 0; i < nrows; i++)
			positions[i] = located->first_position + (rows != NULL ? rows[i] : i);
	else
	{
		const MtVector *ids =
			mt_batch_column_rows(located->rows, id_column, rows, nrows);

		for (int i = 0; i < nrows; i++)
			positions[i] = mt_part_find_row(located->stored->part,
											ids->ints[mt_vector_entry(ids, i)]);
	}
	return mt_vector_make(arena, MT_REP_INT, positions, NULL, nrows);
}

static const MtVector *
load_located(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const Located *located = (const Located *) batch;
	int natts = batch->ncolumns - MT_READ_COLUMNS(0);

	if (column <= MT_ID_COLUMN(natts))
		return mt_batch_column_rows(located->rows, column, rows, nrows);
	if (located->stored == NULL)
		return constant_int(batch->arena, 0);
	if (column == MT_PART_COLUMN(natts))
		return constant_int(batch->arena, (int64) located->stored->entry->id);
	return load_positions(located, MT_ID_COLUMN(natts), rows, nrows);
}

static MtBatch *
locate(const MtScan *scan, MtBatch *rows, const MtSnapshotPart *stored,
	   int64 first_position)
{
	Located *located = mt_arena_alloc(rows->arena, sizeof(Located));

	mt_batch_init(&located->batch, rows->arena, MT_READ_COLUMNS(scan->schema->ncolumns),
				  rows->nrows, load_located);
	located->rows = rows;
	located->stored = stored;
	located->first_position = first_position;
	return &located->batch;
}

MtBatch *
mt_scan_read_row_form(MtScan *scan, MtRowId *from, MtArena *arena)
{
	if (scan->snapshot->snapshot == NULL)
		return NULL;

	MtBatch *rows = mt_snapshot_read_rows(scan->snapshot, from, arena);

	return rows != NULL ? locate(scan, rows, NULL, 0) : NULL;
}

static MtBatch *
stored_granule(const MtScan *scan, const MtSnapshotPart *stored, int granule,
			   MtArena *arena)
{
	return locate(scan, mt_part_batch(stored->part, granule, arena), stored,
				  mt_part_info(stored->part)->granule_starts[granule]);
}

static bool
any_bit_near(const uint64 *bits, int64 first, int count)
{
	uint64 seen = 0;

	for (int64 word = first / 64; word <= (first + count - 1) / 64; word++)
		seen |= bits[word];
	return seen != 0;
}

/* Take the dead out of some rows of a granule; *rows is NULL for all of them. */
static int
remove_dead(const MtSnapshotPart *stored, int granule, MtArena *arena,
			const MtRow **rows, int nrows)
{
	if (stored->dead == NULL)
		return nrows;

	const int64 *starts = mt_part_info(stored->part)->granule_starts + granule;

	if (!any_bit_near(stored->dead, starts[0], (int) (starts[1] - starts[0])))
		return nrows;

	const MtRow *given = *rows != NULL ? *rows : mt_all_rows();
	MtRow *live = mt_arena_array(arena, MtRow, nrows);
	int count = 0;

	for (int i = 0; i < nrows; i++)
	{
		uint64 position = starts[0] + given[i];

		live[count] = given[i];
		count += (int) (~stored->dead[position / 64] >> (position % 64) & 1);
	}
	*rows = live;
	return count;
}

static MtBatch *
sorted_granule(const MtScan *scan, const MtSource *source, int granule, MtArena *arena)
{
	int64 skipped = (int64) granule * MT_BATCH_ROWS;

	return locate(scan,
				  mt_sorter_batch(source->sorter, arena, source->first_row + skipped,
								  (int) Min(source->nrows - skipped, MT_BATCH_ROWS)),
				  source->stored, -1);
}

static void
add_source(MtScan *scan, MtSource source, int *capacity)
{
	if (scan->nsources == *capacity)
		scan->sources = repalloc(scan->sources, sizeof(MtSource) * (*capacity *= 2));
	scan->sources[scan->nsources++] = source;
}

static void
use_sorted_range(MtSource *source, MtSorter *sorter, const MtSortedRange *range)
{
	source->sorter = sorter;
	source->first_row = range->first;
	source->nrows = range->nrows;
	source->ngranules = (int) ((range->nrows + MT_BATCH_ROWS - 1) / MT_BATCH_ROWS);
	source->unique_keys = false;
}

/* For a part that was sorted under another version of a collation. */
static void
sort_part(const MtScan *scan, MtSource *source)
{
	MtSorter *sorter = mt_sorter_create(scan->schema, false);
	MtArena *arena = mt_arena_create();
	const MtSortedRange *ranges;

	for (int granule = 0; granule < source->ngranules; granule++)
	{
		MtBatch *batch = stored_granule(scan, source->stored, granule, arena);
		const MtRow *rows = NULL;
		int nrows = remove_dead(source->stored, granule, arena, &rows, batch->nrows);

		CHECK_FOR_INTERRUPTS();
		if (nrows > 0)
			mt_sorter_add_batch(sorter, mt_batch_select(batch, rows, nrows));
		mt_arena_reset(arena);
	}
	mt_arena_destroy(arena);
	source->ngranules = 0;
	if (mt_sorter_rows(sorter) > 0 && mt_sorter_sort(sorter, &ranges) > 0)
		use_sorted_range(source, sorter, &ranges[0]);
}

static void
sort_row_form(MtScan *scan, int *capacity)
{
	bool by_partition = scan->by_partition;
	MtArena *arena = mt_arena_create();
	MtSorter *sorter = NULL;
	MtRowId from = 0;
	MtBatch *batch;
	const MtSortedRange *ranges;

	while ((batch = mt_scan_read_row_form(scan, &from, arena)) != NULL)
	{
		if (sorter == NULL)
			sorter = mt_sorter_create(scan->schema, by_partition);
		mt_sorter_add_batch(sorter, batch);
		mt_arena_reset(arena);
	}
	mt_arena_destroy(arena);

	int nranges = sorter != NULL ? mt_sorter_sort(sorter, &ranges) : 0;

	for (int i = 0; i < nranges; i++)
	{
		MtSource source = {.index = -1,
						   .has_partition = by_partition,
						   .partition_is_null = ranges[i].partition_is_null,
						   .partition = ranges[i].partition};

		use_sorted_range(&source, sorter, &ranges[i]);
		add_source(scan, source, capacity);
	}
}

void
mt_scan_open_sources(MtScan *scan)
{
	int capacity = scan->snapshot->nparts + 1;

	scan->sources = palloc(sizeof(MtSource) * capacity);
	for (int i = 0; i < scan->snapshot->nparts; i++)
	{
		const MtSnapshotPart *stored = &scan->snapshot->parts[i];
		const MtPartInfo *info = mt_part_info(stored->part);
		MtSource source = {.stored = stored,
						   .index = i,
						   .ngranules = info->ngranules,
						   .unique_keys = info->unique_keys,
						   .has_partition = info->has_partition,
						   .partition_is_null = info->partition_is_null,
						   .partition = info->partition};

		if (scan->order != NULL && !info->sorted)
			sort_part(scan, &source);
		scan->by_partition &= source.has_partition;
		add_source(scan, source, &capacity);
	}
	if (scan->order != NULL)
		sort_row_form(scan, &capacity);
}

static inline void
count(MtScan *scan, MtReadCounter counter, int64 amount)
{
	if (scan->shared != NULL)
		pg_atomic_fetch_add_u64(&scan->shared->counters[counter], amount);
	else
		scan->counters[counter] += amount;
}

int64
mt_scan_search_sources(MtScan *scan)
{
	int64 totals[MT_READ_COUNTERS] = {0};

	if (scan->condition != NULL && scan->nsources > 0)
		mt_condition_bind(scan->condition);
	for (int i = 0; i < scan->nsources; i++)
	{
		MtSource *source = &scan->sources[i];
		MtPart *part = source->sorter == NULL && source->stored != NULL
						   ? source->stored->part
						   : NULL;
		int64 stored = source->stored != NULL;

		CHECK_FOR_INTERRUPTS();
		source->was_read = false;
		totals[MT_PARTS_TOTAL] += stored;
		totals[MT_GRANULES_TOTAL] += stored * source->ngranules;
		if (!mt_search_begin(&source->search, scan->condition, part,
							 mt_scan_combines_rows(scan)) ||
			source->ngranules == 0)
			continue;
		totals[MT_PARTS_AFTER_PARTITION] += stored;
		totals[MT_GRANULES_AFTER_PARTITION] += stored * source->ngranules;

		int found = mt_search_sort_key(&source->search, source->ngranules);

		totals[MT_GRANULES_AFTER_SORT_KEY] += stored * found;
		if (found > 2 && !mt_search_part_may_match(&source->search))
			source->search.nruns = 0;
	}

	/* Every process of a parallel scan comes to these figures; one adds them. */
	if (scan->shared == NULL || pg_atomic_exchange_u32(&scan->shared->searched, 1) == 0)
		for (int c = 0; c < MT_READ_COUNTERS; c++)
			count(scan, c, totals[c]);
	return totals[MT_GRANULES_AFTER_SORT_KEY];
}

static const MtKeyColumn *
measure_marks(MtScan *scan, const MtSource *source)
{
	int nkeys = scan->order->nkeys;
	int nmarks = 2 * source->ngranules;
	MtKeyColumn *marks = palloc(sizeof(MtKeyColumn) * nkeys);
	Datum *values = palloc0(sizeof(Datum) * nkeys * nmarks);
	bool *nulls = palloc(sizeof(bool) * nkeys * nmarks);
	MtArena *arena = mt_arena_create();

	for (int mark = 0; mark < nmarks; mark++)
	{
		int64 row =
			Min((int64) ((mark + 1) / 2) * MT_BATCH_ROWS, source->nrows) - mark % 2;
		const MtKeyColumn *keys =
			mt_key_columns(scan->order, mt_sorter_batch(source->sorter, arena,
														source->first_row + row, 1));

		for (int k = 0; k < nkeys; k++)
		{
			const MtType *type = &scan->schema->keys[k].value.type;
			Size at = (Size) k * nmarks + mark;

			nulls[at] = keys[k].nulls != NULL && keys[k].nulls[0];
			if (!nulls[at])
				values[at] = datumCopy(keys[k].values[0], type->by_value, type->length);
		}
		mt_arena_reset(arena);
	}
	mt_arena_destroy(arena);
	for (int k = 0; k < nkeys; k++)
		marks[k] = (MtKeyColumn){values + (Size) k * nmarks, nulls + (Size) k * nmarks};
	return marks;
}

const MtKeyColumn *
mt_source_marks(MtScan *scan, MtSource *source)
{
	if (source->marks == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scan->context);

		source->marks = source->sorter != NULL
							? measure_marks(scan, source)
							: mt_key_marks(source->stored->part, scan->order->nkeys);
		MemoryContextSwitchTo(caller);
	}
	return source->marks;
}

static bool
is_first_to_read(const MtScan *scan, const MtSource *source)
{
	if (scan->shared == NULL)
		return true;

	uint64 bit = UINT64CONST(1) << (source->index % 64);
	int word = source->index / 64 % MT_SHARED_PART_WORDS;

	return (pg_atomic_fetch_or_u64(&scan->shared->parts_read[word], bit) & bit) == 0;
}

static void
count_granule(MtScan *scan, MtSource *source, MtSkip skip)
{
	if (skip == MT_SKIP_BY_SORT_KEY)
		count(scan, MT_GRANULES_AFTER_SORT_KEY, -1);
	if (skip > MT_SKIP_BY_MINMAX)
		count(scan, MT_GRANULES_AFTER_MINMAX, 1);
	if (skip != MT_SKIP_NOT)
		return;
	count(scan, MT_GRANULES_READ, 1);
	if (!source->was_read && is_first_to_read(scan, source))
		count(scan, MT_PARTS_READ, 1);
	source->was_read = true;
}

bool
mt_source_read(MtScan *scan, MtSource *source, int granule, bool alone, MtArena *arena,
			   MtReadBatch *result)
{
	MtQualSet proven = 0;
	MtSkip skip = mt_search_granule(&source->search, granule, alone, &proven);

	CHECK_FOR_INTERRUPTS();
	if (source->stored != NULL)
		count_granule(scan, source, skip);
	if (skip != MT_SKIP_NOT)
		return false;

	MtBatch *batch = source->sorter != NULL
						 ? sorted_granule(scan, source, granule, arena)
						 : stored_granule(scan, source->stored, granule, arena);
	const MtRow *rows;
	int nrows = mt_search_rows(&source->search, granule, batch, &rows, &proven);

	if (nrows > 0 && source->sorter == NULL)
		nrows = remove_dead(source->stored, granule, arena, &rows, nrows);
	if (nrows == 0)
		return false;

	bool as_stored = nrows == batch->nrows && source->sorter == NULL;

	*result = (MtReadBatch){.rows = mt_batch_select(batch, rows, nrows),
							.proven = proven,
							.part = as_stored ? source->index : -1,
							.granule = granule};
	return true;
}
