/*
 * snapshot.c
 *		A table as one PostgreSQL snapshot sees it.
 */
#include "compat.h"

#include "miscadmin.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "rows/deletions.h"
#include "rows/idset.h"
#include "table/insert.h"
#include "table/mutation.h"
#include "table/snapshot.h"

/* Looking one id up in a part costs as much as reading this many of its ids. */
#define LOOKUP_COST 32

/* The deletions that a snapshot sees and no mask has yet. */
typedef struct Deletions
{
	const MtSnapshot *table;
	MtRowId *ids;
	Size count;
	Size capacity;
	MtIdSet *set; /* the same ids, once needed */
} Deletions;

#define ST_SORT sort_ids
#define ST_ELEMENT_TYPE MtRowId
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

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
collect_deletions(void *arg, MtStamp stamp, const MtRowId *ids, int nids)
{
	Deletions *deletions = arg;
	const MtSnapshot *table = deletions->table;

	if (!mt_stamp_visible(stamp, table->snapshot))
	{
		mt_note_unseen_write(table->rel, stamp.xid, table->snapshot);
		return;
	}
	if (deletions->count + nids > deletions->capacity)
	{
		deletions->capacity = 2 * (deletions->count + nids);

		Size bytes = deletions->capacity * sizeof(MtRowId);

		deletions->ids = deletions->ids != NULL
							 ? repalloc_huge(deletions->ids, bytes)
							 : palloc_extended(bytes, MCXT_ALLOC_HUGE);
	}
	memcpy(deletions->ids + deletions->count, ids, nids * sizeof(MtRowId));
	deletions->count += nids;
}

/* How many of the sorted ids are below the given one. */
static Size
count_below(const Deletions *deletions, MtRowId id)
{
	Size low = 0;
	Size high = deletions->count;

	while (low < high)
	{
		Size middle = low + (high - low) / 2;

		if (deletions->ids[middle] < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
mark_dead(MtSnapshotPart *part, uint64 position)
{
	if (part->dead != NULL && mt_mask_has(part->dead, position))
		return;

	/* The stored mask is shared, so the first change goes to a copy. */
	if (part->nunfolded == 0)
	{
		Size bytes = MT_MASK_WORDS(part->entry->rows) * sizeof(uint64);
		uint64 *copy = palloc_extended(bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

		if (part->dead != NULL)
			memcpy(copy, part->dead, bytes);
		part->dead = copy;
	}
	unconstify(uint64 *, part->dead)[position / 64] |= UINT64CONST(1)
													   << (position % 64);
	part->ndead++;
	part->nunfolded++;
}

static void
mark_by_reading_ids(MtSnapshotPart *part, Deletions *deletions)
{
	const MtPartInfo *info = mt_part_info(part->part);
	int id_column = mt_schema_get(deletions->table->rel)->ncolumns;
	MtArena *arena = mt_arena_create();

	if (deletions->set == NULL)
	{
		deletions->set = mt_idset_create();
		for (Size i = 0; i < deletions->count; i++)
			mt_idset_add(deletions->set, deletions->ids[i]);
	}
	for (int granule = 0; granule < info->ngranules; granule++)
	{
		CHECK_FOR_INTERRUPTS();
		mt_arena_reset(arena);

		MtBatch *batch = mt_part_batch(part->part, granule, arena);
		const MtVector *ids = mt_batch_column(batch, id_column);

		for (int row = 0; row < batch->nrows; row++)
			if (mt_idset_has(deletions->set, ids->ints[mt_vector_entry(ids, row)]))
				mark_dead(part, info->granule_starts[granule] + row);
	}
	mt_arena_destroy(arena);
}

static void
apply_deletions(MtSnapshotPart *part, Deletions *deletions)
{
	Size first = count_below(deletions, part->entry->min_row_id);
	Size end = count_below(deletions, part->entry->max_row_id + 1);

	if (first == end)
		return;
	if ((end - first) * LOOKUP_COST > part->entry->rows)
		mark_by_reading_ids(part, deletions);
	else
		for (Size i = first; i < end; i++)
		{
			int64 position = mt_part_find_row(part->part, deletions->ids[i]);

			CHECK_FOR_INTERRUPTS();
			if (position >= 0)
				mark_dead(part, position);
		}
	mt_part_release_buffers(part->part);
}

static void
apply_deletion_log(MtSnapshot *table)
{
	Deletions deletions = {table};

	mt_deletions_visit(table->rel, table->mark.deletions_from, collect_deletions,
					   &deletions);
	if (deletions.count == 0)
		return;
	sort_ids(deletions.ids, deletions.count);
	for (int i = 0; i < table->nparts; i++)
		apply_deletions(&table->parts[i], &deletions);
	pfree(deletions.ids);
	if (deletions.set != NULL)
		mt_idset_destroy(deletions.set);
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
	apply_deletion_log(table);
	return table;
}

void
mt_snapshot_release(MtSnapshot *snapshot)
{
	for (int i = 0; i < snapshot->nparts; i++)
	{
		MtSnapshotPart *part = &snapshot->parts[i];

		mt_part_close(part->part);
		if (part->nunfolded > 0)
			pfree(unconstify(uint64 *, part->dead));
	}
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
