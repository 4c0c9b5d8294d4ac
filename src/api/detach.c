/*
 * detach.c
 *		SQL functions that set a damaged part aside.  They never read the part.
 */
#include "compat.h"

#include "access/table.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "utils/builtins.h"

#include "api/open.h"
#include "table/activity.h"
#include "table/entry.h"

/* The lock ends any merge that is reading the part. */
static Relation
lock_own_table(Oid relid, const char *function)
{
	Relation rel = mt_api_open_own(relid, AccessExclusiveLock, function);

	if (!mt_is_mergetree(rel))
		mt_api_not_mergetree(rel);
	mt_activity_note_change(rel);
	return rel;
}

static const MtEntry *
find_part(Relation rel, const MtEntryList *parts, const char *name)
{
	for (int i = 0; i < parts->count; i++)
		if (strcmp(mt_part_name(&parts->entries[i]), name) == 0)
			return &parts->entries[i];
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("table \"%s\" has no active part \"%s\"",
						   RelationGetRelationName(rel), name),
					errhint("The view mergetree.parts lists them.")));
}

PG_FUNCTION_INFO_V1(mt_sql_detach_part);
Datum
mt_sql_detach_part(PG_FUNCTION_ARGS)
{
	Relation rel = lock_own_table(PG_GETARG_OID(0), "mergetree.detach_part()");
	const MtManifest *manifest = mt_manifest_get(rel, NULL);
	const MtEntryList *masks = &manifest->of[MT_ENTRY_MASK];
	MtEntry entry = *find_part(rel, &manifest->of[MT_ENTRY_PART],
							   text_to_cstring(PG_GETARG_TEXT_PP(1)));
	CommandId cid = GetCurrentCommandId(true);

	CheckTableForSerializableConflictIn(rel);
	mt_manifest_retire(rel, entry.id, cid, MT_CHANGES_ROWS);
	for (int i = 0; i < masks->count; i++)
		if (masks->entries[i].part_id == entry.id)
			mt_manifest_retire(rel, masks->entries[i].id, cid, MT_KEEPS_ROWS);
	entry.kind = MT_ENTRY_DETACHED;
	entry.part_id = entry.id;
	mt_manifest_add(rel, &entry, cid, MT_KEEPS_ROWS);
	CommandCounterIncrement();
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(mt_sql_drop_detached_parts);
Datum
mt_sql_drop_detached_parts(PG_FUNCTION_ARGS)
{
	Relation rel = lock_own_table(PG_GETARG_OID(0), "mergetree.drop_detached_parts()");
	const MtEntryList *parts = &mt_manifest_get(rel, NULL)->of[MT_ENTRY_DETACHED];

	for (int i = 0; i < parts->count; i++)
		mt_manifest_retire(rel, parts->entries[i].id, GetCurrentCommandId(true),
						   MT_KEEPS_ROWS);
	table_close(rel, NoLock);
	PG_RETURN_INT32(parts->count);
}
