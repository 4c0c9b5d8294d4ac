/*
 * bulk_change.c
 *		Open a table for a function that changes rows through the manifest.
 */
#include "compat.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "api/bulk_change.h"
#include "schema/schema.h"
#include "table/activity.h"

Relation
mt_bulk_change_open(Oid relid, const char *function)
{
	Relation rel;

	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));

	rel = table_open(relid, ExclusiveLock);
	if (!mt_is_mergetree(rel) || rel->rd_rel->relkind != RELKIND_RELATION)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a mergetree table",
							   RelationGetRelationName(rel)),
						rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
							? errhint("Name one of its partitions.")
							: 0));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));
	CheckTableNotInUse(rel, function);
	return rel;
}

void
mt_bulk_change_close(Relation rel)
{
	CheckTableForSerializableConflictIn(rel);
	mt_activity_note_change(rel);
	table_close(rel, NoLock);
	CommandCounterIncrement();
}
