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

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

typedef PlannedStmt *(*MtPlanner)(Query *query, void *context);

/* Whether it may read a mergetree table, and has anything to rewrite. */
extern bool mt_has_other_forms(Query *statement);

/* Given the plan of the statement as written, return the best of all its forms. */
extern PlannedStmt *mt_plan_other_forms(Query *statement, PlannedStmt *plan,
										int cursor_options, MtPlanner planner,
										void *context);

/* The rest is private to this folder. */

typedef struct MtRewrite
{
	Query *statement;
	bool read_to_end;	/* every row of the statement's result will be computed */
	List *failing_ctes; /* the names of those that may raise an error */
} MtRewrite;

/* Each changes one level of a statement in place, and returns whether it did. */
typedef bool (*MtRewriteRule)(const MtRewrite *rewrite, Query *query);

extern bool mt_inline_private_ctes(const MtRewrite *rewrite, Query *query);
extern bool mt_inline_shared_ctes(const MtRewrite *rewrite, Query *query);
extern bool mt_group_set_operations(const MtRewrite *rewrite, Query *query);
extern bool mt_join_not_in(const MtRewrite *rewrite, Query *query);
extern bool mt_join_lateral_values(const MtRewrite *rewrite, Query *query);

/* Subqueries are computed for the keys that the outer rows have, or for all. */
extern bool mt_decorrelate_wanted_keys(const MtRewrite *rewrite, Query *query);
extern bool mt_decorrelate_all_keys(const MtRewrite *rewrite, Query *query);

/* Whether an expression or a query might raise an error for some row. */
extern bool mt_may_fail(const MtRewrite *rewrite, Node *node);

/* Whether it gives the same result each time, whatever its plan. */
extern bool mt_is_repeatable(Node *node);

/* Building blocks. */
extern Query *mt_select_create(void);

/* These return the new entry's number. */
extern int mt_add_subquery(Query *query, Query *subquery, const char *name);
extern int mt_select_from(Query *query, Query *subquery, const char *name);

extern TargetEntry *mt_select_column(Query *query, Expr *expr);

/* NULL unless the expression's type has an equality that sorts and hashes. */
extern SortGroupClause *mt_group_clause(const Expr *expr);

/* Add a column, and group by it. */
extern TargetEntry *mt_select_key(Query *query, Expr *expr);

/* Of one argument, or of none if that is NULL. */
extern Expr *mt_make_aggregate(Oid function, Expr *argument);
extern Expr *mt_make_null_test(Expr *argument, NullTestType type);
extern Expr *mt_make_if(Expr *condition, Expr *then, Expr *otherwise);

/* The operands of the ANDs at the top of a query's WHERE. */
extern List *mt_conjuncts(const Query *query);

#endif
