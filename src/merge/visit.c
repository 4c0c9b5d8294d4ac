/*
 * visit.c
 *		Run a table's chores, and keep its status.
 */
#include "compat.h"

#include <math.h>

#include "access/relation.h"
#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "lifecycle/lifecycle.h"
#include "merge/claim.h"
#include "merge/collect.h"
#include "merge/fold.h"
#include "merge/pool.h"
#include "merge/task.h"
#include "merge/visit.h"
#include "storage/meta.h"
#include "table/backpressure.h"
#include "table/part_log.h"

/* All in milliseconds. */
#define FOLD_LOCK_PATIENCE 100
#define SWAP_PATIENCE 2000
#define LOCKED_PAUSE 250
#define STOPPED_PAUSE 1000
#define NO_DISK_RETRY 5000
#define FIRST_FAILURE_PAUSE 1000
#define LONGEST_FAILURE_PAUSE 300000
#define COLLECT_DELAY 1000
#define LONGEST_COLLECT_DELAY 5000

typedef enum Outcome
{
	DONE,
	POSTPONED,
	LOCKED,
	STOPPED,
	GONE
} Outcome;

typedef struct Visit
{
	Oid relid; /* InvalidOid between visits */
	Relation rel;
	MtChore chore;
	MtArrivals arrived; /* when the chore began */
	MtSuspect suspect;	/* to blame if it fails */
	char partition_id[MT_PARTITION_ID_SIZE];
	bool purged; /* superseded rows were masked, so expired ones may go */
} Visit;

static Visit visit;

static TimestampTz
after_ms(double milliseconds)
{
	return GetCurrentTimestamp() + (int64) fmin(milliseconds * 1000, USECS_PER_DAY);
}

static MtStatus *
lock_status(void)
{
	return mt_status_lock(MyDatabaseId, visit.relid);
}

static void
schedule(MtChore chore, double milliseconds)
{
	TimestampTz when = after_ms(milliseconds);
	MtStatus *status = lock_status();

	mt_status_schedule(status, chore, when);
	mt_status_unlock(status);
}

/* Polling lets the wait give way to DDL. */
static bool
await_fold_lock(TimestampTz deadline)
{
	for (int tries = 0; !mt_fold_try_lock(visit.rel); tries++)
	{
		if (GetCurrentTimestamp() >= deadline)
			return false;
		mt_claim_yield(visit.rel);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  tries < FOLD_LOCK_PATIENCE ? 1 : 10, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
	return true;
}

static bool
merges_are_stopped(void)
{
	return mt_meta_get(visit.rel, MT_COUNTER_MERGES_STOPPED) != 0;
}

static Outcome
begin_changes(void)
{
	if (!await_fold_lock(after_ms(FOLD_LOCK_PATIENCE)))
		return LOCKED;
	return merges_are_stopped() ? STOPPED : DONE;
}

/* Commit, and tell inserts the new part count. */
static void
commit_changes(bool folded)
{
	MtCensus *census = mt_census_take(visit.rel, mt_manifest_get(visit.rel, NULL));
	int total = census->manifest->of[MT_ENTRY_PART].count;
	int fullest = mt_census_fullest(census);

	relation_close(visit.rel, NoLock);
	visit.rel = NULL;
	CommitTransactionCommand();

	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = lock_status();

	status->fullest_partition = fullest;
	status->total_parts = total;
	status->counted.parts = visit.arrived.parts;
	status->parts_known = true;
	if (folded)
	{
		mt_status_sample(status, now);
		status->parts_removed +=
			visit.arrived.transactions - status->folded_transactions;
		status->folded_transactions = visit.arrived.transactions;
		status->counted = visit.arrived;
		status->rows_known = true;
		status->folded_at = now;
	}
	mt_status_unlock(status);
	mt_status_announce_fewer_parts();
}

/*
 * Inserts ask for a fold as if they all went to one partition.  If they are spread
 * out, it would only make a great many tiny parts, so tighten their bound instead.
 */
static bool
postpone_fold(void)
{
	const MtSchema *schema = mt_schema_get(visit.rel);
	MtStatus before = mt_status_read(visit.relid);
	TimestampTz deadline = before.folded_at + MT_FOLD_DELAY;
	int64 rows = visit.arrived.rows - before.counted.rows;

	if (schema->partition == NULL || GetCurrentTimestamp() >= deadline ||
		rows >= MT_FOLD_AT_ROWS ||
		before.total_parts + rows >= schema->options.max_parts_in_total / 2)
		return false;

	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtCensus *census = mt_census_take(visit.rel, mt_manifest_get(visit.rel, snapshot));

	mt_census_add_row_form(census, visit.rel, snapshot);
	UnregisterSnapshot(snapshot);

	int fullest = mt_census_fullest(census);

	if (fullest >= mt_crowded_parts(&schema->options) / 4)
		return false;

	MtStatus *status = lock_status();

	status->counted.transactions = visit.arrived.transactions - fullest;
	mt_status_schedule(status, MT_CHORE_FOLD, deadline);
	mt_status_unlock(status);
	return true;
}

static Outcome
do_fold(void)
{
	Outcome outcome = postpone_fold() ? POSTPONED : begin_changes();

	if (outcome != DONE)
		return outcome;

	bool changed = mt_fold_now(visit.rel, false);

	commit_changes(true);
	schedule(MT_CHORE_MERGE, 0);
	if (changed)
		schedule(MT_CHORE_COLLECT, COLLECT_DELAY);
	return DONE;
}

static int
compare_bytes(const ListCell *a, const ListCell *b)
{
	double x = ((const MtChoice *) lfirst(a))->bytes;
	double y = ((const MtChoice *) lfirst(b))->bytes;

	return (x > y) - (x < y);
}

/* Each partition's next merge, smallest first.  Sets timers for the rest. */
static List *
list_choices(const MtCensus *census, bool allow_large)
{
	MtPlanner *planner = mt_planner_create(visit.rel, census, allow_large);
	double retry_ms = INFINITY;
	bool wants_large_worker = false;
	List *choices = NIL;
	ListCell *cell;

	foreach (cell, census->partitions)
	{
		MtChoice choice = mt_planner_choose(planner, lfirst(cell));

		wants_large_worker |= choice.larger_merge_due;
		if (choice.purpose != MT_PURPOSE_NONE)
			choices = lappend(choices,
							  memcpy(palloc(sizeof(choice)), &choice, sizeof(choice)));
		else if (choice.verdict == MT_VERDICT_NO_DISK)
			retry_ms = fmin(retry_ms, NO_DISK_RETRY);
		else if (choice.retry_after >= 0)
			retry_ms = fmin(retry_ms, choice.retry_after * 1000 + 1);
	}
	if (isfinite(retry_ms))
		schedule(MT_CHORE_MERGE, retry_ms);

	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = lock_status();

	status->wants_large_worker = wants_large_worker;
	if (status->suspects_until > now)
		mt_status_schedule(status, MT_CHORE_MERGE, status->suspects_until);
	else if (choices == NIL)
		status->failures[MT_CHORE_MERGE] = 0;
	mt_status_unlock(status);
	list_sort(choices, compare_bytes);
	return choices;
}

/*
 * What this round takes on: a large merge if the pool allows one, since small
 * ones have a worker of their own, or else as many as make one small merge.
 */
static List *
choose_round(const MtCensus *census)
{
	List *choices = list_choices(census, mt_pool_has_room_for_large());
	List *round = NIL;
	double bytes = 0;
	int nparts = 0;
	ListCell *cell;

	if (choices != NIL && ((MtChoice *) llast(choices))->bytes > MT_SMALL_MERGE_BYTES)
	{
		if (mt_pool_begin_large())
		{
			schedule(MT_CHORE_MERGE, 0);
			return list_make1(llast(choices));
		}
		choices = list_choices(census, false);
	}
	foreach (cell, choices)
	{
		MtChoice *choice = lfirst(cell);

		bytes += choice->bytes;
		nparts += list_length(choice->inputs);
		if (round != NIL &&
			(bytes > MT_SMALL_MERGE_BYTES || nparts > MT_MAX_CLAIMED_PARTS))
			break;
		round = lappend(round, choice);
	}
	return round;
}

static void
blame(const MtChoice *choice)
{
	ListCell *cell;

	strlcpy(visit.partition_id, choice->partition->id, MT_PARTITION_ID_SIZE);
	visit.suspect =
		(MtSuspect){.partition_hash = mt_partition_hash(visit.partition_id)};
	foreach (cell, choice->inputs)
		visit.suspect.last_part_id =
			Max(visit.suspect.last_part_id, ((MtEntry *) lfirst(cell))->id);
}

/* A merge that failed before has now gone through. */
static void
acquit(const MtChoice *choice)
{
	uint32 partition_hash = mt_partition_hash(choice->partition->id);
	uint64 first_id = ((MtEntry *) linitial(choice->inputs))->id;
	MtStatus *status = lock_status();

	for (int i = 0; i < MT_MAX_SUSPECTS; i++)
		if (status->suspects[i].partition_hash == partition_hash &&
			first_id <= status->suspects[i].last_part_id)
		{
			status->suspects[i] = (MtSuspect){0};
			status->failures[MT_CHORE_MERGE] = 0;
		}
	mt_status_unlock(status);
}

static bool
needs_purge(const MtSchema *schema, const List *round)
{
	ListCell *cell;

	foreach (cell, round)
	{
		MtPurpose purpose = ((const MtChoice *) lfirst(cell))->purpose;

		if (purpose == MT_PURPOSE_TTL || purpose == MT_PURPOSE_DROP)
			return mt_expiry_uncovers(schema) && !visit.purged;
	}
	return false;
}

static List *
claim_tasks(Snapshot snapshot, const List *round)
{
	MtSnapshot *table = mt_snapshot_take(visit.rel, snapshot);
	bool expire = visit.purged || !mt_expiry_uncovers(mt_schema_get(visit.rel));
	List *inputs = NIL;
	List *tasks = NIL;
	ListCell *cell;

	foreach (cell, round)
	{
		const MtChoice *choice = lfirst(cell);

		inputs = list_concat(inputs, choice->inputs);
		tasks = lappend(tasks, mt_task_create(table, choice, expire));
	}
	mt_claim_parts(visit.rel, inputs);
	return tasks;
}

static void
swap_tasks(const List *round, const List *tasks)
{
	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtSnapshot *table = mt_snapshot_take(visit.rel, snapshot);
	ListCell *choice;
	ListCell *task;

	forboth (choice, round, task, tasks)
	{
		blame(lfirst(choice));
		if (!mt_task_swap(lfirst(task), table))
			continue;
		mt_task_report(lfirst(task));
		acquit(lfirst(choice));
	}
	mt_snapshot_release(table);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

static Outcome
do_merges(void)
{
	Outcome outcome = begin_changes();

	if (outcome != DONE)
		return outcome;

	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtCensus *census = mt_census_take(visit.rel, mt_manifest_get(visit.rel, snapshot));
	List *round = choose_round(census);
	bool large = mt_my_worker->state == MT_WORKER_LARGE_MERGE;
	bool purge = needs_purge(census->schema, round);
	List *tasks = round != NIL && !purge ? claim_tasks(snapshot, round) : NIL;
	ListCell *choice;
	ListCell *task;

	UnregisterSnapshot(snapshot);
	if (purge)
	{
		mt_fold_now(visit.rel, true);
		visit.purged = true;
	}
	else if (tasks != NIL)
	{
		mt_fold_unlock(visit.rel);
		forboth (choice, round, task, tasks)
		{
			blame(lfirst(choice));
			mt_task_write(lfirst(task));
		}

		/* A small merge is not worth a worker that other tables are waiting for. */
		if (!await_fold_lock(large ? MT_NEVER : after_ms(SWAP_PATIENCE)))
			mt_claim_give_way(visit.rel);
		mt_claim_yield(visit.rel);
		swap_tasks(round, tasks);
	}
	mt_retire_finished_mutations(visit.rel);

	bool changed = TransactionIdIsValid(GetTopTransactionIdIfAny());

	commit_changes(purge);
	if (changed || purge)
	{
		schedule(MT_CHORE_MERGE, 0);
		schedule(MT_CHORE_COLLECT, large ? 0 : COLLECT_DELAY);
	}
	return DONE;
}

/* What is left may be rows and parts that a prepared transaction has committed. */
static Outcome
do_collect(void)
{
	bool remains = mt_collect(visit.rel);

	/* A table that is still being written would only grow again. */
	if (!remains)
		mt_lifecycle_shrink(visit.rel);

	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = lock_status();

	if (remains)
	{
		status->collect_delay_ms =
			Min(LONGEST_COLLECT_DELAY, status->collect_delay_ms + COLLECT_DELAY);

		TimestampTz again = TimestampTzPlusMilliseconds(now, status->collect_delay_ms);

		mt_status_schedule(status, MT_CHORE_FOLD, again);
		mt_status_schedule(status, MT_CHORE_COLLECT, again);
	}
	else
		status->collect_delay_ms = 0;
	mt_status_unlock(status);
	return DONE;
}

static void
name_the_table(void *name)
{
	errcontext("background merge of table \"%s\"", (const char *) name);
}

static Outcome
run_chore(void)
{
	static const char *const verbs[MT_CHORES] = {"fold", "merge", "collect"};
	static Outcome (*const chores[MT_CHORES])(void) = {do_fold, do_merges, do_collect};
	static char name[2 * NAMEDATALEN];

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	if (!ConditionalLockRelationOid(visit.relid, AccessShareLock))
		return LOCKED;
	visit.rel = try_relation_open(visit.relid, NoLock);
	if (visit.rel == NULL || !mt_is_mergetree(visit.rel) ||
		RelationUsesLocalBuffers(visit.rel))
		return GONE;

	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_the_table, .arg = name};

	snprintf(name, sizeof(name), "%s.%s",
			 get_namespace_name(RelationGetNamespace(visit.rel)),
			 RelationGetRelationName(visit.rel));
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("mergetree: %s %s", verbs[visit.chore], name));
	error_context_stack = &context;

	Outcome outcome = chores[visit.chore]();

	error_context_stack = context.previous;
	return outcome;
}

static void
record_outcome(Outcome outcome)
{
	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = lock_status();

	if (outcome == LOCKED)
	{
		mt_status_schedule(status, visit.chore, now);
		status->paused_until[visit.chore] =
			TimestampTzPlusMilliseconds(now, LOCKED_PAUSE);
		if (status->locked_since == 0)
			status->locked_since = now;
	}
	else if (visit.chore != MT_CHORE_COLLECT || status->holders == 0)
		status->locked_since = 0;
	if (outcome == STOPPED)
	{
		status->paused_until[visit.chore] =
			TimestampTzPlusMilliseconds(now, STOPPED_PAUSE);
		status->wants_large_worker = false;
	}
	if (outcome == DONE && visit.chore != MT_CHORE_MERGE)
		status->failures[visit.chore] = 0;
	mt_status_unlock(status);
}

static void
add_suspect(MtStatus *status)
{
	int place = status->failures[MT_CHORE_MERGE] % MT_MAX_SUSPECTS;

	for (int i = 0; i < MT_MAX_SUSPECTS; i++)
		if (status->suspects[i].partition_hash == visit.suspect.partition_hash)
			place = i;
	status->suspects[place] = visit.suspect;
}

/* When one merge is to blame, others go on while its inputs are left alone. */
static void
record_failure(const char *message)
{
	TimestampTz now = GetCurrentTimestamp();
	MtEvent event = {.relid = visit.relid,
					 .kind = MT_EVENT_FAILURE,
					 .duration_us = now - GetCurrentStatementStartTimestamp()};

	strlcpy(event.error, message,
			pg_mbcliplen(message, (int) strlen(message), MT_ERROR_SIZE - 1) + 1);
	strlcpy(event.partition_id, visit.partition_id, MT_PARTITION_ID_SIZE);
	mt_part_log_add(&event);

	MtStatus *status = lock_status();
	int doublings = Min(status->failures[visit.chore], 16);
	TimestampTz retry_at = TimestampTzPlusMilliseconds(
		now, Min(LONGEST_FAILURE_PAUSE, FIRST_FAILURE_PAUSE << doublings));

	status->paused_until[visit.chore] = retry_at;
	if (visit.suspect.last_part_id != 0)
	{
		add_suspect(status);
		status->suspects_until = retry_at;
		status->paused_until[visit.chore] =
			TimestampTzPlusMilliseconds(now, FIRST_FAILURE_PAUSE / 2);
	}
	status->failures[visit.chore]++;
	memcpy(status->error, event.error, MT_ERROR_SIZE);
	mt_status_schedule(status, visit.chore, now);
	mt_status_unlock(status);
}

static void
recover(void)
{
	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(TopMemoryContext);

	ErrorData *error = CopyErrorData();
	bool gave_way = error->sqlerrcode == ERRCODE_QUERY_CANCELED;

	if (!gave_way)
		EmitErrorReport();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	visit.rel = NULL;
	if (gave_way)
		record_outcome(LOCKED);
	else
		record_failure(error->message);
	if (visit.chore != MT_CHORE_COLLECT)
		schedule(MT_CHORE_COLLECT, COLLECT_DELAY);
	FreeErrorData(error);
	RESUME_INTERRUPTS();
}

/* Returns false if the table is gone. */
static bool
attempt_chore(void)
{
	volatile bool exists = true;

	PG_TRY();
	{
		Outcome outcome = run_chore();

		if (visit.rel != NULL)
			relation_close(visit.rel, NoLock);
		visit.rel = NULL;
		if (IsTransactionState())
			CommitTransactionCommand();
		record_outcome(outcome);
		exists = outcome != GONE;
	}
	PG_CATCH();
	{
		recover();
	}
	PG_END_TRY();
	return exists;
}

/* Clear the chore's timer if it has run out. */
static bool
take_chore(MtChore chore)
{
	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = lock_status();
	bool due = mt_status_chore_due(status, chore) <= now;

	if (due)
		status->due[chore] = MT_NEVER;
	if (due && chore == MT_CHORE_FOLD)
		status->folding = status->arrived;
	visit.arrived = status->arrived;
	mt_status_unlock(status);
	visit.chore = chore;
	visit.suspect = (MtSuspect){0};
	visit.partition_id[0] = '\0';
	return due;
}

static void
count_visitor(int change)
{
	MtStatus *status = lock_status();

	status->visitors = Max(0, status->visitors + change);
	mt_status_unlock(status);
}

void
mt_visit(Oid relid)
{
	bool exists = true;

	visit = (Visit){.relid = relid};
	count_visitor(1);
	for (int chore = 0; chore < MT_CHORES && exists; chore++)
	{
		if (take_chore(chore))
			exists = attempt_chore();
		if (exists && visit.purged && chore == MT_CHORE_MERGE && take_chore(chore))
			exists = attempt_chore();
	}
	count_visitor(-1);
	if (!exists)
		mt_status_forget(MyDatabaseId, relid);
	visit.relid = InvalidOid;
}

void
mt_visit_abandon(void)
{
	if (!OidIsValid(visit.relid))
		return;
	schedule(visit.chore, LOCKED_PAUSE);
	schedule(MT_CHORE_COLLECT, COLLECT_DELAY);
	count_visitor(-1);
}
