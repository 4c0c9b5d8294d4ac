/*
 * part_log.c
 *		The ring of events.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "table/part_log.h"
#include "table/shared.h"

typedef struct Ring
{
	uint64 nadded;
	MtEvent events[MT_PART_LOG_SIZE];
} Ring;

static MtSharedArea area = {.name = "MergetreePartLog", .size = sizeof(Ring)};

void
mt_part_log_init(void)
{
	mt_shared_request(&area);
}

void
mt_part_log_add(const MtEvent *event)
{
	Ring *ring = area.memory;

	LWLockAcquire(area.lock, LW_EXCLUSIVE);

	MtEvent *stored = &ring->events[ring->nadded++ % MT_PART_LOG_SIZE];

	*stored = *event;
	stored->at = GetCurrentTimestamp();
	stored->database = MyDatabaseId;
	LWLockRelease(area.lock);
}

MtEvent *
mt_part_log_read(int *count)
{
	const Ring *ring = area.memory;
	MtEvent *events = palloc(sizeof(ring->events));

	*count = 0;
	LWLockAcquire(area.lock, LW_SHARED);
	for (uint64 i = ring->nadded - Min(ring->nadded, MT_PART_LOG_SIZE);
		 i < ring->nadded; i++)
		if (ring->events[i % MT_PART_LOG_SIZE].database == MyDatabaseId)
			events[(*count)++] = ring->events[i % MT_PART_LOG_SIZE];
	LWLockRelease(area.lock);
	return events;
}
