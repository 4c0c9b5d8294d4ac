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
	SQUARE_ROOT,
	LOGARITHM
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
	}
}

static const MtVector *
unary(const MtCall *call)
{
	const MtVector *arg = call->args[0];
	double *out = mt_arena_array(call->arena, double, call->n);

	map_floats(out, call->variant, arg->floats, call->n);
	if (call->variant >= SQUARE_ROOT)
		return checked(call, out, false, arg, arg);
	return mt_vector_make(call->arena, MT_REP_FLOAT, out, call->nulls, call->n);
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

#define ARITHMETIC(types)                                                              \
	{F_##types##PL, arithmetic, .variant = MT_ADD},                                    \
		{F_##types##MI, arithmetic, .variant = MT_SUBTRACT},                           \
		{F_##types##MUL, arithmetic, .variant = MT_MULTIPLY},                          \
	{                                                                                  \
		F_##types##DIV, arithmetic, .variant = MT_DIVIDE                               \
	}

#define UNARY(function, op)                                                            \
	{                                                                                  \
		function, unary, .variant = (op), .infallible = true                           \
	}

#define ONE_TYPE(type)                                                                 \
	ARITHMETIC(type), UNARY(F_##type##UM, NEGATE), UNARY(F_##type##ABS, ABSOLUTE),     \
		UNARY(F_ABS_##type, ABSOLUTE),                                                 \
		{F_##type##_INT2, from_integer, .infallible = true},                           \
		{F_##type##_INT4, from_integer, .infallible = true},                           \
		{F_INT2_##type, to_integer}, {F_INT4_##type, to_integer},                      \
	{                                                                                  \
		F_INT8_##type, to_integer                                                      \
	}

const MtKernel mt_float_kernels[] = {
	ONE_TYPE(FLOAT4),
	ONE_TYPE(FLOAT8),
	ARITHMETIC(FLOAT48),
	ARITHMETIC(FLOAT84),
	UNARY(F_ROUND_FLOAT8, ROUND),
	UNARY(F_TRUNC_FLOAT8, TRUNCATE),
	UNARY(F_FLOOR_FLOAT8, FLOOR),
	UNARY(F_CEIL_FLOAT8, CEILING),
	UNARY(F_CEILING_FLOAT8, CEILING),
	{F_SQRT_FLOAT8, unary, .variant = SQUARE_ROOT},
	{F_LN_FLOAT8, unary, .variant = LOGARITHM},
	{F_FLOAT8_INT8, from_integer, .infallible = true},
	{F_FLOAT8_FLOAT4, widen, .infallible = true},
	{F_FLOAT4_FLOAT8, narrow},
	{InvalidOid},
};
