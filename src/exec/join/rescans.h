/*
 * rescans.h
 *		Answer the rescans of a table from a hash table, once they have cost enough.
 *
 * A correlated subquery or a LATERAL join scans its table again for every outer
 * row.  If its condition equates columns with parameters but prunes little, that
 * is quadratic.  So the table is then read once more, into a join's build table,
 * and later scans take from it only the rows with their parameters' values.  The
 * scan's filter still sees those rows, so answers do not change.
 */
#ifndef MT_RESCANS_H
#define MT_RESCANS_H

#include "exec/node/source.h"

typedef struct MtRescanIndex MtRescanIndex;

/* NULL if no qual equates a column with a parameter. */
extern MtRescanIndex *mt_rescan_index_create(ScanState *scan, List *quals);

/* Before a rescan, with the rows that the last scan read: whether it is ours. */
extern bool mt_rescan_index_start(MtRescanIndex *index, double rows_read);

/* Batches like the reader's, but without row ids; NULL at the end. */
extern MtBatch *mt_rescan_index_next(MtRescanIndex *index);

#endif
