/*
 * membership.c
 *		Turn IN and NOT IN into EXISTS, and "> ALL" into a comparison with max().
 *
 * Except for a plain IN at the top of WHERE, PostgreSQL makes no join of them, and
 * unless it can hash the subquery it reads the whole of it for each row.  Here two more
 * subqueries see to NULLs and to the lack of rows.
 */
#include "compat.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/rewrite/rules.h"

static Expr *
as_sublink(Query *query, SubLinkType type)
{
	SubLink *link = makeNode(SubLink);

	link->subLinkType = type;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Expr *) link;
}

static Expr *
exists(Query *query)
{
	return as_sublink(query, EXISTS_SUBLINK);
}

/* A query with the subquery's rows, to whose WHERE conditions can be added. */
static Query *
members_of(const SubLink *in)
{
	Query *members = castNode(Query, copyObject(in->subselect));
	ListCell *cell;

	if (mt_only_filters(members) && members->limitCount == NULL)
		return members;

	Query *query = mt_select_create();

	IncrementVarSublevelsUp((Node *) members, 1, 1);
	mt_select_from(query, members, "members");
	foreach (cell, members->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			mt_select_column(query, (Expr *) makeVarFromTargetEntry(1, lfirst(cell)));
	return query;
}

static Node *
read_members(Node *node, Query *members)
{
	if (node == NULL || !IsA(node, Param) ||
		((const Param *) node)->paramkind != PARAM_SUBLINK)
		return expression_tree_mutator(node, read_members, members);
	return (Node *) copyObject(
		get_tle_by_resno(members->targetList,
						 (AttrNumber) ((const Param *) node)->paramid)
			->expr);
}

static Query *
members_where(const SubLink *in, Node *condition)
{
	Query *members = members_of(in);

	members->jointree->quals =
		make_and_qual(members->jointree->quals, read_members(condition, members));
	members->targetList = members->sortClause = NIL;
	return members;
}

Query *
mt_matching_members(const SubLink *in)
{
	Node *test = copyObject(in->testexpr);

	if (in->subLinkType != ANY_SUBLINK || checkExprHasSubLink(test) ||
		contain_volatile_functions(test))
		return NULL;
	IncrementVarSublevelsUp(test, 1, 0);
	return members_where(in, test);
}

/* Copies of copies would multiply. */
static bool
has_sublinks(Node *node, void *context)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, has_sublinks, context);
	return ((const Query *) node)->hasSubLinks ||
		   query_tree_walker((Query *) node, has_sublinks, context, 0);
}

/* Whether the subquery may be run several times, and each time to its end. */
static bool
may_repeat(const MtRewrite *rewrite, const SubLink *link)
{
	MtDoubts doubts = rewrite->doubts;

	/* A parallel plan runs the copies first, even behind such as "$1 = '' OR". */
	doubts.parameters = true;
	return !has_sublinks(link->subselect, NULL) &&
		   !checkExprHasSubLink(link->testexpr) &&
		   !mt_may_fail(&doubts, (Node *) link) && mt_is_repeatable((Node *) link);
}

/* Only such an operator is known never to give NULL of its own accord. */
static bool
is_plain_equality(const OpExpr *test)
{
	return IsA(test, OpExpr) && op_strict(test->opno) &&
		   op_hashjoinable(test->opno, exprType(linitial(test->args)));
}

/* The equalities of an uncorrelated IN whose NULLs can be sought apart; or NIL. */
static List *
separable_equalities(const MtRewrite *rewrite, const SubLink *in)
{
	List *equalities = in->subLinkType == ANY_SUBLINK
						   ? make_ands_implicit((Expr *) in->testexpr)
						   : NIL;
	ListCell *cell;

	foreach (cell, equalities)
		if (!is_plain_equality(lfirst(cell)))
			return NIL;
	return !contain_vars_of_level(in->subselect, 1) && may_repeat(rewrite, in)
			   ? equalities
			   : NIL;
}

/* Whether one side of some comparisons has a NULL. */
static Expr *
has_null(const List *comparisons, int side)
{
	List *tests = NIL;
	ListCell *cell;

	foreach (cell, comparisons)
		tests = lappend(
			tests,
			mt_make_null_test(
				copyObject(list_nth(lfirst_node(OpExpr, cell)->args, side)), IS_NULL));
	return list_length(tests) > 1 ? make_orclause(tests) : linitial(tests);
}

Expr *
mt_membership_is_unknown(const MtRewrite *rewrite, const SubLink *in)
{
	List *equalities = separable_equalities(rewrite, in);

	if (list_length(equalities) != 1)
		return NULL;
	return mt_make_if(has_null(equalities, 0), exists(members_where(in, NULL)),
					  exists(members_where(in, (Node *) has_null(equalities, 1))));
}

/*
 * A row with a NULL is told from others by its remaining columns.  Such members get an
 * anti join without keys, and each such outer row a search of its own.
 */
static List *
is_known_for_rows(const SubLink *in, const List *equalities)
{
	BooleanTest *may_match = makeNode(BooleanTest);

	may_match->arg = (Expr *) copyObject(in->testexpr);
	may_match->booltesttype = IS_NOT_FALSE;
	may_match->location = -1;
	IncrementVarSublevelsUp((Node *) may_match, 1, 0);

	Query *doubtful = members_where(
		in, make_and_qual((Node *) has_null(equalities, 1), (Node *) may_match));

	return list_make2(
		make_notclause(exists(doubtful)),
		make_orclause(
			list_make2(make_notclause(has_null(equalities, 0)),
					   make_notclause(exists(members_where(in, (Node *) may_match))))));
}

/* NOT IN, which PostgreSQL can hash, for "<> ALL"; or NULL. */
static Expr *
as_not_in(const MtRewrite *rewrite, const SubLink *link)
{
	if (link->subLinkType != ALL_SUBLINK || !IsA(link->testexpr, OpExpr) ||
		mt_may_fail(&rewrite->doubts, (Node *) link))
		return NULL;

	SubLink *in = copyObject(unconstify(SubLink *, link));

	in->subLinkType = ANY_SUBLINK;
	in->testexpr = negate_clause(in->testexpr);
	if (!is_plain_equality((const OpExpr *) in->testexpr))
		return NULL;
	set_opfuncid((OpExpr *) in->testexpr);
	return make_notclause((Expr *) in);
}

/* The conditions that stand for this one. */
static List *
as_anti_join(const MtRewrite *rewrite, Expr *condition)
{
	const Expr *negation = IsA(condition, SubLink)
							   ? as_not_in(rewrite, (const SubLink *) condition)
							   : condition;
	const SubLink *in =
		is_notclause(negation) ? (const SubLink *) get_notclausearg(negation) : NULL;
	List *equalities =
		in != NULL && IsA(in, SubLink) && contain_var_clause(in->testexpr)
			? separable_equalities(rewrite, in)
			: NIL;

	if (equalities == NIL)
		return list_make1(condition);
	return lcons(
		make_notclause(exists(mt_matching_members(in))),
		list_length(equalities) > 1
			? is_known_for_rows(in, equalities)
			: list_make1(make_notclause(mt_membership_is_unknown(rewrite, in))));
}

bool
mt_join_not_in(const MtRewrite *rewrite, Query *query)
{
	List *conjuncts = query->hasSubLinks ? mt_conjuncts(query->jointree->quals) : NIL;
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, conjuncts)
		conditions = list_concat(conditions, as_anti_join(rewrite, lfirst(cell)));

	/* As joins, they would come after conditions that they may have been guarding. */
	if (list_length(conditions) == list_length(conjuncts) ||
		mt_may_fail(&rewrite->doubts, (Node *) query->jointree) ||
		mt_shows_given_order(rewrite, query))
		return false;
	query->jointree->quals = (Node *) make_andclause(conditions);
	return true;
}

/* Of min and max, the one that decides an inequality; or InvalidOid. */
static Oid
deciding_aggregate(const OpExpr *test, bool for_all)
{
	Oid type = exprType(lsecond(test->args));
	int strategy = get_op_opfamily_strategy(
		test->opno, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);

	/* When clocks go forward, a later local time may be an earlier moment. */
	if (strategy == 0 || strategy == BTEqualStrategyNumber ||
		(type == TIMESTAMPOID && exprType(linitial(test->args)) == TIMESTAMPTZOID))
		return InvalidOid;
	return LookupFuncName(
		list_make2(
			makeString("pg_catalog"),
			makeString((strategy > BTEqualStrategyNumber) == for_all ? "max" : "min")),
		1, &type, true);
}

static Expr *
compare_with_extreme(const SubLink *link, Oid aggregate)
{
	OpExpr *test = (OpExpr *) copyObject(link->testexpr);
	Query *members = members_of(link);
	Aggref *extreme = (Aggref *) mt_make_aggregate(
		aggregate, (Expr *) read_members(lsecond(test->args), members));

	extreme->inputcollid = extreme->aggcollid =
		type_is_collatable(extreme->aggtype) ? test->inputcollid : InvalidOid;
	members->targetList = members->sortClause = NIL;
	members->hasAggs = true;
	mt_select_column(members, (Expr *) extreme);
	lsecond(test->args) = as_sublink(members, EXPR_SUBLINK);
	return (Expr *) test;
}

Expr *
mt_quantifier_by_extreme(const MtRewrite *rewrite, const SubLink *link,
						 bool null_is_false)
{
	bool for_all = link->subLinkType == ALL_SUBLINK;
	const OpExpr *test = (const OpExpr *) link->testexpr;
	Oid aggregate = (for_all || link->subLinkType == ANY_SUBLINK) && IsA(test, OpExpr)
						? deciding_aggregate(test, for_all)
						: InvalidOid;

	if (!OidIsValid(aggregate) || !may_repeat(rewrite, link))
		return NULL;

	Expr *comparison = compare_with_extreme(link, aggregate);
	Expr *has_rows = exists(members_where(link, NULL));
	Expr *unknown = make_andclause(list_make2(
		exists(members_where(link, (Node *) has_null(list_make1(link->testexpr), 1))),
		makeBoolConst(false, true)));

	if (for_all)
		return make_orclause(
			list_make2(make_andclause(list_make2(comparison, make_notclause(unknown))),
					   make_notclause(has_rows)));
	return null_is_false
			   ? comparison
			   : make_andclause(list_make2(
					 make_orclause(list_make2(comparison, unknown)), has_rows));
}

typedef struct Quantifiers
{
	const MtRewrite *rewrite;
	bool null_is_false;
	bool changed;
} Quantifiers;

static Node *
replace_quantifiers(Node *node, Quantifiers *context)
{
	bool null_is_false = context->null_is_false;

	if (node == NULL)
		return NULL;
	if (!IsA(node, SubLink))
	{
		context->null_is_false &= is_andclause(node) || is_orclause(node);
		node = expression_tree_mutator(node, replace_quantifiers, context);
		context->null_is_false = null_is_false;
		return node;
	}

	const SubLink *link = (const SubLink *) node;
	Expr *result = as_not_in(context->rewrite, link);

	if (result == NULL && !contain_vars_of_level(link->subselect, 1))
		result = mt_quantifier_by_extreme(context->rewrite, link, null_is_false);
	context->changed |= result != NULL;
	return result != NULL ? (Node *) result : node;
}

bool
mt_simplify_quantifiers(const MtRewrite *rewrite, Query *query)
{
	Quantifiers context = {rewrite, .null_is_false = true};

	if (!query->hasSubLinks)
		return false;
	query->jointree->quals = replace_quantifiers(query->jointree->quals, &context);

	/* Grouping sets null an expression only where it is found just as in GROUP BY. */
	if (query->groupingSets != NIL)
		return context.changed;
	query->havingQual = replace_quantifiers(query->havingQual, &context);

	/* Without its subquery a column would be computed before the sort. */
	if (!rewrite->sorts_for_few)
		query->targetList =
			(List *) replace_quantifiers((Node *) query->targetList, &context);
	return context.changed;
}
