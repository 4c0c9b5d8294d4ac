/*
 * sums.h
 *		When a merge of a summing table may add rows up.
 *
 * A stored sum goes by the id of one of its rows.  To delete a key is to delete
 * the ids that the deleter's snapshot sees, so a deleter that sees only some of a
 * sum's rows would remove all of it or none.  While there may be such a deleter, a
 * merge keeps every row.  Readers get the same answer either way.
 */
#ifndef MT_SUMS_H
#define MT_SUMS_H

#include "table/snapshot.h"

/* The inputs are entries of the table snapshot, whose MVCC snapshot is still held. */
extern bool mt_may_add_up(const MtSnapshot *table, const List *inputs);

#endif
