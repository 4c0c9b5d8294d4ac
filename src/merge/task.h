/*
 * task.h
 *		One merge: read some parts, write one, and swap.
 *
 * Writing needs no lock beyond the table's, no snapshot and, until its last
 * step, no xid.  It leaves out the rows that were dead when the task was made.
 * The swap, under the fold lock, masks those that have died since.
 */
#ifndef MT_TASK_H
#define MT_TASK_H

#include "merge/plan.h"
#include "table/snapshot.h"

typedef struct MtTask MtTask;

/*
 * The table snapshot must not be released before the swap, but its MVCC snapshot
 * may go once the caller has claimed the inputs.  With expire, rows past their
 * ttl are left out too.
 */
extern MtTask *mt_task_create(const MtSnapshot *table, const MtChoice *choice,
							  bool expire);

/* The caller must hold a claim, on which progress is reported. */
extern void mt_task_write(MtTask *task);

/*
 * Replace the inputs by the result, given the table as it is under the fold lock.
 * False, with the result thrown away, if an input has been retired meanwhile.
 */
extern bool mt_task_swap(MtTask *task, const MtSnapshot *table);

/* Enter a swapped task in the part log and the table's statistics. */
extern void mt_task_report(const MtTask *task);

/* NULL if the snapshot lacks the part. */
extern const MtSnapshotPart *mt_snapshot_find_part(const MtSnapshot *table, uint64 id);

/* Retire the mutations that every part has been rewritten with. */
extern void mt_retire_finished_mutations(Relation rel);

#endif
