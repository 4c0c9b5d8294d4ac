/*
 * part_views.c
 *		The views that describe what is stored: parts, partitions, columns,
 *		mutations and tables.
 */
#include "compat.h"

#include "access/relation.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/report.h"
#include "column/codec/codec.h"
#include "merge/collect.h"
#include "merge/fold.h"
#include "merge/state.h"
#include "rows/rows.h"
#include "storage/meta.h"
#include "table/entry.h"
#include "table/mutation.h"
#include "table/snapshot.h"

/* A table under the statement's snapshot. */
typedef struct Table
{
	Relation rel;
	MtCensus *census;
	const MtEntryList *parts;
	int64 *deleted;			/* for each of those */
	int64 unfolded_deleted; /* rows whose deletion no fold has dealt with */
	double row_form_bytes;	/* for each live row-form row */
} Table;

typedef struct Totals
{
	int64 rows;
	int64 deleted;
	int64 bytes;
	int64 uncompressed_bytes;
} Totals;

typedef void (*Reporter)(MtReport *report, const Table *table);

/* Parts are opened only if some deletions are not yet in their masks. */
static void
count_deleted(Table *table, const MtFoldMark *mark)
{
	const MtEntry **masks = mt_masks_of_parts(table->census->manifest);

	table->deleted = palloc(sizeof(int64) * table->parts->count);
	for (int i = 0; i < table->parts->count; i++)
		table->deleted[i] = masks[i] != NULL ? (int64) masks[i]->rows : 0;
	if (!mt_fold_has_deletions(table->rel, mark))
		return;

	MtSnapshot *snapshot = mt_snapshot_take(table->rel, GetActiveSnapshot());

	for (int i = 0; i < snapshot->nparts; i++)
	{
		table->deleted[i] = (int64) snapshot->parts[i].ndead;
		table->unfolded_deleted += (int64) snapshot->parts[i].nunfolded;
	}
	mt_snapshot_release(snapshot);
}

static Table
describe_table(Relation rel)
{
	Table table = {.rel = rel, .census = mt_report_census(rel)};
	MtFoldMark mark = mt_manifest_fold_mark(table.census->manifest);
	MtUnfolded unfolded = mt_fold_measure(rel, GetActiveSnapshot(), &mark);
	int64 live = 0;
	ListCell *partition;
	ListCell *part;

	foreach (partition, table.census->partitions)
		foreach (part, ((MtPartition *) lfirst(partition))->row_form)
			live += ((MtRowFormPart *) lfirst(part))->rows;
	table.parts = &table.census->manifest->of[MT_ENTRY_PART];
	table.unfolded_deleted = (int64) unfolded.rows - live;
	table.row_form_bytes = (double) unfolded.bytes / (double) Max(1, live);
	count_deleted(&table, &mark);
	return table;
}

static Datum
report_on_table(FunctionCallInfo fcinfo, Reporter reporter, bool allowed)
{
	MtReport report = mt_report_begin(fcinfo);
	Relation rel = allowed ? mt_report_open(PG_GETARG_OID(0)) : NULL;

	if (rel != NULL)
	{
		Table table = describe_table(rel);

		reporter(&report, &table);
		relation_close(rel, AccessShareLock);
	}
	PG_RETURN_VOID();
}

static int64
row_form_bytes(const Table *table, const MtRowFormPart *part)
{
	return (int64) (table->row_form_bytes * (double) part->rows);
}

static void
add_partition(Totals *totals, const Table *table, const MtPartition *partition)
{
	ListCell *cell;

	foreach (cell, partition->parts)
	{
		const MtEntry *part = lfirst(cell);

		totals->rows += (int64) part->rows;
		totals->deleted += table->deleted[part - table->parts->entries];
		totals->bytes += (int64) mt_blob_bytes_on_disk(&part->blob);
		totals->uncompressed_bytes += (int64) part->uncompressed_bytes;
	}
	foreach (cell, partition->row_form)
	{
		totals->rows += ((const MtRowFormPart *) lfirst(cell))->rows;
		totals->bytes += row_form_bytes(table, lfirst(cell));
		totals->uncompressed_bytes += row_form_bytes(table, lfirst(cell));
	}
}

static void
report_stored_part(MtReport *report, const Table *table, const MtEntry *part,
				   bool active)
{
	mt_report_text(report, mt_entry_partition_id(part));
	mt_report_text(report, mt_part_name(part));
	mt_report_add(report, BoolGetDatum(active), false);
	mt_report_add(report, Int32GetDatum((int32) part->level), false);
	mt_report_int(report, (int64) part->rows);
	mt_report_int(report, active ? table->deleted[part - table->parts->entries] : 0);
	mt_report_int(report, (int64) part->granules);
	mt_report_int(report, (int64) mt_blob_bytes_on_disk(&part->blob));
	mt_report_int(report, (int64) part->uncompressed_bytes);
	mt_report_optional_text(report, mt_blob_path(table->rel, &part->blob));
	mt_report_add(report, TimestampTzGetDatum(part->created_at), false);
	mt_report_text(report, "columns");
	mt_report_add(report, TimestampTzGetDatum(part->retired_at), active);
	mt_report_add(report, TransactionIdGetDatum(part->xmax), active);
}

static void
report_row_form_part(MtReport *report, const Table *table, const char *partition_id,
					 const MtRowFormPart *part)
{
	mt_report_text(report, partition_id);
	mt_report_text(report,
				   psprintf("%s_rows_" UINT64_FORMAT, partition_id, part->first_id));
	mt_report_add(report, BoolGetDatum(true), false);
	mt_report_add(report, Int32GetDatum(0), false);
	mt_report_int(report, part->rows);
	mt_report_int(report, 0);
	mt_report_int(report, 1);
	mt_report_int(report, row_form_bytes(table, part));
	mt_report_int(report, row_form_bytes(table, part));
	mt_report_add(report, 0, true);
	mt_report_add(report, 0, true);
	mt_report_text(report, "rows");
	mt_report_add(report, 0, true);
	mt_report_add(report, 0, true);
}

/* The parts whose retirement the statement sees, and that are still stored. */
static List *
list_retired_parts(const Table *table)
{
	const MtEntryList *all = &mt_manifest_get_all(table->rel)->of[MT_ENTRY_PART];
	List *retired = NIL;

	for (const MtEntry *part = all->entries; part < all->entries + all->count; part++)
		if (TransactionIdIsValid(part->xmax) &&
			mt_stamp_visible((MtStamp){part->xmax, part->cmax}, GetActiveSnapshot()))
			retired = lappend(retired, unconstify(MtEntry *, part));
	return retired;
}

static void
report_parts(MtReport *report, const Table *table)
{
	ListCell *cell;
	ListCell *part;

	foreach (cell, table->census->partitions)
	{
		const MtPartition *partition = lfirst(cell);

		foreach (part, partition->parts)
			report_stored_part(report, table, lfirst(part), true);
		foreach (part, partition->row_form)
			report_row_form_part(report, table, partition->id, lfirst(part));
	}
	foreach (part, list_retired_parts(table))
		report_stored_part(report, table, lfirst(part), false);
}

static void
report_partitions(MtReport *report, const Table *table)
{
	const MtMergeState *states = mt_merge_states(table->rel, table->census);
	ListCell *cell;

	foreach (cell, table->census->partitions)
	{
		const MtPartition *partition = lfirst(cell);
		const MtMergeState *state = &states[foreach_current_index(cell)];
		Totals totals = {0};

		add_partition(&totals, table, partition);
		mt_report_text(report, partition->id);
		mt_report_int(report, mt_partition_count(partition));
		mt_report_int(report, totals.rows);
		mt_report_int(report, totals.deleted);
		mt_report_int(report, totals.bytes);
		mt_report_text(report, state->state);
		mt_report_text(report, state->cause);
		mt_report_text(report, state->reason);
		mt_report_add(report, TimestampTzGetDatum(state->next_merge_at),
					  state->next_merge_at == MT_NEVER);
	}
}

static void
report_columns(MtReport *report, const Table *table)
{
	MtSnapshot *snapshot = mt_snapshot_take(table->rel, GetActiveSnapshot());
	const MtSchema *schema = table->census->schema;

	for (int column = 0; column < schema->ncolumns; column++)
	{
		MtColumnSize total = {0};

		if (!schema->columns[column].stored)
			continue;
		for (int i = 0; i < snapshot->nparts; i++)
		{
			MtColumnSize size = mt_part_column_size(snapshot->parts[i].part, column);

			total.compressed_bytes += size.compressed_bytes;
			total.uncompressed_bytes += size.uncompressed_bytes;
			total.encodings |= size.encodings;
		}
		mt_report_text(report, NameStr(TupleDescAttr(schema->desc, column)->attname));
		mt_report_int(report, (int64) total.compressed_bytes);
		mt_report_int(report, (int64) total.uncompressed_bytes);
		mt_report_optional_text(report, mt_encoding_names(total.encodings));
	}
	mt_snapshot_release(snapshot);
}

static void
report_mutations(MtReport *report, const Table *table)
{
	const MtEntryList *mutations = &table->census->manifest->of[MT_ENTRY_MUTATION];

	if (table->unfolded_deleted > 0)
	{
		mt_report_text(report, "patches");
		mt_report_add(report, 0, true);
		mt_report_add(report, 0, true);
		mt_report_add(report, 0, true);
		mt_report_add(report, 0, true);
		mt_report_int(report, table->unfolded_deleted);
	}
	for (int i = 0; i < mutations->count; i++)
	{
		const MtEntry *mutation = &mutations->entries[i];
		int64 nparts = 0;
		int64 nrows = 0;

		for (int j = 0; j < table->parts->count; j++)
			if (mt_mutation_applies(mutation, &table->parts->entries[j]))
			{
				nparts++;
				nrows += (int64) table->parts->entries[j].rows;
			}
		mt_report_text(report, "expression");
		mt_report_int(report, (int64) mutation->id);
		mt_report_text(report, mt_mutation_command(mutation));
		mt_report_add(report, TimestampTzGetDatum(mutation->created_at), false);
		mt_report_int(report, nparts);
		mt_report_int(report, nrows);
	}
}

static void
report_activity(MtReport *report, Relation rel)
{
	MtStatus status = mt_status_read(RelationGetRelid(rel));
	double written = (double) (status.inserted_bytes + status.merged_bytes);
	int64 failures = 0;
	double added;
	double removed;

	for (int chore = 0; chore < MT_CHORES; chore++)
		failures += status.failures[chore];
	mt_status_rates(&status, GetCurrentTimestamp(), &added, &removed);
	mt_report_add(
		report, BoolGetDatum(mt_meta_get(rel, MT_COUNTER_MERGES_STOPPED) != 0), false);
	mt_report_int(report, status.delayed_inserts);
	mt_report_int(report, status.rejected_inserts);
	mt_report_add(report,
				  Float8GetDatum(written / (double) Max(1, status.inserted_bytes)),
				  status.inserted_bytes == 0);
	mt_report_add(report, Float8GetDatum(added), false);
	mt_report_add(report, Float8GetDatum(Max(0, removed)), false);
	mt_report_int(report, failures);
}

static void
report_table(MtReport *report, const Table *table)
{
	const MtOptions *options = &table->census->schema->options;
	Totals totals = {0};
	int64 nparts = 0;
	int64 fullest = 0;
	int64 retired_bytes = 0;
	ListCell *cell;

	foreach (cell, table->census->partitions)
	{
		add_partition(&totals, table, lfirst(cell));
		nparts += mt_partition_count(lfirst(cell));
		fullest = Max(fullest, mt_partition_count(lfirst(cell)));
	}
	foreach (cell, list_retired_parts(table))
		retired_bytes +=
			(int64) mt_blob_bytes_on_disk(&((MtEntry *) lfirst(cell))->blob);
	mt_report_int(report, options->index_granularity);
	mt_report_int(report, options->parts_to_delay_insert);
	mt_report_int(report, options->parts_to_throw_insert);
	mt_report_int(report, options->max_parts_in_total);
	mt_report_int(report, list_length(table->census->partitions));
	mt_report_int(report, nparts);
	mt_report_int(report, fullest);
	mt_report_int(report, totals.rows);
	mt_report_int(report, totals.deleted);
	mt_report_int(report, totals.bytes);
	mt_report_int(report, totals.uncompressed_bytes);
	mt_report_int(report, retired_bytes);
	report_activity(report, table->rel);
}

PG_FUNCTION_INFO_V1(mt_sql_parts_of);
Datum
mt_sql_parts_of(PG_FUNCTION_ARGS)
{
	return report_on_table(fcinfo, report_parts, mt_report_may_read(PG_GETARG_OID(0)));
}

PG_FUNCTION_INFO_V1(mt_sql_partitions_of);
Datum
mt_sql_partitions_of(PG_FUNCTION_ARGS)
{
	return report_on_table(fcinfo, report_partitions,
						   mt_report_may_read(PG_GETARG_OID(0)));
}

PG_FUNCTION_INFO_V1(mt_sql_columns_of);
Datum
mt_sql_columns_of(PG_FUNCTION_ARGS)
{
	return report_on_table(fcinfo, report_columns,
						   mt_report_may_read(PG_GETARG_OID(0)));
}

PG_FUNCTION_INFO_V1(mt_sql_mutations_of);
Datum
mt_sql_mutations_of(PG_FUNCTION_ARGS)
{
	return report_on_table(fcinfo, report_mutations,
						   mt_report_may_read(PG_GETARG_OID(0)));
}

/* Totals show no value of any row, so monitoring needs no right to the rows. */
PG_FUNCTION_INFO_V1(mt_sql_totals_of);
Datum
mt_sql_totals_of(PG_FUNCTION_ARGS)
{
	return report_on_table(fcinfo, report_table,
						   mt_report_may_read(PG_GETARG_OID(0)) ||
							   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS));
}

PG_FUNCTION_INFO_V1(mt_sql_retired_parts_lifetime);
Datum
mt_sql_retired_parts_lifetime(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(mt_collect_lifetime());
}
