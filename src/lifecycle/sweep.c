/*
 * sweep.c
 *		Remove part files that no manifest names.
 *
 * A file goes only if it has a label, its creator has ended, and its table, looked up
 * after that, is gone for good or does not name it.
 */
#include "compat.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_tablespace.h"
#include "column/sort.h"
#include "lifecycle/internal.h"
#include "lifecycle/lifecycle.h"
#include "miscadmin.h"
#include "schema/schema.h"
#include "storage/file.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

List *
mt_tablespaces(void)
{
	Relation catalog = table_open(TableSpaceRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *tablespaces = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid tablespace = ((Form_pg_tablespace) GETSTRUCT(tuple))->oid;

		if (tablespace != GLOBALTABLESPACE_OID)
			tablespaces = lappend_oid(tablespaces, tablespace);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tablespaces;
}

static int
compare_tables(const ListCell *left, const ListCell *right)
{
	Oid a = ((const MtFileLabel *) lfirst(left))->table;
	Oid b = ((const MtFileLabel *) lfirst(right))->table;

	return (a > b) - (a < b);
}

struct MtNamedBlobs
{
	Size count;
	uint64 ids[FLEXIBLE_ARRAY_MEMBER];
};

MtNamedBlobs *
mt_named_blobs(const MtManifest *manifest)
{
	MtNamedBlobs *named;
	Size total = 0;

	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
		total += manifest->of[kind].count;
	named = palloc0(offsetof(MtNamedBlobs, ids) + total * sizeof(uint64));
	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
		for (int i = 0; i < manifest->of[kind].count; i++)
			named->ids[named->count++] = manifest->of[kind].entries[i].blob.id;
	qsort(named->ids, named->count, sizeof(uint64), mt_compare_ids);
	return named;
}

bool
mt_blob_is_named(uint64 blob_id, void *named)
{
	const MtNamedBlobs *blobs = named;

	return bsearch(&blob_id, blobs->ids, blobs->count, sizeof(uint64),
				   mt_compare_ids) != NULL;
}

static List *
unnamed_by(Relation rel, List *labels)
{
	MtNamedBlobs *named = mt_named_blobs(mt_manifest_get_all(rel));
	List *unnamed = NIL;
	ListCell *cell;

	foreach (cell, labels)
		if (!mt_blob_is_named(((const MtFileLabel *) lfirst(cell))->blob_id, named))
			unnamed = lappend(unnamed, lfirst(cell));
	return unnamed;
}

static void
unlink_labelled(RelFileLocator table, List *labels)
{
	RelFileLocator *files = palloc(list_length(labels) * sizeof(RelFileLocator));
	int nfiles = 0;
	ListCell *cell;

	foreach (cell, labels)
	{
		const MtFileLabel *label = lfirst(cell);

		files[nfiles] = mt_file_locator(table, label->file);
		if (!mt_file_holds(files[nfiles], label->blob_id))
			continue;
		ereport(LOG, (errmsg("removing orphaned mergetree part file \"%s\"",
							 mt_relation_path(files[nfiles]))));
		nfiles++;
	}
	mt_file_unlink(files, nfiles);
}

static Oid
find_committed_table(RelFileLocator table)
{
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	return RelidByRelfilenumber(table.spcOid, table.relNumber);
}

/*
 * Also finds the new storage of a prepared transaction, whose lock lasts until caches
 * know of its commit.  A dirty snapshot can miss a row that is being updated.
 */
static Oid
find_table(RelFileLocator table)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	Oid tablespace = table.spcOid == MyDatabaseTableSpace ? InvalidOid : table.spcOid;
	Oid relid = InvalidOid;
	SnapshotData dirty;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&keys[0], Anum_pg_class_reltablespace, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(tablespace));
	ScanKeyInit(&keys[1], Anum_pg_class_relfilenode, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table.relNumber));
	scan = systable_beginscan(catalog, ClassTblspcRelfilenodeIndexId, true, &dirty,
							  lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		if (((Form_pg_class) GETSTRUCT(tuple))->relpersistence != RELPERSISTENCE_TEMP)
			relid = ((Form_pg_class) GETSTRUCT(tuple))->oid;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return OidIsValid(relid) ? relid : find_committed_table(table);
}

/* False if some of one table's files stay undecided. */
static bool
sweep_table(RelFileLocator table, List *labels)
{
	List *ended = NIL;
	List *orphans;
	ListCell *cell;
	Oid relid;

	foreach (cell, labels)
		if (VirtualXactLock(((const MtFileLabel *) lfirst(cell))->vxid, false))
			ended = lappend(ended, lfirst(cell));

	relid = find_table(table);
	if (!OidIsValid(relid))
	{
		/* This transaction may have dropped the storage itself, and yet roll back. */
		if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
			return false;
		orphans = ended;
	}
	else
	{
		Relation rel;

		if (!ConditionalLockRelationOid(relid, AccessShareLock))
			return false;
		if (find_committed_table(table) != relid)
		{
			UnlockRelationOid(relid, AccessShareLock);
			return false;
		}
		rel = relation_open(relid, NoLock);
		orphans = mt_is_mergetree(rel) ? unnamed_by(rel, ended) : ended;
		relation_close(rel, AccessShareLock);
	}
	unlink_labelled(table, orphans);
	return list_length(ended) == list_length(labels);
}

typedef struct TableFiles
{
	RelFileLocator table;
	List *labels;
	bool decided;
} TableFiles;

static void
sweep_group(void *arg)
{
	TableFiles *group = arg;

	group->decided = sweep_table(group->table, group->labels);
}

static bool
sweep_tablespace(Oid tablespace, MemoryContext per_table)
{
	List *labels = mt_file_list(tablespace, MyDatabaseId);
	bool decided = true;

	list_sort(labels, compare_tables);
	for (int i = 0; i < list_length(labels);)
	{
		RelFileNumber table = ((const MtFileLabel *) list_nth(labels, i))->table;
		TableFiles group = {{tablespace, MyDatabaseId, table}};
		MemoryContext caller = MemoryContextSwitchTo(per_table);

		while (i < list_length(labels) &&
			   ((const MtFileLabel *) list_nth(labels, i))->table == table)
			group.labels = lappend(group.labels, list_nth(labels, i++));
		if (OidIsValid(table))
		{
			mt_unless_damaged(sweep_group, &group,
							  "Its part files stay until it is restored or dropped.");
			decided &= group.decided;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_table);
	}
	list_free_deep(labels);
	return decided;
}

bool
mt_lifecycle_sweep(void)
{
	MemoryContext per_table;
	bool decided = true;
	ListCell *cell;

	/* Without the guard, finish_upgrade() will sweep. */
	if (!mt_file_lock_guard())
	{
		if (mt_upgrade_is_prepared())
			ereport(
				WARNING,
				(errmsg("mergetree is prepared for an upgrade, and frees no part file"),
				 errhint("After pg_upgrade, run CALL mergetree.finish_upgrade().")));
		return true;
	}
	per_table = AllocSetContextCreate(CurrentMemoryContext, "mergetree sweep",
									  ALLOCSET_DEFAULT_SIZES);
	foreach (cell, mt_tablespaces())
		decided &= sweep_tablespace(lfirst_oid(cell), per_table);
	MemoryContextDelete(per_table);
	return decided;
}
