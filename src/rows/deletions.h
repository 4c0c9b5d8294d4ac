/*
 * deletions.h
 *		The ids of deleted and updated rows, in order of transaction.
 *
 * Patches are found by row, but a scan wants "what was deleted since the last
 * fold", however much older history some other snapshot keeps alive.  This log
 * answers that with one visibility test for a whole run of ids.
 */
#ifndef MT_DELETIONS_H
#define MT_DELETIONS_H

#include "rows/rows.h"

/* The most ids in one call of mt_deletions_log(). */
#define MT_DELETIONS_PER_ENTRY 240

extern void mt_deletions_log(Relation rel, MtStamp stamp, const MtRowId *ids, int nids);

typedef void (*MtDeletionsVisitor)(void *arg, MtStamp stamp, const MtRowId *ids,
								   int nids);

/*
 * Visit what transactions from a 64-bit xid on have logged, whatever became of
 * them.  No page is locked during a visit.
 */
extern void mt_deletions_visit(Relation rel, uint64 from, MtDeletionsVisitor visitor,
							   void *arg);

#endif
