/*
 * calendar.c
 *		An array of results by day, filled on demand.
 */
#include "compat.h"

#include "exec/expr/calendar.h"
#include "exec/expr/words.h"

#define MAX_SPAN_DAYS (1 << 17)
#define MIN_MARGIN_DAYS 32

struct MtCalendar
{
	MtDayFunction function;
	const void *argument;
	MtRep rep;
	MemoryContext context;
	int64 first_day;
	int64 ndays;
	int64 *results;
	bool *known;
};

MtCalendar *
mt_calendar_create(MtDayFunction function, const void *argument, MtRep rep)
{
	MtCalendar *calendar = palloc(sizeof(MtCalendar));

	*calendar = (MtCalendar){function, argument, rep, CurrentMemoryContext};
	return calendar;
}

static bool
cover_days(MtCalendar *calendar, int64 first, int64 last)
{
	MtCalendar old = *calendar;

	if (old.ndays > 0)
	{
		first = Min(first, old.first_day);
		last = Max(last, old.first_day + old.ndays - 1);
	}
	if (last - first < old.ndays)
		return true;
	if (last - first > MAX_SPAN_DAYS)
		return false;

	int64 margin = Max(old.ndays / 2, MIN_MARGIN_DAYS);

	calendar->first_day = first - margin;
	calendar->ndays = last - first + 1 + 2 * margin;
	calendar->results =
		MemoryContextAlloc(old.context, sizeof(int64) * calendar->ndays);
	calendar->known = MemoryContextAllocZero(old.context, calendar->ndays);
	if (old.ndays > 0)
	{
		int64 shift = old.first_day - calendar->first_day;

		memcpy(calendar->results + shift, old.results, sizeof(int64) * old.ndays);
		memcpy(calendar->known + shift, old.known, old.ndays);
		pfree(old.results);
		pfree(old.known);
	}
	return true;
}

static inline int64
result_for(MtCalendar *calendar, int64 day)
{
	int64 at = day - calendar->first_day;

	if (unlikely(!calendar->known[at]))
	{
		MemoryContext caller = MemoryContextSwitchTo(calendar->context);

		calendar->results[at] = calendar->function(day, calendar->argument);
		calendar->known[at] = true;
		MemoryContextSwitchTo(caller);
	}
	return calendar->results[at];
}

const MtVector *
mt_calendar_apply(MtCalendar *calendar, MtArena *arena, const MtVector *days)
{
	if (!cover_days(calendar, days->min, days->max))
		return NULL;

	int span = (int) (days->max - days->min + 1);
	bool by_day = span <= Max(days->nentries / 2, 1);
	int n = by_day ? span : days->nentries;
	int64 *words = mt_arena_array(arena, int64, n);
	MtVector *result = mt_vector_make(arena, calendar->rep, words, NULL, n);
	bool all_same = true;

	for (int i = 0; i < n; i++)
	{
		words[i] =
			result_for(calendar, by_day								? days->min + i
								 : mt_vector_entry_is_null(days, i) ? days->min
																	: days->ints[i]);
		all_same &= words[i] == words[0];
	}
	if (all_same)
	{
		result->shape = MT_CONSTANT;
		result->nentries = 1;
	}
	else if (by_day)
	{
		result->shape = MT_DICTIONARY;
		result->codes = mt_words_to_codes(arena, days);
	}
	if (calendar->rep == MT_REP_INT || calendar->rep == MT_REP_DECIMAL)
		return mt_vector_bounded(arena, result);
	return result;
}
