/*
 * server.c
 *		The little of the server that the codecs and parts call.
 *
 * Every allocation, in arenas too, is a malloc of its own, so that the address
 * sanitizer sees each overrun.  Memory contexts are ignored: all is freed after
 * each input.  What no target reaches is left unresolved when linking.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "fuzz.h"
#include "storage/blob.h"

#undef qsort
#undef fprintf

/* Larger requests fail, as they may in a server. */
#define LARGEST_ALLOCATION ((Size) 256 * 1024 * 1024)

typedef struct Chunk
{
	struct Chunk *next;
	Size size;
	pg_attribute_aligned(32) char bytes[];
} Chunk;

struct Tuplesortstate
{
	MtBytesOut items;
	Size next;
};

MemoryContext CurrentMemoryContext = (MemoryContext) &CurrentMemoryContext;
MemoryContext TopMemoryContext;
volatile sig_atomic_t InterruptPending;
int maintenance_work_mem;

static Chunk *chunks;
static jmp_buf *refusal;

void
fuzz_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
	abort();
}

void
fuzz_refuse(const char *why)
{
	if (refusal == NULL)
		fuzz_fail(why, __FILE__, __LINE__);
	longjmp(*refusal, 1);
}

bool
fuzz_try(void (*work)(void *arg), void *arg)
{
	jmp_buf target;
	volatile bool accepted = false;

	refusal = &target;
	if (setjmp(target) == 0)
	{
		work(arg);
		accepted = true;
	}
	refusal = NULL;
	return accepted;
}

bool
errstart_cold(int elevel, const char *domain)
{
	fuzz_refuse("an error was raised");
}

void
mt_blob_damaged(const MtBlobSource *source, const char *detail)
{
	fuzz_refuse(detail);
}

void
mt_blob_read(const MtBlobSource *source, uint64 offset, Size size, void *dest)
{
	if (offset > source->blob.size || size > source->blob.size - offset)
		fuzz_refuse("a read past the end");
	source->image->read(source->image, offset, size, dest);
}

void
mt_blob_read_buffered(const MtBlobSource *source, uint64 offset, Size size, void *dest)
{
	mt_blob_read(source, offset, size, dest);
}

/*
 * Memory
 */

void *
palloc(Size size)
{
	Chunk *chunk;

	if (size > LARGEST_ALLOCATION)
		fuzz_refuse("out of memory");
	require(posix_memalign((void **) &chunk, _Alignof(Chunk), sizeof(Chunk) + size) ==
			0);
	chunk->size = size;
	chunk->next = chunks;
	chunks = chunk;
	return chunk->bytes;
}

void
fuzz_reset(void)
{
	while (chunks != NULL)
	{
		Chunk *next = chunks->next;

		free(chunks);
		chunks = next;
	}
}

void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

void *
palloc_extended(Size size, int flags)
{
	return flags & MCXT_ALLOC_ZERO ? palloc0(size) : palloc(size);
}

void *
repalloc_huge(void *pointer, Size size)
{
	const Chunk *old = (const Chunk *) ((char *) pointer - offsetof(Chunk, bytes));

	return memcpy(palloc(size), pointer, Min(size, old->size));
}

void
pfree(void *pointer)
{
}

/* What is allocated in TopMemoryContext outlives the input. */
void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	return context == TopMemoryContext ? malloc(size) : palloc(size);
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return palloc0(size);
}

MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name,
							  Size minContextSize, Size initBlockSize,
							  Size maxBlockSize)
{
	return (MemoryContext) &chunks;
}

void
MemoryContextDelete(MemoryContext context)
{
}

MtArena *
mt_arena_create(void)
{
	return (MtArena *) &chunks;
}

void *
mt_arena_alloc(MtArena *arena, Size size)
{
	return palloc(size + MT_ARENA_SLACK);
}

void *
mt_arena_alloc0(MtArena *arena, Size size)
{
	return palloc0(size + MT_ARENA_SLACK);
}

MemoryContext
mt_arena_context(MtArena *arena)
{
	return (MemoryContext) &chunks;
}

void
mt_arena_shrink(MtArena *arena, void *latest, Size size)
{
}

void
mt_arena_reset(MtArena *arena)
{
}

void
mt_arena_destroy(MtArena *arena)
{
}

Datum
datumCopy(Datum value, bool typByVal, int typLen)
{
	if (typByVal)
		return value;

	Size size = mt_value_size(&(MtType){.length = (int16) typLen}, value);

	return PointerGetDatum(memcpy(palloc(size), DatumGetPointer(value), size));
}

struct varlena *
pg_detoast_datum_packed(struct varlena *datum)
{
	return datum;
}

/*
 * Catalogs, in which only integers have an order
 */

char
get_typtype(Oid typid)
{
	return TYPTYPE_PSEUDO;
}

bool
type_is_enum(Oid typid)
{
	return false;
}

TypeCacheEntry *
lookup_type_cache(Oid type_id, int flags)
{
	return palloc0(sizeof(TypeCacheEntry));
}

bool
bms_is_member(int x, const Bitmapset *a)
{
	return false;
}

void
mt_key_sort_support(const MtKey *key, SortSupport support, bool abbreviate)
{
}

/*
 * Sorting uuids
 */

Tuplesortstate *
tuplesort_begin_datum(Oid datumType, Oid sortOperator, Oid sortCollation,
					  bool nullsFirstFlag, int workMem, SortCoordinate coordinate,
					  int sortopt)
{
	return palloc0(sizeof(Tuplesortstate));
}

void
tuplesort_putdatum(Tuplesortstate *state, Datum val, bool isNull)
{
	mt_put_bytes(&state->items, DatumGetPointer(val), UUID_LEN);
}

static int
compare_uuids(const void *a, const void *b)
{
	return memcmp(a, b, UUID_LEN);
}

void
tuplesort_performsort(Tuplesortstate *state)
{
	qsort(state->items.bytes, state->items.size / UUID_LEN, UUID_LEN, compare_uuids);
}

bool
tuplesort_getdatum(Tuplesortstate *state, bool forward MT_GETDATUM_COPY(bool copy),
				   Datum *val, bool *isNull, Datum *abbrev)
{
	*val = PointerGetDatum(state->items.bytes + state->next);
	state->next += UUID_LEN;
	return state->next <= state->items.size;
}

void
tuplesort_end(Tuplesortstate *state)
{
}
