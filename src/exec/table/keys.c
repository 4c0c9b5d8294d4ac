/*
 * keys.c
 *		Number the distinct keys of a GROUP BY or of a join's build side.
 */
#include "compat.h"

#include "column/simd.h"
#include "exec/table/interner.h"
#include "exec/table/keys.h"
#include "exec/table/repeats.h"
#include "exec/table/run.h"
#include "exec/table/words.h"

/* Shorter runs do not repay the start of a SIMD loop. */
#define LONG_RUN_ROWS 24

#define FILL_WIDTH 16

typedef struct KeyColumn
{
	MtEquality *equality;
	int field;			  /* its first among the words */
	MtInterner *interner; /* for values that words cannot hold */
	MtStore *originals;	  /* by key number; NULL if equal values are identical */
} KeyColumn;

struct MtKeyTable
{
	int nkeys;
	int nfields;
	KeyColumn *columns;
	MtWordTable *words; /* NULL for a lone interned column, whose numbers serve */
	bool blind;
	double lookups;
};

static void
init_column(KeyColumn *column, MtEquality *equality)
{
	column->equality = equality;
	if (!mt_equality_is_exact(equality))
		mt_store_init(column->originals = palloc(sizeof(MtStore)), &equality->type);
	if (equality->kind == MT_EQUAL_NUMERICS)
	{
		equality = palloc(sizeof(MtEquality));
		*equality = (MtEquality){MT_EQUAL_BYTES, column->equality->type};
		equality->type.rep = MT_REP_POINTER;
	}
	if (mt_equality_words(equality) == 0)
		mt_interner_init(column->interner = palloc(sizeof(MtInterner)), equality);
}

MtKeyTable *
mt_keys_create(int nkeys, MtEquality *equalities)
{
	MtKeyTable *table = palloc0(sizeof(MtKeyTable));

	table->nkeys = nkeys;
	table->columns = palloc0(sizeof(KeyColumn) * nkeys);
	for (int i = 0; i < nkeys; i++)
	{
		init_column(&table->columns[i], &equalities[i]);
		table->columns[i].field = table->nfields;
		table->nfields += Max(mt_equality_words(&equalities[i]), 1);
	}
	if (nkeys != 1 || mt_equality_words(&equalities[0]) > 0)
		table->words = mt_words_create(table->nfields, mt_hash_memory() / 8);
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
	table->blind = false;
	table->lookups = 0;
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

void
mt_keys_add_blindly(MtKeyTable *table)
{
	table->blind = true;
}

double
mt_keys_lookups(const MtKeyTable *table)
{
	return table->lookups;
}

/* Give each of some entries a new number, without looking for it. */
static const uint32 *
append_blindly(MtInterner *interner, MtArena *arena, const MtVector *entries, int count)
{
	uint32 *numbers = mt_arena_array(arena, uint32, count);

	for (int i = 0; i < count; i++)
		numbers[i] = interner->values.count + i;
	mt_store_append(&interner->values, arena, entries, count);
	return numbers;
}

static const MtVector *
entries_of(MtArena *arena, const MtVector *vector)
{
	MtVector *entries = mt_vector_copy(arena, vector);

	entries->shape = MT_FLAT;
	entries->codes = NULL;
	return entries;
}

/* The numbers of the entries as integers.  One that is unknown becomes -1. */
static const MtVector *
intern_entries(KeyColumn *column, MtArena *arena, const MtVector *vector, int nrows,
			   bool add, bool blind)
{
	bool many = vector->nentries > Max(nrows / 16, MT_MAX_SHARED_ENTRIES);

	/* A few values that no row has do no harm, as they make no key. */
	if (many || column->equality->kind == MT_EQUAL_BY_FUNCTION)
		vector = mt_without_unused_entries(arena, vector, nrows);

	const uint32 *numbers =
		many && blind ? append_blindly(column->interner, arena,
									   entries_of(arena, vector), vector->nentries)
					  : mt_intern(column->interner, arena, vector, add);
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
set_fields(KeyColumn *column, MtArena *arena, const MtVector *vector, int nrows,
		   bool add, bool blind, const MtVector **fields)
{
	int nwords = mt_equality_words(column->equality);

	if (nwords == 0)
	{
		fields[0] = intern_entries(column, arena, vector, nrows, add, blind);
		return;
	}

	const MtVector *large = mt_equality_split(column->equality, arena, vector, fields);

	if (large != NULL)
	{
		const uint32 *numbers = mt_intern(column->interner, arena, large, add);

		for (int i = 0; i < large->nentries; i++)
			if (!large->nulls[i])
				((int64 *) fields[0]->ints)[i] = (int32) numbers[i];
	}
	for (int w = 0; add && w < nwords; w++)
		fields[w] = mt_vector_bounded(arena, fields[w]);
}

static void
keep_originals(MtKeyTable *table, MtArena *arena, const MtVector *const *keys,
			   const uint32 *numbers, int nrows, uint32 next)
{
	int count = mt_keys_count(table) - (int) next;
	MtRow *rows = NULL;

	for (int k = 0; k < table->nkeys && count > 0; k++)
	{
		if (table->columns[k].originals == NULL)
			continue;
		if (rows == NULL && count < nrows)
		{
			rows = mt_arena_array(arena, MtRow, count);
			for (int i = 0, found = 0; found < count; i++)
			{
				rows[found] = (MtRow) i;
				found += numbers[i] == next + found;
			}
		}
		mt_store_append(table->columns[k].originals, arena,
						rows != NULL ? mt_vector_gather(arena, keys[k], rows, count)
									 : keys[k],
						count);
	}
}

static const uint32 *
look_up_rows(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows,
			 bool add)
{
	uint32 next = mt_keys_count(table);
	const uint32 *numbers;

	if (table->words != NULL)
	{
		const MtVector **fields =
			mt_arena_array(arena, const MtVector *, table->nfields);

		for (int i = 0; i < table->nkeys; i++)
			set_fields(&table->columns[i], arena, keys[i], nrows, add, table->blind,
					   fields + table->columns[i].field);
		numbers = add ? mt_words_add(table->words, arena, fields, nrows, table->blind)
					  : mt_words_find(table->words, arena, fields, nrows);
	}
	else if (table->blind)
		numbers = append_blindly(table->columns[0].interner, arena, keys[0], nrows);
	else
		numbers = mt_intern(table->columns[0].interner, arena, keys[0], add);
	table->lookups += nrows;
	keep_originals(table, arena, keys, numbers, nrows, next);
	return numbers;
}

static const uint32 *
spread_numbers(MtArena *arena, const uint32 *restrict numbers,
			   const MtRow *restrict codes, int nrows)
{
	uint32 *restrict by_row = mt_arena_array(arena, uint32, nrows);

#pragma GCC unroll 8
	for (int i = 0; i < nrows; i++)
		by_row[i] = numbers[codes[i]];
	return by_row;
}

/* The only key that is not constant, if it is a dictionary; else -1. */
static int
lone_dictionary(const MtKeyTable *table, const MtVector *const *keys)
{
	int found = -1;

	for (int i = 0; i < table->nkeys; i++)
	{
		if (keys[i]->shape == MT_CONSTANT)
			continue;
		if (keys[i]->shape == MT_FLAT || found >= 0)
			return -1;
		found = i;
	}
	return found;
}

/* If one key alone varies and is a dictionary, only its entries are looked up. */
static const uint32 *
look_up(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows,
		bool add)
{
	int varying = lone_dictionary(table, keys);

	if (varying < 0)
		return look_up_rows(table, arena, keys, nrows, add);

	const MtVector **entry_keys =
		memcpy(mt_arena_array(arena, const MtVector *, table->nkeys), keys,
			   sizeof(MtVector *) * table->nkeys);
	const MtVector *vector = keys[varying];

	if (add || vector->nentries > nrows)
		vector = mt_without_unused_entries(arena, vector, nrows);

	entry_keys[varying] = entries_of(arena, vector);

	const uint32 *numbers =
		look_up_rows(table, arena, entry_keys, vector->nentries, add);

	return vector->shape == MT_FLAT
			   ? numbers
			   : spread_numbers(arena, numbers, vector->codes, nrows);
}

/* Sorted data comes in runs, and only the first row of each is looked up. */
static MtNumbering
number_rows(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows,
			bool add)
{
	/* Looking up a dictionary's entries is nearly as good. */
	int least_length = lone_dictionary(table, keys) < 0 ? 2 : add ? 4 : LONG_RUN_ROWS;
	MtRepeats repeats = mt_find_repeats(arena, table->nkeys, keys, nrows, least_length);

	if (repeats.nruns == 0)
		return (MtNumbering){arena, nrows, 0, look_up(table, arena, keys, nrows, add)};

	const MtVector **firsts = mt_arena_array(arena, const MtVector *, table->nkeys);

	for (int i = 0; i < table->nkeys; i++)
		firsts[i] = mt_vector_gather(arena, keys[i], repeats.first_rows, repeats.nruns);

	const uint32 *numbers = look_up(table, arena, firsts, repeats.nruns, add);

	int *starts = mt_arena_array(arena, int, repeats.nruns + 1);

	for (int i = 0; i < repeats.nruns; i++)
		starts[i] = repeats.first_rows[i];
	starts[repeats.nruns] = nrows;
	return (MtNumbering){arena, nrows, repeats.nruns, numbers, starts};
}

/* A run's stores may reach into the next runs, which then overwrite them. */
static MT_KERNEL void
fill_runs(uint32 *restrict groups, const uint32 *restrict numbers,
		  const int *restrict starts, int nruns)
{
	for (int run = 0; run < nruns; run++)
	{
		uint32 *place = groups + starts[run];

		do
		{
			for (int i = 0; i < FILL_WIDTH; i++)
				place[i] = numbers[run];
			place += FILL_WIDTH;
		} while (place < groups + starts[run + 1]);
	}
}

const uint32 *
mt_numbering_by_row(const MtNumbering *numbering)
{
	if (numbering->nruns == 0)
		return numbering->groups;

	uint32 *groups =
		mt_arena_array(numbering->arena, uint32, numbering->nrows + FILL_WIDTH);

	fill_runs(groups, numbering->groups, numbering->run_starts, numbering->nruns);
	return groups;
}

MtNumbering
mt_without_short_runs(const MtNumbering *numbering)
{
	if (numbering->nruns <= Max(numbering->nrows / LONG_RUN_ROWS, 1))
		return *numbering;
	return (MtNumbering){
		numbering->arena,	 numbering->nrows, 0, mt_numbering_by_row(numbering), NULL,
		numbering->first_new};
}

MtNumbering
mt_keys_add(MtKeyTable *table, MtArena *arena, const MtVector *const *keys, int nrows)
{
	uint32 first_new = mt_keys_count(table);
	MtNumbering numbering = number_rows(table, arena, keys, nrows, true);

	numbering.first_new = first_new;
	return numbering;
}

void
mt_keys_anticipate(MtKeyTable *table, double nrows, double nkeys)
{
	if (table->words != NULL)
		mt_words_anticipate(table->words, nrows, nkeys);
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
	MtNumbering numbering = number_rows(table, arena, keys, nrows, false);

	return mt_numbering_by_row(&numbering);
}

static const MtVector *
join_halves(MtArena *arena, const MtVector *low, const MtVector *high, int count)
{
	int64 *halves = mt_arena_array(arena, int64, 2 * count);
	Datum *datums = mt_arena_array(arena, Datum, count);

	for (Size i = 0; i < (Size) count; i++)
	{
		halves[2 * i] = low->ints[i];
		halves[2 * i + 1] = high->ints[i];
		datums[i] = PointerGetDatum(&halves[2 * i]);
	}
	return mt_vector_make(arena, MT_REP_POINTER, datums, low->nulls, count);
}

const MtVector *
mt_keys_column(const MtKeyTable *table, MtArena *arena, int key, int first, int count)
{
	const KeyColumn *column = &table->columns[key];

	if (column->originals != NULL)
		return mt_store_slice(column->originals, arena, first, count);
	if (table->words == NULL)
		return mt_store_slice(&column->interner->values, arena, first, count);

	const MtVector *words =
		mt_words_field(table->words, arena, column->field, first, count);

	if (column->equality->kind == MT_EQUAL_UUIDS)
		return join_halves(
			arena, words,
			mt_words_field(table->words, arena, column->field + 1, first, count),
			count);
	if (column->interner == NULL)
		return words;

	const MtStore *values = &column->interner->values;

	if (values->count <= Max(count / 2, MT_MAX_SHARED_ENTRIES))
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
	return mt_words_range(table->words, table->columns[key].field, min, max);
}
