/*
 * finder.h
 *		Visit the places of four chosen bytes in a text, many bytes at a time.
 */
#ifndef MT_COPY_FINDER_H
#define MT_COPY_FINDER_H

#include "port/pg_bitutils.h"

#define MT_FINDER_STRIDE 64

/* Set the first three fields, and zero the others. */
typedef struct MtFinder
{
	const char *text;
	Size size;
	char wanted[4];
	Size next;	  /* the first byte not looked at */
	uint64 found; /* bit i is for byte next - MT_FINDER_STRIDE + i */
} MtFinder;

/* Bit i says whether byte i is one of the four, for at most one stride. */
extern uint64 mt_finder_match(const char *text, Size size, const char *wanted);

static inline bool
mt_find_next(MtFinder *finder, Size *place)
{
	for (; finder->found == 0; finder->next += MT_FINDER_STRIDE)
	{
		if (finder->next >= finder->size)
			return false;
		finder->found = mt_finder_match(finder->text + finder->next,
										finder->size - finder->next, finder->wanted);
	}
	*place = finder->next - MT_FINDER_STRIDE + pg_rightmost_one_pos64(finder->found);
	finder->found &= finder->found - 1;
	return true;
}

#endif
