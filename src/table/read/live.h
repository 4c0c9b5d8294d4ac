/*
 * live.h
 *		A stored granule without its dead rows, at little cost for each live one.
 *
 * A list of rows would send every decoder down its path for chosen rows.  So each
 * column is decoded whole and then closed up, a filter may start from the bitmap and
 * move nothing, and a granule's summaries are measured again once, not at every scan.
 */
#ifndef MT_LIVE_H
#define MT_LIVE_H

#include "table/reader.h"
#include "table/snapshot.h"

/*
 * Take the dead out of some rows of a granule, or out of all if rows is NULL.  Returns
 * NULL if none is left.
 */
extern MtBatch *mt_live_rows(const MtSnapshotPart *part, int granule, MtBatch *stored,
							 const MtRow *rows, int nrows);

/* As mt_reader_summary(), for such a batch. */
extern bool mt_live_summary(MtBatch *batch, int column, const MtType *type,
							MtBatchSummary *summary);

#endif
