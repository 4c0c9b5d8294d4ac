/*
 * chunks.c
 *		Compress a long body in chunks, and expand only those that are read.
 *
 * Otherwise to fetch one row would expand up to a whole granule's bytes.  The
 * expanded body is a lazy input, so its decoder need not know.
 */
#include "compat.h"

#include "miscadmin.h"

#include "column/codec/compress.h"

/* lz4 looks no further back than this anyway. */
#define LZ4_CHUNK_BYTES ((Size) 64 * 1024)
#define ZSTD_CHUNK_BYTES ((Size) 256 * 1024)
#define SMALLEST_CHUNK 1024

typedef struct Chunks
{
	MtOrigin origin;
	MtBytesIn stored; /* next is at the first chunk */
	MtCompression method;
	Size chunk_size;
	Size *starts; /* of each in the stored bytes, then their end */
	bool *present;
	char *body;
	Size size;
} Chunks;

static Size
chunk_size_of(MtCompression method)
{
	return method == MT_COMPRESS_LZ4 ? LZ4_CHUNK_BYTES : ZSTD_CHUNK_BYTES;
}

bool
mt_chunks_suit(MtCompression method, Size size)
{
	return size > 2 * chunk_size_of(method);
}

void
mt_chunks_write(MtBytesOut *out, MtArena *arena, MtCompression method, int level,
				const char *body, Size size)
{
	Size chunk_size = chunk_size_of(method);
	char *stored = mt_arena_alloc(arena, size);
	Size total = 0;

	mt_put_unsigned(out, method);
	mt_put_unsigned(out, size);
	mt_put_unsigned(out, chunk_size);
	for (Size done = 0; done < size; done += chunk_size)
	{
		Size plain = Min(chunk_size, size - done);
		Size used =
			mt_compress(method, level, body + done, plain, stored + total, plain - 1);

		if (used == 0)
			memcpy(stored + total, body + done, used = plain);
		mt_put_unsigned(out, used);
		total += used;
		CHECK_FOR_INTERRUPTS();
	}
	mt_put_bytes(out, stored, total);
}

static void
report_damage(MtOrigin *origin, const char *detail)
{
	mt_input_damaged(&((Chunks *) origin)->stored, detail);
}

static void
expand_range(MtOrigin *origin, const char *bytes, Size size)
{
	Chunks *chunks = (Chunks *) origin;
	Size end = bytes - chunks->body + size;

	for (Size c = (end - size) / chunks->chunk_size;
		 size > 0 && c * chunks->chunk_size < end; c++)
	{
		if (chunks->present[c])
			continue;

		Size first = c * chunks->chunk_size;
		Size plain = Min(chunks->chunk_size, chunks->size - first);
		Size used = chunks->starts[c + 1] - chunks->starts[c];
		MtBytesIn in = chunks->stored;

		in.next += chunks->starts[c];
		in.end = in.next + used;
		if (used == plain)
			memcpy(chunks->body + first, mt_get_bytes(&in, used), used);
		else
			mt_decompress(&in, chunks->method, chunks->body + first, plain);
		chunks->present[c] = true;
	}
}

MtBytesIn
mt_chunks_read(MtBytesIn *in, int nvalues)
{
	Chunks *chunks = mt_arena_alloc(in->arena, sizeof(Chunks));

	chunks->origin = (MtOrigin){report_damage, expand_range};
	chunks->method =
		(MtCompression) mt_get_bounded(in, MT_COMPRESS_LZ4, MT_COMPRESS_ZSTD);
	chunks->size = mt_get_expanded_size(in, chunks->method);
	chunks->chunk_size = mt_get_bounded(in, SMALLEST_CHUNK, PG_INT32_MAX);

	Size count = (chunks->size + chunks->chunk_size - 1) / chunks->chunk_size;

	chunks->starts = mt_arena_array0(in->arena, Size, count + 1);
	for (Size c = 0; c < count; c++)
		chunks->starts[c + 1] =
			chunks->starts[c] + mt_get_bounded(in, 1, (int64) chunks->chunk_size);
	chunks->stored = *in;
	mt_skip_bytes(in, chunks->starts[count]);
	chunks->present = mt_arena_array0(in->arena, bool, count);
	chunks->body = mt_arena_alloc(in->arena, chunks->size);

	/* Many values leave no chunk out. */
	bool lazy = (Size) nvalues < 2 * count;

	if (!lazy)
		expand_range(&chunks->origin, chunks->body, chunks->size);
	return (MtBytesIn){chunks->body, chunks->body + chunks->size, &chunks->origin,
					   in->arena, lazy};
}
