/*
 * array.c
 *		Kernels that measure and search arrays, and take one element.
 *
 * An array may lie unaligned behind a short header, so it is read by its bytes.  One
 * with nulls or with several dimensions is left to PostgreSQL.
 */
#include "compat.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exec/expr/compare.h"
#include "exec/expr/text.h"

/* What follows the length word, in an array of one dimension. */
typedef struct Header
{
	int32 ndimensions;
	int32 nulls_offset;
	Oid element_type;
	int32 count;
	int32 first_subscript;
} Header;

/* The elements that are still to come. */
typedef struct Elements
{
	const char *next;
	int count;
	int first_subscript;
	int length; /* of their type */
} Elements;

MtElements
mt_array_elements(Datum datum)
{
	ArrayType *array = DatumGetArrayTypePCopy(datum);
	MtElements elements = {mt_type_of(ARR_ELEMTYPE(array))};

	deconstruct_array(array, ARR_ELEMTYPE(array), elements.type.length,
					  elements.type.by_value, elements.type.align, &elements.values,
					  &elements.nulls, &elements.count);
	return elements;
}

static inline bool
open_array(const MtCall *call, int arg, int i, Elements *elements)
{
	MtBytes bytes = mt_text_arg(call, arg, i);
	Header header = {0};

	if (bytes.length >= (int) sizeof(Header))
		memcpy(&header, bytes.data, sizeof(Header));
	*elements = (Elements){
		bytes.data + sizeof(Header), header.count, header.first_subscript,
		call->prepared != NULL ? ((const MtType *) call->prepared)->length : 0};
	if (header.ndimensions == (header.count > 0) && header.nulls_offset == 0)
		return true;
	mt_decline(call, i);
	return false;
}

/* The bytes of a value that is passed by value, or the contents of a string. */
static inline MtBytes
take_element(Elements *elements)
{
	MtBytes bytes = {elements->next, elements->length};
	varattrib_4b header = {0};

	elements->count--;
	if (bytes.length > 0)
	{
		elements->next += bytes.length;
		return bytes;
	}
	memcpy(&header, elements->next, VARHDRSZ);
	elements->next += INTALIGN(VARSIZE(&header));
	return (MtBytes){bytes.data + VARHDRSZ, (int) VARSIZE(&header) - VARHDRSZ};
}

static inline int64
as_word(MtBytes bytes)
{
	int32 four;
	int16 two;

	if (bytes.length == sizeof(int64))
		return (int64) mt_load64(bytes.data);
	if (bytes.length == sizeof(four))
		return *(int32 *) memcpy(&four, bytes.data, sizeof(four));
	return *(int16 *) memcpy(&two, bytes.data, sizeof(two));
}

/* The type of the elements, if they are strings or words that are equal by their bytes.
 */
static MtType *
plain_elements(Oid array_type, Oid collation)
{
	MtType *type = palloc(sizeof(MtType));

	if (!OidIsValid(get_element_type(array_type)))
		return NULL;
	*type = mt_type_of(get_element_type(array_type));
	if (type->oid == TEXTOID || type->oid == VARCHAROID)
		return mt_collation_is_deterministic(collation) ? type : NULL;
	return (type->int_order && type->length > 1) || type->oid == UUIDOID ? type : NULL;
}

static void *
prepare_last_array(const MtCall *call)
{
	return plain_elements(mt_arg_type(call, call->expr->nargs - 1),
						  call->expr->collation);
}

static void *
prepare_first_array(const MtCall *call)
{
	return plain_elements(mt_arg_type(call, 0), C_COLLATION_OID);
}

/* The variant says that an empty array has no length. */
static const MtVector *
count_elements(const MtCall *call)
{
	int64 *out = mt_arena_array0(call->arena, int64, call->n);
	bool *nulls = mt_arena_array0(call->arena, bool, call->n);
	MtVector *result = mt_call_result(call, out);
	Elements elements;

	if (call->variant && call->args[1]->ints[0] != 1)
		return NULL;
	MT_FOR_VALUES(call)
	{
		open_array(call, 0, i, &elements);
		out[i] = elements.count;
		nulls[i] = call->variant && elements.count == 0;
	}
	result->nulls = memchr(nulls, true, call->n) != NULL ? nulls : NULL;
	return mt_vector_bounded(call->arena, result);
}

static inline bool
holds(Elements elements, MtBytes wanted)
{
	bool found = false;

	while (elements.count > 0)
		found |= mt_bytes_equal(take_element(&elements), wanted);
	return found;
}

typedef enum Inclusion
{
	OVERLAPS,
	CONTAINS,
	IS_CONTAINED
} Inclusion;

static const uint64 *
relate(const MtCall *call)
{
	bool *out = mt_arena_array0(call->arena, bool, call->n);
	int outer_arg = call->variant == IS_CONTAINED;
	Elements outer;
	Elements inner;

	MT_FOR_VALUES(call)
	{
		bool wants_all = call->variant != OVERLAPS;

		if (!open_array(call, outer_arg, i, &outer) ||
			!open_array(call, 1 - outer_arg, i, &inner))
			continue;
		for (out[i] = wants_all; out[i] == wants_all && inner.count > 0;)
		{
			out[i] = holds(outer, take_element(&inner));
			CHECK_FOR_INTERRUPTS();
		}
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

static const uint64 *
test_membership(const MtCall *call)
{
	const MtType *type = call->prepared;
	bool *out = mt_arena_array0(call->arena, bool, call->n);
	bool negated = !castNode(ScalarArrayOpExpr, call->expr->source)->useOr;
	Elements elements;

	MT_FOR_VALUES(call)
	{
		int64 wanted = mt_word_arg(call, 0, i);

		if (!open_array(call, 1, i, &elements))
			continue;
		if (!type->by_value)
			out[i] = holds(elements,
						   mt_compared_bytes(
							   type->oid == UUIDOID ? MT_AS_UUID : MT_AS_TEXT, wanted));
		while (type->by_value && elements.count > 0)
			out[i] |= as_word(take_element(&elements)) == wanted;
		out[i] ^= negated;
	}

	/* Against an empty array, even a null has an answer. */
	for (int i = 0; call->nulls != NULL && i < call->n; i++)
		if (call->nulls[i] &&
			!mt_vector_entry_is_null(call->args[1], mt_arg_index(call->args[1], i)))
			mt_decline(call, i);
	return mt_bits_from_bools(call->arena, out, call->n);
}

bool
mt_build_in_array(MtExpr *expr)
{
	static const MtKernel kernel = {.test = test_membership,
									.prepare = prepare_last_array,
									.infallible = true,
									.lenient = true};
	const ScalarArrayOpExpr *list = castNode(ScalarArrayOpExpr, expr->source);
	MtComparand comparand = mt_comparand_of(list->opfuncid, list->inputcollid,
											list->useOr ? MT_EQUAL : MT_UNEQUAL);

	if (comparand != MT_AS_WORD && comparand != MT_AS_TEXT && comparand != MT_AS_UUID)
		return false;
	expr->collation = list->inputcollid;
	mt_build_fused(expr, list->args, &kernel);
	return true;
}

static const MtVector *
element(const MtCall *call)
{
	const MtType *type = call->prepared;
	MtBytes *found = mt_arena_array0(call->arena, MtBytes, call->n);
	Elements elements;

	if (type->oid == UUIDOID)
		return NULL;
	MT_FOR_VALUES(call)
	{
		if (!open_array(call, 0, i, &elements))
			continue;

		int64 place = mt_word_arg(call, 1, i) - elements.first_subscript;

		if (place < elements.count)
			for (; place >= 0; place--)
				found[i] = take_element(&elements);
	}
	if (!type->by_value)
		return mt_texts_make(call, found);

	Datum *out = mt_arena_array(call->arena, Datum, call->n);
	bool *nulls = mt_arena_array(call->arena, bool, call->n);

	for (int i = 0; i < call->n; i++)
	{
		nulls[i] = found[i].data == NULL;
		out[i] = nulls[i] ? 0 : as_word(found[i]);
	}
	return mt_vector_from_datums(call->arena, type, out, nulls, call->n);
}

bool
mt_build_subscript(MtExpr *expr)
{
	static const MtKernel kernel = {
		.compute = element, .prepare = prepare_first_array, .infallible = true};
	const SubscriptingRef *source = castNode(SubscriptingRef, expr->source);
	List *args;

	if (source->refassgnexpr != NULL || source->reflowerindexpr != NIL ||
		list_length(source->refupperindexpr) != 1 ||
		!type_is_array(source->refcontainertype))
		return false;

	/* PostgreSQL does not evaluate the subscript of a null array. */
	Expr *subscript = linitial(source->refupperindexpr);
	Oid function = mt_called_function(source->refexpr, &args);

	if (!IsA(subscript, Const) && !IsA(subscript, Var))
		return false;
	expr->collation = exprInputCollation((Node *) source->refexpr);
	if (function == F_STRING_TO_ARRAY_TEXT_TEXT && IsA(lsecond(args), Const) &&
		!lsecond_node(Const, args)->constisnull)
		mt_build_fused(expr, lappend(list_copy(args), subscript),
					   &mt_split_element_kernel);
	else if (function == F_REGEXP_MATCH_TEXT_TEXT && IsA(subscript, Const) &&
			 !((Const *) subscript)->constisnull)
		mt_build_fused(expr, lappend(list_copy(args), subscript),
					   &mt_match_element_kernel);
	else
		mt_build_fused(expr, list_make2(source->refexpr, subscript), &kernel);
	return true;
}

#define RELATION(function, relation)                                                   \
	{                                                                                  \
		function, .test = relate, .variant = (relation),                               \
				  .prepare = prepare_last_array, .infallible = true                    \
	}

const MtKernel mt_array_kernels[] = {
	{F_CARDINALITY, count_elements, .infallible = true},
	{F_ARRAY_LENGTH, count_elements, .variant = true, .fixed = MT_ARG(1),
	 .infallible = true},
	RELATION(F_ARRAYOVERLAP, OVERLAPS),
	RELATION(F_ARRAYCONTAINS, CONTAINS),
	RELATION(F_ARRAYCONTAINED, IS_CONTAINED),
	{InvalidOid},
};
