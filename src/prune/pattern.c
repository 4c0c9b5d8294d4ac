/*
 * pattern.c
 *		Turn the fixed start of a text pattern into a range.
 *
 * In byte order the range is exact.  In an alphabetical order, letters count before
 * case, accents and perhaps punctuation do, so the range only encloses the matches.
 */
#include "compat.h"

#include <limits.h>

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"

#include "prune/node.h"

static MtBound
text_bound(const MtTerm *term, const StringInfoData *bytes, bool inclusive)
{
	return (MtBound){true, inclusive,
					 PointerGetDatum(cstring_to_text_with_len(bytes->data, bytes->len)),
					 term->compare};
}

/* Whether the next character in ASCII is also the next in the alphabet. */
static bool
has_successor(char c)
{
	return (c >= 'a' && c < 'z') || (c >= 'A' && c < 'Z') || (c >= '0' && c < '9');
}

/* Only printable ASCII is used, since other characters may join their neighbours. */
static MtPruneNode *
build_alphabetical_prefix(MtTerm *term, StringInfo prefix)
{
	prefix->len = 0;
	while (prefix->data[prefix->len] >= ' ' && prefix->data[prefix->len] <= '~')
		prefix->len++;
	if (prefix->len == 0)
		return mt_prune_make(MT_PRUNE_UNKNOWN);

	MtBound lower = text_bound(term, prefix, true);
	MtBound upper = {0};

	while (prefix->len > 0 && !has_successor(prefix->data[prefix->len - 1]))
		prefix->len--;
	if (prefix->len > 0)
	{
		prefix->data[prefix->len - 1]++;
		upper = text_bound(term, prefix, false);
	}

	MtPruneNode *node = mt_prune_range(term, lower, upper);

	node->loose = true;
	return node;
}

static MtPruneNode *
build_prefix(MtTerm *term, StringInfo prefix, bool whole_pattern, bool negate)
{
	if (!mt_collation_is_c(term->collation))
		return negate ? mt_prune_make(MT_PRUNE_UNKNOWN)
					  : build_alphabetical_prefix(term, prefix);

	MtBound lower = text_bound(term, prefix, !negate);
	MtBound upper = {0};

	while (prefix->len > 0 && (uint8) prefix->data[prefix->len - 1] == UCHAR_MAX)
		prefix->len--;
	if (prefix->len > 0)
	{
		((uint8 *) prefix->data)[prefix->len - 1]++;
		upper = text_bound(term, prefix, negate);
	}
	if (negate && (!whole_pattern || !upper.present))
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	if (negate)
		return mt_prune_or(list_make2(mt_prune_range(term, (MtBound){0}, lower),
									  mt_prune_range(term, upper, (MtBound){0})));

	MtPruneNode *node = mt_prune_range(term, lower, upper);

	node->loose = !whole_pattern;
	return node;
}

static MtPruneNode *
build_like(MtTerm *term, const char *pattern, bool negate)
{
	StringInfoData prefix;
	const char *next = pattern;

	initStringInfo(&prefix);
	for (; *next != '\0' && *next != '%' && *next != '_'; next++)
	{
		if (*next == '\\' && *++next == '\0')
			return mt_prune_make(MT_PRUNE_UNKNOWN);
		appendStringInfoChar(&prefix, *next);
	}
	if (prefix.len == 0)
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	return build_prefix(term, &prefix, *next == '%' && next[strspn(next, "%")] == '\0',
						negate);
}

bool
mt_is_pattern_match(Oid function)
{
	return function == F_TEXTLIKE || function == F_TEXTNLIKE ||
		   function == F_STARTS_WITH || function == F_TEXTREGEXEQ;
}

MtTerm *
mt_pattern_term(MtCondition *condition, Expr *expr, Oid collation)
{
	MtTerm *term = mt_find_term(condition, expr);

	if (term == NULL || term->opcintype != TEXTOID || !OidIsValid(collation) ||
		!get_collation_isdeterministic(collation))
		return NULL;

	MtTerm *key = mt_recollated_term(condition, term);

	if (key != NULL && mt_collation_keeps_prefixes(key->collation))
		return key;
	return mt_collation_keeps_prefixes(term->collation) ? term : NULL;
}

MtPruneNode *
mt_build_pattern(MtTerm *term, Oid function, Oid collation, Datum pattern, bool negate)
{
	const char *start = TextDatumGetCString(pattern);
	StringInfoData prefix;
	bool exact;

	if (function == F_TEXTLIKE || function == F_TEXTNLIKE)
		return build_like(term, start, negate != (function == F_TEXTNLIKE));
	if (function == F_TEXTREGEXEQ &&
		(start = regexp_fixed_prefix(DatumGetTextPP(pattern), false, collation,
									 &exact)) == NULL)
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	initStringInfo(&prefix);
	appendStringInfoString(&prefix, start);
	return build_prefix(term, &prefix, function == F_STARTS_WITH, negate);
}
