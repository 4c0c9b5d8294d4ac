/*
 * evaluate.c
 *		Compute a table's expressions, with the same result for any caller.
 */
#include "compat.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "schema/schema.h"

struct MtEvaluator
{
	const MtSchema *schema;
	const MtRowExpr *expr;
	ExprState *state;
	ExprContext *context;
	int ninputs;
	int *inputs;

	/* False for built-in immutable code, which neither user nor settings affect. */
	bool needs_owner;
	MtOwnerContext saved;
	bool pushed_snapshot;
};

/* All that decides how names resolve and how values are read and printed. */
static const char *const fixed_settings[][2] = {
	{"search_path", "pg_catalog, pg_temp"},
	{"TimeZone", "UTC"},
	{"DateStyle", "ISO, YMD"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "1"},
	{"bytea_output", "hex"},
	{"lc_monetary", "C"},
	{"standard_conforming_strings", "on"},
	{"array_nulls", "on"},
	{"transform_null_equals", "off"},
	{"quote_all_identifiers", "off"},
};

MtOwnerContext
mt_owner_enter(Oid owner)
{
	MtOwnerContext saved;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(owner,
						   saved.security_context | SECURITY_RESTRICTED_OPERATION);
	saved.guc_level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		(void) set_config_option(fixed_settings[i][0], fixed_settings[i][1],
								 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
								 false);
	return saved;
}

void
mt_owner_leave(MtOwnerContext saved)
{
	AtEOXact_GUC(false, saved.guc_level);
	SetUserIdAndSecContext(saved.user, saved.security_context);
}

static bool
is_user_function(Oid function, void *context)
{
	return function >= FirstUnpinnedObjectId;
}

static bool
calls_user_code(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) ||
		   check_functions_in_node(node, is_user_function, NULL) ||
		   expression_tree_walker(node, calls_user_code, NULL);
}

static void
enter(MtEvaluator *evaluator)
{
	if (!evaluator->needs_owner)
		return;
	evaluator->saved = mt_owner_enter(evaluator->schema->owner);
	evaluator->pushed_snapshot = !ActiveSnapshotSet();
	if (evaluator->pushed_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
}

static void
leave(MtEvaluator *evaluator)
{
	if (!evaluator->needs_owner)
		return;
	if (evaluator->pushed_snapshot)
		PopActiveSnapshot();
	mt_owner_leave(evaluator->saved);
}

MtEvaluator *
mt_evaluator_create(const MtSchema *schema, const MtRowExpr *expr)
{
	MtEvaluator *evaluator = palloc0(sizeof(MtEvaluator));
	TupleTableSlot *slot;

	evaluator->schema = schema;
	evaluator->expr = expr;
	if (expr->attnum != 0)
		return evaluator;

	evaluator->inputs = palloc(sizeof(int) * bms_num_members(expr->inputs));
	for (int c = -1; (c = bms_next_member(expr->inputs, c)) >= 0;)
		evaluator->inputs[evaluator->ninputs++] = c;

	slot = MakeSingleTupleTableSlot(schema->desc, &TTSOpsVirtual);
	evaluator->context = CreateStandaloneExprContext();
	evaluator->context->ecxt_scantuple = ExecStoreAllNullTuple(slot);
	evaluator->needs_owner = calls_user_code((Node *) expr->expr, NULL) ||
							 contain_mutable_functions((Node *) expr->expr);
	enter(evaluator);
	evaluator->state = ExecInitExpr(expr->expr, NULL);
	leave(evaluator);
	return evaluator;
}

static const MtVector *
evaluate_rows(MtEvaluator *evaluator, MtArena *arena, const MtVector *const *inputs,
			  int nrows)
{
	const MtType *type = &evaluator->expr->type;
	ExprContext *context = evaluator->context;
	TupleTableSlot *slot = context->ecxt_scantuple;
	Datum *values = mt_arena_array(arena, Datum, nrows);
	bool *nulls = mt_arena_array(arena, bool, nrows);
	MemoryContext caller = CurrentMemoryContext;

	enter(evaluator);
	for (int row = 0; row < nrows; row++)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
		for (int i = 0; i < evaluator->ninputs; i++)
		{
			int c = evaluator->inputs[i];

			slot->tts_values[c] =
				mt_vector_datum(inputs[i], &evaluator->schema->columns[c].type, row,
								&slot->tts_isnull[c]);
		}
		values[row] = ExecEvalExpr(evaluator->state, context, &nulls[row]);
		if (!type->by_value && !nulls[row])
		{
			MemoryContextSwitchTo(mt_arena_context(arena));
			values[row] = datumCopy(values[row], false, type->length);
		}
	}
	MemoryContextSwitchTo(caller);
	leave(evaluator);
	return mt_vector_from_datums(arena, type, values, nulls, nrows);
}

const MtVector *
mt_evaluate_batch(MtEvaluator *evaluator, MtBatch *batch)
{
	const MtVector **inputs;
	const MtVector *only;
	MtVector *entries;
	MtVector *result;

	if (evaluator->expr->attnum != 0)
		return mt_batch_column(batch, evaluator->expr->attnum - 1);

	inputs = mt_arena_array(batch->arena, const MtVector *, evaluator->ninputs + 1);
	for (int i = 0; i < evaluator->ninputs; i++)
		inputs[i] = mt_batch_column(batch, evaluator->inputs[i]);
	only = evaluator->ninputs == 1 ? inputs[0] : NULL;
	if (only == NULL || only->shape == MT_FLAT ||
		(only->shape == MT_DICTIONARY && !only->all_entries_used))
		return evaluate_rows(evaluator, batch->arena, inputs, batch->nrows);

	/* Once per entry is enough.  An unused entry might have raised an error. */
	entries = mt_vector_copy(batch->arena, only);
	entries->shape = MT_FLAT;
	inputs[0] = entries;
	result = mt_vector_copy(
		batch->arena, evaluate_rows(evaluator, batch->arena, inputs,
									only->shape == MT_CONSTANT ? 1 : only->nentries));
	result->shape = only->shape;
	result->codes = only->codes;
	result->all_entries_used = only->all_entries_used;
	return result;
}

Datum
mt_evaluate_row(MtEvaluator *evaluator, const Datum *values, const bool *nulls,
				bool *isnull)
{
	AttrNumber attnum = evaluator->expr->attnum;
	TupleTableSlot *slot;
	Datum result;

	if (attnum != 0)
	{
		*isnull = nulls[attnum - 1];
		return values[attnum - 1];
	}

	slot = evaluator->context->ecxt_scantuple;
	for (int i = 0; i < evaluator->ninputs; i++)
	{
		int c = evaluator->inputs[i];

		slot->tts_values[c] = values[c];
		slot->tts_isnull[c] = nulls[c];
	}
	ResetExprContext(evaluator->context);
	enter(evaluator);
	result = ExecEvalExprSwitchContext(evaluator->state, evaluator->context, isnull);
	leave(evaluator);
	return result;
}
