/*
 * in_subquery.c
 *		IN and NOT IN over a subquery that PostgreSQL would hash.
 *
 * The planner has already judged that the subquery's rows fit in memory.
 */
#include "compat.h"

#include "executor/executor.h"
#include "executor/nodeSubplan.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "exec/expr/set.h"

#define FIRST_CAPACITY 64

typedef struct Subquery
{
	PlanState *plan;
	MtComparand comparand;
	MemoryContext memory;
	MtSet *set; /* NULL until the subquery has run */
	bool has_null;
} Subquery;

static void
run_subquery(Subquery *subquery)
{
	Size capacity = FIRST_CAPACITY;
	TupleTableSlot *slot;

	MemoryContextReset(subquery->memory);

	MemoryContext caller = MemoryContextSwitchTo(subquery->memory);
	MtSet *set = mt_set_create(1, 0);

	set->comparands[0] = subquery->comparand;
	set->members = palloc(sizeof(Datum) * capacity);
	subquery->has_null = false;
	MemoryContextSwitchTo(subquery->plan->state->es_query_cxt);
	ExecReScan(subquery->plan);
	for (slot = ExecProcNode(subquery->plan); !TupIsNull(slot);
		 slot = ExecProcNode(subquery->plan))
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(slot->tts_tupleDescriptor, 0);
		bool isnull;
		Datum value = slot_getattr(slot, 1, &isnull);

		subquery->has_null |= isnull;
		if (isnull)
			continue;

		/* Repeats take no room for long. */
		MemoryContextSwitchTo(subquery->memory);
		if ((Size) set->count == capacity)
		{
			mt_set_drop_repeats(set);
			if ((Size) set->count > capacity / 2)
				set->members =
					repalloc_huge(set->members, sizeof(Datum) * (capacity *= 2));
		}
		set->members[set->count++] =
			mt_set_member(value, column->attbyval, column->attlen);
		MemoryContextSwitchTo(subquery->plan->state->es_query_cxt);
	}
	MemoryContextSwitchTo(subquery->memory);
	if (set->count > 0)
		mt_set_index(set);
	MemoryContextSwitchTo(caller);
	subquery->set = set;
}

static MtTruth
decide_membership(MtExpr *expr, MtBatch *batch)
{
	Subquery *subquery = expr->detail;
	MtArena *arena = batch->arena;
	MtCall call;

	if (subquery->set == NULL || subquery->plan->chgParam != NULL ||
		(!expr->is_prepared && !bms_is_empty(subquery->plan->plan->extParam)))
		run_subquery(subquery);
	expr->is_prepared = true;
	if (subquery->set->count == 0 && !subquery->has_null)
		return (MtTruth){mt_bits_filled(arena, batch->nrows, false)};
	mt_call_begin(&call, expr, batch);

	const uint64 *unknown =
		call.nulls ? mt_bits_from_bools(arena, call.nulls, call.n) : NULL;
	const uint64 *found = subquery->set->count > 0
							  ? mt_set_probe(subquery->set, &call, call.args)
							  : mt_bits_filled(arena, call.n, false);

	found = mt_bits_without(arena, found, unknown, call.n);

	/* As when the subquery was written with EXISTS. */
	if (castNode(SubPlan, expr->source)->unknownEqFalse)
		unknown = NULL;
	else if (subquery->has_null)
		unknown = mt_bits_not(arena, found, call.n);
	return (MtTruth){mt_bits_by_row(arena, found, &call.layout, batch->nrows),
					 mt_bits_by_row(arena, unknown, &call.layout, batch->nrows)};
}

bool
mt_build_in_subquery(MtExpr *expr)
{
	SubPlan *source = castNode(SubPlan, expr->source);
	PlanState *parent = expr->scope->parent;

	if (!source->useHashTable || !is_opclause(source->testexpr) ||
		list_length(source->paramIds) != 1)
		return false;

	const OpExpr *test = (const OpExpr *) source->testexpr;
	MtComparand comparand =
		mt_comparand_of(test->opfuncid, test->inputcollid, MT_EQUAL);
	const Expr *member = lsecond(test->args);

	while (IsA(member, RelabelType))
		member = ((const RelabelType *) member)->arg;
	if (comparand == MT_AS_OTHER || comparand == MT_AS_DECIMAL || !IsA(member, Param) ||
		!mt_expr_is_repeatable(linitial(test->args)))
		return false;

	SubPlanState *state = ExecInitSubPlan(source, parent);
	Subquery *subquery = palloc0(sizeof(Subquery));

	parent->subPlan = lappend(parent->subPlan, state);
	subquery->plan = state->planstate;
	subquery->comparand = comparand;
	subquery->memory = AllocSetContextCreate(CurrentMemoryContext, "mergetree subquery",
											 ALLOCSET_DEFAULT_SIZES);
	mt_expr_compile_args(expr, list_make1(linitial(test->args)));
	expr->detail = subquery;
	expr->decide = decide_membership;
	return true;
}
