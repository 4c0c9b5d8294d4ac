/*
 * bytes.h
 *		Compare and hash short byte strings without a call.
 */
#ifndef MT_EXPR_BYTES_H
#define MT_EXPR_BYTES_H

#include "column/codec/hash.h"
#include "column/vector.h"

typedef struct MtBytes
{
	const char *data;
	int length;
} MtBytes;

static inline MtBytes
mt_varlena_bytes(Datum datum)
{
	const char *value = DatumGetPointer(datum);

	return (MtBytes){VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
}

/* What char(n) compares. */
static inline MtBytes
mt_bytes_unpadded(MtBytes bytes)
{
	while (bytes.length > 0 && bytes.data[bytes.length - 1] == ' ')
		bytes.length--;
	return bytes;
}

/* Up to eight bytes as a word that tells strings of one length apart. */
static inline uint64
mt_load_short(const char *bytes, int length)
{
	uint32 first;
	uint32 last;

	if (length < 4)
		return length == 0 ? 0
						   : (uint8) bytes[0] | (uint8) bytes[length / 2] << 8 |
								 (uint8) bytes[length - 1] << 16;
	memcpy(&first, bytes, sizeof(first));
	memcpy(&last, bytes + length - 4, sizeof(last));
	return first | (uint64) last << 32;
}

static inline bool
mt_same_bytes(const char *a, const char *b, int length)
{
	if (length <= 8)
		return mt_load_short(a, length) == mt_load_short(b, length);
	return mt_load64(a + length - 8) == mt_load64(b + length - 8) &&
		   (length <= 16 ? mt_load64(a) == mt_load64(b)
						 : memcmp(a, b, length - 8) == 0);
}

static inline bool
mt_bytes_equal(MtBytes a, MtBytes b)
{
	return a.length == b.length && mt_same_bytes(a.data, b.data, a.length);
}

static inline uint64
mt_mix(uint64 hash, uint64 word)
{
	return mt_fold_product(hash ^ word ^ UINT64CONST(0x2D358DCCAA6C78A5), MT_HASH_A);
}

static inline uint64
mt_mix_bytes(uint64 hash, MtBytes bytes)
{
	hash += (uint64) bytes.length << 56;
	if (bytes.length <= 8)
		return mt_mix(hash, mt_load_short(bytes.data, bytes.length));
	for (int i = 0; i < bytes.length - 8; i += 8)
		hash = mt_mix(hash, mt_load64(bytes.data + i));
	return mt_mix(hash, mt_load64(bytes.data + bytes.length - 8));
}

#endif
