/*
 * fold.h
 *		What a fold moves into parts and masks, and what may be removed after it.
 *
 * A fold works under one MVCC snapshot, taken after the table's fold lock:
 *
 * 1. next = mt_fold_plan(rel, snapshot, &mark, ...), where mark is the visible one;
 * 2. it writes the rows of mt_fold_read_rows() into parts, with their ids;
 * 3. it adds the deletions that the snapshot sees to the parts' masks
 *    (mt_snapshot_take() computes each part's new mask);
 * 4. it publishes next in the same transaction.
 *
 * Nothing in this stage is written by a fold.  A snapshot that sees the new
 * mark skips what it covers, and older snapshots go on using the old entries
 * until mt_fold_remove() takes them away.
 */
#ifndef MT_FOLD_H
#define MT_FOLD_H

#include "column/batch.h"
#include "rows/id.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#define MT_FOLD_RANGES 15

typedef struct MtIdRange
{
	MtRowId first;
	MtRowId last;
} MtIdRange;

/* Stored as it is.  All zeros say that nothing was ever folded. */
typedef struct MtFoldMark
{
	/* Deletions logged before this position are in masks. */
	uint64 deletions_from;

	/* A row-form row is folded unless its id is >= tail or in one of the ranges. */
	MtRowId tail;
	uint64 nranges;
	MtIdRange ranges[MT_FOLD_RANGES];
} MtFoldMark;

extern bool mt_fold_covers(const MtFoldMark *mark, MtRowId id);

/* The ids that a mark leaves out: its ranges in order, then at nranges the tail. */
static inline MtIdRange
mt_fold_open_range(const MtFoldMark *mark, uint64 i)
{
	return i < mark->nranges ? mark->ranges[i] : (MtIdRange){mark->tail, PG_UINT64_MAX};
}

/*
 * The mark that holds once everything the snapshot sees is folded.  If nrows is
 * not NULL it gets the number of row-form rows that the fold retires, dead ones
 * included, with one for each reservation.  inserting says that a statement of this
 * transaction is still writing to the table.
 */
extern MtFoldMark mt_fold_plan(Relation rel, Snapshot snapshot, const MtFoldMark *mark,
							   bool inserting, uint64 *nrows);

/*
 * The next batch, in id order, of the rows that the snapshot sees and that mark
 * does not cover but next does; next may be NULL for "covers all".  Start with
 * *from = 0; it is advanced.  NULL at the end.  Column i is attribute i + 1,
 * with defaults of added columns applied; column natts holds the row ids and
 * column natts + 1 the inserting xids.  Equal arguments give equal batches.
 */
extern MtBatch *mt_fold_read_rows(Relation rel, Snapshot snapshot,
								  const MtFoldMark *mark, const MtFoldMark *next,
								  MtRowId *from, MtArena *arena);

/* Some ids in ascending order, and all from rest on. */
typedef struct MtCandidates
{
	MtRowId rest;
	int count;
	MtRowId ids[FLEXIBLE_ARRAY_MEMBER];
} MtCandidates;

/* The same with no next mark, among some ids or, if that is NULL, all. */
extern MtBatch *mt_fold_read_among(Relation rel, Snapshot snapshot,
								   const MtFoldMark *mark, const MtCandidates *among,
								   MtRowId *from, MtArena *arena);

/* What a snapshot sees of the row-form rows that a mark does not cover. */
typedef struct MtUnfolded
{
	uint64 rows; /* deleted ones included */
	uint64 bytes;
	uint64 transactions; /* that inserted them, counted by runs of ids */
	uint64 deletions;	 /* logged since the mark */
} MtUnfolded;

extern MtUnfolded mt_fold_measure(Relation rel, Snapshot snapshot,
								  const MtFoldMark *mark);

/*
 * Remove the rows, patches and logged deletions that a mark covers.  Every
 * snapshot must see this mark or a later one; published_by is the transaction
 * that added it, for standbys.  Returns whether any entry remains.
 */
extern bool mt_fold_remove(Relation rel, const MtFoldMark *mark,
						   TransactionId published_by);

/* Leave no xid older than cutoff, which must be at or before the horizon. */
extern void mt_fold_freeze(Relation rel, TransactionId cutoff);

#endif
