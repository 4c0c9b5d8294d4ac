/*
 * plan.h
 *		Offer the vector operators to PostgreSQL's planner.
 *
 * Each operator is one more path for a scan, a join, a grouping or an order,
 * and wins or loses on cost.  A path's cost includes turning its rows into
 * tuples; an operator above it takes that part off again.  Where the planner
 * has no hook for a path, the statement is rewritten (see rewrite/rewrite.h).  One
 * that reads no mergetree table is planned as if the extension were not there.
 */
#ifndef MT_PLAN_H
#define MT_PLAN_H

extern void mt_plan_init(void);

/* Private to this stage. */
extern void mt_index_cost_init(void);

#endif
