/*
 * text.c
 *		Kernels that measure, cut and join text.
 */
#include "compat.h"

#include "utils/fmgroids.h"

#include "exec/expr/compare.h"
#include "exec/expr/text.h"

#define TRIM_LEFT 1
#define TRIM_RIGHT 2

#define MAX_PIECES 100
#define MAX_PADDED_WIDTH 100

static bool
is_simple_encoding(void)
{
	return mt_is_utf8() || pg_database_encoding_max_length() == 1;
}

static void *
check_encoding(const MtCall *call)
{
	return is_simple_encoding() ? call->expr : NULL;
}

bool
mt_text_is_searchable(const MtCall *call)
{
	return check_encoding(call) != NULL &&
		   mt_collation_is_deterministic(call->expr->collation);
}

static void *
check_searchable(const MtCall *call)
{
	return mt_text_is_searchable(call) ? call->expr : NULL;
}

static MtBytes *
new_strings(const MtCall *call)
{
	return mt_arena_array0(call->arena, MtBytes, call->n);
}

const MtVector *
mt_texts_make(const MtCall *call, const MtBytes *strings)
{
	Datum *out = mt_arena_array(call->arena, Datum, call->n);
	bool *nulls = mt_arena_array(call->arena, bool, call->n);
	Size total = 0;

	for (int i = 0; i < call->n; i++)
	{
		total += mt_text_room(strings[i].length);
		nulls[i] = strings[i].data == NULL;
	}

	char *begin = mt_arena_alloc(call->arena, total);
	char *next = begin;

	for (int i = 0; i < call->n; i++)
		if (strings[i].data != NULL)
			mt_copy_bytes(mt_text_start(&next, strings[i].length, &out[i]), strings[i]);

	MtVector *result = mt_vector_make(call->arena, MT_REP_POINTER, out, NULL, call->n);

	result->bytes_begin = begin;
	result->bytes_end = next;
	result->nulls = memchr(nulls, true, call->n) != NULL ? nulls : NULL;
	return result;
}

static pg_attribute_always_inline int
count_characters(MtBytes string, bool utf8)
{
	return utf8 ? mt_count_characters(string.data, string.length) : string.length;
}

/* The size of the first count characters, or of all if there are fewer. */
static inline int
character_bytes(MtBytes string, int64 count, bool utf8)
{
	int at = 0;

	if (count <= 0 || count >= string.length || !utf8)
		return (int) Max(0, Min(count, string.length));
	for (; count >= 8 && at + 8 <= string.length; at += 8)
		count -= 8 - mt_continuation_bytes(mt_load64(string.data + at));
	for (; at < string.length && (mt_is_continuation(string.data[at]) || count-- > 0);
		 at++)
		;
	return at;
}

/* Where the last count characters begin. */
static inline int
start_of_last(MtBytes string, int64 count, bool utf8)
{
	int at = string.length;

	if (!utf8)
		return (int) Max(0, at - count);
	while (count > 0 && at > 0)
		count -= !mt_is_continuation(string.data[--at]);
	return at;
}

static inline MtBytes
without_first(MtBytes string, int nbytes)
{
	return (MtBytes){string.data + nbytes, string.length - nbytes};
}

static MtLengthUnit
length_unit(const MtKernel *kernel)
{
	return kernel->variant != MT_AS_BYTEA && mt_is_utf8() ? MT_IN_CHARACTERS
														  : MT_IN_BYTES;
}

static const MtVector *
stored_length(MtExpr *expr, MtBatch *batch)
{
	int variant = expr->kernel->variant;

	if (variant == MT_AS_PADDED_TEXT ||
		(variant == MT_AS_TEXT && !is_simple_encoding()))
		return NULL;
	return mt_expr_measure(expr->args[0], batch, length_unit(expr->kernel));
}

static const MtVector *
length(const MtCall *call)
{
	MtLengthUnit unit = length_unit(call->expr->kernel);

	if (call->variant != MT_AS_PADDED_TEXT)
		return mt_vector_bounded(call->arena,
								 mt_vector_lengths(call->arena, call->args[0], unit));

	int64 *out = mt_arena_array0(call->arena, int64, call->n);

	MT_FOR_VALUES(call)
	{
		out[i] = count_characters(mt_bytes_unpadded(mt_text_arg(call, 0, i)),
								  unit == MT_IN_CHARACTERS);
	}
	return mt_vector_bounded(call->arena, mt_vector_make(call->arena, MT_REP_INT, out,
														 call->nulls, call->n));
}

static const MtVector *
substring(const MtCall *call)
{
	MtBytes *out = new_strings(call);
	bool utf8 = mt_is_utf8();

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);
		int64 skip = mt_word_arg(call, 1, i) - 1;

		out[i] = without_first(string, character_bytes(string, skip, utf8));
		if (call->expr->nargs == 2)
			continue;
		if (mt_word_arg(call, 2, i) < 0)
			return NULL;
		out[i].length =
			character_bytes(out[i], mt_word_arg(call, 2, i) + Min(skip, 0), utf8);
	}
	return mt_texts_make(call, out);
}

static const MtVector *
left_or_right(const MtCall *call)
{
	MtBytes *out = new_strings(call);
	bool utf8 = mt_is_utf8();

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);
		int64 count = mt_word_arg(call, 1, i);
		bool is_left = call->variant == TRIM_RIGHT;

		if (count == PG_INT32_MIN)
			return NULL;

		int at = (is_left ? count < 0 : count >= 0)
					 ? start_of_last(string, llabs(count), utf8)
					 : character_bytes(string, llabs(count), utf8);

		out[i] = is_left ? (MtBytes){string.data, at} : without_first(string, at);
	}
	return mt_texts_make(call, out);
}

/* The characters to trim, as a table of bytes, if they are all ASCII. */
static void *
prepare_trim(const MtCall *call)
{
	MtBytes set = call->expr->nargs == 2 ? mt_text_arg(call, 1, 0) : (MtBytes){" ", 1};
	bool *trimmed = palloc0(PG_UINT8_MAX + 1);

	for (int i = 0; i < set.length; i++)
	{
		if (IS_HIGHBIT_SET(set.data[i]))
			return NULL;
		trimmed[(uint8) set.data[i]] = true;
	}
	return trimmed;
}

static const MtVector *
trim(const MtCall *call)
{
	const bool *trimmed = call->prepared;
	MtBytes *out = new_strings(call);

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);

		while ((call->variant & TRIM_LEFT) && string.length > 0 &&
			   trimmed[(uint8) string.data[0]])
			string = without_first(string, 1);
		while ((call->variant & TRIM_RIGHT) && string.length > 0 &&
			   trimmed[(uint8) string.data[string.length - 1]])
			string.length--;
		out[i] = string;
	}
	return mt_texts_make(call, out);
}

static inline const char *
find(MtBytes string, MtBytes wanted)
{
	if (wanted.length == 0)
		return string.data;
	if (wanted.length == 1)
		return memchr(string.data, wanted.data[0], string.length);
	return mt_search(&(MtNeedle){wanted}, string.data, string.data + string.length);
}

/* Cut the string after the next separator, and return what came before that. */
static inline bool
take_field(MtBytes *string, MtBytes separator, MtBytes *field)
{
	const char *at = find(*string, separator);

	*field = (MtBytes){string->data,
					   at != NULL ? (int) (at - string->data) : string->length};
	if (at != NULL)
		*string = without_first(*string, field->length + separator.length);
	return at != NULL;
}

static inline int
count_separators(MtBytes string, MtBytes separator)
{
	MtBytes field;
	int count = 0;

	while (take_field(&string, separator, &field))
		count++;
	return count;
}

/* The variant says that a missing field is null, as in an array of the fields. */
static const MtVector *
split(const MtCall *call)
{
	bool as_element = call->variant;
	MtBytes *out = new_strings(call);

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);
		MtBytes separator = mt_text_arg(call, 1, i);
		int64 wanted = mt_word_arg(call, 2, i);
		int64 taken = 1;

		if (wanted == 0 || separator.length == 0 || (wanted < 0 && as_element))
			return NULL;
		if (string.length == 0 && as_element)
			continue;
		if (wanted < 0)
			wanted += count_separators(string, separator) + 2;
		while (take_field(&string, separator, &out[i]) && taken < wanted)
			taken++;
		if (taken != wanted)
			out[i] = (MtBytes){as_element ? NULL : "", 0};
	}
	return mt_texts_make(call, out);
}

const MtKernel mt_split_element_kernel = {
	.compute = split, .variant = true, .prepare = check_searchable};

static const MtVector *
replace(const MtCall *call)
{
	MtBytes *out = new_strings(call);

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);
		MtBytes old = mt_text_arg(call, 1, i);
		MtBytes new = mt_text_arg(call, 2, i);
		MtBytes field;

		out[i] = string;
		if (old.length == 0 || !take_field(&string, old, &field))
			continue;

		int64 growth = new.length - old.length;
		int64 room = out[i].length +
					 (growth > 0 ? growth * (1 + count_separators(string, old)) : 0);

		if (room > MT_MAX_TEXT_SIZE)
			return NULL;

		char *next = mt_arena_alloc(call->arena, room);

		out[i].data = next;
		do
			next = mt_copy_bytes(mt_copy_bytes(next, field), new);
		while (take_field(&string, old, &field));
		out[i].length = (int) (mt_copy_bytes(next, field) - out[i].data);
	}
	return mt_texts_make(call, out);
}

static const MtVector *
position(const MtCall *call)
{
	int64 *out = mt_arena_array0(call->arena, int64, call->n);
	bool utf8 = mt_is_utf8();

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);
		const char *at = find(string, mt_text_arg(call, 1, i));

		if (at != NULL)
			out[i] = 1 + count_characters(
							 (MtBytes){string.data, (int) (at - string.data)}, utf8);
	}
	return mt_vector_make(call->arena, MT_REP_INT, out, call->nulls, call->n);
}

static const uint64 *
starts_with(const MtCall *call)
{
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);
		MtBytes prefix = mt_text_arg(call, 1, i);

		out[i] = string.length >= prefix.length &&
				 mt_same_bytes(string.data, prefix.data, prefix.length);
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

static inline MtBytes
piece_of(const MtVector *texts, int row)
{
	return mt_varlena_bytes(
		texts->datums[mt_is_scalar(texts) ? 0 : mt_vector_entry(texts, row)]);
}

const MtVector *
mt_texts_concatenate(MtArena *arena, const MtVector *const *pieces, int npieces,
					 const bool *nulls, int n)
{
	Datum *out = mt_arena_array(arena, Datum, n);
	Size *sizes = mt_arena_array0(arena, Size, n);
	char **ends = mt_arena_array(arena, char *, n);
	Size total = 0;

	for (int p = 0; p < npieces; p++)
	{
		const MtVector piece = *pieces[p];

		for (int i = 0; i < n; i++)
			if (nulls == NULL || !nulls[i])
				sizes[i] += piece_of(&piece, i).length;
	}
	for (int i = 0; i < n; i++)
	{
		if (sizes[i] > MT_MAX_TEXT_SIZE)
			return NULL;
		total += mt_text_room((int) sizes[i]);
	}

	MtVector *result = mt_vector_make(arena, MT_REP_POINTER, out, nulls, n);
	char *next = mt_arena_alloc(arena, total);

	result->bytes_begin = next;
	for (int i = 0; i < n; i++)
		ends[i] = mt_text_start(&next, (int) sizes[i], &out[i]);
	result->bytes_end = next;
	for (int p = 0; p < npieces; p++)
	{
		const MtVector piece = *pieces[p];

		for (int i = 0; i < n; i++)
			if (nulls == NULL || !nulls[i])
				ends[i] = mt_copy_bytes(ends[i], piece_of(&piece, i));
	}
	return result;
}

static const MtVector *
concatenate(const MtCall *call)
{
	return mt_texts_concatenate(call->arena, call->args, call->expr->nargs, call->nulls,
								call->n);
}

/* a || b || c is copied once. */
bool
mt_build_concatenation(MtExpr *expr)
{
	static const MtKernel kernel = {.compute = concatenate};
	Expr *rest = expr->source;
	List *pieces = NIL;
	List *args;

	for (; mt_called_function(rest, &args) == F_TEXTCAT; rest = linitial(args))
		pieces = lcons(lsecond(args), pieces);
	if (list_length(pieces) < 2 || list_length(pieces) > MAX_PIECES)
		return false;
	mt_build_fused(expr, lcons(rest, pieces), &kernel);
	return true;
}

static const MtVector *
pad(const MtCall *call)
{
	MtBytes filler = mt_text_arg(call, 2, 0);
	int64 width = call->args[1]->ints[0];
	MtBytes *out = new_strings(call);
	bool utf8 = mt_is_utf8();

	if (filler.length != 1 || width < 0 || width > MAX_PADDED_WIDTH)
		return NULL;

	char *next = mt_arena_alloc(call->arena, call->n * width * MAX_MULTIBYTE_CHAR_LEN);

	MT_FOR_VALUES(call)
	{
		MtBytes string = mt_text_arg(call, 0, i);

		string.length = character_bytes(string, width, utf8);

		int missing = (int) width - count_characters(string, utf8);

		out[i] = (MtBytes){memset(next, filler.data[0], string.length + missing),
						   string.length + missing};
		mt_copy_bytes(call->variant == TRIM_LEFT ? next + missing : next, string);
		next += out[i].length;
	}
	return mt_texts_make(call, out);
}

static const MtVector *
limit_length(const MtCall *call)
{
	int64 limit = call->args[1]->ints[0] - VARHDRSZ;
	MtBytes *out = new_strings(call);
	bool utf8 = mt_is_utf8();

	/* A cast that is not explicit may fail. */
	if (limit < 0 || !call->args[2]->ints[0])
		return NULL;
	MT_FOR_VALUES(call)
	{
		out[i] = mt_text_arg(call, 0, i);
		out[i].length = character_bytes(out[i], limit, utf8);
	}
	return mt_texts_make(call, out);
}

static void *
prepare_case(const MtCall *call)
{
	return mt_case_map_create(call->expr->collation, call->variant);
}

static const MtVector *
change_case(const MtCall *call)
{
	return mt_case_map_apply(call->prepared, call->arena, call->args[0]);
}

#define LENGTH(function, as)                                                           \
	{                                                                                  \
		function, length, .variant = (as), .prepare = check_encoding,                  \
						  .shortcut = stored_length, .infallible = true                \
	}

#define TRIM(function, sides)                                                          \
	{                                                                                  \
		function, trim, .variant = (sides), .fixed = MT_ARG(1),                        \
						.prepare = prepare_trim, .infallible = true                    \
	}

const MtKernel mt_text_kernels[] = {
	LENGTH(F_LENGTH_TEXT, MT_AS_TEXT),
	LENGTH(F_CHAR_LENGTH_TEXT, MT_AS_TEXT),
	LENGTH(F_CHARACTER_LENGTH_TEXT, MT_AS_TEXT),
	LENGTH(F_LENGTH_BPCHAR, MT_AS_PADDED_TEXT),
	LENGTH(F_CHAR_LENGTH_BPCHAR, MT_AS_PADDED_TEXT),
	LENGTH(F_OCTET_LENGTH_TEXT, MT_AS_BYTEA),
	LENGTH(F_OCTET_LENGTH_BYTEA, MT_AS_BYTEA),
	LENGTH(F_LENGTH_BYTEA, MT_AS_BYTEA),
	TRIM(F_TEXT_BPCHAR, TRIM_RIGHT),
	TRIM(F_BTRIM_TEXT, TRIM_LEFT | TRIM_RIGHT),
	TRIM(F_BTRIM_TEXT_TEXT, TRIM_LEFT | TRIM_RIGHT),
	TRIM(F_LTRIM_TEXT, TRIM_LEFT),
	TRIM(F_LTRIM_TEXT_TEXT, TRIM_LEFT),
	TRIM(F_RTRIM_TEXT, TRIM_RIGHT),
	TRIM(F_RTRIM_TEXT_TEXT, TRIM_RIGHT),
	{F_SUBSTR_TEXT_INT4, substring, .prepare = check_encoding},
	{F_SUBSTR_TEXT_INT4_INT4, substring, .prepare = check_encoding},
	{F_SUBSTRING_TEXT_INT4, substring, .prepare = check_encoding},
	{F_SUBSTRING_TEXT_INT4_INT4, substring, .prepare = check_encoding},
	{F_LEFT, left_or_right, .variant = TRIM_RIGHT, .prepare = check_encoding},
	{F_RIGHT, left_or_right, .variant = TRIM_LEFT, .prepare = check_encoding},
	{F_SPLIT_PART, split, .prepare = check_searchable},
	{F_REPLACE, replace, .prepare = check_searchable},
	{F_STRPOS, position, .prepare = check_searchable, .infallible = true},
	{F_POSITION_TEXT_TEXT, position, .prepare = check_searchable, .infallible = true},
	{F_STARTS_WITH, .test = starts_with, .prepare = check_searchable,
	 .infallible = true},
	{F_TEXTCAT, concatenate},
	{F_LPAD_TEXT_INT4_TEXT, pad, .variant = TRIM_LEFT, .fixed = ~MT_ARG(0),
	 .prepare = check_encoding},
	{F_RPAD_TEXT_INT4_TEXT, pad, .variant = TRIM_RIGHT, .fixed = ~MT_ARG(0),
	 .prepare = check_encoding},
	{F_VARCHAR_VARCHAR_INT4_BOOL, limit_length, .fixed = ~MT_ARG(0),
	 .prepare = check_encoding},
	{F_LOWER_TEXT, change_case, .variant = false, .prepare = prepare_case},
	{F_UPPER_TEXT, change_case, .variant = true, .prepare = prepare_case},
	{InvalidOid},
};
