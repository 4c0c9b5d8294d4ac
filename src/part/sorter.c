/*
 * sorter.c
 *		Sort buffered rows by the expressions of a table's keys.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "column/codec/stream.h"
#include "column/sort.h"
#include "part/buffer.h"
#include "part/key.h"
#include "part/sorter.h"

/* For each row: a key's value, and its place in the buffer and in a partition. */
#define BYTES_PER_KEY 9
#define BYTES_PER_ROW (MT_SORT_BYTES_PER_ROW + 9)

typedef struct SortKey
{
	const MtKey *key;
	MtEvaluator *evaluator; /* NULL for a plain column */

	/* For each row, while sorting. */
	Datum *values;
	bool *nulls; /* NULL if no row is null */
} SortKey;

struct MtSorter
{
	MemoryContext context;
	MemoryContext ranges_context;
	MtRowBuffer buffer;
	bool by_partition; /* then the partition key is the first key */
	int nkeys;
	SortKey *keys;
	Size sort_bytes_per_row;
	bool sorted;
};

static void
add_key(MtSorter *sorter, const MtKey *key)
{
	SortKey *sort_key = &sorter->keys[sorter->nkeys++];

	sort_key->key = key;
	if (key->value.attnum == 0)
		sort_key->evaluator = mt_evaluator_create(sorter->buffer.schema, &key->value);
}

static Size
sort_bytes_of_key(const MtKey *key)
{
	return BYTES_PER_KEY + (key->value.type.int_order ? 0 : MT_RANK_BYTES_PER_ROW);
}

static Size
sort_bytes_per_row(const MtSchema *schema)
{
	Size bytes =
		BYTES_PER_ROW + (schema->partition ? sort_bytes_of_key(schema->partition) : 0);

	for (int k = 0; k < schema->nkeys; k++)
		bytes += sort_bytes_of_key(&schema->keys[k]);
	return bytes;
}

Size
mt_sorter_row_bytes(const MtSchema *schema)
{
	return MAXALIGN(mt_buffer_row_bytes(schema)) + sort_bytes_per_row(schema);
}

MtSorter *
mt_sorter_create(const MtSchema *schema, bool by_partition)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree sorter", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MtSorter *sorter = palloc0(sizeof(MtSorter));

	sorter->context = context;
	sorter->ranges_context =
		AllocSetContextCreate(context, "mergetree sorted ranges", ALLOCSET_SMALL_SIZES);
	sorter->by_partition = by_partition && schema->partition != NULL;
	sorter->keys = palloc0(sizeof(SortKey) * (schema->nkeys + 1));
	sorter->sort_bytes_per_row = sort_bytes_per_row(schema);
	mt_buffer_init(&sorter->buffer, schema);
	if (by_partition && schema->partition != NULL)
		add_key(sorter, schema->partition);
	for (int k = 0; k < schema->nkeys; k++)
		add_key(sorter, &schema->keys[k]);
	MemoryContextSwitchTo(caller);
	return sorter;
}

void
mt_sorter_destroy(MtSorter *sorter)
{
	MemoryContextDelete(sorter->context);
}

void
mt_sorter_reset(MtSorter *sorter)
{
	mt_buffer_reset(&sorter->buffer);
	MemoryContextReset(sorter->ranges_context);
	sorter->sorted = false;
}

void
mt_sorter_add(MtSorter *sorter, const Datum *values, const bool *nulls, uint64 row_id)
{
	Assert(!sorter->sorted);
	mt_buffer_add(&sorter->buffer, values, nulls, row_id);
}

void
mt_sorter_add_batch(MtSorter *sorter, MtBatch *batch)
{
	Assert(!sorter->sorted);
	mt_buffer_add_batch(&sorter->buffer, batch, 0, batch->nrows);
}

int64
mt_sorter_rows(const MtSorter *sorter)
{
	return sorter->buffer.nrows;
}

Size
mt_sorter_bytes(const MtSorter *sorter)
{
	return sorter->buffer.bytes + sorter->buffer.nrows * sorter->sort_bytes_per_row;
}

uint64
mt_sorter_row(const MtSorter *sorter, int64 n, Datum *values, bool *nulls)
{
	mt_buffer_row(&sorter->buffer, n, values, nulls);
	return (uint64) sorter->buffer.rows[n][sorter->buffer.schema->ncolumns];
}

void
mt_sorter_renumber(MtSorter *sorter, int64 first, uint64 first_id)
{
	int column = sorter->buffer.schema->ncolumns;

	for (int64 i = first; i < sorter->buffer.nrows; i++)
		sorter->buffer.rows[i][column] = (int64) first_id + (i - first);
}

MtBatch *
mt_sorter_batch(MtSorter *sorter, MtArena *arena, int64 first, int nrows)
{
	return mt_buffer_batch(&sorter->buffer, arena, first, nrows, true);
}

static MtKeyColumn
evaluate_key(const SortKey *key, MtBatch *batch)
{
	const MtRowExpr *value = &key->key->value;

	return mt_key_column_of(batch->arena,
							key->evaluator != NULL
								? mt_evaluate_batch(key->evaluator, batch)
								: mt_batch_column(batch, value->attnum - 1),
							&value->type, batch->nrows);
}

static void
keep_key_values(SortKey *key, MtKeyColumn column, int64 first, int count, int64 nrows)
{
	const MtType *type = &key->key->value.type;

	memcpy(key->values + first, column.values, sizeof(Datum) * count);
	if (column.nulls != NULL)
	{
		if (key->nulls == NULL)
			key->nulls = mt_huge_array(bool, nrows, MCXT_ALLOC_ZERO);
		memcpy(key->nulls + first, column.nulls, count);
	}

	/* Other Datums point into the buffer, which outlives the batch. */
	if (!type->by_value && (key->evaluator != NULL || type->rep == MT_REP_DECIMAL))
		for (int i = 0; i < count; i++)
			if (column.nulls == NULL || !column.nulls[i])
				key->values[first + i] =
					datumCopy(column.values[i], false, type->length);
}

static void
evaluate_keys(MtSorter *sorter, MtArena *arena)
{
	/* Few enough rows that they stay in the cache from one key to the next. */
	const int step = 1024;
	int64 nrows = sorter->buffer.nrows;

	for (int k = 0; k < sorter->nkeys; k++)
	{
		sorter->keys[k].values = mt_huge_array(Datum, nrows, 0);
		sorter->keys[k].nulls = NULL;
	}
	for (int64 first = 0; first < nrows; first += step)
	{
		int count = (int) Min(step, nrows - first);
		MtBatch *batch = mt_buffer_batch(&sorter->buffer, arena, first, count, false);

		for (int k = 0; k < sorter->nkeys; k++)
			keep_key_values(&sorter->keys[k], evaluate_key(&sorter->keys[k], batch),
							first, count, nrows);
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
sort_by(const MtSorter *sorter, MtRowOrder *order, int first, int count)
{
	MtSortKey *keys = palloc(sizeof(MtSortKey) * count);

	for (int k = 0; k < count; k++)
	{
		const SortKey *source = &sorter->keys[first + k];
		const MtKey *key = source->key;

		keys[k] = (MtSortKey){key->value.type.int_order ? MT_SORT_INTS : MT_SORT_DATUMS,
							  (const int64 *) source->values,
							  source->nulls,
							  key->descending,
							  key->nulls_first,
							  &key->value.type,
							  key->sort_operator,
							  key->value.collation};
	}
	mt_row_order_refine(order, keys, count);
}

/* Put the buffer's rows in order, and flag those that start a partition. */
static const bool *
sort_rows(MtSorter *sorter)
{
	int64 nrows = sorter->buffer.nrows;
	MtRowOrder order = mt_row_order_create((uint32) nrows);

	sort_by(sorter, &order, 0, sorter->by_partition);

	const bool *starts = memcpy(mt_huge_array(bool, nrows, 0), order.starts, nrows);

	sort_by(sorter, &order, sorter->by_partition, sorter->nkeys - sorter->by_partition);

	int64 **sorted = mt_huge_array(int64 *, nrows, 0);

	for (int64 i = 0; i < nrows; i++)
		sorted[i] = sorter->buffer.rows[order.rows[i]];
	memcpy(sorter->buffer.rows, sorted, sizeof(int64 *) * nrows);
	return starts;
}

static int
find_partitions(MtSorter *sorter, const bool *starts, MtArena *arena,
				MtBytesOut *ranges)
{
	const SortKey *key = &sorter->keys[0];
	const MtType *type = &key->key->value.type;
	int64 nrows = sorter->buffer.nrows;

	for (int64 first = 0, end; first < nrows; first = end)
	{
		MtKeyColumn column =
			evaluate_key(key, mt_buffer_batch(&sorter->buffer, arena, first, 1, false));
		MtSortedRange range = {.first = first,
							   .partition_is_null =
								   column.nulls != NULL && column.nulls[0]};
		MemoryContext caller = MemoryContextSwitchTo(sorter->ranges_context);

		for (end = first + 1; end < nrows && !starts[end]; end++)
			;
		range.nrows = end - first;
		if (!range.partition_is_null)
			range.partition = datumCopy(column.values[0], type->by_value, type->length);
		mt_put_bytes(ranges, &range, sizeof(range));
		MemoryContextSwitchTo(caller);
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
	return (int) (ranges->size / sizeof(MtSortedRange));
}

int
mt_sorter_sort(MtSorter *sorter, const MtSortedRange **ranges)
{
	int64 nrows = sorter->buffer.nrows;
	MtSortedRange *all =
		MemoryContextAlloc(sorter->ranges_context, sizeof(MtSortedRange));
	int nranges = nrows > 0;

	*all = (MtSortedRange){.nrows = nrows, .partition_is_null = true};
	*ranges = all;
	sorter->sorted = true;
	if (nrows == 0 || sorter->nkeys == 0)
		return nranges;
	if (nrows >= PG_UINT32_MAX)
		elog(ERROR, "too many rows to sort in memory");

	MemoryContext work = AllocSetContextCreate(sorter->context, "mergetree sort",
											   ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	MtArena *arena = mt_arena_create();

	evaluate_keys(sorter, arena);

	const bool *starts = sort_rows(sorter);

	if (sorter->by_partition)
	{
		MtBytesOut found = {0};

		nranges = find_partitions(sorter, starts, arena, &found);
		*ranges = (const MtSortedRange *) found.bytes;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return nranges;
}
