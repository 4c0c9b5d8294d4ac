/*
 * float.c
 *		Kernels for real and double precision.
 *
 * A real is computed as a double and then rounded.  For the four operators that
 * gives the same bits as computing in single precision.
 */
#include "compat.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "utils/float.h"
#include "utils/fmgroids.h"

#include "column/simd.h"
#include "exec/expr/words.h"

typedef enum Unary
{
	NEGATE,
	ABSOLUTE,
	ROUND,
	TRUNCATE,
	FLOOR,
	CEILING,
	SIGN,

	/* These are checked. */
	SQUARE_ROOT,
	LOGARITHM,
	DECIMAL_LOGARITHM,
	EXPONENTIAL,
	SINE,
	COSINE,
	ARCSINE,
	ARCCOSINE,
	RADIANS
} Unary;

static MT_KERNEL void
round_to_real(double *values, int n)
{
	for (int i = 0; i < n; i++)
		values[i] = (float) values[i];
}

static MT_KERNEL void
combine_floats(double *restrict out, MtOperator op, const MtVector *a,
			   const MtVector *b, int n)
{
	if (op == MT_ADD)
		MT_FOR_PAIRS(double, a, b, n, out[i] = x + y);
	else if (op == MT_SUBTRACT)
		MT_FOR_PAIRS(double, a, b, n, out[i] = x - y);
	else if (op == MT_MULTIPLY)
		MT_FOR_PAIRS(double, a, b, n, out[i] = x * y);
	else
		MT_FOR_PAIRS(double, a, b, n, out[i] = x / y);
}

/* Is a result infinite or NaN, or zero though no factor is?  Those may be errors. */
static MT_KERNEL bool
has_suspects(const double *restrict out, bool scales, const MtVector *a,
			 const MtVector *b, const uint8 *restrict nulls, int n)
{
	int64 found = 0;

#define SUSPECT                                                                        \
	((int64) !(fabs(out[i]) <= DBL_MAX) | (mask & (out[i] == 0) & (x != 0) & (y != 0)))
	int64 mask = scales;

	MT_FOR_PAIRS(double, a, b, n, found |= SUSPECT);
	if (found && nulls != NULL)
	{
		found = 0;
		MT_FOR_PAIRS(double, a, b, n, found |= SUSPECT & !nulls[i]);
	}
	return found;
}

static const MtVector *
checked(const MtCall *call, double *out, bool scales, const MtVector *a,
		const MtVector *b)
{
	if (call->expr->type.oid == FLOAT4OID)
		round_to_real(out, call->n);
	if (has_suspects(out, scales, a, b, (const uint8 *) call->nulls, call->n))
		return NULL;
	return mt_vector_make(call->arena, MT_REP_FLOAT, out, call->nulls, call->n);
}

static const MtVector *
arithmetic(const MtCall *call)
{
	double *out = mt_arena_array(call->arena, double, call->n);

	combine_floats(out, call->variant, call->args[0], call->args[1], call->n);
	return checked(call, out, call->variant >= MT_MULTIPLY, call->args[0],
				   call->args[1]);
}

static inline double
sign_of(double value)
{
	return (value > 0) - (value < 0);
}

static MT_KERNEL void
map_floats(double *restrict out, Unary op, const double *restrict in, int n)
{
#define MAP(name, function)                                                            \
	case name:                                                                         \
		for (int i = 0; i < n; i++)                                                    \
			out[i] = function(in[i]);                                                  \
		break
	switch (op)
	{
		MAP(NEGATE, -);
		MAP(ABSOLUTE, fabs);
		MAP(ROUND, rint);
		MAP(TRUNCATE, trunc);
		MAP(FLOOR, floor);
		MAP(CEILING, ceil);
		MAP(SQUARE_ROOT, sqrt);
		MAP(LOGARITHM, log);
		MAP(SIGN, sign_of);
		MAP(DECIMAL_LOGARITHM, log10);
		MAP(EXPONENTIAL, exp);
		MAP(SINE, sin);
		MAP(COSINE, cos);
		MAP(ARCSINE, asin);
		MAP(ARCCOSINE, acos);
		MAP(RADIANS, RADIANS_PER_DEGREE *);
	}
}

/* A result that is not finite, or is tiny though the argument is not zero, may be an
 * error. */
static const MtVector *
normal_results(const MtCall *call, const double *out)
{
	for (int i = 0; i < call->n; i++)
		if (unlikely(!isnormal(out[i])) && !mt_call_is_null(call, i) &&
			(out[i] != 0 || mt_float_arg(call, 0, i) != 0))
			mt_decline(call, i);
	return mt_call_result(call, out);
}

static const MtVector *
unary(const MtCall *call)
{
	const MtVector *arg = call->args[0];
	double *out = mt_arena_array(call->arena, double, call->n);

	map_floats(out, call->variant, arg->floats, call->n);
	return call->variant >= SQUARE_ROOT ? normal_results(call, out)
										: mt_call_result(call, out);
}

static const MtVector *
power(const MtCall *call)
{
	double *out = mt_arena_array(call->arena, double, call->n);

	/* pow() is all but always the nearest double; the square of a short value is exact.
	 */
	MT_FOR_PAIRS(double, call->args[0], call->args[1], call->n,
				 out[i] = y == 2 && (float) x == x ? x * x : pow(x, y));
	return normal_results(call, out);
}

/* With rising bounds.  Versions round differently, which shows only at an edge. */
static const MtVector *
bucket(const MtCall *call)
{
	double low = call->args[1]->floats[0];
	double high = call->args[2]->floats[0];
	int64 count = call->args[3]->ints[0];
	double factor = (double) count / (high - low);

	if (!(low < high && low > -1e100 && high < 1e100 && factor < 1e100) || count <= 0 ||
		count > PG_INT16_MAX)
		return NULL;

	int64 *out = mt_arena_array0(call->arena, int64, call->n);

	MT_FOR_VALUES(call)
	{
		double value = call->args[0]->floats[i];
		double place = (value - low) * factor;

		if (value < low || value >= high)
			out[i] = value < low ? 0 : count + 1;
		else if (!isnan(value) && fabs(place - (double) (int64) place - 0.5) < 0.499999)
			out[i] = (int64) place + 1;
		else
			mt_decline(call, i);
	}
	return mt_words_make(call->arena, out, call->nulls, call->n, 0, count + 1);
}

static const MtVector *
widen(const MtCall *call)
{
	return call->args[0];
}

static const MtVector *
narrow(const MtCall *call)
{
	const MtVector *arg = call->args[0];
	double *out = mt_arena_array(call->arena, double, call->n);

	return checked(call, memcpy(out, arg->floats, sizeof(double) * call->n), true, arg,
				   arg);
}

static const MtVector *
from_integer(const MtCall *call)
{
	MtVector *result = mt_words_to_floats(call->arena, call->args[0], 1);

	if (call->expr->type.oid == FLOAT4OID)
		round_to_real(unconstify(double *, result->floats), call->n);
	return result;
}

static const MtVector *
to_integer(const MtCall *call)
{
	double *rounded = mt_arena_array(call->arena, double, call->n);
	int64 *out = mt_arena_array0(call->arena, int64, call->n);

	map_floats(rounded, ROUND, call->args[0]->floats, call->n);
	for (int i = 0; i < call->n; i++)
	{
		if (fabs(rounded[i]) < 0x1p63)
			out[i] = (int64) rounded[i];
		else if (!mt_call_is_null(call, i))
			return NULL;
	}
	return mt_words_as_integers(
		call, mt_vector_make(call->arena, MT_REP_INT, out, call->nulls, call->n));
}

#define UNARY(function, op)                                                            \
	{                                                                                  \
		function, unary, .variant = (op), .infallible = true                           \
	}

#define ONE_TYPE(type)                                                                 \
	MT_ARITHMETIC(type, arithmetic), UNARY(F_##type##UM, NEGATE),                      \
		UNARY(F_##type##ABS, ABSOLUTE), UNARY(F_ABS_##type, ABSOLUTE),                 \
		{F_##type##_INT2, from_integer, .infallible = true},                           \
		{F_##type##_INT4, from_integer, .infallible = true},                           \
		{F_INT2_##type, to_integer}, {F_INT4_##type, to_integer},                      \
	{                                                                                  \
		F_INT8_##type, to_integer                                                      \
	}

const MtKernel mt_float_kernels[] = {
	ONE_TYPE(FLOAT4),
	ONE_TYPE(FLOAT8),
	MT_ARITHMETIC(FLOAT48, arithmetic),
	MT_ARITHMETIC(FLOAT84, arithmetic),
	UNARY(F_ROUND_FLOAT8, ROUND),
	UNARY(F_TRUNC_FLOAT8, TRUNCATE),
	UNARY(F_FLOOR_FLOAT8, FLOOR),
	UNARY(F_CEIL_FLOAT8, CEILING),
	UNARY(F_CEILING_FLOAT8, CEILING),
	{F_SQRT_FLOAT8, unary, .variant = SQUARE_ROOT},
	{F_LN_FLOAT8, unary, .variant = LOGARITHM},
	UNARY(F_SIGN_FLOAT8, SIGN),
	{F_LOG_FLOAT8, unary, .variant = DECIMAL_LOGARITHM},
	{F_LOG10_FLOAT8, unary, .variant = DECIMAL_LOGARITHM},
	{F_EXP_FLOAT8, unary, .variant = EXPONENTIAL},
	{F_SIN, unary, .variant = SINE},
	{F_COS, unary, .variant = COSINE},
	{F_ASIN, unary, .variant = ARCSINE},
	{F_ACOS, unary, .variant = ARCCOSINE},
	{F_RADIANS, unary, .variant = RADIANS},
	{F_DPOW, power},
	{F_POW_FLOAT8_FLOAT8, power},
	{F_POWER_FLOAT8_FLOAT8, power},
	{F_WIDTH_BUCKET_FLOAT8_FLOAT8_FLOAT8_INT4, bucket, .fixed = ~MT_ARG(0)},
	{F_FLOAT8_INT8, from_integer, .infallible = true},
	{F_FLOAT8_FLOAT4, widen, .infallible = true},
	{F_FLOAT4_FLOAT8, narrow},
	{InvalidOid},
};
