/*
 * callbacks.h
 *		The table access method, as thin adapters over the table stage.
 *
 * Each file sets the callbacks for its subject.
 */
#ifndef MT_CALLBACKS_H
#define MT_CALLBACKS_H

#include "access/tableam.h"

extern const TableAmRoutine *mt_am_routine(void);

/* Install the hooks that the callbacks rely on. */
extern void mt_am_init(void);

/* Private to this stage. */
extern void mt_scan_set_callbacks(TableAmRoutine *routine);
extern void mt_lookup_set_callbacks(TableAmRoutine *routine);
extern void mt_modify_set_callbacks(TableAmRoutine *routine);
extern void mt_build_set_callbacks(TableAmRoutine *routine);
extern void mt_vacuum_set_callbacks(TableAmRoutine *routine);

/* Bitmap and TID scans begin, restart and end in lookup.c. */
#define MT_LOOKUP_SCAN (SO_TYPE_BITMAPSCAN | SO_TYPE_TIDSCAN)

extern TableScanDesc mt_lookup_begin(void);
extern void mt_lookup_rescan(TableScanDesc scan);

/* True for exactly one of the processes that share a scan. */
extern bool mt_scan_claim_remainder(TableScanDesc scan);

#endif
