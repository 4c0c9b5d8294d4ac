/*
 * logical.c
 *		Log changed rows, and hand them to logical decoding.
 */
#include "compat.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "replication/decode.h"
#include "replication/logical.h"
#include "replication/reorderbuffer.h"
#include "replication/snapbuild.h"
#include "table/logical.h"
#include "utils/datum.h"
#include "utils/memutils.h"

/* The numbers are stored. */
typedef enum Action
{
	ACTION_INSERT = 0,
	ACTION_UPDATE = 1,
	ACTION_DELETE = 2
} Action;

/* The old tuple follows, then the new one.  A size of 0 means no tuple. */
typedef struct Change
{
	RelFileLocator table;
	uint32 action;
	uint32 old_size;
	uint32 new_size;
} Change;

static bool
is_key(const Bitmapset *key, int column)
{
	return bms_is_member(column + 1 - FirstLowInvalidHeapAttributeNumber, key);
}

/* The columns of key, or all if that is NULL. */
static HeapTuple
flat_tuple(Relation rel, TupleTableSlot *row, const Bitmapset *key)
{
	TupleDesc desc = RelationGetDescr(rel);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	slot_getallattrs(row);
	for (int i = 0; i < desc->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(desc, i);

		values[i] = row->tts_values[i];
		nulls[i] =
			row->tts_isnull[i] || column->attisdropped || (key && !is_key(key, i));
		if (!nulls[i] && column->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(
				detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
	return heap_form_tuple(desc, values, nulls);
}

static bool
key_changes(const Bitmapset *key, TupleTableSlot *old_row, TupleTableSlot *row)
{
	TupleDesc desc = row->tts_tupleDescriptor;

	slot_getallattrs(old_row);
	slot_getallattrs(row);
	for (int i = 0; i < desc->natts; i++)
		if (is_key(key, i) &&
			(old_row->tts_isnull[i] || row->tts_isnull[i] ||
			 !datum_image_eq(old_row->tts_values[i], row->tts_values[i],
							 TupleDescAttr(desc, i)->attbyval,
							 TupleDescAttr(desc, i)->attlen)))
			return true;
	return false;
}

/* What a subscriber needs to find the old row, if the new one does not tell. */
static HeapTuple
old_identity(Relation rel, TupleTableSlot *old_row, TupleTableSlot *row)
{
	const Bitmapset *key;

	if (rel->rd_rel->relreplident == REPLICA_IDENTITY_FULL)
		return flat_tuple(rel, old_row, NULL);
	key = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_IDENTITY_KEY);
	if (bms_is_empty(key) || (row && !key_changes(key, old_row, row)))
		return NULL;
	return flat_tuple(rel, old_row, key);
}

static void
log_change(Relation rel, Action action, TupleTableSlot *old_row, TupleTableSlot *row)
{
	MemoryContext work;
	MemoryContext caller;
	HeapTuple old_tuple;
	HeapTuple tuple;
	Change change;

	if (!mt_logical_wanted(rel))
		return;
	(void) GetCurrentTransactionId();
	work = AllocSetContextCreate(CurrentMemoryContext, "mergetree change",
								 ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(work);
	old_tuple = old_row ? old_identity(rel, old_row, row) : NULL;
	tuple = row ? flat_tuple(rel, row, NULL) : NULL;
	change = (Change){rel->rd_locator, action, old_tuple ? old_tuple->t_len : 0,
					  tuple ? tuple->t_len : 0};

	/* No reader could allocate a longer record, so recovery would stop at it. */
	if ((Size) change.old_size + change.new_size > MaxAllocSize - ((Size) 8 << 20))
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("row of table \"%s\" is too large for logical decoding",
							   RelationGetRelationName(rel)),
						errdetail("A row and its replica identity may take 1016 MB.")));

	XLogBeginInsert();
	XLogRegisterData((char *) &change, sizeof(change));
	if (old_tuple)
		XLogRegisterData((char *) old_tuple->t_data, (int) old_tuple->t_len);
	if (tuple)
		XLogRegisterData((char *) tuple->t_data, (int) tuple->t_len);
	XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
	XLogInsert(MT_RMGR_ID, MT_WAL_CHANGE);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
}

void
mt_logical_insert(Relation rel, TupleTableSlot *row)
{
	log_change(rel, ACTION_INSERT, NULL, row);
}

void
mt_logical_update(Relation rel, TupleTableSlot *old_row, TupleTableSlot *row)
{
	log_change(rel, ACTION_UPDATE, old_row, row);
}

void
mt_logical_delete(Relation rel, TupleTableSlot *old_row)
{
	log_change(rel, ACTION_DELETE, old_row, NULL);
}

static MtDecodedTuple
decode_tuple(ReorderBuffer *reorder, const char *bytes, uint32 size)
{
	MtDecodedTuple decoded;
	HeapTuple tuple;

	if (size == 0)
		return NULL;
	decoded = ReorderBufferAllocTupleBuf(reorder, size - SizeofHeapTupleHeader);
	tuple = mt_decoded_tuple(decoded);
	tuple->t_len = size;
	tuple->t_tableOid = InvalidOid;
	ItemPointerSetInvalid(&tuple->t_self);
	memcpy(tuple->t_data, bytes, size);

	/* As heap's decoder leaves it: no visibility fields, nor a composite's. */
	memset(tuple->t_data, 0, offsetof(HeapTupleHeaderData, t_infomask2));
	return decoded;
}

void
mt_logical_decode(LogicalDecodingContext *context, XLogRecordBuffer *record)
{
	static const ReorderBufferChangeType actions[] = {
		[ACTION_INSERT] = REORDER_BUFFER_CHANGE_INSERT,
		[ACTION_UPDATE] = REORDER_BUFFER_CHANGE_UPDATE,
		[ACTION_DELETE] = REORDER_BUFFER_CHANGE_DELETE};
	XLogReaderState *reader = record->record;
	TransactionId xid = XLogRecGetXid(reader);
	RepOriginId origin = XLogRecGetOrigin(reader);
	const Change *change = (const Change *) XLogRecGetData(reader);
	ReorderBufferChange *queued;
	const char *tuples;

	ReorderBufferProcessXid(context->reorder, xid, record->origptr);
	if ((XLogRecGetInfo(reader) & ~XLR_INFO_MASK) != MT_WAL_CHANGE ||
		!SnapBuildProcessChange(context->snapshot_builder, xid, record->origptr) ||
		context->fast_forward || change->table.dbOid != context->slot->data.database ||
		(context->callbacks.filter_by_origin_cb &&
		 filter_by_origin_cb_wrapper(context, origin)))
		return;

	tuples = (const char *) (change + 1);
	queued = ReorderBufferAllocChange(context->reorder);
	queued->action = actions[change->action];
	queued->origin_id = origin;
	mt_decoded_locator(queued) = change->table;
	queued->data.tp.oldtuple = decode_tuple(context->reorder, tuples, change->old_size);
	queued->data.tp.newtuple =
		decode_tuple(context->reorder, tuples + change->old_size, change->new_size);
	queued->data.tp.clear_toast_afterwards = true;
	ReorderBufferQueueChange(context->reorder, xid, record->origptr, queued, false);
}
