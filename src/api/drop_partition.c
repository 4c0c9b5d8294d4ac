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

#include "api/open.h"
#include "merge/fold.h"
#include "part/part.h"
#include "schema/refusals.h"
#include "table/activity.h"
#include "table/entry.h"
#include "table/mask.h"

/* The value of a part's partition, or NULL if it is NULL or not known. */
static const Datum *
value_of(Relation rel, const MtEntry *entry)
{
	const MtPartInfo *info =
		mt_part_info(mt_part_open(rel, mt_schema_get(rel), entry->id, &entry->blob));

	return info->has_partition && !info->partition_is_null ? &info->partition : NULL;
}

/* Flags the parts that have the id, or a value equal to theirs, as 1.00 is to 1.0. */
static bool *
find_parts(Relation rel, const MtEntryList *parts, const char *partition_id)
{
	const MtKey *key = mt_schema_get(rel)->partition;
	bool *chosen = palloc(sizeof(bool) * parts->count);
	const MtEntry *named = NULL;
	const Datum *wanted;
	SortSupportData order;

	for (int i = 0; i < parts->count; i++)
	{
		chosen[i] = strcmp(mt_entry_current_partition_id(rel, &parts->entries[i]),
						   partition_id) == 0;
		if (chosen[i])
			named = &parts->entries[i];
	}
	if (named == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("table \"%s\" has no partition \"%s\"",
						RelationGetRelationName(rel), partition_id),
				 errhint("The view mergetree.partitions lists each partition_id.")));
	if (key == NULL || mt_equal_means_identical(key) ||
		(wanted = value_of(rel, named)) == NULL)
		return chosen;

	mt_key_sort_support(key, &order, false);
	for (int i = 0; i < parts->count; i++)
	{
		const Datum *value = value_of(rel, &parts->entries[i]);

		chosen[i] |= value != NULL &&
					 ApplySortComparator(*value, false, *wanted, false, &order) == 0;
	}
	return chosen;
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
	const bool *chosen;
	int64 nrows = 0;

	mt_check_row_removal(rel, "a dropped partition");
	mt_bulk_change_fold(rel,
						schema->partition != NULL && !mt_partition_follows_key(schema));

	snapshot = RegisterSnapshot(mt_fold_snapshot());
	manifest = mt_manifest_get(rel, snapshot);
	masks = mt_masks_of_parts(manifest);
	chosen = find_parts(rel, &manifest->of[MT_ENTRY_PART], partition_id);
	for (int i = 0; i < manifest->of[MT_ENTRY_PART].count; i++)
	{
		const MtEntry *part = &manifest->of[MT_ENTRY_PART].entries[i];

		if (!chosen[i])
			continue;
		mt_fold_retire(rel, part, MT_CHANGES_ROWS);
		if (masks[i] != NULL)
			mt_fold_retire(rel, masks[i], MT_CHANGES_ROWS);
		nrows += (int64) (part->rows - (masks[i] != NULL ? masks[i]->rows : 0));
	}
	UnregisterSnapshot(snapshot);

	mt_activity_count_removed(rel, nrows);
	mt_bulk_change_close(rel);
	PG_RETURN_INT64(nrows);
}
