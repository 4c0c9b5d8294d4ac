/*
 * insert.c
 *		Take a statement's new rows and deletions, and write them out in time.
 */
#include "compat.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "table/activity.h"
#include "table/backpressure.h"
#include "table/writer.h"

/* How often, in rows, several loads at once are held to one memory limit. */
#define MEMORY_CHECK_ROWS 256

static dlist_head writers = DLIST_STATIC_INIT(writers); /* last used first */
static MtWriter *latest_of_table[4093]; /* by OID, for rows routed to many tables */
static uint64 next_writer_number;
static MtStatement statement;
static int statement_depth;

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

static void
watch_loads(const MtWriter *writer)
{
	static uint64 rows_loaded;

	if (++rows_loaded % MEMORY_CHECK_ROWS != 0)
		return;
	if (OidIsValid(writer->rel->rd_rel->relrewrite))
		pgstat_progress_update_param(PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN,
									 (int64) writer->nrows);
	for (MtWriter *largest; (largest = writer_to_relieve()) != NULL;)
		mt_writer_end_load(largest);
}

static void
log_deletions(MtWriter *writer, Relation rel)
{
	mt_deletions_log(rel, writer->stamp, writer->deleted, writer->ndeleted);
	mt_activity_note_patches(rel, writer->ndeleted);
	writer->ndeleted = 0;
	mt_note_write(rel);
}

static void
flush_writer(MtWriter *writer)
{
	if (writer->flushing)
		return;
	if (writer->load != NULL)
		mt_writer_end_load(writer);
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
	writer->many_rows =
		statement.many_rows && !mt_loads_are_mostly_small(writer->relid);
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
	writer->many_rows =
		writer->fills_new_table || !mt_loads_are_mostly_small(writer->relid);
}

MtRowId
mt_writer_next_id(MtWriter *writer)
{
	/* Only MERGE gets here after rows that needed no ids. */
	if (writer->load != NULL && !writer->load->keeps_ids)
		mt_writer_end_load(writer);
	writer->needs_ids = true;
	return mt_writer_prepare_load(writer) ? mt_writer_reserved_id(writer)
										  : MT_NO_ROW_ID;
}

MtRowId
mt_writer_insert(MtWriter *writer, TupleTableSlot *slot)
{
	MtRowId id;

	if (mt_writer_prepare_load(writer))
	{
		id = mt_writer_load_row(writer, slot);
		watch_loads(writer);
	}
	else
	{
		mt_backpressure_before_row(writer->rel, slot);
		id = mt_writer_store_row(writer, slot, MT_NO_ROW_ID, 0);
	}
	writer->nrows++;
	mt_note_write(writer->rel);
	return id;
}

MtRowId
mt_writer_insert_speculative(MtWriter *writer, TupleTableSlot *slot, uint32 token)
{
	mt_backpressure_before_row(writer->rel, slot);

	MtRowId id = mt_writer_store_row(writer, slot, MT_NO_ROW_ID, token);

	mt_note_write(writer->rel);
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

		if (writer->relid != RelationGetRelid(rel) || writer->load == NULL ||
			!mt_writer_holds(writer, id, tuple))
			continue;
		*stamp = writer->stamp;
		return true;
	}
	return false;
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
	mt_insert_note_new_parts();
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
