/*
 * jsonb.c
 *		Kernels that look up a key of a jsonb object.
 */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/jsonb.h"

#include "column/decimal.h"
#include "exec/expr/text.h"

/* PostgreSQL reads a container in place only if it is aligned. */
typedef union AlignedCopy
{
	JsonbContainer container;
	char bytes[VARATT_SHORT_MAX];
} AlignedCopy;

/* Out of line: knowing the size to be small, the compiler would copy it slowly. */
static pg_noinline JsonbContainer *
aligned(MtBytes bytes, JsonbContainer *copy)
{
	return memcpy(copy, bytes.data, bytes.length);
}

static inline JsonbContainer *
container_of(Datum document, AlignedCopy *copy)
{
	MtBytes bytes = mt_varlena_bytes(document);

	if (!VARATT_IS_SHORT(DatumGetPointer(document)))
		return (JsonbContainer *) unconstify(char *, bytes.data);
	return aligned(bytes, &copy->container);
}

static inline Datum
document_arg(const MtCall *call, int i)
{
	return call->args[0]->datums[mt_arg_index(call->args[0], i)];
}

static inline bool
find_field(JsonbContainer *container, MtBytes key, JsonbValue *value)
{
	return JsonContainerIsObject(container) &&
		   getKeyJsonValueFromContainer(container, key.data, key.length, value) != NULL;
}

static const MtVector *
field_as_text(const MtCall *call)
{
	MtBytes *out = mt_arena_array0(call->arena, MtBytes, call->n);

	for (int i = 0; i < call->n; i++)
	{
		AlignedCopy copy;
		JsonbValue value;
		int64 number;
		int scale;
		bool isnull;

		if (mt_call_is_null(call, i))
			continue;

		Datum document = document_arg(call, i);
		JsonbContainer *container = container_of(document, &copy);

		if (!find_field(container, mt_text_arg(call, 1, i), &value) ||
			value.type == jbvNull)
			continue;
		if (value.type == jbvString)
			out[i] = (MtBytes){mt_varlena_bytes(document).data +
								   (value.val.string.val - (char *) container),
							   value.val.string.len};
		else if (value.type == jbvBool)
			out[i] = value.val.boolean ? (MtBytes){"true", 4} : (MtBytes){"false", 5};
		else if (value.type == jbvNumeric &&
				 mt_decimal_from_numeric(NumericGetDatum(value.val.numeric), &number,
										 &scale) &&
				 scale == 0)
		{
			char *digits = mt_arena_alloc(call->arena, MAXINT8LEN + 1);

			out[i] = (MtBytes){digits, pg_lltoa(number, digits)};
		}
		else
			out[i] = mt_varlena_bytes(mt_fallback_entry(call, i, &isnull));
	}
	return mt_texts_make(call, out);
}

static const MtVector *
field(const MtCall *call)
{
	Datum *out = mt_arena_array0(call->arena, Datum, call->n);
	bool *nulls = mt_arena_array(call->arena, bool, call->n);

	for (int i = 0; i < call->n; i++)
	{
		AlignedCopy copy;
		JsonbValue value;

		nulls[i] = mt_call_is_null(call, i) ||
				   !find_field(container_of(document_arg(call, i), &copy),
							   mt_text_arg(call, 1, i), &value);
		if (nulls[i])
			continue;
		if (value.type != jbvBinary)
		{
			out[i] = mt_fallback_entry(call, i, &nulls[i]);
			continue;
		}

		/* A nested object or array is stored as a document is. */
		char *nested = mt_arena_alloc(call->arena, VARHDRSZ + value.val.binary.len);

		SET_VARSIZE(nested, VARHDRSZ + value.val.binary.len);
		memcpy(VARDATA(nested), value.val.binary.data, value.val.binary.len);
		out[i] = PointerGetDatum(nested);
	}
	return mt_vector_from_datums(call->arena, &call->expr->type, out, nulls, call->n);
}

static const uint64 *
has_key(const MtCall *call)
{
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	for (int i = 0; i < call->n; i++)
	{
		AlignedCopy copy;
		JsonbValue value;
		bool isnull;

		if (mt_call_is_null(call, i))
			continue;

		JsonbContainer *container = container_of(document_arg(call, i), &copy);

		out[i] = JsonContainerIsObject(container)
					 ? find_field(container, mt_text_arg(call, 1, i), &value)
					 : DatumGetBool(mt_fallback_entry(call, i, &isnull));
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

/* The pairs of an object that has only scalars. */
static void *
prepare_pairs(const MtCall *call)
{
	Jsonb *object = DatumGetJsonbPCopy(call->args[1]->datums[0]);
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	List *pairs = NIL;
	JsonbValue key;

	if (JsonbIteratorNext(&iterator, &key, true) != WJB_BEGIN_OBJECT)
		return NULL;
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		JsonbPair *pair = palloc(sizeof(JsonbPair));

		pair->key = key;
		JsonbIteratorNext(&iterator, &pair->value, true);
		if (!IsAJsonbScalar(&pair->value))
			return NULL;
		pairs = lappend(pairs, pair);
	}
	return pairs;
}

static inline MtBytes
string_of(const JsonbValue *value)
{
	return (MtBytes){value->val.string.val, value->val.string.len};
}

static inline bool
has_pair(JsonbContainer *container, const JsonbPair *pair)
{
	const JsonbValue *wanted = &pair->value;
	JsonbValue value;

	if (!find_field(container, string_of(&pair->key), &value) ||
		value.type != wanted->type)
		return false;
	if (value.type == jbvString)
		return mt_bytes_equal(string_of(&value), string_of(wanted));
	if (value.type == jbvNumeric)
		return DatumGetBool(DirectFunctionCall2(numeric_eq,
												NumericGetDatum(value.val.numeric),
												NumericGetDatum(wanted->val.numeric)));
	return value.type == jbvNull || value.val.boolean == wanted->val.boolean;
}

static const uint64 *
contains(const MtCall *call)
{
	const List *pairs = call->prepared;
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	for (int i = 0; i < call->n; i++)
	{
		AlignedCopy copy;

		if (mt_call_is_null(call, i))
			continue;

		JsonbContainer *container = container_of(document_arg(call, i), &copy);

		out[i] = true;
		for (int p = 0; p < list_length(pairs) && out[i]; p++)
			out[i] = has_pair(container, list_nth(pairs, p));
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

const MtKernel mt_jsonb_kernels[] = {
	{F_JSONB_EXISTS, .test = has_key, .infallible = true},
	{F_JSONB_CONTAINS, .test = contains, .fixed = MT_ARG(1), .prepare = prepare_pairs,
	 .infallible = true},
	{F_JSONB_OBJECT_FIELD, field, .infallible = true},
	{F_JSONB_OBJECT_FIELD_TEXT, field_as_text, .infallible = true},
	{InvalidOid},
};
