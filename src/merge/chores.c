/*
 * chores.c
 *		Fold, merge and collect in a worker, and set the timers for what follows.
 */
#include "compat.h"

#include <math.h>

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "lifecycle/lifecycle.h"
#include "merge/chores.h"
#include "merge/claim.h"
#include "merge/collect.h"
#include "merge/fold.h"
#include "merge/pool.h"
#include "merge/task.h"
#include "storage/meta.h"
#include "table/backpressure.h"

/* All in milliseconds. */
#define FOLD_LOCK_PATIENCE 100
#define SWAP_PATIENCE 2000
#define NO_DISK_RETRY 5000
#define LONGEST_COLLECT_DELAY 5000

static TimestampTz
after_ms(double milliseconds)
{
	return GetCurrentTimestamp() + (int64) fmin(milliseconds * 1000, USECS_PER_DAY);
}

MtStatus *
mt_visit_lock_status(const MtVisit *visit)
{
	return mt_status_lock(MyDatabaseId, visit->relid);
}

void
mt_visit_schedule(const MtVisit *visit, MtChore chore, double milliseconds)
{
	TimestampTz when = after_ms(milliseconds);
	MtStatus *status = mt_visit_lock_status(visit);

	mt_status_schedule(status, chore, when);
	mt_status_unlock(status);
}

/* Polling lets the wait give way to DDL. */
static bool
await_fold_lock(const MtVisit *visit, TimestampTz deadline)
{
	for (int tries = 0; !mt_fold_try_lock(visit->rel); tries++)
	{
		if (GetCurrentTimestamp() >= deadline)
			return false;
		mt_claim_yield(visit->rel);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  tries < FOLD_LOCK_PATIENCE ? 1 : 10, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
	return true;
}

static bool
merges_are_stopped(const MtVisit *visit)
{
	return mt_meta_get(visit->rel, MT_COUNTER_MERGES_STOPPED) != 0;
}

static MtVisitOutcome
begin_changes(const MtVisit *visit)
{
	if (!await_fold_lock(visit, after_ms(FOLD_LOCK_PATIENCE)))
		return MT_VISIT_LOCKED;
	return merges_are_stopped(visit) ? MT_VISIT_STOPPED : MT_VISIT_DONE;
}

/* Commit, and tell inserts the new part count. */
static void
commit_changes(MtVisit *visit, bool folded)
{
	MtCensus *census = mt_census_take(visit->rel, mt_manifest_get(visit->rel, NULL));
	int total = census->manifest->of[MT_ENTRY_PART].count;
	int fullest = mt_census_fullest(census);

	relation_close(visit->rel, NoLock);
	visit->rel = NULL;
	CommitTransactionCommand();

	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = mt_visit_lock_status(visit);

	status->fullest_partition = fullest;
	status->total_parts = total;
	status->counted.parts = visit->arrived.parts;
	status->parts_known = true;
	if (folded)
	{
		mt_status_sample(status, now);
		status->parts_removed +=
			visit->arrived.transactions - status->folded_transactions;
		status->folded_transactions = visit->arrived.transactions;
		status->counted = visit->arrived;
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
postpone_fold(const MtVisit *visit)
{
	const MtSchema *schema = mt_schema_get(visit->rel);
	MtStatus before = mt_status_read(visit->relid);
	TimestampTz deadline = before.folded_at + MT_FOLD_DELAY;
	int64 rows = visit->arrived.rows - before.counted.rows;

	if (schema->partition == NULL || GetCurrentTimestamp() >= deadline ||
		rows >= MT_FOLD_AT_ROWS ||
		before.total_parts + rows >= schema->options.max_parts_in_total / 2)
		return false;

	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtCensus *census =
		mt_census_take(visit->rel, mt_manifest_get(visit->rel, snapshot));

	mt_census_add_row_form(census, visit->rel, snapshot);
	UnregisterSnapshot(snapshot);

	int fullest = mt_census_fullest(census);

	if (fullest >= mt_crowded_parts(&schema->options) / 4)
		return false;

	MtStatus *status = mt_visit_lock_status(visit);

	status->counted.transactions = visit->arrived.transactions - fullest;
	mt_status_schedule(status, MT_CHORE_FOLD, deadline);
	mt_status_unlock(status);
	return true;
}

static MtVisitOutcome
do_fold(MtVisit *visit)
{
	MtVisitOutcome outcome =
		postpone_fold(visit) ? MT_VISIT_POSTPONED : begin_changes(visit);

	if (outcome != MT_VISIT_DONE)
		return outcome;

	bool changed = mt_fold_now(visit->rel, false);

	commit_changes(visit, true);
	mt_visit_schedule(visit, MT_CHORE_MERGE, 0);
	if (changed)
		mt_visit_schedule(visit, MT_CHORE_COLLECT, MT_COLLECT_DELAY);
	return MT_VISIT_DONE;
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
list_choices(const MtVisit *visit, const MtCensus *census, bool allow_large)
{
	MtPlanner *planner = mt_planner_create(visit->rel, census, allow_large);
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
		mt_visit_schedule(visit, MT_CHORE_MERGE, retry_ms);

	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = mt_visit_lock_status(visit);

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
choose_round(const MtVisit *visit, const MtCensus *census)
{
	List *choices = list_choices(visit, census, mt_pool_has_room_for_large());
	List *round = NIL;
	double bytes = 0;
	int nparts = 0;
	ListCell *cell;

	if (choices != NIL && ((MtChoice *) llast(choices))->bytes > MT_SMALL_MERGE_BYTES)
	{
		if (mt_pool_begin_large())
		{
			mt_visit_schedule(visit, MT_CHORE_MERGE, 0);
			return list_make1(llast(choices));
		}
		choices = list_choices(visit, census, false);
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
blame(MtVisit *visit, const MtChoice *choice)
{
	ListCell *cell;

	strlcpy(visit->partition_id, choice->partition->id, MT_PARTITION_ID_SIZE);
	visit->suspect =
		(MtSuspect){.partition_hash = mt_partition_hash(visit->partition_id)};
	foreach (cell, choice->inputs)
		visit->suspect.last_part_id =
			Max(visit->suspect.last_part_id, ((MtEntry *) lfirst(cell))->id);
}

/* A merge that failed before has now gone through. */
static void
acquit(const MtVisit *visit, const MtChoice *choice)
{
	uint32 partition_hash = mt_partition_hash(choice->partition->id);
	uint64 first_id = ((MtEntry *) linitial(choice->inputs))->id;
	MtStatus *status = mt_visit_lock_status(visit);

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
needs_purge(const MtVisit *visit, const MtSchema *schema, const List *round)
{
	ListCell *cell;

	foreach (cell, round)
	{
		MtPurpose purpose = ((const MtChoice *) lfirst(cell))->purpose;

		if (purpose == MT_PURPOSE_TTL || purpose == MT_PURPOSE_DROP)
			return mt_expiry_uncovers(schema) && !visit->purged;
	}
	return false;
}

static List *
claim_tasks(const MtVisit *visit, Snapshot snapshot, const List *round)
{
	MtSnapshot *table = mt_snapshot_take(visit->rel, snapshot);
	bool expire = visit->purged || !mt_expiry_uncovers(mt_schema_get(visit->rel));
	List *inputs = NIL;
	List *tasks = NIL;
	ListCell *cell;

	foreach (cell, round)
	{
		const MtChoice *choice = lfirst(cell);

		inputs = list_concat(inputs, choice->inputs);
		tasks = lappend(tasks, mt_task_create(table, choice, expire));
	}
	mt_claim_parts(visit->rel, inputs);
	return tasks;
}

static void
swap_tasks(MtVisit *visit, const List *round, const List *tasks)
{
	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtSnapshot *table = mt_snapshot_take(visit->rel, snapshot);
	ListCell *choice;
	ListCell *task;

	forboth (choice, round, task, tasks)
	{
		blame(visit, lfirst(choice));
		if (!mt_task_swap(lfirst(task), table))
			continue;
		mt_task_report(lfirst(task));
		acquit(visit, lfirst(choice));
	}
	mt_snapshot_release(table);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

static MtVisitOutcome
do_merges(MtVisit *visit)
{
	MtVisitOutcome outcome = begin_changes(visit);

	if (outcome != MT_VISIT_DONE)
		return outcome;

	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtCensus *census =
		mt_census_take(visit->rel, mt_manifest_get(visit->rel, snapshot));
	List *round = choose_round(visit, census);
	bool large = mt_my_worker->state == MT_WORKER_LARGE_MERGE;
	bool purge = needs_purge(visit, census->schema, round);
	List *tasks = round != NIL && !purge ? claim_tasks(visit, snapshot, round) : NIL;
	ListCell *choice;
	ListCell *task;

	UnregisterSnapshot(snapshot);
	if (purge)
	{
		mt_fold_now(visit->rel, true);
		visit->purged = true;
	}
	else if (tasks != NIL)
	{
		mt_fold_unlock(visit->rel);
		forboth (choice, round, task, tasks)
		{
			blame(visit, lfirst(choice));
			mt_task_write(lfirst(task));
		}

		/* A small merge is not worth a worker that other tables are waiting for. */
		if (!await_fold_lock(visit, large ? MT_NEVER : after_ms(SWAP_PATIENCE)))
			mt_claim_give_way(visit->rel);
		mt_claim_yield(visit->rel);
		swap_tasks(visit, round, tasks);
	}
	mt_retire_finished_mutations(visit->rel);

	bool changed = TransactionIdIsValid(GetTopTransactionIdIfAny());

	commit_changes(visit, purge);
	if (changed || purge)
	{
		mt_visit_schedule(visit, MT_CHORE_MERGE, 0);
		mt_visit_schedule(visit, MT_CHORE_COLLECT, large ? 0 : MT_COLLECT_DELAY);
	}
	return MT_VISIT_DONE;
}

/* What is left may be rows and parts that a prepared transaction has committed. */
static MtVisitOutcome
do_collect(MtVisit *visit)
{
	bool remains = mt_collect(visit->rel);

	/* A table that is still being written would only grow again. */
	if (!remains)
		mt_lifecycle_shrink(visit->rel);

	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = mt_visit_lock_status(visit);

	if (remains)
	{
		status->collect_delay_ms =
			Min(LONGEST_COLLECT_DELAY, status->collect_delay_ms + MT_COLLECT_DELAY);

		TimestampTz again = TimestampTzPlusMilliseconds(now, status->collect_delay_ms);

		mt_status_schedule(status, MT_CHORE_FOLD, again);
		mt_status_schedule(status, MT_CHORE_COLLECT, again);
	}
	else
		status->collect_delay_ms = 0;
	mt_status_unlock(status);
	return MT_VISIT_DONE;
}

MtVisitOutcome
mt_chore_do(MtVisit *visit)
{
	if (visit->chore == MT_CHORE_FOLD)
		return do_fold(visit);
	return visit->chore == MT_CHORE_MERGE ? do_merges(visit) : do_collect(visit);
}
