/*
 * ctes.c
 *		Put a CTE's query in the place of each reference to it.
 *
 * PostgreSQL stores a CTE that is used twice as tuples, with all its columns,
 * and reads it in one process.  To compute it twice on batches is often cheaper.
 */
#include "compat.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "plan/rewrite/rules.h"

/* CTEs that use each other would otherwise multiply without bound. */
#define MAX_COPIES 12

typedef struct References
{
	const char *name;
	int depth; /* of the query being searched, below the one that has the CTE */
	List *entries;
} References;

static bool
find_references(Node *node, References *found)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		found->depth++;
		query_tree_walker((Query *) node, find_references, found,
						  QTW_EXAMINE_RTES_BEFORE);
		found->depth--;
		return false;
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_references, found);

	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == found->depth &&
		strcmp(rte->ctename, found->name) == 0)
		found->entries = lappend(found->entries, rte);
	return false;
}

static List *
references_to(Query *query, const CommonTableExpr *cte)
{
	References found = {cte->ctename, -1};

	find_references((Node *) query, &found);
	return found.entries;
}

/* Past a barrier go only the conditions that cannot fail. */
static void
inline_cte(Query *query, CommonTableExpr *cte, List *references, bool barrier)
{
	ListCell *cell;

	foreach (cell, references)
	{
		RangeTblEntry *rte = lfirst(cell);

		rte->subquery = castNode(Query, copyObject(cte->ctequery));
		IncrementVarSublevelsUp((Node *) rte->subquery, (int) rte->ctelevelsup, 1);
		rte->rtekind = RTE_SUBQUERY;
		rte->security_barrier = barrier;
		rte->ctename = NULL;
		rte->ctelevelsup = 0;
		rte->coltypes = rte->coltypmods = rte->colcollations = NIL;
	}
	query->cteList = list_delete_ptr(query->cteList, cte);
}

static bool
may_inline(const CommonTableExpr *cte)
{
	return !cte->cterecursive && cte->ctematerialized != CTEMaterializeAlways &&
		   castNode(Query, cte->ctequery)->commandType == CMD_SELECT &&
		   !contain_volatile_functions(cte->ctequery);
}

/* Later rules may copy references, so those CTEs that are left must be stored. */
bool
mt_inline_private_ctes(const MtRewrite *rewrite, Query *query)
{
	List *ctes = list_copy(query->cteList);
	ListCell *cell;

	foreach (cell, ctes)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (cte->cterefcount == 0 ||
			(cte->cterefcount > 1 && cte->ctematerialized != CTEMaterializeNever))
			continue;
		if (may_inline(cte))
			inline_cte(query, cte, references_to(query, cte), false);
		else
			cte->ctematerialized = CTEMaterializeAlways;
	}
	return list_length(query->cteList) < list_length(ctes);
}

bool
mt_inline_shared_ctes(const MtRewrite *rewrite, Query *query)
{
	/* A recursive term would compute its copy again for each step. */
	if (query->hasRecursive)
		return false;

	int count = list_length(query->cteList);
	bool barrier =
		count > 0 && mt_may_fail(&rewrite->doubts, (Node *) rewrite->statement);

	/* The last first, so that the copies that it makes of others are counted. */
	for (int i = count - 1; i >= 0; i--)
	{
		CommonTableExpr *cte = list_nth(query->cteList, i);
		List *references = references_to(query, cte);

		if (references != NIL && list_length(references) <= MAX_COPIES &&
			may_inline(cte) && mt_is_repeatable(cte->ctequery))
			inline_cte(query, cte, references, barrier);
	}
	return list_length(query->cteList) < count;
}
