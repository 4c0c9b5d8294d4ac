/*
 * stream.h
 *		Append to a byte string, and read one back with every length checked.
 *
 * Numbers are little-endian varints.  Every buffer is followed by
 * MT_ARENA_SLACK bytes that may be read, and when writing, overwritten.
 */
#ifndef MT_STREAM_H
#define MT_STREAM_H

#include "column/arena.h"

#ifdef WORDS_BIGENDIAN
#error "mergetree needs a little-endian platform"
#endif

static inline uint64
mt_load64(const void *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline void
mt_store64(void *bytes, uint64 word)
{
	memcpy(bytes, &word, sizeof(word));
}

/* Copy in steps of 32 bytes, which reads and writes into the slack. */
static inline void
mt_copy_with_slack(char *to, const char *from, Size size)
{
	if (size > 128)
		memcpy(to, from, size);
	else
		for (Size done = 0; done < size; done += 32)
			memcpy(to + done, from + done, 32);
}

/* Start it zeroed.  It grows in the memory context of its first write. */
typedef struct MtBytesOut
{
	char *bytes;
	Size size;
	Size capacity;
} MtBytesOut;

/* Room for size more bytes.  The caller adds what it used to out->size. */
extern char *mt_output_reserve(MtBytesOut *out, Size size);
extern void mt_output_free(MtBytesOut *out);

extern void mt_put_bytes(MtBytesOut *out, const void *bytes, Size size);
extern void mt_put_unsigned(MtBytesOut *out, uint64 value);
extern void mt_put_signed(MtBytesOut *out, int64 value);

/* Where an input's bytes come from.  Embed it as a struct's first field. */
typedef struct MtOrigin MtOrigin;

struct MtOrigin
{
	/* Must not return.  The detail is a sentence. */
	void (*damaged)(MtOrigin *origin, const char *detail);

	/* For lazy inputs: fill in this range of the buffer. */
	void (*fetch)(MtOrigin *origin, const char *bytes, Size size);
};

typedef struct MtBytesIn
{
	const char *next;
	const char *end;
	MtOrigin *origin;
	MtArena *arena; /* for results and scratch space */
	bool lazy;		/* bytes are garbage until fetched */
} MtBytesIn;

pg_noreturn extern void mt_input_damaged(const MtBytesIn *in, const char *detail);

static inline void
mt_input_fetch(const MtBytesIn *in, const char *bytes, Size size)
{
	if (unlikely(in->lazy))
		in->origin->fetch(in->origin, bytes, size);
}

/* Step over bytes without fetching them, and return their address. */
static inline const char *
mt_skip_bytes(MtBytesIn *in, uint64 size)
{
	const char *bytes = in->next;

	if (unlikely(size > (uint64) (in->end - bytes)))
		mt_input_damaged(in, "A block ends too early.");
	in->next += size;
	return bytes;
}

static inline const char *
mt_get_bytes(MtBytesIn *in, uint64 size)
{
	const char *bytes = mt_skip_bytes(in, size);

	mt_input_fetch(in, bytes, size);
	return bytes;
}

extern uint64 mt_get_unsigned(MtBytesIn *in);
extern int64 mt_get_signed(MtBytesIn *in);

/* An unsigned number that must lie between the bounds, inclusive. */
extern int64 mt_get_bounded(MtBytesIn *in, int64 low, int64 high);

#endif
