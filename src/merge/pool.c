/*
 * pool.c
 *		The workers' places in shared memory.
 */
#include "compat.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"

#include "merge/pool.h"
#include "table/shared.h"
#include "table/status.h"

MtWorker *mt_my_worker;

static MtSharedArea area = {.name = "MergetreeWorkers",
							.size = sizeof(MtWorker) * MT_MAX_WORKERS};

void
mt_pool_init(void)
{
	BackgroundWorker launcher = {.bgw_name = "mergetree launcher",
								 .bgw_type = "mergetree launcher",
								 .bgw_library_name = "mergetree",
								 .bgw_function_name = "mt_launcher_main",
								 .bgw_flags = BGWORKER_SHMEM_ACCESS |
											  BGWORKER_BACKEND_DATABASE_CONNECTION,
								 .bgw_start_time = BgWorkerStart_RecoveryFinished,
								 .bgw_restart_time = 1};

	mt_shared_request(&area);
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

MtWorker *
mt_pool_lock(void)
{
	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	return area.memory;
}

void
mt_pool_unlock(void)
{
	LWLockRelease(area.lock);
}

int
mt_pool_count(const MtWorker *workers, MtWorkerState state)
{
	int count = 0;

	for (int i = 0; i < MT_MAX_WORKERS; i++)
		count += workers[i].state == state;
	return count;
}

static int
large_limit(void)
{
	return Max(1, mt_max_merge_workers - 1);
}

bool
mt_pool_has_room_for_large(void)
{
	int running = mt_pool_count(mt_pool_lock(), MT_WORKER_LARGE_MERGE);

	mt_pool_unlock();
	return running < large_limit();
}

bool
mt_pool_begin_large(void)
{
	bool room = mt_pool_count(mt_pool_lock(), MT_WORKER_LARGE_MERGE) < large_limit();

	if (room)
		mt_my_worker->state = MT_WORKER_LARGE_MERGE;
	mt_pool_unlock();
	mt_status_wake_launcher();
	return room;
}
