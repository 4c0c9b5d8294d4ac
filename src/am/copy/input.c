/*
 * input.c
 *		Parse plain dates, times and numbers.
 */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/uuid.h"

#include "am/copy/input.h"
#include "column/decimal.h"

/* Up to here an integer is an exact double, so one division rounds as strtod does. */
#define MAX_EXACT_INTEGER (INT64CONST(1) << 53)

#define FRACTION_DIGITS 6

typedef struct Decimal
{
	bool negative;
	int64 digits;
	int scale;
} Decimal;

static inline bool
is_digit(char c)
{
	return (unsigned char) (c - '0') <= 9;
}

/* Consume the separator, unless it is 0, and then a number of exactly count digits. */
static pg_attribute_always_inline bool
take_field(const char **text, char separator, int count, int *value)
{
	if (separator != 0 && *(*text)++ != separator)
		return false;
	const char *digits = *text;
	int total = 0;

#pragma GCC unroll 4
	for (int i = 0; i < count; i++)
	{
		if (!is_digit(digits[i]))
			return false;
		total = total * 10 + (digits[i] - '0');
	}
	*text = digits + count;
	*value = total;
	return true;
}

/* YYYY-MM-DD, which means the same under every DateStyle. */
static pg_attribute_always_inline bool
take_date(const char **text, DateADT *date)
{
	int year;
	int month;
	int day;

	if (!take_field(text, 0, 4, &year) || !take_field(text, '-', 2, &month) ||
		!take_field(text, '-', 2, &day) || year == 0 || month < 1 ||
		month > MONTHS_PER_YEAR || day < 1 || day > day_tab[isleap(year)][month - 1])
		return false;
	*date = date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
	return true;
}

/* YYYY-MM-DD HH:MM:SS[.FFFFFF], with a space or a T. */
static inline bool
take_timestamp(const char **text, Timestamp *timestamp)
{
	DateADT date;
	int hour;
	int minute;
	int second;
	int64 fraction = 0;

	if (!take_date(text, &date) ||
		!take_field(text, **text == 'T' ? 'T' : ' ', 2, &hour) ||
		!take_field(text, ':', 2, &minute) || !take_field(text, ':', 2, &second) ||
		hour >= HOURS_PER_DAY || minute >= MINS_PER_HOUR || second >= SECS_PER_MINUTE)
		return false;
	if (**text == '.' && is_digit((*text)[1]))
	{
		int digits = 0;

		for ((*text)++; is_digit(**text) && digits < FRACTION_DIGITS;
			 (*text)++, digits++)
			fraction = fraction * 10 + (**text - '0');
		fraction *= mt_powers_of_ten[FRACTION_DIGITS - digits];
	}
	*timestamp = date * USECS_PER_DAY + hour * USECS_PER_HOUR +
				 minute * USECS_PER_MINUTE + second * USECS_PER_SEC + fraction;
	return true;
}

static inline bool
needs_no_rounding(Timestamp timestamp, int32 typmod)
{
	return typmod < 0 || (typmod <= FRACTION_DIGITS &&
						  timestamp % mt_powers_of_ten[FRACTION_DIGITS - typmod] == 0);
}

/* +HH or +HH:MM, or with a minus. */
static inline bool
take_offset(const char **text, int64 *microseconds)
{
	bool west = **text == '-';
	int hours;
	int minutes = 0;

	if (!take_field(text, west ? '-' : '+', 2, &hours) ||
		(**text == ':' && !take_field(text, ':', 2, &minutes)) ||
		hours > MAX_TZDISP_HOUR || minutes >= MINS_PER_HOUR)
		return false;
	*microseconds =
		(hours * USECS_PER_HOUR + minutes * USECS_PER_MINUTE) * (west ? -1 : 1);
	return true;
}

/* [-]digits[.digits], with at most 18 digits and nothing after. */
static inline bool
parse_decimal(const char *text, Decimal *decimal)
{
	const char *first = text + (*text == '-');
	const char *point = NULL;
	const char *next = first;
	uint64 digits = 0;

	for (; is_digit(*next) || (*next == '.' && point == NULL && next > first); next++)
		if (*next == '.')
			point = next;
		else
			digits = digits * 10 + (*next - '0');
	*decimal =
		(Decimal){*text == '-', (int64) digits, point ? (int) (next - point - 1) : 0};
	return *next == '\0' && next > first && next - first <= MT_DECIMAL_MAX_SCALE;
}

static Datum
quick_date_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	DateADT date;

	if (take_date(&text, &date) && *text == '\0')
		PG_RETURN_DATEADT(date);
	return date_in(fcinfo);
}

static Datum
quick_timestamp_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	Timestamp timestamp;

	if (take_timestamp(&text, &timestamp) && *text == '\0' &&
		needs_no_rounding(timestamp, PG_GETARG_INT32(2)))
		PG_RETURN_TIMESTAMP(timestamp);
	return timestamp_in(fcinfo);
}

/* How far the session's time zone is ahead of UTC at a local time. */
static int64
session_offset(Timestamp local)
{
	struct pg_tm fields;
	fsec_t fraction;
	long fixed;

	if (pg_get_timezone_offset(session_timezone, &fixed))
		return fixed * USECS_PER_SEC;
	timestamp2tm(local, NULL, &fields, &fraction, NULL, NULL);
	return -DetermineTimeZoneOffset(&fields, session_timezone) * USECS_PER_SEC;
}

static Datum
quick_timestamptz_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	Timestamp local;
	int64 offset;

	if (take_timestamp(&text, &local) && needs_no_rounding(local, PG_GETARG_INT32(2)))
	{
		if (*text == '\0')
			PG_RETURN_TIMESTAMPTZ(local - session_offset(local));
		if (take_offset(&text, &offset) && *text == '\0')
			PG_RETURN_TIMESTAMPTZ(local - offset);
	}
	return timestamptz_in(fcinfo);
}

static Datum
quick_float8_in(PG_FUNCTION_ARGS)
{
	Decimal decimal;

	if (!parse_decimal(PG_GETARG_CSTRING(0), &decimal) ||
		decimal.digits > MAX_EXACT_INTEGER)
		return float8in(fcinfo);

	double value = (double) decimal.digits / (double) mt_powers_of_ten[decimal.scale];

	PG_RETURN_FLOAT8(decimal.negative ? -value : value);
}

/* Give a decimal the scale of numeric(precision, scale), if that loses nothing. */
static inline bool
fit_typmod(Decimal *decimal, int32 typmod)
{
	int precision = (typmod - VARHDRSZ) >> 16;
	int scale = (typmod - VARHDRSZ) & 0xFFFF; /* large if negative */

	if (scale < decimal->scale || scale > Min(precision, MT_DECIMAL_MAX_SCALE))
		return false;

	int room = Min(precision, MT_DECIMAL_MAX_SCALE) - (scale - decimal->scale);

	if (decimal->digits >= mt_powers_of_ten[room])
		return false;
	decimal->digits *= mt_powers_of_ten[scale - decimal->scale];
	decimal->scale = scale;
	return true;
}

static Datum
quick_numeric_in(PG_FUNCTION_ARGS)
{
	int32 typmod = PG_GETARG_INT32(2);
	Decimal decimal;

	if (!parse_decimal(PG_GETARG_CSTRING(0), &decimal) ||
		(typmod >= VARHDRSZ && !fit_typmod(&decimal, typmod)))
		return numeric_in(fcinfo);
	return mt_decimal_to_numeric(decimal.negative ? -decimal.digits : decimal.digits,
								 decimal.scale, decimal.scale);
}

/* 0 to 15, or 256 for what is not a hexadecimal digit. */
static inline int
hex_value(char c)
{
	int digit = (unsigned char) (c - '0');
	int letter = (unsigned char) ((c | 0x20) - 'a');

	return digit <= 9 ? digit : letter <= 5 ? letter + 10 : 256;
}

static Datum
quick_uuid_in(PG_FUNCTION_ARGS)
{
	static const uint8 places[UUID_LEN] = {0,  2,  4,  6,  9,  11, 14, 16,
										   19, 21, 24, 26, 28, 30, 32, 34};
	static int16 values[256];
	const char *text = PG_GETARG_CSTRING(0);

	if (unlikely(values[0] == 0))
		for (int c = 0; c < 256; c++)
			values[c] = (int16) hex_value((char) c);
	if (strlen(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' ||
		text[23] != '-')
		return uuid_in(fcinfo);

	pg_uuid_t *uuid = palloc(sizeof(pg_uuid_t));
	int all = 0;

	for (int i = 0; i < UUID_LEN; i++)
	{
		int byte =
			values[(uint8) text[places[i]]] << 4 | values[(uint8) text[places[i] + 1]];

		uuid->data[i] = (uint8) byte;
		all |= byte;
	}
	return all <= PG_UINT8_MAX ? UUIDPGetDatum(uuid) : uuid_in(fcinfo);
}

void
mt_copy_speed_up_input(CopyFromState copy)
{
	static const struct
	{
		Oid function;
		PGFunction quick;
	} replacements[] = {
		{F_DATE_IN, quick_date_in},
		{F_TIMESTAMP_IN, quick_timestamp_in},
		{F_TIMESTAMPTZ_IN, quick_timestamptz_in},
		{F_FLOAT8IN, quick_float8_in},
		{F_NUMERIC_IN, quick_numeric_in},
		{F_UUID_IN, quick_uuid_in},
	};
	ListCell *cell;

	foreach (cell, copy->attnumlist)
	{
		FmgrInfo *input = &copy->in_functions[lfirst_int(cell) - 1];

		for (Size i = 0; i < lengthof(replacements); i++)
			if (input->fn_oid == replacements[i].function)
				input->fn_addr = replacements[i].quick;
	}
}
