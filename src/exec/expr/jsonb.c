/*
 * jsonb.c
 *		Kernels that follow a path into a jsonb document, or search one.
 *
 * A document may lie unaligned behind a short header, where PostgreSQL would copy it,
 * so it is read by its bytes.  A whole chain such as (doc -> 'a' ->> 'b')::int is one
 * step, which copies nothing on the way.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "common/string.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "exec/expr/cast.h"

/* Among this many keys, looking at each is faster than halving. */
#define FEW_KEYS 16

#define MAX_STEPS 32

/* Which also limits how deeply it nests. */
#define MAX_PATTERN_SIZE 1024

/* A value within a document.  Its bytes are NULL if there is none. */
typedef struct JsonItem
{
	JEntry type;
	MtBytes bytes;
} JsonItem;

typedef struct Container
{
	uint32 header;
	int count;
	const char *entries;
	const char *contents;
} Container;

static inline uint32
word_at(const char *words, int index)
{
	uint32 word;

	memcpy(&word, words + sizeof(uint32) * index, sizeof(word));
	return word;
}

static inline JsonItem
document_arg(const MtCall *call, int arg, int i)
{
	return (JsonItem){JENTRY_ISCONTAINER, mt_text_arg(call, arg, i)};
}

/* Anything but a container gives an empty one, of no kind. */
static inline Container
open_item(JsonItem item)
{
	if (item.type != JENTRY_ISCONTAINER)
		return (Container){0};

	uint32 header = word_at(item.bytes.data, 0);
	int count = (int) (header & JB_CMASK);
	const char *entries = item.bytes.data + sizeof(uint32);

	return (Container){header, count, entries,
					   entries +
						   sizeof(JEntry) * count * (header & JB_FOBJECT ? 2 : 1)};
}

/* An entry holds its length or, now and then, where it ends. */
static inline uint32
end_of(JEntry entry, uint32 start)
{
	return JBE_OFFLENFLD(entry) + (JBE_HAS_OFF(entry) ? 0 : start);
}

static inline uint32
start_of(const Container *container, int index)
{
	uint32 start = 0;
	JEntry entry = 0;

	while (index > 0 && !JBE_HAS_OFF(entry))
	{
		entry = word_at(container->entries, --index);
		start += JBE_OFFLENFLD(entry);
	}
	return start;
}

/* Moves start on to the next item. */
static inline JsonItem
take_item(const Container *container, int index, uint32 *start)
{
	JEntry entry = word_at(container->entries, index);
	uint32 first =
		JBE_ISNUMERIC(entry) || JBE_ISCONTAINER(entry) ? INTALIGN(*start) : *start;

	*start = end_of(entry, *start);
	return (JsonItem){entry & JENTRY_TYPEMASK,
					  {container->contents + first, (int) (*start - first)}};
}

static inline JsonItem
item_at(const Container *container, int index)
{
	uint32 start = start_of(container, index);

	return take_item(container, index, &start);
}

/* Keys are in order of their length, and then of their bytes. */
static inline JsonItem
find_field(const Container *object, MtBytes key)
{
	int low = 0;
	int high = object->header & JB_FOBJECT ? object->count : 0;

	while (high - low > FEW_KEYS)
	{
		int middle = (low + high) / 2;
		MtBytes name = item_at(object, middle).bytes;

		if (name.length != key.length ? name.length > key.length
									  : memcmp(name.data, key.data, key.length) > 0)
			high = middle;
		else
			low = middle;
	}
	for (uint32 start = start_of(object, low); low < high; low++)
	{
		uint32 end = end_of(word_at(object->entries, low), start);

		if (mt_bytes_equal((MtBytes){object->contents + start, (int) (end - start)},
						   key))
			return item_at(object, object->count + low);
		start = end;
	}
	return (JsonItem){0};
}

static inline bool
read_number(JsonItem item, int64 *value, int *scale)
{
	return item.type == JENTRY_ISNUMERIC &&
		   mt_decimal_from_numeric(PointerGetDatum(item.bytes.data), value, scale);
}

/* Paths */

/* A key for an object, an index for an array, or both. */
typedef struct Step
{
	MtBytes key;
	bool has_index;
	int index;
} Step;

typedef struct Path
{
	int nsteps;
	Step steps[MAX_STEPS];
} Path;

typedef enum StepKind
{
	NO_STEP,
	TO_JSONB,
	TO_TEXT
} StepKind;

/* What kind of step a node is; its first argument is then the document. */
static StepKind
step_kind(Expr *source, List **args)
{
	const SubscriptingRef *subscripts = (const SubscriptingRef *) source;

	switch (mt_called_function(source, args))
	{
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_ARRAY_ELEMENT:
		case F_JSONB_EXTRACT_PATH:
			return TO_JSONB;
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_ARRAY_ELEMENT_TEXT:
		case F_JSONB_EXTRACT_PATH_TEXT:
			return TO_TEXT;
		default:
			break;
	}
	if (!IsA(source, SubscriptingRef) || subscripts->refcontainertype != JSONBOID ||
		subscripts->refassgnexpr != NULL)
		return NO_STEP;
	*args = lcons(subscripts->refexpr, list_copy(subscripts->refupperindexpr));
	return TO_JSONB;
}

/* The text of a path is a key, and also an index if it reads as one. */
static bool
add_path_step(Path *path, const char *text)
{
	char *end;

	if (path->nsteps == MAX_STEPS)
		return false;
	errno = 0;

	int index = strtoint(text, &end, 10);

	path->steps[path->nsteps++] = (Step){
		{text, (int) strlen(text)}, end != text && *end == '\0' && errno == 0, index};
	return true;
}

static bool
add_steps(Path *path, Oid type, Datum value, bool is_subscript)
{
	if (!type_is_array(type))
	{
		if (!add_path_step(path, type == INT4OID ? psprintf("%d", DatumGetInt32(value))
												 : TextDatumGetCString(value)))
			return false;
		if (!is_subscript && type == INT4OID)
			path->steps[path->nsteps - 1].key.data = NULL;
		else if (!is_subscript)
			path->steps[path->nsteps - 1].has_index = false;
		return true;
	}

	MtElements texts = mt_array_elements(value);

	for (int i = 0; i < texts.count; i++)
		if (texts.nulls[i] ||
			!add_path_step(path, TextDatumGetCString(texts.values[i])))
			return false;
	return texts.count > 0;
}

/* The node's detail says which of its arguments are subscripts. */
static void *
prepare_path(const MtCall *call)
{
	Path *path = palloc0(sizeof(Path));

	for (int a = 1; a < call->expr->nargs; a++)
		if (!add_steps(path, mt_arg_type(call, a), call->args[a]->datums[0],
					   list_nth_int(call->expr->detail, a - 1)))
			return NULL;
	return path;
}

static inline JsonItem
follow_path(const MtCall *call, int i)
{
	const Path *path = call->prepared;
	JsonItem item = document_arg(call, 0, i);

	for (const Step *step = path->steps; step < path->steps + path->nsteps; step++)
	{
		Container container = open_item(item);
		int64 index =
			step->index < 0 ? (int64) container.count + step->index : step->index;
		bool is_array = (container.header & (JB_FARRAY | JB_FSCALAR)) == JB_FARRAY;

		/* The operator finds a scalar at index 0 of itself. */
		if (step->key.data == NULL && !is_array && !(container.header & JB_FOBJECT))
			mt_decline(call, i);
		if (is_array && step->has_index && index >= 0 && index < container.count)
			item = item_at(&container, (int) index);
		else if (step->key.data == NULL ||
				 (item = find_field(&container, step->key)).bytes.data == NULL)
			return (JsonItem){0};
	}
	return item;
}

static inline MtBytes
boolean_text(JsonItem item)
{
	return item.type == JENTRY_ISBOOL_TRUE ? (MtBytes){"true", 4}
										   : (MtBytes){"false", 5};
}

static inline bool
is_boolean(JsonItem item)
{
	return item.type == JENTRY_ISBOOL_TRUE || item.type == JENTRY_ISBOOL_FALSE;
}

static const MtVector *
path_to_text(const MtCall *call)
{
	MtBytes *out = mt_arena_array0(call->arena, MtBytes, call->n);
	char *digits = NULL;

	MT_FOR_VALUES(call)
	{
		JsonItem item = follow_path(call, i);
		int64 value;
		int scale;

		if (item.type == JENTRY_ISSTRING)
			out[i] = item.bytes;
		else if (is_boolean(item))
			out[i] = boolean_text(item);
		else if (read_number(item, &value, &scale))
		{
			if (digits == NULL)
				digits =
					mt_arena_alloc(call->arena, (Size) call->n * MT_DECIMAL_TEXT_SIZE);
			out[i] = (MtBytes){digits, mt_print_decimal(digits, value, scale, scale)};
			digits += out[i].length;
		}
		else if (item.type != JENTRY_ISNULL)
			mt_decline(call, i);
	}
	return mt_texts_make(call, out);
}

/* The variant says that the cast is from text, and so takes strings and nulls. */
static const MtVector *
path_to_value(const MtCall *call)
{
	MtParsed parsed = mt_parsed_begin(call);
	bool from_text = call->variant;

	MT_FOR_VALUES(call)
	{
		JsonItem item = follow_path(call, i);
		int64 value;
		int scale;

		if (item.bytes.data == NULL || (item.type == JENTRY_ISNULL && from_text))
			continue;
		if (read_number(item, &value, &scale))
			mt_parsed_set_number(&parsed, i, value, scale);
		else if (is_boolean(item))
			mt_parsed_set_text(&parsed, i, boolean_text(item));
		else if (item.type == JENTRY_ISSTRING && from_text)
			mt_parsed_set_text(&parsed, i, item.bytes);
		else
			mt_decline(call, i);
	}
	return mt_parsed_finish(&parsed);
}

static const MtVector *
path_to_jsonb(const MtCall *call)
{
	Datum *out = mt_arena_array0(call->arena, Datum, call->n);
	bool *nulls = memset(mt_arena_alloc(call->arena, call->n), true, call->n);

	MT_FOR_VALUES(call)
	{
		JsonItem item = follow_path(call, i);

		if (item.bytes.data == NULL)
			continue;

		uint32 wrapper[] = {JB_FARRAY | JB_FSCALAR | 1,
							item.type | JENTRY_HAS_OFF | item.bytes.length};
		Size head = VARHDRSZ + (item.type == JENTRY_ISCONTAINER ? 0 : sizeof(wrapper));
		char *document =
			mt_arena_alloc(call->arena, VARHDRSZ + sizeof(wrapper) + item.bytes.length);

		SET_VARSIZE(document, head + item.bytes.length);
		memcpy(document + VARHDRSZ, wrapper, sizeof(wrapper));
		mt_copy_bytes(document + head, item.bytes);
		out[i] = PointerGetDatum(document);
		nulls[i] = false;
	}
	return mt_vector_from_datums(call->arena, &call->expr->type, out, nulls, call->n);
}

/* The argument of a cast to a number or a boolean; else NULL. */
static Expr *
cast_argument(Expr *source)
{
	List *args;
	Oid function = mt_called_function(source, &args);

	if (IsA(source, CoerceViaIO) && mt_is_parsed_type(exprType((Node *) source)))
		return ((CoerceViaIO *) source)->arg;
	return function == F_INT2_JSONB || function == F_INT4_JSONB ||
				   function == F_INT8_JSONB || function == F_NUMERIC_JSONB ||
				   function == F_FLOAT8_JSONB || function == F_BOOL_JSONB
			   ? linitial(args)
			   : NULL;
}

/* PostgreSQL does not evaluate the subscripts of a null, so they must be constants. */
static bool
has_fixed_steps(const Expr *source, const List *args)
{
	for (int a = 1; a < list_length(args); a++)
		if (IsA(source, SubscriptingRef) ? !IsA(list_nth(args, a), Const)
										 : !mt_expr_is_invariant(list_nth(args, a)))
			return false;
	return true;
}

#define PATH(kernel, ...)                                                              \
	{                                                                                  \
		.compute = (kernel), .prepare = prepare_path, __VA_ARGS__                      \
	}

bool
mt_build_jsonb_path(MtExpr *expr)
{
	static const MtKernel kernels[2][2] = {
		{PATH(path_to_jsonb, .infallible = true),
		 PATH(path_to_text, .infallible = true)},
		{PATH(path_to_value, .variant = false), PATH(path_to_value, .variant = true)}};
	Expr *cast = cast_argument(expr->source);
	Expr *document = cast != NULL ? cast : expr->source;
	List *steps = NIL;
	List *subscripted = NIL;
	List *args;
	bool to_text = step_kind(document, &args) == TO_TEXT;

	if (IsA(expr->source, CoerceViaIO) && !to_text)
		return false;
	for (; step_kind(document, &args) != NO_STEP && has_fixed_steps(document, args) &&
		   list_length(steps) + list_length(args) <= MAX_STEPS;
		 document = linitial(args))
		for (int a = list_length(args) - 1; a > 0; a--)
		{
			steps = lcons(list_nth(args, a), steps);
			subscripted = lcons_int(IsA(document, SubscriptingRef), subscripted);
		}
	if (steps == NIL)
		return false;
	expr->detail = subscripted;
	mt_build_fused(expr, lcons(document, steps), &kernels[cast != NULL][to_text]);
	return true;
}

/* Searches */

static inline bool
has_key(JsonItem document, MtBytes key)
{
	Container container = open_item(document);
	uint32 start = 0;

	if (container.header & JB_FOBJECT)
		return find_field(&container, key).bytes.data != NULL;
	for (int e = 0; e < container.count; e++)
	{
		JsonItem element = take_item(&container, e, &start);

		if (element.type == JENTRY_ISSTRING && mt_bytes_equal(element.bytes, key))
			return true;
	}
	return false;
}

static const uint64 *
test_key(const MtCall *call)
{
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	MT_FOR_VALUES(call)
	{
		out[i] = has_key(document_arg(call, 0, i), mt_text_arg(call, 1, i));
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

static bool
same_scalar(const MtCall *call, int i, JsonItem a, JsonItem b)
{
	MtWide x;
	MtWide y;
	int order;

	if (a.type != b.type || a.bytes.data == NULL)
		return false;
	if (a.type != JENTRY_ISNUMERIC)
		return mt_bytes_equal(a.bytes, b.bytes);
	if (mt_decimal_from_long_numeric(PointerGetDatum(a.bytes.data), &x.value,
									 &x.scale) &&
		mt_decimal_from_long_numeric(PointerGetDatum(b.bytes.data), &y.value,
									 &y.scale) &&
		mt_wide_compare(x, y, &order))
		return order == 0;
	mt_decline(call, i);
	return false;
}

static bool
contains(const MtCall *call, int i, JsonItem item, JsonItem pattern)
{
	if (pattern.type != JENTRY_ISCONTAINER)
		return same_scalar(call, i, item, pattern);

	Container outer = open_item(item);
	Container inner = open_item(pattern);
	uint32 inner_start = 0;
	bool found = (outer.header & inner.header & (JB_FOBJECT | JB_FARRAY)) &&
				 !(outer.header & ~inner.header & JB_FSCALAR);

	for (int p = 0; p < inner.count && found; p++)
	{
		JsonItem wanted = take_item(&inner, p, &inner_start);
		uint32 start = 0;

		found = (inner.header & JB_FOBJECT) &&
				contains(call, i, find_field(&outer, wanted.bytes),
						 item_at(&inner, inner.count + p));
		for (int e = 0; (inner.header & JB_FARRAY) && e < outer.count && !found; e++)
			found = contains(call, i, take_item(&outer, e, &start), wanted);
		CHECK_FOR_INTERRUPTS();
	}
	return found;
}

static void *
check_pattern(const MtCall *call)
{
	return mt_text_arg(call, 1, 0).length <= MAX_PATTERN_SIZE ? call->expr : NULL;
}

static const uint64 *
test_containment(const MtCall *call)
{
	bool *out = mt_arena_array0(call->arena, bool, call->n);

	MT_FOR_VALUES(call)
	{
		out[i] = contains(call, i, document_arg(call, 0, i), document_arg(call, 1, 0));
	}
	return mt_bits_from_bools(call->arena, out, call->n);
}

static const MtVector *
count_elements(const MtCall *call)
{
	int64 *out = mt_arena_array0(call->arena, int64, call->n);

	MT_FOR_VALUES(call)
	{
		Container container = open_item(document_arg(call, 0, i));

		out[i] = container.count;
		if (container.header & (JB_FOBJECT | JB_FSCALAR))
			mt_decline(call, i);
	}
	return mt_call_result(call, out);
}

const MtKernel mt_jsonb_kernels[] = {
	{F_JSONB_EXISTS, .test = test_key, .infallible = true},
	{F_JSONB_CONTAINS, .test = test_containment, .fixed = MT_ARG(1),
	 .prepare = check_pattern, .infallible = true},
	{F_JSONB_ARRAY_LENGTH, count_elements},
	{InvalidOid},
};
