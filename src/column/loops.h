/*
 * loops.h
 *		Loops over arrays of words that vectors and codecs share.
 */
#ifndef MT_LOOPS_H
#define MT_LOOPS_H

#include "column/arena.h"

extern void mt_fill_words(int64 *words, int64 word, int n);

/* Copy words, with another in place of those whose mark is 1. */
extern void mt_replace_words(int64 *out, const int64 *words, const uint8 *marks,
							 int64 word, int n);

/* Of the words that are not null, or 0 if all are.  nulls may be NULL. */
extern void mt_find_bounds(const int64 *words, const bool *nulls, int n, int64 *min,
						   int64 *max);

/* Flags for the words that equal null_word, or NULL if none does. */
extern const bool *mt_find_nulls(MtArena *arena, const int64 *words, int64 null_word,
								 int n);

#endif
