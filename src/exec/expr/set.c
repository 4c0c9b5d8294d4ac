/*
 * set.c
 *		IN lists, of values or of tuples, as lookups in a set.
 *
 * PostgreSQL writes "(a, b) IN ((1, 2), ...)" as an OR of ANDs; it is
 * recognized here again.
 */
#include "compat.h"

#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"

#include "column/decimal.h"
#include "exec/expr/compare.h"
#include "exec/expr/words.h"

/* Up to this many words are compared one by one, and fewer tuples stay an OR. */
#define FEW_MEMBERS 4

/* Words that span less than this are looked up in a bitmap. */
#define MAX_BITMAP_BITS (1 << 19)

/* A sparse table ends most misses at the first bucket. */
#define BUCKETS_PER_MEMBER 8
#define MAX_SPARSE_BUCKETS (1 << 18)

typedef struct Set
{
	int width;
	MtComparand *comparands;
	int count;
	Datum *members; /* count tuples of width words */
	int scale;		/* of decimal words */

	uint32 *buckets; /* a member's number plus one */
	uint64 mask;
	int64 min; /* the rest is for single words */
	int64 max;
	uint64 *bitmap;
} Set;

static inline bool
is_word(MtComparand comparand)
{
	return comparand == MT_AS_WORD || comparand == MT_AS_DECIMAL;
}

static inline uint64
mix_key(uint64 hash, MtComparand comparand, Datum key)
{
	return is_word(comparand) ? mt_mix(hash, key)
							  : mt_mix_bytes(hash, mt_compared_bytes(comparand, key));
}

static inline bool
same_key(MtComparand comparand, Datum a, Datum b)
{
	return is_word(comparand) ? a == b
							  : mt_bytes_equal(mt_compared_bytes(comparand, a),
											   mt_compared_bytes(comparand, b));
}

static bool
same_members(const Set *set, Size a, Size b)
{
	for (int k = 0; k < set->width; k++)
		if (!same_key(set->comparands[k], set->members[a * set->width + k],
					  set->members[b * set->width + k]))
			return false;
	return true;
}

/* Does the member equal entry i of the keys, in all keys that are not null? */
static inline bool
member_matches(const Set *set, int member, const MtVector *const *keys, int i)
{
	for (int k = 0; k < set->width; k++)
	{
		int entry = mt_arg_index(keys[k], i);

		if (!mt_vector_entry_is_null(keys[k], entry) &&
			!same_key(set->comparands[k], set->members[(Size) member * set->width + k],
					  keys[k]->datums[entry]))
			return false;
	}
	return true;
}

static bool
index_by_bitmap(Set *set)
{
	set->min = PG_INT64_MAX;
	set->max = PG_INT64_MIN;
	for (int m = 0; m < set->count; m++)
	{
		set->min = Min(set->min, (int64) set->members[m]);
		set->max = Max(set->max, (int64) set->members[m]);
	}

	uint64 span = (uint64) set->max - (uint64) set->min;

	if (set->count <= FEW_MEMBERS || span >= MAX_BITMAP_BITS)
		return set->count <= FEW_MEMBERS;

	/* One more bit, never set, stands for all words out of range. */
	set->bitmap = palloc0(sizeof(uint64) * mt_bits_words((int) span + 2));
	for (int m = 0; m < set->count; m++)
		mt_bits_set(set->bitmap, set->members[m] - set->min);
	return true;
}

static void
index_members(Set *set)
{
	if (set->width == 1 && is_word(set->comparands[0]) && index_by_bitmap(set))
		return;

	uint64 count = set->count;
	uint64 capacity = pg_nextpower2_64(
		Max(count * 2, Min(count * BUCKETS_PER_MEMBER + 64, MAX_SPARSE_BUCKETS)));

	set->mask = capacity - 1;
	set->buckets =
		palloc_extended(sizeof(uint32) * capacity, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (int m = 0; m < set->count; m++)
	{
		uint64 at = 0;

		for (int k = 0; k < set->width; k++)
			at = mix_key(at, set->comparands[k],
						 set->members[(Size) m * set->width + k]);
		at &= set->mask;
		while (set->buckets[at] != 0 && !same_members(set, m, set->buckets[at] - 1))
			at = (at + 1) & set->mask;
		set->buckets[at] = m + 1;
	}
}

static const uint64 *
probe_table(const Set *set, const MtCall *call, const MtVector *const *keys)
{
	int n = call->n;
	uint64 *hashes = mt_arena_array0(call->arena, uint64, n);
	uint64 *found = mt_bits_filled(call->arena, n, false);

	for (int k = 0; k < set->width; k++)
	{
		const Datum *words = keys[k]->datums;
		int varies = mt_is_scalar(keys[k]) ? 0 : -1;

		if (is_word(set->comparands[k]))
			for (int i = 0; i < n; i++)
				hashes[i] = mt_mix(hashes[i], words[i & varies]);
		else
			for (int i = 0; i < n; i++)
				if (!mt_call_is_null(call, i))
					hashes[i] =
						mix_key(hashes[i], set->comparands[k], words[i & varies]);
	}

	/* Gather the entries whose first bucket is taken, without a branch. */
	MtRow *candidates = mt_arena_array(call->arena, MtRow, n);
	int ncandidates = 0;

	for (int i = 0; i < n; i++)
	{
		candidates[ncandidates] = (MtRow) i;
		ncandidates += set->buckets[hashes[i] & set->mask] != 0;
	}
	for (int c = 0; c < ncandidates; c++)
	{
		int i = candidates[c];

		for (uint64 at = hashes[i] & set->mask; set->buckets[at] != 0;
			 at = (at + 1) & set->mask)
			if (member_matches(set, (int) set->buckets[at] - 1, keys, i))
			{
				mt_bits_set(found, i);
				break;
			}
	}
	return found;
}

/* The entries that are in the set.  The bit of one with a null is arbitrary. */
static const uint64 *
probe(const Set *set, const MtCall *call, const MtVector *const *keys)
{
	MtArena *arena = call->arena;
	const MtVector *key = keys[0];
	int n = call->n;

	if (set->width > 1 || !is_word(set->comparands[0]))
		return probe_table(set, call, keys);
	if (key->bounded && (key->max < set->min || key->min > set->max))
		return mt_bits_filled(arena, n, false);
	if (set->buckets != NULL)
		return probe_table(set, call, keys);
	if (set->bitmap != NULL)
	{
		bool *found = mt_arena_array(arena, bool, n);
		const uint64 *bitmap = set->bitmap;
		const Datum *words = key->datums;
		uint64 min = set->min;
		uint64 outside = set->max - min + 1;

		for (int i = 0; i < n; i++)
			found[i] = mt_bits_test(bitmap, Min(words[i] - min, outside));
		return mt_bits_from_bools(arena, found, n);
	}

	const uint64 *found = NULL;

	for (int m = 0; m < set->count; m++)
		found = mt_bits_or(arena, found,
						   mt_words_between(arena, key, (int64) set->members[m],
											(int64) set->members[m]),
						   n);
	return found;
}

static Set *
make_set(int width, int count)
{
	Set *set = palloc0(sizeof(Set));

	set->width = width;
	set->count = count;
	set->comparands = palloc0(sizeof(MtComparand) * width);
	return set;
}

static MtComparand
list_comparand(const ScalarArrayOpExpr *list)
{
	return mt_comparand_of(list->opfuncid, list->inputcollid,
						   list->useOr ? MT_EQUAL : MT_UNEQUAL);
}

/* An empty list and one with a null are left to PostgreSQL. */
static void *
prepare_list(const MtCall *call)
{
	const ScalarArrayOpExpr *list = castNode(ScalarArrayOpExpr, call->expr->source);
	MtArena *arena = call->expr->scope->scan_arena;
	const Const *constant =
		call->expr->nargs == 1 ? lsecond_node(Const, list->args) : NULL;

	if (constant != NULL && constant->constisnull)
		return NULL;

	ArrayType *array = DatumGetArrayTypePCopy(constant ? constant->constvalue
													   : call->args[1]->datums[0]);
	MtType type = mt_type_of(ARR_ELEMTYPE(array));
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(array, ARR_ELEMTYPE(array), type.length, type.by_value,
					  type.align, &values, &nulls, &count);

	const MtVector *members = mt_vector_from_datums(arena, &type, values, nulls, count);
	Set *set = make_set(1, count);

	if (count == 0 || members->nulls != NULL || members->rep != type.rep)
		return NULL;
	set->comparands[0] = list_comparand(list);
	set->members = unconstify(Datum *, members->datums);
	set->scale = members->scale;
	index_members(set);
	return set;
}

static const uint64 *
test_list(const MtCall *call)
{
	const Set *set = call->prepared;
	MtArena *arena = call->arena;
	const MtVector *key = call->args[0];
	const uint64 *eligible = NULL;

	if (set->comparands[0] == MT_AS_DECIMAL && key->rep != MT_REP_DECIMAL)
		return NULL;
	if (key->scale > set->scale)
	{
		int64 unit = mt_powers_of_ten[key->scale - set->scale];

		eligible = mt_words_between(arena, mt_words_remainder(arena, key, unit), 0, 0);
		key = mt_words_quotient(arena, key, unit);
	}
	else if (key->scale < set->scale &&
			 !(key = mt_words_affine(arena, key,
									 mt_powers_of_ten[set->scale - key->scale], 0)))
		return NULL;

	const uint64 *found = probe(set, call, &key);

	if (eligible != NULL)
		found = mt_bits_and(arena, found, eligible, call->n);
	if (!castNode(ScalarArrayOpExpr, call->expr->source)->useOr)
		return mt_bits_not(arena, found, call->n);
	return found;
}

bool
mt_build_in_list(MtExpr *expr)
{
	static const MtKernel kernel = {
		.test = test_list, .prepare = prepare_list, .infallible = true};
	ScalarArrayOpExpr *list = castNode(ScalarArrayOpExpr, expr->source);

	set_sa_opfuncid(list);
	if (!mt_expr_is_invariant(lsecond(list->args)) ||
		list_comparand(list) == MT_AS_OTHER)
		return false;
	mt_build_over_slot(expr);
	mt_call_use_kernel(expr, &kernel);
	return true;
}

static MtTruth
decide_tuples(MtExpr *expr, MtBatch *batch)
{
	const Set *set = expr->detail;
	MtArena *arena = batch->arena;
	uint64 *unknown = NULL;
	MtCall call;

	mt_call_begin(&call, expr, batch);

	const uint64 *found = probe(set, &call, call.args);

	/* With a null key, the answer is null if the other keys match a member. */
	if (call.nulls != NULL)
	{
		found = mt_bits_without(arena, found,
								mt_bits_from_bools(arena, call.nulls, call.n), call.n);
		unknown = mt_bits_filled(arena, call.n, false);
		for (int i = 0; i < call.n; i++)
			for (int m = 0;
				 call.nulls[i] && m < set->count && !mt_bits_test(unknown, i); m++)
				if (member_matches(set, m, call.args, i))
					mt_bits_set(unknown, i);
	}
	return (MtTruth){mt_bits_by_row(arena, found, &call.layout, batch->nrows),
					 mt_bits_by_row(arena, unknown, &call.layout, batch->nrows)};
}

static List *
conjuncts(Expr *arm)
{
	return is_andclause(arm) ? ((BoolExpr *) arm)->args : list_make1(arm);
}

static bool
is_comparison_with_value(const Node *node)
{
	if (!is_opclause(node) || list_length(((const OpExpr *) node)->args) != 2)
		return false;

	const Node *value = get_rightop(node);

	return IsA(value, Const) && !((const Const *) value)->constisnull;
}

/* How "key = value" compares, if it is of the same kind as the first arm's. */
static MtComparand
tuple_comparand(OpExpr *equality, const OpExpr *first, MtComparand first_comparand)
{
	if (!is_comparison_with_value((Node *) equality) ||
		!equal(get_leftop(equality), get_leftop(first)))
		return MT_AS_OTHER;
	if (equality != first && equality->opno == first->opno &&
		equality->inputcollid == first->inputcollid)
		return first_comparand;
	set_opfuncid(equality);

	MtComparand comparand =
		mt_comparand_of(equality->opfuncid, equality->inputcollid, MT_EQUAL);

	if (comparand == MT_AS_DECIMAL ||
		(equality != first && comparand != first_comparand))
		return MT_AS_OTHER;
	if (comparand != MT_AS_OTHER)
		mt_check_function_use(equality->opfuncid);
	return comparand;
}

static Datum
member_word(const Const *value)
{
	int unused_bits = value->constbyval ? 64 - value->constlen * BITS_PER_BYTE : 0;

	if (value->constlen == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_PACKED(value->constvalue));
	return (int64) (value->constvalue << unused_bits) >> unused_bits;
}

/* AND would not evaluate a later key for every row, so it must be a plain column. */
static bool
is_usable_key(Expr *key, int position)
{
	while (IsA(key, RelabelType))
		key = ((RelabelType *) key)->arg;
	return IsA(key, Var) || (position == 0 && mt_expr_is_repeatable(key));
}

bool
mt_build_in_tuples(MtExpr *expr)
{
	List *arms = castNode(BoolExpr, expr->source)->args;

	if (!is_orclause(expr->source) || list_length(arms) <= FEW_MEMBERS)
		return false;

	List *first = conjuncts(linitial(arms));
	Set *set = make_set(list_length(first), list_length(arms));
	List *keys = NIL;

	set->members = palloc(sizeof(Datum) * set->width * set->count);
	for (int m = 0; m < set->count; m++)
	{
		List *equalities = conjuncts(list_nth(arms, m));

		if (list_length(equalities) != set->width)
			return false;
		for (int k = 0; k < set->width; k++)
		{
			OpExpr *equality = list_nth(equalities, k);

			set->comparands[k] =
				tuple_comparand(equality, list_nth(first, k), set->comparands[k]);
			if (set->comparands[k] == MT_AS_OTHER ||
				(m == 0 && !is_usable_key(linitial(equality->args), k)))
				return false;
			if (m == 0)
				keys = lappend(keys, linitial(equality->args));
			set->members[(Size) m * set->width + k] =
				member_word(lsecond(equality->args));
		}
	}
	index_members(set);
	mt_expr_compile_args(expr, keys);
	expr->detail = set;
	expr->decide = decide_tuples;
	expr->infallible = true;
	return true;
}
