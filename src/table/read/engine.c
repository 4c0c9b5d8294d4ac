/*
 * engine.c
 *		Choose the row of each key that survives.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "table/read/engine.h"

struct MtEngineState
{
	const MtSchema *schema;
	MtReadVersions versions;
	SortSupportData version_order; /* NULL is the lowest version */
};

MtEngineState *
mt_engine_create(const MtSchema *schema, MtReadVersions versions)
{
	MtEngineState *engine = palloc0(sizeof(MtEngineState));

	engine->schema = schema;
	engine->versions = versions;
	engine->version_order.ssup_cxt = CurrentMemoryContext;
	return engine;
}

static SortSupport
version_order(MtEngineState *engine, const MtColumn *column)
{
	SortSupport order = &engine->version_order;

	if (order->comparator == NULL)
	{
		order->ssup_collation = column->collation;
		order->ssup_nulls_first = true;

		MemoryContext caller = MemoryContextSwitchTo(order->ssup_cxt);

		PrepareSortSupportFromOrderingOp(
			lookup_type_cache(column->type.oid, TYPECACHE_LT_OPR)->lt_opr, order);
		MemoryContextSwitchTo(caller);
	}
	return order;
}

static inline const MtVector *
column_of(const MtSortedRun *runs, MtRowRef ref, int column)
{
	MtBatch *batch = runs[MT_REF_RUN(ref)].batch;

	return likely(batch->columns[column] != NULL) ? batch->columns[column]
												  : mt_batch_column(batch, column);
}

static inline int
compare_versions(MtEngineState *engine, const MtSortedRun *runs, MtRowRef a, MtRowRef b)
{
	int number = engine->schema->version_column - 1;
	const MtColumn *column = &engine->schema->columns[number];
	bool a_null;
	bool b_null;
	Datum x = mt_vector_datum(column_of(runs, a, number), &column->type, MT_REF_ROW(a),
							  &a_null);
	Datum y = mt_vector_datum(column_of(runs, b, number), &column->type, MT_REF_ROW(b),
							  &b_null);

	if (column->type.int_order && !a_null && !b_null)
		return ((int64) x > (int64) y) - ((int64) x < (int64) y);
	return ApplySortComparator(x, a_null, y, b_null, version_order(engine, column));
}

static inline int64
id_of(const MtEngineState *engine, const MtSortedRun *runs, MtRowRef ref)
{
	const MtVector *ids = column_of(runs, ref, MT_ID_COLUMN(engine->schema->ncolumns));

	return ids->ints[mt_vector_entry(ids, MT_REF_ROW(ref))];
}

static inline bool
supersedes(MtEngineState *engine, const MtSortedRun *runs, MtRowRef a, MtRowRef b)
{
	int order =
		engine->schema->version_column != 0 ? compare_versions(engine, runs, a, b) : 0;

	return order != 0 ? order > 0 : id_of(engine, runs, a) > id_of(engine, runs, b);
}

static void
keep_survivors(MtEngineState *engine, MtOutput *output)
{
	const MtInterleaving *input = &output->input;
	int count = 0;

	for (int i = 0; i < input->nrows;)
	{
		const bool *repeat = memchr(input->repeats + i, true, input->nrows - i);
		int end = repeat != NULL ? (int) (repeat - input->repeats) : input->nrows;

		memcpy(output->refs + count, input->refs + i, sizeof(MtRowRef) * (end - i));
		count += end - i;
		for (i = end; i < input->nrows && input->repeats[i]; i++)
			if (supersedes(engine, input->runs, input->refs[i],
						   output->refs[count - 1]))
				output->refs[count - 1] = input->refs[i];
	}
	output->nrows = count;
}

static MtKeyGroup *
list_groups(const MtInterleaving *input, int ngroups, MtArena *arena)
{
	MtKeyGroup *groups = mt_arena_array(arena, MtKeyGroup, ngroups);
	int group = -1;

	for (int i = 0; i < input->nrows; i++)
	{
		if (!input->repeats[i])
			groups[++group].begin = i;
		groups[group].end = i + 1;
	}
	return groups;
}

/* Within a key, rows of one run stay in their order, as a batch of them needs. */
static void
keep_the_others(const MtEngineState *engine, MtOutput *output, MtArena *arena)
{
	const MtInterleaving *input = &output->input;
	MtRowRef *others = mt_arena_array(arena, MtRowRef, input->nrows - output->nrows);
	int count = 0;
	int group = -1;

	output->survivors = mt_arena_array(arena, int64, input->nrows - output->nrows);
	for (int i = 0; i < input->nrows; i++)
	{
		group += !input->repeats[i];
		if (input->refs[i] == output->refs[group])
			continue;
		output->survivors[count] = id_of(engine, input->runs, output->refs[group]);
		others[count++] = input->refs[i];
	}
	output->refs = others;
	output->nrows = count;
}

/* Rows in other parts, or still to come, may bring such a sum back into range. */
static void
keep_overflows_apart(const MtEngineState *engine, MtOutput *output, MtArena *arena)
{
	const bool *overflows = mt_find_overflows(engine->schema, output, arena);
	const MtInterleaving *input = &output->input;

	if (overflows == NULL)
		return;

	MtOutput apart = {*input, 0, mt_arena_array(arena, MtRowRef, input->nrows),
					  mt_arena_array(arena, MtKeyGroup, input->nrows)};

	for (int g = 0; g < output->nrows; g++)
	{
		MtKeyGroup group = output->groups[g];

		if (!overflows[g])
		{
			apart.refs[apart.nrows] = output->refs[g];
			apart.groups[apart.nrows++] = group;
		}
		for (int i = group.begin; overflows[g] && i < group.end; i++)
		{
			apart.refs[apart.nrows] = input->refs[i];
			apart.groups[apart.nrows++] = (MtKeyGroup){i, i + 1};
		}
	}
	*output = apart;
}

MtOutput
mt_engine_combine(MtEngineState *engine, MtInterleaving input, MtArena *arena)
{
	MtOutput output = {input, 0, mt_arena_array(arena, MtRowRef, input.nrows)};
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	keep_survivors(engine, &output);
	MemoryContextSwitchTo(caller);
	if (engine->versions == MT_VERSIONS_SUPERSEDED)
		keep_the_others(engine, &output, arena);
	else if (engine->schema->options.engine == MT_ENGINE_SUMMING &&
			 output.nrows < input.nrows)
		output.groups = list_groups(&input, output.nrows, arena);
	if (output.groups != NULL && engine->versions == MT_VERSIONS_MERGED)
		keep_overflows_apart(engine, &output, arena);
	return output;
}

MtBatch *
mt_engine_hide_deleted(const MtEngineState *engine, MtBatch *batch)
{
	if (engine->versions != MT_VERSIONS_FINAL || engine->schema->deleted_column == 0)
		return batch;

	const MtVector *deleted =
		mt_batch_column(batch, engine->schema->deleted_column - 1);

	if (deleted->bounded && deleted->max == 0)
		return batch;

	MtRow *rows = mt_arena_array(batch->arena, MtRow, batch->nrows);
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		int entry = mt_vector_entry(deleted, row);

		rows[count] = (MtRow) row;
		count += mt_vector_entry_is_null(deleted, entry) || deleted->ints[entry] == 0;
	}
	return count > 0 ? mt_batch_select(batch, rows, count) : NULL;
}

void
mt_output_reverse(MtOutput *output)
{
	for (int i = 0, j = output->nrows - 1; i < j; i++, j--)
	{
		MtRowRef ref = output->refs[i];

		output->refs[i] = output->refs[j];
		output->refs[j] = ref;
		if (output->groups != NULL)
		{
			MtKeyGroup group = output->groups[i];

			output->groups[i] = output->groups[j];
			output->groups[j] = group;
		}
	}
}

MtBatch *
mt_copy_first_row(const MtSchema *schema, MtBatch *batch, MtArena *arena)
{
	MtBatch *copy = mt_arena_array(arena, MtBatch, 1);
	MtType id_type = mt_type_of(INT8OID);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	mt_batch_init(copy, arena, batch->ncolumns, 1, NULL);
	for (int c = 0; c < batch->ncolumns; c++)
	{
		const MtType *type = c < schema->ncolumns ? &schema->columns[c].type : &id_type;
		bool isnull;
		Datum value = mt_vector_datum(mt_batch_column(batch, c), type, 0, &isnull);

		if (!isnull)
			value = datumCopy(value, type->by_value, type->length);
		copy->columns[c] = mt_vector_constant(arena, type, value, isnull);
	}
	MemoryContextSwitchTo(caller);
	return copy;
}
