/*
 * ints.h
 *		Streams of up to MT_BATCH_ROWS integers, which every block is built from.
 *
 * A stream is bit-packed, or else splits its values into other streams: runs
 * into values and lengths, a dictionary into entries and codes, and so on.  It
 * does not record its length, which is at least 1; the reader knows it.
 */
#ifndef MT_INTS_H
#define MT_INTS_H

#include "column/codec/bitpack.h"

/* The numbers are stored. */
typedef enum MtIntsKind
{
	MT_INTS_CONSTANT = 0,	/* value */
	MT_INTS_PACKED = 1,		/* base, step, width, bits */
	MT_INTS_RUNS = 2,		/* count, lengths, values */
	MT_INTS_DICTIONARY = 3, /* count, entries, codes */
	MT_INTS_DELTA = 4,		/* first value, differences */
	MT_INTS_PATCHED = 5,	/* count, gaps, usual values, exceptions */
	MT_INTS_SPARSE = 6,		/* count, gaps, the usual value, exceptions */
} MtIntsKind;

/* How deep streams may nest. */
#define MT_INTS_MAX_DEPTH 4

/* Returns the outermost kind.  The arena is for scratch space. */
extern MtIntsKind mt_ints_encode(MtBytesOut *out, MtArena *arena, const int64 *values,
								 int n);

/*
 * Each reader consumes a stream of n values.  It returns those of the given
 * rows, which must not descend, or with rows NULL all n.
 */
extern int64 *mt_ints_decode(MtBytesIn *in, int n, const MtRow *rows, int nrows);

/* Values that must be less than limit. */
extern MtRow *mt_ints_decode_codes(MtBytesIn *in, int n, const MtRow *rows, int nrows,
								   int limit);

/* As an MT_REP_INT vector whose shape follows the stream's. */
extern MtVector *mt_ints_decode_vector(MtBytesIn *in, int n, const MtRow *rows,
									   int nrows);

#endif
