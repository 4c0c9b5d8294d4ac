/*
 * deletions.h
 *		The ids of deleted and updated rows, in order of arrival.
 *
 * Patches are found by row, but a scan wants "what was deleted since the last
 * fold", however much older history some other snapshot keeps alive.  This log
 * answers that with one visibility test for a whole run of ids.  Positions only
 * rise, so a reader that remembers one need never go back.
 */
#ifndef MT_DELETIONS_H
#define MT_DELETIONS_H

#include "rows/rows.h"

/* The most ids in one call of mt_deletions_log(). */
#define MT_DELETIONS_PER_ENTRY 240

#define MT_DELETIONS_END ((uint64) PG_INT64_MAX)

extern void mt_deletions_log(Relation rel, MtStamp stamp, const MtRowId *ids, int nids);

/* Returns whether to go on.  No page is locked. */
typedef bool (*MtDeletionsWalker)(void *arg, uint64 position, MtStamp stamp,
								  const MtRowId *ids, int nids);

/* The entries from a position up to an end, whatever became of their transactions. */
extern void mt_deletions_walk(Relation rel, uint64 from, uint64 end,
							  MtDeletionsWalker walker, void *arg);

/* The same for all from a position on. */
typedef void (*MtDeletionsVisitor)(void *arg, MtStamp stamp, const MtRowId *ids,
								   int nids);
extern void mt_deletions_visit(Relation rel, uint64 from, MtDeletionsVisitor visitor,
							   void *arg);

/* The position before which an MVCC snapshot knows the fate of every entry. */
extern uint64 mt_deletions_first_unfinished(Relation rel, uint64 from,
											Snapshot snapshot);

#endif
