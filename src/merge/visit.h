/*
 * visit.h
 *		A worker's visit to one table: a fold, a round of merges, a collection.
 *
 * Each chore that is due runs in a transaction of its own, and sets the timers
 * for what follows from it.  A visit never waits for a user's lock, and never
 * raises an error: a failure is logged, and the chore retried ever more rarely.
 */
#ifndef MT_VISIT_H
#define MT_VISIT_H

extern void mt_visit(Oid relid);

/* On exit in the middle of a visit: leave its chores to another worker. */
extern void mt_visit_abandon(void);

#endif
