/*
 * partitions.c
 *		Keep runs in memory or in a stream, and read them by partition.
 *
 * A stream starts with the place and number of its runs' headers.
 */
#include "compat.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "exec/table/partitions.h"

/* Small enough that a batch and the table it goes into share the cache. */
#define READ_ROWS 2048

typedef struct Directory
{
	uint64 position;
	uint64 nruns;
} Directory;

typedef struct StoredRun
{
	MtRun *header;
	const char *contents; /* NULL if they are only in the stream */
	MtStream *stream;
} StoredRun;

struct MtPartitions
{
	MemoryContext context;
	const MtRowFormat *format;
	int level;
	Size memory;
	MtHeap heap;
	List *runs;
	int nspilled;  /* the first runs, which are only in the stream */
	List *streams; /* ours first */
	uint64 stream_end;
	MtUsage *usage;
	MtPartitionRange share;

	/* Reading */
	MtPartitionRange range;
	int next_run;
	const char *records;
	uint32 rows_left;
	uintptr_t origin;
	char *copy;
	Size copy_size;
	MtArena *arena;
};

typedef struct RunBatch
{
	MtBatch batch;
	const MtRun *run;
	const char *records;
	uintptr_t origin;
} RunBatch;

MtPartitions *
mt_partitions_create(const MtRowFormat *format, int level, Size memory,
					 MtStream *stream, MtUsage *usage)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree partitions", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MtPartitions *partitions = palloc(sizeof(MtPartitions));

	*partitions = (MtPartitions){.context = context,
								 .format = format,
								 .level = level,
								 .memory = memory,
								 .usage = usage,
								 .streams = list_make1(stream),
								 .stream_end = sizeof(Directory),
								 .share = {0, MT_PARTITIONS},
								 .arena = mt_arena_create()};
	mt_heap_init(&partitions->heap);
	MemoryContextSwitchTo(caller);
	return partitions;
}

void
mt_partitions_destroy(MtPartitions *partitions)
{
	ListCell *cell;

	foreach (cell, partitions->streams)
		mt_stream_close(lfirst(cell));
	MemoryContextDelete(partitions->context);
}

static void
write_stretch(const StoredRun *run, uint64 begin, uint64 end)
{
	mt_stream_write(run->stream, run->header->position + begin, run->contents + begin,
					end - begin);
}

/* Write the runs that are in memory, but for some partitions. */
static void
write_runs(MtPartitions *partitions, MtPartitionRange kept)
{
	ListCell *cell;

	for_each_from (cell, partitions->runs, partitions->nspilled)
	{
		StoredRun *run = lfirst(cell);
		MtRun *header = run->header;
		uint64 record_size = header->record_size;

		header->position = partitions->stream_end;
		partitions->stream_end += header->first_byte[MT_PARTITIONS];
		write_stretch(run, 0, header->first_row[kept.begin] * record_size);
		write_stretch(run, header->first_row[kept.end] * record_size,
					  header->first_byte[kept.begin]);
		write_stretch(run, header->first_byte[kept.end],
					  header->first_byte[MT_PARTITIONS]);
	}
}

static StoredRun *
add_run(MtPartitions *partitions, MtStream *stream)
{
	StoredRun *run = palloc0(sizeof(StoredRun));

	run->header = palloc(MT_RUN_HEADER_SIZE(partitions->format->ncolumns));
	run->stream = stream;
	partitions->runs = lappend(partitions->runs, run);
	return run;
}

/* Later runs are written at once, while they are in the cache. */
static void
spill(MtPartitions *partitions)
{
	ListCell *cell;

	write_runs(partitions, (MtPartitionRange){0, 0});
	for_each_from (cell, partitions->runs, partitions->nspilled)
		((StoredRun *) lfirst(cell))->contents = NULL;
	partitions->nspilled = list_length(partitions->runs);
	partitions->usage->spilled += mt_heap_used(&partitions->heap);
	partitions->memory = 0;
	mt_heap_reset(&partitions->heap);
}

void
mt_partitions_add(MtPartitions *partitions, const MtRowTable *table)
{
	if (table->nrows == 0)
		return;

	MemoryContext caller = MemoryContextSwitchTo(partitions->context);
	StoredRun *run = add_run(partitions, linitial(partitions->streams));

	run->contents = mt_run_write(run->header, partitions->format, partitions->level,
								 table, &partitions->heap);

	/* The next run will be about as large. */
	if (mt_heap_used(&partitions->heap) + run->header->first_byte[MT_PARTITIONS] >
		partitions->memory)
		spill(partitions);
	MemoryContextSwitchTo(caller);
}

static const MtVector *
slice_rows(void *rows, MtArena *arena, int column, int first, int count)
{
	return mt_store_slice(&((MtRowStore *) rows)->columns[column], arena, first, count);
}

void
mt_partitions_move_rows(MtPartitions *partitions, MtRowStore *rows,
						const uint8 *of_rows)
{
	mt_partitions_add(partitions,
					  &(MtRowTable){rows->nrows, slice_rows, rows, of_rows});
	mt_row_store_reset(rows);
}

/* Let the others read our runs, but for some partitions. */
static void
publish(MtPartitions *partitions, MtPartitionRange kept)
{
	Size header_size = MT_RUN_HEADER_SIZE(partitions->format->ncolumns);
	MtStream *stream = linitial(partitions->streams);
	ListCell *cell;

	write_runs(partitions, kept);

	Directory directory = {partitions->stream_end, list_length(partitions->runs)};

	mt_stream_write(stream, 0, &directory, sizeof(directory));
	foreach (cell, partitions->runs)
		mt_stream_write(stream,
						directory.position + header_size * foreach_current_index(cell),
						((StoredRun *) lfirst(cell))->header, header_size);
}

void
mt_partitions_publish(MtPartitions *partitions)
{
	publish(partitions, (MtPartitionRange){0, 0});
}

void
mt_partitions_collect(MtPartitions *partitions, const MtTeam *team, int number)
{
	MemoryContext caller = MemoryContextSwitchTo(partitions->context);
	Size header_size = MT_RUN_HEADER_SIZE(partitions->format->ncolumns);

	for (int member = 0; member < team->nmembers; member++)
	{
		if (member == team->member)
			continue;

		MtStream *stream = mt_stream_open(team, member, number);
		Directory directory;

		partitions->streams = lappend(partitions->streams, stream);
		mt_stream_read(stream, 0, &directory, sizeof(directory));
		for (uint64 i = 0; i < directory.nruns; i++)
			mt_stream_read(stream, directory.position + header_size * i,
						   add_run(partitions, stream)->header, header_size);
	}
	MemoryContextSwitchTo(caller);
}

void
mt_partitions_exchange(MtPartitions *partitions, MtTeam *team, int number)
{
	partitions->share =
		(MtPartitionRange){MT_PARTITIONS * team->member / team->nmembers,
						   MT_PARTITIONS * (team->member + 1) / team->nmembers};
	publish(partitions, partitions->share);
	mt_team_wait(team);
	mt_partitions_collect(partitions, team, number);
}

bool
mt_partitions_next(const MtPartitions *partitions, MtPartitionRange *range, Size bytes,
				   Size row_size)
{
	uint64 total = 0;

	range->begin = range->end = Max(range->end, partitions->share.begin);
	for (; range->end < partitions->share.end; range->end++)
	{
		int p = range->end;
		ListCell *cell;

		foreach (cell, partitions->runs)
		{
			const MtRun *run = ((const StoredRun *) lfirst(cell))->header;

			total += (uint64) (run->first_row[p + 1] - run->first_row[p]) * row_size +
					 run->first_byte[p + 1] - run->first_byte[p];
		}
		if (total > bytes && p > range->begin)
			break;
	}
	return range->begin < range->end;
}

void
mt_partitions_open(MtPartitions *partitions, MtPartitionRange range)
{
	partitions->range = range;
	partitions->next_run = 0;
	partitions->rows_left = 0;
}

static void
open_run(MtPartitions *partitions, const StoredRun *run)
{
	const MtRun *header = run->header;
	MtPartitionRange range = partitions->range;
	uint64 first_record = (uint64) header->first_row[range.begin] * header->record_size;

	partitions->rows_left =
		header->first_row[range.end] - header->first_row[range.begin];
	if (run->contents != NULL)
	{
		partitions->records = run->contents + first_record;
		partitions->origin = (uintptr_t) run->contents;
		return;
	}

	Size records_size = (Size) partitions->rows_left * header->record_size;
	uint64 first_byte = header->first_byte[range.begin];
	Size bytes_size = header->first_byte[range.end] - first_byte;

	if (bytes_size + records_size >= partitions->copy_size)
	{
		partitions->copy_size = (bytes_size + records_size) * 5 / 4 + 1;
		partitions->copy = mt_large_grow(partitions->context, partitions->copy, 0,
										 partitions->copy_size);
	}
	mt_stream_read(run->stream, header->position + first_byte, partitions->copy,
				   bytes_size);
	mt_stream_read(run->stream, header->position + first_record,
				   partitions->copy + bytes_size, records_size);
	partitions->records = partitions->copy + bytes_size;
	partitions->origin = (uintptr_t) partitions->copy - first_byte;
}

static const MtVector *
load_field(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const RunBatch *source = (const RunBatch *) batch;

	if (rows != NULL)
		return mt_vector_gather(batch->arena, mt_batch_column(batch, column), rows,
								nrows);
	return mt_run_read(source->run, batch->arena, column, source->records, nrows,
					   source->origin);
}

MtBatch *
mt_partitions_read(MtPartitions *partitions)
{
	CHECK_FOR_INTERRUPTS();
	while (partitions->rows_left == 0)
	{
		if (partitions->next_run == list_length(partitions->runs))
			return NULL;
		open_run(partitions, list_nth(partitions->runs, partitions->next_run++));
	}
	mt_arena_reset(partitions->arena);

	RunBatch *batch = mt_arena_alloc(partitions->arena, sizeof(RunBatch));
	int nrows = (int) Min(partitions->rows_left, READ_ROWS);

	mt_batch_init(&batch->batch, partitions->arena, partitions->format->ncolumns, nrows,
				  load_field);
	batch->run =
		((StoredRun *) list_nth(partitions->runs, partitions->next_run - 1))->header;
	batch->records = partitions->records;
	batch->origin = partitions->origin;
	partitions->records += (Size) nrows * batch->run->record_size;
	partitions->rows_left -= nrows;
	return &batch->batch;
}
