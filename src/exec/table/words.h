/*
 * words.h
 *		Number the distinct tuples of integers.
 *
 * Each integer takes only the bits that its range needs, so most tuples pack
 * into one word, and many into so few bits that an array can stand in for the
 * hash table.  The packing widens as new values arrive.
 */
#ifndef MT_WORDS_H
#define MT_WORDS_H

#include "exec/table/store.h"

typedef struct MtWordTable MtWordTable;

/* It lives in the current memory context.  An array stays under max_array bytes. */
extern MtWordTable *mt_words_create(int nfields, Size max_array);
extern void mt_words_reset(MtWordTable *table);
extern int mt_words_count(const MtWordTable *table);
extern Size mt_words_used(const MtWordTable *table);

/*
 * Each row's number.  New tuples get the next ones in turn; NULL is a value.
 * Blindly, every row counts as new; so must all others until the next reset.
 */
extern uint32 *mt_words_add(MtWordTable *table, MtArena *arena,
							const MtVector *const *fields, int nrows, bool blindly);

/* About this many lookups, and entries, are to come before the next reset. */
extern void mt_words_anticipate(MtWordTable *table, double nrows, double ntuples);

/* Call between adding and finding, with about how many rows are to be found. */
extern void mt_words_expect(MtWordTable *table, double nrows);

/* Each row's number, or MT_NONE if it is unknown or has a NULL. */
extern uint32 *mt_words_find(MtWordTable *table, MtArena *arena,
							 const MtVector *const *fields, int nrows);

/* One field of the tuples with consecutive numbers, as a flat vector. */
extern MtVector *mt_words_field(const MtWordTable *table, MtArena *arena, int field,
								int first, int count);

/* The least and greatest value that a field may have; false if it has none. */
extern bool mt_words_range(const MtWordTable *table, int field, int64 *min, int64 *max);

#endif
