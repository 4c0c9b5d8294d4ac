/*
 * lists.h
 *		An accumulator that keeps a list of words for each group.
 *
 * Its state is those words as a bytea.  The owner says what they mean.
 */
#ifndef MT_LISTS_H
#define MT_LISTS_H

#include "exec/aggregate/accumulator.h"

typedef struct MtList
{
	int64 *words; /* the word before them has room for a bytea's header */
	int count;
	int capacity;
} MtList;

typedef struct MtLists MtLists;

/* Take in some words from another list of the same group. */
typedef void (*MtListMerge)(MtLists *self, MtList *list, const char *words, int count);

struct MtLists
{
	MtAccumulator accumulator;
	MtAccumulatorMethods methods;
	MtListMerge merge;
	MemoryContext memory;
	MtList *lists;
};

/* For a struct of the given size that starts with MtLists. */
extern void *mt_lists_create(Size size, MtAccumulatorAdd add, MtListMerge merge);

/* Make room for more words, where there is too little. */
extern void mt_list_enlarge(MtLists *self, MtList *list, Size more);

/* The usual MtListMerge. */
extern void mt_list_append(MtLists *self, MtList *list, const char *words, int count);

#endif
