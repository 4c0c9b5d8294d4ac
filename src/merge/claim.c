/*
 * claim.c
 *		One claim for each process, in shared memory.
 *
 * The area's lock guards everything but the two counters of progress, which
 * their owner writes and anyone may read without it.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "column/sort.h"
#include "manifest/manifest.h"
#include "merge/claim.h"
#include "merge/pool.h"
#include "table/shared.h"

static MtSharedArea area = {.name = "MergetreeClaims",
							.size_per_process = sizeof(MtClaim)};

static MtClaim *mine;
static int claimed_at_level;

void
mt_claim_release(void)
{
	if (mine == NULL)
		return;
	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	mine->pid = 0;
	LWLockRelease(area.lock);
	mine = NULL;
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		mt_claim_release();
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
				   void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB &&
		GetCurrentTransactionNestLevel() <= claimed_at_level)
		mt_claim_release();
}

void
mt_claim_init(void)
{
	mt_shared_request(&area);
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
}

void
mt_claim_parts(Relation rel, const List *parts)
{
	ListCell *cell;

	Assert(list_length(parts) <= MT_MAX_CLAIMED_PARTS);
	claimed_at_level = GetCurrentTransactionNestLevel();
	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	mine = (MtClaim *) area.memory + MT_MY_PROC_NUMBER;
	*mine = (MtClaim){.pid = MyProcPid,
					  .database = MyDatabaseId,
					  .relid = RelationGetRelid(rel),
					  .background = mt_my_worker != NULL};
	foreach (cell, parts)
		mine->part_ids[mine->nparts++] = ((const MtEntry *) lfirst(cell))->id;
	qsort(mine->part_ids, mine->nparts, sizeof(uint64), mt_compare_ids);
	LWLockRelease(area.lock);
}

void
mt_claim_begin_merge(const MtProgress *progress)
{
	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	mine->progress = *progress;
	LWLockRelease(area.lock);
}

void
mt_claim_advance(int64 rows_read, int64 bytes_written)
{
	mine->progress.rows_read = rows_read;
	mine->progress.bytes_written = bytes_written;
}

/* Besides its table, a merge holds the upgrade guard and what its expressions read. */
static bool
holds_relation(const LOCKTAG *tag)
{
	RelationData stand_in = {.rd_lockInfo.lockRelId = {.dbId = tag->locktag_field1,
													   .relId = tag->locktag_field2}};

	return tag->locktag_type == LOCKTAG_RELATION &&
		   CheckRelationLockedByMe(&stand_in, AccessShareLock, true);
}

/*
 * Our own locks may be fast-path ones, which have no wait queue to look at.  The
 * unlocked read can be stale, but it always points into the lock table.  Commands
 * that run CONCURRENTLY wait for our transaction instead of the table.
 */
static bool
ddl_is_waiting(void)
{
	VirtualTransactionId vxid;
	LOCKTAG transaction;

	GET_VXID_FROM_PGPROC(vxid, *MyProc);
	SET_LOCKTAG_VIRTUALTRANSACTION(transaction, vxid);
	for (int i = 0; i < MaxBackends; i++)
	{
		const volatile PGPROC *proc = &ProcGlobal->allProcs[i];
		const LOCK *lock = proc->waitLock;

		if (lock == NULL)
			continue;
		if (memcmp(&lock->tag, &transaction, sizeof(LOCKTAG)) == 0 ||
			(proc->waitLockMode == AccessExclusiveLock && holds_relation(&lock->tag)))
			return true;
	}
	return false;
}

void
mt_claim_give_way(Relation rel)
{
	ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED),
					errmsg("canceling merge of table \"%s\" for another command",
						   RelationGetRelationName(rel))));
}

void
mt_claim_yield(Relation rel)
{
	CHECK_FOR_INTERRUPTS();
	if (mt_my_worker == NULL)
		return;
	InvalidateCatalogSnapshot();
	if ((mine != NULL && ((volatile MtClaim *) mine)->cancelled) || ddl_is_waiting())
		mt_claim_give_way(rel);
}

static bool
is_on(const MtClaim *claim, Oid relid)
{
	return claim->pid != 0 && claim->database == MyDatabaseId &&
		   (!OidIsValid(relid) || claim->relid == relid);
}

static bool
includes(const MtClaim *claim, uint64 part_id)
{
	return bsearch(&part_id, claim->part_ids, claim->nparts, sizeof(uint64),
				   mt_compare_ids) != NULL;
}

void
mt_claim_cancel(Relation rel, const List *parts)
{
	MtClaim *claims = area.memory;
	ListCell *cell;

	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	for (MtClaim *claim = claims; claim < claims + MaxBackends; claim++)
	{
		if (!is_on(claim, RelationGetRelid(rel)) || !claim->background)
			continue;
		claim->cancelled |= parts == NIL;
		foreach (cell, parts)
			claim->cancelled |= includes(claim, ((const MtEntry *) lfirst(cell))->id);
	}
	LWLockRelease(area.lock);
}

List *
mt_claims_on(Oid relid)
{
	const MtClaim *claims = area.memory;
	List *copies = NIL;

	LWLockAcquire(area.lock, LW_SHARED);
	for (const MtClaim *claim = claims; claim < claims + MaxBackends; claim++)
		if (is_on(claim, relid))
			copies = lappend(copies,
							 memcpy(palloc(sizeof(MtClaim)), claim, sizeof(MtClaim)));
	LWLockRelease(area.lock);
	return copies;
}

bool
mt_claims_include(const List *claims, uint64 part_id)
{
	ListCell *cell;

	foreach (cell, claims)
		if (includes(lfirst(cell), part_id))
			return true;
	return false;
}
