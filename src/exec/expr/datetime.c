/*
 * datetime.c
 *		Kernels for dates, timestamps and intervals.
 *
 * No calendar is coded here.  A timestamp is turned into local time; what lies
 * within a day is then arithmetic, and the rest is asked of PostgreSQL once per
 * day.  Infinities and far years are declined.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "exec/expr/bytes.h"
#include "exec/expr/calendar.h"
#include "exec/expr/words.h"
#include "exec/expr/zone.h"

#define ORDINARY_MONTHS (MT_ORDINARY_DAYS / 31)
#define UNIX_EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define MICROSECOND_SCALE 6
#define MILLISECOND_SCALE 3

/* What a node's invariant arguments mean. */
typedef struct Setting
{
	pg_tz *tz; /* NULL if no time zone is involved */
	MtZone *zone;
	MtCalendar *calendar; /* if the result depends on the day */
	Datum text;			  /* the unit's name, or the format */
	Oid collation;
	int unit; /* DTK_HOUR and so on */
	Interval interval;
} Setting;

static Oid
arg_type(const MtCall *call, int arg)
{
	return call->expr->args[arg]->type.oid;
}

static const MtVector *
ordinary(const MtCall *call, int arg)
{
	int64 limit =
		MT_ORDINARY_DAYS * (arg_type(call, arg) == DATEOID ? 1 : USECS_PER_DAY);

	return mt_words_within(call->arena, call->args[arg], -limit, limit);
}

static Setting *
make_setting(pg_tz *tz)
{
	Setting *setting = palloc0(sizeof(Setting));

	setting->tz = tz;
	setting->zone = tz != NULL ? mt_zone_create(tz) : NULL;
	return setting;
}

static Setting *
setting_for(const MtCall *call, int arg)
{
	return make_setting(arg_type(call, arg) == TIMESTAMPTZOID ? session_timezone
															  : NULL);
}

static void *
prepare_session_zone(const MtCall *call)
{
	return make_setting(session_timezone);
}

/* A name that may be an abbreviation is left to PostgreSQL. */
static Setting *
setting_in_zone(Datum zone_name)
{
	const char *name = TextDatumGetCString(zone_name);
	pg_tz *tz = strchr(name, '/') != NULL || pg_strcasecmp(name, "UTC") == 0
					? pg_tzset(name)
					: NULL;

	return tz != NULL ? make_setting(tz) : NULL;
}

static void *
prepare_named_zone(const MtCall *call)
{
	return setting_in_zone(call->args[0]->datums[0]);
}

static const MtVector *
local_times(const MtCall *call, int arg)
{
	const Setting *setting = call->prepared;
	const MtVector *times = ordinary(call, arg);

	if (times == NULL || setting->zone == NULL)
		return times;
	return mt_zone_to_local(setting->zone, call->arena, times);
}

/* The setting's calendar, applied to the local day of an argument. */
static const MtVector *
by_calendar(const MtCall *call, int arg)
{
	const Setting *setting = call->prepared;
	const MtVector *days;

	if (arg_type(call, arg) == DATEOID)
		days = ordinary(call, arg);
	else if ((days = local_times(call, arg)) != NULL)
		days = mt_words_quotient(call->arena, days, USECS_PER_DAY);
	return days != NULL ? mt_calendar_apply(setting->calendar, call->arena, days)
						: NULL;
}

static Datum
midnight(int64 day)
{
	return TimestampGetDatum(day * USECS_PER_DAY);
}

static int64
start_of_day(int64 day, const void *argument)
{
	const Setting *setting = argument;
	struct pg_tm tm = {0};

	if (setting->tz == NULL)
		return day * USECS_PER_DAY;
	j2date((int) day + POSTGRES_EPOCH_JDATE, &tm.tm_year, &tm.tm_mon, &tm.tm_mday);
	return day * USECS_PER_DAY +
		   DetermineTimeZoneOffset(&tm, setting->tz) * USECS_PER_SEC;
}

/* Casts and AT TIME ZONE.  The value is the last argument. */

static const MtVector *
to_local(const MtCall *call)
{
	return local_times(call, call->expr->nargs - 1);
}

static const MtVector *
from_local(const MtCall *call)
{
	const Setting *setting = call->prepared;
	const MtVector *times = ordinary(call, call->expr->nargs - 1);
	int64 offset;

	if (times == NULL ||
		!mt_zone_steady_offset(setting->zone, times->min, times->max, &offset))
		return NULL;
	return mt_words_affine(call->arena, times, 1, -offset);
}

static void *
prepare_cast(const MtCall *call)
{
	return setting_for(call, 0);
}

static const MtVector *
to_date_or_time(const MtCall *call)
{
	const MtVector *times = local_times(call, 0);

	if (times == NULL)
		return NULL;
	if (call->expr->type.oid == DATEOID)
		return mt_words_quotient(call->arena, times, USECS_PER_DAY);
	return mt_words_remainder(call->arena, times, USECS_PER_DAY);
}

static void *
prepare_from_date(const MtCall *call)
{
	Setting *setting =
		make_setting(call->expr->type.oid == TIMESTAMPTZOID ? session_timezone : NULL);

	setting->calendar = mt_calendar_create(start_of_day, setting, MT_REP_INT);
	return setting;
}

static const MtVector *
from_day(const MtCall *call)
{
	return by_calendar(call, 0);
}

/* date_trunc, date_bin and extract */

/* The unit that the first argument names, or -1. */
static int
parse_unit(const MtCall *call, bool for_extract)
{
	MtBytes name = mt_varlena_bytes(call->args[0]->datums[0]);
	char *lowered = downcase_truncate_identifier(name.data, name.length, false);
	int unit;
	int kind = DecodeUnits(0, lowered, &unit);

	if (kind == UNKNOWN_FIELD && for_extract)
		kind = DecodeSpecial(0, lowered, &unit);
	return kind == UNITS || (kind == RESERV && unit == DTK_EPOCH) ? unit : -1;
}

static bool
is_whole_days(int unit)
{
	return unit == DTK_DAY || unit == DTK_WEEK || unit == DTK_MONTH ||
		   unit == DTK_QUARTER || unit == DTK_YEAR || unit == DTK_DECADE ||
		   unit == DTK_CENTURY || unit == DTK_MILLENNIUM;
}

/* In microseconds; 0 for a unit that is not part of a day. */
static int64
unit_length(int unit)
{
	switch (unit)
	{
		case DTK_HOUR:
			return USECS_PER_HOUR;
		case DTK_MINUTE:
			return USECS_PER_MINUTE;
		case DTK_SECOND:
			return USECS_PER_SEC;
		case DTK_MILLISEC:
			return 1000;
		case DTK_MICROSEC:
			return 1;
		default:
			return 0;
	}
}

static void
keep_text(Setting *setting, const MtVector *arg)
{
	setting->text = PointerGetDatum(DatumGetTextPCopy(arg->datums[0]));
}

static int64
truncate_day(int64 day, const void *argument)
{
	const Setting *setting = argument;
	Datum start = DirectFunctionCall2(timestamp_trunc, setting->text, midnight(day));

	return start_of_day(DatumGetTimestamp(start) / USECS_PER_DAY, setting);
}

static void *
prepare_truncate(const MtCall *call)
{
	Setting *setting = call->expr->nargs == 3
						   ? setting_in_zone(call->args[2]->datums[0])
						   : setting_for(call, 1);

	if (setting == NULL)
		return NULL;
	keep_text(setting, call->args[0]);
	setting->unit = parse_unit(call, false);
	if (is_whole_days(setting->unit))
		setting->calendar = mt_calendar_create(truncate_day, setting, MT_REP_INT);
	return setting->calendar != NULL || unit_length(setting->unit) > 0 ? setting : NULL;
}

/* Round down to origin plus a multiple of stride: a dictionary, if they are few. */
static const MtVector *
bin_times(MtArena *arena, const MtVector *times, int64 stride, int64 origin)
{
	int64 shift = origin % stride;
	const MtVector *bins =
		mt_words_quotient(arena, mt_words_affine(arena, times, 1, -shift), stride);
	int64 count = bins->max - bins->min + 1;

	if (count > times->nentries / 2 || times->nulls != NULL)
		return mt_words_affine(arena, bins, stride, shift);

	int64 *starts = mt_arena_array(arena, int64, count);

	for (int b = 0; b < count; b++)
		starts[b] = (bins->min + b) * stride + shift;

	MtVector *result =
		mt_words_make(arena, starts, NULL, (int) count, starts[0], starts[count - 1]);

	result->shape = count == 1 ? MT_CONSTANT : MT_DICTIONARY;
	result->codes = count == 1 ? NULL : mt_words_to_codes(arena, bins);
	return result;
}

static const MtVector *
truncate_times(const MtCall *call)
{
	const Setting *setting = call->prepared;

	if (setting->calendar != NULL)
		return by_calendar(call, 1);

	const MtVector *times = ordinary(call, 1);
	int64 length = unit_length(setting->unit);
	int64 offset = 0;

	if (times == NULL)
		return NULL;
	if (setting->zone == NULL ||
		mt_zone_steady_offset(setting->zone, times->min, times->max, &offset))
		return bin_times(call->arena, times, length, -offset);

	const MtVector *local = mt_zone_to_local(setting->zone, call->arena, times);

	if (local == NULL)
		return NULL;
	return mt_words_combine(call, MT_SUBTRACT, times,
							mt_words_remainder(call->arena, local, length),
							PG_INT64_MIN, PG_INT64_MAX);
}

static bool
is_ordinary_interval(const Interval *interval)
{
	return interval->month > -ORDINARY_MONTHS && interval->month < ORDINARY_MONTHS &&
		   interval->day > -MT_ORDINARY_DAYS && interval->day < MT_ORDINARY_DAYS &&
		   interval->time > -MT_ORDINARY_DAYS * USECS_PER_DAY &&
		   interval->time < MT_ORDINARY_DAYS * USECS_PER_DAY;
}

static inline int64
days_and_time(const Interval *interval)
{
	return interval->day * USECS_PER_DAY + interval->time;
}

static const MtVector *
bin(const MtCall *call)
{
	const Interval *stride = DatumGetIntervalP(call->args[0]->datums[0]);
	const MtVector *times = ordinary(call, 1);

	if (times == NULL || ordinary(call, 2) == NULL || !is_ordinary_interval(stride) ||
		stride->month != 0 || days_and_time(stride) <= 0)
		return NULL;
	return bin_times(call->arena, times, days_and_time(stride), call->args[2]->ints[0]);
}

static int64
field_of_day_as_float(int64 day, const void *argument)
{
	const Setting *setting = argument;

	return (int64) DirectFunctionCall2(timestamp_part, setting->text, midnight(day));
}

static int64
field_of_day(int64 day, const void *argument)
{
	return (int64) DatumGetFloat8(field_of_day_as_float(day, argument));
}

static void *
prepare_extract(const MtCall *call)
{
	Setting *setting = setting_for(call, 1);
	MtRep rep = call->expr->type.rep;
	int unit = setting->unit = parse_unit(call, true);

	keep_text(setting, call->args[0]);
	if (unit == DTK_EPOCH)
		return setting;
	if (arg_type(call, 1) == INTERVALOID)
		return NULL;
	if (is_whole_days(unit) || unit == DTK_DOW || unit == DTK_ISODOW ||
		unit == DTK_DOY || unit == DTK_ISOYEAR)
	{
		setting->calendar = mt_calendar_create(
			rep == MT_REP_FLOAT ? field_of_day_as_float : field_of_day, setting, rep);
		return setting;
	}

	/* As floats, whole and fractional seconds are rounded apart. */
	if (rep == MT_REP_FLOAT && (unit == DTK_SECOND || unit == DTK_MILLISEC))
		return NULL;
	return unit_length(unit) > 0 && arg_type(call, 1) != DATEOID ? setting : NULL;
}

static const MtVector *
as_field(const MtCall *call, MtVector *words, int scale)
{
	if (call->expr->type.rep == MT_REP_FLOAT)
		return mt_words_to_floats(call->arena, words, scale == 0 ? 1 : USECS_PER_SEC);
	words->rep = MT_REP_DECIMAL;
	words->scale = scale;
	return words;
}

static const MtVector *
extract(const MtCall *call)
{
	const Setting *setting = call->prepared;
	MtArena *arena = call->arena;
	int unit = setting->unit;

	if (setting->calendar != NULL)
		return by_calendar(call, 1);

	const MtVector *times =
		unit == DTK_EPOCH ? ordinary(call, 1) : local_times(call, 1);

	if (times == NULL)
		return NULL;
	if (unit == DTK_EPOCH && arg_type(call, 1) == DATEOID)
		return as_field(call,
						mt_words_affine(arena, times, SECS_PER_DAY,
										(int64) UNIX_EPOCH_DAYS * SECS_PER_DAY),
						0);
	if (unit == DTK_EPOCH)
		return as_field(
			call, mt_words_affine(arena, times, 1, UNIX_EPOCH_DAYS * USECS_PER_DAY),
			MICROSECOND_SCALE);
	if (unit == DTK_HOUR || unit == DTK_MINUTE)
		return as_field(call,
						mt_words_remainder(
							arena, mt_words_quotient(arena, times, unit_length(unit)),
							unit == DTK_HOUR ? HOURS_PER_DAY : MINS_PER_HOUR),
						0);
	return as_field(call, mt_words_remainder(arena, times, USECS_PER_MINUTE),
					unit == DTK_SECOND	   ? MICROSECOND_SCALE
					: unit == DTK_MILLISEC ? MILLISECOND_SCALE
										   : 0);
}

static const MtVector *
interval_seconds(const MtCall *call)
{
	bool as_float = call->expr->type.rep == MT_REP_FLOAT;
	Datum *out = mt_arena_array0(call->arena, Datum, call->n);

	for (int i = 0; i < call->n; i++)
	{
		const Interval *interval = DatumGetIntervalP(call->args[1]->datums[i]);

		if (mt_call_is_null(call, i))
			continue;
		if (interval->month != 0 || !is_ordinary_interval(interval))
			return NULL;
		out[i] = as_float ? Float8GetDatum((double) interval->time / USECS_PER_SEC +
										   (double) SECS_PER_DAY * interval->day)
						  : Int64GetDatum(days_and_time(interval));
	}

	MtVector *result =
		mt_vector_make(call->arena, MT_REP_FLOAT, out, call->nulls, call->n);

	return as_float ? result : as_field(call, result, MICROSECOND_SCALE);
}

/* to_char */

static int64
format_day(int64 day, const void *argument)
{
	const Setting *setting = argument;

	return (int64) DirectFunctionCall2Coll(timestamp_to_char, setting->collation,
										   midnight(day), setting->text);
}

static bool
shows_only_days(const char *format)
{
	static const char *const fields[] = {
		"IYYY", "YYYY", "YY", "MM",	   "Month", "Mon", "DDD", "DD", "Day", "Dy", "IW",
		"WW",	"Q",	"FM", "\"Q\"", "\"W\"", "-",   "/",	  ".",	",",   " "};

	/* A second FM is no prefix, and its M could begin MI. */
	if (strstr(format, "FMFM") != NULL)
		return false;
	while (*format != '\0')
	{
		size_t f = 0;

		while (f < lengthof(fields) &&
			   strncmp(format, fields[f], strlen(fields[f])) != 0)
			f++;
		if (f == lengthof(fields))
			return false;
		format += strlen(fields[f]);
	}
	return true;
}

static void *
prepare_format(const MtCall *call)
{
	Setting *setting = setting_for(call, 0);
	const char *format = TextDatumGetCString(call->args[1]->datums[0]);

	keep_text(setting, call->args[1]);
	setting->collation = call->expr->collation;
	setting->calendar = mt_calendar_create(format_day, setting, MT_REP_POINTER);
	return format[0] != '\0' && shows_only_days(format) ? setting : NULL;
}

/* Arithmetic */

static const MtVector *
date_arithmetic(const MtCall *call)
{
	const MtVector *left = ordinary(call, 0);
	const MtVector *right =
		arg_type(call, 1) == DATEOID ? ordinary(call, 1) : call->args[1];

	if (left == NULL || right == NULL)
		return NULL;
	return mt_words_combine(call, call->variant, left, right, -2 * MT_ORDINARY_DAYS,
							2 * MT_ORDINARY_DAYS);
}

static const MtVector *
time_between(const MtCall *call)
{
	const MtVector *left = ordinary(call, 0);
	const MtVector *right = ordinary(call, 1);

	if (left == NULL || right == NULL)
		return NULL;

	Interval *intervals = mt_arena_array(call->arena, Interval, call->n);
	Datum *out = mt_arena_array(call->arena, Datum, call->n);

	MT_FOR_PAIRS(uint64, left, right, call->n, {
		int64 time = (int64) (x - y);

		intervals[i].time = time % USECS_PER_DAY;
		intervals[i].day = (int32) (time / USECS_PER_DAY);
		intervals[i].month = 0;
		out[i] = PointerGetDatum(&intervals[i]);
	});
	return mt_vector_make(call->arena, MT_REP_POINTER, out, call->nulls, call->n);
}

/* How far the interval's months move a time of this day. */
static int64
month_shift(int64 day, const void *argument)
{
	Interval months = {.month = ((const Setting *) argument)->interval.month};

	return DatumGetTimestamp(DirectFunctionCall2(timestamp_pl_interval, midnight(day),
												 IntervalPGetDatum(&months))) -
		   day * USECS_PER_DAY;
}

static void *
prepare_shift(const MtCall *call)
{
	const Interval *interval = DatumGetIntervalP(call->args[1]->datums[0]);
	Setting *setting = setting_for(call, 0);
	int sign = call->variant == MT_ADD ? 1 : -1;

	/* Each of the three parts may then be added to an ordinary time. */
	if (!is_ordinary_interval(interval) || abs(interval->month) > ORDINARY_MONTHS / 4)
		return NULL;
	setting->interval = (Interval){.time = sign * interval->time,
								   .day = sign * interval->day,
								   .month = sign * interval->month};
	if (interval->month != 0)
		setting->calendar = mt_calendar_create(month_shift, setting, MT_REP_INT);
	return setting;
}

static const MtVector *
shift(const MtCall *call)
{
	const Setting *setting = call->prepared;
	const Interval *interval = &setting->interval;
	MtArena *arena = call->arena;
	const MtVector *times = ordinary(call, 0);

	if (times == NULL)
		return NULL;
	if (arg_type(call, 0) == DATEOID)
		times = mt_words_affine(arena, times, USECS_PER_DAY, 0);

	/* Days and months are steps of the local clock. */
	int64 reach = (abs(interval->month) * 31 + abs(interval->day)) * USECS_PER_DAY;
	int64 offset;

	if (setting->zone != NULL && reach > 0 &&
		!mt_zone_steady_offset(setting->zone, times->min - reach, times->max + reach,
							   &offset))
		return NULL;
	if (setting->calendar != NULL)
	{
		const MtVector *shifts = by_calendar(call, 0);

		if (shifts == NULL)
			return NULL;
		times = mt_words_combine(call, MT_ADD, times,
								 mt_vector_flatten(arena, shifts, call->n),
								 PG_INT64_MIN, PG_INT64_MAX);
	}
	return mt_words_affine(arena, times, 1, days_and_time(interval));
}

#define BY_UNIT(function, kernel, how)                                                 \
	{                                                                                  \
		function, kernel, .fixed = MT_ARG(0), .prepare = (how)                         \
	}

#define SHIFTS(type)                                                                   \
	{F_##type##_PL_INTERVAL, shift, .variant = MT_ADD, .fixed = MT_ARG(1),             \
	 .prepare = prepare_shift},                                                        \
	{                                                                                  \
		F_##type##_MI_INTERVAL, shift, .variant = MT_SUBTRACT, .fixed = MT_ARG(1),     \
									   .prepare = prepare_shift                        \
	}

#define TIMESTAMPS(type)                                                               \
	SHIFTS(type), {F_##type##_MI, time_between},                                       \
		{F_DATE_##type, to_date_or_time, .prepare = prepare_cast},                     \
		{F_TIME_##type, to_date_or_time, .prepare = prepare_cast},                     \
		{F_##type##_DATE, from_day, .prepare = prepare_from_date},                     \
		{F_TO_CHAR_##type##_TEXT, from_day, .fixed = MT_ARG(1),                        \
		 .prepare = prepare_format},                                                   \
		{F_DATE_BIN_INTERVAL_##type##_##type, bin, .fixed = MT_ARG(0) | MT_ARG(2)},    \
		BY_UNIT(F_DATE_TRUNC_TEXT_##type, truncate_times, prepare_truncate),           \
		BY_UNIT(F_EXTRACT_TEXT_##type, extract, prepare_extract),                      \
		BY_UNIT(F_DATE_PART_TEXT_##type, extract, prepare_extract)

const MtKernel mt_datetime_kernels[] = {
	TIMESTAMPS(TIMESTAMP),
	TIMESTAMPS(TIMESTAMPTZ),
	SHIFTS(DATE),
	{F_DATE_PLI, date_arithmetic, .variant = MT_ADD},
	{F_DATE_MII, date_arithmetic, .variant = MT_SUBTRACT},
	{F_DATE_MI, date_arithmetic, .variant = MT_SUBTRACT},
	{F_TIMESTAMP_TIMESTAMPTZ, to_local, .prepare = prepare_session_zone},
	{F_TIMESTAMPTZ_TIMESTAMP, from_local, .prepare = prepare_session_zone},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, to_local, .fixed = MT_ARG(0),
	 .prepare = prepare_named_zone},
	{F_TIMEZONE_TEXT_TIMESTAMP, from_local, .fixed = MT_ARG(0),
	 .prepare = prepare_named_zone},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, truncate_times, .fixed = MT_ARG(0) | MT_ARG(2),
	 .prepare = prepare_truncate},
	BY_UNIT(F_EXTRACT_TEXT_DATE, extract, prepare_extract),
	BY_UNIT(F_EXTRACT_TEXT_INTERVAL, interval_seconds, prepare_extract),
	BY_UNIT(F_DATE_PART_TEXT_INTERVAL, interval_seconds, prepare_extract),
	{InvalidOid},
};
