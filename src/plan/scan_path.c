/*
 * scan_path.c
 *		Paths that read a mergetree table.
 */
#include "compat.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "plan/path.h"
#include "schema/schema.h"
#include "table/reader.h"

/* Rows to a page, for the rule by which heap scans get their workers. */
#define ROWS_PER_PAGE 60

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

static CustomPath *
create_scan_path(PlannerInfo *root, RelOptInfo *rel, Cost run_cost, int workers)
{
	static const CustomPathMethods methods = {"MergeTreeScan", plan_scan};
	CustomPath *path = mt_path_create(rel, rel->reltarget, &methods, NIL);
	double share = mt_parallel_share(workers);
	Cost startup = rel->baserestrictcost.startup + MT_NANOSECONDS(2000);

	path->path.param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	path->path.rows = clamp_row_est(
		share * (path->path.param_info ? path->path.param_info->ppi_rows : rel->rows));
	path->path.parallel_aware = workers > 0;
	path->path.parallel_workers = workers;
	path->custom_private = list_make2_int(MT_READ_UNORDERED, 0);
	if (workers == 0)
		path->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	mt_path_set_costs(path, startup, startup + run_cost * share);
	if (!enable_seqscan)
		mt_path_disable(&path->path);
	return path;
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

	double rows_read = rel->tuples;

	if (quals != NIL)
		rows_read *= mt_reader_estimate(
			table, (List *) estimate_expression_value(root, (Node *) quals),
			count_trusted(rel, rel->baserestrictinfo));
	rows_read = Max(rows_read, rel->rows);

	/* A column is decoded whole unless few of its rows are wanted. */
	Cost run_cost =
		rows_read * (MT_NANOSECONDS(0.05) + decoding_cost(rel, table, filtered) +
					 rel->baserestrictcost.per_tuple / (mt_vectorize ? 4 : 1)) +
		Min(rows_read, rel->rows * 8) *
			decoding_cost(rel, table, bms_difference(returned, filtered));

	add_path(rel, &create_scan_path(root, rel, run_cost, 0)->path);
	if (rel->consider_parallel && rel->lateral_relids == NULL)
	{
		int workers = compute_parallel_worker(rel, rows_read / ROWS_PER_PAGE, -1,
											  max_parallel_workers_per_gather);

		if (workers > 0)
			add_partial_path(rel,
							 &create_scan_path(root, rel, run_cost, workers)->path);
	}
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
