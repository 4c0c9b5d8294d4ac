/*
 * band.h
 *		Narrow a join that has no keys to the build rows within a probe row's bounds.
 *
 * For "event BETWEEN start AND end" the build rows are sorted by start, each noting
 * the latest end so far.  Two binary searches then give a stretch that has all of a
 * probe row's matches.  The join's quals still test every pair in it.
 */
#ifndef MT_BAND_H
#define MT_BAND_H

#include "nodes/pg_list.h"

#include "exec/join/build.h"

typedef struct MtBand MtBand;

/* It lives in the current memory context.  The keys are as in MT_JOIN_BY_RANGE. */
extern MtBand *mt_band_create(const List *probe_keys, const List *build_keys,
							  const MtType *probe_types, const MtType *build_types);
extern void mt_band_prepare(MtBand *band, const MtRowStore *build);
extern MtCandidates mt_band_search(const MtBand *band, MtBatch *probe);

#endif
