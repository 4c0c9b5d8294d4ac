/*
 * change.c
 *		Delete, update and lock one row, as a heap would.
 */
#include "compat.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "table/activity.h"
#include "table/change.h"
#include "table/fetch.h"
#include "table/locate.h"

static TM_Result
fail(const MtChange *change, TM_Result result, MtPatch obstacle)
{
	TM_FailureData *failure = change->failure;

	if (obstacle.kind == MT_PATCH_MOVE)
		ItemPointerSetMovedPartitions(&failure->ctid);
	else
		mt_id_to_tid(obstacle.successor != MT_NO_ROW_ID ? obstacle.successor
														: change->id,
					 &failure->ctid);
	failure->xmax = obstacle.stamp.xid;
	failure->cmax = result == TM_SelfModified ? obstacle.stamp.cid : InvalidCommandId;
	return result;
}

/* What became of a row, unknown to the snapshot under which it was read. */
typedef enum BulkChange
{
	UNCHANGED,
	MUTATED,
	DROPPED
} BulkChange;

/* The last row that was locked by a caller who goes on with its latest values. */
static struct
{
	TransactionId xid;
	Oid relid;
	MtRowId id;
} reread;

pg_noreturn static void
raise_concurrent_update(void)
{
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent update")));
}

static bool
was_dropped(const MtChange *change, MtPartView *latest)
{
	if (!mt_view_may_have_dropped(latest, change->id))
		return false;

	MtPatch patch = mt_patch_find(change->rel, change->id);

	return (!mt_patch_ends_row(patch) ||
			mt_xid_state(patch.stamp.xid) == MT_XID_ABORTED) &&
		   !mt_row_is_visible(change->rel, change->id, SnapshotSelf);
}

/*
 * Mutations and dropped partitions leave no patch to run into.  They lock writers out,
 * so only a snapshot from before the table was locked can miss them: a repeatable one,
 * which is refused, or that of a utility statement such as EXECUTE or COPY.
 */
static BulkChange
find_missed_change(const MtChange *change)
{
	Snapshot snapshot =
		IsolationUsesXactSnapshot() ? GetTransactionSnapshot() : change->snapshot;
	MtLocator *locator = mt_locator_get(change->rel);

	if (snapshot == InvalidSnapshot || snapshot->snapshot_type != SNAPSHOT_MVCC ||
		!mt_locator_may_miss_changes(locator, snapshot))
		return UNCHANGED;

	uint64 seen = mt_view_mutation_level(mt_locator_view(locator, snapshot));
	MtPartView *latest = mt_locator_view(locator, SnapshotSelf);
	BulkChange missed = mt_view_mutation_level(latest) > seen ? MUTATED : UNCHANGED;

	if (was_dropped(change, latest))
		missed = DROPPED;
	if (missed != UNCHANGED && IsolationUsesXactSnapshot())
		raise_concurrent_update();
	return missed;
}

static bool
was_reread(const MtChange *change)
{
	return reread.id == change->id && reread.relid == RelationGetRelid(change->rel) &&
		   TransactionIdIsCurrentTransactionId(reread.xid);
}

/* Add a patch that ends the row's life.  *met is as mt_patch_add() sets it. */
static TM_Result
end_row(const MtChange *change, MtWriter *writer, MtPatch patch, MtPatch *met)
{
	MtPatchRequest request = {patch, change->wait};
	ItemPointerData tid;

	if (IsInParallelMode())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot %s tuples during a parallel operation",
							   patch.kind == MT_PATCH_UPDATE ? "update" : "delete")));

	BulkChange missed = find_missed_change(change);

	if (missed == DROPPED)
		return fail(change, TM_Deleted, (MtPatch){MT_PATCH_NONE});
	if (missed == MUTATED && !was_reread(change))
		raise_concurrent_update();
	if (change->crosscheck != InvalidSnapshot &&
		!mt_row_is_visible(change->rel, change->id, change->crosscheck))
	{
		*met = mt_patch_find(change->rel, change->id);
		if (!mt_patch_ends_row(*met) || mt_xid_state(met->stamp.xid) != MT_XID_OWN)
			return fail(change, TM_Updated, (MtPatch){MT_PATCH_NONE});
	}

	TM_Result result = mt_patch_add(change->rel, change->id, &request, met);

	if (result == TM_WouldBlock)
		result = TM_BeingModified;
	if (result != TM_Ok)
		return fail(change, result, *met);
	mt_writer_note_deletion(writer, change->id);
	mt_id_to_tid(change->id, &tid);
	CheckForSerializableConflictIn(change->rel, &tid, ItemPointerGetBlockNumber(&tid));
	return TM_Ok;
}

TM_Result
mt_change_delete(const MtChange *change, bool moves_to_partition)
{
	MtWriter *writer = mt_writer_get(change->rel, change->cid);
	MtPatch patch = {moves_to_partition ? MT_PATCH_MOVE : MT_PATCH_DELETE,
					 LockTupleExclusive, mt_writer_stamp(writer)};
	MtPatch met;

	return end_row(change, writer, patch, &met);
}

/* Whether a column that a foreign key could refer to has a new value. */
static bool
changes_key(Relation rel, MtRowId id, TupleTableSlot *new_row)
{
	static MemoryContext scratch;

	if (!rel->rd_rel->relhasindex)
		return false;
	if (scratch == NULL)
		scratch = AllocSetContextCreate(TopMemoryContext, "mergetree key check",
										ALLOCSET_DEFAULT_SIZES);

	Bitmapset *keys = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_KEY);

	if (keys == NULL)
		return false;

	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TupleDesc desc = RelationGetDescr(rel);
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
	MtFoundRow old;
	bool changed = !mt_fetch(rel, id, SnapshotAny, &old, NULL);
	int nread = 0;

	for (int key = -1; !changed && (key = bms_next_member(keys, key)) >= 0;)
	{
		int column = key + FirstLowInvalidHeapAttributeNumber - 1;
		const FormData_pg_attribute *attribute = TupleDescAttr(desc, column);

		if (column >= nread)
			nread =
				mt_row_read(&old, column, column + 1, NULL, desc->natts, values, nulls);
		if (nulls[column] || new_row->tts_isnull[column])
			changed = nulls[column] != new_row->tts_isnull[column];
		else
			changed = !datum_image_eq(values[column], new_row->tts_values[column],
									  attribute->attbyval, attribute->attlen);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	bms_free(keys);
	return changed;
}

TM_Result
mt_change_update(const MtChange *change, TupleTableSlot *new_row, MtUpdated *updated)
{
	MtWriter *writer = mt_writer_get(change->rel, change->cid);
	MtPatch met;

	slot_getallattrs(new_row);
	updated->stamp = mt_writer_stamp(writer);
	updated->mode = changes_key(change->rel, change->id, new_row)
						? LockTupleExclusive
						: LockTupleNoKeyExclusive;

	MtPatch patch = {MT_PATCH_UPDATE, updated->mode, updated->stamp,
					 mt_writer_next_id(writer)};
	TM_Result result = end_row(change, writer, patch, &met);

	if (result != TM_Ok)
		return result;
	updated->was_locked = met.kind == MT_PATCH_LOCK;
	updated->id = mt_writer_insert(writer, new_row);
	if (updated->id != patch.successor)
		mt_patch_set_successor(change->rel, change->id, updated->id);
	return TM_Ok;
}

/* Whether this command, or a later one, made the row. */
static bool
is_too_new(const MtChange *change, CommandId *inserted_by)
{
	MtFoundRow row;

	if (!mt_fetch(change->rel, change->id, SnapshotAny, &row, NULL))
		return false;
	if (row.tuple != NULL)
		pfree(row.tuple);
	*inserted_by = row.inserted.cid;
	return TransactionIdIsCurrentTransactionId(row.inserted.xid) &&
		   row.inserted.cid >= change->cid;
}

/*
 * Move from an update that is in the way to the newest version of the row, waiting
 * for whoever is changing that.  TM_Ok if there is one to lock.
 */
static TM_Result
follow_updates(MtChange *change, MtPatch update)
{
	change->failure->traversed = true;
	for (;;)
	{
		if (update.kind == MT_PATCH_MOVE)
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("tuple to be locked was already moved to another "
								   "partition due to concurrent update")));
		if (update.kind == MT_PATCH_DELETE)
			return fail(change, TM_Deleted, update);
		change->id = update.successor;

		MtXidState state;

		do
		{
			CHECK_FOR_INTERRUPTS();
			update = mt_patch_find(change->rel, change->id);
			state = mt_patch_ends_row(update) ? mt_xid_state(update.stamp.xid)
											  : MT_XID_ABORTED;
			if (state == MT_XID_RUNNING &&
				!mt_patch_wait(change->rel, change->id, update.stamp.xid, change->wait,
							   XLTW_FetchUpdated))
				return TM_WouldBlock;
		} while (state == MT_XID_RUNNING);
		if (state == MT_XID_ABORTED)
			return TM_Ok;
	}
}

TM_Result
mt_change_lock(MtChange *change, LockTupleMode mode, uint8 flags)
{
	MtPatchRequest request = {
		.patch = {MT_PATCH_LOCK, mode, {GetCurrentTransactionId(), change->cid}},
		.wait = change->wait,
		.lock_successors = (flags & TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS) != 0};
	BulkChange missed = find_missed_change(change);

	/* This makes the executor test its conditions again, on the latest values. */
	change->failure->traversed =
		missed == MUTATED && (flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION);
	if (missed == DROPPED)
		return fail(change, TM_Deleted, (MtPatch){MT_PATCH_NONE});
	if (missed == MUTATED && !change->failure->traversed)
	{
		reread.xid = request.patch.stamp.xid;
		reread.relid = RelationGetRelid(change->rel);
		reread.id = change->id;
	}
	for (;;)
	{
		MtPatch met = {.stamp.xid = request.patch.stamp.xid};

		if (is_too_new(change, &met.stamp.cid))
			return fail(change,
						change->failure->traversed ? TM_SelfModified : TM_Invisible,
						met);

		TM_Result result = mt_patch_add(change->rel, change->id, &request, &met);

		if (result == TM_Ok)
		{
			mt_activity_note_patches(change->rel, 1);
			return TM_Ok;
		}
		if (result != TM_Updated || !(flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION))
			return fail(change, result, met);
		result = follow_updates(change, met);
		if (result != TM_Ok)
			return result;
	}
}
