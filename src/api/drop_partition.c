/*
 * drop_partition.c
 *		Remove a partition by retiring its parts.
 */
#include "compat.h"

#include "access/table.h"
#include "access/xact.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/bulk_change.h"
#include "merge/fold.h"
#include "schema/refusals.h"
#include "table/activity.h"
#include "table/entry.h"
#include "table/mask.h"

/* If so, no version of a key lies in another partition than the rest. */
static bool
key_decides_partition(const MtSchema *schema)
{
	Bitmapset *key_columns = NULL;

	if (schema->partition == NULL)
		return true;
	for (int i = 0; i < schema->nkeys; i++)
		if (schema->keys[i].value.attnum != 0)
			key_columns = bms_add_member(key_columns, schema->keys[i].value.attnum - 1);
	return bms_is_subset(schema->partition->value.inputs, key_columns);
}

PG_FUNCTION_INFO_V1(mt_sql_drop_partition);
Datum
mt_sql_drop_partition(PG_FUNCTION_ARGS)
{
	Relation rel = mt_bulk_change_open(PG_GETARG_OID(0), "mergetree.drop_partition()");
	const char *partition_id = text_to_cstring(PG_GETARG_TEXT_PP(1));
	const MtSchema *schema = mt_schema_get(rel);
	const MtManifest *manifest;
	const MtEntry **masks;
	Snapshot snapshot;
	bool found = false;
	int64 nrows = 0;

	mt_check_row_removal(rel, "a dropped partition");
	(void) mt_fold_now(rel, schema->options.engine == MT_ENGINE_REPLACING &&
								!key_decides_partition(schema));

	snapshot = RegisterSnapshot(mt_fold_snapshot());
	manifest = mt_manifest_get(rel, snapshot);
	masks = mt_masks_of_parts(manifest);
	for (int i = 0; i < manifest->of[MT_ENTRY_PART].count; i++)
	{
		const MtEntry *part = &manifest->of[MT_ENTRY_PART].entries[i];

		if (strcmp(mt_entry_partition_id(part), partition_id) != 0)
			continue;
		found = true;
		mt_fold_retire(rel, part, MT_CHANGES_ROWS);
		if (masks[i] != NULL)
			mt_fold_retire(rel, masks[i], MT_CHANGES_ROWS);
		nrows += (int64) (part->rows - (masks[i] != NULL ? masks[i]->rows : 0));
	}
	UnregisterSnapshot(snapshot);
	if (!found)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("table \"%s\" has no partition \"%s\"",
						RelationGetRelationName(rel), partition_id),
				 errhint("The view mergetree.partitions lists each partition_id.")));

	mt_activity_count_removed(rel, nrows);
	mt_bulk_change_close(rel);
	PG_RETURN_INT64(nrows);
}
