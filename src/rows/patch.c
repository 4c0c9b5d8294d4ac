/*
 * patch.c
 *		Deletions, updates and locks of rows, wherever the rows are stored.
 *
 * Whoever adds a patch to a row first removes those that no longer matter, so a
 * row has at most one patch that ends its life, and one lock for each locker.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "rows/items.h"

StaticAssertDecl(MT_PATCH_LOCK == 1 && MT_PATCH_MOVE == 4 && LockTupleKeyShare == 0 &&
					 LockTupleExclusive == 3,
				 "patch kinds and lock modes are stored");

/* Waiters queue on a heavyweight lock that conflicts as their row lock does. */
static const LOCKMODE queue_modes[] = {
	[LockTupleKeyShare] = AccessShareLock,
	[LockTupleShare] = RowShareLock,
	[LockTupleNoKeyExclusive] = ExclusiveLock,
	[LockTupleExclusive] = AccessExclusiveLock,
};

static bool
modes_conflict(LockTupleMode a, LockTupleMode b)
{
	return DoLockModesConflict(queue_modes[a], queue_modes[b]);
}

static Size
item_size(MtPatchKind kind)
{
	if (kind == MT_PATCH_LOCK)
		return offsetof(MtPatchItem, cid);
	if (kind == MT_PATCH_UPDATE)
		return sizeof(MtPatchItem);
	return offsetof(MtPatchItem, successor);
}

MtPatch
mt_patch_of_item(Relation rel, const void *payload, Size size)
{
	const MtPatchItem *item = payload;

	if (size < item_size(MT_PATCH_LOCK) || item->kind < MT_PATCH_LOCK ||
		item->kind > MT_PATCH_MOVE || item->mode > LockTupleExclusive ||
		size != item_size(item->kind))
		mt_item_damaged(rel, "patch");
	return (MtPatch){
		.kind = item->kind,
		.mode = item->mode,
		.stamp = {item->frozen ? FrozenTransactionId : item->xid,
				  item->kind == MT_PATCH_LOCK ? InvalidCommandId : item->cid},
		.successor = item->kind == MT_PATCH_UPDATE ? item->successor : MT_NO_ROW_ID};
}

static MtPatch
patch_at(const MtLeaf *leaf, int item)
{
	Size size;
	const void *payload = mt_leaf_payload(leaf, item, &size);

	return mt_patch_of_item(leaf->rel, payload, size);
}

static inline bool
is_patch_of(const MtLeaf *leaf, int item, MtRowId id)
{
	return item < mt_leaf_count(leaf) && mt_leaf_key(leaf, item) == id;
}

MtPatch
mt_patch_find(Relation rel, MtRowId id)
{
	MtPatch found = {MT_PATCH_NONE};
	MtLeaf leaf;

	if (!mt_tree_read(rel, MT_TREE_PATCHES, id, &leaf))
		return found;
	for (int i = leaf.first; !mt_patch_ends_row(found) && is_patch_of(&leaf, i, id);
		 i++)
		found = patch_at(&leaf, i);
	mt_leaf_release(&leaf);
	return found;
}

/* What a row's patches mean to one that wants to join them. */
typedef struct Survey
{
	MtPatch ending; /* unless it aborted */
	MtXidState ending_state;
	MtPatch own_lock;  /* the strongest */
	MtPatch blocker;   /* a running transaction's that conflicts */
	MtPatch bystander; /* and one that does not */
	int nspent;
	uint16 spent[MT_LEAF_MAX_ITEMS];
} Survey;

static void
survey_row(const MtLeaf *leaf, MtRowId id, LockTupleMode mode, Survey *survey)
{
	memset(survey, 0, offsetof(Survey, spent));
	for (int i = leaf->first; is_patch_of(leaf, i, id); i++)
	{
		MtPatch patch = patch_at(leaf, i);
		MtXidState state = mt_xid_state(patch.stamp.xid);

		if (state == MT_XID_ABORTED ||
			(state == MT_XID_COMMITTED && !mt_patch_ends_row(patch)))
		{
			survey->spent[survey->nspent++] = i;
			continue;
		}
		if (mt_patch_ends_row(patch))
		{
			survey->ending = patch;
			survey->ending_state = state;
		}
		else if (state == MT_XID_OWN && patch.mode >= survey->own_lock.mode)
			survey->own_lock = patch;

		if (state != MT_XID_RUNNING)
			continue;
		if (!modes_conflict(patch.mode, mode))
			survey->bystander = patch;
		else if (survey->blocker.kind == MT_PATCH_NONE)
			survey->blocker = patch;
	}
}

/* Replace the spent patches with a new one.  False if the page has no room. */
static bool
store_patch(MtLeaf *leaf, MtRowId id, MtPatch patch, const Survey *survey)
{
	Size size = item_size(patch.kind);
	MtPatchItem item = {.xid = patch.stamp.xid,
						.kind = patch.kind,
						.mode = patch.mode,
						.cid = patch.stamp.cid,
						.successor = patch.successor};

	/* A row that foreign keys lock time and again keeps one item. */
	if (survey->nspent == 1 && item_size(patch_at(leaf, survey->spent[0]).kind) == size)
	{
		mt_leaf_overwrite(leaf, survey->spent[0], 0, &item, size, NULL);
		return true;
	}
	if (survey->nspent > 0)
		mt_leaf_remove(leaf, survey->spent, survey->nspent, NULL);
	if (!mt_leaf_has_room(leaf, size))
		return false;
	mt_leaf_insert(leaf, id, &item, size, NULL);
	return true;
}

static void
lock_leaf(Relation rel, MtRowId id, MtPatchKind kind, MtLeaf *leaf)
{
	if (!mt_tree_write(rel, MT_TREE_PATCHES, id, item_size(kind), leaf))
		mt_tree_write(rel, MT_TREE_PATCHES, id, 0, leaf);
}

/* Give the lockers of an updated row the same locks on its new version. */
static void
inherit_locks(Relation rel, MtRowId successor, const MtPatch *locks, int nlocks)
{
	const Survey nothing = {0};

	for (int i = 0; i < nlocks; i++)
	{
		MtLeaf leaf;

		/* They all fitted a page beside the update. */
		lock_leaf(rel, successor, MT_PATCH_LOCK, &leaf);
		store_patch(&leaf, successor, locks[i], &nothing);
		mt_leaf_release(&leaf);
	}
}

/* Release a leaf that holds an update of the row, and pass on others' locks. */
static void
release_and_inherit(MtLeaf *leaf, MtRowId id, MtRowId successor)
{
	Relation rel = leaf->rel;
	MtPatch locks[MT_LEAF_MAX_ITEMS];
	int nlocks = 0;

	for (int i = mt_leaf_find(leaf, id); is_patch_of(leaf, i, id); i++)
	{
		MtPatch patch = patch_at(leaf, i);

		if (patch.kind == MT_PATCH_LOCK &&
			mt_xid_state(patch.stamp.xid) == MT_XID_RUNNING)
			locks[nlocks++] = patch;
	}
	mt_leaf_release(leaf);
	if (nlocks > 0)
		inherit_locks(rel, successor, locks, nlocks);
}

void
mt_patch_set_successor(Relation rel, MtRowId id, MtRowId successor)
{
	MtLeaf leaf;

	mt_tree_write(rel, MT_TREE_PATCHES, id, 0, &leaf);
	for (int i = leaf.first; is_patch_of(&leaf, i, id); i++)
		if (patch_at(&leaf, i).kind == MT_PATCH_UPDATE)
			mt_leaf_overwrite(&leaf, i, offsetof(MtPatchItem, successor), &successor,
							  sizeof(successor), NULL);
	release_and_inherit(&leaf, id, successor);
}

static bool
give_up(Relation rel, LockWaitPolicy policy)
{
	if (policy == LockWaitError)
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("could not obtain lock on row in relation \"%s\"",
							   RelationGetRelationName(rel))));
	return false;
}

bool
mt_patch_wait(Relation rel, MtRowId id, TransactionId xid, LockWaitPolicy policy,
			  XLTW_Oper operation)
{
	ItemPointerData tid;

	if (policy != LockWaitBlock)
		return mt_try_xact_wait(xid) || give_up(rel, policy);
	mt_id_to_tid(id, &tid);
	XactLockTableWait(xid, rel, &tid, operation);
	return true;
}

/* A place in the queue for one row, which keeps later comers from overtaking. */
typedef struct Queue
{
	ItemPointerData tid;
	LOCKMODE mode;
	bool joined;
} Queue;

static bool
join_queue(Relation rel, Queue *queue, LockWaitPolicy policy)
{
	if (queue->joined)
		return true;
	if (policy == LockWaitBlock)
		LockTuple(rel, &queue->tid, queue->mode);
	else if (!mt_try_lock_tuple(rel, &queue->tid, queue->mode))
		return give_up(rel, policy);
	queue->joined = true;
	return true;
}

static XLTW_Oper
wait_operation(MtPatchKind kind)
{
	if (kind == MT_PATCH_LOCK)
		return XLTW_Lock;
	return kind == MT_PATCH_UPDATE ? XLTW_Update : XLTW_Delete;
}

/* TM_Ok unless the row's life has ended in a way that rules the patch out. */
static TM_Result
judge_ending(const Survey *survey, MtPatch wanted)
{
	if (survey->ending.kind == MT_PATCH_NONE || survey->ending_state == MT_XID_RUNNING)
		return TM_Ok;
	if (survey->ending_state == MT_XID_OWN)
		return TM_SelfModified;

	/* A key-share lock does not mind an update that kept the key. */
	if (!modes_conflict(survey->ending.mode, wanted.mode))
		return TM_Ok;
	return survey->ending.kind == MT_PATCH_DELETE ? TM_Deleted : TM_Updated;
}

/*
 * mt_patch_add() for one version of a row.  On success, *next is the version
 * that an update which the patch does not mind has made, if there is one.
 */
static TM_Result
add_to_version(Relation rel, MtRowId id, const MtPatchRequest *request, bool queues,
			   MtPatch *obstacle, MtRowId *next)
{
	MtPatch wanted = request->patch;
	Queue queue = {.mode = queue_modes[wanted.mode]};
	TM_Result result;

	mt_id_to_tid(id, &queue.tid);
	for (;;)
	{
		MtLeaf leaf;
		Survey survey;

		lock_leaf(rel, id, wanted.kind, &leaf);
		survey_row(&leaf, id, wanted.mode, &survey);
		*next = survey.ending.successor;
		result = judge_ending(&survey, wanted);
		*obstacle = result == TM_Ok ? survey.own_lock : survey.ending;

		bool has_lock = survey.own_lock.kind != MT_PATCH_NONE;

		if (result != TM_Ok || (wanted.kind == MT_PATCH_LOCK && has_lock &&
								survey.own_lock.mode >= wanted.mode))
		{
			mt_leaf_release(&leaf);
			break;
		}
		if (survey.blocker.kind == MT_PATCH_NONE &&
			store_patch(&leaf, id, wanted, &survey))
		{
			if (wanted.successor != MT_NO_ROW_ID &&
				survey.bystander.kind != MT_PATCH_NONE)
				release_and_inherit(&leaf, id, wanted.successor);
			else
				mt_leaf_release(&leaf);
			break;
		}
		mt_leaf_release(&leaf);

		/* With no blocker, hundreds of sharers fill the page: one must leave. */
		*obstacle =
			survey.blocker.kind != MT_PATCH_NONE ? survey.blocker : survey.bystander;
		if (obstacle->kind == MT_PATCH_NONE)
			mt_item_damaged(rel, "patch");

		/* Those in the queue may be waiting for the lock that we have. */
		if ((queues && !has_lock && !join_queue(rel, &queue, request->wait)) ||
			!mt_patch_wait(rel, id, obstacle->stamp.xid, request->wait,
						   queues ? wait_operation(wanted.kind) : XLTW_LockUpdated))
		{
			result = TM_WouldBlock;
			break;
		}
	}
	if (queue.joined)
		UnlockTuple(rel, &queue.tid, queue.mode);
	return result;
}

TM_Result
mt_patch_add(Relation rel, MtRowId id, const MtPatchRequest *request, MtPatch *obstacle)
{
	MtRowId next;
	TM_Result result = add_to_version(rel, id, request, true, obstacle, &next);
	MtRowId successor = next;

	while (result == TM_Ok && request->lock_successors && next != MT_NO_ROW_ID)
	{
		CHECK_FOR_INTERRUPTS();
		result = add_to_version(rel, next, request, false, obstacle, &next);

		/* This transaction has itself changed a later version, and so holds it. */
		if (result == TM_SelfModified)
			return TM_Ok;
		if (result != TM_Ok)
		{
			obstacle->kind = MT_PATCH_UPDATE;
			obstacle->successor = successor;
		}
	}
	return result;
}

typedef struct EndingsVisit
{
	Relation rel;
	MtPatchVisitor visitor;
	void *arg;
} EndingsVisit;

static bool
visit_ending(void *arg, uint64 key, const void *payload, Size size)
{
	const EndingsVisit *visit = arg;
	MtPatch patch = mt_patch_of_item(visit->rel, payload, size);

	if (mt_patch_ends_row(patch))
		visit->visitor(visit->arg, key, patch);
	return true;
}

void
mt_patch_visit_endings(Relation rel, MtRowId first, MtRowId last,
					   MtPatchVisitor visitor, void *arg)
{
	mt_items_visit(rel, MT_TREE_PATCHES, first, last, visit_ending,
				   &(EndingsVisit){rel, visitor, arg});
}
