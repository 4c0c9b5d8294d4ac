/*
 * strings_decode.c
 *		Read values that are passed by reference.
 *
 * The entries that the wanted rows use are laid out one after another as
 * Datums, with the header and alignment that a heap tuple would give them.
 */
#include "compat.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "column/codec/forms.h"
#include "column/codec/symbols.h"
#include "column/simd.h"

/* The most that a header and its alignment add to a value. */
#define MAX_OVERHEAD (VARHDRSZ + MAXIMUM_ALIGNOF)

#define MAX_TAG MT_STRING_TAG(MaxAllocSize - VARHDRSZ, true)

/* The entries to decode. */
typedef struct Entries
{
	int count;
	const int64 *tags;
	const char *bytes; /* of all of them, one after another */
	Size total;
} Entries;

static inline char *
align_value(const MtType *type, char *next)
{
	Size alignment = type->align == TYPALIGN_DOUBLE	 ? ALIGNOF_DOUBLE
					 : type->align == TYPALIGN_INT	 ? ALIGNOF_INT
					 : type->align == TYPALIGN_SHORT ? ALIGNOF_SHORT
													 : 1;

	return next + (-(uintptr_t) next & (alignment - 1));
}

/* The sum of the lengths, or -1 if a tag is out of range. */
static MT_KERNEL int64
total_length(const int64 *tags, int n)
{
	uint64 total = 0;
	int64 bad = 0;

	for (int i = 0; i < n; i++)
	{
		total += MT_TAG_LENGTH((uint64) tags[i]);
		bad |= (tags[i] < 0) | (tags[i] > MAX_TAG);
	}
	return bad ? -1 : (int64) total;
}

static char *
copy_plain(MtBytesIn *in, const MtType *type, Entries entries, Datum *datums,
		   char *next)
{
	const char *from = entries.bytes;

	for (int e = 0; e < entries.count; e++)
	{
		Size length = MT_TAG_LENGTH(entries.tags[e]);

		datums[e] = (Datum) 0;
		if (entries.tags[e] == 0)
			continue;
		if (type->packable && length <= MT_SHORT_STRING_MAX)
		{
			datums[e] = PointerGetDatum(next);
			SET_VARSIZE_SHORT(next, length + VARHDRSZ_SHORT);
			next += VARHDRSZ_SHORT;
		}
		else
		{
			next = align_value(type, next);
			datums[e] = PointerGetDatum(next);
			if (type->length == -1)
			{
				SET_VARSIZE(next, length + VARHDRSZ);
				next += VARHDRSZ;
			}
			else if (type->length > 0 ? length != (Size) type->length
									  : length == 0 || from[length - 1] != '\0')
				mt_input_damaged(in, "A value has the wrong length for its type.");
		}
		mt_copy_with_slack(next, from, length);
		next += length;
		from += length;
	}
	return next;
}

static inline char *
put_symbol(const MtSymbols *symbols, uint8 code, char *next)
{
	Size length = symbols->lengths[code];

	mt_store64(next, symbols->bytes[code]);
	return next + length;
}

/* One string that may have escapes, under a four-byte header. */
static pg_noinline char *
expand_slowly(const MtSymbols *symbols, const uint8 *codes, Size ncodes, char *value)
{
	char *next = value + VARHDRSZ;

	for (Size i = 0; i < ncodes; i++)
	{
		if (unlikely(codes[i] == MT_SYMBOL_ESCAPE) && i + 1 < ncodes)
			*next++ = (char) codes[++i];
		else
			next = put_symbol(symbols, codes[i], next);
	}
	SET_VARSIZE(value, next - value);
	return next;
}

static char *
expand_symbols(MtBytesIn *in, const MtType *type, const MtSymbols *restrict symbols,
			   Entries entries, Datum *datums, char *next)
{
	const uint8 *codes = (const uint8 *) entries.bytes;
	bool packable = type->packable;
	Size sizes = 0;

	for (int e = 0; e < entries.count; e++)
	{
		int64 tag = entries.tags[e];
		const uint8 *end = codes + MT_TAG_LENGTH(tag);
		char *value = next;

		if (likely(MT_TAG_IS_FAST(tag) && packable))
		{
			next += VARHDRSZ_SHORT;
			for (; end - codes >= 4; codes += 4)
			{
				uint32 four;

				memcpy(&four, codes, sizeof(four));
				next = put_symbol(symbols, (uint8) four, next);
				next = put_symbol(symbols, (uint8) (four >> 8), next);
				next = put_symbol(symbols, (uint8) (four >> 16), next);
				next = put_symbol(symbols, (uint8) (four >> 24), next);
			}
			for (; codes < end; codes++)
				next = put_symbol(symbols, *codes, next);
			SET_VARSIZE_SHORT(value, next - value);
			sizes |= next - value;
		}
		else if (tag != 0)
		{
			value = align_value(type, next);
			next = expand_slowly(symbols, codes, end - codes, value);
			codes = end;
		}
		datums[e] = PointerGetDatum(value);
	}
	if (sizes > VARATT_SHORT_MAX)
		mt_input_damaged(in, "A value is too long for its header.");
	return next;
}

static MT_KERNEL void
find_null_tags(uint8 *restrict nulls, const int64 *restrict tags, int n)
{
	for (int i = 0; i < n; i++)
		nulls[i] = tags[i] == 0;
}

static MtVector *
decode_entries(MtBytesIn *in, const MtType *type, const MtSymbols *symbols,
			   Entries entries)
{
	Size room = entries.total * (symbols != NULL ? MT_SYMBOL_MAX_BYTES : 1) +
				(Size) entries.count * MAX_OVERHEAD;
	Datum *datums = mt_arena_array(in->arena, Datum, entries.count);
	uint8 *nulls = mt_arena_array(in->arena, uint8, entries.count);
	MtVector *vector =
		mt_vector_make(in->arena, MT_REP_POINTER, datums, NULL, entries.count);
	char *bytes = mt_arena_alloc(in->arena, room);

	vector->bytes_begin = bytes;
	vector->bytes_end = symbols != NULL
							? expand_symbols(in, type, symbols, entries, datums, bytes)
							: copy_plain(in, type, entries, datums, bytes);
	mt_arena_shrink(in->arena, bytes, vector->bytes_end - bytes);
	find_null_tags(nulls, entries.tags, entries.count);
	if (memchr(nulls, true, entries.count) != NULL)
		vector->nulls = (const bool *) nulls;
	return vector;
}

/* Gather the chosen entries, which ascend strictly, and fetch only their bytes. */
static Entries
choose_entries(MtBytesIn *in, Entries all, const MtRow *chosen, int count)
{
	int64 *tags = mt_arena_array(in->arena, int64, count);
	Size offset = 0;

	for (int i = 0; i < count; i++)
		tags[i] = all.tags[chosen[i]];

	Size total = total_length(tags, count);
	char *bytes = mt_arena_alloc(in->arena, total);
	char *next = bytes;

	for (int i = 0, e = 0; i < count; i++)
	{
		Size length = MT_TAG_LENGTH(tags[i]);

		if (chosen[i] - e > 32)
		{
			offset += total_length(all.tags + e, chosen[i] - e);
			e = chosen[i];
		}
		for (; e < chosen[i]; e++)
			offset += MT_TAG_LENGTH(all.tags[e]);
		mt_input_fetch(in, all.bytes + offset, length);
		mt_copy_with_slack(next, all.bytes + offset, length);
		next += length;
	}
	return (Entries){count, tags, bytes, total};
}

/* List the entries that the codes use, and make the codes point into that list. */
static int
renumber_codes(MtArena *arena, MtRow *codes, int ncodes, int nentries, MtRow *chosen)
{
	int nwords = (nentries + 63) / 64;
	uint64 *used = mt_arena_array0(arena, uint64, nwords);
	MtRow *places = mt_arena_array(arena, MtRow, nentries);
	int count = 0;

	for (int i = 0; i < ncodes; i++)
		used[codes[i] / 64] |= UINT64CONST(1) << (codes[i] % 64);
	for (int w = 0; w < nwords; w++)
		for (uint64 bits = used[w]; bits != 0; bits &= bits - 1)
		{
			chosen[count] = (MtRow) (64 * w + pg_rightmost_one_pos64(bits));
			places[chosen[count]] = (MtRow) count;
			count++;
		}
	for (int i = 0; i < ncodes; i++)
		codes[i] = places[codes[i]];
	return count;
}

static Entries
get_entries(MtBytesIn *in, int count)
{
	Entries entries = {count, mt_ints_decode(in, count, NULL, count)};

	entries.total = mt_get_unsigned(in);
	entries.bytes = mt_skip_bytes(in, entries.total);
	if (total_length(entries.tags, count) != (int64) entries.total)
		mt_input_damaged(in, "The lengths of a block's values do not add up.");
	return entries;
}

const MtVector *
mt_strings_decode(MtBytesIn *in, MtForm form, const MtType *type, int n,
				  const MtRow *rows, int nrows)
{
	MtSymbols table;
	const MtSymbols *symbols = form == MT_FORM_SYMBOLS ? &table : NULL;

	if (symbols != NULL)
		mt_symbols_read(&table, in);

	int nentries = (int) mt_get_bounded(in, 0, n);
	MtRow *codes =
		nentries == 0 ? NULL : mt_ints_decode_codes(in, n, rows, nrows, nentries);
	Entries entries = get_entries(in, codes != NULL ? nentries : n);

	/* With many rows to an entry, finding the unused ones would not pay. */
	bool whole = rows == NULL || (codes != NULL && nentries * 16 <= nrows);

	if (whole)
		mt_input_fetch(in, entries.bytes, entries.total);
	else if (codes == NULL)
		entries = choose_entries(in, entries, rows, nrows);
	else
	{
		MtRow *chosen = mt_arena_array(in->arena, MtRow, nrows);

		entries =
			choose_entries(in, entries, chosen,
						   renumber_codes(in->arena, codes, nrows, nentries, chosen));
	}

	MtVector *vector = decode_entries(in, type, symbols, entries);

	if (codes != NULL && entries.count == 1)
		vector->shape = MT_CONSTANT;
	else if (codes != NULL)
	{
		vector->shape = MT_DICTIONARY;
		vector->codes = codes;
		vector->all_entries_used = rows == NULL || !whole;
	}
	return vector;
}
