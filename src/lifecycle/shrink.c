/*
 * shrink.c
 *		Give a main fork's free space back to the file system.
 *
 * Under a brief exclusive lock, the extents and tree pages at the fork's end move into
 * lower gaps, and the end is cut off.  A move takes no transaction: the copy is made
 * permanent, then named, and then the original is freed.  A crash in between leaves an
 * extent that no entry names, which the next round frees.
 */
#include "compat.h"

#include "catalog/storage.h"
#include "commands/vacuum.h"
#include "lifecycle/internal.h"
#include "lifecycle/lifecycle.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/extent.h"
#include "storage/fork.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "storage/space.h"
#include "utils/memutils.h"

/* Less free space than either of these is not worth the lock. */
#define MIN_FREE_BLOCKS 16
#define MIN_FREE_SHARE 16

/* Bounds the time for which the lock is held. */
#define BLOCKS_PER_ROUND 1024

static BlockNumber
fork_blocks(Relation rel)
{
	return smgrnblocks(RelationGetSmgr(rel), MAIN_FORKNUM);
}

static bool
worth_shrinking(Relation rel)
{
	BlockNumber used = mt_space_used(rel);

	return fork_blocks(rel) >= used + Max(MIN_FREE_BLOCKS, used / MIN_FREE_SHARE);
}

static int
compare_places(const ListCell *left, const ListCell *right)
{
	BlockNumber a = ((const MtEntry *) lfirst(left))->blob.block;
	BlockNumber b = ((const MtEntry *) lfirst(right))->blob.block;

	return (a < b) - (a > b);
}

/* Highest first.  A detached part may be unreadable, so it stays where it is. */
static List *
movable_extents(Relation rel)
{
	const MtManifest *manifest = mt_manifest_get(rel, NULL);
	List *entries = NIL;

	for (int kind = 0; kind < MT_ENTRY_KINDS; kind++)
		for (int i = 0; kind != MT_ENTRY_DETACHED && i < manifest->of[kind].count; i++)
		{
			const MtEntry *entry = &manifest->of[kind].entries[i];

			if (entry->blob.id != 0 && !OidIsValid(entry->blob.file))
				entries = lappend(entries, (void *) entry);
		}
	list_sort(entries, compare_places);
	return entries;
}

/* A move pays only if nothing that stays lies above it. */
static void
lower_extents(Relation rel, BlockNumber limit)
{
	BlockNumber moved = 0;
	ListCell *cell;

	foreach (cell, movable_extents(rel))
	{
		const MtEntry *entry = lfirst(cell);
		BlockNumber npages = mt_blob_bytes_on_disk(&entry->blob) / BLCKSZ;
		MtBlob copy;

		moved += npages;
		if (moved > BLOCKS_PER_ROUND || entry->blob.block + npages <= limit ||
			mt_space_find(rel, npages) > entry->blob.block)
			break;
		copy = mt_copy_blob(&(MtBlobSource){rel, entry->blob, entry->id}, rel);
		mt_extent_keep(rel, copy.id);
		mt_manifest_relocate(rel, entry, &copy);
		mt_extent_free(rel, entry->blob.id);
	}
}

/* Whether another round may gain more. */
static bool
shrink_once(Relation rel)
{
	BlockNumber used;
	BlockNumber end;
	bool unfinished;

	mt_extent_free_unnamed(rel, mt_blob_is_named,
						   mt_named_blobs(mt_manifest_get_all(rel)));
	used = mt_space_used(rel);
	lower_extents(rel, used);
	unfinished = mt_fork_lower_trees(rel, used, BLOCKS_PER_ROUND);
	mt_space_trim_map(rel);
	end = mt_space_end(rel);
	if (end >= fork_blocks(rel))
		return unfinished;
	RelationTruncate(rel, end);
	return true;
}

static bool
wal_is_streamed(void)
{
	for (int i = 0; i < max_wal_senders; i++)
		if (WalSndCtl->walsnds[i].pid != 0)
			return true;
	return false;
}

/*
 * The lock cancels standbys' queries whatever their feedback says, as it does when
 * VACUUM cuts a heap.  So with a standby attached, this too is left to VACUUM.
 */
void
mt_lifecycle_shrink(Relation rel)
{
	bool progress = true;

	if (!mt_vacuum_may_truncate(rel) || !mt_fork_open(rel, false) ||
		(MyBackendType == B_BG_WORKER && RelationNeedsWAL(rel) && wal_is_streamed()))
		return;
	while (progress && worth_shrinking(rel) &&
		   ConditionalLockRelation(rel, AccessExclusiveLock))
	{
		MemoryContext round = AllocSetContextCreate(
			CurrentMemoryContext, "mergetree shrink", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(round);

		progress = shrink_once(rel);
		UnlockRelation(rel, AccessExclusiveLock);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(round);
	}
}
