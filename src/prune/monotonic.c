/*
 * monotonic.c
 *		Turn a range of f(x) into a range of x.
 *
 * The functions are inverted at the constant, so none is ever applied to stored
 * values, and none can fail.  Whatever they pass through is a whole number: an
 * integer, a day or a microsecond.
 *
 * Local time is not monotonic, since clocks are set back.  Near a change of
 * offset the range is widened to hold under either, and becomes loose.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "prune/node.h"

/* Bounds beyond about the years 100 to 3900 are not worth the overflow checks. */
#define SAFE_DAYS (1900 * 365)
#define SAFE_USECS (SAFE_DAYS * USECS_PER_DAY)

/* More than any offset, or any change of one. */
#define OFFSET_WINDOW_SECS (2L * SECS_PER_DAY)

#define UNIX_EPOCH_SECS                                                                \
	((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

typedef enum StepKind
{
	STEP_DIVIDE, /* by amount, towards zero */
	STEP_TO_DAY, /* timestamp to date */
	STEP_FROM_DAY,
	STEP_TO_LOCAL, /* timestamptz to timestamp */
	STEP_FROM_LOCAL,
	STEP_TRUNCATE,		  /* a timestamp, to a multiple of amount microseconds */
	STEP_TRUNCATE_MONTHS, /* the same, to amount months */
	STEP_YEAR			  /* of a timestamp */
} StepKind;

typedef struct Step
{
	StepKind kind;
	int64 amount;
} Step;

/* A function of one argument, as the steps that it applies, last first. */
typedef struct Function
{
	Expr *argument;
	const pg_tz *zone; /* of local time; NULL for the session's */
	int nsteps;
	Step steps[3];
} Function;

MtInterval
mt_interval_of(int outcomes, int64 below, int64 above)
{
	MtInterval interval = {PG_INT64_MIN, PG_INT64_MAX};

	if ((outcomes == MT_GREATER && below == PG_INT64_MAX) ||
		(outcomes == MT_LESS && above == PG_INT64_MIN))
		return (MtInterval){1, 0};
	if (!(outcomes & MT_LESS))
		interval.low = outcomes & MT_EQUAL ? above : below + 1;
	if (!(outcomes & MT_GREATER))
		interval.high = outcomes & MT_EQUAL ? below : above - 1;
	return interval;
}

static int64
divide_up(int64 value, int64 divisor)
{
	return value / divisor + (value % divisor > 0);
}

/* A zone's lowest and highest offset from UTC near a time, in microseconds. */
static bool
offsets_near(const pg_tz *zone, int64 time, int64 *lowest, int64 *highest)
{
	pg_time_t from = time / USECS_PER_SEC + UNIX_EPOCH_SECS - OFFSET_WINDOW_SECS;
	pg_time_t until = from + 2 * OFFSET_WINDOW_SECS;
	int found = 1;

	*lowest = PG_INT64_MAX;
	*highest = PG_INT64_MIN;
	while (found == 1 && from <= until)
	{
		long before;
		long after;
		int is_dst;
		pg_time_t boundary = 0;

		found = pg_next_dst_boundary(&from, &before, &is_dst, &boundary, &after,
									 &is_dst, zone != NULL ? zone : session_timezone);
		if (found < 0)
			return false;
		*lowest = Min(*lowest, before * USECS_PER_SEC);
		*highest = Max(*highest, before * USECS_PER_SEC);
		from = boundary;
	}
	return true;
}

static int64
month_start(int64 months_since_year_0)
{
	int day = date2j((int) (months_since_year_0 / MONTHS_PER_YEAR),
					 (int) (months_since_year_0 % MONTHS_PER_YEAR) + 1, 1);

	return (day - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

static int64
round_up_to_months(int64 time, int64 months)
{
	int year;
	int month;
	int day;

	j2date((int) divide_up(time, USECS_PER_DAY) + POSTGRES_EPOCH_JDATE, &year, &month,
		   &day);

	int64 next = (int64) year * MONTHS_PER_YEAR + month - 1 + (day > 1);

	return month_start(divide_up(next, months) * months);
}

static int64
safe_limit(Step step)
{
	switch (step.kind)
	{
		case STEP_DIVIDE:
			return PG_INT64_MAX / step.amount - 2;
		case STEP_TO_DAY:
			return SAFE_DAYS;
		default:
			return SAFE_USECS;
	}
}

/*
 * Where the step's result reaches a value: from *early it may, and from *late it
 * does.  They differ only near a change of offset.
 */
static bool
invert(Step step, const pg_tz *zone, int64 value, int64 *early, int64 *late)
{
	/* Weeks start on Monday, and day 0 was a Saturday. */
	int64 origin = step.amount == 7 * USECS_PER_DAY ? 2 * USECS_PER_DAY : 0;
	int64 lowest;
	int64 highest;

	if (value < -safe_limit(step) || value > safe_limit(step))
		return false;
	switch (step.kind)
	{
		case STEP_DIVIDE:
			*early = value > 0 ? value * step.amount : (value - 1) * step.amount + 1;
			break;
		case STEP_TO_DAY:
			*early = value * USECS_PER_DAY;
			break;
		case STEP_FROM_DAY:
			*early = divide_up(value, USECS_PER_DAY);
			break;
		case STEP_TRUNCATE:
			*early = divide_up(value - origin, step.amount) * step.amount + origin;
			break;
		case STEP_TRUNCATE_MONTHS:
			*early = round_up_to_months(value, step.amount);
			break;
		case STEP_YEAR:
			if (value < 1 || value > 9999)
				return false;
			*early = month_start(value * MONTHS_PER_YEAR);
			break;
		case STEP_TO_LOCAL:
		case STEP_FROM_LOCAL:
			if (!offsets_near(zone, value, &lowest, &highest))
				return false;
			*early = step.kind == STEP_TO_LOCAL ? value - highest : value + lowest;
			*late = *early + (highest - lowest);
			return true;
	}
	*late = *early;
	return true;
}

static bool
step_back(Step step, const pg_tz *zone, MtInterval *interval)
{
	int64 early;
	int64 late;

	/* An interval that holds only an end of int64 is about an infinity. */
	if (interval->low == PG_INT64_MAX || interval->high == PG_INT64_MIN)
		return false;
	if (interval->low != PG_INT64_MIN)
	{
		if (!invert(step, zone, interval->low, &early, &late))
			return false;
		interval->low = early;
		interval->loose |= early != late;
	}
	if (interval->high != PG_INT64_MAX)
	{
		if (!invert(step, zone, interval->high + 1, &early, &late))
			return false;
		interval->high = late - 1;
		interval->loose |= early != late;
	}
	return true;
}

static void
add_step(Function *function, StepKind kind, int64 amount)
{
	function->steps[function->nsteps++] = (Step){kind, amount};
}

static void
add_cast(Function *function, Oid from, Oid to)
{
	if (from == to)
		return;
	if (to != TIMESTAMPOID)
		add_step(function, to == DATEOID ? STEP_TO_DAY : STEP_FROM_LOCAL, 0);
	if (from != TIMESTAMPOID)
		add_step(function, from == DATEOID ? STEP_FROM_DAY : STEP_TO_LOCAL, 0);
}

static const Const *
known_constant(Expr *expr)
{
	return IsA(expr, Const) && !((Const *) expr)->constisnull ? (Const *) expr : NULL;
}

/* One of the DTK_ units, or -1. */
static int
unit_of(Expr *expr)
{
	const Const *name = known_constant(expr);
	int unit;

	if (name == NULL)
		return -1;

	char *written = TextDatumGetCString(name->constvalue);
	char *lower = downcase_truncate_identifier(written, (int) strlen(written), false);

	return DecodeUnits(0, lower, &unit) == UNITS ? unit : -1;
}

/* Other names could be abbreviations, which depend on a setting and come first. */
static const pg_tz *
zone_of(Expr *expr)
{
	const Const *constant = known_constant(expr);
	const char *name =
		constant != NULL ? TextDatumGetCString(constant->constvalue) : "";

	return strchr(name, '/') != NULL || pg_strcasecmp(name, "UTC") == 0 ? pg_tzset(name)
																		: NULL;
}

static bool
add_truncation(Function *function, Expr *unit_name, Oid type)
{
	static const struct
	{
		int unit;
		Step step;
	} units[] = {{DTK_SECOND, {STEP_TRUNCATE, USECS_PER_SEC}},
				 {DTK_MINUTE, {STEP_TRUNCATE, USECS_PER_MINUTE}},
				 {DTK_HOUR, {STEP_TRUNCATE, USECS_PER_HOUR}},
				 {DTK_DAY, {STEP_TRUNCATE, USECS_PER_DAY}},
				 {DTK_WEEK, {STEP_TRUNCATE, 7 * USECS_PER_DAY}},
				 {DTK_MONTH, {STEP_TRUNCATE_MONTHS, 1}},
				 {DTK_QUARTER, {STEP_TRUNCATE_MONTHS, 3}},
				 {DTK_YEAR, {STEP_TRUNCATE_MONTHS, MONTHS_PER_YEAR}}};

	int unit = unit_of(unit_name);

	for (size_t i = 0; i < lengthof(units); i++)
		if (units[i].unit == unit)
		{
			add_cast(function, TIMESTAMPOID, type);
			add_step(function, units[i].step.kind, units[i].step.amount);
			add_cast(function, type, TIMESTAMPOID);
			return true;
		}
	return false;
}

static bool
describe_call(Oid funcid, List *args, Oid result_type, Function *function)
{
	Expr *first = linitial(args);
	Expr *last = llast(args);
	Oid last_type = exprType((Node *) last);
	const Const *divisor = known_constant(last);

	*function = (Function){.argument = last};
	switch (funcid)
	{
		case F_INT4_INT2:
		case F_INT8_INT2:
		case F_INT8_INT4:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_FLOAT8_INT2:
		case F_FLOAT8_INT4:
			return true;
		case F_INT2DIV:
		case F_INT4DIV:
		case F_INT8DIV:
		case F_INT24DIV:
		case F_INT28DIV:
		case F_INT42DIV:
		case F_INT48DIV:
		case F_INT82DIV:
		case F_INT84DIV:
			if (divisor == NULL)
				return false;
			function->argument = first;
			add_step(function, STEP_DIVIDE,
					 mt_datum_int(divisor->constvalue, divisor->constlen));
			return function->steps[0].amount > 0;
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMPTZ_TIMESTAMP:
			add_cast(function, last_type, result_type);
			return mt_is_datetime(last_type);
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			add_cast(function, last_type, result_type);
			function->zone = zone_of(first);
			return function->zone != NULL && mt_is_datetime(last_type);
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			function->argument = lsecond(args);
			function->zone = zone_of(last);
			return function->zone != NULL &&
				   add_truncation(function, first, result_type);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return add_truncation(function, first, result_type);
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			add_step(function, STEP_YEAR, 0);
			add_cast(function, last_type, TIMESTAMPOID);
			return mt_is_datetime(last_type) && unit_of(first) == DTK_YEAR;
		default:
			return false;
	}
}

static bool
describe_function(Expr *expr, Function *function)
{
	if (IsA(expr, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) expr;

		return call->args != NIL &&
			   describe_call(call->funcid, call->args, call->funcresulttype, function);
	}
	if (!IsA(expr, OpExpr))
		return false;

	OpExpr *op = (OpExpr *) expr;

	set_opfuncid(op);
	return describe_call(op->opfuncid, op->args, op->opresulttype, function);
}

bool
mt_has_preimage(MtCondition *condition, Expr *expr)
{
	Function function;

	while (describe_function(expr, &function))
	{
		const MtTerm *term = mt_find_term(condition, function.argument);

		if (term != NULL)
			return term->type.int_order;
		expr = function.argument;
	}
	return false;
}

static MtPruneNode *
build_argument(MtCondition *condition, const Function *function, MtInterval wanted)
{
	for (int i = 0; i < function->nsteps; i++)
		if (!step_back(function->steps[i], function->zone, &wanted))
			return mt_prune_make(MT_PRUNE_UNKNOWN);
	return mt_build_preimage(condition, function->argument, wanted);
}

MtPruneNode *
mt_build_preimage(MtCondition *condition, Expr *expr, MtInterval wanted)
{
	MtTerm *term = mt_find_term(condition, expr);
	Function function;

	if (term != NULL && term->type.int_order)
	{
		MtPruneNode *node = mt_prune_int_range(term, wanted.low, wanted.high);

		node->loose = wanted.loose;
		return node;
	}
	if (!describe_function(expr, &function))
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	return build_argument(condition, &function, wanted);
}

/* Such operators cast the coarser side: date to timestamp, and that to timestamptz. */
MtPruneNode *
mt_build_datetime_comparison(MtCondition *condition, Expr *expr, Oid type,
							 Oid value_type, int64 value, int outcomes)
{
	int64 limit = value_type == DATEOID ? SAFE_DAYS : SAFE_USECS;
	Function cast = {.argument = expr};

	if (value < -limit || value > limit)
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	if (type == DATEOID || value_type == TIMESTAMPTZOID)
		add_cast(&cast, type, value_type);
	else if (value_type == TIMESTAMPOID)
		value = DatumGetTimestampTz(
			DirectFunctionCall1(timestamp_timestamptz, TimestampGetDatum(value)));
	else
		value = DatumGetTimestamp(DirectFunctionCall1(
			type == TIMESTAMPOID ? date_timestamp : date_timestamptz,
			DateADTGetDatum((DateADT) value)));
	return build_argument(condition, &cast, mt_interval_of(outcomes, value, value));
}
