/*
 * ranks.h
 *		Keep all the values of each group, and find those of given ranks.
 *
 * Values are kept as words that order as they do.  Where a long list repeats
 * them, they move to a second list, of values and their counts.
 */
#ifndef MT_RANKS_H
#define MT_RANKS_H

#include "exec/aggregate/lists.h"

/* The counts are filled by the values, and take no input of their own. */
extern MtAccumulator *mt_value_counts_create(MtListPool *pool);
extern MtAccumulator *mt_value_list_create(MtListPool *pool, MtAccumulator *counts);

/* How many values a group has. */
extern int64 mt_value_list_count(const MtAccumulator *values, int group);

typedef struct MtRank
{
	int64 rank; /* how many values come before it */
	int64 word; /* the answer; a float's is flipped as by mt_flip_negative() */
} MtRank;

/* The ranks must not descend. */
extern void mt_select_ranks(const MtAccumulator *values, int group, MtRank *ranks,
							int nranks);

#endif
