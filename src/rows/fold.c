/*
 * fold.c
 *		Read the row-form rows that are not yet folded, and plan their fold.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "rows/fold.h"
#include "rows/items.h"
#include "schema/schema.h"

/* A batch of wide rows ends early. */
#define BATCH_BYTES ((Size) 2 * 1024 * 1024)

bool
mt_fold_covers(const MtFoldMark *mark, MtRowId id)
{
	if (id >= mark->tail)
		return false;
	for (uint64 i = 0; i < mark->nranges; i++)
		if (id >= mark->ranges[i].first && id <= mark->ranges[i].last)
			return false;
	return true;
}

/* The ids that a mark leaves out: its ranges in order, then the tail. */
static MtIdRange
open_range(const MtFoldMark *mark, uint64 i)
{
	return i < mark->nranges ? mark->ranges[i] : (MtIdRange){mark->tail, PG_UINT64_MAX};
}

static bool
visit_unfolded(Relation rel, const MtFoldMark *mark, MtRowId from,
			   MtItemVisitor visitor, void *arg)
{
	for (uint64 i = 0; i <= mark->nranges; i++)
	{
		MtIdRange range = open_range(mark, i);

		if (range.last >= from &&
			!mt_items_visit(rel, MT_TREE_ROWS, Max(range.first, from), range.last,
							visitor, arg))
			return false;
	}
	return true;
}

/*
 * Planning
 */

typedef struct Plan
{
	Relation rel;
	Snapshot snapshot;
	const MtFoldMark *mark;
	int nruns; /* of ids that must stay unfolded */
	MtIdRange runs[MT_FOLD_RANGES + 2];
} Plan;

/* Whether a range that the old mark left out holds all ids from first to last. */
static bool
is_open(const MtFoldMark *mark, MtRowId first, MtRowId last)
{
	for (uint64 i = 0; i <= mark->nranges; i++)
		if (open_range(mark, i).first <= first && last <= open_range(mark, i).last)
			return true;
	return false;
}

/*
 * Make room by joining the two nearest runs, and so leaving the rows between them
 * for a later fold.  What is folded must stay so; some pair always allows that,
 * because there are more runs than the old mark has ranges.
 */
static void
join_nearest_runs(Plan *plan)
{
	MtIdRange *runs = plan->runs;
	int best = -1;

	for (int i = 0; i + 1 < plan->nruns; i++)
		if (is_open(plan->mark, runs[i].last, runs[i + 1].first) &&
			(best < 0 ||
			 runs[i + 1].first - runs[i].last < runs[best + 1].first - runs[best].last))
			best = i;
	if (best < 0)
		mt_item_damaged(plan->rel, "fold mark");
	runs[best].last = runs[best + 1].last;
	plan->nruns--;
	memmove(&runs[best + 1], &runs[best + 2], (plan->nruns - best - 1) * sizeof(*runs));
}

static void
keep_open(Plan *plan, MtRowId first, MtRowId last)
{
	/* A reservation comes after the rows that are stored inside it. */
	while (plan->nruns > 0 && plan->runs[plan->nruns - 1].last + 1 >= first)
	{
		plan->nruns--;
		first = Min(first, plan->runs[plan->nruns].first);
	}
	plan->runs[plan->nruns++] = (MtIdRange){first, last};
	if (plan->nruns > MT_FOLD_RANGES + 1)
		join_nearest_runs(plan);
}

typedef struct PlanWalk
{
	Plan plan;
	MtRowId last_id;
	const MtFoldMark *next;
	uint64 nrows;
} PlanWalk;

static bool
plan_item(void *arg, uint64 key, const void *payload, Size size)
{
	PlanWalk *walk = arg;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(walk->plan.rel, key, payload, size, &first);

	if (key > walk->last_id)
		return false;

	/* A running statement of this transaction may yet fill its reservation. */
	if (mt_stamp_unfinished(header.inserted, walk->plan.snapshot) ||
		(header.kind == MT_ROW_RESERVED &&
		 TransactionIdIsCurrentTransactionId(header.inserted.xid)))
		keep_open(&walk->plan, first, key);
	return true;
}

static bool
count_covered(void *arg, uint64 key, const void *payload, Size size)
{
	PlanWalk *walk = arg;

	walk->nrows += mt_fold_covers(walk->next, key);
	return key < walk->next->tail;
}

MtFoldMark
mt_fold_plan(Relation rel, Snapshot snapshot, const MtFoldMark *mark, uint64 *nrows)
{
	MtFoldMark next = {.deletions_from =
						   Max(mark->deletions_from, mt_xid_widen(snapshot->xmin))};
	PlanWalk walk = {
		.plan = {rel, snapshot, mark}, .last_id = mt_rows_last_id(rel), .next = &next};

	visit_unfolded(rel, mark, 0, plan_item, &walk);
	keep_open(&walk.plan, Max(walk.last_id + 1, mark->tail), PG_UINT64_MAX);
	next.nranges = walk.plan.nruns - 1;
	next.tail = walk.plan.runs[next.nranges].first;
	memcpy(next.ranges, walk.plan.runs, next.nranges * sizeof(MtIdRange));
	if (nrows != NULL)
	{
		visit_unfolded(rel, mark, 0, count_covered, &walk);
		*nrows = walk.nrows;
	}
	return next;
}

/*
 * Measuring
 */

typedef struct Measure
{
	Relation rel;
	Snapshot snapshot;
	TransactionId last_xid;
	MtUnfolded totals;
} Measure;

static bool
measure_item(void *arg, uint64 key, const void *payload, Size size)
{
	Measure *measure = arg;
	const MtSizedItem *item = payload;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(measure->rel, key, payload, size, &first);

	if (!mt_stamp_visible(header.inserted, measure->snapshot))
		return true;
	if (header.kind == MT_ROW_RESERVED)
	{
		measure->totals.reservations++;
		return true;
	}
	measure->totals.rows++;
	measure->totals.bytes += item->row.form == MT_FORM_OVERFLOW ? item->size : size;
	measure->totals.transactions += header.inserted.xid != measure->last_xid;
	measure->last_xid = header.inserted.xid;
	return true;
}

static void
measure_deletions(void *arg, MtStamp stamp, const MtRowId *ids, int nids)
{
	Measure *measure = arg;

	if (mt_stamp_visible(stamp, measure->snapshot))
		measure->totals.deletions += nids;
}

MtUnfolded
mt_fold_measure(Relation rel, Snapshot snapshot, const MtFoldMark *mark)
{
	Measure measure = {rel, snapshot};

	visit_unfolded(rel, mark, 0, measure_item, &measure);
	mt_deletions_visit(rel, mark->deletions_from, measure_deletions, &measure);
	return measure.totals;
}

/*
 * Reading
 */

typedef struct RowBatch
{
	MtBatch batch;
	const MtSchema *schema;
	HeapTuple *tuples;
	int64 *ids;
	int64 *xids;

	/* The tuples deformed, column after column, once any column is wanted. */
	Datum *values;
	bool *nulls;
} RowBatch;

typedef struct Gather
{
	Relation rel;
	Snapshot snapshot;
	const MtFoldMark *next;
	MtArena *arena;
	RowBatch *rows; /* NULL until there is a row */
	int nrows;
	int cursor; /* the first row not below the last patch seen */
	Size bytes;
	MtRowId last_id;
} Gather;

static bool
gather_row(void *arg, uint64 key, const void *payload, Size size)
{
	Gather *gather = arg;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(gather->rel, key, payload, size, &first);

	if (gather->next != NULL && !mt_fold_covers(gather->next, key))
		return true;
	if (!mt_stamp_visible(header.inserted, gather->snapshot))
	{
		mt_note_unseen_write(gather->rel, header.inserted.xid, gather->snapshot);
		return true;
	}
	if (header.kind != MT_ROW_STORED)
		return true;

	if (gather->rows == NULL)
	{
		gather->rows = mt_arena_alloc0(gather->arena, sizeof(RowBatch));
		gather->rows->tuples = mt_arena_array(gather->arena, HeapTuple, MT_BATCH_ROWS);
		gather->rows->ids = mt_arena_array(gather->arena, int64, MT_BATCH_ROWS);
		gather->rows->xids = mt_arena_array(gather->arena, int64, MT_BATCH_ROWS);
	}

	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(gather->arena));
	HeapTuple tuple = mt_row_item_tuple(gather->rel, key, payload, size);

	MemoryContextSwitchTo(caller);
	gather->rows->tuples[gather->nrows] = tuple;
	gather->rows->ids[gather->nrows] = (int64) key;
	gather->rows->xids[gather->nrows] = header.inserted.xid;
	gather->nrows++;
	gather->bytes += tuple->t_len;
	gather->last_id = key;
	return gather->nrows < MT_BATCH_ROWS && gather->bytes < BATCH_BYTES;
}

static void
drop_if_deleted(void *arg, MtRowId id, MtPatch patch)
{
	Gather *gather = arg;
	RowBatch *rows = gather->rows;

	while ((MtRowId) rows->ids[gather->cursor] < id)
		gather->cursor++;
	if ((MtRowId) rows->ids[gather->cursor] != id ||
		!mt_stamp_visible(patch.stamp, gather->snapshot))
		return;
	heap_freetuple(rows->tuples[gather->cursor]);
	rows->tuples[gather->cursor] = NULL;
}

/*
 * Patches answer here, not the deletion log: a row can stay in row form after a
 * fold has moved past its deletion.
 */
static void
drop_deleted_rows(Gather *gather)
{
	RowBatch *rows = gather->rows;
	int kept = 0;

	gather->cursor = 0;
	mt_patch_visit_endings(gather->rel, rows->ids[0], gather->last_id, drop_if_deleted,
						   gather);
	for (int i = 0; i < gather->nrows; i++)
	{
		rows->tuples[kept] = rows->tuples[i];
		rows->ids[kept] = rows->ids[i];
		rows->xids[kept] = rows->xids[i];
		kept += rows->tuples[i] != NULL;
	}
	gather->nrows = kept;
}

static void
deform_rows(RowBatch *rows)
{
	MtArena *arena = rows->batch.arena;
	Size nrows = rows->batch.nrows;
	int natts = rows->schema->ncolumns;
	Size ncells = nrows * natts;
	Datum *values = mt_arena_array(arena, Datum, natts);
	bool *nulls = mt_arena_array(arena, bool, natts);

	rows->values = mt_arena_array(arena, Datum, ncells);
	rows->nulls = mt_arena_array(arena, bool, ncells);
	for (Size i = 0; i < nrows; i++)
	{
		heap_deform_tuple(rows->tuples[i], rows->schema->desc, values, nulls);
		for (int column = 0; column < natts; column++)
		{
			rows->values[column * nrows + i] = values[column];
			rows->nulls[column * nrows + i] = nulls[column];
		}
	}
}

static const MtVector *
load_column(MtBatch *batch, int column, const MtRow *wanted, int nwanted)
{
	RowBatch *rows = (RowBatch *) batch;
	const MtColumn *description = &rows->schema->columns[column];
	Size offset = (Size) column * batch->nrows;

	if (!description->stored)
		return mt_vector_constant(batch->arena, &description->type, 0, true);
	if (rows->values == NULL)
		deform_rows(rows);

	const Datum *values = rows->values + offset;
	const bool *nulls = rows->nulls + offset;

	if (wanted != NULL)
	{
		Datum *some_values = mt_arena_array(batch->arena, Datum, nwanted);
		bool *some_nulls = mt_arena_array(batch->arena, bool, nwanted);

		for (int i = 0; i < nwanted; i++)
		{
			some_values[i] = values[wanted[i]];
			some_nulls[i] = nulls[wanted[i]];
		}
		values = some_values;
		nulls = some_nulls;
	}
	return mt_vector_from_datums(batch->arena, &description->type, values, nulls,
								 nwanted);
}

MtBatch *
mt_fold_read_rows(Relation rel, Snapshot snapshot, const MtFoldMark *mark,
				  const MtFoldMark *next, MtRowId *from, MtArena *arena)
{
	Gather gather = {rel, snapshot, next, arena};

	while (gather.nrows == 0)
	{
		if (*from == PG_UINT64_MAX)
			return NULL;
		gather.bytes = 0;
		*from = visit_unfolded(rel, mark, *from, gather_row, &gather)
					? PG_UINT64_MAX
					: gather.last_id + 1;
		if (gather.nrows > 0)
			drop_deleted_rows(&gather);
	}

	RowBatch *rows = gather.rows;

	rows->schema = mt_schema_get(rel);

	int natts = rows->schema->ncolumns;

	mt_batch_init(&rows->batch, arena, natts + 2, gather.nrows, load_column);
	rows->batch.columns[natts] =
		mt_vector_make(arena, MT_REP_INT, rows->ids, NULL, gather.nrows);
	rows->batch.columns[natts + 1] =
		mt_vector_make(arena, MT_REP_INT, rows->xids, NULL, gather.nrows);
	return &rows->batch;
}
