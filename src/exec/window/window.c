/*
 * window.c
 *		Batches from a stack of WindowAgg nodes, without running them.
 *
 * The top node's target list is rewritten over the sort's columns, followed by one
 * for each window function.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/fmgroids.h"

#include "exec/aggregate/results.h"
#include "exec/node/tuples.h"
#include "exec/window/window.h"

#define SLICE_ROWS 2048

typedef struct WindowSource
{
	MtSource source;
	MtSource raw; /* the sort's columns and the functions' */
	MtSource *projected;
	MtSource *tuples;
	bool handed_over;

	PlanState *top;
	MtNode *sort;
	int nsorted; /* columns */
	List *functions;
	MtExprScope *scope;
	MtArena *arena;
	MtArena *results_arena;
	MtSortedRows rows;
	int next;
} WindowSource;

typedef struct WindowBatch
{
	MtBatch batch;
	const WindowSource *windows;
	MtBatch *sorted;
	int first;
} WindowBatch;

typedef struct Rewriting
{
	WindowSource *windows;
	const PlanState *level; /* whose expression it is */
	bool *failed;
} Rewriting;

static Node *rewrite(Node *node, Rewriting *rewriting);

/* Returns the function's column. */
static Node *
add_function(Rewriting *rewriting, MtWindowKind kind, Expr *argument, Oid type,
			 Oid collation)
{
	WindowSource *self = rewriting->windows;
	MtWindowFunction *function = palloc0(sizeof(MtWindowFunction));

	function->kind = kind;
	function->window = (const WindowAgg *) rewriting->level->plan;
	function->result_rep = mt_type_of(type).rep;
	*rewriting->failed |=
		kind >= MT_WINDOW_FIRST && !mt_window_frame_supported(function->window);
	if (argument != NULL && !*rewriting->failed)
	{
		MtType argument_type = mt_type_of(exprType((Node *) argument));
		int nfunctions = list_length(self->functions);

		*rewriting->failed |= kind >= MT_WINDOW_MIN && !argument_type.int_order &&
							  argument_type.rep != MT_REP_DECIMAL;
		function->argument = mt_expr_compile(
			self->scope, (Expr *) rewrite((Node *) argument, rewriting));
		mt_store_init(&function->values, &argument_type);

		/* Arguments see only the sort's columns, not a lower window's results. */
		*rewriting->failed |= list_length(self->functions) > nfunctions;
	}
	self->functions = lappend(self->functions, function);
	return (Node *) makeVar(OUTER_VAR,
							(AttrNumber) (self->nsorted + list_length(self->functions)),
							type, -1, collation, 0);
}

static Node *
call(Oid function, Oid type, List *arguments)
{
	return (Node *) makeFuncExpr(function, type, arguments, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Node *
add_average(Rewriting *rewriting, Expr *argument)
{
	Node *sum =
		add_function(rewriting, MT_WINDOW_SUM, argument, NUMERICOID, InvalidOid);
	Node *count =
		add_function(rewriting, MT_WINDOW_COUNT, argument, INT8OID, InvalidOid);

	return call(F_NUMERIC_DIV, NUMERICOID,
				list_make2(sum, call(F_NUMERIC_INT8, NUMERICOID, list_make1(count))));
}

static Node *
add_shift(Rewriting *rewriting, const WindowFunc *func, int direction)
{
	int nargs = list_length(func->args);
	const Const *offset = nargs > 1 ? lsecond(func->args) : NULL;
	const Const *fallback = nargs > 2 ? lthird(func->args) : NULL;

	*rewriting->failed |=
		(offset != NULL && (!IsA(offset, Const) || offset->constisnull)) ||
		(fallback != NULL && !IsA(fallback, Const));

	Node *column = add_function(rewriting, MT_WINDOW_SHIFT, linitial(func->args),
								func->wintype, func->wincollid);
	MtWindowFunction *function = llast(rewriting->windows->functions);

	if (!*rewriting->failed)
		function->shift = (int64) direction *
						  (offset != NULL ? DatumGetInt32(offset->constvalue) : 1);
	function->fallback = fallback;
	return column;
}

/* The kind of a function that is one of ours as it stands, or -1. */
static int
kind_of(Oid function)
{
	switch (function)
	{
		case F_ROW_NUMBER:
			return MT_WINDOW_ROW_NUMBER;
		case F_RANK_:
			return MT_WINDOW_RANK;
		case F_DENSE_RANK_:
			return MT_WINDOW_DENSE_RANK;
		case F_FIRST_VALUE:
			return MT_WINDOW_FIRST;
		case F_LAST_VALUE:
			return MT_WINDOW_LAST;
		case F_COUNT_:
		case F_COUNT_ANY:
			return MT_WINDOW_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_SUM_FLOAT8:
			return MT_WINDOW_SUM;
		default:
			return mt_aggregate_is_extreme(function, MT_LEAST)		? MT_WINDOW_MIN
				   : mt_aggregate_is_extreme(function, MT_GREATEST) ? MT_WINDOW_MAX
																	: -1;
	}
}

static Node *
rewrite_function(const WindowFunc *func, Rewriting *rewriting)
{
	Expr *argument = func->args != NIL ? linitial(func->args) : NULL;
	Oid function = func->winfnoid;
	int kind = kind_of(function);

	/* Only an aggregate is sure to evaluate its argument for every row. */
	*rewriting->failed |= func->aggfilter != NULL ||
						  (!func->winagg && contain_leaked_vars((Node *) argument));
	if (function == F_LAG_ANYELEMENT || function == F_LAG_ANYELEMENT_INT4 ||
		function == F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE)
		return add_shift(rewriting, func, -1);
	if (function == F_LEAD_ANYELEMENT || function == F_LEAD_ANYELEMENT_INT4 ||
		function == F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE)
		return add_shift(rewriting, func, 1);
	if (function == F_AVG_INT2 || function == F_AVG_INT4 || function == F_AVG_INT8 ||
		function == F_AVG_NUMERIC)
		return add_average(rewriting, argument);
	*rewriting->failed |= kind < 0;
	return add_function(rewriting, Max(kind, 0), argument, func->wintype,
						func->wincollid);
}

static Node *
rewrite(Node *node, Rewriting *rewriting)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, WindowFunc))
		return rewrite_function((const WindowFunc *) node, rewriting);
	if (!IsA(node, Var) || mt_is_node(rewriting->level))
		return expression_tree_mutator(node, rewrite, rewriting);

	Rewriting below = {rewriting->windows, outerPlanState(rewriting->level),
					   rewriting->failed};
	const TargetEntry *entry =
		list_nth(below.level->plan->targetlist, ((const Var *) node)->varattno - 1);

	return rewrite((Node *) entry->expr, &below);
}

static bool
compute_functions(WindowSource *self)
{
	ListCell *cell;

	mt_arena_reset(self->results_arena);
	foreach (cell, self->functions)
		mt_store_reset(&((MtWindowFunction *) lfirst(cell))->values);
	for (int first = 0; first < self->rows.nrows; first += SLICE_ROWS)
	{
		MtBatch *batch = mt_sorted_slice(&self->rows, self->arena, first,
										 Min(self->rows.nrows - first, SLICE_ROWS));

		CHECK_FOR_INTERRUPTS();
		mt_expr_scope_next_batch(self->scope);
		foreach (cell, self->functions)
		{
			MtWindowFunction *function = lfirst(cell);

			if (function->argument != NULL)
				mt_store_append(&function->values, self->arena,
								mt_expr_eval(function->argument, batch), batch->nrows);
		}
		mt_arena_reset(self->arena);
	}
	foreach (cell, self->functions)
		if (!mt_window_compute(lfirst(cell), &self->rows, self->results_arena))
			return false;
	return true;
}

static const MtVector *
load_window_column(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const WindowBatch *slice = (const WindowBatch *) batch;
	const WindowSource *self = slice->windows;

	if (column < self->nsorted)
		return mt_batch_column_rows(slice->sorted, column, rows, nrows);
	if (rows != NULL)
		return mt_vector_gather(batch->arena, mt_batch_column(batch, column), rows,
								nrows);

	const MtWindowFunction *function =
		list_nth(self->functions, column - self->nsorted);

	if (function->computed == NULL)
		return mt_store_gather(&function->values, batch->arena,
							   function->rows + slice->first, nrows, true);

	MtVector *vector = mt_vector_copy(batch->arena, function->computed);

	vector->nentries = nrows;
	vector->ints += slice->first;
	if (vector->nulls != NULL)
		vector->nulls += slice->first;
	return vector;
}

static MtBatch *
raw_next(MtSource *source)
{
	WindowSource *self =
		(WindowSource *) ((char *) source - offsetof(WindowSource, raw));

	mt_arena_reset(self->arena);
	if (self->next == self->rows.nrows)
	{
		for (PlanState *level = self->top; level != NULL; level = outerPlanState(level))
			if (level->chgParam != NULL)
				ExecReScan(level);
		if (!mt_group_sort_peek(self->sort, &self->rows) || !compute_functions(self))
			return NULL;
		mt_group_sort_skip(self->sort);
		self->next = 0;
	}

	WindowBatch *slice = mt_arena_alloc(self->arena, sizeof(WindowBatch));
	int nrows = Min(self->rows.nrows - self->next, SLICE_ROWS);

	mt_batch_init(&slice->batch, self->arena,
				  self->nsorted + list_length(self->functions), nrows,
				  load_window_column);
	slice->windows = self;
	slice->sorted = mt_sorted_slice(&self->rows, self->arena, self->next, nrows);
	slice->first = self->next;
	self->next += nrows;
	return &slice->batch;
}

static MtBatch *
window_next(MtSource *source)
{
	WindowSource *self = (WindowSource *) source;
	MtBatch *batch = self->handed_over ? NULL : mt_source_next(self->projected);

	self->handed_over = batch == NULL;
	return batch != NULL ? batch : mt_source_next(self->tuples);
}

static void
window_reset(MtSource *source)
{
	WindowSource *self = (WindowSource *) source;

	self->handed_over = false;
	self->next = self->rows.nrows = 0;
	mt_expr_scope_rescan(self->scope);
	mt_source_reset(self->projected);
	mt_source_reset(self->tuples);
}

/* Whether a window's keys are the sort's, from that position on. */
static bool
are_sort_keys(const Plan *window, const AttrNumber *keys, int nkeys, List *sort_columns,
			  int first)
{
	for (int k = 0; k < nkeys; k++)
	{
		AttrNumber column = keys[k];

		for (const Plan *below = outerPlan(window); below != NULL;
			 below = outerPlan(below))
		{
			const Expr *expr =
				list_nth_node(TargetEntry, below->targetlist, column - 1)->expr;

			if (!IsA(expr, Var))
				return false;
			column = ((const Var *) expr)->varattno;
		}
		if (first + k >= list_length(sort_columns) ||
			list_nth_int(sort_columns, first + k) != column - 1)
			return false;
	}
	return true;
}

/* A window of an outer query may lie right on top of those that the sort is for. */
static bool
is_sorted_for(const MtNode *sort, const WindowAgg *window)
{
	List *columns = mt_node_setting(sort, MT_TOP_COLUMNS);
	int nkeys = list_length(mt_node_setting(sort, MT_GROUP_SORT_EQUALITIES));

	return window->partNumCols == nkeys &&
		   are_sort_keys(&window->plan, window->partColIdx, nkeys, columns, 0) &&
		   are_sort_keys(&window->plan, window->ordColIdx, window->ordNumCols, columns,
						 nkeys);
}

MtSource *
mt_window_source_create(PlanState *plan)
{
	static const MtSourceMethods methods = {window_next, window_reset};
	static const MtSourceMethods raw_methods = {raw_next};
	PlanState *below = plan;

	for (; IsA(below, WindowAggState); below = outerPlanState(below))
		if (below->plan->qual != NIL ||
			((const WindowAgg *) below->plan)->runCondition != NIL ||
			contain_subplans((Node *) below->plan->targetlist) ||
			!mt_runs_on_batches((Node *) below->plan->targetlist))
			return NULL;
	if (below == plan || !mt_is_node(below) ||
		mt_node_plan((MtNode *) below)->methods != &mt_group_sort_methods)
		return NULL;
	for (const PlanState *level = plan; level != below; level = outerPlanState(level))
		if (!is_sorted_for((MtNode *) below, (const WindowAgg *) level->plan))
			return NULL;

	WindowSource *self = palloc0(sizeof(WindowSource));
	bool failed = false;

	self->source.methods = &methods;
	self->raw.methods = &raw_methods;
	self->top = plan;
	self->sort = (MtNode *) below;
	self->nsorted = list_length(mt_node_plan(self->sort)->custom_scan_tlist);
	self->scope = mt_expr_scope_create(plan);

	List *targets = (List *) rewrite((Node *) plan->plan->targetlist,
									 &(Rewriting){self, plan, &failed});

	if (failed)
		return NULL;
	self->arena = mt_arena_create();
	self->results_arena = mt_arena_create();
	self->projected = mt_project_source_create(&self->raw, plan, targets);
	self->tuples = mt_tuple_source_create(plan);
	return &self->source;
}
