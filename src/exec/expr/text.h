/*
 * text.h
 *		What the kernels over text share.
 *
 * They serve UTF-8 and the single-byte encodings, where a string found by its
 * bytes begins at a character.  Other encodings are left to PostgreSQL.
 */
#ifndef MT_EXPR_TEXT_H
#define MT_EXPR_TEXT_H

#include "mb/pg_wchar.h"

#include "exec/expr/bytes.h"
#include "exec/expr/kernel.h"

static inline bool
mt_is_utf8(void)
{
	return GetDatabaseEncoding() == PG_UTF8;
}

static inline bool
mt_is_continuation(char byte)
{
	return (byte & 0xC0) == 0x80;
}

static inline char
mt_ascii_lower(char byte)
{
	return (char) (byte + ((uint8) (byte - 'A') < 26 ? 'a' - 'A' : 0));
}

static inline MtBytes
mt_text_arg(const MtCall *call, int arg, int i)
{
	return mt_varlena_bytes(call->args[arg]->datums[mt_arg_index(call->args[arg], i)]);
}

/* Longer results are left to PostgreSQL, which may refuse them. */
#define MT_MAX_TEXT_SIZE (1 << 28)

/* The most that mt_text_start takes for a text of this length. */
static inline Size
mt_text_room(int length)
{
	return (Size) length + VARHDRSZ + ALIGNOF_INT;
}

/* Lay the header of a text at *next, move that past it, and return where its bytes go.
 */
static inline char *
mt_text_start(char **next, int length, Datum *text)
{
	char *start = *next;

	if (likely(length + VARHDRSZ_SHORT <= VARATT_SHORT_MAX))
		SET_VARSIZE_SHORT(start, length + VARHDRSZ_SHORT);
	else
	{
		memset(start, 0, ALIGNOF_INT);
		start = (char *) INTALIGN(start);
		SET_VARSIZE(start, length + VARHDRSZ);
	}
	*text = PointerGetDatum(start);
	*next = VARDATA_ANY(start) + length;
	return *next - length;
}

/* Returns the end of the copy.  Short strings are copied without a call. */
static inline char *
mt_copy_bytes(char *out, MtBytes bytes)
{
	int length = bytes.length;

	if (length > 16)
		memcpy(out, bytes.data, length);
	else if (length >= 8)
	{
		memcpy(out, bytes.data, 8);
		memcpy(out + length - 8, bytes.data + length - 8, 8);
	}
	else if (length >= 4)
	{
		memcpy(out, bytes.data, 4);
		memcpy(out + length - 4, bytes.data + length - 4, 4);
	}
	else if (length > 0)
	{
		out[0] = bytes.data[0];
		out[length / 2] = bytes.data[length / 2];
		out[length - 1] = bytes.data[length - 1];
	}
	return out + length;
}

/* Can the call's encoding and collation be searched by bytes? */
extern bool mt_text_is_searchable(const MtCall *call);

/* A text vector of copies of the call's n strings.  One without data is null. */
extern const MtVector *mt_texts_make(const MtCall *call, const MtBytes *strings);

/* Pieces of any shape, or scalar, joined for n rows.  NULL if a result is too long. */
extern const MtVector *mt_texts_concatenate(MtArena *arena,
											const MtVector *const *pieces, int npieces,
											const bool *nulls, int n);

/* (string_to_array(text, separator))[n] and (regexp_match(text, pattern))[n]. */
extern const MtKernel mt_split_element_kernel;
extern const MtKernel mt_match_element_kernel;

/* search.c */

typedef struct MtNeedle
{
	MtBytes bytes; /* not empty */
	bool fold;	   /* they are in lower case, and match either ASCII case */
} MtNeedle;

static inline bool
mt_needle_is_at(const MtNeedle *needle, const char *at)
{
	if (!needle->fold)
		return mt_same_bytes(at, needle->bytes.data, needle->bytes.length);
	for (int i = 0; i < needle->bytes.length; i++)
		if (mt_ascii_lower(at[i]) != needle->bytes.data[i])
			return false;
	return true;
}

/* The first place in the range that holds the needle, or NULL. */
extern const char *mt_search(const MtNeedle *needle, const char *begin,
							 const char *end);

/* The entries that hold the needle. */
extern uint64 *mt_search_entries(MtArena *arena, const MtNeedle *needle,
								 const MtVector *texts);

/* case.c */

typedef struct MtCaseMap MtCaseMap;

/* NULL unless the collation changes ASCII letters as English does. */
extern MtCaseMap *mt_case_map_create(Oid collation, bool to_upper);
extern const MtVector *mt_case_map_apply(MtCaseMap *map, MtArena *arena,
										 const MtVector *texts);

#endif
