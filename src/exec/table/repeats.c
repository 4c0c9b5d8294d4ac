/*
 * repeats.c
 *		Find what need be looked up only once: runs of rows, and used entries.
 */
#include "compat.h"

#include "column/batch.h"
#include "column/simd.h"
#include "exec/expr/truth.h"
#include "exec/table/repeats.h"

#define SAMPLE_ROWS 128

/* Flag the rows that differ from the one before; return how many are flagged. */
static MT_KERNEL int
flag_changes(uint8 *restrict changes, const MtVector *vector, int nrows)
{
	const MtRow *restrict codes = vector->codes;
	const int64 *restrict words = vector->ints;
	const uint8 *restrict nulls = (const uint8 *) vector->nulls;
	const uint8 *restrict scales = vector->display_scales;
	uint16 count = 0;

	if (vector->shape == MT_DICTIONARY)
		for (int i = 1; i < nrows; i++)
			changes[i] |= codes[i] != codes[i - 1];
	else
	{
		for (int i = 1; i < nrows; i++)
			changes[i] |= words[i] != words[i - 1];
		for (int i = 1; nulls != NULL && i < nrows; i++)
			changes[i] |= nulls[i] ^ nulls[i - 1];
		for (int i = 1; scales != NULL && i < nrows; i++)
			changes[i] |= scales[i] != scales[i - 1];
	}
	for (int i = 0; i < nrows; i++)
		count += changes[i];
	return count;
}

/* The number of runs, or 0 on finding that there are more than a limit. */
static int
count_runs(uint8 *changes, int nvectors, const MtVector *const *vectors, int nrows,
		   int limit)
{
	int nruns = 1;

	memset(changes, 0, nrows);
	changes[0] = 1;
	for (int v = 0; v < nvectors; v++)
		if (vectors[v]->shape != MT_CONSTANT &&
			(nruns = flag_changes(changes, vectors[v], nrows)) > Max(limit, 1))
			return 0;
	return nruns;
}

MtRepeats
mt_find_repeats(MtArena *arena, int nvectors, const MtVector *const *vectors, int nrows,
				int least_length)
{
	bool constant = true;

	for (int v = 0; v < nvectors; v++)
		constant &= vectors[v]->shape == MT_CONSTANT;
	if (constant)
		return (MtRepeats){1, mt_all_rows()};

	uint8 *changes = mt_arena_alloc(arena, nrows);

	if (count_runs(changes, nvectors, vectors, Min(nrows, SAMPLE_ROWS),
				   SAMPLE_ROWS * 3 / 4) == 0)
		return (MtRepeats){0};

	MtRepeats repeats = {
		count_runs(changes, nvectors, vectors, nrows, nrows / least_length)};

	if (repeats.nruns > 0)
		repeats.first_rows = mt_bits_rows(
			arena, mt_bits_from_bools(arena, (const bool *) changes, nrows), nrows,
			&repeats.nruns);
	return repeats;
}

const MtVector *
mt_without_unused_entries(MtArena *arena, const MtVector *vector, int nrows)
{
	if (vector->shape != MT_DICTIONARY || vector->all_entries_used)
		return vector;
	if (vector->nentries > nrows)
		return mt_vector_flatten(arena, vector, nrows);

	MtRow *renumbered = mt_arena_array0(arena, MtRow, vector->nentries);
	MtRow *used = mt_arena_array(arena, MtRow, vector->nentries);
	const MtRow *restrict codes = vector->codes;
	int nused = 0;

	/* The first rows often show every entry of a small dictionary. */
	for (int row = 0, unseen = 0; row < nrows;)
	{
		int end = Min(2 * row + SAMPLE_ROWS, nrows);

#pragma GCC unroll 8
		for (; row < end; row++)
			renumbered[codes[row]] = 1;
		while (renumbered[unseen])
			if (++unseen == vector->nentries)
				return vector;
	}
	for (int i = 0; i < vector->nentries; i++)
	{
		int is_used = renumbered[i];

		used[nused] = (MtRow) i;
		renumbered[i] = (MtRow) nused;
		nused += is_used;
	}

	MtVector *result =
		mt_vector_copy(arena, mt_vector_gather_entries(arena, vector, used, nused));

	result->shape = MT_DICTIONARY;
	result->codes = mt_rows_compose(arena, renumbered, codes, nrows);
	return result;
}
