/*
 * gather.c
 *		A batch whose rows lie scattered over several others.
 */
#include "compat.h"

#include "table/read/runs.h"

/* Which rows each run gives, and where in the result they go. */
typedef struct Layout
{
	int nsources;
	const MtSortedRun **runs;
	const MtRow **rows;
	const MtRow **targets;
	int *counts;
} Layout;

typedef struct Gathered
{
	MtBatch batch;
	const MtSortedRun *runs;
	int nruns;
	const MtRowRef *refs;
	Layout whole; /* for all rows; made on first use */
} Gathered;

static Layout
make_layout(const Gathered *gathered, const MtRow *wanted, int nrows)
{
	MtArena *arena = gathered->batch.arena;
	int most = Min(gathered->nruns, nrows);
	int *next = mt_arena_array0(arena, int, gathered->nruns);
	MtRow *rows = mt_arena_array(arena, MtRow, nrows);
	MtRow *targets = mt_arena_array(arena, MtRow, nrows);
	const MtRowRef *refs = gathered->refs;
	Layout layout = {0, mt_arena_array(arena, const MtSortedRun *, most),
					 mt_arena_array(arena, const MtRow *, most),
					 mt_arena_array(arena, const MtRow *, most),
					 mt_arena_array(arena, int, most)};
	int start = 0;

	if (wanted == NULL)
		wanted = mt_all_rows();
	for (int i = 0; i < nrows; i++)
		next[MT_REF_RUN(refs[wanted[i]])]++;
	for (int r = 0; r < gathered->nruns; r++)
	{
		int count = next[r];

		if (count == 0)
			continue;
		layout.runs[layout.nsources] = &gathered->runs[r];
		layout.rows[layout.nsources] = rows + start;
		layout.targets[layout.nsources] = targets + start;
		layout.counts[layout.nsources++] = count;
		next[r] = start;
		start += count;
	}
	for (int i = 0; i < nrows; i++)
	{
		MtRowRef ref = refs[wanted[i]];
		int at = next[MT_REF_RUN(ref)]++;

		rows[at] = MT_REF_ROW(ref);
		targets[at] = (MtRow) i;
	}
	return layout;
}

/* Words that need no NULL flags and no common scale go straight to their place. */
static const MtVector *
gather_plain_words(const Gathered *gathered, int column, const MtRow *wanted, int nrows)
{
	MtArena *arena = gathered->batch.arena;
	const int64 **sources = mt_arena_array(arena, const int64 *, gathered->nruns);
	MtVector *result = NULL;

	for (int r = 0; r < gathered->nruns; r++)
	{
		MtBatch *batch = gathered->runs[r].batch;
		const MtVector *vector = mt_batch_column(batch, column);

		if (vector->nulls != NULL || vector->display_scales != NULL ||
			(result != NULL &&
			 (vector->rep != result->rep || vector->scale != result->scale)))
			return NULL;
		if (vector->shape != MT_FLAT)
			vector = batch->columns[column] =
				mt_vector_flatten(batch->arena, vector, batch->nrows);
		if (result == NULL)
			result = mt_vector_copy(arena, vector);
		result->bounded &= vector->bounded;
		result->min = Min(result->min, vector->min);
		result->max = Max(result->max, vector->max);
		sources[r] = vector->ints;
	}
	if (result == NULL)
		return NULL;

	int64 *restrict words = mt_arena_array(arena, int64, nrows);
	const MtRowRef *refs = gathered->refs;

	if (wanted == NULL)
		for (int i = 0; i < nrows; i++)
			words[i] = sources[MT_REF_RUN(refs[i])][MT_REF_ROW(refs[i])];
	else
		for (int i = 0; i < nrows; i++)
			words[i] =
				sources[MT_REF_RUN(refs[wanted[i]])][MT_REF_ROW(refs[wanted[i]])];
	result->ints = words;
	result->nentries = nrows;
	result->bytes_begin = result->bytes_end = NULL;
	return result;
}

static const MtVector *
load_gathered(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	Gathered *gathered = (Gathered *) batch;
	const MtVector *plain = gather_plain_words(gathered, column, rows, nrows);

	if (plain != NULL)
		return plain;
	if (rows == NULL && gathered->whole.nsources == 0)
		gathered->whole = make_layout(gathered, NULL, nrows);

	Layout layout = rows == NULL ? gathered->whole : make_layout(gathered, rows, nrows);
	const MtVector **sources =
		mt_arena_array(batch->arena, const MtVector *, layout.nsources);

	for (int s = 0; s < layout.nsources; s++)
		sources[s] = mt_vector_gather(batch->arena,
									  mt_batch_column(layout.runs[s]->batch, column),
									  layout.rows[s], layout.counts[s]);
	return mt_vector_scatter(batch->arena, layout.nsources, sources, layout.targets,
							 layout.counts, nrows);
}

/* Rows of one batch, in its order, need no copying and stay lazy. */
static MtBatch *
select_rows(const MtSortedRun *run, const MtRowRef *refs, int nrows)
{
	MtRow *rows = mt_arena_array(run->batch->arena, MtRow, nrows);

	for (int i = 0; i < nrows; i++)
		rows[i] = MT_REF_ROW(refs[i]);
	return mt_batch_select(run->batch, rows, nrows);
}

MtBatch *
mt_runs_batch(const MtSortedRun *runs, int nruns, const MtRowRef *refs, int nrows,
			  MtArena *arena)
{
	if (nruns == 1 && refs[0] <= refs[nrows - 1])
		return select_rows(runs, refs, nrows);

	Gathered *gathered = mt_arena_alloc0(arena, sizeof(Gathered));

	mt_batch_init(&gathered->batch, arena, runs[0].batch->ncolumns, nrows,
				  load_gathered);
	gathered->runs = runs;
	gathered->nruns = nruns;
	gathered->refs = refs;
	return &gathered->batch;
}

MtBatch *
mt_batch_reversed(MtBatch *batch)
{
	MtSortedRun *run = mt_arena_array(batch->arena, MtSortedRun, 1);
	MtRowRef *refs = mt_arena_array(batch->arena, MtRowRef, batch->nrows);

	*run = (MtSortedRun){.batch = batch, .end = batch->nrows};
	for (int i = 0; i < batch->nrows; i++)
		refs[i] = batch->nrows - 1 - i;
	return mt_runs_batch(run, 1, refs, batch->nrows, batch->arena);
}

MtBatch *
mt_batch_without(MtBatch *batch, const MtRow *rows, int nrows)
{
	MtRow *others = mt_arena_array(batch->arena, MtRow, batch->nrows - nrows);
	int from = 0;

	for (int i = 0; i <= nrows; i++)
	{
		int until = i < nrows ? rows[i] : batch->nrows;

		memcpy(others + from - i, mt_all_rows() + from, sizeof(MtRow) * (until - from));
		from = until + 1;
	}
	return mt_batch_select(batch, others, batch->nrows - nrows);
}
