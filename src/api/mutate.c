/*
 * mutate.c
 *		Parse a lazy update, try it on every row, and store it.
 */
#include "compat.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_target.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "api/open.h"
#include "merge/fold.h"
#include "merge/optimize.h"
#include "schema/refusals.h"
#include "table/mutation.h"
#include "table/reader.h"

typedef struct Mutation
{
	Relation rel;
	Expr *condition;
	List *assignments; /* of MtAssignment; a value includes the condition */
	Bitmapset *columns;
} Mutation;

pg_noreturn static void
refuse(const char *what)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("a mutation cannot %s", what), errhint("Use UPDATE instead.")));
}

static void
name_argument_in_error(void *text)
{
	errposition(0);
	errcontext("mutation %s", quote_literal_cstr(text));
}

/* Both arguments are read as parts of an UPDATE, and may add no other part to it. */
static UpdateStmt *
parse_fragment(const char *prefix, const char *text, bool is_condition)
{
	List *statements = raw_parser(psprintf("%s %s", prefix, text), RAW_PARSE_DEFAULT);
	UpdateStmt *update = castNode(UpdateStmt, linitial_node(RawStmt, statements)->stmt);
	UpdateStmt *rest = copyObject(update);

	rest->relation = NULL;
	rest->targetList = NIL;
	if (is_condition && !IsA(update->whereClause, CurrentOfExpr))
		rest->whereClause = NULL;
	if (list_length(statements) != 1 || !equal(rest, makeNode(UpdateStmt)))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 is_condition ? errmsg("\"where\" must be one condition")
							  : errmsg("\"set\" must be a list of assignments")));
	return update;
}

static bool
needs_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Var) || IsA(node, CaseTestExpr) ||
		   expression_tree_walker(node, needs_row, NULL);
}

/* now() and the like get the value that they have in this statement. */
static Node *
fix_stable_values(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if ((IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, SQLValueFunction) ||
		 IsA(node, CoerceViaIO)) &&
		!needs_row(node, NULL) && contain_mutable_functions(node) &&
		!contain_volatile_functions(node))
		return (Node *) evaluate_expr(expression_planner((Expr *) node), exprType(node),
									  exprTypmod(node), exprCollation(node));
	return expression_tree_mutator(node, fix_stable_values, NULL);
}

static Expr *
finish_expression(ParseState *pstate, Node *expr)
{
	const MtSchema *schema = mt_schema_get(pstate->p_target_relation);
	ListCell *cell;

	if (pstate->p_hasSubLinks)
		refuse("use a subquery");
	assign_expr_collations(pstate, expr);
	foreach (cell, pull_var_clause(expr, 0))
	{
		AttrNumber attnum = lfirst_node(Var, cell)->varattno;

		if (attnum <= 0 || !schema->columns[attnum - 1].stored)
			refuse("read a system column, a virtual column or the whole row");
	}
	expr = fix_stable_values(expr, NULL);
	if (contain_mutable_functions(
			(Node *) expression_planner(copyObject((Expr *) expr))))
		refuse("apply a function that is not IMMUTABLE to each row");
	return (Expr *) expr;
}

static Expr *
only_where(Expr *condition, Expr *value, Form_pg_attribute column)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = value;
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeVar(1, column->attnum, column->atttypid,
										 column->atttypmod, column->attcollation, 0);
	choice->casetype = column->atttypid;
	choice->casecollid = column->attcollation;
	return (Expr *) choice;
}

static void
parse_assignment(Mutation *mutation, ParseState *pstate, const ResTarget *target)
{
	int attnum = attnameAttNum(mutation->rel, target->name, false);
	MtAssignment *assignment = palloc(sizeof(MtAssignment));
	Form_pg_attribute column;
	Expr *value;

	if (attnum == InvalidAttrNumber)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of relation \"%s\" does not exist",
							   target->name, RelationGetRelationName(mutation->rel))));
	column = TupleDescAttr(RelationGetDescr(mutation->rel), attnum - 1);
	if (bms_is_member(attnum - 1, mutation->columns))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("multiple assignments to same column \"%s\"", target->name)));
	if (target->indirection != NIL)
		refuse("assign to a field or an array element");
	if (column->attgenerated != '\0' ||
		column->attidentity == ATTRIBUTE_IDENTITY_ALWAYS)
		refuse("assign to a generated column");

	value = (Expr *) transformExpr(pstate, target->val, EXPR_KIND_UPDATE_SOURCE);
	value = transformAssignedExpr(pstate, value, EXPR_KIND_UPDATE_TARGET, target->name,
								  attnum, NIL, -1);
	value = finish_expression(pstate, (Node *) value);

	assignment->attnum = (AttrNumber) attnum;
	assignment->value = mutation->condition == NULL
							? value
							: only_where(mutation->condition, value, column);
	mutation->assignments = lappend(mutation->assignments, assignment);
	mutation->columns = bms_add_member(mutation->columns, attnum - 1);
}

static Mutation
parse_mutation(Relation rel, char *set, char *where)
{
	ErrorContextCallback context = {error_context_stack, name_argument_in_error, where};
	ParseState *pstate = make_parsestate(NULL);
	Mutation mutation = {rel};
	ListCell *cell;

	pstate->p_target_relation = rel;
	addNSItemToQuery(
		pstate,
		addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true),
		false, true, true);

	error_context_stack = &context;
	if (where != NULL)
	{
		Node *raw =
			parse_fragment("UPDATE t SET c = 0 WHERE", where, true)->whereClause;

		mutation.condition = finish_expression(
			pstate, transformWhereClause(pstate, raw, EXPR_KIND_WHERE, "WHERE"));
	}
	context.arg = set;
	foreach (cell, parse_fragment("UPDATE t SET", set, false)->targetList)
		parse_assignment(&mutation, pstate, lfirst_node(ResTarget, cell));
	error_context_stack = context.previous;
	return mutation;
}

/* Test the new rows as the executor would, which also words the errors. */
static void
check_constraints(ResultRelInfo *target, EState *estate, const MtSchema *schema,
				  const MtVector *const *columns, int nrows)
{
	TupleTableSlot *slot = linitial(estate->es_tupleTable);

	for (int row = 0; row < nrows; row++)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

		ExecClearTuple(slot);
		for (int c = 0; c < schema->ncolumns; c++)
			slot->tts_values[c] = mt_vector_datum(columns[c], &schema->columns[c].type,
												  row, &slot->tts_isnull[c]);
		MemoryContextSwitchTo(caller);
		ExecConstraints(target, ExecStoreVirtualTuple(slot), estate);
		ResetPerTupleExprContext(estate);
	}
}

/* Whatever could go wrong when a part is read later must go wrong now. */
static void
try_on_every_row(const Mutation *mutation, Snapshot snapshot)
{
	const MtSchema *schema = mt_schema_get(mutation->rel);
	const TupleConstr *constraints = schema->desc->constr;
	MtReader *reader = mt_reader_begin(mutation->rel, snapshot,
									   &(MtReadOptions){.versions = MT_VERSIONS_ALL});
	MtEvaluator **evaluators = palloc0(sizeof(MtEvaluator *) * schema->ncolumns);
	const MtVector **columns = palloc(sizeof(MtVector *) * schema->ncolumns);
	EState *estate = CreateExecutorState();
	ResultRelInfo *target = makeNode(ResultRelInfo);
	const MtReadBatch *read;
	ListCell *cell;

	bool reads_other_columns = constraints != NULL && constraints->num_check > 0;

	/* A virtual column may be NOT NULL too. */
	for (int c = 0; c < schema->ncolumns; c++)
		reads_other_columns |=
			!schema->columns[c].stored && TupleDescAttr(schema->desc, c)->attnotnull;

	InitResultRelInfo(target, mutation->rel, 0, NULL, 0);
	(void) ExecInitExtraTupleSlot(estate, schema->desc, &TTSOpsVirtual);
	foreach (cell, mutation->assignments)
	{
		const MtAssignment *assignment = lfirst(cell);
		MtRowExpr *value = palloc(sizeof(MtRowExpr));

		*value = mt_row_expr(copyObject(assignment->value));
		evaluators[assignment->attnum - 1] = mt_evaluator_create(schema, value);
	}

	while ((read = mt_reader_next(reader)) != NULL)
	{
		bool doubtful = reads_other_columns;

		for (int c = -1; (c = bms_next_member(mutation->columns, c)) >= 0;)
		{
			columns[c] = mt_evaluate_batch(evaluators[c], read->rows);
			doubtful |=
				TupleDescAttr(schema->desc, c)->attnotnull && columns[c]->nulls != NULL;
		}
		if (!doubtful)
			continue;
		for (int c = 0; c < schema->ncolumns; c++)
			if (evaluators[c] == NULL)
				columns[c] = mt_batch_column(read->rows, c);
		check_constraints(target, estate, schema, columns, read->rows->nrows);
	}
	mt_reader_end(reader);
	FreeExecutorState(estate);
}

static bool
is_user_object(Oid oid, void *context)
{
	return oid >= FirstNormalObjectId;
}

/* A stored mutation records no dependencies, so it could not follow such an object. */
static bool
names_user_object(Node *node, void *context)
{
	if (node == NULL || IsA(node, Var))
		return false;
	if (!IsA(node, List) && !IsA(node, CaseWhen) &&
		(is_user_object(exprType(node), NULL) ||
		 is_user_object(exprCollation(node), NULL)))
		return true;
	if (IsA(node, Const) && !((Const *) node)->constisnull &&
		IsBinaryCoercible(exprType(node), OIDOID) && exprType(node) != INT4OID)
		return true;
	return IsA(node, FieldSelect) ||
		   check_functions_in_node(node, is_user_object, NULL) ||
		   expression_tree_walker(node, names_user_object, NULL);
}

/* A repeatable snapshot may miss parts, which the mutation would change untried. */
static void
check_sees_all_parts(Relation rel, Snapshot snapshot)
{
	const MtManifest *seen = mt_manifest_get(rel, snapshot);
	const MtManifest *latest = mt_manifest_get(rel, NULL);

	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
		for (int i = 0; i < latest->of[kind].count; i++)
			if (mt_manifest_find(seen, kind, latest->of[kind].entries[i].id) == NULL)
				ereport(
					ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("could not serialize access due to concurrent update")));
}

PG_FUNCTION_INFO_V1(mt_sql_mutate);
Datum
mt_sql_mutate(PG_FUNCTION_ARGS)
{
	char *where = PG_ARGISNULL(2) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(2));
	bool write_now = false;
	Mutation mutation;
	Snapshot snapshot;
	Relation rel;
	char *set;
	ListCell *cell;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("\"table\" and \"set\" must not be null")));
	rel = mt_bulk_change_open(PG_GETARG_OID(0), "mergetree.mutate()");
	set = text_to_cstring(PG_GETARG_TEXT_PP(1));

	if (mt_schema_get(rel)->options.engine == MT_ENGINE_SUMMING)
		refuse("change a summing table");
	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, false) == RLS_ENABLED)
		refuse("apply row-level security");
	if (find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		refuse("change a table that has children");
	mutation = parse_mutation(rel, set, where);
	mt_check_mutation(rel, mutation.columns);

	/* The new values must not fail on a version that no reader sees. */
	mt_bulk_change_fold(rel, true);
	snapshot = RegisterSnapshot(mt_fold_snapshot());
	check_sees_all_parts(rel, snapshot);
	try_on_every_row(&mutation, snapshot);
	UnregisterSnapshot(snapshot);

	mt_mutation_add(rel, mutation.assignments,
					where == NULL ? psprintf("SET %s", set)
								  : psprintf("SET %s WHERE %s", set, where));
	foreach (cell, mutation.assignments)
		write_now |=
			names_user_object((Node *) ((MtAssignment *) lfirst(cell))->value, NULL);
	if (write_now)
	{
		CommandCounterIncrement();
		mt_optimize(rel, NULL, true);
	}
	mt_bulk_change_close(rel);
	PG_RETURN_VOID();
}
