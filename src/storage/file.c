/*
 * file.c
 *		Create, recognise and unlink part files.
 *
 * PostgreSQL's own list of files to unlink on abort is closed in parallel mode, and
 * tells standbys nothing if the transaction has no xid.  So this file keeps its own.
 */
#include "compat.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/storage_xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/file.h"
#include "storage/fork.h"
#include "storage/lmgr.h"
#include "storage/md.h"
#include "storage/page.h"
#include "storage/proc.h"
#include "storage/smgr.h"
#include "storage/wal.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#define LABEL_MAGIC "mergetree"
#define GUARD_NAME "run CALL mergetree.prepare_upgrade() first"

/* A file of this transaction, or all that its parallel workers make for a table. */
typedef struct NewFile
{
	RelFileLocator locator;	   /* of the file, or of the workers' table */
	TransactionId workers_xid; /* invalid for a file */
	VirtualTransactionId vxid;
	int level; /* 0 once that has aborted */
} NewFile;

static List *new_files; /* in TopMemoryContext */
static bool any_aborted;

static VirtualTransactionId
leader_vxid(void)
{
	return mt_vxid_of(MyProc->lockGroupLeader ? MyProc->lockGroupLeader : MyProc);
}

static void
remember(RelFileLocator locator, TransactionId workers_xid, int level)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	NewFile *file = palloc(sizeof(NewFile));

	*file = (NewFile){locator, workers_xid, leader_vxid(), level};
	new_files = lappend(new_files, file);
	MemoryContextSwitchTo(caller);
}

bool
mt_file_lock_guard(void)
{
	Oid schema = get_namespace_oid("mergetree", true);
	Oid guard = get_relname_relid(GUARD_NAME, schema);

	if (IsBinaryUpgrade || !OidIsValid(guard))
		return false;
	LockRelationOid(guard, AccessShareLock);
	return get_relname_relid(GUARD_NAME, schema) == guard;
}

static void
log_pages(RelFileLocator file, BlockNumber block, char *pages, int npages)
{
	BlockNumber *blocks = palloc(npages * sizeof(BlockNumber));
	Page *images = palloc(npages * sizeof(Page));

	for (int i = 0; i < npages; i++)
	{
		blocks[i] = block + i;
		images[i] = pages + (Size) i * BLCKSZ;
	}
	log_newpages(&file, MAIN_FORKNUM, npages, blocks, images, true);
	pfree(blocks);
	pfree(images);
}

static void
log_and_write(RelFileLocator file, BlockNumber block, char *pages, int npages)
{
	SMgrRelation smgr = smgropen(file, INVALID_PROC_NUMBER);

	/* The label is durable first, so that no crash leaves a file nobody knows. */
	if (block == 0)
	{
		log_smgrcreate(&file, MAIN_FORKNUM);
		XLogBeginInsert();
		XLogRegisterBlock(0, &file, MAIN_FORKNUM, 0, pages,
						  REGBUF_FORCE_IMAGE | REGBUF_STANDARD);
		XLogInsert(MT_RMGR_ID, MT_WAL_LABEL);
		PageSetLSN(pages, XactLastRecEnd);
		XLogFlush(XactLastRecEnd);
		smgrcreate(smgr, MAIN_FORKNUM, false);
	}
	else if (XLogIsNeeded())
		log_pages(file, block, pages, npages);

	for (int i = 0; i < npages; i++)
	{
		Page page = pages + (Size) i * BLCKSZ;
		BlockNumber at = block + i;

		/* One request to the checkpointer covers all that was written to a segment. */
		bool request_sync = i == npages - 1 || (at + 1) % RELSEG_SIZE == 0;

		PageSetChecksumInplace(page, at);
		smgrextend(smgr, MAIN_FORKNUM, at, page, !request_sync);
	}
}

/* A checkpoint or a backup that starts after the WAL record must find the pages. */
void
mt_file_append(RelFileLocator file, BlockNumber block, char *pages, int npages)
{
	MyProc->delayChkptFlags |= DELAY_CHKPT_START;
	PG_TRY();
	{
		log_and_write(file, block, pages, npages);
	}
	PG_FINALLY();
	{
		MyProc->delayChkptFlags &= ~DELAY_CHKPT_START;
	}
	PG_END_TRY();
}

RelFileNumber
mt_file_create(Relation rel, uint64 blob_id, int level)
{
	RelFileLocator file = mt_file_locator(
		rel->rd_locator,
		GetNewRelFileNumber(rel->rd_locator.spcOid, NULL, RELPERSISTENCE_PERMANENT));
	PGIOAlignedBlock page;
	MtFileLabel *label = (MtFileLabel *) mt_page_payload(page.data);

	memset(label, 0, sizeof(*label));
	strlcpy(label->magic, LABEL_MAGIC, sizeof(label->magic));
	label->version = MT_FORMAT_VERSION;
	label->blob_id = blob_id;
	label->file = file.relNumber;
	label->table = rel->rd_locator.relNumber;
	label->vxid = leader_vxid();
	label->xid = GetCurrentTransactionIdIfAny();
	mt_page_seal(page.data, blob_id, MT_PAGE_OF_LABEL, sizeof(*label));

	remember(file, InvalidTransactionId, level);
	mt_file_append(file, 0, page.data, 1);
	return file.relNumber;
}

static NewFile *
find_new_file(RelFileLocator locator)
{
	for (int i = list_length(new_files) - 1; i >= 0; i--)
	{
		NewFile *file = list_nth(new_files, i);

		if (RelFileLocatorEquals(file->locator, locator))
			return file;
	}
	return NULL;
}

void
mt_file_claim(RelFileLocator file)
{
	NewFile *entry = find_new_file(file);

	if (!entry)
		elog(ERROR, "part file %u outlived its subtransaction", file.relNumber);
	entry->level = GetCurrentTransactionNestLevel();
	if (!XLogIsNeeded())
		smgrimmedsync(smgropen(file, INVALID_PROC_NUMBER), MAIN_FORKNUM);
}

RelFileNumber
mt_file_copy(RelFileLocator from, Relation to, uint64 blob_id)
{
	RelFileLocator file = mt_file_locator(
		to->rd_locator, mt_file_create(to, blob_id, GetCurrentTransactionNestLevel()));
	SMgrRelation source = smgropen(from, INVALID_PROC_NUMBER);
	BlockNumber nblocks;

	/* Pages that redo wrote may be only in buffers. */
	FlushRelationsAllBuffers(&source, 1);
	nblocks = smgrnblocks(source, MAIN_FORKNUM);
	for (BlockNumber block = 1; block < nblocks; block++)
	{
		PGIOAlignedBlock page;

		CHECK_FOR_INTERRUPTS();
		smgrread(source, MAIN_FORKNUM, block, page.data);
		mt_file_append(file, block, page.data, 1);
	}
	mt_file_claim(file);
	return file.relNumber;
}

void
mt_blob_expect_workers(Relation rel)
{
	remember(rel->rd_locator, GetCurrentTransactionId(),
			 GetCurrentTransactionNestLevel());
}

void
mt_file_unlink(const RelFileLocator *files, int nfiles)
{
	if (nfiles == 0)
		return;

	/* The flush also covers an asynchronous commit that retired the files. */
	XLogBeginInsert();
	XLogRegisterData((char *) files, nfiles * (int) sizeof(*files));
	XLogFlush(XLogInsert(MT_RMGR_ID, MT_WAL_DROP_FILES));

	for (int i = 0; i < nfiles; i++)
	{
		NewFile *entry = find_new_file(files[i]);

		if (entry)
		{
			new_files = list_delete_ptr(new_files, entry);
			pfree(entry);
		}
	}
	DropRelationFiles((RelFileLocator *) files, nfiles, false);
}

/* Labels are read from the file system, also right after a promotion. */
void
mt_file_redo_label(XLogReaderState *record)
{
	Buffer buffer;

	if (XLogReadBufferForRedo(record, 0, &buffer) != BLK_RESTORED)
		elog(PANIC, "mergetree label record has no page image");
	FlushOneBuffer(buffer);
	UnlockReleaseBuffer(buffer);
}

void
mt_file_redo_unlink(XLogReaderState *record)
{
	/* Recovery must from now on reach this record before it serves queries. */
	XLogFlush(record->EndRecPtr);
	DropRelationFiles((RelFileLocator *) XLogRecGetData(record),
					  (int) (XLogRecGetDataLen(record) / sizeof(RelFileLocator)), true);
}

/* The first two pages.  Whatever is missing, even the file, reads as zeros. */
static void
read_start(RelFileLocator file, PGAlignedBlock pages[2])
{
	char *path = mt_relation_path(file);
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);

	memset(pages, 0, 2 * sizeof(*pages));
	if ((fd < 0 || read(fd, pages, 2 * sizeof(*pages)) < 0) && errno != ENOENT)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read file \"%s\": %m", path)));
	if (fd >= 0)
		CloseTransientFile(fd);
	pfree(path);
}

/* Either page is proof enough, so that a damaged file can still be dropped. */
bool
mt_file_holds(RelFileLocator file, uint64 blob_id)
{
	PGAlignedBlock pages[2];

	read_start(file, pages);
	return ((const MtPageHead *) pages[0].data)->blob_id == blob_id ||
		   ((const MtPageHead *) pages[1].data)->blob_id == blob_id;
}

/*
 * No user's data can pass for a label: where a label has its index, a page of rows has
 * a line pointer, which is never all ones.
 */
static bool
read_label(RelFileLocator file, MtFileLabel *label)
{
	PGAlignedBlock pages[2];
	const MtPageHead *first = (const MtPageHead *) pages[0].data;
	const MtPageHead *second = (const MtPageHead *) pages[1].data;

	read_start(file, pages);
	if (mt_page_is_sound(first, mt_page_payload(pages[0].data), first->blob_id,
						 MT_PAGE_OF_LABEL))
	{
		memcpy(label, mt_page_payload(pages[0].data), sizeof(*label));
		return memcmp(label->magic, LABEL_MAGIC, sizeof(LABEL_MAGIC)) == 0 &&
			   label->file == file.relNumber;
	}

	/* A part whose label is damaged must still be carried along. */
	*label = (MtFileLabel){.blob_id = second->blob_id, .file = file.relNumber};
	return mt_page_is_sound(second, mt_page_payload(pages[1].data), second->blob_id, 0);
}

List *
mt_file_list(Oid tablespace, Oid database)
{
	char *path = GetDatabasePath(database, tablespace);
	DIR *directory = AllocateDir(path);
	const struct dirent *entry;
	List *labels = NIL;

	if (!directory && errno == ENOENT)
		return NIL;
	while ((entry = ReadDir(directory, path)) != NULL)
	{
		RelFileLocator file = {tablespace, database, atooid(entry->d_name)};
		MtFileLabel label;

		CHECK_FOR_INTERRUPTS();
		if (file.relNumber >= FirstNormalObjectId &&
			strspn(entry->d_name, "0123456789") == strlen(entry->d_name) &&
			read_label(file, &label))
			labels =
				lappend(labels, memcpy(palloc(sizeof(label)), &label, sizeof(label)));
	}
	FreeDir(directory);
	return labels;
}

static void
add_workers_files(StringInfo doomed, const NewFile *workers)
{
	ListCell *cell;

	foreach (cell, mt_file_list(workers->locator.spcOid, workers->locator.dbOid))
	{
		const MtFileLabel *label = lfirst(cell);
		RelFileLocator file = mt_file_locator(workers->locator, label->file);

		if (label->table == workers->locator.relNumber &&
			label->xid == workers->workers_xid &&
			VirtualTransactionIdEquals(label->vxid, workers->vxid) &&
			!find_new_file(file))
			appendBinaryStringInfo(doomed, (const char *) &file, sizeof(file));
	}
}

/* Runs when the aborted transaction's buffer pins are gone, and its workers too. */
static void
unlink_aborted(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	StringInfoData doomed;
	ListCell *cell;

	if (phase != RESOURCE_RELEASE_LOCKS || !any_aborted)
		return;
	any_aborted = false;
	initStringInfo(&doomed);
	foreach (cell, new_files)
	{
		const NewFile *file = lfirst(cell);

		if (file->level == 0 && TransactionIdIsValid(file->workers_xid))
			add_workers_files(&doomed, file);
	}
	foreach (cell, new_files)
	{
		NewFile *file = lfirst(cell);

		if (file->level != 0)
			continue;
		if (!TransactionIdIsValid(file->workers_xid))
			appendBinaryStringInfo(&doomed, (const char *) &file->locator,
								   sizeof(file->locator));
		new_files = foreach_delete_current(new_files, cell);
		pfree(file);
	}
	mt_file_unlink((const RelFileLocator *) doomed.data,
				   doomed.len / (int) sizeof(RelFileLocator));
	pfree(doomed.data);
}

static void
end_level(int level, bool committed)
{
	ListCell *cell;

	foreach (cell, new_files)
	{
		NewFile *file = lfirst(cell);

		if (file->level >= level)
		{
			file->level = committed ? level - 1 : 0;
			any_aborted |= !committed;
		}
	}
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			list_free_deep(new_files);
			new_files = NIL;
			mt_file_close_all();
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
			end_level(1, false);
			mt_file_close_all();
			break;
		default:
			break;
	}
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
		end_level(GetCurrentTransactionNestLevel(), event == SUBXACT_EVENT_COMMIT_SUB);
}

void
mt_file_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
	RegisterResourceReleaseCallback(unlink_aborted, NULL);
}
