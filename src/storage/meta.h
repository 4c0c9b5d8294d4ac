/*
 * meta.h
 *		A table's counters, kept in the first page of its main fork.
 *
 * Changes are WAL-logged and visible at once; no rollback undoes them.  An
 * empty main fork is an empty table whose counters are all zero.  These
 * functions may be called with a leaf locked.
 */
#ifndef MT_META_H
#define MT_META_H

#include "access/transam.h"
#include "utils/rel.h"

/* The numbers are stored.  Add new counters at the end. */
typedef enum MtCounter
{
	MT_COUNTER_INCARNATION = 0, /* random; differs after the fork was emptied */
	MT_COUNTER_MANIFEST_CHANGES = 1,
	MT_COUNTER_MANIFEST_ENTRIES = 2, /* the last entry id given out */
	MT_COUNTER_VACUUMED_IDS = 3,	 /* row ids that VACUUM has taken out of indexes */
	MT_COUNTER_MERGES_STOPPED = 8,
} MtCounter;

#define MT_MAX_COUNTERS 32
#define MT_COUNTER_BIT(counter) ((uint32) 1 << (counter))

typedef struct MtCounters
{
	uint64 value[MT_MAX_COUNTERS];
} MtCounters;

/* Read all counters at one instant, or just one. */
extern void mt_meta_read(Relation rel, MtCounters *counters);
extern uint64 mt_meta_get(Relation rel, MtCounter counter);

/* Each returns the old value, and logs nothing if the value stays. */
extern uint64 mt_meta_add(Relation rel, MtCounter counter, int64 delta);
extern uint64 mt_meta_set(Relation rel, MtCounter counter, uint64 value);

#endif
