/*
 * set_operations.c
 *		Remove duplicates early from the inputs of UNION, INTERSECT and EXCEPT.
 *
 * PostgreSQL's set operations work on tuples, in one process.  Where duplicates
 * make no difference, an input that reads a mergetree table is given DISTINCT,
 * which runs on batches and leaves them far fewer rows.
 */
#include "compat.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"

#include "plan/path.h"
#include "schema/schema.h"

static bool
names_mergetree(const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION
				? mt_is_mergetree_oid(rte->relid)
				: rte->rtekind == RTE_SUBQUERY && names_mergetree(rte->subquery))
			return true;
	}
	return false;
}

static bool
is_plain_select(const Query *query)
{
	return query->setOperations == NULL && query->distinctClause == NIL &&
		   query->sortClause == NIL && query->groupClause == NIL &&
		   query->groupingSets == NIL && query->havingQual == NULL && !query->hasAggs &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   query->limitCount == NULL && query->limitOffset == NULL &&
		   query->rowMarks == NIL &&
		   !contain_volatile_functions((Node *) query->targetList);
}

static void
add_distinct(Query *input, const SetOperationStmt *operation)
{
	ListCell *entry;
	ListCell *clause;

	if (!is_plain_select(input) ||
		list_length(input->targetList) != list_length(operation->groupClauses) ||
		!names_mergetree(input))
		return;

	/* Values must be equal here exactly if they are for the operation. */
	forboth (entry, input->targetList, clause, operation->groupClauses)
	{
		const Node *expr = (const Node *) lfirst_node(TargetEntry, entry)->expr;
		int column = foreach_current_index(entry);

		if (!lfirst_node(SortGroupClause, clause)->hashable ||
			exprType(expr) != list_nth_oid(operation->colTypes, column) ||
			exprCollation(expr) != list_nth_oid(operation->colCollations, column))
			return;
	}
	input->distinctClause = copyObject(operation->groupClauses);
	forboth (entry, input->targetList, clause, input->distinctClause)
		lfirst_node(SortGroupClause, clause)->tleSortGroupRef =
			assignSortGroupRef(lfirst(entry), input->targetList);
}

static void
thin_operation(const Query *query, const SetOperationStmt *operation)
{
	const Node *inputs[] = {operation->larg, operation->rarg};

	check_stack_depth();
	for (size_t i = 0; i < lengthof(inputs); i++)
	{
		if (IsA(inputs[i], SetOperationStmt))
			thin_operation(query, (const SetOperationStmt *) inputs[i]);
		else if (!operation->all)
			add_distinct(
				rt_fetch(((const RangeTblRef *) inputs[i])->rtindex, query->rtable)
					->subquery,
				operation);
	}
}

void
mt_thin_set_operations(Query *query)
{
	ListCell *cell;

	check_stack_depth();
	if (query->setOperations != NULL)
		thin_operation(query, castNode(SetOperationStmt, query->setOperations));
	foreach (cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			mt_thin_set_operations(lfirst_node(RangeTblEntry, cell)->subquery);
	foreach (cell, query->cteList)
		if (!lfirst_node(CommonTableExpr, cell)->cterecursive)
			mt_thin_set_operations(
				castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));
}
