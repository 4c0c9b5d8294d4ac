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

/* Whether it may read a mergetree table, and is more than a scan of one. */
extern bool mt_has_other_forms(Query *statement);

/* Given the plan of the statement as written, return the best of all its forms. */
extern PlannedStmt *mt_plan_other_forms(Query *statement, PlannedStmt *plan,
										int cursor_options, MtPlanner planner,
										void *context);

/* The rest is private to this folder. */

typedef struct MtRewrite
{
	Query *statement;
	bool read_to_end;		/* every row of the statement's result will be computed */
	bool doubts_parameters; /* their values may make an expression fail */
	List *failing_ctes;		/* the names of those that may raise an error */
	List *ordered_ctes;		/* ... and of those whose rows come in a given order */
} MtRewrite;

/* Each changes one level of a statement in place, and returns whether it did. */
typedef bool (*MtRewriteRule)(const MtRewrite *rewrite, Query *query);

extern bool mt_inline_private_ctes(const MtRewrite *rewrite, Query *query);
extern bool mt_inline_shared_ctes(const MtRewrite *rewrite, Query *query);
extern bool mt_group_set_operations(const MtRewrite *rewrite, Query *query);
extern bool mt_drop_unused_columns(const MtRewrite *rewrite, Query *query);
extern bool mt_join_gates(const MtRewrite *rewrite, Query *query);
extern bool mt_join_not_in(const MtRewrite *rewrite, Query *query);
extern bool mt_join_lateral_values(const MtRewrite *rewrite, Query *query);

/* Subqueries are computed for the keys that the outer rows have, or for all. */
extern bool mt_decorrelate_wanted_keys(const MtRewrite *rewrite, Query *query);
extern bool mt_decorrelate_all_keys(const MtRewrite *rewrite, Query *query);

/* For "x IN (subquery)": a correlated query that has rows if that is true, or NULL. */
extern Query *mt_matching_members(const SubLink *in);

/* A test of whether it is NULL, given that it is not true; NULL if there is no cheap
 * one. */
extern Expr *mt_membership_is_unknown(const MtRewrite *rewrite, const SubLink *in);

/* Whether an expression or a query might raise an error for some row. */
extern bool mt_may_fail(const MtRewrite *rewrite, Node *node);

/* Whether the statement might, for a row that a later join is going to drop. */
extern bool mt_may_fail_early(const MtRewrite *rewrite);

/* Whether a node gives the same result each time, whatever its plan. */
extern bool mt_is_repeatable(Node *node);

/* Whether a query's aggregates or windows depend on the order of its rows. */
extern bool mt_computes_in_order(Query *query);

/* Whether its rows come in the order of ORDER BY, a function or VALUES. */
extern bool mt_has_given_order(const MtRewrite *rewrite, const Query *query);

/* Whether its result shows such an order of something in its FROM. */
extern bool mt_shows_given_order(const MtRewrite *rewrite, Query *query);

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
extern Expr *mt_make_bigint(int64 value);
extern Expr *mt_make_null_test(Expr *argument, NullTestType type);
extern Expr *mt_make_if(Expr *condition, Expr *then, Expr *otherwise);

/* The operands of the ANDs at the top of a condition, copied. */
extern List *mt_conjuncts(const Node *condition);

/* Whether it has no more than FROM, WHERE, ORDER BY and LIMIT. */
extern bool mt_only_filters(const Query *query);

#endif
