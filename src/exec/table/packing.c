/*
 * packing.c
 *		Pack tuples of integers into as few bits as their ranges allow.
 */
#include "compat.h"

#include "port/pg_bitutils.h"

#include "column/codec/bitpack.h"
#include "column/simd.h"
#include "exec/table/packing.h"

/* After this many, a field also gains a bit, so that repacking stays rare. */
#define TIGHT_WIDENINGS 3

static int
bits_needed(const MtPackedField *field)
{
	return field->min >= field->max
			   ? 0
			   : pg_leftmost_one_pos64((uint64) field->max - (uint64) field->min) + 1;
}

void
mt_packing_init(MtPacking *packing, int nfields)
{
	packing->nfields = nfields;
	packing->fields = palloc0(sizeof(MtPackedField) * nfields);
	mt_packing_forget(packing);
}

void
mt_packing_forget(MtPacking *packing)
{
	packing->nwords = 1;
	packing->bits = 0;
	for (int i = 0; i < packing->nfields; i++)
	{
		MtPackedField *field = &packing->fields[i];

		*field = (MtPackedField){
			.min = PG_INT64_MAX, .max = PG_INT64_MIN, .usual_bits = bits_needed(field)};
	}
}

static inline bool
is_all_null(const MtVector *vector)
{
	return vector->nulls != NULL &&
		   memchr(vector->nulls, false, vector->nentries) == NULL;
}

static bool
covers_range(const MtPackedField *field, int64 min, int64 max)
{
	return min >= field->base &&
		   (uint64) max - (uint64) field->base <= mt_width_mask(field->bits);
}

bool
mt_packing_covers(const MtPacking *packing, const MtVector *const *vectors)
{
	for (int i = 0; i < packing->nfields; i++)
	{
		const MtPackedField *field = &packing->fields[i];
		const MtVector *vector = vectors[i];

		if ((vector->nulls != NULL && !field->nullable) ||
			(!covers_range(field, vector->min, vector->max) && !is_all_null(vector)))
			return false;
	}
	return true;
}

/* Spare codes go on the side where the range is growing. */
static void
widen(MtPackedField *field, int spare_bits)
{
	uint64 span = (uint64) field->max - (uint64) field->min;
	int bits = Max(bits_needed(field), field->usual_bits);
	bool falling = field->widenings > 0 && field->min < field->base;

	if (++field->widenings > TIGHT_WIDENINGS)
		bits = Min(Max(bits, field->bits + 1), 64);
	if (field->widenings > 1 && bits < 64)
		bits += Min(spare_bits, 64 - bits);

	uint64 spare = mt_width_mask(bits) - span;
	uint64 room_below = (uint64) field->min - (uint64) PG_INT64_MIN;
	uint64 below = falling ? spare / 2 + spare % 2 : 0;

	/* Counts and ids start near zero, and then need no second widening. */
	if (field->min >= 0 && (uint64) field->min <= spare)
		below = field->min;
	field->bits = bits;
	field->base = (int64) ((uint64) field->min -
						   Min(bits == 64 ? room_below : below, room_below));
}

static void
place(MtPacking *packing, int bits, int *word, int *shift)
{
	if (packing->bits + bits > 64)
	{
		packing->nwords++;
		packing->bits = 0;
	}
	*word = packing->nwords - 1;
	*shift = bits > 0 ? packing->bits : 0;
	packing->bits += bits;
}

void
mt_packing_include(MtPacking *packing, const MtVector *const *vectors)
{
	/* Once no array can serve, bits that the word has anyway cost nothing. */
	int spare_bits = packing->nwords > 1 || packing->bits > MT_MAX_ARRAY_BITS
						 ? (64 - packing->bits) / (2 * packing->nfields)
						 : 0;

	packing->nwords = 1;
	packing->bits = 0;
	for (int i = 0; i < packing->nfields; i++)
	{
		MtPackedField *field = &packing->fields[i];

		field->nullable |= vectors[i]->nulls != NULL;
		if (!is_all_null(vectors[i]))
		{
			field->min = Min(field->min, vectors[i]->min);
			field->max = Max(field->max, vectors[i]->max);
			if (!covers_range(field, field->min, field->max))
				widen(field, spare_bits);
		}
		place(packing, field->bits, &field->word, &field->shift);
		place(packing, field->nullable, &field->null_word, &field->null_shift);
	}
}

static MT_KERNEL void
pack_values(uint64 *restrict out, const int64 *restrict values,
			const uint8 *restrict nulls, int n, uint64 base, int shift, bool first)
{
	if (nulls != NULL)
		for (int i = 0; i < n; i++)
			out[i] = (first ? 0 : out[i]) |
					 (((uint64) values[i] - base) & ((uint64) nulls[i] - 1)) << shift;
	else if (first)
		for (int i = 0; i < n; i++)
			out[i] = ((uint64) values[i] - base) << shift;
	else
		for (int i = 0; i < n; i++)
			out[i] |= ((uint64) values[i] - base) << shift;
}

static MT_KERNEL void
pack_nulls(uint64 *restrict out, const uint8 *restrict nulls, int n, int shift,
		   bool first)
{
	for (int i = 0; i < n; i++)
		out[i] = (first ? 0 : out[i]) | (uint64) nulls[i] << shift;
}

static MT_KERNEL void
pack_constant(uint64 *restrict out, uint64 bits, int n, bool first)
{
	for (int i = 0; i < n; i++)
		out[i] = (first ? 0 : out[i]) | bits;
}

/* Give each row the bits of its entry. */
static void
spread(uint64 *restrict out, const uint64 *restrict entries, const MtVector *vector,
	   int nrows, bool first)
{
	const MtRow *restrict codes = vector->codes;

	if (vector->shape == MT_CONSTANT)
		pack_constant(out, entries[0], nrows, first);
	else if (first)
#pragma GCC unroll 4
		for (int i = 0; i < nrows; i++)
			out[i] = entries[codes[i]];
	else
#pragma GCC unroll 4
		for (int i = 0; i < nrows; i++)
			out[i] |= entries[codes[i]];
}

void
mt_packing_pack(const MtPacking *packing, MtArena *arena,
				const MtVector *const *vectors, int nrows, uint64 *words, Size stride)
{
	for (int w = 0; w < packing->nwords; w++)
	{
		uint64 *out = words + w * stride;
		bool first = true;

		for (int i = 0; i < packing->nfields; i++)
		{
			const MtPackedField *field = &packing->fields[i];
			const MtVector *vector = vectors[i];
			const uint8 *nulls = (const uint8 *) vector->nulls;
			bool has_value = field->word == w && field->bits > 0;
			bool has_null = field->null_word == w && field->nullable && nulls != NULL;
			bool flat = vector->shape == MT_FLAT;
			int n = flat ? nrows : vector->nentries;

			if (!has_value && !has_null)
				continue;

			uint64 *bits = flat ? out : mt_arena_array(arena, uint64, n);

			if (has_value)
				pack_values(bits, vector->ints, nulls, n, field->base, field->shift,
							first || !flat);
			if (has_null)
				pack_nulls(bits, nulls, n, field->null_shift,
						   (first || !flat) && !has_value);
			if (!flat)
				spread(out, bits, vector, nrows, first);
			first = false;
		}
		if (first)
			memset(out, 0, sizeof(uint64) * nrows);
	}
}

static MT_KERNEL void
flag_outside(uint8 *restrict flags, const int64 *restrict values,
			 const uint8 *restrict nulls, int n, int64 min, int64 max)
{
	for (int i = 0; i < n; i++)
		flags[i] |= (values[i] < min) | (values[i] > max);
	for (int i = 0; nulls != NULL && i < n; i++)
		flags[i] |= nulls[i];
}

uint8 *
mt_packing_strangers(const MtPacking *packing, MtArena *arena,
					 const MtVector *const *vectors, int nrows)
{
	uint8 *flags = NULL;

	for (int i = 0; i < packing->nfields; i++)
	{
		const MtPackedField *field = &packing->fields[i];
		const MtVector *vector = vectors[i];

		if (vector->nulls == NULL && vector->bounded &&
			covers_range(field, vector->min, vector->max))
			continue;
		if (flags == NULL)
			flags = mt_arena_array0(arena, uint8, nrows);
		vector = mt_vector_flatten(arena, vector, nrows);
		flag_outside(flags, vector->ints, (const uint8 *) vector->nulls, nrows,
					 field->min, field->max);
	}
	return flags;
}

static MT_KERNEL void
unpack_values(int64 *restrict out, const uint64 *restrict words, int n, uint64 base,
			  int shift, uint64 mask)
{
	for (int i = 0; i < n; i++)
		out[i] = (int64) ((words[i] >> shift & mask) + base);
}

MtVector *
mt_packing_unpack(const MtPacking *packing, MtArena *arena, int index,
				  const uint64 *words, Size stride, int nrows)
{
	const MtPackedField *field = &packing->fields[index];
	int64 *values = mt_arena_array(arena, int64, nrows);
	bool *nulls = field->nullable ? mt_arena_array(arena, bool, nrows) : NULL;
	MtVector *vector = mt_vector_make(arena, MT_REP_INT, values, nulls, nrows);

	unpack_values(values, words + field->word * stride, nrows, field->base,
				  field->shift, mt_width_mask(field->bits));
	for (int i = 0; nulls != NULL && i < nrows; i++)
		nulls[i] = words[field->null_word * stride + i] >> field->null_shift & 1;
	vector->bounded = field->min <= field->max;
	vector->min = field->min;
	vector->max = field->max;
	return vector;
}
