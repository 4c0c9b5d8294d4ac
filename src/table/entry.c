/*
 * entry.c
 *		A part's partition, layout and name.
 */
#include "compat.h"

#include "part/part.h"
#include "table/entry.h"

void
mt_entry_describe(MtEntry *entry, const MtSchema *schema, const char *partition_id)
{
	entry->layout = mt_entry_layout(schema);
	entry->extra = partition_id;
	entry->extra_size = (uint32) strlen(partition_id) + 1;
}

const char *
mt_entry_partition_id(const MtEntry *entry)
{
	if (entry->extra_size == 0 || entry->extra_size > MT_PARTITION_ID_SIZE ||
		entry->extra[entry->extra_size - 1] != '\0')
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("partition of manifest entry %llu is damaged",
							   (unsigned long long) entry->id)));
	return entry->extra;
}

const char *
mt_entry_current_partition_id(Relation rel, const MtEntry *entry)
{
	const MtSchema *schema = mt_schema_get(rel);
	const char *id = mt_entry_partition_id(entry);

	if (!mt_partition_ids_can_change(schema))
		return id;

	MtPart *part = mt_part_open(rel, schema, entry->id, &entry->blob);
	const MtPartInfo *info = mt_part_info(part);

	if (info->has_partition)
		id = mt_partition_id(schema, info->partition, info->partition_is_null);
	mt_part_close(part);
	return id;
}

uint64
mt_entry_layout(const MtSchema *schema)
{
	return (uint64) schema->partition_signature << 32 | schema->key_signature;
}

char *
mt_part_name(const MtEntry *entry)
{
	return psprintf("%s_" UINT64_FORMAT "_" UINT64_FORMAT "_%u",
					mt_entry_partition_id(entry), entry->first_source,
					entry->last_source, entry->level);
}

static char *
recall_part_name(Relation rel, uint64 part_id)
{
	const MtEntry *entry = mt_manifest_recall(rel, part_id);

	return entry && entry->kind == MT_ENTRY_PART && entry->extra ? mt_part_name(entry)
																 : NULL;
}

void
mt_entry_init(void)
{
	mt_blob_part_name_hook = recall_part_name;
}
