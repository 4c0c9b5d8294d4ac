/*
 * integer.c
 *		Kernels for smallint, integer and bigint.
 */
#include "compat.h"

#include "utils/fmgroids.h"

#include "column/simd.h"
#include "exec/expr/words.h"

typedef enum Bitwise
{
	BIT_AND,
	BIT_OR,
	BIT_XOR
} Bitwise;

static const MtVector *
arithmetic(const MtCall *call)
{
	int64 max = mt_integer_max(&call->expr->type);

	return mt_words_combine(call, call->variant, call->args[0], call->args[1], -max - 1,
							max);
}

static const MtVector *
widen(const MtCall *call)
{
	return call->args[0];
}

static const MtVector *
narrow(const MtCall *call)
{
	return mt_words_as_integers(call, call->args[0]);
}

static const MtVector *
negate(const MtCall *call)
{
	return mt_words_as_integers(call,
								mt_words_affine(call->arena, call->args[0], -1, 0));
}

static const MtVector *
absolute(const MtCall *call)
{
	return mt_words_as_integers(call, mt_words_absolute(call->arena, call->args[0]));
}

static MT_KERNEL void
combine_bits(int64 *restrict out, Bitwise op, const MtVector *a, const MtVector *b,
			 int n)
{
	if (op == BIT_AND)
		MT_FOR_PAIRS(int64, a, b, n, out[i] = x & y);
	else if (op == BIT_OR)
		MT_FOR_PAIRS(int64, a, b, n, out[i] = x | y);
	else
		MT_FOR_PAIRS(int64, a, b, n, out[i] = x ^ y);
}

static const MtVector *
bitwise(const MtCall *call)
{
	const MtVector *mask = call->args[1];
	int64 *out = mt_arena_array(call->arena, int64, call->n);

	combine_bits(out, call->variant, call->args[0], mask, call->n);
	if (call->variant == BIT_AND && mt_is_scalar(mask) && mask->ints[0] >= 0)
		return mt_words_make(call->arena, out, call->nulls, call->n, 0, mask->ints[0]);
	return mt_vector_make(call->arena, MT_REP_INT, out, call->nulls, call->n);
}

static const MtVector *
shift_right(const MtCall *call)
{
	int64 distance = call->args[1]->ints[0];

	if (distance < 0 || distance >= call->expr->type.length * BITS_PER_BYTE - 1)
		return NULL;
	return mt_words_quotient(call->arena, call->args[0], INT64CONST(1) << distance);
}

#define ONE_TYPE(type)                                                                 \
	MT_ARITHMETIC(type, arithmetic),                                                   \
		{F_##type##MOD, arithmetic, .variant = MT_MODULO},                             \
		{F_MOD_##type##_##type, arithmetic, .variant = MT_MODULO},                     \
		{F_##type##UM, negate}, {F_##type##ABS, absolute}, {F_ABS_##type, absolute},   \
		{F_##type##AND, bitwise, .variant = BIT_AND, .infallible = true},              \
		{F_##type##OR, bitwise, .variant = BIT_OR, .infallible = true},                \
		{F_##type##XOR, bitwise, .variant = BIT_XOR, .infallible = true},              \
	{                                                                                  \
		F_##type##SHR, shift_right, .fixed = MT_ARG(1), .infallible = true             \
	}

const MtKernel mt_integer_kernels[] = {
	ONE_TYPE(INT2),
	ONE_TYPE(INT4),
	ONE_TYPE(INT8),
	MT_ARITHMETIC(INT24, arithmetic),
	MT_ARITHMETIC(INT28, arithmetic),
	MT_ARITHMETIC(INT42, arithmetic),
	MT_ARITHMETIC(INT48, arithmetic),
	MT_ARITHMETIC(INT82, arithmetic),
	MT_ARITHMETIC(INT84, arithmetic),
	{F_CASH_PL, arithmetic, .variant = MT_ADD},
	{F_CASH_MI, arithmetic, .variant = MT_SUBTRACT},
	{F_INT4_BOOL, widen, .infallible = true},
	{F_INT4_INT2, widen, .infallible = true},
	{F_INT8_INT2, widen, .infallible = true},
	{F_INT8_INT4, widen, .infallible = true},
	{F_INT2_INT4, narrow},
	{F_INT2_INT8, narrow},
	{F_INT4_INT8, narrow},
	{InvalidOid},
};
