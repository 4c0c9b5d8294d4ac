/*
 * modify.c
 *		Inserts, updates, deletions and row locks.
 */
#include "compat.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/copy/copy.h"
#include "am/slot.h"
#include "manifest/manifest.h"
#include "schema/schema.h"
#include "table/change.h"
#include "table/logical.h"
#include "table/versions.h"

static MtWriter *
writer_for_insert(Relation rel, CommandId cid)
{
	if (IsParallelWorker())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot insert tuples in a parallel worker")));
	return mt_writer_get(rel, cid);
}

static void
insert_with(MtWriter *writer, Relation rel, TupleTableSlot *slot, int options)
{
	MtRowId id = mt_writer_insert(writer, slot);

	mt_slot_note_inserted(slot, rel, id, mt_writer_stamp(writer), false);
	if (!(options & TABLE_INSERT_NO_LOGICAL))
		mt_logical_insert(rel, slot);
}

static void
insert_row(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
		   struct BulkInsertStateData *bulk)
{
	MtWriter *writer = writer_for_insert(rel, cid);

	if (bulk != NULL)
		mt_writer_expect_many(writer, options);
	insert_with(writer, rel, slot, options);
	pgstat_count_heap_insert(rel, 1);
}

static void
insert_rows(Relation rel, TupleTableSlot **slots, int nslots, CommandId cid,
			int options, struct BulkInsertStateData *bulk)
{
	MtWriter *writer = writer_for_insert(rel, cid);

	mt_writer_expect_many(writer, options);
	for (int i = 0; i < nslots; i++)
		insert_with(writer, rel, slots[i], options);
	pgstat_count_heap_insert(rel, nslots);
	mt_copy_after_rows(rel, cid, nslots);
}

static void
finish_bulk_insert(Relation rel, int options)
{
	mt_copy_finish(rel);

	/* COPY says this of a partition whenever it has buffers for too many others. */
	if (rel->rd_rel->relispartition && !(options & TABLE_INSERT_SKIP_FSM))
		return;
	mt_insert_flush(rel);
	if (options & TABLE_INSERT_FROZEN)
		mt_manifest_freeze_own(rel);
}

static void
insert_speculatively(Relation rel, TupleTableSlot *slot, CommandId cid, int options,
					 struct BulkInsertStateData *bulk, uint32 token)
{
	MtWriter *writer = writer_for_insert(rel, cid);
	MtRowId id = mt_writer_insert_speculative(writer, slot, token);

	mt_slot_note_inserted(slot, rel, id, mt_writer_stamp(writer), false);
	pgstat_count_heap_insert(rel, 1);
}

static void
end_speculation(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	mt_rows_end_speculation(rel, mt_id_from_tid(&slot->tts_tid), succeeded);
	if (succeeded)
		mt_logical_insert(rel, slot);
	else
		pgstat_count_heap_delete(rel);
}

/* Log an update for logical decoding, or a deletion if new_row is NULL. */
static void
log_change(Relation rel, MtRowId id, TupleTableSlot *new_row)
{
	if (!mt_logical_wanted(rel))
		return;

	TupleTableSlot *old_row = table_slot_create(rel, NULL);

	if (!mt_slot_fetch(old_row, rel, id, SnapshotAny, NULL))
		elog(ERROR, "failed to fetch the row being changed");
	if (new_row != NULL)
		mt_logical_update(rel, old_row, new_row);
	else
		mt_logical_delete(rel, old_row);
	ExecDropSingleTupleTableSlot(old_row);
}

/*
 * With a row of a replacing or summing table go the rows that it stands for.  If
 * someone else got to one of a sum's rows first, both would carry its value on.
 */
static void
delete_superseded(MtChange change)
{
	Relation rel = change.rel;

	if (!mt_versions_are_combined(rel))
		return;

	TupleTableSlot *survivor = table_slot_create(rel, NULL);
	TM_FailureData failure;
	MtRowId *ids = NULL;
	int64 count = 0;

	if (mt_slot_fetch(survivor, rel, change.id, SnapshotAny, NULL))
		count = mt_versions_superseded(rel, change.snapshot, survivor, &ids);
	ExecDropSingleTupleTableSlot(survivor);
	change.wait = LockWaitBlock;
	change.failure = &failure;
	change.snapshot = InvalidSnapshot; /* a merge may well have removed them */
	for (int64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		change.id = ids[i];

		TM_Result result = mt_change_delete(&change, false);

		if (result != TM_Ok && result != TM_SelfModified &&
			mt_schema_get(rel)->options.engine == MT_ENGINE_SUMMING)
			ereport(
				ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access due to concurrent update"),
				 errdetail(
					 "Another transaction has changed the same key of summing table \"%s\".",
					 RelationGetRelationName(rel)),
				 errhint("The transaction might succeed if retried.")));
	}
	if (ids != NULL)
		pfree(ids);
}

static TM_Result
delete_row(Relation rel, ItemPointer tid, CommandId cid, Snapshot snapshot,
		   Snapshot crosscheck, bool wait, TM_FailureData *failure,
		   bool moves_to_partition)
{
	MtChange change = {
		rel,	  mt_id_from_tid(tid), cid,	   wait ? LockWaitBlock : LockWaitSkip,
		snapshot, crosscheck,		   failure};
	TM_Result result = mt_change_delete(&change, moves_to_partition);

	if (result != TM_Ok)
		return result;
	delete_superseded(change);
	log_change(rel, change.id, NULL);
	pgstat_count_heap_delete(rel);
	return TM_Ok;
}

static TM_Result
update_row(Relation rel, ItemPointer tid, TupleTableSlot *slot, CommandId cid,
		   Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure,
		   LockTupleMode *mode, TU_UpdateIndexes *update_indexes)
{
	MtChange change = {
		rel,	  mt_id_from_tid(tid), cid,	   wait ? LockWaitBlock : LockWaitSkip,
		snapshot, crosscheck,		   failure};
	MtUpdated updated;
	TM_Result result = mt_change_update(&change, slot, &updated);

	*mode = updated.mode;
	*update_indexes = result == TM_Ok ? TU_All : TU_None;
	if (result != TM_Ok)
		return result;
	mt_slot_note_inserted(slot, rel, updated.id, updated.stamp, updated.was_locked);
	delete_superseded(change);
	log_change(rel, change.id, slot);
	mt_count_update(rel);
	return TM_Ok;
}

static TM_Result
lock_row(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
		 CommandId cid, LockTupleMode mode, LockWaitPolicy wait, uint8 flags,
		 TM_FailureData *failure)
{
	MtChange change = {rel,		 mt_id_from_tid(tid), cid,	  wait,
					   snapshot, InvalidSnapshot,	  failure};
	TM_Result result = mt_change_lock(&change, mode, flags);

	/* Callers look at the row after most failures too. */
	if (!mt_slot_fetch(slot, rel, change.id, SnapshotAny, NULL) && result == TM_Ok)
		result = TM_Deleted;
	else if (result == TM_Ok)
		mt_versions_add_up(rel, snapshot, slot);
	mt_id_to_tid(change.id, tid);
	return result;
}

void
mt_modify_set_callbacks(TableAmRoutine *routine)
{
	routine->tuple_insert = insert_row;
	routine->multi_insert = insert_rows;
	routine->finish_bulk_insert = finish_bulk_insert;
	routine->tuple_insert_speculative = insert_speculatively;
	routine->tuple_complete_speculative = end_speculation;
	routine->tuple_delete = delete_row;
	routine->tuple_update = update_row;
	routine->tuple_lock = lock_row;
}
