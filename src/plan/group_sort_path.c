/*
 * group_sort_path.c
 *		Put a sort by groups under PostgreSQL's windows and sorted aggregates.
 *
 * Each group comes whole from one process, so those nodes can run in parallel.
 */
#include "compat.h"

#include <math.h>

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"

#include "plan/path.h"

/* PostgreSQL's sort does as well on fewer. */
#define MIN_INPUT_ROWS 2000

static Plan *
plan_group_sort(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
				List *clauses, List *children)
{
	/* Aggregates that were promised sorted input must sort it themselves. */
	if (rel->reloptkind != RELOPT_UPPER_REL)
		mt_forget_presorted_aggregates(root);
	return mt_plan_pass_through(root, path, &mt_group_sort_methods, tlist, children,
								NIL);
}

static Path *
sort_by_groups(PlannerInfo *root, const RelOptInfo *input_rel, List *group_clauses,
			   List *order_clauses, bool partial)
{
	static const CustomPathMethods methods = {"MergeTreeGroupSort", plan_group_sort};
	Path *input = mt_cheapest_input(
		root, partial ? input_rel->partial_pathlist : input_rel->pathlist, partial);
	List *equalities = NIL;
	ListCell *cell;

	if (input == NULL || input->rows < MIN_INPUT_ROWS ||
		!mt_path_makes_batches(input) || (partial && group_clauses == NIL) ||
		root->parse->hasTargetSRFs || !enable_sort ||
		contain_volatile_functions((Node *) input->pathtarget->exprs))
		return NULL;
	foreach (cell, group_clauses)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (!clause->hashable || !OidIsValid(clause->sortop) ||
			!mt_equality_supported(clause->eqop, exprCollation(key)))
			return NULL;
		equalities = lappend_oid(equalities, clause->eqop);
	}

	List *clauses = list_concat_copy(group_clauses, order_clauses);
	List *settings = clauses != NIL ? mt_describe_order(root, input, clauses) : NIL;

	if (settings == NIL)
		return NULL;

	CustomPath *path =
		mt_path_create(input->parent, input->pathtarget, &methods, list_make1(input));
	double row_time = 20 + input->pathtarget->width +
					  (order_clauses != NIL ? 3 * log2(input->rows) : 0);
	Cost cost = mt_batch_cost(root, input) + MT_NANOSECONDS(input->rows * row_time);

	path->custom_private = lappend(settings, equalities);
	path->path.parallel_aware = partial;
	path->path.rows = input->rows;
	mt_path_set_costs(path, cost, cost);
	return &path->path;
}

/* As for aggregates, the Gather needs a path that add_partial_path() cannot free. */
static void
offer(PlannerInfo *root, RelOptInfo *rel, Path *path, Size size, double rows)
{
	if (path->parallel_workers == 0)
	{
		add_path(rel, path);
		return;
	}
	path->rows = clamp_row_est(rows * mt_parallel_share(path->parallel_workers));
	add_path(rel, mt_path_gather(root, memcpy(palloc(size), path, size), rows));
	add_partial_path(rel, path);
}

void
mt_add_sorted_grouping_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *rel,
							 const GroupPathExtraData *extra)
{
	List *clauses = mt_group_clauses(root);
	AggClauseCosts costs = {0};

	if (root->parse->groupingSets != NIL || !root->parse->hasAggs ||
		rel->pathlist == NIL)
		return;

	double groups = ((const Path *) linitial(rel->pathlist))->rows;

	get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
	for (int partial = 0; partial <= rel->consider_parallel; partial++)
	{
		Path *sorted = sort_by_groups(root, input, clauses, NIL, partial);

		if (sorted != NULL)
			offer(root, rel,
				  (Path *) create_agg_path(
					  root, rel, sorted, rel->reltarget, AGG_SORTED, AGGSPLIT_SIMPLE,
					  clauses, (List *) extra->havingQual, &costs,
					  groups * mt_parallel_share(sorted->parallel_workers)),
				  sizeof(AggPath), groups);
	}
}

/*
 * The lowest of a stack of windows that all have one PARTITION BY and need no
 * sort between them; NULL if they do not.  It has the longest ORDER BY.
 */
static const WindowAggPath *
lowest_window(const Path *path)
{
	if (!IsA(path, WindowAggPath))
		return NULL;

	const WindowAggPath *window = (const WindowAggPath *) path;
	const Path *below = window->subpath;

	if (IsA(below, SortPath) || IsA(below, IncrementalSortPath))
		return IsA(((const SortPath *) below)->subpath, WindowAggPath) ? NULL : window;
	if (!IsA(below, WindowAggPath))
		return window;

	const WindowAggPath *lowest = lowest_window(below);
	List *order = window->winclause->orderClause;

	return lowest != NULL &&
				   equal(lowest->winclause->partitionClause,
						 window->winclause->partitionClause) &&
				   equal(list_truncate(list_copy(lowest->winclause->orderClause),
									   list_length(order)),
						 order)
			   ? lowest
			   : NULL;
}

/* A copy of a stack of windows, over another input. */
static Path *
restack(const WindowAggPath *model, Path *input)
{
	WindowAggPath *window = makeNode(WindowAggPath);
	Cost row_cost =
		(model->path.total_cost - model->subpath->total_cost) / model->subpath->rows;

	if (IsA(model->subpath, WindowAggPath))
		input = restack((const WindowAggPath *) model->subpath, input);
	*window = *model;
	window->subpath = input;
	window->path.pathkeys = NIL;
	window->path.rows = input->rows;

	/* Run whole by each process, it might order ties differently in each. */
	window->path.parallel_safe = input->parallel_workers > 0;
	window->path.parallel_workers = input->parallel_workers;
	window->path.startup_cost = input->startup_cost;
	window->path.total_cost = input->total_cost + input->rows * row_cost;
	return &window->path;
}

/* PostgreSQL never lets a worker compute a window, as it cannot split its input. */
static Node *
without_windows(Node *node, void *context)
{
	if (node != NULL && IsA(node, WindowFunc))
	{
		const WindowFunc *function = (const WindowFunc *) node;

		return (Node *) makeFuncExpr(
			function->winfnoid, function->wintype,
			lappend(list_copy(function->args), function->aggfilter), InvalidOid,
			InvalidOid, COERCE_EXPLICIT_CALL);
	}
	return node != NULL ? expression_tree_mutator(node, without_windows, context)
						: NULL;
}

void
mt_add_sorted_window_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *rel)
{
	const WindowAggPath *lowest =
		rel->pathlist != NIL ? lowest_window(linitial(rel->pathlist)) : NULL;

	if (lowest == NULL)
		return;

	/* add_path() may free the top one. */
	WindowAggPath model = *(const WindowAggPath *) linitial(rel->pathlist);
	const WindowClause *clause = lowest->winclause;

	rel->consider_parallel =
		input->consider_parallel &&
		is_parallel_safe(root, (Node *) root->parse->windowClause) &&
		is_parallel_safe(root,
						 without_windows((Node *) model.path.pathtarget->exprs, NULL));

	for (int partial = 0; partial <= rel->consider_parallel; partial++)
	{
		Path *sorted = sort_by_groups(root, input, clause->partitionClause,
									  clause->orderClause, partial);

		if (sorted != NULL)
			offer(root, rel, restack(&model, sorted), sizeof(WindowAggPath),
				  model.path.rows);
	}
}
