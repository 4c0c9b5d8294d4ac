/*
 * batch.c
 *		Lazy columns, and batches that stand for some rows of another.
 */
#include "compat.h"

#include "column/batch.h"

typedef struct Selection
{
	MtBatch batch;
	MtBatch *parent;
	const MtRow *rows;
} Selection;

void
mt_batch_init(MtBatch *batch, MtArena *arena, int ncolumns, int nrows, MtBatchLoad load)
{
	batch->nrows = nrows;
	batch->ncolumns = ncolumns;
	batch->arena = arena;
	batch->columns = mt_arena_array0(arena, const MtVector *, ncolumns);
	batch->load = load;
	batch->sift = NULL;
	batch->measure = NULL;
	batch->unpacked = NULL;
}

const MtVector *
mt_batch_column(MtBatch *batch, int column)
{
	Assert(column >= 0 && column < batch->ncolumns);
	if (batch->columns[column] == NULL)
		batch->columns[column] = batch->load(batch, column, NULL, batch->nrows);
	return batch->columns[column];
}

const MtVector *
mt_batch_column_rows(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	if (rows == NULL || nrows == batch->nrows)
		return mt_batch_column(batch, column);
	if (batch->columns[column] != NULL)
		return mt_vector_gather(batch->arena, batch->columns[column], rows, nrows);
	return batch->load(batch, column, rows, nrows);
}

const MtVector *
mt_batch_sift(MtBatch *batch, int column, const MtSieve *sieve)
{
	if (batch->sift == NULL || batch->columns[column] != NULL)
		return NULL;
	return batch->sift(batch, column, sieve);
}

const MtVector *
mt_batch_measure(MtBatch *batch, int column, MtLengthUnit unit, const MtRow *rows,
				 int nrows)
{
	if (batch->measure == NULL || batch->columns[column] != NULL)
		return NULL;
	return batch->measure(batch, column, unit, nrows == batch->nrows ? NULL : rows,
						  nrows);
}

const MtVector *
mt_batch_unpacked(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	if (batch->unpacked == NULL || batch->columns[column] != NULL)
		return NULL;

	bool all = nrows == batch->nrows;
	const MtVector *vector = batch->unpacked(batch, column, all ? NULL : rows, nrows);

	if (all && vector != NULL && vector->rep != MT_REP_POINTER)
		batch->columns[column] = vector;
	return vector;
}

const MtRow *
mt_rows_compose(MtArena *arena, const MtRow *outer, const MtRow *rows, int nrows)
{
	if (rows == NULL)
		return outer;

	MtRow *composed = mt_arena_array(arena, MtRow, nrows);

	for (int i = 0; i < nrows; i++)
		composed[i] = outer[rows[i]];
	return composed;
}

static const MtVector *
load_selected(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const Selection *selection = (const Selection *) batch;

	return mt_batch_column_rows(
		selection->parent, column,
		mt_rows_compose(batch->arena, selection->rows, rows, nrows), nrows);
}

static const MtVector *
sift_selected(MtBatch *batch, int column, const MtSieve *sieve)
{
	const Selection *selection = (const Selection *) batch;

	/* A few rows are decoded sooner than all are sifted. */
	const MtVector *all = batch->nrows * 4 < selection->parent->nrows
							  ? NULL
							  : mt_batch_sift(selection->parent, column, sieve);

	return all ? mt_vector_gather(batch->arena, all, selection->rows, batch->nrows)
			   : NULL;
}

static const MtVector *
measure_selected(MtBatch *batch, int column, MtLengthUnit unit, const MtRow *rows,
				 int nrows)
{
	const Selection *selection = (const Selection *) batch;

	return mt_batch_measure(selection->parent, column, unit,
							mt_rows_compose(batch->arena, selection->rows, rows, nrows),
							nrows);
}

static const MtVector *
unpacked_selected(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const Selection *selection = (const Selection *) batch;

	return mt_batch_unpacked(
		selection->parent, column,
		mt_rows_compose(batch->arena, selection->rows, rows, nrows), nrows);
}

MtBatch *
mt_batch_select(MtBatch *batch, const MtRow *rows, int nrows)
{
	if (nrows == batch->nrows)
		return batch;

	Selection *selection = mt_arena_alloc(batch->arena, sizeof(Selection));

	mt_batch_init(&selection->batch, batch->arena, batch->ncolumns, nrows,
				  load_selected);
	selection->batch.sift = sift_selected;
	selection->batch.measure = measure_selected;
	selection->batch.unpacked = unpacked_selected;
	selection->parent = batch;
	selection->rows = rows;
	return &selection->batch;
}

const MtBatch *
mt_batch_parent(const MtBatch *batch, const MtRow **rows)
{
	const Selection *selection = (const Selection *) batch;

	if (batch->load != load_selected)
		return NULL;
	*rows = selection->rows;
	return selection->parent;
}
