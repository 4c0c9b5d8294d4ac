/*
 * wal.h
 *		The extension's WAL resource manager.
 */
#ifndef MT_WAL_H
#define MT_WAL_H

#include "access/xlog_internal.h"
#include "utils/rel.h"

#define MT_RMGR_ID 177

/* Record types.  The numbers are stored. */
#define MT_WAL_EDIT 0x00	   /* changes to pages of a main fork */
#define MT_WAL_CONFLICT 0x10   /* old snapshots on standbys must end */
#define MT_WAL_DROP_FILES 0x20 /* part files were unlinked */
#define MT_WAL_CHANGE 0x30	   /* a changed row, for logical decoding only */
#define MT_WAL_LABEL 0x40	   /* the first page of a part file */

typedef void (*MtWalDecoder)(struct LogicalDecodingContext *context,
							 struct XLogRecordBuffer *record);

extern void mt_wal_init(MtWalDecoder decode);

/*
 * Call before removing or freezing anything that a snapshot which does not see
 * xid as committed would still need.  Standbys end such queries first.
 */
extern void mt_wal_log_conflict(Relation rel, TransactionId xid);

#endif
