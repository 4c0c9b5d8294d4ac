/*
 * ordered.c
 *		Sweep the granules of each layer in key order.
 *
 * "First", "last", "before" and "after" follow the direction of the scan.
 */
#include "compat.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"

#include "part/writer.h"
#include "table/read/engine.h"
#include "table/read/layers.h"
#include "table/read/ordered.h"
#include "table/read/slices.h"

/* When this many held granules have one key and no other, they become one row. */
#define MAX_GRANULES_OF_KEY 16

/* Keys are looked up, not merged, in a granule that has this many rows for each. */
#define FEW_HELD_ROWS 32

/* A round has a cost for each held granule, so with many it waits for more rows. */
#define HELD_PER_NEW_GRANULE 24

/* Merged rows go out a granule's worth at a time, to bound a wide table's memory. */
#define MIN_BATCH_ROWS 1024

/* An input's granules in the current layer that are still unread. */
typedef struct Cursor
{
	MtScanInput *input;
	const MtKeyColumn *marks;
	int granule; /* the next */
	int begin;
	int end;
	struct Remainder *remainder; /* made on first use */
} Cursor;

/* The slices of a granule that are still to come.  They wait in the queue as one more.
 */
typedef struct Remainder
{
	Cursor cursor; /* has no input; both marks are the last key of the slice before */
	MtSlices slices;
	MtQualSet proven;
	MtArena *arena; /* for the marks */
} Remainder;

/* A granule that was read, with those of its rows that no round has taken. */
typedef struct Held
{
	MtSortedRun rest;
	MtQualSet proven;
	MtArena *arena;
	int weight; /* see mt_whole_weight; 0 for a slice */
} Held;

struct MtOrderedRead
{
	MtScan *scan;
	MtEngineState *engine; /* NULL if rows are not combined */
	MtRunMerger *merger;
	MtCondition *key_finder; /* made on first use */
	MtLayers *layers;
	MtLayer layer;

	Cursor *cursors;
	binaryheap *queue; /* of cursors, by their next key */

	/* Past nheld, up to capacity, entries only keep an arena for reuse. */
	Held *held;
	int nheld;
	int capacity;
	MtHoldLimits limits; /* of the layer */
	int64 weight;		 /* of all that are held */
	int newly_held;		 /* since the last round was tried */
	int long_key; /* the held granules of one key at which they are next combined */

	MtArena *round_arena;
	MtOutput round;
	MtQualSet round_proven;
	int returned; /* rows of the round */

	MtArena *batch_arena;
};

static inline int
compare_stored(const MtOrderedRead *read, MtKeyRef a, MtKeyRef b)
{
	return mt_key_compare(read->scan->order, a.keys, a.row, b.keys, b.row);
}

static inline int
compare_keys(const MtOrderedRead *read, MtKeyRef a, MtKeyRef b)
{
	return read->scan->backward ? compare_stored(read, b, a)
								: compare_stored(read, a, b);
}

/* Whether a row may be returned while a row with the other key is still to come. */
static inline bool
may_precede(const MtOrderedRead *read, MtKeyRef row, MtKeyRef other)
{
	return other.keys == NULL ||
		   compare_keys(read, row, other) < (int) (read->engine == NULL);
}

static inline MtKeyRef
first_key(const MtOrderedRead *read, const Cursor *cursor)
{
	return (MtKeyRef){cursor->marks, 2 * cursor->granule + read->scan->backward};
}

static inline MtKeyRef
last_key(const MtOrderedRead *read, const Cursor *cursor)
{
	return (MtKeyRef){cursor->marks, 2 * cursor->granule + !read->scan->backward};
}

static inline MtKeyRef
first_held_key(const MtOrderedRead *read, const MtSortedRun *rest)
{
	return (MtKeyRef){rest->keys, read->scan->backward ? rest->end - 1 : rest->begin};
}

static inline Cursor *
next_cursor(const MtOrderedRead *read)
{
	return (Cursor *) DatumGetPointer(binaryheap_first(read->queue));
}

static MtKeyRef
first_unread_key(const MtOrderedRead *read)
{
	return binaryheap_empty(read->queue) ? (MtKeyRef){0}
										 : first_key(read, next_cursor(read));
}

/* The heap's top is its largest.  Of equal starts, the earlier end goes first. */
static int
compare_cursors(Datum a, Datum b, void *arg)
{
	const MtOrderedRead *read = arg;
	const Cursor *x = (const Cursor *) DatumGetPointer(a);
	const Cursor *y = (const Cursor *) DatumGetPointer(b);
	int result = compare_keys(read, first_key(read, y), first_key(read, x));

	return result != 0 ? result
					   : compare_keys(read, last_key(read, y), last_key(read, x));
}

MtOrderedRead *
mt_ordered_create(MtScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	MtOrderedRead *read = palloc0(sizeof(MtOrderedRead));

	read->scan = scan;
	if (mt_scan_combines_rows(scan))
		read->engine = mt_engine_create(scan->schema, scan->versions);
	read->merger = mt_run_merger_create(scan->order);
	read->cursors = palloc0(sizeof(Cursor) * scan->ninputs);
	read->queue = binaryheap_allocate(2 * scan->ninputs, compare_cursors, read);
	read->capacity = 4;
	read->held = palloc0(sizeof(Held) * read->capacity);
	read->round_arena = mt_arena_create();
	read->batch_arena = mt_arena_create();
	MemoryContextSwitchTo(caller);
	return read;
}

void
mt_ordered_start(MtOrderedRead *read)
{
	read->layers = mt_layers_create(read->scan);
	binaryheap_reset(read->queue);
	read->nheld = read->newly_held = 0;
	read->weight = 0;
	read->long_key = MAX_GRANULES_OF_KEY;
	read->returned = read->round.nrows = 0;
}

/* The first of the rows that is stored after a key or, unless past, at it. */
static int
find_row(const MtOrderedRead *read, const MtKeyColumn *keys, int low, int high,
		 MtKeyRef key, bool past)
{
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare_stored(read, (MtKeyRef){keys, middle}, key) < (int) past)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Narrow sorted rows to those inside the layer. */
static void
clip_to_layer(const MtOrderedRead *read, const MtKeyColumn *keys, int *begin, int *end)
{
	if (read->layer.lower.keys != NULL)
		*begin = find_row(read, keys, *begin, *end, read->layer.lower, false);
	if (read->layer.upper.keys != NULL)
		*end = find_row(read, keys, *begin, *end, read->layer.upper, false);
}

static bool
seek_cursor(const MtOrderedRead *read, Cursor *cursor, int granule)
{
	cursor->granule =
		mt_search_seek(&cursor->input->search, granule, read->scan->backward);
	return cursor->granule >= cursor->begin && cursor->granule < cursor->end;
}

static bool
start_layer(MtOrderedRead *read)
{
	if (!mt_layers_next(read->layers, &read->layer))
		return false;
	read->limits = mt_hold_limits(read->scan, read->layer.inputs, read->layer.ninputs);
	for (int s = 0; s < read->layer.ninputs; s++)
	{
		MtScanInput *input = read->layer.inputs[s];
		Cursor *cursor = &read->cursors[s];

		if (input->search.nruns == 0)
			continue;

		const MtKeyColumn *marks = mt_input_marks(read->scan, input);
		int begin = 0;
		int end = 2 * input->ngranules;

		clip_to_layer(read, marks, &begin, &end);
		*cursor =
			(Cursor){input, marks, 0, begin / 2, (end + 1) / 2, cursor->remainder};
		if (cursor->remainder != NULL)
			cursor->remainder->slices.remaining = 0;
		if (seek_cursor(read, cursor,
						read->scan->backward ? cursor->end - 1 : cursor->begin))
			binaryheap_add(read->queue, PointerGetDatum(cursor));
	}
	return true;
}

/* The cursor as it stood at the granule that comes next. */
static Cursor
take_granule(MtOrderedRead *read)
{
	Cursor *cursor = next_cursor(read);
	Cursor taken = *cursor;

	if (seek_cursor(read, cursor, cursor->granule + (read->scan->backward ? -1 : 1)))
		binaryheap_replace_first(read->queue, PointerGetDatum(cursor));
	else
		binaryheap_remove_first(read->queue);
	return taken;
}

/* Whether only held rows can share the granule's keys, or lie among them. */
static bool
is_clear_of_unread(const MtOrderedRead *read, const Cursor *at)
{
	const MtLayer *layer = &read->layer;
	MtKeyRef lowest = {at->marks, 2 * at->granule};
	MtKeyRef highest = {at->marks, 2 * at->granule + 1};

	return (read->engine == NULL || at->input->unique_keys) &&
		   may_precede(read, last_key(read, at), first_unread_key(read)) &&
		   (layer->lower.keys == NULL ||
			compare_stored(read, lowest, layer->lower) >= 0) &&
		   (layer->upper.keys == NULL ||
			compare_stored(read, highest, layer->upper) < 0);
}

static bool
is_clear_of_held(const MtOrderedRead *read, const Cursor *at)
{
	for (int h = 0; h < read->nheld; h++)
		if (!may_precede(read, last_key(read, at),
						 first_held_key(read, &read->held[h].rest)))
			return false;
	return true;
}

/* Finish a batch of rows that need no merging.  False if none of them is wanted. */
static bool
pass_through(const MtOrderedRead *read, MtReadBatch *result)
{
	const MtBatch *stored = result->rows;

	if (read->engine != NULL &&
		(result->rows = mt_engine_hide_deleted(read->engine, result->rows)) == NULL)
		return false;
	if (read->scan->backward)
		result->rows = mt_batch_reversed(result->rows);
	if (result->rows != stored)
		result->part = -1;
	return true;
}

static Held *
spare_slot(MtOrderedRead *read, int weight)
{
	MemoryContext caller = MemoryContextSwitchTo(read->scan->context);

	if (read->nheld == MT_MAX_RUNS)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("too many granules share one value of the sort key"),
						errdetail("The limit is %d.", MT_MAX_RUNS)));
	if (read->nheld == read->capacity)
	{
		read->held = repalloc(read->held, sizeof(Held) * 2 * read->capacity);
		memset(read->held + read->capacity, 0, sizeof(Held) * read->capacity);
		read->capacity *= 2;
	}

	Held *slot = &read->held[read->nheld];

	/* An arena keeps its memory, which is far more than a slice needs. */
	if (slot->weight > 0 && weight == 0)
	{
		mt_arena_destroy(slot->arena);
		slot->arena = NULL;
	}
	if (slot->arena == NULL)
		slot->arena = mt_arena_create_tight();
	mt_arena_reset(slot->arena);
	slot->weight = weight;
	MemoryContextSwitchTo(caller);
	return slot;
}

static void
hold(MtOrderedRead *read, Held *slot, MtBatch *rows, MtQualSet proven)
{
	slot->proven = proven;
	slot->rest =
		(MtSortedRun){rows, mt_key_columns(read->scan->order, rows), 0, rows->nrows};
	clip_to_layer(read, slot->rest.keys, &slot->rest.begin, &slot->rest.end);
	read->newly_held++;
	if (slot->rest.begin == slot->rest.end)
		return;
	read->nheld++;
	read->weight += slot->weight;
}

static void
hold_slice(MtOrderedRead *read, Remainder *remainder)
{
	const MtScan *scan = read->scan;
	Held *slot = spare_slot(read, 0);
	MtBatch *slice =
		mt_slices_take(&remainder->slices, read->limits.slice_rows, slot->arena);

	hold(read, slot, slice, remainder->proven);
	if (remainder->slices.remaining == 0)
		return;
	mt_arena_reset(remainder->arena);
	remainder->cursor.marks =
		mt_marks_of_row(scan->order, slot->rest.keys,
						scan->backward ? 0 : slice->nrows - 1, remainder->arena);
	binaryheap_add(read->queue, PointerGetDatum(&remainder->cursor));
}

/* If the next granule of a cursor is to be held in slices, where those would wait. */
static Remainder *
remainder_for(const MtOrderedRead *read, Cursor *cursor)
{
	if (cursor->input->sorter != NULL ||
		read->weight + mt_whole_weight(cursor->input) <= read->limits.weight)
		return NULL;
	if (cursor->remainder == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(read->scan->context);

		cursor->remainder = palloc0(sizeof(Remainder));
		cursor->remainder->arena = mt_arena_create_tight();
		MemoryContextSwitchTo(caller);
	}
	return cursor->remainder->slices.remaining == 0 ? cursor->remainder : NULL;
}

static void
start_slices(MtOrderedRead *read, Remainder *remainder, const Cursor *at, MtBatch *rows,
			 MtQualSet proven)
{
	int begin = 0;
	int end = rows->nrows;

	if (read->layer.lower.keys != NULL || read->layer.upper.keys != NULL)
		clip_to_layer(read, mt_key_columns(read->scan->order, rows), &begin, &end);
	mt_slices_begin(&remainder->slices, read->scan, at->input->stored, at->granule,
					rows, begin, end);
	remainder->proven = proven;
	if (begin < end)
		hold_slice(read, remainder);
}

/* The held keys up to one, as tuples; NULL if there are too many, or one has a NULL. */
static const Datum *
list_held_keys(const MtOrderedRead *read, MtKeyRef last, int most, int *count)
{
	MtArena *arena = read->batch_arena;
	MtSortedRun *runs = mt_arena_array(arena, MtSortedRun, read->nheld);
	int nkeys = read->scan->order->nkeys;
	int nruns = 0;

	*count = 0;
	for (int h = 0; h < read->nheld && *count <= most; h++)
	{
		MtSortedRun run = read->held[h].rest;

		run.end = find_row(read, run.keys, run.begin, run.end, last, true);
		*count += run.end - run.begin;
		if (run.begin < run.end)
			runs[nruns++] = run;
	}
	if (*count > most)
		return NULL;

	const MtRowRef *refs = mt_merge_runs(read->merger, runs, nruns, false, arena).refs;
	Datum *tuples = mt_arena_array(arena, Datum, *count * nkeys);

	for (int i = 0; i < *count; i++)
		for (int k = 0; k < nkeys; k++)
		{
			const MtKeyColumn *column = &runs[MT_REF_RUN(refs[i])].keys[k];

			if (column->nulls != NULL && column->nulls[MT_REF_ROW(refs[i])])
				return NULL;
			tuples[i * nkeys + k] = column->values[MT_REF_ROW(refs[i])];
		}
	return tuples;
}

/* The rows of a granule, met by some held rows, that may share a key with them. */
static int
find_contested(MtOrderedRead *read, const Cursor *at, MtBatch *batch,
			   const MtRow **rows)
{
	int count;
	const Datum *keys =
		list_held_keys(read, last_key(read, at), batch->nrows / FEW_HELD_ROWS, &count);

	*rows = NULL;
	if (keys == NULL)
		return batch->nrows;
	if (read->key_finder == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(read->scan->context);

		read->key_finder = mt_condition_create(read->scan->snapshot->rel, NIL, 0, NULL);
		MemoryContextSwitchTo(caller);
	}
	return mt_find_keys(read->key_finder, keys, count, batch, rows);
}

/* Read the next granule.  True if some of its rows go out at once; others are held. */
static bool
read_granule(MtOrderedRead *read, MtReadBatch *result)
{
	MtScan *scan = read->scan;
	Remainder *remainder = remainder_for(read, next_cursor(read));
	Cursor at = take_granule(read);
	bool clear = is_clear_of_unread(read, &at);
	bool wants_lone_rows = scan->versions != MT_VERSIONS_SUPERSEDED;

	if (clear && is_clear_of_held(read, &at))
		return wants_lone_rows &&
			   mt_input_read(scan, at.input, at.granule, true, read->batch_arena,
							 result) &&
			   pass_through(read, result);

	Held *slot = remainder == NULL ? spare_slot(read, mt_whole_weight(at.input)) : NULL;

	if (!mt_input_read(scan, at.input, at.granule, false,
					   slot != NULL ? slot->arena : read->batch_arena, result))
		return false;

	MtBatch *batch = result->rows;
	const MtRow *contested = NULL;
	int count = clear && !scan->in_order ? find_contested(read, &at, batch, &contested)
										 : batch->nrows;

	if (count > 0 && slot != NULL)
		hold(read, slot, mt_batch_select(batch, contested, count), result->proven);
	else if (count > 0)
		start_slices(read, remainder, &at, mt_batch_select(batch, contested, count),
					 result->proven);
	if (count == batch->nrows || !wants_lone_rows ||
		mt_search_granule(&at.input->search, at.granule, true, &result->proven) !=
			MT_SKIP_NOT)
		return false;
	if (count > 0)
	{
		result->rows = mt_batch_without(batch, contested, count);
		result->part = -1;
	}
	return pass_through(read, result);
}

static void
release_used_up(MtOrderedRead *read)
{
	int kept = 0;

	read->weight = 0;
	for (int h = 0; h < read->nheld; h++)
		if (read->held[h].rest.begin < read->held[h].rest.end)
		{
			Held held = read->held[h];

			read->held[h] = read->held[kept];
			read->held[kept++] = held;
			read->weight += held.weight;
		}
	read->nheld = kept;
}

/* Take from a held granule the rows before a key.  There must be at least one. */
static MtSortedRun
take_rows(const MtOrderedRead *read, MtSortedRun *rest, MtKeyRef bound,
		  bool takes_equal)
{
	bool backward = read->scan->backward;

	MtSortedRun run = *rest;
	int cut = backward ? rest->begin : rest->end;

	if (bound.keys != NULL)
		cut = find_row(read, rest->keys, rest->begin, rest->end, bound,
					   takes_equal != backward);
	if (backward)
		run.begin = rest->end = cut;
	else
		run.end = rest->begin = cut;
	return run;
}

/* Merge the held rows before a key.  False if there is none. */
static bool
merge_held(MtOrderedRead *read, MtKeyRef bound, bool takes_equal)
{
	MtArena *arena = read->round_arena;
	int nruns = 0;

	mt_arena_reset(arena);

	MtSortedRun *runs = mt_arena_array(arena, MtSortedRun, read->nheld);

	read->round_proven = ~(MtQualSet) 0;
	for (int h = 0; h < read->nheld; h++)
	{
		Held *held = &read->held[h];

		if (bound.keys != NULL && compare_keys(read, first_held_key(read, &held->rest),
											   bound) >= (int) takes_equal)
			continue;
		runs[nruns++] = take_rows(read, &held->rest, bound, takes_equal);
		read->round_proven &= held->proven;
	}
	if (nruns == 0)
		return false;

	MtInterleaving merged =
		mt_merge_runs(read->merger, runs, nruns, read->engine != NULL, arena);

	read->round = read->engine != NULL ? mt_engine_combine(read->engine, merged, arena)
									   : (MtOutput){merged, merged.nrows, merged.refs};
	if (read->scan->backward)
		mt_output_reverse(&read->round);
	read->returned = 0;
	return true;
}

static MtBatch *
take_from_round(MtOrderedRead *read)
{
	const MtOutput *round = &read->round;
	int first = read->returned;
	int nrows = Min(round->nrows - first,
					Max(mt_part_granule_rows(read->scan->schema), MIN_BATCH_ROWS));
	MtBatch *batch = mt_runs_batch(round->input.runs, round->input.nruns,
								   round->refs + first, nrows, read->batch_arena);

	read->returned += nrows;
	if (round->groups == NULL)
		return batch;
	return mt_summed_batch(read->scan->schema, batch, &round->input,
						   round->groups + first, read->batch_arena);
}

/* Keep memory bounded while one key's rows go on, by combining those read so far. */
static void
shorten_long_key(MtOrderedRead *read, MtKeyRef key)
{
	const MtSchema *schema = read->scan->schema;
	int granules = 0;

	if (read->nheld < read->long_key || read->scan->versions == MT_VERSIONS_SUPERSEDED)
		return;
	for (int h = 0; h < read->nheld; h++)
	{
		const MtSortedRun *rest = &read->held[h].rest;
		MtKeyRef last = {rest->keys,
						 read->scan->backward ? rest->begin : rest->end - 1};

		granules += compare_keys(read, last, key) == 0;
	}
	if (granules < read->long_key)
		return;

	Size size = sizeof(Held) * read->nheld;
	Held *before = memcpy(mt_arena_alloc(read->batch_arena, size), read->held, size);

	(void) merge_held(read, key, true);

	/* The rest of the key's rows may bring a sum back into range. */
	if (read->round.nrows > 1 ||
		(read->round.groups != NULL &&
		 mt_find_overflows(schema, &read->round, read->batch_arena) != NULL))
	{
		memcpy(read->held, before, size);
		read->round.nrows = 0;
		read->long_key *= 2;
		return;
	}

	Held *held = spare_slot(read, 0);
	MtBatch *row = mt_copy_first_row(schema, take_from_round(read), held->arena);

	hold(read, held, row, read->round_proven);
	release_used_up(read);
	read->long_key = MAX_GRANULES_OF_KEY;
}

/* False if no held row can go yet. */
static bool
start_round(MtOrderedRead *read)
{
	MtKeyRef bound = first_unread_key(read);

	if (read->newly_held == 0)
		release_used_up(read);
	if (read->nheld == 0 ||
		(bound.keys != NULL && read->newly_held < read->nheld / HELD_PER_NEW_GRANULE))
		return false;
	read->newly_held = 0;

	if (merge_held(read, bound, read->engine == NULL))
		return true;
	if (read->engine != NULL)
		shorten_long_key(read, bound);
	return false;
}

static bool
continue_round(MtOrderedRead *read, MtReadBatch *result)
{
	*result = (MtReadBatch){.proven = read->round_proven, .part = -1};
	if (read->round.survivors != NULL)
		result->survivors = read->round.survivors + read->returned;
	result->rows = take_from_round(read);
	if (read->engine == NULL)
		return true;
	result->rows = mt_engine_hide_deleted(read->engine, result->rows);

	/* A hint that came after these rows were held may have skipped their rivals. */
	if (result->rows != NULL && mt_condition_hinted_late(read->scan->condition))
		result->rows =
			mt_drop_unwanted_keys(read->scan->condition, result->rows, &result->proven);
	return result->rows != NULL;
}

bool
mt_ordered_next(MtOrderedRead *read, MtReadBatch *result)
{
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		mt_arena_reset(read->batch_arena);
		if (read->returned < read->round.nrows)
		{
			if (continue_round(read, result))
				return true;
		}
		else if (start_round(read))
			continue;
		else if (binaryheap_empty(read->queue))
		{
			if (!start_layer(read))
				return false;
		}
		else if (next_cursor(read)->input == NULL)
			hold_slice(read, (Remainder *) DatumGetPointer(
								 binaryheap_remove_first(read->queue)));
		else if (read_granule(read, result))
			return true;
	}
}
