/*
 * condition.c
 *		The life of a condition: quals in, values bound, hints added.
 */
#include "compat.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "prune/node.h"
#include "prune/search.h"

/* With more values than this, nearly every filter claims to hold one of them. */
#define MAX_BLOOM_VALUES 10000

bool mt_prune_enabled = true;

void
mt_condition_init(void)
{
	DefineCustomBoolVariable(
		"mergetree.prune",
		"Skips the parts and granules that a query's filter rules out.", NULL,
		&mt_prune_enabled, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}

static MtCondition *
make_condition(const MtSchema *schema, List *quals, int ntrusted, PlanState *parent)
{
	MtCondition *condition = palloc0(sizeof(MtCondition));

	condition->schema = schema;
	condition->quals = quals;
	condition->ntrusted = ntrusted;
	condition->parent = parent;
	condition->context = CurrentMemoryContext;
	condition->column_terms = palloc0(sizeof(MtTerm *) * condition->schema->ncolumns);
	condition->bound_context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree condition", ALLOCSET_DEFAULT_SIZES);
	return condition;
}

MtCondition *
mt_condition_create(Relation rel, List *quals, int ntrusted, PlanState *parent)
{
	return make_condition(mt_schema_get(rel), quals, ntrusted, parent);
}

MtCondition *
mt_condition_without_parameters(const MtCondition *condition)
{
	return make_condition(condition->schema, condition->quals, condition->ntrusted,
						  NULL);
}

void
mt_condition_reset(MtCondition *condition)
{
	ListCell *cell;

	foreach (cell, condition->terms)
		((MtTerm *) lfirst(cell))->tested = false;
	condition->next_parameter = 0;
	MemoryContextReset(condition->bound_context);
	memset(&condition->bound, 0, sizeof(MtCondition) - offsetof(MtCondition, bound));
}

static MtPruneNode *
build_qual(MtCondition *condition, int index, bool dry_run)
{
	Expr *qual = list_nth(condition->quals, index);

	if (!mt_prune_enabled ||
		(index >= condition->ntrusted && contain_leaked_vars((Node *) qual)))
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	return mt_build_qual(condition, qual, dry_run);
}

static uint64 *
bloom_hashes(const MtSchema *schema, const MtTuples *set, int t)
{
	int column = set->terms[t]->column;

	if (column < 0 || !schema->columns[column].bloom_filter ||
		set->count > MAX_BLOOM_VALUES)
		return NULL;

	uint64 *hashes = palloc(sizeof(uint64) * set->count);

	for (int i = 0; i < set->count; i++)
		if (!mt_bloom_hash(&schema->columns[column], mt_tuple(set, i)[t], &hashes[i]))
			return NULL;
	return hashes;
}

static void
prepare_set(MtCondition *condition, MtPruneNode *node)
{
	for (int t = 0; t < node->set.width; t++)
	{
		uint64 *hashes = bloom_hashes(condition->schema, &node->set, t);

		node->set.terms[t]->tested = true;
		if (hashes == NULL)
			continue;
		if (node->hashes == NULL)
			node->hashes = palloc0(sizeof(uint64 *) * node->set.width);
		node->hashes[t] = hashes;
		condition->has_bloom_hashes = true;
	}
}

static void
prepare_node(MtCondition *condition, MtPruneNode *node)
{
	ListCell *cell;

	check_stack_depth();
	if (node->kind == MT_PRUNE_RANGE)
		node->range.term->tested = true;
	else if (node->kind == MT_PRUNE_IS_NULL)
		node->null_term->tested = true;
	else if (node->kind == MT_PRUNE_SET)
		prepare_set(condition, node);
	else if (node->kind == MT_PRUNE_AND || node->kind == MT_PRUNE_OR)
		foreach (cell, node->children)
			prepare_node(condition, lfirst(cell));
}

static void
add_conjunct(MtCondition *condition, MtPruneNode *node)
{
	prepare_node(condition, node);
	condition->conjuncts = lappend(condition->conjuncts, node);
	condition->knows_something |= node->kind != MT_PRUNE_UNKNOWN;
}

bool
mt_condition_bind(MtCondition *condition)
{
	ListCell *cell;

	if (condition->bound)
		return condition->knows_something;

	MemoryContext caller = MemoryContextSwitchTo(condition->bound_context);
	bool impossible = false;

	/* The executor would not reach the quals after one that no row passes. */
	for (int i = 0; i < list_length(condition->quals); i++)
	{
		MtPruneNode *node = impossible ? mt_prune_make(MT_PRUNE_FALSE)
									   : build_qual(condition, i, false);

		impossible = node->kind == MT_PRUNE_FALSE;
		add_conjunct(condition, node);
	}
	foreach (cell, condition->hints)
		add_conjunct(condition, lfirst(cell));
	if (condition->knows_something)
		mt_derive_spans(condition);
	condition->bound = true;
	MemoryContextSwitchTo(caller);
	return condition->knows_something;
}

static void
add_hint(MtCondition *condition, MtPruneNode *node)
{
	condition->hints = lappend(condition->hints, node);
	condition->hinted_late |= condition->bound;
	if (condition->bound)
		add_conjunct(condition, node);
}

bool
mt_condition_hinted_late(const MtCondition *condition)
{
	return condition != NULL && condition->hinted_late;
}

static MtPruneNode *
range_hint_for(MtCondition *condition, MtTerm *term)
{
	ListCell *cell;

	foreach (cell, condition->hints)
	{
		MtPruneNode *hint = lfirst(cell);

		if (hint->kind == MT_PRUNE_RANGE && hint->range.term == term)
			return hint;
	}

	MtPruneNode *hint = mt_prune_range(term, (MtBound){0}, (MtBound){0});

	hint->range.keep_nulls = true;
	add_hint(condition, hint);
	return hint;
}

static Datum
copy_value(const MtTerm *term, Datum value)
{
	if (term->type.length == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	return datumCopy(value, term->type.by_value, term->type.length);
}

/* direction is 1 for a lower bound, and -1 for an upper one. */
static void
tighten(const MtTerm *term, MtBound *bound, Datum value, int direction)
{
	if (bound->present && mt_term_compare(term, value, bound->value) != direction)
		return;
	if (bound->present && !term->type.by_value)
		pfree(DatumGetPointer(bound->value));
	*bound = (MtBound){true, true, copy_value(term, value), term->compare};
}

void
mt_condition_add_range(MtCondition *condition, AttrNumber attnum,
					   const MtRangeHint *range)
{
	MtTerm *term = mt_prune_enabled ? mt_column_term(condition, attnum - 1) : NULL;

	if (term == NULL)
		return;

	MemoryContext caller = MemoryContextSwitchTo(condition->bound_context);
	MtRange *hint = &range_hint_for(condition, term)->range;

	if (range->has_lower)
		tighten(term, &hint->lower, range->lower, 1);
	if (range->has_upper)
		tighten(term, &hint->upper, range->upper, -1);
	hint->keep_nulls &= range->keep_nulls;
	condition->hinted_late |= condition->bound;
	MemoryContextSwitchTo(caller);
}

void
mt_condition_add_set(MtCondition *condition, int ncolumns, const AttrNumber *attnums,
					 const Datum *const *values, int nrows)
{
	if (!mt_prune_enabled)
		return;
	for (int c = 0; c < ncolumns; c++)
		if (mt_column_term(condition, attnums[c] - 1) == NULL)
			return;

	MemoryContext caller = MemoryContextSwitchTo(condition->bound_context);
	MtTuples tuples = {
		ncolumns, nrows, palloc(sizeof(MtTerm *) * ncolumns),
		palloc_extended(sizeof(Datum) * ncolumns * nrows, MCXT_ALLOC_HUGE)};

	for (int c = 0; c < ncolumns; c++)
	{
		MtTerm *term = tuples.terms[c] = mt_column_term(condition, attnums[c] - 1);

		for (int i = 0; i < nrows; i++)
			tuples.values[(Size) i * ncolumns + c] = copy_value(term, values[c][i]);
	}
	add_hint(condition, mt_prune_set(tuples));
	MemoryContextSwitchTo(caller);
}

static MtEvaluator *
evaluator_of(MtCondition *condition, const MtKey *key, MtEvaluator **evaluator)
{
	if (*evaluator == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(condition->context);

		*evaluator = mt_evaluator_create(condition->schema, &key->value);
		MemoryContextSwitchTo(caller);
	}
	return *evaluator;
}

MtEvaluator *
mt_key_evaluator(MtCondition *condition, int key)
{
	return evaluator_of(condition, &condition->schema->keys[key],
						&condition->key_evaluators[key]);
}

MtEvaluator *
mt_partition_evaluator(MtCondition *condition)
{
	return evaluator_of(condition, condition->schema->partition,
						&condition->partition_evaluator);
}

static MtPruneNode *
key_equals(MtCondition *condition, int key, const Datum *values, const bool *nulls)
{
	AttrNumber attnum = condition->schema->keys[key].value.attnum;
	MtTerm *term = mt_key_term(condition, key);
	bool isnull = attnum != 0 && nulls[attnum - 1];
	Datum value = attnum != 0 ? values[attnum - 1]
							  : mt_evaluate_row(mt_key_evaluator(condition, key),
												values, nulls, &isnull);

	if (term == NULL)
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	if (isnull)
		return mt_prune_is_null(term);
	return mt_prune_point(term,
						  term->type.int_order
							  ? Int64GetDatum(mt_datum_int(value, term->type.length))
							  : copy_value(term, value));
}

void
mt_condition_add_key_of(MtCondition *condition, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(condition->bound_context);

	for (int key = 0; key < condition->schema->nkeys; key++)
		add_hint(condition, key_equals(condition, key, values, nulls));
	MemoryContextSwitchTo(caller);
}

bool
mt_condition_wants_set(const MtCondition *condition, int ncolumns,
					   const AttrNumber *attnums)
{
	const MtSchema *schema = condition->schema;

	for (int c = 0; c < ncolumns && mt_prune_enabled; c++)
		if (attnums[c] > 0 && attnums[c] <= schema->ncolumns &&
			((schema->nkeys > 0 && schema->keys[0].value.attnum == attnums[c]) ||
			 schema->columns[attnums[c] - 1].bloom_filter))
			return true;
	return false;
}

List *
mt_condition_useful_quals(MtCondition *condition)
{
	List *useful = NIL;

	for (int i = 0; i < list_length(condition->quals); i++)
		if (build_qual(condition, i, true)->kind != MT_PRUNE_UNKNOWN)
			useful = lappend(useful, list_nth(condition->quals, i));
	return useful;
}
