/*
 * bloom.c
 *		Hash values so that equal ones hash alike, and build filters of them.
 */
#include "compat.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "column/codec/hash.h"
#include "part/bloom.h"

#define BUCKET_WORDS 8
#define BITS_PER_VALUE 12

typedef enum HashKind
{
	HASH_NONE,
	HASH_WORD,
	HASH_FLOAT,
	HASH_NUMERIC,
	HASH_BYTES,
	HASH_PADDED_TEXT
} HashKind;

/* PostgreSQL's own hash functions are not promised to stay the same. */
static HashKind
hash_kind(const MtColumn *column)
{
	if (column->type.int_order)
		return HASH_WORD;
	switch (column->type.oid)
	{
		case OIDOID:
		case CHAROID:
		case PG_LSNOID:
			return HASH_WORD;
		case FLOAT4OID:
		case FLOAT8OID:
			return HASH_FLOAT;
		case NUMERICOID:
			return HASH_NUMERIC;
		case UUIDOID:
		case BYTEAOID:
		case MACADDROID:
		case MACADDR8OID:
		case INETOID:
		case CIDROID:
			return HASH_BYTES;
		case TEXTOID:
		case VARCHAROID:
			return get_collation_isdeterministic(column->collation) ? HASH_BYTES
																	: HASH_NONE;
		case BPCHAROID:
			return get_collation_isdeterministic(column->collation) ? HASH_PADDED_TEXT
																	: HASH_NONE;
		default:
			return type_is_enum(column->type.oid) ? HASH_WORD : HASH_NONE;
	}
}

static uint64
hash_float(double value)
{
	if (value == 0 || isnan(value))
		return mt_stable_hash_word(value != 0);
	return mt_stable_hash_word(mt_load64(&value));
}

static uint64
hash_varlena(HashKind kind, Datum datum)
{
	struct varlena *given = (struct varlena *) DatumGetPointer(datum);
	struct varlena *value = pg_detoast_datum_packed(given);
	const char *bytes = VARDATA_ANY(value);
	Size size = VARSIZE_ANY_EXHDR(value);

	if (kind == HASH_NUMERIC)
	{
		/* Equal numerics have the same digits, after a header of one or two words. */
		Size header = ((uint8) bytes[1] & 0x80) != 0 ? 2 : 4;

		bytes += header;
		size -= header;
	}
	while (kind == HASH_PADDED_TEXT && size > 0 && bytes[size - 1] == ' ')
		size--;

	uint64 hash = mt_stable_hash_bytes(bytes, size);

	if (value != given)
		pfree(value);
	return hash;
}

static uint64
hash_datum(HashKind kind, const MtType *type, Datum value)
{
	if (kind == HASH_FLOAT)
		return hash_float(type->length == 4 ? DatumGetFloat4(value)
											: DatumGetFloat8(value));
	if (kind == HASH_WORD)
		return mt_stable_hash_word(value << (64 - 8 * type->length));
	if (type->length > 0)
		return mt_stable_hash_bytes(DatumGetPointer(value), type->length);
	return hash_varlena(kind, value);
}

bool
mt_bloom_hash(const MtColumn *column, Datum value, uint64 *hash)
{
	HashKind kind = hash_kind(column);

	if (kind != HASH_NONE)
		*hash = hash_datum(kind, &column->type, value);
	return kind != HASH_NONE;
}

bool
mt_bloom_wanted(const MtColumn *column)
{
	return column->stored && column->bloom_filter && hash_kind(column) != HASH_NONE;
}

static inline Size
bucket_offset(uint64 hash, Size size)
{
	return ((hash >> 32) * (size / MT_BLOOM_BUCKET_BYTES) >> 32) *
		   MT_BLOOM_BUCKET_BYTES;
}

/* The bit of the bucket that the hash sets in one of its words. */
static inline int
bit_in_bucket(uint64 hash, int word)
{
	return 32 * word + (int) (hash * MT_HASH_A >> (59 - 5 * word) & 31);
}

/* Hash the entries into a table, whose empty slots are zero, and count them. */
static int
collect_hashes(MtArena *arena, const MtColumn *column, const MtVector *values,
			   uint64 *slots, uint32 mask)
{
	HashKind kind = hash_kind(column);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));
	int count = 0;

	for (int e = 0; e < values->nentries; e++)
	{
		if (mt_vector_entry_is_null(values, e))
			continue;

		uint64 hash = hash_datum(kind, &column->type,
								 mt_vector_entry_datum(values, &column->type, e)) |
					  1;
		uint32 slot = (hash >> 1) & mask;

		while (slots[slot] != 0 && slots[slot] != hash)
			slot = (slot + 1) & mask;
		count += slots[slot] == 0;
		slots[slot] = hash;
	}
	MemoryContextSwitchTo(caller);
	return count;
}

void
mt_bloom_build(MtBytesOut *out, MtArena *arena, const MtColumn *column,
			   const MtVector *values)
{
	uint32 nslots = pg_nextpower2_32(2 * values->nentries + 2);
	uint64 *slots = mt_arena_array0(arena, uint64, nslots);
	Size count = collect_hashes(arena, column, values, slots, nslots - 1);
	Size size = TYPEALIGN(MT_BLOOM_BUCKET_BYTES, count * BITS_PER_VALUE / 8 + 1);
	uint8 *filter = memset(mt_output_reserve(out, size), 0, size);

	for (uint32 slot = 0; slot < nslots; slot++)
		for (int word = 0; slots[slot] != 0 && word < BUCKET_WORDS; word++)
		{
			int bit = bit_in_bucket(slots[slot], word);

			filter[bucket_offset(slots[slot], size) + bit / 8] |= 1 << (bit % 8);
		}
	out->size += size;
}

bool
mt_bloom_probe(const MtBytesIn *filter, uint64 hash)
{
	Size size = filter->end - filter->next;

	if (size < MT_BLOOM_BUCKET_BYTES || size > PG_UINT32_MAX)
		mt_input_damaged(filter, "A bloom filter has an impossible size.");

	const char *bucket = filter->next + bucket_offset(hash, size);

	mt_input_fetch(filter, bucket, MT_BLOOM_BUCKET_BYTES);
	for (int word = 0; word < BUCKET_WORDS; word++)
	{
		int bit = bit_in_bucket(hash | 1, word);

		if (((uint8) bucket[bit / 8] >> (bit % 8) & 1) == 0)
			return false;
	}
	return true;
}
