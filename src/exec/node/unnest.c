/*
 * unnest.c
 *		Batches from a node that only pairs each row with the elements of its array.
 *
 * That is a ProjectSet with one unnest(), or a nested loop over a scan of one.  Its
 * expressions are restated over the outer columns, followed by the element.
 */
#include "compat.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exec/exec.h"
#include "exec/node/project.h"
#include "exec/node/tuples.h"

#define SLICE_ROWS 4096

typedef struct UnnestedBatch
{
	MtBatch batch;
	MtBatch *outer;
	MtRow outer_rows[SLICE_ROWS];
	Datum values[SLICE_ROWS];
	bool nulls[SLICE_ROWS];
} UnnestedBatch;

typedef struct UnnestSource
{
	MtSource source;
	MtSource *input;
	MtExprScope *scope;
	MtExpr *array;
	MtType type; /* of an element */
	MtArena *arena;

	MtBatch *outer; /* NULL before the first */
	const MtVector *arrays;
	int row;				/* whose elements are being given */
	ArrayIterator elements; /* NULL if there are none */
	UnnestedBatch current;
} UnnestSource;

typedef struct Rewriting
{
	const Plan *top;
	const Plan *level; /* whose expression it is */
	Var *element;
} Rewriting;

static const MtVector *
load_outer(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const UnnestedBatch *unnested = (const UnnestedBatch *) batch;

	return mt_vector_gather(
		batch->arena, mt_batch_column(unnested->outer, column),
		mt_rows_compose(batch->arena, unnested->outer_rows, rows, nrows), nrows);
}

static void
open_array(UnnestSource *self)
{
	int entry = mt_vector_entry(self->arrays, ++self->row);
	ArrayMetaState form = {InvalidOid, self->type.length, self->type.by_value,
						   self->type.align};

	self->elements = NULL;
	if (mt_vector_entry_is_null(self->arrays, entry))
		return;

	ArrayType *array = DatumGetArrayTypeP(self->arrays->datums[entry]);

	form.element_type = ARR_ELEMTYPE(array);
	self->elements = array_create_iterator(array, 0, &form);
}

static int
take_elements(UnnestSource *self, UnnestedBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(self->outer->arena));
	int n = 0;

	while (n < SLICE_ROWS)
	{
		if (self->elements != NULL &&
			array_iterate(self->elements, &batch->values[n], &batch->nulls[n]))
			batch->outer_rows[n++] = (MtRow) self->row;
		else if (self->row + 1 < self->outer->nrows)
			open_array(self);
		else
			break;
	}
	MemoryContextSwitchTo(caller);
	return n;
}

static MtBatch *
unnest_next(MtSource *source)
{
	UnnestSource *self = (UnnestSource *) source;
	UnnestedBatch *unnested = &self->current;
	int nrows;

	mt_arena_reset(self->arena);
	while (self->outer == NULL || (nrows = take_elements(self, unnested)) == 0)
	{
		if ((self->outer = mt_source_next(self->input)) == NULL)
			return NULL;
		mt_expr_scope_next_batch(self->scope);
		self->arrays = mt_expr_eval(self->array, self->outer);
		self->row = -1;
		self->elements = NULL;
	}
	mt_batch_init(&unnested->batch, self->arena, self->outer->ncolumns + 1, nrows,
				  load_outer);
	unnested->outer = self->outer;
	unnested->batch.columns[self->outer->ncolumns] = mt_vector_from_datums(
		self->arena, &self->type, unnested->values, unnested->nulls, nrows);
	return &unnested->batch;
}

static void
unnest_reset(MtSource *source)
{
	UnnestSource *self = (UnnestSource *) source;

	self->outer = NULL;
	mt_expr_scope_rescan(self->scope);
	mt_source_reset(self->input);
}

static bool
is_unnest(const Node *node)
{
	return IsA(node, FuncExpr) &&
		   ((const FuncExpr *) node)->funcid == F_UNNEST_ANYARRAY;
}

static Node *
rewrite(Node *node, Rewriting *rewriting)
{
	const Plan *level = rewriting->level;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (is_unnest(node) || (IsA(node, Var) && IsA(level, FunctionScan)))
		return (Node *) rewriting->element;
	if (IsA(node, Param) && ((const Param *) node)->paramkind == PARAM_EXEC &&
		IsA(rewriting->top, NestLoop))
		foreach (cell, ((const NestLoop *) rewriting->top)->nestParams)
			if (lfirst_node(NestLoopParam, cell)->paramno ==
				((const Param *) node)->paramid)
				return (Node *) lfirst_node(NestLoopParam, cell)->paramval;
	if (!IsA(node, Var) ||
		(level == rewriting->top && ((const Var *) node)->varno == OUTER_VAR))
		return expression_tree_mutator(node, rewrite, rewriting);

	Rewriting below = {rewriting->top,
					   level == rewriting->top ? innerPlan(level) : outerPlan(level),
					   rewriting->element};

	return rewrite((Node *) list_nth_node(TargetEntry, below.level->targetlist,
										  ((const Var *) node)->varattno - 1)
					   ->expr,
				   &below);
}

/* The node's one set-returning call, if that is unnest(); and its scan, if it has one.
 */
static FuncExpr *
find_call(const Plan *plan, const Plan **scan)
{
	Node *call = NULL;
	ListCell *cell;

	if (IsA(plan, ProjectSet))
	{
		foreach (cell, plan->targetlist)
		{
			Node *expr = (Node *) lfirst_node(TargetEntry, cell)->expr;

			if (!expression_returns_set(expr))
				continue;
			if (call != NULL)
				return NULL;
			call = expr;
		}
		return call != NULL && is_unnest(call) ? (FuncExpr *) call : NULL;
	}
	if (!IsA(plan, NestLoop) || ((const Join *) plan)->jointype != JOIN_INNER ||
		((const Join *) plan)->inner_unique)
		return NULL;
	*scan =
		IsA(innerPlan(plan), Memoize) ? outerPlan(innerPlan(plan)) : innerPlan(plan);

	const FunctionScan *functions = (const FunctionScan *) *scan;

	if (!IsA(functions, FunctionScan) || functions->funcordinality ||
		(*scan)->initPlan != NIL || list_length(functions->functions) != 1)
		return NULL;
	call = linitial_node(RangeTblFunction, functions->functions)->funcexpr;
	return is_unnest(call) && !type_is_rowtype(exprType(call)) ? (FuncExpr *) call
															   : NULL;
}

MtSource *
mt_unnest_source_create(PlanState *state)
{
	static const MtSourceMethods methods = {unnest_next, unnest_reset};
	const Plan *plan = state->plan;
	const Plan *scan = NULL;
	FuncExpr *call = find_call(plan, &scan);

	if (call == NULL)
		return NULL;

	List *quals = scan != NULL
					  ? list_concat_copy(((const Join *) plan)->joinqual, plan->qual)
					  : NIL;
	Node *all = (Node *) list_make5(call, quals, plan->targetlist,
									scan != NULL ? scan->qual : NIL,
									scan != NULL ? scan->targetlist : NIL);

	if (contain_subplans(all) || !mt_runs_on_batches(all))
		return NULL;

	Var *element =
		makeVar(OUTER_VAR, (AttrNumber) (list_length(outerPlan(plan)->targetlist) + 1),
				call->funcresulttype, -1, call->funccollid, 0);
	Rewriting top = {plan, plan, element};
	Rewriting inner = {plan, scan != NULL ? scan : plan, element};
	UnnestSource *self = palloc0(sizeof(UnnestSource));

	self->source.methods = &methods;
	self->input = mt_source_create(outerPlanState(state));
	self->scope = mt_expr_scope_create(state);
	self->array =
		mt_expr_compile(self->scope, (Expr *) rewrite(linitial(call->args), &inner));
	self->type = mt_type_of(call->funcresulttype);
	self->arena = mt_arena_create();
	if (scan != NULL)
		quals = list_concat((List *) rewrite((Node *) scan->qual, &inner),
							(List *) rewrite((Node *) quals, &top));
	return mt_project_source_create(
		mt_filter_source_create(&self->source, state, quals), state,
		(List *) rewrite((Node *) plan->targetlist, &top));
}
