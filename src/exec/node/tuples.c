/*
 * tuples.c
 *		Collect the tuples of one of PostgreSQL's nodes into batches.
 */
#include "compat.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "exec/node/tuples.h"

/* Batches start small and grow, so that a LIMIT above reads little ahead. */
#define FIRST_BATCH_ROWS 64
#define MAX_BATCH_ROWS 4096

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

static const MtVector *
load_values(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const MtTupleBatch *tuples = (const MtTupleBatch *) batch;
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

MtTupleBatch *
mt_tuple_batch_create(MtArena *arena, int ncolumns, const MtType *types,
					  const bool *wanted, int capacity)
{
	MtTupleBatch *batch = mt_arena_alloc(arena, sizeof(MtTupleBatch));

	mt_batch_init(&batch->batch, arena, ncolumns, 0, load_values);
	batch->types = types;
	batch->values = mt_arena_array(arena, Datum *, ncolumns);
	batch->nulls = mt_arena_array(arena, bool *, ncolumns);
	for (int i = 0; i < ncolumns; i++)
		if (wanted == NULL || wanted[i])
		{
			batch->values[i] = mt_arena_array(arena, Datum, capacity);
			batch->nulls[i] = mt_arena_array(arena, bool, capacity);
		}
	return batch;
}

static MtBatch *
tuples_next(MtSource *source)
{
	TupleSource *tuples = (TupleSource *) source;

	mt_arena_reset(tuples->arena);

	MtTupleBatch *batch = mt_tuple_batch_create(
		tuples->arena, tuples->ncolumns, tuples->types, NULL, tuples->batch_rows);
	Size bytes = 0;
	int nrows = 0;

	while (!tuples->finished && nrows < tuples->batch_rows &&
		   bytes < MT_TUPLE_BATCH_BYTES)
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
