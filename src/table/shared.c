/*
 * shared.c
 *		The shared memory hooks.
 */
#include "compat.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "table/shared.h"

#define MAX_AREAS 8

static MtSharedArea *areas[MAX_AREAS];
static int nareas;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static Size
area_size(const MtSharedArea *area)
{
	return add_size(area->size, mul_size(area->size_per_process, MaxBackends));
}

static void
request_areas(void)
{
	if (next_request_hook)
		next_request_hook();
	for (int i = 0; i < nareas; i++)
	{
		RequestAddinShmemSpace(area_size(areas[i]));
		RequestNamedLWLockTranche(areas[i]->name, 1);
	}
}

static void
attach_areas(void)
{
	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	for (int i = 0; i < nareas; i++)
	{
		MtSharedArea *area = areas[i];
		bool found;

		area->memory = ShmemInitStruct(area->name, area_size(area), &found);
		area->lock = &GetNamedLWLockTranche(area->name)->lock;
		if (found)
			continue;
		memset(area->memory, 0, area_size(area));
		if (area->initialize)
			area->initialize(area->memory);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
mt_shared_request(MtSharedArea *area)
{
	if (nareas == 0)
	{
		next_request_hook = shmem_request_hook;
		shmem_request_hook = request_areas;
		next_startup_hook = shmem_startup_hook;
		shmem_startup_hook = attach_areas;
	}
	Assert(nareas < MAX_AREAS);
	areas[nareas++] = area;
}
