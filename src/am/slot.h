/*
 * slot.h
 *		The tuple slot of a mergetree table: a virtual slot that decodes
 *		columns when they are asked for and knows its row's system columns.
 */
#ifndef MT_SLOT_H
#define MT_SLOT_H

#include "column/batch.h"
#include "executor/tuptable.h"

extern const TupleTableSlotOps mt_slot_ops;

/*
 * Store one row of a reader's batch: column i is attribute i + 1, and column
 * natts holds the row ids.  The batch must stay valid until the slot is cleared,
 * stored into again or materialized.  A slot of another type gets every column
 * at once.
 */
extern void mt_slot_store_batch_row(TupleTableSlot *slot, Relation rel, MtBatch *batch,
									int row);

#endif
