/*
 * vector.c
 *		Make vectors, and change their shape.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "fmgr.h"

#include "column/decimal.h"
#include "column/gather.h"
#include "column/loops.h"
#include "column/simd.h"
#include "column/vector.h"

MtVector *
mt_vector_make(MtArena *arena, MtRep rep, const void *words, const bool *nulls,
			   int nentries)
{
	MtVector *vector = mt_arena_alloc(arena, sizeof(MtVector));

	*vector = (MtVector){.shape = MT_FLAT,
						 .rep = rep,
						 .nentries = nentries,
						 .ints = words,
						 .nulls = nulls};
	return vector;
}

MtVector *
mt_vector_copy(MtArena *arena, const MtVector *vector)
{
	return memcpy(mt_arena_alloc(arena, sizeof(MtVector)), vector, sizeof(MtVector));
}

const MtRow *
mt_all_rows(void)
{
	static MtRow rows[MT_BATCH_ROWS];

	if (unlikely(rows[1] == 0))
		for (int i = 0; i < MT_BATCH_ROWS; i++)
			rows[i] = (MtRow) i;
	return rows;
}

/* Turn a vector of numerics into decimals, if they all fit one scale. */
static void
try_decimals(MtArena *arena, MtVector *vector)
{
	int n = vector->nentries;
	int64 *values = mt_arena_array(arena, int64, n);
	uint8 *scales = mt_arena_array(arena, uint8, n);
	int lowest = MT_DECIMAL_MAX_SCALE;
	int highest = 0;

	for (int i = 0; i < n; i++)
	{
		int scale = 0;

		values[i] = 0;
		if (!mt_vector_entry_is_null(vector, i))
		{
			if (!mt_decimal_from_numeric(vector->datums[i], &values[i], &scale))
				return;
			lowest = Min(lowest, scale);
			highest = Max(highest, scale);
		}
		scales[i] = (uint8) scale;
	}
	if (lowest < highest)
	{
		for (int i = 0; i < n; i++)
			if (pg_mul_s64_overflow(values[i], mt_powers_of_ten[highest - scales[i]],
									&values[i]))
				return;
		vector->display_scales = scales;
	}
	vector->rep = MT_REP_DECIMAL;
	vector->ints = values;
	vector->scale = highest;
}

static const Datum *
detoast_all(MtArena *arena, const MtType *type, const Datum *values, const bool *nulls,
			int nrows)
{
	Datum *copy = NULL;

	for (int i = 0; i < nrows; i++)
	{
		struct varlena *value = (struct varlena *) DatumGetPointer(values[i]);

		if ((nulls != NULL && nulls[i]) || VARATT_IS_4B_U(value) ||
			(type->packable && VARATT_IS_SHORT(value) && !VARATT_IS_EXTERNAL(value)))
			continue;
		if (copy == NULL)
			copy = memcpy(mt_arena_array(arena, Datum, nrows), values,
						  sizeof(Datum) * nrows);

		MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

		copy[i] = PointerGetDatum(pg_detoast_datum(value));
		MemoryContextSwitchTo(caller);
	}
	return copy != NULL ? copy : values;
}

/* Equal values must be equal words, whichever macro made their Datums. */
static MT_KERNEL void
sign_extend(int64 *restrict out, const Datum *restrict values, int length, int nrows)
{
	if (length == 4)
		for (int i = 0; i < nrows; i++)
			out[i] = (int32) values[i];
	else if (length == 2)
		for (int i = 0; i < nrows; i++)
			out[i] = (int16) values[i];
	else
		for (int i = 0; i < nrows; i++)
			out[i] = (int64) (values[i] << 56) >> 56;
}

MtVector *
mt_vector_from_datums(MtArena *arena, const MtType *type, const Datum *values,
					  const bool *nulls, int nrows)
{
	if (nulls != NULL && memchr(nulls, true, nrows) == NULL)
		nulls = NULL;

	MtVector *vector = mt_vector_make(arena, type->rep, values, nulls, nrows);

	if (type->oid == FLOAT4OID)
	{
		double *floats = mt_arena_array(arena, double, nrows);

		for (int i = 0; i < nrows; i++)
			floats[i] = DatumGetFloat4(values[i]);
		vector->floats = floats;
	}
	else if (type->by_value && type->length < 8)
	{
		int64 *ints = mt_arena_array(arena, int64, nrows);

		sign_extend(ints, values, type->length, nrows);
		vector->ints = ints;
	}
	else if (type->length == -1)
	{
		vector->rep = MT_REP_POINTER;
		vector->datums = detoast_all(arena, type, values, nulls, nrows);
		if (type->rep == MT_REP_DECIMAL)
			try_decimals(arena, vector);
	}
	return vector;
}

MtVector *
mt_vector_constant(MtArena *arena, const MtType *type, Datum value, bool isnull)
{
	Datum *word = mt_arena_array(arena, Datum, 1);
	bool *null = mt_arena_array(arena, bool, 1);

	*word = isnull ? (Datum) 0 : value;
	*null = isnull;

	MtVector *vector = mt_vector_from_datums(arena, type, word, null, 1);

	vector->shape = MT_CONSTANT;
	vector->bounded = vector->rep == MT_REP_INT || vector->rep == MT_REP_DECIMAL;
	vector->min = vector->max = vector->ints[0];
	return vector;
}

static inline int
display_scale(const MtVector *vector, int entry)
{
	return vector->display_scales ? vector->display_scales[entry] : vector->scale;
}

Datum
mt_vector_entry_datum(const MtVector *vector, const MtType *type, int entry)
{
	if (vector->rep == MT_REP_DECIMAL)
		return mt_decimal_to_numeric(vector->ints[entry], vector->scale,
									 display_scale(vector, entry));
	if (vector->rep == MT_REP_FLOAT && type->oid == FLOAT4OID)
		return Float4GetDatum((float4) vector->floats[entry]);
	return vector->datums[entry];
}

/* Scalar loads beat the gather instructions on most processors. */
#define GATHER(type, source, rows, nrows)                                              \
	({                                                                                 \
		type *out_ = mt_arena_array(arena, type, nrows);                               \
		mt_gather(out_, source, sizeof(type), rows, nrows);                            \
		out_;                                                                          \
	})

const MtVector *
mt_vector_gather_entries(MtArena *arena, const MtVector *vector, const MtRow *entries,
						 int nentries)
{
	MtVector *result = mt_vector_copy(arena, vector);

	result->shape = MT_FLAT;
	result->nentries = nentries;
	result->codes = NULL;
	result->bytes_begin = result->bytes_end = NULL;
	result->ints = GATHER(int64, vector->ints, entries, nentries);
	if (vector->nulls != NULL)
		result->nulls = GATHER(bool, vector->nulls, entries, nentries);
	if (vector->display_scales != NULL)
		result->display_scales =
			GATHER(uint8, vector->display_scales, entries, nentries);
	return result;
}

const MtVector *
mt_vector_gather(MtArena *arena, const MtVector *vector, const MtRow *rows, int nrows)
{
	if (vector->shape == MT_CONSTANT)
		return vector;
	if (vector->shape == MT_FLAT)
		return mt_vector_gather_entries(arena, vector, rows, nrows);

	const MtRow *codes = GATHER(MtRow, vector->codes, rows, nrows);

	if (nrows < vector->nentries)
		return mt_vector_gather_entries(arena, vector, codes, nrows);

	MtVector *result = mt_vector_copy(arena, vector);

	result->codes = codes;
	result->all_entries_used = false;
	return result;
}

const MtVector *
mt_vector_flatten(MtArena *arena, const MtVector *vector, int nrows)
{
	if (vector->shape == MT_FLAT)
		return vector;
	if (vector->shape == MT_DICTIONARY)
		return mt_vector_gather_entries(arena, vector, vector->codes, nrows);

	MtVector *result = mt_vector_copy(arena, vector);
	int64 *words = mt_arena_array(arena, int64, nrows);

	mt_fill_words(words, vector->ints[0], nrows);
	result->shape = MT_FLAT;
	result->nentries = nrows;
	result->ints = words;
	result->bytes_begin = result->bytes_end = NULL;
	result->nulls = mt_vector_entry_is_null(vector, 0)
						? memset(mt_arena_alloc(arena, nrows), true, nrows)
						: NULL;
	if (vector->display_scales != NULL)
		result->display_scales =
			memset(mt_arena_alloc(arena, nrows), vector->display_scales[0], nrows);
	return result;
}

const MtVector *
mt_vector_undecimal(MtArena *arena, const MtVector *vector)
{
	if (vector->rep != MT_REP_DECIMAL)
		return vector;

	MtVector *result = mt_vector_copy(arena, vector);
	Datum *datums = mt_arena_array(arena, Datum, vector->nentries);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));

	for (int i = 0; i < vector->nentries; i++)
		datums[i] = mt_vector_entry_is_null(vector, i)
						? (Datum) 0
						: mt_decimal_to_numeric(vector->ints[i], vector->scale,
												display_scale(vector, i));
	MemoryContextSwitchTo(caller);
	result->rep = MT_REP_POINTER;
	result->datums = datums;
	result->bounded = false;
	result->scale = 0;
	result->display_scales = NULL;
	return result;
}

const MtVector *
mt_vector_bounded(MtArena *arena, const MtVector *vector)
{
	if (vector->bounded)
		return vector;

	MtVector *result = mt_vector_copy(arena, vector);

	mt_find_bounds(vector->ints, vector->nulls, vector->nentries, &result->min,
				   &result->max);
	result->bounded = true;
	return result;
}

static MT_KERNEL void
multiply_words(int64 *restrict out, const int64 *restrict in, int64 factor, int n)
{
	for (int i = 0; i < n; i++)
		out[i] = (int64) ((uint64) in[i] * (uint64) factor);
}

const MtVector *
mt_vector_rescale(MtArena *arena, const MtVector *vector, int scale)
{
	if (vector->scale == scale)
		return vector;

	int64 factor = mt_powers_of_ten[scale - vector->scale];
	MtVector *result = mt_vector_copy(arena, mt_vector_bounded(arena, vector));
	int n = vector->nentries;

	if (pg_mul_s64_overflow(result->min, factor, &result->min) ||
		pg_mul_s64_overflow(result->max, factor, &result->max))
		return NULL;

	int64 *ints = mt_arena_array(arena, int64, n);

	multiply_words(ints, vector->ints, factor, n);
	result->ints = ints;
	result->scale = scale;
	if (vector->display_scales == NULL)
		result->display_scales = memset(mt_arena_alloc(arena, n), vector->scale, n);
	return result;
}

/* Give numeric vectors one representation and, if it is decimal, one scale. */
static const MtVector *const *
unify_numerics(MtArena *arena, int nsources, const MtVector *const *sources)
{
	const MtVector **unified = mt_arena_array(arena, const MtVector *, nsources);
	bool decimal = true;
	int scale = 0;

	for (int s = 0; s < nsources; s++)
	{
		decimal &= sources[s]->rep == MT_REP_DECIMAL;
		scale = Max(scale, sources[s]->scale);
	}
	for (int s = 0; s < nsources && decimal; s++)
		decimal = (unified[s] = mt_vector_rescale(arena, sources[s], scale)) != NULL;
	for (int s = 0; s < nsources && !decimal; s++)
		unified[s] = mt_vector_undecimal(arena, sources[s]);
	return unified;
}

const MtVector *
mt_vector_scatter(MtArena *arena, int nsources, const MtVector *const *sources,
				  const MtRow *const *targets, const int *counts, int nrows)
{
	sources = unify_numerics(arena, nsources, sources);

	int64 *words = mt_arena_array(arena, int64, nrows);
	bool *nulls = NULL;
	uint8 *scales = NULL;
	MtVector *result = mt_vector_make(arena, sources[0]->rep, words, NULL, nrows);

	result->scale = sources[0]->scale;
	result->bounded = true;
	result->min = sources[0]->min;
	result->max = sources[0]->max;
	for (int s = 0; s < nsources; s++)
	{
		const MtVector *source = mt_vector_flatten(arena, sources[s], counts[s]);
		const MtRow *target = targets[s];
		int count = counts[s];

		for (int i = 0; i < count; i++)
			words[target[i]] = source->ints[i];
		if (source->nulls != NULL)
		{
			if (nulls == NULL)
				nulls = mt_arena_array0(arena, bool, nrows);
			for (int i = 0; i < count; i++)
				nulls[target[i]] = source->nulls[i];
		}
		if (source->display_scales != NULL)
		{
			if (scales == NULL)
				scales = memset(mt_arena_alloc(arena, nrows), result->scale, nrows);
			for (int i = 0; i < count; i++)
				scales[target[i]] = source->display_scales[i];
		}
		result->bounded &= source->bounded;
		result->min = Min(result->min, source->min);
		result->max = Max(result->max, source->max);
	}
	result->nulls = nulls;
	result->display_scales = scales;
	return result;
}
