/*
 * open.c
 *		Open the table that a SQL function names.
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
#include "utils/snapmgr.h"

#include "api/open.h"
#include "merge/fold.h"
#include "schema/schema.h"
#include "table/activity.h"
#include "table/snapshot.h"

const char *
mt_api_relation_name(Oid relid)
{
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	return name;
}

void
mt_api_require_owner(Oid relid)
{
	const char *name = mt_api_relation_name(relid);

	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   name);
}

void
mt_api_not_mergetree(Relation rel)
{
	ereport(ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("\"%s\" is not a mergetree table", RelationGetRelationName(rel)),
			 rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
				 ? errhint("Name one of its partitions.")
				 : 0));
}

Relation
mt_api_open_own(Oid relid, LOCKMODE lock, const char *function)
{
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
	mt_api_require_owner(relid);

	Relation rel = table_open(relid, lock);

	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));
	return rel;
}

pg_noreturn static void
raise_concurrent_update(void)
{
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent update")));
}

/* The new version of a row that was updated since the snapshot would be passed over. */
static void
check_sees_updates(Relation rel)
{
	Snapshot snapshot = GetTransactionSnapshot();
	MtFoldMark mark = mt_manifest_fold_mark(mt_manifest_get(rel, snapshot));

	mt_manifest_check_snapshot(rel, snapshot);
	if (mt_fold_misses_deletions(rel, snapshot, &mark))
		raise_concurrent_update();
}

Relation
mt_bulk_change_open(Oid relid, const char *function)
{
	Relation rel = mt_api_open_own(relid, ExclusiveLock, function);

	if (!mt_is_mergetree(rel))
		mt_api_not_mergetree(rel);
	if (rel->rd_rel->relkind == RELKIND_MATVIEW)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot change materialized view \"%s\"",
							   RelationGetRelationName(rel))));
	CheckTableNotInUse(rel, psprintf("run %s on", function));
	if (IsolationUsesXactSnapshot())
		check_sees_updates(rel);
	return rel;
}

/* A fold leaves rows behind if they lie among too many that a repeatable snapshot
 * misses. */
void
mt_bulk_change_fold(Relation rel, bool purge_superseded)
{
	(void) mt_fold_now(rel, purge_superseded);

	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtFoldMark mark = mt_manifest_fold_mark(mt_manifest_get(rel, snapshot));

	if (mt_fold_measure(rel, snapshot, &mark).rows > 0)
		raise_concurrent_update();
	UnregisterSnapshot(snapshot);
}

void
mt_bulk_change_close(Relation rel)
{
	CheckTableForSerializableConflictIn(rel);
	mt_activity_note_change(rel);
	table_close(rel, NoLock);
	CommandCounterIncrement();
}
