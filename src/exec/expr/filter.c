/*
 * filter.c
 *		Apply quals to a batch, in the order that proves cheapest.
 *
 * Cheap quals only clear bits of a mask.  The batch is narrowed to the rows that
 * are left before a qual that may fail, is costly, or would see mostly dead rows.
 */
#include "compat.h"

#include "portability/instr_time.h"

#include "exec/expr/node.h"
#include "table/reader.h"

/* Quals are timed for the first batches, and then now and again. */
#define FIRST_TIMED_BATCHES 4
#define TIMED_BATCH_INTERVAL 32

typedef struct Qual
{
	MtExpr *expr;
	int position; /* in the caller's list */

	/* Sums over the timed batches, the later ones weighing more. */
	double seconds;
	double rows_removed;
} Qual;

struct MtFilter
{
	MtExprScope *scope;
	uint64 scan_number;
	uint64 nbatches;
	int nquals;
	Qual quals[FLEXIBLE_ARRAY_MEMBER];
};

MtFilter *
mt_filter_compile(MtExprScope *scope, List *quals)
{
	MtFilter *filter = MemoryContextAllocZero(
		scope->context, offsetof(MtFilter, quals) + sizeof(Qual) * list_length(quals));
	ListCell *cell;

	filter->scope = scope;
	foreach (cell, quals)
		filter->quals[filter->nquals++] =
			(Qual){.expr = mt_expr_compile(scope, lfirst(cell)),
				   .position = foreach_current_index(cell)};
	return filter;
}

static int
compare_positions(const void *a, const void *b)
{
	return ((const Qual *) a)->position - ((const Qual *) b)->position;
}

/* With new parameters, a qual that was safe to move may no longer be. */
static void
restore_order(MtFilter *filter)
{
	qsort(filter->quals, filter->nquals, sizeof(Qual), compare_positions);
	filter->scan_number = filter->scope->scan_number;
	filter->nbatches = 0;
}

/* Sort each run of safe quals by the time spent per row removed. */
static void
reorder(MtFilter *filter)
{
	Qual *quals = filter->quals;

	for (int q = 1; q < filter->nquals; q++)
	{
		Qual moving = quals[q];
		int at = q;

		if (!mt_expr_is_safe(moving.expr))
			continue;
		for (; at > 0 && mt_expr_is_safe(quals[at - 1].expr) &&
			   moving.seconds * quals[at - 1].rows_removed <
				   quals[at - 1].seconds * moving.rows_removed;
			 at--)
			quals[at] = quals[at - 1];
		quals[at] = moving;
	}
}

static MtBatch *
narrow(MtBatch *batch, const uint64 *passed)
{
	int count;
	const MtRow *rows = mt_bits_rows(batch->arena, passed, batch->nrows, &count);

	return mt_batch_select(batch, rows, count);
}

MtBatch *
mt_filter_apply(MtFilter *filter, MtBatch *batch, uint64 proven)
{
	if (filter->scan_number != filter->scope->scan_number)
		restore_order(filter);

	bool timed = filter->nquals > 1 && (filter->nbatches < FIRST_TIMED_BATCHES ||
										filter->nbatches % TIMED_BATCH_INTERVAL == 0);
	const uint64 *passed = NULL; /* NULL while all rows of the batch have */
	int count = batch->nrows;
	MtBatch *given = batch;
	MtBatch *granule = mt_live_granule(given, &passed);

	/* Deleted rows count as having failed an earlier qual. */
	if (granule != NULL)
		batch = granule;
	filter->nbatches++;
	for (int q = 0; q < filter->nquals && count > 0; q++)
	{
		Qual *qual = &filter->quals[q];
		instr_time start;
		instr_time end;

		if (qual->position < 64 && ((proven >> qual->position) & 1))
			continue;
		if (passed != NULL &&
			(count < batch->nrows / MT_SPARSE_ROWS || !mt_expr_is_cheap(qual->expr)))
		{
			batch = count == given->nrows ? given : narrow(batch, passed);
			passed = NULL;
		}
		INSTR_TIME_SET_ZERO(start);
		if (timed)
			INSTR_TIME_SET_CURRENT(start);

		const uint64 *yes = mt_expr_decide(qual->expr, batch).yes;

		if (timed)
		{
			INSTR_TIME_SET_CURRENT(end);
			INSTR_TIME_SUBTRACT(end, start);
			qual->seconds = qual->seconds * 0.75 + INSTR_TIME_GET_DOUBLE(end);
			qual->rows_removed = qual->rows_removed * 0.75 + batch->nrows -
								 mt_bits_count(yes, batch->nrows);
		}
		passed = passed ? mt_bits_and(batch->arena, passed, yes, batch->nrows) : yes;
		count = mt_bits_count(passed, batch->nrows);
		if (count == batch->nrows)
			passed = NULL;
	}
	if (timed)
		reorder(filter);
	if (count == 0 || count == given->nrows)
		return count > 0 ? given : NULL;
	return passed != NULL ? narrow(batch, passed) : batch;
}
