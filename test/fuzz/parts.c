/*
 * parts.c
 *		Fuzz the footer, the sections and the map of row ids.
 *
 * An input is a part, which is opened and read in every way there is.
 */
#include "compat.h"

#include "fuzz.h"
#include "part/writer.h"

#define SEEDS 60
#define MOST_GRANULES_READ 4

static MtColumn columns[FUZZ_TYPES];
static MtKey key;
static MtSchema schema;

static void
describe_table(void)
{
	for (int c = 0; c < FUZZ_TYPES; c++)
		columns[c] = (MtColumn){
			.stored = true, .type = fuzz_types[c], .bloom_filter = c % 5 == 0};
	key.value = (MtRowExpr){.attnum = 1, .type = fuzz_types[0]};
	schema = (MtSchema){.options.index_granularity = 24,
						.ncolumns = FUZZ_TYPES,
						.columns = columns,
						.nkeys = 1,
						.keys = &key,
						.key_signature = 1,
						.partition = &key,
						.partition_signature = 1};
}

/* Ids that count up, that come from two interleaved inserts, or that are shuffled. */
static const MtVector *
row_ids(MtArena *arena, int seed, int nrows)
{
	int64 *ids = mt_arena_array(arena, int64, nrows);

	for (int row = 0; row < nrows; row++)
		ids[row] = seed % 3 == 0   ? 1 + row
				   : seed % 3 == 1 ? 1 + row % 2 * 1000 + row / 2
								   : 1 + row * 37 % 101;
	return mt_vector_make(arena, MT_REP_INT, ids, NULL, nrows);
}

typedef struct Image
{
	MtImage image;
	const char *bytes;
} Image;

static void
read_from_memory(const MtImage *image, uint64 offset, Size size, void *dest)
{
	memcpy(dest, ((const Image *) image)->bytes + offset, size);
}

static void
write_to_memory(void *out, const void *bytes, Size size)
{
	mt_put_bytes(out, bytes, size);
}

static Image
write_part(int seed)
{
	MtBytesOut image = {0};
	MtPartWriter *writer =
		mt_part_writer_create(&schema, (Datum) seed, false, write_to_memory, &image);
	MtBatch batch;

	mt_batch_init(&batch, mt_arena_create(), FUZZ_TYPES + 1, 1 + seed, NULL);
	for (int c = 0; c < FUZZ_TYPES; c++)
		batch.columns[c] =
			fuzz_vector(batch.arena, &fuzz_types[c], seed * 8 + c, batch.nrows);
	batch.columns[FUZZ_TYPES] = row_ids(batch.arena, seed, batch.nrows);
	mt_part_writer_append(writer, &batch);
	mt_part_writer_finish(writer);
	return (Image){{image.size, read_from_memory}, image.bytes};
}

static void
read_granule(MtPart *part, int granule)
{
	int64 position = mt_part_info(part)->granule_starts[granule + 1] - 1;
	MtBatch *batch = mt_part_batch(part, granule, mt_arena_create());
	uint64 hash = position * UINT64CONST(0x9E3779B97F4A7C15);
	bool isnull;

	require(mt_part_granule_of(part, position) == granule);
	require(mt_part_find_row(part, mt_part_row_id(part, position)) <
			mt_part_info(part)->nrows);
	for (int c = 0; c < FUZZ_TYPES; c++)
	{
		const MtVector *vector = mt_batch_column(batch, c);

		require(fuzz_same_value(&fuzz_types[c], vector, 0, vector, 0));
		mt_part_value(part, position, c, &isnull);
		if (mt_part_has_bloom_filter(part, c))
			mt_part_may_contain(part, granule, c, &hash, 1);
	}
}

static void
read_part(void *image)
{
	MtPart *part = mt_part_open_image(NULL, &schema, image);
	const MtPartInfo *info = mt_part_info(part);

	for (int c = 0; c <= FUZZ_TYPES; c++)
		require(mt_part_stats(part, c)->null_counts[info->ngranules] <= info->nrows);
	if (info->sorted)
		mt_part_key_marks(part, 0);
	for (int g = 0; g < Min(info->ngranules, MOST_GRANULES_READ); g++)
		read_granule(part, g);
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	describe_table();
	for (int seed = 0; seed < SEEDS; seed++)
	{
		Image image = write_part(seed);

		read_part(&image);
		fuzz_write_seed(seed, image.bytes, image.image.size);
		fuzz_reset();
	}
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	fuzz_try(read_part, &(Image){{size, read_from_memory}, (const char *) data});
	fuzz_reset();
	return 0;
}
