/*
 * bloom.h
 *		One granule's bloom filter.  Private to this stage.
 *
 * The filter is an array of 32-byte buckets.  A value sets one bit in each of
 * the eight words of one bucket, so a probe reads one page.
 */
#ifndef MT_PART_BLOOM_H
#define MT_PART_BLOOM_H

#include "column/codec/codec.h"
#include "part/part.h"

#define MT_BLOOM_BUCKET_BYTES 32

/* Whether the column is to have filters, and can. */
extern bool mt_bloom_wanted(const MtColumn *column);

/* Append the filter of a flat vector's entries: at least one bucket. */
extern void mt_bloom_build(MtBytesOut *out, MtArena *arena, const MtColumn *column,
						   const MtVector *values);

/* The input is one filter. */
extern bool mt_bloom_probe(const MtBytesIn *filter, uint64 hash);

#endif
