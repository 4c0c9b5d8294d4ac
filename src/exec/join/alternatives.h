/*
 * alternatives.h
 *		Find the pairs of a join on "a = x OR b = y".
 *
 * The build rows are indexed by each key, and a probe batch is matched by one key
 * after another.  A pair belongs to the first key that is equal in it.  The join's
 * quals still test every pair.
 */
#ifndef MT_ALTERNATIVES_H
#define MT_ALTERNATIVES_H

#include "exec/join/build.h"

typedef struct MtAlternatives MtAlternatives;

/* It lives in the current memory context.  Any of the formats' keys is enough. */
extern MtAlternatives *mt_alternatives_create(const MtRowFormat *probe,
											  const MtRowFormat *build);
extern void mt_alternatives_prepare(MtAlternatives *alternatives,
									const MtRowStore *build);

/*
 * A batch's candidates by the first key, and then by each other; false after the
 * last.
 */
extern MtCandidates mt_alternatives_first(MtAlternatives *alternatives, MtBatch *probe);
extern bool mt_alternatives_next(MtAlternatives *alternatives, MtBatch *probe,
								 MtCandidates *candidates);

/* Remove the pairs that an earlier key gave, and return how many are left. */
extern int mt_alternatives_drop_repeats(const MtAlternatives *alternatives,
										MtRow *probe_rows, uint32 *build_rows,
										int count);

#endif
