/*
 * cast.c
 *		Kernels for casts that go through text.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#include "exec/expr/cast.h"
#include "exec/expr/words.h"
#include "schema/builtins.h"

#define UUID_TEXT_SIZE 36

int
mt_print_decimal(char *out, int64 value, int scale, int shown)
{
	if (shown == 0 && scale == 0)
		return pg_lltoa(value, out);

	uint64 magnitude = value < 0 ? -(uint64) value : (uint64) value;
	uint64 fraction = magnitude % mt_powers_of_ten[scale];
	char *next = out;

	*next = '-';
	next += value < 0;
	next += pg_ulltoa_n(magnitude / mt_powers_of_ten[scale], next);
	*next = '.';
	for (int place = scale; place > 0; place--, fraction /= 10)
		next[place] = (char) ('0' + fraction % 10);
	if (shown > scale)
		memset(next + 1 + scale, '0', shown - scale);
	return (int) (next - out) + (shown > 0) + shown;
}

static const MtVector *
print_numbers(const MtCall *call)
{
	const MtVector *numbers = call->args[0];

	if (numbers->rep == MT_REP_POINTER)
		return NULL;

	MtBytes *out = mt_arena_array0(call->arena, MtBytes, call->n);
	char *next = mt_arena_alloc(call->arena, (Size) call->n * MT_DECIMAL_TEXT_SIZE);

	MT_FOR_VALUES(call)
	{
		out[i] =
			(MtBytes){next, mt_print_decimal(next, numbers->ints[i], numbers->scale,
											 mt_display_scale(numbers, i))};
		next += out[i].length;
	}
	return mt_texts_make(call, out);
}

static const MtVector *
print_uuids(const MtCall *call)
{
	Datum *out = mt_arena_array(call->arena, Datum, call->n);
	char *next = mt_arena_alloc(call->arena, call->n * mt_text_room(UUID_TEXT_SIZE));

	MT_FOR_VALUES(call)
	{
		const uint8 *bytes = DatumGetUUIDP(call->args[0]->datums[i])->data;
		char *at = mt_text_start(&next, UUID_TEXT_SIZE, &out[i]);

		for (int b = 0; b < UUID_LEN; b++)
		{
			if (b == 4 || b == 6 || b == 8 || b == 10)
				*at++ = '-';
			*at++ = "0123456789abcdef"[bytes[b] >> 4];
			*at++ = "0123456789abcdef"[bytes[b] & 0xF];
		}
	}
	return mt_call_result(call, out);
}

static const MtVector *
keep_texts(const MtCall *call)
{
	return call->args[0];
}

bool
mt_is_parsed_type(Oid type)
{
	return mt_is_exact_number(type) || type == FLOAT8OID || type == BOOLOID;
}

MtParsed
mt_parsed_begin(const MtCall *call)
{
	return (MtParsed){call, mt_arena_array0(call->arena, int64, call->n),
					  mt_arena_array0(call->arena, uint8, call->n),
					  memset(mt_arena_alloc(call->arena, call->n), true, call->n)};
}

void
mt_parsed_set_number(const MtParsed *parsed, int i, int64 value, int scale)
{
	const MtType *type = &parsed->call->expr->type;
	bool fits = true;

	parsed->words[i] = value;
	parsed->scales[i] = (uint8) scale;
	if (type->rep == MT_REP_FLOAT)
		fits = mt_wide_to_float((MtWide){value, scale}, (double *) &parsed->words[i]);
	else if (type->rep == MT_REP_INT)
		fits = scale == 0 && type->oid != BOOLOID;
	parsed->nulls[i] = !fits;
	if (!fits)
		mt_decline(parsed->call, i);
}

/* Only plain digits, with a minus or not, and a point between them or not. */
static inline bool
parse_number(MtBytes text, int64 *value, int *scale)
{
	bool negative = text.length > 0 && text.data[0] == '-';
	int point = 0;

	if (text.length == negative || text.length > MT_DECIMAL_MAX_SCALE + negative)
		return false;
	*value = 0;
	for (int i = negative; i < text.length; i++)
	{
		if ((uint8) (text.data[i] - '0') < 10)
			*value = *value * 10 + (text.data[i] - '0');
		else if (text.data[i] == '.' && point == 0 && i > negative &&
				 i + 1 < text.length)
			point = i;
		else
			return false;
	}
	*value = negative ? -*value : *value;
	*scale = point == 0 ? 0 : text.length - point - 1;

	/* A float keeps the sign of a zero. */
	return !negative || *value != 0;
}

void
mt_parsed_set_text(const MtParsed *parsed, int i, MtBytes text)
{
	int64 value;
	int scale;

	if (parsed->call->expr->type.oid == BOOLOID)
	{
		parsed->words[i] = mt_bytes_equal(text, (MtBytes){"true", 4});
		parsed->nulls[i] = false;
		if (!parsed->words[i] && !mt_bytes_equal(text, (MtBytes){"false", 5}))
			mt_decline(parsed->call, i);
	}
	else if (parse_number(text, &value, &scale))
		mt_parsed_set_number(parsed, i, value, scale);
	else
		mt_decline(parsed->call, i);
}

const MtVector *
mt_parsed_finish(const MtParsed *parsed)
{
	const MtCall *call = parsed->call;
	MtVector *result = mt_call_result(call, parsed->words);

	result->nulls = memchr(parsed->nulls, true, call->n) != NULL ? parsed->nulls : NULL;
	if (result->rep == MT_REP_INT)
		return mt_words_as_integers(call, result);
	if (result->rep == MT_REP_FLOAT)
		return result;
	result->display_scales = parsed->scales;
	result->scale = mt_longest_display(result);
	result->display_scales = NULL;
	for (int i = 0; i < call->n; i++)
	{
		if (parsed->nulls[i] || parsed->scales[i] == result->scale)
			continue;
		result->display_scales = parsed->scales;
		if (__builtin_mul_overflow(parsed->words[i],
								   mt_powers_of_ten[result->scale - parsed->scales[i]],
								   &parsed->words[i]))
			return NULL;
	}
	return result;
}

static const MtVector *
parse_texts(const MtCall *call)
{
	MtParsed parsed = mt_parsed_begin(call);

	MT_FOR_VALUES(call)
	{
		mt_parsed_set_text(&parsed, i, mt_text_arg(call, 0, i));
	}
	return mt_parsed_finish(&parsed);
}

static bool
is_text_type(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static const MtKernel *
choose_kernel(Oid from, Oid to)
{
	static const MtKernel numbers = {.compute = print_numbers, .infallible = true};
	static const MtKernel uuids = {.compute = print_uuids, .infallible = true};
	static const MtKernel texts = {.compute = keep_texts, .infallible = true};
	static const MtKernel parser = {.compute = parse_texts};

	if (!is_text_type(to))
		return is_text_type(from) && mt_is_parsed_type(to) ? &parser : NULL;
	if (is_text_type(from) || from == BPCHAROID)
		return &texts;
	return mt_is_exact_number(from) ? &numbers : from == UUIDOID ? &uuids : NULL;
}

bool
mt_build_text_cast(MtExpr *expr)
{
	Expr *arg = castNode(CoerceViaIO, expr->source)->arg;
	const MtKernel *kernel =
		choose_kernel(exprType((Node *) arg), exprType((Node *) expr->source));

	if (kernel != NULL)
		mt_build_fused(expr, list_make1(arg), kernel);
	return kernel != NULL;
}
