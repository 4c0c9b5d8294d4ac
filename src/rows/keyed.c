/*
 * keyed.c
 *		A transaction's indexes over row-form rows.
 *
 * Entries are ordered by a hash of the leading keys, and then by the next key.  They
 *lie in sorted runs, each more than twice as long as the next, so a lookup searches few
 * runs and an entry is sorted few times.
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

/* Indexing a row costs about as much as scanning it this many times. */
#define SCANS_BEFORE_INDEXING 16

/* Reading a row by its id costs about as much as scanning this many. */
#define SCANNED_PER_CANDIDATE 512

#define FIRST_CAPACITY 4096
#define MAX_RUNS 32

typedef struct Entry
{
	uint32 hash;
	int64 next_key; /* 0 if it is NULL, or no column that orders as an integer */
	MtRowId id;
} Entry;

static inline int
compare_entries(const Entry *a, const Entry *b)
{
	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	return (a->next_key > b->next_key) - (a->next_key < b->next_key);
}

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE Entry
#define ST_COMPARE(a, b) compare_entries(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct Run
{
	uint32 first;
	uint32 end;
	MtRowId ids_end; /* above its ids, and not above any of a later entry */
} Run;

/* The rows of one table from first up to end, by one number of keys. */
typedef struct KeyIndex
{
	struct KeyIndex *next;
	const MtSchema *schema;
	uint64 incarnation;
	int width;
	MtRowId first;
	MtRowId end;

	uint32 count;
	uint32 capacity;
	Entry *entries; /* those past the last run are in order of id */
	int nruns;
	Run runs[MAX_RUNS];
} KeyIndex;

/* For a row too large to look into, which any lookup must then read. */
#define UNKNOWN_HASH 0

/* Every other hash has this bit, and is no more if no key is hashed. */
#define KNOWN_HASH ((uint32) 1 << 31)

static KeyIndex *indexes;
static uint64 scans;

static void
forget_indexes(void *arg)
{
	indexes = NULL;
	scans = 0;
}

/* Only keys that are columns with a hash count. */
static uint32
hash_keys(const MtSchema *schema, int width, const Datum *values, HeapTuple row)
{
	uint32 result = KNOWN_HASH;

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
			result = hash_combine(result, (uint32) hash) | KNOWN_HASH;
	}
	return result;
}

/* The key after the first width, if a range of it can be looked up. */
static AttrNumber
ranged_column(const MtSchema *schema, int width)
{
	if (width == schema->nkeys || !schema->keys[width].value.type.int_order)
		return InvalidAttrNumber;
	return schema->keys[width].value.attnum;
}

static Entry
entry_of(const KeyIndex *table, MtRowId id, HeapTuple row)
{
	AttrNumber attnum = ranged_column(table->schema, table->width);
	bool isnull = true;
	Datum value = 0;

	if (attnum != InvalidAttrNumber)
		value = heap_getattr(row, attnum, table->schema->desc, &isnull);
	return (Entry){hash_keys(table->schema, table->width, NULL, row),
				   isnull ? 0 : (int64) value, id};
}

static uint32
count_sorted(const KeyIndex *table)
{
	return table->nruns > 0 ? table->runs[table->nruns - 1].end : 0;
}

/* Afterwards the table ends at this id, or earlier if a run reached past it. */
static void
forget_from(KeyIndex *table, MtRowId id)
{
	while (table->nruns > 0 && table->runs[table->nruns - 1].ids_end > id)
	{
		table->count = table->runs[--table->nruns].first;
		id = table->nruns > 0 ? Min(id, table->runs[table->nruns - 1].ids_end)
							  : Min(id, table->first);
	}
	while (table->count > count_sorted(table) &&
		   table->entries[table->count - 1].id >= id)
		table->count--;
	table->end = id;
}

static void
sort_new_entries(KeyIndex *table)
{
	Run run = {count_sorted(table), table->count};

	if (run.first == run.end)
		return;
	run.ids_end = table->entries[run.end - 1].id + 1;
	while (table->nruns > 0 &&
		   run.first - table->runs[table->nruns - 1].first <= 2 * (run.end - run.first))
		run.first = table->runs[--table->nruns].first;
	sort_entries(table->entries + run.first, run.end - run.first);
	table->runs[table->nruns++] = run;
}

/* False if the table may grow no more. */
static bool
grow(KeyIndex *table)
{
	Size most = Min((Size) maintenance_work_mem * 1024, MaxAllocSize) / sizeof(Entry);
	Size capacity = Min(Max((Size) table->capacity * 2, FIRST_CAPACITY), most);

	if (capacity <= table->capacity)
		return false;
	table->entries =
		table->entries != NULL
			? repalloc(table->entries, capacity * sizeof(Entry))
			: MemoryContextAlloc(TopTransactionContext, capacity * sizeof(Entry));
	table->capacity = capacity;
	return true;
}

typedef struct Walk
{
	const MtKeyLookup *lookup;
	KeyIndex *table;
} Walk;

static bool
index_item(void *arg, uint64 key, const void *payload, Size size)
{
	const MtKeyLookup *lookup = ((const Walk *) arg)->lookup;
	KeyIndex *table = ((const Walk *) arg)->table;
	MtRowId first;
	MtRowHeader header = mt_row_item_header(lookup->rel, key, payload, size, &first);
	Entry entry = {.hash = UNKNOWN_HASH, .id = key};

	if (header.kind == MT_ROW_RESERVED)
	{
		bool may_fill = mt_stamp_unfinished(header.inserted, lookup->snapshot) ||
						(lookup->inserting &&
						 TransactionIdIsCurrentTransactionId(header.inserted.xid));

		if (may_fill)
			forget_from(table, Max(first, table->first));
		else
			table->end = key + 1;
		return !may_fill;
	}
	if (table->count == table->capacity && !grow(table))
		return false;
	if (((const MtRowItem *) payload)->form == MT_FORM_INLINE)
	{
		HeapTuple row = mt_row_item_tuple(lookup->rel, key, payload, size);

		entry = entry_of(table, key, row);
		pfree(row);
	}
	table->entries[table->count++] = entry;
	table->end = key + 1;
	return true;
}

static KeyIndex *
table_for(const MtKeyLookup *lookup, const MtSchema *schema)
{
	MtRowId first = mt_fold_open_range(lookup->mark, 0).first;
	uint64 incarnation = mt_meta_get(lookup->rel, MT_COUNTER_INCARNATION);
	KeyIndex *table = indexes;

	while (table != NULL &&
		   (table->schema->relid != schema->relid || table->width != lookup->width))
		table = table->next;
	if (table == NULL)
	{
		table = MemoryContextAllocZero(TopTransactionContext, sizeof(KeyIndex));
		table->next = indexes;
		table->width = lookup->width;
		indexes = table;
	}

	/* Start again for other storage, for an older snapshot, or if most is folded. */
	if (table->schema != schema || table->incarnation != incarnation ||
		first < table->first || first > table->first + (table->end - table->first) / 2)
	{
		table->count = table->nruns = 0;
		table->schema = schema;
		table->incarnation = incarnation;
		table->first = table->end = first;
	}
	return table;
}

/* The entries from low to high.  False if that makes more than the most. */
static bool
add_matches(MtCandidates *found, const KeyIndex *table, Entry low, Entry high, int most)
{
	for (const Run *run = table->runs; run < table->runs + table->nruns; run++)
	{
		uint32 at = run->first;

		for (uint32 end = run->end; at < end;)
		{
			uint32 middle = at + (end - at) / 2;

			if (compare_entries(&table->entries[middle], &low) < 0)
				at = middle + 1;
			else
				end = middle;
		}
		for (; at < run->end && compare_entries(&table->entries[at], &high) <= 0; at++)
		{
			if (found->count == most)
				return false;
			found->ids[found->count++] = table->entries[at].id;
		}
	}
	return true;
}

bool
mt_rows_want_keys(Relation rel, const MtFoldMark *mark)
{
	static MemoryContextCallback callback = {forget_indexes};

	if (scans++ == 0)
		MemoryContextRegisterResetCallback(TopTransactionContext, &callback);
	return scans > SCANS_BEFORE_INDEXING &&
		   mt_rows_last_id(rel) >
			   mt_fold_open_range(mark, 0).first + SCANNED_PER_CANDIDATE;
}

MtCandidates *
mt_rows_with_keys(const MtKeyLookup *lookup)
{
	const MtSchema *schema = mt_schema_get(lookup->rel);
	bool ranged = ranged_column(schema, lookup->width) != InvalidAttrNumber &&
				  (lookup->low > PG_INT64_MIN || lookup->high < PG_INT64_MAX);
	Entry low = {.next_key = ranged ? lookup->low : PG_INT64_MIN};
	Entry high = {.next_key = ranged ? lookup->high : PG_INT64_MAX};

	if (!ranged && hash_keys(schema, lookup->width, lookup->values, NULL) == KNOWN_HASH)
		return NULL;

	KeyIndex *table = table_for(lookup, schema);
	bool complete = mt_items_visit(lookup->rel, MT_TREE_ROWS, table->end, PG_UINT64_MAX,
								   index_item, &(Walk){lookup, table});
	int most = (int) (table->count / SCANNED_PER_CANDIDATE);
	MtCandidates *found = palloc(offsetof(MtCandidates, ids) + sizeof(MtRowId) * most);

	found->count = 0;
	found->rest = complete ? PG_UINT64_MAX : table->end;

	sort_new_entries(table);

	Entry unknown = {.hash = UNKNOWN_HASH};
	bool few = most > 0 && add_matches(found, table, unknown, unknown, most);

	for (Size i = 0; few && i < (Size) lookup->count; i++)
	{
		low.hash = high.hash =
			hash_keys(schema, lookup->width, lookup->values + i * lookup->width, NULL);
		few = add_matches(found, table, low, high, most);
	}
	if (!few)
	{
		pfree(found);
		return NULL;
	}
	qsort(found->ids, found->count, sizeof(MtRowId), mt_compare_ids);
	return found;
}
