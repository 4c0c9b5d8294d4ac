/*
 * change.h
 *		Delete, update and lock one row, as a heap would.
 *
 * Results and failure data have the meanings that tableam.h gives them.
 */
#ifndef MT_CHANGE_H
#define MT_CHANGE_H

#include "table/insert.h"
#include "rows/patch.h"

typedef struct MtChange
{
	Relation rel;
	MtRowId id;
	CommandId cid;
	LockWaitPolicy wait;
	Snapshot snapshot;	 /* under which the caller read the row, if that matters */
	Snapshot crosscheck; /* if set, a row that it does not see counts as updated */
	TM_FailureData *failure;
} MtChange;

extern TM_Result mt_change_delete(const MtChange *change, bool moves_to_partition);

typedef struct MtUpdated
{
	MtRowId id;
	MtStamp stamp;
	LockTupleMode mode; /* set even on failure */
	bool was_locked;	/* by this transaction */
} MtUpdated;

extern TM_Result mt_change_update(const MtChange *change, TupleTableSlot *new_row,
								  MtUpdated *updated);

/* flags are TUPLE_LOCK_FLAG_*.  change->id becomes that of the version last tried. */
extern TM_Result mt_change_lock(MtChange *change, LockTupleMode mode, uint8 flags);

#endif
