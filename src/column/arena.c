/*
 * arena.c
 *		A bump allocator that keeps its blocks.
 */
#include "compat.h"

#include "utils/memutils.h"

#include "column/arena.h"

#define ARENA_ALIGN 32
#define FIRST_BLOCK_SIZE ((Size) 4 * 1024)
#define TIGHT_BLOCK_SIZE ((Size) 2048 - offsetof(ArenaBlock, bytes))
#define MAX_BLOCK_SIZE ((Size) 1024 * 1024)

/* A granule's text fits.  A larger block was for one huge value, and is not kept. */
#define MAX_KEPT_SIZE (24 * MAX_BLOCK_SIZE)

typedef struct ArenaBlock
{
	struct ArenaBlock *next;
	Size size;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} ArenaBlock;

struct MtArena
{
	char *free;
	char *end;
	ArenaBlock *used;
	ArenaBlock *spare;
	Size next_size;
	Size growth_limit; /* of next_size */
	MemoryContext owner;
	MemoryContext scratch; /* made on first use */
};

MtArena *
mt_arena_create(void)
{
	MtArena *arena = palloc0(sizeof(MtArena));

	arena->owner = CurrentMemoryContext;
	arena->next_size = FIRST_BLOCK_SIZE;
	arena->growth_limit = MAX_BLOCK_SIZE;
	return arena;
}

MtArena *
mt_arena_create_tight(void)
{
	MtArena *arena = mt_arena_create();

	arena->next_size = arena->growth_limit = TIGHT_BLOCK_SIZE;
	return arena;
}

static void
free_blocks(ArenaBlock *block)
{
	while (block != NULL)
	{
		ArenaBlock *next = block->next;

		pfree(block);
		block = next;
	}
}

void
mt_arena_destroy(MtArena *arena)
{
	free_blocks(arena->used);
	free_blocks(arena->spare);
	if (arena->scratch != NULL)
		MemoryContextDelete(arena->scratch);
	pfree(arena);
}

void
mt_arena_reset(MtArena *arena)
{
	while (arena->used != NULL)
	{
		ArenaBlock *block = arena->used;

		arena->used = block->next;
		if (block->size > MAX_KEPT_SIZE)
			pfree(block);
		else
		{
			block->next = arena->spare;
			arena->spare = block;
		}
	}
	arena->free = arena->end = NULL;
	if (arena->scratch != NULL)
		MemoryContextReset(arena->scratch);
}

static pg_noinline void
start_block(MtArena *arena, Size size)
{
	Size needed = size + ARENA_ALIGN + MT_ARENA_SLACK;
	ArenaBlock **link = &arena->spare;
	ArenaBlock *block;

	while (*link != NULL && (*link)->size < needed)
		link = &(*link)->next;
	if (*link != NULL)
	{
		block = *link;
		*link = block->next;
	}
	else
	{
		/* The next batch may need a little more, and fresh pages cost more than it. */
		Size block_size = Max(
			arena->next_size,
			needed + (needed > MAX_BLOCK_SIZE ? Min(needed / 4, MAX_BLOCK_SIZE) : 0));

		/* A spare block that is too small makes way for the new one. */
		if (arena->spare != NULL)
		{
			block = arena->spare;
			arena->spare = block->next;
			pfree(block);
		}
		arena->next_size = Min(block_size * 4, arena->growth_limit);
		block = MemoryContextAllocHuge(arena->owner,
									   offsetof(ArenaBlock, bytes) + block_size);
		block->size = block_size;
	}
	block->next = arena->used;
	arena->used = block;
	arena->free = (char *) TYPEALIGN(ARENA_ALIGN, block->bytes);
	arena->end = block->bytes + block->size - MT_ARENA_SLACK;
}

void *
mt_arena_alloc(MtArena *arena, Size size)
{
	void *result;

	size = TYPEALIGN(ARENA_ALIGN, size);
	if (unlikely(arena->free == NULL || size > (Size) (arena->end - arena->free)))
		start_block(arena, size);
	result = arena->free;
	arena->free += size;
	return result;
}

void *
mt_arena_alloc0(MtArena *arena, Size size)
{
	return memset(mt_arena_alloc(arena, size), 0, size);
}

void
mt_arena_shrink(MtArena *arena, void *latest, Size size)
{
	Assert((char *) latest + size <= arena->free &&
		   (char *) latest >= arena->used->bytes);
	arena->free = (char *) latest + TYPEALIGN(ARENA_ALIGN, size);
}

MemoryContext
mt_arena_context(MtArena *arena)
{
	if (arena->scratch == NULL)
		arena->scratch = AllocSetContextCreate(arena->owner, "mergetree batch",
											   ALLOCSET_DEFAULT_SIZES);
	return arena->scratch;
}
