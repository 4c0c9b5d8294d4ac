/*
 * buffer.c
 *		Copy rows in, and transpose them out.
 *
 * A row is its words, as a vector would hold them, then a tag for each, then the
 * bytes of its by-reference values.
 */
#include "compat.h"

#include "common/int.h"
#include "fmgr.h"
#include "utils/memutils.h"

#include "column/codec/stream.h"
#include "column/decimal.h"
#include "part/buffer.h"

#define TAG_WORD 0
#define TAG_NULL 1
#define TAG_DECIMAL 2 /* plus the scale */

#define SMALLEST_CHUNK ((Size) 2 * 1024)
#define LARGEST_CHUNK ((Size) 240 * 1024)

#define TILE_ROWS 16
#define CACHE_LINE 64
#define PREFETCHED_BYTES 512

typedef enum Kind
{
	KIND_ABSENT,
	KIND_INT8,
	KIND_INT16,
	KIND_INT32,
	KIND_WORD,
	KIND_FLOAT4,
	KIND_NUMERIC,
	KIND_POINTER
} Kind;

typedef struct BufferBatch
{
	MtBatch batch;
	const MtRowBuffer *buffer;
	int64 *const *rows;
	bool whole;
} BufferBatch;

static Kind
kind_of(const MtColumn *column)
{
	if (!column->stored)
		return KIND_ABSENT;
	if (!column->type.by_value)
		return column->type.rep == MT_REP_DECIMAL ? KIND_NUMERIC : KIND_POINTER;
	switch (column->type.length)
	{
		case 1:
			return KIND_INT8;
		case 2:
			return KIND_INT16;
		case 4:
			return column->type.rep == MT_REP_FLOAT ? KIND_FLOAT4 : KIND_INT32;
		default:
			return KIND_WORD;
	}
}

void
mt_buffer_init(MtRowBuffer *buffer, const MtSchema *schema)
{
	*buffer = (MtRowBuffer){.schema = schema, .capacity = 64};
	buffer->rows = palloc(sizeof(int64 *) * buffer->capacity);
	buffer->arena = mt_arena_create();
	buffer->kinds = palloc(schema->ncolumns + 1);
	for (int c = 0; c < schema->ncolumns; c++)
		buffer->kinds[c] = kind_of(&schema->columns[c]);
	buffer->kinds[schema->ncolumns] = KIND_WORD;
}

void
mt_buffer_reset(MtRowBuffer *buffer)
{
	mt_arena_reset(buffer->arena);
	buffer->nrows = 0;
	buffer->bytes = 0;
	buffer->free = buffer->end = NULL;
}

static pg_noinline char *
allocate_chunk(MtRowBuffer *buffer, Size size)
{
	Size chunk = MAXALIGN(Min(Max(buffer->bytes, SMALLEST_CHUNK), LARGEST_CHUNK));

	if (size > chunk / 8)
		return mt_arena_alloc(buffer->arena, size);

	char *bytes = mt_arena_alloc(buffer->arena, chunk);

	buffer->free = bytes + size;
	buffer->end = bytes + chunk;
	return bytes;
}

static inline char *
allocate(MtRowBuffer *buffer, Size size)
{
	char *bytes = buffer->free;

	size = MAXALIGN(size);
	buffer->bytes += size;
	if (unlikely(size > (Size) (buffer->end - bytes)))
		return allocate_chunk(buffer, size);
	buffer->free += size;
	return bytes;
}

static inline uint8 *
tags_of(const MtRowBuffer *buffer, int64 *row)
{
	return (uint8 *) (row + buffer->schema->ncolumns + 1);
}

/* The caller counts the row once it is complete. */
static inline int64 *
start_row(MtRowBuffer *buffer, uint64 row_id)
{
	int ncolumns = buffer->schema->ncolumns;
	int64 *row = (int64 *) allocate(buffer, mt_buffer_row_bytes(buffer->schema));

	if (unlikely(buffer->nrows == buffer->capacity))
	{
		buffer->rows =
			repalloc_huge(buffer->rows, sizeof(int64 *) * buffer->capacity * 2);
		buffer->capacity *= 2;
	}
	row[ncolumns] = (int64) row_id;
	tags_of(buffer, row)[ncolumns] = TAG_WORD;
	return buffer->rows[buffer->nrows] = row;
}

static inline int64
copy_pointer(MtRowBuffer *buffer, const MtType *type, Datum value)
{
	Size size = mt_value_size(type, value);

	return (int64) PointerGetDatum(
		memcpy(allocate(buffer, size), DatumGetPointer(value), size));
}

/* Sets the word, and returns its tag. */
static inline uint8
store_pointer(MtRowBuffer *buffer, const MtType *type, Datum value, int64 *word)
{
	struct varlena *given = (struct varlena *) DatumGetPointer(value);
	struct varlena *plain = given;
	uint8 tag = TAG_WORD;
	int scale;

	if (type->length == -1 && unlikely(!VARATT_IS_4B_U(given)))
		plain =
			type->packable ? pg_detoast_datum_packed(given) : pg_detoast_datum(given);
	if (type->rep == MT_REP_DECIMAL &&
		mt_decimal_from_numeric(PointerGetDatum(plain), word, &scale))
		tag = TAG_DECIMAL + scale;
	else
		*word = copy_pointer(buffer, type, PointerGetDatum(plain));
	if (plain != given)
		pfree(plain);
	return tag;
}

void
mt_buffer_add(MtRowBuffer *buffer, const Datum *values, const bool *nulls,
			  uint64 row_id)
{
	int ncolumns = buffer->schema->ncolumns;
	const uint8 *kinds = buffer->kinds;
	int64 *row = start_row(buffer, row_id);
	uint8 *tags = tags_of(buffer, row);

	for (int c = 0; c < ncolumns; c++)
	{
		Datum value = values[c];
		uint8 tag = TAG_WORD;
		double widened;

		switch (nulls[c] ? KIND_ABSENT : (Kind) kinds[c])
		{
			case KIND_ABSENT:
				row[c] = 0;
				tag = TAG_NULL;
				break;
			case KIND_INT8:
				row[c] = (int64) (value << 56) >> 56;
				break;
			case KIND_INT16:
				row[c] = (int16) value;
				break;
			case KIND_INT32:
				row[c] = (int32) value;
				break;
			case KIND_WORD:
				row[c] = (int64) value;
				break;
			case KIND_FLOAT4:
				widened = DatumGetFloat4(value);
				row[c] = (int64) mt_load64(&widened);
				break;
			case KIND_NUMERIC:
			case KIND_POINTER:
				tag = store_pointer(buffer, &buffer->schema->columns[c].type, value,
									&row[c]);
				break;
		}
		tags[c] = tag;
	}
	buffer->nrows++;
}

static inline uint8
store_entry(MtRowBuffer *buffer, int column, const MtVector *vector, int entry,
			int64 *word)
{
	*word = 0;
	if (mt_vector_entry_is_null(vector, entry))
		return TAG_NULL;
	if (vector->rep == MT_REP_POINTER)
		return store_pointer(buffer, &buffer->schema->columns[column].type,
							 vector->datums[entry], word);
	*word = vector->ints[entry];
	if (vector->rep != MT_REP_DECIMAL)
		return TAG_WORD;
	if (vector->display_scales == NULL)
		return TAG_DECIMAL + vector->scale;
	*word /= mt_powers_of_ten[vector->scale - vector->display_scales[entry]];
	return TAG_DECIMAL + vector->display_scales[entry];
}

void
mt_buffer_add_batch(MtRowBuffer *buffer, MtBatch *batch, int first, int nrows)
{
	int ncolumns = buffer->schema->ncolumns;
	const MtVector *ids =
		batch->ncolumns > ncolumns ? mt_batch_column(batch, ncolumns) : NULL;

	for (int c = 0; c < ncolumns; c++)
		if (buffer->kinds[c] != KIND_ABSENT)
			mt_batch_column(batch, c);
	for (int i = first; i < first + nrows; i++)
	{
		int64 *row =
			start_row(buffer, ids != NULL ? ids->ints[mt_vector_entry(ids, i)] : 0);
		uint8 *tags = tags_of(buffer, row);

		for (int c = 0; c < ncolumns; c++)
		{
			const MtVector *vector = batch->columns[c];

			row[c] = 0;
			tags[c] = buffer->kinds[c] == KIND_ABSENT
						  ? TAG_NULL
						  : store_entry(buffer, c, vector, mt_vector_entry(vector, i),
										&row[c]);
		}
		buffer->nrows++;
	}
}

static Datum
numeric_of(MtArena *arena, int64 word, uint8 tag)
{
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(arena));
	Datum value = mt_decimal_to_numeric(word, tag - TAG_DECIMAL, tag - TAG_DECIMAL);

	MemoryContextSwitchTo(caller);
	return value;
}

void
mt_buffer_row(const MtRowBuffer *buffer, int64 n, Datum *values, bool *nulls)
{
	int64 *row = buffer->rows[n];
	uint8 *tags = tags_of(buffer, row);

	for (int c = 0; c < buffer->schema->ncolumns; c++)
	{
		/* Keep the numeric, so that asking again takes no more memory. */
		if (tags[c] >= TAG_DECIMAL)
		{
			row[c] = (int64) numeric_of(buffer->arena, row[c], tags[c]);
			tags[c] = TAG_WORD;
		}
		nulls[c] = tags[c] == TAG_NULL;
		values[c] = buffer->kinds[c] == KIND_FLOAT4
						? Float4GetDatum((float4) DatumGetFloat8((Datum) row[c]))
						: (Datum) row[c];
	}
}

/* Bring decimals to the highest scale among them, or return NULL. */
static const int64 *
rescale_decimals(MtArena *arena, const int64 *words, const uint8 *tags, int n,
				 int highest)
{
	int64 *ints = mt_arena_array(arena, int64, n);

	for (int i = 0; i < n; i++)
		if (tags[i] == TAG_NULL)
			ints[i] = 0;
		else if (pg_mul_s64_overflow(words[i], mt_powers_of_ten[highest - tags[i]],
									 &ints[i]))
			return NULL;
	return ints;
}

static const MtVector *
numeric_vector(MtArena *arena, int64 *words, uint8 *tags, int n)
{
	bool *nulls = mt_arena_array(arena, bool, n);
	MtVector *vector = mt_vector_make(arena, MT_REP_DECIMAL, words, NULL, n);
	uint8 lowest = PG_UINT8_MAX;
	uint8 highest = TAG_DECIMAL;
	bool any_null = false;

	for (int i = 0; i < n; i++)
	{
		nulls[i] = tags[i] == TAG_NULL;
		any_null |= nulls[i];
		lowest = Min(lowest, nulls[i] ? PG_UINT8_MAX : tags[i]);
		highest = Max(highest, tags[i]);
	}
	if (any_null)
		vector->nulls = nulls;
	if (lowest >= highest)
	{
		vector->scale = highest - TAG_DECIMAL;
		return vector;
	}
	if (lowest != TAG_WORD &&
		(vector->ints = rescale_decimals(arena, words, tags, n, highest)) != NULL)
	{
		for (int i = 0; i < n; i++)
			tags[i] = nulls[i] ? 0 : tags[i] - TAG_DECIMAL;
		vector->scale = highest - TAG_DECIMAL;
		vector->display_scales = tags;
		return vector;
	}
	for (int i = 0; i < n; i++)
		if (tags[i] >= TAG_DECIMAL)
			words[i] = (int64) numeric_of(arena, words[i], tags[i]);
	vector->rep = MT_REP_POINTER;
	vector->ints = words;
	return vector;
}

static const MtVector *
make_vector(const MtRowBuffer *buffer, MtArena *arena, int column, int64 *words,
			uint8 *tags, int n)
{
	StaticAssertStmt(TAG_WORD == false && TAG_NULL == true, "tags double as nulls");
	if (buffer->kinds[column] == KIND_NUMERIC)
		return numeric_vector(arena, words, tags, n);
	return mt_vector_make(
		arena,
		column < buffer->schema->ncolumns ? buffer->schema->columns[column].type.rep
										  : MT_REP_INT,
		words, memchr(tags, TAG_NULL, n) ? (const bool *) tags : NULL, n);
}

static inline void
transpose(int64 *restrict words, uint8 *restrict tags, int64 *const *rows, int nrows,
		  int column, int nwords)
{
	for (int i = 0; i < nrows; i++)
	{
		words[i] = rows[i][column];
		tags[i] = ((const uint8 *) (rows[i] + nwords))[column];
	}
}

static void
load_whole(BufferBatch *source)
{
	MtBatch *batch = &source->batch;
	int n = batch->nrows;
	int nwords = batch->ncolumns;
	Size row_bytes =
		Min(source->buffer->bytes / source->buffer->nrows, PREFETCHED_BYTES);

	/* Padded, so that the columns do not all fall in the same cache sets. */
	Size stride = TYPEALIGN(CACHE_LINE, n) + CACHE_LINE + CACHE_LINE / sizeof(int64);
	int64 *words = mt_arena_array(batch->arena, int64, stride * nwords);
	uint8 *tags = mt_arena_array(batch->arena, uint8, stride * nwords);

	for (int first = 0; first < n; first += TILE_ROWS)
	{
		int end = Min(first + TILE_ROWS, n);

		for (int i = end; i < Min(end + TILE_ROWS, n); i++)
			for (Size offset = 0; offset < row_bytes + CACHE_LINE / 2;
				 offset += CACHE_LINE)
				__builtin_prefetch((const char *) source->rows[i] + offset);
		for (int c = 0; c < nwords; c++)
			transpose(words + c * stride + first, tags + c * stride + first,
					  source->rows + first, end - first, c, nwords);
	}
	for (int c = 0; c < nwords; c++)
		if (batch->columns[c] == NULL)
			batch->columns[c] = make_vector(source->buffer, batch->arena, c,
											words + c * stride, tags + c * stride, n);
}

static const MtVector *
load_column(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	BufferBatch *source = (BufferBatch *) batch;
	int64 *const *chosen = source->rows;

	if (rows == NULL && source->whole)
	{
		load_whole(source);
		return batch->columns[column];
	}
	if (rows != NULL)
	{
		int64 **subset = mt_arena_array(batch->arena, int64 *, nrows);

		for (int i = 0; i < nrows; i++)
			subset[i] = source->rows[rows[i]];
		chosen = subset;
	}

	int64 *words = mt_arena_array(batch->arena, int64, nrows);
	uint8 *tags = mt_arena_array(batch->arena, uint8, nrows);

	transpose(words, tags, chosen, nrows, column, batch->ncolumns);
	return make_vector(source->buffer, batch->arena, column, words, tags, nrows);
}

MtBatch *
mt_buffer_batch(const MtRowBuffer *buffer, MtArena *arena, int64 first, int nrows,
				bool whole)
{
	BufferBatch *source = mt_arena_alloc(arena, sizeof(BufferBatch));

	Assert(nrows <= MT_BATCH_ROWS && first + nrows <= buffer->nrows);
	mt_batch_init(&source->batch, arena, buffer->schema->ncolumns + 1, nrows,
				  load_column);
	source->buffer = buffer;
	source->rows = buffer->rows + first;
	source->whole = whole;
	return &source->batch;
}
