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

#include "column/codec/forms.h"
#include "column/codec/sieve.h"
#include "column/loops.h"
#include "column/simd.h"

/* The most that a header and its alignment add to a value. */
#define MAX_OVERHEAD (VARHDRSZ + MAXIMUM_ALIGNOF)

/* Sifting adds two entries, the empty string and NULL, for all that it leaves out. */
#define STAND_INS 2

/* The entries to decode. */
typedef struct Entries
{
	int count;
	int64 *tags;
	const char *bytes; /* of all of them, one after another */
	Size total;
	Size expanded; /* at least their bytes once decoded */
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

/* The sum of the lengths.  Sets *all_bits to the union of the tags' bits. */
static MT_KERNEL uint64
total_length(const int64 *tags, int n, uint64 *all_bits)
{
	uint64 total = 0;
	uint64 bits = 0;

	for (int i = 0; i < n; i++)
	{
		total += MT_TAG_LENGTH((uint64) tags[i]);
		bits |= tags[i];
	}
	*all_bits = bits;
	return total;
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

static inline uint32
four_codes(const uint8 *codes)
{
	uint32 four;

	memcpy(&four, codes, sizeof(four));
	return four;
}

/* All loads come first, or each would wait to learn where the last store went. */
static pg_attribute_always_inline char *
put_symbols(const MtSymbols *symbols, uint32 codes, int count, char *next)
{
	uint64 bytes[4];
	Size lengths[4];

	for (int i = 0; i < count; i++, codes >>= 8)
	{
		bytes[i] = symbols->bytes[(uint8) codes];
		lengths[i] = symbols->lengths[(uint8) codes];
	}
	for (int i = 0; i < count; i++)
	{
		mt_store64(next, bytes[i]);
		next += lengths[i];
	}
	return next;
}

static inline char *
expand_unescaped(const MtSymbols *symbols, const uint8 *codes, Size ncodes, char *next)
{
	for (; ncodes >= 4; ncodes -= 4, codes += 4)
		next = put_symbols(symbols, four_codes(codes), 4, next);
	if (ncodes & 2)
		next = put_symbols(symbols, four_codes(codes), 2, next);
	if (ncodes & 1)
		next = put_symbols(symbols, codes[ncodes - 1], 1, next);
	return next;
}

static pg_noinline char *
expand_escaped(const MtSymbols *symbols, const uint8 *codes, Size ncodes, char *next)
{
	for (const uint8 *end = codes + ncodes; codes < end;)
	{
		uint32 four = four_codes(codes);
		bool has_escape = (four & (~four - 0x01010101) & 0x80808080) != 0;

		if (likely(!has_escape && end - codes >= 4))
		{
			next = put_symbols(symbols, four, 4, next);
			codes += 4;
		}
		else if (*codes == MT_SYMBOL_ESCAPE && end - codes >= 2)
		{
			*next++ = (char) codes[1];
			codes += 2;
		}
		else
			next = put_symbols(symbols, *codes++, 1, next);
	}
	return next;
}

/* Each string must begin before the limit. */
static char *
expand_symbols(MtBytesIn *in, const MtType *type, const MtSymbols *symbols,
			   Entries entries, Datum *datums, char *next, const char *limit)
{
	const uint8 *codes = (const uint8 *) entries.bytes;
	int64 fast = type->packable;
	Size sizes = 0;

	for (int e = 0; e < entries.count; e++)
	{
		uint64 tag = entries.tags[e];
		char *value = next;

		if (unlikely(next > limit))
			mt_input_damaged(in, "A block's values are longer than it says.");
		if (likely(tag & fast))
		{
			next = expand_unescaped(symbols, codes, tag / 2, value + VARHDRSZ_SHORT);
			SET_VARSIZE_SHORT(value, next - value);
			sizes |= next - value;
			codes += tag / 2;
		}
		else if (tag != 0)
		{
			value = align_value(type, next);
			next = expand_escaped(symbols, codes, MT_TAG_LENGTH(tag), value + VARHDRSZ);
			SET_VARSIZE(value, next - value);
			codes += MT_TAG_LENGTH(tag);
		}
		datums[e] = PointerGetDatum(value);
	}
	if (sizes > VARATT_SHORT_MAX)
		mt_input_damaged(in, "A value is too long for its header.");
	return next;
}

static MtVector *
decode_entries(MtBytesIn *in, const MtType *type, const MtSymbols *symbols,
			   Entries entries)
{
	Size room = (symbols != NULL ? entries.expanded : entries.total) +
				(Size) entries.count * MAX_OVERHEAD;
	Size overrun =
		symbols == NULL
			? 0
			: MT_SYMBOL_MAX_BYTES * Min(entries.total, MT_TAG_LENGTH(MT_SYMBOL_TAGS));
	Datum *datums = mt_arena_array(in->arena, Datum, entries.count);
	MtVector *vector =
		mt_vector_make(in->arena, MT_REP_POINTER, datums, NULL, entries.count);
	char *bytes = mt_arena_alloc(in->arena, room + overrun);

	vector->bytes_begin = bytes;
	vector->bytes_end = symbols != NULL ? expand_symbols(in, type, symbols, entries,
														 datums, bytes, bytes + room)
										: copy_plain(in, type, entries, datums, bytes);
	mt_arena_shrink(in->arena, bytes, vector->bytes_end - bytes);
	vector->nulls = mt_find_nulls(in->arena, entries.tags, 0, entries.count);
	return vector;
}

/* Gather the chosen entries, which ascend strictly, and fetch only their bytes. */
static Entries
choose_entries(MtBytesIn *in, Entries all, const MtRow *chosen, int count)
{
	int64 *tags = mt_arena_array(in->arena, int64, count + STAND_INS);
	Size offset = 0;
	uint64 unused;

	for (int i = 0; i < count; i++)
		tags[i] = all.tags[chosen[i]];

	Size total = total_length(tags, count, &unused);
	char *bytes = mt_arena_alloc(in->arena, total);
	char *next = bytes;

	for (int i = 0, e = 0; i < count; i++)
	{
		Size length = MT_TAG_LENGTH(tags[i]);

		if (chosen[i] - e > 32)
		{
			offset += total_length(all.tags + e, chosen[i] - e, &unused);
			e = chosen[i];
		}
		for (; e < chosen[i]; e++)
			offset += MT_TAG_LENGTH(all.tags[e]);
		mt_input_fetch(in, all.bytes + offset, length);
		mt_copy_with_slack(next, all.bytes + offset, length);
		next += length;
	}
	return (Entries){count, tags, bytes, total,
					 Min(all.expanded, total * MT_SYMBOL_MAX_BYTES)};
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
get_entries(MtBytesIn *in, MtForm form, int count)
{
	uint64 all_bits;
	Entries entries = {count, mt_ints_decode(in, count, NULL, count)};

	entries.total = mt_get_unsigned(in);
	if (total_length(entries.tags, count, &all_bits) != entries.total ||
		all_bits >= (form == MT_FORM_SYMBOLS ? MT_SYMBOL_TAGS : MT_PLAIN_TAGS))
		mt_input_damaged(in, "The lengths of a block's values do not add up.");
	entries.expanded =
		form == MT_FORM_SYMBOLS
			? (Size) mt_get_bounded(in, 0, (int64) entries.total * MT_SYMBOL_MAX_BYTES)
			: entries.total;
	entries.bytes = mt_skip_bytes(in, entries.total);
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
	Entries entries = get_entries(in, form, codes != NULL ? nentries : n);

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

static MT_KERNEL void
choose_stand_ins(MtRow *restrict places, const int64 *restrict tags, int n, MtRow empty)
{
	for (int i = 0; i < n; i++)
		places[i] = empty + (tags[i] == 0);
}

const MtVector *
mt_strings_sift(MtBytesIn *in, const MtType *type, int n, const MtSieve *sieve)
{
	MtSymbols symbols;

	mt_symbols_read(&symbols, in);

	int nentries = (int) mt_get_bounded(in, 0, n);
	MtRow *codes =
		nentries == 0 ? NULL : mt_ints_decode_codes(in, n, NULL, n, nentries);
	Entries all = get_entries(in, MT_FORM_SYMBOLS, codes != NULL ? nentries : n);
	MtRow *passed = mt_arena_array(in->arena, MtRow, all.count + 1);

	mt_input_fetch(in, all.bytes, all.total);

	int count = mt_sieve_entries(sieve, &symbols, (const uint8 *) all.bytes, all.total,
								 all.tags, passed, all.count / 2);

	if (count < 0 || count + STAND_INS > n)
		return NULL;

	Entries entries = choose_entries(in, all, passed, count);
	MtRow *places = mt_arena_array(in->arena, MtRow, all.count);

	entries.tags[entries.count++] = MT_STRING_TAG(0, false);
	entries.tags[entries.count++] = 0;
	choose_stand_ins(places, all.tags, all.count, (MtRow) count);
	for (int i = 0; i < count; i++)
		places[passed[i]] = (MtRow) i;
	for (int row = 0; codes != NULL && row < n; row++)
		codes[row] = places[codes[row]];

	MtVector *vector = decode_entries(in, type, &symbols, entries);

	vector->shape = MT_DICTIONARY;
	vector->codes = codes != NULL ? codes : places;
	return vector;
}
