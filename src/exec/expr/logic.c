/*
 * logic.c
 *		AND, OR, NOT, and the tests that never return null.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"

#include "exec/expr/kernel.h"

static MtTruth
negate(MtArena *arena, MtTruth truth, int n)
{
	truth.yes = mt_bits_not(arena, mt_bits_or(arena, truth.yes, truth.unknown, n), n);
	return truth;
}

static MtTruth
decide_not(MtExpr *expr, MtBatch *batch)
{
	return negate(batch->arena, mt_expr_decide(expr->args[0], batch), batch->nrows);
}

/* A row stays open until an argument is true, for OR, or false, for AND. */
static MtTruth
decide_junction(MtExpr *expr, MtBatch *batch)
{
	bool is_or = is_orclause(expr->source);
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	const uint64 *open = mt_bits_filled(arena, n, true);
	const uint64 *unknown = NULL;

	for (int a = 0; a < expr->nargs; a++)
	{
		MtTruth truth = mt_expr_decide_among(expr->args[a], batch, open);

		open = mt_bits_without(arena, open,
							   is_or ? truth.yes : negate(arena, truth, n).yes, n);
		unknown = mt_bits_or(arena, unknown, truth.unknown, n);
	}
	unknown = mt_bits_and(arena, open, unknown, n);
	return (MtTruth){is_or ? mt_bits_not(arena, open, n)
						   : mt_bits_without(arena, open, unknown, n),
					 unknown};
}

void
mt_build_boolean(MtExpr *expr)
{
	mt_expr_compile_args(expr, castNode(BoolExpr, expr->source)->args);
	expr->decide = is_notclause(expr->source) ? decide_not : decide_junction;
	expr->infallible = true;
}

/* The rows in bits, which may be NULL for none, or else all the others. */
static MtTruth
certain(MtBatch *batch, const uint64 *bits, bool inverted)
{
	if (bits == NULL)
		return (MtTruth){mt_bits_filled(batch->arena, batch->nrows, inverted)};
	return (MtTruth){inverted ? mt_bits_not(batch->arena, bits, batch->nrows) : bits};
}

static const uint64 *
null_rows(MtExpr *expr, MtBatch *batch)
{
	const MtVector *lengths = mt_expr_measure(expr, batch, MT_IN_BYTES);

	return mt_null_rows(batch->arena, lengths ? lengths : mt_expr_eval(expr, batch),
						batch->nrows);
}

static MtTruth
decide_null_test(MtExpr *expr, MtBatch *batch)
{
	return certain(batch, null_rows(expr->args[0], batch),
				   castNode(NullTest, expr->source)->nulltesttype == IS_NOT_NULL);
}

bool
mt_build_null_test(MtExpr *expr)
{
	const NullTest *test = castNode(NullTest, expr->source);

	if (test->argisrow)
		return false;
	mt_expr_compile_args(expr, list_make1(test->arg));
	expr->decide = decide_null_test;
	expr->infallible = true;
	return true;
}

static MtTruth
decide_boolean_test(MtExpr *expr, MtBatch *batch)
{
	BoolTestType test = castNode(BooleanTest, expr->source)->booltesttype;
	MtTruth truth = mt_expr_decide(expr->args[0], batch);

	if (test == IS_UNKNOWN || test == IS_NOT_UNKNOWN)
		return certain(batch, truth.unknown, test == IS_NOT_UNKNOWN);
	if (test == IS_FALSE || test == IS_NOT_FALSE)
		truth = negate(batch->arena, truth, batch->nrows);
	return certain(batch, truth.yes, test == IS_NOT_TRUE || test == IS_NOT_FALSE);
}

void
mt_build_boolean_test(MtExpr *expr)
{
	mt_expr_compile_args(expr, list_make1(castNode(BooleanTest, expr->source)->arg));
	expr->decide = decide_boolean_test;
	expr->infallible = true;
}

bool
mt_build_over_equality(MtExpr *expr)
{
	OpExpr *equality = makeNode(OpExpr);

	*equality = *(OpExpr *) expr->source;
	NodeSetTag(equality, T_OpExpr);
	equality->opresulttype = BOOLOID;
	equality->opcollid = InvalidOid;
	set_opfuncid(equality);
	if (mt_kernel_find(equality->opfuncid) == NULL ||
		!mt_expr_is_repeatable((Expr *) equality))
		return false;
	mt_expr_compile_args(expr, lappend(list_copy(equality->args), equality));
	expr->infallible = true;
	return true;
}

static MtTruth
decide_distinct(MtExpr *expr, MtBatch *batch)
{
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	const uint64 *left = null_rows(expr->args[0], batch);
	const uint64 *right = null_rows(expr->args[1], batch);
	const uint64 *both = left != NULL ? mt_bits_and(arena, left, right, n) : NULL;

	return certain(batch,
				   mt_bits_or(arena, mt_expr_decide(expr->args[2], batch).yes, both, n),
				   true);
}

bool
mt_build_distinct(MtExpr *expr)
{
	if (!mt_build_over_equality(expr))
		return false;
	expr->decide = decide_distinct;
	return true;
}
