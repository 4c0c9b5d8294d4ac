/*
 * lateral_values.c
 *		Turn LATERAL (VALUES ...), which makes rows of columns, into a cross join.
 *
 * The list becomes one of row numbers, and each column a CASE on that number.
 */
#include "compat.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "plan/rewrite/rules.h"

/* CASE takes a time that grows with its branches. */
#define MAX_ROWS 64

static Expr *
row_number(int row)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(row), false, true);
}

static Expr *
value_by_row_number(const RangeTblEntry *values, const Var *column)
{
	int last = list_length(values->values_lists) - 1;
	Expr *value = list_nth(llast(values->values_lists), column->varattno - 1);

	for (int row = last - 1; row >= 0; row--)
		value = mt_make_if(
			make_opclause(
				Int4EqualOperator, BOOLOID, false,
				(Expr *) makeVar(column->varno, 1, INT4OID, -1, InvalidOid, 0),
				row_number(row), InvalidOid, InvalidOid),
			list_nth(list_nth(values->values_lists, row), column->varattno - 1), value);
	return (Expr *) applyRelabelType((Node *) copyObject(value), column->vartype,
									 column->vartypmod, column->varcollid,
									 COERCE_IMPLICIT_CAST, -1, false);
}

static bool
is_bare_values(const Query *query)
{
	/* Only the parser's own wrapper has such an entry in SELECT. */
	return list_length(query->rtable) == 1 &&
		   linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_VALUES &&
		   query->sortClause == NIL && !query->hasSubLinks;
}

static bool
number_rows(Query *query)
{
	if (!is_bare_values(query))
		return false;

	RangeTblEntry *values = linitial(query->rtable);
	ListCell *cell;

	if (list_length(values->values_lists) > MAX_ROWS ||
		!contain_vars_of_level((Node *) values->values_lists, 1) ||
		contain_volatile_functions((Node *) values->values_lists))
		return false;
	foreach (cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->expr = value_by_row_number(values, (const Var *) entry->expr);
	}
	foreach (cell, values->values_lists)
		lfirst(cell) = list_make1(row_number(foreach_current_index(cell)));
	values->coltypes = list_make1_oid(INT4OID);
	values->coltypmods = list_make1_int(-1);
	values->colcollations = list_make1_oid(InvalidOid);
	values->eref->colnames = list_make1(makeString("number"));
	return true;
}

bool
mt_join_lateral_values(const MtRewrite *rewrite, Query *query)
{
	bool changed = false;
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && rte->lateral)
			changed |= number_rows(rte->subquery);
	}
	return changed;
}
