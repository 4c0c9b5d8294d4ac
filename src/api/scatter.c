/*
 * scatter.c
 *		Measure how a partition key cuts across the sort key, for diagnose().
 *
 * The scatter is the mean number of partitions whose range of the first sort key
 * includes a stored value of that key.  It is 1 if partitions are ranges of the
 * key, and the number of partitions if they are its residues.
 */
#include "compat.h"

#include "access/relation.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/report.h"
#include "merge/task.h"
#include "schema/builtins.h"

#define SAMPLES 100

typedef struct KeyRange
{
	int partition;
	int nmarks;
	const MtKeyMarks *marks;
} KeyRange;

typedef struct Ranges
{
	int count;
	KeyRange *of_part; /* by partition */
	int64 nmarks;
	SortSupportData order;
} Ranges;

static Ranges
list_ranges(const MtSnapshot *table, const MtCensus *census)
{
	Ranges ranges = {.of_part = palloc(sizeof(KeyRange) * table->nparts)};
	ListCell *partition;
	ListCell *entry;

	mt_key_sort_support(&census->schema->keys[0], &ranges.order, false);
	foreach (partition, census->partitions)
		foreach (entry, ((MtPartition *) lfirst(partition))->parts)
		{
			MtPart *part =
				mt_snapshot_find_part(table, ((MtEntry *) lfirst(entry))->id)->part;
			const MtPartInfo *info = mt_part_info(part);

			if (!info->sorted)
				continue;
			ranges.of_part[ranges.count++] =
				(KeyRange){foreach_current_index(partition), 2 * info->ngranules,
						   mt_part_key_marks(part, 0)};
			ranges.nmarks += 2 * (int64) info->ngranules;
		}
	return ranges;
}

static bool
is_null(const MtKeyMarks *marks, int i)
{
	return marks->nulls != NULL && marks->nulls[i];
}

static int
compare(Ranges *ranges, const MtKeyMarks *a, int i, const MtKeyMarks *b, int j)
{
	return ApplySortComparator(a->values[i], is_null(a, i), b->values[j], is_null(b, j),
							   &ranges->order);
}

static int
count_partitions_around(Ranges *ranges, const MtKeyMarks *marks, int mark)
{
	int count = 0;
	int last_partition = -1;

	for (const KeyRange *range = ranges->of_part;
		 range < ranges->of_part + ranges->count; range++)
		if (range->partition != last_partition &&
			compare(ranges, range->marks, 0, marks, mark) <= 0 &&
			compare(ranges, marks, mark, range->marks, range->nmarks - 1) <= 0)
		{
			last_partition = range->partition;
			count++;
		}
	return count;
}

/* An odd step samples the first and last keys of granules alike. */
static double
measure_scatter(Ranges *ranges)
{
	int64 step = Max(1, ranges->nmarks / SAMPLES) | 1;
	int64 mark = 0;
	int64 total = 0;
	int nsamples = 0;

	for (const KeyRange *range = ranges->of_part;
		 range < ranges->of_part + ranges->count; range++)
	{
		for (; mark < range->nmarks; mark += step, nsamples++)
			total += count_partitions_around(ranges, range->marks, (int) mark);
		mark -= range->nmarks;
	}
	return (double) total / Max(1, nsamples);
}

/* The span of an integer key's values, or 0 for another type. */
static double
integer_span(const Ranges *ranges, const MtKey *key)
{
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;

	if (!mt_is_integer(key->value.type.oid))
		return 0;
	for (const KeyRange *range = ranges->of_part;
		 range < ranges->of_part + ranges->count; range++)
		for (int i = 0; i < range->nmarks; i++)
			if (!is_null(range->marks, i))
			{
				low = Min(low, (int64) range->marks->values[i]);
				high = Max(high, (int64) range->marks->values[i]);
			}
	return low <= high ? (double) high - (double) low + 1 : 0;
}

static bool
reads_only_times(const MtSchema *schema, const MtRowExpr *expr)
{
	for (int column = -1; (column = bms_next_member(expr->inputs, column)) >= 0;)
		if (!mt_is_datetime(schema->columns[column].type.oid))
			return false;
	return true;
}

static void
report_scatter(MtReport *report, Relation rel, const MtSchema *schema)
{
	MtSnapshot *table = mt_snapshot_take(rel, GetActiveSnapshot());
	const MtRowExpr *key = &schema->keys[0].value;
	const MtRowExpr *partition = &schema->partition->value;
	MtOwnerContext saved = mt_owner_enter(schema->owner);
	Ranges ranges = list_ranges(table, mt_census_take(rel, table->manifest));
	double scatter = measure_scatter(&ranges);
	double span = integer_span(&ranges, &schema->keys[0]);

	mt_owner_leave(saved);
	mt_report_add(report, Float8GetDatum(scatter), false);
	mt_report_optional_text(report, key->attnum != 0
										? get_attname(schema->relid, key->attnum, false)
										: NULL);
	mt_report_add(report, Float8GetDatum(span), span == 0);
	mt_report_add(report, BoolGetDatum(bms_is_subset(partition->inputs, key->inputs)),
				  false);
	mt_report_add(report, BoolGetDatum(reads_only_times(schema, partition)), false);
	mt_snapshot_release(table);
}

PG_FUNCTION_INFO_V1(mt_sql_key_scatter);
Datum
mt_sql_key_scatter(PG_FUNCTION_ARGS)
{
	MtReport report = mt_report_begin(fcinfo);
	Oid relid = PG_GETARG_OID(0);
	Relation rel = mt_report_may_read(relid) ? mt_report_open(relid) : NULL;

	if (rel == NULL)
		PG_RETURN_VOID();

	const MtSchema *schema = mt_schema_get(rel);

	if (schema->nkeys > 0 && schema->partition != NULL)
		report_scatter(&report, rel, schema);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}
