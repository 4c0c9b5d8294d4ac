/*
 * membership.c
 *		Turn IN and NOT IN into EXISTS.
 *
 * Except for a plain IN at the top of WHERE, PostgreSQL makes no join of them, and
 * if the subquery is too large to hash it reads the whole of it for each row.  Here
 * two more subqueries, which run once, see to the NULLs.
 */
#include "compat.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/rewrite/rules.h"

static Expr *
exists(Query *query)
{
	SubLink *link = makeNode(SubLink);

	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Expr *) link;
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

Expr *
mt_membership_is_unknown(const MtRewrite *rewrite, const SubLink *in)
{
	const OpExpr *equality = (const OpExpr *) in->testexpr;

	/* Only such an operator is known never to give NULL of its own accord. */
	if (in->subLinkType != ANY_SUBLINK || !IsA(equality, OpExpr) ||
		!op_hashjoinable(equality->opno, exprType(linitial(equality->args))) ||
		!op_strict(equality->opno) || contain_vars_of_level(in->subselect, 1) ||
		has_sublinks(in->subselect, NULL) ||
		mt_may_fail(&rewrite->doubts, (Node *) in) || !mt_is_repeatable((Node *) in))
		return NULL;
	return mt_make_if(
		mt_make_null_test(copyObject((Expr *) linitial(equality->args)), IS_NULL),
		exists(members_where(in, NULL)),
		exists(members_where(
			in, (Node *) mt_make_null_test(lsecond(equality->args), IS_NULL))));
}

/* The conditions that stand for this one. */
static List *
as_anti_join(const MtRewrite *rewrite, Expr *condition)
{
	const SubLink *in =
		is_notclause(condition) ? (const SubLink *) get_notclausearg(condition) : NULL;
	Expr *unknown =
		in != NULL && IsA(in, SubLink) ? mt_membership_is_unknown(rewrite, in) : NULL;
	Query *matches = unknown != NULL && contain_var_clause(in->testexpr)
						 ? mt_matching_members(in)
						 : NULL;

	return matches != NULL
			   ? list_make2(make_notclause(exists(matches)), make_notclause(unknown))
			   : list_make1(condition);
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
