/*
 * decorrelate.c
 *		Replace correlated subqueries by the columns of lookups (see lookup.h).
 *
 * What a subquery computes from its aggregates stays where the subquery was, and
 * is written so that the planner cannot move it into the lookup.  There it might
 * fail for a key that no row asks for.
 */
#include "compat.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/rewrite/lookup.h"

/* For one query.  Each is one more join to plan. */
#define MAX_LOOKUPS 24

typedef enum Kind
{
	OTHER,
	EXISTENCE,
	AGGREGATES, /* of one group */
	FIRST_ROW,	/* LIMIT 1 */
	FIRST_ROWS, /* any LIMIT, in FROM */
	ONLY_ROW	/* a second one is an error */
} Kind;

typedef struct Outer
{
	const MtRewrite *rewrite;
	Query *query;
	bool prefers_wanted_keys;
	List *conjuncts; /* of its WHERE, as written */
	List *known;	 /* KnownLookups */
	bool changed;

	/* Of the expression being replaced. */
	bool always_runs;	 /* for every row that passes the other conjuncts */
	bool is_conditional; /* it is an operand of such as OR or CASE */
	bool in_where;
	bool null_is_false;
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

/* "plain" is the kind of one that only filters rows. */
static Kind
kind_of(const Query *query, Kind plain)
{
	if (query->setOperations != NULL || query->groupingSets != NIL ||
		query->distinctClause != NIL || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->limitOffset != NULL ||
		(query->limitCount != NULL && limit_of(query) == 0) ||
		contain_volatile_functions((Node *) query))
		return OTHER;
	if (!mt_only_filters(query))
		return AGGREGATES;
	if (plain == EXISTENCE || query->limitCount == NULL)
		return plain;
	if (plain == OTHER)
		return FIRST_ROWS;
	return limit_of(query) == 1 ? FIRST_ROW : OTHER;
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

/* Whether a semi or anti join can be made of it, which needs no lookup. */
static bool
becomes_join(const Node *conjunct)
{
	const SubLink *link =
		(const SubLink *) (is_notclause(conjunct)
							   ? (const Node *) get_notclausearg(conjunct)
							   : conjunct);

	if (!IsA(link, SubLink))
		return false;
	if (link->subLinkType == ANY_SUBLINK)
		return !contain_vars_of_level(link->subselect, 1);
	return link->subLinkType == EXISTS_SUBLINK &&
		   castNode(Query, link->subselect)->havingQual == NULL;
}

/*
 * The conjuncts that the wanted keys can repeat.  A row that fails one finds nothing,
 * not what its subquery would give, so it must be gone before that could raise an
 * error.
 */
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
			 (IsA(condition, SubLink) && becomes_join(condition) &&
			  !mt_may_fail_early(outer->rewrite))))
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

/* The lookup is added to the host.  Returns false if the subquery has to stay. */
static bool
give_lookup(Outer *outer, Subquery *subquery, Query *host)
{
	MtRewrite wary = *outer->rewrite;
	const MtRewrite *rewrite = &wary;
	MtCorrelation *correlation = &subquery->correlation;
	bool is_sorted = subquery->kind == FIRST_ROW || subquery->kind == FIRST_ROWS;
	List *values =
		is_sorted || subquery->kind == ONLY_ROW ? subquery->query->targetList : NIL;
	ListCell *cell;

	/* As in "$1 = '' OR EXISTS (... $1::int)". */
	wary.doubts_parameters = outer->is_conditional;
	if (subquery->kind == OTHER ||
		((is_sorted || subquery->kind == AGGREGATES) &&
		 mt_shows_given_order(rewrite, subquery->query)) ||
		!mt_correlation_find(outer->query, subquery->query, correlation) ||
		(subquery->kind == AGGREGATES &&
		 collect_aggregates((Node *) list_make2(subquery->query->targetList,
												subquery->query->havingQual),
							&values)) ||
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
		.first_row = is_sorted ? subquery->query : NULL,
		.exact = mt_may_fail(rewrite,
							 (Node *) list_make2(values, correlation->comparisons))};

	if (sought.exact && (is_sorted || !wants_exact_keys(outer, conditions)))
		return false;
	if (host == outer->query &&
		(subquery->lookup = find_lookup(outer, &sought)) != NULL)
		return true;
	if (list_length(outer->known) == MAX_LOOKUPS)
		return false;

	bool needs_keys = sought.exact || !correlation->by_equality;
	Query *keys = needs_keys || outer->prefers_wanted_keys
					  ? mt_wanted_keys(outer->query, correlation, conditions)
					  : NULL;

	if (keys != NULL &&
		((!sought.exact && mt_may_fail(rewrite, (Node *) keys)) ||
		 (linitial_node(RangeTblEntry, keys->rtable)->rtekind == RTE_SUBQUERY &&
		  mt_may_fail_early(outer->rewrite))))
		keys = NULL;
	if (keys == NULL && needs_keys)
		return false;
	sought.lookup = subquery->lookup = mt_lookup_create(host, correlation, keys);
	outer->changed = true;
	if (host == outer->query)
		outer->known = lappend(outer->known,
							   memcpy(palloc(sizeof(sought)), &sought, sizeof(sought)));
	if (is_sorted)
		keep_first_rows(subquery);
	return true;
}

/* The planner does not look into COALESCE, so the join stays a left join. */
static Expr *
value_or(const Subquery *subquery, Expr *value, Expr *if_no_rows)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);
	Var *column = mt_lookup_column(subquery->lookup, value);

	/* As the subquery would see it, above the same outer joins as its keys. */
	column->varlevelsup = 1;
	mt_nulling_joins(column) =
		bms_add_member(bms_copy(mt_nulling_joins(subquery->correlation.anchor)),
					   subquery->lookup->join->rtindex);
	subquery->lookup->query->hasAggs |= IsA(value, Aggref);
	coalesce->coalescetype = exprType((Node *) value);
	coalesce->coalescecollid = exprCollation((Node *) value);
	coalesce->args = list_make1(column);
	if (if_no_rows != NULL)
		coalesce->args = lappend(coalesce->args, if_no_rows);
	coalesce->location = -1;
	return (Expr *) coalesce;
}

static Node *
read_aggregates(Node *node, Subquery *subquery)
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
has_rows(const Subquery *subquery)
{
	Expr *key = linitial_node(TargetEntry, subquery->lookup->query->targetList)->expr;

	return mt_make_null_test(value_or(subquery, key, NULL), IS_NOT_NULL);
}

/* Whether a subquery of aggregates has its row.  NULL if it always does. */
static Expr *
has_group(Subquery *subquery)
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

	Expr *count =
		value_or(subquery, mt_make_aggregate(F_COUNT_, NULL), mt_make_bigint(0));
	Expr *is_alone =
		(Expr *) makeFuncExpr(F_INT8LE, BOOLOID, list_make2(count, mt_make_bigint(1)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	Expr *error = (Expr *) makeFuncExpr(second_row_function(), BOOLOID,
										list_make1(copyObject(count)), InvalidOid,
										InvalidOid, COERCE_EXPLICIT_CALL);

	return mt_make_if(make_orclause(list_make2(is_alone, error)), value, NULL);
}

static Expr *
result_of(Subquery *subquery, Kind plain)
{
	Expr *has_row = subquery->kind == AGGREGATES ? has_group(subquery) : NULL;

	if (plain == EXISTENCE && subquery->kind == EXISTENCE)
		return has_rows(subquery);
	if (plain == EXISTENCE)
		return has_row != NULL ? has_row : (Expr *) makeBoolConst(true, false);

	Expr *value = read_result(
		subquery, linitial_node(TargetEntry, subquery->query->targetList)->expr);

	return has_row != NULL ? mt_make_if(has_row, value, NULL) : value;
}

/* NULL if it has to stay. */
static Expr *
look_up(Outer *outer, Query *query, Kind plain)
{
	Subquery subquery = {copyObject(query), kind_of(query, plain)};

	if (subquery.kind == ONLY_ROW &&
		mt_function_aclcheck(second_row_function(), GetUserId(), ACL_EXECUTE) !=
			ACLCHECK_OK)
		return NULL;
	subquery.query->targetList =
		(List *) mt_ungrouped(subquery.query, (Node *) subquery.query->targetList);
	subquery.query->havingQual =
		mt_ungrouped(subquery.query, subquery.query->havingQual);
	if (!give_lookup(outer, &subquery, outer->query))
		return NULL;

	Expr *result = result_of(&subquery, plain);

	IncrementVarSublevelsUp((Node *) result, -1, 1);
	return result;
}

static Expr *
look_up_member(Outer *outer, const SubLink *in)
{
	Query *matches = mt_matching_members(in);
	Expr *unknown =
		outer->null_is_false ? NULL : mt_membership_is_unknown(outer->rewrite, in);
	Expr *found = matches != NULL && (outer->null_is_false || unknown != NULL)
					  ? look_up(outer, matches, EXISTENCE)
					  : NULL;

	if (found == NULL || unknown == NULL)
		return found;
	return make_orclause(list_make2(
		found, make_andclause(list_make2(unknown, makeBoolConst(false, true)))));
}

static Node *
replace_sublink(Outer *outer, SubLink *link)
{
	Query *query = castNode(Query, link->subselect);
	Expr *result = link->subLinkType == EXISTS_SUBLINK
					   ? look_up(outer, query, EXISTENCE)
				   : link->subLinkType == EXPR_SUBLINK ? look_up(outer, query, ONLY_ROW)
													   : look_up_member(outer, link);

	return result != NULL ? (Node *) result : (Node *) link;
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
	bool is_conditional = outer->is_conditional;
	bool null_is_false = outer->null_is_false;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink))
		return replace_sublink(outer, (SubLink *) node);
	outer->always_runs &= evaluates_all_operands(node);
	outer->is_conditional |= !evaluates_all_operands(node);
	outer->null_is_false &= IsA(node, List) || is_andclause(node) || is_orclause(node);
	node = expression_tree_mutator(node, replace_sublinks, outer);
	outer->always_runs = always_runs;
	outer->is_conditional = is_conditional;
	outer->null_is_false = null_is_false;
	return node;
}

/* Change DISTINCT ON to row_number(), which is returned. */
static Expr *
number_rows(Query *query)
{
	WindowClause *window = makeNode(WindowClause);
	WindowFunc *number = makeNode(WindowFunc);

	window->partitionClause = query->distinctClause;
	window->orderClause =
		list_copy_tail(query->sortClause, list_length(query->distinctClause));
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	number->winref = window->winref = 1;
	number->winfnoid = F_ROW_NUMBER;
	number->wintype = INT8OID;
	number->location = -1;
	query->windowClause = list_make1(window);
	query->hasWindowFuncs = true;
	query->hasDistinctOn = false;
	query->distinctClause = query->sortClause = NIL;
	return (Expr *) number;
}

/* An outer row may find several rows, so this lookup is joined where the subquery was.
 */
static void
select_first_rows(const Subquery *subquery, Query *host)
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
		lappend(conditions,
				make_opclause(
					get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID, INT8OID,
										BTLessEqualStrategyNumber),
					BOOLOID, false,
					(Expr *) mt_lookup_column(lookup, number_rows(lookup->query)),
					mt_make_bigint(limit_of(subquery->query)), InvalidOid, InvalidOid));
	IncrementVarSublevelsUp((Node *) lookup->query, 1, 1);
	host->rtable = list_make1(lookup->entry);
	host->jointree = makeFromExpr(list_make1(lookup->join->rarg),
								  (Node *) make_andclause(conditions));
}

/* What takes its place is simple enough for the planner to merge into the outer query.
 */
static void
replace_lateral(Outer *outer, RangeTblEntry *entry)
{
	Subquery subquery = {entry->subquery, kind_of(entry->subquery, OTHER)};
	Query *select = mt_select_create();
	ListCell *cell;

	if (entry->security_barrier ||
		(subquery.kind == FIRST_ROWS && mt_computes_in_order(outer->query)) ||
		subquery.query->groupClause != NIL || subquery.query->havingQual != NULL ||
		!give_lookup(outer, &subquery,
					 subquery.kind == FIRST_ROWS ? select : outer->query))
		return;
	entry->subquery = select;
	if (subquery.kind == FIRST_ROWS)
		select_first_rows(&subquery, select);
	else
		foreach (cell, subquery.query->targetList)
			if (!lfirst_node(TargetEntry, cell)->resjunk)
				mt_select_column(
					select,
					read_result(&subquery, lfirst_node(TargetEntry, cell)->expr));
}

/* Whether one subquery's test may be there to keep rows from a later one that fails. */
static bool
has_guarded_subquery(const Outer *outer, List *conjuncts)
{
	bool follows_subquery = false;
	ListCell *cell;

	foreach (cell, conjuncts)
	{
		if (!checkExprHasSubLink(lfirst(cell)) || becomes_join(lfirst(cell)) ||
			!contain_vars_of_level(lfirst(cell), 0))
			continue;
		if (follows_subquery && mt_may_fail(outer->rewrite, lfirst(cell)))
			return true;
		follows_subquery = true;
	}
	return false;
}

static void
replace_in_condition(Outer *outer, Node **condition)
{
	List *before = mt_conjuncts(*condition);
	List *after = NIL;
	ListCell *cell;

	if (has_guarded_subquery(outer, before))
		return;
	outer->null_is_false = true;
	foreach (cell, before)
		after = lappend(after, becomes_join(lfirst(cell))
								   ? lfirst(cell)
								   : replace_sublinks(lfirst(cell), outer));
	outer->null_is_false = false;
	if (!equal(before, after))
		*condition = (Node *) make_ands_explicit(after);
}

static void
replace_in_joins(Outer *outer, Node *tree)
{
	check_stack_depth();
	if (IsA(tree, JoinExpr))
	{
		replace_in_joins(outer, ((JoinExpr *) tree)->larg);
		replace_in_joins(outer, ((JoinExpr *) tree)->rarg);
		replace_in_condition(outer, &((JoinExpr *) tree)->quals);
	}
}

static void
replace_in_expressions(Outer *outer)
{
	Query *query = outer->query;
	ListCell *cell;

	foreach (cell, query->jointree->fromlist)
		replace_in_joins(outer, lfirst(cell));
	outer->always_runs = outer->in_where = true;
	replace_in_condition(outer, &query->jointree->quals);
	outer->in_where = false;

	/* Grouping sets null the keys, but would not null what was looked up by them. */
	if (query->groupingSets != NIL)
		return;

	List *before = list_make2(mt_ungrouped(query, (Node *) query->targetList),
							  mt_ungrouped(query, query->havingQual));

	/* Without its subquery, a conjunct may move to WHERE, ahead of its guards. */
	bool is_guarded = list_length(mt_conjuncts(lsecond(before))) > 1 &&
					  mt_may_fail(outer->rewrite, lsecond(before));
	List *after = list_make2(replace_sublinks(linitial(before), outer),
							 is_guarded ? lsecond(before)
										: replace_sublinks(lsecond(before), outer));

	if (!equal(before, after))
	{
		query->targetList = linitial(after);
		query->havingQual = lsecond(after);
	}
}

static bool
decorrelate(const MtRewrite *rewrite, Query *query, bool prefers_wanted_keys)
{
	Outer outer = {rewrite, query, prefers_wanted_keys,
				   mt_conjuncts(query->jointree->quals)};
	ListCell *cell;

	/* SQL promises no such order, but a plan with subqueries keeps it. */
	if (mt_shows_given_order(rewrite, query))
		return false;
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
	return outer.changed;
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
