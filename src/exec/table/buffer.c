/*
 * buffer.c
 *		A column that grows, and owns its values.
 */
#include "compat.h"

#include "exec/table/buffer.h"

#define FIRST_CAPACITY 64

void
mt_buffer_init(MtBuffer *buffer, const MtType *type)
{
	*buffer = (MtBuffer){.type = *type, .rep = type->rep};
	mt_heap_init(&buffer->heap);
}

void
mt_buffer_reset(MtBuffer *buffer)
{
	if (buffer->nulls != NULL)
		pfree(buffer->nulls);
	if (buffer->display_scales != NULL)
		pfree(buffer->display_scales);
	buffer->nulls = NULL;
	buffer->display_scales = NULL;
	buffer->rep = buffer->type.rep;
	buffer->scale = 0;
	buffer->count = 0;
	mt_heap_reset(&buffer->heap);
}

Size
mt_buffer_used(const MtBuffer *buffer)
{
	return (Size) buffer->count * (sizeof(int64) + 1) + mt_heap_used(&buffer->heap);
}

void
mt_buffer_reserve(MtBuffer *buffer, int nrows)
{
	MemoryContext context = buffer->heap.context;
	Size count = buffer->count;

	if (buffer->count + nrows <= buffer->capacity)
		return;
	buffer->capacity =
		Max(Max(buffer->capacity * 2, FIRST_CAPACITY), buffer->count + nrows);
	buffer->words = mt_large_grow(context, buffer->words, sizeof(int64) * count,
								  sizeof(int64) * buffer->capacity);
	if (buffer->nulls != NULL)
		buffer->nulls = mt_large_grow(context, buffer->nulls, count, buffer->capacity);
	if (buffer->display_scales != NULL)
		buffer->display_scales =
			mt_large_grow(context, buffer->display_scales, count, buffer->capacity);
}

static void *
filled_array(const MtBuffer *buffer, int byte)
{
	return memset(mt_large_alloc(buffer->heap.context, buffer->capacity), byte,
				  buffer->count);
}

static void
keep_nulls(MtBuffer *buffer)
{
	if (buffer->nulls == NULL)
		buffer->nulls = filled_array(buffer, false);
}

static void
keep_display_scales(MtBuffer *buffer)
{
	if (buffer->display_scales == NULL)
		buffer->display_scales = filled_array(buffer, buffer->scale);
}

static bool
is_all_null(const MtBuffer *buffer)
{
	return buffer->count == 0 || (buffer->nulls != NULL &&
								  memchr(buffer->nulls, false, buffer->count) == NULL);
}

static bool
raise_scale(MtBuffer *buffer, MtArena *arena, int scale)
{
	if (!is_all_null(buffer))
	{
		const MtVector *scaled = mt_vector_rescale(
			arena, mt_buffer_slice(buffer, arena, 0, buffer->count), scale);

		if (scaled == NULL)
			return false;
		keep_display_scales(buffer);
		memcpy(buffer->words, scaled->ints, sizeof(int64) * buffer->count);
	}
	buffer->scale = scale;
	return true;
}

static void
give_up_decimals(MtBuffer *buffer, MtArena *arena)
{
	const MtVector *numerics =
		mt_vector_undecimal(arena, mt_buffer_slice(buffer, arena, 0, buffer->count));

	for (int i = 0; i < buffer->count; i++)
		if (!mt_vector_entry_is_null(numerics, i))
			buffer->words[i] =
				(int64) mt_heap_copy(&buffer->heap, &buffer->type, numerics->datums[i]);
	if (buffer->display_scales != NULL)
		pfree(buffer->display_scales);
	buffer->display_scales = NULL;
	buffer->rep = MT_REP_POINTER;
	buffer->scale = 0;
}

const MtVector *
mt_buffer_conform(MtBuffer *buffer, MtArena *arena, const MtVector *vector)
{
	if (buffer->type.rep != MT_REP_DECIMAL)
		return vector;
	if (buffer->rep == MT_REP_DECIMAL)
	{
		if (vector->rep == MT_REP_DECIMAL &&
			(vector->scale <= buffer->scale ||
			 raise_scale(buffer, arena, vector->scale)))
		{
			const MtVector *scaled = mt_vector_rescale(arena, vector, buffer->scale);

			if (scaled != NULL)
				return scaled;
		}
		give_up_decimals(buffer, arena);
	}
	return mt_vector_undecimal(arena, vector);
}

/* The vector with each of its entries copied into the buffer's heap. */
static const MtVector *
copy_values(MtBuffer *buffer, MtArena *arena, const MtVector *vector)
{
	MtVector *copy = mt_vector_copy(arena, vector);
	Datum *datums = mt_arena_array(arena, Datum, vector->nentries);

	for (int i = 0; i < vector->nentries; i++)
		datums[i] = mt_vector_entry_is_null(vector, i)
						? (Datum) 0
						: mt_heap_copy(&buffer->heap, &buffer->type, vector->datums[i]);
	copy->datums = datums;
	return copy;
}

void
mt_buffer_append(MtBuffer *buffer, MtArena *arena, const MtVector *vector, int nrows)
{
	if (vector->shape == MT_CONSTANT && mt_vector_entry_is_null(vector, 0))
	{
		mt_buffer_append_nulls(buffer, nrows);
		return;
	}
	if (vector->nentries > nrows)
		vector = mt_vector_flatten(arena, vector, nrows);
	mt_buffer_reserve(buffer, nrows);
	vector = mt_buffer_conform(buffer, arena, vector);
	if (vector->rep == MT_REP_POINTER)
		vector = copy_values(buffer, arena, vector);
	vector = mt_vector_flatten(arena, vector, nrows);

	memcpy(buffer->words + buffer->count, vector->ints, sizeof(int64) * nrows);
	if (vector->nulls != NULL && memchr(vector->nulls, true, nrows) != NULL)
	{
		keep_nulls(buffer);
		memcpy(buffer->nulls + buffer->count, vector->nulls, nrows);
	}
	else if (buffer->nulls != NULL)
		memset(buffer->nulls + buffer->count, false, nrows);
	if (vector->display_scales != NULL)
	{
		keep_display_scales(buffer);
		memcpy(buffer->display_scales + buffer->count, vector->display_scales, nrows);
	}
	else if (buffer->display_scales != NULL)
		memset(buffer->display_scales + buffer->count, buffer->scale, nrows);
	buffer->count += nrows;
}

void
mt_buffer_append_nulls(MtBuffer *buffer, int nrows)
{
	mt_buffer_reserve(buffer, nrows);
	keep_nulls(buffer);
	memset(buffer->words + buffer->count, 0, sizeof(int64) * nrows);
	memset(buffer->nulls + buffer->count, true, nrows);
	if (buffer->display_scales != NULL)
		memset(buffer->display_scales + buffer->count, 0, nrows);
	buffer->count += nrows;
}

void
mt_buffer_set(MtBuffer *buffer, uint32 row, const MtVector *vector, int entry)
{
	buffer->words[row] =
		buffer->rep == MT_REP_POINTER
			? (int64) mt_heap_copy(&buffer->heap, &buffer->type, vector->datums[entry])
			: vector->ints[entry];
	if (buffer->nulls != NULL)
		buffer->nulls[row] = false;
	if (vector->display_scales != NULL)
		keep_display_scales(buffer);
	if (buffer->display_scales != NULL)
		buffer->display_scales[row] = vector->display_scales != NULL
										  ? vector->display_scales[entry]
										  : (uint8) buffer->scale;
}

MtVector *
mt_buffer_slice(const MtBuffer *buffer, MtArena *arena, int first, int count)
{
	MtVector *vector =
		mt_vector_make(arena, buffer->rep, buffer->words + first,
					   buffer->nulls != NULL ? buffer->nulls + first : NULL, count);

	vector->scale = buffer->scale;
	if (buffer->display_scales != NULL)
		vector->display_scales = buffer->display_scales + first;
	return vector;
}

MtVector *
mt_buffer_gather(const MtBuffer *buffer, MtArena *arena, const uint32 *rows, int nrows,
				 bool may_be_none)
{
	int64 *restrict words = mt_arena_array(arena, int64, nrows);
	bool *nulls = NULL;

	if (buffer->count == 0)
		return mt_vector_make(arena, buffer->rep,
							  memset(words, 0, sizeof(int64) * nrows),
							  memset(mt_arena_alloc(arena, nrows), true, nrows), nrows);
	if (may_be_none || buffer->nulls != NULL)
	{
		uint32 *present = mt_arena_array(arena, uint32, nrows);

		nulls = mt_arena_array(arena, bool, nrows);
		for (int i = 0; i < nrows; i++)
		{
			nulls[i] = rows[i] == MT_NONE;
			present[i] = rows[i] == MT_NONE ? 0 : rows[i];
		}
		rows = present;
		for (int i = 0; buffer->nulls != NULL && i < nrows; i++)
			nulls[i] |= buffer->nulls[rows[i]];
	}

	MtVector *vector = mt_vector_make(arena, buffer->rep, words, nulls, nrows);
	const int64 *restrict stored = buffer->words;

#pragma GCC unroll 4
	for (int i = 0; i < nrows; i++)
		words[i] = stored[rows[i]];
	vector->scale = buffer->scale;
	if (buffer->display_scales != NULL)
	{
		uint8 *scales = mt_arena_array(arena, uint8, nrows);

		for (int i = 0; i < nrows; i++)
			scales[i] = buffer->display_scales[rows[i]];
		vector->display_scales = scales;
	}
	return vector;
}

void
mt_rows_init(MtRowBuffer *rows, int ncolumns, const MtType *types)
{
	*rows = (MtRowBuffer){ncolumns, 0, palloc(sizeof(MtBuffer) * ncolumns)};
	for (int i = 0; i < ncolumns; i++)
		mt_buffer_init(&rows->columns[i], &types[i]);
}

void
mt_rows_reset(MtRowBuffer *rows)
{
	for (int i = 0; i < rows->ncolumns; i++)
		mt_buffer_reset(&rows->columns[i]);
	rows->nrows = 0;
}

Size
mt_rows_used(const MtRowBuffer *rows)
{
	Size used = 0;

	for (int i = 0; i < rows->ncolumns; i++)
		used += mt_buffer_used(&rows->columns[i]);
	return used;
}

void
mt_rows_append(MtRowBuffer *rows, MtBatch *batch)
{
	for (int i = 0; i < rows->ncolumns; i++)
		mt_buffer_append(&rows->columns[i], batch->arena, mt_batch_column(batch, i),
						 batch->nrows);
	rows->nrows += batch->nrows;
}
