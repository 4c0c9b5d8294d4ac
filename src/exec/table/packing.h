/*
 * packing.h
 *		Pack tuples of integers into as few bits as their ranges allow.
 */
#ifndef MT_PACKING_H
#define MT_PACKING_H

#include "column/vector.h"

/* A tuple of more bits than this is never an index into an array. */
#define MT_MAX_ARRAY_BITS 25

typedef struct MtPackedField
{
	int64 min; /* of the values seen; above max if there were none */
	int64 max;
	bool nullable;
	int widenings;
	int usual_bits; /* as many as the last set of values took */

	/* The value less base is at this place, and NULL is a bit of its own. */
	int64 base;
	int bits;
	int word;
	int shift;
	int null_word;
	int null_shift;
} MtPackedField;

typedef struct MtPacking
{
	int nfields;
	int nwords;
	int bits; /* in the last word */
	MtPackedField *fields;
} MtPacking;

/* It lives in the current memory context. */
extern void mt_packing_init(MtPacking *packing, int nfields);
extern void mt_packing_forget(MtPacking *packing);

/* Whether bounded vectors can be packed. */
extern bool mt_packing_covers(const MtPacking *packing, const MtVector *const *vectors);

/* Record their ranges, and move the fields where they are not covered. */
extern void mt_packing_include(MtPacking *packing, const MtVector *const *vectors);

/* Word w of row i goes to words[w * stride + i].  Values not covered give garbage. */
extern void mt_packing_pack(const MtPacking *packing, MtArena *arena,
							const MtVector *const *vectors, int nrows, uint64 *words,
							Size stride);

/* Flag the rows that have a NULL or a value not seen; NULL if none can. */
extern uint8 *mt_packing_strangers(const MtPacking *packing, MtArena *arena,
								   const MtVector *const *vectors, int nrows);

extern MtVector *mt_packing_unpack(const MtPacking *packing, MtArena *arena, int field,
								   const uint64 *words, Size stride, int nrows);

#endif
