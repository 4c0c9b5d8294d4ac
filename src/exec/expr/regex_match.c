/*
 * regex_match.c
 *		Run a compiled regular expression over one string.
 *
 * Backtracking can take exponential time, so a match gives up after work linear
 * in the string, and PostgreSQL's automaton takes over.
 */
#include "compat.h"

#include "exec/expr/regex.h"

#define MAX_CHOICES 128
#define BASE_BUDGET 1024
#define BUDGET_PER_BYTE 32

/* Where to go on after a failure. */
typedef struct Choice
{
	const MtRegexStep *step; /* a fork, a class, or a save to undo */
	int at;
	int limit; /* how far a class may give bytes back or, if it is lazy, take more */
} Choice;

typedef struct Matcher
{
	const MtRegex *regex;
	const char *bytes;
	int length;
	int *spans;
	int64 budget;
} Matcher;

/* Past at most count characters of the class; count is reduced by those taken. */
static inline int
take_characters(const Matcher *matcher, const MtRegexStep *step, int at, int *count)
{
	const bool *has = step->members->has;

	for (; *count > 0 && at < matcher->length && has[(uint8) matcher->bytes[at]];
		 --*count)
		do
			at++;
		while (matcher->regex->utf8 && at < matcher->length &&
			   mt_is_continuation(matcher->bytes[at]));
	return at;
}

static inline int
take_rest(const Matcher *matcher, const MtRegexStep *step, int at)
{
	const bool *has = step->members->has;
	int count = step->max - step->min;

	if (step->max != MT_REGEX_UNBOUNDED)
		return take_characters(matcher, step, at, &count);
	if (step->is_any)
		return matcher->length;
	while (at < matcher->length && has[(uint8) matcher->bytes[at]])
		at++;
	return at;
}

static inline const MtRegexStep *
past_saves(const MtRegexStep *step)
{
	while (step->op == MT_REGEX_SAVE)
		step++;
	return step;
}

static inline bool
is_in_word(const Matcher *matcher, int at)
{
	if (at < 0 || at == matcher->length)
		return false;

	char byte = mt_ascii_lower(matcher->bytes[at]);

	return (uint8) (byte - 'a') < 26 || (uint8) (byte - '0') < 10 || byte == '_';
}

/* Resume from the latest choice that has a way left; NULL if there is none. */
static inline const MtRegexStep *
backtrack(Matcher *matcher, Choice *choices, int *nchoices, int *at)
{
	for (; *nchoices > 0; --*nchoices)
	{
		Choice *choice = &choices[*nchoices - 1];
		const MtRegexStep *step = choice->step;

		if (step->op == MT_REGEX_SAVE)
			matcher->spans[step->target] = choice->at;
		else if (step->op == MT_REGEX_FORK)
		{
			--*nchoices;
			*at = choice->at;
			return &matcher->regex->steps[step->target];
		}
		else
		{
			const bool *follows = step[1].first_bytes->has;

			while (step->is_lazy ? ++choice->at <= choice->limit
								 : --choice->at >= choice->limit)
				if (choice->at == matcher->length ||
					follows[(uint8) matcher->bytes[choice->at]])
				{
					*at = choice->at;
					return step + 1;
				}
		}
	}
	return NULL;
}

static inline MtRegexAnswer
match_from(Matcher *matcher, int at)
{
	const MtRegexStep *step = matcher->regex->steps;
	Choice choices[MAX_CHOICES];
	int nchoices = 0;

	while (step != NULL)
	{
		bool ok = true;

		if (--matcher->budget < 0 || nchoices == MAX_CHOICES)
			return MT_REGEX_UNDECIDED;
		switch (step->op)
		{
			case MT_REGEX_LITERAL:
				ok = matcher->length - at >= step->literal.bytes.length &&
					 mt_needle_is_at(&step->literal, matcher->bytes + at);
				at += step->literal.bytes.length;
				break;
			case MT_REGEX_CLASS:
			{
				int missing = step->min;
				int least = take_characters(matcher, step, at, &missing);

				ok = missing == 0;
				if (!ok)
					break;
				at = take_rest(matcher, step, least);
				matcher->budget -= at - least;
				if (at == least || step->keeps_all)
					break;
				choices[nchoices] = step->is_lazy ? (Choice){step, least, at}
												  : (Choice){step, at, least};
				at = choices[nchoices++].at;
				break;
			}
			case MT_REGEX_FORK:
				choices[nchoices++] = (Choice){step, at};
				break;
			case MT_REGEX_JUMP:
				step = &matcher->regex->steps[step->target];
				continue;
			case MT_REGEX_SAVE:
				choices[nchoices++] = (Choice){step, matcher->spans[step->target]};
				matcher->spans[step->target] = at;
				break;
			case MT_REGEX_START:
				ok = at == 0;
				break;
			case MT_REGEX_END:
				ok = at == matcher->length;
				break;
			case MT_REGEX_BOUNDARY:
				ok = is_in_word(matcher, at) != is_in_word(matcher, at - 1) &&
					 (step->target &
					  (is_in_word(matcher, at) ? MT_WORD_START : MT_WORD_END));
				break;
			case MT_REGEX_ACCEPT:
				matcher->spans[1] = at;
				return MT_REGEX_YES;
		}
		step = ok ? step + 1 : backtrack(matcher, choices, &nchoices, &at);
	}
	return MT_REGEX_NO;
}

/* Locales also differ on whether the ASCII separators are spaces. */
static bool
is_plain_ascii(MtBytes string)
{
	uint8 unusual = 0;

	for (int i = 0; i < string.length; i++)
		unusual |= (string.data[i] & 0x80) | ((string.data[i] & 0xFC) == 0x1C);
	return unusual == 0;
}

/* The first place from this one on where a match may start; past the end if none. */
static inline int
next_start(const Matcher *matcher, const MtRegexStep *first, int at)
{
	if (first->op == MT_REGEX_LITERAL)
	{
		const char *found = mt_search(&first->literal, matcher->bytes + at,
									  matcher->bytes + matcher->length);

		return found != NULL ? (int) (found - matcher->bytes) : matcher->length + 1;
	}
	while (at < matcher->length && !first->first_bytes->has[(uint8) matcher->bytes[at]])
		at++;
	return at;
}

MtRegexAnswer
mt_regex_match(const MtRegex *regex, MtBytes string, int from, int *spans)
{
	Matcher matcher = {regex, string.data, string.length, spans,
					   BASE_BUDGET + (int64) BUDGET_PER_BYTE * (string.length - from)};
	const MtRegexStep *first = past_saves(regex->steps);
	bool anchored = first->op == MT_REGEX_START;

	if (regex->plain_ascii_only && from == 0 && !is_plain_ascii(string))
		return MT_REGEX_UNDECIDED;
	memset(spans, -1, sizeof(int) * 2 * MT_REGEX_MAX_GROUPS);
	for (int at = from; at <= string.length; at++)
	{
		if (!anchored && (at = next_start(&matcher, first, at)) > string.length)
			break;

		MtRegexAnswer answer = match_from(&matcher, at);

		spans[0] = at;
		if (answer != MT_REGEX_NO || anchored)
			return answer;

		/* A later start within the same run of the class could reach no new place. */
		if (first->op == MT_REGEX_CLASS && first->max == MT_REGEX_UNBOUNDED)
			at = take_rest(&matcher, first, at);
	}
	return MT_REGEX_NO;
}
