/*
 * keys.c
 *		Number the distinct keys of a GROUP BY or of a join's build side.
 */
#include "compat.h"

#include "column/batch.h"
#include "exec/table/interner.h"
#include "exec/table/keys.h"
#include "exec/table/words.h"

typedef struct KeyColumn
{
	MtEquality *equality;
	MtInterner *interner; /* NULL if the values are words */
	MtStore *originals;	  /* by key number; NULL if equal values are identical */
} KeyColumn;

struct MtKeyTable
{
	int nkeys;
	KeyColumn *columns;
	MtWordTable *words; /* NULL for a lone interned column, whose numbers serve */
};

MtKeyTable *
mt_keys_create(int nkeys, MtEquality *equalities)
{
	MtKeyTable *table = palloc0(sizeof(MtKeyTable));

	table->nkeys = nkeys;
	table->columns = palloc0(sizeof(KeyColumn) * nkeys);
	for (int i = 0; i < nkeys; i++)
	{
		KeyColumn *column = &table->columns[i];
		MtEqualityKind kind = equalities[i].kind;

		column->equality = &equalities[i];
		if (kind != MT_EQUAL_WORDS && kind != MT_EQUAL_FLOATS)
			mt_interner_init(column->interner = palloc(sizeof(MtInterner)),
							 column->equality);
		if (!mt_equality_is_exact(column->equality))
			mt_store_init(column->originals = palloc(sizeof(MtStore)),
						  &equalities[i].type);
	}
	if (nkeys != 1 || table->columns[0].interner == NULL)
		table->words = mt_words_create(nkeys, mt_hash_memory() / 8);
	return table;
}

void
mt_keys_reset(MtKeyTable *table)
{
	for (int i = 0; i < table->nkeys; i++)
	{
		if (table->columns[i].interner != NULL)
			mt_interner_reset(table->columns[i].interner);
		if (table->columns[i].originals != NULL)
			mt_store_reset(table->columns[i].originals);
	}
	if (table->words != NULL)
		mt_words_reset(table->words);
}

int
mt_keys_count(const MtKeyTable *table)
{
	return table->words != NULL ? mt_words_count(table->words)
								: table->columns[0].interner->values.count;
}

Size
mt_keys_used(const MtKeyTable *table)
{
	Size used = table->words != NULL ? mt_words_used(table->words) : 0;

	for (int i = 0; i < table->nkeys; i++)
	{
		if (table->columns[i].interner != NULL)
			used += mt_interner_used(table->columns[i].interner);
		if (table->columns[i].originals != NULL)
			used += mt_store_used(table->columns[i].originals);
	}
	return used;
}

/* Decimals are slow to intern, so those of a small range become a dictionary. */
static const MtVector *
as_dictionary(MtArena *arena, const MtVector *vector, int nrows)
{
	if (vector->rep != MT_REP_DECIMAL || vector->shape != MT_FLAT ||
		vector->display_scales != NULL)
		return vector;
	vector = mt_vector_bounded(arena, vector);
	if ((uint64) vector->max - (uint64) vector->min >= (uint64) nrows / 2)
		return vector;

	int nvalues = (int) (vector->max - vector->min) + 1;
	MtVector *dictionary = mt_vector_copy(arena, vector);
	int64 *values = mt_arena_array0(arena, int64, nvalues + 1);
	MtRow *codes = mt_arena_array(arena, MtRow, nrows);
	int64 min = vector->min;

	for (int i = 0; i < nvalues; i++)
		values[i] = min + i;
	for (int i = 0; i < nrows; i++)
		codes[i] = (MtRow) ((uint64) vector->ints[i] - (uint64) min);
	dictionary->nentries = nvalues;
	if (vector->nulls != NULL)
	{
		bool *nulls = mt_arena_array0(arena, bool, nvalues + 1);

		for (int i = 0; i < nrows; i++)
			codes[i] = vector->nulls[i] ? (MtRow) nvalues : codes[i];
		nulls[dictionary->nentries++] = true;
		dictionary->nulls = nulls;
	}
	dictionary->shape = MT_DICTIONARY;
	dictionary->ints = values;
	dictionary->codes = codes;
	dictionary->all_entries_used = false;
	return dictionary;
}

/* The same rows over only the entries that some row has. */
static const MtVector *
without_unused(MtArena *arena, const MtVector *vector, int nrows)
{
	if (vector->shape != MT_DICTIONARY || vector->all_entries_used)
		return vector;
	if (vector->nentries > nrows)
		return mt_vector_flatten(arena, vector, nrows);

	MtRow *renumbered = mt_arena_array0(arena, MtRow, vector->nentries);
	MtRow *used = mt_arena_array(arena, MtRow, vector->nentries);
	const MtRow *restrict codes = vector->codes;
	int nused = 0;

#pragma GCC unroll 8
	for (int i = 0; i < nrows; i++)
		renumbered[codes[i]] = 1;
	for (int i = 0; i < vector->nentries; i++)
	{
		int is_used = renumbered[i];

		used[nused] = (MtRow) i;
		renumbered[i] = (MtRow) nused;
		nused += is_used;
	}
	if (nused == vector->nentries)
		return vector;

	MtVector *result =
		mt_vector_copy(arena, mt_vector_gather_entries(arena, vector, used, nused));

	result->shape = MT_DICTIONARY;
	result->codes = mt_rows_compose(arena, renumbered, codes, nrows);
	return result;
}

/* A column as integers.  A value that is unknown and not added becomes -1. */
static const MtVector *
as_words(KeyColumn *column, MtArena *arena, const MtVector *vector, int nrows, bool add)
{
	if (column->interner == NULL)
	{
		vector = mt_equality_normalize(column->equality, arena, vector);
		return add ? mt_vector_bounded(arena, vector) : vector;
	}
	vector = as_dictionary(arena, vector, nrows);

	/* A few values that no row has do no harm, as they make no key. */
	if (vector->nentries > nrows / 16 || column->equality->kind == MT_EQUAL_BY_FUNCTION)
		vector = without_unused(arena, vector, nrows);
	vector = mt_equality_normalize(column->equality, arena, vector);

	const uint32 *numbers = mt_intern(column->interner, arena, vector, add);
	int64 *words = mt_arena_array(arena, int64, vector->nentries);
	MtVector *result = mt_vector_make(arena, MT_REP_INT, words, NULL, vector->nentries);

	for (int i = 0; i < vector->nentries; i++)
		words[i] = (int32) numbers[i];
	result->shape = vector->shape;
	result->codes = vector->codes;
	result->bounded = true;
	result->min = add ? 0 : -1;
	result->max = column->interner->values.count - 1;
	return result;
}

static void
keep_originals(MtKeyTable *table, MtArena *arena, const MtVector *const *keys,
			   const uint32 *numbers, uint32 next)
{
	int count = mt_keys_count(table) - (int) next;
	MtRow *rows = NULL;

	for (int k = 0; k < table->nkeys && count > 0; k++)
	{
		if (table->columns[k].originals == NULL)
			continue;
		if (rows == NULL)
		{
			rows = mt_arena_array(arena, MtRow, count);
			for (int i = 0, found = 0; found < count; i++)
				if (numbers[i] == next + found)
					rows[found++] = (MtRow) i;
		}
		mt_store_append(table->columns[k].originals, arena,
						mt_vector_gather(arena, keys[k], rows, count), count);
	}
}

static const uint32 *
look_up_rows(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows,
			 bool add)
{
	uint32 next = mt_keys_count(table);
	const uint32 *numbers;

	if (table->words == NULL)
		numbers = mt_intern(
			table->columns[0].interner, arena,
			mt_equality_normalize(table->columns[0].equality, arena, keys[0]), add);
	else
	{
		const MtVector **fields = mt_arena_array(arena, const MtVector *, table->nkeys);

		for (int i = 0; i < table->nkeys; i++)
			fields[i] = as_words(&table->columns[i], arena, keys[i], nrows, add);
		numbers = add ? mt_words_add(table->words, arena, fields, nrows)
					  : mt_words_find(table->words, arena, fields, nrows);
	}
	keep_originals(table, arena, keys, numbers, next);
	return numbers;
}

/* The only key that is not constant: -1 if there is none, -2 if there are more. */
static int
varying_key(const MtKeyTable *table, const MtVector *const *keys)
{
	int varying = -1;

	for (int i = 0; i < table->nkeys; i++)
		if (keys[i]->shape != MT_CONSTANT)
			varying = varying == -1 ? i : -2;
	return varying;
}

/* If one key alone varies and is a dictionary, only its entries are looked up. */
static const uint32 *
look_up(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows,
		int varying, bool add)
{
	if (varying < 0)
		return look_up_rows(table, arena, keys, nrows, add);

	const MtVector **entry_keys =
		memcpy(mt_arena_array(arena, const MtVector *, table->nkeys), keys,
			   sizeof(MtVector *) * table->nkeys);
	const MtVector *vector = as_dictionary(arena, keys[varying], nrows);

	if (add || vector->nentries > nrows)
		vector = without_unused(arena, vector, nrows);
	entry_keys[varying] = vector;
	if (vector->shape == MT_FLAT)
		return look_up_rows(table, arena, entry_keys, nrows, add);

	MtVector *entries = mt_vector_copy(arena, vector);
	const MtRow *restrict codes = vector->codes;
	uint32 *restrict numbers = mt_arena_array(arena, uint32, nrows);

	entries->shape = MT_FLAT;
	entries->codes = NULL;
	entry_keys[varying] = entries;

	const uint32 *restrict of_entry =
		look_up_rows(table, arena, entry_keys, entries->nentries, add);

#pragma GCC unroll 8
	for (int i = 0; i < nrows; i++)
		numbers[i] = of_entry[codes[i]];
	return numbers;
}

const uint32 *
mt_keys_add(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows,
			bool *same)
{
	int varying = varying_key(table, keys);

	*same = varying == -1;
	return look_up(table, arena, keys, *same ? 1 : nrows, varying, true);
}

void
mt_keys_expect(MtKeyTable *table, double nrows)
{
	if (table->words != NULL)
		mt_words_expect(table->words, nrows);
}

const uint32 *
mt_keys_find(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows)
{
	int varying = varying_key(table, keys);

	if (varying != -1)
		return look_up(table, arena, keys, nrows, varying, false);

	uint32 number = *look_up_rows(table, arena, keys, 1, false);
	uint32 *numbers = mt_arena_array(arena, uint32, nrows);

	for (int i = 0; i < nrows; i++)
		numbers[i] = number;
	return numbers;
}

const MtVector *
mt_keys_column(const MtKeyTable *table, MtArena *arena, int key, int first, int count)
{
	const KeyColumn *column = &table->columns[key];

	if (column->originals != NULL)
		return mt_store_slice(column->originals, arena, first, count);
	if (table->words == NULL)
		return mt_store_slice(&column->interner->values, arena, first, count);

	const MtVector *words = mt_words_field(table->words, arena, key, first, count);

	if (column->interner == NULL)
		return words;

	const MtStore *values = &column->interner->values;

	if (values->count <= count / 2)
	{
		MtVector *dictionary = mt_store_slice(values, arena, 0, values->count);
		MtRow *codes = mt_arena_array(arena, MtRow, count);

		for (int i = 0; i < count; i++)
			codes[i] = (MtRow) words->ints[i];
		dictionary->shape = MT_DICTIONARY;
		dictionary->codes = codes;
		return dictionary;
	}

	uint32 *numbers = mt_arena_array(arena, uint32, count);

	for (int i = 0; i < count; i++)
		numbers[i] = (uint32) words->ints[i];
	return mt_store_gather(values, arena, numbers, count, false);
}

bool
mt_keys_range(const MtKeyTable *table, int key, int64 *min, int64 *max)
{
	return mt_words_range(table->words, key, min, max);
}
