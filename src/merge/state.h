/*
 * state.h
 *		Whether a partition is being merged and, if not, why not.
 */
#ifndef MT_STATE_H
#define MT_STATE_H

#include "merge/plan.h"

typedef struct MtMergeState
{
	const char *state;	/* merging, nothing_to_merge or cannot_select */
	const char *cause;	/* one word, for programs */
	const char *reason; /* for people */
	TimestampTz
		next_merge_at; /* without further inserts; MT_NEVER if none is planned */
} MtMergeState;

/* One for each of the partitions of a census that includes row-form parts. */
extern MtMergeState *mt_merge_states(Relation rel, const MtCensus *census);

#endif
