/*
 * samples.c
 *		Vectors that reach every encoding, to start the fuzzer from.
 */
#include "compat.h"

#include "catalog/pg_type.h"

#include "column/codec/hash.h"
#include "column/decimal.h"
#include "fuzz.h"

#undef snprintf

const MtType fuzz_types[FUZZ_TYPES] = {
	{INT8OID, 8, TYPALIGN_DOUBLE, true, false, MT_REP_INT, true},
	{INT2OID, 2, TYPALIGN_SHORT, true, false, MT_REP_INT, true},
	{FLOAT8OID, 8, TYPALIGN_DOUBLE, true, false, MT_REP_FLOAT},
	{FLOAT4OID, 4, TYPALIGN_INT, true, false, MT_REP_FLOAT},
	{NUMERICOID, -1, TYPALIGN_INT, false, true, MT_REP_DECIMAL},
	{BYTEAOID, -1, TYPALIGN_INT, false, true, MT_REP_POINTER},
	{OIDVECTOROID, -1, TYPALIGN_DOUBLE, false, false, MT_REP_POINTER},
	{UUIDOID, 16, TYPALIGN_CHAR, false, false, MT_REP_POINTER},
};

static uint64
draw(uint64 seed, uint64 stream)
{
	return mt_stable_hash_word(seed * 1000003 + stream);
}

static int64
number_for_row(uint64 seed, int row)
{
	uint64 run = row / (draw(seed, 1) % 3 == 0 ? 1 + draw(seed, 2) % 40 : 1);
	uint64 random = draw(seed, 100 + run);
	int64 value = (int64) random >> (draw(seed, 3) % 64);

	switch (draw(seed, 4) % 6)
	{
		case 0:
			return (int64) draw(seed, 50 + random % 9) >> 20;
		case 1:
			return (int64) run * 1000 + value % 3;
		case 2:
			return random % 20 == 0 ? value
									: (int64) (draw(seed, 5) % 2 * (random >> 61));
		case 3:
			return value % 1000 * 24;
		default:
			return value;
	}
}

/* Padding makes blocks that are long enough for chunks, yet compress to little. */
static Datum
string_of(const MtType *type, int64 number, bool padded)
{
	char *value = palloc0(256);
	int length = snprintf(value + VARHDRSZ, 250, "https://example.org/%lld/%*s%c",
						  (long long) number, padded || number % 31 == 0 ? 200 : 0, "",
						  number % 17 == 0 ? (int) (1 + (uint64) number % 255) : '?');

	SET_VARSIZE(value, VARHDRSZ + length);
	return PointerGetDatum(type->length == -1 ? value : value + VARHDRSZ + 16);
}

static Datum
value_of(const MtType *type, int64 number, uint64 seed)
{
	double real = (double) number / (seed % 3 == 0 || number % 29 == 0 ? 7 : 100);
	int scale = seed % 4 == 0 ? (int) ((uint64) number % 3) : 2;

	switch (type->rep)
	{
		case MT_REP_INT:
			return (Datum) number;
		case MT_REP_FLOAT:
			return type->length == 4 ? Float4GetDatum((float4) real)
									 : Float8GetDatum(real);
		case MT_REP_DECIMAL:
			return mt_decimal_to_numeric(number, scale, scale);
		default:
			return string_of(type, number, seed % 3 == 0);
	}
}

const MtVector *
fuzz_vector(MtArena *arena, const MtType *type, uint64 seed, int nrows)
{
	static const uint64 null_percents[] = {0, 0, 0, 10, 95, 100};
	Datum *values = mt_arena_array(arena, Datum, nrows);
	bool *nulls = mt_arena_array(arena, bool, nrows);

	for (int row = 0; row < nrows; row++)
	{
		values[row] = value_of(type, number_for_row(seed, row), seed);
		nulls[row] = draw(~seed, row) % 100 <
					 null_percents[draw(seed, 6) % lengthof(null_percents)];
	}
	return mt_vector_from_datums(arena, type, values, nulls, nrows);
}

bool
fuzz_same_value(const MtType *type, const MtVector *a, int i, const MtVector *b, int j)
{
	bool a_null;
	bool b_null;
	Datum x = mt_vector_datum(a, type, i, &a_null);
	Datum y = mt_vector_datum(b, type, j, &b_null);

	if (a_null || b_null)
		return a_null == b_null;
	if (type->by_value)
		return x == y;

	const char *p = DatumGetPointer(x);
	const char *q = DatumGetPointer(y);

	if (type->length > 0)
		return memcmp(p, q, type->length) == 0;
	return VARSIZE_ANY_EXHDR(p) == VARSIZE_ANY_EXHDR(q) &&
		   memcmp(VARDATA_ANY(p), VARDATA_ANY(q), VARSIZE_ANY_EXHDR(p)) == 0;
}

void
fuzz_write_seed(int number, const char *bytes, Size size)
{
	const char *directory = getenv("FUZZ_CORPUS");
	char path[MAXPGPATH];

	if (directory == NULL)
		return;
	(void) snprintf(path, sizeof(path), "%s/seed-%d", directory, number);

	FILE *file = fopen(path, "wb");

	require(file != NULL);
	require(fwrite(bytes, 1, size, file) == size);
	require(fclose(file) == 0);
}
