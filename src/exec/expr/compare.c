/*
 * compare.c
 *		Kernels for the six comparisons.
 */
#include "compat.h"

#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"

#include "column/decimal.h"
#include "column/simd.h"
#include "exec/expr/compare.h"
#include "exec/expr/datetime.h"
#include "exec/expr/wide.h"

const uint64 *
mt_words_between(MtArena *arena, const MtVector *vector, int128 low, int128 high)
{
	int64 min = vector->bounded ? vector->min : PG_INT64_MIN;
	int64 max = vector->bounded ? vector->max : PG_INT64_MAX;

	low = Max(low, min);
	high = Min(high, max);
	if (low > high || (low == min && high == max))
		return mt_bits_filled(arena, vector->nentries, low <= high);
	return mt_bits_in_range(arena, vector->ints, vector->nentries, (int64) low,
							(int64) high);
}

/* Compare with a value that equals the words from first to last, which may be none. */
static const uint64 *
test_against(MtArena *arena, const MtVector *vector, int outcomes, int128 first,
			 int128 last)
{
	if (outcomes == MT_UNEQUAL)
		return mt_bits_not(arena, mt_words_between(arena, vector, first, last),
						   vector->nentries);
	return mt_words_between(arena, vector,
							outcomes & MT_LESS	  ? PG_INT64_MIN
							: outcomes & MT_EQUAL ? first
												  : last + 1,
							outcomes & MT_GREATER ? PG_INT64_MAX
							: outcomes & MT_EQUAL ? last
												  : first - 1);
}

static MT_KERNEL void
compare_words(uint8 *restrict out, bool equal, const MtVector *a, const MtVector *b,
			  int n)
{
	if (equal)
		MT_FOR_PAIRS(int64, a, b, n, out[i] = x == y);
	else
		MT_FOR_PAIRS(int64, a, b, n, out[i] = x < y);
}

/* NaN equals itself and is greater than all else. */
static MT_KERNEL void
compare_floats(uint8 *restrict out, bool equal, const MtVector *a, const MtVector *b,
			   int n)
{
	if (equal)
		MT_FOR_PAIRS(double, a, b, n, out[i] = (x == y) | ((x != x) & (y != y)));
	else
		MT_FOR_PAIRS(double, a, b, n, out[i] = (x == x) & !(x >= y));
}

/* Each comparison is "equal" or "less", perhaps commuted, perhaps negated. */
static const uint64 *
test_pairs(const MtCall *call, const MtVector *a, const MtVector *b)
{
	int outcomes = call->variant & MT_OUTCOMES;
	bool negated = (outcomes & (outcomes - 1)) != 0;
	int single = negated ? outcomes ^ MT_OUTCOMES : outcomes;
	bool *out = mt_arena_array(call->arena, bool, call->n);

	(a->rep == MT_REP_FLOAT ? compare_floats : compare_words)(
		(uint8 *) out, single == MT_EQUAL, single == MT_GREATER ? b : a,
		single == MT_GREATER ? a : b, call->n);

	const uint64 *bits = mt_bits_from_bools(call->arena, out, call->n);

	return negated ? mt_bits_not(call->arena, bits, call->n) : bits;
}

static const uint64 *
test_floats(const MtCall *call)
{
	return test_pairs(call, call->args[0], call->args[1]);
}

static inline int
outcome_of(int128 difference)
{
	int negative = (int) (difference >> 127);

	/* Masks, since a branch here could not be predicted. */
	return difference == 0 ? MT_EQUAL : (MT_LESS & negative) | (MT_GREATER & ~negative);
}

static const uint64 *
test_wide(const MtCall *call)
{
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	for (int i = 0; i < call->n; i++)
	{
		MtWide x;
		MtWide y;
		int order;

		if (mt_call_is_null(call, i))
			continue;
		if (!mt_wide_of_entry(call->args[0], mt_arg_index(call->args[0], i), &x) ||
			!mt_wide_of_entry(call->args[1], mt_arg_index(call->args[1], i), &y) ||
			!mt_wide_compare(x, y, &order))
			return NULL;
		out[i] = call->variant & outcome_of(order);
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

/* Integers are decimals of scale zero. */
static const uint64 *
test_words(const MtCall *call)
{
	const MtVector *a = call->args[0];
	const MtVector *b = call->args[1];
	int outcomes = call->variant & MT_OUTCOMES;

	if (a->rep == MT_REP_POINTER || b->rep == MT_REP_POINTER)
		return test_wide(call);
	if (!mt_is_scalar(b) && mt_is_scalar(a))
	{
		a = call->args[1];
		b = call->args[0];
		outcomes = mt_outcomes_commuted(outcomes);
	}
	if (mt_is_scalar(b) && a->scale >= b->scale)
	{
		int128 value = (int128) b->ints[0] * mt_powers_of_ten[a->scale - b->scale];

		return test_against(call->arena, a, outcomes, value, value);
	}
	if (mt_is_scalar(b))
	{
		int64 unit = mt_powers_of_ten[b->scale - a->scale];
		int64 below = mt_floor_divide(b->ints[0], unit);

		return test_against(call->arena, a, outcomes, below + (b->ints[0] % unit != 0),
							below);
	}
	if (a->scale < b->scale)
		a = mt_words_affine(call->arena, a, mt_powers_of_ten[b->scale - a->scale], 0);
	else if (b->scale < a->scale)
		b = mt_words_affine(call->arena, b, mt_powers_of_ten[a->scale - b->scale], 0);
	return a != NULL && b != NULL ? test_pairs(call, a, b) : test_wide(call);
}

static void *
prepare_zone(const MtCall *call)
{
	return mt_zone_create(session_timezone);
}

/* A date is its midnight, and against a timestamptz a local time is converted. */
static const uint64 *
test_across_types(const MtCall *call)
{
	const MtVector *args[2];
	MtCall converted = *call;

	for (int a = 0; a < 2; a++)
	{
		args[a] = mt_arg_type(call, a) == TIMESTAMPTZOID ? call->args[a]
														 : mt_local_arg(call, a, NULL);
		if (args[a] != NULL && mt_arg_type(call, 1 - a) == TIMESTAMPTZOID)
			args[a] = mt_zone_to_utc(call->prepared, call->arena, args[a]);
		if (args[a] == NULL)
			return NULL;
	}
	converted.args = args;
	return test_words(&converted);
}

static inline int128
interval_span(const MtVector *intervals, int i)
{
	const Interval *interval =
		DatumGetIntervalP(intervals->datums[mt_arg_index(intervals, i)]);

	return ((int128) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY +
		   interval->time;
}

static const uint64 *
test_intervals(const MtCall *call)
{
	bool *out = mt_arena_array(call->arena, bool, call->n);

	for (int i = 0; i < call->n; i++)
		out[i] = !mt_call_is_null(call, i) &&
				 (call->variant & outcome_of(interval_span(call->args[0], i) -
											 interval_span(call->args[1], i)));
	return mt_bits_from_bools(call->arena, out, call->n);
}

bool
mt_collation_is_deterministic(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

static bool
compares_bytes(int variant, Oid collation)
{
	int comparand = variant & ~MT_OUTCOMES;
	int outcomes = variant & MT_OUTCOMES;

	if (comparand != MT_AS_TEXT && comparand != MT_AS_PADDED_TEXT)
		return true;
	if (outcomes == MT_EQUAL || outcomes == MT_UNEQUAL)
		return mt_collation_is_deterministic(collation);
	return OidIsValid(collation) && mt_collation_is_c(collation);
}

static void *
check_collation(const MtCall *call)
{
	return compares_bytes(call->variant, call->expr->collation) ? call->expr : NULL;
}

static pg_attribute_always_inline void
equal_to_scalar(bool *out, const MtCall *call, MtComparand comparand)
{
	const Datum *values = call->args[0]->datums;
	const bool *nulls = call->nulls;
	MtBytes wanted = mt_compared_bytes(comparand, call->args[1]->datums[0]);
	int n = call->n;

	if (wanted.length == 0)
		for (int i = 0; i < n; i++)
			out[i] = !(nulls && nulls[i]) &&
					 mt_compared_bytes(comparand, values[i]).length == 0;
	else
		for (int i = 0; i < n; i++)
			out[i] = !(nulls && nulls[i]) &&
					 mt_bytes_equal(wanted, mt_compared_bytes(comparand, values[i]));
}

static const uint64 *
test_bytes(const MtCall *call)
{
	const MtVector *a = call->args[0];
	const MtVector *b = call->args[1];
	MtComparand comparand = call->variant & ~MT_OUTCOMES;
	int outcomes = call->variant & MT_OUTCOMES;
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	if (mt_is_scalar(b) && (outcomes == MT_EQUAL || outcomes == MT_UNEQUAL))
	{
		if (comparand == MT_AS_TEXT)
			equal_to_scalar(out, call, MT_AS_TEXT);
		else
			equal_to_scalar(out, call, comparand);

		const uint64 *bits = mt_bits_from_bools(call->arena, out, call->n);

		return outcomes == MT_EQUAL ? bits : mt_bits_not(call->arena, bits, call->n);
	}
	for (int i = 0; i < call->n; i++)
	{
		if (mt_call_is_null(call, i))
			continue;

		MtBytes x = mt_compared_bytes(comparand, a->datums[mt_arg_index(a, i)]);
		MtBytes y = mt_compared_bytes(comparand, b->datums[mt_arg_index(b, i)]);
		int order = memcmp(x.data, y.data, Min(x.length, y.length));

		out[i] = outcomes & outcome_of(order != 0 ? order : x.length - y.length);
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

/* Strings that are empty, not empty or NULL where the column's are. */
static const MtVector *
stand_in_for_emptiness(const MtExpr *column, MtBatch *batch)
{
	const MtVector *lengths = mt_expr_measure(column, batch, MT_IN_BYTES);

	if (lengths == NULL)
		return NULL;
	lengths = mt_vector_flatten(batch->arena, lengths, batch->nrows);

	static const bool nulls[] = {false, false, true};
	Datum *strings = mt_arena_array0(batch->arena, Datum, lengthof(nulls));
	MtRow *codes = mt_arena_array(batch->arena, MtRow, batch->nrows);
	MtVector *result =
		mt_vector_make(batch->arena, MT_REP_POINTER, strings, nulls, lengthof(nulls));

	for (int size = 0; size < 2; size++)
	{
		char *string = mt_arena_alloc0(batch->arena, VARHDRSZ + size);

		SET_VARSIZE(string, VARHDRSZ + size);
		strings[size] = PointerGetDatum(string);
	}
	for (int row = 0, n = batch->nrows; row < n; row++)
		codes[row] =
			mt_vector_entry_is_null(lengths, row) ? 2 : lengths->ints[row] != 0;
	result->shape = MT_DICTIONARY;
	result->codes = codes;
	return result;
}

/* Text that does not contain a value is as unequal to it as empty text is. */
static const MtVector *
sift_for_value(MtExpr *expr, MtBatch *batch)
{
	if (!expr->args[1]->invariant || !mt_expr_is_safe(expr->args[1]) ||
		!mt_collation_is_deterministic(expr->collation))
		return NULL;

	const MtVector *value = mt_expr_eval(expr->args[1], batch);

	if (mt_vector_entry_is_null(value, 0))
		return NULL;

	MtBytes bytes = mt_varlena_bytes(value->datums[0]);

	if (bytes.length == 0)
		return stand_in_for_emptiness(expr->args[0], batch);
	return mt_call_sift(expr, batch, (MtSieve){bytes.data, bytes.length});
}

MtComparand
mt_comparand_of(Oid function, Oid collation, int outcomes)
{
	const MtKernel *kernel = mt_kernel_find(function);

	if (kernel == NULL || (kernel->test != test_words && kernel->test != test_bytes) ||
		(kernel->variant & MT_OUTCOMES) != outcomes ||
		!compares_bytes(kernel->variant, collation))
		return MT_AS_OTHER;
	return kernel->variant & ~MT_OUTCOMES;
}

#define ONE(function, outcomes, comparand, ...)                                        \
	{                                                                                  \
		function, .variant = (outcomes) | (comparand), .infallible = true, __VA_ARGS__ \
	}

#define EQUALITY(prefix, suffix, ...)                                                  \
	ONE(F_##prefix##EQ##suffix, MT_EQUAL, __VA_ARGS__),                                \
		ONE(F_##prefix##NE##suffix, MT_UNEQUAL, __VA_ARGS__)

#define ORDER(prefix, suffix, ...)                                                     \
	ONE(F_##prefix##LT##suffix, MT_LESS, __VA_ARGS__),                                 \
		ONE(F_##prefix##LE##suffix, MT_LESS | MT_EQUAL, __VA_ARGS__),                  \
		ONE(F_##prefix##GT##suffix, MT_GREATER, __VA_ARGS__),                          \
		ONE(F_##prefix##GE##suffix, MT_GREATER | MT_EQUAL, __VA_ARGS__)

#define ALL(...) EQUALITY(__VA_ARGS__), ORDER(__VA_ARGS__)
#define WORDS(prefix) ALL(prefix, , MT_AS_WORD, .test = test_words)
#define FLOATS(prefix) ALL(prefix, , MT_AS_OTHER, .test = test_floats)
#define ACROSS(prefix, suffix)                                                         \
	ALL(prefix, suffix, MT_AS_OTHER, .test = test_across_types, .prepare = prepare_zone)

const MtKernel mt_compare_kernels[] = {
	WORDS(INT4),
	WORDS(INT8),
	WORDS(INT2),
	WORDS(INT24),
	WORDS(INT28),
	WORDS(INT42),
	WORDS(INT48),
	WORDS(INT82),
	WORDS(INT84),
	WORDS(BOOL),
	WORDS(CASH_),
	WORDS(DATE_),
	WORDS(TIME_),
	WORDS(TIMESTAMP_),
	WORDS(TIMESTAMPTZ_),
	EQUALITY(ENUM_, , MT_AS_WORD, .test = test_words),
	EQUALITY(OID, , MT_AS_WORD, .test = test_words),
	EQUALITY(CHAR, , MT_AS_WORD, .test = test_words),
	ALL(NUMERIC_, , MT_AS_DECIMAL, .test = test_words, .unpacked = true),
	FLOATS(FLOAT4),
	FLOATS(FLOAT8),
	FLOATS(FLOAT48),
	FLOATS(FLOAT84),
	ACROSS(DATE_, _TIMESTAMP),
	ACROSS(DATE_, _TIMESTAMPTZ),
	ACROSS(TIMESTAMP_, _DATE),
	ACROSS(TIMESTAMP_, _TIMESTAMPTZ),
	ACROSS(TIMESTAMPTZ_, _DATE),
	ACROSS(TIMESTAMPTZ_, _TIMESTAMP),
	ALL(INTERVAL_, , MT_AS_OTHER, .test = test_intervals),
	EQUALITY(TEXT, , MT_AS_TEXT, .test = test_bytes, .prepare = check_collation,
			 .stand_in = sift_for_value),
	ORDER(TEXT_, , MT_AS_TEXT, .test = test_bytes, .prepare = check_collation),
	ALL(BPCHAR, , MT_AS_PADDED_TEXT, .test = test_bytes, .prepare = check_collation),
	ALL(BYTEA, , MT_AS_BYTEA, .test = test_bytes),
	ALL(UUID_, , MT_AS_UUID, .test = test_bytes),
	{InvalidOid},
};
