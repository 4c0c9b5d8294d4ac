/*
 * snapshot.c
 *		A table as one PostgreSQL snapshot sees it.
 */
#include "compat.h"

#include "miscadmin.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "table/insert.h"
#include "table/mutation.h"
#include "table/replay.h"
#include "table/snapshot.h"

MtFoldMark
mt_manifest_fold_mark(const MtManifest *manifest)
{
	const MtEntryList *folds = &manifest->of[MT_ENTRY_FOLD];
	MtFoldMark mark = {0};

	if (folds->count == 0)
		return mark;

	const MtEntry *entry = &folds->entries[folds->count - 1];

	memcpy(&mark, entry->extra, Min(entry->extra_size, sizeof(mark)));
	if (entry->extra_size != sizeof(mark) || mark.nranges > MT_FOLD_RANGES)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("fold mark in manifest entry %llu is damaged",
							   (unsigned long long) entry->id)));
	return mark;
}

Snapshot
mt_snapshot_of_now(void)
{
	/* GetSnapshotData() keeps its arrays here.  It also works in parallel mode. */
	static SnapshotData now = {SNAPSHOT_MVCC};

	GetSnapshotData(&now);
	now.curcid = InvalidCommandId;
	return &now;
}

static void
open_parts(MtSnapshot *table)
{
	const MtEntryList *entries = &table->manifest->of[MT_ENTRY_PART];
	const MtEntry **masks = mt_masks_of_parts(table->manifest);
	const MtSchema *schema = mt_schema_get(table->rel);

	table->nparts = entries->count;
	table->parts = palloc0(sizeof(MtSnapshotPart) * entries->count);
	for (int i = 0; i < entries->count; i++)
	{
		MtSnapshotPart *part = &table->parts[i];
		const MtEntry *entry = &entries->entries[i];

		CHECK_FOR_INTERRUPTS();
		part->entry = entry;
		part->part = mt_part_open(table->rel, schema, entry->id, &entry->blob);
		if ((uint64) mt_part_info(part->part)->nrows != entry->rows)
			mt_blob_damaged(&(MtBlobSource){table->rel, entry->blob, entry->id},
							"Its number of rows differs from the manifest's.");
		mt_mutations_attach(part->part, schema, table->manifest, entry);
		part->mask = masks[i];
		if (part->mask != NULL && part->mask->rows > 0)
		{
			part->dead = mt_mask_read(table->rel, part->mask, entry->rows);
			part->ndead = part->mask->rows;
		}
	}
	pfree(masks);
}

MtSnapshot *
mt_snapshot_take(Relation rel, Snapshot snapshot)
{
	MtSnapshot *table = palloc0(sizeof(MtSnapshot));

	mt_insert_flush(rel);
	table->rel = rel;
	table->owns_snapshot = snapshot == NULL || snapshot->snapshot_type != SNAPSHOT_MVCC;
	if (table->owns_snapshot)
		snapshot = RegisterSnapshot(mt_snapshot_of_now());
	else
		PredicateLockRelation(rel, snapshot);
	table->snapshot = snapshot;
	table->manifest = mt_manifest_get(rel, snapshot);
	table->mark = mt_manifest_fold_mark(table->manifest);
	open_parts(table);
	table->replay = mt_replay_deletions(table);
	return table;
}

void
mt_snapshot_release(MtSnapshot *snapshot)
{
	for (int i = 0; i < snapshot->nparts; i++)
		mt_part_close(snapshot->parts[i].part);
	mt_replay_release(snapshot->replay);
	if (snapshot->owns_snapshot)
		UnregisterSnapshot(snapshot->snapshot);
	pfree(snapshot->parts);
	pfree(snapshot);
}

MtBatch *
mt_snapshot_read_rows(MtSnapshot *snapshot, MtRowId *from, MtArena *arena)
{
	if (snapshot->snapshot == NULL)
		return NULL;
	return mt_fold_read_rows(snapshot->rel, snapshot->snapshot, &snapshot->mark, NULL,
							 from, arena);
}
