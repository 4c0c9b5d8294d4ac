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

static inline MtBytes
document_arg(const MtCall *call, int i)
{
	return mt_text_arg(call, 0, i);
}

/* Word 0 of a container is its header.  After a short varlena header none is aligned.
 */
static inline uint32
word_of(MtBytes container, int index)
{
	uint32 word;

	memcpy(&word, container.data + index * sizeof(word), sizeof(word));
	return word;
}

static inline bool
is_object(MtBytes container)
{
	return (word_of(container, 0) & JB_FOBJECT) != 0;
}

/* The child lies between the offsets. */
static inline void
describe_child(MtArena *arena, JEntry entry, const char *children, uint32 start,
			   uint32 end, JsonbValue *value)
{
	char *padded = unconstify(char *, children) + INTALIGN(start);
	int size = (int) (end - INTALIGN(start));

	if (JBE_ISSTRING(entry))
	{
		value->type = jbvString;
		value->val.string.val = unconstify(char *, children) + start;
		value->val.string.len = (int) (end - start);
	}
	else if (JBE_ISNUMERIC(entry))
	{
		value->type = jbvNumeric;
		value->val.numeric = memcpy(mt_arena_alloc(arena, size), padded, size);
	}
	else if (JBE_ISCONTAINER(entry))
	{
		value->type = jbvBinary;
		value->val.binary.data = (void *) padded;
		value->val.binary.len = size;
	}
	else
	{
		value->type = JBE_ISNULL(entry) ? jbvNull : jbvBool;
		value->val.boolean = JBE_ISBOOL_TRUE(entry);
	}
}

/*
 * PostgreSQL's search needs an aligned copy, and adds up offsets at every probe.
 * One pass over the keys, which are ordered by length, is quicker.  value may be NULL.
 */
static pg_attribute_always_inline bool
find_field(MtArena *arena, MtBytes container, MtBytes key, JsonbValue *value)
{
	int count = is_object(container) ? (int) (word_of(container, 0) & JB_CMASK) : 0;
	const char *children = container.data + sizeof(JEntry) * (1 + 2 * count);
	uint32 end = 0;

	for (int k = 0; k < count; k++)
	{
		uint32 start = end;

		JBE_ADVANCE_OFFSET(end, word_of(container, 1 + k));
		if (end - start > (uint32) key.length)
			return false;
		if (!mt_bytes_equal(key, (MtBytes){children + start, (int) (end - start)}))
			continue;
		if (value == NULL)
			return true;
		for (int child = k + 1; child <= count + k; child++)
		{
			start = end;
			JBE_ADVANCE_OFFSET(end, word_of(container, 1 + child));
		}
		describe_child(arena, word_of(container, 1 + count + k), children, start, end,
					   value);
		return true;
	}
	return false;
}

static inline MtBytes
string_of(const JsonbValue *value)
{
	return (MtBytes){value->val.string.val, value->val.string.len};
}

static const MtVector *
field_as_text(const MtCall *call)
{
	MtBytes *out = mt_arena_array0(call->arena, MtBytes, call->n);

	for (int i = 0; i < call->n; i++)
	{
		JsonbValue value;
		int64 number;
		int scale;
		bool isnull;

		if (mt_call_is_null(call, i) ||
			!find_field(call->arena, document_arg(call, i), mt_text_arg(call, 1, i),
						&value) ||
			value.type == jbvNull)
			continue;
		if (value.type == jbvString)
			out[i] = string_of(&value);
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
		JsonbValue value;

		nulls[i] =
			mt_call_is_null(call, i) || !find_field(call->arena, document_arg(call, i),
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
		bool isnull;

		if (mt_call_is_null(call, i))
			continue;

		MtBytes document = document_arg(call, i);

		out[i] = is_object(document)
					 ? find_field(call->arena, document, mt_text_arg(call, 1, i), NULL)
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

static inline bool
has_pair(MtArena *arena, MtBytes container, const JsonbPair *pair)
{
	const JsonbValue *wanted = &pair->value;
	JsonbValue value;

	if (!find_field(arena, container, string_of(&pair->key), &value) ||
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
		if (mt_call_is_null(call, i))
			continue;
		out[i] = true;
		for (int p = 0; p < list_length(pairs) && out[i]; p++)
			out[i] = has_pair(call->arena, document_arg(call, i), list_nth(pairs, p));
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
