/*
 * rewrite.h
 *		Other forms of a statement, which suit the vector operators better.
 *
 * PostgreSQL runs correlated subqueries, shared CTEs and set operations a tuple
 * at a time in one process, and has no hook for other paths.  So a costly
 * statement is rewritten to use joins and grouping instead, and planned again;
 * the cheaper plan is kept.
 *
 * A rewrite computes values that the statement as written might never have, and
 * some of them twice.  It applies only where that can raise no error and change
 * no answer.
 */
#ifndef MT_REWRITE_H
#define MT_REWRITE_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

typedef PlannedStmt *(*MtPlanner)(Query *query, void *context);

/* Whether it may read a mergetree table, and is more than a scan of one. */
extern bool mt_has_other_forms(Query *statement);

/* Given the plan of the statement as written, return the best of all its forms. */
extern PlannedStmt *mt_plan_other_forms(Query *statement, PlannedStmt *plan,
										int cursor_options, MtPlanner planner,
										void *context);

#endif
