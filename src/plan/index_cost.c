/*
 * index_cost.c
 *		Tell PostgreSQL's planner what its own scans cost on a mergetree table.
 *
 * It reckons that a row on a page already read is nearly free, whatever its columns.
 * Here each column of a row found by id is decoded apart.
 */
#include "compat.h"

#include <math.h>

#include "access/amapi.h"
#include "access/sysattr.h"
#include "catalog/pg_am_d.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"

#include "plan/path.h"
#include "plan/plan.h"
#include "schema/schema.h"

/* To find a row, and to read each column; far less if the row before is near. */
#define SCATTERED_COST MT_NANOSECONDS(1500)
#define IN_ORDER_COST MT_NANOSECONDS(40)

/* Parts loaded one after another show a high correlation while each is shuffled. */
#define IN_ORDER_CORRELATION 0.9999

static get_relation_info_hook_type next_relation_info;
static set_rel_pathlist_hook_type next_rel_paths;

static bool
leads_with_sort_key(PlannerInfo *root, const IndexOptInfo *index)
{
	return index->indexkeys[0] != 0 &&
		   index->indexkeys[0] ==
			   mt_leading_key_column(planner_rt_fetch(index->rel->relid, root)->relid);
}

static void
estimate_index(PlannerInfo *root, IndexPath *path, double loops, Cost *startup,
			   Cost *total, Selectivity *selectivity, double *correlation,
			   double *pages)
{
	const IndexOptInfo *index = path->indexinfo;
	const RelOptInfo *rel = index->rel;

	GetIndexAmRoutineByAmId(index->relam, false)
		->amcostestimate(root, path, loops, startup, total, selectivity, correlation,
						 pages);

	int nreads = path->path.pathtype == T_IndexOnlyScan
					 ? 1
					 : 1 + list_length(rel->reltarget->exprs);
	bool in_order =
		fabs(*correlation) > IN_ORDER_CORRELATION || leads_with_sort_key(root, index);

	*total += clamp_row_est(*selectivity * rel->tuples) * nreads *
			  (in_order ? IN_ORDER_COST : SCATTERED_COST);
}

static void
adjust_indexes(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel)
{
	bool is_ours = rel->indexlist != NIL && mt_is_mergetree_oid(relid);
	List *indexes = is_ours ? rel->indexlist : NIL;
	ListCell *cell;

	foreach (cell, indexes)
	{
		IndexOptInfo *index = lfirst(cell);

		/* BRIN indexes are left empty, and so must not be used. */
		if (index->relam == BRIN_AM_OID)
			rel->indexlist = indexes = foreach_delete_current(indexes, cell);
		else
			index->amcostestimate = estimate_index;
	}
	if (next_relation_info != NULL)
		next_relation_info(root, relid, inherited, rel);
}

/*
 * To save a projection, a scan returns all columns unless a system column is needed.
 * Saying that the relation itself needs one adds nothing to its target list.
 */
static void
ask_for_projection(RelOptInfo *rel)
{
	Relids *needed = &rel->attr_needed[MaxCommandIdAttributeNumber - rel->min_attr];

	*needed = bms_add_members(*needed, rel->relids);
}

/*
 * A unique index finds one row sooner than one of our scans starts.  It also stays
 * quick when a transaction piles up row-form rows, which no scan can prune.
 */
static void
discount_unique_lookups(RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);
		const IndexPath *lookup = (const IndexPath *) path;

		if (IsA(path, IndexPath) && path->param_info == NULL &&
			lookup->indexinfo->unique && lookup->indexclauses != NIL &&
			lookup->indexselectivity * rel->tuples < 1.5)
			path->startup_cost = path->total_cost =
				Min(path->total_cost, SCATTERED_COST);
	}
}

static void
adjust_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_RELATION && !rte->inh && mt_is_mergetree_oid(rte->relid))
	{
		if (rel->reloptkind == RELOPT_BASEREL)
			ask_for_projection(rel);
		discount_unique_lookups(rel);
	}
	if (next_rel_paths != NULL)
		next_rel_paths(root, rel, index, rte);
}

void
mt_index_cost_init(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = adjust_indexes;
	next_rel_paths = set_rel_pathlist_hook;
	set_rel_pathlist_hook = adjust_paths;
}
