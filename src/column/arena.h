/*
 * arena.h
 *		Scratch memory for one batch at a time.
 *
 * A memory context gives large chunks back to malloc at every reset, and a
 * scan resets thousands of times a second.  An arena keeps its blocks, so each
 * batch reuses the cache lines of the one before.
 */
#ifndef MT_ARENA_H
#define MT_ARENA_H

/* SIMD loops may read and write this many bytes past any allocation. */
#define MT_ARENA_SLACK 64

typedef struct MtArena MtArena;

/* The arena lives in the current memory context, and ends with it. */
extern MtArena *mt_arena_create(void);

/* For one of hundreds: it takes little more than it is asked for. */
extern MtArena *mt_arena_create_tight(void);

extern void mt_arena_destroy(MtArena *arena);
extern void mt_arena_reset(MtArena *arena);

/* Aligned to 32 bytes. */
extern void *mt_arena_alloc(MtArena *arena, Size size);
extern void *mt_arena_alloc0(MtArena *arena, Size size);

/* Give back the end of the latest allocation. */
extern void mt_arena_shrink(MtArena *arena, void *latest, Size size);

/* For callees that palloc.  It is reset with the arena. */
extern MemoryContext mt_arena_context(MtArena *arena);

#define mt_arena_array(arena, type, count)                                             \
	((type *) mt_arena_alloc(arena, sizeof(type) * (Size) (count)))
#define mt_arena_array0(arena, type, count)                                            \
	((type *) mt_arena_alloc0(arena, sizeof(type) * (Size) (count)))

#endif
