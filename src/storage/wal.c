/*
 * wal.c
 *		The resource manager's callbacks, and the records that change no page.
 */
#include "compat.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "storage/edit.h"
#include "storage/file.h"
#include "storage/standby.h"
#include "storage/wal.h"

typedef struct Conflict
{
	RelFileLocator table;
	TransactionId xid;
} Conflict;

static uint8
record_type(XLogReaderState *record)
{
	return XLogRecGetInfo(record) & ~XLR_INFO_MASK;
}

static void
redo(XLogReaderState *record)
{
	const Conflict *conflict = (const Conflict *) XLogRecGetData(record);

	switch (record_type(record))
	{
		case MT_WAL_EDIT:
			mt_edit_redo(record);
			break;
		case MT_WAL_CONFLICT:
			if (InHotStandby)
				mt_resolve_snapshot_conflict(conflict->xid, conflict->table);
			break;
		case MT_WAL_DROP_FILES:
			mt_file_redo_unlink(record);
			break;
		case MT_WAL_LABEL:
			mt_file_redo_label(record);
			break;
		case MT_WAL_CHANGE:
			break;
		default:
			elog(PANIC, "unknown mergetree record type %u", record_type(record));
	}
}

static void
describe(StringInfo out, XLogReaderState *record)
{
	const Conflict *conflict = (const Conflict *) XLogRecGetData(record);
	const RelFileLocator *files = (const RelFileLocator *) XLogRecGetData(record);

	if (record_type(record) == MT_WAL_CONFLICT)
		appendStringInfo(out, "rel %u/%u/%u; xid %u", conflict->table.spcOid,
						 conflict->table.dbOid, conflict->table.relNumber,
						 conflict->xid);
	else if (record_type(record) == MT_WAL_DROP_FILES)
		for (Size i = 0; i < XLogRecGetDataLen(record) / sizeof(*files); i++)
			appendStringInfo(out, "%s%u/%u/%u", i > 0 ? " " : "", files[i].spcOid,
							 files[i].dbOid, files[i].relNumber);
}

static const char *
identify(uint8 info)
{
	switch (info & ~XLR_INFO_MASK)
	{
		case MT_WAL_EDIT:
			return "EDIT";
		case MT_WAL_CONFLICT:
			return "CONFLICT";
		case MT_WAL_DROP_FILES:
			return "DROP_FILES";
		case MT_WAL_CHANGE:
			return "CHANGE";
		case MT_WAL_LABEL:
			return "LABEL";
		default:
			return NULL;
	}
}

void
mt_wal_init(MtWalDecoder decode)
{
	static RmgrData manager = {.rm_name = "mergetree",
							   .rm_redo = redo,
							   .rm_desc = describe,
							   .rm_identify = identify};

	manager.rm_decode = decode;
	RegisterCustomRmgr(MT_RMGR_ID, &manager);
	mt_file_init();
}

void
mt_wal_log_conflict(Relation rel, TransactionId xid)
{
	Conflict conflict = {rel->rd_locator, xid};

	if (!RelationNeedsWAL(rel) || !XLogStandbyInfoActive() ||
		!TransactionIdIsNormal(xid))
		return;
	XLogBeginInsert();
	XLogRegisterData((char *) &conflict, sizeof(conflict));
	XLogInsert(MT_RMGR_ID, MT_WAL_CONFLICT);
}
