/*
 * storage.c
 *		Create, copy, empty and drop a table's storage.
 */
#include "compat.h"

#include "access/multixact.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/storage.h"
#include "catalog/storage_xlog.h"
#include "lifecycle/internal.h"
#include "lifecycle/lifecycle.h"
#include "miscadmin.h"
#include "schema/schema.h"
#include "storage/bufmgr.h"
#include "storage/file.h"
#include "storage/smgr.h"
#include "utils/snapmgr.h"

#define COPY_BYTES ((Size) 32 * MT_BLOB_PAGE_BYTES)

static object_access_hook_type next_object_access_hook;

List *
mt_entries_with_files(Relation rel)
{
	const MtManifest *manifest;
	List *entries = NIL;

	if (!RelationIsPermanent(rel))
		return NIL;
	manifest = mt_manifest_get_all(rel);
	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
		for (int i = 0; i < manifest->of[kind].count; i++)
		{
			const MtEntry *entry = &manifest->of[kind].entries[i];

			CHECK_FOR_INTERRUPTS();
			if (OidIsValid(entry->blob.file) &&
				!(kind == MT_ENTRY_DETACHED &&
				  mt_manifest_find(manifest, MT_ENTRY_PART, entry->part_id)) &&
				mt_file_holds(mt_file_locator(rel->rd_locator, entry->blob.file),
							  entry->blob.id))
				entries = lappend(entries, (void *) entry);
		}
	return entries;
}

uint64
mt_lifecycle_file_bytes(Relation rel)
{
	uint64 bytes = 0;
	ListCell *cell;

	foreach (cell, mt_entries_with_files(rel))
		bytes += mt_blob_bytes_on_disk(&((const MtEntry *) lfirst(cell))->blob);
	return bytes;
}

/* Damage must not keep a table from being dropped.  The sweep finds its files. */
static List *
entries_to_drop(Relation rel)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	List *volatile entries = NIL;

	if (!RelationIsPermanent(rel) ||
		smgrnblocks(RelationGetSmgr(rel), MAIN_FORKNUM) == 0)
		return NIL;
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		entries = mt_entries_with_files(rel);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = owner;
		if (error->sqlerrcode == ERRCODE_DATA_CORRUPTED ||
			error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED)
		{
			error->elevel = WARNING;
			error->hint = "Its part files will be removed in the background.";
		}
		ThrowErrorData(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return entries;
}

void
mt_drop_file_at_commit(RelFileLocator file)
{
	RelationData stand_in = {.rd_locator = file, .rd_backend = INVALID_PROC_NUMBER};

	RelationDropStorage(&stand_in);
}

static void
drop_files_at_commit(Relation rel)
{
	List *entries = entries_to_drop(rel);
	ListCell *cell;

	/* The guard is also missing when it goes first in DROP EXTENSION. */
	if (entries == NIL || (!mt_file_lock_guard() && mt_upgrade_is_prepared()))
		return;
	foreach (cell, entries)
		mt_drop_file_at_commit(mt_file_locator(
			rel->rd_locator, ((const MtEntry *) lfirst(cell))->blob.file));
}

/* A rewrite ends by dropping its transient table, which by then has the old storage. */
static void
at_object_access(ObjectAccessType access, Oid catalog, Oid object, int column,
				 void *arg)
{
	if (next_object_access_hook)
		next_object_access_hook(access, catalog, object, column, arg);
	if (access == OAT_DROP && catalog == RelationRelationId && column == 0 &&
		mt_is_mergetree_oid(object))
	{
		Relation rel = relation_open(object, AccessExclusiveLock);

		if (RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
			drop_files_at_commit(rel);
		relation_close(rel, NoLock);
	}
}

static void
create_storage(RelFileLocator locator, char persistence)
{
	SMgrRelation smgr = RelationCreateStorage(locator, persistence, true);

	/* An empty fork is an empty table, so the init fork needs no page. */
	if (persistence == RELPERSISTENCE_UNLOGGED)
	{
		smgrcreate(smgr, INIT_FORKNUM, false);
		log_smgrcreate(&locator, INIT_FORKNUM);
		smgrimmedsync(smgr, INIT_FORKNUM);
	}
	smgrclose(smgr);
}

void
mt_lifecycle_set_new_filelocator(Relation rel, const RelFileLocator *locator,
								 char persistence, TransactionId *freeze_xid,
								 MultiXactId *min_multi)
{
	if (!RelFileLocatorEquals(rel->rd_locator, *locator))
		drop_files_at_commit(rel);
	*freeze_xid = RecentXmin;
	*min_multi = GetOldestMultiXactId();
	create_storage(*locator, persistence);
}

void
mt_lifecycle_nontransactional_truncate(Relation rel)
{
	ListCell *cell;

	foreach (cell, mt_entries_with_files(rel))
		mt_blob_free(rel, &((const MtEntry *) lfirst(cell))->blob, 1);
	RelationTruncate(rel, 0);
}

MtBlob
mt_copy_blob(const MtBlobSource *source, Relation to)
{
	MtBlobWriter *writer = mt_blob_begin(
		to, OidIsValid(source->blob.file) ? MT_BLOB_ANYWHERE : MT_BLOB_EXTENT);
	char *bytes = palloc(COPY_BYTES);

	for (uint64 done = 0; done < source->blob.size; done += COPY_BYTES)
	{
		Size size = Min(source->blob.size - done, COPY_BYTES);

		mt_blob_read(source, done, size, bytes);
		mt_blob_write(writer, bytes, size);
	}
	pfree(bytes);
	return mt_blob_finish(writer);
}

/* A number is unique only in its directory, so the copies of files get new ones. */
void
mt_lifecycle_clone(Relation from, Relation to)
{
	SMgrRelation target;
	ListCell *cell;

	FlushRelationBuffers(from);
	target = RelationGetSmgr(to);
	RelationCopyStorage(RelationGetSmgr(from), target, MAIN_FORKNUM,
						to->rd_rel->relpersistence);
	foreach (cell, mt_entries_with_files(from))
	{
		const MtEntry *entry = lfirst(cell);
		MtBlob copy = mt_copy_blob(&(MtBlobSource){from, entry->blob, entry->id}, to);

		mt_manifest_relocate(to, entry, &copy);
	}
}

void
mt_lifecycle_copy_data(Relation rel, const RelFileLocator *locator)
{
	/* The table as it will be once the catalog names the new storage. */
	Relation moved = memcpy(palloc(sizeof(RelationData)), rel, sizeof(RelationData));

	moved->rd_locator = *locator;
	moved->rd_smgr = NULL;
	moved->rd_firstRelfilelocatorSubid = GetCurrentSubTransactionId();
	moved->pgstat_enabled = false;
	moved->pgstat_info = NULL;

	create_storage(*locator, rel->rd_rel->relpersistence);
	PG_TRY();
	{
		mt_lifecycle_clone(rel, moved);
	}
	PG_FINALLY();
	{
		RelationCloseSmgr(moved);
	}
	PG_END_TRY();
	drop_files_at_commit(rel);
	RelationDropStorage(rel);
}

void
mt_lifecycle_init(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = at_object_access;
	mt_template_init();
	mt_size_init();
}
