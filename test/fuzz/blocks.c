/*
 * blocks.c
 *		Fuzz the block decoders, and through them the encoders.
 *
 * An input is a header and a block.  A block that decodes must give the same
 * values for chosen rows when read lazily, and must survive being encoded again
 * and then sifted and measured.
 */
#include "compat.h"

#include "catalog/pg_type.h"

#include "column/codec/codec.h"
#include "fuzz.h"

#define SEEDS 1200

typedef struct Header
{
	uint8 type;
	uint8 stride; /* between chosen rows */
	uint16 nrows;
} Header;

typedef struct Block
{
	MtOrigin origin;
	const MtType *type;
	int nrows;
	int stride;
	const char *bytes;
	Size size;
	char *buffer;
	const MtVector *vector;
} Block;

static void
refuse(MtOrigin *origin, const char *detail)
{
	fuzz_refuse(detail);
}

static void
fetch(MtOrigin *origin, const char *bytes, Size size)
{
	const Block *block = (const Block *) origin;
	Size offset = bytes - block->buffer;

	require(offset <= block->size && size <= block->size - offset);
	memcpy(block->buffer + offset, block->bytes + offset, size);
}

static MtBytesIn
open_block(Block *block, bool lazy)
{
	MtArena *arena = mt_arena_create();

	block->origin = (MtOrigin){refuse, fetch};
	block->buffer = memset(mt_arena_alloc(arena, block->size), 0xA5, block->size);
	if (!lazy)
		memcpy(block->buffer, block->bytes, block->size);
	return (MtBytesIn){block->buffer, block->buffer + block->size, &block->origin,
					   arena, lazy};
}

static const MtVector *
decode(Block *block, const MtRow *rows, int nrows, bool lazy)
{
	MtBytesIn in = open_block(block, lazy);

	return mt_block_decode(&in, block->type, block->nrows, rows, nrows);
}

static void
decode_whole(void *arg)
{
	Block *block = arg;

	block->vector = decode(block, NULL, block->nrows, false);
}

static void
check_chosen_rows(void *arg)
{
	Block *block = arg;
	MtRow *rows = palloc(sizeof(MtRow) * block->nrows);
	int nrows = 0;

	for (int row = block->stride / 2 % block->nrows; row < block->nrows;
		 row += block->stride)
		rows[nrows++] = (MtRow) row;

	const MtVector *chosen = decode(block, rows, nrows, true);

	for (int i = 0; block->vector != NULL && i < nrows; i++)
		require(fuzz_same_value(block->type, block->vector, rows[i], chosen, i));
}

/* Sifting for part of one value must spare that value, and keep every NULL. */
static void
check_sifting(Block *block)
{
	bool isnull;
	int wanted = block->stride % block->nrows;
	const char *value =
		DatumGetPointer(mt_vector_datum(block->vector, block->type, wanted, &isnull));

	if (block->type->oid != BYTEAOID || isnull || VARSIZE_ANY_EXHDR(value) == 0)
		return;

	int size = (int) VARSIZE_ANY_EXHDR(value);
	int first = block->stride / 3 % size;
	MtSieve sieve = {VARDATA_ANY(value) + first, 1 + block->stride % (size - first)};
	MtBytesIn in = {block->buffer, block->buffer + block->size, &block->origin};
	const MtVector *sifted = mt_block_sift(&in, block->type, block->nrows, &sieve);

	for (int row = 0; sifted != NULL && row < block->nrows; row++)
	{
		value =
			DatumGetPointer(mt_vector_datum(block->vector, block->type, row, &isnull));
		if (isnull || memmem(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value), sieve.bytes,
							 sieve.length))
			require(fuzz_same_value(block->type, block->vector, row, sifted, row));
	}
}

static const MtVector *
stored_lengths(Block *block, MtLengthUnit unit)
{
	MtBytesIn in = open_block(block, true);

	return mt_block_lengths(&in, unit, block->nrows, NULL, block->nrows);
}

static void
read_lengths(void *arg)
{
	stored_lengths(arg, MT_IN_BYTES);
	stored_lengths(arg, MT_IN_CHARACTERS);
}

static void
check_lengths(Block *block)
{
	const MtVector *lengths = stored_lengths(block, MT_IN_BYTES);

	for (int row = 0; lengths != NULL && row < block->nrows; row++)
	{
		bool isnull;
		Datum value = mt_vector_datum(block->vector, block->type, row, &isnull);
		int entry = mt_vector_entry(lengths, row);

		require(isnull == mt_vector_entry_is_null(lengths, entry));
		require(isnull || lengths->ints[entry] ==
							  (int64) VARSIZE_ANY_EXHDR(DatumGetPointer(value)));
	}
}

/* Append the vector's block, and require that it decodes to the same. */
static void
round_trip(Block block, MtCompression compression, MtBytesOut *out)
{
	MtEncoder encoder = {.type = *block.type, .option = compression};
	Size start = out->size;

	mt_block_encode(&encoder, out, mt_arena_create(), block.vector, block.nrows);
	block.bytes = out->bytes + start;
	block.size = out->size - start;

	const MtVector *again = decode(&block, NULL, block.nrows, false);

	for (int row = 0; row < block.nrows; row++)
		require(fuzz_same_value(block.type, block.vector, row, again, row));
	check_sifting(&block);
	check_chosen_rows(&block);
	check_lengths(&block);
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static const int sizes[] = {1, 17, 60, 300, 700};

	for (int seed = 0; seed < SEEDS; seed++)
	{
		int nrows = seed % 101 == 0 ? MT_BATCH_ROWS : sizes[seed % lengthof(sizes)];
		Header header = {seed % FUZZ_TYPES, (uint8) (seed * 7), nrows - 1};
		Block block = {.type = &fuzz_types[header.type],
					   .nrows = nrows,
					   .stride = header.stride + 1};
		MtBytesOut out = {0};

		block.vector = fuzz_vector(mt_arena_create(), block.type, seed, nrows);
		mt_put_bytes(&out, &header, sizeof(header));
		round_trip(block, seed % 11 < MT_COMPRESS_AUTO ? seed % 11 : MT_COMPRESS_AUTO,
				   &out);
		fuzz_write_seed(seed, out.bytes, out.size);
		fuzz_reset();
	}
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	Header header;

	if (size < sizeof(header))
		return 0;
	memcpy(&header, data, sizeof(header));

	Block block = {.type = &fuzz_types[header.type % FUZZ_TYPES],
				   .nrows = header.nrows % MT_BATCH_ROWS + 1,
				   .stride = header.stride + 1,
				   .bytes = (const char *) data + sizeof(header),
				   .size = size - sizeof(header)};

	fuzz_try(decode_whole, &block);
	fuzz_try(check_chosen_rows, &block);
	fuzz_try(read_lengths, &block);

	/* A value's own bytes are its type's to judge, and the encoder reads numerics. */
	if (block.vector != NULL && block.type->rep != MT_REP_DECIMAL)
		round_trip(block, MT_COMPRESS_AUTO, &(MtBytesOut){0});
	fuzz_reset();
	return 0;
}
