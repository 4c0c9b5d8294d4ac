/*
 * rewrite.c
 *		Restate an expression in terms that have kernels.
 */
#include "compat.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "exec/expr/compare.h"
#include "exec/expr/text.h"

/* Each further argument of GREATEST triples the expression. */
#define MAX_EXTREME_ARGS 4
#define MAX_ARRAY_ELEMENTS 32

static Expr *
make_test(Oid operator, Expr * left, Expr *right, Oid collation)
{
	Expr *test =
		make_opclause(operator, BOOLOID, false, left, right, InvalidOid, collation);

	set_opfuncid((OpExpr *) test);
	return test;
}

/* GREATEST(a, b) is CASE WHEN a IS NULL OR b > a THEN b ELSE a END. */
static Expr *
extreme_as_case(MinMaxExpr *source)
{
	const TypeCacheEntry *type =
		lookup_type_cache(source->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid beats = source->op == IS_GREATEST ? type->gt_opr : type->lt_opr;
	Expr *best = linitial(source->args);
	ListCell *cell;

	if (list_length(source->args) > MAX_EXTREME_ARGS ||
		mt_kernel_find(get_opcode(beats)) == NULL ||
		!mt_expr_is_repeatable((Expr *) source))
		return NULL;
	for_each_from (cell, source->args, 1)
	{
		NullTest *is_null = makeNode(NullTest);
		CaseWhen *when = makeNode(CaseWhen);
		CaseExpr *choice = makeNode(CaseExpr);

		is_null->arg = best;
		is_null->nulltesttype = IS_NULL;
		when->expr = make_orclause(list_make2(
			is_null, make_test(beats, lfirst(cell), best, source->inputcollid)));
		when->result = lfirst(cell);
		choice->casetype = source->minmaxtype;
		choice->casecollid = source->minmaxcollid;
		choice->args = list_make1(when);
		choice->defresult = best;
		best = (Expr *) choice;
	}
	return best;
}

static Expr *
make_text(MtBytes text, Oid collation)
{
	return (Expr *) makeConst(
		TEXTOID, -1, collation, -1,
		PointerGetDatum(cstring_to_text_with_len(text.data, text.length)), false,
		false);
}

/* a || b, or b alone if there is no a. */
static Expr *
joined(Expr *a, Expr *b, Oid collation)
{
	return a == NULL
			   ? b
			   : (Expr *) makeFuncExpr(F_TEXTCAT, TEXTOID, list_make2(a, b), collation,
									   collation, COERCE_EXPLICIT_CALL);
}

/* coalesce(prefix || value::text, ''), where the cast is the type's output function. */
static Expr *
text_or_empty(Expr *prefix, Expr *value, Oid collation)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);

	if (exprType((Node *) value) != TEXTOID)
	{
		CoerceViaIO *cast = makeNode(CoerceViaIO);

		cast->arg = value;
		cast->resulttype = TEXTOID;
		cast->resultcollid = collation;
		value = (Expr *) cast;
	}
	coalesce->coalescetype = TEXTOID;
	coalesce->coalescecollid = collation;
	coalesce->args = list_make2(joined(prefix, value, collation),
								make_text((MtBytes){"", 0}, collation));
	return (Expr *) coalesce;
}

static bool
is_value(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull;
}

static Expr *
concat_as_operators(const FuncExpr *source)
{
	Expr *result = NULL;
	ListCell *cell;

	foreach (cell, source->args)
		result = joined(result, text_or_empty(NULL, lfirst(cell), source->funccollid),
						source->funccollid);
	return result;
}

/* Each value gets the separator before it, and the first is then cut off. */
static Expr *
separated_as_operators(const FuncExpr *source)
{
	Const *separator = linitial(source->args);
	Oid collation = source->funccollid;
	Expr *result = NULL;
	ListCell *cell;

	if (!is_value((Node *) separator))
		return NULL;
	for_each_from (cell, source->args, 1)
		result =
			joined(result, text_or_empty((Expr *) separator, lfirst(cell), collation),
				   collation);

	Const *start = makeConst(
		INT4OID, -1, InvalidOid, sizeof(int32),
		Int32GetDatum(pg_mbstrlen(TextDatumGetCString(separator->constvalue)) + 1),
		false, true);

	return (Expr *) makeFuncExpr(F_SUBSTR_TEXT_INT4, TEXTOID, list_make2(result, start),
								 collation, collation, COERCE_EXPLICIT_CALL);
}

/* For a format that has a plain %s for each value, and no other %. */
static Expr *
format_as_operators(const FuncExpr *source)
{
	const Const *format = linitial(source->args);
	Oid collation = source->funccollid;
	Expr *result = NULL;
	ListCell *cell;

	if (!is_value((const Node *) format))
		return NULL;

	const char *at = TextDatumGetCString(format->constvalue);

	for_each_from (cell, source->args, 1)
	{
		int length = (int) strcspn(at, "%");

		if (strncmp(at + length, "%s", 2) != 0)
			return NULL;
		if (length > 0)
			result =
				joined(result, make_text((MtBytes){at, length}, collation), collation);
		result =
			joined(result, text_or_empty(NULL, lfirst(cell), collation), collation);
		at += length + 2;
	}
	if (strchr(at, '%') != NULL)
		return NULL;
	return *at == '\0'
			   ? result
			   : joined(result, make_text((MtBytes){at, (int) strlen(at)}, collation),
						collation);
}

static Expr *
call_as_operators(const FuncExpr *source)
{
	Expr *result = source->funcvariadic			   ? NULL
				   : source->funcid == F_CONCAT	   ? concat_as_operators(source)
				   : source->funcid == F_CONCAT_WS ? separated_as_operators(source)
				   : source->funcid == F_FORMAT_TEXT_ANY ? format_as_operators(source)
														 : NULL;

	if (result != NULL)
		mt_check_function_use(source->funcid);
	return result;
}

/* ILIKE lowers both sides, so it equals this if the pattern is in lower case. */
static Expr *
lowered_like_as_ilike(const OpExpr *source)
{
	if (source->opfuncid != F_TEXTLIKE && source->opfuncid != F_TEXTNLIKE)
		return NULL;

	const FuncExpr *call = linitial(source->args);
	Const *pattern = lsecond(source->args);

	if (!IsA(call, FuncExpr) || call->funcid != F_LOWER_TEXT ||
		!is_value((Node *) pattern) || call->inputcollid != source->inputcollid ||
		!mt_collation_is_deterministic(source->inputcollid))
		return NULL;
	for (const char *at = TextDatumGetCString(pattern->constvalue); *at != '\0'; at++)
		if (IS_HIGHBIT_SET(*at) || mt_ascii_lower(*at) != *at)
			return NULL;
	mt_check_function_use(call->funcid);
	mt_check_function_use(source->opfuncid);
	return make_test(source->opfuncid == F_TEXTLIKE ? OID_TEXT_ICLIKE_OP
													: get_negator(OID_TEXT_ICLIKE_OP),
					 linitial(call->args), (Expr *) pattern, source->inputcollid);
}

/* For operators such as LIKE ANY, which no set can serve. */
static Expr *
array_test_as_junction(ScalarArrayOpExpr *source)
{
	const Const *constant = lsecond(source->args);
	List *tests = NIL;

	set_sa_opfuncid(source);
	if (!is_value((const Node *) constant) ||
		mt_kernel_find(source->opfuncid) == NULL ||
		!mt_expr_is_repeatable((Expr *) source))
		return NULL;

	MtElements array = mt_array_elements(constant->constvalue);

	if (array.count == 0 || array.count > MAX_ARRAY_ELEMENTS ||
		(!memchr(array.nulls, true, array.count) &&
		 mt_comparand_of(source->opfuncid, source->inputcollid,
						 source->useOr ? MT_EQUAL : MT_UNEQUAL) != MT_AS_OTHER))
		return NULL;
	for (int i = 0; i < array.count; i++)
		tests = lappend(tests, make_test(source->opno, linitial(source->args),
										 (Expr *) makeConst(
											 array.type.oid, -1, constant->constcollid,
											 array.type.length, array.values[i],
											 array.nulls[i], array.type.by_value),
										 source->inputcollid));
	return source->useOr ? make_orclause(tests) : make_andclause(tests);
}

Expr *
mt_expr_rewrite(Expr *source)
{
	switch (nodeTag(source))
	{
		case T_MinMaxExpr:
			return extreme_as_case((MinMaxExpr *) source);
		case T_FuncExpr:
			return call_as_operators((FuncExpr *) source);
		case T_OpExpr:
			return lowered_like_as_ilike((OpExpr *) source);
		case T_ScalarArrayOpExpr:
			return array_test_as_junction((ScalarArrayOpExpr *) source);
		default:
			return NULL;
	}
}
