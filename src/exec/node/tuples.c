/*
 * tuples.c
 *		Collect the tuples of one of PostgreSQL's nodes into batches.
 */
#include "compat.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "exec/node/source.h"

/* Batches start small and grow, so that a LIMIT above reads little ahead. */
#define FIRST_BATCH_ROWS 64
#define MAX_BATCH_ROWS 4096
#define MAX_BATCH_BYTES ((Size) 1024 * 1024)

typedef struct TupleSource
{
	MtSource source;
	PlanState *plan;
	MtArena *arena;
	int ncolumns;
	MtType *types;
	int batch_rows;
	bool finished;
} TupleSource;

typedef struct TupleBatch
{
	MtBatch batch;
	const MtType *types;
	Datum **values;
	bool **nulls;
} TupleBatch;

/* Only now are values detoasted, and only those of the rows that are wanted. */
static const MtVector *
load_values(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const TupleBatch *tuples = (const TupleBatch *) batch;
	const MtVector *raw =
		mt_vector_make(batch->arena, MT_REP_INT, tuples->values[column],
					   tuples->nulls[column], batch->nrows);

	if (rows != NULL)
		raw = mt_vector_gather(batch->arena, raw, rows, nrows);
	return mt_vector_from_datums(batch->arena, &tuples->types[column], raw->datums,
								 raw->nulls, nrows);
}

/* Copy a value out of its slot, and add its detoasted size to *bytes. */
static Datum
keep_value(MtArena *arena, const MtType *type, Datum value, Size *bytes)
{
	const char *pointer = DatumGetPointer(value);
	Size size;

	if (type->length != -1)
		*bytes += size = datumGetSize(value, false, type->length);
	else if (VARATT_IS_EXTERNAL(pointer) || VARATT_IS_COMPRESSED(pointer))
	{
		*bytes += toast_raw_datum_size(value);
		size = VARSIZE_ANY(pointer);
		if (VARATT_IS_EXTERNAL(pointer) && !VARATT_IS_EXTERNAL_ONDISK(pointer))
		{
			MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

			value = PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
			MemoryContextSwitchTo(caller);
			return value;
		}
	}
	else
		*bytes += size = VARSIZE_ANY(pointer);
	return PointerGetDatum(memcpy(mt_arena_alloc(arena, size), pointer, size));
}

static TupleBatch *
start_batch(TupleSource *tuples)
{
	MtArena *arena = tuples->arena;

	mt_arena_reset(arena);

	TupleBatch *batch = mt_arena_alloc(arena, sizeof(TupleBatch));

	mt_batch_init(&batch->batch, arena, tuples->ncolumns, 0, load_values);
	batch->types = tuples->types;
	batch->values = mt_arena_array(arena, Datum *, tuples->ncolumns);
	batch->nulls = mt_arena_array(arena, bool *, tuples->ncolumns);
	for (int i = 0; i < tuples->ncolumns; i++)
	{
		batch->values[i] = mt_arena_array(arena, Datum, tuples->batch_rows);
		batch->nulls[i] = mt_arena_array(arena, bool, tuples->batch_rows);
	}
	return batch;
}

static MtBatch *
tuples_next(MtSource *source)
{
	TupleSource *tuples = (TupleSource *) source;
	TupleBatch *batch = start_batch(tuples);
	Size bytes = 0;
	int nrows = 0;

	while (!tuples->finished && nrows < tuples->batch_rows && bytes < MAX_BATCH_BYTES)
	{
		TupleTableSlot *slot = ExecProcNode(tuples->plan);

		if ((tuples->finished = TupIsNull(slot)))
			break;
		slot_getsomeattrs(slot, tuples->ncolumns);
		for (int i = 0; i < tuples->ncolumns; i++)
		{
			Datum value = slot->tts_values[i];

			if (!tuples->types[i].by_value && !slot->tts_isnull[i])
				value = keep_value(tuples->arena, &tuples->types[i], value, &bytes);
			batch->values[i][nrows] = value;
			batch->nulls[i][nrows] = slot->tts_isnull[i];
		}
		nrows++;
	}
	if (nrows == tuples->batch_rows)
		tuples->batch_rows = Min(nrows * 4, MAX_BATCH_ROWS);
	batch->batch.nrows = nrows;
	return nrows > 0 ? &batch->batch : NULL;
}

static void
tuples_reset(MtSource *source)
{
	((TupleSource *) source)->finished = false;
	((TupleSource *) source)->batch_rows = FIRST_BATCH_ROWS;
}

MtSource *
mt_tuple_source_create(PlanState *plan)
{
	static const MtSourceMethods methods = {tuples_next, tuples_reset};
	TupleSource *tuples = palloc0(sizeof(TupleSource));
	TupleDesc desc = ExecGetResultType(plan);

	tuples->source.methods = &methods;
	tuples->plan = plan;
	tuples->arena = mt_arena_create();
	tuples->ncolumns = desc->natts;
	tuples->types = palloc(sizeof(MtType) * desc->natts);
	tuples->batch_rows = FIRST_BATCH_ROWS;
	for (int i = 0; i < desc->natts; i++)
		tuples->types[i] = mt_type_of(TupleDescAttr(desc, i)->atttypid);
	return &tuples->source;
}
