/*
 * template.c
 *		Make CREATE DATABASE copy its template's part files.
 *
 * The default strategy copies what pg_class names, and so would leave them out.
 * FILE_COPY copies whole directories.
 */
#include "compat.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "lifecycle/internal.h"
#include "nodes/makefuncs.h"
#include "storage/file.h"
#include "tcop/utility.h"

static ProcessUtility_hook_type next_process_utility;
static object_access_hook_type next_object_access_hook;

/* Set while a CREATE DATABASE runs that would leave part files out. */
static const char *copied_by_catalog;

static bool
has_part_files(const char *database)
{
	Oid oid = get_database_oid(database, true);
	ListCell *cell;

	if (OidIsValid(oid))
		foreach (cell, mt_tablespaces())
			if (mt_file_list(lfirst_oid(cell), oid) != NIL)
				return true;
	return false;
}

static const char *
option_of(const CreatedbStmt *statement, const char *name, const char *otherwise)
{
	ListCell *cell;

	foreach (cell, statement->options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0 && option->arg)
			return defGetString(option);
	}
	return otherwise;
}

static PlannedStmt *
choose_strategy(PlannedStmt *planned)
{
	const CreatedbStmt *statement = (const CreatedbStmt *) planned->utilityStmt;
	const char *template = option_of(statement, "template", "template1");
	const char *strategy = option_of(statement, "strategy", NULL);
	CreatedbStmt *changed;
	ListCell *cell;

	if (strategy ? pg_strcasecmp(strategy, "file_copy") != 0
				 : !has_part_files(template))
		copied_by_catalog = template;
	if (strategy || copied_by_catalog)
		return planned;

	planned = (PlannedStmt *) copyObjectImpl(planned);
	changed = (CreatedbStmt *) planned->utilityStmt;
	foreach (cell, changed->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "strategy") == 0)
			changed->options = foreach_delete_current(changed->options, cell);
	changed->options =
		lappend(changed->options,
				makeDefElem("strategy", (Node *) makeString("file_copy"), -1));
	return planned;
}

static void
process_utility(PlannedStmt *planned, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *dest,
				QueryCompletion *completion)
{
	volatile ProcessUtility_hook_type next =
		next_process_utility ? next_process_utility : standard_ProcessUtility;

	if (!IsA(planned->utilityStmt, CreatedbStmt))
	{
		next(planned, text, read_only_tree, context, parameters, environment, dest,
			 completion);
		return;
	}
	PG_TRY();
	{
		next(choose_strategy(planned), text, read_only_tree, context, parameters,
			 environment, dest, completion);
	}
	PG_FINALLY();
	{
		copied_by_catalog = NULL;
	}
	PG_END_TRY();
}

/* By now the template is locked and has no sessions, and nothing has been copied. */
static void
at_object_access(ObjectAccessType access, Oid catalog, Oid object, int column,
				 void *arg)
{
	if (next_object_access_hook)
		next_object_access_hook(access, catalog, object, column, arg);
	if (access == OAT_POST_CREATE && catalog == DatabaseRelationId &&
		copied_by_catalog && has_part_files(copied_by_catalog))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot copy database \"%s\" with strategy WAL_LOG",
						copied_by_catalog),
				 errdetail("That strategy would leave out its mergetree part files."),
				 errhint("Use STRATEGY FILE_COPY.")));
}

void
mt_template_init(void)
{
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	next_object_access_hook = object_access_hook;
	object_access_hook = at_object_access;
}
