/*
 * expiry.h
 *		When a part's rows expire under the table's ttl.
 *
 * Whoever writes a part passes its batches through here, and the bounds go into
 * the manifest entry.  Merges then know without reading a part whether none,
 * some or all of its rows have expired.  The entry also says which expression
 * the bounds are of, so that a changed option never removes the wrong rows.
 */
#ifndef MT_EXPIRY_H
#define MT_EXPIRY_H

#include "manifest/manifest.h"
#include "schema/schema.h"

typedef struct MtExpiry MtExpiry;

/* NULL for a table without ttl, which the other functions accept. */
extern MtExpiry *mt_expiry_begin(const MtSchema *schema);

/* Count every row of a batch towards the bounds. */
extern void mt_expiry_measure(MtExpiry *expiry, MtBatch *batch);

/* Return and count the rows that outlive now: the batch itself, a subset or NULL. */
extern MtBatch *mt_expiry_filter(MtExpiry *expiry, MtBatch *batch, TimestampTz now);

/* Store the bounds in the part's entry, and start again for the next part. */
extern void mt_expiry_finish(MtExpiry *expiry, MtEntry *entry);

/* An entry's bounds hold only if its ttl_signature is this; 0 without ttl. */
extern uint64 mt_expiry_signature(const MtSchema *schema);

#endif
