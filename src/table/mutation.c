/*
 * mutation.c
 *		Store mutations, and apply them to the batches of a part.
 *
 * An entry holds strings, each with its terminator: the command, then a column
 * number and an expression for each assignment.  Expressions are SQL text, which
 * survives pg_upgrade, with $n for column n, which survives a rename.
 */
#include "compat.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/ruleutils.h"

#include "rows/stamp.h"
#include "table/mutation.h"

/* One mutation, ready to run. */
typedef struct Step
{
	MtEvaluator **evaluators; /* by column; NULL where it changes nothing */
} Step;

typedef struct Overlay
{
	MtPartOverlay base;
	const MtSchema *schema;
	MemoryContext context;
	List *mutations; /* of MtEntry, oldest first */
	List *steps;	 /* of Step; NIL until a changed column is read */
} Overlay;

typedef struct MutatedBatch
{
	MtBatch base;
	MtBatch *before;
	const Step *step;
} MutatedBatch;

static Node *
columns_to_parameters(Node *node, void *context)
{
	Param *param;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
	{
		node = expression_tree_mutator(node, columns_to_parameters, NULL);

		/* Otherwise its type would not be printed. */
		if (IsA(node, RowExpr) && ((RowExpr *) node)->row_typeid != RECORDOID)
			((RowExpr *) node)->row_format = COERCE_EXPLICIT_CAST;
		return node;
	}
	param = makeNode(Param);
	param->paramkind = PARAM_EXTERN;
	param->paramid = ((Var *) node)->varattno;
	param->paramtype = exprType(node);
	param->paramtypmod = exprTypmod(node);
	param->paramcollid = exprCollation(node);
	return (Node *) param;
}

static void
append_string(StringInfo out, const char *string)
{
	appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

void
mt_mutation_add(Relation rel, List *assignments, const char *command)
{
	MtEntry entry = {.kind = MT_ENTRY_MUTATION};
	MtOwnerContext saved = mt_owner_enter(rel->rd_rel->relowner);
	StringInfoData extra;
	ListCell *cell;

	initStringInfo(&extra);
	append_string(&extra, command);
	foreach (cell, assignments)
	{
		const MtAssignment *assignment = lfirst(cell);
		Node *value = columns_to_parameters((Node *) assignment->value, NULL);

		append_string(&extra, psprintf("%d", assignment->attnum));
		append_string(&extra, deparse_expression(value, NIL, false, true));
	}
	mt_owner_leave(saved);

	entry.extra = extra.data;
	entry.extra_size = extra.len;
	(void) mt_manifest_add(rel, &entry, GetCurrentCommandId(true), MT_CHANGES_ROWS);

	/* Backends keep parts open for fetches by id, until the schema is invalidated. */
	CacheInvalidateRelcache(rel);
}

pg_noreturn static void
report_damage(void)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("a stored mutation does not fit its table")));
}

const char *
mt_mutation_command(const MtEntry *mutation)
{
	if (mutation->extra_size == 0 || mutation->extra[mutation->extra_size - 1] != '\0')
		report_damage();
	return mutation->extra;
}

/*
 * Advance *text, which starts as the command, to the expression of the next assignment
 * whose column has not been dropped.
 */
static bool
next_assignment(const MtSchema *schema, const MtEntry *mutation, const char **text,
				int *column)
{
	const char *end = mutation->extra + mutation->extra_size;
	const char *number = *text + strlen(*text) + 1;

	if (number == end)
		return false;
	*column = pg_strtoint32(number) - 1;
	*text = number + strlen(number) + 1;
	if (*text == end || *column < 0 || *column >= schema->ncolumns)
		report_damage();
	return schema->columns[*column].stored ||
		   next_assignment(schema, mutation, text, column);
}

static Node *
parameter_to_column(ParseState *pstate, ParamRef *ref)
{
	const MtSchema *schema = pstate->p_ref_hook_state;
	Form_pg_attribute column;

	if (ref->number < 1 || ref->number > schema->ncolumns ||
		!schema->columns[ref->number - 1].stored)
		report_damage();
	column = TupleDescAttr(schema->desc, ref->number - 1);
	return (Node *) makeVar(1, column->attnum, column->atttypid, column->atttypmod,
							column->attcollation, 0);
}

static MtRowExpr *
parse_value(const MtSchema *schema, int column, const char *text)
{
	List *statements = raw_parser(psprintf("SELECT %s", text), RAW_PARSE_DEFAULT);
	SelectStmt *select = castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
	ParseState *pstate = make_parsestate(NULL);
	MtRowExpr *value = palloc(sizeof(MtRowExpr));
	Node *expr;

	pstate->p_paramref_hook = parameter_to_column;
	pstate->p_ref_hook_state = unconstify(MtSchema *, schema);
	expr = transformExpr(pstate, linitial_node(ResTarget, select->targetList)->val,
						 EXPR_KIND_INDEX_EXPRESSION);
	assign_expr_collations(pstate, expr);
	free_parsestate(pstate);

	*value = mt_row_expr((Expr *) expr);
	if (value->type.oid != schema->columns[column].type.oid)
		report_damage();
	return value;
}

static Step *
prepare_step(const MtSchema *schema, const MtEntry *mutation)
{
	Step *step = palloc(sizeof(Step));
	MtOwnerContext saved = mt_owner_enter(schema->owner);
	const char *text = mt_mutation_command(mutation);
	int column;

	step->evaluators = palloc0(sizeof(MtEvaluator *) * (schema->ncolumns + 1));
	while (next_assignment(schema, mutation, &text, &column))
		step->evaluators[column] =
			mt_evaluator_create(schema, parse_value(schema, column, text));
	mt_owner_leave(saved);
	return step;
}

static const MtVector *
load_mutated(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const MutatedBatch *mutated = (MutatedBatch *) batch;
	MtEvaluator *evaluator = mutated->step->evaluators[column];

	check_stack_depth();
	if (evaluator == NULL)
		return mt_batch_column_rows(mutated->before, column, rows, nrows);

	/* Only the rows asked for: the expression was never tried on dead ones. */
	return mt_evaluate_batch(
		evaluator,
		rows == NULL ? mutated->before : mt_batch_select(mutated->before, rows, nrows));
}

static MtBatch *
apply(MtPartOverlay *base, MtBatch *batch)
{
	Overlay *overlay = (Overlay *) base;
	ListCell *cell;

	if (overlay->steps == NIL)
	{
		MemoryContext caller = MemoryContextSwitchTo(overlay->context);
		List *steps = NIL;

		foreach (cell, overlay->mutations)
			steps = lappend(steps, prepare_step(overlay->schema, lfirst(cell)));
		overlay->steps = steps;
		MemoryContextSwitchTo(caller);
	}
	foreach (cell, overlay->steps)
	{
		MutatedBatch *mutated = mt_arena_array(batch->arena, MutatedBatch, 1);

		mt_batch_init(&mutated->base, batch->arena, batch->ncolumns, batch->nrows,
					  load_mutated);
		mutated->before = batch;
		mutated->step = lfirst(cell);
		batch = &mutated->base;
	}
	return batch;
}

bool
mt_mutations_pending(const MtManifest *manifest, const MtEntry *part)
{
	const MtEntryList *mutations = &manifest->of[MT_ENTRY_MUTATION];

	/* Whichever applies, the newest does too. */
	return mutations->count > 0 &&
		   mt_mutation_applies(&mutations->entries[mutations->count - 1], part);
}

uint64
mt_mutation_level(const MtManifest *manifest)
{
	const MtEntryList *mutations = &manifest->of[MT_ENTRY_MUTATION];
	const MtEntryList *parts = &manifest->of[MT_ENTRY_PART];
	uint64 level = 0;

	if (mutations->count > 0)
		return mutations->entries[mutations->count - 1].id;
	for (int i = 0; i < parts->count; i++)
		level = Max(level, parts->entries[i].mutation_id);
	return level;
}

static bool
column_is_unchanged(const MtSchema *old, const MtSchema *new, int column)
{
	return new->columns[column].stored &&new->columns[column].type.oid ==
		   old->columns[column].type.oid &&new->columns[column].collation ==
		   old->columns[column].collation;
}

/* A "$1" in a string constant counts as a column too, which only costs a rewrite. */
static bool
inputs_are_unchanged(const MtSchema *old, const MtSchema *new, const char *text)
{
	while ((text = strchr(text, '$')) != NULL)
	{
		long number = strtol(++text, NULL, 10);

		if (number >= 1 && number <= old->ncolumns &&
			!column_is_unchanged(old, new, (int) number - 1))
			return false;
	}
	return true;
}

bool
mt_mutations_fit(Relation rel, const MtSchema *old, const MtSchema *new)
{
	const MtEntryList *mutations = &mt_manifest_get_all(rel)->of[MT_ENTRY_MUTATION];

	for (int i = 0; i < mutations->count; i++)
	{
		const MtEntry *mutation = &mutations->entries[i];
		const char *text;
		int column;

		if (mt_xid_state(mutation->xmin) == MT_XID_ABORTED || mutation->extra_size == 0)
			continue;
		text = mt_mutation_command(mutation);
		while (next_assignment(new, mutation, &text, &column))
			if (!column_is_unchanged(old, new, column) ||
				!inputs_are_unchanged(old, new, text))
				return false;
	}
	return true;
}

/* A part may stay open for longer than the manifest is kept. */
static MtEntry *
copy_entry(const MtEntry *entry)
{
	MtEntry *copy = palloc(sizeof(MtEntry));

	*copy = *entry;
	copy->extra = memcpy(palloc(entry->extra_size), entry->extra, entry->extra_size);
	return copy;
}

void
mt_mutations_attach(MtPart *part, const MtSchema *schema, const MtManifest *manifest,
					const MtEntry *entry)
{
	const MtEntryList *mutations = &manifest->of[MT_ENTRY_MUTATION];
	Overlay *overlay;

	if (!mt_mutations_pending(manifest, entry))
		return;
	overlay = palloc0(sizeof(Overlay));
	overlay->base.apply = apply;
	overlay->schema = schema;
	overlay->context = CurrentMemoryContext;
	for (int i = 0; i < mutations->count; i++)
	{
		const MtEntry *mutation = &mutations->entries[i];
		const char *text = mt_mutation_command(mutation);
		int column;

		if (!mt_mutation_applies(mutation, entry))
			continue;
		overlay->mutations = lappend(overlay->mutations, copy_entry(mutation));
		while (next_assignment(schema, mutation, &text, &column))
			overlay->base.columns = bms_add_member(overlay->base.columns, column);
	}
	mt_part_set_overlay(part, &overlay->base);
}
