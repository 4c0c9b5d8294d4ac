/*
 * hash.h
 *		A 64-bit hash of bytes.  Bloom filters store it, so it must never change.
 */
#ifndef MT_CODEC_HASH_H
#define MT_CODEC_HASH_H

#include "column/codec/stream.h"

#define MT_HASH_A UINT64CONST(0x9E3779B97F4A7C15)
#define MT_HASH_B UINT64CONST(0xD6E8FEB86659FD93)

static inline uint64
mt_fold_product(uint64 a, uint64 b)
{
	uint128 product = (uint128) a * b;

	return (uint64) product ^ (uint64) (product >> 64);
}

static inline uint64
mt_stable_hash_word(uint64 word)
{
	return mt_fold_product(mt_fold_product(word ^ MT_HASH_B, MT_HASH_A), MT_HASH_B);
}

/* Reads nothing outside the bytes. */
static inline uint64
mt_stable_hash_bytes(const char *bytes, Size size)
{
	uint64 state = size * MT_HASH_A;
	uint64 a = 0;
	uint64 b = 0;

	if (size >= 8)
	{
		for (Size i = 0; i + 16 < size; i += 16)
			state = mt_fold_product(mt_load64(bytes + i) ^ MT_HASH_A,
									mt_load64(bytes + i + 8) ^ MT_HASH_B ^ state);
		a = mt_load64(bytes + (size >= 16 ? size - 16 : 0));
		b = mt_load64(bytes + size - 8);
	}
	else if (size >= 4)
	{
		memcpy(&a, bytes, 4);
		memcpy(&b, bytes + size - 4, 4);
	}
	else if (size > 0)
		a = (uint8) bytes[0] | (uint8) bytes[size / 2] << 8 |
			(uint8) bytes[size - 1] << 16;
	return mt_fold_product(mt_fold_product(a ^ MT_HASH_A, b ^ MT_HASH_B ^ state),
						   MT_HASH_B);
}

#endif
