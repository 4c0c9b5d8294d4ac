/*
 * read.c
 *		The row-form rows that a snapshot sees, as batches.
 *
 * A batch is the visible rows of one chunk, so where it ends depends on the ids
 * alone and not on what this backend has kept.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "rows/chunk.h"
#include "rows/patch.h"

/* A batch of wide rows ends early. */
#define BATCH_KILOBYTES 2048

typedef struct RowBatch
{
	MtBatch batch;
	Relation rel;
	const MtSchema *schema;
	Snapshot snapshot;
	const MtCandidates *among; /* NULL for all ids */

	MtChunk *chunk;
	MtRow *rows; /* of the chunk */
	int nrows;

	/* The chunk's arrays may be replaced while the batch lives. */
	const Datum *values;
	const bool *nulls;
	Size stride;
	HeapTuple *large; /* for each of rows, if any overflows */
} RowBatch;

/* Whether an MVCC snapshot sees a transaction that is known to have committed. */
static inline bool
sees_commit(TransactionId xid, Snapshot snapshot)
{
	return (int32) (xid - snapshot->xmin) < 0 || xid == FrozenTransactionId ||
		   !XidInMVCCSnapshot(xid, snapshot);
}

static bool
sees_unsettled_insert(const RowBatch *batch, int index)
{
	MtChunkRow *row = &batch->chunk->rows[index];

	if (!TransactionIdIsValid(row->inserted.xid) ||
		mt_stamp_unfinished(row->inserted, batch->snapshot))
		return false;

	/* It may have been withdrawn, or frozen, since it was copied. */
	if ((row->flags & MT_ROW_SPECULATIVE) ||
		!TransactionIdIsCurrentTransactionId(row->inserted.xid))
		mt_chunk_refresh_row(batch->rel, batch->chunk, index);
	if (TransactionIdIsCurrentTransactionId(row->inserted.xid))
		return true;
	if (mt_stamp_visible(row->inserted, batch->snapshot))
		row->flags |= MT_ROW_COMMITTED;
	else
		row->inserted.xid = InvalidTransactionId;
	return (row->flags & MT_ROW_COMMITTED) != 0;
}

/* List the rows whose insert is seen and that are not known dead.  Returns the end. */
static int
select_inserted(RowBatch *batch, int first, int end, const MtFoldMark *next)
{
	const MtChunkRow *rows = batch->chunk->rows;
	Snapshot snapshot = batch->snapshot;
	TransactionId own = GetCurrentTransactionIdIfAny();
	bool serializable = IsolationIsSerializable();
	uint32 kilobytes = 0;
	int nrows = 0;
	int i;

	for (i = first; i < end && kilobytes < BATCH_KILOBYTES; i++)
	{
		const MtChunkRow *row = &rows[i];
		bool seen;

		if (row->flags & MT_ROW_COMMITTED)
			seen = sees_commit(row->inserted.xid, snapshot);
		else if (row->inserted.xid == own && TransactionIdIsValid(own) &&
				 !(row->flags & MT_ROW_SPECULATIVE))
			seen = row->inserted.cid < snapshot->curcid;
		else
			seen = sees_unsettled_insert(batch, i);
		if (!seen)
		{
			if (serializable)
				mt_note_unseen_write(batch->rel, row->inserted.xid, snapshot);
			continue;
		}
		kilobytes += row->kilobytes;
		if ((!TransactionIdIsValid(row->deleted_by) ||
			 !sees_commit(row->deleted_by, snapshot)) &&
			(next == NULL || mt_fold_covers(next, batch->chunk->first_id + i)))
			batch->rows[nrows++] = (MtRow) i;
	}
	batch->nrows = nrows;
	return i;
}

typedef struct Deletions
{
	RowBatch *batch;
	int read;
	int kept;
} Deletions;

static void
drop_if_deleted(void *arg, MtRowId id, MtPatch patch)
{
	Deletions *deletions = arg;
	RowBatch *batch = deletions->batch;
	MtRow row = (MtRow) (id - batch->chunk->first_id);

	while (deletions->read < batch->nrows && batch->rows[deletions->read] < row)
		batch->rows[deletions->kept++] = batch->rows[deletions->read++];
	if (deletions->read == batch->nrows || batch->rows[deletions->read] != row ||
		!mt_stamp_visible(patch.stamp, batch->snapshot))
		return;
	deletions->read++;
	if (!TransactionIdIsCurrentTransactionId(patch.stamp.xid))
		batch->chunk->rows[row].deleted_by = patch.stamp.xid;
}

/*
 * Patches answer here, not the deletion log: a row can stay in row form after a
 * fold has moved past its deletion.
 */
static void
drop_deleted(RowBatch *batch)
{
	MtRowId first_id = batch->chunk->first_id;
	Deletions deletions = {batch};

	mt_patch_visit_endings(batch->rel, first_id + batch->rows[0],
						   first_id + batch->rows[batch->nrows - 1], drop_if_deleted,
						   &deletions);
	if (deletions.kept == deletions.read)
		return;
	memmove(&batch->rows[deletions.kept], &batch->rows[deletions.read],
			(batch->nrows - deletions.read) * sizeof(MtRow));
	batch->nrows -= deletions.read - deletions.kept;
}

/* Read the rows that the chunk has no values for. */
static void
read_large_rows(RowBatch *batch)
{
	MtArena *arena = batch->batch.arena;

	for (int i = 0; batch->chunk->has_large_rows && i < batch->nrows; i++)
	{
		if (!(batch->chunk->rows[batch->rows[i]].flags & MT_ROW_OVERFLOWS))
			continue;
		if (batch->large == NULL)
			batch->large = mt_arena_array0(arena, HeapTuple, batch->nrows);

		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

		batch->large[i] =
			mt_rows_read(batch->rel, batch->chunk->first_id + batch->rows[i]);
		MemoryContextSwitchTo(caller);
	}
}

static const MtVector *
load_system_column(const RowBatch *batch, bool is_id, const MtRow *wanted, int nwanted)
{
	int64 *words = mt_arena_array(batch->batch.arena, int64, nwanted);

	for (int i = 0; i < nwanted; i++)
	{
		int row = batch->rows[wanted != NULL ? wanted[i] : i];

		words[i] = is_id ? (int64) batch->chunk->first_id + row
						 : batch->chunk->rows[row].inserted.xid;
	}
	return mt_vector_make(batch->batch.arena, MT_REP_INT, words, NULL, nwanted);
}

static const MtVector *
load_column(MtBatch *base, int column, const MtRow *wanted, int nwanted)
{
	const RowBatch *batch = (const RowBatch *) base;

	if (column >= batch->schema->ncolumns)
		return load_system_column(batch, column == batch->schema->ncolumns, wanted,
								  nwanted);

	const MtColumn *described = &batch->schema->columns[column];
	const Datum *values = batch->values + column * batch->stride;
	const bool *nulls = batch->nulls + column * batch->stride;
	int first = batch->rows[0];

	if (!described->stored)
		return mt_vector_constant(base->arena, &described->type, 0, true);
	if (wanted == NULL && batch->large == NULL &&
		batch->rows[nwanted - 1] - first == nwanted - 1)
		return mt_vector_from_datums(base->arena, &described->type, values + first,
									 nulls + first, nwanted);

	Datum *some_values = mt_arena_array(base->arena, Datum, nwanted);
	bool *some_nulls = mt_arena_array(base->arena, bool, nwanted);

	for (int i = 0; i < nwanted; i++)
	{
		int index = wanted != NULL ? wanted[i] : i;

		some_values[i] = values[batch->rows[index]];
		some_nulls[i] = nulls[batch->rows[index]];
		if (batch->large != NULL && batch->large[index] != NULL)
			some_values[i] = heap_getattr(batch->large[index], column + 1,
										  batch->schema->desc, &some_nulls[i]);
	}
	return mt_vector_from_datums(base->arena, &described->type, some_values, some_nulls,
								 nwanted);
}

/* The first ids from the given one on that the mark leaves out. */
static MtIdRange
open_ids(const MtFoldMark *mark, MtRowId from)
{
	uint64 i = 0;

	while (mt_fold_open_range(mark, i).last < from)
		i++;

	MtIdRange range = mt_fold_open_range(mark, i);

	return (MtIdRange){Max(range.first, from), range.last};
}

static MtRowId
next_candidate(const MtCandidates *among, MtRowId from)
{
	int low = 0;

	for (int high = among->count; low < high;)
	{
		int middle = (low + high) / 2;

		if (among->ids[middle] < from)
			low = middle + 1;
		else
			high = middle;
	}
	return low < among->count ? among->ids[low] : among->rest;
}

/* Select from the next chunk, and move *from past what was looked at. */
static void
select_rows(RowBatch *batch, const MtFoldMark *mark, const MtFoldMark *next,
			MtRowId *from, MtArena *arena)
{
	MtChunkRequest request = {batch->rel, batch->schema, batch->snapshot,
							  open_ids(mark, *from), .keep = next == NULL};

	if (batch->among != NULL && request.ids.first < batch->among->rest)
	{
		*from = next_candidate(batch->among, request.ids.first);
		if (*from > request.ids.first)
			return;
		request.ids.last = *from;
		request.keep = false;
	}

	MtChunkPin *pin;
	MtChunk *chunk = mt_chunk_get(&request, mt_arena_context(arena), &pin);

	if (chunk == NULL)
	{
		*from =
			request.ids.last == PG_UINT64_MAX ? PG_UINT64_MAX : request.ids.last + 1;
		return;
	}

	MtRowId first = Max(request.ids.first, chunk->first_id);
	MtRowId last = Min(request.ids.last, chunk->first_id + chunk->count - 1);

	if (batch->rows == NULL)
		batch->rows = mt_arena_array(arena, MtRow, MT_CHUNK_IDS);
	batch->chunk = chunk;
	*from = chunk->first_id + select_inserted(batch, (int) (first - chunk->first_id),
											  (int) (last + 1 - chunk->first_id), next);
	if (batch->nrows > 0)
		drop_deleted(batch);
	if (batch->nrows == 0)
		mt_chunk_release(pin);
}

static MtBatch *
read_rows(Relation rel, Snapshot snapshot, const MtFoldMark *mark,
		  const MtFoldMark *next, const MtCandidates *among, MtRowId *from,
		  MtArena *arena)
{
	RowBatch found = {
		.rel = rel, .schema = mt_schema_get(rel), .snapshot = snapshot, .among = among};

	if (*from == 0)
		mt_chunks_review(rel, mark, snapshot);
	while (found.nrows == 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (*from == PG_UINT64_MAX)
			return NULL;
		select_rows(&found, mark, next, from, arena);
	}

	RowBatch *batch = mt_arena_alloc(arena, sizeof(RowBatch));

	*batch = found;
	mt_batch_init(&batch->batch, arena, batch->schema->ncolumns + 2, batch->nrows,
				  load_column);
	batch->values = batch->chunk->values;
	batch->nulls = batch->chunk->nulls;
	batch->stride = batch->chunk->capacity;
	read_large_rows(batch);
	return &batch->batch;
}

MtBatch *
mt_fold_read_rows(Relation rel, Snapshot snapshot, const MtFoldMark *mark,
				  const MtFoldMark *next, MtRowId *from, MtArena *arena)
{
	return read_rows(rel, snapshot, mark, next, NULL, from, arena);
}

MtBatch *
mt_fold_read_among(Relation rel, Snapshot snapshot, const MtFoldMark *mark,
				   const MtCandidates *among, MtRowId *from, MtArena *arena)
{
	return read_rows(rel, snapshot, mark, NULL, among, from, arena);
}
