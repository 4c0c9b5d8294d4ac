/*
 * backpressure.c
 *		Hold inserts against the table's part count.
 *
 * The table's status gives an upper bound on the count, and nearly every insert
 * passes on that alone.  The table itself is counted only when the bound reaches
 * a threshold.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/meta.h"
#include "table/activity.h"
#include "table/backpressure.h"
#include "table/census.h"
#include "table/snapshot.h"
#include "table/status.h"

#define MIN_DELAY_MS 10

/* A statement stores fewer rows in row form, so a higher limit needs no count. */
#define MANY_PARTITIONS 1000

typedef struct SeenPartition
{
	char id[MT_PARTITION_ID_SIZE];
	bool admitted;
	CommandId command; /* the last that stored a row-form row in it */
} SeenPartition;

/* What a transaction remembers of a table that needs a look at every row. */
typedef struct MtInsertCheck
{
	bool roomy; /* at its first row */
	HTAB *partitions;
	CommandId command;
	int command_partitions;
	const MtSchema *schema; /* of the evaluator */
	MtEvaluator *evaluator;
} MtInsertCheck;

typedef struct PartCount
{
	int64 in_partition;
	int64 in_table;
} PartCount;

/* pg_dump's scripts and pg_restore switch both of these off. */
static bool
is_restoring_dump(void)
{
	return !check_function_bodies && !row_security;
}

static bool
may_refuse(Relation rel)
{
	return !OidIsValid(rel->rd_rel->relrewrite) && !is_restoring_dump() &&
		   !IsLogicalWorker();
}

static bool
is_exempt(Relation rel)
{
	return RelationUsesLocalBuffers(rel) || is_restoring_dump() ||
		   rel->rd_createSubid != InvalidSubTransactionId ||
		   rel->rd_firstRelfilelocatorSubid != InvalidSubTransactionId;
}

static bool
must_refuse(const MtOptions *options, PartCount count)
{
	return count.in_partition >= options->parts_to_throw_insert ||
		   count.in_table >= options->max_parts_in_total;
}

static bool
must_delay(const MtOptions *options, PartCount count)
{
	return must_refuse(options, count) ||
		   count.in_partition >= options->parts_to_delay_insert;
}

/* Whether the status proves that no threshold is reached. */
static bool
is_roomy(Relation rel, const MtSchema *schema)
{
	MtStatus *status = mt_status_lock(MyDatabaseId, RelationGetRelid(rel));
	bool known = status->parts_known && status->rows_known;
	int64 parts = status->arrived.parts - status->counted.parts;
	PartCount bound = {status->fullest_partition + parts, status->total_parts + parts};

	if (status->holders == 0)
	{
		int64 transactions =
			status->arrived.transactions - status->counted.transactions;
		int64 rows = status->arrived.rows - status->counted.rows;

		bound.in_partition += transactions;
		bound.in_table += schema->partition ? rows : transactions;
	}
	mt_status_unlock(status);
	return known && !must_delay(&schema->options, bound);
}

/* Of a partition's stored and row-form parts, those that others wrote. */
static void
count_others(const MtPartition *partition, int *stored, int *row_form)
{
	ListCell *cell;

	*stored = *row_form = 0;
	foreach (cell, partition->parts)
		*stored +=
			!TransactionIdIsCurrentTransactionId(((MtEntry *) lfirst(cell))->xmin);
	foreach (cell, partition->row_form)
		*row_form += !((MtRowFormPart *) lfirst(cell))->own;
}

static MtCensus *
take_census(Relation rel, bool with_row_form)
{
	if (!with_row_form)
		return mt_census_take(rel, mt_manifest_get(rel, NULL));

	Snapshot snapshot = RegisterSnapshot(mt_snapshot_of_now());
	MtCensus *census = mt_census_take(rel, mt_manifest_get(rel, snapshot));

	mt_census_add_row_form(census, rel, snapshot);
	UnregisterSnapshot(snapshot);
	return census;
}

/* Count the table itself, and tighten the status's bound. */
static PartCount
count_parts(Relation rel, const char *partition_id)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree part count", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	MtStatus before = mt_status_read(RelationGetRelid(rel));
	bool with_row_form = before.holders == 0 && !IsInParallelMode();
	PartCount count = {0};
	PartCount most_stored = {0};
	PartCount most_row_form = {0};
	MtCensus *census = take_census(rel, with_row_form);
	ListCell *cell;

	foreach (cell, census->partitions)
	{
		const MtPartition *partition = lfirst(cell);
		int stored;
		int row_form;

		count_others(partition, &stored, &row_form);
		if (strcmp(partition->id, partition_id) == 0)
			count.in_partition = stored + row_form;
		most_stored.in_partition = Max(most_stored.in_partition, stored);
		most_stored.in_table += stored;
		most_row_form.in_partition = Max(most_row_form.in_partition, row_form);
		most_row_form.in_table += row_form;
	}
	count.in_table = most_stored.in_table + most_row_form.in_table;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	MtStatus *status = mt_status_lock(MyDatabaseId, RelationGetRelid(rel));

	status->fullest_partition = (int) most_stored.in_partition;
	status->total_parts = (int) most_stored.in_table;
	status->counted.parts = before.arrived.parts;
	status->parts_known = true;
	if (with_row_form)
	{
		status->counted.transactions =
			before.arrived.transactions - most_row_form.in_partition;
		status->counted.rows = before.arrived.rows - most_row_form.in_table;
		status->rows_known = true;
	}
	mt_status_unlock(status);
	return count;
}

static void
count_held_insert(Relation rel, bool rejected)
{
	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = mt_status_lock(MyDatabaseId, RelationGetRelid(rel));

	status->rejected_inserts += rejected;
	status->delayed_inserts += !rejected;
	mt_status_schedule(status, MT_CHORE_FOLD, now);
	mt_status_unlock(status);
}

pg_noreturn static void
refuse(Relation rel, const MtOptions *options, const char *partition_id,
	   PartCount count)
{
	bool crowded = count.in_partition >= options->parts_to_throw_insert;
	const char *hint =
		mt_meta_get(rel, MT_COUNTER_MERGES_STOPPED) != 0
			? "Merges are stopped: resume them with mergetree.start_merges()."
		: crowded
			? "Call mergetree.diagnose() to see why merges fall behind, insert in larger batches, or raise \"parts_to_throw_insert\"."
			: "Choose a coarser \"partition_by\", or raise \"max_parts_in_total\".  mergetree.diagnose() has the details.";

	count_held_insert(rel, true);
	ereport(
		ERROR,
		(errcode(ERRCODE_INSUFFICIENT_RESOURCES),
		 errmsg("too many parts in table \"%s\"", RelationGetRelationName(rel)),
		 crowded
			 ? errdetail(
				   "Partition \"%s\" has %lld active parts, and \"parts_to_throw_insert\" is %d.",
				   partition_id, (long long) count.in_partition,
				   options->parts_to_throw_insert)
			 : errdetail(
				   "The table has %lld active parts, and \"max_parts_in_total\" is %d.",
				   (long long) count.in_table, options->max_parts_in_total),
		 errhint("%s", hint), errtable(rel)));
	pg_unreachable();
}

/* The delay grows in a line from one threshold to the other. */
static int64
delay_ms(const MtOptions *options, PartCount count)
{
	int64 longest = options->max_delay_to_insert_ms;

	if (must_refuse(options, count))
		return longest;

	int64 steps = options->parts_to_throw_insert - options->parts_to_delay_insert;
	int64 step = count.in_partition - options->parts_to_delay_insert + 1;

	return Min(longest, Max(MIN_DELAY_MS, longest * step / steps));
}

/* Sleep for the delay that the count deserves, or until the count has fallen. */
static PartCount
delay(Relation rel, const MtOptions *options, const char *partition_id, PartCount count)
{
	TimestampTz end =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms(options, count));
	int64 removed = mt_status_read(RelationGetRelid(rel)).parts_removed;
	long remaining;

	count_held_insert(rel, false);
	while (must_delay(options, count) && (remaining = TimestampDifferenceMilliseconds(
											  GetCurrentTimestamp(), end)) > 0)
	{
		mt_status_await_fewer_parts(remaining);

		int64 removed_now = mt_status_read(RelationGetRelid(rel)).parts_removed;

		if (is_roomy(rel, mt_schema_get(rel)))
			return (PartCount){0};
		if (removed_now != removed)
			count = count_parts(rel, partition_id);
		removed = removed_now;
	}
	return count;
}

static void
hold_back(Relation rel, const MtSchema *schema, const char *partition_id,
		  bool refusable)
{
	const MtOptions *options = &schema->options;
	PartCount count = count_parts(rel, partition_id);
	bool stopped = mt_meta_get(rel, MT_COUNTER_MERGES_STOPPED) != 0;

	/* Merges that can run get one full delay to catch up before a refusal. */
	if (must_delay(options, count) &&
		!(refusable && stopped && must_refuse(options, count)))
		count = delay(rel, options, partition_id, count);
	if (refusable && must_refuse(options, count))
		refuse(rel, options, partition_id, count);
}

static MtInsertCheck *
check_of(Relation rel)
{
	MtAdmission *admission = mt_activity_admission(rel);

	if (admission->check == NULL)
	{
		MtInsertCheck *check =
			MemoryContextAllocZero(TopTransactionContext, sizeof(MtInsertCheck));
		HASHCTL control = {.keysize = MT_PARTITION_ID_SIZE,
						   .entrysize = sizeof(SeenPartition),
						   .hcxt = TopTransactionContext};

		check->partitions = hash_create("mergetree admitted partitions", 16, &control,
										HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
		admission->check = check;
	}
	return admission->check;
}

static SeenPartition *
see_partition(MtInsertCheck *check, const char *partition_id)
{
	bool found;
	SeenPartition *seen =
		hash_search(check->partitions, partition_id, HASH_ENTER, &found);

	if (!found)
	{
		seen->admitted = false;
		seen->command = InvalidCommandId;
	}
	return seen;
}

static SeenPartition *
see_row(MtInsertCheck *check, const MtSchema *schema, TupleTableSlot *row)
{
	if (schema->partition == NULL)
		return see_partition(check, MT_PARTITION_ALL);
	if (check->schema != schema)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		check->evaluator = mt_evaluator_create(schema, &schema->partition->value);
		check->schema = schema;
		MemoryContextSwitchTo(caller);
	}
	slot_getallattrs(row);

	bool isnull;
	Datum value =
		mt_evaluate_row(check->evaluator, row->tts_values, row->tts_isnull, &isnull);
	char *id = mt_partition_id(schema, value, isnull);
	SeenPartition *seen = see_partition(check, id);

	pfree(id);
	return seen;
}

static void
count_command_partitions(Relation rel, MtInsertCheck *check, SeenPartition *seen)
{
	CommandId command = GetCurrentCommandId(false);

	if (check->command != command)
		check->command_partitions = 0;
	check->command = command;
	if (seen->command == command)
		return;
	seen->command = command;
	mt_backpressure_before_block(rel, ++check->command_partitions);
}

void
mt_backpressure_before_row(Relation rel, TupleTableSlot *row)
{
	MtAdmission *admission = mt_activity_admission(rel);

	if (likely(admission->all_rows))
		return;

	const MtSchema *schema = mt_schema_get(rel);
	bool roomy = (admission->check != NULL && admission->check->roomy) ||
				 is_exempt(rel) || is_roomy(rel, schema);

	if (roomy && (schema->partition == NULL ||
				  schema->options.max_partitions_per_insert_block >= MANY_PARTITIONS))
	{
		admission->all_rows = true;
		return;
	}

	MtInsertCheck *check = check_of(rel);
	SeenPartition *seen = see_row(check, schema, row);

	check->roomy = roomy;
	count_command_partitions(rel, check, seen);
	if (!roomy && !seen->admitted)
		hold_back(rel, schema, seen->id, may_refuse(rel));
	seen->admitted = true;
}

void
mt_backpressure_before_part(Relation rel, const char *partition_id)
{
	if (is_exempt(rel))
		return;

	const MtSchema *schema = mt_schema_get(rel);
	SeenPartition *seen = see_partition(check_of(rel), partition_id);

	/* A load that has begun slows down, but its work is not thrown away. */
	if (!is_roomy(rel, schema))
		hold_back(rel, schema, partition_id, !seen->admitted && may_refuse(rel));
	seen->admitted = true;
}

void
mt_backpressure_before_block(Relation rel, int npartitions)
{
	int limit = mt_schema_get(rel)->options.max_partitions_per_insert_block;

	if (npartitions <= limit || !may_refuse(rel))
		return;
	if (!RelationUsesLocalBuffers(rel))
		count_held_insert(rel, true);
	ereport(
		ERROR,
		(errcode(ERRCODE_INSUFFICIENT_RESOURCES),
		 errmsg("too many partitions in one insert into table \"%s\"",
				RelationGetRelationName(rel)),
		 errdetail(
			 "The rows span at least %d partitions, and \"max_partitions_per_insert_block\" is %d.",
			 npartitions, limit),
		 errhint(
			 "Choose a coarser \"partition_by\", such as a month, or raise the option.  Queries are made fast by \"order_by\", not by partitions."),
		 errtable(rel)));
}
