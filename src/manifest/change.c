/*
 * change.c
 *		Add, retire, freeze and remove entries.
 */
#include "compat.h"

#include "access/xact.h"
#include "manifest/stored.h"
#include "storage/procarray.h"
#include "storage/wal.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* Every change tells the backends' caches. */
static const MtLeafStamp changed = {.increment =
										MT_COUNTER_BIT(MT_COUNTER_MANIFEST_CHANGES)};

static bool
has_ended(TransactionId xid)
{
	return !TransactionIdIsNormal(xid) || !TransactionIdIsInProgress(xid);
}

static bool
has_aborted(TransactionId xid)
{
	return !TransactionIdIsValid(xid) ||
		   (has_ended(xid) && !TransactionIdDidCommit(xid));
}

static void
insert_item(Relation rel, uint64 key, const void *payload, Size size)
{
	MtLeaf leaf;

	if (!mt_tree_write(rel, MT_TREE_MANIFEST, key, size, &leaf))
		elog(ERROR, "manifest key " UINT64_FORMAT " is in use", key);
	mt_leaf_insert(&leaf, key, payload, size, &changed);
	mt_leaf_release(&leaf);
}

uint64
mt_manifest_add(Relation rel, MtEntry *entry, CommandId cid, MtEntryEffect effect)
{
	struct
	{
		MtStoredEntry stored;
		char extra[MT_EXTRA_PER_ITEM];
	} head;
	Size size = Min(entry->extra_size, MT_EXTRA_PER_ITEM);
	uint64 key;

	entry->xmin = GetCurrentTransactionId();
	entry->cmin = cid;
	entry->add_effect = effect;
	entry->created_at = GetCurrentTimestamp();
	entry->xmax = InvalidTransactionId;
	entry->cmax = entry->retire_effect = entry->retired_at = 0;
	entry->id = mt_meta_add(rel, MT_COUNTER_MANIFEST_ENTRIES, 1) + 1;
	if (entry->first_source == 0)
		entry->first_source = entry->id;
	if (entry->last_source == 0)
		entry->last_source = entry->id;
	if (entry->first_insert_at == 0)
		entry->first_insert_at = entry->created_at;
	if (entry->last_insert_at == 0)
		entry->last_insert_at = entry->created_at;

	key = mt_entry_key(entry->id);
	mt_entry_pack(entry, &head.stored);
	if (size > 0)
		memcpy(head.extra, entry->extra, size);
	insert_item(rel, key, &head, sizeof(head.stored) + size);
	for (Size done = size; done < entry->extra_size; done += MT_EXTRA_PER_ITEM)
		insert_item(rel, ++key, entry->extra + done,
					Min(entry->extra_size - done, MT_EXTRA_PER_ITEM));
	return entry->id;
}

/* Locks the leaf even if the entry is gone. */
static const MtStoredEntry *
lock_entry(Relation rel, uint64 id, MtLeaf *leaf)
{
	mt_tree_write(rel, MT_TREE_MANIFEST, mt_entry_key(id), 0, leaf);
	if (leaf->first == mt_leaf_count(leaf) ||
		mt_leaf_key(leaf, leaf->first) != mt_entry_key(id))
		return NULL;
	return mt_entry_at(leaf, leaf->first);
}

bool
mt_manifest_retire(Relation rel, uint64 id, CommandId cid, MtEntryEffect effect)
{
	MtStoredAct act = {GetCurrentTimestamp(), GetCurrentTransactionId(), cid, effect};
	MtLeaf leaf;
	const MtStoredEntry *stored = lock_entry(rel, id, &leaf);
	bool active = stored && has_aborted(stored->retired.xid);

	if (active)
		mt_leaf_overwrite(&leaf, leaf.first, offsetof(MtStoredEntry, retired), &act,
						  sizeof(act), &changed);
	mt_leaf_release(&leaf);
	return active;
}

void
mt_manifest_relocate(Relation rel, const MtEntry *entry, const MtBlob *blob)
{
	MtEntry moved = *entry;
	MtStoredEntry stored;
	MtLeaf leaf;

	moved.blob = *blob;
	mt_entry_pack(&moved, &stored);
	if (lock_entry(rel, entry->id, &leaf))
		mt_leaf_overwrite(&leaf, leaf.first, 0, &stored, sizeof(stored), &changed);
	mt_leaf_release(&leaf);
}

static void
remove_keys(Relation rel, uint64 first, uint64 last)
{
	MtLeaf leaf;

	for (bool more = mt_tree_write(rel, MT_TREE_MANIFEST, first, 0, &leaf); more;
		 more = mt_tree_next(&leaf, last))
	{
		uint16 items[MT_LEAF_MAX_ITEMS];
		int nitems = 0;

		for (int i = leaf.first;
			 i < mt_leaf_count(&leaf) && nitems < (int) lengthof(items) &&
			 mt_leaf_key(&leaf, i) <= last;
			 i++)
			items[nitems++] = i;
		mt_leaf_remove(&leaf, items, nitems, &changed);
	}
}

static void
remove_entry(Relation rel, const MtEntry *entry)
{
	uint64 key = mt_entry_key(entry->id);

	if (entry->extra_size > MT_EXTRA_PER_ITEM)
		remove_keys(rel, key + 1, mt_entry_key(entry->id + 1) - 1);
	remove_keys(rel, key, key);
}

static void
keep_newer(TransactionId *newest, TransactionId xid)
{
	if (TransactionIdIsNormal(xid) &&
		(!TransactionIdIsValid(*newest) || TransactionIdFollows(xid, *newest)))
		*newest = xid;
}

/* A detached part takes its blob over from the part, unless the detaching aborts. */
static bool
owns_blob(const MtEntry *entry, const List *detached)
{
	const ListCell *cell;

	if (entry->kind == MT_ENTRY_DETACHED)
		return !has_aborted(entry->xmin);
	foreach (cell, detached)
		if (((const MtEntry *) lfirst(cell))->part_id == entry->id)
			return false;
	return true;
}

int
mt_manifest_collect(Relation rel, TransactionId horizon, MtCollectFilter filter,
					void *arg)
{
	MemoryContext work = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree collect", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	MtEntryList all = mt_entries_load(rel);
	const MtEntry **dead = palloc(all.count * sizeof(MtEntry *));
	MtBlob *blobs = palloc(all.count * sizeof(MtBlob));
	TransactionId newest = InvalidTransactionId;
	int ndead = 0;
	int remaining = 0;
	List *detached = NIL;

	for (int i = 0; i < all.count; i++)
		if (all.entries[i].kind == MT_ENTRY_DETACHED && owns_blob(&all.entries[i], NIL))
			detached = lappend(detached, (void *) &all.entries[i]);
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < all.count; i++)
	{
		MtEntry entry = all.entries[i];
		bool aborted = has_aborted(entry.xmin);
		bool retired = !aborted && !has_aborted(entry.xmax);

		if (!entry.extra)
			entry.extra_size = 0;
		if ((aborted ||
			 (retired && TransactionIdPrecedes(entry.xmax, horizon) &&
			  has_ended(entry.xmax) && TransactionIdDidCommit(entry.xmax))) &&
			(!filter || filter(&entry, arg)))
		{
			if (retired)
				keep_newer(&newest, entry.xmax);
			blobs[ndead] = owns_blob(&entry, detached) ? entry.blob : (MtBlob){0};
			dead[ndead++] = &all.entries[i];
		}
		else if (retired || !TransactionIdDidCommit(entry.xmin))
			remaining++;
	}

	mt_wal_log_conflict(rel, newest);
	mt_blob_free(rel, blobs, ndead);
	for (int i = 0; i < ndead; i++)
		remove_entry(rel, dead[i]);
	mt_blob_reclaim(rel);
	MemoryContextDelete(work);
	return remaining;
}

/* An invalid cutoff stands for this transaction's own xids. */
static void
freeze_act(MtLeaf *leaf, int item, Size offset, TransactionId cutoff,
		   TransactionId *logged)
{
	const char *stored = mt_leaf_payload(leaf, item, NULL);
	TransactionId xid = ((const MtStoredAct *) (stored + offset))->xid;
	TransactionId frozen = FrozenTransactionId;

	if (!TransactionIdIsNormal(xid))
		return;
	if (!TransactionIdIsValid(cutoff))
	{
		if (!TransactionIdIsCurrentTransactionId(xid))
			return;
	}
	else if (!TransactionIdPrecedes(xid, cutoff))
		return;
	else if (!TransactionIdDidCommit(xid))
		frozen = InvalidTransactionId;
	else if (!TransactionIdIsValid(*logged) || TransactionIdFollows(xid, *logged))
	{
		mt_wal_log_conflict(leaf->rel, xid);
		*logged = xid;
	}
	mt_leaf_overwrite(leaf, item, offset + offsetof(MtStoredAct, xid), &frozen,
					  sizeof(frozen), &changed);
}

static void
freeze_entries(Relation rel, TransactionId cutoff)
{
	TransactionId logged = InvalidTransactionId;
	MtLeaf leaf;

	if (mt_meta_get(rel, MT_COUNTER_MANIFEST_ENTRIES) == 0)
		return;
	for (bool more = mt_tree_write(rel, MT_TREE_MANIFEST, 0, 0, &leaf); more;
		 more = mt_tree_next(&leaf, PG_UINT64_MAX))
		for (int i = leaf.first; i < mt_leaf_count(&leaf); i++)
			if (mt_entry_at(&leaf, i))
			{
				freeze_act(&leaf, i, offsetof(MtStoredEntry, added), cutoff, &logged);
				freeze_act(&leaf, i, offsetof(MtStoredEntry, retired), cutoff, &logged);
			}
}

void
mt_manifest_freeze(Relation rel, TransactionId cutoff)
{
	Assert(TransactionIdIsNormal(cutoff));
	freeze_entries(rel, cutoff);
	mt_blob_reclaim(rel);
}

void
mt_manifest_freeze_own(Relation rel)
{
	freeze_entries(rel, InvalidTransactionId);
}

/* Only the snapshots that miss the retiring command see the entry. */
void
mt_manifest_note_rewrite(Relation rel, TransactionId last_change, bool missed_by_us)
{
	MtEntry entry = {.kind = MT_ENTRY_REWRITE,
					 .extra = (const char *) &last_change,
					 .extra_size = sizeof(last_change)};

	mt_manifest_add(rel, &entry, FirstCommandId, MT_CHANGES_ROWS);
	mt_manifest_freeze_own(rel);
	mt_manifest_retire(rel, entry.id,
					   missed_by_us ? InvalidCommandId - 1 : GetCurrentCommandId(true),
					   MT_CHANGES_ROWS);
}
