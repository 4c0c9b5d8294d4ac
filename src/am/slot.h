/*
 * slot.h
 *		The tuple slot of a mergetree table: a virtual slot that decodes
 *		columns when they are asked for and knows its row's system columns.
 */
#ifndef MT_SLOT_H
#define MT_SLOT_H

#include "column/batch.h"
#include "executor/tuptable.h"
#include "rows/rows.h"

extern const TupleTableSlotOps mt_slot_ops;

/*
 * Store one row of a reader's batch: column i is attribute i + 1, and column
 * natts holds the row ids.  The batch must stay valid until the slot is cleared,
 * stored into again or materialized.  A slot of another type gets every column
 * at once.
 */
extern void mt_slot_store_batch_row(TupleTableSlot *slot, Relation rel, MtBatch *batch,
									int row);

/* Store the row with this id if the snapshot sees it, as mt_fetch() decides. */
extern bool mt_slot_fetch(TupleTableSlot *slot, Relation rel, MtRowId id,
						  Snapshot snapshot, bool *all_dead);

/*
 * Say where the slot's row was just inserted.  The id may be MT_NO_ROW_ID.  The
 * new version of a row that its updater had locked shows that in xmax, as on a heap.
 */
extern void mt_slot_note_inserted(TupleTableSlot *slot, Relation rel, MtRowId id,
								  MtStamp stamp, bool locked);

/*
 * Promise that only these columns (attnum - 1) of stored rows, and those that the
 * expressions read, will be looked at.  The others read as NULL and are never decoded.
 */
extern void mt_slot_limit_to_inputs(TupleTableSlot *slot, List *expressions,
									Index varno, Bitmapset *columns);

#endif
