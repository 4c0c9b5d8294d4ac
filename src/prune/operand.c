/*
 * operand.c
 *		Turn a btree operator and a value into a range or a point of a term.
 */
#include "compat.h"

#include <math.h>

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "column/decimal.h"
#include "prune/operand.h"

static void
describe_operator(MtOrderOperator *op)
{
	static const int by_strategy[] = {[BTLessStrategyNumber] = MT_LESS,
									  [BTLessEqualStrategyNumber] = MT_LESS | MT_EQUAL,
									  [BTEqualStrategyNumber] = MT_EQUAL,
									  [BTGreaterEqualStrategyNumber] =
										  MT_GREATER | MT_EQUAL,
									  [BTGreaterStrategyNumber] = MT_GREATER};
	int strategy = get_op_opfamily_strategy(op->oid, op->opfamily);
	Oid left;
	Oid right;

	if (strategy != 0)
		op->outcomes = by_strategy[strategy];
	else if (get_op_opfamily_strategy(get_negator(op->oid), op->opfamily) ==
				 BTEqualStrategyNumber &&
			 op_strict(op->oid))
		op->outcomes = MT_LESS | MT_GREATER;
	else
		return;
	op_input_types(op->oid, &left, &right);
	op->left_type = op->commuted ? right : left;
	op->right_type = op->commuted ? left : right;
	op->right_length = get_typlen(op->right_type);
	if (op->commuted)
		op->outcomes = mt_outcomes_commuted(op->outcomes);
}

static MtOrderOperator *
find_operator(MtBuilder *builder, Oid oid, Oid opfamily, bool commuted)
{
	MtOrderOperator *op;

	for (int i = 0; i < Min(builder->noperators, MT_KNOWN_OPERATORS); i++)
	{
		op = &builder->operators[i];
		if (op->oid == oid && op->opfamily == opfamily && op->commuted == commuted)
			return op;
	}
	op = &builder->operators[builder->noperators++ % MT_KNOWN_OPERATORS];
	*op = (MtOrderOperator){.oid = oid, .opfamily = opfamily, .commuted = commuted};
	describe_operator(op);
	return op;
}

bool
mt_make_operand(MtBuilder *builder, Expr *expr, Oid opno, Oid collation, bool commuted,
				MtOperand *operand)
{
	MtTerm *term = mt_find_term(builder->condition, expr);
	Oid opfamily;
	Oid opcintype;

	if (term != NULL)
	{
		opfamily = term->opfamily;
		opcintype = term->opcintype;
	}
	else
	{
		const TypeCacheEntry *type =
			lookup_type_cache(exprType((Node *) expr), TYPECACHE_BTREE_OPFAMILY);

		opfamily = type->btree_opf;
		opcintype = type->btree_opintype;
		if (!mt_has_preimage(builder->condition, expr))
			return false;
	}
	*operand = (MtOperand){expr, term, find_operator(builder, opno, opfamily, commuted),
						   collation};
	return operand->op->outcomes != 0 && operand->op->left_type == opcintype;
}

/* Deterministic collations differ in their order, but not in what is equal. */
static bool
collation_fits(const MtTerm *term, Oid collation, int outcomes)
{
	if (term->collation == collation)
		return true;
	return (outcomes == MT_EQUAL || outcomes == (MT_LESS | MT_GREATER)) &&
		   OidIsValid(collation) && get_collation_isdeterministic(term->collation) &&
		   get_collation_isdeterministic(collation);
}

bool
mt_choose_collation(const MtBuilder *builder, MtOperand *operand, int outcomes)
{
	if (operand->term == NULL || !OidIsValid(operand->term->collation))
		return true;

	MtTerm *key = mt_recollated_term(builder->condition, operand->term);

	if (key != NULL && collation_fits(key, operand->collation, outcomes))
		operand->term = key;
	return collation_fits(operand->term, operand->collation, outcomes);
}

/* The whole numbers nearest to a constant on either side, unless it is extreme. */
static bool
whole_neighbours(const MtOrderOperator *op, Datum value, int64 *below, int64 *above)
{
	if (op->right_type == NUMERICOID)
	{
		int64 scaled;
		int scale;

		/* As a bound, an end of int64 would let in an infinite date's year. */
		if (!mt_decimal_from_numeric(value, &scaled, &scale) ||
			scaled == PG_INT64_MIN || scaled == PG_INT64_MAX)
			return false;

		int64 rest = scaled % mt_powers_of_ten[scale];

		*below = scaled / mt_powers_of_ten[scale] - (rest < 0);
		*above = *below + (rest != 0);
	}
	else if (op->right_type == FLOAT8OID)
	{
		double number = DatumGetFloat8(value);

		if (!(fabs(number) < 1e15))
			return false;
		*below = (int64) floor(number);
		*above = (int64) ceil(number);
	}
	else if (op->right_type == FLOAT4OID)
		return false;
	else
		*below = *above = mt_datum_int(value, op->right_length);
	return true;
}

static MtPruneNode *
build_whole_comparison(const MtBuilder *builder, const MtOperand *operand, int outcomes,
					   Datum value)
{
	const MtOrderOperator *op = operand->op;
	int64 below;
	int64 above;

	if (!whole_neighbours(op, value, &below, &above))
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	if (mt_is_datetime(op->left_type) && op->left_type != op->right_type)
		return mt_build_datetime_comparison(builder->condition, operand->expr,
											op->left_type, op->right_type, below,
											outcomes);

	MtInterval wanted = mt_interval_of(outcomes, below, above);

	if (operand->term != NULL)
		return mt_prune_int_range(operand->term, wanted.low, wanted.high);
	return mt_build_preimage(builder->condition, operand->expr, wanted);
}

static FmgrInfo *
comparison_function(const MtOperand *operand)
{
	MtOrderOperator *op = operand->op;

	if (op->left_type == op->right_type)
		return operand->term->compare;
	if (op->cross_compare == NULL)
	{
		Oid proc = get_opfamily_proc(op->opfamily, op->left_type, op->right_type,
									 BTORDER_PROC);

		if (!OidIsValid(proc))
			return NULL;
		op->cross_compare = palloc(sizeof(FmgrInfo));
		fmgr_info(proc, op->cross_compare);
	}
	return op->cross_compare;
}

MtPruneNode *
mt_build_outcomes(const MtBuilder *builder, const MtOperand *operand, int outcomes,
				  Datum value)
{
	MtTerm *term = operand->term;

	if (outcomes == (MT_LESS | MT_GREATER))
		return mt_prune_or(
			list_make2(mt_build_outcomes(builder, operand, MT_LESS, value),
					   mt_build_outcomes(builder, operand, MT_GREATER, value)));
	if (term == NULL || term->type.int_order)
		return build_whole_comparison(builder, operand, outcomes, value);

	MtBound bound = {true, (outcomes & MT_EQUAL) != 0, value,
					 comparison_function(operand)};

	if (bound.compare == NULL)
		return mt_prune_make(MT_PRUNE_UNKNOWN);
	if (outcomes == MT_EQUAL && bound.compare == term->compare)
		return mt_prune_point(term, value);
	return mt_prune_range(term, outcomes & MT_LESS ? (MtBound){0} : bound,
						  outcomes & MT_GREATER ? (MtBound){0} : bound);
}
