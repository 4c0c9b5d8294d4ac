/*
 * lookup.c
 *		Rows by TID: for indexes, bitmap scans, TID scans and the executor.
 */
#include "compat.h"

#include "access/relscan.h"
#include "miscadmin.h"
#include "nodes/tidbitmap.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/slot.h"
#include "table/fetch.h"
#include "table/versions.h"

#define SAMPLED_ENTRIES 16

/* A bitmap scan, at one block of the bitmap.  A TID scan needs only the base. */
typedef struct LookupScan
{
	TableScanDescData base;
	BlockNumber block;
	bool recheck;
	int next;
	int count;
	OffsetNumber offsets[MaxHeapTuplesPerPage];
} LookupScan;

StaticAssertDecl(MT_IDS_PER_BLOCK <= MaxHeapTuplesPerPage,
				 "a bitmap must have room for a block's ids");

static IndexFetchTableData *
begin_index_fetch(Relation rel)
{
	IndexFetchTableData *fetch = palloc(sizeof(IndexFetchTableData));

	fetch->rel = rel;
	return fetch;
}

static void
reset_index_fetch(IndexFetchTableData *fetch)
{
}

static void
end_index_fetch(IndexFetchTableData *fetch)
{
	pfree(fetch);
}

static bool
fetch_for_index(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
				TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
	*call_again = false;
	return mt_slot_fetch(slot, fetch->rel, mt_id_from_tid(tid), snapshot, all_dead);
}

/*
 * To recheck a join, the executor fetches a row that it has read with SnapshotAny.  A
 * mutation may have changed the row since, unless we are one of the table's writers.
 */
static bool
fetch_as_read(Relation rel, MtRowId id, TupleTableSlot *slot)
{
	return !CheckRelationLockedByMe(rel, RowExclusiveLock, false) &&
		   ActiveSnapshotSet() &&
		   mt_slot_fetch(slot, rel, id, GetActiveSnapshot(), NULL);
}

static bool
fetch_version(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	MtRowId id = mt_id_from_tid(tid);

	if (!(snapshot == SnapshotAny && fetch_as_read(rel, id, slot)) &&
		!mt_slot_fetch(slot, rel, id, snapshot, NULL))
		return false;
	mt_versions_add_up(rel, snapshot, slot);
	return true;
}

static bool
tid_is_valid(TableScanDesc scan, ItemPointer tid)
{
	MtRowId id = mt_id_from_tid(tid);

	return id != MT_NO_ROW_ID && id <= mt_rows_last_id(scan->rs_rd);
}

static void
find_latest_tid(TableScanDesc scan, ItemPointer tid)
{
	for (MtRowId id = mt_id_from_tid(tid); id != MT_NO_ROW_ID;)
	{
		MtPatch patch = mt_patch_find(scan->rs_rd, id);

		CHECK_FOR_INTERRUPTS();
		if (mt_row_is_visible(scan->rs_rd, id, scan->rs_snapshot))
			mt_id_to_tid(id, tid);
		id = patch.successor;
	}
}

static bool
satisfies_snapshot(Relation rel, TupleTableSlot *slot, Snapshot snapshot)
{
	return mt_row_is_visible(rel, mt_id_from_tid(&slot->tts_tid), snapshot);
}

/* An index asks before each page split, mostly in vain, so a sample goes first. */
static bool
is_worth_searching(Relation rel, const TM_IndexDeleteOp *operation)
{
	int stride = (operation->ndeltids / SAMPLED_ENTRIES) | 1;
	TransactionId deleter;

	for (int i = 0; i < operation->ndeltids; i += stride)
		if (mt_row_is_dead(rel, mt_id_from_tid(&operation->deltids[i].tid), &deleter))
			return true;
	return false;
}

/* Returns the newest transaction whose deletion a standby's queries must see. */
static TransactionId
find_deletable_entries(Relation rel, TM_IndexDeleteOp *operation)
{
	TransactionId newest = InvalidTransactionId;
	int ndeletable = 0;

	if (operation->bottomup && !is_worth_searching(rel, operation))
		operation->ndeltids = 0;
	for (int i = 0; i < operation->ndeltids; i++)
	{
		const TM_IndexDelete *entry = &operation->deltids[i];
		TM_IndexStatus *status = &operation->status[entry->id];
		TransactionId deleter;

		if (!mt_row_is_dead(rel, mt_id_from_tid(&entry->tid), &deleter) &&
			!status->knowndeletable)
			continue;
		status->knowndeletable = true;
		operation->deltids[ndeletable++] = *entry;
		if (TransactionIdIsNormal(deleter) && TransactionIdFollows(deleter, newest))
			newest = deleter;
	}
	operation->ndeltids = ndeletable;
	return newest;
}

TableScanDesc
mt_lookup_begin(void)
{
	return palloc0(sizeof(LookupScan));
}

void
mt_lookup_rescan(TableScanDesc base)
{
	LookupScan *scan = (LookupScan *) base;

	scan->next = scan->count = 0;
}

static void
enter_lossy_block(LookupScan *scan)
{
	for (scan->count = 0; scan->count < MT_IDS_PER_BLOCK; scan->count++)
		scan->offsets[scan->count] = scan->count + 1;
}

static bool
next_row_in_block(LookupScan *scan, TupleTableSlot *slot)
{
	Relation rel = scan->base.rs_rd;

	while (scan->next < scan->count)
	{
		ItemPointerData tid;

		ItemPointerSet(&tid, scan->block, scan->offsets[scan->next++]);
		if (fetch_version(rel, &tid, scan->base.rs_snapshot, slot))
		{
			pgstat_count_heap_fetch(rel);
			return true;
		}
	}
	return false;
}

#if MT_BITMAP_SCAN_ITERATES

static bool
next_bitmap_row(TableScanDesc base, TupleTableSlot *slot, bool *recheck,
				uint64 *lossy_pages, uint64 *exact_pages)
{
	LookupScan *scan = (LookupScan *) base;

	while (!next_row_in_block(scan, slot))
	{
		TBMIterateResult block;

		CHECK_FOR_INTERRUPTS();
		if (!tbm_iterate(&base->st.rs_tbmiterator, &block))
			return false;
		scan->block = block.blockno;
		scan->recheck = block.recheck;
		scan->next = 0;
		if (block.lossy)
			enter_lossy_block(scan);
		else
			scan->count =
				tbm_extract_page_tuple(&block, scan->offsets, lengthof(scan->offsets));
		(*(block.lossy ? lossy_pages : exact_pages))++;
	}
	*recheck = scan->recheck;
	return true;
}

#else

static bool
enter_bitmap_block(TableScanDesc base, TBMIterateResult *block)
{
	LookupScan *scan = (LookupScan *) base;

	scan->block = block->blockno;
	scan->next = 0;
	scan->count = block->ntuples;
	if (block->ntuples < 0)
		enter_lossy_block(scan);
	else
		memcpy(scan->offsets, block->offsets, block->ntuples * sizeof(OffsetNumber));
	return true;
}

static bool
next_bitmap_row(TableScanDesc base, TBMIterateResult *block, TupleTableSlot *slot)
{
	return next_row_in_block((LookupScan *) base, slot);
}

#endif

void
mt_lookup_set_callbacks(TableAmRoutine *routine)
{
	routine->index_fetch_begin = begin_index_fetch;
	routine->index_fetch_reset = reset_index_fetch;
	routine->index_fetch_end = end_index_fetch;
	routine->index_fetch_tuple = fetch_for_index;
	routine->tuple_fetch_row_version = fetch_version;
	routine->tuple_tid_valid = tid_is_valid;
	routine->tuple_get_latest_tid = find_latest_tid;
	routine->tuple_satisfies_snapshot = satisfies_snapshot;
	routine->index_delete_tuples = find_deletable_entries;
	routine->scan_bitmap_next_tuple = next_bitmap_row;
#if !MT_BITMAP_SCAN_ITERATES
	routine->scan_bitmap_next_block = enter_bitmap_block;
#endif
}
