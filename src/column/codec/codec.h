/*
 * codec.h
 *		Turn a vector into a block of bytes, and back.
 *
 * A block stands alone: given its type and its number of rows, it decodes
 * without any other.  Decoding keeps the shape that the encoder found
 * (constant, runs, dictionary), can skip the rows that are not wanted, and
 * checks every length.  docs/format.md has the layout.
 */
#ifndef MT_CODEC_H
#define MT_CODEC_H

#include "column/batch.h"
#include "column/codec/stream.h"

typedef enum MtCompression
{
	MT_COMPRESS_NONE = 0, /* the first three are stored */
	MT_COMPRESS_LZ4 = 1,
	MT_COMPRESS_ZSTD = 2,
	MT_COMPRESS_AUTO
} MtCompression;

/* Encodes one column's blocks, and learns from each for the next. */
typedef struct MtEncoder
{
	MtType type;
	MtCompression option;
	int level; /* 0 for the method's default */

	/* Private, and zero at first. */
	MtCompression method;
	int blocks_until_trial;
	int blocks_until_lz4;
	struct MtSymbols *symbols; /* in the memory context of the first block */
	bool use_symbols;
	double symbol_ratio;
} MtEncoder;

typedef struct MtEncoded
{
	/*
	 * Flat, and empty if all rows are NULL.  By-reference values appear once
	 * each, others once for each row.  Integers and decimals have exact bounds.
	 */
	const MtVector *values;
	int null_count;
	uint64 plain_bytes;
	uint32 encodings;
} MtEncoded;

/* Append a block of 1 to MT_BATCH_ROWS rows.  The result is in the arena. */
extern MtEncoded mt_block_encode(MtEncoder *encoder, MtBytesOut *out, MtArena *arena,
								 const MtVector *vector, int nrows);

/*
 * Consume the input, which is one block of n rows, and return the given rows,
 * or all if rows is NULL.  The vector does not point into the input.
 */
extern const MtVector *mt_block_decode(MtBytesIn *in, const MtType *type, int n,
									   const MtRow *rows, int nrows);

/* All rows of a block, as MtBatchSift returns them. */
extern const MtVector *mt_block_sift(MtBytesIn *in, const MtType *type, int n,
									 const MtSieve *sieve);

/* The lengths of the given rows' strings, or NULL if the block does not list them. */
extern const MtVector *mt_block_lengths(MtBytesIn *in, MtLengthUnit unit, int n,
										const MtRow *rows, int nrows);

/* Whether any block with these encodings is worth the try. */
extern bool mt_encodings_can_sift(uint32 encodings);
extern bool mt_encodings_have_lengths(uint32 encodings);

/* Whether all blocks with these encodings give a row without those before it. */
extern bool mt_encodings_can_seek(uint32 encodings);

/* A palloc'd list such as "runs, decimal, lz4". */
extern char *mt_encoding_names(uint32 encodings);

#endif
