/*
 * id_order.c
 *		Sort the ids of rows that are to be deleted, as many at a time as fit work_mem.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "column/sort.h"
#include "exec/node/id_order.h"
#include "table/logical.h"
#include "table/versions.h"

typedef struct IdOrder
{
	MtSource source;
	MtSource *input;
	int id_column;
	bool finished; /* the input is */

	MemoryContext context; /* of the ids and their order */
	int64 *ids;
	MtRowOrder order;
	uint32 next;

	MtArena *arena;
	MtBatch batch;
} IdOrder;

static void
collect_ids(IdOrder *self)
{
	Size most =
		Min((Size) work_mem * 1024 / (2 * sizeof(int64) + MT_SORT_BYTES_PER_ROW),
			PG_INT32_MAX);
	Size capacity = MT_BATCH_ROWS;
	uint32 count = 0;

	MemoryContextReset(self->context);
	self->ids = MemoryContextAlloc(self->context, sizeof(int64) * capacity);
	while (count < most && !self->finished)
	{
		MtBatch *batch = mt_source_next(self->input);

		self->finished = batch == NULL;
		if (batch == NULL)
			break;
		if (count + batch->nrows > capacity)
			self->ids = repalloc_huge(self->ids, sizeof(int64) * (capacity *= 2));

		const MtVector *ids = mt_batch_column(batch, self->id_column);

		for (int row = 0; row < batch->nrows; row++)
			self->ids[count++] = ids->ints[mt_vector_entry(ids, row)];
	}

	MemoryContext caller = MemoryContextSwitchTo(self->context);

	self->order = mt_row_order_create(count);
	mt_row_order_refine(&self->order, &(MtSortKey){MT_SORT_INTS, self->ids}, 1);
	self->next = 0;
	MemoryContextSwitchTo(caller);
}

static MtBatch *
next_ids(MtSource *source)
{
	IdOrder *self = (IdOrder *) source;

	if (self->next == self->order.count)
		collect_ids(self);

	int nrows = (int) Min(self->order.count - self->next, MT_BATCH_ROWS);

	if (nrows == 0)
		return NULL;
	mt_arena_reset(self->arena);

	int64 *ids = mt_arena_array(self->arena, int64, nrows);

	for (int row = 0; row < nrows; row++)
		ids[row] = self->ids[self->order.rows[self->next++]];
	mt_batch_init(&self->batch, self->arena, self->id_column + 1, nrows, NULL);
	self->batch.columns[self->id_column] =
		mt_vector_make(self->arena, MT_REP_INT, ids, NULL, nrows);
	return &self->batch;
}

/* Such a scan is run once, and forwards. */
static bool
feeds_plain_delete(const MtNode *scan)
{
	const EState *estate = scan->css.ss.ps.state;
	const Plan *plan = scan->css.ss.ps.plan;
	const Plan *top = estate->es_plannedstmt->planTree;
	Relation rel = scan->css.ss.ss_currentRelation;

	if (!IsA(top, ModifyTable) ||
		((const ModifyTable *) top)->operation != CMD_DELETE ||
		estate->es_plannedstmt->hasReturning || estate->es_epq_active != NULL)
		return false;

	const Plan *input = outerPlan(top);

	return (input == plan ||
			(IsA(input, Append) &&
			 list_member_ptr(((const Append *) input)->appendplans, plan))) &&
		   scan->emitter->ncolumns == 0 && rel->trigdesc == NULL &&
		   !mt_logical_wanted(rel) && !mt_versions_are_combined(rel);
}

MtSource *
mt_rows_to_emit(MtNode *scan)
{
	static const MtSourceMethods methods = {next_ids};

	if (scan->css.ss.ps.plan->plan_rows < 2 || !feeds_plain_delete(scan))
		return &scan->filtered->source;

	IdOrder *self = palloc0(sizeof(IdOrder));

	self->source.methods = &methods;
	self->input = &scan->filtered->source;
	self->id_column = scan->emitter->id_column;
	self->context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree ids to delete", ALLOCSET_DEFAULT_SIZES);
	self->arena = mt_arena_create();
	return &self->source;
}
