/*
 * patch.h
 *		Deletions, updates and locks of rows, wherever the rows are stored.
 *
 * A second tree holds, by row id, one patch for each transaction that locks or
 * has changed the row.  Testing for conflicts and adding a patch happen under
 * one page lock, and waiting follows heap's rules.  Nothing here reads a row, so
 * merges and folds may move it meanwhile.
 *
 * Scans do not read this tree: each deletion also goes to rows/deletions.h.
 */
#ifndef MT_PATCH_H
#define MT_PATCH_H

#include "access/tableam.h"
#include "rows/rows.h"
#include "storage/lmgr.h"

typedef enum MtPatchKind
{
	MT_PATCH_NONE,
	MT_PATCH_LOCK,
	MT_PATCH_DELETE,
	MT_PATCH_UPDATE,
	MT_PATCH_MOVE /* deleted here, and inserted in another partition */
} MtPatchKind;

typedef struct MtPatch
{
	MtPatchKind kind;
	LockTupleMode mode;
	MtStamp stamp;
	MtRowId successor; /* of an update; may be unset while that is running */
} MtPatch;

/*
 * The patch that ends the row's life, or else any lock on it, or else one of
 * kind MT_PATCH_NONE.  Its transaction may have aborted.
 */
extern MtPatch mt_patch_find(Relation rel, MtRowId id);

static inline bool
mt_patch_ends_row(MtPatch patch)
{
	return patch.kind > MT_PATCH_LOCK;
}

typedef struct MtPatchRequest
{
	MtPatch patch; /* of the current transaction */
	LockWaitPolicy wait;

	/* A key-share lock also takes the versions that running updates made. */
	bool lock_successors;
} MtPatchRequest;

/*
 * Add a patch once no other transaction's stands in its way.  The result is
 * TM_Ok, TM_WouldBlock, or TM_SelfModified, TM_Updated or TM_Deleted; in all but
 * the first case *obstacle is the patch that was met, and in the first it is the
 * lock that this transaction already had, if any.  An update's successor
 * inherits the row's key-share locks.
 */
extern TM_Result mt_patch_add(Relation rel, MtRowId id, const MtPatchRequest *request,
							  MtPatch *obstacle);

/* Complete the current transaction's update that was added with no successor. */
extern void mt_patch_set_successor(Relation rel, MtRowId id, MtRowId successor);

/* Wait for a patch's transaction to end.  False if the policy is to skip. */
extern bool mt_patch_wait(Relation rel, MtRowId id, TransactionId xid,
						  LockWaitPolicy policy, XLTW_Oper operation);

typedef void (*MtPatchVisitor)(void *arg, MtRowId id, MtPatch patch);

/* Visit, by id and with no page locked, the patches that would end rows' lives. */
extern void mt_patch_visit_endings(Relation rel, MtRowId first, MtRowId last,
								   MtPatchVisitor visitor, void *arg);

#endif
