/*
 * words.c
 *		Number packed tuples through an array or an open hash table.
 *
 * A slot is a tuple's words and then its number plus one, so a probe touches
 * one cache line.  Both structures can be rebuilt from the tuples in order.
 */
#include "compat.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "column/simd.h"
#include "exec/table/equality.h"
#include "exec/table/packing.h"
#include "exec/table/words.h"

#define FIRST_SLOT_BITS 6
#define CACHED_SLOT_BITS 13
#define PREFETCH_DISTANCE 16

/* An array this small is always worth clearing. */
#define FREE_ARRAY_BITS 12

/* A sparse array larger than this misses the cache more than a hash table. */
#define SPARSE_ARRAY_BITS 22

/* Where many tuples are new, storing every one is quicker than a branch. */
typedef enum Probe
{
	FIND,
	ADD_FEW,
	ADD_MANY
} Probe;

struct MtWordTable
{
	MemoryContext context;
	MtPacking packing;
	int count;
	int capacity;
	int words_granted;
	uint64 *tuples; /* word w of tuple i is at w * capacity + i */

	bool is_array;
	int slot_bits;
	union
	{
		uint32 *array;
		uint64 *slots;
	};
	Size granted; /* bytes */
	Size max_array;
	double lookups; /* since the last reset: they pay for clearing an array */
	double anticipated;
	double likely_count;
	bool few_are_new; /* of the last batch */
	bool stale;		  /* the array or the slots must be rebuilt */
};

MtWordTable *
mt_words_create(int nfields, Size max_array)
{
	MtWordTable *table = palloc0(sizeof(MtWordTable));

	table->context = CurrentMemoryContext;
	table->max_array = max_array;
	table->stale = true;
	mt_packing_init(&table->packing, nfields);
	return table;
}

void
mt_words_reset(MtWordTable *table)
{
	/* The next tuples are likely to be as many as the last. */
	while (table->slot_bits > FIRST_SLOT_BITS &&
		   table->count < 1 << (table->slot_bits - 2))
		table->slot_bits--;
	table->count = 0;
	table->anticipated = table->lookups;
	table->likely_count = 0;
	table->lookups = 0;
	table->stale = true;
	mt_packing_forget(&table->packing);
}

int
mt_words_count(const MtWordTable *table)
{
	return table->count;
}

Size
mt_words_used(const MtWordTable *table)
{
	Size tuple_size = sizeof(uint64) * table->packing.nwords;

	return tuple_size * table->count +
		   (table->stale	  ? 0
			: table->is_array ? sizeof(uint32) << table->packing.bits
							  : 2 * (tuple_size + sizeof(uint64)) * table->count);
}

static pg_attribute_always_inline uint64
hash_tuple(const uint64 *words, Size stride, int nwords)
{
	uint64 hash = 0;

	for (int w = 0; w < nwords; w++)
		hash = mt_fold_product(hash + words[w * stride], MT_HASH_FACTOR);
	return hash * MT_HASH_FACTOR;
}

/* Tuples that are new go to the end of table->tuples, which must have room. */
static pg_attribute_always_inline void
probe_slots(MtWordTable *table, const uint64 *words, Size stride, int nrows,
			uint32 *restrict numbers, Probe how, int nwords)
{
	uint64 *slots = table->slots;
	uint64 *tuples = table->tuples;
	Size capacity = table->capacity;
	Size mask = ((Size) 1 << table->slot_bits) - 1;
	int shift = 64 - table->slot_bits;
	int prefetched =
		table->slot_bits > CACHED_SLOT_BITS ? nrows - PREFETCH_DISTANCE : 0;
	uint32 count = table->count;

	for (int i = 0; i < nrows; i++)
		numbers[i] = (uint32) (hash_tuple(words + i, stride, nwords) >> shift);
	for (int i = 0; i < nrows; i++)
	{
		uint64 *slot;
		uint64 number;

		if (i < prefetched)
			__builtin_prefetch(slots +
							   (Size) numbers[i + PREFETCH_DISTANCE] * (nwords + 1));

		/* One branch, taken only on a collision, serves both hit and miss. */
		for (Size place = numbers[i];; place = (place + 1) & mask)
		{
			uint64 difference = 0;

			slot = slots + place * (nwords + 1);
			number = slot[nwords];
			for (int w = 0; w < nwords; w++)
				difference |= slot[w] ^ words[w * stride + i];
			if (likely(Min(difference, number) == 0))
				break;
		}
		if (how == ADD_MANY || (how == ADD_FEW && unlikely(number == 0)))
		{
			uint32 is_new = number == 0;

			for (int w = 0; w < nwords; w++)
				tuples[w * capacity + count] = slot[w] = words[w * stride + i];
			count += is_new;
			slot[nwords] = number |= count & -is_new;
		}
		numbers[i] = (uint32) number - 1;
	}
	if (how != FIND)
	{
		table->few_are_new = count - table->count < (uint32) nrows / 16;
		table->count = (int) count;
	}
}

static void
add_to_array(MtWordTable *table, const uint64 *words, int nrows,
			 uint32 *restrict numbers)
{
	uint32 *restrict array = table->array;
	uint32 count = table->count;

#pragma GCC unroll 4
	for (int i = 0; i < nrows; i++)
	{
		uint32 number = array[words[i]];

		if (unlikely(number == MT_NONE))
		{
			table->tuples[count] = words[i];
			array[words[i]] = number = count++;
		}
		numbers[i] = number;
	}
	table->count = (int) count;
}

static void
add_packed(MtWordTable *table, const uint64 *words, Size stride, int nrows,
		   uint32 *numbers)
{
	int nwords = table->packing.nwords;

	if (table->is_array)
		add_to_array(table, words, nrows, numbers);
	else if (nwords == 1 && table->few_are_new)
		probe_slots(table, words, stride, nrows, numbers, ADD_FEW, 1);
	else if (nwords == 1)
		probe_slots(table, words, stride, nrows, numbers, ADD_MANY, 1);
	else if (nwords == 2 && table->few_are_new)
		probe_slots(table, words, stride, nrows, numbers, ADD_FEW, 2);
	else if (nwords == 2)
		probe_slots(table, words, stride, nrows, numbers, ADD_MANY, 2);
	else
		probe_slots(table, words, stride, nrows, numbers, ADD_MANY, nwords);
}

static bool
array_pays(const MtWordTable *table)
{
	int bits = table->packing.bits;

	if (table->packing.nwords > 1 || bits > MT_MAX_ARRAY_BITS)
		return false;

	double entries = (double) ((Size) 1 << bits);

	/* A hash table has twice as many slots as tuples, each as large as four entries. */
	bool is_dense = entries <= 8.0 * (double) pg_nextpower2_64(Max(table->count, 1));

	return bits <= FREE_ARRAY_BITS ||
		   (entries <= 8 * Max(table->lookups, table->anticipated) &&
			(is_dense || (bits <= SPARSE_ARRAY_BITS &&
						  entries * sizeof(uint32) <= table->max_array)));
}

/* Choose the structure for this many more tuples, and rebuild it if need be. */
static void
prepare(MtWordTable *table, int more)
{
	bool is_array = (table->is_array && !table->stale) || array_pays(table);
	int slot_bits = Max(table->slot_bits, FIRST_SLOT_BITS);

	double needed = table->count + more;

	/* Growing costs a probe for each tuple, so a table leaps where it can. */
	if (needed > (double) (INT64CONST(1) << slot_bits) / 2 &&
		needed > table->likely_count / 32)
		needed = Max(needed, table->likely_count * 0.8);
	while (!is_array && needed > (double) (INT64CONST(1) << slot_bits) / 2)
		slot_bits += table->count > 0 && table->likely_count < table->count &&
							 (Size) 64 << slot_bits < table->max_array
						 ? 2
						 : 1;
	if (!table->stale && is_array == table->is_array && slot_bits == table->slot_bits)
		return;

	Size size = is_array ? sizeof(uint32) << table->packing.bits
						 : sizeof(uint64) * (table->packing.nwords + 1) << slot_bits;
	int count = table->count;
	uint32 numbers[1024];

	if (size > table->granted)
	{
		table->slots = mt_large_grow(table->context, table->slots, 0, size);
		table->granted = size;
	}
	memset(table->slots, is_array ? 0xFF : 0, size);
	table->is_array = is_array;
	table->slot_bits = slot_bits;
	table->stale = false;
	for (table->count = 0; table->count < count;)
	{
		CHECK_FOR_INTERRUPTS();
		add_packed(table, table->tuples + table->count, table->capacity,
				   Min(count - table->count, (int) lengthof(numbers)), numbers);
	}
}

static void
reserve(MtWordTable *table, int more)
{
	/* A probe writes one tuple past the last. */
	if (table->count + more < table->capacity)
		return;

	int capacity = Max(table->capacity * 2, table->count + more + 1);
	int nwords = table->packing.nwords;
	uint64 *tuples = mt_large_alloc(table->context, sizeof(uint64) * nwords * capacity);

	for (int w = 0; w < nwords && table->count > 0; w++)
		memcpy(tuples + (Size) w * capacity, table->tuples + (Size) w * table->capacity,
			   sizeof(uint64) * table->count);
	mt_large_free(table->tuples);
	table->tuples = tuples;
	table->capacity = capacity;
	table->words_granted = nwords;
}

static void
repack(MtWordTable *table, MtArena *arena, const MtVector *const *fields)
{
	MtPacking old = table->packing;
	const MtVector **values = mt_arena_array(arena, const MtVector *, old.nfields);
	uint64 *tuples = table->tuples;

	old.fields = memcpy(mt_arena_array(arena, MtPackedField, old.nfields), old.fields,
						sizeof(MtPackedField) * old.nfields);
	mt_packing_include(&table->packing, fields);
	table->stale = true;
	if (table->packing.nwords > table->words_granted && table->capacity > 0)
	{
		table->words_granted = table->packing.nwords;
		table->tuples = mt_large_alloc(
			table->context, sizeof(uint64) * table->words_granted * table->capacity);
	}
	if (table->count > 0)
	{
		MtArena *scratch = mt_arena_create();

		for (int first = 0; first < table->count; first += MT_BATCH_ROWS)
		{
			int nrows = Min(table->count - first, MT_BATCH_ROWS);

			for (int i = 0; i < old.nfields; i++)
				values[i] = mt_packing_unpack(&old, scratch, i, tuples + first,
											  table->capacity, nrows);
			mt_packing_pack(&table->packing, scratch, values, nrows,
							table->tuples + first, table->capacity);
			mt_arena_reset(scratch);
		}
		mt_arena_destroy(scratch);
	}
	if (tuples != table->tuples)
		mt_large_free(tuples);
}

uint32 *
mt_words_add(MtWordTable *table, MtArena *arena, const MtVector *const *fields,
			 int nrows, bool blindly)
{
	MtPacking *packing = &table->packing;

	if (mt_packing_covers(packing, fields))
		mt_packing_include(packing, fields);
	else
		repack(table, arena, fields);

	uint32 *numbers = mt_arena_array(arena, uint32, nrows);

	reserve(table, nrows);
	if (blindly)
	{
		mt_packing_pack(packing, arena, fields, nrows, table->tuples + table->count,
						table->capacity);
		for (int i = 0; i < nrows; i++)
			numbers[i] = table->count + i;
		table->count += nrows;
		return numbers;
	}

	uint64 *words = mt_arena_array(arena, uint64, (Size) packing->nwords * nrows);

	mt_packing_pack(packing, arena, fields, nrows, words, nrows);
	table->lookups += nrows;
	prepare(table, nrows);
	add_packed(table, words, nrows, nrows, numbers);
	return numbers;
}

void
mt_words_anticipate(MtWordTable *table, double nrows, double ntuples)
{
	table->anticipated = nrows;
	table->likely_count = Min(ntuples, (double) table->max_array / 8);
}

void
mt_words_expect(MtWordTable *table, double nrows)
{
	table->lookups += nrows;

	/* Most lookups may miss, and a miss ends sooner in an emptier table. */
	prepare(table, Min(table->count * 3.0, Min(nrows, 8192)));
}

static MT_KERNEL void
forget_strangers(uint32 *restrict numbers, const uint8 *restrict strangers, int nrows)
{
	for (int i = 0; i < nrows; i++)
		numbers[i] |= -(uint32) strangers[i];
}

uint32 *
mt_words_find(MtWordTable *table, MtArena *arena, const MtVector *const *fields,
			  int nrows)
{
	const MtPacking *packing = &table->packing;
	uint64 *words = mt_arena_array(arena, uint64, (Size) packing->nwords * nrows);
	uint32 *restrict numbers = mt_arena_array(arena, uint32, nrows);
	const uint8 *strangers = mt_packing_strangers(packing, arena, fields, nrows);

	mt_packing_pack(packing, arena, fields, nrows, words, nrows);
	if (table->is_array)
	{
		const uint32 *restrict array = table->array;
		uint64 mask = (UINT64CONST(1) << packing->bits) - 1;

#pragma GCC unroll 4
		for (int i = 0; i < nrows; i++)
			numbers[i] = array[words[i] & mask];
	}
	else if (packing->nwords == 1)
		probe_slots(table, words, nrows, nrows, numbers, FIND, 1);
	else
		probe_slots(table, words, nrows, nrows, numbers, FIND, packing->nwords);
	if (strangers != NULL)
		forget_strangers(numbers, strangers, nrows);
	return numbers;
}

MtVector *
mt_words_field(const MtWordTable *table, MtArena *arena, int field, int first,
			   int count)
{
	return mt_packing_unpack(&table->packing, arena, field, table->tuples + first,
							 table->capacity, count);
}

bool
mt_words_range(const MtWordTable *table, int field, int64 *min, int64 *max)
{
	*min = table->packing.fields[field].min;
	*max = table->packing.fields[field].max;
	return *min <= *max;
}
