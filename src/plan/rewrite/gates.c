/*
 * gates.c
 *		Move a join's conditions that read no column into a subquery of one row.
 *
 * PostgreSQL tests such a condition once, above the topmost join, and for that
 * join it takes only paths of its own.
 */
#include "compat.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/rewrite/rules.h"

static bool
is_gate(Node *conjunct)
{
	return !contain_vars_of_level(conjunct, 0) &&
		   !contain_volatile_functions(conjunct) &&
		   !IsA(eval_const_expressions(NULL, conjunct), Const);
}

bool
mt_join_gates(const MtRewrite *rewrite, Query *query)
{
	List *gates = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach (cell, list_length(query->rtable) > 1 ? mt_conjuncts(query->jointree->quals)
												  : NIL)
	{
		if (is_gate(lfirst(cell)))
			gates = lappend(gates, lfirst(cell));
		else
			others = lappend(others, lfirst(cell));
	}

	/* Scans and joins may now run although the gate, such as $1 <> '', is shut. */
	MtDoubts doubts = rewrite->doubts;

	doubts.parameters = true;
	if (gates == NIL || mt_may_fail_early(&doubts, rewrite->statement))
		return false;

	Query *gate = mt_select_create();

	IncrementVarSublevelsUp((Node *) gates, 1, 0);
	gate->jointree->quals = (Node *) make_ands_explicit(gates);
	gate->hasSubLinks = checkExprHasSubLink((Node *) gates);

	/* OFFSET 0 keeps the planner from merging it back. */
	gate->limitOffset = (Node *) mt_make_bigint(0);
	gate->limitOption = LIMIT_OPTION_COUNT;
	query->jointree->quals = (Node *) make_ands_explicit(others);
	mt_select_from(query, gate, "gate");
	return true;
}
