/*
 * mask.h
 *		The stored set of a part's dead rows.
 *
 * In memory it is a bitmap: bit (position % 64) of word (position / 64).
 */
#ifndef MT_MASK_H
#define MT_MASK_H

#include "manifest/manifest.h"

#define MT_MASK_WORDS(rows) (((rows) + 63) / 64)

static inline bool
mt_mask_has(const uint64 *dead, uint64 position)
{
	return (dead[position / 64] >> (position % 64)) & 1;
}

/* Add a mask entry with MT_KEEPS_ROWS.  The caller retires the part's old one. */
extern void mt_mask_store(Relation rel, uint64 part_id, const uint64 *dead,
						  uint64 part_rows, uint64 ndead, CommandId cid);

/* The bitmap of a mask entry, cached; valid until the transaction ends. */
extern const uint64 *mt_mask_read(Relation rel, const MtEntry *mask, uint64 part_rows);

/* For each of the manifest's parts its mask entry or NULL, in a palloc'd array. */
extern const MtEntry **mt_masks_of_parts(const MtManifest *manifest);

extern void mt_mask_init(void);

#endif
