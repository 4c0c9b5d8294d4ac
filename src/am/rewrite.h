/*
 * rewrite.h
 *		Copy a table's rows into new storage.
 */
#ifndef MT_AM_REWRITE_H
#define MT_AM_REWRITE_H

#include "utils/relcache.h"

/*
 * Store a table afresh under the options that it now has.  The caller holds the
 * exclusive lock and a pin on the old description, but has the table closed.
 */
extern void mt_rewrite_table(Oid relid);

/* TableAmRoutine's relation_copy_for_cluster. */
extern void mt_copy_for_cluster(Relation old, Relation new, Relation index,
								bool use_sort, TransactionId oldest_xmin,
								TransactionId *freeze_xid, MultiXactId *freeze_multi,
								double *nrows, double *nremoved,
								double *nrecently_dead);

#endif
