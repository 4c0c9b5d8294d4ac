/*
 * worker.c
 *		A background worker's life in one database.
 */
#include "compat.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "lifecycle/lifecycle.h"
#include "merge/pool.h"
#include "merge/visit.h"
#include "schema/schema.h"
#include "table/status.h"

#define IDLE_LIFETIME (10 * USECS_PER_SEC)

/* The tables that a survey has yet to make due. */
static List *unsurveyed;
static bool surveying;

static volatile sig_atomic_t idle;

/* An idle worker exits without a word in the log. */
static void
handle_sigterm(SIGNAL_ARGS)
{
	if (idle)
		SignalHandlerForShutdownRequest(postgres_signal_arg);
	else
		die(postgres_signal_arg);
}

static void
set_state(MtWorkerState state)
{
	mt_pool_lock();

	bool tell = state == MT_WORKER_IDLE || mt_my_worker->state != MT_WORKER_IDLE;

	tell &= mt_my_worker->state != state;
	mt_my_worker->state = state;
	mt_pool_unlock();
	if (tell)
		mt_status_wake_launcher();
}

static void
leave_place(int code, Datum argument)
{
	LWLockReleaseAll();
	mt_visit_abandon();
	mt_pool_lock();
	mt_my_worker->latch = NULL;
	mt_my_worker->leave = true;
	mt_pool_unlock();
}

/* DROP DATABASE WITH (FORCE) needs the right to signal each process's role. */
static void
let_owner_terminate(void)
{
	StartTransactionCommand();

	HeapTuple database = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));

	if (!HeapTupleIsValid(database))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	MyProc->roleId = ((Form_pg_database) GETSTRUCT(database))->datdba;
	ReleaseSysCache(database);
	CommitTransactionCommand();
}

static void
connect_to_place(int place)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"},
		{"transaction_timeout", "0"}, /* not in every version */
		{"search_path", ""},
		{"zero_damaged_pages", "off"},
		{"synchronous_commit", "off"}, /* a merge that a crash undoes loses nothing */
	};
	MtWorker *worker = mt_pool_lock() + place;
	bool expected = worker->state == MT_WORKER_STARTING && worker->latch == NULL;

	if (expected)
		worker->latch = MyLatch;
	mt_pool_unlock();
	if (!expected)
		proc_exit(0);
	mt_my_worker = worker;
	before_shmem_exit(leave_place, 0);

	/* DROP DATABASE, CREATE DATABASE and lock waiters then treat us as autovacuum. */
	MyProc->statusFlags |= PROC_IS_AUTOVACUUM;
	BackgroundWorkerInitializeConnectionByOid(worker->database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	for (size_t i = 0; i < lengthof(settings); i++)
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	let_owner_terminate();
}

static void
list_tables(Oid am)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (form->relam != am || !RELKIND_HAS_STORAGE(form->relkind) ||
			form->relpersistence == RELPERSISTENCE_TEMP)
			continue;

		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		unsurveyed = lappend_oid(unsurveyed, form->oid);
		MemoryContextSwitchTo(caller);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Whether nothing is left for a later sweep. */
static bool
sweep(void)
{
	volatile bool done = false;

	StartTransactionCommand();
	PG_TRY();
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		done = mt_lifecycle_sweep();
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	return done;
}

static void
begin_survey(void)
{
	pgstat_report_activity(STATE_RUNNING, "mergetree: survey");
	StartTransactionCommand();
	GetTransactionSnapshot();

	Oid am = mt_am_oid();

	if (OidIsValid(am))
		list_tables(am);
	CommitTransactionCommand();

	bool swept = !OidIsValid(am) || sweep();

	mt_pool_lock();
	mt_my_worker->has_extension = OidIsValid(am);
	mt_my_worker->survey_again = !swept;
	mt_pool_unlock();
	surveying = true;
}

/* One table at a time, so that a survey of very many never fills the statuses. */
static void
continue_survey(TimestampTz now)
{
	if (unsurveyed == NIL)
	{
		mt_pool_lock();
		mt_my_worker->survey = false;
		mt_my_worker->surveyed = true;
		mt_pool_unlock();
		mt_status_wake_launcher();
		surveying = false;
		return;
	}

	Oid relid = llast_oid(unsurveyed);
	MtStatus *status = mt_status_lock(MyDatabaseId, relid);

	for (int chore = 0; chore < MT_CHORES; chore++)
		mt_status_schedule(status, chore, now);
	mt_status_unlock(status);
	unsurveyed = list_delete_last(unsurveyed);
}

/* The table that has been due longest, or InvalidOid. */
static Oid
find_due_table(TimestampTz now)
{
	int ntables;
	MtDueTable *tables = mt_status_due_tables(&ntables);
	Oid relid = InvalidOid;

	for (const MtDueTable *table = tables; table < tables + ntables; table++)
		if (table->database == MyDatabaseId && table->due <= now)
		{
			relid = table->relid;
			now = table->due;
		}
	pfree(tables);
	return relid;
}

static void
sleep_until(TimestampTz now, TimestampTz end)
{
	pgstat_report_stat(true);
	pgstat_report_activity(STATE_IDLE, NULL);
	set_state(MT_WORKER_IDLE);
	idle = true;
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			  TimestampDifferenceMilliseconds(now, end), PG_WAIT_EXTENSION);
	idle = false;
	ResetLatch(MyLatch);
}

void
mt_worker_main(Datum place)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, StatementCancelHandler);
	pqsignal(SIGTERM, handle_sigterm);
	BackgroundWorkerUnblockSignals();
	connect_to_place(DatumGetInt32(place));

	TimestampTz idle_end = 0;

	while (!ShutdownRequestPending)
	{
		QueryCancelPending = false;
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (catchupInterruptPending)
			ProcessCatchupInterrupt();
		set_state(MT_WORKER_BUSY);
		mt_pool_lock();

		MtWorker orders = *mt_my_worker;

		mt_pool_unlock();
		if (orders.leave)
			break;
		if (orders.survey && !surveying)
			begin_survey();

		TimestampTz now = GetCurrentTimestamp();

		if (surveying)
			continue_survey(now);

		Oid relid = find_due_table(now);

		if (OidIsValid(relid))
		{
			mt_visit(relid);
			pgstat_report_stat(false);
			idle_end = GetCurrentTimestamp() + IDLE_LIFETIME;
		}
		else if (!surveying && now >= idle_end)
			break;
		else if (!surveying)
			sleep_until(now, idle_end);
	}
	proc_exit(0);
}
