/*
 * status.c
 *		A shared hash table of statuses, dense so that the launcher scans it fast.
 *
 * The area's lock guards which table has which slot.  A slot's spinlock guards
 * its contents, and is taken under a shared hold of that lock.
 */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/condition_variable.h"
#include "storage/spin.h"
#include "utils/wait_event.h"

#include "table/shared.h"
#include "table/status.h"

#define CAPACITY 8192
#define SAMPLE_INTERVAL (30 * USECS_PER_SEC)

typedef struct Slot
{
	MtStatus status;
	slock_t mutex;
	TimestampTz due_when_locked;
	struct Slot *next; /* in its bucket, or among the free slots */
} Slot;

typedef struct Statuses
{
	Latch *launcher;
	ConditionVariable fewer_parts;
	bool overflowed;
	int nused; /* slots from here on have never been used */
	Slot *free;
	Slot *buckets[CAPACITY];
	Slot slots[CAPACITY];
} Statuses;

static void
initialize(void *memory)
{
	Statuses *statuses = memory;

	ConditionVariableInit(&statuses->fewer_parts);
	for (int i = 0; i < CAPACITY; i++)
		SpinLockInit(&statuses->slots[i].mutex);
}

static MtSharedArea area = {
	.name = "MergetreeStatus", .size = sizeof(Statuses), .initialize = initialize};

/* Before 17, a lock's name is the only way to name a wait event. */
static MtSharedArea delay_event = {.name = "MergetreeInsertDelay", .size = 1};

void
mt_status_init(void)
{
	mt_shared_request(&area);
	mt_shared_request(&delay_event);
}

static MtStatus
blank_status(Oid database, Oid relid)
{
	return (MtStatus){
		.database = database, .relid = relid, .due = {MT_NEVER, MT_NEVER, MT_NEVER}};
}

/* The link that points to the table's slot, or the NULL at the end of its bucket. */
static Slot **
find_link(Oid database, Oid relid)
{
	Statuses *statuses = area.memory;
	Slot **link = &statuses->buckets[murmurhash32(relid + database * 31) % CAPACITY];

	while (*link != NULL &&
		   ((*link)->status.relid != relid || (*link)->status.database != database))
		link = &(*link)->next;
	return link;
}

static void
free_slot(Slot *slot)
{
	Statuses *statuses = area.memory;

	*find_link(slot->status.database, slot->status.relid) = slot->next;
	slot->status = blank_status(InvalidOid, InvalidOid);
	slot->next = statuses->free;
	statuses->free = slot;
}

/* Free the slot of the table that will be due last. */
static void
evict(Statuses *statuses)
{
	Slot *victim = NULL;

	for (Slot *slot = statuses->slots; slot < statuses->slots + CAPACITY; slot++)
		if (slot->status.visitors == 0 &&
			(victim == NULL ||
			 mt_status_due(&slot->status) > mt_status_due(&victim->status)))
			victim = slot;
	if (victim == NULL)
		victim = statuses->slots;
	if (mt_status_due(&victim->status) != MT_NEVER)
		statuses->overflowed = true;
	free_slot(victim);
}

static Slot *
add_slot(Oid database, Oid relid)
{
	Statuses *statuses = area.memory;
	Slot *slot;

	if (statuses->free == NULL && statuses->nused == CAPACITY)
		evict(statuses);
	if (statuses->free != NULL)
	{
		slot = statuses->free;
		statuses->free = slot->next;
	}
	else
		slot = &statuses->slots[statuses->nused++];
	slot->status = blank_status(database, relid);
	slot->next = NULL;
	*find_link(database, relid) = slot;
	return slot;
}

MtStatus *
mt_status_lock(Oid database, Oid relid)
{
	LWLockAcquire(area.lock, LW_SHARED);

	Slot *slot = *find_link(database, relid);

	if (slot == NULL)
	{
		LWLockRelease(area.lock);
		LWLockAcquire(area.lock, LW_EXCLUSIVE);
		slot = *find_link(database, relid);
		if (slot == NULL)
			slot = add_slot(database, relid);
	}
	SpinLockAcquire(&slot->mutex);
	slot->due_when_locked = mt_status_due(&slot->status);
	return &slot->status;
}

void
mt_status_unlock(MtStatus *status)
{
	Slot *slot = (Slot *) status;
	bool sooner = mt_status_due(status) < slot->due_when_locked;

	SpinLockRelease(&slot->mutex);
	LWLockRelease(area.lock);
	if (sooner)
		mt_status_wake_launcher();
}

MtStatus
mt_status_read(Oid relid)
{
	MtStatus copy;

	LWLockAcquire(area.lock, LW_SHARED);

	Slot *slot = *find_link(MyDatabaseId, relid);

	if (slot == NULL)
		copy = blank_status(MyDatabaseId, relid);
	else
	{
		SpinLockAcquire(&slot->mutex);
		copy = slot->status;
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(area.lock);
	return copy;
}

void
mt_status_forget(Oid database, Oid relid)
{
	Statuses *statuses = area.memory;

	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	for (Slot *slot = statuses->slots; slot < statuses->slots + statuses->nused; slot++)
		if (slot->status.database == database &&
			(!OidIsValid(relid) || slot->status.relid == relid))
			free_slot(slot);
	LWLockRelease(area.lock);
}

MtDueTable *
mt_status_due_tables(int *count)
{
	Statuses *statuses = area.memory;

	LWLockAcquire(area.lock, LW_SHARED);

	MtDueTable *tables = palloc(sizeof(MtDueTable) * statuses->nused);

	*count = 0;
	for (Slot *slot = statuses->slots; slot < statuses->slots + statuses->nused; slot++)
	{
		const MtStatus *status = &slot->status;

		SpinLockAcquire(&slot->mutex);

		MtDueTable table = {.database = status->database,
							.relid = status->relid,
							.due = mt_status_due(status),
							.wants_large_worker = status->wants_large_worker};

		SpinLockRelease(&slot->mutex);
		if (table.due != MT_NEVER || table.wants_large_worker)
			tables[(*count)++] = table;
	}
	LWLockRelease(area.lock);
	return tables;
}

bool
mt_status_take_overflow(void)
{
	Statuses *statuses = area.memory;

	/* Only the launcher clears the flag, and only exclusive holders set it. */
	LWLockAcquire(area.lock, LW_SHARED);

	bool overflowed = statuses->overflowed;

	statuses->overflowed = false;
	LWLockRelease(area.lock);
	return overflowed;
}

void
mt_status_set_launcher(Latch *latch)
{
	((Statuses *) area.memory)->launcher = latch;
	pg_memory_barrier();
}

void
mt_status_wake_launcher(void)
{
	Latch *launcher = ((volatile Statuses *) area.memory)->launcher;

	if (launcher != NULL)
		SetLatch(launcher);
}

void
mt_status_announce_fewer_parts(void)
{
	ConditionVariableBroadcast(&((Statuses *) area.memory)->fewer_parts);
}

void
mt_status_await_fewer_parts(long timeout_ms)
{
	ConditionVariable *fewer_parts = &((Statuses *) area.memory)->fewer_parts;
	uint32 event = mt_named_wait_event(delay_event.name, delay_event.lock);

	ConditionVariablePrepareToSleep(fewer_parts);
	ConditionVariableTimedSleep(fewer_parts, timeout_ms, event);
	ConditionVariableCancelSleep();
}

TimestampTz
mt_status_due(const MtStatus *status)
{
	TimestampTz due = MT_NEVER;

	for (int chore = 0; chore < MT_CHORES; chore++)
		due = Min(due, mt_status_chore_due(status, chore));
	return due;
}

static MtRateSample
sample_of(const MtStatus *status, TimestampTz now)
{
	return (MtRateSample){.at = now,
						  .parts_added =
							  status->arrived.parts + status->arrived.transactions,
						  .parts_removed = status->parts_removed};
}

void
mt_status_sample(MtStatus *status, TimestampTz now)
{
	int64 age = now - status->samples[1].at;

	if (age < SAMPLE_INTERVAL)
		return;
	status->samples[0] =
		age < 2 * SAMPLE_INTERVAL ? status->samples[1] : sample_of(status, now);
	status->samples[1] = sample_of(status, now);
}

void
mt_status_rates(const MtStatus *status, TimestampTz now, double *added, double *removed)
{
	MtStatus copy = *status;

	mt_status_sample(&copy, now);

	MtRateSample first = copy.samples[0];
	MtRateSample last = sample_of(&copy, now);
	double seconds = Max(1.0, (double) (now - first.at) / USECS_PER_SEC);

	*added = (double) (last.parts_added - first.parts_added) / seconds;
	*removed = (double) (last.parts_removed - first.parts_removed) / seconds;
}
