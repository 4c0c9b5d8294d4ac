/*
 * expressions.h
 *		Make the nodes of an expression as the parser would.
 */
#ifndef MT_PLAN_EXPRESSIONS_H
#define MT_PLAN_EXPRESSIONS_H

#include "nodes/primnodes.h"

extern Expr *mt_make_bigint(int64 value);

/* Of a function that takes no collation. */
extern Expr *mt_make_call(Oid function, List *arguments);

/* Of one argument, or of none if that is NULL. */
extern Expr *mt_make_aggregate(Oid function, Expr *argument);
extern Expr *mt_make_null_test(Expr *argument, NullTestType type);

/* In these two, "otherwise" may be NULL. */
extern Expr *mt_make_if(Expr *condition, Expr *then, Expr *otherwise);
extern Expr *mt_make_coalesce(Expr *value, Expr *otherwise);

#endif
