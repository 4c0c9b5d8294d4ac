/*
 * lengths.h
 *		Measure strings, in bytes or in the characters of UTF-8.
 */
#ifndef MT_LENGTHS_H
#define MT_LENGTHS_H

#include "column/vector.h"

typedef enum MtLengthUnit
{
	MT_IN_BYTES,
	MT_IN_CHARACTERS /* the bytes that are not continuations in UTF-8 */
} MtLengthUnit;

/* How many of a word's eight bytes continue a character. */
static inline int
mt_continuation_bytes(uint64 word)
{
	uint64 ones = UINT64CONST(0x0101010101010101);

	return (int) (((word >> 7) & ~(word >> 6) & ones) * ones >> 56);
}

static pg_attribute_always_inline int
mt_count_characters(const char *bytes, int size)
{
	int count = size;
	int i = 0;
	uint64 word;

	for (; i + 8 <= size; i += 8)
	{
		memcpy(&word, bytes + i, sizeof(word));
		count -= mt_continuation_bytes(word);
	}
	if (i > 0)
	{
		memcpy(&word, bytes + size - 8, sizeof(word));
		return count - mt_continuation_bytes(word >> 8 >> (56 - 8 * (size - i)));
	}
	for (; i < size; i++)
		count -= (bytes[i] & 0xC0) == 0x80;
	return count;
}

/* The lengths of a vector of varlenas, in its shape.  A null entry's is 0. */
extern MtVector *mt_vector_lengths(MtArena *arena, const MtVector *strings,
								   MtLengthUnit unit);

#endif
