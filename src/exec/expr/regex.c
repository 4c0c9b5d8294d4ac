/*
 * regex.c
 *		Kernels that match, extract and replace by a regular expression.
 */
#include "compat.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "exec/expr/regex.h"

#define NEGATED 1
#define ANY_CASE 2
#define NEEDS_SPANS 4
#define FIRST_GROUP 8 /* extract the first group, if there is one */
#define REPLACES 16
#define NUMBERED_GROUP 32 /* extract the one that the last argument names */

/* A replacement is a list of these. */
typedef struct Piece
{
	MtBytes text;
	int group; /* comes after the text; -1 for none */
} Piece;

typedef struct Search
{
	MtRegex *regex;
	bool global;
	int npieces;
	Piece *pieces;
} Search;

static void
parse_replacement(Search *search, MtBytes source)
{
	const char *at = pnstrdup(source.data, source.length);

	search->pieces =
		palloc_extended(sizeof(Piece) * (source.length / 2 + 1), MCXT_ALLOC_HUGE);
	for (const char *start = at;; at++)
	{
		bool is_group =
			at[0] == '\\' && (at[1] == '&' || (at[1] >= '1' && at[1] <= '9'));
		bool is_backslash = at[0] == '\\' && at[1] == '\\';

		if (at[0] != '\0' && !is_group && !is_backslash)
			continue;
		if (at[0] == '\0' && at == start)
			return;
		search->pieces[search->npieces++] =
			(Piece){{start, (int) (at - start) + is_backslash},
					!is_group	   ? -1
					: at[1] == '&' ? 0
								   : at[1] - '0'};
		if (at[0] == '\0')
			return;
		start = ++at + 1;
	}
}

static void *
prepare_search(const MtCall *call)
{
	Search *search = palloc0(sizeof(Search));
	bool replaces = call->variant & REPLACES;
	bool any_case = call->variant & ANY_CASE;
	int flags_arg = call->variant & (REPLACES | NUMBERED_GROUP) ? 3 : 2;
	MtBytes flags =
		call->expr->nargs > flags_arg ? mt_text_arg(call, flags_arg, 0) : (MtBytes){0};

	for (int i = 0; i < flags.length; i++)
	{
		if (flags.data[i] == 'i')
			any_case = true;
		else if (flags.data[i] == 'g' && replaces)
			search->global = true;
		else
			return NULL;
	}
	if (!mt_text_is_searchable(call))
		return NULL;
	if (replaces)
		parse_replacement(search, mt_text_arg(call, 2, 0));
	search->regex =
		mt_regex_compile(mt_text_arg(call, 1, 0), call->expr->collation, any_case);
	if (search->regex == NULL ||
		((call->variant & NEEDS_SPANS) && !search->regex->exact_spans))
		return NULL;
	return search;
}

/* The entries that may match.  An anchored pattern fails fast enough by itself. */
static const MtRow *
candidates(const MtCall *call, const MtRegex *regex, int *count)
{
	MtArena *arena = call->arena;
	int n = call->n;
	const uint64 *bits = NULL;
	ListCell *cell;

	if (regex->steps[0].op != MT_REGEX_START ||
		!list_member_ptr(regex->required, &regex->steps[1].literal))
		foreach (cell, regex->required)
			bits = mt_bits_or(arena, bits,
							  mt_search_entries(arena, lfirst(cell), call->args[0]), n);
	if (bits == NULL)
		bits = mt_bits_without(arena, mt_bits_filled(arena, n, true),
							   mt_null_rows(arena, call->args[0], n), n);
	return mt_bits_rows(arena, bits, n, count);
}

static inline MtBytes
group_text(MtBytes string, const int *spans, int group)
{
	const int *span = spans + (Size) 2 * group;

	return span[1] < 0 ? (MtBytes){0}
					   : (MtBytes){string.data + span[0], span[1] - span[0]};
}

static const uint64 *
test_match(const MtCall *call)
{
	const MtRegex *regex = ((const Search *) call->prepared)->regex;
	uint64 *bits = mt_bits_filled(call->arena, call->n, false);
	int count;
	const MtRow *entries = candidates(call, regex, &count);

	for (int c = 0; c < count; c++)
	{
		int spans[2 * MT_REGEX_MAX_GROUPS];
		int i = entries[c];
		MtRegexAnswer answer = mt_regex_match(regex, mt_text_arg(call, 0, i), 0, spans);

		CHECK_FOR_INTERRUPTS();
		if (answer == MT_REGEX_UNDECIDED)
			mt_decline(call, i);
		else if (answer == MT_REGEX_YES)
			mt_bits_set(bits, i);
	}
	return call->variant & NEGATED ? mt_bits_not(call->arena, bits, call->n) : bits;
}

static const MtVector *
extract_match(const MtCall *call)
{
	const MtRegex *regex = ((const Search *) call->prepared)->regex;
	MtBytes *out = mt_arena_array0(call->arena, MtBytes, call->n);
	int64 wanted = call->variant & NUMBERED_GROUP ? call->args[2]->ints[0] : 1;
	int group = (call->variant & (FIRST_GROUP | NUMBERED_GROUP)) && regex->ngroups > 1
					? (int) wanted
					: 0;
	int count;
	const MtRow *entries = candidates(call, regex, &count);

	if (wanted < 1 || wanted >= Max(regex->ngroups, 2))
		return NULL;
	for (int c = 0; c < count; c++)
	{
		int spans[2 * MT_REGEX_MAX_GROUPS];
		int i = entries[c];
		MtBytes string = mt_text_arg(call, 0, i);
		MtRegexAnswer answer = mt_regex_match(regex, string, 0, spans);

		CHECK_FOR_INTERRUPTS();
		if (answer == MT_REGEX_YES)
			out[i] = group_text(string, spans, group);
		else if (answer == MT_REGEX_UNDECIDED)
			mt_decline(call, i);
	}
	return mt_texts_make(call, out);
}

/* A result that is one part of the string or the replacement needs no copy. */
typedef struct Output
{
	MtBytes only;
	bool buffered;
	bool too_long;
	StringInfo buffer;
} Output;

static inline void
append(Output *output, MtBytes bytes)
{
	if (bytes.length == 0)
		return;
	if (output->only.length == 0)
	{
		output->only = bytes;
		return;
	}
	if (!output->buffered)
	{
		resetStringInfo(output->buffer);
		appendBinaryStringInfo(output->buffer, output->only.data, output->only.length);
		output->buffered = true;
	}
	output->too_long |= bytes.length > MT_MAX_TEXT_SIZE - output->buffer->len;
	if (!output->too_long)
		appendBinaryStringInfo(output->buffer, bytes.data, bytes.length);
}

/* False if the matcher gave up. */
static inline bool
replace_in(const Search *search, MtBytes string, Output *output)
{
	int copied = 0;
	int from = 0;

	do
	{
		int spans[2 * MT_REGEX_MAX_GROUPS];
		MtRegexAnswer answer = mt_regex_match(search->regex, string, from, spans);

		CHECK_FOR_INTERRUPTS();
		if (answer == MT_REGEX_UNDECIDED)
			return false;
		if (answer == MT_REGEX_NO)
			break;
		append(output, (MtBytes){string.data + copied, spans[0] - copied});
		for (int p = 0; p < search->npieces; p++)
		{
			append(output, search->pieces[p].text);
			if (search->pieces[p].group >= 0)
				append(output, group_text(string, spans, search->pieces[p].group));
		}
		copied = from = spans[1];
		if (spans[0] == spans[1])
			do
				from++;
			while (search->regex->utf8 && from < string.length &&
				   mt_is_continuation(string.data[from]));
	} while (search->global && from <= string.length);
	append(output, (MtBytes){string.data + copied, string.length - copied});
	return true;
}

static const MtVector *
replace_matches(const MtCall *call)
{
	const Search *search = call->prepared;
	MtBytes *out = mt_arena_array0(call->arena, MtBytes, call->n);
	StringInfo buffer = makeStringInfo();
	int count;
	const MtRow *entries = candidates(call, search->regex, &count);

	for (int i = 0; i < call->n; i++)
		if (!mt_call_is_null(call, i))
			out[i] = mt_text_arg(call, 0, i);
	for (int c = 0; c < count; c++)
	{
		int i = entries[c];
		Output output = {.only = {"", 0}, .buffer = buffer};

		if (!replace_in(search, out[i], &output))
			mt_decline(call, i);
		else if (output.too_long)
			return NULL;
		else if (output.buffered)
			out[i] = (MtBytes){memcpy(mt_arena_alloc(call->arena, buffer->len),
									  buffer->data, buffer->len),
							   buffer->len};
		else
			out[i] = output.only;
	}
	return mt_texts_make(call, out);
}

#define SEARCH(function, how, ...)                                                     \
	{                                                                                  \
		function, .variant = (how), .fixed = ~MT_ARG(0), .prepare = prepare_search,    \
				  __VA_ARGS__                                                          \
	}

#define MATCH(function, how)                                                           \
	SEARCH(function, how, .test = test_match, .infallible = true)

const MtKernel mt_match_element_kernel =
	SEARCH(InvalidOid, NEEDS_SPANS | NUMBERED_GROUP, .compute = extract_match);

const MtKernel mt_regex_kernels[] = {
	MATCH(F_TEXTREGEXEQ, 0),
	MATCH(F_TEXTREGEXNE, NEGATED),
	MATCH(F_TEXTICREGEXEQ, ANY_CASE),
	MATCH(F_TEXTICREGEXNE, ANY_CASE | NEGATED),
	MATCH(F_BPCHARREGEXEQ, 0),
	MATCH(F_BPCHARREGEXNE, NEGATED),
	MATCH(F_REGEXP_LIKE_TEXT_TEXT, 0),
	MATCH(F_REGEXP_LIKE_TEXT_TEXT_TEXT, 0),
	SEARCH(F_SUBSTRING_TEXT_TEXT, NEEDS_SPANS | FIRST_GROUP, .compute = extract_match),
	SEARCH(F_REGEXP_SUBSTR_TEXT_TEXT, NEEDS_SPANS, .compute = extract_match),
	SEARCH(F_REGEXP_REPLACE_TEXT_TEXT_TEXT, NEEDS_SPANS | REPLACES,
		   .compute = replace_matches),
	SEARCH(F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, NEEDS_SPANS | REPLACES,
		   .compute = replace_matches),
	{InvalidOid},
};
