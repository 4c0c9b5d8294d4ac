/*
 * compat.h
 *		Everything that differs between PostgreSQL 15, 16, 17 and 18.
 *
 * The rest of the code is written against the newest names and tests no
 * version number.  Every source file includes this header first.
 */
#ifndef MT_COMPAT_H
#define MT_COMPAT_H

#include "postgres.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

StaticAssertDecl(sizeof(Datum) == 8, "mergetree needs a 64-bit platform");

/* Storage */

#if PG_VERSION_NUM >= 160000
#include "storage/relfilelocator.h"
#else
#include "storage/relfilenode.h"
#define RelFileLocator RelFileNode
#define RelFileNumber Oid
#define RelFileLocatorEquals RelFileNodeEquals
#define rd_locator rd_node
#define spcOid spcNode
#define dbOid dbNode
#define relNumber relNode
#define GetNewRelFileNumber GetNewRelFileNode
#define PGIOAlignedBlock PGAlignedBlock
#define palloc_aligned(size, alignment, flags) palloc(size)
#endif

#if PG_VERSION_NUM >= 170000
#include "storage/procnumber.h"
#else
#include "storage/backendid.h"
#define INVALID_PROC_NUMBER InvalidBackendId
#endif

#if PG_VERSION_NUM >= 170000
#define mt_vxid_of(proc)                                                               \
	((VirtualTransactionId){(proc)->vxid.procNumber, (proc)->vxid.lxid})
#else
#define mt_vxid_of(proc) ((VirtualTransactionId){(proc)->backendId, (proc)->lxid})
#define smgrdestroy(smgr) smgrclose(smgr)
#endif

#if PG_VERSION_NUM >= 160000
#define mt_resolve_snapshot_conflict(xid, locator)                                     \
	ResolveRecoveryConflictWithSnapshot(xid, false, locator)
#else
#define mt_resolve_snapshot_conflict(xid, locator)                                     \
	ResolveRecoveryConflictWithSnapshot(xid, locator)
#define RelidByRelfilenumber RelidByRelfilenode
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#endif

/* The path of a main fork's first segment, palloc'd. */
#if PG_VERSION_NUM >= 180000
#define mt_relation_path(locator) pstrdup(relpathperm(locator, MAIN_FORKNUM).str)
#else
#define mt_relation_path(locator) relpathperm(locator, MAIN_FORKNUM)
#endif

/* Goes before a function's declaration. */
#ifndef pg_noreturn
#define pg_noreturn __attribute__((noreturn))
#endif

/* Catalogs and DDL */

/* Table access method */

#if PG_VERSION_NUM >= 180000
#define mt_try_xact_wait(xid) ConditionalXactLockTableWait(xid, false)
#define mt_try_lock_tuple(rel, tid, mode) ConditionalLockTuple(rel, tid, mode, false)
#else
#define mt_try_xact_wait(xid) ConditionalXactLockTableWait(xid)
#define mt_try_lock_tuple(rel, tid, mode) ConditionalLockTuple(rel, tid, mode)
#endif

/* Background workers */

/* Planner and executor */

#endif
