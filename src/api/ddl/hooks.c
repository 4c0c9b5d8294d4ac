/*
 * hooks.c
 *		Follow each utility statement, and the objects that it creates and changes.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/ddl/ddl.h"
#include "schema/refusals.h"

static ProcessUtility_hook_type next_process_utility;
static object_access_hook_type next_object_access;
static ExecutorStart_hook_type next_executor_start;

/* The innermost statement that is being followed. */
static MtDdl *current;

/* Others cannot change a table's definition, and some run without a transaction. */
static bool
is_worth_following(const Node *tree)
{
	switch (nodeTag(tree))
	{
		case T_AlterDomainStmt:
		case T_AlterEnumStmt:
		case T_AlterObjectSchemaStmt:
		case T_AlterPublicationStmt:
		case T_AlterTableStmt:
		case T_CreateFunctionStmt:
		case T_CreatePublicationStmt:
		case T_CreateStmt:
		case T_CreateTableAsStmt:
		case T_DropOwnedStmt:
		case T_DropStmt:
		case T_ExplainStmt:
		case T_IndexStmt:
		case T_RefreshMatViewStmt:
		case T_RenameStmt:
			return !XactReadOnly && !IsInParallelMode() && OidIsValid(mt_am_oid());
		default:
			return false;
	}
}

static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *env, DestReceiver *dest, QueryCompletion *completion)
{
	MtDdl *statement;

	if (!is_worth_following(planned->utilityStmt))
	{
		next_process_utility(planned, text, read_only_tree, context, params, env, dest,
							 completion);
		return;
	}

	statement = palloc0(sizeof(MtDdl));
	statement->outer = current;
	statement->tree = planned->utilityStmt;
	statement->context = CurrentMemoryContext;
	current = statement;
	PG_TRY();
	{
		next_process_utility(mt_ddl_prepare(statement, planned), text, read_only_tree,
							 context, params, env, dest, completion);
		mt_renames_finish(statement);
		mt_changes_finish(statement);
		if (statement->guc_level != 0)
			AtEOXact_GUC(true, statement->guc_level);
	}
	PG_FINALLY();
	{
		current = statement->outer;
		mt_changes_release(statement);
	}
	PG_END_TRY();
}

static void
remember(List **list, Oid oid)
{
	MemoryContext caller = MemoryContextSwitchTo(current->context);

	*list = lappend_oid(*list, oid);
	MemoryContextSwitchTo(caller);
}

/* CREATE INDEX CONCURRENTLY commits on the way, so it cannot be refused at its end. */
static void
note_new_index(Relation index)
{
	Relation table;

	if (!IsA(current->tree, IndexStmt))
	{
		remember(&current->touched, RelationGetRelid(index));
		return;
	}
	CommandCounterIncrement();
	table = relation_open(IndexGetRelation(RelationGetRelid(index), false), NoLock);
	if (mt_is_mergetree(table))
		mt_check_new_index(table, index->rd_rel->relam);
	relation_close(table, NoLock);
}

static bool
is_parallel_unsafe(Oid function, void *context)
{
	return func_parallel(function) == PROPARALLEL_UNSAFE;
}

static bool
calls_parallel_unsafe(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_parallel_unsafe, NULL) ||
							expression_tree_walker(node, calls_parallel_unsafe, NULL));
}

/* The plan may be a cached one, so it is copied. */
static void
keep_query_serial(void)
{
	if (current->serial && current->query != NULL)
	{
		PlannedStmt *plan = MemoryContextAlloc(current->context, sizeof(PlannedStmt));

		*plan = *current->query->plannedstmt;
		plan->parallelModeNeeded = false;
		current->query->plannedstmt = plan;
	}
	current->query = NULL;
}

/* The planner does not know that storing a row computes the options' expressions. */
static void
note_destination(Relation rel)
{
	const MtDefinition *definition = mt_definition_read(rel);
	ListCell *cell;

	for (MtOptionId option = 0; option < MT_NOPTIONS; option++)
		foreach (cell, definition->terms[option])
			current->serial |= calls_parallel_unsafe(
				(Node *) ((MtOptionTerm *) lfirst(cell))->expr, NULL);
	keep_query_serial();
}

/* REFRESH makes its table before its query starts, and CREATE TABLE AS afterwards. */
static void
start_executor(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (current == NULL ||
		(query->dest->mydest != DestIntoRel && query->dest->mydest != DestTransientRel))
		return;
	current->query = query;
	if (query->dest->mydest == DestTransientRel)
		keep_query_serial();
}

static void
note_new_table(Relation rel)
{
	MtDdlChange *change = mt_change_of(current, RelationGetRelid(rel));

	change->edits = current->new_options;
	current->new_table = NULL;

	/* A partitioned table is not complete yet, and holds no rows. */
	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
	{
		CommandCounterIncrement();
		mt_change_settle(change);
		if (current->query != NULL)
			note_destination(rel);
	}
}

static void
note_new_relation(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	char relkind = rel->rd_rel->relkind;

	if (relkind == RELKIND_INDEX)
		note_new_index(rel);
	else if (relkind == RELKIND_RELATION && OidIsValid(rel->rd_rel->relrewrite))
	{
		mt_change_note_rewrite(current, rel);
		/* Newer releases fill a new materialized view by refreshing it. */
		if ((IsA(current->tree, RefreshMatViewStmt) ||
			 IsA(current->tree, CreateTableAsStmt)) &&
			mt_is_mergetree(rel))
		{
			CommandCounterIncrement();
			note_destination(rel);
		}
	}
	else if (current->new_table != NULL &&
			 strcmp(current->new_table, RelationGetRelationName(rel)) == 0)
		note_new_table(rel);
	RelationClose(rel);
}

static void
note_alteration(Oid class, Oid object, int column)
{
	ListCell *cell;

	/* The new name is not visible yet. */
	if (class == RelationRelationId && column > 0 && IsA(current->tree, RenameStmt))
		mt_rename_remember(current, object);
	else if (class == RelationRelationId)
		remember(&current->touched, object);
	else if (class == InheritsRelationId)
		foreach (cell, find_all_inheritors(object, NoLock, NULL))
			remember(&current->touched, lfirst_oid(cell));
}

static void
object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, class, object, column, arg);

	if (access == OAT_DROP && class == RelationRelationId && column > 0)
		mt_change_drop_column(current, object, (AttrNumber) column);
	else if (current == NULL)
		return;
	else if (access == OAT_POST_ALTER)
		note_alteration(class, object, column);
	else if (access == OAT_POST_CREATE && class == ConstraintRelationId)
		remember(&current->constraints, object);
	else if (access == OAT_POST_CREATE && class == RelationRelationId && column > 0)
		remember(&current->touched, object);
	else if (access == OAT_POST_CREATE && class == RelationRelationId)
		note_new_relation(object);
}

void
mt_ddl_init(void)
{
	next_process_utility =
		ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_object_access = object_access_hook;
	object_access_hook = object_access;
	next_executor_start =
		ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
}
