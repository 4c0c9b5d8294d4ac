/*
 * merge.h
 *		Keep every table's parts few, in the background.
 *
 * A commit makes its table due (table/status.h).  The launcher finds it a worker
 * (pool.h), whose visit (visit.h) folds row-form rows and deletions into parts and
 * masks (fold.h), asks what to merge (plan.h, selector.h), claims those parts
 * (claim.h), merges them (task.h) and frees what nobody can see (collect.h).
 * optimize.h does the same in a user's transaction.
 */
#ifndef MT_MERGE_H
#define MT_MERGE_H

extern void mt_merge_init(void);

#endif
