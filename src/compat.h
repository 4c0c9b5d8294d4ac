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

/* Catalogs and DDL */

/* Table access method */

/* Background workers */

/* Planner and executor */

#endif
