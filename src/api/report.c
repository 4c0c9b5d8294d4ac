/*
 * report.c
 *		Rows of views, and who may see them.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/report.h"
#include "table/insert.h"

MtReport
mt_report_begin(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
	return (MtReport){.result = (ReturnSetInfo *) fcinfo->resultinfo};
}

void
mt_report_add(MtReport *report, Datum value, bool isnull)
{
	report->values[report->ncolumns] = value;
	report->nulls[report->ncolumns++] = isnull;
	if (report->ncolumns < report->result->setDesc->natts)
		return;
	tuplestore_putvalues(report->result->setResult, report->result->setDesc,
						 report->values, report->nulls);
	report->ncolumns = 0;
	CHECK_FOR_INTERRUPTS();
}

void
mt_report_text(MtReport *report, const char *string)
{
	mt_report_add(report, CStringGetTextDatum(string), false);
}

void
mt_report_optional_text(MtReport *report, const char *string)
{
	if (string == NULL || string[0] == '\0')
		mt_report_add(report, 0, true);
	else
		mt_report_text(report, string);
}

void
mt_report_interval(MtReport *report, int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	mt_report_add(report, IntervalPGetDatum(interval), false);
}

bool
mt_report_may_read(Oid relid)
{
	bool missing = false;

	return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) ==
			   ACLCHECK_OK &&
		   !missing && check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

Relation
mt_report_open(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);

	if (rel == NULL)
		return NULL;
	if (mt_is_mergetree(rel) && !RELATION_IS_OTHER_TEMP(rel) &&
		(RelationIsPermanent(rel) || !RecoveryInProgress()))
		return rel;
	relation_close(rel, AccessShareLock);
	return NULL;
}

MtCensus *
mt_report_census(Relation rel)
{
	mt_insert_flush(rel);

	MtCensus *census = mt_census_take(rel, mt_manifest_get(rel, GetActiveSnapshot()));

	mt_census_add_row_form(census, rel, GetActiveSnapshot());
	return census;
}
