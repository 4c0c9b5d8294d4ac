/*
 * compress.h
 *		lz4 and zstd behind one pair of calls.
 */
#ifndef MT_COMPRESS_H
#define MT_COMPRESS_H

#include "column/codec/codec.h"

/* The compressed size, or 0 if that would exceed capacity. */
extern Size mt_compress(MtCompression method, int level, const char *bytes, Size size,
						char *dest, Size capacity);

/* Consume the input, which must give exactly size bytes.  They are in its arena. */
extern char *mt_decompress(MtBytesIn *in, MtCompression method, Size size);

#endif
