/*
 * extent.h
 *		Blobs inside the main fork; private to this stage and lifecycle/.
 *
 * A tree lists the extents by blob id, each with the transaction that made it until
 * that is known to have committed.  An extent's item and its bits in the allocation
 * map come and go in one edit.
 */
#ifndef MT_EXTENT_H
#define MT_EXTENT_H

#include "storage/blob.h"
#include "storage/bufmgr.h"

/* Returns the first block.  The extent belongs to the current subtransaction. */
extern BlockNumber mt_extent_create(Relation rel, uint64 blob_id, BlockNumber npages);

extern void mt_extent_write(Relation rel, BlockNumber block, const char *page,
							BufferAccessStrategy strategy);

extern void mt_extent_free(Relation rel, uint64 blob_id);

/* Let an extent stay whatever becomes of the transaction that made it. */
extern void mt_extent_keep(Relation rel, uint64 blob_id);

/* As mt_blob_reclaim(), and free the committed extents that are not named. */
extern void mt_extent_free_unnamed(Relation rel,
								   bool (*is_named)(uint64 blob_id, void *arg),
								   void *arg);

#endif
