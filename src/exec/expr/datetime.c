/*
 * datetime.c
 *		Kernels that convert and truncate dates and times, and extract their fields.
 */
#include "compat.h"

#include <math.h>

#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "exec/expr/bytes.h"
#include "exec/expr/datetime.h"

#define UNIX_EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define MICROSECOND_SCALE 6
#define MILLISECOND_SCALE 3

/* What a node's invariant arguments mean. */
typedef struct Setting
{
	pg_tz *tz; /* NULL if no time zone is involved */
	MtZone *zone;
	MtCalendar *calendar; /* if the result depends on the day */
	Datum text;			  /* the unit's name */
	int unit;			  /* DTK_HOUR and so on */
} Setting;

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
	return make_setting(mt_arg_type(call, arg) == TIMESTAMPTZOID ? session_timezone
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
	pg_tz *tz = strpbrk(name, "/:") != NULL || pg_strcasecmp(name, "GMT") == 0 ||
						pg_strncasecmp(name, "UTC", 3) == 0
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
	return mt_local_arg(call, arg, ((const Setting *) call->prepared)->zone);
}

/* The setting's calendar, applied to the local day of an argument. */
static const MtVector *
by_calendar(const MtCall *call, int arg)
{
	const Setting *setting = call->prepared;
	const MtVector *days;

	if (mt_arg_type(call, arg) == DATEOID)
		days = mt_ordinary_arg(call, arg);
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
	const MtVector *times = mt_ordinary_arg(call, call->expr->nargs - 1);

	return times != NULL ? mt_zone_to_utc(setting->zone, call->arena, times) : NULL;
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
	setting->text = PointerGetDatum(DatumGetTextPCopy(call->args[0]->datums[0]));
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

	const MtVector *times = mt_ordinary_arg(call, 1);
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

static const MtVector *
bin(const MtCall *call)
{
	const Interval *stride = DatumGetIntervalP(call->args[0]->datums[0]);
	const MtVector *times = mt_ordinary_arg(call, 1);

	if (times == NULL || mt_ordinary_arg(call, 2) == NULL ||
		!mt_is_ordinary_interval(stride) || stride->month != 0 ||
		mt_days_and_time(stride) <= 0)
		return NULL;
	return bin_times(call->arena, times, mt_days_and_time(stride),
					 call->args[2]->ints[0]);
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

	setting->text = PointerGetDatum(DatumGetTextPCopy(call->args[0]->datums[0]));
	if (mt_arg_type(call, 1) == TIMEOID && unit_length(unit) == 0)
		return NULL;
	if (unit == DTK_EPOCH)
		return setting;
	if (is_whole_days(unit) || unit == DTK_DOW || unit == DTK_ISODOW ||
		unit == DTK_DOY || unit == DTK_ISOYEAR)
	{
		setting->calendar = mt_calendar_create(
			rep == MT_REP_FLOAT ? field_of_day_as_float : field_of_day, setting, rep);
		return setting;
	}

	return unit_length(unit) > 0 && mt_arg_type(call, 1) != DATEOID ? setting : NULL;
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

/* Whole seconds and the rest are converted apart. */
static const MtVector *
seconds_as_floats(const MtCall *call, const MtVector *microseconds, int64 unit)
{
	double *out = mt_arena_array(call->arena, double, call->n);

	for (int i = 0; i < call->n; i++)
	{
		int64 fraction = microseconds->ints[i] % USECS_PER_SEC;

		out[i] = (double) (microseconds->ints[i] - fraction) / (double) unit +
				 (double) fraction / (double) unit;
	}
	return mt_call_result(call, out);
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
		unit == DTK_EPOCH ? mt_ordinary_arg(call, 1) : local_times(call, 1);

	if (times == NULL)
		return NULL;
	if (unit == DTK_EPOCH && mt_arg_type(call, 1) == DATEOID)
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
	if (call->expr->type.rep == MT_REP_FLOAT && unit != DTK_MICROSEC)
		return seconds_as_floats(call,
								 mt_words_remainder(arena, times, USECS_PER_MINUTE),
								 unit_length(unit));
	return as_field(call, mt_words_remainder(arena, times, USECS_PER_MINUTE),
					unit == DTK_SECOND	   ? MICROSECOND_SCALE
					: unit == DTK_MILLISEC ? MILLISECOND_SCALE
										   : 0);
}

static void *
prepare_interval_field(const MtCall *call)
{
	Setting *setting = make_setting(NULL);
	int unit = setting->unit = parse_unit(call, true);

	return unit == DTK_EPOCH || unit == DTK_YEAR || unit == DTK_MONTH ||
				   unit == DTK_DAY || unit == DTK_HOUR || unit == DTK_MINUTE
			   ? setting
			   : NULL;
}

static inline int64
interval_field(const Interval *interval, int unit)
{
	switch (unit)
	{
		case DTK_YEAR:
			return interval->month / MONTHS_PER_YEAR;
		case DTK_MONTH:
			return interval->month % MONTHS_PER_YEAR;
		case DTK_DAY:
			return interval->day;
		case DTK_HOUR:
			return interval->time / USECS_PER_HOUR;
		case DTK_MINUTE:
			return interval->time % USECS_PER_HOUR / USECS_PER_MINUTE;
		default:
			return mt_days_and_time(interval);
	}
}

static const MtVector *
extract_from_interval(const MtCall *call)
{
	int unit = ((const Setting *) call->prepared)->unit;
	bool as_seconds = unit == DTK_EPOCH && call->expr->type.rep == MT_REP_FLOAT;
	Datum *out = mt_arena_array0(call->arena, Datum, call->n);

	MT_FOR_VALUES(call)
	{
		const Interval *interval = DatumGetIntervalP(call->args[1]->datums[i]);

		if (!mt_is_ordinary_interval(interval) ||
			(unit == DTK_EPOCH && interval->month != 0))
			mt_decline(call, i);
		else if (as_seconds)
			out[i] = Float8GetDatum((double) interval->time / USECS_PER_SEC +
									(double) SECS_PER_DAY * interval->day);
		else
			out[i] = Int64GetDatum(interval_field(interval, unit));
	}
	if (as_seconds)
		return mt_call_result(call, out);
	return as_field(call, mt_call_result(call, out),
					unit == DTK_EPOCH ? MICROSECOND_SCALE : 0);
}

static const MtVector *
from_epoch(const MtCall *call)
{
	const double *seconds = call->args[0]->floats;
	int64 *out = mt_arena_array0(call->arena, int64, call->n);

	MT_FOR_VALUES(call)
	{
		double since = seconds[i] - (double) UNIX_EPOCH_DAYS * SECS_PER_DAY;

		if (fabs(since) < MT_ORDINARY_DAYS * SECS_PER_DAY)
			out[i] = llrint(since * USECS_PER_SEC);
		else
			mt_decline(call, i);
	}
	return mt_call_result(call, out);
}

#define BY_UNIT(function, kernel, how)                                                 \
	{                                                                                  \
		function, kernel, .fixed = MT_ARG(0), .prepare = (how)                         \
	}

#define TIMESTAMPS(type)                                                               \
	{F_DATE_##type, to_date_or_time, .prepare = prepare_cast},                         \
		{F_TIME_##type, to_date_or_time, .prepare = prepare_cast},                     \
		{F_##type##_DATE, from_day, .prepare = prepare_from_date},                     \
		{F_DATE_BIN_INTERVAL_##type##_##type, bin, .fixed = MT_ARG(0) | MT_ARG(2)},    \
		BY_UNIT(F_DATE_TRUNC_TEXT_##type, truncate_times, prepare_truncate),           \
		BY_UNIT(F_EXTRACT_TEXT_##type, extract, prepare_extract),                      \
		BY_UNIT(F_DATE_PART_TEXT_##type, extract, prepare_extract)

const MtKernel mt_datetime_kernels[] = {
	TIMESTAMPS(TIMESTAMP),
	TIMESTAMPS(TIMESTAMPTZ),
	{F_TO_TIMESTAMP_FLOAT8, from_epoch},
	{F_TIMESTAMP_TIMESTAMPTZ, to_local, .prepare = prepare_session_zone},
	{F_TIMESTAMPTZ_TIMESTAMP, from_local, .prepare = prepare_session_zone},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, to_local, .fixed = MT_ARG(0),
	 .prepare = prepare_named_zone},
	{F_TIMEZONE_TEXT_TIMESTAMP, from_local, .fixed = MT_ARG(0),
	 .prepare = prepare_named_zone},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, truncate_times, .fixed = MT_ARG(0) | MT_ARG(2),
	 .prepare = prepare_truncate},
	BY_UNIT(F_EXTRACT_TEXT_DATE, extract, prepare_extract),
	BY_UNIT(F_EXTRACT_TEXT_TIME, extract, prepare_extract),
	BY_UNIT(F_DATE_PART_TEXT_TIME, extract, prepare_extract),
	BY_UNIT(F_EXTRACT_TEXT_INTERVAL, extract_from_interval, prepare_interval_field),
	BY_UNIT(F_DATE_PART_TEXT_INTERVAL, extract_from_interval, prepare_interval_field),
	{InvalidOid},
};
