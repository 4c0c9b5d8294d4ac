/*
 * strings_encode.c
 *		Store values that are passed by reference.
 *
 * Repeated values are stored once, with a code for each row.  Their bytes are
 * kept plain or as symbols.  A large dictionary is ordered by length: the lengths
 * then cost almost nothing, and loops over the entries, such as the decoder's, run
 * the same number of times in a row, which the processor predicts.
 */
#include "compat.h"

#include "column/codec/compress.h"
#include "column/codec/forms.h"
#include "column/codec/hash.h"
#include "column/codec/symbols.h"

#define NO_CODE (-1)

/* With fewer bytes than this, a table of symbols does not pay for itself. */
#define SMALLEST_SYMBOL_TEXT 4096
#define LONGEST_SYMBOL_STRING (MT_SYMBOL_TAGS / 4 - 1) /* even if all is escaped */

#define BLOCKS_BETWEEN_TRIALS 64
#define TRIAL_BYTES ((Size) 48 * 1024)

/* How much smaller a slower method must be to be chosen. */
#define LZ4_OVER_PLAIN 0.8
#define LZ4_OVER_SYMBOLS 0.75
#define ZSTD_OVER_OTHERS 0.6
#define ZSTD_BYTES_SAVED_PER_ROW 4

/* Symbols are learned again once they compress this much worse than at first. */
#define SYMBOL_DRIFT 1.12

/* Strings with more codes than this are not told apart when ordering. */
#define SORTED_TAGS 512

typedef struct Entry
{
	const char *bytes; /* NULL for NULL */
	uint32 size;
	uint32 hash;
} Entry;

typedef struct Strings
{
	Entry *entries;
	int nentries;
	int64 *codes; /* for each row; NULL if the entries are the rows */
	int nrows;
	Size total; /* bytes in the entries */
	Size longest;
} Strings;

static inline Entry
string_of(const MtType *type, Datum datum)
{
	const char *value = DatumGetPointer(datum);

	if (type->length == -1)
		return (Entry){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
	return (Entry){value, type->length > 0 ? (Size) type->length : strlen(value) + 1};
}

static inline bool
strings_equal(const Entry *a, const Entry *b)
{
	return a->hash == b->hash && a->size == b->size &&
		   memcmp(a->bytes, b->bytes, a->size) == 0;
}

/* Hash in a loop of its own, so that the cache misses overlap. */
static const Entry *
hash_entries(const MtType *type, MtArena *arena, const MtVector *vector)
{
	Entry *strings = mt_arena_array(arena, Entry, vector->nentries);

	for (int e = 0; e < vector->nentries; e++)
	{
		if (e + 16 < vector->nentries)
			__builtin_prefetch(DatumGetPointer(vector->datums[e + 16]));
		strings[e] = (Entry){0};
		if (!mt_vector_entry_is_null(vector, e))
		{
			strings[e] = string_of(type, vector->datums[e]);
			strings[e].hash =
				(uint32) mt_stable_hash_bytes(strings[e].bytes, strings[e].size);
		}
	}
	return strings;
}

/* Number the distinct values, NULL included, in order of first appearance. */
static Strings
find_distinct(const MtType *type, MtArena *arena, const MtVector *vector, int nrows,
			  MtEncoded *result)
{
	const Entry *input = hash_entries(type, arena, vector);
	int most = Min(vector->nentries, nrows);
	uint32 mask = pg_nextpower2_32(4 * most) - 1;
	MtRow *slots = mt_arena_array0(arena, MtRow, mask + 1);
	int16 *entry_codes = mt_arena_array(arena, int16, vector->nentries);
	Datum *datums = mt_arena_array(arena, Datum, most);
	Strings strings = {mt_arena_array(arena, Entry, most), 0,
					   mt_arena_array(arena, int64, nrows), nrows};
	int null_code = NO_CODE;
	int ndatums = 0;

	memset(entry_codes, NO_CODE, sizeof(int16) * vector->nentries);
	for (int row = 0; row < nrows; row++)
	{
		int e = mt_vector_entry(vector, row);
		const Entry *string = &input[e];

		result->plain_bytes += string->size;
		if (string->bytes == NULL)
		{
			if (null_code == NO_CODE)
				strings.entries[null_code = strings.nentries++] = *string;
			strings.codes[row] = null_code;
			result->null_count++;
			continue;
		}
		if (entry_codes[e] == NO_CODE)
		{
			uint32 slot = string->hash & mask;

			while (slots[slot] != 0 &&
				   !strings_equal(&strings.entries[slots[slot] - 1], string))
				slot = (slot + 1) & mask;
			if (slots[slot] == 0)
			{
				strings.entries[strings.nentries++] = *string;
				strings.total += string->size;
				strings.longest = Max(strings.longest, string->size);
				datums[ndatums++] = vector->datums[e];
				slots[slot] = (MtRow) strings.nentries;
			}
			entry_codes[e] = (int16) (slots[slot] - 1);
		}
		strings.codes[row] = entry_codes[e];
	}
	result->values = mt_vector_make(arena, MT_REP_POINTER, datums, NULL, ndatums);
	return strings;
}

/* Make the rows the entries, if the codes would cost more than they save. */
static void
maybe_drop_codes(Strings *strings, MtArena *arena, uint64 plain_bytes)
{
	int nrows = strings->nrows;

	if (strings->nentries * 4 < nrows * 3 ||
		plain_bytes - strings->total > (uint64) nrows * 3)
		return;

	Entry *rows = mt_arena_array(arena, Entry, nrows);

	for (int row = 0; row < nrows; row++)
		rows[row] = strings->entries[strings->codes[row]];
	strings->entries = rows;
	strings->nentries = nrows;
	strings->codes = NULL;
	strings->total = plain_bytes;
}

/* The body after the form: the number of entries, the codes, then the tags. */
static void
write_layout(MtBytesOut *out, MtArena *arena, const Strings *strings, const int64 *tags)
{
	mt_put_unsigned(out, strings->codes != NULL ? strings->nentries : 0);
	if (strings->codes != NULL)
		mt_ints_encode(out, arena, strings->codes, strings->nrows);
	mt_ints_encode(out, arena, tags, strings->nentries);
	mt_put_unsigned(out, strings->total);
}

/* A counting sort of the entries, which renumbers the codes. */
static const int64 *
order_by_tag(Strings *strings, MtArena *arena, const int64 *tags)
{
	int n = strings->nentries;
	int *starts = mt_arena_array0(arena, int, SORTED_TAGS + 2);
	MtRow *places = mt_arena_array(arena, MtRow, n);
	Entry *entries = mt_arena_array(arena, Entry, n);
	int64 *sorted = mt_arena_array(arena, int64, n);

	for (int e = 0; e < n; e++)
		starts[Min(tags[e], SORTED_TAGS) + 1]++;
	for (int tag = 0; tag < SORTED_TAGS; tag++)
		starts[tag + 1] += starts[tag];
	for (int e = 0; e < n; e++)
	{
		int place = starts[Min(tags[e], SORTED_TAGS)]++;

		places[e] = (MtRow) place;
		entries[place] = strings->entries[e];
		sorted[place] = tags[e];
	}
	for (int row = 0; row < strings->nrows; row++)
		strings->codes[row] = places[strings->codes[row]];
	strings->entries = entries;
	return sorted;
}

static void
write_plain(MtBytesOut *out, MtArena *arena, Strings *strings)
{
	int64 *tags = mt_arena_array(arena, int64, strings->nentries);

	for (int e = 0; e < strings->nentries; e++)
		tags[e] = strings->entries[e].bytes
					  ? MT_STRING_TAG(strings->entries[e].size, false)
					  : 0;
	mt_put_unsigned(out, MT_FORM_BYTES);
	write_layout(out, arena, strings,
				 strings->codes != NULL && strings->total >= SMALLEST_SYMBOL_TEXT
					 ? order_by_tag(strings, arena, tags)
					 : tags);

	char *next = mt_output_reserve(out, strings->total);

	for (int e = 0; e < strings->nentries; next += strings->entries[e++].size)
		if (strings->entries[e].bytes != NULL)
			memcpy(next, strings->entries[e].bytes, strings->entries[e].size);
	out->size += strings->total;
}

/*
 * Symbols
 */

/* The entries, each followed by a zero byte, as far as they fit in size bytes. */
static char *
join_entries(MtArena *arena, const Strings *strings, Size size, bool *has_zeros)
{
	char *text = mt_arena_alloc(arena, size);
	Size used = 0;
	Size zeros = 0;
	int e = 0;

	for (; e < strings->nentries && used < size; e++)
	{
		Size length = Min(strings->entries[e].size, size - used - 1);

		if (length > 0)
			memcpy(text + used, strings->entries[e].bytes, length);
		text[used + length] = '\0';
		used += length + 1;
	}
	for (Size done = 0; done < size; done += 128)
	{
		uint8 count = 0;

		for (Size i = done; i < Min(size, done + 128); i++)
			count += text[i] == '\0';
		zeros += count;
	}
	*has_zeros = zeros != (Size) e;
	return text;
}

/* Replace each entry's bytes with its codes, and return the tags. */
static int64 *
split_codes(Strings *strings, MtArena *arena, const uint8 *codes, Size ncodes)
{
	int64 *tags = mt_arena_array(arena, int64, strings->nentries);
	const uint8 *end = codes + ncodes;
	const uint8 *escape = memchr(codes, MT_SYMBOL_ESCAPE, ncodes);

	strings->total = ncodes - strings->nentries;
	for (int e = 0; e < strings->nentries; e++)
	{
		Entry *entry = &strings->entries[e];
		Size length = strlen((const char *) codes);
		bool escaped = escape != NULL && escape < codes + length;

		tags[e] =
			entry->bytes == NULL
				? 0
				: MT_STRING_TAG(length, escaped || entry->size > MT_SHORT_STRING_MAX);
		*entry = (Entry){(const char *) codes, length};
		codes += length + 1;
		if (escaped)
			escape = memchr(codes, MT_SYMBOL_ESCAPE, end - codes);
	}
	return tags;
}

static void
write_symbols(const MtSymbols *symbols, MtBytesOut *out, MtArena *arena,
			  Strings *strings, const uint8 *codes, Size ncodes)
{
	Size expanded = strings->total;
	const int64 *tags = split_codes(strings, arena, codes, ncodes);

	if (strings->codes != NULL)
		tags = order_by_tag(strings, arena, tags);
	mt_put_unsigned(out, MT_FORM_SYMBOLS);
	mt_symbols_write(symbols, out);
	write_layout(out, arena, strings, tags);
	mt_put_unsigned(out, expanded);

	char *next = mt_output_reserve(out, strings->total);

	for (int e = 0; e < strings->nentries; next += strings->entries[e++].size)
		mt_copy_with_slack(next, strings->entries[e].bytes, strings->entries[e].size);
	out->size += strings->total;
}

/*
 * Choosing a method
 */

static double
trial_ratio(MtCompression method, MtArena *arena, const char *text, Size size)
{
	size = Min(size, TRIAL_BYTES);

	Size used = mt_compress(method, 0, text, size, mt_arena_alloc(arena, size), size);

	return used == 0 ? 1 : (double) used / (double) size;
}

/* symbol_ratio is 1 if symbols cannot be used. */
static void
choose_method(MtEncoder *encoder, MtArena *arena, const Strings *strings,
			  const char *text, Size size)
{
	double lz4 = trial_ratio(MT_COMPRESS_LZ4, arena, text, size);
	double zstd = trial_ratio(MT_COMPRESS_ZSTD, arena, text, size);
	double best = encoder->symbol_ratio;

	encoder->use_symbols = best < LZ4_OVER_PLAIN;
	encoder->method = MT_COMPRESS_NONE;
	if (lz4 < (encoder->use_symbols ? best * LZ4_OVER_SYMBOLS : LZ4_OVER_PLAIN))
	{
		encoder->use_symbols = false;
		encoder->method = MT_COMPRESS_LZ4;
		best = lz4;
	}
	if (zstd < best * ZSTD_OVER_OTHERS && (best - zstd) * (double) strings->total >
											  strings->nrows * ZSTD_BYTES_SAVED_PER_ROW)
	{
		encoder->use_symbols = false;
		encoder->method = MT_COMPRESS_ZSTD;
	}
	encoder->blocks_until_trial = BLOCKS_BETWEEN_TRIALS;
}

/* Write the strings as symbols, or else say which method suits them plain. */
static bool
try_symbols(MtEncoder *encoder, MtBytesOut *out, MtArena *arena, Strings *strings,
			MtCompression *method)
{
	bool trial = encoder->blocks_until_trial-- <= 0;
	bool possible =
		encoder->type.length == -1 && strings->longest <= LONGEST_SYMBOL_STRING;
	Size size = strings->total + strings->nentries;
	const uint8 *codes = NULL;
	Size ncodes = 0;
	bool has_zeros;

	*method = encoder->method;
	if (!trial && !encoder->use_symbols)
		return false;
	if (!possible)
		size = Min(size, TRIAL_BYTES);

	const char *text = join_entries(arena, strings, size, &has_zeros);

	if (possible && !has_zeros)
	{
		if (encoder->symbols == NULL)
			encoder->symbols = palloc(sizeof(MtSymbols));
		if (!trial)
			codes = mt_symbols_compress(encoder->symbols, arena, text, size, &ncodes);
		if (trial ||
			(double) ncodes > (double) size * encoder->symbol_ratio * SYMBOL_DRIFT)
		{
			mt_symbols_train(encoder->symbols, arena, text, size);
			codes = mt_symbols_compress(encoder->symbols, arena, text, size, &ncodes);
			encoder->symbol_ratio = (double) ncodes / (double) size;
		}
	}
	else
		encoder->symbol_ratio = 1;
	if (trial || encoder->symbol_ratio >= LZ4_OVER_PLAIN)
		choose_method(encoder, arena, strings, text, size);
	*method = encoder->method;
	if (codes == NULL || !encoder->use_symbols)
		return false;
	write_symbols(encoder->symbols, out, arena, strings, codes, ncodes);
	return true;
}

MtEncoded
mt_strings_encode(MtEncoder *encoder, MtBytesOut *out, MtArena *arena,
				  const MtVector *vector, int nrows, MtCompression *method)
{
	MtEncoded result = {0};
	Strings strings = find_distinct(&encoder->type, arena, vector, nrows, &result);

	maybe_drop_codes(&strings, arena, result.plain_bytes);
	if (strings.codes != NULL)
		result.encodings = MT_ENCODING_OF_INTS(
			strings.nentries == 1 ? MT_INTS_CONSTANT : MT_INTS_DICTIONARY);
	if (*method == MT_COMPRESS_AUTO && strings.total >= SMALLEST_SYMBOL_TEXT &&
		try_symbols(encoder, out, arena, &strings, method))
		result.encodings |= MT_ENCODING_OF_FORM(MT_FORM_SYMBOLS);
	else
	{
		write_plain(out, arena, &strings);
		if (strings.codes == NULL)
			result.encodings = MT_ENCODING_OF_FORM(MT_FORM_BYTES);
	}
	return result;
}
