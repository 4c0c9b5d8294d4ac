/*
 * carrier.c
 *		Make and drop carriers.
 */
#include "compat.h"

#include "access/multixact.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/storage.h"
#include "commands/defrem.h"
#include "commands/tablespace.h"
#include "executor/spi.h"
#include "lifecycle/carrier.h"
#include "lifecycle/internal.h"
#include "miscadmin.h"
#include "storage/file.h"
#include "storage/smgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#define CARRIER_METHOD "mergetree_carrier"

static bool creating;

bool
mt_upgrade_is_prepared(void)
{
	return OidIsValid(get_am_oid(CARRIER_METHOD, true));
}

pg_noreturn static void
refuse(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("a relation that carries a mergetree part file cannot be changed"),
			 errhint("Run CALL mergetree.finish_upgrade() first.")));
}

/* With no xids of its own, a carrier is never vacuumed against wraparound. */
static void
set_new_storage(Relation rel, const RelFileLocator *locator, char persistence,
				TransactionId *freeze_xid, MultiXactId *min_multi)
{
	if (!creating && !IsBinaryUpgrade)
		refuse();
	*freeze_xid = InvalidTransactionId;
	*min_multi = InvalidMultiXactId;
	smgrclose(RelationCreateStorage(*locator, persistence, true));
}

static void
copy_data(Relation rel, const RelFileLocator *locator)
{
	refuse();
}

static void
vacuum_nothing(Relation rel, struct VacuumParams *parameters,
			   BufferAccessStrategy strategy)
{
}

static uint64
no_size(Relation rel, ForkNumber fork)
{
	return 0;
}

static bool
no_toast(Relation rel)
{
	return false;
}

/* To heap's other callbacks a relation of size 0 has nothing to read. */
const TableAmRoutine *
mt_carrier_routine(void)
{
	static TableAmRoutine routine;

	routine = *GetHeapamTableAmRoutine();
	routine.relation_set_new_filelocator = set_new_storage;
	routine.relation_copy_data = copy_data;
	routine.relation_vacuum = vacuum_nothing;
	routine.relation_size = no_size;
	routine.relation_needs_toast_table = no_toast;
	return &routine;
}

List *
mt_carrier_wanted(void)
{
	List *files = NIL;
	ListCell *tablespace;
	ListCell *label;

	foreach (tablespace, mt_tablespaces())
		foreach (label, mt_file_list(lfirst_oid(tablespace), MyDatabaseId))
		{
			RelFileLocator file = {lfirst_oid(tablespace), MyDatabaseId,
								   ((const MtFileLabel *) lfirst(label))->file};

			if (!OidIsValid(RelidByRelfilenumber(file.spcOid, file.relNumber)))
				files =
					lappend(files, memcpy(palloc(sizeof(file)), &file, sizeof(file)));
		}
	return files;
}

static void
run(const char *commands)
{
	SPI_connect();
	if (SPI_execute(commands, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", commands);
	SPI_finish();
	CommandCounterIncrement();
}

static void
point_at(Oid carrier, RelFileLocator file)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(carrier));
	Relation rel = table_open(carrier, NoLock);
	Form_pg_class row;

	/* Its storage will not be new, and so has no sync pending at commit. */
	rel->rd_createSubid = InvalidSubTransactionId;
	table_close(rel, NoLock);

	if (!tuple)
		elog(ERROR, "cache lookup failed for relation %u", carrier);
	row = (Form_pg_class) GETSTRUCT(tuple);
	mt_drop_file_at_commit(mt_file_locator(file, row->relfilenode));
	row->relfilenode = file.relNumber;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
}

void
mt_carrier_create(RelFileLocator file)
{
	char *name = psprintf("carrier_%u_%u", file.spcOid, file.relNumber);

	creating = true;
	PG_TRY();
	{
		run(psprintf("CREATE MATERIALIZED VIEW mergetree.%s USING " CARRIER_METHOD
					 " TABLESPACE %s AS SELECT 0 AS unused WITH NO DATA;"
					 "ALTER EXTENSION mergetree ADD MATERIALIZED VIEW mergetree.%s",
					 name, quote_identifier(get_tablespace_name(file.spcOid)), name));
	}
	PG_FINALLY();
	{
		creating = false;
	}
	PG_END_TRY();
	point_at(get_relname_relid(name, get_namespace_oid("mergetree", false)), file);
}

void
mt_carrier_drop(Oid carrier)
{
	Relation rel = table_open(carrier, AccessExclusiveLock);
	RelFileLocator file = rel->rd_locator;
	const char *name = quote_qualified_identifier(
		get_namespace_name(RelationGetNamespace(rel)), RelationGetRelationName(rel));

	if (rel->rd_rel->relam != get_am_oid(CARRIER_METHOD, false))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a carrier", RelationGetRelationName(rel))));
	table_close(rel, NoLock);
	run(psprintf("ALTER EXTENSION mergetree DROP MATERIALIZED VIEW %s;"
				 "DROP MATERIALIZED VIEW %s",
				 name, name));
	RelationPreserveStorage(file, true);
}
