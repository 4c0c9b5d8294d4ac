/*
 * cast.h
 *		Numbers and booleans to and from their text.
 */
#ifndef MT_EXPR_CAST_H
#define MT_EXPR_CAST_H

#include "exec/expr/text.h"
#include "exec/expr/wide.h"

/* The most that mt_print_decimal writes. */
#define MT_DECIMAL_TEXT_SIZE (MT_WIDE_MAX_SCALE + 24)

/* value / 10^scale, with that many digits shown after the point.  Returns the length.
 */
extern int mt_print_decimal(char *out, int64 value, int scale, int shown);

/* The values of a call, on their way to its type, which must be one that is parsed. */
typedef struct MtParsed
{
	const MtCall *call;
	int64 *words;
	uint8 *scales;
	bool *nulls; /* at first, all */
} MtParsed;

extern bool mt_is_parsed_type(Oid type);
extern MtParsed mt_parsed_begin(const MtCall *call);

/* Entry i is what this text reads as; it is declined unless that is plain. */
extern void mt_parsed_set_text(const MtParsed *parsed, int i, MtBytes text);

/* ... or value / 10^scale, as if that had been printed. */
extern void mt_parsed_set_number(const MtParsed *parsed, int i, int64 value, int scale);

/* NULL if the values do not fit. */
extern const MtVector *mt_parsed_finish(const MtParsed *parsed);

#endif
