/*
 * logical.h
 *		Changed rows in the WAL, for logical decoding.
 *
 * Parts and page edits mean nothing to a decoder.  So under wal_level = logical each
 * row that a statement changes is logged once more, as a heap tuple with no TOAST
 * pointers.  Call these when the change is certain (a speculative insert, when it is
 * confirmed), and never for a merge or a fold.  They do nothing unless wanted.
 */
#ifndef MT_LOGICAL_H
#define MT_LOGICAL_H

#include "access/xlog.h"
#include "catalog/catalog.h"
#include "executor/tuptable.h"
#include "storage/wal.h"

/* A rewrite's transient table is no more published than it is on heap. */
static inline bool
mt_logical_wanted(Relation rel)
{
	return RelationIsLogicallyLogged(rel) && !OidIsValid(rel->rd_rel->relrewrite);
}

extern void mt_logical_insert(Relation rel, TupleTableSlot *row);
extern void mt_logical_update(Relation rel, TupleTableSlot *old_row,
							  TupleTableSlot *row);
extern void mt_logical_delete(Relation rel, TupleTableSlot *old_row);

/* The resource manager's MtWalDecoder. */
extern void mt_logical_decode(struct LogicalDecodingContext *context,
							  struct XLogRecordBuffer *record);

#endif
