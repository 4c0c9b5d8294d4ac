/*
 * eval.c
 *		Evaluate a node as a vector or as a condition; columns and constants.
 */
#include "compat.h"

#include "miscadmin.h"

#include "exec/expr/kernel.h"
#include "exec/expr/wide.h"

static const MtVector *
compute_column(MtExpr *expr, MtBatch *batch)
{
	const MtVector *vector =
		mt_batch_column(batch, castNode(Var, expr->source)->varattno - 1);

	expr->was_compact = vector->nentries * 8 <= batch->nrows;
	return vector;
}

void
mt_build_column(MtExpr *expr)
{
	Assert(castNode(Var, expr->source)->varattno > 0);
	expr->compute = compute_column;
	expr->infallible = true;
}

const MtVector *
mt_expr_measure(const MtExpr *expr, MtBatch *batch, MtLengthUnit unit)
{
	if (expr->compute != compute_column || expr->type.length != -1 || batch->nrows == 0)
		return NULL;
	return mt_batch_measure(batch, castNode(Var, expr->source)->varattno - 1, unit,
							NULL, batch->nrows);
}

static const MtVector *
compute_constant(MtExpr *expr, MtBatch *batch)
{
	return expr->detail;
}

void
mt_build_constant(MtExpr *expr)
{
	const Const *constant = castNode(Const, expr->source);

	expr->detail = mt_vector_constant(expr->scope->constants, &expr->type,
									  constant->constvalue, constant->constisnull);
	expr->compute = compute_constant;
	expr->invariant = true;
	expr->is_prepared = true;
}

/* The node's result for this batch or for one that it selects from, if it has one. */
static const MtVector *
recall(const MtExpr *expr, const MtBatch *batch)
{
	const MtRow *rows;

	if (batch == expr->result_batch)
		return expr->result;

	const MtBatch *parent = mt_batch_parent(batch, &rows);
	const MtVector *result = parent != NULL ? recall(expr, parent) : NULL;

	return result ? mt_vector_gather(batch->arena, result, rows, batch->nrows) : NULL;
}

static inline bool
gives_unpacked(const MtExpr *expr)
{
	return expr->type.rep == MT_REP_DECIMAL && expr->kernel != NULL &&
		   expr->kernel->unpacked;
}

const MtVector *
mt_expr_eval_unpacked(MtExpr *expr, MtBatch *batch)
{
	if (expr->type.rep != MT_REP_DECIMAL || expr->is_shared || batch->nrows == 0)
		return NULL;
	if (expr->compute == compute_column)
		return mt_batch_unpacked(batch, castNode(Var, expr->source)->varattno - 1, NULL,
								 batch->nrows);
	check_stack_depth();
	return gives_unpacked(expr) ? expr->compute(expr, batch) : NULL;
}

const MtVector *
mt_expr_eval(MtExpr *expr, MtBatch *batch)
{
	const MtVector *result;

	if (unlikely(batch->nrows == 0))
		return mt_vector_constant(batch->arena, &expr->type, (Datum) 0, true);
	if (expr->nargs == 0 && expr->compute != NULL)
		return expr->compute(expr, batch);
	if (expr->result_batch_number == expr->scope->batch_number &&
		(result = recall(expr, batch)) != NULL)
		return result;

	check_stack_depth();
	if (expr->compute != NULL)
		result = expr->compute(expr, batch);
	else
		result =
			mt_truth_to_vector(batch->arena, expr->decide(expr, batch), batch->nrows);
	if (gives_unpacked(expr))
		result = mt_wide_pack(batch->arena, result);
	if (expr->is_shared)
	{
		expr->result = result;
		expr->result_batch = batch;
		expr->result_batch_number = expr->scope->batch_number;
	}
	return result;
}

const MtVector *
mt_expr_eval_rows(MtExpr *expr, MtBatch *batch, const MtRow *rows, int nrows)
{
	return mt_expr_eval(expr,
						rows != NULL ? mt_batch_select(batch, rows, nrows) : batch);
}

MtTruth
mt_expr_decide(MtExpr *expr, MtBatch *batch)
{
	check_stack_depth();
	if (expr->decide != NULL && (!expr->is_shared || mt_expr_is_cheap(expr)))
		return expr->decide(expr, batch);
	return mt_truth_of_vector(batch->arena, mt_expr_eval(expr, batch), batch->nrows);
}

MtTruth
mt_expr_decide_among(MtExpr *expr, MtBatch *batch, const uint64 *among)
{
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	int count = mt_bits_count(among, n);

	if (count == 0)
		return (MtTruth){among, NULL};
	if (count == n || (count >= n / MT_SPARSE_ROWS && mt_expr_is_cheap(expr)))
		return mt_expr_decide(expr, batch);

	const MtRow *rows = mt_bits_rows(arena, among, n, &count);
	MtTruth truth = mt_expr_decide(expr, mt_batch_select(batch, rows, count));

	return (MtTruth){mt_bits_spread(arena, truth.yes, among, n),
					 mt_bits_spread(arena, truth.unknown, among, n)};
}

bool
mt_expr_is_safe(const MtExpr *expr)
{
	if (expr->invariant)
		return expr->is_prepared;
	if (!expr->infallible || expr->size == MT_HUGE_EXPR_SIZE ||
		(expr->kernel != NULL && expr->kernel->prepare != NULL &&
		 expr->prepared == NULL))
		return false;
	for (int i = 0; i < expr->nargs; i++)
		if (!mt_expr_is_safe(expr->args[i]))
			return false;
	return true;
}

static bool
reads_only_words(const MtExpr *expr)
{
	if (IsA(expr->source, Var))
		return expr->type.rep != MT_REP_POINTER || expr->was_compact;
	for (int i = 0; i < expr->nargs; i++)
		if (!reads_only_words(expr->args[i]))
			return false;
	return true;
}

bool
mt_expr_is_cheap(const MtExpr *expr)
{
	return mt_expr_is_safe(expr) && reads_only_words(expr);
}
