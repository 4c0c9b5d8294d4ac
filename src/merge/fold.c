/*
 * fold.c
 *		The fold lock, and the steps that rows/fold.h lays out.
 */
#include "compat.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "merge/claim.h"
#include "merge/fold.h"
#include "merge/pool.h"
#include "rows/deletions.h"
#include "table/activity.h"
#include "table/entry.h"
#include "table/insert.h"
#include "table/load.h"
#include "table/part_log.h"
#include "table/reader.h"
#include "table/snapshot.h"

/* Tables are locked under another type of tag, so this one is free. */
static LOCKTAG
fold_lock_tag(Relation rel)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, RelationGetRelid(rel), 0);
	return tag;
}

void
mt_fold_lock(Relation rel)
{
	LOCKTAG tag = fold_lock_tag(rel);

	LockAcquire(&tag, ExclusiveLock, false, false);
	if (mt_my_worker == NULL)
		mt_activity_note_holder(rel);
}

bool
mt_fold_try_lock(Relation rel)
{
	LOCKTAG tag = fold_lock_tag(rel);

	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
mt_fold_unlock(Relation rel)
{
	LOCKTAG tag = fold_lock_tag(rel);

	LockRelease(&tag, ExclusiveLock, false);
}

void
mt_fold_wait(Relation rel)
{
	LOCKTAG tag = fold_lock_tag(rel);

	LockAcquire(&tag, ExclusiveLock, false, false);
	LockRelease(&tag, ExclusiveLock, false);
}

Snapshot
mt_fold_snapshot(void)
{
	return GetTransactionSnapshot();
}

pg_noreturn static void
raise_concurrent_merge(Relation rel)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
		 errmsg("could not serialize access due to a concurrent merge of table \"%s\"",
				RelationGetRelationName(rel)),
		 errhint("Retry the transaction, or run it at READ COMMITTED.")));
	pg_unreachable();
}

void
mt_fold_retire(Relation rel, const MtEntry *entry, MtEntryEffect effect)
{
	if (!mt_manifest_retire(rel, entry->id, GetCurrentCommandId(true), effect))
		raise_concurrent_merge(rel);
}

static uint64
fold_entry_id(const MtManifest *manifest)
{
	const MtEntryList *folds = &manifest->of[MT_ENTRY_FOLD];

	return folds->count > 0 ? folds->entries[0].id : 0;
}

bool
mt_fold_is_possible(Relation rel)
{
	return !IsolationUsesXactSnapshot() ||
		   fold_entry_id(mt_manifest_get(rel, mt_fold_snapshot())) ==
			   fold_entry_id(mt_manifest_get(rel, NULL));
}

static void
publish_mark(const MtSnapshot *table, const MtFoldMark *mark)
{
	const MtEntryList *folds = &table->manifest->of[MT_ENTRY_FOLD];
	MtEntry entry = {.kind = MT_ENTRY_FOLD,
					 .extra = (const char *) mark,
					 .extra_size = sizeof(*mark)};

	for (int i = 0; i < folds->count; i++)
		mt_fold_retire(table->rel, &folds->entries[i], MT_KEEPS_ROWS);
	mt_manifest_add(table->rel, &entry, GetCurrentCommandId(true), MT_KEEPS_ROWS);
}

static void
replace_mask(Relation rel, const MtSnapshotPart *part, const uint64 *dead, uint64 ndead)
{
	if (part->mask != NULL)
		mt_fold_retire(rel, part->mask, MT_KEEPS_ROWS);
	mt_mask_store(rel, part->entry->id, dead, part->entry->rows, ndead,
				  GetCurrentCommandId(true));
}

/*
 * A repeatable snapshot may still see parts that were merged since.  Their swap
 * carried over all the deletions that it sees.
 */
static void
fold_deletions(const MtSnapshot *table)
{
	const MtManifest *latest = mt_manifest_get(table->rel, NULL);

	for (const MtSnapshotPart *part = table->parts; part < table->parts + table->nparts;
		 part++)
		if (part->nunfolded > 0 &&
			mt_manifest_find(latest, MT_ENTRY_PART, part->entry->id))
			replace_mask(table->rel, part, part->dead, part->ndead);
}

static void
fold_rows(const MtSnapshot *table, const MtFoldMark *next)
{
	MtOwnerContext saved = mt_owner_enter(mt_schema_get(table->rel)->owner);
	MtLoad *load =
		mt_load_begin(table->rel, (MtLoadOptions){.command = GetCurrentCommandId(true),
												  .keep_row_ids = true,
												  .internal = true});
	MtArena *arena = mt_arena_create();
	MtRowId from = 0;
	MtBatch *batch;

	while ((batch = mt_fold_read_rows(table->rel, table->snapshot, &table->mark, next,
									  &from, arena)) != NULL)
	{
		mt_load_batch(load, batch);
		mt_arena_reset(arena);
		mt_claim_yield(table->rel);
	}
	mt_load_end(load);
	mt_owner_leave(saved);
}

/* Log the parts that a command of this transaction added. */
static void
report_parts(Relation rel, CommandId command, TimestampTz started_at)
{
	const MtEntryList *parts = &mt_manifest_get(rel, NULL)->of[MT_ENTRY_PART];
	int64 duration = GetCurrentTimestamp() - started_at;
	int64 bytes = 0;
	int nparts = 0;

	for (const MtEntry *part = parts->entries; part < parts->entries + parts->count;
		 part++)
	{
		if (part->cmin != command || !TransactionIdIsCurrentTransactionId(part->xmin))
			continue;

		MtEvent event = {.relid = RelationGetRelid(rel),
						 .kind = MT_EVENT_FOLD,
						 .rows = (int64) part->rows,
						 .bytes = (int64) part->blob.size,
						 .duration_us = duration};

		strlcpy(event.partition_id, mt_entry_partition_id(part), MT_PARTITION_ID_SIZE);
		strlcpy(event.part_name, mt_part_name(part), MT_PART_NAME_SIZE);
		mt_part_log_add(&event);
		bytes += event.bytes;
		nparts++;
	}

	MtStatus *status = mt_status_lock(MyDatabaseId, RelationGetRelid(rel));

	status->inserted_bytes += bytes;
	status->parts_removed -= nparts;
	mt_status_unlock(status);
}

static void
note_deletions(void *found, MtStamp stamp, const MtRowId *ids, int nids)
{
	*(bool *) found = true;
}

bool
mt_fold_has_deletions(Relation rel, const MtFoldMark *mark)
{
	bool found = false;

	mt_deletions_visit(rel, mark->deletions_from, note_deletions, &found);
	return found;
}

typedef struct Search
{
	Snapshot snapshot;
	bool found;
} Search;

static void
note_unseen(void *arg, MtStamp stamp, const MtRowId *ids, int nids)
{
	Search *search = arg;

	search->found |= !mt_stamp_visible(stamp, search->snapshot) &&
					 mt_xid_state(stamp.xid) != MT_XID_ABORTED;
}

bool
mt_fold_misses_deletions(Relation rel, Snapshot snapshot, const MtFoldMark *mark)
{
	Search search = {snapshot};

	mt_deletions_visit(rel, mark->deletions_from, note_unseen, &search);
	return search.found;
}

/* A mark moves on with every xid, but only rows and patches make that worthwhile. */
static bool
is_worth_folding(const MtSnapshot *table, const MtFoldMark *next)
{
	const MtFoldMark *mark = &table->mark;

	for (int i = 0; i < table->nparts; i++)
		if (table->parts[i].nunfolded > 0)
			return true;
	if (next->deletions_from > mark->deletions_from &&
		mt_fold_has_deletions(table->rel, mark))
		return true;
	return mt_rows_last_id(table->rel) != MT_NO_ROW_ID &&
		   (next->tail != mark->tail || next->nranges != mark->nranges ||
			memcmp(next->ranges, mark->ranges, sizeof(MtIdRange) * mark->nranges) != 0);
}

static bool
fold(const MtSnapshot *table)
{
	TimestampTz started_at = GetCurrentTimestamp();
	uint64 nrows;
	MtFoldMark next = mt_fold_plan(table->rel, table->snapshot, &table->mark,
								   mt_insert_is_running(table->rel), &nrows);

	if (nrows == 0 && !is_worth_folding(table, &next))
		return false;

	CommandId command = GetCurrentCommandId(true);

	fold_deletions(table);
	if (nrows > 0)
		fold_rows(table, &next);
	publish_mark(table, &next);
	CommandCounterIncrement();
	if (nrows > 0)
		report_parts(table->rel, command, started_at);
	return true;
}

typedef struct Purge
{
	uint64 *dead;
	uint64 ndead;
} Purge;

static void
mark_superseded(const MtSnapshot *table, Purge *purges, MtBatch *batch)
{
	int ncolumns = mt_schema_get(table->rel)->ncolumns;
	const MtVector *ids = mt_batch_column(batch, MT_PART_COLUMN(ncolumns));
	const MtVector *row_ids = mt_batch_column(batch, MT_ID_COLUMN(ncolumns));
	const MtVector *positions = mt_batch_column(batch, MT_POSITION_COLUMN(ncolumns));

	for (int row = 0; row < batch->nrows; row++)
	{
		const MtEntry *entry = mt_manifest_find(table->manifest, MT_ENTRY_PART,
												ids->ints[mt_vector_entry(ids, row)]);
		int index = (int) (entry - table->manifest->of[MT_ENTRY_PART].entries);
		MtPart *part = table->parts[index].part;
		int64 position =
			mt_part_info(part)->sorted
				? positions->ints[mt_vector_entry(positions, row)]
				: mt_part_find_row(part, row_ids->ints[mt_vector_entry(row_ids, row)]);
		Purge *purge = &purges[index];

		if (purge->dead == NULL)
		{
			Size size = MT_MASK_WORDS(entry->rows) * sizeof(uint64);

			purge->dead = palloc_extended(size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
			purge->ndead = table->parts[index].ndead;
			if (purge->ndead > 0)
				memcpy(purge->dead, table->parts[index].dead, size);
		}
		purge->dead[position / 64] |= UINT64CONST(1) << (position % 64);
		purge->ndead++;
	}
}

static bool
purge_superseded_rows(const MtSnapshot *table)
{
	MtSnapshot stored = *table;
	Purge *purges = palloc0(sizeof(Purge) * table->nparts);
	MtOwnerContext saved = mt_owner_enter(mt_schema_get(table->rel)->owner);
	const MtReadBatch *batch;
	bool purged = false;

	stored.snapshot = NULL;

	MtReader *reader = mt_reader_begin_parts(
		table->rel, &stored, &(MtReadOptions){.versions = MT_VERSIONS_SUPERSEDED});

	mt_activity_note_holder(table->rel);
	while ((batch = mt_reader_next(reader)) != NULL)
	{
		mark_superseded(table, purges, batch->rows);
		mt_claim_yield(table->rel);
	}
	mt_reader_end(reader);
	mt_owner_leave(saved);

	const MtManifest *latest = mt_manifest_get(table->rel, NULL);

	for (int i = 0; i < table->nparts; i++)
	{
		if (purges[i].dead == NULL)
			continue;
		if (mt_manifest_find(latest, MT_ENTRY_PART, table->parts[i].entry->id) == NULL)
			raise_concurrent_merge(table->rel);
		replace_mask(table->rel, &table->parts[i], purges[i].dead, purges[i].ndead);
		purged = true;
	}

	/* By the mark's entry, mt_fold_is_possible() tells that masks have changed. */
	if (purged)
		publish_mark(table, &table->mark);
	CommandCounterIncrement();
	return purged;
}

static bool
with_table(Relation rel, bool (*work)(const MtSnapshot *))
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree fold", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtSnapshot *table = mt_snapshot_take(rel, snapshot);
	bool changed = work(table);

	mt_snapshot_release(table);
	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return changed;
}

bool
mt_fold_now(Relation rel, bool purge_superseded)
{
	mt_fold_lock(rel);
	CommandCounterIncrement();
	if (!mt_fold_is_possible(rel))
		raise_concurrent_merge(rel);

	bool changed = with_table(rel, fold);

	if (purge_superseded && mt_schema_get(rel)->options.engine == MT_ENGINE_REPLACING)
		changed |= with_table(rel, purge_superseded_rows);
	return changed;
}
