/*
 * interval.c
 *		Kernels for arithmetic on dates, timestamps and intervals.
 */
#include "compat.h"

#include <math.h>

#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "exec/expr/datetime.h"

typedef struct Clock
{
	MtZone *zone; /* NULL if no time zone is involved */
	MtCalendar *calendar;
	bool is_fixed; /* the interval is this ordinary one, with its sign */
	Interval interval;
} Clock;

/* A day of the calendar in one word. */
typedef union Day
{
	int64 word;
	struct
	{
		int32 months; /* since the year 0 */
		int16 of_month;
		int16 month_length;
	};
} Day;

static const MtVector *
date_arithmetic(const MtCall *call)
{
	const MtVector *left = mt_ordinary_arg(call, 0);
	const MtVector *right =
		mt_arg_type(call, 1) == DATEOID ? mt_ordinary_arg(call, 1) : call->args[1];

	if (left == NULL || right == NULL)
		return NULL;
	return mt_words_combine(call, call->variant, left, right, -2 * MT_ORDINARY_DAYS,
							2 * MT_ORDINARY_DAYS);
}

static const MtVector *
as_intervals(const MtCall *call, const Interval *intervals)
{
	Datum *out = mt_arena_array(call->arena, Datum, call->n);

	for (int i = 0, n = call->n; i < n; i++)
		out[i] = PointerGetDatum(&intervals[i]);
	return mt_call_result(call, out);
}

static const MtVector *
time_between(const MtCall *call)
{
	const MtVector *left = mt_ordinary_arg(call, 0);
	const MtVector *right = mt_ordinary_arg(call, 1);

	if (left == NULL || right == NULL)
		return NULL;

	Interval *out = mt_arena_array(call->arena, Interval, call->n);

	MT_FOR_PAIRS(uint64, left, right, call->n, {
		int64 time = (int64) (x - y);

		out[i].time = time % USECS_PER_DAY;
		out[i].day = (int32) (time / USECS_PER_DAY);
		out[i].month = 0;
	});
	return as_intervals(call, out);
}

/* Fractions of months and days are left to PostgreSQL.  The variant is the factor's
 * place. */
static const MtVector *
multiply(const MtCall *call)
{
	Interval *out = mt_arena_array(call->arena, Interval, call->n);

	MT_FOR_VALUES(call)
	{
		const Interval *interval = mt_interval_arg(call, 1 - call->variant, i);
		double factor = mt_float_arg(call, call->variant, i);
		double time = (double) interval->time * factor;
		double days = interval->day * factor;
		double months = interval->month * factor;

		if (mt_is_ordinary_interval(interval) && fabs(time) < 0x1p62 &&
			fabs(days) + fabs(months) < MT_ORDINARY_DAYS && days == (int32) days &&
			months == (int32) months)
			out[i] = (Interval){
				.time = llrint(time), .day = (int32) days, .month = (int32) months};
		else
			mt_decline(call, i);
	}
	return as_intervals(call, out);
}

static inline int
month_length(int year, int month)
{
	return day_tab[isleap(year)][month - 1];
}

static int64
describe_day(int64 day, const void *argument)
{
	int year;
	int month;
	int of_month;

	j2date((int) day + POSTGRES_EPOCH_JDATE, &year, &month, &of_month);
	return (Day){.months = year * MONTHS_PER_YEAR + month - 1,
				 .of_month = (int16) of_month,
				 .month_length = (int16) month_length(year, month)}
		.word;
}

/* How far some months move a time of this day. */
static int64
month_shift(int64 day, const void *months)
{
	Day from = {describe_day(day, NULL)};
	int64 target = from.months + *(const int32 *) months;
	int year = (int) mt_floor_divide(target, MONTHS_PER_YEAR);
	int month = (int) (target - (int64) year * MONTHS_PER_YEAR) + 1;

	return (date2j(year, month, Min(from.of_month, month_length(year, month))) -
			POSTGRES_EPOCH_JDATE - day) *
		   USECS_PER_DAY;
}

static inline Interval
signed_interval(const MtCall *call, int i)
{
	const Interval *interval = mt_interval_arg(call, 1, i);
	int sign = call->variant == MT_ADD ? 1 : -1;

	return (Interval){.time = sign * interval->time,
					  .day = sign * interval->day,
					  .month = sign * interval->month};
}

static inline int64
reach_of(const Interval *interval)
{
	return (abs(interval->month) * 31 + abs(interval->day)) * USECS_PER_DAY;
}

static void *
prepare_shift(const MtCall *call)
{
	Clock *clock = palloc0(sizeof(Clock));

	clock->zone = mt_zone_of_arg(call, 0);
	clock->is_fixed = call->expr->args[1]->invariant &&
					  mt_is_ordinary_interval(mt_interval_arg(call, 1, 0));
	if (clock->is_fixed)
		clock->interval = signed_interval(call, 0);
	if (clock->interval.month != 0)
		clock->calendar =
			mt_calendar_create(month_shift, &clock->interval.month, MT_REP_INT);
	return clock;
}

static inline int64
local_time(const MtZone *zone, int64 time)
{
	return zone != NULL ? mt_zone_local_time(zone, time) : time;
}

static inline int64
utc_time(const MtZone *zone, int64 time)
{
	return zone != NULL ? mt_zone_utc_time(zone, time) : time;
}

/* Months, and then days, are steps of the local clock. */
static const MtVector *
shift_each(const MtCall *call, const MtVector *times)
{
	MtZone *zone = ((const Clock *) call->prepared)->zone;
	int64 *out = mt_arena_array0(call->arena, int64, call->n);
	int64 reach = 0;

	MT_FOR_VALUES(call)
	{
		if (!mt_is_ordinary_interval(mt_interval_arg(call, 1, i)))
			return NULL;
		reach = Max(reach, reach_of(mt_interval_arg(call, 1, i)));
	}
	if (zone != NULL && reach > 0 &&
		!mt_zone_cover(zone, times->min - reach, times->max + reach))
		return NULL;
	MT_FOR_VALUES(call)
	{
		Interval interval = signed_interval(call, i);
		int64 time = times->ints[mt_arg_index(times, i)];

		if (interval.month != 0)
		{
			time = local_time(zone, time);
			time += month_shift(mt_floor_divide(time, USECS_PER_DAY), &interval.month);
			time = utc_time(zone, time);
		}
		if (interval.day != 0)
			time =
				utc_time(zone, local_time(zone, time) + interval.day * USECS_PER_DAY);
		out[i] = time + interval.time;
	}
	return mt_call_result(call, out);
}

static const MtVector *
shift(const MtCall *call)
{
	const Clock *clock = call->prepared;
	MtArena *arena = call->arena;
	const MtVector *times = mt_local_arg(call, 0, NULL);
	int64 reach = reach_of(&clock->interval);
	int64 offset = 0;

	if (times == NULL)
		return NULL;
	if (!clock->is_fixed || (clock->zone != NULL && reach > 0 &&
							 !mt_zone_steady_offset(clock->zone, times->min - reach,
													times->max + reach, &offset)))
		return shift_each(call, times);
	if (clock->calendar != NULL)
	{
		const MtVector *shifts = mt_calendar_apply(
			clock->calendar, arena,
			mt_words_quotient(arena, mt_words_affine(arena, times, 1, offset),
							  USECS_PER_DAY));

		if (shifts == NULL)
			return shift_each(call, times);
		times = mt_words_combine(call, MT_ADD, times,
								 mt_vector_flatten(arena, shifts, call->n),
								 PG_INT64_MIN, PG_INT64_MAX);
	}
	return mt_words_affine(arena, times, 1, mt_days_and_time(&clock->interval));
}

static void *
prepare_age(const MtCall *call)
{
	Clock *clock = palloc0(sizeof(Clock));

	clock->zone = mt_zone_of_arg(call, 0);
	clock->calendar = mt_calendar_create(describe_day, NULL, MT_REP_INT);
	return clock;
}

/* The difference of each field, borrowing the length of the earlier time's month. */
static const MtVector *
age(const MtCall *call)
{
	const Clock *clock = call->prepared;
	MtArena *arena = call->arena;
	const MtVector *days[2];
	const MtVector *times[2];

	for (int a = 0; a < 2; a++)
	{
		const MtVector *local = mt_local_arg(call, a, clock->zone);

		if (local == NULL ||
			(days[a] = mt_calendar_apply(
				 clock->calendar, arena,
				 mt_words_quotient(arena, local, USECS_PER_DAY))) == NULL)
			return NULL;
		days[a] = mt_vector_flatten(arena, days[a], local->nentries);
		times[a] = mt_words_remainder(arena, local, USECS_PER_DAY);
	}

	Interval *out = mt_arena_array(arena, Interval, call->n);

	MT_FOR_VALUES(call)
	{
		int sign = mt_word_arg(call, 0, i) < mt_word_arg(call, 1, i) ? -1 : 1;
		int x = mt_arg_index(days[0], i);
		int y = mt_arg_index(days[1], i);
		Day left = {days[0]->ints[x]};
		Day right = {days[1]->ints[y]};
		int borrowed = sign < 0 ? left.month_length : right.month_length;
		int64 time = sign * (times[0]->ints[x] - times[1]->ints[y]);
		int day = sign * (left.of_month - right.of_month) - (time < 0);
		int borrowings = (day < 0) + (day + borrowed < 0);

		out[i] = (Interval){.time = sign * (time + (time < 0) * USECS_PER_DAY),
							.day = sign * (day + borrowings * borrowed),
							.month = left.months - right.months - sign * borrowings};
	}
	return as_intervals(call, out);
}

#define SHIFT(function, op)                                                            \
	{                                                                                  \
		function, shift, .variant = (op), .prepare = prepare_shift                     \
	}

const MtKernel mt_interval_kernels[] = {
	SHIFT(F_DATE_PL_INTERVAL, MT_ADD),
	SHIFT(F_DATE_MI_INTERVAL, MT_SUBTRACT),
	SHIFT(F_TIMESTAMP_PL_INTERVAL, MT_ADD),
	SHIFT(F_TIMESTAMP_MI_INTERVAL, MT_SUBTRACT),
	SHIFT(F_TIMESTAMPTZ_PL_INTERVAL, MT_ADD),
	SHIFT(F_TIMESTAMPTZ_MI_INTERVAL, MT_SUBTRACT),
	{F_DATE_PLI, date_arithmetic, .variant = MT_ADD},
	{F_DATE_MII, date_arithmetic, .variant = MT_SUBTRACT},
	{F_DATE_MI, date_arithmetic, .variant = MT_SUBTRACT},
	{F_TIMESTAMP_MI, time_between},
	{F_TIMESTAMPTZ_MI, time_between},
	{F_AGE_TIMESTAMP_TIMESTAMP, age, .prepare = prepare_age},
	{F_AGE_TIMESTAMPTZ_TIMESTAMPTZ, age, .prepare = prepare_age},
	{F_MUL_D_INTERVAL, multiply, .variant = 0},
	{F_INTERVAL_MUL, multiply, .variant = 1},
	{InvalidOid},
};
