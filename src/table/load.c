/*
 * load.c
 *		Collect rows, sort them, and store them as parts.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"

#include "part/sorter.h"
#include "part/stash.h"
#include "part/writer.h"
#include "rows/rows.h"
#include "table/activity.h"
#include "table/backpressure.h"
#include "table/entry.h"
#include "table/expiry.h"
#include "table/load.h"

/* Of maintenance_work_mem, this much or a quarter is left for the part writer. */
#define WRITER_BYTES ((Size) 16 * 1024 * 1024)

/* So that a part always fits an extent. */
#define MAX_SORTED_BYTES (MT_BLOB_MAX_EXTENT / 2)

/* Rows wait in the stash if they would make such small parts in so many partitions. */
#define SMALL_PART_ROWS (4 * MT_BATCH_ROWS)
#define MANY_PARTITIONS 4

struct MtLoad
{
	MemoryContext context;
	Relation rel;
	const MtSchema *schema;
	MtLoadOptions options;
	MtSorter *sorter;
	MtStash *stash; /* made when first needed */
	Size limit;		/* for each of the two */

	/* Of equal keys the higher id is the newer, and partitions would mix them up. */
	bool ids_follow_arrival;
	int64 nnumbered; /* of the sorter's rows */
	MtRowId next_id; /* of those that the caller has reserved, if any */

	/* Rows that mt_load_pending_row has taken out of the stash, and the last few. */
	int64 nunstashed;
	MtSorter *unstashed;
};

static struct
{
	Oid relid;
	MtRowId after;
	MtStamp stamp;
} promise;

static void make_room(MtLoad *load);

MtLoad *
mt_load_begin(Relation rel, MtLoadOptions options)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree load", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MtLoad *load = palloc(sizeof(MtLoad));
	const MtSchema *schema = mt_schema_get(rel);
	Size memory =
		options.memory != 0 ? options.memory : (Size) maintenance_work_mem * 1024;

	*load = (MtLoad){.context = context,
					 .rel = rel,
					 .schema = schema,
					 .options = options,
					 .sorter = mt_sorter_create(schema, true),
					 .ids_follow_arrival = schema->options.engine != MT_ENGINE_PLAIN &&
										   schema->partition != NULL,
					 .limit =
						 Min(memory - Min(memory / 4, WRITER_BYTES), MAX_SORTED_BYTES)};
	MemoryContextSwitchTo(caller);
	return load;
}

bool
mt_load_is_full(const MtLoad *load)
{
	return mt_sorter_bytes(load->sorter) >= load->limit;
}

static inline void
flush_if_full(MtLoad *load)
{
	if (unlikely(mt_load_is_full(load)) && !load->options.manual_flush)
		make_room(load);
}

void
mt_load_values(MtLoad *load, const Datum *values, const bool *nulls, uint64 row_id)
{
	mt_sorter_add(load->sorter, values, nulls, row_id);
	flush_if_full(load);
}

void
mt_load_slot(MtLoad *load, TupleTableSlot *slot, uint64 row_id)
{
	slot_getallattrs(slot);
	mt_load_values(load, slot->tts_values, slot->tts_isnull, row_id);
}

void
mt_load_batch(MtLoad *load, MtBatch *batch)
{
	mt_sorter_add_batch(load->sorter, batch);
	flush_if_full(load);
}

static inline int64
rows_before_sorter(const MtLoad *load)
{
	return load->stash == NULL ? 0
							   : load->nunstashed + mt_stash_rows(load->stash, NULL);
}

int64
mt_load_pending_rows(const MtLoad *load)
{
	return rows_before_sorter(load) + mt_sorter_rows(load->sorter);
}

uint64
mt_load_pending_row(MtLoad *load, int64 n, Datum *values, bool *nulls)
{
	if (n >= rows_before_sorter(load))
	{
		mt_sorter_row(load->sorter, n - rows_before_sorter(load), values, nulls);
		return MT_NO_ROW_ID;
	}
	if (n == load->nunstashed)
	{
		MemoryContext caller = MemoryContextSwitchTo(load->context);

		if (load->unstashed == NULL)
			load->unstashed = mt_sorter_create(load->schema, false);
		mt_sorter_reset(load->unstashed);
		mt_stash_take(load->stash, mt_stash_fullest(load->stash), load->unstashed);
		load->nunstashed += mt_sorter_rows(load->unstashed);
		MemoryContextSwitchTo(caller);
	}

	uint64 id = mt_sorter_row(load->unstashed,
							  n - load->nunstashed + mt_sorter_rows(load->unstashed),
							  values, nulls);

	return load->ids_follow_arrival ? id : MT_NO_ROW_ID;
}

static MtEntry
write_part(MtLoad *load, const MtSortedRange *range, MtExpiry *expiry, MtArena *arena)
{
	MtBlobWriter *blob = mt_blob_begin(load->rel, MT_BLOB_ANYWHERE);
	MtPartWriter *writer =
		mt_part_writer_create(load->schema, range->partition, range->partition_is_null,
							  mt_part_sink_blob, blob);
	int granule_rows = mt_part_granule_rows(load->schema);

	for (int64 done = 0; done < range->nrows; done += granule_rows)
	{
		MtBatch *batch = mt_sorter_batch(load->sorter, arena, range->first + done,
										 (int) Min(granule_rows, range->nrows - done));

		mt_expiry_measure(expiry, batch);
		mt_part_writer_append(writer, batch);
		mt_arena_reset(arena);
	}

	MtWrittenPart written = mt_part_writer_finish(writer);
	MtEntry entry = {.kind = MT_ENTRY_PART,
					 .rows = written.nrows,
					 .granules = written.ngranules,
					 .uncompressed_bytes = written.uncompressed_bytes,
					 .min_row_id = written.min_row_id,
					 .max_row_id = written.max_row_id,
					 .mutation_id = load->options.mutation_id,
					 .blob = mt_blob_finish(blob)};

	mt_expiry_finish(expiry, &entry);
	return entry;
}

static void
store_range(MtLoad *load, const MtSortedRange *range, const char *partition_id,
			MtExpiry *expiry, MtArena *arena)
{
	instr_time start;
	instr_time elapsed;

	if (!load->options.internal && load->options.note_part == NULL)
		mt_backpressure_before_part(load->rel, partition_id);
	INSTR_TIME_SET_CURRENT(start);

	MtEntry entry = write_part(load, range, expiry, arena);

	mt_entry_describe(&entry, load->schema, partition_id);
	mt_manifest_add(load->rel, &entry, load->options.command,
					load->options.internal ? MT_KEEPS_ROWS : MT_CHANGES_ROWS);
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);

	MtPartNote note = {.nrows = range->nrows,
					   .bytes = (int64) entry.blob.size,
					   .duration_us = (int64) INSTR_TIME_GET_MICROSEC(elapsed)};

	strlcpy(note.partition_id, partition_id, sizeof(note.partition_id));
	strlcpy(note.name, mt_part_name(&entry), sizeof(note.name));
	if (load->options.note_part != NULL)
		load->options.note_part(load->options.note_arg, &note);
	else if (!load->options.internal)
		mt_load_note_part(load->rel, &note);
}

void
mt_load_note_part(Relation rel, const MtPartNote *part)
{
	mt_activity_note_part(rel, part->partition_id, part->name, part->nrows, part->bytes,
						  part->duration_us);
}

/* Number the sorter's rows that have no id yet, in their present order. */
static void
number_rows(MtLoad *load)
{
	int64 count = mt_sorter_rows(load->sorter) - load->nnumbered;
	MtRowId first_id = load->next_id;

	if (load->options.keep_row_ids || count == 0)
		return;
	if (first_id == MT_NO_ROW_ID)
		first_id = mt_rows_reserve(load->rel, count, GetCurrentTransactionId());
	else
		load->next_id += count;
	mt_sorter_renumber(load->sorter, load->nnumbered, first_id);
	load->nnumbered += count;
}

void
mt_load_use_ids(MtLoad *load, uint64 first_id)
{
	if (load->ids_follow_arrival)
		number_rows(load);
	load->next_id = first_id;
}

void
mt_load_promise_rows(Relation rel, CommandId command)
{
	promise.relid = RelationGetRelid(rel);
	promise.after = mt_rows_last_id(rel);
	promise.stamp = (MtStamp){GetCurrentTransactionId(), command};
}

void
mt_load_end_promise(void)
{
	promise.relid = InvalidOid;
}

bool
mt_load_has_promised(Relation rel, MtRowId id, MtStamp *stamp)
{
	if (promise.relid != RelationGetRelid(rel) || id <= promise.after ||
		stamp->xid != promise.stamp.xid ||
		!TransactionIdIsCurrentTransactionId(stamp->xid))
		return false;
	*stamp = promise.stamp;
	return true;
}

static void
stash_range(MtLoad *load, const MtSortedRange *range, const char *partition_id,
			MtArena *arena)
{
	int granule_rows = mt_part_granule_rows(load->schema);

	if (load->stash == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(load->context);

		load->stash = mt_stash_create(load->schema);
		MemoryContextSwitchTo(caller);
	}
	for (int64 done = 0; done < range->nrows; done += granule_rows)
	{
		mt_stash_add(load->stash, partition_id,
					 mt_sorter_batch(load->sorter, arena, range->first + done,
									 (int) Min(granule_rows, range->nrows - done)));
		mt_arena_reset(arena);
	}
}

/* Why the sorter is emptied. */
typedef enum Occasion
{
	MORE_TO_COME,
	LAST_ROWS,
	OUT_OF_STASH
} Occasion;

static bool
should_wait(const MtLoad *load, Occasion occasion, const MtSortedRange *range,
			int nranges, const char *partition_id)
{
	if (occasion == MORE_TO_COME)
		return nranges >= MANY_PARTITIONS && range->nrows < SMALL_PART_ROWS;
	return occasion == LAST_ROWS && load->stash != NULL &&
		   mt_stash_rows(load->stash, partition_id) > 0;
}

static void
empty_sorter(MtLoad *load, Occasion occasion)
{
	if (mt_sorter_rows(load->sorter) == 0)
		return;

	MemoryContext scratch =
		AllocSetContextCreate(load->context, "mergetree flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	MtExpiry *expiry = mt_expiry_begin(load->schema);
	MtArena *arena = mt_arena_create();
	const MtSortedRange *ranges;

	if (load->ids_follow_arrival && occasion != OUT_OF_STASH)
		number_rows(load);

	int nranges = mt_sorter_sort(load->sorter, &ranges);

	if (!load->options.internal)
		mt_backpressure_before_block(load->rel, nranges);
	if (!load->ids_follow_arrival)
		number_rows(load);
	for (const MtSortedRange *range = ranges; range < ranges + nranges; range++)
	{
		const char *partition_id =
			mt_partition_id(load->schema, range->partition, range->partition_is_null);

		if (should_wait(load, occasion, range, nranges, partition_id))
			stash_range(load, range, partition_id, arena);
		else
			store_range(load, range, partition_id, expiry, arena);
	}
	mt_sorter_reset(load->sorter);
	load->nnumbered = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Write parts from the stash until it takes at most this many bytes. */
static void
shrink_stash(MtLoad *load, Size bytes)
{
	while (load->stash != NULL && mt_stash_bytes(load->stash) > bytes)
	{
		const char *partition_id = mt_stash_fullest(load->stash);

		while (!mt_load_is_full(load) &&
			   mt_stash_take(load->stash, partition_id, load->sorter))
			CHECK_FOR_INTERRUPTS();
		empty_sorter(load, OUT_OF_STASH);
	}
}

static pg_noinline void
make_room(MtLoad *load)
{
	bool had_stash = load->stash != NULL;

	empty_sorter(load, MORE_TO_COME);
	if (load->stash != NULL && !had_stash)
	{
		MemoryContext caller = MemoryContextSwitchTo(load->context);

		/* The sorter would keep the memory that it now has to share. */
		mt_sorter_destroy(load->sorter);
		load->sorter = mt_sorter_create(load->schema, true);
		load->limit /= 2;
		MemoryContextSwitchTo(caller);
	}
	shrink_stash(load, load->limit);
}

void
mt_load_flush(MtLoad *load)
{
	empty_sorter(load, LAST_ROWS);
	shrink_stash(load, 0);
}

void
mt_load_end(MtLoad *load)
{
	mt_load_flush(load);
	MemoryContextDelete(load->context);
}
