/*
 * unused_columns.c
 *		Drop the columns of SELECT DISTINCT ON (...) * that nothing reads.
 *
 * PostgreSQL does that for every subquery without DISTINCT.
 */
#include "compat.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "plan/rewrite/rules.h"

typedef struct Usage
{
	const Query *query;
	int relation;
	Index depth;
	Bitmapset *columns; /* 0 stands for the whole row */
} Usage;

static bool
find_columns(Node *node, Usage *usage)
{
	if (node != NULL && IsA(node, Query))
	{
		usage->depth++;
		query_tree_walker((Query *) node, find_columns, usage, QTW_IGNORE_JOINALIASES);
		usage->depth--;
		return false;
	}
	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, find_columns, usage);

	const Var *column = (const Var *) node;

	if (column->varlevelsup != usage->depth)
		return false;

	List *aliases = rt_fetch(column->varno, usage->query->rtable)->joinaliasvars;

	if (column->varno == usage->relation)
		usage->columns = bms_add_member(usage->columns, column->varattno);
	else if (aliases != NIL)
	{
		usage->depth = 0;
		find_columns(column->varattno == 0 ? aliases
										   : list_nth(aliases, column->varattno - 1),
					 usage);
		usage->depth = column->varlevelsup;
	}
	return false;
}

bool
mt_drop_unused_columns(const MtRewrite *rewrite, Query *query)
{
	bool changed = false;

	for (int i = 1; query->setOperations == NULL && i <= list_length(query->rtable);
		 i++)
	{
		const Query *subquery = rt_fetch(i, query->rtable)->subquery;
		Usage usage = {query, i};
		ListCell *cell;

		if (subquery == NULL || !subquery->hasDistinctOn)
			continue;
		query_tree_walker(query, find_columns, &usage, QTW_IGNORE_JOINALIASES);
		foreach (cell, bms_is_member(0, usage.columns) ? NIL : subquery->targetList)
		{
			TargetEntry *entry = lfirst(cell);
			const Var *column = (const Var *) entry->expr;

			if (!IsA(column, Var) || entry->ressortgroupref != 0 || entry->resjunk ||
				bms_is_member(entry->resno, usage.columns))
				continue;
			entry->expr = (Expr *) makeNullConst(column->vartype, column->vartypmod,
												 column->varcollid);
			changed = true;
		}
	}
	return changed;
}
