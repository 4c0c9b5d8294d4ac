/*
 * stamp.c
 *		Who wrote something, and who sees it.
 */
#include "compat.h"

#include "access/subtrans.h"
#include "access/transam.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "rows/stamp.h"

bool
mt_stamp_unfinished(MtStamp stamp, Snapshot snapshot)
{
	if (!TransactionIdIsNormal(stamp.xid))
		return false;
	if (TransactionIdIsCurrentTransactionId(stamp.xid))
		return stamp.cid >= snapshot->curcid;
	return XidInMVCCSnapshot(stamp.xid, snapshot);
}

bool
mt_stamp_visible(MtStamp stamp, Snapshot snapshot)
{
	if (!TransactionIdIsNormal(stamp.xid))
		return stamp.xid == FrozenTransactionId;
	if (TransactionIdIsCurrentTransactionId(stamp.xid))
		return stamp.cid < snapshot->curcid;
	return !XidInMVCCSnapshot(stamp.xid, snapshot) && TransactionIdDidCommit(stamp.xid);
}

MtXidState
mt_xid_state(TransactionId xid)
{
	if (!TransactionIdIsNormal(xid))
		return xid == FrozenTransactionId ? MT_XID_COMMITTED : MT_XID_ABORTED;
	if (TransactionIdIsCurrentTransactionId(xid))
		return MT_XID_OWN;

	/* The commit log says "committed" a moment before snapshots do. */
	if (TransactionIdIsInProgress(xid))
		return MT_XID_RUNNING;
	return TransactionIdDidCommit(xid) ? MT_XID_COMMITTED : MT_XID_ABORTED;
}

bool
mt_xid_seen_by_all(Relation rel, TransactionId xid)
{
	if (!TransactionIdIsNormal(xid))
		return xid == FrozenTransactionId;
	return GlobalVisCheckRemovableXid(rel, xid) && TransactionIdDidCommit(xid);
}

uint64
mt_xid_widen(TransactionId xid)
{
	FullTransactionId near = GetCurrentFullTransactionIdIfAny();

	if (!FullTransactionIdIsValid(near))
		near = ReadNextFullTransactionId();
	return U64FromFullTransactionId(near) +
		   (int32) (xid - XidFromFullTransactionId(near));
}

void
mt_note_unseen_write(Relation rel, TransactionId xid, Snapshot snapshot)
{
	if (!CheckForSerializableConflictOutNeeded(rel, snapshot))
		return;

	MtXidState state = mt_xid_state(xid);

	if (state == MT_XID_OWN || state == MT_XID_ABORTED ||
		TransactionIdPrecedes(xid, TransactionXmin))
		return;
	xid = SubTransGetTopmostTransaction(xid);
	if (!TransactionIdPrecedes(xid, TransactionXmin))
		CheckForSerializableConflictOut(rel, xid, snapshot);
}
