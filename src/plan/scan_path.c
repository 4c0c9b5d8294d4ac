/*
 * scan_path.c
 *		Paths that read a mergetree table.
 */
#include "compat.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "plan/scan_path.h"
#include "schema/schema.h"
#include "table/reader.h"

/* Rows to a page, for the rule by which heap scans get their workers. */
#define ROWS_PER_PAGE 60

/* A scan of no more rows is not worth the time of a closer estimate. */
#define FEW_ROWS_READ 65536

/* How many of the clauses, in the order in which they run, may see every row. */
static int
count_trusted(const RelOptInfo *rel, List *clauses)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, clauses)
	{
		const RestrictInfo *clause = lfirst_node(RestrictInfo, cell);

		if (clause->pseudoconstant)
			continue;
		if (!restriction_is_securely_promotable((RestrictInfo *) clause,
												(RelOptInfo *) rel))
			break;
		count++;
	}
	return count;
}

static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *children)
{
	List *quals = extract_actual_clauses(clauses, false);
	int nbatch = 0;

	while (mt_vectorize && nbatch < list_length(quals) &&
		   mt_runs_on_batches(list_nth(quals, nbatch)))
		nbatch++;

	CustomScan *plan = mt_plan_create(root, path, &mt_scan_methods, tlist, NIL,
									  list_truncate(list_copy(quals), nbatch), NIL);

	plan->scan.scanrelid = rel->relid;
	plan->scan.plan.qual = list_copy_tail(quals, nbatch);
	plan->custom_private =
		lappend(plan->custom_private, lcons_int(count_trusted(rel, clauses),
												list_copy(path->custom_private)));
	return &plan->scan.plan;
}

/* The columns that some expressions read, offset as pull_varattnos() has them. */
static Bitmapset *
attributes_of(const RelOptInfo *rel, List *exprs)
{
	Bitmapset *attributes = NULL;

	pull_varattnos((Node *) exprs, rel->relid, &attributes);
	return attributes;
}

/* Only the table's own slot knows a row's transactions. */
static bool
reads_transaction_ids(const Bitmapset *attributes)
{
	for (int attnum = MaxCommandIdAttributeNumber;
		 attnum <= MinTransactionIdAttributeNumber; attnum++)
		if (bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, attributes))
			return true;
	return false;
}

/* For each row. */
static Cost
decoding_cost(const RelOptInfo *rel, Relation table, const Bitmapset *attributes)
{
	double nanoseconds = 0;
	int member = -1;

	while ((member = bms_next_member(attributes, member)) >= 0)
	{
		AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

		if (attnum <= 0 || TupleDescAttr(RelationGetDescr(table), attnum - 1)->attbyval)
			nanoseconds += 0.7;
		else
			nanoseconds +=
				0.5 + 0.15 * Max(rel->attr_widths[attnum - rel->min_attr],
								 get_attavgwidth(RelationGetRelid(table), attnum));
	}
	return MT_NANOSECONDS(nanoseconds);
}

static Path *
create_scan_path(const MtScanInfo *scan, const MtScanShape *shape, int workers)
{
	static const CustomPathMethods methods = {"MergeTreeScan", plan_scan};
	RelOptInfo *rel = scan->rel;
	CustomPath *path = mt_path_create(rel, rel->reltarget, &methods, NIL);
	double share = mt_parallel_share(workers);
	Cost startup =
		rel->baserestrictcost.startup + MT_NANOSECONDS(2000) + shape->startup_cost;

	path->path.param_info =
		get_baserel_parampathinfo(scan->root, rel, shape->required_outer);
	path->path.rows = clamp_row_est(
		share * (path->path.param_info ? path->path.param_info->ppi_rows : rel->rows));
	path->path.pathkeys = shape->pathkeys;
	path->path.parallel_aware = workers > 0;
	path->path.parallel_workers = workers;
	path->custom_private = list_make2_int(shape->order, shape->order_keys);
	if (workers == 0)
		path->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	mt_path_set_costs(path, startup, startup + shape->run_cost * share);
	if (!enable_seqscan)
		mt_path_disable(&path->path);
	return &path->path;
}

void
mt_add_scan_shape(const MtScanInfo *scan, const MtScanShape *shape)
{
	RelOptInfo *rel = scan->rel;

	add_path(rel, create_scan_path(scan, shape, 0));
	if (!rel->consider_parallel || shape->required_outer != NULL)
		return;

	int workers = compute_parallel_worker(rel, scan->rows_read / ROWS_PER_PAGE, -1,
										  max_parallel_workers_per_gather);

	if (workers > 0)
		add_partial_path(rel, create_scan_path(scan, shape, workers));
}

static bool
has_unknown_parameter(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Param) ||
			expression_tree_walker(node, has_unknown_parameter, context));
}

/* The parts themselves know best, but only about constants. */
static double
estimate_rows_read(const MtScanInfo *scan, List *quals)
{
	RelOptInfo *rel = scan->rel;

	if (quals == NIL)
		return rel->tuples;

	double by_key = mt_rows_read_by_key(scan);

	if (by_key <= FEW_ROWS_READ)
		return by_key;

	Node *folded = estimate_expression_value(scan->root, (Node *) quals);
	double by_parts =
		rel->tuples * mt_reader_estimate(scan->table, (List *) folded,
										 count_trusted(rel, rel->baserestrictinfo));

	return has_unknown_parameter(folded, NULL) || rel->lateral_relids != NULL
			   ? Min(by_key, by_parts)
			   : by_parts;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Relation table)
{
	List *quals = extract_actual_clauses(rel->baserestrictinfo, false);
	Bitmapset *filtered = attributes_of(rel, quals);
	Bitmapset *returned = attributes_of(rel, rel->reltarget->exprs);
	ListCell *cell;

	foreach (cell, quals)
		if (IsA(lfirst(cell), CurrentOfExpr))
			return;
	if (reads_transaction_ids(filtered) || reads_transaction_ids(returned))
		return;

	MtScanInfo scan = {root, rel, table};
	double rows_read = estimate_rows_read(&scan, quals);

	scan.rows_read = rows_read = Max(rows_read, rel->rows);

	/* A column is decoded whole unless few of its rows are wanted. */
	scan.run_cost =
		rows_read * (MT_NANOSECONDS(0.05) + decoding_cost(rel, table, filtered) +
					 rel->baserestrictcost.per_tuple / (mt_vectorize ? 4 : 1)) +
		Min(rows_read, rel->rows * 8) *
			decoding_cost(rel, table, bms_difference(returned, filtered));

	mt_add_scan_shape(&scan, &(MtScanShape){.required_outer = rel->lateral_relids,
											.run_cost = scan.run_cost});
	mt_add_key_paths(&scan);
}

bool
mt_add_scan_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION || rte->inh || IS_DUMMY_REL(rel))
		return false;

	Relation table = table_open(rte->relid, NoLock);
	bool ours = mt_is_mergetree(table);

	if (ours && rte->tablesample == NULL)
		add_paths(root, rel, table);
	table_close(table, NoLock);
	return ours;
}
