/*
 * size.c
 *		Make PostgreSQL's size functions count part files.
 *
 * Built-in functions have no hook, so each call of one in a query is exchanged, before
 * planning, for the extension's function that adds the part files to its result.
 */
#include "compat.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "lifecycle/internal.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

static planner_hook_type next_planner;

static const char *
replacement_name(Oid function)
{
	switch (function)
	{
		case F_PG_TABLE_SIZE:
			return "table_size";
		case F_PG_TOTAL_RELATION_SIZE:
			return "total_relation_size";
		case F_PG_RELATION_SIZE_REGCLASS:
		case F_PG_RELATION_SIZE_REGCLASS_TEXT:
			return "relation_size";
		default:
			return NULL;
	}
}

/* The access method shows that the schema is the extension's and not a user's. */
static void
exchange_call(FuncExpr *call, const char *name)
{
	const Oid types[] = {REGCLASSOID, TEXTOID};
	Oid function;

	if (!OidIsValid(get_am_oid("mergetree", true)))
		return;
	function =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						PointerGetDatum(buildoidvector(types, list_length(call->args))),
						ObjectIdGetDatum(get_namespace_oid("mergetree", true)));
	if (OidIsValid(function))
		call->funcid = function;
}

static bool
exchange_calls(Node *node, void *context)
{
	if (!node)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, exchange_calls, context, 0);
	if (IsA(node, FuncExpr))
	{
		const char *name = replacement_name(((FuncExpr *) node)->funcid);

		if (name)
			exchange_call((FuncExpr *) node, name);
	}
	return expression_tree_walker(node, exchange_calls, context);
}

static PlannedStmt *
plan(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	exchange_calls((Node *) query, NULL);
	return (next_planner ? next_planner : standard_planner)(query, text, cursor_options,
															parameters);
}

void
mt_size_init(void)
{
	next_planner = planner_hook;
	planner_hook = plan;
}
