/*
 * stash.c
 *		A queue of encoded batches for each partition.
 */
#include "compat.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "part/format.h"
#include "part/stash.h"

/* For each column, the size of its block and the block. */
typedef struct Piece
{
	int nrows;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} Piece;

typedef struct Partition
{
	char id[MT_PARTITION_ID_SIZE];
	List *pieces; /* oldest first */
	int64 nrows;
} Partition;

struct MtStash
{
	MtOrigin origin;
	const MtSchema *schema;
	MemoryContext context;
	HTAB *partitions;
	MtArena *arena;
	int64 nrows;
	Size bytes;
};

static void
report_damage(MtOrigin *origin, const char *detail)
{
	elog(ERROR, "rows waiting in memory are damaged: %s", detail);
}

MtStash *
mt_stash_create(const MtSchema *schema)
{
	MtStash *stash = palloc(sizeof(MtStash));
	HASHCTL control = {.keysize = MT_PARTITION_ID_SIZE,
					   .entrysize = sizeof(Partition),
					   .hcxt = CurrentMemoryContext};

	*stash =
		(MtStash){.origin.damaged = report_damage,
				  .schema = schema,
				  .context = CurrentMemoryContext,
				  .partitions = hash_create("mergetree stash", 16, &control,
											HASH_ELEM | HASH_STRINGS | HASH_CONTEXT),
				  .arena = mt_arena_create()};
	return stash;
}

static Piece *
encode_piece(MtStash *stash, MtBatch *batch)
{
	MtBytesOut out = {0};

	Assert(batch->ncolumns > 0);
	for (int c = 0; c < batch->ncolumns; c++)
	{
		MtEncoder encoder = {.type = mt_part_column(stash->schema, c)->type,
							 .option = MT_COMPRESS_LZ4};
		Size start = out.size;

		mt_int_list_add(&out, 0);
		mt_block_encode(&encoder, &out, stash->arena, mt_batch_column(batch, c),
						batch->nrows);
		mt_store64(out.bytes + start, out.size - start - sizeof(uint64));
		mt_arena_reset(stash->arena);
	}

	Piece *piece = MemoryContextAllocHuge(stash->context,
										  sizeof(Piece) + out.size + MT_ARENA_SLACK);

	*piece = (Piece){batch->nrows};
	memcpy(piece->bytes, out.bytes, out.size);
	mt_output_free(&out);
	return piece;
}

void
mt_stash_add(MtStash *stash, const char *partition_id, MtBatch *batch)
{
	Piece *piece = encode_piece(stash, batch);
	MemoryContext caller = MemoryContextSwitchTo(stash->context);
	bool found;
	Partition *partition =
		hash_search(stash->partitions, partition_id, HASH_ENTER, &found);

	if (!found)
	{
		partition->pieces = NIL;
		partition->nrows = 0;
	}
	partition->pieces = lappend(partition->pieces, piece);
	partition->nrows += piece->nrows;
	stash->nrows += piece->nrows;
	stash->bytes += GetMemoryChunkSpace(piece);
	MemoryContextSwitchTo(caller);
}

int64
mt_stash_rows(const MtStash *stash, const char *partition_id)
{
	if (partition_id == NULL)
		return stash->nrows;

	const Partition *partition =
		hash_search(stash->partitions, partition_id, HASH_FIND, NULL);

	return partition != NULL ? partition->nrows : 0;
}

Size
mt_stash_bytes(const MtStash *stash)
{
	return stash->bytes;
}

const char *
mt_stash_fullest(const MtStash *stash)
{
	const Partition *fullest = NULL;
	const Partition *partition;
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, stash->partitions);
	while ((partition = hash_seq_search(&scan)) != NULL)
		if (partition->nrows > (fullest != NULL ? fullest->nrows : 0))
			fullest = partition;
	return fullest != NULL ? fullest->id : NULL;
}

bool
mt_stash_take(MtStash *stash, const char *partition_id, MtSorter *sorter)
{
	Partition *partition =
		hash_search(stash->partitions, partition_id, HASH_FIND, NULL);

	if (partition == NULL || partition->pieces == NIL)
		return false;

	Piece *piece = linitial(partition->pieces);
	MtBytesIn in = {piece->bytes, piece->bytes, &stash->origin, stash->arena};
	MtBatch batch;

	mt_batch_init(&batch, stash->arena, stash->schema->ncolumns + 1, piece->nrows,
				  NULL);
	for (int c = 0; c < batch.ncolumns; c++)
	{
		in.next = in.end + sizeof(uint64);
		in.end = in.next + mt_load64(in.end);
		batch.columns[c] = mt_block_decode(&in, &mt_part_column(stash->schema, c)->type,
										   piece->nrows, NULL, piece->nrows);
	}
	mt_sorter_add_batch(sorter, &batch);
	mt_arena_reset(stash->arena);
	partition->pieces = list_delete_first(partition->pieces);
	partition->nrows -= piece->nrows;
	stash->nrows -= piece->nrows;
	stash->bytes -= GetMemoryChunkSpace(piece);
	pfree(piece);
	return true;
}
