/*
 * build.c
 *		Translate a qual into the nodes of a condition.
 *
 * Each function builds the rows for which an expression is true or, if negate
 * is set, for which it is false.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#include "prune/operand.h"

/* An array that is not a set becomes a node for each element, up to this many. */
#define MAX_EXPANDED_ELEMENTS 200

#define ANY_OUTCOME (MT_LESS | MT_EQUAL | MT_GREATER)

static MtPruneNode *build(MtBuilder *builder, Expr *expr, bool negate);

static MtPruneNode *
unknown(void)
{
	return mt_prune_make(MT_PRUNE_UNKNOWN);
}

/* What a dry run gives for a qual that it could use. */
static MtPruneNode *
placeholder(void)
{
	return mt_prune_is_null(NULL);
}

/* Which form of its operator a comparison is to be built with. */
typedef enum Variant
{
	AS_WRITTEN,
	STRICTLY,
	OR_EQUAL,
	ONLY_EQUAL
} Variant;

static int
wanted_outcomes(const MtOrderOperator *op, bool negate, Variant variant)
{
	int outcomes = negate ? op->outcomes ^ ANY_OUTCOME : op->outcomes;

	switch (variant)
	{
		case STRICTLY:
			return outcomes & ~MT_EQUAL;
		case OR_EQUAL:
			return outcomes | MT_EQUAL;
		case ONLY_EQUAL:
			return MT_EQUAL;
		default:
			return outcomes;
	}
}

static MtPruneNode *
build_comparison(MtBuilder *builder, Oid opno, Oid collation, Expr *left, Expr *right,
				 bool negate, Variant variant)
{
	bool commuted = !mt_is_constant(builder->condition, right);
	MtOperand operand;

	if ((commuted && !mt_is_constant(builder->condition, left)) ||
		!mt_make_operand(builder, commuted ? right : left, opno, collation, commuted,
						 &operand))
		return unknown();

	int outcomes = wanted_outcomes(operand.op, negate, variant);

	if (!mt_choose_collation(builder, &operand, outcomes))
		return unknown();
	if (builder->dry_run)
		return placeholder();

	Datum value;
	MtPruneNode *valueless =
		mt_evaluate_constant(builder->condition, commuted ? left : right, &value);

	return valueless != NULL ? valueless
							 : mt_build_outcomes(builder, &operand, outcomes, value);
}

static MtPruneNode *
build_set(const MtOperand *operand, Datum *values, const bool *nulls, int count)
{
	MtTuples tuples = {1, 0, palloc(sizeof(MtTerm *)), values};

	tuples.terms[0] = operand->term;
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			values[tuples.count++] =
				operand->term->type.int_order
					? Int64GetDatum(mt_datum_int(values[i], operand->op->right_length))
					: values[i];
	return mt_prune_set(tuples);
}

static bool
values_fit_term(const MtOperand *operand)
{
	const MtOrderOperator *op = operand->op;

	return operand->term != NULL &&
		   (op->left_type == op->right_type ||
			(operand->term->type.int_order && !mt_is_datetime(op->left_type)));
}

static MtPruneNode *
build_array_comparison(MtBuilder *builder, const ScalarArrayOpExpr *expr, bool negate)
{
	MtOperand operand;

	if (!mt_is_constant(builder->condition, lsecond(expr->args)) ||
		!mt_make_operand(builder, linitial(expr->args), expr->opno, expr->inputcollid,
						 false, &operand))
		return unknown();

	int outcomes = wanted_outcomes(operand.op, negate, AS_WRITTEN);
	bool any = expr->useOr != negate;

	if (!mt_choose_collation(builder, &operand, outcomes))
		return unknown();
	if (builder->dry_run)
		return placeholder();

	Datum datum;
	MtPruneNode *valueless =
		mt_evaluate_constant(builder->condition, lsecond(expr->args), &datum);

	if (valueless != NULL)
		return valueless;

	ArrayType *array = DatumGetArrayTypeP(datum);
	int16 length;
	bool by_value;
	char align;
	Datum *values;
	bool *nulls;
	int count;
	List *nodes = NIL;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &values,
					  &nulls, &count);
	if (any && outcomes == MT_EQUAL && values_fit_term(&operand))
		return build_set(&operand, values, nulls, count);
	if (count > MAX_EXPANDED_ELEMENTS)
		return unknown();
	for (int i = 0; i < count; i++)
		nodes = lappend(nodes, nulls[i] ? mt_prune_make(MT_PRUNE_FALSE)
										: mt_build_outcomes(builder, &operand, outcomes,
															values[i]));
	return any ? mt_prune_or(nodes) : mt_prune_and(nodes);
}

static MtPruneNode *
build_row_field(MtBuilder *builder, const RowCompareExpr *expr, int field, bool negate,
				Variant variant)
{
	return build_comparison(builder, list_nth_oid(expr->opnos, field),
							list_nth_oid(expr->inputcollids, field),
							list_nth(expr->largs, field), list_nth(expr->rargs, field),
							negate, variant);
}

/* (a, b) > (x, y) is a >= x AND (a > x OR (a = x AND b > y)). */
static MtPruneNode *
build_row_comparison(MtBuilder *builder, const RowCompareExpr *expr, bool negate)
{
	int last = list_length(expr->opnos) - 1;
	MtPruneNode *rest = build_row_field(builder, expr, last, negate, AS_WRITTEN);

	for (int field = last - 1; field >= 0; field--)
	{
		MtPruneNode *tie = build_row_field(builder, expr, field, negate, ONLY_EQUAL);
		MtPruneNode *decided = build_row_field(builder, expr, field, negate, STRICTLY);

		rest = mt_prune_or(list_make2(decided, mt_prune_and(list_make2(tie, rest))));
	}

	MtPruneNode *leading = build_row_field(builder, expr, 0, negate, OR_EQUAL);

	return mt_prune_and(list_make2(leading, rest));
}

static MtPruneNode *
build_pattern_match(const MtBuilder *builder, Oid function, List *args, Oid collation,
					bool negate)
{
	MtTerm *term = mt_pattern_term(builder->condition, linitial(args), collation);

	/* A regular expression may be invalid, but the planner has compiled a literal one.
	 */
	if (term == NULL || !mt_is_constant(builder->condition, lsecond(args)) ||
		(function == F_TEXTREGEXEQ && !IsA(lsecond(args), Const)))
		return unknown();
	if (builder->dry_run && !IsA(lsecond(args), Const))
		return placeholder();

	Datum pattern;
	MtPruneNode *valueless =
		mt_evaluate_constant(builder->condition, lsecond(args), &pattern);

	return valueless != NULL
			   ? valueless
			   : mt_build_pattern(term, function, collation, pattern, negate);
}

static MtPruneNode *
build_range_bound(const MtBuilder *builder, const MtOperand *operand,
				  const RangeBound *bound)
{
	int outcomes =
		(bound->lower ? MT_GREATER : MT_LESS) | (bound->inclusive ? MT_EQUAL : 0);

	if (bound->infinite)
		return mt_prune_make(MT_PRUNE_TRUE);
	return mt_build_outcomes(builder, operand, outcomes,
							 operand->op->right_length == -1
								 ? PointerGetDatum(PG_DETOAST_DATUM(bound->val))
								 : bound->val);
}

/* A value within a range whose type orders it in the default way. */
static MtPruneNode *
build_containment(MtBuilder *builder, Expr *element, Expr *range)
{
	TypeCacheEntry *type =
		lookup_type_cache(getBaseType(exprType((Node *) range)), TYPECACHE_RANGE_INFO);
	const TypeCacheEntry *subtype = lookup_type_cache(
		type->rngelemtype->type_id, TYPECACHE_EQ_OPR | TYPECACHE_CMP_PROC);
	MtOperand operand;

	if (!mt_is_constant(builder->condition, range) ||
		type->rng_cmp_proc_finfo.fn_oid != subtype->cmp_proc ||
		!mt_make_operand(builder, element, subtype->eq_opr, type->rng_collation, false,
						 &operand) ||
		!mt_choose_collation(builder, &operand, MT_LESS))
		return unknown();
	if (builder->dry_run)
		return placeholder();

	Datum value;
	MtPruneNode *valueless = mt_evaluate_constant(builder->condition, range, &value);
	RangeBound lower;
	RangeBound upper;
	bool empty;

	if (valueless != NULL)
		return valueless;
	range_deserialize(type, DatumGetRangeTypeP(value), &lower, &upper, &empty);
	if (empty || (lower.infinite && upper.infinite))
		return mt_prune_make(empty ? MT_PRUNE_FALSE : MT_PRUNE_UNKNOWN);
	return mt_prune_and(list_make2(build_range_bound(builder, &operand, &lower),
								   build_range_bound(builder, &operand, &upper)));
}

static MtPruneNode *
build_operator(MtBuilder *builder, OpExpr *expr, bool negate)
{
	if (list_length(expr->args) != 2)
		return unknown();
	set_opfuncid(expr);
	if (expr->opfuncid == F_ELEM_CONTAINED_BY_RANGE && !negate)
		return build_containment(builder, linitial(expr->args), lsecond(expr->args));
	if (expr->opfuncid == F_RANGE_CONTAINS_ELEM && !negate)
		return build_containment(builder, lsecond(expr->args), linitial(expr->args));
	if (mt_is_pattern_match(expr->opfuncid))
		return build_pattern_match(builder, expr->opfuncid, expr->args,
								   expr->inputcollid, negate);
	return build_comparison(builder, expr->opno, expr->inputcollid,
							linitial(expr->args), lsecond(expr->args), negate,
							AS_WRITTEN);
}

static MtPruneNode *
build_null_test(const MtBuilder *builder, Expr *arg, bool wants_null)
{
	MtTerm *term = mt_find_term(builder->condition, arg);

	if (term == NULL)
		return unknown();
	return wants_null ? mt_prune_is_null(term)
					  : mt_prune_range(term, (MtBound){0}, (MtBound){0});
}

static MtPruneNode *
build_distinct(MtBuilder *builder, const DistinctExpr *expr, bool negate)
{
	Expr *left = linitial(expr->args);
	Expr *right = lsecond(expr->args);
	bool commuted = !mt_is_constant(builder->condition, right);
	MtPruneNode *compared = build_comparison(builder, expr->opno, expr->inputcollid,
											 left, right, !negate, AS_WRITTEN);
	Datum value;

	if (builder->dry_run || compared->kind == MT_PRUNE_UNKNOWN)
		return compared;

	/* Only a NULL is left to have no value. */
	if (mt_evaluate_constant(builder->condition, commuted ? left : right, &value) !=
		NULL)
		return build_null_test(builder, commuted ? right : left, negate);
	return negate ? compared
				  : mt_prune_or(list_make2(
						compared,
						build_null_test(builder, commuted ? right : left, true)));
}

static MtPruneNode *
build_boolean_test(MtBuilder *builder, const BooleanTest *test, bool negate)
{
	BoolTestType type = test->booltesttype;
	bool is_not = (type == IS_NOT_TRUE || type == IS_NOT_FALSE ||
				   type == IS_NOT_UNKNOWN) != negate;
	bool about_false = type == IS_FALSE || type == IS_NOT_FALSE;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return build_null_test(builder, test->arg, !is_not);
	if (!is_not)
		return build(builder, test->arg, about_false);
	return mt_prune_or(list_make2(build(builder, test->arg, !about_false),
								  build_null_test(builder, test->arg, true)));
}

/* Like the executor, it stops at a constant that decides, so "$1 = 0 OR" guards. */
static MtPruneNode *
build_junction(MtBuilder *builder, const BoolExpr *expr, bool negate)
{
	bool any = (expr->boolop == OR_EXPR) != negate;
	List *nodes = NIL;
	ListCell *cell;

	if (expr->boolop == NOT_EXPR)
		return build(builder, linitial(expr->args), !negate);
	foreach (cell, expr->args)
	{
		MtPruneNode *node = build(builder, lfirst(cell), negate);

		if (any ? node->kind == MT_PRUNE_TRUE || node->kind == MT_PRUNE_UNKNOWN
				: node->kind == MT_PRUNE_FALSE)
			return node;
		nodes = lappend(nodes, node);
	}
	return any ? mt_prune_or(nodes) : mt_prune_and(nodes);
}

static MtPruneNode *
build_constant(const MtBuilder *builder, Expr *expr, bool negate)
{
	if (builder->dry_run)
		return placeholder();

	Datum value;
	MtPruneNode *valueless = mt_evaluate_constant(builder->condition, expr, &value);

	if (valueless != NULL)
		return valueless;
	return mt_prune_make(DatumGetBool(value) != negate ? MT_PRUNE_TRUE
													   : MT_PRUNE_FALSE);
}

static MtPruneNode *
build(MtBuilder *builder, Expr *expr, bool negate)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(expr, BoolExpr))
		return build_junction(builder, (BoolExpr *) expr, negate);
	if (mt_is_constant(builder->condition, expr))
		return build_constant(builder, expr, negate);
	if (IsA(expr, OpExpr))
		return build_operator(builder, (OpExpr *) expr, negate);
	if (IsA(expr, DistinctExpr))
		return build_distinct(builder, (DistinctExpr *) expr, negate);
	if (IsA(expr, ScalarArrayOpExpr))
		return build_array_comparison(builder, (ScalarArrayOpExpr *) expr, negate);
	if (IsA(expr, RowCompareExpr))
		return build_row_comparison(builder, (RowCompareExpr *) expr, negate);
	if (IsA(expr, BooleanTest))
		return build_boolean_test(builder, (BooleanTest *) expr, negate);
	if (IsA(expr, NullTest) && !((NullTest *) expr)->argisrow)
		return build_null_test(builder, ((NullTest *) expr)->arg,
							   (((NullTest *) expr)->nulltesttype == IS_NULL) !=
								   negate);
	if (IsA(expr, FuncExpr) && mt_is_pattern_match(((FuncExpr *) expr)->funcid))
		return build_pattern_match(builder, ((FuncExpr *) expr)->funcid,
								   ((FuncExpr *) expr)->args,
								   ((FuncExpr *) expr)->inputcollid, negate);

	MtTerm *term = mt_find_term(builder->condition, expr);

	if (term == NULL || term->type.oid != BOOLOID)
		return unknown();
	return mt_prune_point(term, BoolGetDatum(!negate));
}

MtPruneNode *
mt_build_qual(MtCondition *condition, Expr *qual, bool dry_run)
{
	MtBuilder builder = {.condition = condition, .dry_run = dry_run};

	return build(&builder, qual, false);
}
