/*
 * join_path.c
 *		Hash join paths: the outer relation probes, the inner one is built.
 */
#include "compat.h"

#include <math.h>

#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "exec/table/equality.h"
#include "exec/table/packing.h"
#include "plan/path.h"

/* In bytes. */
#define BUILD_ROW_OVERHEAD 24

/* A hash table of more keys is beyond every cache. */
#define CACHED_KEYS 1000000

/* Of a join's outer rows, at least this share is taken to pass a test for absence. */
#define MIN_UNMATCHED_SHARE 0.05

/* What a join's clauses are for.  It is a path's custom_private. */
typedef enum JoinField
{
	FIELD_KIND,
	FIELD_HASH_CLAUSES, /* OpExprs, with the probe side on the left */
	FIELD_JOIN_QUALS,	/* RestrictInfos that decide whether rows match */
	FIELD_FILTERS,		/* RestrictInfos for the rows of an outer join */
	FIELD_BOUNDS		/* see mt_join_bounds() */
} JoinField;

typedef struct ScanColumns
{
	PlannerInfo *root;
	const Path *probe;
	const Path *build;
	List *exprs;   /* as custom_scan_tlist has them */
	List *bare;	   /* the same, before outer joins null them */
	List *sources; /* see MT_JOIN_COLUMNS */
	bool has_missing;
	bool has_other_forms;
} ScanColumns;

static int
position_in_child(PlannerInfo *root, const Path *child, const Node *bare)
{
	ListCell *cell;

	foreach (cell, child->pathtarget->exprs)
		if (equal(mt_without_nulling(root, lfirst(cell)), bare))
			return foreach_current_index(cell);
	return -1;
}

/*
 * Replace each Var by the form it has in the scan tuple, adding it if it is new.
 * One may be marked as nulled above the join and not in its clauses.
 */
static Node *
use_scan_columns(Node *node, ScanColumns *columns)
{
	if (node == NULL)
		return NULL;
	if (!IsA(node, Var) && !IsA(node, PlaceHolderVar))
		return expression_tree_mutator(node, use_scan_columns, columns);

	Node *bare = mt_without_nulling(columns->root, node);
	int in_probe = position_in_child(columns->root, columns->probe, bare);
	int in_build =
		in_probe < 0 ? position_in_child(columns->root, columns->build, bare) : -1;

	/* A placeholder that no input gives is computed here. */
	if (in_probe < 0 && in_build < 0)
	{
		columns->has_missing |= IsA(node, Var);
		return expression_tree_mutator(node, use_scan_columns, columns);
	}

	int position = mt_list_position(&columns->bare, (Expr *) bare);

	if (position == list_length(columns->exprs))
	{
		columns->exprs = lappend(columns->exprs, node);
		columns->sources =
			lappend_int(columns->sources, in_probe >= 0 ? in_probe : ~in_build);
	}
	columns->has_other_forms |= !equal(node, list_nth(columns->exprs, position));
	return copyObject(list_nth(columns->exprs, position));
}

static int
by_security_level(const ListCell *a, const ListCell *b)
{
	const RestrictInfo *left = lfirst(a);
	const RestrictInfo *right = lfirst(b);

	return (left->security_level > right->security_level) -
		   (left->security_level < right->security_level);
}

/* Security level first, then cost, and otherwise as written: PostgreSQL's order. */
static List *
ordered_clauses(PlannerInfo *root, List *clauses)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach (cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		int position = list_length(ordered);
		QualCost cost;

		cost_qual_eval_node(&cost, (Node *) clause, root);
		for (; position > 0; position--)
		{
			const ListCell *before = list_nth_cell(ordered, position - 1);
			int order = by_security_level(before, cell);

			if (order < 0 ||
				(order == 0 &&
				 ((const RestrictInfo *) lfirst(before))->eval_cost.per_tuple <=
					 cost.per_tuple))
				break;
		}
		ordered = list_insert_nth(ordered, position, clause);
	}
	return extract_actual_clauses(ordered, false);
}

/*
 * A later join may compare a column of a semi join's other side, of which we give no
 * rows.  Returns the number of a key that has the same value on both sides, or -1.
 */
static int
key_standing_for(PlannerInfo *root, List *hash_clauses, int side, const Node *bare)
{
	ListCell *cell;

	foreach (cell, hash_clauses)
	{
		const OpExpr *clause = lfirst_node(OpExpr, cell);
		MtEqualityKind kind = mt_equality_kind(clause->opno, clause->inputcollid);
		Node *key = list_nth(clause->args, side);

		if (IsA(key, RelabelType) && exprType(bare) == VARCHAROID)
			key = (Node *) ((RelabelType *) key)->arg;
		if ((kind == MT_EQUAL_WORDS || kind == MT_EQUAL_BYTES ||
			 kind == MT_EQUAL_UUIDS) &&
			equal(mt_without_nulling(root, key), bare))
			return foreach_current_index(cell);
	}
	return -1;
}

static bool
gives_all_columns(PlannerInfo *root, const RelOptInfo *rel, const RelOptInfo *other,
				  List *hash_clauses, int side)
{
	ListCell *cell;

	foreach (cell, rel->reltarget->exprs)
		if (bms_overlap(pull_varnos(root, lfirst(cell)), other->relids) &&
			key_standing_for(root, hash_clauses, side,
							 mt_without_nulling(root, lfirst(cell))) < 0)
			return false;
	return true;
}

static Plan *
plan_join(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *children)
{
	const Path *probe = linitial(path->custom_paths);
	const Path *build = lsecond(path->custom_paths);
	List *fields = path->custom_private;
	List *hash_clauses = list_nth(fields, FIELD_HASH_CLAUSES);
	ScanColumns columns = {root, probe, build};
	List *operators = NIL;
	List *collations = NIL;
	List *probe_keys = NIL;
	List *build_keys = NIL;
	List *bounds = NIL;
	ListCell *cell;

	/* The relation's first target, since later ones are computed from it. */
	use_scan_columns(llast(fields), &columns);

	List *filters = ordered_clauses(root, list_nth(fields, FIELD_FILTERS));
	List *join_quals = ordered_clauses(root, list_nth(fields, FIELD_JOIN_QUALS));

	filters = (List *) use_scan_columns((Node *) filters, &columns);

	List *own_exprs = (List *) use_scan_columns(
		(Node *) list_make2(hash_clauses, join_quals), &columns);

	foreach (cell, hash_clauses)
	{
		const OpExpr *clause = lfirst_node(OpExpr, cell);

		operators = lappend_oid(operators, clause->opno);
		collations = lappend_oid(collations, clause->inputcollid);
		probe_keys = lappend_int(
			probe_keys,
			position_in_child(root, probe,
							  mt_without_nulling(root, linitial(clause->args))));
		build_keys = lappend_int(
			build_keys,
			position_in_child(root, build,
							  mt_without_nulling(root, lsecond(clause->args))));
	}
	foreach (cell, (List *) list_nth(fields, FIELD_BOUNDS))
		for (int side = 0; side < 2; side++)
			bounds = lappend_int(
				bounds,
				lfirst(cell) == NULL
					? -1
					: position_in_child(
						  root, side == 0 ? probe : build,
						  mt_without_nulling(
							  root, list_nth(lfirst_node(OpExpr, cell)->args, side))));
	if (columns.has_missing)
		elog(ERROR, "column of a join is in neither of its inputs");

	int kind = intVal(list_nth(fields, FIELD_KIND));
	bool gives_probe = kind == MT_JOIN_MATCHED_PROBE;

	foreach (cell, gives_probe || kind == MT_JOIN_MATCHED_BUILD ? columns.bare : NIL)
	{
		int key = key_standing_for(root, hash_clauses, gives_probe, lfirst(cell));

		if (key >= 0)
			lfirst_int(list_nth_cell(columns.sources, foreach_current_index(cell))) =
				gives_probe ? list_nth_int(probe_keys, key)
							: ~list_nth_int(build_keys, key);
	}

	CustomScan *plan = mt_plan_create(root, path, &mt_join_methods, tlist, children,
									  filters, own_exprs);

	plan->custom_scan_tlist = mt_target_list(columns.exprs);
	plan->custom_private = list_concat(
		lappend(plan->custom_private, list_nth(fields, FIELD_KIND)),
		list_make5(operators, collations, probe_keys, build_keys, columns.sources));
	plan->custom_private = lappend(plan->custom_private, bounds);
	return &plan->scan.plan;
}

static int
kind_of(JoinType type)
{
	if (type == JOIN_INNER)
		return MT_JOIN_PAIRS;
	if (type == JOIN_LEFT)
		return MT_JOIN_PAIRS | MT_JOIN_LONE_PROBE;
	if (type == JOIN_RIGHT)
		return MT_JOIN_PAIRS | MT_JOIN_LONE_BUILD;
	if (type == JOIN_FULL)
		return MT_JOIN_PAIRS | MT_JOIN_LONE_PROBE | MT_JOIN_LONE_BUILD;
	if (type == JOIN_SEMI)
		return MT_JOIN_MATCHED_PROBE;
	if (type == JOIN_ANTI)
		return MT_JOIN_LONE_PROBE;
	if (type == JOIN_RIGHT_SEMI)
		return MT_JOIN_MATCHED_BUILD;
	return type == JOIN_RIGHT_ANTI ? MT_JOIN_LONE_BUILD : 0;
}

OpExpr *
mt_probe_side_first(OpExpr *comparison, Relids left, Relids right,
					const RelOptInfo *probe, const RelOptInfo *build)
{
	if (bms_is_subset(left, probe->relids) && bms_is_subset(right, build->relids))
		return comparison;
	if (!bms_is_subset(right, probe->relids) || !bms_is_subset(left, build->relids) ||
		!OidIsValid(get_commutator(comparison->opno)))
		return NULL;
	comparison = copyObject(comparison);
	CommuteOpExpr(comparison);
	return comparison;
}

/* The equality with the probe side on the left, or NULL if it cannot be hashed. */
static OpExpr *
as_hash_clause(OpExpr *equality, Relids left, Relids right, const RelOptInfo *probe,
			   const RelOptInfo *build)
{
	if (!mt_equality_supported(equality->opno, equality->inputcollid))
		return NULL;
	return mt_probe_side_first(equality, left, right, probe, build);
}

static OpExpr *
stated_key(const RestrictInfo *clause, const RelOptInfo *probe, const RelOptInfo *build)
{
	if (!clause->can_join || !OidIsValid(clause->hashjoinoperator))
		return NULL;
	return as_hash_clause(castNode(OpExpr, clause->clause), clause->left_relids,
						  clause->right_relids, probe, build);
}

static OpExpr *
implied_key(PlannerInfo *root, const RestrictInfo *clause, const RelOptInfo *probe,
			const RelOptInfo *build)
{
	OpExpr *equality = mt_implied_equality(clause->clause);

	if (equality == NULL)
		return NULL;
	return as_hash_clause(equality, pull_varnos(root, linitial(equality->args)),
						  pull_varnos(root, lsecond(equality->args)), probe, build);
}

/* Whether the finished plan will find in the scan tuple all that the join reads. */
static bool
reads_only_inputs(PlannerInfo *root, const RelOptInfo *rel, const RelOptInfo *probe,
				  const RelOptInfo *build, List *clauses)
{
	ScanColumns columns = {root, probe->cheapest_total_path,
						   build->cheapest_total_path};

	if (root->placeholder_list == NIL && !IS_OTHER_REL(rel))
		return true;

	/* Only the clauses can be changed to suit. */
	use_scan_columns((Node *) rel->reltarget->exprs, &columns);
	if (columns.has_other_forms)
		return false;
	use_scan_columns((Node *) extract_actual_clauses(clauses, false), &columns);
	return !columns.has_missing;
}

/* The input with the keys of one side among its columns. */
static Path *
with_keys(PlannerInfo *root, Path *input, List *comparisons, int side)
{
	List *exprs = list_copy(input->pathtarget->exprs);
	ListCell *cell;

	foreach (cell, comparisons)
	{
		if (lfirst(cell) == NULL)
			continue;

		Node *key = list_nth(lfirst_node(OpExpr, cell)->args, side);

		if (position_in_child(root, input, mt_without_nulling(root, key)) < 0)
			mt_list_position(&exprs, (Expr *) key);
	}
	return mt_path_project(root, input, exprs);
}

static Plan *
plan_broadcast(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			   List *clauses, List *children)
{
	return mt_plan_pass_through(root, path, &mt_broadcast_methods, tlist, children,
								NIL);
}

/* The whole of a relation for each process: made by each, or by all together. */
static Path *
cheapest_for_each_process(PlannerInfo *root, RelOptInfo *rel)
{
	static const CustomPathMethods methods = {"MergeTreeBroadcast", plan_broadcast};
	Path *whole = mt_cheapest_input(root, rel->pathlist, true);
	Path *partial = mt_cheapest_input(root, rel->partial_pathlist, true);

	if (partial == NULL || !enable_parallel_hash ||
		contain_volatile_functions((Node *) partial->pathtarget->exprs))
		return whole;

	CustomPath *path =
		mt_path_create(rel, partial->pathtarget, &methods, list_make1(partial));
	Cost cost =
		mt_batch_cost(root, partial) +
		MT_NANOSECONDS(200000 + rel->rows * (4 + 0.7 * partial->pathtarget->width));

	if (whole != NULL && mt_batch_cost(root, whole) <= cost)
		return whole;
	path->path.parallel_aware = true;
	path->path.rows = rel->rows;
	mt_path_set_costs(path, cost, cost);
	return &path->path;
}

/* Whether the build side's one key is an integer whose range an array can cover. */
static bool
has_dense_key(PlannerInfo *root, List *hash_clauses, double rows)
{
	if (list_length(hash_clauses) != 1)
		return false;

	Node *key = lsecond(linitial_node(OpExpr, hash_clauses)->args);
	VariableStatData column;
	AttStatsSlot bounds;
	double span = INFINITY;

	examine_variable(root, key, 0, &column);
	if (HeapTupleIsValid(column.statsTuple) && mt_type_of(column.atttype).int_order &&
		get_attstatsslot(&bounds, column.statsTuple, STATISTIC_KIND_HISTOGRAM,
						 InvalidOid, ATTSTATSSLOT_VALUES))
	{
		span = (double) (int64) bounds.values[bounds.nvalues - 1] -
			   (double) (int64) bounds.values[0];
		free_attstatsslot(&bounds);
	}
	ReleaseVariableStats(column);
	return span <= Min(8 * rows, 1 << MT_MAX_ARRAY_BITS);
}

/* For a join without keys.  Two bounds usually make a narrow band. */
static double
candidates_per_row(List *bounds, const Path *build)
{
	if (bounds == NIL)
		return build->rows;
	return linitial(bounds) != NULL && lsecond(bounds) != NULL ? sqrt(build->rows)
															   : build->rows / 2;
}

static Path *
create_join_path(PlannerInfo *root, RelOptInfo *rel, Path *probe, Path *build,
				 List *fields, bool shared)
{
	static const CustomPathMethods methods = {"MergeTreeJoin", plan_join};
	List *hash_clauses = list_nth(fields, FIELD_HASH_CLAUSES);
	List *bounds = list_nth(fields, FIELD_BOUNDS);
	int nkeys = list_length(hash_clauses);

	probe = with_keys(root, probe, nkeys > 0 ? hash_clauses : bounds, 0);
	build = with_keys(root, build, nkeys > 0 ? hash_clauses : bounds, 1);

	CustomPath *path =
		mt_path_create(rel, rel->reltarget, &methods, list_make2(probe, build));
	List *quals = list_concat_copy(list_nth(fields, FIELD_JOIN_QUALS),
								   list_nth(fields, FIELD_FILTERS));

	/* If processes share it, or the table does not fit, both sides are set aside. */
	bool partitioned =
		shared || build->rows * (BUILD_ROW_OVERHEAD + 2 * build->pathtarget->width) >
					  (double) get_hash_memory_limit();

	/* A probe misses the cache more often as the table grows. */
	double probe_time = nkeys * (1 + Min(build->rows / 200000, shared ? 2 : 6));
	double build_time = 5 * nkeys + probe_time + 0.5 * build->pathtarget->width;

	if (!partitioned && build->rows > CACHED_KEYS &&
		!has_dense_key(root, hash_clauses, build->rows))
	{
		double misses = Min(build->rows / CACHED_KEYS - 1, 4);

		build_time += 15 * misses;
		probe_time += 4 * misses;
	}
	if (partitioned)
	{
		build_time += 15 + build->pathtarget->width;
		probe_time += 15 + probe->pathtarget->width;
	}

	Cost startup = mt_batch_cost(root, build) * MT_BENEFIT_OF_DOUBT +
				   MT_NANOSECONDS((shared ? 1000000 : 5000) + build->rows * build_time);

	bool drops_lone_probes =
		!(intVal(list_nth(fields, FIELD_KIND)) & MT_JOIN_LONE_PROBE);
	Cost probe_cost =
		mt_probe_cost(root, probe, drops_lone_probes && !shared ? hash_clauses : NIL,
					  build->rows, rel->rows, MT_NANOSECONDS(probe_time));

	path->custom_private = fields;
	path->path.parallel_aware = shared;
	path->path.rows =
		clamp_row_est(rel->rows * mt_parallel_share(probe->parallel_workers));
	mt_path_set_costs(
		path,
		startup + (shared ? probe_cost : probe->startup_cost) * MT_BENEFIT_OF_DOUBT,
		startup + probe_cost * MT_BENEFIT_OF_DOUBT +
			path->path.rows *
				(MT_NANOSECONDS(0.5 * list_length(rel->reltarget->exprs)) +
				 mt_placeholder_cost(rel)) +
			(nkeys > 0 ? path->path.rows * mt_expression_cost(root, quals) +
							 mt_subquery_filter_cost(quals, path->path.rows,
													 probe->rows * build->rows)
					   : probe->rows * candidates_per_row(bounds, build) *
							 (MT_NANOSECONDS(3) + mt_expression_cost(root, quals))));
	return &path->path;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer, RelOptInfo *inner,
		  JoinType type, const JoinPathExtraData *extra)
{
	int kind = kind_of(type);
	List *hash_clauses = NIL;
	List *join_quals = NIL;
	List *filters = NIL;
	ListCell *cell;

	if (kind == 0 || !enable_hashjoin || rel->lateral_relids != NULL)
		return;
	foreach (cell, extra->restrictlist)
	{
		RestrictInfo *clause = lfirst_node(RestrictInfo, cell);
		bool after_join = type != JOIN_INNER && type != JOIN_SEMI &&
						  type != JOIN_RIGHT_SEMI &&
						  RINFO_IS_PUSHED_DOWN(clause, rel->relids);
		bool may_hash = !after_join && list_length(hash_clauses) < INDEX_MAX_KEYS;
		OpExpr *stated = may_hash ? stated_key(clause, outer, inner) : NULL;
		OpExpr *implied = may_hash && stated == NULL && type != JOIN_FULL
							  ? implied_key(root, clause, outer, inner)
							  : NULL;

		if (clause->pseudoconstant || contain_volatile_functions((Node *) clause))
			return;
		if (implied != NULL)
			hash_clauses = lappend(hash_clauses, implied);
		if (stated != NULL)
			hash_clauses = lappend(hash_clauses, stated);
		else if (after_join || type == JOIN_INNER)
			filters = lappend(filters, clause);
		else
			join_quals = lappend(join_quals, clause);
	}
	/* With no keys every row meets every other, as in a nested loop. */
	if ((hash_clauses == NIL && type == JOIN_FULL) ||
		(type == JOIN_SEMI && !gives_all_columns(root, rel, inner, hash_clauses, 1)) ||
		(type == JOIN_RIGHT_SEMI &&
		 !gives_all_columns(root, rel, outer, hash_clauses, 0)) ||
		!reads_only_inputs(root, rel, outer, inner, extra->restrictlist))
		return;

	List *bounds =
		hash_clauses != NIL
			? NIL
			: mt_join_bounds(type == JOIN_INNER ? filters : join_quals, outer, inner);
	List *fields = lappend(
		list_make5(makeInteger(kind), hash_clauses, join_quals, filters, bounds),
		list_copy(rel->reltarget->exprs));
	Path *probe = mt_cheapest_input(root, outer->pathlist, false);
	Path *build = mt_cheapest_input(root, inner->pathlist, false);

	if (probe == NULL || build == NULL)
		return;

	/* PostgreSQL counts too few runs of a subquery, and must not win by that. */
	if (mt_subquery_cost((Node *) extra->restrictlist) > 0)
		rel->pathlist = mt_paths_without(rel->pathlist, T_HashJoin);
	add_path(rel, create_join_path(root, rel, probe, build, fields, false));
	probe = mt_cheapest_input(root, outer->partial_pathlist, true);
	if (!rel->consider_parallel || probe == NULL)
		return;
	build = mt_cheapest_input(root, inner->partial_pathlist, true);
	if (build != NULL && hash_clauses != NIL && enable_parallel_hash)
		add_partial_path(rel, create_join_path(root, rel, probe, build, fields, true));

	/* If each process builds its own table, none knows which rows all matched. */
	if (!(kind & (MT_JOIN_MATCHED_BUILD | MT_JOIN_LONE_BUILD)) &&
		(build = cheapest_for_each_process(root, inner)) != NULL)
		add_partial_path(rel, create_join_path(root, rel, probe, build, fields, false));
}

static void
set_rows(RelOptInfo *rel, double rows)
{
	ListCell *cell;

	rows = clamp_row_est(rows);
	foreach (cell, list_concat_copy(rel->pathlist, rel->partial_pathlist))
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL)
			path->rows = clamp_row_est(path->rows * rows / rel->rows);
	}
	rel->rows = rows;
}

/*
 * Two of PostgreSQL's estimates are often wrong by orders of magnitude.  It has no
 * statistics for the keys of a grouped subquery, although it knows them to be unique.
 * And it expects every row to find a match, so that an anti join leaves one row,
 * above which it puts nested loops.
 */
static void
correct_rows(RelOptInfo *rel, const RelOptInfo *outer, const RelOptInfo *inner,
			 JoinType type, const JoinPathExtraData *extra)
{
	double most =
		outer->rows + (type == JOIN_RIGHT || type == JOIN_FULL ? inner->rows : 0);
	double least = outer->rows * MIN_UNMATCHED_SHARE;

	if (extra->inner_unique && (kind_of(type) & MT_JOIN_PAIRS) && rel->rows > most)
		set_rows(rel, most);
	if ((type == JOIN_ANTI || type == JOIN_LEFT) && rel->rows < least)
		set_rows(rel, least);
}

void
mt_add_join_paths(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
				  RelOptInfo *inner, JoinType type, const JoinPathExtraData *extra)
{
	correct_rows(rel, outer, inner, type, extra);
	add_paths(root, rel, outer, inner, type, extra);

	/* Not every version asks for these. */
	if (type == JOIN_SEMI || type == JOIN_ANTI)
		add_paths(root, rel, inner, outer,
				  type == JOIN_SEMI ? JOIN_RIGHT_SEMI : JOIN_RIGHT_ANTI, extra);
}
