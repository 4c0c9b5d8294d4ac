/*
 * keyed.c
 *		A transaction's hash tables over row-form rows.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "column/sort.h"
#include "part/part.h"
#include "rows/items.h"
#include "rows/keyed.h"

/* Hashing a row costs about as much as scanning it this many times. */
#define SCANS_BEFORE_HASHING 16

/* Reading a row by its id costs about as much as scanning this many. */
#define SCANNED_PER_CANDIDATE 512

#define FIRST_CAPACITY 4096

typedef struct Entry
{
	MtRowId id;
	uint32 hash;
	uint32 previous; /* in its bucket, plus 1 */
} Entry;

/* The rows of one table from first up to end, by one number of keys. */
typedef struct KeyHash
{
	struct KeyHash *next;
	const MtSchema *schema;
	uint64 incarnation;
	int width;
	MtRowId first;
	MtRowId end;

	uint32 count;
	uint32 capacity; /* and the number of buckets; a power of 2 */
	Entry *entries;	 /* by id */
	uint32 *buckets; /* each one's last entry, plus 1 */
} KeyHash;

/* For a row too large to look into, which any lookup must then read. */
#define UNKNOWN_HASH 0

static KeyHash *hashes;
static uint64 scans;

static void
forget_hashes(void *arg)
{
	hashes = NULL;
	scans = 0;
}

/* Only keys that are columns with a hash count.  UNKNOWN_HASH if none is. */
static uint32
hash_keys(const MtSchema *schema, int width, const Datum *values, HeapTuple row)
{
	uint32 result = UNKNOWN_HASH;

	for (int k = 0; k < width; k++)
	{
		AttrNumber attnum = schema->keys[k].value.attnum;
		bool isnull = false;
		uint64 hash = 0;

		if (attnum == InvalidAttrNumber)
			continue;

		Datum value =
			row != NULL ? heap_getattr(row, attnum, schema->desc, &isnull) : values[k];

		if (isnull || mt_bloom_hash(&schema->columns[attnum - 1], value, &hash))
			result = hash_combine(result, (uint32) hash) | PG_INT32_MIN;
	}
	return result;
}

static void
link_entry(KeyHash *table, uint32 index)
{
	uint32 *bucket =
		&table->buckets[table->entries[index].hash & (table->capacity - 1)];

	table->entries[index].previous = *bucket;
	*bucket = index + 1;
}

static void
forget_from(KeyHash *table, MtRowId id)
{
	for (; table->count > 0 && table->entries[table->count - 1].id >= id;
		 table->count--)
	{
		const Entry *last = &table->entries[table->count - 1];

		table->buckets[last->hash & (table->capacity - 1)] = last->previous;
	}
	table->end = id;
}

/* False if the table may grow no more. */
static bool
grow(KeyHash *table)
{
	Size capacity = Max((Size) table->capacity * 2, FIRST_CAPACITY);
	Size bytes = capacity * (sizeof(Entry) + sizeof(uint32));

	if (bytes > Min((Size) maintenance_work_mem * 1024, MaxAllocSize))
		return false;

	Entry *entries = MemoryContextAllocZero(TopTransactionContext, bytes);

	if (table->entries != NULL)
	{
		memcpy(entries, table->entries, sizeof(Entry) * table->count);
		pfree(table->entries);
	}
	table->entries = entries;
	table->buckets = (uint32 *) (entries + capacity);
	table->capacity = capacity;
	for (uint32 i = 0; i < table->count; i++)
		link_entry(table, i);
	return true;
}

typedef struct Walk
{
	const MtKeyLookup *lookup;
	KeyHash *table;
} Walk;

static bool
hash_item(void *arg, uint64 key, const void *payload, Size size)
{
	const MtKeyLookup *lookup = ((const Walk *) arg)->lookup;
	KeyHash *table = ((const Walk *) arg)->table;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(lookup->rel, key, payload, size, &first);
	uint32 hash = UNKNOWN_HASH;

	if (header.kind == MT_ROW_RESERVED)
	{
		bool may_fill = mt_stamp_unfinished(header.inserted, lookup->snapshot) ||
						(lookup->inserting &&
						 TransactionIdIsCurrentTransactionId(header.inserted.xid));

		forget_from(table, may_fill ? Max(first, table->first) : key + 1);
		return !may_fill;
	}
	if (table->count == table->capacity && !grow(table))
		return false;
	if (((const MtRowItem *) payload)->form == MT_FORM_INLINE)
	{
		HeapTuple row = mt_row_item_tuple(lookup->rel, key, payload, size);

		hash = hash_keys(table->schema, table->width, NULL, row);
		pfree(row);
	}
	table->entries[table->count] = (Entry){key, hash};
	link_entry(table, table->count++);
	table->end = key + 1;
	return true;
}

static KeyHash *
table_for(const MtKeyLookup *lookup, const MtSchema *schema)
{
	MtRowId first = mt_fold_open_range(lookup->mark, 0).first;
	uint64 incarnation = mt_meta_get(lookup->rel, MT_COUNTER_INCARNATION);
	KeyHash *table = hashes;

	while (table != NULL &&
		   (table->schema->relid != schema->relid || table->width != lookup->width))
		table = table->next;
	if (table == NULL)
	{
		table = MemoryContextAllocZero(TopTransactionContext, sizeof(KeyHash));
		table->next = hashes;
		table->width = lookup->width;
		hashes = table;
	}

	/* Start again for other storage, for an older snapshot, or if most is folded. */
	if (table->schema != schema || table->incarnation != incarnation ||
		first < table->first || first > table->first + (table->end - table->first) / 2)
	{
		forget_from(table, MT_NO_ROW_ID);
		table->schema = schema;
		table->incarnation = incarnation;
		table->first = table->end = first;
	}
	return table;
}

/* False if there are more than the most. */
static bool
add_matches(MtCandidates *found, const KeyHash *table, uint32 hash, int most)
{
	for (uint32 at = table->buckets[hash & (table->capacity - 1)]; at != 0;
		 at = table->entries[at - 1].previous)
	{
		if (table->entries[at - 1].hash != hash)
			continue;
		if (found->count == most)
			return false;
		found->ids[found->count++] = table->entries[at - 1].id;
	}
	return true;
}

bool
mt_rows_want_keys(Relation rel, const MtFoldMark *mark)
{
	static MemoryContextCallback callback = {forget_hashes};

	if (scans++ == 0)
		MemoryContextRegisterResetCallback(TopTransactionContext, &callback);
	return scans > SCANS_BEFORE_HASHING &&
		   mt_rows_last_id(rel) >
			   mt_fold_open_range(mark, 0).first + SCANNED_PER_CANDIDATE;
}

MtCandidates *
mt_rows_with_keys(const MtKeyLookup *lookup)
{
	const MtSchema *schema = mt_schema_get(lookup->rel);

	if (hash_keys(schema, lookup->width, lookup->values, NULL) == UNKNOWN_HASH)
		return NULL;

	KeyHash *table = table_for(lookup, schema);
	bool complete = mt_items_visit(lookup->rel, MT_TREE_ROWS, table->end, PG_UINT64_MAX,
								   hash_item, &(Walk){lookup, table});
	int most = (int) (table->count / SCANNED_PER_CANDIDATE);
	MtCandidates *found = palloc(offsetof(MtCandidates, ids) + sizeof(MtRowId) * most);

	found->count = 0;
	found->rest = complete ? PG_UINT64_MAX : table->end;

	bool few = most > 0 && add_matches(found, table, UNKNOWN_HASH, most);

	for (Size i = 0; few && i < (Size) lookup->count; i++)
		few = add_matches(
			found, table,
			hash_keys(schema, lookup->width, lookup->values + i * lookup->width, NULL),
			most);
	if (!few)
	{
		pfree(found);
		return NULL;
	}
	qsort(found->ids, found->count, sizeof(MtRowId), mt_compare_ids);
	return found;
}
