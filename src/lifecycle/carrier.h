/*
 * carrier.h
 *		Relations that carry part files through pg_upgrade.
 *
 * A carrier is an unpopulated materialized view whose storage is one part file.  Its
 * access method never touches that storage, and exists only while there are carriers.
 */
#ifndef MT_CARRIER_H
#define MT_CARRIER_H

#include "access/tableam.h"

extern const TableAmRoutine *mt_carrier_routine(void);

/* The part files (RelFileLocator *) of this database that have no carrier. */
extern List *mt_carrier_wanted(void);

extern void mt_carrier_create(RelFileLocator file);

/* The file stays. */
extern void mt_carrier_drop(Oid carrier);

#endif
