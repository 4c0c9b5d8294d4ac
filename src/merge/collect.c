/*
 * collect.c
 *		Decide what may go, and have the manifest and the row store remove it.
 */
#include "compat.h"

#include "access/transam.h"
#include "access/xact.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "merge/claim.h"
#include "merge/collect.h"
#include "merge/settings.h"
#include "table/fetch.h"
#include "table/part_log.h"
#include "table/snapshot.h"

typedef struct Collection
{
	Relation rel;
	TransactionId horizon;
	TimestampTz keep_after;
	List *claims;
	MtEvent removal;
} Collection;

static bool
has_physical_slot(void)
{
	bool found = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		found |= slot->in_use && SlotIsPhysical(slot);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return found;
}

/* A physical sender is the kind that has joined no database. */
static bool
has_standby(void)
{
	for (int i = 0; i < max_wal_senders; i++)
	{
		const volatile WalSnd *sender = &WalSndCtl->walsnds[i];
		const PGPROC *proc = BackendPidGetProc(sender->pid);

		if (proc != NULL && !OidIsValid(proc->databaseId) &&
			sender->state >= WALSNDSTATE_CATCHUP)
			return true;
	}
	return false;
}

int
mt_collect_lifetime(void)
{
	return has_standby() || has_physical_slot() ? mt_old_parts_lifetime : 0;
}

static bool
may_remove(const MtEntry *entry, void *arg)
{
	Collection *collection = arg;

	if (TransactionIdIsValid(entry->xmax) && entry->retired_at > collection->keep_after)
		return false;
	if (entry->kind != MT_ENTRY_PART)
		return true;
	if (mt_claims_include(collection->claims, entry->id))
		return false;
	collection->removal.source_parts++;
	collection->removal.rows += (int64) entry->rows;
	collection->removal.bytes += (int64) entry->blob.size;
	return true;
}

/* Remove the rows and patches under the newest mark that everyone sees. */
static bool
remove_folded(const Collection *collection)
{
	const MtEntryList *folds = &mt_manifest_get_all(collection->rel)->of[MT_ENTRY_FOLD];
	MtManifest seen_by_all = {0};
	TransactionId published_by = InvalidTransactionId;

	for (int i = folds->count - 1; i >= 0; i--)
	{
		const MtEntry *fold = &folds->entries[i];

		if (TransactionIdIsValid(fold->xmin) &&
			TransactionIdPrecedes(fold->xmin, collection->horizon) &&
			fold->created_at <= collection->keep_after &&
			TransactionIdDidCommit(fold->xmin))
		{
			seen_by_all.of[MT_ENTRY_FOLD] = (MtEntryList){.count = 1, .entries = fold};
			published_by = fold->xmin;
			break;
		}
	}

	MtFoldMark mark = mt_manifest_fold_mark(&seen_by_all);

	return mt_fold_remove(collection->rel, &mark, published_by);
}

bool
mt_collect(Relation rel)
{
	if (!mt_history_begin_removal(rel))
		return true;

	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree collection", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TimestampTz now = GetCurrentTimestamp();
	int lifetime = RelationIsPermanent(rel) ? mt_collect_lifetime() : 0;
	Collection collection = {
		.rel = rel,
		.horizon = GetOldestNonRemovableTransactionId(rel),
		.keep_after = lifetime > 0 ? now - lifetime * USECS_PER_SEC : DT_NOEND,
		.removal = {.relid = RelationGetRelid(rel), .kind = MT_EVENT_REMOVE}};

	/* After the horizon: a merge claims its inputs before its snapshot goes. */
	collection.claims = mt_claims_on(RelationGetRelid(rel));

	bool remains = remove_folded(&collection);

	remains |=
		mt_manifest_collect(rel, collection.horizon, may_remove, &collection) > 0;
	if (collection.removal.source_parts > 0)
	{
		collection.removal.duration_us = GetCurrentTimestamp() - now;
		mt_part_log_add(&collection.removal);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	mt_history_end_removal(rel);
	return remains;
}
