/*
 * sample.c
 *		Choose rows for ANALYZE and TABLESAMPLE.
 *
 * Both ask for pages, which a column store lacks.  ANALYZE gets a uniform sample
 * of the whole table when it asks for its first page; sorted rows would make any
 * sample of neighbours a poor one.  TABLESAMPLE chooses among row ids, so that
 * merges do not change a REPEATABLE sample.
 */
#include "compat.h"

#include <math.h>

#include "access/relscan.h"
#include "access/tsmapi.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_statistic_ext.h"
#include "commands/vacuum.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/maintenance.h"
#include "am/rewrite.h"
#include "am/sizes.h"
#include "am/slot.h"
#include "rows/idset.h"
#include "rows/rows.h"
#include "table/insert.h"
#include "table/reader.h"
#include "table/snapshot.h"

/* ANALYZE keeps 300 rows for each unit of the statistics target; offer a few more. */
#define ROWS_PER_TARGET 330

typedef struct Sampler
{
	TableScanDescData base;
	MemoryContext context;
	MtReader *reader;
	MtBatch *chosen; /* the rows being returned */
	int next_row;

	/* ANALYZE */
	Snapshot snapshot;
	BlockNumber pages;
	bool page_is_counted;
	double live_rows;
	double dead_rows;
	double rate;	  /* the chance of a row to be chosen */
	uint64 skip;	  /* rows before the next chosen one */
	uint64 nreturned; /* so far */

	/* TABLESAMPLE */
	MtIdSet *ids;
	BlockNumber block;
} Sampler;

TableScanDesc
mt_sample_begin(Relation rel, Snapshot snapshot, uint32 flags)
{
	Sampler *scan = palloc0(sizeof(Sampler));

	scan->base.rs_rd = rel;
	scan->base.rs_snapshot = snapshot;
	scan->base.rs_flags = flags;
	scan->context = CurrentMemoryContext;
	scan->block = InvalidBlockNumber;
	if (flags & SO_TYPE_ANALYZE)
		scan->pages = RelationGetNumberOfBlocks(rel);
	else
		pgstat_count_heap_scan(rel);
	return &scan->base;
}

void
mt_sample_rescan(TableScanDesc base)
{
	Sampler *scan = (Sampler *) base;

	if (scan->reader != NULL)
		mt_reader_end(scan->reader);
	if (scan->ids != NULL)
		mt_idset_destroy(scan->ids);
	scan->reader = NULL;
	scan->ids = NULL;
	scan->chosen = NULL;
	scan->block = InvalidBlockNumber;
}

void
mt_sample_end(TableScanDesc base)
{
	mt_sample_rescan(base);
	UnregisterSnapshot(((Sampler *) base)->snapshot);
	pfree(base);
}

/* Writes the numbers of the rows of a batch that are in the sample, and counts them. */
typedef int (*RowChooser)(Sampler *scan, MtBatch *batch, MtRow *rows);

static bool
next_chosen_row(Sampler *scan, RowChooser choose, TupleTableSlot *slot)
{
	while (scan->chosen == NULL || scan->next_row == scan->chosen->nrows)
	{
		const MtReadBatch *read;
		MtRow *rows;
		int nrows;

		CHECK_FOR_INTERRUPTS();
		ExecClearTuple(slot);
		scan->chosen = NULL;
		if ((read = mt_reader_next(scan->reader)) == NULL)
			return false;
		rows = mt_arena_array(read->rows->arena, MtRow, read->rows->nrows);
		if ((nrows = choose(scan, read->rows, rows)) > 0)
			scan->chosen = mt_batch_select(read->rows, rows, nrows);
		scan->next_row = 0;
	}
	mt_slot_store_batch_row(slot, scan->base.rs_rd, scan->chosen, scan->next_row++);
	return true;
}

/*
 * ANALYZE
 */

static int
stored_target(int cache_id, HeapTuple tuple, AttrNumber attnum)
{
	bool isnull;
	int target;

	if (!HeapTupleIsValid(tuple))
		return 0;
	target = DatumGetInt16(SysCacheGetAttr(cache_id, tuple, attnum, &isnull));
	ReleaseSysCache(tuple);
	return isnull ? 0 : target;
}

/* The highest statistics target of the table, its indexes and its statistics objects.
 */
static int
highest_target(Relation rel)
{
	int highest = Max(default_statistics_target, 100);
	ListCell *cell;

	foreach (cell, lappend_oid(RelationGetIndexList(rel), RelationGetRelid(rel)))
	{
		HeapTuple tuple;

		for (int attnum = 1; HeapTupleIsValid(
				 tuple = SearchSysCache2(ATTNUM, lfirst_oid(cell), attnum));
			 attnum++)
		{
			int target = stored_target(ATTNUM, tuple, Anum_pg_attribute_attstattarget);

			highest = Max(highest, target);
		}
	}
	foreach (cell, RelationGetStatExtList(rel))
	{
		int target =
			stored_target(STATEXTOID, SearchSysCache1(STATEXTOID, lfirst_oid(cell)),
						  Anum_pg_statistic_ext_stxstattarget);

		highest = Max(highest, target);
	}
	return highest;
}

/* The gaps between independently chosen rows have a geometric distribution. */
static uint64
random_gap(double rate)
{
	if (rate >= 1)
		return 0;
	return (uint64) (log(1 - pg_prng_double(&pg_global_prng_state)) / log1p(-rate));
}

static void
start_analyze(Sampler *scan)
{
	Relation rel = scan->base.rs_rd;
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	const MtReadBatch *read;

	scan->snapshot = RegisterSnapshot(mt_snapshot_of_now());
	scan->reader = mt_reader_begin(rel, scan->snapshot, NULL);
	while ((read = mt_reader_next(scan->reader)) != NULL)
		scan->live_rows += read->rows->nrows;
	mt_reader_rescan(scan->reader);

	/* Autovacuum goes by this count, and the index entries of dead rows await it. */
	scan->dead_rows = (double) DatumGetInt64(
		DirectFunctionCall1(pg_stat_get_dead_tuples, RelationGetRelid(rel)));
	scan->rate =
		ROWS_PER_TARGET * (double) highest_target(rel) / Max(scan->live_rows, 1);
	scan->skip = random_gap(scan->rate);
	MemoryContextSwitchTo(caller);
}

static int
choose_at_random(Sampler *scan, MtBatch *batch, MtRow *rows)
{
	int nrows = 0;

	for (; scan->skip < (uint64) batch->nrows; scan->skip += 1 + random_gap(scan->rate))
		rows[nrows++] = (MtRow) scan->skip;
	scan->skip -= batch->nrows;
	return nrows;
}

static bool
analyze_next_block(TableScanDesc base, MT_ANALYZE_BLOCK_PARAMS)
{
	Sampler *scan = (Sampler *) base;

	if (!mt_analyze_take_block())
		return false;
	scan->page_is_counted = false;
	return true;
}

static bool
analyze_next_tuple(TableScanDesc base, TransactionId oldest_xmin, double *live_rows,
				   double *dead_rows, TupleTableSlot *slot)
{
	Sampler *scan = (Sampler *) base;

	if (scan->snapshot == NULL)
		start_analyze(scan);

	/* ANALYZE scales the counts of its pages up to the table. */
	if (!scan->page_is_counted)
	{
		*live_rows += scan->live_rows / Max(scan->pages, 1);
		*dead_rows += scan->dead_rows / Max(scan->pages, 1);
		scan->page_is_counted = true;
	}
	if (scan->reader == NULL)
		return false;
	if (!next_chosen_row(scan, choose_at_random, slot))
	{
		mt_sample_rescan(base);
		return false;
	}

	/* Correlation is measured against the TID, and should reflect the stored order. */
	mt_id_to_tid(++scan->nreturned, &slot->tts_tid);
	return true;
}

/*
 * TABLESAMPLE
 */

/* These choose by TID alone, so all choices can be made first and read in one scan. */
static bool
method_is_builtin(const SampleScanState *state)
{
	Oid handler = ((SampleScan *) state->ss.ps.plan)->tablesample->tsmhandler;

	return handler == F_BERNOULLI || handler == F_SYSTEM;
}

static bool
advance_block(Sampler *scan, SampleScanState *state)
{
	const TsmRoutine *method = state->tsmroutine;

	CHECK_FOR_INTERRUPTS();
	if (method->NextSampleBlock != NULL)
		scan->block = method->NextSampleBlock(state, scan->pages);
	else if (++scan->block >= scan->pages)
		scan->block = InvalidBlockNumber;
	return scan->block != InvalidBlockNumber;
}

static bool
advance_tid(Sampler *scan, SampleScanState *state, ItemPointer tid)
{
	OffsetNumber offset =
		state->tsmroutine->NextSampleTuple(state, scan->block, MT_IDS_PER_BLOCK);

	ItemPointerSet(tid, scan->block, offset);
	return offset != InvalidOffsetNumber;
}

static int
choose_by_id(Sampler *scan, MtBatch *batch, MtRow *rows)
{
	int id_column = MT_ID_COLUMN(mt_schema_get(scan->base.rs_rd)->ncolumns);
	const MtVector *ids = mt_batch_column(batch, id_column);
	int nrows = 0;

	for (int row = 0; row < batch->nrows; row++)
		if (mt_idset_has(scan->ids, ids->ints[mt_vector_entry(ids, row)]))
			rows[nrows++] = (MtRow) row;
	return nrows;
}

static bool
sample_next_block(TableScanDesc base, SampleScanState *state)
{
	Sampler *scan = (Sampler *) base;
	Relation rel = base->rs_rd;
	MemoryContext caller;
	ItemPointerData tid;

	if (scan->ids != NULL)
		return false;
	if (scan->block == InvalidBlockNumber)
	{
		mt_insert_flush(rel);
		scan->pages = (BlockNumber) (mt_rows_last_id(rel) / MT_IDS_PER_BLOCK + 1);
	}
	if (!method_is_builtin(state))
	{
		if (mt_schema_get(rel)->options.engine != MT_ENGINE_PLAIN)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("this sampling method needs a table with engine "
								   "\"plain\""),
							errhint("Use TABLESAMPLE BERNOULLI or SYSTEM.")));
		PredicateLockRelation(rel, base->rs_snapshot);
		return advance_block(scan, state);
	}

	caller = MemoryContextSwitchTo(scan->context);
	scan->ids = mt_idset_create();
	while (advance_block(scan, state))
		while (advance_tid(scan, state, &tid))
			mt_idset_add(scan->ids, mt_id_from_tid(&tid));
	scan->reader = mt_reader_begin(rel, base->rs_snapshot, NULL);
	MemoryContextSwitchTo(caller);
	return true;
}

static bool
sample_next_tuple(TableScanDesc base, SampleScanState *state, TupleTableSlot *slot)
{
	Sampler *scan = (Sampler *) base;
	bool found = false;
	ItemPointerData tid;

	if (scan->ids != NULL)
		found = next_chosen_row(scan, choose_by_id, slot);
	else
		while (!found && advance_tid(scan, state, &tid))
			found = table_tuple_fetch_row_version(base->rs_rd, &tid, base->rs_snapshot,
												  slot);
	if (found)
		pgstat_count_heap_getnext(base->rs_rd);
	return found;
}

void
mt_maintenance_set_callbacks(TableAmRoutine *routine)
{
	routine->relation_size = mt_relation_size;
	routine->relation_estimate_size = mt_estimate_size;
	routine->relation_copy_for_cluster = mt_copy_for_cluster;
	routine->scan_analyze_next_block = analyze_next_block;
	routine->scan_analyze_next_tuple = analyze_next_tuple;
	routine->scan_sample_next_block = sample_next_block;
	routine->scan_sample_next_tuple = sample_next_tuple;
}
