/*
 * idset.h
 *		A set of row ids: a bit for each id, in the stretches that have any.
 */
#ifndef MT_IDSET_H
#define MT_IDSET_H

#include "rows/id.h"

typedef struct MtIdSet MtIdSet;

/* The set has a memory context of its own below the current one. */
extern MtIdSet *mt_idset_create(void);
extern void mt_idset_destroy(MtIdSet *set);

extern void mt_idset_add(MtIdSet *set, MtRowId id);
extern void mt_idset_add_range(MtIdSet *set, MtRowId first, MtRowId last);
extern void mt_idset_remove(MtIdSet *set, MtRowId id);
extern bool mt_idset_has(MtIdSet *set, MtRowId id);
extern uint64 mt_idset_count(const MtIdSet *set);

#endif
