/*
 * generic.c
 *		Any aggregate with a combine function, run by its own support functions.
 *
 * They are called as PostgreSQL's Agg node calls them, with an AggState that has
 * just the fields which AggCheckCallContext() and its kin read.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_agg.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "exec/aggregate/statistics.h"

typedef struct Transition
{
	Datum value;
	bool isnull;
	bool started; /* false until a strict function without a start has a value */
} Transition;

typedef struct Generic
{
	MtAccumulator accumulator;
	Transition *states;
	ExprContext *memory; /* its per-tuple context holds the states' values */
	int narguments;
	MtType argument_types[FUNC_MAX_ARGS];
	MtType transition_type;
	MtType result_type;
	Transition start;
	FunctionCallInfo transition;
	FunctionCallInfo combine; /* these four may be NULL */
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo finish;
	MtMomentStep step; /* a faster twin of the transition function, or NULL */
} Generic;

static HeapTuple
look_up_aggregate(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

bool
mt_generic_supported(const Aggref *aggref)
{
	HeapTuple tuple = look_up_aggregate(aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool supported =
		OidIsValid(form->aggcombinefn) && form->aggfinalmodify == AGGMODIFY_READ_ONLY &&
		(aggref->aggtranstype != INTERNALOID ||
		 (OidIsValid(form->aggserialfn) && OidIsValid(form->aggdeserialfn)));

	ReleaseSysCache(tuple);
	return supported;
}

static void
generic_resize(MtAccumulator *accumulator, int count)
{
	Generic *self = (Generic *) accumulator;
	const MtType *type = &self->transition_type;

	if (count == 0)
		ReScanExprContext(self->memory);
	self->states =
		mt_accumulator_grow(accumulator, self->states, sizeof(Transition), count);

	MemoryContext caller = MemoryContextSwitchTo(self->memory->ecxt_per_tuple_memory);

	for (int i = accumulator->count; i < count; i++)
	{
		self->states[i] = self->start;
		if (!self->start.isnull)
			self->states[i].value =
				datumCopy(self->start.value, type->by_value, type->length);
	}
	MemoryContextSwitchTo(caller);
}

static void
keep_state(Generic *self, Transition *state, Datum value, bool isnull)
{
	const MtType *type = &self->transition_type;

	if (!type->by_value && (isnull || state->isnull || value != state->value))
	{
		MemoryContext memory = self->memory->ecxt_per_tuple_memory;
		MemoryContext caller = MemoryContextSwitchTo(memory);

		/* An object expanded in the aggregate's memory is meant to stay there. */
		if (isnull)
			value = (Datum) 0;
		else if (!DatumIsReadWriteExpandedObject(value, false, type->length) ||
				 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) != memory)
			value = datumCopy(value, false, type->length);
		MemoryContextSwitchTo(caller);
		if (DatumIsReadWriteExpandedObject(state->value, state->isnull, type->length))
			DeleteExpandedObject(state->value);
		else if (!state->isnull)
			pfree(DatumGetPointer(state->value));
	}
	*state = (Transition){value, isnull, true};
}

/* The call's arguments after the first are set. */
static void
advance(Generic *self, FunctionCallInfo call, Transition *state)
{
	if (call->flinfo->fn_strict)
	{
		for (int i = 1; i < call->nargs; i++)
			if (call->args[i].isnull)
				return;
		if (!state->started)
		{
			keep_state(self, state, call->args[1].value, false);
			return;
		}
		if (state->isnull)
			return;
	}
	call->args[0] = (NullableDatum){state->value, state->isnull};
	call->isnull = false;

	Datum value = FunctionCallInvoke(call);

	/* In older minor releases, combining two null states gives a null pointer. */
	keep_state(self, state, value,
			   call->isnull || (self->serialize != NULL && value == (Datum) 0));
}

static void
add_row(Generic *self, const MtVector *const *arguments, int row, Transition *state)
{
	NullableDatum *values = self->transition->args + 1;

	for (int a = 0; a < self->narguments; a++)
		values[a].value = mt_vector_datum(arguments[a], &self->argument_types[a], row,
										  &values[a].isnull);
	advance(self, self->transition, state);
}

static void
add_moments(Generic *self, const MtNumbering *grouping,
			const MtVector *const *arguments)
{
	const uint32 *groups = mt_numbering_by_row(grouping);
	int nrows = grouping->nrows;
	const MtVector *first = mt_vector_flatten(grouping->arena, arguments[0], nrows);
	const MtVector *second =
		self->narguments > 1 ? mt_vector_flatten(grouping->arena, arguments[1], nrows)
							 : first;

	for (int i = 0; i < nrows; i++)
	{
		Transition *state = &self->states[groups[i]];
		char *moments = DatumGetPointer(state->value) + ARR_OVERHEAD_NONULLS(1);

		if (!mt_vector_entry_is_null(first, i) && !mt_vector_entry_is_null(second, i) &&
			!self->step((double *) moments, first->floats[i], second->floats[i]))
			add_row(self, arguments, i, state);
	}
}

static void
generic_add(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *arguments)
{
	Generic *self = (Generic *) accumulator;
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));

	if (self->step != NULL)
		add_moments(self, grouping, arguments);
	else
	{
		const uint32 *groups = mt_numbering_by_row(grouping);

		for (int i = 0; i < grouping->nrows; i++)
			add_row(self, arguments, i, &self->states[groups[i]]);
	}
	MemoryContextSwitchTo(caller);
}

/* Call a function of one value, whose other arguments are dummies. */
static NullableDatum
apply(FunctionCallInfo call, NullableDatum value)
{
	if (call == NULL)
		return value;
	if (call->flinfo->fn_strict &&
		(value.isnull || (call->nargs > 1 && call->args[1].isnull)))
		return (NullableDatum){0, true};
	call->args[0] = value;
	call->isnull = false;
	value.value = FunctionCallInvoke(call);
	value.isnull = call->isnull;
	return value;
}

static void
generic_merge(MtAccumulator *accumulator, const MtNumbering *grouping,
			  const MtVector *const *state)
{
	Generic *self = (Generic *) accumulator;
	const uint32 *groups = mt_numbering_by_row(grouping);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));

	for (int i = 0; i < grouping->nrows; i++)
	{
		NullableDatum other;

		other.value =
			mt_vector_datum(state[0], &accumulator->state_type, i, &other.isnull);
		self->combine->args[1] = apply(self->deserialize, other);
		advance(self, self->combine, &self->states[groups[i]]);
	}
	MemoryContextSwitchTo(caller);
}

static const MtVector *
map_states(Generic *self, FunctionCallInfo call, const MtType *type, MtArena *arena,
		   int first, const MtRow *rows, int nrows)
{
	Datum *values = mt_arena_array(arena, Datum, nrows);
	bool *nulls = mt_arena_array(arena, bool, nrows);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	for (int i = 0; i < nrows; i++)
	{
		const Transition *state = &self->states[first + (rows != NULL ? rows[i] : i)];
		Datum value = MakeExpandedObjectReadOnly(state->value, state->isnull,
												 self->transition_type.length);
		NullableDatum result = apply(call, (NullableDatum){value, state->isnull});

		values[i] = result.value;
		nulls[i] = result.isnull;
	}
	MemoryContextSwitchTo(caller);
	return mt_vector_from_datums(arena, type, values, nulls, nrows);
}

static const MtVector *
generic_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	Generic *self = (Generic *) accumulator;

	return map_states(self, self->serialize, &accumulator->state_type, arena, first,
					  NULL, count);
}

const MtVector *
mt_generic_result(MtAccumulator *accumulator, MtArena *arena, int first,
				  const MtRow *rows, int nrows)
{
	Generic *self = (Generic *) accumulator;

	return map_states(self, self->finish, &self->result_type, arena, first, rows,
					  nrows);
}

static Size
generic_extra_memory(const MtAccumulator *accumulator)
{
	return MemoryContextMemAllocated(
			   ((const Generic *) accumulator)->memory->ecxt_per_tuple_memory, true) +
		   sizeof(Datum) * accumulator->count;
}

static FunctionCallInfo
prepare_call(Expr *expr, int nargs, Oid collation, AggState *caller)
{
	if (expr == NULL)
		return NULL;

	FmgrInfo *function = palloc(sizeof(FmgrInfo));
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(nargs));

	fmgr_info(castNode(FuncExpr, expr)->funcid, function);
	fmgr_info_set_expr((Node *) expr, function);
	InitFunctionCallInfoData(*call, function, nargs, collation, (Node *) caller, NULL);
	return call;
}

static void
prepare_calls(Generic *self, const Aggref *aggref, Form_pg_aggregate form,
			  AggState *caller)
{
	Oid types[FUNC_MAX_ARGS];
	int ntypes = get_aggregate_argtypes((Aggref *) aggref, types);
	Oid state_type = aggref->aggtranstype;
	Oid collation = aggref->inputcollid;
	int nfinal = form->aggfinalextra ? ntypes + 1 : 1;
	Expr *expr = NULL;

	build_aggregate_transfn_expr(types, ntypes, 0, aggref->aggvariadic, state_type,
								 collation, form->aggtransfn, InvalidOid, &expr, NULL);
	self->transition = prepare_call(expr, self->narguments + 1, collation, caller);
	if (OidIsValid(form->aggcombinefn))
	{
		build_aggregate_transfn_expr(&state_type, 1, 0, aggref->aggvariadic, state_type,
									 collation, form->aggcombinefn, InvalidOid, &expr,
									 NULL);
		self->combine = prepare_call(expr, 2, collation, caller);
	}
	if (state_type == INTERNALOID && OidIsValid(form->aggserialfn))
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expr);
		self->serialize = prepare_call(expr, 1, InvalidOid, caller);
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &expr);
		self->deserialize = prepare_call(expr, 2, InvalidOid, caller);
	}
	if (OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, nfinal, state_type, aggref->aggtype,
									 collation, form->aggfinalfn, &expr);
		self->finish = prepare_call(expr, nfinal, collation, caller);
		for (int i = 1; i < nfinal; i++)
			self->finish->args[i].isnull = true;
	}
}

static Transition
start_state(HeapTuple aggregate, Oid type)
{
	bool isnull;
	Datum literal =
		SysCacheGetAttr(AGGFNOID, aggregate, Anum_pg_aggregate_agginitval, &isnull);
	Oid input;
	Oid parameter;

	if (isnull)
		return (Transition){0, true, false};
	getTypeInputInfo(type, &input, &parameter);
	return (Transition){
		OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1), false,
		true};
}

MtAccumulator *
mt_generic_create(const Aggref *aggref, PlanState *parent)
{
	static const MtAccumulatorMethods methods = {generic_resize, generic_add,
												 generic_merge,	 generic_state,
												 NULL,			 generic_extra_memory};
	Oid state_type = aggref->aggtranstype;
	Generic *self = mt_accumulator_create(
		sizeof(Generic), &methods, state_type == INTERNALOID ? BYTEAOID : state_type);
	HeapTuple tuple = look_up_aggregate(aggref->aggfnoid);
	AggState *caller = makeNode(AggState);
	ListCell *cell;

	/* All slices of a state must have one form. */
	if (self->accumulator.state_type.rep == MT_REP_DECIMAL)
		self->accumulator.state_type.rep = MT_REP_POINTER;
	self->memory = CreateExprContext(parent->state);
	self->transition_type = mt_type_of(state_type);
	self->result_type = mt_type_of(aggref->aggtype);
	self->start = start_state(tuple, state_type);
	foreach (cell, get_tlist_exprs(aggref->args, false))
		self->argument_types[self->narguments++] = mt_type_of(exprType(lfirst(cell)));

	caller->ss.ps.state = parent->state;
	caller->curaggcontext = self->memory;
	caller->tmpcontext = CreateExprContext(parent->state);
	caller->curpertrans = palloc0(sizeof(*caller->curpertrans));
	caller->curpertrans->aggref = (Aggref *) aggref;
	prepare_calls(self, aggref, (Form_pg_aggregate) GETSTRUCT(tuple), caller);
	ReleaseSysCache(tuple);

	/* Only PostgreSQL's own aggregates are known to start with a fitting array. */
	if (aggref->aggfnoid < FirstGenbkiObjectId)
		self->step = mt_moment_step_for(self->transition->flinfo->fn_oid);
	return &self->accumulator;
}
