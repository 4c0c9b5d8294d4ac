/*
 * cache.c
 *		Keep the descriptions of recently used parts in this backend.
 *
 * Parts never change and blob ids are never reused, so nothing is invalidated.
 * Entries leave only between transactions, when nobody points into them.
 */
#include "compat.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "part/handle.h"

#define CACHE_BYTES ((Size) 32 * 1024 * 1024)

typedef struct CacheEntry
{
	uint64 blob_id;
	MtLoadedPart *loaded;
} CacheEntry;

static MemoryContext cache_context;
static HTAB *entries;
static dlist_head by_recency = DLIST_STATIC_INIT(by_recency);
static Size total_bytes;

static void
trim_cache(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		event != XACT_EVENT_PREPARE)
		return;
	while (total_bytes > CACHE_BYTES)
	{
		MtLoadedPart *oldest = dlist_tail_element(MtLoadedPart, recency, &by_recency);

		total_bytes -= oldest->bytes;
		dlist_delete(&oldest->recency);
		hash_search(entries, &oldest->blob_id, HASH_REMOVE, NULL);
		MemoryContextDelete(oldest->context);
	}
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(CacheEntry)};

	control.hcxt = cache_context = AllocSetContextCreate(
		TopMemoryContext, "mergetree part cache", ALLOCSET_SMALL_SIZES);
	entries = hash_create("mergetree parts", 64, &control,
						  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	RegisterXactCallback(trim_cache, NULL);
}

MtLoadedPart *
mt_part_cache_find(uint64 blob_id)
{
	const CacheEntry *entry =
		entries != NULL ? hash_search(entries, &blob_id, HASH_FIND, NULL) : NULL;

	if (entry == NULL)
		return NULL;
	dlist_move_head(&by_recency, &entry->loaded->recency);
	return entry->loaded;
}

void
mt_part_cache_add(MtLoadedPart *loaded, uint64 blob_id)
{
	if (entries == NULL)
		create_cache();

	CacheEntry *entry = hash_search(entries, &blob_id, HASH_ENTER, NULL);

	entry->loaded = loaded;
	loaded->blob_id = blob_id;
	loaded->cached = true;
	MemoryContextSetParent(loaded->context, cache_context);
	dlist_push_head(&by_recency, &loaded->recency);
	mt_part_cache_grew(loaded);
}

void
mt_part_cache_grew(MtLoadedPart *loaded)
{
	if (!loaded->cached)
		return;
	total_bytes -= loaded->bytes;
	loaded->bytes = MemoryContextMemAllocated(loaded->context, false);
	total_bytes += loaded->bytes;
}
