/*
 * vet.c
 *		Evaluate a table's expressions and throw the results away.
 */
#include "compat.h"

#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "table/activity.h"
#include "table/reader.h"
#include "table/vet.h"

static List *
add_evaluator(List *evaluators, const MtSchema *schema, const MtRowExpr *expr)
{
	if (expr == NULL || expr->attnum != 0)
		return evaluators;
	return lappend(evaluators, mt_evaluator_create(schema, expr));
}

static List *
create_evaluators(const MtSchema *schema)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	List *evaluators = add_evaluator(NIL, schema, schema->ttl);

	if (schema->partition != NULL)
		evaluators = add_evaluator(evaluators, schema, &schema->partition->value);
	for (int i = 0; i < schema->nkeys; i++)
		evaluators = add_evaluator(evaluators, schema, &schema->keys[i].value);
	MemoryContextSwitchTo(caller);
	return evaluators;
}

void
mt_vet_row(Relation rel, const Datum *values, const bool *nulls)
{
	const MtSchema *schema = mt_schema_get(rel);
	MtAdmission *admission = mt_activity_admission(rel);
	ListCell *cell;
	bool isnull;

	if (admission->vetted_under != schema)
	{
		admission->evaluators = create_evaluators(schema);
		admission->vetted_under = schema;
	}
	foreach (cell, admission->evaluators)
		mt_evaluate_row(lfirst(cell), values, nulls, &isnull);
}

static void
name_ttl_in_error(void *rel)
{
	errcontext("option \"ttl\" of a row in table \"%s\"",
			   RelationGetRelationName((Relation) rel));
}

void
mt_vet_ttl(Relation rel, const MtSchema *schema)
{
	if (schema->ttl->attnum != 0)
		return;

	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	MtReader *reader =
		mt_reader_begin(rel, snapshot, &(MtReadOptions){.versions = MT_VERSIONS_ALL});
	MtEvaluator *evaluator = mt_evaluator_create(schema, schema->ttl);
	ErrorContextCallback context = {error_context_stack, name_ttl_in_error, rel};
	const MtReadBatch *read;

	error_context_stack = &context;
	while ((read = mt_reader_next(reader)) != NULL)
		(void) mt_evaluate_batch(evaluator, read->rows);
	error_context_stack = context.previous;
	mt_reader_end(reader);
	UnregisterSnapshot(snapshot);
}
