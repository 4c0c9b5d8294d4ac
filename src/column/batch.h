/*
 * batch.h
 *		Up to MT_BATCH_ROWS rows whose columns are loaded when first asked for.
 *
 * A filter does not move data: it makes a batch that stands for some rows of
 * its parent.  A column asked of that batch is gathered from the nearest
 * ancestor that has it, or else loaded from the source for those rows alone.
 * Late decoding thus needs no planning.
 *
 * A source embeds MtBatch as the first field of its own struct.  A batch and
 * all that derives from it live until the source resets the arena, which it
 * does when asked for its next batch.
 */
#ifndef MT_BATCH_H
#define MT_BATCH_H

#include "column/lengths.h"

typedef struct MtBatch MtBatch;

/*
 * Load a column for the given rows of the batch, which ascend strictly, or for
 * all of them if rows is NULL.
 */
typedef const MtVector *(*MtBatchLoad)(MtBatch *batch, int column, const MtRow *rows,
									   int nrows);

/* A substring that a reader of text is looking for. */
typedef struct MtSieve
{
	const char *bytes; /* at least one */
	int length;
	bool fold; /* they are in lower case, and match either ASCII case */
} MtSieve;

/*
 * Load a text column in which values that lack the substring may have been made
 * empty.  NULL if that is no quicker than to load the column itself.
 */
typedef const MtVector *(*MtBatchSift)(MtBatch *batch, int column,
									   const MtSieve *sieve);

/*
 * Load the lengths of a column of strings, for rows as MtBatchLoad takes them.
 * NULL if that is no quicker than to load the column itself.
 */
typedef const MtVector *(*MtBatchMeasure)(MtBatch *batch, int column, MtLengthUnit unit,
										  const MtRow *rows, int nrows);

struct MtBatch
{
	int nrows;
	int ncolumns;
	MtArena *arena;
	const MtVector **columns; /* NULL where not loaded yet */
	MtBatchLoad load;		  /* may be NULL if every column is set */
	MtBatchSift sift;		  /* optional */
	MtBatchMeasure measure;	  /* optional */
	MtBatchLoad unpacked;	  /* optional: see mt_batch_unpacked */
};

extern void mt_batch_init(MtBatch *batch, MtArena *arena, int ncolumns, int nrows,
						  MtBatchLoad load);

extern const MtVector *mt_batch_column(MtBatch *batch, int column);

/* A column for some rows, as MtBatchLoad takes them.  Not remembered. */
extern const MtVector *mt_batch_column_rows(MtBatch *batch, int column,
											const MtRow *rows, int nrows);

/* As MtBatchSift, for any batch.  Not remembered. */
extern const MtVector *mt_batch_sift(MtBatch *batch, int column, const MtSieve *sieve);

/* As MtBatchMeasure, for any batch.  Not remembered. */
extern const MtVector *mt_batch_measure(MtBatch *batch, int column, MtLengthUnit unit,
										const MtRow *rows, int nrows);

/*
 * A column of numerics, of which some may be unpacked (see exec/expr/wide.h).  NULL if
 * none can be.  Remembered only if none is.
 */
extern const MtVector *mt_batch_unpacked(MtBatch *batch, int column, const MtRow *rows,
										 int nrows);

/* outer[rows[i]] for each i; outer itself if rows is NULL. */
extern const MtRow *mt_rows_compose(MtArena *arena, const MtRow *outer,
									const MtRow *rows, int nrows);

/* A batch of the given rows, which ascend strictly.  It keeps the array. */
extern MtBatch *mt_batch_select(MtBatch *batch, const MtRow *rows, int nrows);

/* The batch and rows that mt_batch_select made this one from, or NULL. */
extern const MtBatch *mt_batch_parent(const MtBatch *batch, const MtRow **rows);

#endif
