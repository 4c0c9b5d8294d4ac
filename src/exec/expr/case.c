/*
 * case.c
 *		lower and upper, a character at a time.
 *
 * What a collation does to a two-byte character is asked of PostgreSQL once.  A
 * string goes to PostgreSQL whole if it has a longer character, one that changes
 * its length, or one whose case depends on its neighbours.
 */
#include "compat.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_locale.h"

#include "exec/expr/text.h"

#define TWO_BYTE_CHARACTERS 0x800
#define NOT_ASKED 0
#define NOT_SIMPLE 1

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

struct MtCaseMap
{
	Oid collation;
	bool to_upper;
	uint16
		*pairs; /* the bytes that each character becomes; NULL if only ASCII changes */
};

static MtBytes
ask_postgres(const MtCaseMap *map, MtBytes string)
{
	text *copy = cstring_to_text_with_len(string.data, string.length);

	return mt_varlena_bytes(DirectFunctionCall1Coll(
		map->to_upper ? upper : lower, map->collation, PointerGetDatum(copy)));
}

MtCaseMap *
mt_case_map_create(Oid collation, bool to_upper)
{
	static const MtBytes capitals = {"ABCDEFGHIJKLMNOPQRSTUVWXYZ", 26};
	static const MtBytes smalls = {"abcdefghijklmnopqrstuvwxyz", 26};
	MtCaseMap *map = palloc0(sizeof(MtCaseMap));

	map->collation = collation;
	map->to_upper = to_upper;
	if (!OidIsValid(collation))
		return NULL;
	if (lc_ctype_is_c(collation))
		return map;
	if (!mt_is_utf8() ||
		!mt_bytes_equal(ask_postgres(map, to_upper ? smalls : capitals),
						to_upper ? capitals : smalls))
		return NULL;
	map->pairs = palloc0(sizeof(uint16) * TWO_BYTE_CHARACTERS);
	return map;
}

static bool
depends_on_neighbours(const MtCaseMap *map, int character)
{
	bool is_combining = character >= 0x300 && character < 0x370;
	bool is_greek = character >= 0x370 && character < 0x400;
	bool is_capital_sigma = character == 0x3A3;

	return is_combining || is_capital_sigma || (is_greek && map->to_upper);
}

static inline uint16
map_pair(MtCaseMap *map, const char *bytes)
{
	int character = (bytes[0] & 0x1F) << 6 | (bytes[1] & 0x3F);
	uint16 *pair = &map->pairs[character];

	if (unlikely(*pair == NOT_ASKED))
	{
		MtBytes mapped = ask_postgres(map, (MtBytes){bytes, 2});

		*pair = NOT_SIMPLE;
		if (mapped.length == 2 && !depends_on_neighbours(map, character))
			memcpy(pair, mapped.data, 2);
	}
	return *pair;
}

/* Flip the case of the 26 letters from first, in each byte of a word. */
static inline uint64
flip_letters(uint64 word, char first)
{
	uint64 low = word & EACH_BYTE(0x7F);
	uint64 in_range =
		(low + EACH_BYTE(0x80 - first)) & ~(low + EACH_BYTE(0x80 - first - 26));

	return word ^ ((in_range & ~word & EACH_BYTE(0x80)) >> 2);
}

static inline bool
map_string(MtCaseMap *map, MtBytes string, char *out)
{
	char first = map->to_upper ? 'a' : 'A';
	uint64 seen = 0;

	if (string.length < 8)
		for (int i = 0; i < string.length; i++)
		{
			seen |= (uint8) string.data[i];
			out[i] = (char) flip_letters((uint8) string.data[i], first);
		}
	else
		for (int i = 0; i < string.length; i += 8)
		{
			int at = Min(i, string.length - 8);
			uint64 word = mt_load64(string.data + at);

			seen |= word;
			word = flip_letters(word, first);
			memcpy(out + at, &word, 8);
		}
	if (map->pairs == NULL || (seen & EACH_BYTE(0x80)) == 0)
		return true;
	for (int i = 0; i < string.length; i++)
	{
		if (!IS_HIGHBIT_SET(string.data[i]))
			continue;
		if ((string.data[i] & 0xE0) != 0xC0 || i + 1 == string.length)
			return false;

		uint16 pair = map_pair(map, string.data + i);

		if (pair == NOT_SIMPLE)
			return false;
		memcpy(out + i++, &pair, 2);
	}
	return true;
}

const MtVector *
mt_case_map_apply(MtCaseMap *map, MtArena *arena, const MtVector *texts)
{
	int n = texts->nentries;
	Datum *out = mt_arena_array(arena, Datum, n);
	MtVector *result = mt_vector_make(arena, MT_REP_POINTER, out, texts->nulls, n);
	Size total = 0;

	for (int i = 0; i < n; i++)
		if (!mt_vector_entry_is_null(texts, i))
			total += mt_text_room(mt_varlena_bytes(texts->datums[i]).length);

	char *next = mt_arena_alloc(arena, total);

	result->bytes_begin = next;
	for (int i = 0; i < n; i++)
	{
		if (mt_vector_entry_is_null(texts, i))
			continue;

		MtBytes string = mt_varlena_bytes(texts->datums[i]);

		if (!map_string(map, string, mt_text_start(&next, string.length, &out[i])))
		{
			CHECK_FOR_INTERRUPTS();
			out[i] = DirectFunctionCall1Coll(map->to_upper ? upper : lower,
											 map->collation, texts->datums[i]);
			result->bytes_begin = NULL;
		}
	}
	result->bytes_end = result->bytes_begin != NULL ? next : NULL;
	return result;
}
