/*
 * lists.h
 *		An accumulator that keeps a list of words for each group.
 *
 * The owner says what the words mean.  Many short lists are set aside with their
 * table, like any state.  That cannot make one group smaller, so a long list moves
 * its words to a file, a chunk at a time.  Its state then only names the chunks,
 * which any process of the team can read.
 */
#ifndef MT_LISTS_H
#define MT_LISTS_H

#include "exec/aggregate/accumulator.h"
#include "exec/table/team.h"

/* The memory and the file that all lists of an operator share. */
typedef struct MtListPool
{
	MtUsage *usage;
	MemoryContext memory; /* NULL if the operator has no lists */
	const MtTeam *team;
	int stream;
	List *streams; /* by member; NULL until needed */
	uint64 stream_end;
	int64 *buffer;
	int buffer_capacity;
} MtListPool;

/* Forget all chunks.  The team may be NULL; if not, use the given stream. */
extern void mt_list_pool_restart(MtListPool *pool, const MtTeam *team, int stream);

typedef struct MtList
{
	int64 *words; /* the word before them has room for a bytea's header */
	int count;
	int capacity;
	struct MtChunks *chunks; /* NULL if all its words are in memory */
} MtList;

typedef struct MtLists MtLists;

/* Take in some words from another list of the same group. */
typedef void (*MtListMerge)(MtLists *self, MtList *list, const char *words, int count);

struct MtLists
{
	MtAccumulator accumulator;
	MtAccumulatorMethods methods;
	MtListMerge merge;

	/* Optional: take words out of a long list that is full. */
	void (*shorten)(MtLists *self, MtList *list);

	MtListPool *pool;
	MemoryContext memory;
	MtList *lists;
};

/* For a struct of the given size that starts with MtLists. */
extern void *mt_lists_create(Size size, MtListPool *pool, MtAccumulatorAdd add,
							 MtListMerge merge);

/* The most words that should be copied out of lists at once. */
extern int mt_list_max_words(void);

/* Make room for more words, where there is too little. */
extern void mt_list_make_room(MtLists *self, MtList *list, Size more);

/* The same, keeping all its words in memory. */
extern void mt_list_enlarge(MtLists *self, MtList *list, Size more);

/* The usual MtListMerge.  Words that come together stay in one piece. */
extern void mt_list_append(MtLists *self, MtList *list, const char *words, int count);

/* In words, wherever they are. */
extern int64 mt_list_length(const MtList *list);

/*
 * The words of a list's pieces, counted from 0; NULL after the last.  Those of a
 * list with chunks last until the next piece of any list is read.
 */
extern const int64 *mt_list_piece(const MtLists *self, const MtList *list, int piece,
								  int *count);

#endif
