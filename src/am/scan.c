/*
 * scan.c
 *		Sequential, parallel and TID range scans, a row at a time.
 */
#include "compat.h"

#include "access/relscan.h"
#include "access/skey.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/maintenance.h"
#include "am/slot.h"
#include "table/insert.h"
#include "table/reader.h"
#include "table/snapshot.h"

typedef struct SharedScan
{
	ParallelTableScanDescData base;
	MtReaderShared reader;
	pg_atomic_flag remainder_claimed;

	/* Stands in for SnapshotAny, so that all processes read the same parts. */
	uint64 snapshot[FLEXIBLE_ARRAY_MEMBER];
} SharedScan;

typedef struct RowScan
{
	TableScanDescData base;
	MemoryContext context;
	Snapshot shared_snapshot;
	MtReader *reader;

	/* The current row; before the first batch and after the last, batch is NULL. */
	MtBatch *batch;
	int row;
	int64 batch_number; /* -1 at the start */

	MtIdRange ids; /* of a TID range scan */
} RowScan;

static void
count_scan(const RowScan *scan)
{
	if (scan->base.rs_flags & SO_TYPE_SEQSCAN)
		pgstat_count_heap_scan(scan->base.rs_rd);
}

static TableScanDesc
begin_row_scan(Relation rel, Snapshot snapshot, ParallelTableScanDesc parallel)
{
	RowScan *scan = palloc0(sizeof(RowScan));
	SharedScan *shared = (SharedScan *) parallel;

	scan->context = CurrentMemoryContext;
	scan->batch_number = -1;
	if (shared != NULL && parallel->phs_snapshot_any)
	{
		snapshot = RegisterSnapshot(RestoreSnapshot((char *) shared->snapshot));
		scan->shared_snapshot = snapshot;
	}
	scan->reader = mt_reader_begin(rel, snapshot, NULL);
	if (shared != NULL)
		mt_reader_attach(scan->reader, &shared->reader);
	return &scan->base;
}

static TableScanDesc
begin_scan(Relation rel, Snapshot snapshot, int nkeys, ScanKey keys,
		   ParallelTableScanDesc parallel, uint32 flags)
{
	if (flags & MT_SAMPLING_SCAN)
		return mt_sample_begin(rel, snapshot, flags);

	TableScanDesc scan = flags & MT_LOOKUP_SCAN
							 ? mt_lookup_begin()
							 : begin_row_scan(rel, snapshot, parallel);

	RelationIncrementReferenceCount(rel);
	scan->rs_rd = rel;
	scan->rs_snapshot = snapshot;
	scan->rs_flags = flags;
	scan->rs_parallel = parallel;
	scan->rs_nkeys = nkeys;

	/* Such a scan sees no uncommitted row, and its caller reads whom to wait for. */
	if (snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_DIRTY)
		snapshot->xmin = snapshot->xmax = InvalidTransactionId;
	if (nkeys > 0)
	{
		scan->rs_key = palloc(nkeys * sizeof(ScanKeyData));
		if (keys != NULL)
			memcpy(scan->rs_key, keys, nkeys * sizeof(ScanKeyData));
	}
	if (flags & MT_LOOKUP_SCAN)
		mt_manifest_check_snapshot(rel, snapshot);
	else
		count_scan((RowScan *) scan);
	return scan;
}

static void
end_scan(TableScanDesc base)
{
	if (base->rs_flags & MT_SAMPLING_SCAN)
	{
		mt_sample_end(base);
		return;
	}
	if (!(base->rs_flags & MT_LOOKUP_SCAN))
	{
		RowScan *scan = (RowScan *) base;

		mt_reader_end(scan->reader);
		UnregisterSnapshot(scan->shared_snapshot);
	}
	if (base->rs_flags & SO_TEMP_SNAPSHOT)
		UnregisterSnapshot(base->rs_snapshot);
	RelationDecrementReferenceCount(base->rs_rd);
	pfree(base);
}

static void
rewind_scan(RowScan *scan)
{
	scan->batch = NULL;
	scan->batch_number = -1;
	mt_reader_rescan(scan->reader);
}

static void
restart_scan(TableScanDesc base, ScanKey keys, bool set_params, bool allow_strat,
			 bool allow_sync, bool allow_pagemode)
{
	if (keys != NULL && base->rs_nkeys > 0)
		memcpy(base->rs_key, keys, base->rs_nkeys * sizeof(ScanKeyData));
	if (base->rs_flags & MT_SAMPLING_SCAN)
		mt_sample_rescan(base);
	else if (base->rs_flags & MT_LOOKUP_SCAN)
		mt_lookup_rescan(base);
	else
	{
		rewind_scan((RowScan *) base);
		count_scan((RowScan *) base);
	}
}

/* NULL if there is none. */
static MtBatch *
rows_in_range(const RowScan *scan, MtBatch *batch)
{
	const MtVector *ids = mt_batch_column(
		batch, MT_ID_COLUMN(RelationGetNumberOfAttributes(scan->base.rs_rd)));
	MtRow *rows = mt_arena_array(batch->arena, MtRow, batch->nrows);
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		MtRowId id = ids->ints[mt_vector_entry(ids, row)];

		rows[count] = (MtRow) row;
		count += (id >= scan->ids.first) & (id <= scan->ids.last);
	}
	return count > 0 ? mt_batch_select(batch, rows, count) : NULL;
}

static void
next_batch(RowScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	const MtReadBatch *read;

	scan->batch = NULL;
	while (scan->batch == NULL && (read = mt_reader_next(scan->reader)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		scan->batch = scan->base.rs_flags & SO_TYPE_TIDRANGESCAN
						  ? rows_in_range(scan, read->rows)
						  : read->rows;
	}
	MemoryContextSwitchTo(caller);
	scan->batch_number++;
}

static inline bool
step_forward(RowScan *scan)
{
	if (scan->batch != NULL && ++scan->row < scan->batch->nrows)
		return true;
	if (scan->batch == NULL && scan->batch_number >= 0)
		return false;
	next_batch(scan);
	scan->row = 0;
	return scan->batch != NULL;
}

/* The reader only goes forward, but passing over a batch decodes nothing. */
static bool
step_backward(RowScan *scan)
{
	if (scan->batch != NULL && --scan->row >= 0)
		return true;

	/* Like a heap's, a scan that has not begun goes back from the end. */
	if (scan->batch_number < 0)
		do
			next_batch(scan);
		while (scan->batch != NULL);

	int64 wanted = scan->batch_number - 1;

	rewind_scan(scan);
	while (scan->batch_number < wanted)
		next_batch(scan);
	if (scan->batch != NULL)
		scan->row = scan->batch->nrows - 1;
	return scan->batch != NULL;
}

static bool
matches_keys(TableScanDesc scan, TupleTableSlot *slot)
{
	for (int i = 0; i < scan->rs_nkeys; i++)
	{
		ScanKey key = &scan->rs_key[i];
		bool isnull;
		Datum value = slot_getattr(slot, key->sk_attno, &isnull);

		if (isnull || (key->sk_flags & SK_ISNULL) ||
			!DatumGetBool(FunctionCall2Coll(&key->sk_func, key->sk_collation, value,
											key->sk_argument)))
			return false;
	}
	return true;
}

static inline bool
step(RowScan *scan, ScanDirection direction, TupleTableSlot *slot)
{
	if (!(ScanDirectionIsBackward(direction) ? step_backward(scan)
											 : step_forward(scan)))
	{
		ExecClearTuple(slot);
		return false;
	}
	mt_slot_store_batch_row(slot, scan->base.rs_rd, scan->batch, scan->row);
	return true;
}

static bool
next_row(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
	while (step((RowScan *) base, direction, slot))
		if (base->rs_nkeys == 0 || matches_keys(base, slot))
		{
			pgstat_count_heap_getnext(base->rs_rd);
			return true;
		}
	return false;
}

/* A bound may have any offset: past the last, it stands between two blocks. */
static MtRowId
bounding_id(const ItemPointerData *tid, int last_offset)
{
	return (MtRowId) ItemPointerGetBlockNumberNoCheck(tid) * MT_IDS_PER_BLOCK +
		   Min(ItemPointerGetOffsetNumberNoCheck(tid), last_offset);
}

static void
set_tid_range(TableScanDesc base, ItemPointer min_tid, ItemPointer max_tid)
{
	((RowScan *) base)->ids =
		(MtIdRange){bounding_id(min_tid, MT_IDS_PER_BLOCK + 1) +
						(ItemPointerGetOffsetNumberNoCheck(min_tid) == 0),
					bounding_id(max_tid, MT_IDS_PER_BLOCK)};
}

static Size
shared_scan_size(Relation rel)
{
	SnapshotData largest = {.snapshot_type = SNAPSHOT_MVCC,
							.xcnt = GetMaxSnapshotXidCount(),
							.subxcnt = GetMaxSnapshotSubxidCount()};

	return MAXALIGN(offsetof(SharedScan, snapshot) + EstimateSnapshotSpace(&largest));
}

static Size
begin_shared_scan(Relation rel, ParallelTableScanDesc parallel)
{
	SharedScan *shared = (SharedScan *) parallel;

	mt_insert_flush(rel);
	mt_parallel_scan_set_table(parallel, rel);
	parallel->phs_syncscan = false;
	mt_reader_shared_init(&shared->reader);
	pg_atomic_init_flag(&shared->remainder_claimed);
	SerializeSnapshot(mt_snapshot_of_now(), (char *) shared->snapshot);
	return shared_scan_size(rel);
}

static void
restart_shared_scan(Relation rel, ParallelTableScanDesc parallel)
{
	mt_reader_shared_reinit(&((SharedScan *) parallel)->reader);
}

bool
mt_scan_claim_remainder(TableScanDesc scan)
{
	SharedScan *shared = (SharedScan *) scan->rs_parallel;

	return shared == NULL || pg_atomic_test_set_flag(&shared->remainder_claimed);
}

void
mt_scan_set_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_rescan = restart_scan;
	routine->scan_getnextslot = next_row;
	routine->scan_set_tidrange = set_tid_range;
	routine->scan_getnextslot_tidrange = next_row;
	routine->parallelscan_estimate = shared_scan_size;
	routine->parallelscan_initialize = begin_shared_scan;
	routine->parallelscan_reinitialize = restart_shared_scan;
}
