/*
 * status.h
 *		What shared memory remembers about each table that is being written.
 *
 * A status holds when a worker should next visit the table, an upper bound on
 * its part count and some statistics.  All of it may be lost, in a restart or
 * to make room for another table; workers then find the work again by surveying
 * the database.
 */
#ifndef MT_STATUS_H
#define MT_STATUS_H

#include "datatype/timestamp.h"
#include "storage/latch.h"

#define MT_NEVER DT_NOEND
#define MT_ERROR_SIZE 200

/* Row-form rows and patches wait this long for a fold, unless they are many. */
#define MT_FOLD_DELAY USECS_PER_SEC
#define MT_FOLD_AT_ROWS 32768

/* What a worker does on a visit.  Each has its own timer. */
typedef enum MtChore
{
	MT_CHORE_FOLD,
	MT_CHORE_MERGE,
	MT_CHORE_COLLECT
} MtChore;

#define MT_CHORES 3

/* Running totals of committed inserts. */
typedef struct MtArrivals
{
	int64 parts;		/* written by bulk inserts */
	int64 transactions; /* that stored rows in row form */
	int64 rows;			/* which those stored */
} MtArrivals;

/* Running totals at one moment, from which rates are taken. */
typedef struct MtRateSample
{
	TimestampTz at;
	int64 parts_added;
	int64 parts_removed;
} MtRateSample;

/* The inputs of a merge that failed, and all older parts of their partition. */
typedef struct MtSuspect
{
	uint32 partition_hash;
	uint64 last_part_id; /* 0 if unused */
} MtSuspect;

#define MT_MAX_SUSPECTS 4

typedef struct MtStatus
{
	Oid database;
	Oid relid;

	TimestampTz due[MT_CHORES];
	TimestampTz paused_until[MT_CHORES];
	TimestampTz locked_since; /* when a lock first kept workers out, or 0 */

	int failures[MT_CHORES]; /* in a row */
	char error[MT_ERROR_SIZE];
	MtSuspect suspects[MT_MAX_SUSPECTS];
	TimestampTz suspects_until;

	MtArrivals folding; /* arrived, when the last fold began */
	TimestampTz folded_at;
	int64 folded_transactions;
	int collect_delay_ms;
	bool wants_large_worker; /* a merge is due that needs one */
	int visitors;			 /* workers at the table */
	int holders;			 /* user transactions that keep folds out */

	/* The part counts when arrived stood at counted, and all that came since. */
	MtArrivals arrived;
	MtArrivals counted;
	int fullest_partition;
	int total_parts;
	bool parts_known;
	bool rows_known;

	int64 delayed_inserts;
	int64 rejected_inserts;
	int64 inserted_bytes; /* of parts that inserts and folds wrote */
	int64 merged_bytes;
	int64 parts_removed; /* by how many folds and merges lowered the count */
	MtRateSample samples[2];
} MtStatus;

extern void mt_status_init(void);

/*
 * Find or make a table's status, and take its spinlock: only read and set
 * fields until mt_status_unlock().  That wakes the launcher if the table is now
 * due sooner.
 */
extern MtStatus *mt_status_lock(Oid database, Oid relid);
extern void mt_status_unlock(MtStatus *status);

/* A copy of the status of a table of this database, or a blank one. */
extern MtStatus mt_status_read(Oid relid);

/* With InvalidOid for relid, forget all of the database's tables. */
extern void mt_status_forget(Oid database, Oid relid);

typedef struct MtDueTable
{
	Oid database;
	Oid relid;
	TimestampTz due;
	bool wants_large_worker;
} MtDueTable;

/* The tables that will ever be due or want a worker; palloc'd. */
extern MtDueTable *mt_status_due_tables(int *count);

/* Whether a table with work to do was forgotten since the last call. */
extern bool mt_status_take_overflow(void);

extern void mt_status_set_launcher(Latch *latch);
extern void mt_status_wake_launcher(void);

/* Delayed inserts sleep until some table's part count has fallen. */
extern void mt_status_announce_fewer_parts(void);
extern void mt_status_await_fewer_parts(long timeout_ms);

/* These work on a locked status or a copy. */

static inline void
mt_status_schedule(MtStatus *status, MtChore chore, TimestampTz when)
{
	status->due[chore] = Min(status->due[chore], when);
}

static inline TimestampTz
mt_status_chore_due(const MtStatus *status, MtChore chore)
{
	return Max(status->due[chore], status->paused_until[chore]);
}

extern TimestampTz mt_status_due(const MtStatus *status);

/* Call before changing the totals that rates are taken from. */
extern void mt_status_sample(MtStatus *status, TimestampTz now);

/* Parts a second, over the last minute or so. */
extern void mt_status_rates(const MtStatus *status, TimestampTz now, double *added,
							double *removed);

#endif
