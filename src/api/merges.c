/*
 * merges.c
 *		SQL functions that run, pause and watch merges.
 */
#include "compat.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "api/open.h"
#include "api/report.h"
#include "merge/claim.h"
#include "merge/optimize.h"
#include "table/part_log.h"

/* The caller's own table or, of a partitioned one, the partitions that are ours. */
static List *
open_own_tables(FunctionCallInfo fcinfo, const char *function)
{
	List *tables = NIL;
	ListCell *cell;

	if (PG_ARGISNULL(0))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("table must not be null")));

	Relation named = mt_api_open_own(PG_GETARG_OID(0), AccessShareLock, function);
	List *relids =
		named->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
			? find_all_inheritors(RelationGetRelid(named), AccessShareLock, NULL)
			: list_make1_oid(RelationGetRelid(named));

	foreach (cell, relids)
	{
		if (!mt_is_mergetree_oid(lfirst_oid(cell)))
			continue;
		mt_api_require_owner(lfirst_oid(cell));
		tables = lappend(tables, table_open(lfirst_oid(cell), NoLock));
	}
	if (tables == NIL)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a mergetree table",
							   RelationGetRelationName(named))));
	table_close(named, NoLock);
	return tables;
}

PG_FUNCTION_INFO_V1(mt_sql_optimize);
Datum
mt_sql_optimize(PG_FUNCTION_ARGS)
{
	const char *partition_id =
		PG_ARGISNULL(1) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(1));
	bool found = partition_id == NULL;
	ListCell *cell;

	foreach (cell, open_own_tables(fcinfo, "mergetree.optimize()"))
	{
		found = found || mt_census_find(mt_report_census(lfirst(cell)), partition_id);
		mt_optimize(lfirst(cell), partition_id, !PG_ARGISNULL(2) && PG_GETARG_BOOL(2));
		table_close(lfirst(cell), NoLock);
	}
	if (!found)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("table \"%s\" has no partition \"%s\"",
							   get_rel_name(PG_GETARG_OID(0)), partition_id),
						errhint("The view mergetree.partitions lists them.")));
	PG_RETURN_VOID();
}

static Datum
set_stopped(FunctionCallInfo fcinfo, const char *function, bool stopped)
{
	ListCell *cell;

	foreach (cell, open_own_tables(fcinfo, function))
	{
		mt_set_merges_stopped(lfirst(cell), stopped);
		table_close(lfirst(cell), NoLock);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(mt_sql_stop_merges);
Datum
mt_sql_stop_merges(PG_FUNCTION_ARGS)
{
	return set_stopped(fcinfo, "mergetree.stop_merges()", true);
}

PG_FUNCTION_INFO_V1(mt_sql_start_merges);
Datum
mt_sql_start_merges(PG_FUNCTION_ARGS)
{
	return set_stopped(fcinfo, "mergetree.start_merges()", false);
}

PG_FUNCTION_INFO_V1(mt_sql_running_merges);
Datum
mt_sql_running_merges(PG_FUNCTION_ARGS)
{
	MtReport report = mt_report_begin(fcinfo);
	ListCell *cell;

	foreach (cell, mt_claims_on(InvalidOid))
	{
		const MtClaim *claim = lfirst(cell);
		const MtProgress *merge = &claim->progress;
		double progress =
			(double) merge->rows_read / (double) Max(1, merge->total_rows);

		if (merge->source_parts == 0 || !mt_report_may_read(claim->relid))
			continue;
		mt_report_add(&report, ObjectIdGetDatum(claim->relid), false);
		mt_report_add(&report, Int32GetDatum(claim->pid), false);
		mt_report_text(&report, merge->partition_id);
		mt_report_add(&report, Int32GetDatum(merge->source_parts), false);
		mt_report_add(&report, Float8GetDatum(Min(1, progress)), false);
		mt_report_interval(&report, GetCurrentTimestamp() - merge->started_at);
		mt_report_text(&report, merge->purpose);
		mt_report_add(&report, BoolGetDatum(claim->background), false);
		mt_report_int(&report, merge->total_rows);
		mt_report_int(&report, merge->total_bytes);
		mt_report_int(&report, merge->bytes_written);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(mt_sql_part_events);
Datum
mt_sql_part_events(PG_FUNCTION_ARGS)
{
	static const char *const names[] = {
		[MT_EVENT_INSERT] = "insert", [MT_EVENT_FOLD] = "fold",
		[MT_EVENT_MERGE] = "merge",	  [MT_EVENT_EXPIRE] = "expire",
		[MT_EVENT_REMOVE] = "remove", [MT_EVENT_FAILURE] = "failure"};
	MtReport report = mt_report_begin(fcinfo);
	int count;
	const MtEvent *events = mt_part_log_read(&count);

	for (const MtEvent *event = events; event < events + count; event++)
	{
		if (!mt_report_may_read(event->relid))
			continue;
		mt_report_add(&report, ObjectIdGetDatum(event->relid), false);
		mt_report_add(&report, TimestampTzGetDatum(event->at), false);
		mt_report_text(&report, names[event->kind]);
		mt_report_optional_text(&report, event->partition_id);
		mt_report_optional_text(&report, event->part_name);
		mt_report_add(&report, Int32GetDatum(event->source_parts), false);
		mt_report_int(&report, event->rows);
		mt_report_int(&report, event->bytes);
		mt_report_interval(&report, event->duration_us);
		mt_report_optional_text(&report, event->error);
	}
	PG_RETURN_VOID();
}
