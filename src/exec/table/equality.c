/*
 * equality.c
 *		When two values are the same key, and a hash that agrees.
 */
#include "compat.h"

#include <math.h>

#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "column/decimal.h"
#include "exec/exec.h"
#include "exec/table/equality.h"

#define SALT_1 UINT64CONST(0xc2b2ae3d27d4eb4f)
#define SALT_2 UINT64CONST(0x165667b19e3779f9)
#define SALT_3 UINT64CONST(0xd6e8feb86659fd93)

/* A one-byte header, the digits and the scale: no numeric has an odd size. */
#define NORMAL_DECIMAL_SIZE (1 + sizeof(int64) + 1)

static MtEqualityKind
kind_of(Oid operator, Oid collation)
{
	switch (get_opcode(operator))
	{
		case F_BOOLEQ:
		case F_CHAREQ:
		case F_INT2EQ:
		case F_INT24EQ:
		case F_INT28EQ:
		case F_INT42EQ:
		case F_INT4EQ:
		case F_INT48EQ:
		case F_INT82EQ:
		case F_INT84EQ:
		case F_INT8EQ:
		case F_OIDEQ:
		case F_ENUM_EQ:
		case F_DATE_EQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return MT_EQUAL_WORDS;
		case F_FLOAT4EQ:
		case F_FLOAT48EQ:
		case F_FLOAT84EQ:
		case F_FLOAT8EQ:
			return MT_EQUAL_FLOATS;
		case F_NUMERIC_EQ:
			return MT_EQUAL_NUMERICS;
		case F_UUID_EQ:
		case F_BYTEAEQ:
			return MT_EQUAL_BYTES;
		case F_TEXTEQ:
			return OidIsValid(collation) && get_collation_isdeterministic(collation)
					   ? MT_EQUAL_BYTES
					   : MT_EQUAL_BY_FUNCTION;
		default:
			return MT_EQUAL_BY_FUNCTION;
	}
}

bool
mt_equality_supported(Oid operator, Oid collation)
{
	RegProcedure left_hash;
	RegProcedure right_hash;
	Oid left;
	Oid right;

	if (kind_of(operator, collation) != MT_EQUAL_BY_FUNCTION)
		return true;
	op_input_types(operator, & left, &right);
	return left == right && op_strict(operator) &&
		   get_op_hash_functions(operator, & left_hash, &right_hash);
}

void
mt_equality_init(MtEquality *equality, const MtType *type, Oid operator, Oid collation)
{
	RegProcedure hash;

	*equality = (MtEquality){kind_of(operator, collation), *type, collation};
	if (equality->kind != MT_EQUAL_BY_FUNCTION)
		return;
	if (!get_op_hash_functions(operator, & hash, NULL))
		elog(ERROR, "could not find hash function for hash operator %u", operator);
	fmgr_info(hash, &equality->hash);
	fmgr_info(get_opcode(operator), &equality->equal);
}

static Datum
normal_decimal(char *place, int64 value, int scale)
{
	for (; scale > 0 && value % 10 == 0; scale--)
		value /= 10;
	SET_VARSIZE_SHORT(place, NORMAL_DECIMAL_SIZE);
	memcpy(place + 1, &value, sizeof(value));
	place[1 + sizeof(value)] = (char) scale;
	return PointerGetDatum(place);
}

static Datum *
normal_numerics(MtArena *arena, const MtVector *vector)
{
	Datum *normal = mt_arena_array(arena, Datum, vector->nentries);
	char *places = mt_arena_alloc(arena, NORMAL_DECIMAL_SIZE * vector->nentries);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	for (int i = 0; i < vector->nentries; i++)
	{
		int64 value = vector->ints[i];
		int scale = vector->scale;

		if (mt_vector_entry_is_null(vector, i))
			continue;
		if (vector->rep == MT_REP_POINTER)
		{
			normal[i] = DirectFunctionCall1(numeric_trim_scale, vector->datums[i]);
			if (!mt_decimal_from_numeric(normal[i], &value, &scale))
				continue;
		}

		/* The one decimal that mt_decimal_from_numeric() does not give back. */
		normal[i] =
			value == PG_INT64_MIN
				? mt_decimal_to_numeric(value, scale, scale)
				: normal_decimal(places + NORMAL_DECIMAL_SIZE * i, value, scale);
	}
	MemoryContextSwitchTo(caller);
	return normal;
}

const MtVector *
mt_equality_normalize(const MtEquality *equality, MtArena *arena,
					  const MtVector *vector)
{
	if (equality->kind != MT_EQUAL_FLOATS && equality->kind != MT_EQUAL_NUMERICS)
		return vector;

	MtVector *normal = mt_vector_copy(arena, vector);

	normal->bounded = false;
	normal->display_scales = NULL;
	if (equality->kind == MT_EQUAL_NUMERICS)
	{
		normal->rep = MT_REP_POINTER;
		normal->datums = normal_numerics(arena, vector);
		return normal;
	}

	double *floats = mt_arena_array(arena, double, vector->nentries);
	double nan = get_float8_nan();

	for (int i = 0; i < vector->nentries; i++)
		floats[i] = isnan(vector->floats[i]) ? nan : vector->floats[i] + 0.0;
	normal->rep = MT_REP_INT;
	normal->floats = floats;
	return normal;
}

static inline uint64
hash_key_bytes(const char *bytes, Size size)
{
	const char *end = bytes + size;
	uint64 hash = SALT_1 + size;
	uint64 first;
	uint64 last;

	if (size >= 8)
	{
		/* The products are independent, so only the additions are in sequence. */
		for (; end - bytes > 16; bytes += 16)
			hash =
				hash * MT_HASH_FACTOR + mt_hash_mix(mt_load_word(bytes) ^ SALT_2,
													mt_load_word(bytes + 8) ^ SALT_3);
		first = mt_load_word(size >= 16 ? end - 16 : bytes);
		last = mt_load_word(end - 8);
	}
	else if (size >= 4)
	{
		uint32 low;
		uint32 high;

		memcpy(&low, bytes, sizeof(low));
		memcpy(&high, end - sizeof(high), sizeof(high));
		first = low;
		last = high;
	}
	else
	{
		first = size > 0 ? (uint8) bytes[0] | (uint8) bytes[size / 2] << 8 : 0;
		last = size > 0 ? (uint8) end[-1] : 0;
	}
	return mt_hash_mix(hash ^ mt_hash_mix(first ^ SALT_3, last ^ SALT_2),
					   MT_HASH_FACTOR);
}

uint64 *
mt_equality_hash(MtEquality *equality, MtArena *arena, const MtVector *vector)
{
	int n = vector->nentries;
	uint64 *hashes = mt_arena_array(arena, uint64, n);

	if (equality->kind == MT_EQUAL_BY_FUNCTION)
	{
		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

		for (int i = 0; i < n; i++)
			hashes[i] = mt_vector_entry_is_null(vector, i)
							? 0
							: mt_hash_mix(DatumGetUInt32(FunctionCall1Coll(
											  &equality->hash, equality->collation,
											  vector->datums[i])) ^
											  SALT_1,
										  MT_HASH_FACTOR);
		MemoryContextSwitchTo(caller);
	}
	else if (vector->rep == MT_REP_POINTER)
		for (int i = 0; i < n; i++)
		{
			Size size = 0;
			const char *bytes =
				mt_vector_entry_is_null(vector, i)
					? NULL
					: mt_key_bytes(&equality->type, vector->datums[i], &size);

			hashes[i] = bytes != NULL ? hash_key_bytes(bytes, size) : 0;
		}
	else
		for (int i = 0; i < n; i++)
			hashes[i] = mt_vector_entry_is_null(vector, i)
							? 0
							: mt_hash_mix(vector->ints[i] ^ SALT_1, SALT_2);
	return hashes;
}
