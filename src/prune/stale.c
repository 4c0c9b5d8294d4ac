/*
 * stale.c
 *		Drop the rows whose sort key a condition rules out.
 *
 * In a replacing or summing table, such a row may be replaced or added to by one in a
 * granule that was skipped.  The caller's filter would drop it too, but could first
 * raise an error on a value that the table does not show.
 */
#include "compat.h"

#include "miscadmin.h"

#include "prune/node.h"
#include "prune/search.h"

typedef struct Selector
{
	MtCondition *condition;
	MtBatch *batch;
	bool exact; /* the rows kept so far are those for which the node is true */
} Selector;

static MtTerm *const *
terms_of(const MtPruneNode *leaf, int *count)
{
	*count = leaf->kind == MT_PRUNE_SET ? leaf->set.width : 1;
	if (leaf->kind == MT_PRUNE_SET)
		return leaf->set.terms;
	return leaf->kind == MT_PRUNE_RANGE ? &leaf->range.term : &leaf->null_term;
}

/* Whether the node can be false by the key alone, where the spans have not told. */
static bool
tests_key(const MtCondition *condition, const MtPruneNode *node)
{
	bool is_or = node->kind == MT_PRUNE_OR;
	ListCell *cell;
	int count;

	check_stack_depth();
	if (node->kind == MT_PRUNE_AND || is_or)
	{
		foreach (cell, node->children)
			if (tests_key(condition, lfirst(cell)) != is_or)
				return !is_or;
		return is_or;
	}
	if (node->kind < MT_PRUNE_RANGE || (node->in_spans && !condition->hinted_late))
		return false;

	MtTerm *const *terms = terms_of(node, &count);

	for (int t = 0; t < count; t++)
		if (terms[t]->follows_key)
			return true;
	return false;
}

static const MtVector *
load_term(const Selector *selector, const MtTerm *term)
{
	if (term->column >= 0)
		return mt_batch_column(selector->batch, term->column);
	return mt_evaluate_batch(term->key >= 0
								 ? mt_key_evaluator(selector->condition, term->key)
								 : mt_partition_evaluator(selector->condition),
							 selector->batch);
}

/* False, with nothing done, unless the leaf is an interval of integers. */
static bool
select_integers(const MtPruneNode *leaf, const MtTerm *term, const MtVector *vector,
				int nrows, bool *restrict keep)
{
	int64 low = PG_INT64_MIN;
	int64 high = PG_INT64_MAX;

	if (!term->type.int_order || vector->nulls != NULL)
		return false;
	if (leaf->kind == MT_PRUNE_SET && leaf->set.count == 1)
		low = high = DatumGetInt64(leaf->set.values[0]);
	else if (leaf->kind != MT_PRUNE_RANGE)
		return false;
	else
	{
		low = leaf->range.lower.present ? DatumGetInt64(leaf->range.lower.value) : low;
		high =
			leaf->range.upper.present ? DatumGetInt64(leaf->range.upper.value) : high;
	}
	for (int row = 0; row < nrows; row++)
	{
		int64 value = vector->ints[mt_vector_entry(vector, row)];

		keep[row] &= (value >= low) & (value <= high);
	}
	return true;
}

static void
select_by_leaf(Selector *selector, const MtPruneNode *leaf, bool *keep)
{
	int nrows = selector->batch->nrows;
	int count;
	MtTerm *const *terms = terms_of(leaf, &count);
	const MtVector **vectors =
		mt_arena_array0(selector->batch->arena, const MtVector *, count);
	int tested_row = -1;
	bool may_match = true;

	for (int t = 0; t < count; t++)
	{
		terms[t]->extent = MT_ANY_EXTENT;
		if (terms[t]->follows_key)
			vectors[t] = load_term(selector, terms[t]);
		selector->exact &= terms[t]->follows_key && !leaf->loose;
	}
	if (count == 1 && vectors[0] != NULL &&
		select_integers(leaf, terms[0], vectors[0], nrows, keep))
		return;
	for (int row = 0; row < nrows; row++)
	{
		bool repeats = tested_row >= 0;

		if (!keep[row])
			continue;
		for (int t = 0; t < count; t++)
		{
			const MtVector *vector = vectors[t];
			bool isnull;

			if (vector == NULL ||
				(tested_row >= 0 &&
				 mt_vector_entry(vector, row) == mt_vector_entry(vector, tested_row)))
				continue;

			Datum value = mt_vector_datum(vector, &terms[t]->type, row, &isnull);

			terms[t]->extent = mt_point_extent(value, isnull);
			repeats = false;
		}
		if (!repeats)
			may_match = mt_prune_test(leaf, NULL) != MT_NO_ROWS;
		tested_row = row;
		keep[row] = may_match;
	}
}

/* Clear the flags of the rows that a node rules out. */
static void
select_by_node(Selector *selector, const MtPruneNode *node, bool *keep)
{
	int nrows = selector->batch->nrows;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (!tests_key(selector->condition, node))
		selector->exact = false;
	else if (node->kind == MT_PRUNE_AND)
	{
		foreach (cell, node->children)
			select_by_node(selector, lfirst(cell), keep);
	}
	else if (node->kind == MT_PRUNE_OR)
	{
		bool *unmatched = memcpy(palloc(nrows), keep, nrows);
		bool *matched = palloc(nrows);

		foreach (cell, node->children)
		{
			select_by_node(selector, lfirst(cell), memcpy(matched, unmatched, nrows));
			for (int row = 0; row < nrows; row++)
				unmatched[row] &= !matched[row];
		}
		for (int row = 0; row < nrows; row++)
			keep[row] &= !unmatched[row];
		pfree(unmatched);
		pfree(matched);
	}
	else
		select_by_leaf(selector, node, keep);
}

MtBatch *
mt_drop_unwanted_keys(MtCondition *condition, MtBatch *batch, MtQualSet *proven)
{
	bool *keep = NULL;
	ListCell *cell;

	foreach (cell, condition != NULL ? condition->conjuncts : NIL)
	{
		int qual = foreach_current_index(cell);
		Selector selector = {condition, batch, true};

		if (mt_qual_set_has(*proven, qual) || !tests_key(condition, lfirst(cell)))
			continue;
		if (keep == NULL)
			keep =
				memset(mt_arena_alloc(batch->arena, batch->nrows), true, batch->nrows);

		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(batch->arena));

		select_by_node(&selector, lfirst(cell), keep);
		MemoryContextSwitchTo(caller);
		if (selector.exact && qual < Min(list_length(condition->quals), 64))
			*proven |= (MtQualSet) 1 << qual;
	}
	if (keep == NULL)
		return batch;

	MtRow *rows = mt_arena_array(batch->arena, MtRow, batch->nrows);
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		rows[count] = (MtRow) row;
		count += keep[row];
	}
	return count > 0 ? mt_batch_select(batch, rows, count) : NULL;
}
