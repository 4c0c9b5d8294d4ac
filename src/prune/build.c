/*
 * build.c
 *		Translate a qual into the nodes of a condition.
 *
 * Each function builds the rows for which an expression is true or, if negate
 * is set, for which it is false.
 */
#include "compat.h"

#include <math.h>

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "column/decimal.h"
#include "prune/node.h"

/* An array that is not a set becomes a node for each element, up to this many. */
#define MAX_EXPANDED_ELEMENTS 200

#define KNOWN_OPERATORS 4

#define ANY_OUTCOME (MT_LESS | MT_EQUAL | MT_GREATER)

/* An operator of a type's default btree family, with the row's side on the left. */
typedef struct Operator
{
	Oid oid; /* as written */
	bool commuted;
	Oid opfamily;
	int outcomes; /* 0 if it is not in the family */
	Oid left_type;
	Oid right_type;
	int16 right_length;
	FmgrInfo *cross_compare; /* looked up on first use */
} Operator;

typedef struct Builder
{
	MtCondition *condition;
	bool dry_run;

	/* A long IN list repeats the same few. */
	Operator operators[KNOWN_OPERATORS];
	int noperators;
} Builder;

/* The side of a comparison that depends on the row, and how it is compared. */
typedef struct Operand
{
	Expr *expr;
	MtTerm *term; /* NULL if it is none, but may be a function of one */
	Operator *op;
	Oid collation;
} Operand;

static MtNode *build(Builder *builder, Expr *expr, bool negate);

static MtNode *
unknown(void)
{
	return mt_node_make(MT_NODE_UNKNOWN);
}

/* What a dry run gives for a qual that it could use. */
static MtNode *
placeholder(void)
{
	return mt_node_is_null(NULL);
}

static int
mirror(int outcomes)
{
	return (outcomes & MT_EQUAL) | (outcomes & MT_LESS ? MT_GREATER : 0) |
		   (outcomes & MT_GREATER ? MT_LESS : 0);
}

static void
describe_operator(Operator *op)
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
		op->outcomes = mirror(op->outcomes);
}

static Operator *
find_operator(Builder *builder, Oid oid, Oid opfamily, bool commuted)
{
	Operator *op;

	for (int i = 0; i < Min(builder->noperators, KNOWN_OPERATORS); i++)
	{
		op = &builder->operators[i];
		if (op->oid == oid && op->opfamily == opfamily && op->commuted == commuted)
			return op;
	}
	op = &builder->operators[builder->noperators++ % KNOWN_OPERATORS];
	*op = (Operator){.oid = oid, .opfamily = opfamily, .commuted = commuted};
	describe_operator(op);
	return op;
}

static bool
make_operand(Builder *builder, Expr *expr, Oid opno, Oid collation, bool commuted,
			 Operand *operand)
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
	*operand = (Operand){expr, term, find_operator(builder, opno, opfamily, commuted),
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

/* False if no term compares the operand as the operator does. */
static bool
choose_collation(const Builder *builder, Operand *operand, int outcomes)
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
whole_neighbours(const Operator *op, Datum value, int64 *below, int64 *above)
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

static MtNode *
build_whole_comparison(const Builder *builder, const Operand *operand, int outcomes,
					   Datum value)
{
	const Operator *op = operand->op;
	int64 below;
	int64 above;

	if (!whole_neighbours(op, value, &below, &above))
		return unknown();
	if (mt_is_datetime(op->left_type) && op->left_type != op->right_type)
		return mt_build_datetime_comparison(builder->condition, operand->expr,
											op->left_type, op->right_type, below,
											outcomes);

	MtInterval wanted = mt_interval_of(outcomes, below, above);

	if (operand->term != NULL)
		return mt_node_int_range(operand->term, wanted.low, wanted.high);
	return mt_build_preimage(builder->condition, operand->expr, wanted);
}

static FmgrInfo *
comparison_function(const Operand *operand)
{
	Operator *op = operand->op;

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

/* The rows whose operand compares with a value, not NULL, in one of the outcomes. */
static MtNode *
build_outcomes(const Builder *builder, const Operand *operand, int outcomes,
			   Datum value)
{
	MtTerm *term = operand->term;

	if (outcomes == (MT_LESS | MT_GREATER))
		return mt_node_or(
			list_make2(build_outcomes(builder, operand, MT_LESS, value),
					   build_outcomes(builder, operand, MT_GREATER, value)));
	if (term == NULL || term->type.int_order)
		return build_whole_comparison(builder, operand, outcomes, value);

	MtBound bound = {true, (outcomes & MT_EQUAL) != 0, value,
					 comparison_function(operand)};

	if (bound.compare == NULL)
		return unknown();
	if (outcomes == MT_EQUAL && bound.compare == term->compare)
		return mt_node_point(term, value);
	return mt_node_range(term, outcomes & MT_LESS ? (MtBound){0} : bound,
						 outcomes & MT_GREATER ? (MtBound){0} : bound);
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
wanted_outcomes(const Operator *op, bool negate, Variant variant)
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

static MtNode *
build_comparison(Builder *builder, Oid opno, Oid collation, Expr *left, Expr *right,
				 bool negate, Variant variant)
{
	bool commuted = !mt_is_constant(builder->condition, right);
	Operand operand;

	if ((commuted && !mt_is_constant(builder->condition, left)) ||
		!make_operand(builder, commuted ? right : left, opno, collation, commuted,
					  &operand))
		return unknown();

	int outcomes = wanted_outcomes(operand.op, negate, variant);

	if (!choose_collation(builder, &operand, outcomes))
		return unknown();
	if (builder->dry_run)
		return placeholder();

	Datum value;
	MtNode *valueless =
		mt_evaluate_constant(builder->condition, commuted ? left : right, &value);

	return valueless != NULL ? valueless
							 : build_outcomes(builder, &operand, outcomes, value);
}

static MtNode *
build_set(const Operand *operand, Datum *values, const bool *nulls, int count)
{
	MtTuples tuples = {1, 0, palloc(sizeof(MtTerm *)), values};

	tuples.terms[0] = operand->term;
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			values[tuples.count++] =
				operand->term->type.int_order
					? Int64GetDatum(mt_datum_int(values[i], operand->op->right_length))
					: values[i];
	return mt_node_set(tuples);
}

static bool
values_fit_term(const Operand *operand)
{
	const Operator *op = operand->op;

	return operand->term != NULL &&
		   (op->left_type == op->right_type ||
			(operand->term->type.int_order && !mt_is_datetime(op->left_type)));
}

static MtNode *
build_array_comparison(Builder *builder, const ScalarArrayOpExpr *expr, bool negate)
{
	Operand operand;

	if (!mt_is_constant(builder->condition, lsecond(expr->args)) ||
		!make_operand(builder, linitial(expr->args), expr->opno, expr->inputcollid,
					  false, &operand))
		return unknown();

	int outcomes = wanted_outcomes(operand.op, negate, AS_WRITTEN);
	bool any = expr->useOr != negate;

	if (!choose_collation(builder, &operand, outcomes))
		return unknown();
	if (builder->dry_run)
		return placeholder();

	Datum datum;
	MtNode *valueless =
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
		nodes = lappend(
			nodes, nulls[i] ? mt_node_make(MT_NODE_FALSE)
							: build_outcomes(builder, &operand, outcomes, values[i]));
	return any ? mt_node_or(nodes) : mt_node_and(nodes);
}

static MtNode *
build_row_field(Builder *builder, const RowCompareExpr *expr, int field, bool negate,
				Variant variant)
{
	return build_comparison(builder, list_nth_oid(expr->opnos, field),
							list_nth_oid(expr->inputcollids, field),
							list_nth(expr->largs, field), list_nth(expr->rargs, field),
							negate, variant);
}

/* (a, b) > (x, y) is a >= x AND (a > x OR (a = x AND b > y)). */
static MtNode *
build_row_comparison(Builder *builder, const RowCompareExpr *expr, bool negate)
{
	int last = list_length(expr->opnos) - 1;
	MtNode *rest = build_row_field(builder, expr, last, negate, AS_WRITTEN);

	for (int field = last - 1; field >= 0; field--)
	{
		MtNode *tie = build_row_field(builder, expr, field, negate, ONLY_EQUAL);
		MtNode *decided = build_row_field(builder, expr, field, negate, STRICTLY);

		rest = mt_node_or(list_make2(decided, mt_node_and(list_make2(tie, rest))));
	}

	MtNode *leading = build_row_field(builder, expr, 0, negate, OR_EQUAL);

	return mt_node_and(list_make2(leading, rest));
}

static MtNode *
build_pattern_match(const Builder *builder, Oid function, List *args, Oid collation,
					bool negate)
{
	MtTerm *term = mt_pattern_term(builder->condition, linitial(args), collation);

	if (term == NULL || !mt_is_constant(builder->condition, lsecond(args)))
		return unknown();
	if (builder->dry_run && !IsA(lsecond(args), Const))
		return placeholder();

	Datum pattern;
	MtNode *valueless =
		mt_evaluate_constant(builder->condition, lsecond(args), &pattern);

	return valueless != NULL ? valueless
							 : mt_build_pattern(term, function, pattern, negate);
}

static MtNode *
build_operator(Builder *builder, OpExpr *expr, bool negate)
{
	if (list_length(expr->args) != 2)
		return unknown();
	set_opfuncid(expr);
	if (mt_is_pattern_match(expr->opfuncid))
		return build_pattern_match(builder, expr->opfuncid, expr->args,
								   expr->inputcollid, negate);
	return build_comparison(builder, expr->opno, expr->inputcollid,
							linitial(expr->args), lsecond(expr->args), negate,
							AS_WRITTEN);
}

static MtNode *
build_null_test(const Builder *builder, Expr *arg, bool wants_null)
{
	MtTerm *term = mt_find_term(builder->condition, arg);

	if (term == NULL)
		return unknown();
	return wants_null ? mt_node_is_null(term)
					  : mt_node_range(term, (MtBound){0}, (MtBound){0});
}

static MtNode *
build_boolean_test(Builder *builder, const BooleanTest *test, bool negate)
{
	BoolTestType type = test->booltesttype;
	bool is_not = (type == IS_NOT_TRUE || type == IS_NOT_FALSE ||
				   type == IS_NOT_UNKNOWN) != negate;
	bool about_false = type == IS_FALSE || type == IS_NOT_FALSE;

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return build_null_test(builder, test->arg, !is_not);
	if (!is_not)
		return build(builder, test->arg, about_false);
	return mt_node_or(list_make2(build(builder, test->arg, !about_false),
								 build_null_test(builder, test->arg, true)));
}

/* Like the executor, it stops at a constant that decides, so "$1 = 0 OR" guards. */
static MtNode *
build_junction(Builder *builder, const BoolExpr *expr, bool negate)
{
	bool any = (expr->boolop == OR_EXPR) != negate;
	List *nodes = NIL;
	ListCell *cell;

	if (expr->boolop == NOT_EXPR)
		return build(builder, linitial(expr->args), !negate);
	foreach (cell, expr->args)
	{
		MtNode *node = build(builder, lfirst(cell), negate);

		if (any ? node->kind == MT_NODE_TRUE || node->kind == MT_NODE_UNKNOWN
				: node->kind == MT_NODE_FALSE)
			return node;
		nodes = lappend(nodes, node);
	}
	return any ? mt_node_or(nodes) : mt_node_and(nodes);
}

static MtNode *
build_constant(const Builder *builder, Expr *expr, bool negate)
{
	if (builder->dry_run)
		return placeholder();

	Datum value;
	MtNode *valueless = mt_evaluate_constant(builder->condition, expr, &value);

	if (valueless != NULL)
		return valueless;
	return mt_node_make(DatumGetBool(value) != negate ? MT_NODE_TRUE : MT_NODE_FALSE);
}

static MtNode *
build(Builder *builder, Expr *expr, bool negate)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(expr, BoolExpr))
		return build_junction(builder, (BoolExpr *) expr, negate);
	if (mt_is_constant(builder->condition, expr))
		return build_constant(builder, expr, negate);
	if (IsA(expr, OpExpr))
		return build_operator(builder, (OpExpr *) expr, negate);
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
	return mt_node_point(term, BoolGetDatum(!negate));
}

MtNode *
mt_build_qual(MtCondition *condition, Expr *qual, bool dry_run)
{
	Builder builder = {.condition = condition, .dry_run = dry_run};

	return build(&builder, qual, false);
}
