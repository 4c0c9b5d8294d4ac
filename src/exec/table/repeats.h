/*
 * repeats.h
 *		Find what need be looked up only once: runs of rows, and used entries.
 */
#ifndef MT_REPEATS_H
#define MT_REPEATS_H

#include "column/vector.h"

/* Runs of rows that have the same entries, or words, in every vector. */
typedef struct MtRepeats
{
	int nruns; /* 0 if on average they are shorter than was asked for */
	const MtRow *first_rows;

} MtRepeats;

extern MtRepeats mt_find_repeats(MtArena *arena, int nvectors,
								 const MtVector *const *vectors, int nrows,
								 int least_length);

/* The same rows over only the entries that some row has. */
extern const MtVector *mt_without_unused_entries(MtArena *arena, const MtVector *vector,
												 int nrows);

#endif
