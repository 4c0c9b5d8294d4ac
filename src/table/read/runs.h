/*
 * runs.h
 *		Interleave sorted runs of rows without moving the rows.
 *
 * Merging gives a list of references.  A batch over such a list copies a column
 * only when asked for it.
 */
#ifndef MT_RUNS_H
#define MT_RUNS_H

#include "part/key.h"

/* Consecutive rows of a batch, in key order; never none. */
typedef struct MtSortedRun
{
	MtBatch *batch;
	const MtKeyColumn *keys; /* for all rows of the batch */
	int begin;
	int end;
} MtSortedRun;

/* A run's index, and a row of its batch. */
typedef uint32 MtRowRef;

#define MT_REF_RUN(ref) ((ref) / MT_BATCH_ROWS)
#define MT_REF_ROW(ref) ((MtRow) ((ref) % MT_BATCH_ROWS))
#define MT_REF(run, row) ((MtRowRef) (run) *MT_BATCH_ROWS + (row))
#define MT_MAX_RUNS ((int) (PG_INT32_MAX / MT_BATCH_ROWS))

typedef struct MtInterleaving
{
	const MtSortedRun *runs;
	int nruns;
	int nrows;
	MtRowRef *refs; /* in key order */
	bool *repeats;	/* if asked for: the row has the key of the one before */
} MtInterleaving;

typedef struct MtRunMerger MtRunMerger;

/* It lives in the current memory context. */
extern MtRunMerger *mt_run_merger_create(const MtKeyOrder *order);

/* The result is in the arena. */
extern MtInterleaving mt_merge_runs(MtRunMerger *merger, const MtSortedRun *runs,
									int nruns, bool find_repeats, MtArena *arena);

/* A lazy batch of 1 to MT_BATCH_ROWS distinct rows of the runs.  It keeps refs. */
extern MtBatch *mt_runs_batch(const MtSortedRun *runs, int nruns, const MtRowRef *refs,
							  int nrows, MtArena *arena);

extern MtBatch *mt_batch_reversed(MtBatch *batch);

/* A batch of all but the given rows, which ascend strictly. */
extern MtBatch *mt_batch_without(MtBatch *batch, const MtRow *rows, int nrows);

#endif
