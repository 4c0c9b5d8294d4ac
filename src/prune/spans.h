/*
 * spans.h
 *		Compare stored keys with a condition's spans, in stored order.
 */
#ifndef MT_SPANS_H
#define MT_SPANS_H

#include "prune/node.h"
#include "prune/search.h"

/* Negative, 0 or positive as a stored value of a key is before, at or after a wanted
 * one. */
static inline int
mt_compare_with_prefix(const MtKey *key, const MtTerm *term, Datum value, bool isnull,
					   Datum wanted)
{
	if (isnull)
		return key->nulls_first ? -1 : 1;

	int result = mt_term_compare(term, value, wanted);

	return key->descending ? -result : result;
}

/* The same for the key after the prefix, and the ranges. */
static inline int
mt_compare_with_ranges(const MtKey *key, const MtSpans *spans, Datum value, bool isnull)
{
	if (isnull)
		return key->nulls_first ? -1 : 1;
	for (int i = 0; i < spans->nranges; i++)
		if (mt_below_range(&spans->ranges[i], value))
			return key->descending ? 1 : -1;
	for (int i = 0; i < spans->nranges; i++)
		if (mt_above_range(&spans->ranges[i], value))
			return key->descending ? -1 : 1;
	return 0;
}

static inline int
mt_compare_mark_with_span(const MtSearch *search, int mark, int span)
{
	const MtSpans *spans = search->condition->spans;
	const MtKey *keys = search->condition->schema->keys;
	const MtKeyColumn *marks = search->marks;
	int width = spans->prefixes.width;

	for (int k = 0; k < width; k++)
	{
		int result = mt_compare_with_prefix(
			&keys[k], spans->prefixes.terms[k], marks[k].values[mark],
			marks[k].nulls != NULL && marks[k].nulls[mark],
			search->prefixes[(Size) span * width + k]);

		if (result != 0)
			return result;
	}
	if (spans->nranges == 0)
		return 0;
	return mt_compare_with_ranges(&keys[width], spans, marks[width].values[mark],
								  marks[width].nulls != NULL &&
									  marks[width].nulls[mark]);
}

/* The first span from low on that starts after a mark or, unless past, holds it. */
static inline int
mt_find_span(const MtSearch *search, int mark, int low, bool past)
{
	for (int high = search->nprefixes; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (mt_compare_mark_with_span(search, mark, middle) >= (int) !past)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

#endif
