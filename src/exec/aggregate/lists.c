/*
 * lists.c
 *		An accumulator that keeps a list of words for each group.
 *
 * A state is a bytea: the words, or else the chunks and one byte that tells so.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/aggregate/lists.h"

#define FIRST_CAPACITY 3

/* Fewer words do not repay a write, or an attempt to shorten them. */
#define MIN_CHUNK_WORDS 4000
#define MIN_SHORTENED_WORDS 16000
#define MAX_CHUNK_WORDS (1 << 24)

typedef struct Chunk
{
	uint64 position;
	int32 count;
	int32 member;
} Chunk;

typedef struct MtChunks
{
	int64 nwords;
	int count;
	int capacity;
	int64 header; /* room for a bytea's */
	Chunk items[FLEXIBLE_ARRAY_MEMBER];
} MtChunks;

static Size
pool_size(const MtListPool *pool)
{
	return MemoryContextMemAllocated(pool->memory, true);
}

void
mt_list_pool_restart(MtListPool *pool, const MtTeam *team, int stream)
{
	ListCell *cell;

	foreach (cell, pool->streams)
		if (lfirst(cell) != NULL)
			mt_stream_close(lfirst(cell));
	list_free(pool->streams);
	*pool = (MtListPool){pool->usage, pool->memory, team, stream,
						 .buffer = mt_large_free(pool->buffer)};
}

static int
own_member(const MtListPool *pool)
{
	return pool->team != NULL ? pool->team->member : 0;
}

static MtStream *
stream_of(MtListPool *pool, int member)
{
	MemoryContext caller = MemoryContextSwitchTo(pool->memory);

	while (list_length(pool->streams) <= member)
		pool->streams = lappend(pool->streams, NULL);

	ListCell *cell = list_nth_cell(pool->streams, member);

	if (lfirst(cell) == NULL)
		lfirst(cell) = member == own_member(pool)
						   ? mt_stream_create(pool->team, pool->stream)
						   : mt_stream_open(pool->team, member, pool->stream);
	MemoryContextSwitchTo(caller);
	return lfirst(cell);
}

static void
add_chunk(MtLists *self, MtList *list, Chunk chunk)
{
	MtChunks *chunks = list->chunks;

	if (chunks == NULL || chunks->count == chunks->capacity)
	{
		int capacity = chunks != NULL ? 2 * chunks->capacity + 2 : FIRST_CAPACITY;
		Size size = offsetof(MtChunks, items) + sizeof(Chunk) * capacity + 1;

		list->chunks = chunks = chunks != NULL
									? repalloc(chunks, size)
									: MemoryContextAllocZero(self->memory, size);
		chunks->capacity = capacity;
	}
	chunks->items[chunks->count++] = chunk;
	chunks->nwords += chunk.count;
}

static void
write_chunk(MtLists *self, MtList *list)
{
	MtListPool *pool = self->pool;
	Chunk chunk = {pool->stream_end, list->count, own_member(pool)};
	Size size = sizeof(int64) * list->count;

	if (list->count == 0)
		return;
	mt_stream_write(stream_of(pool, chunk.member), chunk.position, list->words, size);
	pool->stream_end += size;
	pool->usage->spilled += size;
	add_chunk(self, list, chunk);
	list->count = 0;
}

int
mt_list_max_words(void)
{
	return (int) Min(mt_hash_memory() / 16 / sizeof(int64), MAX_CHUNK_WORDS);
}

void
mt_list_enlarge(MtLists *self, MtList *list, Size more)
{
	Size doubled = Min(2 * (Size) list->capacity + 1, MAX_CHUNK_WORDS);
	Size capacity = Max(list->count + more, Max(doubled, FIRST_CAPACITY));
	Size size = sizeof(int64) * (capacity + 1);
	int64 *block = list->words != NULL ? repalloc(list->words - 1, size)
									   : MemoryContextAlloc(self->memory, size);

	list->words = block + 1;
	list->capacity = (int) capacity;
}

static inline bool
has_room(const MtList *list, Size more)
{
	return more <= (Size) (list->capacity - list->count);
}

void
mt_list_make_room(MtLists *self, MtList *list, Size more)
{
	bool may_grow =
		list->count + more < MIN_CHUNK_WORDS ||
		(list->capacity < MAX_CHUNK_WORDS / 2 &&
		 pool_size(self->pool) + sizeof(int64) * list->capacity < mt_hash_memory() / 4);

	if (self->shorten != NULL && (!may_grow || list->count >= MIN_SHORTENED_WORDS))
		self->shorten(self, list);
	if (!may_grow && !has_room(list, more))
		write_chunk(self, list);
	if (!has_room(list, more))
		mt_list_enlarge(self, list, more);
}

void
mt_list_append(MtLists *self, MtList *list, const char *words, int count)
{
	if (!has_room(list, count))
		mt_list_make_room(self, list, count);
	memcpy(list->words + list->count, words, sizeof(int64) * count);
	list->count += count;
}

int64
mt_list_length(const MtList *list)
{
	return list->count + (list->chunks != NULL ? list->chunks->nwords : 0);
}

const int64 *
mt_list_piece(const MtLists *self, const MtList *list, int piece, int *count)
{
	int nchunks = list->chunks != NULL ? list->chunks->count : 0;
	MtListPool *pool = self->pool;

	CHECK_FOR_INTERRUPTS();
	*count = list->count;
	if (list->chunks == NULL || piece >= nchunks)
		return piece == nchunks && list->count > 0 ? list->words : NULL;

	const Chunk *chunk = &list->chunks->items[piece];
	Size size = sizeof(int64) * chunk->count;

	if (chunk->count > pool->buffer_capacity)
	{
		pool->buffer = mt_large_grow(pool->memory, pool->buffer, 0, size);
		pool->buffer_capacity = chunk->count;
	}
	mt_stream_read(stream_of(pool, chunk->member), chunk->position, pool->buffer, size);
	*count = chunk->count;
	return pool->buffer;
}

static void
lists_resize(MtAccumulator *accumulator, int count)
{
	MtLists *self = (MtLists *) accumulator;
	MtUsage *usage = self->pool->usage;

	if (count == 0)
	{
		usage->peak_memory = Max(usage->peak_memory, pool_size(self->pool));
		MemoryContextReset(self->memory);
	}
	self->lists = mt_accumulator_grow(accumulator, self->lists, sizeof(MtList), count);
}

static void
merge_state(MtLists *self, MtList *list, const char *bytes, Size size)
{
	Chunk chunk;

	if (size % sizeof(int64) == 0)
	{
		self->merge(self, list, bytes, (int) (size / sizeof(int64)));
		return;
	}

	/* The words stay in the order in which they came. */
	write_chunk(self, list);
	for (Size i = 0; i < size / sizeof(Chunk); i++)
	{
		memcpy(&chunk, bytes + sizeof(Chunk) * i, sizeof(Chunk));
		add_chunk(self, list, chunk);
	}
}

static void
lists_merge(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *state)
{
	MtLists *self = (MtLists *) accumulator;
	const uint32 *groups = mt_numbering_by_row(grouping);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));

	for (int i = 0; i < grouping->nrows; i++)
	{
		bool isnull;
		const char *other = DatumGetPointer(
			mt_vector_datum(state[0], &accumulator->state_type, i, &isnull));

		if (!isnull)
			merge_state(self, &self->lists[groups[i]], VARDATA_ANY(other),
						VARSIZE_ANY_EXHDR(other));
	}
	MemoryContextSwitchTo(caller);
}

static Datum
as_bytea(void *bytes, Size size)
{
	char *bytea = (char *) bytes - VARHDRSZ;

	SET_VARSIZE(bytea, VARHDRSZ + size);
	return PointerGetDatum(bytea);
}

static const MtVector *
lists_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	MtLists *self = (MtLists *) accumulator;
	Datum *states = mt_arena_array0(arena, Datum, count);
	bool *nulls = mt_arena_array(arena, bool, count);

	for (int i = 0; i < count; i++)
	{
		MtList *list = &self->lists[first + i];

		nulls[i] = list->count == 0 && list->chunks == NULL;
		if (list->chunks != NULL)
		{
			write_chunk(self, list);
			*(char *) &list->chunks->items[list->chunks->count] = 0;
			states[i] =
				as_bytea(list->chunks->items, sizeof(Chunk) * list->chunks->count + 1);
		}
		else if (!nulls[i])
			states[i] = as_bytea(list->words, sizeof(int64) * list->count);
	}
	return mt_vector_make(arena, MT_REP_POINTER, states, nulls, count);
}

/* Setting words aside makes no group smaller, so it waits until memory is short. */
static Size
lists_extra_memory(const MtAccumulator *accumulator)
{
	const MtLists *self = (const MtLists *) accumulator;

	return (sizeof(MtList) - sizeof(int64)) * accumulator->count +
		   (pool_size(self->pool) > mt_hash_memory() / 3
				? MemoryContextMemAllocated(self->memory, false)
				: 0);
}

void *
mt_lists_create(Size size, MtListPool *pool, MtAccumulatorAdd add, MtListMerge merge)
{
	MtLists *self = mt_accumulator_create(size, NULL, BYTEAOID);
	Size largest_block = MAXALIGN(Min(mt_hash_memory() / 32, ALLOCSET_DEFAULT_MAXSIZE));

	if (pool->memory == NULL)
		pool->memory = AllocSetContextCreate(
			CurrentMemoryContext, "mergetree list pool", ALLOCSET_SMALL_SIZES);
	self->methods = (MtAccumulatorMethods){lists_resize, add,  lists_merge,
										   lists_state,	 NULL, lists_extra_memory};
	self->accumulator.methods = &self->methods;
	self->merge = merge;
	self->pool = pool;
	self->memory = AllocSetContextCreate(pool->memory, "mergetree group lists", 0,
										 ALLOCSET_SMALL_INITSIZE, largest_block);
	return self;
}
