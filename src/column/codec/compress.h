/*
 * compress.h
 *		lz4 and zstd behind one pair of calls, for whole bodies or their chunks.
 */
#ifndef MT_COMPRESS_H
#define MT_COMPRESS_H

#include "column/codec/codec.h"

/* The compressed size, or 0 if that would exceed capacity. */
extern Size mt_compress(MtCompression method, int level, const char *bytes, Size size,
						char *dest, Size capacity);

/* Read a size, which the rest of the input must be able to expand to. */
extern Size mt_get_expanded_size(MtBytesIn *in, MtCompression method);

/* Consume the input, which must give exactly size bytes. */
extern void mt_decompress(MtBytesIn *in, MtCompression method, char *dest, Size size);

/* chunks.c */

extern bool mt_chunks_suit(MtCompression method, Size size);
extern void mt_chunks_write(MtBytesOut *out, MtArena *arena, MtCompression method,
							int level, const char *body, Size size);

/* Consume the chunks, and return their body for reading about nvalues values. */
extern MtBytesIn mt_chunks_read(MtBytesIn *in, int nvalues);

#endif
