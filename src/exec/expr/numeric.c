/*
 * numeric.c
 *		Kernels for numeric, over scaled integers.
 *
 * What outgrows int64 is computed entry by entry, in 128 bits.
 */
#include "compat.h"

#include <float.h>
#include <math.h>

#include "utils/fmgroids.h"

#include "column/decimal.h"
#include "column/simd.h"
#include "exec/expr/wide.h"
#include "exec/expr/words.h"

/* PostgreSQL gives a quotient at least this many significant digits. */
#define QUOTIENT_DIGITS 16

/* Whole numbers up to here are exact as doubles. */
#define EXACT_IN_DOUBLE (INT64CONST(1) << 53)

typedef enum Rounding
{
	NEAREST,
	TOWARD_ZERO,
	DOWN,
	UP
} Rounding;

static bool
are_decimals(const MtCall *call)
{
	return call->args[0]->rep == MT_REP_DECIMAL &&
		   call->args[call->expr->nargs - 1]->rep == MT_REP_DECIMAL;
}

static MtVector *
as_decimals(MtVector *words, int scale, const uint8 *display_scales)
{
	if (words != NULL)
	{
		words->rep = MT_REP_DECIMAL;
		words->scale = scale;
		words->display_scales = display_scales;
	}
	return words;
}

uint8 *
mt_display_scales(MtArena *arena, const MtVector *decimals, int n)
{
	uint8 *scales = mt_arena_array(arena, uint8, n);

	if (decimals->display_scales != NULL && !mt_is_scalar(decimals))
		return memcpy(scales, decimals->display_scales, n);
	return memset(scales, mt_display_scale(decimals, 0), n);
}

static MT_KERNEL void
merge_scales(uint8 *restrict scales, const uint8 *restrict others, bool add, int n)
{
	for (int i = 0; i < n; i++)
		scales[i] = add ? scales[i] + others[i] : Max(scales[i], others[i]);
}

/* A product shows the digits of both factors; a sum, those of the longer term. */
static const uint8 *
result_scales(const MtCall *call)
{
	if (call->args[0]->display_scales == NULL && call->args[1]->display_scales == NULL)
		return NULL;

	uint8 *scales = mt_display_scales(call->arena, call->args[0], call->n);

	merge_scales(scales, mt_display_scales(call->arena, call->args[1], call->n),
				 call->variant == MT_MULTIPLY, call->n);
	return scales;
}

static inline bool
combine_wide(const MtCall *call, int i, MtWide *result)
{
	const MtVector *a = call->args[0];
	const MtVector *b = call->args[1];
	MtOperator op = call->variant;
	MtWide x;
	MtWide y;

	if (op == MT_MODULO || !mt_wide_of_entry(a, mt_arg_index(a, i), &x) ||
		!mt_wide_of_entry(b, mt_arg_index(b, i), &y))
		return false;
	if (op == MT_MULTIPLY)
		return mt_wide_multiply(x, y, result);
	*result = x;
	return mt_wide_add(result, (MtWide){op == MT_ADD ? y.value : -y.value, y.scale});
}

static const MtVector *
wide_arithmetic(const MtCall *call)
{
	MtWide *out = mt_arena_array(call->arena, MtWide, call->n);

	MT_FOR_VALUES(call)
	{
		if (combine_wide(call, i, &out[i]))
			continue;
		out[i] = (MtWide){0};
		mt_decline(call, i);
	}
	return mt_wide_vector(call->arena, out, call->nulls, call->n);
}

static const MtVector *
divide(const MtCall *call)
{
	const MtVector *exact =
		are_decimals(call) && mt_is_scalar(call->args[1])
			? mt_exact_quotients(call->arena, call->args[0], call->args[1])
			: NULL;

	return exact != NULL ? exact
						 : mt_wide_quotients(call->arena, call->args[0], call->args[1],
											 call->nulls, call->n, call->declined);
}

static MtVector *
scaled_up(MtArena *arena, const MtVector *decimals, int scale)
{
	return mt_words_affine(arena, decimals, mt_powers_of_ten[scale - decimals->scale],
						   0);
}

static const MtVector *
arithmetic(const MtCall *call)
{
	if (!are_decimals(call))
		return wide_arithmetic(call);

	const MtVector *a = call->args[0];
	const MtVector *b = call->args[1];
	bool product = call->variant == MT_MULTIPLY;
	int scale = product ? a->scale + b->scale : Max(a->scale, b->scale);
	const uint8 *scales = result_scales(call);
	MtVector *words = NULL;

	if (!product)
	{
		a = scaled_up(call->arena, a, scale);
		b = scaled_up(call->arena, b, scale);
	}
	if (a != NULL && b != NULL && scale <= MT_DECIMAL_MAX_SCALE)
		words = mt_words_combine(call, call->variant, a, b, PG_INT64_MIN, PG_INT64_MAX);
	if (words != NULL &&
		mt_longest_display(as_decimals(words, scale, scales)) <= MT_WIDE_MAX_SCALE)
		return words;
	return wide_arithmetic(call);
}

static inline int64
rounding_bias(int64 unit, Rounding rounding)
{
	return rounding == NEAREST ? unit / 2 : rounding == UP ? unit - 1 : 0;
}

static MT_KERNEL void
copy_signs(uint64 *restrict out, const int64 *restrict signs, int n)
{
	for (int i = 0; i < n; i++)
		out[i] = signs[i] < 0 ? -out[i] : out[i];
}

/* Divide words by a positive unit, or return NULL. */
static MtVector *
divide_rounding(MtArena *arena, const MtVector *dividends, int64 unit,
				Rounding rounding)
{
	dividends = mt_vector_bounded(arena, dividends);

	bool mirrored =
		dividends->min < 0 && (rounding == NEAREST || rounding == TOWARD_ZERO);
	const MtVector *words = mirrored ? mt_words_absolute(arena, dividends) : dividends;

	if (words != NULL)
		words = mt_words_affine(arena, words, 1, rounding_bias(unit, rounding));
	if (words == NULL)
		return NULL;

	MtVector *result = mt_words_quotient(arena, words, unit);

	if (mirrored)
	{
		copy_signs((uint64 *) result->ints, dividends->ints, result->nentries);
		result->min = -result->max;
	}
	return result;
}

static inline bool
round_wide(MtWide number, int scale, Rounding rounding, int64 *result)
{
	if (!mt_wide_rescale(&number, Max(number.scale, scale)))
		return false;

	int128 unit = mt_wide_power(number.scale - scale);
	int128 whole = number.value / unit;
	int128 rest = number.value - whole * unit;

	if (rounding == NEAREST)
		whole += (2 * rest >= unit) - (2 * rest <= -unit);
	else
		whole += (rounding == UP && rest > 0) - (rounding == DOWN && rest < 0);
	*result = (int64) whole;
	return whole == *result;
}

static MtVector *
rounded_wide(MtArena *arena, const MtVector *numerics, int scale, Rounding rounding)
{
	int64 *out = mt_arena_array0(arena, int64, numerics->nentries);
	MtWide number;

	for (int i = 0; i < numerics->nentries; i++)
		if (!mt_vector_entry_is_null(numerics, i) &&
			!(mt_wide_of_entry(numerics, i, &number) &&
			  round_wide(number, scale, rounding, &out[i])))
			return NULL;
	return mt_vector_make(arena, MT_REP_INT, out, numerics->nulls, numerics->nentries);
}

/* The words of the decimals at another scale, or NULL. */
static MtVector *
rounded(MtArena *arena, const MtVector *decimals, int64 scale, Rounding rounding)
{
	if (scale > MT_DECIMAL_MAX_SCALE || decimals->scale - scale > MT_DECIMAL_MAX_SCALE)
		return NULL;
	if (decimals->rep == MT_REP_POINTER)
		return scale < 0 ? NULL : rounded_wide(arena, decimals, (int) scale, rounding);
	if (scale >= decimals->scale)
		return scaled_up(arena, decimals, (int) scale);
	return divide_rounding(arena, decimals, mt_powers_of_ten[decimals->scale - scale],
						   rounding);
}

static MtVector *
rounded_decimals(MtArena *arena, const MtVector *decimals, int64 scale,
				 Rounding rounding)
{
	MtVector *words = rounded(arena, decimals, scale, rounding);

	if (words != NULL && scale < 0)
		words = mt_words_affine(arena, words, mt_powers_of_ten[-scale], 0);
	return as_decimals(words, (int) Max(scale, 0), NULL);
}

static const MtVector *
round_to_scale(const MtCall *call)
{
	return rounded_decimals(call->arena, call->args[0],
							call->expr->nargs > 1 ? call->args[1]->ints[0] : 0,
							call->variant);
}

/* A negative scale reads as a large one here, and is declined. */
static int
typmod_scale(int64 typmod)
{
	return (int) ((typmod - VARHDRSZ) & 0xFFFF);
}

static const MtVector *
within_precision(MtArena *arena, const MtVector *decimals, int64 typmod)
{
	int64 precision = (typmod - VARHDRSZ) >> 16;

	if (decimals == NULL || precision > MT_DECIMAL_MAX_SCALE)
		return decimals;
	return mt_words_within(arena, decimals, 1 - mt_powers_of_ten[precision],
						   mt_powers_of_ten[precision] - 1);
}

static const MtVector *
apply_typmod(const MtCall *call)
{
	int64 typmod = call->args[1]->ints[0];

	return within_precision(
		call->arena,
		rounded_decimals(call->arena, call->args[0], typmod_scale(typmod), NEAREST),
		typmod);
}

/*
 * Round a quotient of decimals straight to a scale.  PostgreSQL rounds it first to
 * 16 digits or more, but with a dividend below 10^16 that cannot carry it onto a
 * step or a half step of the final scale.
 */
static MtVector *
rounded_quotient(const MtCall *call, int64 scale, Rounding rounding)
{
	MtArena *arena = call->arena;
	int64 limit = mt_powers_of_ten[QUOTIENT_DIGITS] - 1;
	int64 shift = scale + call->args[1]->scale - call->args[0]->scale;

	if (!are_decimals(call) || scale < 0 ||
		Max(scale, Max(shift, -shift)) > MT_DECIMAL_MAX_SCALE)
		return NULL;

	const MtVector *a =
		mt_words_affine(arena, call->args[0], mt_powers_of_ten[Max(shift, 0)], 0);
	const MtVector *b =
		mt_words_affine(arena, call->args[1], mt_powers_of_ten[Max(-shift, 0)], 0);

	if (a == NULL || b == NULL || !(a = mt_words_within(arena, a, -limit, limit)) ||
		!(b = mt_words_within(arena, b, -limit, limit)))
		return NULL;
	if (mt_is_scalar(b) && b->nulls == NULL && b->ints[0] > 0)
		return divide_rounding(arena, a, b->ints[0], rounding);

	int64 *out = mt_arena_array0(arena, int64, call->n);

	for (int i = 0; i < call->n; i++)
	{
		int64 x = a->ints[mt_arg_index(a, i)];
		int64 y = b->ints[mt_arg_index(b, i)];

		if (mt_call_is_null(call, i))
			continue;
		if (y == 0)
			return NULL;

		bool negative = (x < 0) != (y < 0);
		Rounding outward = !negative || rounding < DOWN ? rounding
						   : rounding == UP				? DOWN
														: UP;

		out[i] = (labs(x) + rounding_bias(labs(y), outward)) / labs(y);
		out[i] = negative ? -out[i] : out[i];
	}
	return mt_vector_make(arena, MT_REP_INT, out, call->nulls, call->n);
}

/* The cast's 15 digits matter only very near a half step, or for other roundings. */
static MtVector *
rounded_floats(const MtCall *call, int scale, Rounding rounding)
{
	if (scale < 0 || scale > MT_DECIMAL_MAX_SCALE)
		return NULL;

	int64 *out = mt_arena_array0(call->arena, int64, call->n);
	double factor = (double) mt_powers_of_ten[scale];
	MtWide number;

	MT_FOR_VALUES(call)
	{
		double value = call->args[0]->floats[i];
		double scaled = fabs(value) * factor + 0.5;

		if (rounding == NEAREST && scaled < 1e11 &&
			fabs(scaled - (double) (int64) scaled - 0.5) < 0.499)
			out[i] = (int64) copysign(scaled, value);
		else if (!mt_wide_of_float(value, &number) ||
				 !round_wide(number, scale, rounding, &out[i]))
			return NULL;
	}
	return mt_vector_make(call->arena, MT_REP_INT, out, call->nulls, call->n);
}

/*
 * A full quotient, or the digits of a float, rarely fit a decimal.  So what rounds
 * one computes it too.
 */
static const MtVector *
round_at_once(MtExpr *expr, MtBatch *batch)
{
	MtExpr *inner = expr->args[0];
	Oid function = inner->kernel != NULL ? inner->kernel->function : InvalidOid;
	const Const *second =
		expr->nargs > 1 ? (const Const *) expr->args[1]->source : NULL;

	if ((function != F_NUMERIC_DIV && function != F_NUMERIC_FLOAT8) ||
		inner->is_volatile ||
		(second != NULL && (!IsA(second, Const) || second->constisnull)))
		return NULL;

	bool has_typmod = expr->kernel->compute == apply_typmod;
	int argument = second != NULL ? DatumGetInt32(second->constvalue) : 0;
	int scale = has_typmod ? typmod_scale(argument) : argument;
	Rounding rounding = expr->kernel->variant;
	MtCall call;

	/* If this declines, the inner node asks for its arguments again. */
	for (int a = 0; a < inner->nargs; a++)
		inner->args[a]->is_shared = true;
	mt_call_begin(&call, inner, batch);
	if (call.nulls != NULL && memchr(call.nulls, false, call.n) == NULL)
		return NULL;

	MtVector *words = function == F_NUMERIC_DIV
						  ? rounded_quotient(&call, scale, rounding)
						  : rounded_floats(&call, scale, rounding);
	const MtVector *result =
		expr->type.rep == MT_REP_INT
			? mt_words_as_integers(&(MtCall){expr, call.arena}, words)
			: as_decimals(words, scale, NULL);

	if (has_typmod)
		result = within_precision(call.arena, result, argument);
	if (result == NULL)
		return NULL;

	/* It often numbers a bucket, and is then scaled back and grouped by. */
	result =
		mt_words_as_range(call.arena, mt_call_complete(&call, result, batch->nrows),
						  call.n / MT_SPARSE_ROWS);
	return mt_call_finish(&call, result);
}

static const MtVector *
negate(const MtCall *call)
{
	const MtVector *arg = call->args[0];

	if (!are_decimals(call))
		return NULL;
	return as_decimals(mt_words_affine(call->arena, arg, -1, 0), arg->scale,
					   arg->display_scales);
}

static const MtVector *
absolute(const MtCall *call)
{
	const MtVector *arg = call->args[0];

	if (!are_decimals(call))
		return NULL;
	return as_decimals(mt_words_absolute(call->arena, arg), arg->scale,
					   arg->display_scales);
}

static const MtVector *
from_integer(const MtCall *call)
{
	return as_decimals(mt_vector_copy(call->arena, call->args[0]), 0, NULL);
}

static const MtVector *
to_integer(const MtCall *call)
{
	return mt_words_as_integers(call, rounded(call->arena, call->args[0], 0, NEAREST));
}

static const MtVector *
to_float(const MtCall *call)
{
	const MtVector *arg = call->args[0];
	const MtVector *exact =
		are_decimals(call)
			? mt_words_within(call->arena, arg, -EXACT_IN_DOUBLE, EXACT_IN_DOUBLE)
			: NULL;

	/* One division of two exact doubles rounds as reading the digits does. */
	if (exact != NULL)
		return mt_words_to_floats(call->arena, exact,
								  (double) mt_powers_of_ten[arg->scale]);

	double *out = mt_arena_array0(call->arena, double, call->n);

	MT_FOR_VALUES(call)
	{
		MtWide number = {arg->ints[i], arg->scale};

		if ((arg->rep == MT_REP_POINTER && !mt_wide_of_entry(arg, i, &number)) ||
			!mt_wide_to_float(number, &out[i]))
			mt_decline(call, i);
	}
	return mt_call_result(call, out);
}

/* Rounding twice is rounding once, unless the double lies halfway between two reals. */
static const MtVector *
to_real(const MtCall *call)
{
	const uint64 half = UINT64CONST(1) << (DBL_MANT_DIG - FLT_MANT_DIG - 1);
	const MtVector *doubles = to_float(call);
	double *out = mt_arena_array0(call->arena, double, call->n);

	MT_FOR_VALUES(call)
	{
		out[i] = (float) doubles->floats[i];
		if (doubles->datums[i] % (2 * half) == half)
			mt_decline(call, i);
	}
	return mt_call_result(call, out);
}

static const MtVector *
from_float(const MtCall *call)
{
	MtWide *out = mt_arena_array(call->arena, MtWide, call->n);

	MT_FOR_VALUES(call)
	{
		if (!mt_wide_of_float(call->args[0]->floats[i], &out[i]))
			mt_decline(call, i);
	}
	return mt_wide_vector(call->arena, out, call->nulls, call->n);
}

static const MtVector *
sign(const MtCall *call)
{
	const int64 *words = call->args[0]->ints;
	int64 *out = mt_arena_array(call->arena, int64, call->n);

	if (!are_decimals(call))
		return NULL;
	for (int i = 0; i < call->n; i++)
		out[i] = (words[i] > 0) - (words[i] < 0);
	return as_decimals(mt_words_make(call->arena, out, call->nulls, call->n, -1, 1), 0,
					   NULL);
}

static const MtVector *
whole_quotient(const MtCall *call)
{
	return as_decimals(rounded_quotient(call, 0, TOWARD_ZERO), 0, NULL);
}

/* With rising bounds.  Below 10^15, rounding cannot carry a quotient to the next
 * bucket. */
static const MtVector *
bucket(const MtCall *call)
{
	MtArena *arena = call->arena;
	const MtVector *args[3];
	int64 limit = mt_powers_of_ten[QUOTIENT_DIGITS - 1];
	int64 count = call->args[3]->ints[0];
	int scale = 0;

	for (int a = 0; a < 3; a++)
		scale = Max(scale, call->args[a]->scale);
	for (int a = 0; a < 3; a++)
		if (call->args[a]->rep != MT_REP_DECIMAL ||
			(args[a] = scaled_up(arena, call->args[a], scale)) == NULL)
			return NULL;

	int64 low = args[1]->ints[0];
	int128 width = (int128) args[2]->ints[0] - low;

	if (width <= 0 || count <= 0 || count == PG_INT32_MAX || width * count >= limit)
		return NULL;

	int64 *out = mt_arena_array(arena, int64, call->n);

	for (int i = 0; i < call->n; i++)
	{
		int64 value = args[0]->ints[i];

		out[i] = value < low
					 ? 0
					 : (Min(value, args[2]->ints[0]) - low) * count + (int64) width;
	}
	return mt_words_quotient(
		arena,
		mt_words_make(arena, out, call->nulls, call->n, 0, (int64) width * (count + 1)),
		(int64) width);
}

const MtKernel mt_numeric_kernels[] = {
	{F_NUMERIC_ADD, arithmetic, .variant = MT_ADD, .unpacked = true},
	{F_NUMERIC_SUB, arithmetic, .variant = MT_SUBTRACT, .unpacked = true},
	{F_NUMERIC_MUL, arithmetic, .variant = MT_MULTIPLY, .unpacked = true},
	{F_NUMERIC_MOD, arithmetic, .variant = MT_MODULO, .unpacked = true},
	{F_MOD_NUMERIC_NUMERIC, arithmetic, .variant = MT_MODULO, .unpacked = true},
	{F_NUMERIC_DIV, divide, .variant = MT_DIVIDE, .costly = true, .unpacked = true},
	{F_NUMERIC_UMINUS, negate, .infallible = true},
	{F_NUMERIC_ABS, absolute, .infallible = true},
	{F_ABS_NUMERIC, absolute, .infallible = true},
	{F_ROUND_NUMERIC_INT4, round_to_scale, .variant = NEAREST, .fixed = MT_ARG(1),
	 .shortcut = round_at_once, .unpacked = true},
	{F_TRUNC_NUMERIC_INT4, round_to_scale, .variant = TOWARD_ZERO, .fixed = MT_ARG(1),
	 .shortcut = round_at_once, .unpacked = true},
	{F_FLOOR_NUMERIC, round_to_scale, .variant = DOWN, .shortcut = round_at_once,
	 .unpacked = true},
	{F_CEIL_NUMERIC, round_to_scale, .variant = UP, .shortcut = round_at_once,
	 .unpacked = true},
	{F_CEILING_NUMERIC, round_to_scale, .variant = UP, .shortcut = round_at_once,
	 .unpacked = true},
	{F_NUMERIC_NUMERIC_INT4, apply_typmod, .fixed = MT_ARG(1),
	 .shortcut = round_at_once, .unpacked = true},
	{F_NUMERIC_INT2, from_integer, .infallible = true},
	{F_NUMERIC_INT4, from_integer, .infallible = true},
	{F_NUMERIC_INT8, from_integer, .infallible = true},
	{F_INT2_NUMERIC, to_integer, .shortcut = round_at_once, .unpacked = true},
	{F_INT4_NUMERIC, to_integer, .shortcut = round_at_once, .unpacked = true},
	{F_INT8_NUMERIC, to_integer, .shortcut = round_at_once, .unpacked = true},
	{F_FLOAT8_NUMERIC, to_float, .unpacked = true},
	{F_FLOAT4_NUMERIC, to_real, .unpacked = true},
	{F_NUMERIC_FLOAT8, from_float, .unpacked = true},
	{F_SIGN_NUMERIC, sign, .infallible = true},
	{F_DIV, whole_quotient},
	{F_WIDTH_BUCKET_NUMERIC_NUMERIC_NUMERIC_INT4, bucket, .fixed = ~MT_ARG(0)},
	{InvalidOid},
};
