/*
 * group_sort.c
 *		The operator that gives each group's rows together, and in order.
 *
 * That is all that a window or a sorted aggregate needs, and is much less work
 * than one order over all rows.  Groups are partitioned by hash, so each is
 * sorted within the cache and comes whole from one process.  PostgreSQL's own
 * sort takes over for a partition that does not fit in memory.
 */
#include "compat.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/tuplesort.h"

#include "exec/table/keys.h"
#include "exec/table/order.h"
#include "exec/table/partitions.h"
#include "exec/window/window.h"

/* Rows are set aside, and read back, in about this many bytes. */
#define CACHED_SIZE ((Size) 2 * 1024 * 1024)
#define SLICE_ROWS 2048

typedef struct SortItem
{
	uint64 lead; /* orders as the first sort key does, or ties */
	uint32 row;
} SortItem;

typedef struct GroupSortNode
{
	MtNode node;
	MtRowFormat format; /* its keys are the groups' */
	int ncolumns;		/* to sort by: the groups', then the order's */
	int *columns;
	SortSupportData *orders;
	MtKeyTable *groups;
	MtArena *arena;
	MtArena *sort_arena;
	MtUsage usage;

	bool started;
	MtPartitions *partitions; /* NULL if the rows all stayed in the store */
	MtPartitionRange range;
	MtRowStore rows;
	const uint32 *sorted;
	const uint32 *group_ends;
	int next;
	Tuplesortstate *overflow; /* if set, it has the rows instead */
	TupleTableSlot *overflow_slot;
} GroupSortNode;

typedef struct SortedBatch
{
	MtBatch batch;
	const MtRowStore *store;
	const uint32 *rows;
} SortedBatch;

/* On the first keys of the order within a group. */
static inline int
compare_keys(GroupSortNode *self, uint32 a, uint32 b, int nkeys)
{
	int order = 0;

	for (int k = self->format.nkeys; k < self->format.nkeys + nkeys && order == 0; k++)
		order = mt_order_rows(&self->orders[k], &self->rows.columns[self->columns[k]],
							  a, b);
	return order;
}

static int
compare_rows(GroupSortNode *self, uint32 a, uint32 b)
{
	int order = compare_keys(self, a, b, self->ncolumns - self->format.nkeys);

	return order != 0 ? order : (a > b) - (a < b);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b, self)                                                         \
	((a)->lead != (b)->lead ? ((a)->lead > (b)->lead ? 1 : -1)                         \
							: compare_rows(self, (a)->row, (b)->row))
#define ST_COMPARE_ARG_TYPE GroupSortNode
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline uint64
lead_of(const SortSupportData *order, const MtStore *values, uint32 row)
{
	if (!mt_orders_as_words(values))
		return 0;
	if (values->nulls != NULL && values->nulls[row])
		return order->ssup_nulls_first ? 0 : PG_UINT64_MAX;
	return (uint64) values->words[row] ^
		   (order->ssup_reverse ? PG_INT64_MAX : PG_INT64_MIN);
}

/* The group of each of the store's rows. */
static uint32 *
number_groups(GroupSortNode *self)
{
	uint32 *groups = mt_arena_array(self->sort_arena, uint32, self->rows.nrows);

	mt_keys_reset(self->groups);
	for (int first = 0; first < self->rows.nrows; first += SLICE_ROWS)
	{
		int nrows = Min(self->rows.nrows - first, SLICE_ROWS);
		const MtVector **keys =
			mt_arena_array(self->arena, const MtVector *, self->format.nkeys);

		for (int k = 0; k < self->format.nkeys; k++)
			keys[k] = mt_store_slice(&self->rows.columns[self->columns[k]], self->arena,
									 first, nrows);

		MtNumbering numbering = mt_keys_add(self->groups, self->arena, keys, nrows);

		memcpy(groups + first, mt_numbering_by_row(&numbering), sizeof(uint32) * nrows);
		mt_arena_reset(self->arena);
	}
	return groups;
}

static void
sort_store(GroupSortNode *self)
{
	int nrows = self->rows.nrows;
	int lead = self->format.nkeys;

	mt_arena_reset(self->sort_arena);

	uint32 *groups = number_groups(self);
	int ngroups = mt_keys_count(self->groups);
	uint32 *ends = mt_arena_array0(self->sort_arena, uint32, ngroups + 1);
	SortItem *items = mt_arena_array(self->sort_arena, SortItem, nrows);

	for (int i = 0; i < nrows; i++)
		ends[groups[i] + 1]++;
	for (int g = 1; g < ngroups; g++)
		ends[g] += ends[g - 1];
	for (int i = 0; i < nrows; i++)
		items[ends[groups[i]]++] = (SortItem){
			lead < self->ncolumns ? lead_of(&self->orders[lead],
											&self->rows.columns[self->columns[lead]], i)
								  : 0,
			i};
	for (uint32 g = 0, begin = 0; lead < self->ncolumns && g < (uint32) ngroups;
		 begin = ends[g++])
		sort_items(items + begin, ends[g] - begin, self);
	for (int i = 0; i < nrows; i++)
		groups[i] = items[i].row;
	self->sorted = groups;
	self->group_ends = ends;
	self->next = 0;
	self->usage.peak_memory =
		Max(self->usage.peak_memory, mt_row_store_used(&self->rows));
}

static void
begin_overflow(GroupSortNode *self)
{
	const MtNode *node = &self->node;
	AttrNumber *attnums = palloc(sizeof(AttrNumber) * self->ncolumns);
	Oid *operators = palloc(sizeof(Oid) * self->ncolumns);
	Oid *collations = palloc(sizeof(Oid) * self->ncolumns);
	bool *nulls_first = palloc(sizeof(bool) * self->ncolumns);

	for (int k = 0; k < self->ncolumns; k++)
	{
		attnums[k] = (AttrNumber) (self->columns[k] + 1);
		operators[k] = list_nth_oid(mt_node_setting(node, MT_TOP_OPERATORS), k);
		collations[k] = self->orders[k].ssup_collation;
		nulls_first[k] = self->orders[k].ssup_nulls_first;
	}
	self->overflow = tuplesort_begin_heap(
		self->overflow_slot->tts_tupleDescriptor, self->ncolumns, attnums, operators,
		collations, nulls_first, work_mem, NULL, TUPLESORT_NONE);
}

/* Move the store's rows to PostgreSQL's sort. */
static void
overflow_store(GroupSortNode *self)
{
	TupleTableSlot *slot = self->overflow_slot;

	if (self->overflow == NULL)
		begin_overflow(self);
	for (int row = 0; row < self->rows.nrows; row++)
	{
		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(self->arena));

		ExecClearTuple(slot);
		for (int c = 0; c < self->rows.ncolumns; c++)
			slot->tts_values[c] = mt_vector_datum(
				mt_store_slice(&self->rows.columns[c], self->arena, row, 1),
				&self->format.types[c], 0, &slot->tts_isnull[c]);
		MemoryContextSwitchTo(caller);
		tuplesort_puttupleslot(self->overflow, ExecStoreVirtualTuple(slot));
		mt_arena_reset(self->arena);
	}
	mt_row_store_reset(&self->rows);
}

static bool
sort_next_partitions(GroupSortNode *self)
{
	Size row_size = sizeof(int64) * self->rows.ncolumns + sizeof(SortItem);
	MtBatch *batch;

	if (self->partitions == NULL ||
		!mt_partitions_next(self->partitions, &self->range,
							Min(CACHED_SIZE, mt_hash_memory() / 8), row_size))
		return false;
	mt_partitions_open(self->partitions, self->range);
	mt_row_store_reset(&self->rows);
	while ((batch = mt_partitions_read(self->partitions)) != NULL)
	{
		mt_row_store_append(&self->rows, batch);
		if (self->overflow != NULL ||
			mt_row_store_used(&self->rows) + sizeof(SortItem) * self->rows.nrows >
				mt_hash_memory() / 2)
			overflow_store(self);
	}
	if (self->overflow != NULL)
		tuplesort_performsort(self->overflow);
	sort_store(self);
	return true;
}

static void
set_aside(GroupSortNode *self, MtTeam *team)
{
	if (self->partitions == NULL)
		self->partitions =
			mt_partitions_create(&self->format, 0, mt_hash_memory() / 2,
								 mt_stream_create(team, 0), &self->usage);
	mt_partitions_move_rows(self->partitions, &self->rows);
}

static void
read_input(GroupSortNode *self)
{
	MtTeam *team = self->node.team.shared != NULL ? &self->node.team : NULL;
	MtBatch *batch;

	if (team != NULL && !mt_team_join(team))
		return;
	while ((batch = mt_source_next(self->node.inputs[0])) != NULL)
	{
		mt_row_store_append(&self->rows, batch);
		if (mt_row_store_used(&self->rows) > Min(CACHED_SIZE, mt_hash_memory() / 4))
			set_aside(self, team);
	}
	if (team != NULL || self->partitions != NULL)
		set_aside(self, team);
	if (team != NULL)
	{
		mt_team_wait(team);
		mt_partitions_exchange(self->partitions, team, 0);
		mt_team_leave(team);
	}
	sort_store(self);
}

static const MtVector *
load_sorted(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const SortedBatch *sorted = (const SortedBatch *) batch;

	if (rows != NULL)
		return mt_vector_gather(batch->arena, mt_batch_column(batch, column), rows,
								nrows);
	return mt_store_gather(&sorted->store->columns[column], batch->arena, sorted->rows,
						   nrows, false);
}

/* A batch of one row, or NULL when there are no more. */
static MtBatch *
next_overflowed(GroupSortNode *self)
{
	TupleTableSlot *slot = self->overflow_slot;

	if (!tuplesort_gettupleslot(self->overflow, true, false, slot, NULL))
	{
		tuplesort_end(self->overflow);
		self->overflow = NULL;
		return NULL;
	}

	MtBatch *batch = mt_arena_alloc(self->arena, sizeof(MtBatch));

	slot_getallattrs(slot);
	mt_batch_init(batch, self->arena, self->rows.ncolumns, 1, NULL);
	for (int c = 0; c < batch->ncolumns; c++)
		batch->columns[c] =
			mt_vector_constant(self->arena, &self->format.types[c], slot->tts_values[c],
							   slot->tts_isnull[c]);
	return batch;
}

/* Whether there are more rows: in the store, or else in PostgreSQL's sort. */
static bool
advance(GroupSortNode *self)
{
	if (!self->started)
		read_input(self);
	self->started = true;
	while (self->next == self->rows.nrows && self->overflow == NULL)
		if (!sort_next_partitions(self))
			return false;
	return true;
}

static MtBatch *
slice_store(const GroupSortNode *self, MtArena *arena, int first, int count)
{
	SortedBatch *sorted = mt_arena_alloc(arena, sizeof(SortedBatch));

	mt_batch_init(&sorted->batch, arena, self->rows.ncolumns, count, load_sorted);
	sorted->store = &self->rows;
	sorted->rows = self->sorted + first;
	return &sorted->batch;
}

static MtBatch *
group_sort_next(MtSource *source)
{
	GroupSortNode *self = mt_node_of(GroupSortNode, source);
	MtBatch *batch = NULL;

	mt_arena_reset(self->arena);
	while (batch == NULL && advance(self))
	{
		if (self->overflow != NULL)
			batch = next_overflowed(self);
		else
		{
			batch = slice_store(self, self->arena, self->next,
								Min(self->rows.nrows - self->next, SLICE_ROWS));
			self->next += batch->nrows;
		}
	}
	return batch;
}

bool
mt_group_sort_peek(MtNode *sort, MtSortedRows *rows)
{
	GroupSortNode *self = (GroupSortNode *) sort;
	Instrumentation *counts = sort->css.ss.ps.instrument;

	if (counts != NULL)
		InstrStartNode(counts);

	bool found = advance(self) && self->overflow == NULL;

	if (counts != NULL)
		InstrStopNode(counts, 0);
	*rows = (MtSortedRows){sort, self->rows.nrows, mt_keys_count(self->groups),
						   self->group_ends};
	return found;
}

void
mt_group_sort_skip(MtNode *sort)
{
	GroupSortNode *self = (GroupSortNode *) sort;

	self->next = self->rows.nrows;
	if (sort->css.ss.ps.instrument != NULL)
		InstrUpdateTupleCount(sort->css.ss.ps.instrument, self->rows.nrows);
}

MtBatch *
mt_sorted_slice(const MtSortedRows *rows, MtArena *arena, int first, int count)
{
	return slice_store((const GroupSortNode *) rows->sort, arena, first, count);
}

bool
mt_sorted_ties(const MtSortedRows *rows, int row, int nkeys)
{
	GroupSortNode *self = (GroupSortNode *) rows->sort;

	return compare_keys(self, self->sorted[row - 1], self->sorted[row], nkeys) == 0;
}

static void
group_sort_finish(MtNode *node)
{
	GroupSortNode *self = (GroupSortNode *) node;

	ExecClearTuple(self->overflow_slot);
	if (self->overflow != NULL)
		tuplesort_end(self->overflow);
	if (self->partitions != NULL)
		mt_partitions_destroy(self->partitions);
	self->overflow = NULL;
	self->partitions = NULL;
	self->range = (MtPartitionRange){0, 0};
	self->next = 0;
	mt_row_store_reset(&self->rows);
}

static void
group_sort_begin(CustomScanState *state, EState *estate, int eflags)
{
	GroupSortNode *self = (GroupSortNode *) state;
	MtNode *node = &self->node;
	List *equality_operators = mt_node_setting(node, MT_GROUP_SORT_EQUALITIES);
	TupleDesc desc = state->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	mt_node_begin(node, eflags);
	node->finish = group_sort_finish;
	node->nstreams = 1;
	self->ncolumns = list_length(mt_node_setting(node, MT_TOP_COLUMNS));
	self->columns = palloc(sizeof(int) * self->ncolumns);
	self->orders = palloc(sizeof(SortSupportData) * self->ncolumns);
	self->format = (MtRowFormat){desc->natts, mt_node_input_types(node, 0),
								 list_length(equality_operators), self->columns,
								 palloc(sizeof(MtEquality) * self->ncolumns)};
	for (int k = 0; k < self->ncolumns; k++)
	{
		Oid collation = list_nth_oid(mt_node_setting(node, MT_TOP_COLLATIONS), k);

		self->columns[k] = list_nth_int(mt_node_setting(node, MT_TOP_COLUMNS), k);
		mt_order_init(
			&self->orders[k], list_nth_oid(mt_node_setting(node, MT_TOP_OPERATORS), k),
			collation, list_nth_int(mt_node_setting(node, MT_TOP_NULLS_FIRST), k));
		if (k < self->format.nkeys)
			mt_equality_init(&self->format.equalities[k],
							 &self->format.types[self->columns[k]],
							 list_nth_oid(equality_operators, k), collation);
	}
	self->groups = mt_keys_create(self->format.nkeys, self->format.equalities);
	self->arena = mt_arena_create();
	self->sort_arena = mt_arena_create();
	self->overflow_slot = ExecInitExtraTupleSlot(estate, desc, &TTSOpsMinimalTuple);
	mt_row_store_init(&self->rows, desc->natts, self->format.types);
}

static void
group_sort_rescan(CustomScanState *state)
{
	group_sort_finish((MtNode *) state);
	((GroupSortNode *) state)->started = false;
	mt_node_rescan((MtNode *) state, 1);
}

static void
group_sort_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	GroupSortNode *self = (GroupSortNode *) state;
	List *entries = mt_node_plan(&self->node)->custom_scan_tlist;
	List *keys[2] = {NIL, NIL};

	for (int k = 0; k < self->ncolumns; k++)
		keys[k >= self->format.nkeys] =
			lappend(keys[k >= self->format.nkeys],
					list_nth_node(TargetEntry, entries, self->columns[k])->expr);
	mt_node_explain_list(&self->node, "Group Key", keys[0], ancestors, es);
	mt_node_explain_list(&self->node, "Sort Key", keys[1], ancestors, es);
	mt_node_explain_usage(&self->usage, es);
}

static Node *
group_sort_create(CustomScan *plan)
{
	static const MtSourceMethods raw = {group_sort_next};
	static const CustomExecMethods methods = {.CustomName = "MergeTreeGroupSort",
											  .BeginCustomScan = group_sort_begin,
											  .ExecCustomScan = mt_node_exec,
											  .EndCustomScan = mt_node_end,
											  .ReScanCustomScan = group_sort_rescan,
											  .ExplainCustomScan = group_sort_explain,
											  MT_TEAM_METHODS};

	return mt_node_create(sizeof(GroupSortNode), &methods, &raw);
}

const CustomScanMethods mt_group_sort_methods = {"MergeTreeGroupSort",
												 group_sort_create};
