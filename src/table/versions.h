/*
 * versions.h
 *		What stands behind one row of a replacing or summing table.
 *
 * Readers see one row of a key, under the id of the survivor.  To delete or
 * update it is to delete all of the key's rows, or an older one would come back;
 * and to fetch it from a summing table is to add them up.
 *
 * Rows are looked up one key at a time until that has cost as much as finding
 * all the superseded rows of the table at once.  What is found is kept for as
 * long as calls name the same snapshot.
 */
#ifndef MT_VERSIONS_H
#define MT_VERSIONS_H

#include "executor/tuptable.h"
#include "rows/id.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* Whether readers of this table see one row for each key, in this session. */
extern bool mt_versions_are_combined(Relation rel);

/*
 * The ids of the rows that the row in the slot supersedes, palloc'd unless there
 * is none.  The slot holds the row as stored, and its TID.
 */
extern int64 mt_versions_superseded(Relation rel, Snapshot snapshot,
									TupleTableSlot *slot, MtRowId **ids);

/* Turn the stored row in the slot into the row that a scan would show. */
extern void mt_versions_add_up(Relation rel, Snapshot snapshot, TupleTableSlot *slot);

#endif
