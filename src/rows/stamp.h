/*
 * stamp.h
 *		Who wrote something, and who sees it.
 */
#ifndef MT_STAMP_H
#define MT_STAMP_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

/* One command of one transaction.  The xid is frozen or invalid once vacuumed. */
typedef struct MtStamp
{
	TransactionId xid;
	CommandId cid;
} MtStamp;

typedef enum MtXidState
{
	MT_XID_OWN,
	MT_XID_RUNNING,
	MT_XID_COMMITTED,
	MT_XID_ABORTED
} MtXidState;

/* Whether an MVCC snapshot sees what the command did. */
extern bool mt_stamp_visible(MtStamp stamp, Snapshot snapshot);

/* Whether the command is still to come, or to end, as an MVCC snapshot has it. */
extern bool mt_stamp_unfinished(MtStamp stamp, Snapshot snapshot);

/* What has become of a transaction by now. */
extern MtXidState mt_xid_state(TransactionId xid);

/* Whether every snapshot, present or future, sees the transaction as committed. */
extern bool mt_xid_seen_by_all(Relation rel, TransactionId xid);

/* The 64-bit form of a normal xid. */
extern uint64 mt_xid_widen(TransactionId xid);

/* Tell a serializable reader that its snapshot misses a write by xid. */
extern void mt_note_unseen_write(Relation rel, TransactionId xid, Snapshot snapshot);

#endif
