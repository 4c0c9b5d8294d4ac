/*
 * top.c
 *		The filter that drops rows which cannot be among the first N.
 *
 * It keeps only the sort keys of the best rows so far.  The Nth of them is a
 * threshold: later rows are compared with it a key at a time, and the scan is
 * told to skip granules beyond it.  No other column is read for a row that does
 * not pass.
 */
#include "compat.h"

#include "common/pg_prng.h"
#include "executor/executor.h"

#include "column/codec/stream.h"
#include "column/simd.h"
#include "exec/node/node.h"
#include "exec/table/order.h"

typedef struct TopKey
{
	int column;
	SortSupportData order;
	MtStore values; /* once there is a threshold, it is row 0 */
	MtStore spare;
} TopKey;

typedef struct TopNode
{
	MtNode node;
	int nkeys;
	TopKey *keys;
	ExprState *count;
	ExprState *offset;
	int wanted; /* 0 until known; negative if too many */
	bool with_ties;
	bool has_threshold;
	pg_prng_state random; /* for pivots */
} TopNode;

static inline int
compare_kept(TopNode *self, uint32 a, uint32 b)
{
	int order = 0;

	for (int k = 0; k < self->nkeys && order == 0; k++)
		order = mt_order_rows(&self->keys[k].order, &self->keys[k].values, a, b);
	return order;
}

/* Rearrange rows so that none before the nth sorts after it, or the reverse. */
static void
select_nth(TopNode *self, uint32 *rows, int count, int nth)
{
	int low = 0;
	int high = count - 1;

	while (low < high)
	{
		uint32 pivot = rows[pg_prng_uint64_range(&self->random, low, high)];
		int i = low;
		int j = high;

		while (i <= j)
		{
			while (compare_kept(self, rows[i], pivot) < 0)
				i++;
			while (compare_kept(self, rows[j], pivot) > 0)
				j--;
			if (i <= j)
			{
				uint32 row = rows[i];

				rows[i++] = rows[j];
				rows[j--] = row;
			}
		}
		if (nth > j && nth < i)
			break;
		low = nth >= i ? i : low;
		high = nth <= j ? j : high;
	}
}

/* Keep only the wanted number of keys, with the last of them in row 0. */
static void
tighten(TopNode *self, MtArena *arena)
{
	TopKey *first = &self->keys[0];
	int count = first->values.count;
	uint32 *rows = mt_arena_array(arena, uint32, count);

	for (int i = 0; i < count; i++)
		rows[i] = i;
	select_nth(self, rows, count, self->wanted - 1);

	uint32 last = rows[self->wanted - 1];

	rows[self->wanted - 1] = rows[0];
	rows[0] = last;
	for (int k = 0; k < self->nkeys; k++)
	{
		TopKey *key = &self->keys[k];
		MtStore old = key->values;

		key->values = key->spare;
		key->spare = old;
		mt_store_reset(&key->values);
		mt_store_append(&key->values, arena,
						mt_store_gather(&old, arena, rows, self->wanted, false),
						self->wanted);
	}
	self->has_threshold = true;
	if (first->values.type.int_order &&
		(first->values.nulls == NULL || !first->values.nulls[0]))
	{
		Datum bound = (Datum) first->values.words[0];
		bool descending = first->order.ssup_reverse;

		mt_source_push_range(self->node.inputs[0], first->column,
							 &(MtRangeHint){descending, !descending, bound, bound,
											first->order.ssup_nulls_first});
	}
}

static MT_KERNEL void
compare_words(int8 *restrict orders, const int64 *restrict words,
			  const uint8 *restrict nulls, int n, int64 bound, int8 sign,
			  int8 null_order)
{
	for (int i = 0; i < n; i++)
		orders[i] = (int8) (words[i] > bound ? sign : words[i] < bound ? -sign : 0);
	for (int i = 0; nulls != NULL && i < n; i++)
		orders[i] = (int8) (nulls[i] ? null_order : orders[i]);
}

/* How each row compares with the threshold on one key. */
static int8 *
compare_with_threshold(TopKey *key, MtArena *arena, const MtVector *vector, int nrows)
{
	vector = mt_store_conform(&key->values, arena, vector);
	if (vector->nentries > nrows)
		vector = mt_vector_flatten(arena, vector, nrows);

	int8 *orders = mt_arena_array(arena, int8, vector->nentries);
	int64 bound = key->values.words[0];
	bool bound_is_null = key->values.nulls != NULL && key->values.nulls[0];

	if (mt_orders_as_words(&key->values) && !bound_is_null)
		compare_words(orders, vector->ints, (const uint8 *) vector->nulls,
					  vector->nentries, bound, key->order.ssup_reverse ? -1 : 1,
					  key->order.ssup_nulls_first ? -1 : 1);
	else
		for (int i = 0; i < vector->nentries; i++)
			orders[i] = (int8) mt_order_values(
				&key->order, &key->values, vector->ints[i],
				mt_vector_entry_is_null(vector, i), bound, bound_is_null);
	if (vector->shape == MT_FLAT)
		return orders;

	int8 *by_row = mt_arena_array(arena, int8, nrows);

	if (vector->shape == MT_CONSTANT)
		return memset(by_row, orders[0], nrows);
	for (int i = 0; i < nrows; i++)
		by_row[i] = orders[vector->codes[i]];
	return by_row;
}

/* The rows whose order is from least to most, which is not positive.  Most sort after.
 */
static int
select_orders(const int8 *orders, int nrows, int least, int most, MtRow *rows)
{
	int count = 0;

	for (int first = 0; first < nrows; first += 8)
	{
		if (mt_load64(orders + first) == UINT64CONST(0x0101010101010101))
			continue;
		for (int i = first; i < Min(first + 8, nrows); i++)
		{
			rows[count] = (MtRow) i;
			count += (orders[i] >= least) & (orders[i] <= most);
		}
	}
	return count;
}

/* How each row compares with the threshold, on the keys from k on. */
static const int8 *
compare_rows(TopNode *self, MtBatch *batch, int k)
{
	MtArena *arena = batch->arena;
	int8 *orders = compare_with_threshold(&self->keys[k], arena,
										  mt_batch_column(batch, self->keys[k].column),
										  batch->nrows);

	if (k + 1 == self->nkeys || memchr(orders, 0, batch->nrows) == NULL)
		return orders;
	if (orders[0] == 0 && memcmp(orders, orders + 1, batch->nrows - 1) == 0)
		return compare_rows(self, batch, k + 1);

	MtRow *ties = mt_arena_array(arena, MtRow, batch->nrows);
	int nties = select_orders(orders, batch->nrows, 0, 0, ties);
	const int8 *settled =
		compare_rows(self, mt_batch_select(batch, ties, nties), k + 1);

	for (int i = 0; i < nties; i++)
		orders[ties[i]] = settled[i];
	return orders;
}

/* The rows that sort before the threshold, and maybe those that tie; or NULL. */
static MtBatch *
apply_threshold(TopNode *self, MtBatch *batch, bool with_ties)
{
	MtRow *rows = mt_arena_array(batch->arena, MtRow, batch->nrows);
	int nrows = select_orders(compare_rows(self, batch, 0), batch->nrows, -1,
							  with_ties ? 0 : -1, rows);

	return nrows > 0 ? mt_batch_select(batch, rows, nrows) : NULL;
}

static MtBatch *
filter_batch(TopNode *self, MtBatch *batch)
{
	if (self->has_threshold &&
		(batch = apply_threshold(self, batch, self->with_ties)) == NULL)
		return NULL;
	for (int k = 0; k < self->nkeys; k++)
		mt_store_append(&self->keys[k].values, batch->arena,
						mt_batch_column(batch, self->keys[k].column), batch->nrows);
	if (self->keys[0].values.count < self->wanted + self->wanted / 4 + 1)
		return batch;
	tighten(self, batch->arena);

	/* The threshold may be one of these very rows. */
	return apply_threshold(self, batch, true);
}

/* Counts that LIMIT is going to refuse, or that are too large, filter nothing. */
static int
evaluate_wanted(TopNode *self)
{
	ExprContext *context = self->node.css.ss.ps.ps_ExprContext;
	bool isnull;
	int64 count =
		DatumGetInt64(ExecEvalExprSwitchContext(self->count, context, &isnull));
	int64 offset = 0;

	if (isnull || count <= 0 || count > MT_TOP_MAX_ROWS)
		return -1;
	if (self->offset != NULL)
		offset =
			DatumGetInt64(ExecEvalExprSwitchContext(self->offset, context, &isnull));
	if (isnull)
		offset = 0;
	return offset < 0 || offset > MT_TOP_MAX_ROWS ? -1 : (int) (count + offset);
}

static MtBatch *
top_next(MtSource *source)
{
	TopNode *self = mt_node_of(TopNode, source);
	MtBatch *batch;

	if (self->wanted == 0)
		self->wanted = evaluate_wanted(self);
	while ((batch = mt_source_next(self->node.inputs[0])) != NULL)
		if (self->wanted < 0 || (batch = filter_batch(self, batch)) != NULL)
			break;
	return batch;
}

static void
top_begin(CustomScanState *state, EState *estate, int eflags)
{
	TopNode *self = (TopNode *) state;
	const MtNode *node = &self->node;
	List *columns = mt_node_setting(node, MT_TOP_COLUMNS);

	mt_node_begin(&self->node, eflags);
	self->count = ExecInitExpr(linitial(mt_node_own_exprs(node)), &state->ss.ps);
	self->offset = ExecInitExpr(lsecond(mt_node_own_exprs(node)), &state->ss.ps);
	self->with_ties = boolVal(mt_node_setting(node, MT_TOP_WITH_TIES));
	self->nkeys = list_length(columns);
	self->keys = palloc0(sizeof(TopKey) * self->nkeys);
	pg_prng_seed(&self->random, 0);
	for (int k = 0; k < self->nkeys; k++)
	{
		TopKey *key = &self->keys[k];
		MtType type =
			mt_node_input_type(node, 0, key->column = list_nth_int(columns, k));

		mt_order_init(&key->order,
					  list_nth_oid(mt_node_setting(node, MT_TOP_OPERATORS), k),
					  list_nth_oid(mt_node_setting(node, MT_TOP_COLLATIONS), k),
					  list_nth_int(mt_node_setting(node, MT_TOP_NULLS_FIRST), k));
		mt_store_init(&key->values, &type);
		mt_store_init(&key->spare, &type);
	}
}

static void
top_rescan(CustomScanState *state)
{
	TopNode *self = (TopNode *) state;

	for (int k = 0; k < self->nkeys; k++)
		mt_store_reset(&self->keys[k].values);
	self->wanted = 0;
	self->has_threshold = false;
	mt_node_rescan(&self->node, 1);
}

static void
top_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	mt_node_explain((MtNode *) state, ancestors, es);
}

static Node *
top_create(CustomScan *plan)
{
	static const MtSourceMethods raw = {top_next};
	static const CustomExecMethods methods = {.CustomName = "MergeTreeTop",
											  .BeginCustomScan = top_begin,
											  .ExecCustomScan = mt_node_exec,
											  .EndCustomScan = mt_node_end,
											  .ReScanCustomScan = top_rescan,
											  .ExplainCustomScan = top_explain};

	return mt_node_create(sizeof(TopNode), &methods, &raw);
}

const CustomScanMethods mt_top_methods = {"MergeTreeTop", top_create};
