/*
 * id.h
 *		A row's permanent number, which PostgreSQL sees as its TID.
 *
 * Ids start at 1, rise for the life of a table's storage and are never reused.
 */
#ifndef MT_ID_H
#define MT_ID_H

#include "storage/itemptr.h"

typedef uint64 MtRowId;

/* A bitmap scan allows no more offsets than a heap page can have. */
#define MT_IDS_PER_BLOCK 256

#define MT_NO_ROW_ID ((MtRowId) 0)
#define MT_MAX_ROW_ID ((MtRowId) MaxBlockNumber * MT_IDS_PER_BLOCK)

static inline void
mt_id_to_tid(MtRowId id, ItemPointer tid)
{
	ItemPointerSet(tid, (id - 1) / MT_IDS_PER_BLOCK, (id - 1) % MT_IDS_PER_BLOCK + 1);
}

/* MT_NO_ROW_ID for a TID that no row can have. */
static inline MtRowId
mt_id_from_tid(const ItemPointerData *tid)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid);
	OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(tid);

	if (block == InvalidBlockNumber || offset == 0 || offset > MT_IDS_PER_BLOCK)
		return MT_NO_ROW_ID;
	return (MtRowId) block * MT_IDS_PER_BLOCK + offset;
}

#endif
