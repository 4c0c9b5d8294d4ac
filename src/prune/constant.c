/*
 * constant.c
 *		Evaluate the side of a comparison that is the same for every row.
 *
 * The executor evaluates it only for a row that has passed the quals before it, and
 * there may be none.  So where it is safe to, a data exception only makes the value
 * unknown, and the executor raises it again if it gets that far.
 */
#include "compat.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/fmgrtab.h"
#include "utils/lsyscache.h"

#include "prune/node.h"

static bool
depends_on_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, CurrentOfExpr) ||
		IsA(node, SubLink) || IsA(node, SubPlan) || IsA(node, AlternativeSubPlan))
		return true;
	return expression_tree_walker(node, depends_on_row, context);
}

bool
mt_is_constant(const MtCondition *condition, Expr *expr)
{
	if (IsA(mt_strip_relabel(expr), Const))
		return true;
	return condition->parent != NULL && !depends_on_row((Node *) expr, NULL) &&
		   !contain_volatile_functions((Node *) expr);
}

static ExprState *
parameter_state(MtCondition *condition, Expr *expr)
{
	List *states = condition->parameters;
	int count = list_length(states);

	/* A rescan asks in the same order, so it finds each at once. */
	for (int tried = 0; tried < count; tried++)
	{
		ExprState *state = list_nth(states, condition->next_parameter++ % count);

		if (state->expr == expr)
			return state;
	}

	MemoryContext caller = MemoryContextSwitchTo(condition->context);
	ExprState *state = ExecInitExpr(expr, condition->parent);

	condition->parameters = lappend(states, state);
	condition->next_parameter = count + 1;
	MemoryContextSwitchTo(caller);
	return state;
}

static bool
is_not_built_in(Oid function, void *context)
{
	return function > fmgr_last_builtin_oid ||
		   fmgr_builtin_oid_index[function] == InvalidOidBuiltinMapping;
}

/*
 * Whether an error may leave anything but memory behind.  It can in a subquery, in a
 * user's function, and in built-in ones on types that lead to either.
 */
static bool
may_hold_resources(Node *node, ExprContext *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		context->ecxt_param_exec_vals[((Param *) node)->paramid].execPlan != NULL)
		return true;
	if (!IsA(node, List) && !IsA(node, CaseWhen))
	{
		Oid type = exprType(node);
		Oid element = get_element_type(type);

		if (type >= FirstGenbkiObjectId || type == XMLOID ||
			get_typtype(OidIsValid(element) ? element : type) != TYPTYPE_BASE)
			return true;
	}
	return check_functions_in_node(node, is_not_built_in, NULL) ||
		   expression_tree_walker(node, may_hold_resources, context);
}

/* False after a data exception that needs no rollback. */
static bool
try_to_evaluate(ExprState *state, ExprContext *context, Datum *value, bool *isnull)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool succeeded = true;

	if (IsA(state->expr, Param) || may_hold_resources((Node *) state->expr, context))
	{
		*value = ExecEvalExpr(state, context, isnull);
		return true;
	}
	PG_TRY();
	{
		*value = ExecEvalExpr(state, context, isnull);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		succeeded = false;
	}
	PG_END_TRY();
	return succeeded;
}

MtPruneNode *
mt_evaluate_constant(MtCondition *condition, Expr *expr, Datum *value)
{
	Expr *bare = mt_strip_relabel(expr);
	int16 length;
	bool isnull;

	if (IsA(bare, Const))
	{
		const Const *constant = (const Const *) bare;

		isnull = constant->constisnull;
		*value = constant->constvalue;
		length = (int16) constant->constlen;
	}
	else
	{
		bool by_value;

		if (!try_to_evaluate(parameter_state(condition, expr),
							 condition->parent->ps_ExprContext, value, &isnull))
			return mt_prune_make(MT_PRUNE_UNKNOWN);
		get_typlenbyval(exprType((Node *) expr), &length, &by_value);
		if (!isnull)
			*value = datumCopy(*value, by_value, length);
	}
	if (isnull)
		return mt_prune_make(MT_PRUNE_FALSE);
	if (length == -1)
		*value = PointerGetDatum(PG_DETOAST_DATUM(*value));
	return NULL;
}
