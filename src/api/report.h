/*
 * report.h
 *		What the functions behind the views have in common.
 */
#ifndef MT_REPORT_H
#define MT_REPORT_H

#include "funcapi.h"

#include "table/census.h"

#define MT_REPORT_COLUMNS 32

/* A set-returning function's result, filled in value by value. */
typedef struct MtReport
{
	ReturnSetInfo *result;
	int ncolumns;
	Datum values[MT_REPORT_COLUMNS];
	bool nulls[MT_REPORT_COLUMNS];
} MtReport;

extern MtReport mt_report_begin(FunctionCallInfo fcinfo);

/* A row is emitted when its last value has been added. */
extern void mt_report_add(MtReport *report, Datum value, bool isnull);

static inline void
mt_report_int(MtReport *report, int64 value)
{
	mt_report_add(report, Int64GetDatum(value), false);
}

/* NULL and the empty string are reported as NULL. */
extern void mt_report_optional_text(MtReport *report, const char *string);
extern void mt_report_text(MtReport *report, const char *string);
extern void mt_report_interval(MtReport *report, int64 microseconds);

/* Partition ids and counts tell of all rows, so row security hides a table too. */
extern bool mt_report_may_read(Oid relid);

/* Lock a table; NULL if it is gone, not ours or out of this session's reach. */
extern Relation mt_report_open(Oid relid);

/* The table as the running statement sees it, with row-form parts. */
extern MtCensus *mt_report_census(Relation rel);

#endif
