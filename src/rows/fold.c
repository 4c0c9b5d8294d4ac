/*
 * fold.c
 *		Plan a fold, and measure what there is to fold.
 */
#include "compat.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "rows/fold.h"
#include "rows/items.h"

bool
mt_fold_covers(const MtFoldMark *mark, MtRowId id)
{
	if (id >= mark->tail)
		return false;
	for (uint64 i = 0; i < mark->nranges; i++)
		if (id >= mark->ranges[i].first && id <= mark->ranges[i].last)
			return false;
	return true;
}

static void
visit_unfolded(Relation rel, const MtFoldMark *mark, MtItemVisitor visitor, void *arg)
{
	for (uint64 i = 0; i <= mark->nranges; i++)
	{
		MtIdRange range = mt_fold_open_range(mark, i);

		if (!mt_items_visit(rel, MT_TREE_ROWS, range.first, range.last, visitor, arg))
			break;
	}
}

/*
 * Planning
 */

typedef struct FoldPlan
{
	Relation rel;
	Snapshot snapshot;
	const MtFoldMark *mark;
	int nruns; /* of ids that must stay unfolded */
	MtIdRange runs[MT_FOLD_RANGES + 2];
} FoldPlan;

/* Whether a range that the old mark left out holds all ids from first to last. */
static bool
is_open(const MtFoldMark *mark, MtRowId first, MtRowId last)
{
	for (uint64 i = 0; i <= mark->nranges; i++)
		if (mt_fold_open_range(mark, i).first <= first &&
			last <= mt_fold_open_range(mark, i).last)
			return true;
	return false;
}

/*
 * Make room by joining the two nearest runs, and so leaving the rows between them
 * for a later fold.  What is folded must stay so; some pair always allows that,
 * because there are more runs than the old mark has ranges.
 */
static void
join_nearest_runs(FoldPlan *plan)
{
	MtIdRange *runs = plan->runs;
	int best = -1;

	for (int i = 0; i + 1 < plan->nruns; i++)
		if (is_open(plan->mark, runs[i].last, runs[i + 1].first) &&
			(best < 0 ||
			 runs[i + 1].first - runs[i].last < runs[best + 1].first - runs[best].last))
			best = i;
	if (best < 0)
		mt_item_damaged(plan->rel, "fold mark");
	runs[best].last = runs[best + 1].last;
	plan->nruns--;
	memmove(&runs[best + 1], &runs[best + 2], (plan->nruns - best - 1) * sizeof(*runs));
}

static void
keep_open(FoldPlan *plan, MtRowId first, MtRowId last)
{
	/* A reservation comes after the rows that are stored inside it. */
	while (plan->nruns > 0 && plan->runs[plan->nruns - 1].last + 1 >= first)
	{
		plan->nruns--;
		first = Min(first, plan->runs[plan->nruns].first);
	}
	plan->runs[plan->nruns++] = (MtIdRange){first, last};
	if (plan->nruns > MT_FOLD_RANGES + 1)
		join_nearest_runs(plan);
}

typedef struct PlanWalk
{
	FoldPlan plan;
	MtRowId last_id;
	bool inserting;
	const MtFoldMark *next;
	uint64 nrows;
} PlanWalk;

static bool
plan_item(void *arg, uint64 key, const void *payload, Size size)
{
	PlanWalk *walk = arg;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(walk->plan.rel, key, payload, size, &first);

	if (key > walk->last_id)
		return false;

	/* A running statement of this transaction may yet fill its reservation. */
	if (mt_stamp_unfinished(header.inserted, walk->plan.snapshot) ||
		(walk->inserting && header.kind == MT_ROW_RESERVED &&
		 TransactionIdIsCurrentTransactionId(header.inserted.xid)))
		keep_open(&walk->plan, first, key);
	return true;
}

static bool
count_covered(void *arg, uint64 key, const void *payload, Size size)
{
	PlanWalk *walk = arg;

	walk->nrows += mt_fold_covers(walk->next, key);
	return key < walk->next->tail;
}

MtFoldMark
mt_fold_plan(Relation rel, Snapshot snapshot, const MtFoldMark *mark, bool inserting,
			 uint64 *nrows)
{
	MtFoldMark next = {.deletions_from = mt_deletions_first_unfinished(
						   rel, mark->deletions_from, snapshot)};
	PlanWalk walk = {.plan = {rel, snapshot, mark},
					 .last_id = mt_rows_last_id(rel),
					 .inserting = inserting,
					 .next = &next};

	visit_unfolded(rel, mark, plan_item, &walk);
	keep_open(&walk.plan, Max(walk.last_id + 1, mark->tail), PG_UINT64_MAX);
	next.nranges = walk.plan.nruns - 1;
	next.tail = walk.plan.runs[next.nranges].first;
	memcpy(next.ranges, walk.plan.runs, next.nranges * sizeof(MtIdRange));
	if (nrows != NULL)
	{
		visit_unfolded(rel, mark, count_covered, &walk);
		*nrows = walk.nrows;
	}
	return next;
}

/*
 * Measuring
 */

typedef struct Measure
{
	Relation rel;
	Snapshot snapshot;
	TransactionId last_xid;
	MtUnfolded totals;
} Measure;

static bool
measure_item(void *arg, uint64 key, const void *payload, Size size)
{
	Measure *measure = arg;
	const MtSizedItem *item = payload;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(measure->rel, key, payload, size, &first);

	if (header.kind == MT_ROW_RESERVED ||
		!mt_stamp_visible(header.inserted, measure->snapshot))
		return true;
	measure->totals.rows++;
	measure->totals.bytes += item->row.form == MT_FORM_OVERFLOW ? item->size : size;
	measure->totals.transactions += header.inserted.xid != measure->last_xid;
	measure->last_xid = header.inserted.xid;
	return true;
}

static void
measure_deletions(void *arg, MtStamp stamp, const MtRowId *ids, int nids)
{
	Measure *measure = arg;

	if (mt_stamp_visible(stamp, measure->snapshot))
		measure->totals.deletions += nids;
}

MtUnfolded
mt_fold_measure(Relation rel, Snapshot snapshot, const MtFoldMark *mark)
{
	Measure measure = {rel, snapshot};

	visit_unfolded(rel, mark, measure_item, &measure);
	mt_deletions_visit(rel, mark->deletions_from, measure_deletions, &measure);
	return measure.totals;
}
