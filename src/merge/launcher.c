/*
 * launcher.c
 *		Give each database with work to do a worker.
 */
#include "compat.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "merge/pool.h"
#include "table/status.h"

#define USECS_PER_MSEC INT64CONST(1000)

/* A table waits this long for a busy worker before another is started. */
#define PATIENCE (20 * USECS_PER_MSEC)

/* And this long before a busy worker of another database is told to make room. */
#define POOL_PATIENCE (500 * USECS_PER_MSEC)

#define START_RETRY USECS_PER_SEC
#define LIST_INTERVAL USECS_PER_MINUTE
#define SURVEY_INTERVAL USECS_PER_HOUR
#define SURVEY_RETRY USECS_PER_MINUTE

typedef struct Database
{
	Oid oid;
	bool listed;
	bool allows_connections;
	bool surveying;
	TimestampTz survey_at;
	TimestampTz start_after;
	TimestampTz due;		 /* of its tables */
	TimestampTz last_served; /* when it last had a worker */
} Database;

static HTAB *databases;
static TimestampTz list_at;
static BackgroundWorkerHandle *handles[MT_MAX_WORKERS];

static Database *
database_of(Oid oid)
{
	bool found;
	Database *database = hash_search(databases, &oid, HASH_ENTER, &found);

	if (!found)
	{
		*database = (Database){.oid = oid, .due = MT_NEVER};
		list_at = 0;
	}
	return database;
}

static void
list_databases(TimestampTz now)
{
	MemoryContext caller = CurrentMemoryContext;
	HASH_SEQ_STATUS all;
	Database *database;
	HeapTuple tuple;

	StartTransactionCommand();
	GetTransactionSnapshot();

	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);

		if (database_is_invalid_form(form))
			continue;
		database = database_of(form->oid);
		database->listed = true;
		database->allows_connections = form->datallowconn;
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		if (!database->listed)
		{
			mt_status_forget(database->oid, InvalidOid);
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		}
		else
			database->listed = false;
	}
	list_at = now + LIST_INTERVAL;
}

/* Take note of finished surveys, and free the places of workers that have exited. */
static void
reap_workers(TimestampTz now)
{
	for (int place = 0; place < MT_MAX_WORKERS; place++)
	{
		pid_t pid;

		if (handles[place] == NULL)
			continue;

		bool stopped = GetBackgroundWorkerPid(handles[place], &pid) == BGWH_STOPPED;
		MtWorker *workers = mt_pool_lock();
		MtWorker worker = workers[place];
		Database *database = database_of(worker.database);
		bool surveying = false;

		if (stopped)
			workers[place] = (MtWorker){0};
		for (int i = 0; i < MT_MAX_WORKERS; i++)
			surveying |= workers[i].survey && workers[i].database == database->oid;
		workers[place].surveyed = false;
		mt_pool_unlock();

		database->last_served = now;
		database->surveying = surveying;
		if (worker.surveyed)
			database->survey_at = worker.survey_again	 ? now + SURVEY_RETRY
								  : worker.has_extension ? now + SURVEY_INTERVAL
														 : MT_NEVER;
		if (!stopped)
			continue;
		if (worker.state == MT_WORKER_STARTING || worker.survey)
		{
			/* It was stopped short, most likely because the database is gone. */
			database->start_after = now + START_RETRY;
			list_at = 0;
		}
		pfree(handles[place]);
		handles[place] = NULL;
	}
}

static void
wake_for_large_merge(const MtDueTable *table, TimestampTz now)
{
	MtStatus *status = mt_status_lock(table->database, table->relid);

	status->wants_large_worker = false;
	mt_status_schedule(status, MT_CHORE_MERGE, now);
	mt_status_unlock(status);
}

static void
find_due_databases(TimestampTz now)
{
	bool overflowed = mt_status_take_overflow();
	bool room_for_large = mt_pool_has_room_for_large();
	int ntables;
	MtDueTable *tables = mt_status_due_tables(&ntables);
	HASH_SEQ_STATUS all;
	Database *database;

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		database->due = MT_NEVER;
		if (overflowed)
			database->survey_at = Min(database->survey_at, now + SURVEY_RETRY);
	}
	for (const MtDueTable *table = tables; table < tables + ntables; table++)
	{
		database = database_of(table->database);
		database->due = Min(database->due, table->due);
		if (database->survey_at == MT_NEVER)
			database->survey_at = now + SURVEY_INTERVAL;
		if (table->wants_large_worker && room_for_large)
			wake_for_large_merge(table, now);
	}
}

static bool
register_worker(int place)
{
	static bool complained;
	BackgroundWorker worker = {.bgw_name = "mergetree worker",
							   .bgw_type = "mergetree worker",
							   .bgw_library_name = "mergetree",
							   .bgw_function_name = "mt_worker_main",
							   .bgw_flags = BGWORKER_SHMEM_ACCESS |
											BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_main_arg = Int32GetDatum(place),
							   .bgw_notify_pid = MyProcPid};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	bool registered = RegisterDynamicBackgroundWorker(&worker, &handles[place]);

	MemoryContextSwitchTo(caller);
	if (!registered && !complained)
		ereport(LOG, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					  errmsg("out of background worker slots for mergetree"),
					  errhint("You might need to increase \"max_worker_processes\".")));
	complained = !registered;
	return registered;
}

static bool
start_worker(MtWorker *workers, Database *database, bool survey)
{
	int running = MT_MAX_WORKERS - mt_pool_count(workers, MT_WORKER_NONE);

	for (int place = 0; place < MT_MAX_WORKERS && running < mt_max_merge_workers;
		 place++)
	{
		if (workers[place].state != MT_WORKER_NONE)
			continue;
		if (!register_worker(place))
			return false;
		workers[place] = (MtWorker){
			.state = MT_WORKER_STARTING, .database = database->oid, .survey = survey};
		database->surveying |= survey;
		return true;
	}
	return false;
}

static void
wake(const MtWorker *worker)
{
	if (worker->latch != NULL)
		SetLatch(worker->latch);
}

/* Ask one worker of another database to exit, unless one is already about to. */
static void
make_room(MtWorker *workers, const Database *database, bool urgent)
{
	MtWorker *chosen = NULL;

	for (MtWorker *worker = workers; worker < workers + MT_MAX_WORKERS; worker++)
	{
		if (worker->leave && worker->state != MT_WORKER_LARGE_MERGE)
			return;
		if (worker->database != database->oid && !worker->leave &&
			(worker->state == MT_WORKER_IDLE ||
			 (urgent && chosen == NULL && worker->state >= MT_WORKER_BUSY)))
			chosen = worker;
	}
	if (chosen != NULL)
	{
		chosen->leave = true;
		wake(chosen);
	}
}

static TimestampTz
survey_due(const Database *database)
{
	return database->allows_connections && !database->surveying ? database->survey_at
																: MT_NEVER;
}

/* Returns when to look at the database again, if nothing happens before. */
static TimestampTz
serve(MtWorker *workers, Database *database, TimestampTz now)
{
	bool survey = survey_due(database) <= now;
	TimestampTz due =
		Max(Min(database->due, survey_due(database)), database->start_after);
	int available = 0;

	if (due > now)
		return due;
	for (MtWorker *worker = workers; worker < workers + MT_MAX_WORKERS; worker++)
	{
		if (worker->database != database->oid || worker->leave ||
			worker->state == MT_WORKER_LARGE_MERGE)
			continue;
		worker->survey |= survey;
		database->surveying |= survey;
		survey = false;
		if (worker->state == MT_WORKER_IDLE)
			wake(worker);
		if (worker->state != MT_WORKER_BUSY)
			return now + PATIENCE;
		available++;
	}
	if (available > 0 && (database->due == MT_NEVER || now < database->due + PATIENCE))
		return now + PATIENCE;
	if (!start_worker(workers, database, survey))
		make_room(workers, database,
				  available == 0 &&
					  now >= Max(due, database->last_served) + POOL_PATIENCE);
	return now + PATIENCE;
}

static int
compare_last_served(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((const Database *) lfirst(a))->last_served,
								  ((const Database *) lfirst(b))->last_served);
}

/* A free place goes to the database that has been without a worker longest. */
static TimestampTz
serve_all(TimestampTz now)
{
	TimestampTz next = list_at;
	HASH_SEQ_STATUS all;
	Database *database;
	List *queue = NIL;
	ListCell *cell;

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
		queue = lappend(queue, database);
	list_sort(queue, compare_last_served);

	MtWorker *workers = mt_pool_lock();
	int staying = 0;

	for (MtWorker *worker = workers; worker < workers + MT_MAX_WORKERS; worker++)
		if (worker->state > MT_WORKER_STARTING && !worker->leave &&
			++staying > mt_max_merge_workers)
		{
			worker->leave = true;
			wake(worker);
		}
	foreach (cell, mt_max_merge_workers > 0 ? queue : NIL)
	{
		TimestampTz again = serve(workers, lfirst(cell), now);

		next = Min(next, again);
	}
	mt_pool_unlock();
	return next;
}

/* The next launcher could not tell when these workers exit. */
static void
stop_workers(int code, Datum argument)
{
	mt_status_set_launcher(NULL);
	for (int place = 0; place < MT_MAX_WORKERS; place++)
		if (handles[place] != NULL)
			TerminateBackgroundWorker(handles[place]);
}

static void
await_orphaned_workers(void)
{
	for (;;)
	{
		MtWorker *workers = mt_pool_lock();
		bool any = false;

		for (MtWorker *worker = workers; worker < workers + MT_MAX_WORKERS; worker++)
		{
			if (worker->latch == NULL)
				*worker = (MtWorker){0};
			any |= worker->latch != NULL;
		}
		mt_pool_unlock();
		if (!any)
			return;
		WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 10, PG_WAIT_EXTENSION);
	}
}

void
mt_launcher_main(Datum argument)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};
	MemoryContext round = AllocSetContextCreate(TopMemoryContext, "mergetree launcher",
												ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	pqsignal(SIGINT, SIG_IGN);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	databases =
		hash_create("mergetree databases", 16, &control, HASH_ELEM | HASH_BLOBS);
	await_orphaned_workers();
	before_shmem_exit(stop_workers, 0);
	mt_status_set_launcher(MyLatch);
	MemoryContextSwitchTo(round);

	while (!ShutdownRequestPending)
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		TimestampTz now = GetCurrentTimestamp();

		reap_workers(now);
		find_due_databases(now);
		if (list_at <= now)
			list_databases(now);

		TimestampTz next = serve_all(now);

		MemoryContextReset(round);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(now, next), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}

	/* With any other status the postmaster would not start it again. */
	proc_exit(1);
}
