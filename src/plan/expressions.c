/*
 * expressions.c
 *		Make the nodes of an expression as the parser would.
 */
#include "compat.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "plan/expressions.h"

Expr *
mt_make_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, true);
}

Expr *
mt_make_call(Oid function, List *arguments)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), arguments,
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

Expr *
mt_make_aggregate(Oid function, Expr *argument)
{
	Aggref *aggref = makeNode(Aggref);

	aggref->aggfnoid = function;
	aggref->aggtype = get_func_rettype(function);
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggstar = argument == NULL;
	aggref->aggno = aggref->aggtransno = aggref->location = -1;
	if (argument != NULL)
	{
		aggref->aggargtypes = list_make1_oid(exprType((Node *) argument));
		aggref->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
	}
	return (Expr *) aggref;
}

Expr *
mt_make_null_test(Expr *argument, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = argument;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

Expr *
mt_make_if(Expr *condition, Expr *then, Expr *otherwise)
{
	CaseWhen *when = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	when->expr = condition;
	when->result = then;
	when->location = choice->location = -1;
	choice->casetype = exprType((Node *) then);
	choice->casecollid = exprCollation((Node *) then);
	choice->args = list_make1(when);
	choice->defresult =
		otherwise != NULL
			? otherwise
			: (Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) then),
									 choice->casecollid);
	return (Expr *) choice;
}

Expr *
mt_make_coalesce(Expr *value, Expr *otherwise)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);

	coalesce->coalescetype = exprType((Node *) value);
	coalesce->coalescecollid = exprCollation((Node *) value);
	coalesce->args =
		otherwise != NULL ? list_make2(value, otherwise) : list_make1(value);
	coalesce->location = -1;
	return (Expr *) coalesce;
}
