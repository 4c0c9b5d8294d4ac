/*
 * stored.h
 *		Entries as the manifest's tree holds them; private to this stage.
 *
 * An entry is one item, unless its extra bytes are many: then the rest follows in
 * items of the next keys.  Those are added after the head and removed before it, so
 * only an entry that no snapshot sees can be incomplete.
 */
#ifndef MT_STORED_H
#define MT_STORED_H

#include "manifest/manifest.h"
#include "nodes/pg_list.h"
#include "port/pg_crc32c.h"
#include "storage/tree.h"

/* What a transaction did to an entry. */
typedef struct MtStoredAct
{
	TimestampTz at;
	TransactionId xid;
	CommandId cid;
	uint64 effect;
} MtStoredAct;

typedef struct MtStoredEntry
{
	MtStoredAct added;
	MtStoredAct retired;
	pg_crc32c checksum; /* of all that follows, and the whole of extra */
	uint32 extra_size;
	uint16 kind;
	uint16 flags;
	uint32 level;
	uint64 part_id;
	uint64 rows;
	uint64 granules;
	uint64 uncompressed_bytes;
	uint64 min_row_id;
	uint64 max_row_id;
	uint64 first_source;
	uint64 last_source;
	uint64 mutation_id;
	uint64 layout;
	int64 expires_min;
	int64 expires_max;
	uint64 ttl_signature;
	TimestampTz first_insert_at;
	TimestampTz last_insert_at;
	MtBlob blob;
} MtStoredEntry;

/* Extra bytes in each item. */
#define MT_EXTRA_PER_ITEM 2000

#define MT_ITEM_BITS 20

static inline uint64
mt_entry_key(uint64 id)
{
	return id << MT_ITEM_BITS;
}

extern void mt_entry_pack(const MtEntry *entry, MtStoredEntry *stored);

/* The head at a leaf's item, or NULL if the item continues an entry. */
extern const MtStoredEntry *mt_entry_at(const MtLeaf *leaf, int item);

/*
 * Every entry, by id, in the current memory context.  One that is incomplete has a
 * NULL extra; its extra_size is not 0.
 */
extern MtEntryList mt_entries_load(Relation rel);

/* Entries with consecutive ids. */
typedef struct MtEntryRun
{
	uint64 first;
	uint64 last;
} MtEntryRun;

/* Lets a load leave out entries that were retired, and the next one jump over them. */
typedef struct MtPastEntries
{
	bool (*is_past)(const MtStoredAct *retired, void *arg); /* under a leaf's lock */
	void *arg;
	const List *known; /* of MtEntryRun, ascending: what an earlier load found */
	List *found;	   /* set to the runs that are still stored, new ones included */
} MtPastEntries;

extern MtEntryList mt_entries_load_present(Relation rel, MtPastEntries *past);

/* Sort the wanted entries by kind.  wanted may be NULL for all. */
extern void mt_entries_arrange(MtEntryList all, const bool *wanted,
							   MtManifest *manifest);

#endif
