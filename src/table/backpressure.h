/*
 * backpressure.h
 *		Slow down, then refuse, inserts into a partition that has too many parts.
 *
 * Only other transactions' committed parts count, because only they can be
 * merged: a load never trips over its own output.  Rewrites and restores of a
 * dump are exempt, and a logical replication worker is delayed, never refused.
 * These functions may sleep, so hold no buffer lock.
 */
#ifndef MT_BACKPRESSURE_H
#define MT_BACKPRESSURE_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "schema/schema.h"

/* The fewest parts in a partition from which an insert may be held. */
static inline int
mt_crowded_parts(const MtOptions *options)
{
	return Min(Min(options->parts_to_delay_insert, options->parts_to_throw_insert),
			   options->max_parts_in_total);
}

/* Before each row stored in row form.  A few nanoseconds unless parts pile up. */
extern void mt_backpressure_before_row(Relation rel, TupleTableSlot *row);

/* Before a bulk insert writes a part into the partition. */
extern void mt_backpressure_before_part(Relation rel, const char *partition_id);

/* When a bulk insert knows how many partitions its buffered rows span. */
extern void mt_backpressure_before_block(Relation rel, int npartitions);

#endif
