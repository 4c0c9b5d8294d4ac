/*
 * pattern.c
 *		Turn the fixed start of a text pattern into a range.
 */
#include "compat.h"

#include <limits.h>

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "prune/node.h"

static MtBound
text_bound(const MtTerm *term, const StringInfoData *bytes, bool inclusive)
{
	return (MtBound){true, inclusive,
					 PointerGetDatum(cstring_to_text_with_len(bytes->data, bytes->len)),
					 term->compare};
}

/* Under a collation that compares bytes, what starts with a prefix is a range. */
static MtNode *
build_prefix(MtTerm *term, StringInfo prefix, bool whole_pattern, bool negate)
{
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
		return mt_node_make(MT_NODE_UNKNOWN);
	if (negate)
		return mt_node_or(list_make2(mt_node_range(term, (MtBound){0}, lower),
									 mt_node_range(term, upper, (MtBound){0})));

	MtNode *node = mt_node_range(term, lower, upper);

	node->loose = !whole_pattern;
	return node;
}

MtNode *
mt_build_like(MtTerm *term, const char *pattern, bool negate)
{
	StringInfoData prefix;
	const char *next = pattern;

	initStringInfo(&prefix);
	for (; *next != '\0' && *next != '%' && *next != '_'; next++)
	{
		if (*next == '\\' && *++next == '\0')
			return mt_node_make(MT_NODE_UNKNOWN);
		appendStringInfoChar(&prefix, *next);
	}
	if (prefix.len == 0)
		return mt_node_make(MT_NODE_UNKNOWN);
	return build_prefix(term, &prefix, *next == '%' && next[strspn(next, "%")] == '\0',
						negate);
}

MtNode *
mt_build_starts_with(MtTerm *term, const char *start, bool negate)
{
	StringInfoData prefix;

	initStringInfo(&prefix);
	appendStringInfoString(&prefix, start);
	return build_prefix(term, &prefix, true, negate);
}
