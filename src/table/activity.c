/*
 * activity.c
 *		A transaction's notes, and their hand-over to shared memory when it ends.
 */
#include "compat.h"

#include "access/xact.h"
#include "pgstat.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "table/activity.h"
#include "table/backpressure.h"
#include "table/part_log.h"

/* A temporary table is tidied after this many commits that wrote to it. */
#define TIDY_AT_COMMITS 256

/* Until they are folded, every process of a parallel scan looks each one up. */
#define FOLD_AT_PATCHES 2048

typedef struct Note
{
	Oid relid;
	struct Note *next;
	bool temporary;
	bool changed;
	bool holder;
	int fold_at_transactions;
	int64 rows;
	int64 patches;
	int64 parts;
	int64 bytes;
	MtAdmission admission;
} Note;

static HTAB *notes_by_table;
static Note *notes;
static Note *last_used;
static List *insert_events;

static MtTidyTemporary tidy_temporary;

static Note *
add_note(Relation rel, Oid relid)
{
	bool found;

	if (notes_by_table == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Note)};

		notes_by_table =
			hash_create("mergetree activity", 16, &control, HASH_ELEM | HASH_BLOBS);
	}

	Note *note = hash_search(notes_by_table, &relid, HASH_ENTER, &found);

	if (!found)
	{
		*note = (Note){
			.relid = relid, .next = notes, .temporary = RelationUsesLocalBuffers(rel)};
		notes = note;
	}
	return note;
}

/* What is written to the transient table of a rewrite belongs to the real one. */
static inline Note *
note_of(Relation rel)
{
	Oid relid = OidIsValid(rel->rd_rel->relrewrite) ? rel->rd_rel->relrewrite
													: RelationGetRelid(rel);

	if (unlikely(last_used == NULL || last_used->relid != relid))
		last_used = add_note(rel, relid);
	return last_used;
}

void
mt_activity_note_rows(Relation rel, int64 nrows)
{
	Note *note = note_of(rel);

	if (note->rows == 0)
		note->fold_at_transactions = mt_crowded_parts(&mt_schema_get(rel)->options) / 2;
	note->rows += nrows;
}

void
mt_activity_note_patches(Relation rel, int64 npatches)
{
	note_of(rel)->patches += npatches;
}

void
mt_activity_note_part(Relation rel, const char *partition_id, const char *part_name,
					  int64 nrows, int64 bytes, int64 duration_us)
{
	Note *note = note_of(rel);

	note->parts++;
	note->bytes += bytes;
	if (list_length(insert_events) == MT_PART_LOG_SIZE)
		return;

	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	MtEvent *event = palloc(sizeof(MtEvent));

	*event = (MtEvent){.relid = note->relid,
					   .kind = MT_EVENT_INSERT,
					   .rows = nrows,
					   .bytes = bytes,
					   .duration_us = duration_us};
	strlcpy(event->partition_id, partition_id, sizeof(event->partition_id));
	strlcpy(event->part_name, part_name, sizeof(event->part_name));
	insert_events = lappend(insert_events, event);
	MemoryContextSwitchTo(caller);
}

void
mt_activity_note_change(Relation rel)
{
	note_of(rel)->changed = true;
}

void
mt_activity_note_holder(Relation rel)
{
	Note *note = note_of(rel);

	note->changed = true;
	if (note->holder || note->temporary)
		return;

	MtStatus *status = mt_status_lock(MyDatabaseId, note->relid);

	status->holders++;
	note->holder = true;
	mt_status_unlock(status);
}

MtAdmission *
mt_activity_admission(Relation rel)
{
	return &note_of(rel)->admission;
}

static void
count_arrivals(MtStatus *status, const Note *note, TimestampTz now)
{
	MtArrivals *arrived = &status->arrived;

	mt_status_sample(status, now);
	arrived->parts += note->parts;
	arrived->transactions += note->rows > 0;
	arrived->rows += note->rows;
	status->inserted_bytes += note->bytes;

	if (note->parts > 0)
		mt_status_schedule(status, MT_CHORE_MERGE, now);
	if (note->patches >= FOLD_AT_PATCHES ||
		(note->rows > 0 && (arrived->rows - status->folding.rows >= MT_FOLD_AT_ROWS ||
							arrived->transactions - status->folding.transactions >=
								note->fold_at_transactions)))
		mt_status_schedule(status, MT_CHORE_FOLD, now);
}

static void
hand_over(const Note *note, XactEvent ending, TimestampTz now)
{
	MtStatus *status = mt_status_lock(MyDatabaseId, note->relid);

	if (note->holder && status->holders > 0)
		status->holders--;
	if (note->rows > 0 || note->patches > 0)
		mt_status_schedule(status, MT_CHORE_FOLD, now + MT_FOLD_DELAY);
	if (ending != XACT_EVENT_ABORT)
		count_arrivals(status, note, now);

	/* Collecting comes back until a prepared transaction has ended. */
	if (ending != XACT_EVENT_COMMIT || note->changed)
	{
		mt_status_schedule(status, MT_CHORE_COLLECT, now + MT_FOLD_DELAY);
		status->collect_delay_ms = 0;
	}
	if (note->changed)
	{
		mt_status_schedule(status, MT_CHORE_FOLD, now);
		memset(status->paused_until, 0, sizeof(status->paused_until));
		status->suspects_until = 0;
	}
	mt_status_unlock(status);
}

static bool
wrote_something(const Note *note)
{
	return note->rows > 0 || note->patches > 0 || note->parts > 0 || note->changed;
}

static void
tidy_temporary_tables(void)
{
	static int commits;

	for (const Note *note = notes; note != NULL; note = note->next)
	{
		if (!note->temporary || note->holder || !wrote_something(note))
			continue;
		if (note->parts > 0 || note->rows + note->patches >= MT_FOLD_AT_ROWS ||
			++commits % TIDY_AT_COMMITS == 0)
			tidy_temporary(note->relid);
	}
}

static void
end_transaction(XactEvent event, void *arg)
{
	ListCell *cell;

	if (notes == NULL || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		return;
	if (event == XACT_EVENT_PRE_COMMIT)
	{
		tidy_temporary_tables();
		return;
	}
	if (event == XACT_EVENT_PARALLEL_ABORT)
		event = XACT_EVENT_ABORT;

	TimestampTz now = GetCurrentTransactionStopTimestamp();

	foreach (cell, event == XACT_EVENT_ABORT ? NIL : insert_events)
		mt_part_log_add(lfirst(cell));
	insert_events = NIL;
	last_used = NULL;
	while (notes != NULL)
	{
		Note *note = notes;

		notes = note->next;
		if (!note->temporary && (wrote_something(note) || event == XACT_EVENT_ABORT))
			hand_over(note, event, now);
		hash_search(notes_by_table, &note->relid, HASH_REMOVE, NULL);
	}
}

void
mt_activity_init(MtTidyTemporary tidy)
{
	tidy_temporary = tidy;
	mt_status_init();
	mt_part_log_init();
	RegisterXactCallback(end_transaction, NULL);
}

void
mt_activity_count_removed(Relation rel, int64 nrows)
{
	pgstat_count_heap_delete(rel);
	if (rel->pgstat_info != NULL && rel->pgstat_info->trans != NULL)
		rel->pgstat_info->trans->tuples_deleted += nrows - 1;
}
