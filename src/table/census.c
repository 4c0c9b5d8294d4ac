/*
 * census.c
 *		Group manifest entries and row-form rows by partition.
 */
#include "compat.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "table/census.h"
#include "table/entry.h"
#include "table/snapshot.h"

typedef struct RowFormKey
{
	const MtPartition *partition;
	uint64 xid;
} RowFormKey;

typedef struct RowFormSlot
{
	RowFormKey key;
	MtRowFormPart part;
} RowFormSlot;

static MtPartition *
enter_partition(MtCensus *census, const char *id)
{
	bool found;
	MtPartition *partition = hash_search(census->by_id, id, HASH_ENTER, &found);

	if (!found)
	{
		partition->parts = partition->row_form = NIL;
		census->partitions = lappend(census->partitions, partition);
	}
	return partition;
}

static int
compare_insertion(const ListCell *a, const ListCell *b)
{
	uint64 x = ((const MtEntry *) lfirst(a))->first_source;
	uint64 y = ((const MtEntry *) lfirst(b))->first_source;

	return (x > y) - (x < y);
}

MtCensus *
mt_census_take(Relation rel, const MtManifest *manifest)
{
	MtCensus *census = palloc0(sizeof(MtCensus));
	const MtEntryList *parts = &manifest->of[MT_ENTRY_PART];
	HASHCTL control = {.keysize = MT_PARTITION_ID_SIZE,
					   .entrysize = sizeof(MtPartition),
					   .hcxt = CurrentMemoryContext};
	ListCell *cell;

	census->schema = mt_schema_get(rel);
	census->manifest = manifest;
	census->by_id = hash_create("mergetree partitions", 16, &control,
								HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	for (int i = 0; i < parts->count; i++)
	{
		MtEntry *entry = unconstify(MtEntry *, &parts->entries[i]);
		MtPartition *partition = enter_partition(census, mt_entry_partition_id(entry));

		partition->parts = lappend(partition->parts, entry);
	}
	foreach (cell, census->partitions)
		list_sort(((MtPartition *) lfirst(cell))->parts, compare_insertion);
	return census;
}

MtPartition *
mt_census_find(const MtCensus *census, const char *partition_id)
{
	return hash_search(census->by_id, partition_id, HASH_FIND, NULL);
}

int
mt_census_fullest(const MtCensus *census)
{
	int fullest = 0;
	ListCell *cell;

	foreach (cell, census->partitions)
		fullest = Max(fullest, mt_partition_count(lfirst(cell)));
	return fullest;
}

/* The partition of each row of a batch. */
static MtPartition **
partitions_of_rows(MtCensus *census, MtEvaluator *evaluator, MtBatch *batch)
{
	const MtSchema *schema = census->schema;
	MtPartition **partitions =
		mt_arena_array(batch->arena, MtPartition *, batch->nrows);
	const MtVector *values = evaluator ? mt_evaluate_batch(evaluator, batch) : NULL;
	Datum last_value = 0;
	bool last_isnull = false;

	for (int row = 0; row < batch->nrows; row++)
	{
		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(batch->arena));
		Datum value = 0;
		bool isnull = false;
		const char *id = NULL;

		if (values != NULL)
			value =
				mt_vector_datum(values, &schema->partition->value.type, row, &isnull);
		if (row == 0 || value != last_value || isnull != last_isnull)
			id = mt_partition_id(schema, value, isnull);
		MemoryContextSwitchTo(caller);
		partitions[row] = id ? enter_partition(census, id) : partitions[row - 1];
		last_value = value;
		last_isnull = isnull;
	}
	return partitions;
}

/* The link from a subtransaction to its parent is kept only while it is recent. */
static TransactionId
top_transaction(TransactionId xid)
{
	if (TransactionIdIsCurrentTransactionId(xid))
		return GetTopTransactionId();
	if (TransactionIdPrecedes(xid, TransactionXmin))
		return xid;
	return SubTransGetTopmostTransaction(xid);
}

static void
count_batch(MtCensus *census, HTAB *slots, MtEvaluator *evaluator, MtBatch *batch)
{
	MtPartition **partitions = partitions_of_rows(census, evaluator, batch);
	const MtVector *ids = mt_batch_column(batch, census->schema->ncolumns);
	const MtVector *xids = mt_batch_column(batch, census->schema->ncolumns + 1);
	RowFormSlot *slot = NULL;
	TransactionId last_xid = InvalidTransactionId;

	for (int row = 0; row < batch->nrows; row++)
	{
		TransactionId xid = (TransactionId) xids->ints[mt_vector_entry(xids, row)];

		if (slot == NULL || xid != last_xid || slot->key.partition != partitions[row])
		{
			RowFormKey key = {partitions[row], top_transaction(xid)};
			bool found;

			slot = hash_search(slots, &key, HASH_ENTER, &found);
			if (!found)
			{
				slot->part =
					(MtRowFormPart){.first_id = ids->ints[mt_vector_entry(ids, row)],
									.own = TransactionIdIsCurrentTransactionId(xid)};
				partitions[row]->row_form =
					lappend(partitions[row]->row_form, &slot->part);
			}
			last_xid = xid;
		}
		slot->part.rows++;
	}
}

void
mt_census_add_row_form(MtCensus *census, Relation rel, Snapshot snapshot)
{
	const MtSchema *schema = census->schema;
	MtFoldMark mark = mt_manifest_fold_mark(census->manifest);
	MtEvaluator *evaluator =
		schema->partition ? mt_evaluator_create(schema, &schema->partition->value)
						  : NULL;
	HASHCTL control = {.keysize = sizeof(RowFormKey),
					   .entrysize = sizeof(RowFormSlot),
					   .hcxt = CurrentMemoryContext};
	HTAB *slots = hash_create("mergetree row-form parts", 256, &control,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	MtArena *arena = mt_arena_create();
	MtRowId from = 0;
	MtBatch *batch;

	while ((batch = mt_fold_read_rows(rel, snapshot, &mark, NULL, &from, arena)))
	{
		count_batch(census, slots, evaluator, batch);
		mt_arena_reset(arena);
	}
	mt_arena_destroy(arena);
}
