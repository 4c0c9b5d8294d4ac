/*
 * interner.h
 *		Number the distinct values of a key that is not a word.
 */
#ifndef MT_INTERNER_H
#define MT_INTERNER_H

#include "exec/table/store.h"
#include "exec/table/equality.h"

typedef struct MtInterner
{
	MtEquality *equality;
	MtStore values; /* by number: the first met of each */
	uint32 null_number;
	struct MtInternerSlot *slots;
	int bits; /* of the number of slots */
} MtInterner;

/* It lives in the current memory context. */
extern void mt_interner_init(MtInterner *interner, MtEquality *equality);
extern void mt_interner_reset(MtInterner *interner);
extern Size mt_interner_used(const MtInterner *interner);

/*
 * The number of each entry of a vector.  With add, new values and
 * NULL get the next numbers in turn; without, they get MT_NONE.
 */
extern uint32 *mt_intern(MtInterner *interner, MtArena *arena, const MtVector *vector,
						 bool add);

#endif
