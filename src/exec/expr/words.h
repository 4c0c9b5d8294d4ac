/*
 * words.h
 *		Arithmetic on int64 entries, for integers, decimals, dates and times.
 *
 * Bounds decide ahead of a loop that nothing in it can overflow, and every
 * result has bounds again.  Results are flat, and keep the nulls of their input.
 */
#ifndef MT_EXPR_WORDS_H
#define MT_EXPR_WORDS_H

#include "exec/expr/kernel.h"

typedef enum MtOperator
{
	MT_ADD,
	MT_SUBTRACT,
	MT_MULTIPLY,
	MT_DIVIDE,
	MT_MODULO
} MtOperator;

/* The entries of a kernel's table for the four operators on these types. */
#define MT_ARITHMETIC(types, kernel)                                                   \
	{F_##types##PL, kernel, .variant = MT_ADD},                                        \
		{F_##types##MI, kernel, .variant = MT_SUBTRACT},                               \
		{F_##types##MUL, kernel, .variant = MT_MULTIPLY},                              \
	{                                                                                  \
		F_##types##DIV, kernel, .variant = MT_DIVIDE                                   \
	}

static inline int64
mt_floor_divide(int64 value, int64 divisor)
{
	return value / divisor - (value % divisor < 0);
}

static inline int64
mt_integer_max(const MtType *type)
{
	return PG_INT64_MAX >> (64 - type->length * BITS_PER_BYTE);
}

extern MtVector *mt_words_make(MtArena *arena, const int64 *words, const bool *nulls,
							   int n, int64 min, int64 max);

/* The vector with bounds if its entries lie in this range, else NULL. */
extern const MtVector *mt_words_within(MtArena *arena, const MtVector *vector,
									   int64 low, int64 high);

/* The vector, which may be NULL, if it fits the call's integer type; else NULL. */
extern const MtVector *mt_words_as_integers(const MtCall *call, const MtVector *vector);

/* a and b are lined up as the call's arguments.  NULL if a result is out of range. */
extern MtVector *mt_words_combine(const MtCall *call, MtOperator op, const MtVector *a,
								  const MtVector *b, int64 low, int64 high);

/* word * factor + addend, or NULL if that overflows. */
extern MtVector *mt_words_affine(MtArena *arena, const MtVector *vector, int64 factor,
								 int64 addend);

/* Division that rounds down, and what it leaves.  The divisor is positive. */
extern MtVector *mt_words_quotient(MtArena *arena, const MtVector *vector,
								   int64 divisor);
extern MtVector *mt_words_remainder(MtArena *arena, const MtVector *vector,
									int64 divisor);

/* NULL if a word is the lowest int64. */
extern MtVector *mt_words_absolute(MtArena *arena, const MtVector *vector);

/* The nearest double to each word, divided by divisor. */
extern MtVector *mt_words_to_floats(MtArena *arena, const MtVector *vector,
									double divisor);

/* A flat vector whose words span no more than limit as a dictionary; else as it is. */
extern const MtVector *mt_words_as_range(MtArena *arena, const MtVector *vector,
										 int limit);

/* Each word less the vector's lower bound; 0 for a null.  The range must fit. */
extern MtRow *mt_words_to_codes(MtArena *arena, const MtVector *vector);

#endif
