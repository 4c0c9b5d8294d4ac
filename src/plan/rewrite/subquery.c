/*
 * subquery.c
 *		Read what a correlated subquery would give from the columns of its lookup.
 */
#include "compat.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/rewrite/subquery.h"

PG_FUNCTION_INFO_V1(mt_refuse_second_row);
PG_FUNCTION_INFO_V1(mt_after_sort);

Datum
mt_refuse_second_row(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_INT64(0) > 1)
		ereport(
			ERROR,
			(errcode(ERRCODE_CARDINALITY_VIOLATION),
			 errmsg("more than one row returned by a subquery used as an expression")));
	PG_RETURN_BOOL(true);
}

Datum
mt_after_sort(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

static Oid
own_function(const char *name, const Oid *types, int ntypes)
{
	Oid function =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						PointerGetDatum(buildoidvector(types, ntypes)),
						ObjectIdGetDatum(get_namespace_oid("mergetree", false)));

	return OidIsValid(function) && mt_function_aclcheck(function, GetUserId(),
														ACL_EXECUTE) == ACLCHECK_OK
			   ? function
			   : InvalidOid;
}

Oid
mt_second_row_function(void)
{
	return own_function("refuse_second_row", (Oid[]){INT8OID}, 1);
}

Oid
mt_after_sort_function(void)
{
	return own_function("after_sort", NULL, 0);
}

/* 0 unless it is a positive constant. */
static int64
limit_of(const Query *query)
{
	const Const *count =
		(const Const *) eval_const_expressions(NULL, query->limitCount);

	return query->limitOption == LIMIT_OPTION_COUNT && IsA(count, Const) &&
				   !count->constisnull
			   ? Max(DatumGetInt64(count->constvalue), 0)
			   : 0;
}

MtSubqueryKind
mt_subquery_kind(const Query *query, MtSubqueryKind plain)
{
	if (query->setOperations != NULL || query->groupingSets != NIL ||
		query->distinctClause != NIL || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->limitOffset != NULL ||
		(query->limitCount != NULL && limit_of(query) == 0) ||
		contain_volatile_functions((Node *) query))
		return MT_OTHER;
	if (!mt_only_filters(query))
		return MT_AGGREGATES;
	if (plain == MT_EXISTENCE || query->limitCount == NULL)
		return plain;
	if (plain == MT_OTHER)
		return MT_FIRST_ROWS;
	return limit_of(query) == 1 ? MT_FIRST_ROW : MT_OTHER;
}

bool
mt_collect_aggregates(Node *node, List **aggregates)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return IsA(node, SubLink) || IsA(node, GroupingFunc) ||
			   mt_is_json_aggregate(node) ||
			   expression_tree_walker(node, mt_collect_aggregates, aggregates);

	const Aggref *aggref = (const Aggref *) node;

	*aggregates = lappend(*aggregates, node);
	return aggref->agglevelsup > 0 || aggref->aggfnoid >= FirstGenbkiObjectId ||
		   aggref->aggkind == AGGKIND_HYPOTHETICAL;
}

void
mt_subquery_keep_first_rows(const MtSubquery *subquery)
{
	Query *query = subquery->lookup->query;
	ListCell *cell;

	query->hasDistinctOn = true;
	query->distinctClause = query->groupClause;
	query->sortClause = copyObject(query->groupClause);
	query->groupClause = NIL;
	foreach (cell, subquery->query->sortClause)
	{
		SortGroupClause *clause = copyObject(lfirst_node(SortGroupClause, cell));
		const Var *column = mt_lookup_column(
			subquery->lookup,
			(Expr *) get_sortgroupclause_expr(clause, subquery->query->targetList));

		clause->tleSortGroupRef = assignSortGroupRef(
			list_nth(query->targetList, column->varattno - 1), query->targetList);
		if (get_sortgroupref_clause_noerr(clause->tleSortGroupRef, query->sortClause) ==
			NULL)
			query->sortClause = lappend(query->sortClause, clause);
	}
}

/* The planner does not look into COALESCE, so the join stays a left join. */
static Expr *
value_or(const MtSubquery *subquery, Expr *value, Expr *if_no_rows)
{
	Var *column = mt_lookup_column(subquery->lookup, value);

	/* As the subquery would see it, above the same outer joins as its keys. */
	column->varlevelsup = 1;
	mt_nulling_joins(column) =
		bms_add_member(bms_copy(mt_nulling_joins(subquery->correlation.anchor)),
					   subquery->lookup->join->rtindex);
	subquery->lookup->query->hasAggs |= IsA(value, Aggref);
	return mt_make_coalesce((Expr *) column, if_no_rows);
}

static Node *
read_aggregates(Node *node, MtSubquery *subquery)
{
	if (node != NULL && IsA(node, Var) && ((const Var *) node)->varlevelsup == 0)
		return (Node *) value_or(subquery, (Expr *) node, NULL);
	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, read_aggregates, subquery);

	Oid function = ((const Aggref *) node)->aggfnoid;
	bool counts =
		function == F_COUNT_ || function == F_COUNT_ANY || function == F_REGR_COUNT;

	return (Node *) value_or(subquery, (Expr *) node,
							 counts ? mt_make_bigint(0) : NULL);
}

static Expr *
has_rows(const MtSubquery *subquery)
{
	Expr *key = linitial_node(TargetEntry, subquery->lookup->query->targetList)->expr;

	return mt_make_null_test(value_or(subquery, key, NULL), IS_NOT_NULL);
}

/* Whether a subquery of aggregates has its row.  NULL if it always does. */
static Expr *
has_group(MtSubquery *subquery)
{
	const Query *query = subquery->query;
	Expr *having = (Expr *) read_aggregates(query->havingQual, subquery);
	Expr *no = (Expr *) makeBoolConst(false, false);

	if (having != NULL)
		having = mt_make_if(having, (Expr *) makeBoolConst(true, false), no);
	if (query->groupClause == NIL)
		return having;
	return having != NULL ? mt_make_if(has_rows(subquery), having, no)
						  : has_rows(subquery);
}

Expr *
mt_subquery_column(MtSubquery *subquery, Expr *expr)
{
	if (subquery->kind == MT_AGGREGATES)
		return (Expr *) read_aggregates((Node *) expr, subquery);

	Expr *value = value_or(subquery, expr, NULL);

	if (subquery->kind == MT_FIRST_ROW)
		return value;

	Expr *count =
		value_or(subquery, mt_make_aggregate(F_COUNT_, NULL), mt_make_bigint(0));
	Expr *is_alone = mt_make_call(F_INT8LE, list_make2(count, mt_make_bigint(1)));
	Expr *error = mt_make_call(mt_second_row_function(), list_make1(copyObject(count)));

	return mt_make_if(make_orclause(list_make2(is_alone, error)), value, NULL);
}

Expr *
mt_subquery_result(MtSubquery *subquery, MtSubqueryKind plain)
{
	Expr *has_row = subquery->kind == MT_AGGREGATES ? has_group(subquery) : NULL;

	if (plain == MT_EXISTENCE && subquery->kind == MT_EXISTENCE)
		return has_rows(subquery);
	if (plain == MT_EXISTENCE)
		return has_row != NULL ? has_row : (Expr *) makeBoolConst(true, false);

	Expr *value = mt_subquery_column(
		subquery, linitial_node(TargetEntry, subquery->query->targetList)->expr);

	return has_row != NULL ? mt_make_if(has_row, value, NULL) : value;
}

void
mt_subquery_select_first_rows(const MtSubquery *subquery, Query *host)
{
	MtLookup *lookup = subquery->lookup;
	List *conditions = make_ands_implicit((Expr *) lookup->join->quals);
	ListCell *cell;

	foreach (cell, conditions)
		lsecond(lfirst_node(OpExpr, cell)->args) =
			lsecond(list_nth_node(OpExpr, subquery->correlation.comparisons,
								  foreach_current_index(cell))
						->args);
	foreach (cell, subquery->query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			mt_select_column(host, (Expr *) mt_lookup_column(
									   lookup, lfirst_node(TargetEntry, cell)->expr));
	conditions =
		lappend(conditions, mt_make_at_most((Expr *) mt_lookup_column(
												lookup, mt_number_rows(lookup->query)),
											limit_of(subquery->query)));
	IncrementVarSublevelsUp((Node *) lookup->query, 1, 1);
	host->rtable = list_make1(lookup->entry);
	host->jointree = makeFromExpr(list_make1(lookup->join->rarg),
								  (Node *) make_andclause(conditions));
}
