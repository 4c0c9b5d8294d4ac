/*
 * not_in.c
 *		Turn NOT IN into an anti join.
 *
 * PostgreSQL does not, because of NULLs, and if the subquery is too large to hash
 * it reads the whole of it for each row.  Here two more subqueries, which run
 * once, see to the NULLs.
 */
#include "compat.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/rewrite/rewrite.h"

/* NOT EXISTS (SELECT FROM (subquery) WHERE condition) */
static Expr *
has_no_row(const SubLink *in, Expr *condition)
{
	Query *query = mt_select_create();
	Query *members = castNode(Query, copyObject(in->subselect));
	SubLink *exists = makeNode(SubLink);

	IncrementVarSublevelsUp((Node *) members, 1, 1);
	mt_select_from(query, members, "members");
	query->jointree->quals = (Node *) condition;
	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) query;
	exists->location = -1;
	return make_notclause((Expr *) exists);
}

static Node *
read_member(Node *node, void *context)
{
	if (node == NULL || !IsA(node, Param))
		return expression_tree_mutator(node, read_member, context);

	const Param *member = (const Param *) node;

	return (Node *) makeVar(1, 1, member->paramtype, member->paramtypmod,
							member->paramcollid, 0);
}

/* The conditions that stand for this one, or NIL. */
static List *
as_anti_join(const MtRewrite *rewrite, Expr *condition)
{
	const SubLink *in =
		is_notclause(condition) ? (const SubLink *) get_notclausearg(condition) : NULL;

	if (in == NULL || !IsA(in, SubLink) || in->subLinkType != ANY_SUBLINK ||
		!IsA(in->testexpr, OpExpr))
		return NIL;

	OpExpr *equality = (OpExpr *) copyObject(in->testexpr);
	Expr *value = copyObject((Expr *) linitial(equality->args));

	if (!op_hashjoinable(equality->opno, exprType((Node *) value)) ||
		!op_strict(equality->opno) || !contain_var_clause((Node *) value) ||
		checkExprHasSubLink((Node *) value) ||
		contain_vars_of_level(in->subselect, 1) ||
		mt_may_fail(rewrite, (Node *) condition) ||
		!mt_is_repeatable((Node *) condition))
		return NIL;

	Expr *member = (Expr *) read_member(lsecond(equality->args), NULL);

	IncrementVarSublevelsUp(linitial(equality->args), 1, 0);
	lsecond(equality->args) = copyObject(member);
	return list_make2(has_no_row(in, (Expr *) equality),
					  mt_make_if(mt_make_null_test(value, IS_NULL),
								 has_no_row(in, NULL),
								 has_no_row(in, mt_make_null_test(member, IS_NULL))));
}

bool
mt_join_not_in(const MtRewrite *rewrite, Query *query)
{
	List *conditions = NIL;
	bool changed = false;
	ListCell *cell;

	/* As joins, they would come after conditions that they may have been guarding. */
	if (!query->hasSubLinks || mt_may_fail(rewrite, (Node *) query->jointree))
		return false;
	foreach (cell, mt_conjuncts(query))
	{
		List *join = as_anti_join(rewrite, lfirst(cell));

		conditions =
			list_concat(conditions, join != NIL ? join : list_make1(lfirst(cell)));
		changed |= join != NIL;
	}
	if (changed)
		query->jointree->quals = (Node *) make_ands_explicit(conditions);
	return changed;
}
