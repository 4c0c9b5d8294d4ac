/*
 * stash.h
 *		Rows that wait in memory, encoded, until their partition has enough for a part.
 *
 * A load that spreads over many partitions has only a few rows for each when its
 * sorter is full.  Encoded, those take a small fraction of the room, so many
 * such rounds can be put together before a part is written.
 */
#ifndef MT_PART_STASH_H
#define MT_PART_STASH_H

#include "part/sorter.h"

typedef struct MtStash MtStash;

/* It lives in the current memory context. */
extern MtStash *mt_stash_create(const MtSchema *schema);

/* The batch has the row ids as its last column. */
extern void mt_stash_add(MtStash *stash, const char *partition_id, MtBatch *batch);

/* Of one partition, or with NULL of all. */
extern int64 mt_stash_rows(const MtStash *stash, const char *partition_id);

extern Size mt_stash_bytes(const MtStash *stash);

/* The partition with the most rows, or NULL if there is none. */
extern const char *mt_stash_fullest(const MtStash *stash);

/* Move the partition's oldest batch into the sorter.  False if it has none. */
extern bool mt_stash_take(MtStash *stash, const char *partition_id, MtSorter *sorter);

#endif
