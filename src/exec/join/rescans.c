/*
 * rescans.c
 *		Answer the rescans of a table from a hash table, once they have cost enough.
 */
#include "compat.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "am/sizes.h"
#include "exec/exec.h"
#include "exec/join/build.h"
#include "exec/join/rescans.h"

/* Building the table takes about as long as this many scans. */
#define SCANS_PER_BUILD 12

/* Even a scan that finds its rows by the sort key takes as long as reading so many. */
#define ROWS_PER_START 4096

typedef enum IndexState
{
	NOT_BUILT,
	BUILT,
	TOO_LARGE
} IndexState;

struct MtRescanIndex
{
	ScanState *scan;
	List *quals;
	List *equalities; /* the quals that give its keys */
	IndexState state;
	double rows_read;
	double table_rows;

	MtRowFormat format;
	int *stored; /* for each of the table's columns, its place in the format */
	MtBuildTable table;
	ExprState *parameters[INDEX_MAX_KEYS];
	MtType parameter_types[INDEX_MAX_KEYS];
	MtArena *arena;

	bool looked_up;
	uint32 next; /* among the table's rows in the order of their keys */
	uint32 end;
};

typedef struct FoundBatch
{
	MtBatch batch;
	MtRescanIndex *index;
	const uint32 *rows;
} FoundBatch;

/* The operand of an equality that is a node of this kind, or NULL. */
static Expr *
operand(const OpExpr *equality, NodeTag tag)
{
	ListCell *cell;

	foreach (cell, equality->args)
	{
		Expr *expr = lfirst(cell);

		while (IsA(expr, RelabelType))
			expr = ((RelabelType *) expr)->arg;
		if (nodeTag(expr) == tag)
			return expr;
	}
	return NULL;
}

/* Only a built-in equality may be applied to rows that earlier quals would hide. */
static bool
gives_key(const Node *qual)
{
	const OpExpr *equality = (const OpExpr *) qual;

	return IsA(qual, OpExpr) && operand(equality, T_Var) != NULL &&
		   operand(equality, T_Param) != NULL &&
		   ((const Param *) operand(equality, T_Param))->paramkind == PARAM_EXEC &&
		   mt_equality_kind(equality->opno, equality->inputcollid) !=
			   MT_EQUAL_BY_FUNCTION;
}

MtRescanIndex *
mt_rescan_index_create(ScanState *scan, List *quals)
{
	List *equalities = NIL;
	ListCell *cell;

	foreach (cell, quals)
		if (gives_key(lfirst(cell)) && list_length(equalities) < INDEX_MAX_KEYS)
			equalities = lappend(equalities, lfirst(cell));
	if (equalities == NIL)
		return NULL;

	MtRescanIndex *index = palloc0(sizeof(MtRescanIndex));

	index->scan = scan;
	index->quals = quals;
	index->equalities = equalities;
	index->table_rows = Max(mt_relation_rows(scan->ss_currentRelation), MT_BATCH_ROWS);
	return index;
}

/* Returns the table's columns that are to be kept. */
static List *
describe(MtRescanIndex *index)
{
	const Scan *plan = (const Scan *) index->scan->ps.plan;
	TupleDesc desc = RelationGetDescr(index->scan->ss_currentRelation);
	int nkeys = list_length(index->equalities);
	MtType *types = palloc(sizeof(MtType) * desc->natts);
	int *key_columns = palloc(sizeof(int) * nkeys);
	MtEquality *equalities = palloc(sizeof(MtEquality) * nkeys);
	Bitmapset *attributes = NULL;
	List *columns = NIL;

	pull_varattnos((Node *) list_make2(plan->plan.targetlist, index->quals),
				   plan->scanrelid, &attributes);
	index->stored = palloc(sizeof(int) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, attributes))
		{
			index->stored[i] = list_length(columns);
			types[index->stored[i]] = mt_type_of(TupleDescAttr(desc, i)->atttypid);
			columns = lappend_int(columns, i);
		}
	for (int k = 0; k < nkeys; k++)
	{
		const OpExpr *equality = list_nth(index->equalities, k);
		Expr *parameter = operand(equality, T_Param);

		key_columns[k] =
			index->stored[((const Var *) operand(equality, T_Var))->varattno - 1];
		mt_equality_init(&equalities[k], &types[key_columns[k]], equality->opno,
						 equality->inputcollid);
		index->parameters[k] = ExecInitExpr(parameter, &index->scan->ps);
		index->parameter_types[k] = mt_type_of(exprType((Node *) parameter));
	}
	index->format =
		(MtRowFormat){list_length(columns), types, nkeys, key_columns, equalities};
	return columns;
}

static IndexState
build(MtRescanIndex *index)
{
	List *columns = describe(index);
	MtReader *reader = mt_reader_begin(index->scan->ss_currentRelation,
									   index->scan->ps.state->es_snapshot, NULL);
	const MtReadBatch *read;

	index->arena = mt_arena_create();
	mt_build_init(&index->table, &index->format, false);
	mt_keys_anticipate(index->table.keys, index->table_rows, 0);
	while (!mt_build_is_full(&index->table) && (read = mt_reader_next(reader)) != NULL)
	{
		MtBatch kept;
		ListCell *cell;

		mt_batch_init(&kept, read->rows->arena, list_length(columns), read->rows->nrows,
					  NULL);
		foreach (cell, columns)
			kept.columns[foreach_current_index(cell)] =
				mt_batch_column(read->rows, lfirst_int(cell));
		mt_build_add(&index->table, &kept);
	}
	mt_reader_end(reader);
	if (mt_build_is_full(&index->table))
		return TOO_LARGE;
	mt_build_seal(&index->table, 0);
	return BUILT;
}

bool
mt_rescan_index_start(MtRescanIndex *index, double rows_read)
{
	index->looked_up = false;
	index->rows_read += rows_read + ROWS_PER_START;
	index->table_rows = Max(index->table_rows, rows_read);
	if (index->state == NOT_BUILT &&
		index->rows_read > SCANS_PER_BUILD * index->table_rows)
	{
		MemoryContext context =
			AllocSetContextCreate(index->scan->ps.state->es_query_cxt,
								  "mergetree rescans", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(context);

		index->state = build(index);
		MemoryContextSwitchTo(caller);
		if (index->state == TOO_LARGE)
			MemoryContextDelete(context);
	}
	return index->state == BUILT;
}

static void
look_up(MtRescanIndex *index)
{
	const MtBuildTable *table = &index->table;
	const MtVector *keys[INDEX_MAX_KEYS];

	for (int k = 0; k < index->format.nkeys; k++)
	{
		bool isnull;
		Datum value = ExecEvalExprSwitchContext(
			index->parameters[k], index->scan->ps.ps_ExprContext, &isnull);

		keys[k] =
			mt_vector_constant(index->arena, &index->parameter_types[k], value, isnull);
	}

	uint32 key = *mt_keys_find(table->keys, index->arena, keys, 1);

	index->looked_up = true;
	index->next = index->end = 0;
	if (key == MT_NONE)
		return;
	index->next = table->starts != NULL ? table->starts[key] : key;
	index->end = table->starts != NULL ? table->starts[key + 1] : key + 1;
}

static const MtVector *
load_found(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const FoundBatch *found = (const FoundBatch *) batch;

	if (rows != NULL)
		return mt_vector_gather(batch->arena, mt_batch_column(batch, column), rows,
								nrows);
	return mt_build_gather(&found->index->table, batch->arena,
						   found->index->stored[column], found->rows, nrows, false);
}

MtBatch *
mt_rescan_index_next(MtRescanIndex *index)
{
	mt_arena_reset(index->arena);
	if (!index->looked_up)
		look_up(index);
	if (index->next == index->end)
		return NULL;

	FoundBatch *found = mt_arena_alloc(index->arena, sizeof(FoundBatch));
	int nrows = (int) Min(index->end - index->next, MT_BATCH_ROWS);

	mt_batch_init(&found->batch, index->arena,
				  RelationGetNumberOfAttributes(index->scan->ss_currentRelation), nrows,
				  load_found);
	found->index = index;
	found->rows = index->table.rows_by_key != NULL
					  ? index->table.rows_by_key + index->next
					  : memcpy(mt_arena_array(index->arena, uint32, 1), &index->next,
							   sizeof(uint32));
	index->next += nrows;
	return &found->batch;
}
