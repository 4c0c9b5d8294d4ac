/*
 * join_bounds.c
 *		Find the comparisons by which a join without keys can search its build rows.
 */
#include "compat.h"

#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/hazards.h"
#include "plan/join.h"

/* The comparison with the probe side on the left, or NULL. */
static OpExpr *
oriented(const RestrictInfo *clause, const RelOptInfo *probe, const RelOptInfo *build)
{
	if (!clause->can_join || contain_subplans((Node *) clause->clause))
		return NULL;

	OpExpr *comparison = castNode(OpExpr, clause->clause);
	Oid left = getBaseType(exprType(linitial(comparison->args)));
	Oid right = getBaseType(exprType(lsecond(comparison->args)));

	if (!mt_band_supported(left, right) ||
		!op_in_opfamily(comparison->opno,
						lookup_type_cache(left, TYPECACHE_BTREE_OPFAMILY)->btree_opf))
		return NULL;
	return mt_probe_side_first(comparison, clause->left_relids, clause->right_relids,
							   probe, build);
}

List *
mt_join_bounds(List *clauses, const RelOptInfo *probe, const RelOptInfo *build)
{
	OpExpr *low = NULL;
	OpExpr *high = NULL;
	bool has_guard = false;
	ListCell *cell;

	foreach (cell, clauses)
		has_guard |= !lfirst_node(RestrictInfo, cell)->can_join;
	foreach (cell, clauses)
	{
		OpExpr *comparison = oriented(lfirst_node(RestrictInfo, cell), probe, build);

		/* Bounds are computed for all rows, before any other clause is tested. */
		if (comparison == NULL ||
			(has_guard && mt_may_fail(&(MtDoubts){0}, (Node *) comparison)))
			continue;

		int strategy = get_op_opfamily_strategy(
			comparison->opno, lookup_type_cache(exprType(linitial(comparison->args)),
												TYPECACHE_BTREE_OPFAMILY)
								  ->btree_opf);

		if (low == NULL && strategy >= BTEqualStrategyNumber)
			low = comparison;
		if (high == NULL && strategy <= BTEqualStrategyNumber)
			high = comparison;
	}
	return low != NULL || high != NULL ? list_make2(low, high) : NIL;
}
