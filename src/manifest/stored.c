/*
 * stored.c
 *		Convert entries to and from their stored form.
 */
#include "compat.h"

#include "manifest/stored.h"
#include "miscadmin.h"

#define KEPT_FIELDS(COPY)                                                              \
	COPY(extra_size);                                                                  \
	COPY(kind);                                                                        \
	COPY(flags);                                                                       \
	COPY(level);                                                                       \
	COPY(part_id);                                                                     \
	COPY(rows);                                                                        \
	COPY(granules);                                                                    \
	COPY(uncompressed_bytes);                                                          \
	COPY(min_row_id);                                                                  \
	COPY(max_row_id);                                                                  \
	COPY(first_source);                                                                \
	COPY(last_source);                                                                 \
	COPY(mutation_id);                                                                 \
	COPY(layout);                                                                      \
	COPY(expires_min);                                                                 \
	COPY(expires_max);                                                                 \
	COPY(ttl_signature);                                                               \
	COPY(first_insert_at);                                                             \
	COPY(last_insert_at);                                                              \
	COPY(blob)

StaticAssertDecl(sizeof(MtStoredEntry) == 208, "the layout of an entry is stored");

/* Entries being loaded.  The last may still await some of its extra bytes. */
typedef struct Loader
{
	MtEntry *entries;
	int count;
	int capacity;
	MtStoredEntry head;
	char *extra;
	Size nread;
	MtPastEntries *past; /* may be NULL */
	int next_known;
} Loader;

static pg_crc32c
checksum(const MtStoredEntry *stored, const char *extra)
{
	Size skipped = offsetof(MtStoredEntry, extra_size);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, (const char *) stored + skipped, sizeof(*stored) - skipped);
	if (stored->extra_size > 0)
		COMP_CRC32C(crc, extra, stored->extra_size);
	FIN_CRC32C(crc);
	return crc;
}

void
mt_entry_pack(const MtEntry *entry, MtStoredEntry *stored)
{
	stored->added =
		(MtStoredAct){entry->created_at, entry->xmin, entry->cmin, entry->add_effect};
	stored->retired = (MtStoredAct){entry->retired_at, entry->xmax, entry->cmax,
									entry->retire_effect};
#define PACK(field) stored->field = entry->field
	KEPT_FIELDS(PACK);
	stored->checksum = checksum(stored, entry->extra);
}

static void
unpack(const MtStoredEntry *stored, uint64 id, MtEntry *entry)
{
	entry->id = id;
	entry->created_at = stored->added.at;
	entry->xmin = stored->added.xid;
	entry->cmin = stored->added.cid;
	entry->add_effect = stored->added.effect;
	entry->retired_at = stored->retired.at;
	entry->xmax = stored->retired.xid;
	entry->cmax = stored->retired.cid;
	entry->retire_effect = stored->retired.effect;
	entry->extra = NULL;
#define UNPACK(field) entry->field = stored->field
	KEPT_FIELDS(UNPACK);
}

const MtStoredEntry *
mt_entry_at(const MtLeaf *leaf, int item)
{
	Size size;
	const MtStoredEntry *stored = mt_leaf_payload(leaf, item, &size);

	if (mt_leaf_key(leaf, item) % mt_entry_key(1) != 0)
		return NULL;
	if (size < sizeof(*stored) || stored->kind >= MT_ENTRY_KINDS ||
		size != sizeof(*stored) + Min(stored->extra_size, MT_EXTRA_PER_ITEM))
		mt_leaf_damaged(leaf);
	return stored;
}

static void
load_extra(Loader *loader, const MtLeaf *leaf, const char *bytes, Size size)
{
	if (size > loader->head.extra_size - loader->nread)
		mt_leaf_damaged(leaf);
	if (loader->extra)
		memcpy(loader->extra + loader->nread, bytes, size);
	loader->nread += size;
	if (loader->nread < loader->head.extra_size)
		return;
	if (checksum(&loader->head, loader->extra) != loader->head.checksum)
		mt_leaf_damaged(leaf);
	loader->entries[loader->count - 1].extra = loader->extra;
}

static void
load_item(Loader *loader, const MtLeaf *leaf, int item)
{
	const MtStoredEntry *stored = mt_entry_at(leaf, item);
	uint64 key = mt_leaf_key(leaf, item);
	Size size;
	const char *payload = mt_leaf_payload(leaf, item, &size);

	if (stored)
	{
		if (loader->count == loader->capacity)
		{
			loader->capacity *= 2;
			loader->entries =
				repalloc_huge(loader->entries, loader->capacity * sizeof(MtEntry));
		}
		unpack(stored, key >> MT_ITEM_BITS, &loader->entries[loader->count++]);
		loader->head = *stored;
		loader->extra = stored->extra_size > 0 ? palloc(stored->extra_size) : NULL;
		loader->nread = 0;
		load_extra(loader, leaf, payload + sizeof(*stored), size - sizeof(*stored));
	}
	else if (loader->count > 0 &&
			 key == mt_entry_key(loader->entries[loader->count - 1].id) +
						loader->nread / MT_EXTRA_PER_ITEM)
		load_extra(loader, leaf, payload, size);
}

static void
add_run(MtPastEntries *past, MtEntryRun run)
{
	MtEntryRun *last = past->found != NIL ? llast(past->found) : NULL;

	if (last && last->last + 1 == run.first)
		last->last = run.last;
	else
		past->found =
			lappend(past->found, memcpy(palloc(sizeof(run)), &run, sizeof(run)));
}

/* If the item begins a run of past entries, the first key after them; otherwise 0. */
static uint64
pass_over(Loader *loader, const MtLeaf *leaf, int item)
{
	MtPastEntries *past = loader->past;
	const MtStoredEntry *stored = mt_entry_at(leaf, item);
	uint64 id = mt_leaf_key(leaf, item) >> MT_ITEM_BITS;

	if (!past || !stored)
		return 0;
	for (; loader->next_known < list_length(past->known); loader->next_known++)
	{
		const MtEntryRun *run = list_nth(past->known, loader->next_known);

		if (run->first > id)
			break;
		if (run->last >= id)
		{
			add_run(past, (MtEntryRun){id, run->last});
			return mt_entry_key(run->last + 1);
		}
	}
	if (!past->is_past(&stored->retired, past->arg))
		return 0;
	add_run(past, (MtEntryRun){id, id});
	return mt_entry_key(id + 1);
}

/* Returns the key to go on from, or 0 after the last leaf. */
static uint64
load_leaf(Loader *loader, const MtLeaf *leaf)
{
	for (int i = leaf->first; i < mt_leaf_count(leaf);)
	{
		uint64 after = pass_over(loader, leaf, i);

		if (after > leaf->high)
			return after;
		if (after == 0)
			load_item(loader, leaf, i++);
		else
			i = Max(i + 1, mt_leaf_find(leaf, after));
	}
	return leaf->high + 1;
}

MtEntryList
mt_entries_load_present(Relation rel, MtPastEntries *past)
{
	Loader loader = {.capacity = 4, .past = past};
	uint64 key = 0;
	MtLeaf leaf;

	loader.entries = palloc(loader.capacity * sizeof(MtEntry));
	while (mt_tree_read(rel, MT_TREE_MANIFEST, key, &leaf))
	{
		key = load_leaf(&loader, &leaf);
		mt_leaf_release(&leaf);
		if (key == 0)
			break;
		CHECK_FOR_INTERRUPTS();
	}
	return (MtEntryList){loader.count, loader.entries};
}

MtEntryList
mt_entries_load(Relation rel)
{
	return mt_entries_load_present(rel, NULL);
}

/* The lists share one allocation, which starts at the first kind's entries. */
void
mt_entries_arrange(MtEntryList all, const bool *wanted, MtManifest *manifest)
{
	static uint64 last_version;
	MtEntry *next[MT_ENTRY_KINDS];
	MtEntry *space;
	Size total = 0;

	*manifest = (MtManifest){.version = ++last_version};
	for (int i = 0; i < all.count; i++)
		if (!wanted || wanted[i])
		{
			manifest->of[all.entries[i].kind].count++;
			total++;
		}
	space = palloc_extended(total * sizeof(MtEntry), MCXT_ALLOC_HUGE);
	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
	{
		manifest->of[kind].entries = next[kind] = space;
		space += manifest->of[kind].count;
	}
	for (int i = 0; i < all.count; i++)
		if (!wanted || wanted[i])
			*next[all.entries[i].kind]++ = all.entries[i];
}

const MtManifest *
mt_manifest_get_all(Relation rel)
{
	MtManifest *manifest = palloc(sizeof(MtManifest));
	MtEntryList all = mt_entries_load(rel);
	MtEntry *entries = (MtEntry *) all.entries;

	for (int i = 0; i < all.count; i++)
		if (!entries[i].extra)
			entries[i].extra_size = 0;
	mt_entries_arrange(all, NULL, manifest);
	pfree(entries);
	return manifest;
}

const MtEntry *
mt_manifest_find(const MtManifest *manifest, MtEntryKind kind, uint64 id)
{
	const MtEntryList *list = &manifest->of[kind];
	int low = 0;
	int high = list->count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (list->entries[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low < list->count && list->entries[low].id == id ? &list->entries[low]
															: NULL;
}
