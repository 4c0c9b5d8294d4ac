/*
 * bitpack.h
 *		Integers as base + step * x, each x in the same number of bits.
 *
 * Value i takes bits [i * width, (i + 1) * width) of a little-endian string.
 * Arithmetic wraps.  Buffers need the slack that arenas and outputs have.
 */
#ifndef MT_BITPACK_H
#define MT_BITPACK_H

#include "port/pg_bitutils.h"

#include "column/codec/stream.h"
#include "column/vector.h"

/* An 8-byte load reaches this many bits from any bit; wider values take 64. */
#define MT_MAX_PARTIAL_WIDTH 57

typedef struct MtFrame
{
	int64 base;
	uint64 step;
	int width;
} MtFrame;

/* The width that holds 0 to range. */
static inline int
mt_width_of(uint64 range)
{
	int width = range == 0 ? 0 : pg_leftmost_one_pos64(range) + 1;

	return width > MT_MAX_PARTIAL_WIDTH ? 64 : width;
}

static inline Size
mt_packed_size(int n, int width)
{
	return ((Size) n * width + 7) / 8;
}

static inline uint64
mt_width_mask(int width)
{
	return width == 64 ? PG_UINT64_MAX : (UINT64CONST(1) << width) - 1;
}

/* The greatest step that reaches every value from the least, which is min. */
extern uint64 mt_common_step(const int64 *values, int n, int64 min);

extern void mt_pack(char *packed, MtFrame frame, const int64 *values, int n);
extern void mt_unpack(int64 *values, MtFrame frame, const char *packed, int n);

/* The low 16 bits of each value.  The step must be 1, the width at most 16. */
extern void mt_unpack_codes(MtRow *codes, MtFrame frame, const char *packed, int n);

extern void mt_unpack_rows(int64 *values, MtFrame frame, const char *packed,
						   const MtRow *rows, int nrows);

#endif
