/*
 * rewrite.c
 *		Copy a table's rows into new storage, for new options, CLUSTER or VACUUM FULL.
 */
#include "compat.h"

#include "access/genam.h"
#include "access/multixact.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/cluster.h"
#include "commands/progress.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "storage/smgr.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "am/rewrite.h"
#include "am/sizes.h"
#include "am/slot.h"
#include "lifecycle/lifecycle.h"
#include "rows/deletions.h"
#include "table/activity.h"
#include "table/insert.h"
#include "table/load.h"
#include "table/reader.h"
#include "table/snapshot.h"

typedef struct Copy
{
	Relation from;
	Relation to;
	Snapshot snapshot;
	TupleTableSlot *slot;
	MtLoad *load;
	int64 nrows;
} Copy;

static Copy
begin_copy(Relation from, Relation to)
{
	Copy copy = {from, to, RegisterSnapshot(mt_snapshot_of_now())};
	MtLoadOptions options = {.command = GetCurrentCommandId(true), .internal = true};

	/* Of two rows with one key, the higher id wins. */
	options.keep_row_ids = mt_schema_get(to)->options.engine != MT_ENGINE_PLAIN;
	if (options.keep_row_ids && mt_rows_last_id(from) > 0)
		(void) mt_rows_reserve(to, mt_rows_last_id(from), GetCurrentTransactionId());

	copy.slot = MakeSingleTupleTableSlot(mt_schema_get(from)->desc, &mt_slot_ops);
	copy.load = mt_load_begin(to, options);
	return copy;
}

static void
copy_slot(Copy *copy, TupleTableSlot *slot)
{
	CHECK_FOR_INTERRUPTS();
	mt_load_slot(copy->load, slot, mt_id_from_tid(&slot->tts_tid));
	if (++copy->nrows % MT_BATCH_ROWS == 0)
		pgstat_progress_update_param(PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN, copy->nrows);
}

static void
end_copy(Copy *copy)
{
	mt_load_end(copy->load);
	mt_manifest_freeze_own(copy->to);
	ExecDropSingleTupleTableSlot(copy->slot);
	UnregisterSnapshot(copy->snapshot);
}

/* Into the load, or else into a sort. */
static void
copy_in_stored_order(Copy *copy, MtReadVersions versions, Tuplesortstate *sort)
{
	MtReader *reader = mt_reader_begin(copy->from, copy->snapshot,
									   &(MtReadOptions){.versions = versions});
	const MtReadBatch *read;

	while ((read = mt_reader_next(reader)) != NULL)
	{
		for (int row = 0; row < read->rows->nrows; row++)
		{
			mt_slot_store_batch_row(copy->slot, copy->from, read->rows, row);
			if (sort == NULL)
				copy_slot(copy, copy->slot);
			else
			{
				HeapTuple tuple = ExecCopySlotHeapTuple(copy->slot);

				tuplesort_putheaptuple(sort, tuple);
				heap_freetuple(tuple);
			}
		}
		ExecClearTuple(copy->slot);
	}
	mt_reader_end(reader);
}

static void
copy_sorted_as_btree(Copy *copy, Relation index)
{
	TupleDesc desc = RelationGetDescr(copy->from);
	Tuplesortstate *sort = tuplesort_begin_cluster(desc, index, maintenance_work_mem,
												   NULL, TUPLESORT_NONE);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsHeapTuple);
	HeapTuple tuple;

	copy_in_stored_order(copy, MT_VERSIONS_ALL, sort);
	tuplesort_performsort(sort);
	while ((tuple = tuplesort_getheaptuple(sort, true)) != NULL)
		copy_slot(copy, ExecStoreHeapTuple(tuple, slot, false));
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_end(sort);
}

static void
copy_in_index_order(Copy *copy, Relation index)
{
	IndexScanDesc scan = mt_index_begin_scan(copy->from, index, copy->snapshot);

	index_rescan(scan, NULL, 0, NULL, 0);
	while (index_getnext_slot(scan, ForwardScanDirection, copy->slot))
		copy_slot(copy, copy->slot);
	ExecClearTuple(copy->slot);
	index_endscan(scan);
}

/* The changes to a table's rows that some snapshot may miss. */
typedef struct RecentChanges
{
	TransactionId horizon; /* invalid to count every change */
	Snapshot repeatable;   /* this transaction's, if it has one */
	TransactionId newest;  /* invalid if there is none */
	bool missed_by_us;
	double ndeleted;
} RecentChanges;

static bool
note_change(RecentChanges *recent, TransactionId xid)
{
	if (!TransactionIdIsNormal(xid) || TransactionIdPrecedes(xid, recent->horizon) ||
		mt_xid_state(xid) == MT_XID_ABORTED)
		return false;
	if (TransactionIdFollows(xid, recent->newest))
		recent->newest = xid;
	if (recent->repeatable != NULL && !TransactionIdIsCurrentTransactionId(xid))
		recent->missed_by_us |= XidInMVCCSnapshot(xid, recent->repeatable);
	return true;
}

static void
note_entries(RecentChanges *recent, Relation rel)
{
	const MtManifest *manifest = mt_manifest_get_all(rel);

	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
		for (int i = 0; i < manifest->of[kind].count; i++)
		{
			const MtEntry *entry = &manifest->of[kind].entries[i];

			if (entry->add_effect == MT_CHANGES_ROWS)
				note_change(recent, entry->xmin);
			if (entry->retire_effect == MT_CHANGES_ROWS)
				note_change(recent, entry->xmax);
		}
}

static void
note_rows(RecentChanges *recent, Relation rel)
{
	Snapshot snapshot = RegisterSnapshot(mt_snapshot_of_now());
	int xid_column = mt_schema_get(rel)->ncolumns + 1;
	MtArena *arena = mt_arena_create();
	MtFoldMark nothing_folded = {0};
	MtRowId from = 0;
	MtBatch *batch;

	while ((batch = mt_fold_read_rows(rel, snapshot, &nothing_folded, NULL, &from,
									  arena)) != NULL)
	{
		const MtVector *xids = mt_batch_column(batch, xid_column);

		for (int row = 0; row < batch->nrows; row++)
			note_change(recent, (TransactionId) xids->ints[mt_vector_entry(xids, row)]);
		mt_arena_reset(arena);
	}
	mt_arena_destroy(arena);
	UnregisterSnapshot(snapshot);
}

static void
note_deletions(void *arg, MtStamp stamp, const MtRowId *ids, int nids)
{
	RecentChanges *recent = arg;

	if (note_change(recent, stamp.xid))
		recent->ndeleted += nids;
}

static RecentChanges
find_recent_changes(Relation rel, TransactionId horizon)
{
	RecentChanges recent = {horizon};

	if (IsolationUsesXactSnapshot())
	{
		recent.repeatable = GetTransactionSnapshot();
		recent.missed_by_us = !mt_manifest_serves(rel, recent.repeatable);
	}
	mt_insert_flush(rel);
	mt_deletions_visit(rel, 0, note_deletions, &recent);
	note_entries(&recent, rel);
	note_rows(&recent, rel);
	return recent;
}

/* Whether rows that the old table showed may be combined or hidden in the new one. */
static bool
combines_anew(const MtSchema *old, const MtSchema *new)
{
	if (new->options.engine == MT_ENGINE_PLAIN)
		return false;
	if (old->options.engine != new->options.engine || old->nkeys != new->nkeys ||
		old->key_signature != new->key_signature ||
		old->deleted_column != new->deleted_column)
		return true;
	for (int i = 0; i < old->nkeys; i++)
		if (!equal(old->keys[i].value.expr, new->keys[i].value.expr))
			return true;
	return false;
}

void
mt_rewrite_table(Oid relid)
{
	Relation from = table_open(relid, NoLock);
	char persistence = from->rd_rel->relpersistence;
	Relation to;
	Oid transient;
	MtReadVersions versions = MT_VERSIONS_FINAL;
	RecentChanges recent;
	Copy copy;

	CheckTableNotInUse(from, "ALTER TABLE");

	/* A standby's snapshots may be older than any horizon that is known here. */
	recent = find_recent_changes(from, InvalidTransactionId);
	if (smgrnblocks(RelationGetSmgr(from), MAIN_FORKNUM) == 0)
	{
		table_close(from, NoLock);
		return;
	}

	transient = make_new_heap(relid, from->rd_rel->reltablespace, from->rd_rel->relam,
							  persistence, AccessExclusiveLock);
	to = table_open(transient, AccessExclusiveLock);
	mt_schema_set_successor(relid, to);
	TransferPredicateLocksToHeapRelation(from);

	/* A deleted key goes on hiding older versions that arrive late. */
	if (mt_schema_get(from)->deleted_column != 0 &&
		mt_schema_get(from)->deleted_column == mt_schema_get(to)->deleted_column &&
		mt_schema_get(from)->key_signature == mt_schema_get(to)->key_signature)
		versions = MT_VERSIONS_MERGED;

	if (combines_anew(mt_schema_get(from), mt_schema_get(to)))
		note_change(&recent, GetTopTransactionId());

	copy = begin_copy(from, to);
	copy_in_stored_order(&copy, versions, NULL);
	end_copy(&copy);
	table_close(to, NoLock);
	table_close(from, NoLock);
	finish_heap_swap(relid, transient, false, false, true, true, RecentXmin,
					 ReadNextMultiXactId(), persistence);

	/* Not before now: checking an exclusion constraint would count as a stale read. */
	if (TransactionIdIsValid(recent.newest))
	{
		to = table_open(relid, NoLock);
		mt_manifest_note_rewrite(to, recent.newest, recent.missed_by_us);
		table_close(to, NoLock);
		CommandCounterIncrement();
	}
}

/*
 * These commands must leave every snapshot its view.  New parts show all their rows
 * to everyone, which is right only if no snapshot can miss a change.  Otherwise the
 * storage is copied as it is, and merges tidy it later.
 */
void
mt_copy_for_cluster(Relation old, Relation new, Relation index, bool use_sort,
					TransactionId oldest_xmin, TransactionId *freeze_xid,
					MultiXactId *freeze_multi, double *nrows, double *nremoved,
					double *nrecently_dead)
{
	RecentChanges recent = find_recent_changes(old, oldest_xmin);
	Copy copy;

	if (TransactionIdIsValid(recent.newest))
	{
		mt_lifecycle_clone(old, new);
		mt_lifecycle_keep_defaults(old);
		mt_activity_note_change(old);
		*freeze_xid = old->rd_rel->relfrozenxid;
		*nrows = mt_relation_rows(old);
		*nrecently_dead = recent.ndeleted;
		return;
	}

	/* A sort key decides the order, whatever index CLUSTER names. */
	copy = begin_copy(old, new);
	pgstat_progress_update_param(PROGRESS_CLUSTER_PHASE,
								 PROGRESS_CLUSTER_PHASE_SEQ_SCAN_HEAP);
	if (index == NULL || mt_schema_get(new)->nkeys > 0)
		copy_in_stored_order(&copy, MT_VERSIONS_MERGED, NULL);
	else if (index->rd_rel->relam == BTREE_AM_OID)
		copy_sorted_as_btree(&copy, index);
	else
		copy_in_index_order(&copy, index);
	end_copy(&copy);
	*nrows = (double) copy.nrows;
}
