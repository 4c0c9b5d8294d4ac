/*
 * preface.c
 *		The lengths of a block's strings, stored in front of it.
 *
 * They lie outside the compression, so that a query which only measures the
 * strings reads a page or two of the block and decodes none of its text.
 */
#include "compat.h"

#include "catalog/pg_type.h"

#include "column/codec/forms.h"

/* With less text than this to decode, the lengths are as soon found from it. */
#define FEWEST_BYTES 4096
#define FEWEST_BYTES_PER_ROW 8

/* A preface may add one byte for this many of its block. */
#define BLOCK_BYTES_PER_BYTE 12

/* What a preface says about characters.  The numbers are stored. */
typedef enum Characters
{
	CHARACTERS_UNKNOWN = 0,
	CHARACTERS_AS_BYTES = 1,
	CHARACTERS_LISTED = 2
} Characters;

static bool
is_costly_to_measure(MtArena *arena, const MtVector *distinct, int nrows)
{
	const int64 *lengths = mt_vector_lengths(arena, distinct, MT_IN_BYTES)->ints;
	int64 total = 0;

	for (int e = 0; e < distinct->nentries; e++)
		total += lengths[e];
	return total >= Max(FEWEST_BYTES, FEWEST_BYTES_PER_ROW * nrows);
}

/* Put the number of bytes that follow start in front of them. */
static void
prefix_size(MtBytesOut *out, Size start, MtArena *arena)
{
	Size size = out->size - start;
	const char *bytes = memcpy(mt_arena_alloc(arena, size), out->bytes + start, size);

	out->size = start;
	mt_put_unsigned(out, size);
	mt_put_bytes(out, bytes, size);
}

static void
write_lengths(MtBytesOut *out, MtArena *arena, const MtVector *lengths, int nrows)
{
	static const MtType type = {.oid = INT4OID, .length = 4, .by_value = true};
	Size start = out->size;

	mt_numbers_encode(&type, out, arena, lengths, nrows);
	prefix_size(out, start, arena);
}

static void
write_preface(MtBytesOut *out, MtArena *arena, const MtVector *strings, int nrows,
			  bool is_text)
{
	const MtVector *bytes = mt_vector_lengths(arena, strings, MT_IN_BYTES);
	const MtVector *characters =
		is_text ? mt_vector_lengths(arena, strings, MT_IN_CHARACTERS) : NULL;
	bool differ = is_text && memcmp(bytes->ints, characters->ints,
									sizeof(int64) * bytes->nentries) != 0;

	mt_put_unsigned(out, MT_PREFACE_MARK);
	mt_put_unsigned(out, differ	   ? CHARACTERS_LISTED
						 : is_text ? CHARACTERS_AS_BYTES
								   : CHARACTERS_UNKNOWN);
	write_lengths(out, arena, bytes, nrows);
	if (differ)
		write_lengths(out, arena, characters, nrows);
}

bool
mt_preface_add(const MtType *type, MtBytesOut *out, Size start, MtArena *arena,
			   const MtVector *strings, const MtVector *distinct, int nrows)
{
	bool is_text = type->oid == TEXTOID || type->oid == VARCHAROID;
	Size end = out->size;

	if ((!is_text && type->oid != BYTEAOID) ||
		!is_costly_to_measure(arena, distinct, nrows))
		return false;
	write_preface(out, arena, strings, nrows, is_text);

	Size size = out->size - end;

	if (size * BLOCK_BYTES_PER_BYTE > end - start)
	{
		out->size = end;
		return false;
	}

	const char *preface = memcpy(mt_arena_alloc(arena, size), out->bytes + end, size);

	memmove(out->bytes + start + size, out->bytes + start, end - start);
	memcpy(out->bytes + start, preface, size);
	return true;
}

static MtBytesIn
take_list(MtBytesIn *in)
{
	uint64 size = mt_get_unsigned(in);
	MtBytesIn list = *in;

	list.end = mt_skip_bytes(in, size) + size;
	return list;
}

void
mt_preface_skip(MtBytesIn *in)
{
	if (mt_get_bounded(in, 0, CHARACTERS_LISTED) == CHARACTERS_LISTED)
		take_list(in);
	take_list(in);
}

const MtVector *
mt_preface_read(MtBytesIn *in, MtLengthUnit unit, int n, const MtRow *rows, int nrows)
{
	Characters characters = (Characters) mt_get_bounded(in, 0, CHARACTERS_LISTED);

	if (unit == MT_IN_CHARACTERS && characters == CHARACTERS_UNKNOWN)
		return NULL;
	if (unit == MT_IN_CHARACTERS && characters == CHARACTERS_LISTED)
		take_list(in);

	MtBytesIn list = take_list(in);
	MtForm form = (MtForm) mt_get_bounded(&list, MT_FORM_INTS, MT_FORM_INTS);

	return mt_numbers_decode(&list, form, n, rows, nrows);
}
