/*
 * query_usage.c
 *		Find how the text of a statement uses a table's columns, for advise().
 *
 * The text comes from pg_stat_statements, without its constants, its search path
 * or its temporary tables.  It cannot be analyzed, so names are matched as written.
 */
#include "compat.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

typedef struct Search
{
	Oid relid;
	const char *schema;
	const char *table;
	const char *alias; /* of the table in the query level at hand */
	ReturnSetInfo *result;
} Search;

static void
report(const Search *search, Node *node, const char *usage)
{
	Datum values[2];
	bool nulls[2] = {false};
	List *fields;
	ListCell *cell;

	if (IsA(node, RowExpr))
		foreach (cell, ((RowExpr *) node)->args)
			report(search, lfirst(cell), usage);
	if (!IsA(node, ColumnRef))
		return;
	fields = ((ColumnRef *) node)->fields;
	if (!IsA(llast(fields), String) ||
		(list_length(fields) > 1 &&
		 strcmp(strVal(list_nth(fields, list_length(fields) - 2)), search->alias) !=
			 0) ||
		get_attnum(search->relid, strVal(llast(fields))) <= 0)
		return;
	values[0] = DirectFunctionCall1(namein, CStringGetDatum(strVal(llast(fields))));
	values[1] = CStringGetTextDatum(usage);
	tuplestore_putvalues(search->result->setResult, search->result->setDesc, values,
						 nulls);
}

static bool
mentions_column(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	return IsA(node, ColumnRef) ||
		   raw_expression_tree_walker(node, mentions_column, NULL);
}

static void
search_comparison(const Search *search, const A_Expr *expr)
{
	const char *symbol = strVal(llast(expr->name));
	bool equality = strcmp(symbol, "=") == 0;
	bool range = expr->kind == AEXPR_BETWEEN ||
				 (expr->kind == AEXPR_OP && strspn(symbol, "<>=") == strlen(symbol) &&
				  strcmp(symbol, "<>") != 0);

	if (expr->lexpr == NULL || expr->kind == AEXPR_DISTINCT || (!equality && !range))
		return;
	if (!mentions_column(expr->rexpr, NULL))
		report(search, expr->lexpr, equality ? "equality" : "range");
	else if (!mentions_column(expr->lexpr, NULL))
		report(search, expr->rexpr, equality ? "equality" : "range");
}

/* Only what every returned row must satisfy can rule out granules. */
static void
search_condition(const Search *search, Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (node == NULL)
		return;
	if (IsA(node, BoolExpr) && ((BoolExpr *) node)->boolop == AND_EXPR)
	{
		foreach (cell, ((BoolExpr *) node)->args)
			search_condition(search, lfirst(cell));
	}
	else if (IsA(node, A_Expr))
		search_comparison(search, (A_Expr *) node);
	else if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ANY_SUBLINK)
	{
		/* A set of unknown size is no more promising than a range. */
		report(search, ((SubLink *) node)->testexpr, "range");
	}
}

static bool
search_distinct_aggregates(Node *node, const Search *search)
{
	ListCell *cell;

	if (node == NULL || IsA(node, SubLink))
		return false;
	if (IsA(node, FuncCall) && ((FuncCall *) node)->agg_distinct)
		foreach (cell, ((FuncCall *) node)->args)
			report(search, lfirst(cell), "grouping");
	return raw_expression_tree_walker(node, search_distinct_aggregates,
									  (void *) search);
}

/* The name under which a FROM item offers the table, or NULL. */
static const char *
find_alias(const Search *search, const Node *item)
{
	const RangeVar *name = (const RangeVar *) item;
	const char *alias;

	check_stack_depth();
	if (IsA(item, JoinExpr))
	{
		alias = find_alias(search, ((const JoinExpr *) item)->larg);
		return alias != NULL ? alias
							 : find_alias(search, ((const JoinExpr *) item)->rarg);
	}
	if (!IsA(item, RangeVar) || strcmp(name->relname, search->table) != 0 ||
		(name->schemaname != NULL && strcmp(name->schemaname, search->schema) != 0))
		return NULL;
	return name->alias != NULL ? name->alias->aliasname : name->relname;
}

static void
search_select(Search *search, const SelectStmt *select)
{
	ListCell *item;
	ListCell *cell;

	foreach (item, select->fromClause)
	{
		if ((search->alias = find_alias(search, lfirst(item))) == NULL)
			continue;
		search_condition(search, select->whereClause);
		foreach (cell, select->groupClause)
			report(search, lfirst(cell), "grouping");
		(void) search_distinct_aggregates((Node *) select->targetList, search);
	}
}

static bool
search_tree(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, SelectStmt))
		search_select(search, (SelectStmt *) node);
	else if (IsA(node, UpdateStmt) &&
			 (search->alias =
				  find_alias(search, (Node *) ((UpdateStmt *) node)->relation)))
		search_condition(search, ((UpdateStmt *) node)->whereClause);
	else if (IsA(node, DeleteStmt) &&
			 (search->alias =
				  find_alias(search, (Node *) ((DeleteStmt *) node)->relation)))
		search_condition(search, ((DeleteStmt *) node)->whereClause);
	return raw_expression_tree_walker(node, search_tree, search);
}

PG_FUNCTION_INFO_V1(mt_sql_query_usage);
Datum
mt_sql_query_usage(PG_FUNCTION_ARGS)
{
	Search search = {PG_GETARG_OID(0), .result = (ReturnSetInfo *) fcinfo->resultinfo};
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if ((search.table = get_rel_name(search.relid)) == NULL)
		PG_RETURN_VOID();
	search.schema = get_namespace_name(get_rel_namespace(search.relid));
	foreach (cell, raw_parser(text_to_cstring(PG_GETARG_TEXT_PP(1)), RAW_PARSE_DEFAULT))
	{
		Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (IsA(statement, ExplainStmt))
			statement = ((ExplainStmt *) statement)->query;
		else if (IsA(statement, PrepareStmt))
			statement = ((PrepareStmt *) statement)->query;
		if (IsA(statement, SelectStmt) || IsA(statement, InsertStmt) ||
			IsA(statement, UpdateStmt) || IsA(statement, DeleteStmt))
			(void) search_tree(statement, &search);
	}
	PG_RETURN_VOID();
}
