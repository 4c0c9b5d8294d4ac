/*
 * versions.c
 *		Find the other rows of a survivor's key.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "schema/schema.h"
#include "table/reader.h"
#include "table/versions.h"

/* Triggers and partitioned tables make a statement alternate among a few tables. */
#define KEPT_LOOKUPS 8

#define MIN_SINGLE_LOOKUPS 8

typedef struct Superseded
{
	MtRowId survivor;
	MtRowId id;
} Superseded;

#define ST_SORT sort_superseded
#define ST_ELEMENT_TYPE Superseded
#define ST_COMPARE(a, b)                                                               \
	(((a)->survivor > (b)->survivor) - ((a)->survivor < (b)->survivor))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Addresses are reused, so what lies there is compared too. */
typedef struct Identity
{
	Relation rel;
	RelFileNumber storage;
	const MtSchema *schema;
	Snapshot snapshot;
	uint64 completions;
	TransactionId xmin;
	TransactionId xmax;
	uint32 xcnt;
	CommandId command;
} Identity;

typedef struct Lookup
{
	Identity identity; /* cleared during a call, since an error leaves it unfit */
	MemoryContext context;
	MemoryContextCallback on_free;
	struct Lookup **place;

	MtCondition *condition;
	MtReader *superseded_reader;
	MtReader *final_reader;
	uint64 single_lookups;

	bool complete;	  /* rows has all of the table's */
	Superseded *rows; /* by survivor */
	Size nrows;
	Size capacity;
} Lookup;

static Lookup *lookups[KEPT_LOOKUPS];
static unsigned next_place;

bool
mt_versions_are_combined(Relation rel)
{
	return mt_final_enabled && mt_schema_get(rel)->options.engine != MT_ENGINE_PLAIN;
}

static void
identify(Identity *identity, Relation rel, Snapshot snapshot)
{
	memset(identity, 0, sizeof(Identity));
	identity->rel = rel;
	identity->storage = rel->rd_locator.relNumber;
	identity->schema = mt_schema_get(rel);
	identity->snapshot = snapshot;
	identity->completions = snapshot->snapXactCompletionCount;
	identity->xmin = snapshot->xmin;
	identity->xmax = snapshot->xmax;
	identity->xcnt = snapshot->xcnt;
	identity->command = snapshot->curcid;
}

static void
forget_lookup(void *lookup)
{
	*((Lookup *) lookup)->place = NULL;
}

static Lookup *
create_lookup(Relation rel, Snapshot snapshot, Lookup **place)
{
	if (*place != NULL)
		MemoryContextDelete((*place)->context);

	MemoryContext context = AllocSetContextCreate(
		CurTransactionContext, "mergetree versions", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Lookup *lookup = palloc0(sizeof(Lookup));
	MtReadOptions options = {.condition = mt_condition_create(rel, NIL, 0, NULL),
							 .versions = MT_VERSIONS_SUPERSEDED};

	lookup->context = context;
	lookup->place = place;
	lookup->on_free = (MemoryContextCallback){forget_lookup, lookup};
	MemoryContextRegisterResetCallback(context, &lookup->on_free);
	lookup->condition = options.condition;
	lookup->superseded_reader = mt_reader_begin(rel, snapshot, &options);
	options.versions = MT_VERSIONS_FINAL;
	lookup->final_reader = mt_reader_begin(rel, snapshot, &options);
	lookup->capacity = 16;
	lookup->rows = palloc(sizeof(Superseded) * lookup->capacity);
	MemoryContextSwitchTo(caller);
	return *place = lookup;
}

/* The executor fetches the row that it changes with SnapshotAny. */
static Snapshot
statement_snapshot(Snapshot given)
{
	return given != NULL && given->snapshot_type == SNAPSHOT_MVCC ? given
																  : GetActiveSnapshot();
}

static Lookup *
acquire_lookup(Relation rel, Snapshot snapshot)
{
	Identity identity;

	identify(&identity, rel, snapshot);
	for (int i = 0; i < KEPT_LOOKUPS; i++)
		if (lookups[i] != NULL &&
			/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): zeroed first */
			memcmp(&lookups[i]->identity, &identity, sizeof(Identity)) == 0)
		{
			lookups[i]->identity.rel = NULL;
			return lookups[i];
		}
	return create_lookup(rel, snapshot, &lookups[next_place++ % KEPT_LOOKUPS]);
}

/* Aim a reader at the key of the slot's row or, with no slot, at the whole table. */
static void
aim(const Lookup *lookup, MtReader *reader, TupleTableSlot *slot)
{
	mt_condition_reset(lookup->condition);
	mt_reader_rescan(reader);
	if (slot == NULL)
		return;
	slot_getallattrs(slot);
	mt_condition_add_key_of(lookup->condition, slot->tts_values, slot->tts_isnull);
}

static const MtVector *
ids_of(MtBatch *batch)
{
	return mt_batch_column(batch, MT_ID_COLUMN(batch->ncolumns - MT_READ_COLUMNS(0)));
}

static void
read_superseded(Lookup *lookup, TupleTableSlot *slot)
{
	MtReader *reader = lookup->superseded_reader;
	const MtReadBatch *batch;

	uint64 granules =
		mt_reader_counter(reader, MT_GRANULES_TOTAL) / Max(lookup->single_lookups, 1);

	lookup->complete = lookup->single_lookups++ > MIN_SINGLE_LOOKUPS + granules;
	lookup->nrows = 0;
	aim(lookup, reader, lookup->complete ? NULL : slot);
	while ((batch = mt_reader_next(reader)) != NULL)
	{
		const MtVector *ids = ids_of(batch->rows);

		if (lookup->nrows + batch->rows->nrows > lookup->capacity)
		{
			lookup->capacity = 2 * (lookup->nrows + batch->rows->nrows);
			lookup->rows =
				repalloc_huge(lookup->rows, sizeof(Superseded) * lookup->capacity);
		}
		for (int row = 0; row < batch->rows->nrows; row++)
			lookup->rows[lookup->nrows++] = (Superseded){
				batch->survivors[row], ids->ints[mt_vector_entry(ids, row)]};
	}
	sort_superseded(lookup->rows, lookup->nrows);
}

static Size
count_survivors_below(const Lookup *lookup, MtRowId id)
{
	Size low = 0;
	Size high = lookup->nrows;

	while (low < high)
	{
		Size middle = low + (high - low) / 2;

		if (lookup->rows[middle].survivor < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int64
find_superseded(Lookup *lookup, TupleTableSlot *slot, const Superseded **rows)
{
	MtRowId id = mt_id_from_tid(&slot->tts_tid);

	if (!lookup->complete)
		read_superseded(lookup, slot);

	Size first = count_survivors_below(lookup, id);

	*rows = lookup->rows + first;
	return (int64) (count_survivors_below(lookup, id + 1) - first);
}

int64
mt_versions_superseded(Relation rel, Snapshot snapshot, TupleTableSlot *slot,
					   MtRowId **ids)
{
	snapshot = statement_snapshot(snapshot);

	Lookup *lookup = acquire_lookup(rel, snapshot);
	const Superseded *rows;
	int64 count = find_superseded(lookup, slot, &rows);

	*ids = count > 0 ? palloc_extended(sizeof(MtRowId) * count, MCXT_ALLOC_HUGE) : NULL;
	for (int64 i = 0; i < count; i++)
		(*ids)[i] = rows[i].id;
	identify(&lookup->identity, rel, snapshot);
	return count;
}

static void
store_sums(const MtSchema *schema, MtBatch *batch, int row, TupleTableSlot *slot)
{
	int natts = slot->tts_tupleDescriptor->natts;
	Datum *values = mt_arena_array(batch->arena, Datum, natts);
	bool *nulls = mt_arena_array(batch->arena, bool, natts);
	ItemPointerData tid = slot->tts_tid;
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(batch->arena));

	for (int i = 0; i < natts; i++)
		values[i] = mt_vector_datum(mt_batch_column(batch, i), &schema->columns[i].type,
									row, &nulls[i]);
	MemoryContextSwitchTo(caller);
	ExecClearTuple(slot);
	memcpy(slot->tts_values, values, sizeof(Datum) * natts);
	memcpy(slot->tts_isnull, nulls, sizeof(bool) * natts);
	ExecStoreVirtualTuple(slot);
	ExecMaterializeSlot(slot);
	slot->tts_tid = tid;
}

static void
read_sums(Lookup *lookup, const MtSchema *schema, TupleTableSlot *slot)
{
	int64 id = (int64) mt_id_from_tid(&slot->tts_tid);
	const MtReadBatch *batch;

	aim(lookup, lookup->final_reader, slot);
	while ((batch = mt_reader_next(lookup->final_reader)) != NULL)
	{
		const MtVector *ids = ids_of(batch->rows);

		for (int row = 0; row < batch->rows->nrows; row++)
			if (ids->ints[mt_vector_entry(ids, row)] == id)
			{
				store_sums(schema, batch->rows, row, slot);
				return;
			}
	}
}

void
mt_versions_add_up(Relation rel, Snapshot snapshot, TupleTableSlot *slot)
{
	const MtSchema *schema = mt_schema_get(rel);
	const Superseded *rows;

	if (schema->options.engine != MT_ENGINE_SUMMING || !mt_final_enabled)
		return;
	snapshot = statement_snapshot(snapshot);

	Lookup *lookup = acquire_lookup(rel, snapshot);

	if (find_superseded(lookup, slot, &rows) > 0)
		read_sums(lookup, schema, slot);
	identify(&lookup->identity, rel, snapshot);
}
