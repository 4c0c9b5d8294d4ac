/*
 * regex.h
 *		A small backtracking matcher for the common regular expressions.
 *
 * Whether a string matches does not depend on the engine.  Where it matches does:
 * PostgreSQL makes each part as long as it can be, while a backtracker takes the
 * first way that works.  The two agree when every repeat is greedy and of single
 * characters, and every optional group or choice of literals starts at a place
 * that the pattern before it fixes.  Of any two ways to match, the one that takes
 * the later end for each part is then a way too, so the first is the longest.
 * Likewise the first is the shortest when every repeat is lazy and there is no choice.
 */
#ifndef MT_REGEX_H
#define MT_REGEX_H

#include "exec/expr/text.h"

#define MT_REGEX_MAX_STEPS 256
#define MT_REGEX_MAX_GROUPS 10 /* the whole match is group 0 */
#define MT_REGEX_UNBOUNDED PG_INT32_MAX

/* Which bytes are in a class.  Those above ASCII are all in, or all out. */
typedef struct MtByteClass
{
	bool has[256];
} MtByteClass;

typedef enum MtRegexOp
{
	MT_REGEX_LITERAL,
	MT_REGEX_CLASS, /* from min to max characters */
	MT_REGEX_FORK,	/* go on, and on failure try the target */
	MT_REGEX_JUMP,
	MT_REGEX_SAVE, /* note the place in spans[target] */
	MT_REGEX_START,
	MT_REGEX_END,
	MT_REGEX_BOUNDARY, /* of a word; the target has the kinds that will do */
	MT_REGEX_ACCEPT
} MtRegexOp;

#define MT_WORD_START 1
#define MT_WORD_END 2

typedef struct MtRegexStep
{
	MtRegexOp op;
	int target;
	MtNeedle literal;
	const MtByteClass *members;
	const MtByteClass *first_bytes; /* with which a match may go on from this step */
	int min;
	int max;
	bool is_any; /* the class has every character */
	bool is_lazy;
	bool keeps_all;	 /* giving characters back cannot help */
	bool is_meeting; /* several paths lead here */
} MtRegexStep;

typedef struct MtRegex
{
	MtRegexStep *steps;
	int nsteps;
	int ngroups;
	bool utf8;
	bool exact_spans;	   /* not only whether it matches, but where */
	bool plain_ascii_only; /* its classes depend on the locale for all else */
	List *required;		   /* MtNeedles, of which every match holds one; may be NIL */
} MtRegex;

typedef enum MtRegexAnswer
{
	MT_REGEX_NO,
	MT_REGEX_YES,
	MT_REGEX_UNDECIDED /* ask PostgreSQL */
} MtRegexAnswer;

/* NULL for a pattern that is invalid or beyond this matcher. */
extern MtRegex *mt_regex_compile(MtBytes pattern, Oid collation, bool any_case);

/*
 * Find the first match that starts at an offset or later.  Group g then runs from
 * spans[2 * g] to spans[2 * g + 1], which are -1 if it took no part.
 */
extern MtRegexAnswer mt_regex_match(const MtRegex *regex, MtBytes string, int from,
									int *spans);

#endif
