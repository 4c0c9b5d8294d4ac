/*
 * verdict.c
 *		Test a condition against what is known about some rows.
 */
#include "compat.h"

#include "miscadmin.h"

#include "part/part.h"
#include "prune/node.h"

/* A set with more tuples than this inside the first term's extent is taken to match. */
#define MAX_TUPLES_TRIED 2048

static MtVerdict
test_range(const MtRange *range)
{
	const MtExtent *extent = &range->term->extent;
	bool nulls_match = extent->nulls && range->keep_nulls;

	if (!extent->values || (extent->has_max && mt_below_range(range, extent->max)) ||
		(extent->has_min && mt_above_range(range, extent->min)))
		return nulls_match ? MT_SOME_ROWS : MT_NO_ROWS;
	if (extent->nulls ||
		(range->lower.present &&
		 (!extent->has_min || mt_below_range(range, extent->min))) ||
		(range->upper.present &&
		 (!extent->has_max || mt_above_range(range, extent->max))))
		return MT_SOME_ROWS;
	return MT_ALL_ROWS;
}

static inline bool
below_extent(const MtTerm *term, Datum value)
{
	return term->extent.has_min && mt_term_compare(term, value, term->extent.min) < 0;
}

static inline bool
above_extent(const MtTerm *term, Datum value)
{
	return term->extent.has_max && mt_term_compare(term, value, term->extent.max) > 0;
}

static bool
has_one_value(const MtTerm *term)
{
	const MtExtent *extent = &term->extent;

	return extent->has_min && extent->has_max &&
		   mt_term_compare(term, extent->min, extent->max) == 0;
}

/* Keep those of the tuples, ascending in term t, whose value is within its extent. */
static void
clip_to_extent(const MtTuples *set, int t, int *begin, int *end)
{
	const MtTerm *term = set->terms[t];

	for (int high = *end; *begin < high;)
	{
		int middle = *begin + (high - *begin) / 2;

		if (below_extent(term, mt_tuple(set, middle)[t]))
			*begin = middle + 1;
		else
			high = middle;
	}
	for (int low = *begin; low < *end;)
	{
		int middle = low + (*end - low) / 2;

		if (above_extent(term, mt_tuple(set, middle)[t]))
			*end = middle;
		else
			low = middle + 1;
	}
}

bool
mt_tuple_in_extents(const MtTuples *set, int index, int from_term)
{
	const Datum *tuple = mt_tuple(set, index);

	for (int t = from_term; t < set->width; t++)
		if (below_extent(set->terms[t], tuple[t]) ||
			above_extent(set->terms[t], tuple[t]))
			return false;
	return true;
}

static bool
passes_bloom_filters(const MtPruneNode *node, const MtBloomProbe *probe, int begin,
					 int end)
{
	for (int t = 0; t < node->set.width; t++)
	{
		int column = node->set.terms[t]->column;

		if (node->hashes[t] != NULL && mt_part_has_bloom_filter(probe->part, column) &&
			!mt_part_may_contain(probe->part, probe->granule, column,
								 node->hashes[t] + begin, end - begin))
			return false;
	}
	return true;
}

static MtVerdict
test_set(const MtPruneNode *node, const MtBloomProbe *probe)
{
	const MtTuples *set = &node->set;
	int begin = 0;
	int end = set->count;
	bool one_tuple = true;
	bool nulls = false;
	int t = 0;

	for (int i = 0; i < set->width; i++)
	{
		if (!set->terms[i]->extent.values)
			return MT_NO_ROWS;
		nulls |= set->terms[i]->extent.nulls;
	}

	/* While each term has one value, the next one ascends too. */
	for (; t < set->width && one_tuple; t++)
	{
		clip_to_extent(set, t, &begin, &end);
		if (begin == end)
			return MT_NO_ROWS;
		one_tuple = has_one_value(set->terms[t]);
	}
	if (one_tuple)
		return nulls ? MT_SOME_ROWS : MT_ALL_ROWS;
	for (int tried = 0; tried < MAX_TUPLES_TRIED && !mt_tuple_in_extents(set, begin, t);
		 tried++)
		if (++begin == end)
			return MT_NO_ROWS;
	if (probe != NULL && node->hashes != NULL &&
		!passes_bloom_filters(node, probe, begin, end))
		return MT_NO_ROWS;
	return MT_SOME_ROWS;
}

static MtVerdict
test_junction(const MtPruneNode *node, const MtBloomProbe *probe)
{
	MtVerdict decisive = node->kind == MT_PRUNE_AND ? MT_NO_ROWS : MT_ALL_ROWS;
	MtVerdict result = node->kind == MT_PRUNE_AND ? MT_ALL_ROWS : MT_NO_ROWS;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, node->children)
	{
		MtVerdict verdict = mt_prune_test(lfirst(cell), probe);

		if (verdict == decisive)
			return verdict;
		if (verdict == MT_SOME_ROWS)
			result = verdict;
	}
	return result;
}

MtVerdict
mt_prune_test(const MtPruneNode *node, const MtBloomProbe *probe)
{
	MtVerdict verdict = MT_SOME_ROWS;

	switch (node->kind)
	{
		case MT_PRUNE_FALSE:
			return MT_NO_ROWS;
		case MT_PRUNE_TRUE:
			return MT_ALL_ROWS;
		case MT_PRUNE_UNKNOWN:
			return MT_SOME_ROWS;
		case MT_PRUNE_AND:
		case MT_PRUNE_OR:
			return test_junction(node, probe);
		case MT_PRUNE_IS_NULL:
			if (!node->null_term->extent.nulls)
				return MT_NO_ROWS;
			return node->null_term->extent.values ? MT_SOME_ROWS : MT_ALL_ROWS;
		case MT_PRUNE_RANGE:
			verdict = test_range(&node->range);
			break;
		case MT_PRUNE_SET:
			verdict = test_set(node, probe);
			break;
	}
	return node->loose ? Min(verdict, MT_SOME_ROWS) : verdict;
}

MtVerdict
mt_condition_test(const MtCondition *condition, const MtBloomProbe *probe,
				  MtQualSet *proven)
{
	int provable = proven == NULL ? 0 : Min(list_length(condition->quals), 64);
	MtVerdict result = MT_ALL_ROWS;
	ListCell *cell;

	foreach (cell, condition->conjuncts)
	{
		MtVerdict verdict = mt_prune_test(lfirst(cell), probe);

		if (verdict == MT_NO_ROWS)
			return verdict;
		if (verdict == MT_SOME_ROWS)
			result = verdict;
		else if (foreach_current_index(cell) < provable)
			*proven |= (MtQualSet) 1 << foreach_current_index(cell);
	}
	return result;
}
