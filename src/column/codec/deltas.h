/*
 * deltas.h
 *		The arithmetic of streams that store differences.  Private to the codecs.
 *
 * Sums wrap at 64 bits.  Outputs must be followed by an arena's slack.
 */
#ifndef MT_DELTAS_H
#define MT_DELTAS_H

#include "column/codec/bitpack.h"

/* Runs that start at their heads, and in which each word is step more than the last. */
extern void mt_expand_slopes(int64 *words, const int64 *heads, const MtRow *lengths,
							 int nruns, uint64 step);

/* Replace each of n words with first plus the words before it. */
extern void mt_deltas_add_up(int64 *words, uint64 first, int n);

/* The sum of the first n packed values. */
extern uint64 mt_deltas_sum(MtArena *arena, MtFrame frame, const char *packed, int n);

#endif
