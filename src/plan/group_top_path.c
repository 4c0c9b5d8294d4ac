/*
 * group_top_path.c
 *		Put a filter under the sort of DISTINCT ON, or of a window of which only
 *		the first rows are wanted.
 */
#include "compat.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "plan/path.h"

/* Every group has room for this many rows at most. */
#define MAX_ROWS_PER_GROUP 100

/* With fewer rows to sort, no filter is worth planning. */
#define MIN_INPUT_ROWS 200

typedef struct GroupTop
{
	PlannerInfo *root;
	List *group_clauses;
	List *order_clauses;
	int wanted;
	bool keeps_ties;
} GroupTop;

static Plan *
plan_group_top(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			   List *clauses, List *children)
{
	return mt_plan_pass_through(root, path, &mt_group_top_methods, tlist, children,
								NIL);
}

/* The settings, or NIL if the operator cannot group or order the input so. */
static List *
describe(const GroupTop *top, const Path *input)
{
	List *settings = mt_describe_order(top->root, input, top->order_clauses);
	List *exprs = list_copy(input->pathtarget->exprs);
	List *columns = NIL;
	List *operators = NIL;
	ListCell *cell;

	foreach (cell, top->group_clauses)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *key = get_sortgroupclause_expr(clause, top->root->processed_tlist);

		if (!clause->hashable ||
			!mt_equality_supported(clause->eqop, exprCollation(key)))
			return NIL;
		columns = lappend_int(columns, mt_list_position(&exprs, (Expr *) key));
		operators = lappend_oid(operators, clause->eqop);
	}
	if (settings == NIL || list_length(exprs) > list_length(input->pathtarget->exprs))
		return NIL;
	return list_concat(settings,
					   list_make4(columns, operators, makeInteger(top->wanted),
								  makeBoolean(top->keeps_ties)));
}

/* The rows that are left of an input, or NULL. */
static Path *
filter_input(const GroupTop *top, const RelOptInfo *input_rel, bool partial)
{
	static const CustomPathMethods methods = {"MergeTreeGroupTop", plan_group_top};
	PlannerInfo *root = top->root;
	Path *input = mt_cheapest_input(
		root, partial ? input_rel->partial_pathlist : input_rel->pathlist, partial);

	if (input == NULL || input->rows < MIN_INPUT_ROWS ||
		!mt_path_makes_batches(input) || root->parse->hasTargetSRFs ||
		contain_volatile_functions((Node *) input->pathtarget->exprs))
		return NULL;

	CustomPath *filter =
		mt_path_create(input->parent, input->pathtarget, &methods, list_make1(input));
	Path *path = &filter->path;

	filter->custom_private = describe(top, input);
	if (filter->custom_private == NIL)
		return NULL;

	double groups = estimate_num_groups(
		root, get_sortgrouplist_exprs(top->group_clauses, root->processed_tlist),
		input->rows, NULL, NULL);
	double row_time = 10 + Min(groups / 10000, 20) + 0.5 * input->pathtarget->width;
	Cost cost =
		mt_batch_cost(root, input) + MT_NANOSECONDS(5000 + input->rows * row_time);

	/* Wrong guesses at the groups cost far less with the filter than without. */
	path->rows = clamp_row_est(Min(groups * top->wanted, input->rows / 2));
	mt_path_set_costs(filter, cost, cost);
	return path;
}

void
mt_add_distinct_on_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *rel)
{
	const Query *query = root->parse;
	GroupTop top = {.root = root, .group_clauses = query->distinctClause, .wanted = 1};
	ListCell *cell;

	if (root->distinct_pathkeys == NIL || rel->pathlist == NIL)
		return;
	foreach (cell, query->sortClause)
		if (get_sortgroupref_clause_noerr(
				lfirst_node(SortGroupClause, cell)->tleSortGroupRef,
				query->distinctClause) == NULL)
			top.order_clauses = lappend(top.order_clauses, lfirst(cell));

	bool by_order =
		list_length(root->sort_pathkeys) > list_length(root->distinct_pathkeys);
	List *pathkeys = by_order ? root->sort_pathkeys : root->distinct_pathkeys;
	double rows = ((const Path *) linitial(rel->pathlist))->rows;

	for (int partial = 0; partial <= 1; partial++)
	{
		Path *path = filter_input(&top, input, partial);
		List *order = path != NULL ? mt_describe_order(root, path,
													   by_order ? query->sortClause
																: query->distinctClause)
								   : NIL;

		if (order == NIL)
			continue;
		path = mt_path_sort(root, path, order,
							path->rows * (path->parallel_workers + 1), pathkeys);
		add_path(rel, (Path *) create_upper_unique_path(
						  root, rel, path, list_length(root->distinct_pathkeys), rows));
	}
}

/* Whether the rows after one in its partition could change a function's result for it.
 */
static bool
looks_ahead(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, looks_ahead, context);

	Oid function = ((const WindowFunc *) node)->winfnoid;

	return function != F_ROW_NUMBER && function != F_RANK_ && function != F_DENSE_RANK_;
}

/* Learn from a condition such as row_number() <= 3, after which a partition is skipped.
 */
static void
apply_run_condition(GroupTop *top, const OpExpr *condition)
{
	bool commuted = IsA(linitial(condition->args), Const);
	const WindowFunc *function = list_nth(condition->args, commuted);
	const Const *limit = list_nth(condition->args, !commuted);
	int strategy = get_op_opfamily_strategy(commuted ? get_commutator(condition->opno)
													 : condition->opno,
											INTEGER_BTREE_FAM_OID);

	if (!IsA(function, WindowFunc) || function->winfnoid == F_DENSE_RANK_ ||
		!IsA(limit, Const) || limit->constisnull ||
		(strategy != BTLessStrategyNumber && strategy != BTLessEqualStrategyNumber))
		return;

	int64 value = limit->consttype == INT8OID ? DatumGetInt64(limit->constvalue)
											  : DatumGetInt32(limit->constvalue);

	if (value < 1 || value > MAX_ROWS_PER_GROUP || top->wanted != 0)
		return;
	top->wanted = (int) value - (strategy == BTLessStrategyNumber);
	top->keeps_ties = function->winfnoid == F_RANK_;
}

bool
mt_add_window_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *rel)
{
	if (list_length(root->parse->windowClause) != 1 || rel->pathlist == NIL ||
		!IsA(linitial(rel->pathlist), WindowAggPath) ||
		looks_ahead((Node *) root->processed_tlist, NULL))
		return false;

	const WindowAggPath *model = linitial(rel->pathlist);
	GroupTop top = {.root = root,
					.group_clauses = model->winclause->partitionClause,
					.order_clauses = model->winclause->orderClause};
	ListCell *cell;

	foreach (cell, mt_run_condition(model))
		apply_run_condition(&top, lfirst_node(OpExpr, cell));
	return top.wanted > 0 && root->window_pathkeys != NIL &&
		   mt_add_windows_over(root, input, rel,
							   (Path *[]){filter_input(&top, input, false),
										  filter_input(&top, input, true)});
}
