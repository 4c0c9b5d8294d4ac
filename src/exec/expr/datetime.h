/*
 * datetime.h
 *		What the kernels over dates, timestamps and intervals share.
 *
 * A timestamp is turned into local time; what lies within a day is then arithmetic,
 * and the rest is asked of PostgreSQL once per day.  Infinities and far years are
 * declined.
 */
#ifndef MT_EXPR_DATETIME_H
#define MT_EXPR_DATETIME_H

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "exec/expr/calendar.h"
#include "exec/expr/words.h"
#include "exec/expr/zone.h"

/* Dates this near 2000 convert to timestamps in order, and far from any limit. */
#define MT_ORDINARY_DAYS INT64CONST(700000)

/* The session's zone if the argument is a timestamptz, else NULL. */
static inline MtZone *
mt_zone_of_arg(const MtCall *call, int arg)
{
	return mt_arg_type(call, arg) == TIMESTAMPTZOID ? mt_zone_create(session_timezone)
													: NULL;
}

/* The argument with bounds, or NULL if it is not ordinary. */
static inline const MtVector *
mt_ordinary_arg(const MtCall *call, int arg)
{
	int64 limit =
		MT_ORDINARY_DAYS * (mt_arg_type(call, arg) == DATEOID ? 1 : USECS_PER_DAY);

	return mt_words_within(call->arena, call->args[arg], -limit, limit);
}

/* The same as a timestamp, on the clock of the zone if there is one. */
static inline const MtVector *
mt_local_arg(const MtCall *call, int arg, MtZone *zone)
{
	const MtVector *times = mt_ordinary_arg(call, arg);

	if (times != NULL && mt_arg_type(call, arg) == DATEOID)
		return mt_words_affine(call->arena, times, USECS_PER_DAY, 0);
	return times != NULL && zone != NULL ? mt_zone_to_local(zone, call->arena, times)
										 : times;
}

/* Each of its three parts may be added to an ordinary time. */
static inline bool
mt_is_ordinary_interval(const Interval *interval)
{
	return labs(interval->month) < MT_ORDINARY_DAYS / 31 / 4 &&
		   labs(interval->day) < MT_ORDINARY_DAYS &&
		   interval->time > -MT_ORDINARY_DAYS * USECS_PER_DAY &&
		   interval->time < MT_ORDINARY_DAYS * USECS_PER_DAY;
}

static inline int64
mt_days_and_time(const Interval *interval)
{
	return interval->day * USECS_PER_DAY + interval->time;
}

static inline const Interval *
mt_interval_arg(const MtCall *call, int arg, int i)
{
	return DatumGetIntervalP((Datum) mt_word_arg(call, arg, i));
}

#endif
