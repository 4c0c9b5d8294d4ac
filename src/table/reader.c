/*
 * reader.c
 *		The life of a reader, and reading in no order.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "table/read/live.h"
#include "table/read/ordered.h"

/* The most granules that a process claims at once; reads ahead stay useful. */
#define MAX_CLAIM 32

/* A claim is at most this share of what is left, so that processes end together. */
#define CLAIM_DIVISOR 32

/*
 * Reading in no order numbers the granules of all inputs in one sequence of
 * units.  One more unit follows, for the row-form rows.
 */
typedef struct Position
{
	int input;
	uint64 first_unit; /* of that input */
	uint64 unit;
	uint64 claimed_until;
	uint64 nunits;
	int64 candidates; /* granules that the sort key leaves */
	bool in_row_form;
	MtRowId next_row;
	bool finished;
} Position;

struct MtReader
{
	MtScan scan;
	Relation rel;
	Snapshot snapshot;
	MtReadOptions options;
	bool owns_snapshot;
	bool opened;
	bool started;

	MemoryContext pass_context;
	MtArena *arena;
	MtOrderedRead *ordered; /* NULL unless rows are compared by key */
	Position position;
	MtReadBatch batch;
};

bool mt_final_enabled = true;

void
mt_reader_init(void)
{
	DefineCustomBoolVariable(
		"mergetree.final",
		"Shows one row for each sort key of a replacing or summing table.",
		"If off, queries see the rows that merges have not yet combined.",
		&mt_final_enabled, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}

static MtReader *
make_reader(Relation rel, const MtReadOptions *options)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree reader", ALLOCSET_DEFAULT_SIZES);
	MtReader *reader = MemoryContextAllocZero(context, sizeof(MtReader));

	reader->scan.context = context;
	reader->rel = rel;
	if (options != NULL)
		reader->options = *options;
	reader->scan.may_narrow =
		reader->options.condition != NULL && !reader->options.same_batches;
	if (reader->options.versions == MT_VERSIONS_DEFAULT)
		reader->options.versions =
			mt_final_enabled ? MT_VERSIONS_FINAL : MT_VERSIONS_ALL;
	return reader;
}

MtReader *
mt_reader_begin(Relation rel, Snapshot snapshot, const MtReadOptions *options)
{
	MtReader *reader = make_reader(rel, options);

	reader->snapshot = snapshot;
	return reader;
}

MtReader *
mt_reader_begin_parts(Relation rel, const struct MtSnapshot *parts,
					  const MtReadOptions *options)
{
	MtReader *reader = make_reader(rel, options);

	reader->scan.snapshot = unconstify(MtSnapshot *, parts);
	return reader;
}

static void
open_reader(MtReader *reader)
{
	MtScan *scan = &reader->scan;
	const MtReadOptions *options = &reader->options;
	const MtSchema *schema = mt_schema_get(reader->rel);
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	bool has_engine = schema->options.engine != MT_ENGINE_PLAIN && schema->nkeys > 0;

	if (scan->snapshot == NULL)
	{
		scan->snapshot = mt_snapshot_take(reader->rel, reader->snapshot);
		mt_manifest_check_snapshot(reader->rel, reader->snapshot);
		reader->owns_snapshot = true;
	}
	scan->schema = schema;
	scan->condition = options->condition;
	scan->versions = has_engine ? options->versions : MT_VERSIONS_ALL;
	scan->in_order = options->order != MT_READ_UNORDERED;
	scan->backward = options->order == MT_READ_BACKWARD;
	if (mt_scan_combines_rows(scan) || (scan->in_order && schema->nkeys > 0))
	{
		scan->order = mt_key_order_create(schema);
		if (!mt_scan_combines_rows(scan) && options->order_keys > 0)
			scan->order->nkeys = Min(options->order_keys, schema->nkeys);
		scan->memory = options->parts_fit ? SIZE_MAX : get_hash_memory_limit();
		scan->columns = options->columns;
		scan->scratch = mt_arena_create();
		scan->by_partition = !scan->in_order && schema->partition != NULL &&
							 mt_partition_follows_key(schema);
	}
	mt_scan_open_inputs(scan);
	if (scan->order != NULL)
		reader->ordered = mt_ordered_create(scan);
	else
		reader->arena = mt_arena_create();
	reader->pass_context =
		AllocSetContextCreate(scan->context, "mergetree pass", ALLOCSET_DEFAULT_SIZES);
	reader->opened = true;
	MemoryContextSwitchTo(caller);
}

static void
start_pass(MtReader *reader)
{
	MtScan *scan = &reader->scan;
	Position *position = &reader->position;
	MemoryContext caller = MemoryContextSwitchTo(reader->pass_context);

	*position = (Position){.candidates = mt_scan_search_inputs(scan)};
	for (int i = 0; i < scan->ninputs; i++)
		position->nunits += scan->inputs[i].ngranules;
	position->claimed_until = scan->shared == NULL ? position->nunits + 1 : 0;
	position->finished = reader->options.versions == MT_VERSIONS_SUPERSEDED &&
						 !mt_scan_combines_rows(scan);
	if (reader->ordered != NULL)
		mt_ordered_start(reader->ordered);
	reader->started = true;
	MemoryContextSwitchTo(caller);
}

/* Move to the first unit from the given one on that the sort key has left. */
static void
seek_unit(const MtScan *scan, Position *position, uint64 unit)
{
	for (; position->input < scan->ninputs; position->input++)
	{
		const MtScanInput *input = &scan->inputs[position->input];
		uint64 from = Max(unit, position->first_unit) - position->first_unit;
		int granule = from < (uint64) input->ngranules
						  ? mt_search_seek(&input->search, (int) from, false)
						  : -1;

		if (granule >= 0)
		{
			position->unit = position->first_unit + granule;
			return;
		}

		/* Its buffers serve the next part better. */
		if (input->was_read && scan->ninputs > MAX_CLAIM)
			mt_part_release_buffers(input->stored->part);
		position->first_unit += input->ngranules;
	}
	position->unit = Max(unit, position->nunits);
}

/* Units that one process skips are ruled out for all, so a claim can pass over them. */
static void
claim_units(const MtScan *scan, Position *position)
{
	uint64 unclaimed = pg_atomic_read_u64(&scan->shared->next_unit);

	do
	{
		seek_unit(scan, position, Max(unclaimed, position->unit));

		uint64 left = position->nunits - Min(position->unit, position->nunits);
		uint64 share = Min(left, (uint64) position->candidates) / CLAIM_DIVISOR;

		position->claimed_until = position->unit + Min(share + 1, MAX_CLAIM);
	} while (!pg_atomic_compare_exchange_u64(&scan->shared->next_unit, &unclaimed,
											 position->claimed_until));
}

static bool
next_unordered(MtReader *reader)
{
	MtScan *scan = &reader->scan;
	Position *position = &reader->position;

	while (!position->in_row_form)
	{
		seek_unit(scan, position, position->unit);
		if (position->unit >= position->claimed_until)
			claim_units(scan, position);
		if (position->unit > position->nunits)
			return false;
		position->in_row_form = position->unit == position->nunits;
		mt_arena_reset(reader->arena);
		if (!position->in_row_form &&
			mt_input_read(scan, &scan->inputs[position->input],
						  (int) (position->unit++ - position->first_unit), true,
						  reader->arena, &reader->batch))
			return true;
	}
	mt_arena_reset(reader->arena);
	reader->batch = (MtReadBatch){
		.rows = mt_scan_read_row_form(scan, &position->next_row, reader->arena),
		.part = -1};
	return reader->batch.rows != NULL;
}

const MtReadBatch *
mt_reader_next(MtReader *reader)
{
	if (unlikely(!reader->opened))
		open_reader(reader);
	if (unlikely(!reader->started))
		start_pass(reader);
	if (!reader->position.finished)
		reader->position.finished =
			reader->ordered != NULL ? !mt_ordered_next(reader->ordered, &reader->batch)
									: !next_unordered(reader);
	return reader->position.finished ? NULL : &reader->batch;
}

void
mt_reader_survey(MtReader *reader)
{
	open_reader(reader);
	start_pass(reader);
	mt_scan_survey(&reader->scan);
}

void
mt_reader_rescan(MtReader *reader)
{
	if (reader->started)
		MemoryContextReset(reader->pass_context);
	reader->started = false;

	/* Sorted rows must serve any condition from now on. */
	if (reader->ordered != NULL && reader->scan.candidates != NULL)
		reader->opened = reader->scan.may_narrow = false;
}

void
mt_reader_end(MtReader *reader)
{
	if (reader->owns_snapshot)
		mt_snapshot_release(reader->scan.snapshot);
	MemoryContextDelete(reader->scan.context);
}

void
mt_reader_shared_init(MtReaderShared *shared)
{
	for (int c = 0; c < MT_READ_COUNTERS; c++)
		pg_atomic_init_u64(&shared->counters[c], 0);
	mt_reader_shared_reinit(shared);
}

void
mt_reader_shared_reinit(MtReaderShared *shared)
{
	pg_atomic_init_u64(&shared->next_unit, 0);
	pg_atomic_init_u32(&shared->searched, 0);
	for (int word = 0; word < MT_SHARED_PART_WORDS; word++)
		pg_atomic_init_u64(&shared->parts_read[word], 0);
}

void
mt_reader_attach(MtReader *reader, MtReaderShared *shared)
{
	reader->scan.shared = shared;
}

void
mt_reader_detach(MtReader *reader)
{
	if (reader->scan.shared == NULL)
		return;
	for (int c = 0; c < MT_READ_COUNTERS; c++)
		reader->scan.counters[c] = mt_reader_counter(reader, c);
	reader->scan.shared = NULL;
	reader->position.finished = true;
}

uint64
mt_reader_counter(const MtReader *reader, MtReadCounter counter)
{
	MtReaderShared *shared = reader->scan.shared;

	return reader->scan.counters[counter] +
		   (shared != NULL ? pg_atomic_read_u64(&shared->counters[counter]) : 0);
}

bool
mt_reader_summary(MtReader *reader, int column, MtBatchSummary *summary)
{
	const MtSchema *schema = reader->scan.schema;

	if (column >= schema->ncolumns)
		return false;
	if (reader->batch.part < 0)
		return mt_live_summary(reader->batch.rows, column,
							   &schema->columns[column].type, summary);

	const MtColumnStats *stats =
		mt_part_stats(reader->scan.snapshot->parts[reader->batch.part].part, column);

	if (stats == NULL)
		return false;

	int granule = reader->batch.granule;
	uint8 flags = stats->flags[granule];

	*summary = (MtBatchSummary){.nnulls = (int) stats->null_counts[granule],
								.has_bounds = (flags & MT_STATS_HAS_MIN) &&
											  (flags & MT_STATS_HAS_MAX),
								.has_sum = (flags & MT_STATS_HAS_SUM) != 0};
	if (summary->has_bounds)
	{
		summary->min = stats->mins[granule];
		summary->max = stats->maxes[granule];
	}
	if (summary->has_sum)
	{
		summary->sum = stats->sums[granule];
		summary->scale = stats->sum_scales != NULL ? stats->sum_scales[granule] : 0;
	}
	return true;
}
