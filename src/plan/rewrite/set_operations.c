/*
 * set_operations.c
 *		Turn UNION, INTERSECT and EXCEPT into groups of a UNION ALL.
 *
 * The inputs are first cast to the result's types, without which PostgreSQL
 * runs even a UNION ALL in one process.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "plan/rewrite/rules.h"

static Query *as_select(Query *owner, Node *tree, int depth);

static RangeTblEntry *
leaf_entry(const Query *owner, const Node *leaf)
{
	return rt_fetch(((const RangeTblRef *) leaf)->rtindex, owner->rtable);
}

static Expr *
column_of(const SetOperationStmt *operation, int relation, int column)
{
	return (Expr *) makeVar(relation, (AttrNumber) (column + 1),
							list_nth_oid(operation->colTypes, column),
							list_nth_int(operation->colTypmods, column),
							list_nth_oid(operation->colCollations, column), 0);
}

/* Whether it can be rewritten.  Sets *gains if there is a point in that. */
static bool
can_rewrite(const Query *owner, const Node *tree, const List *types, bool *gains)
{
	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		*gains |= !tlist_same_datatypes(leaf_entry(owner, tree)->subquery->targetList,
										(List *) types, true);
		return true;
	}

	const SetOperationStmt *operation = (const SetOperationStmt *) tree;

	if (operation->colTypes == NIL || (operation->all && operation->op != SETOP_UNION))
		return false;
	for (int i = 0; !operation->all && i < list_length(operation->colTypes); i++)
		if (mt_group_clause(column_of(operation, 1, i)) == NULL)
			return false;
	*gains |= !operation->all;
	return can_rewrite(owner, operation->larg, types, gains) &&
		   can_rewrite(owner, operation->rarg, types, gains);
}

/* The inputs of an operation, and of those below it that it makes needless. */
static List *
inputs_of(const SetOperationStmt *top, Node *tree)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) tree;

	check_stack_depth();
	if (operation != top &&
		(IsA(tree, RangeTblRef) || top->op != SETOP_UNION ||
		 operation->op != SETOP_UNION || (top->all && !operation->all) ||
		 !equal(top->colTypes, operation->colTypes) ||
		 !equal(top->colCollations, operation->colCollations)))
		return list_make1(tree);
	return list_concat(inputs_of(top, operation->larg),
					   inputs_of(top, operation->rarg));
}

static Query *
cast_input(const SetOperationStmt *operation, Query *input)
{
	Query *query = mt_select_create();
	int relation = mt_select_from(query, input, "input");

	for (int i = 0; i < list_length(operation->colTypes); i++)
	{
		Oid type = list_nth_oid(operation->colTypes, i);
		Node *value = coerce_to_common_type(
			NULL,
			(Node *) makeVarFromTargetEntry(relation, list_nth(input->targetList, i)),
			type, "UNION/INTERSECT/EXCEPT");

		mt_select_column(query, (Expr *) applyRelabelType(
									value, type, list_nth_int(operation->colTypmods, i),
									list_nth_oid(operation->colCollations, i),
									COERCE_IMPLICIT_CAST, -1, false));
	}
	return query;
}

/* Unless the operation is a UNION, a last column tells the second input's rows. */
static Query *
all_rows(Query *owner, SetOperationStmt *operation, int depth)
{
	Query *query = mt_select_create();
	SetOperationStmt model = {.type = T_SetOperationStmt,
							  .op = SETOP_UNION,
							  .all = true,
							  .colTypes = list_copy(operation->colTypes),
							  .colTypmods = list_copy(operation->colTypmods),
							  .colCollations = list_copy(operation->colCollations)};
	ListCell *cell;

	if (operation->op != SETOP_UNION)
	{
		model.colTypes = lappend_oid(model.colTypes, BOOLOID);
		model.colTypmods = lappend_int(model.colTypmods, -1);
		model.colCollations = lappend_oid(model.colCollations, InvalidOid);
	}
	foreach (cell, inputs_of(operation, (Node *) operation))
	{
		Query *input = cast_input(operation, as_select(owner, lfirst(cell), depth + 2));
		RangeTblRef *reference = makeNode(RangeTblRef);
		SetOperationStmt *link = copyObject(&model);

		if (operation->op != SETOP_UNION)
			mt_select_column(
				input, (Expr *) makeBoolConst(foreach_current_index(cell) > 0, false));
		reference->rtindex = mt_add_subquery(query, input, "input");
		link->larg = query->setOperations;
		link->rarg = (Node *) reference;
		query->setOperations = link->larg != NULL ? (Node *) link : link->rarg;
	}
	for (int i = 0; i < list_length(model.colTypes); i++)
		mt_select_column(query, column_of(&model, 1, i));
	return query;
}

/* The tree as a query that is depth levels below its owner, which loses the leaves. */
static Query *
as_select(Query *owner, Node *tree, int depth)
{
	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		Query *leaf = leaf_entry(owner, tree)->subquery;

		leaf_entry(owner, tree)->subquery = mt_select_create();
		IncrementVarSublevelsUp((Node *) leaf, depth - 1, 1);
		return leaf;
	}

	SetOperationStmt *operation = (SetOperationStmt *) tree;

	if (operation->all)
		return all_rows(owner, operation, depth);

	Query *groups = mt_select_create();
	Query *rows = all_rows(owner, operation, depth + 1);
	int relation = mt_select_from(groups, rows, "inputs");

	for (int i = 0; i < list_length(operation->colTypes); i++)
		mt_select_key(groups, column_of(operation, relation, i));
	if (operation->op == SETOP_UNION)
		return groups;

	Expr *is_second =
		(Expr *) makeVarFromTargetEntry(relation, llast(rows->targetList));
	Expr *in_second = mt_make_aggregate(F_BOOL_OR, is_second);
	Expr *in_first =
		make_notclause(mt_make_aggregate(F_BOOL_AND, copyObject(is_second)));

	groups->hasAggs = true;
	groups->havingQual =
		(Node *) (operation->op == SETOP_EXCEPT
					  ? make_notclause(in_second)
					  : make_andclause(list_make2(in_first, in_second)));
	return groups;
}

static bool
removes_rows(const Node *tree)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) tree;

	return IsA(tree, SetOperationStmt) &&
		   (operation->op != SETOP_UNION || removes_rows(operation->larg) ||
			removes_rows(operation->rarg));
}

bool
mt_group_set_operations(const MtRewrite *rewrite, Query *query)
{
	Node *tree = query->setOperations;
	bool gains = false;

	if (tree == NULL ||
		!can_rewrite(query, tree, castNode(SetOperationStmt, tree)->colTypes, &gains) ||
		!gains)
		return false;

	int leftmost =
		castNode(Var, linitial_node(TargetEntry, query->targetList)->expr)->varno;
	int relation = mt_select_from(query, as_select(query, tree, 1), "set_operation");

	/*
	 * A condition that may fail must not see the rows that EXCEPT or INTERSECT
	 * removes.
	 */
	rt_fetch(relation, query->rtable)->security_barrier = removes_rows(tree);
	ChangeVarNodes((Node *) query->targetList, leftmost, relation, 0);
	query->setOperations = NULL;
	return true;
}
