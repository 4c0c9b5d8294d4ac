/*
 * visit.c
 *		Run each chore that is due in a transaction, and record how it went.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "merge/chores.h"
#include "merge/visit.h"
#include "table/part_log.h"

/* All in milliseconds. */
#define LOCKED_PAUSE 250
#define STOPPED_PAUSE 1000
#define FIRST_FAILURE_PAUSE 1000
#define LONGEST_FAILURE_PAUSE 300000

static MtVisit visit;

static void
name_the_table(void *name)
{
	errcontext("background merge of table \"%s\"", (const char *) name);
}

static MtVisitOutcome
run_chore(void)
{
	static const char *const verbs[MT_CHORES] = {"fold", "merge", "collect"};
	static char name[2 * NAMEDATALEN];

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	if (!ConditionalLockRelationOid(visit.relid, AccessShareLock))
		return MT_VISIT_LOCKED;
	visit.rel = try_relation_open(visit.relid, NoLock);
	if (visit.rel == NULL || !mt_is_mergetree(visit.rel) ||
		RelationUsesLocalBuffers(visit.rel))
		return MT_VISIT_GONE;

	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_the_table, .arg = name};

	snprintf(name, sizeof(name), "%s.%s",
			 get_namespace_name(RelationGetNamespace(visit.rel)),
			 RelationGetRelationName(visit.rel));
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("mergetree: %s %s", verbs[visit.chore], name));
	error_context_stack = &context;

	MtVisitOutcome outcome = mt_chore_do(&visit);

	error_context_stack = context.previous;
	return outcome;
}

static void
record_outcome(MtVisitOutcome outcome)
{
	TimestampTz now = GetCurrentTimestamp();
	MtStatus *status = mt_visit_lock_status(&visit);

	if (outcome == MT_VISIT_LOCKED)
	{
		mt_status_schedule(status, visit.chore, now);
		status->paused_until[visit.chore] =
			TimestampTzPlusMilliseconds(now, LOCKED_PAUSE);
		if (status->locked_since == 0)
			status->locked_since = now;
	}
	else if (visit.chore != MT_CHORE_COLLECT || status->holders == 0)
		status->locked_since = 0;
	if (outcome == MT_VISIT_STOPPED)
	{
		status->paused_until[visit.chore] =
			TimestampTzPlusMilliseconds(now, STOPPED_PAUSE);
		status->wants_large_worker = false;
	}
	if (outcome == MT_VISIT_DONE && visit.chore != MT_CHORE_MERGE)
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

	MtStatus *status = mt_visit_lock_status(&visit);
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
		record_outcome(MT_VISIT_LOCKED);
	else
		record_failure(error->message);
	if (visit.chore != MT_CHORE_COLLECT)
		mt_visit_schedule(&visit, MT_CHORE_COLLECT, MT_COLLECT_DELAY);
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
		MtVisitOutcome outcome = run_chore();

		if (visit.rel != NULL)
			relation_close(visit.rel, NoLock);
		visit.rel = NULL;
		if (IsTransactionState())
			CommitTransactionCommand();
		record_outcome(outcome);
		exists = outcome != MT_VISIT_GONE;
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
	MtStatus *status = mt_visit_lock_status(&visit);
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
	MtStatus *status = mt_visit_lock_status(&visit);

	status->visitors = Max(0, status->visitors + change);
	mt_status_unlock(status);
}

void
mt_visit(Oid relid)
{
	bool exists = true;

	visit = (MtVisit){.relid = relid};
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
	mt_visit_schedule(&visit, visit.chore, LOCKED_PAUSE);
	mt_visit_schedule(&visit, MT_CHORE_COLLECT, MT_COLLECT_DELAY);
	count_visitor(-1);
}
