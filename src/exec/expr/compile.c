/*
 * compile.c
 *		Scopes, and the choice of a builder for each node.
 */
#include "compat.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "exec/expr/kernel.h"

/* Only the latest nodes are searched for an equal one, so that time stays linear. */
#define MAX_SHARED_NODES 256

MtExprScope *
mt_expr_scope_create(PlanState *parent)
{
	MtExprScope *scope = palloc0(sizeof(MtExprScope));

	scope->parent = parent;
	scope->context = CurrentMemoryContext;
	scope->constants = mt_arena_create();
	scope->scan_arena = mt_arena_create();
	return scope;
}

void
mt_expr_scope_next_batch(MtExprScope *scope)
{
	scope->batch_number++;
}

void
mt_expr_scope_rescan(MtExprScope *scope)
{
	ListCell *cell;

	foreach (cell, scope->nodes)
	{
		MtExpr *expr = lfirst(cell);

		expr->is_prepared = false;
		expr->prepared = NULL;
		if (expr->fallback != NULL)
			mt_fallback_rescan(expr->fallback);
	}
	mt_arena_reset(scope->scan_arena);
	scope->batch_number++;
	scope->scan_number++;
}

List *
mt_expr_scope_fallbacks(const MtExprScope *scope)
{
	return scope->fallbacks;
}

void
mt_expr_compile_args(MtExpr *expr, List *args)
{
	ListCell *cell;

	expr->args = palloc(sizeof(MtExpr *) * list_length(args));
	foreach (cell, args)
	{
		MtExpr *arg = mt_expr_compile(expr->scope, lfirst(cell));

		expr->args[expr->nargs++] = arg;
		expr->is_volatile |= arg->is_volatile;
		expr->size = Min(expr->size + arg->size + 1, MT_HUGE_EXPR_SIZE);
	}
}

bool
mt_expr_is_repeatable(Expr *source)
{
	return !contain_volatile_functions((Node *) source) &&
		   !contain_subplans((Node *) source);
}

static bool
build_by_kind(MtExpr *expr)
{
	Expr *source = expr->source;
	List *args;
	Oid function = mt_called_function(source, &args);

	if (mt_build_jsonb_path(expr) || mt_build_concatenation(expr))
		return true;
	switch (nodeTag(source))
	{
		case T_FuncExpr:
		case T_OpExpr:
			mt_build_call(expr, function, exprInputCollation((Node *) source), args);
			return true;
		case T_SubscriptingRef:
			return mt_build_subscript(expr);
		case T_BoolExpr:
			if (!mt_build_in_tuples(expr))
				mt_build_boolean(expr);
			return true;
		case T_BooleanTest:
			mt_build_boolean_test(expr);
			return true;
		case T_CoalesceExpr:
			mt_build_coalesce(expr);
			return true;
		case T_NullTest:
			return mt_build_null_test(expr);
		case T_DistinctExpr:
			return mt_build_distinct(expr);
		case T_CaseExpr:
			return mt_build_case(expr);
		case T_NullIfExpr:
			return mt_build_nullif(expr);
		case T_SubPlan:
			return mt_build_in_subquery(expr);
		case T_CoerceViaIO:
			return mt_build_text_cast(expr);
		case T_ScalarArrayOpExpr:
			return mt_build_in_list(expr) || mt_build_in_array(expr);
		default:
			return false;
	}
}

static bool
reads_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, SubPlan))
		return true;
	return expression_tree_walker(node, reads_row, context);
}

static MtExpr *
find_shared(const MtExprScope *scope, const Expr *source)
{
	ListCell *cell;

	foreach (cell, scope->shared)
	{
		MtExpr *expr = lfirst(cell);

		if (equal(expr->source, source))
		{
			expr->is_shared = true;
			return expr;
		}
	}
	return NULL;
}

bool
mt_expr_is_invariant(Expr *source)
{
	return !reads_row((Node *) source, NULL) &&
		   !contain_volatile_functions((Node *) source);
}

static MtExpr *
compile_node(MtExprScope *scope, Expr *source)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	while (IsA(source, RelabelType))
		source = ((RelabelType *) source)->arg;

	bool invariant = mt_expr_is_invariant(source);
	Expr *rewritten = invariant ? NULL : mt_expr_rewrite(source);

	if (rewritten != NULL)
		return compile_node(scope, rewritten);

	MtExpr *expr = IsA(source, Const) ? NULL : find_shared(scope, source);

	if (expr != NULL)
		return expr;
	expr = palloc0(sizeof(MtExpr));
	expr->scope = scope;
	expr->source = source;
	expr->type = mt_type_of(exprType((Node *) source));
	if (IsA(source, Var))
		mt_build_column(expr);
	else if (IsA(source, Const))
		mt_build_constant(expr);
	else if (invariant)
		mt_build_invariant(expr);
	else if (!build_by_kind(expr))
		mt_build_opaque(expr);

	if (!IsA(source, Const))
	{
		scope->nodes = lappend(scope->nodes, expr);
		if (!expr->is_volatile)
			scope->shared = lappend(scope->shared, expr);
		if (list_length(scope->shared) > MAX_SHARED_NODES)
			scope->shared = list_delete_first(scope->shared);
	}
	return expr;
}

MtExpr *
mt_expr_compile(MtExprScope *scope, Expr *source)
{
	MemoryContext caller = MemoryContextSwitchTo(scope->context);
	MtExpr *expr = compile_node(scope, source);

	MemoryContextSwitchTo(caller);
	return expr;
}
