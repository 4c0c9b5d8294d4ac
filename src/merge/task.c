/*
 * task.c
 *		Stream a merge from the table reader into a part writer.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "merge/claim.h"
#include "merge/fold.h"
#include "merge/sums.h"
#include "merge/task.h"
#include "part/writer.h"
#include "table/activity.h"
#include "table/entry.h"
#include "table/expiry.h"
#include "table/load.h"
#include "table/mutation.h"
#include "table/part_log.h"
#include "table/reader.h"

struct MtTask
{
	const MtSchema *schema;
	MtPurpose purpose;
	MtSnapshot inputs;
	MtReadVersions versions;
	TimestampTz expire_before;
	MtProgress progress;

	MtEntry result; /* has no rows if none is left */
	int64 expired_rows;
	int64 write_us;
	MtEvent event;
};

const MtSnapshotPart *
mt_snapshot_find_part(const MtSnapshot *table, uint64 id)
{
	const MtEntry *entry = mt_manifest_find(table->manifest, MT_ENTRY_PART, id);

	if (entry == NULL)
		return NULL;

	const MtSnapshotPart *part =
		&table->parts[entry - table->manifest->of[MT_ENTRY_PART].entries];

	Assert(part->entry->id == id);
	return part;
}

static void
add_input(MtTask *task, const MtSnapshotPart *input)
{
	const MtEntry *entry = input->entry;
	MtEntry *result = &task->result;

	if (task->inputs.nparts == 0)
		*result = (MtEntry){.kind = MT_ENTRY_PART,
							.layout = entry->layout,
							.extra = entry->extra,
							.extra_size = entry->extra_size,
							.first_source = entry->first_source,
							.first_insert_at = entry->first_insert_at};
	result->level = Max(result->level, entry->level + 1);
	result->first_source = Min(result->first_source, entry->first_source);
	result->last_source = Max(result->last_source, entry->last_source);
	result->first_insert_at = Min(result->first_insert_at, entry->first_insert_at);
	result->last_insert_at = Max(result->last_insert_at, entry->last_insert_at);
	result->mutation_id = Max(result->mutation_id, entry->mutation_id);

	task->progress.total_rows += (int64) (entry->rows - input->ndead);
	task->progress.total_bytes += (int64) entry->blob.size;
	task->inputs.parts[task->inputs.nparts++] = *input;
}

MtTask *
mt_task_create(const MtSnapshot *table, const MtChoice *choice, bool expire)
{
	MtTask *task = palloc0(sizeof(MtTask));
	ListCell *cell;

	task->schema = mt_schema_get(table->rel);
	task->purpose = choice->purpose;
	task->expire_before = expire ? GetCurrentTimestamp() : DT_NOBEGIN;
	task->inputs = (MtSnapshot){
		.rel = table->rel,
		.manifest = table->manifest,
		.mark = table->mark,
		.parts = palloc(sizeof(MtSnapshotPart) * list_length(choice->inputs))};
	foreach (cell, choice->inputs)
		add_input(task, mt_snapshot_find_part(table, ((MtEntry *) lfirst(cell))->id));
	task->result.first_insert_at =
		Max(task->result.first_insert_at, choice->first_insert_at);
	task->result.last_insert_at =
		Max(task->result.last_insert_at, choice->first_insert_at);
	task->result.mutation_id =
		Max(task->result.mutation_id, mt_newest_mutation(table->manifest));
	task->versions = task->schema->options.engine == MT_ENGINE_SUMMING &&
							 !mt_may_add_up(table, choice->inputs)
						 ? MT_VERSIONS_ALL
						 : MT_VERSIONS_MERGED;

	task->progress.source_parts = task->inputs.nparts;
	strlcpy(task->progress.partition_id, choice->partition->id, MT_PARTITION_ID_SIZE);
	strlcpy(task->progress.purpose, mt_purpose_name(choice->purpose),
			sizeof(task->progress.purpose));
	return task;
}

static void
append_batch(MtTask *task, MtPartWriter *writer, MtExpiry *expiry,
			 const MtReadBatch *batch)
{
	MtBatch *kept = mt_expiry_filter(expiry, batch->rows, task->expire_before);

	task->expired_rows += batch->rows->nrows - (kept != NULL ? kept->nrows : 0);
	if (kept == batch->rows && batch->part >= 0 &&
		!mt_mutations_pending(task->inputs.manifest,
							  task->inputs.parts[batch->part].entry) &&
		mt_part_writer_copy_granule(writer, task->inputs.parts[batch->part].part,
									batch->granule))
		return;
	if (kept != NULL)
		mt_part_writer_append(writer, kept);
}

static void
write_merged(MtTask *task)
{
	Relation rel = task->inputs.rel;
	const MtPartInfo *info = mt_part_info(task->inputs.parts[0].part);
	MtReadOptions options = {.order = task->schema->nkeys > 0 ? MT_READ_FORWARD
															  : MT_READ_UNORDERED,
							 .versions = task->versions,
							 .parts_fit = true};
	MtReader *reader = mt_reader_begin_parts(rel, &task->inputs, &options);
	MtExpiry *expiry = mt_expiry_begin(task->schema);
	MtBlobWriter *blob = mt_blob_begin(rel, MT_BLOB_ANYWHERE);
	MtPartWriter *writer =
		mt_part_writer_create(task->schema, info->partition, info->partition_is_null,
							  mt_part_sink_blob, blob);
	const MtReadBatch *batch;

	while ((batch = mt_reader_next(reader)) != NULL)
	{
		append_batch(task, writer, expiry, batch);
		task->progress.rows_read += batch->rows->nrows;
		mt_claim_advance(task->progress.rows_read, (int64) mt_blob_written(blob));
		mt_claim_yield(rel);
	}

	MtWrittenPart written = mt_part_writer_finish(writer);

	mt_reader_end(reader);
	if (written.nrows == 0)
	{
		mt_blob_discard(blob);
		return;
	}
	task->result.blob = mt_blob_finish(blob);
	task->result.rows = written.nrows;
	task->result.granules = written.ngranules;
	task->result.uncompressed_bytes = written.uncompressed_bytes;
	task->result.min_row_id = written.min_row_id;
	task->result.max_row_id = written.max_row_id;
	mt_expiry_finish(expiry, &task->result);
}

void
mt_task_write(MtTask *task)
{
	task->progress.started_at = GetCurrentTimestamp();
	if (task->purpose == MT_PURPOSE_DROP)
		task->expired_rows = task->progress.total_rows;
	if (task->purpose == MT_PURPOSE_DROP || task->purpose == MT_PURPOSE_SORT)
		return;

	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	MtOwnerContext saved = mt_owner_enter(task->schema->owner);

	mt_claim_begin_merge(&task->progress);
	write_merged(task);
	task->write_us = GetCurrentTimestamp() - task->progress.started_at;
	mt_owner_leave(saved);
	for (int i = 0; i < task->inputs.nparts; i++)
		mt_part_release_buffers(task->inputs.parts[i].part);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/*
 * Sorting anew gives any number of parts, in which later deletions would be hard
 * to find.  It is rare, so all of it happens under the fold lock.
 */
static void
load_sorted(MtTask *task, const MtSnapshot *table, CommandId command)
{
	MtSnapshot input = task->inputs;
	MtSnapshotPart part = *mt_snapshot_find_part(table, input.parts[0].entry->id);
	MtOwnerContext saved = mt_owner_enter(task->schema->owner);

	input.manifest = table->manifest;
	input.parts = &part;

	MtReader *reader = mt_reader_begin_parts(
		table->rel, &input, &(MtReadOptions){.versions = MT_VERSIONS_ALL});
	MtLoad *load = mt_load_begin(
		table->rel,
		(MtLoadOptions){.command = command,
						.keep_row_ids = true,
						.internal = true,
						.mutation_id = Max(part.entry->mutation_id,
										   mt_newest_mutation(table->manifest))});
	const MtReadBatch *batch;

	mt_activity_note_holder(table->rel);
	mt_claim_begin_merge(&task->progress);
	while ((batch = mt_reader_next(reader)) != NULL)
	{
		mt_load_batch(load, batch->rows);
		task->progress.rows_read += batch->rows->nrows;
		mt_claim_advance(task->progress.rows_read, 0);
		mt_claim_yield(table->rel);
	}
	mt_load_end(load);
	task->write_us = GetCurrentTimestamp() - task->progress.started_at;
	mt_reader_end(reader);
	mt_owner_leave(saved);
}

/* Set in dead the result's rows that died in an input meanwhile; return how many. */
static uint64
carry_deaths(const MtSnapshotPart *then, const MtSnapshotPart *now, MtPart *result,
			 uint64 *dead)
{
	uint64 ndead = 0;

	for (uint64 word = 0; word < MT_MASK_WORDS(now->entry->rows); word++)
	{
		uint64 died =
			now->dead[word] & (then->dead ? ~then->dead[word] : ~UINT64CONST(0));

		for (; died != 0; died &= died - 1)
		{
			int64 position = (int64) word * 64 + pg_rightmost_one_pos64(died);

			position = mt_part_find_row(result, mt_part_row_id(now->part, position));
			if (position < 0)
				continue;
			dead[position / 64] |= UINT64CONST(1) << (position % 64);
			ndead++;
		}
		CHECK_FOR_INTERRUPTS();
	}
	return ndead;
}

static void
publish_result(MtTask *task, const MtSnapshot *table, CommandId command)
{
	MtEntry *result = &task->result;
	uint64 id = mt_manifest_add(table->rel, result, command, MT_KEEPS_ROWS);
	MtPart *part = NULL;
	uint64 *dead = NULL;
	uint64 ndead = 0;

	for (int i = 0; i < task->inputs.nparts; i++)
	{
		const MtSnapshotPart *then = &task->inputs.parts[i];
		const MtSnapshotPart *now = mt_snapshot_find_part(table, then->entry->id);

		if (now->ndead == then->ndead)
			continue;
		if (part == NULL)
		{
			part = mt_part_open(table->rel, task->schema, id, &result->blob);
			dead = palloc_extended(MT_MASK_WORDS(result->rows) * sizeof(uint64),
								   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		}
		ndead += carry_deaths(then, now, part, dead);
	}
	if (ndead > 0)
		mt_mask_store(table->rel, id, dead, result->rows, ndead, command);
}

static bool
inputs_still_fit(const MtTask *task, const MtSnapshot *table)
{
	bool summed = task->schema->options.engine == MT_ENGINE_SUMMING &&
				  task->versions == MT_VERSIONS_MERGED;

	for (int i = 0; i < task->inputs.nparts; i++)
	{
		const MtSnapshotPart *then = &task->inputs.parts[i];
		const MtSnapshotPart *now = mt_snapshot_find_part(table, then->entry->id);

		if (now == NULL || (summed && now->ndead != then->ndead))
			return false;
	}

	/* A mutation may have changed when the rows expire. */
	return task->expired_rows == 0 ||
		   mt_newest_mutation(table->manifest) <= task->result.mutation_id;
}

static void
describe(MtTask *task)
{
	MtEvent *event = &task->event;
	bool expiry = task->purpose == MT_PURPOSE_DROP || task->purpose == MT_PURPOSE_TTL;

	*event = (MtEvent){.relid = RelationGetRelid(task->inputs.rel),
					   .kind = expiry ? MT_EVENT_EXPIRE : MT_EVENT_MERGE,
					   .source_parts = task->inputs.nparts,
					   .rows = (int64) task->result.rows,
					   .bytes = (int64) task->result.blob.size,
					   .duration_us = task->write_us};
	strlcpy(event->partition_id, task->progress.partition_id, MT_PARTITION_ID_SIZE);
	if (task->result.rows > 0)
		strlcpy(event->part_name, mt_part_name(&task->result), MT_PART_NAME_SIZE);
}

bool
mt_task_swap(MtTask *task, const MtSnapshot *table)
{
	if (!inputs_still_fit(task, table))
	{
		if (task->result.rows > 0)
			mt_blob_free(table->rel, &task->result.blob, 1);
		return false;
	}

	CommandId command = GetCurrentCommandId(true);
	MtEntryEffect effect = task->expired_rows > 0 ? MT_CHANGES_ROWS : MT_KEEPS_ROWS;

	if (task->purpose == MT_PURPOSE_SORT)
		load_sorted(task, table, command);
	else if (task->result.rows > 0)
		publish_result(task, table, command);
	for (int i = 0; i < task->inputs.nparts; i++)
	{
		const MtSnapshotPart *input =
			mt_snapshot_find_part(table, task->inputs.parts[i].entry->id);

		mt_fold_retire(table->rel, input->entry, effect);
		if (input->mask != NULL)
			mt_fold_retire(table->rel, input->mask, MT_KEEPS_ROWS);
	}
	if (task->expired_rows > 0)
		mt_activity_count_removed(table->rel, task->expired_rows);
	describe(task);
	return true;
}

void
mt_task_report(const MtTask *task)
{
	TimestampTz now = GetCurrentTimestamp();

	mt_part_log_add(&task->event);

	MtStatus *status = mt_status_lock(MyDatabaseId, task->event.relid);

	mt_status_sample(status, now);
	status->merged_bytes += task->event.bytes;
	status->parts_removed += task->event.source_parts - (task->event.rows > 0);
	mt_status_unlock(status);
}

void
mt_retire_finished_mutations(Relation rel)
{
	const MtManifest *manifest = mt_manifest_get(rel, NULL);
	const MtEntryList *mutations = &manifest->of[MT_ENTRY_MUTATION];
	const MtEntryList *parts = &manifest->of[MT_ENTRY_PART];
	uint64 finished = mt_newest_mutation(manifest);

	for (int i = 0; i < parts->count && finished > 0; i++)
		finished = Min(finished, Max(parts->entries[i].mutation_id,
									 parts->entries[i].first_source));
	for (int i = 0; i < mutations->count && mutations->entries[i].id <= finished; i++)
		mt_fold_retire(rel, &mutations->entries[i], MT_KEEPS_ROWS);
}
