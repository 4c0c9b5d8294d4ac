/*
 * ranges.h
 *		Rows too many to sort in memory, given back one range of the order at a time.
 *
 * They go to a file as they come.  A sample of them then gives the bounds of the
 * ranges, into which they are partitioned; one that is still too large is split
 * again.  So rows are only ever sorted in memory, and nothing is merged.
 */
#ifndef MT_RANGES_H
#define MT_RANGES_H

#include "exec/table/order.h"

typedef struct MtRanges MtRanges;

/* Whether a store has more rows than should be sorted at once. */
extern bool mt_too_many_to_sort(const MtRowStore *rows);

/* They have their own memory context, and keep their arguments. */
extern MtRanges *mt_ranges_create(MtRowStore *rows, const MtType *types,
								  MtOrderKey *keys, int nkeys, MtUsage *usage);
extern void mt_ranges_destroy(MtRanges *ranges);

/* Take the store's rows, leaving it empty. */
extern void mt_ranges_take(MtRanges *ranges);

/* Fill the empty store with the next range, unsorted; false if there is none. */
extern bool mt_ranges_next(MtRanges *ranges);

#endif
