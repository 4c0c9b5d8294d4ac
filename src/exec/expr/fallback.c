/*
 * fallback.c
 *		Let PostgreSQL evaluate a node, entry by entry.
 *
 * A built-in function is called directly.  Any other node runs as an ExprState
 * over a slot that holds its inputs: its arguments if it always evaluates them
 * all, else the columns that it reads.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "exec/expr/kernel.h"
#include "exec/expr/memo.h"
#include "exec/expr/wide.h"

struct MtFallback
{
	FunctionCallInfo fcinfo; /* for a direct call; else the rest is set */
	ExprState *state;
	TupleTableSlot *slot;
	int *positions; /* of each argument in the slot */
	bool strict;
	MtMemo *memo; /* made once enough entries have been computed */
	int64 ncomputed;
};

/* Short queries should not pay for a table of results. */
#define ENTRIES_BEFORE_MEMO 32

/* What calls leave behind is freed once it is this much. */
#define MAX_GARBAGE ((Size) 16 * 1024)

static ExprContext *
scope_econtext(MtExprScope *scope)
{
	if (scope->econtext == NULL)
		scope->econtext = CreateExprContext(scope->parent->state);
	return scope->econtext;
}

MtFallback *
mt_fallback_for_function(MtExpr *expr, Oid function)
{
	MtFallback *fallback = palloc0(sizeof(MtFallback));
	FmgrInfo *info = palloc0(sizeof(FmgrInfo));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expr->source, info);
	fallback->strict = info->fn_strict;
	fallback->fcinfo = palloc0(SizeForFunctionCallInfo(expr->nargs));
	InitFunctionCallInfoData(*fallback->fcinfo, info, expr->nargs, expr->collation,
							 NULL, NULL);
	return fallback;
}

void
mt_fallback_rescan(MtFallback *fallback)
{
	fallback->memo = NULL;
	fallback->ncomputed = 0;
}

/* Compile with PostgreSQL, which must not assume that Vars are in the parent's slots.
 */
static ExprState *
init_state(MtExprScope *scope, Expr *source)
{
	PlanState *parent = scope->parent;
	PlanState saved = *parent;

	parent->scanopsset = parent->outeropsset = parent->inneropsset = true;
	parent->scanopsfixed = parent->outeropsfixed = parent->inneropsfixed = false;

	ExprState *state = ExecInitExpr(source, parent);

	saved.subPlan = parent->subPlan;
	*parent = saved;
	return state;
}

/* A fallback for source, whose Vars stand for the node's arguments in order. */
static MtFallback *
fallback_over_slot(MtExpr *expr, Expr *source, List *vars)
{
	MtFallback *fallback = palloc0(sizeof(MtFallback));
	int width = 0;
	ListCell *cell;

	foreach (cell, vars)
		width = Max(width, lfirst_node(Var, cell)->varattno);

	TupleDesc desc = CreateTemplateTupleDesc(width);

	for (int attno = 1; attno <= width; attno++)
		TupleDescInitBuiltinEntry(desc, (AttrNumber) attno, "unused", INT4OID, -1, 0);
	fallback->positions = palloc(sizeof(int) * list_length(vars));
	foreach (cell, vars)
	{
		const Var *var = lfirst(cell);

		TupleDescInitEntry(desc, var->varattno, NULL, var->vartype, var->vartypmod, 0);
		fallback->positions[foreach_current_index(cell)] = var->varattno - 1;
	}
	fallback->slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	memset(fallback->slot->tts_isnull, true, width);
	ExecStoreVirtualTuple(fallback->slot);
	fallback->state = init_state(expr->scope, source);
	return fallback;
}

typedef struct Inputs
{
	List *args;
	List *vars;
} Inputs;

static Node *
add_input(Inputs *inputs, Node *node)
{
	Var *var = makeVar(OUTER_VAR, (AttrNumber) (list_length(inputs->vars) + 1),
					   exprType(node), exprTypmod(node), exprCollation(node), 0);

	inputs->args = lappend(inputs->args, node);
	inputs->vars = lappend(inputs->vars, var);
	return (Node *) var;
}

static Node *
replace_argument(Node *node, void *context)
{
	if (node == NULL || IsA(node, Const))
		return node;
	if (IsA(node, List))
		return expression_tree_mutator(node, replace_argument, context);
	return add_input(context, node);
}

static Node *
replace_input(Node *node, void *context)
{
	const Inputs *inputs = context;
	ListCell *cell;

	foreach (cell, inputs->args)
		if (lfirst(cell) == node)
			return list_nth(inputs->vars, foreach_current_index(cell));
	return expression_tree_mutator(node, replace_input, context);
}

static bool
collect_columns(Node *node, void *context)
{
	Inputs *inputs = context;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, collect_columns, context);
	inputs->args = inputs->vars = list_append_unique(inputs->vars, node);
	return false;
}

static bool
evaluates_all_arguments(const Expr *source)
{
	switch (nodeTag(source))
	{
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_CoerceViaIO:
		case T_CoerceToDomain:
		case T_MinMaxExpr:
			return true;
		default:
			return false;
	}
}

void
mt_build_over_slot(MtExpr *expr)
{
	Node *source = (Node *) expr->source;
	Inputs inputs = {0};

	if (evaluates_all_arguments(expr->source))
		source = expression_tree_mutator(source, replace_argument, &inputs);
	else
		collect_columns(source, &inputs);
	mt_expr_compile_args(expr, inputs.args);
	expr->is_volatile |= !mt_expr_is_repeatable((Expr *) source);
	expr->fallback = fallback_over_slot(expr, (Expr *) source, inputs.vars);
}

void
mt_build_fused(MtExpr *expr, List *args, const MtKernel *kernel)
{
	Inputs inputs = {0};
	ListCell *cell;

	foreach (cell, args)
		add_input(&inputs, lfirst(cell));
	mt_expr_compile_args(expr, args);
	expr->fallback = fallback_over_slot(
		expr, (Expr *) replace_input((Node *) expr->source, &inputs), inputs.vars);
	expr->fallback->strict = !kernel->lenient;
	mt_call_use_kernel(expr, kernel);
}

void
mt_build_opaque(MtExpr *expr)
{
	mt_build_over_slot(expr);
	mt_call_use_kernel(expr, NULL);
}

/* Copy a result out of the per-call memory, detoasted. */
static Datum
keep_result(MtArena *arena, const MtType *type, Datum value)
{
	if (type->by_value)
		return value;
	if (type->length == -1)
		value = PointerGetDatum(type->packable ? PG_DETOAST_DATUM_PACKED(value)
											   : PG_DETOAST_DATUM(value));

	Size size = datumGetSize(value, false, type->length);

	return PointerGetDatum(
		memcpy(mt_arena_alloc(arena, size), DatumGetPointer(value), size));
}

static const MtVector *
compute_invariant(MtExpr *expr, MtBatch *batch)
{
	if (!expr->is_prepared)
	{
		ExprContext *econtext = scope_econtext(expr->scope);
		MtArena *arena = expr->scope->scan_arena;
		MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
		bool isnull;
		Datum value = ExecEvalExpr(expr->detail, econtext, &isnull);

		if (!isnull)
			value = keep_result(arena, &expr->type, value);
		MemoryContextSwitchTo(caller);
		ResetExprContext(econtext);
		expr->prepared = mt_vector_constant(arena, &expr->type, value, isnull);
		expr->is_prepared = true;
	}
	return expr->prepared;
}

void
mt_build_invariant(MtExpr *expr)
{
	expr->detail = init_state(expr->scope, expr->source);
	expr->compute = compute_invariant;
	expr->invariant = true;
}

/* Put the argument's value for an entry where PostgreSQL will read it. */
static inline void
bind_argument(const MtCall *call, const MtFallback *fallback, int a, int entry)
{
	const MtVector *arg = call->args[a];
	const MtType *type = &call->expr->args[a]->type;
	NullableDatum value = {0, mt_vector_entry_is_null(arg, entry)};

	if (!value.isnull)
		value.value = arg->rep == MT_REP_DECIMAL || type->oid == FLOAT4OID
						  ? mt_vector_entry_datum(arg, type, entry)
						  : arg->datums[entry];
	if (fallback->fcinfo != NULL)
		fallback->fcinfo->args[a] = value;
	else
	{
		fallback->slot->tts_values[fallback->positions[a]] = value.value;
		fallback->slot->tts_isnull[fallback->positions[a]] = value.isnull;
	}
}

static void
bind_scalars(const MtCall *call)
{
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(call->arena));
	const MtFallback *fallback = call->expr->fallback;
	ExprContext *econtext = call->expr->scope->econtext;

	for (int a = 0; a < call->expr->nargs; a++)
		if (mt_is_scalar(call->args[a]))
			bind_argument(call, fallback, a, 0);
	econtext->ecxt_scantuple = fallback->slot;
	econtext->ecxt_outertuple = fallback->slot;
	econtext->ecxt_innertuple = fallback->slot;
	MemoryContextSwitchTo(caller);
}

/* Runs in the per-tuple memory, once the scalars are bound. */
static pg_attribute_always_inline Datum
evaluate(const MtCall *call, int entry, bool *isnull)
{
	const MtExpr *expr = call->expr;
	const MtFallback *fallback = expr->fallback;
	FunctionCallInfo fcinfo = fallback->fcinfo;
	Datum value;

	CHECK_FOR_INTERRUPTS();
	for (int a = 0; a < expr->nargs; a++)
		if (!mt_is_scalar(call->args[a]))
			bind_argument(call, fallback, a, entry);
	if (fcinfo != NULL)
	{
		fcinfo->isnull = false;
		value = FunctionCallInvoke(fcinfo);
		*isnull = fcinfo->isnull;
	}
	else
		value = ExecEvalExpr(fallback->state, expr->scope->econtext, isnull);
	if (*isnull)
		value = (Datum) 0;
	else if (!expr->type.by_value)
		value = keep_result(call->arena, &expr->type, value);
	if (CurrentMemoryContext->mem_allocated > MAX_GARBAGE ||
		CurrentMemoryContext->firstchild != NULL)
		ResetExprContext(expr->scope->econtext);
	return value;
}

Datum
mt_fallback_entry(const MtCall *call, int entry, bool *isnull)
{
	return evaluate(call, entry, isnull);
}

/* The entries that need no call: unused ones, and null ones of a strict function. */
static bool *
skipped_entries(const MtCall *call, int nrows, const uint64 *among)
{
	const MtVector *layout = &call->layout;
	bool some_unused = layout->shape == MT_DICTIONARY && !layout->all_entries_used;
	int n = call->n;
	uint8 *restrict skipped = memset(mt_arena_alloc(call->arena, n), some_unused, n);

	if (some_unused)
		for (int row = 0; row < nrows; row++)
			skipped[layout->codes[row]] = false;
	if (call->nulls != NULL && call->expr->fallback->strict)
		for (int i = 0; i < n; i++)
			skipped[i] |= call->nulls[i];
	for (int i = 0; among != NULL && i < n; i++)
		skipped[i] |= !mt_bits_test(among, i);
	return (bool *) skipped;
}

const MtVector *
mt_fallback_compute(const MtCall *call, int nrows, const uint64 *among)
{
	const MtExpr *expr = call->expr;
	MtFallback *fallback = expr->fallback;
	ExprContext *econtext = scope_econtext(expr->scope);
	Datum *values = mt_arena_array0(call->arena, Datum, call->n);
	bool *nulls = skipped_entries(call, nrows, among);

	for (int a = 0; expr->kernel != NULL && expr->kernel->unpacked && a < expr->nargs;
		 a++)
		if (expr->args[a]->type.rep == MT_REP_DECIMAL)
			call->args[a] = mt_wide_pack(call->arena, call->args[a]);
	fallback->ncomputed += call->n;
	if (fallback->memo == NULL && !expr->is_volatile &&
		fallback->ncomputed > ENTRIES_BEFORE_MEMO)
		fallback->memo = mt_memo_create(expr->scope->scan_arena);
	bind_scalars(call);

	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);

	if (fallback->memo != NULL && mt_memo_pays(fallback->memo))
		mt_memo_compute(fallback->memo, call, values, nulls);
	else
		for (int i = 0; i < call->n; i++)
			if (!nulls[i])
				values[i] = evaluate(call, i, &nulls[i]);
	MemoryContextSwitchTo(caller);
	ResetExprContext(econtext);
	return mt_vector_from_datums(call->arena, &expr->type, values, nulls, call->n);
}
