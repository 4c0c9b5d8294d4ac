/*
 * decorrelate.c
 *		Replace correlated subqueries by the columns of lookups (see lookup.h).
 *
 * What a subquery computes from its aggregates stays where the subquery was, and
 * is written so that the planner cannot move it into the lookup.  There it might
 * fail for a key that no row asks for.
 */
#include "compat.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "plan/rewrite/lookup.h"

typedef enum Kind
{
	OTHER,
	EXISTENCE,
	AGGREGATES, /* with no GROUP BY */
	FIRST_ROW,	/* LIMIT 1 */
	ONLY_ROW	/* a second one is an error */
} Kind;

typedef struct Outer
{
	const MtRewrite *rewrite;
	Query *query;
	bool prefers_wanted_keys;
	List *conjuncts; /* of its WHERE, as written */
	List *known;	 /* KnownLookups */

	/* Of the expression being replaced. */
	bool always_runs; /* for every row that passes the other conjuncts */
	bool in_where;
} Outer;

typedef struct KnownLookup
{
	MtLookup *lookup;
	MtCorrelation correlation;
	const Query *first_row; /* the subquery, if it is of that kind */
	bool exact;
} KnownLookup;

/* One that is being replaced. */
typedef struct Subquery
{
	Query *query;
	Kind kind;
	MtCorrelation correlation;
	MtLookup *lookup;
} Subquery;

static bool
is_limit_of_one(const Query *query)
{
	const Const *count =
		(const Const *) eval_const_expressions(NULL, query->limitCount);

	return query->limitOption == LIMIT_OPTION_COUNT && IsA(count, Const) &&
		   !count->constisnull && DatumGetInt64(count->constvalue) == 1;
}

static Kind
kind_of(const Query *query, Kind plain)
{
	if (query->setOperations != NULL || query->groupClause != NIL ||
		query->groupingSets != NIL || query->havingQual != NULL ||
		query->distinctClause != NIL || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->limitOffset != NULL ||
		(query->limitCount != NULL && !is_limit_of_one(query)) ||
		contain_volatile_functions((Node *) query))
		return OTHER;
	if (plain == EXISTENCE)
		return query->hasAggs ? OTHER : EXISTENCE;
	if (query->hasAggs)
		return AGGREGATES;
	return query->limitCount != NULL ? FIRST_ROW : plain;
}

/* Returns true for one whose result over no rows we do not know. */
static bool
collect_aggregates(Node *node, List **aggregates)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return IsA(node, SubLink) || IsA(node, GroupingFunc) ||
			   expression_tree_walker(node, collect_aggregates, aggregates);

	const Aggref *aggref = (const Aggref *) node;

	*aggregates = lappend(*aggregates, node);
	return aggref->agglevelsup > 0 || aggref->aggfnoid >= FirstGenbkiObjectId ||
		   aggref->aggkind == AGGKIND_HYPOTHETICAL;
}

/*
 * A row whose key is not wanted finds nothing, not what its subquery would give.
 * Whether that could raise an error before a later join drops the row.
 */
static bool
may_fail_before_joins(const Outer *outer)
{
	Query statement = *outer->rewrite->statement;

	statement.targetList = NIL;
	statement.havingQual = NULL;
	return mt_may_fail(outer->rewrite, (Node *) &statement);
}

/* The conjuncts that the wanted keys can repeat. */
static List *
conditions_on(const Outer *outer, int relation)
{
	Node *tree = (Node *) outer->query->jointree;
	bool nullable = false;
	List *conditions = NIL;
	ListCell *cell;

	mt_find_relation(&tree, relation, &nullable);
	foreach (cell, nullable ? NIL : outer->conjuncts)
	{
		Node *condition = lfirst(cell);

		if (bms_equal(pull_varnos(NULL, condition), bms_make_singleton(relation)) &&
			!mt_may_fail(outer->rewrite, condition) && mt_is_repeatable(condition) &&
			(!checkExprHasSubLink(condition) ||
			 (IsA(condition, SubLink) &&
			  ((const SubLink *) condition)->subLinkType == ANY_SUBLINK &&
			  !may_fail_before_joins(outer))))
			conditions = lappend(conditions, condition);
	}
	return conditions;
}

/* Whether, as written, the subquery would run for each of the wanted keys. */
static bool
wants_exact_keys(const Outer *outer, const List *conditions)
{
	const Query *query = outer->query;

	return outer->always_runs && query == outer->rewrite->statement &&
		   outer->rewrite->read_to_end && query->limitCount == NULL &&
		   list_length(query->jointree->fromlist) == 1 &&
		   IsA(linitial(query->jointree->fromlist), RangeTblRef) &&
		   query->havingQual == NULL &&
		   list_length(conditions) + outer->in_where == list_length(outer->conjuncts);
}

/* Whether they differ only in the columns that they read, which the first gains. */
static bool
merge_rows(Query *lookup, const Query *known, Query *rows)
{
	Query *alike = copyObject(rows);
	int count = list_length(rows->rtable);

	if (list_length(known->rtable) != count)
		return false;
	for (int i = 1; i <= count; i++)
		if (rt_fetch(i, known->rtable)->rtekind == RTE_RELATION &&
			rt_fetch(i, rows->rtable)->rtekind == RTE_RELATION)
			mt_selected_columns(alike, i) = mt_selected_columns(known, i);
	if (!equal(alike, known))
		return false;
	for (int i = 1; i <= count; i++)
		if (rt_fetch(i, rows->rtable)->rtekind == RTE_RELATION)
			mt_selected_columns(lookup, i) =
				bms_union(mt_selected_columns(lookup, i), mt_selected_columns(rows, i));
	return true;
}

/* Subqueries over the same rows share a lookup. */
static MtLookup *
find_lookup(const Outer *outer, const KnownLookup *sought)
{
	ListCell *cell;

	foreach (cell, outer->known)
	{
		const KnownLookup *known = lfirst(cell);

		if (known->exact >= sought->exact &&
			equal(known->first_row, sought->first_row) &&
			equal(known->correlation.comparisons, sought->correlation.comparisons) &&
			merge_rows(known->lookup->query, known->correlation.rows,
					   sought->correlation.rows))
			return known->lookup;
	}
	return NULL;
}

/* Change GROUP BY keys to DISTINCT ON (keys) ... ORDER BY keys, then as the subquery.
 */
static void
keep_first_rows(const Subquery *subquery)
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
		const Var *column = (const Var *) mt_lookup_column(
			subquery->lookup, &subquery->correlation,
			(Expr *) get_sortgroupclause_expr(clause, subquery->query->targetList));

		clause->tleSortGroupRef = assignSortGroupRef(
			list_nth(query->targetList, column->varattno - 1), query->targetList);
		if (get_sortgroupref_clause_noerr(clause->tleSortGroupRef, query->sortClause) ==
			NULL)
			query->sortClause = lappend(query->sortClause, clause);
	}
}

/* Returns false if the subquery has to stay. */
static bool
give_lookup(Outer *outer, Subquery *subquery)
{
	const MtRewrite *rewrite = outer->rewrite;
	MtCorrelation *correlation = &subquery->correlation;
	List *values = subquery->kind == FIRST_ROW || subquery->kind == ONLY_ROW
					   ? subquery->query->targetList
					   : NIL;
	ListCell *cell;

	if (subquery->kind == OTHER ||
		!mt_correlation_find(outer->query, subquery->query, correlation) ||
		(subquery->kind == AGGREGATES &&
		 collect_aggregates((Node *) subquery->query->targetList, &values)) ||
		contain_vars_of_level((Node *) values, 1) ||
		contain_aggs_of_level((Node *) values, 1) ||
		mt_may_fail(rewrite, (Node *) correlation->rows))
		return false;
	foreach (cell, correlation->comparisons)
		if (mt_may_fail(rewrite, linitial(lfirst_node(OpExpr, cell)->args)))
			return false;

	List *conditions = conditions_on(outer, correlation->anchor->varno);
	KnownLookup sought = {
		.correlation = *correlation,
		.first_row = subquery->kind == FIRST_ROW ? subquery->query : NULL,
		.exact = mt_may_fail(rewrite,
							 (Node *) list_make2(values, correlation->comparisons))};

	if (sought.exact &&
		(subquery->kind == FIRST_ROW || !wants_exact_keys(outer, conditions)))
		return false;
	if ((subquery->lookup = find_lookup(outer, &sought)) != NULL)
		return true;

	bool needs_keys = sought.exact || !correlation->by_equality;
	Query *keys = needs_keys || outer->prefers_wanted_keys
					  ? mt_wanted_keys(outer->query, correlation, conditions)
					  : NULL;

	if (keys != NULL &&
		((!sought.exact && mt_may_fail(rewrite, (Node *) keys)) ||
		 (linitial_node(RangeTblEntry, keys->rtable)->rtekind == RTE_SUBQUERY &&
		  may_fail_before_joins(outer))))
		keys = NULL;
	if (keys == NULL && needs_keys)
		return false;
	sought.lookup = subquery->lookup =
		mt_lookup_create(outer->query, correlation, keys);
	outer->known =
		lappend(outer->known, memcpy(palloc(sizeof(sought)), &sought, sizeof(sought)));
	if (subquery->kind == FIRST_ROW)
		keep_first_rows(subquery);
	return true;
}

/* The planner does not look into COALESCE, so the join stays a left join. */
static Expr *
value_or(const Subquery *subquery, Expr *value, Expr *if_no_rows)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);

	subquery->lookup->query->hasAggs |= IsA(value, Aggref);
	coalesce->coalescetype = exprType((Node *) value);
	coalesce->coalescecollid = exprCollation((Node *) value);
	coalesce->args =
		list_make1(mt_lookup_column(subquery->lookup, &subquery->correlation, value));
	if (if_no_rows != NULL)
		coalesce->args = lappend(coalesce->args, if_no_rows);
	coalesce->location = -1;
	return (Expr *) coalesce;
}

static Expr *
bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, true);
}

static Node *
read_aggregates(Node *node, Subquery *subquery)
{
	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, read_aggregates, subquery);

	Oid function = ((const Aggref *) node)->aggfnoid;
	bool counts =
		function == F_COUNT_ || function == F_COUNT_ANY || function == F_REGR_COUNT;

	return (Node *) value_or(subquery, (Expr *) node, counts ? bigint(0) : NULL);
}

static Expr *
has_rows(const Subquery *subquery)
{
	Expr *key = linitial_node(TargetEntry, subquery->lookup->query->targetList)->expr;

	return mt_make_null_test(value_or(subquery, key, NULL), IS_NOT_NULL);
}

PG_FUNCTION_INFO_V1(mt_refuse_second_row);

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

static Oid
second_row_function(void)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid,
						   CStringGetDatum("refuse_second_row"),
						   PointerGetDatum(buildoidvector((Oid[]){INT8OID}, 1)),
						   ObjectIdGetDatum(get_namespace_oid("mergetree", false)));
}

/* The value of one of the subquery's columns, still at the subquery's level. */
static Expr *
read_result(Subquery *subquery, Expr *expr)
{
	if (subquery->kind == AGGREGATES)
		return (Expr *) read_aggregates((Node *) expr, subquery);

	Expr *value = value_or(subquery, expr, NULL);

	if (subquery->kind == FIRST_ROW)
		return value;

	Expr *count = value_or(subquery, mt_make_aggregate(F_COUNT_, NULL), bigint(0));
	Expr *is_alone =
		(Expr *) makeFuncExpr(F_INT8LE, BOOLOID, list_make2(count, bigint(1)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	Expr *error = (Expr *) makeFuncExpr(second_row_function(), BOOLOID,
										list_make1(copyObject(count)), InvalidOid,
										InvalidOid, COERCE_EXPLICIT_CALL);

	return mt_make_if(make_orclause(list_make2(is_alone, error)), value, NULL);
}

static Node *
replace_sublink(Outer *outer, SubLink *link)
{
	Subquery subquery = {castNode(Query, link->subselect)};

	if (link->subLinkType == EXISTS_SUBLINK || link->subLinkType == EXPR_SUBLINK)
		subquery.kind = kind_of(
			subquery.query, link->subLinkType == EXISTS_SUBLINK ? EXISTENCE : ONLY_ROW);
	if (!give_lookup(outer, &subquery))
		return (Node *) link;

	Expr *result =
		subquery.kind == EXISTENCE
			? has_rows(&subquery)
			: read_result(&subquery,
						  linitial_node(TargetEntry, subquery.query->targetList)->expr);

	IncrementVarSublevelsUp((Node *) result, -1, 1);
	return (Node *) result;
}

static bool
evaluates_all_operands(const Node *node)
{
	return IsA(node, List) || IsA(node, TargetEntry) || IsA(node, OpExpr) ||
		   IsA(node, FuncExpr) || IsA(node, RelabelType) ||
		   (IsA(node, Aggref) && ((const Aggref *) node)->aggfilter == NULL);
}

static Node *
replace_sublinks(Node *node, Outer *outer)
{
	bool always_runs = outer->always_runs;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink))
		return replace_sublink(outer, (SubLink *) node);
	outer->always_runs &= evaluates_all_operands(node);
	node = expression_tree_mutator(node, replace_sublinks, outer);
	outer->always_runs = always_runs;
	return node;
}

/* It keeps its place, and is pulled up since it has no FROM. */
static void
replace_lateral(Outer *outer, RangeTblEntry *entry)
{
	Subquery subquery = {entry->subquery, kind_of(entry->subquery, OTHER)};
	ListCell *cell;

	if (entry->security_barrier || !give_lookup(outer, &subquery))
		return;
	entry->subquery = mt_select_create();
	foreach (cell, subquery.query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			mt_select_column(
				entry->subquery,
				read_result(&subquery, lfirst_node(TargetEntry, cell)->expr));
	if (subquery.kind == FIRST_ROW)
		entry->subquery->jointree->quals = (Node *) has_rows(&subquery);
}

/* PostgreSQL makes a semi or anti join of it. */
static bool
becomes_join(const Node *conjunct)
{
	if (is_notclause(conjunct))
		conjunct = (const Node *) get_notclausearg(conjunct);
	return IsA(conjunct, SubLink) &&
		   ((const SubLink *) conjunct)->subLinkType == EXISTS_SUBLINK;
}

static void
replace_in_expressions(Outer *outer)
{
	Query *query = outer->query;
	Node *targets = (Node *) query->targetList;
	Node *having = query->havingQual;
	List *conjuncts = NIL;
	ListCell *cell;

	outer->always_runs = outer->in_where = true;
	foreach (cell, outer->conjuncts)
		conjuncts = lappend(conjuncts, becomes_join(lfirst(cell))
										   ? lfirst(cell)
										   : replace_sublinks(lfirst(cell), outer));
	outer->in_where = false;

	/* Grouping sets null the keys, but would not null what was looked up by them. */
	if (query->groupingSets == NIL)
	{
		targets = replace_sublinks(mt_ungrouped(query, targets), outer);
		having = replace_sublinks(mt_ungrouped(query, having), outer);
	}
	if (outer->known == NIL)
		return;
	query->targetList = (List *) targets;
	query->havingQual = having;
	if (conjuncts != NIL)
		query->jointree->quals = (Node *) make_ands_explicit(conjuncts);
}

static bool
decorrelate(const MtRewrite *rewrite, Query *query, bool prefers_wanted_keys)
{
	Outer outer = {rewrite, query, prefers_wanted_keys, mt_conjuncts(query)};
	ListCell *cell;

	foreach (cell, list_copy(query->rtable))
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY &&
			lfirst_node(RangeTblEntry, cell)->lateral)
			replace_lateral(&outer, lfirst(cell));
	if (query->hasSubLinks)
		replace_in_expressions(&outer);
	foreach (cell, outer.known)
	{
		const MtLookup *lookup = ((const KnownLookup *) lfirst(cell))->lookup;
		Node **place = mt_find_relation((Node **) &query->jointree, lookup->relation,
										&(bool){false});

		lookup->join->larg = *place;
		*place = (Node *) lookup->join;
	}
	return outer.known != NIL;
}

bool
mt_decorrelate_wanted_keys(const MtRewrite *rewrite, Query *query)
{
	return decorrelate(rewrite, query, true);
}

bool
mt_decorrelate_all_keys(const MtRewrite *rewrite, Query *query)
{
	return decorrelate(rewrite, query, false);
}
