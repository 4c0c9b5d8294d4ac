/*
 * interner.c
 *		An open hash table of values, probed a vector at a time.
 *
 * A slot holds the high half of its value's hash, from which its place follows,
 * so growing the table reads no value.
 */
#include "compat.h"

#include "exec/table/interner.h"

#define FIRST_BITS 6

/* Beyond this size, slots and values are fetched ahead of their use. */
#define CACHED_BITS 13
#define PREFETCH_DISTANCE 12

typedef struct MtInternerSlot
{
	uint32 tag;
	uint32 number; /* plus one; 0 if the slot is free */
	Datum value;
} MtInternerSlot;

void
mt_interner_init(MtInterner *interner, MtEquality *equality)
{
	*interner = (MtInterner){.equality = equality, .null_number = MT_NONE};
	mt_store_init(&interner->values, &equality->type);
}

void
mt_interner_reset(MtInterner *interner)
{
	/* The next values are likely to be as many as the last. */
	while (interner->bits > FIRST_BITS &&
		   interner->values.count < 1 << (interner->bits - 3))
		interner->bits--;
	if (interner->slots != NULL)
		memset(interner->slots, 0, sizeof(MtInternerSlot) << interner->bits);
	mt_store_reset(&interner->values);
	interner->null_number = MT_NONE;
}

Size
mt_interner_used(const MtInterner *interner)
{
	return mt_store_used(&interner->values) +
		   2 * sizeof(MtInternerSlot) * interner->values.count;
}

static void
make_room(MtInterner *interner, int count)
{
	int bits = Max(interner->bits, FIRST_BITS);
	MtInternerSlot *old = interner->slots;

	while (count > (INT64CONST(5) << bits) / 8)
		bits++;
	if (bits == interner->bits)
		return;

	Size size = sizeof(MtInternerSlot) << bits;
	MtInternerSlot *slots =
		memset(mt_large_alloc(interner->values.heap.context, size), 0, size);
	uint32 mask = ((uint32) 1 << bits) - 1;

	for (Size i = 0; old != NULL && i < (Size) 1 << interner->bits; i++)
		if (old[i].number != 0)
		{
			uint32 place = old[i].tag >> (32 - bits);

			while (slots[place].number != 0)
				place = (place + 1) & mask;
			slots[place] = old[i];
		}
	mt_large_free(old);
	interner->slots = slots;
	interner->bits = bits;
}

static inline bool
same_bytes(const MtType *type, bool padded, Datum a, Datum b)
{
	Size size;
	Size other_size;
	const char *left = mt_key_bytes(type, padded, a, &size);
	const char *right = mt_key_bytes(type, padded, b, &other_size);

	if (size != other_size)
		return false;
	if (size >= 8 && size <= 16)
		return ((mt_load64(left) ^ mt_load64(right)) |
				(mt_load64(left + size - 8) ^ mt_load64(right + size - 8))) == 0;
	return memcmp(left, right, size) == 0;
}

static pg_attribute_always_inline void
probe(MtInterner *interner, const MtVector *vector, const uint64 *hashes,
	  uint32 *numbers, bool add, MtEqualityKind kind)
{
	MtEquality *equality = interner->equality;
	MtStore *values = &interner->values;
	const MtType type = values->type;
	MtInternerSlot *slots = interner->slots;
	int shift = 64 - interner->bits;
	uint32 mask = ((uint32) 1 << interner->bits) - 1;
	int n = vector->nentries;
	int prefetched = interner->bits > CACHED_BITS ? n - 2 * PREFETCH_DISTANCE : 0;

	for (int i = 0; i < n; i++)
	{
		if (i < prefetched)
		{
			__builtin_prefetch(&slots[hashes[i + 2 * PREFETCH_DISTANCE] >> shift]);

			const MtInternerSlot *ahead =
				&slots[hashes[i + PREFETCH_DISTANCE] >> shift];
			bool likely_same = ahead->tag == hashes[i + PREFETCH_DISTANCE] >> 32;
			const char *bytes =
				likely_same ? DatumGetPointer(ahead->value) : (char *) ahead;

			__builtin_prefetch(bytes);
			__builtin_prefetch(bytes + 56);
		}
		if (mt_vector_entry_is_null(vector, i))
		{
			if (add && interner->null_number == MT_NONE)
			{
				interner->null_number = values->count;
				mt_store_append_nulls(values, 1);
			}
			numbers[i] = add ? interner->null_number : MT_NONE;
			continue;
		}

		Datum value = vector->datums[i];
		uint32 tag = hashes[i] >> 32;
		MtInternerSlot *slot;

		for (uint32 place = hashes[i] >> shift;; place = (place + 1) & mask)
		{
			slot = &slots[place];
			if (slot->number == 0 ||
				(slot->tag == tag &&
				 (kind == MT_EQUAL_BY_FUNCTION
					  ? DatumGetBool(FunctionCall2Coll(
							&equality->equal, equality->collation, slot->value, value))
					  : same_bytes(&type, kind == MT_EQUAL_PADDED, slot->value,
								   value))))
				break;
		}
		if (slot->number == 0 && add)
		{
			if (!type.by_value)
				value = mt_heap_copy(&values->heap, &type, value);
			values->words[values->count] = (int64) value;
			if (values->nulls != NULL)
				values->nulls[values->count] = false;
			*slot = (MtInternerSlot){tag, ++values->count, value};
		}
		numbers[i] = slot->number - 1;
	}
}

uint32 *
mt_intern(MtInterner *interner, MtArena *arena, const MtVector *vector, bool add)
{
	uint32 *numbers = mt_arena_array(arena, uint32, vector->nentries);
	const uint64 *hashes = mt_equality_hash(interner->equality, arena, vector);

	make_room(interner, interner->values.count + (add ? vector->nentries : 0));
	if (add)
		mt_store_reserve(&interner->values, vector->nentries);
	if (interner->equality->kind == MT_EQUAL_BY_FUNCTION)
	{
		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

		probe(interner, vector, hashes, numbers, add, MT_EQUAL_BY_FUNCTION);
		MemoryContextSwitchTo(caller);
	}
	else if (interner->equality->kind == MT_EQUAL_PADDED)
		probe(interner, vector, hashes, numbers, add, MT_EQUAL_PADDED);
	else
		probe(interner, vector, hashes, numbers, add, MT_EQUAL_BYTES);
	return numbers;
}
