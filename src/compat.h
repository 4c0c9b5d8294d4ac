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

/* Goes before a function's declaration. */
#ifndef pg_noreturn
#define pg_noreturn __attribute__((noreturn))
#endif

/* Catalogs and DDL */

/* Table access method */

/* Background workers */

/* Planner and executor */

#endif
