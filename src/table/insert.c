/*
 * insert.c
 *		Take a statement's new rows and deletions, and write them out in time.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "lib/ilist.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "manifest/manifest.h"
#include "rows/deletions.h"
#include "table/activity.h"
#include "table/backpressure.h"
#include "table/insert.h"
#include "table/load.h"

/* A statement that was expected to be small starts a load after this many rows. */
#define ROWS_BEFORE_LOAD 128

/* A load that stays below both of these ends in row form after all. */
#define MIN_PART_ROWS 512
#define MIN_PART_BYTES ((Size) 4 * 1024 * 1024)

/* Reservations double between these sizes, so at most half of the ids go unused. */
#define MIN_RESERVATION 32
#define MAX_RESERVATION ((uint64) 1 << 20)

/* After so many loads in a row that had less than that, expect no more from a table. */
#define SMALL_LOADS_TOLERATED 3

/* How often, in rows, several loads at once are held to one memory limit. */
#define MEMORY_CHECK_ROWS 256

/* The rows of a load from first_row on have the ids from first_id on. */
typedef struct IdRun
{
	int64 first_row;
	MtRowId first_id;
} IdRun;

typedef struct Load
{
	MemoryContext context;
	ResourceOwner owner; /* of a reference that keeps the table open */
	MtLoad *rows;
	bool keeps_ids;
	int64 nadded;
	int64 nstored; /* of the pending rows, those already stored in row form */
	List *id_runs; /* of the pending rows */
} Load;

struct MtWriter
{
	dlist_node link;
	uint64 number; /* in order of creation */
	Oid relid;
	Relation rel; /* open only during a call that was given it, or while loading */
	SubTransactionId subtransaction;
	MtStamp stamp;

	bool many_rows;
	bool needs_ids;
	bool row_form_only;
	bool fills_new_table;
	bool flushing;
	uint64 nrows;
	uint64 rows_at_cut; /* when a load last ended in row form */

	Load *load;
	MtRowId next_id; /* the unused part of a reservation */
	MtRowId end_id;

	int ndeleted;
	MtRowId deleted[MT_DELETIONS_PER_ENTRY];
};

static dlist_head writers = DLIST_STATIC_INIT(writers); /* last used first */
static MtWriter *latest_of_table[4093]; /* by OID, for rows routed to many tables */
static uint64 next_writer_number;
static uint64 generation;
static MtStatement statement;
static int statement_depth;

/* A statement that is run again and again may be misjudged every time. */
static int *
small_loads_of(Oid relid)
{
	static struct
	{
		Oid relid;
		int count;
	} tables[64];
	Size slot = relid % lengthof(tables);

	if (tables[slot].relid != relid)
		tables[slot].count = 0;
	tables[slot].relid = relid;
	return &tables[slot].count;
}

static bool
is_mostly_small(Oid relid)
{
	return *small_loads_of(relid) >= SMALL_LOADS_TOLERATED;
}

/* Serializable readers that came before a write could be found have locked by now. */
static void
note_write(Relation rel)
{
	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
}

/*
 * Loads
 */

/* An exclusion check reads the other transaction's row before it waits. */
static bool
has_exclusion_constraint(Relation rel)
{
	List *indexes = RelationGetIndexList(rel);
	bool found = false;
	ListCell *cell;

	foreach (cell, indexes)
	{
		HeapTuple index = SearchSysCache1(INDEXRELID, lfirst_oid(cell));

		if (!HeapTupleIsValid(index))
			continue;
		found |= ((Form_pg_index) GETSTRUCT(index))->indisexclusion;
		ReleaseSysCache(index);
	}
	list_free(indexes);
	return found;
}

static void
begin_load(MtWriter *writer)
{
	Relation rel = writer->rel;
	MemoryContext context = AllocSetContextCreate(
		CurTransactionContext, "mergetree insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ResourceOwner caller_owner = CurrentResourceOwner;
	Load *load = palloc0(sizeof(Load));

	load->context = context;
	load->keeps_ids =
		writer->needs_ids || rel->rd_rel->relhasindex || rel->trigdesc != NULL;
	load->rows = mt_load_begin(rel, (MtLoadOptions){.command = writer->stamp.cid,
													.keep_row_ids = load->keeps_ids,
													.manual_flush = load->keeps_ids});
	load->owner = CurTransactionResourceOwner;
	CurrentResourceOwner = load->owner;
	RelationIncrementReferenceCount(rel);
	CurrentResourceOwner = caller_owner;
	MemoryContextSwitchTo(caller);
	writer->load = load;
}

static void
drop_load(MtWriter *writer)
{
	Load *load = writer->load;
	ResourceOwner caller_owner = CurrentResourceOwner;

	writer->load = NULL;
	CurrentResourceOwner = load->owner;
	RelationDecrementReferenceCount(writer->rel);
	CurrentResourceOwner = caller_owner;
	MemoryContextDelete(load->context);
}

static MtRowId
id_of_pending_row(const Load *load, int64 row)
{
	for (int i = list_length(load->id_runs) - 1; i >= 0; i--)
	{
		const IdRun *run = list_nth(load->id_runs, i);

		if (run->first_row <= row)
			return run->first_id + (row - run->first_row);
	}
	return MT_NO_ROW_ID;
}

/* -1 if the id is not that of a pending row. */
static int64
pending_row_of_id(const Load *load, MtRowId id)
{
	int64 end = mt_load_pending_rows(load->rows);

	for (int i = list_length(load->id_runs) - 1; i >= 0; i--)
	{
		const IdRun *run = list_nth(load->id_runs, i);

		if (run->first_id <= id)
			return id - run->first_id < (uint64) (end - run->first_row)
					   ? run->first_row + (int64) (id - run->first_id)
					   : -1;
		end = run->first_row;
	}
	return -1;
}

static MtRowId
store_row(MtWriter *writer, TupleTableSlot *slot, MtRowId id, uint32 token)
{
	slot_getallattrs(slot);
	id = mt_rows_insert(writer->rel, id, slot->tts_values, slot->tts_isnull,
						writer->stamp, token);
	mt_activity_note_rows(writer->rel, 1);
	return id;
}

/* Rows in row form name their transaction, so a subtransaction may store them. */
static void
end_load_in_row_form(MtWriter *writer, bool may_refuse)
{
	Load *load = writer->load;
	MemoryContext caller = MemoryContextSwitchTo(load->context);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(
		CreateTupleDescCopy(RelationGetDescr(writer->rel)), &TTSOpsVirtual);

	for (; load->nstored < mt_load_pending_rows(load->rows); load->nstored++)
	{
		CHECK_FOR_INTERRUPTS();
		ExecClearTuple(slot);
		mt_load_pending_row(load->rows, load->nstored, slot->tts_values,
							slot->tts_isnull);
		ExecStoreVirtualTuple(slot);
		if (may_refuse)
			mt_backpressure_before_row(writer->rel, slot);
		store_row(writer, slot, id_of_pending_row(load, load->nstored), 0);
	}
	MemoryContextSwitchTo(caller);

	/* Whatever cut this load short may do the same to the next. */
	writer->many_rows = false;
	writer->rows_at_cut = writer->nrows;
	writer->next_id = writer->end_id;
}

static void
end_load(MtWriter *writer)
{
	Load *load = writer->load;

	if (writer->subtransaction != GetCurrentSubTransactionId() || load->nstored > 0)
		end_load_in_row_form(writer, false);
	else
	{
		/* Key expressions run now, and nothing stops them from reading the table. */
		writer->flushing = true;
		if (!writer->fills_new_table && load->nadded < MIN_PART_ROWS &&
			load->nadded == mt_load_pending_rows(load->rows) &&
			MemoryContextMemAllocated(load->context, true) < MIN_PART_BYTES)
			end_load_in_row_form(writer, true);
		else
			mt_load_end(load->rows);
		writer->flushing = false;
	}
	if (writer->nrows >= MIN_RESERVATION)
		*small_loads_of(writer->relid) = 0;
	else
		++*small_loads_of(writer->relid);
	generation++;
	note_write(writer->rel);
	drop_load(writer);
}

/* The partitions of one table each have a load, and share one allowance. */
static MtWriter *
writer_to_relieve(void)
{
	MtWriter *largest = NULL;
	Size largest_bytes = 0;
	Size total = 0;
	dlist_iter iter;

	dlist_foreach (iter, &writers)
	{
		MtWriter *writer = dlist_container(MtWriter, link, iter.cur);

		if (writer->load == NULL || writer->flushing ||
			writer->subtransaction != GetCurrentSubTransactionId())
			continue;

		Size bytes = MemoryContextMemAllocated(writer->load->context, true);

		total += bytes;
		if (bytes > largest_bytes)
		{
			largest = writer;
			largest_bytes = bytes;
		}
	}
	if (total > largest_bytes && total > (Size) maintenance_work_mem * 1024)
		return largest;
	return NULL;
}

/* Whether the next row goes into a load, which is then open. */
static bool
prepare_load(MtWriter *writer)
{
	/* A subtransaction failed while it was storing the rows. */
	if (writer->load != NULL && writer->load->nstored > 0)
		end_load(writer);
	if (writer->load != NULL)
		return true;
	if (writer->row_form_only ||
		(!writer->many_rows && writer->nrows - writer->rows_at_cut < ROWS_BEFORE_LOAD))
		return false;
	writer->row_form_only = has_exclusion_constraint(writer->rel);
	if (!writer->row_form_only)
		begin_load(writer);
	return writer->load != NULL;
}

static MtRowId
reserved_id(MtWriter *writer)
{
	if (writer->next_id == writer->end_id)
	{
		uint64 count = Min(Max(writer->nrows - writer->rows_at_cut, MIN_RESERVATION),
						   MAX_RESERVATION);

		writer->next_id = mt_rows_reserve(writer->rel, count, writer->stamp.xid);
		writer->end_id = writer->next_id + count;
	}
	return writer->next_id;
}

static MtRowId
load_row(MtWriter *writer, TupleTableSlot *slot)
{
	static uint64 rows_loaded;
	Load *load = writer->load;
	MtRowId id = MT_NO_ROW_ID;

	if (load->keeps_ids)
	{
		int64 row = mt_load_pending_rows(load->rows);

		id = reserved_id(writer);
		writer->next_id++;
		if (id != id_of_pending_row(load, row))
		{
			MemoryContext caller = MemoryContextSwitchTo(load->context);
			IdRun *run = palloc(sizeof(IdRun));

			*run = (IdRun){row, id};
			load->id_runs = lappend(load->id_runs, run);
			MemoryContextSwitchTo(caller);
		}
	}
	writer->flushing = true;
	mt_load_slot(load->rows, slot, id);
	load->nadded++;
	if (load->keeps_ids && mt_load_is_full(load->rows))
	{
		mt_load_flush(load->rows);
		list_free_deep(load->id_runs);
		load->id_runs = NIL;
		generation++;
	}
	writer->flushing = false;
	if (++rows_loaded % MEMORY_CHECK_ROWS != 0)
		return id;
	if (OidIsValid(writer->rel->rd_rel->relrewrite))
		pgstat_progress_update_param(PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN,
									 (int64) writer->nrows);
	for (MtWriter *largest; (largest = writer_to_relieve()) != NULL;)
		end_load(largest);
	return id;
}

/*
 * Writers
 */

static void
log_deletions(MtWriter *writer, Relation rel)
{
	mt_deletions_log(rel, writer->stamp, writer->deleted, writer->ndeleted);
	mt_activity_note_patches(rel, writer->ndeleted);
	writer->ndeleted = 0;
	note_write(rel);
}

static void
flush_writer(MtWriter *writer)
{
	if (writer->flushing)
		return;
	if (writer->load != NULL)
		end_load(writer);
	if (writer->ndeleted > 0)
	{
		Relation rel = RelationIdGetRelation(writer->relid);

		if (!RelationIsValid(rel))
			elog(ERROR, "could not open relation with OID %u", writer->relid);
		log_deletions(writer, rel);
		RelationClose(rel);
	}
}

static MtWriter **
latest_writer(Oid relid)
{
	return &latest_of_table[relid % lengthof(latest_of_table)];
}

static void
forget_writer(MtWriter *writer)
{
	*latest_writer(writer->relid) = NULL;
	dlist_delete(&writer->link);
	pfree(writer);
}

typedef bool (*WriterTest)(const MtWriter *writer, uint64 arg);

/* Flushing may run statements, which change the list, so each search starts over. */
static MtWriter *
oldest_writer(WriterTest test, uint64 arg)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &writers)
	{
		MtWriter *writer = dlist_container(MtWriter, link, iter.cur);

		if (!writer->flushing && test(writer, arg))
			return writer;
	}
	return NULL;
}

static void
finish_writers(WriterTest test, uint64 arg)
{
	MtWriter *writer;

	while ((writer = oldest_writer(test, arg)) != NULL)
	{
		flush_writer(writer);
		forget_writer(writer);
	}
}

static bool
is_numbered_from(const MtWriter *writer, uint64 number)
{
	return writer->number >= number;
}

static bool
is_of_other_command(const MtWriter *writer, uint64 cid)
{
	return writer->stamp.cid != cid;
}

static bool
is_in_subtransaction(const MtWriter *writer, uint64 subtransaction)
{
	return writer->subtransaction >= subtransaction;
}

static bool
holds_back(const MtWriter *writer, uint64 relid)
{
	return (relid == InvalidOid || writer->relid == relid) &&
		   (writer->load != NULL || writer->ndeleted > 0);
}

static bool
writes_for(const MtWriter *writer, Relation rel, CommandId cid,
		   SubTransactionId subtransaction)
{
	return writer->relid == RelationGetRelid(rel) && writer->stamp.cid == cid &&
		   writer->subtransaction == subtransaction;
}

MtWriter *
mt_writer_get(Relation rel, CommandId cid)
{
	SubTransactionId subtransaction = GetCurrentSubTransactionId();
	MtWriter **latest = latest_writer(RelationGetRelid(rel));
	MtWriter *writer = *latest;
	dlist_iter iter;

	if (writer != NULL && writes_for(writer, rel, cid, subtransaction))
	{
		writer->rel = rel;
		return writer;
	}
	dlist_foreach (iter, &writers)
	{
		writer = dlist_container(MtWriter, link, iter.cur);
		if (writes_for(writer, rel, cid, subtransaction))
		{
			*latest = writer;
			dlist_move_head(&writers, &writer->link);
			writer->rel = rel;
			return writer;
		}
	}

	/* A logical replication worker has no statements, only commands. */
	if (statement_depth == 0)
		finish_writers(is_of_other_command, cid);

	MtStamp stamp = {GetCurrentTransactionId(), cid};

	writer = MemoryContextAlloc(TopTransactionContext, sizeof(MtWriter));
	memset(writer, 0, offsetof(MtWriter, deleted));
	writer->number = next_writer_number++;
	writer->relid = RelationGetRelid(rel);
	writer->rel = rel;
	writer->subtransaction = subtransaction;
	writer->stamp = stamp;
	writer->many_rows = statement.many_rows && !is_mostly_small(writer->relid);
	writer->needs_ids = statement.returns_rows;
	dlist_push_head(&writers, &writer->link);
	return writer;
}

MtStamp
mt_writer_stamp(const MtWriter *writer)
{
	return writer->stamp;
}

void
mt_writer_expect_many(MtWriter *writer, int options)
{
	if (writer->nrows > 0)
		return;
	writer->fills_new_table = (options & TABLE_INSERT_SKIP_FSM) != 0;
	writer->many_rows = writer->fills_new_table || !is_mostly_small(writer->relid);
}

MtRowId
mt_writer_next_id(MtWriter *writer)
{
	/* Only MERGE gets here after rows that needed no ids. */
	if (writer->load != NULL && !writer->load->keeps_ids)
		end_load(writer);
	writer->needs_ids = true;
	return prepare_load(writer) ? reserved_id(writer) : MT_NO_ROW_ID;
}

MtRowId
mt_writer_insert(MtWriter *writer, TupleTableSlot *slot)
{
	MtRowId id;

	if (prepare_load(writer))
		id = load_row(writer, slot);
	else
	{
		mt_backpressure_before_row(writer->rel, slot);
		id = store_row(writer, slot, MT_NO_ROW_ID, 0);
	}
	writer->nrows++;
	note_write(writer->rel);
	return id;
}

MtRowId
mt_writer_insert_speculative(MtWriter *writer, TupleTableSlot *slot, uint32 token)
{
	mt_backpressure_before_row(writer->rel, slot);

	MtRowId id = store_row(writer, slot, MT_NO_ROW_ID, token);

	note_write(writer->rel);
	return id;
}

void
mt_writer_note_deletion(MtWriter *writer, MtRowId id)
{
	writer->deleted[writer->ndeleted++] = id;
	if (writer->ndeleted == MT_DELETIONS_PER_ENTRY)
		log_deletions(writer, writer->rel);
}

bool
mt_insert_is_running(Relation rel)
{
	dlist_iter iter;

	dlist_foreach (iter, &writers)
		if (dlist_container(MtWriter, link, iter.cur)->relid == RelationGetRelid(rel))
			return true;
	return false;
}

void
mt_insert_flush(Relation rel)
{
	Oid relid = rel != NULL ? RelationGetRelid(rel) : InvalidOid;
	MtWriter *writer;

	while ((writer = oldest_writer(holds_back, relid)) != NULL)
		flush_writer(writer);
}

bool
mt_insert_find(Relation rel, MtRowId id, MtStamp *stamp, HeapTuple *tuple)
{
	dlist_iter iter;

	dlist_foreach (iter, &writers)
	{
		const MtWriter *writer = dlist_container(MtWriter, link, iter.cur);

		if (writer->relid != RelationGetRelid(rel) || writer->load == NULL)
			continue;

		int64 row = pending_row_of_id(writer->load, id);

		if (row < 0)
			continue;
		*stamp = writer->stamp;
		if (tuple != NULL)
		{
			Datum values[MaxHeapAttributeNumber];
			bool nulls[MaxHeapAttributeNumber];

			mt_load_pending_row(writer->load->rows, row, values, nulls);
			*tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);
		}
		return true;
	}
	return false;
}

uint64
mt_insert_generation(void)
{
	return generation;
}

void
mt_insert_note_new_storage(void)
{
	generation++;
}

/*
 * Statements and transactions
 */

MtStatementScope
mt_statement_enter(MtStatement inner)
{
	MtStatementScope scope = {statement, next_writer_number};

	statement = inner;
	statement_depth++;
	return scope;
}

void
mt_statement_finish(MtStatementScope scope)
{
	finish_writers(is_numbered_from, scope.first_writer);
}

void
mt_statement_leave(MtStatementScope scope)
{
	statement = scope.outer;
	statement_depth--;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		finish_writers(is_numbered_from, 0);
	else
		while (!dlist_is_empty(&writers))
			forget_writer(dlist_head_element(MtWriter, link, &writers));
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction,
						SubTransactionId parent, void *arg)
{
	dlist_mutable_iter iter;

	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		finish_writers(is_in_subtransaction, subtransaction);
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;

	/* A load's memory and its reference to the table go with the subtransaction. */
	generation++;
	dlist_foreach_modify (iter, &writers)
	{
		MtWriter *writer = dlist_container(MtWriter, link, iter.cur);

		if (is_in_subtransaction(writer, subtransaction))
			forget_writer(writer);
	}
}

void
mt_insert_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
