/*
 * codec.c
 *		A block's envelope: its compression and the form of its body.
 */
#include "compat.h"

#include "lib/stringinfo.h"

#include "column/codec/compress.h"
#include "column/codec/forms.h"

#define SMALLEST_COMPRESSED_BODY 256

/* Left to choose, try lz4 on packed numbers this rarely, until it pays. */
#define BLOCKS_BETWEEN_LZ4_TRIALS 16

static bool
is_all_null(const MtVector *vector, int nrows)
{
	for (int row = 0; row < nrows; row++)
		if (!mt_vector_entry_is_null(vector, mt_vector_entry(vector, row)))
			return false;
	return true;
}

/* Replace the block that begins at start, if it shrinks to the fraction. */
static bool
compress_block(MtBytesOut *out, Size start, MtArena *arena, MtCompression method,
			   int level, double fraction)
{
	const char *body = out->bytes + start + 1;
	Size size = out->size - start - 1;
	Size capacity = (Size) ((double) size * fraction);
	MtBytesOut compressed = {0};

	if (mt_chunks_suit(method, size))
	{
		mt_put_unsigned(&compressed, MT_CHUNKS_MARK);
		mt_chunks_write(&compressed, arena, method, level, body, size);
	}
	else
	{
		mt_put_unsigned(&compressed, method);
		mt_put_unsigned(&compressed, size);

		Size used = mt_compress(method, level, body, size,
								mt_output_reserve(&compressed, capacity), capacity);

		/* What did not fit counts as too much. */
		compressed.size += used != 0 ? used : capacity;
	}

	bool pays = compressed.size <= capacity;

	if (pays)
	{
		out->size = start;
		mt_put_bytes(out, compressed.bytes, compressed.size);
	}
	mt_output_free(&compressed);
	return pays;
}

static MtCompression
maybe_compress(MtEncoder *encoder, MtBytesOut *out, Size start, MtArena *arena,
			   MtCompression method)
{
	if (out->size - start < SMALLEST_COMPRESSED_BODY || method == MT_COMPRESS_NONE)
		return MT_COMPRESS_NONE;
	if (method != MT_COMPRESS_AUTO)
		return compress_block(out, start, arena, method,
							  encoder->option == method ? encoder->level : 0, 0.95)
				   ? method
				   : MT_COMPRESS_NONE;
	if (encoder->blocks_until_lz4-- > 0)
		return MT_COMPRESS_NONE;

	bool paid = compress_block(out, start, arena, MT_COMPRESS_LZ4, 0, 0.4);

	encoder->blocks_until_lz4 = paid ? 0 : BLOCKS_BETWEEN_LZ4_TRIALS;
	return paid ? MT_COMPRESS_LZ4 : MT_COMPRESS_NONE;
}

MtEncoded
mt_block_encode(MtEncoder *encoder, MtBytesOut *out, MtArena *arena,
				const MtVector *vector, int nrows)
{
	Size start = out->size;
	MtCompression method = encoder->option;
	MtEncoded result;

	mt_put_unsigned(out, MT_COMPRESS_NONE);
	if (is_all_null(vector, nrows))
	{
		mt_put_unsigned(out, MT_FORM_NULL);
		return (MtEncoded){mt_vector_make(arena, vector->rep, NULL, NULL, 0), nrows, 0,
						   MT_ENCODING_OF_INTS(MT_INTS_CONSTANT)};
	}
	if (vector->rep == MT_REP_POINTER && encoder->type.rep == MT_REP_DECIMAL)
	{
		vector = mt_vector_flatten(arena, vector, nrows);
		vector = mt_vector_from_datums(arena, &encoder->type, vector->datums,
									   vector->nulls, nrows);
	}
	if (vector->rep == MT_REP_POINTER)
		result = mt_strings_encode(encoder, out, arena, vector, nrows, &method);
	else
		result = mt_numbers_encode(&encoder->type, out, arena, vector, nrows);
	result.encodings |=
		MT_ENCODING_OF_METHOD(maybe_compress(encoder, out, start, arena, method));
	if (mt_preface_add(&encoder->type, out, start, arena, vector, result.values, nrows))
		result.encodings |= MT_ENCODING_OF_PREFACE;
	return result;
}

/* An MtCompression, or MT_CHUNKS_MARK. */
static int64
get_compression(MtBytesIn *in)
{
	int64 mark = mt_get_bounded(in, 0, MT_CHUNKS_MARK);

	if (mark != MT_PREFACE_MARK)
		return mark;
	mt_preface_skip(in);
	if ((mark = mt_get_bounded(in, 0, MT_CHUNKS_MARK)) == MT_PREFACE_MARK)
		mt_input_damaged(in, "A block has two prefaces.");
	return mark;
}

/* Consume the block, and return its body for reading about nvalues values. */
static MtBytesIn
open_body(MtBytesIn *in, int nvalues)
{
	int64 mark = get_compression(in);
	MtBytesIn body = *in;

	if (mark == MT_CHUNKS_MARK)
		return mt_chunks_read(in, nvalues);
	if (mark == MT_COMPRESS_NONE)
	{
		in->next = in->end;
		return body;
	}

	Size size = mt_get_expanded_size(in, (MtCompression) mark);
	char *bytes = mt_arena_alloc(in->arena, size);

	mt_decompress(in, (MtCompression) mark, bytes, size);
	return (MtBytesIn){bytes, bytes + size, in->origin, in->arena, false};
}

static const MtVector *
decode_body(MtBytesIn *in, const MtType *type, int n, const MtRow *rows, int nrows)
{
	MtForm form = (MtForm) mt_get_bounded(in, 0, MT_FORM_SYMBOLS);
	bool fits;

	switch (form)
	{
		case MT_FORM_NULL:
			return mt_vector_constant(in->arena, type, (Datum) 0, true);
		case MT_FORM_INTS:
			fits = type->rep == MT_REP_INT;
			break;
		case MT_FORM_DECIMALS:
			fits = type->rep == MT_REP_DECIMAL;
			break;
		case MT_FORM_FLOAT_BITS:
		case MT_FORM_FLOAT_DECIMALS:
			fits = type->rep == MT_REP_FLOAT;
			break;
		case MT_FORM_BYTES:
			fits = !type->by_value;
			break;
		default:
			fits = type->length == -1;
			break;
	}
	if (!fits)
		mt_input_damaged(in, "A block's encoding does not suit its column's type.");
	return form >= MT_FORM_BYTES ? mt_strings_decode(in, form, type, n, rows, nrows)
								 : mt_numbers_decode(in, form, n, rows, nrows);
}

const MtVector *
mt_block_decode(MtBytesIn *in, const MtType *type, int n, const MtRow *rows, int nrows)
{
	if (rows == NULL)
		nrows = n;

	MtBytesIn body = open_body(in, nrows);
	const MtVector *vector = decode_body(&body, type, n, rows, nrows);

	if (in->next != in->end || body.next != body.end)
		mt_input_damaged(in, "A block has bytes left over.");
	return vector;
}

const MtVector *
mt_block_sift(MtBytesIn *in, const MtType *type, int n, const MtSieve *sieve)
{
	if (!type->packable || get_compression(in) != MT_COMPRESS_NONE ||
		mt_get_unsigned(in) != MT_FORM_SYMBOLS)
		return NULL;
	return mt_strings_sift(in, type, n, sieve);
}

bool
mt_encodings_can_sift(uint32 encodings)
{
	return (encodings & MT_ENCODING_OF_FORM(MT_FORM_SYMBOLS)) != 0;
}

const MtVector *
mt_block_lengths(MtBytesIn *in, MtLengthUnit unit, int n, const MtRow *rows, int nrows)
{
	if (mt_get_unsigned(in) != MT_PREFACE_MARK)
		return NULL;
	return mt_preface_read(in, unit, n, rows, rows != NULL ? nrows : n);
}

bool
mt_encodings_have_lengths(uint32 encodings)
{
	return (encodings & MT_ENCODING_OF_PREFACE) != 0;
}

bool
mt_encodings_can_seek(uint32 encodings)
{
	return (encodings & (MT_ENCODING_OF_INTS(MT_INTS_DELTA) |
						 MT_ENCODING_OF_METHOD(MT_COMPRESS_LZ4) |
						 MT_ENCODING_OF_METHOD(MT_COMPRESS_ZSTD))) == 0;
}

char *
mt_encoding_names(uint32 encodings)
{
	static const struct
	{
		uint32 bits;
		const char *name;
	} names[] = {
		{MT_ENCODING_OF_INTS(MT_INTS_CONSTANT), "constant"},
		{MT_ENCODING_OF_INTS(MT_INTS_PACKED) | MT_ENCODING_OF_INTS(MT_INTS_PATCHED),
		 "bitpack"},
		{MT_ENCODING_OF_INTS(MT_INTS_RUNS), "runs"},
		{MT_ENCODING_OF_INTS(MT_INTS_DICTIONARY), "dictionary"},
		{MT_ENCODING_OF_INTS(MT_INTS_DELTA), "delta"},
		{MT_ENCODING_OF_INTS(MT_INTS_SPARSE), "sparse"},
		{MT_ENCODING_OF_FORM(MT_FORM_DECIMALS) |
			 MT_ENCODING_OF_FORM(MT_FORM_FLOAT_DECIMALS),
		 "decimal"},
		{MT_ENCODING_OF_FORM(MT_FORM_BYTES), "plain"},
		{MT_ENCODING_OF_FORM(MT_FORM_SYMBOLS), "symbols"},
		{MT_ENCODING_OF_METHOD(MT_COMPRESS_LZ4), "lz4"},
		{MT_ENCODING_OF_METHOD(MT_COMPRESS_ZSTD), "zstd"},
		{MT_ENCODING_OF_PREFACE, "lengths"},
	};
	StringInfoData list;

	initStringInfo(&list);
	for (Size i = 0; i < lengthof(names); i++)
		if (encodings & names[i].bits)
			appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", names[i].name);
	return list.data;
}
