/*
 * ordered.c
 *		Aggregates that see their input in order: string_agg and its kin, and mode().
 *
 * A group keeps its rows, which take about as much room as its result will.  At the
 * end many groups are sorted at once, and given to the aggregate's own functions.
 * mode() is given each distinct value with its count, and keeps only the best.
 */
#include "compat.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "column/sort.h"
#include "exec/aggregate/lists.h"
#include "exec/aggregate/statistics.h"
#include "exec/table/order.h"

#define MAX_COLUMNS 8

/* A row is a word of NULL flags, and then each value in whole words. */
typedef struct Ordered
{
	MtLists lists;
	const Aggref *aggref;
	List *columns; /* the expressions that a row has */
	MtType types[MAX_COLUMNS];
	MtAccumulator *generic;
	SortSupportData order; /* for mode(), whose list is a count and then a row */
} Ordered;

typedef struct Row
{
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
} Row;

static List *
order_of(const Aggref *aggref)
{
	return aggref->aggdistinct != NIL ? aggref->aggdistinct : aggref->aggorder;
}

List *
mt_ordered_aggregate_columns(const Aggref *aggref)
{
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, aggref->args)
		if (columns == NIL || !IsA(lfirst_node(TargetEntry, cell)->expr, Const))
			columns = list_append_unique(columns, lfirst_node(TargetEntry, cell)->expr);
	return columns;
}

static int
position_of(List *columns, const void *expr)
{
	ListCell *cell;

	foreach (cell, columns)
		if (equal(lfirst(cell), expr))
			return foreach_current_index(cell);
	return -1;
}

const SortGroupClause *
mt_distinct_clause(const Aggref *aggref)
{
	if (aggref->aggdistinct == NIL && aggref->aggfnoid != F_MODE)
		return NULL;
	return get_sortgroupref_clause(
		linitial_node(TargetEntry, aggref->args)->ressortgroupref, order_of(aggref));
}

bool
mt_ordered_aggregate_supported(const Aggref *aggref)
{
	Oid function = aggref->aggfnoid;
	ListCell *cell;

	if (order_of(aggref) == NIL ||
		(function != F_STRING_AGG_TEXT_TEXT && function != F_STRING_AGG_BYTEA_BYTEA &&
		 function != F_ARRAY_AGG_ANYNONARRAY && function != F_JSON_AGG &&
		 function != F_JSONB_AGG && function != F_MODE))
		return false;
	foreach (cell, order_of(aggref))
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		const TypeCacheEntry *type =
			lookup_type_cache(exprType(get_sortgroupclause_expr(clause, aggref->args)),
							  TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (clause->sortop != type->lt_opr && clause->sortop != type->gt_opr)
			return false;
	}
	return list_length(mt_ordered_aggregate_columns(aggref)) <=
		   (aggref->aggdistinct != NIL ? 1 : MAX_COLUMNS);
}

static inline Size
words_of(const MtType *type, Datum value)
{
	return type->by_value
			   ? 1
			   : (mt_value_size(type, value) + sizeof(int64) - 1) / sizeof(int64);
}

static void
append_row(Ordered *self, MtList *list, const Row *row)
{
	int ncolumns = list_length(self->columns);
	Size size = 1;

	for (int c = 0; c < ncolumns; c++)
		size += row->nulls[c] ? 0 : words_of(&self->types[c], row->values[c]);
	if (size > (Size) (list->capacity - list->count))
		mt_list_enlarge(&self->lists, list, size);

	int64 *flags = list->words + list->count;
	int64 *next = flags + 1;

	*flags = 0;
	for (int c = 0; c < ncolumns; c++)
	{
		const MtType *type = &self->types[c];

		*flags |= (int64) row->nulls[c] << c;
		if (row->nulls[c])
			continue;

		Size nwords = words_of(type, row->values[c]);

		next[nwords - 1] = type->by_value ? (int64) row->values[c] : 0;
		if (!type->by_value)
			memcpy(next, DatumGetPointer(row->values[c]),
				   mt_value_size(type, row->values[c]));
		next += nwords;
	}
	list->count += (int) size;
}

/* Returns where the next row starts. */
static const int64 *
read_row(const Ordered *self, const int64 *words, Row *row)
{
	int64 flags = *words++;

	for (int c = 0; c < list_length(self->columns); c++)
	{
		row->nulls[c] = flags >> c & 1;
		row->values[c] = row->nulls[c]			   ? 0
						 : self->types[c].by_value ? (Datum) *words
												   : PointerGetDatum(words);
		words += row->nulls[c] ? 0 : words_of(&self->types[c], row->values[c]);
	}
	return words;
}

static void
offer_mode(Ordered *self, MtList *list, int64 count, const Row *row)
{
	Row best = {0};

	if (row->nulls[0] || (list->count > 0 && count < list->words[0]))
		return;
	if (list->count > 0 && count == list->words[0])
	{
		read_row(self, list->words + 1, &best);
		if (ApplySortComparator(row->values[0], false, best.values[0], false,
								&self->order) >= 0)
			return;
	}
	list->count = 0;
	mt_list_append(&self->lists, list, (const char *) &count, 1);
	append_row(self, list, row);
}

static void
merge_mode(MtLists *lists, MtList *list, const char *words, int count)
{
	const int64 *aligned =
		memcpy(palloc(sizeof(int64) * count), words, sizeof(int64) * count);
	Row row = {0};

	read_row((Ordered *) lists, aligned + 1, &row);
	offer_mode((Ordered *) lists, list, aligned[0], &row);
}

static void
ordered_add(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *arguments)
{
	Ordered *self = (Ordered *) accumulator;
	const uint32 *groups = mt_numbering_by_row(grouping);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));
	Row row = {0};

	for (int i = 0; i < grouping->nrows; i++)
	{
		MtList *list = &self->lists.lists[groups[i]];

		for (int c = 0; c < list_length(self->columns); c++)
			row.values[c] =
				mt_vector_datum(arguments[c], &self->types[c], i, &row.nulls[c]);
		if (self->generic != NULL)
			append_row(self, list, &row);
		else
			offer_mode(self, list, arguments[1]->ints[mt_vector_entry(arguments[1], i)],
					   &row);
	}
	MemoryContextSwitchTo(caller);
}

MtAccumulator *
mt_ordered_aggregate_create(const Aggref *aggref, PlanState *parent)
{
	bool is_mode = aggref->aggfnoid == F_MODE;
	Ordered *self = mt_lists_create(sizeof(Ordered), ordered_add,
									is_mode ? merge_mode : mt_list_append);
	ListCell *cell;

	self->aggref = aggref;
	self->columns = mt_ordered_aggregate_columns(aggref);
	foreach (cell, self->columns)
		self->types[foreach_current_index(cell)] = mt_type_of(exprType(lfirst(cell)));
	if (is_mode)
		mt_order_init(&self->order, mt_distinct_clause(aggref)->sortop,
					  exprCollation(linitial(self->columns)), false);
	else
		self->generic = mt_generic_create(aggref, parent);
	return &self->lists.accumulator;
}

/* The rows of some groups, by column. */
typedef struct Table
{
	MtRowOrder order;
	uint32 *groups;
	Datum *values[MAX_COLUMNS];
	bool *nulls[MAX_COLUMNS];
} Table;

static void
read_groups(const Ordered *self, const MtList *const *lists, int ngroups, Table *table)
{
	int ncolumns = list_length(self->columns);
	uint32 count = 0;
	Row row;

	for (int g = 0; g < ngroups; g++)
		for (const int64 *next = lists[g]->words;
			 next < lists[g]->words + lists[g]->count; count++)
			next = read_row(self, next, &row);
	table->order = mt_row_order_create(count);
	table->groups = mt_huge_array(uint32, count, 0);
	for (int c = 0; c < ncolumns; c++)
	{
		table->values[c] = mt_huge_array(Datum, count, 0);
		table->nulls[c] = mt_huge_array(bool, count, 0);
	}
	count = 0;
	for (int g = 0; g < ngroups; g++)
	{
		table->order.starts[count] = true;
		for (const int64 *next = lists[g]->words;
			 next < lists[g]->words + lists[g]->count; count++)
		{
			next = read_row(self, next, &row);
			table->groups[count] = g;
			for (int c = 0; c < ncolumns; c++)
			{
				table->values[c][count] = row.values[c];
				table->nulls[c][count] = row.nulls[c];
			}
		}
	}
}

static void
sort_groups(const Ordered *self, Table *table)
{
	MtSortKey *keys = palloc(sizeof(MtSortKey) * list_length(order_of(self->aggref)));
	int nkeys = 0;
	ListCell *cell;

	foreach (cell, order_of(self->aggref))
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *expr = get_sortgroupclause_expr(clause, self->aggref->args);
		int c = position_of(self->columns, expr);

		if (c >= 0)
			keys[nkeys++] = (MtSortKey){
				self->types[c].int_order ? MT_SORT_INTS : MT_SORT_DATUMS,
				(const int64 *) table->values[c],
				table->nulls[c],
				clause->sortop ==
					lookup_type_cache(exprType(expr), TYPECACHE_GT_OPR)->gt_opr,
				clause->nulls_first,
				&self->types[c],
				clause->sortop,
				exprCollation(expr)};
	}
	mt_row_order_refine(&table->order, keys, nkeys);
}

static const MtVector *
sorted_argument(const Ordered *self, const Table *table, MtArena *arena,
				const Expr *expr, uint32 first, int count)
{
	int c = position_of(self->columns, expr);
	MtType type = mt_type_of(exprType((const Node *) expr));

	if (c < 0)
		return mt_vector_constant(arena, &type, ((const Const *) expr)->constvalue,
								  ((const Const *) expr)->constisnull);

	Datum *values = mt_arena_array(arena, Datum, count);
	bool *nulls = mt_arena_array(arena, bool, count);

	for (int i = 0; i < count; i++)
	{
		values[i] = table->values[c][table->order.rows[first + i]];
		nulls[i] = table->nulls[c][table->order.rows[first + i]];
	}
	return mt_vector_from_datums(arena, &type, values, nulls, count);
}

static void
feed_sorted(const Ordered *self, const Table *table)
{
	const List *entries = self->aggref->args;
	MtArena *arena = mt_arena_create();

	for (uint32 first = 0; first < table->order.count; first += MT_BATCH_ROWS)
	{
		int count = (int) Min(table->order.count - first, MT_BATCH_ROWS);
		const MtVector *arguments[FUNC_MAX_ARGS];

		for (int a = 0; a < list_length(self->aggref->aggargtypes); a++)
			arguments[a] = sorted_argument(self, table, arena,
										   list_nth_node(TargetEntry, entries, a)->expr,
										   first, count);
		self->generic->methods->add(
			self->generic, &(MtNumbering){arena, count, 0, table->groups + first},
			arguments);
		mt_arena_reset(arena);
		CHECK_FOR_INTERRUPTS();
	}
	mt_arena_destroy(arena);
}

static const MtVector *
modes(const Ordered *self, MtArena *arena, const MtList *const *lists, int ngroups)
{
	Datum *values = mt_arena_array(arena, Datum, ngroups);
	bool *nulls = mt_arena_array(arena, bool, ngroups);

	for (int g = 0; g < ngroups; g++)
	{
		Row row = {.nulls[0] = true};

		if (lists[g]->count > 0)
			read_row(self, lists[g]->words + 1, &row);
		values[g] = row.values[0];
		nulls[g] = row.nulls[0];
	}
	return mt_vector_from_datums(arena, &self->types[0], values, nulls, ngroups);
}

const MtVector *
mt_ordered_aggregate_result(MtAccumulator *accumulator, MtArena *arena, int first,
							const MtRow *rows, int nrows)
{
	const Ordered *self = (const Ordered *) accumulator;
	const MtList **lists = mt_arena_array(arena, const MtList *, nrows);
	Table table;

	for (int i = 0; i < nrows; i++)
		lists[i] = &self->lists.lists[first + (rows != NULL ? rows[i] : i)];
	if (self->generic == NULL)
		return modes(self, arena, lists, nrows);
	read_groups(self, lists, nrows, &table);
	sort_groups(self, &table);
	mt_accumulator_resize(self->generic, 0);
	mt_accumulator_resize(self->generic, nrows);
	feed_sorted(self, &table);
	return mt_generic_result(self->generic, arena, 0, NULL, nrows);
}
