/*
 * compare.h
 *		What the variant of a comparison's kernel says.
 */
#ifndef MT_EXPR_COMPARE_H
#define MT_EXPR_COMPARE_H

#include "utils/uuid.h"

#include "exec/expr/bytes.h"
#include "exec/expr/kernel.h"
#include "schema/builtins.h"

/* The low bits are the outcomes that make the comparison true. */
#define MT_UNEQUAL (MT_LESS | MT_GREATER)
#define MT_OUTCOMES 7

/* The rest say how values are compared. */
typedef enum MtComparand
{
	MT_AS_OTHER = 0,
	MT_AS_WORD = 8,
	MT_AS_DECIMAL = 16,
	MT_AS_TEXT = 24,
	MT_AS_PADDED_TEXT = 32,
	MT_AS_BYTEA = 40,
	MT_AS_UUID = 48
} MtComparand;

/* How a function compares if it has these outcomes; else MT_AS_OTHER. */
extern MtComparand mt_comparand_of(Oid function, Oid collation, int outcomes);

/* Under this collation, only equal bytes are equal. */
extern bool mt_collation_is_deterministic(Oid collation);

static inline MtBytes
mt_compared_bytes(MtComparand comparand, Datum value)
{
	if (comparand == MT_AS_UUID)
		return (MtBytes){DatumGetPointer(value), UUID_LEN};
	if (comparand == MT_AS_PADDED_TEXT)
		return mt_bytes_unpadded(mt_varlena_bytes(value));
	return mt_varlena_bytes(value);
}

/* The entries with low <= word <= high, by the bounds alone where they tell. */
extern const uint64 *mt_words_between(MtArena *arena, const MtVector *vector,
									  int128 low, int128 high);

#endif
