/*
 * in_list.c
 *		IN lists, of values or of tuples, as lookups in a set.
 *
 * PostgreSQL writes "(a, b) IN ((1, 2), ...)" as an OR of ANDs; it is
 * recognized here again.
 */
#include "compat.h"

#include "nodes/nodeFuncs.h"

#include "column/decimal.h"
#include "exec/expr/set.h"
#include "exec/expr/words.h"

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

	MtElements array =
		mt_array_elements(constant ? constant->constvalue : call->args[1]->datums[0]);
	const MtVector *members = mt_vector_from_datums(arena, &array.type, array.values,
													array.nulls, array.count);
	MtSet *set = mt_set_create(1, array.count);

	if (array.count == 0 || members->nulls != NULL || members->rep != array.type.rep)
		return NULL;
	set->comparands[0] = list_comparand(list);
	set->members = unconstify(Datum *, members->datums);
	set->scale = members->scale;
	mt_set_index(set);
	return set;
}

static const uint64 *
test_list(const MtCall *call)
{
	const MtSet *set = call->prepared;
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

	const uint64 *found = mt_set_probe(set, call, &key);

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
	const MtSet *set = expr->detail;
	MtArena *arena = batch->arena;
	uint64 *unknown = NULL;
	MtCall call;

	mt_call_begin(&call, expr, batch);

	const uint64 *found = mt_set_probe(set, &call, call.args);

	/* With a null key, the answer is null if the other keys match a member. */
	if (call.nulls != NULL)
	{
		found = mt_bits_without(arena, found,
								mt_bits_from_bools(arena, call.nulls, call.n), call.n);
		unknown = mt_bits_filled(arena, call.n, false);
		for (int i = 0; i < call.n; i++)
			for (int m = 0;
				 call.nulls[i] && m < set->count && !mt_bits_test(unknown, i); m++)
				if (mt_set_member_matches(set, m, call.args, i))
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

	if (!is_orclause(expr->source) || list_length(arms) <= MT_FEW_MEMBERS)
		return false;

	List *first = conjuncts(linitial(arms));
	MtSet *set = mt_set_create(list_length(first), list_length(arms));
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

			const Const *value = lsecond(equality->args);

			set->members[(Size) m * set->width + k] =
				mt_set_member(value->constvalue, value->constbyval, value->constlen);
		}
	}
	mt_set_index(set);
	mt_expr_compile_args(expr, keys);
	expr->detail = set;
	expr->decide = decide_tuples;
	expr->infallible = true;
	return true;
}
