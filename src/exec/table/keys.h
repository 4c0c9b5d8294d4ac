/*
 * keys.h
 *		Number the distinct keys of a GROUP BY or of a join's build side.
 *
 * A key column that is not a word is first interned, once for each entry of its
 * vector.  What remains is a tuple of integers, for words.h.
 */
#ifndef MT_KEYS_H
#define MT_KEYS_H

#include "exec/table/store.h"
#include "exec/table/equality.h"

typedef struct MtKeyTable MtKeyTable;

/* It lives in the current memory context, and keeps the array. */
extern MtKeyTable *mt_keys_create(int nkeys, MtEquality *equalities);
extern void mt_keys_reset(MtKeyTable *table);
extern int mt_keys_count(const MtKeyTable *table);
extern Size mt_keys_used(const MtKeyTable *table);

/* The numbers of a batch's rows: of each row, or of each run of rows. */
typedef struct MtNumbering
{
	MtArena *arena;
	int nrows;
	int nruns; /* 0 if groups is by row */
	const uint32 *groups;
	const int *run_starts; /* and the last run's end */
	uint32 first_new;	   /* the numbers from here on were made for these rows */
} MtNumbering;

extern const uint32 *mt_numbering_by_row(const MtNumbering *numbering);

/* By row, unless the runs are long enough to have a loop each. */
extern MtNumbering mt_without_short_runs(const MtNumbering *numbering);

/* New keys get the next numbers, and NULL is a value. */
extern MtNumbering mt_keys_add(MtKeyTable *table, MtArena *arena,
							   const MtVector *const *keys, int nrows);

/*
 * Until the next reset, save the time of looking keys up: one may then get a new
 * number in each run of rows that has it.  The table must be empty.
 */
extern void mt_keys_add_blindly(MtKeyTable *table);

/* How many keys have been looked up since the last reset. */
extern double mt_keys_lookups(const MtKeyTable *table);

/* About this many lookups, and entries, are to come before the next reset. */
extern void mt_keys_anticipate(MtKeyTable *table, double nrows, double nkeys);

/* Call between adding and finding, with about how many rows are to be found. */
extern void mt_keys_expect(MtKeyTable *table, double nrows);

/* Each row's number, or MT_NONE if its key is unknown or has a NULL. */
extern const uint32 *mt_keys_find(MtKeyTable *table, MtArena *arena,
								  const MtVector *const *keys, int nrows);

/* One column of the keys with consecutive numbers, as they first came. */
extern const MtVector *mt_keys_column(const MtKeyTable *table, MtArena *arena, int key,
									  int first, int count);

/* For a column of MT_EQUAL_WORDS: bounds on its values; false if it has none. */
extern bool mt_keys_range(const MtKeyTable *table, int key, int64 *min, int64 *max);

#endif
