/*
 * resort.h
 *		Read in key order a part that is not in today's order.
 *
 * That is so after a key column is dropped or a collation changes, until a merge sorts
 * the part.  Meanwhile a scan sorts as many of its live rows at a time as fit in
 * memory, and writes each lot to a temporary file as a part of its own.  Every process
 * of a parallel scan makes the same parts.
 */
#ifndef MT_RESORT_H
#define MT_RESORT_H

#include "table/read/input.h"

/*
 * The new parts (MtSnapshotPart *), which have the old one's entry, no dead rows and no
 * partition value.  They last as long as the scan's context, which must be current.
 */
extern List *mt_resort_part(MtScan *scan, const MtSnapshotPart *part);

#endif
