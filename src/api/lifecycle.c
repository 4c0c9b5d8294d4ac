/*
 * lifecycle.c
 *		SQL functions for sizes, orphaned files and upgrades.
 */
#include "compat.h"

#include "access/relation.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "lifecycle/carrier.h"
#include "lifecycle/lifecycle.h"
#include "miscadmin.h"
#include "schema/schema.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* Call a built-in size function, with the caller's right to it, and add part files. */
static Datum
size_with_files(FunctionCallInfo fcinfo, Oid builtin, PGFunction size_of)
{
	Oid relid = PG_GETARG_OID(0);
	AclResult allowed = mt_function_aclcheck(builtin, GetUserId(), ACL_EXECUTE);
	const text *fork = PG_NARGS() > 1 ? PG_GETARG_TEXT_PP(1) : cstring_to_text("main");
	LOCAL_FCINFO(call, 2);
	Relation rel;
	int64 bytes;

	if (allowed != ACLCHECK_OK)
		aclcheck_error(allowed, OBJECT_FUNCTION, get_func_name(builtin));
	InitFunctionCallInfoData(*call, NULL, 2, InvalidOid, NULL, NULL);
	call->args[0] = fcinfo->args[0];
	call->args[1] = (NullableDatum){PointerGetDatum(fork), false};
	bytes = DatumGetInt64(size_of(call));
	if (call->isnull || (rel = try_relation_open(relid, AccessShareLock)) == NULL)
		PG_RETURN_NULL();
	if (RELKIND_HAS_STORAGE(rel->rd_rel->relkind) && mt_is_mergetree(rel) &&
		strcmp(text_to_cstring(fork), "main") == 0)
		bytes += (int64) mt_lifecycle_file_bytes(rel);
	relation_close(rel, AccessShareLock);
	PG_RETURN_INT64(bytes);
}

PG_FUNCTION_INFO_V1(mt_sql_table_size);
Datum
mt_sql_table_size(PG_FUNCTION_ARGS)
{
	return size_with_files(fcinfo, F_PG_TABLE_SIZE, pg_table_size);
}

PG_FUNCTION_INFO_V1(mt_sql_total_relation_size);
Datum
mt_sql_total_relation_size(PG_FUNCTION_ARGS)
{
	return size_with_files(fcinfo, F_PG_TOTAL_RELATION_SIZE, pg_total_relation_size);
}

PG_FUNCTION_INFO_V1(mt_sql_relation_size);
Datum
mt_sql_relation_size(PG_FUNCTION_ARGS)
{
	return size_with_files(fcinfo,
						   PG_NARGS() > 1 ? F_PG_RELATION_SIZE_REGCLASS_TEXT
										  : F_PG_RELATION_SIZE_REGCLASS,
						   pg_relation_size);
}

PG_FUNCTION_INFO_V1(mt_sql_remove_orphans);
Datum
mt_sql_remove_orphans(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("mergetree.remove_orphans()");
	PG_RETURN_BOOL(mt_lifecycle_sweep());
}

PG_FUNCTION_INFO_V1(mt_sql_carrier_handler);
Datum
mt_sql_carrier_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(mt_carrier_routine());
}

PG_FUNCTION_INFO_V1(mt_sql_uncarried_files);
Datum
mt_sql_uncarried_files(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (const ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, mt_carrier_wanted())
	{
		const RelFileLocator *file = lfirst(cell);
		Datum values[] = {ObjectIdGetDatum(file->spcOid),
						  ObjectIdGetDatum(file->relNumber)};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(mt_sql_create_carrier);
Datum
mt_sql_create_carrier(PG_FUNCTION_ARGS)
{
	mt_carrier_create(
		(RelFileLocator){PG_GETARG_OID(0), MyDatabaseId, PG_GETARG_OID(1)});
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(mt_sql_drop_carrier);
Datum
mt_sql_drop_carrier(PG_FUNCTION_ARGS)
{
	mt_carrier_drop(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}
