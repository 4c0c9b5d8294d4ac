/*
 * check_table.c
 *		mergetree.check_table(): read every part, and list the damaged ones.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "api/open.h"
#include "api/report.h"
#include "part/part.h"
#include "table/entry.h"
#include "table/insert.h"
#include "table/mask.h"

static void
check_part(Relation rel, const MtEntry *entry, const MtEntry *mask)
{
	const MtSchema *schema = mt_schema_get(rel);
	MtOwnerContext user = mt_owner_enter(schema->owner);
	MtPart *part = mt_part_open(rel, schema, entry->id, &entry->blob);
	const MtPartInfo *info = mt_part_info(part);

	mt_part_check(part);
	if ((uint64) info->nrows != entry->rows || info->min_row_id != entry->min_row_id ||
		info->max_row_id != entry->max_row_id)
		mt_blob_damaged(&(MtBlobSource){.rel = rel, .part_id = entry->id},
						"The part's rows are not those that the manifest lists.");
	if (mask != NULL)
		mt_mask_read(rel, mask, entry->rows);
	mt_owner_leave(user);
}

/* The error that checking raises if the part is damaged, or else NULL. */
static ErrorData *
find_damage(Relation rel, const MtEntry *entry, const MtEntry *mask)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		check_part(rel, entry, mask);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	return error;
}

static Relation
open_readable_table(Oid relid)
{
	const char *name = mt_api_relation_name(relid);

	if (!mt_report_may_read(relid))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relid)),
					   name);

	Relation rel = mt_report_open(relid);

	if (rel == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("\"%s\" is not a mergetree table that this session can read", name),
			 get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
				 ? errhint("Check each of its partitions.")
				 : 0));
	return rel;
}

PG_FUNCTION_INFO_V1(mt_sql_check_table);
Datum
mt_sql_check_table(PG_FUNCTION_ARGS)
{
	MtReport report = mt_report_begin(fcinfo);
	Relation rel = open_readable_table(PG_GETARG_OID(0));

	mt_insert_flush(rel);

	const MtManifest *manifest = mt_manifest_get(rel, GetActiveSnapshot());
	const MtEntryList *parts = &manifest->of[MT_ENTRY_PART];
	const MtEntry **masks = mt_masks_of_parts(manifest);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree check_table", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < parts->count; i++)
	{
		const MtEntry *entry = &parts->entries[i];
		const ErrorData *error = find_damage(rel, entry, masks[i]);

		if (error != NULL)
		{
			mt_report_text(&report, mt_part_name(entry));
			mt_report_text(&report,
						   error->detail != NULL ? error->detail : error->message);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}
