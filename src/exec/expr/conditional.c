/*
 * conditional.c
 *		CASE, COALESCE and NULLIF.
 *
 * Each row takes one branch, which is evaluated for its own rows only.
 */
#include "compat.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "column/simd.h"
#include "exec/expr/kernel.h"

/* The branches that rows have taken so far. */
typedef struct Branches
{
	MtBatch *batch;
	int count;
	const MtVector **values; /* for the branch's rows alone */
	const uint64 **masks;
	bool all_constant;
} Branches;

static Branches
start_branches(MtBatch *batch, int limit)
{
	return (Branches){.batch = batch,
					  .values = mt_arena_array(batch->arena, const MtVector *, limit),
					  .masks = mt_arena_array(batch->arena, const uint64 *, limit),
					  .all_constant = true};
}

static void
add_branch(Branches *branches, const MtVector *value, const uint64 *mask)
{
	branches->all_constant &= value->shape == MT_CONSTANT;
	branches->values[branches->count] = value;
	branches->masks[branches->count++] = mask;
}

static const MtVector *
eval_masked(MtExpr *expr, MtBatch *batch, const uint64 *mask)
{
	int count;

	if (expr->invariant)
		return mt_expr_eval(expr, batch);

	const MtRow *rows = mt_bits_rows(batch->arena, mask, batch->nrows, &count);

	return mt_expr_eval_rows(expr, batch, rows, count);
}

static void
take_branch(Branches *branches, MtExpr *expr, const uint64 *mask)
{
	if (mt_bits_count(mask, branches->batch->nrows) > 0)
		add_branch(branches, eval_masked(expr, branches->batch, mask), mask);
}

/* A null has no scale of its own, so it need not make the others' vary. */
static void
match_null_scales(Branches *branches)
{
	int scale = 0;

	for (int b = 0; b < branches->count; b++)
		scale = Max(scale, branches->values[b]->scale);
	for (int b = 0; b < branches->count; b++)
	{
		const MtVector *value = branches->values[b];

		if (value->rep == MT_REP_DECIMAL && value->shape == MT_CONSTANT &&
			mt_vector_entry_is_null(value, 0))
		{
			MtVector *scaled = mt_vector_copy(branches->batch->arena, value);

			scaled->scale = scale;
			scaled->display_scales = NULL;
			branches->values[b] = scaled;
		}
	}
}

/* Constant branches become the entries of a dictionary. */
static const MtVector *
join_branches(Branches *branches)
{
	MtArena *arena = branches->batch->arena;
	int n = branches->batch->nrows;
	int count = branches->count;

	if (count == 1)
		return branches->values[0];

	const MtRow **targets = mt_arena_array(arena, const MtRow *, count);
	int *sizes = mt_arena_array(arena, int, count);

	match_null_scales(branches);
	if (!branches->all_constant)
	{
		for (int b = 0; b < count; b++)
			targets[b] = mt_bits_rows(arena, branches->masks[b], n, &sizes[b]);
		return mt_vector_scatter(arena, count, branches->values, targets, sizes, n);
	}

	MtRow *codes = mt_arena_array0(arena, MtRow, n);

	for (int b = 0; b < count; b++)
	{
		targets[b] = mt_all_rows() + b;
		sizes[b] = 1;
		if (b > 0)
			mt_bits_assign(codes, branches->masks[b], n, (MtRow) b);
	}

	MtVector *result =
		mt_vector_copy(arena, mt_vector_scatter(arena, count, branches->values, targets,
												sizes, count));

	result->shape = MT_DICTIONARY;
	result->codes = codes;
	result->all_entries_used = true;
	return result;
}

/* The arguments are pairs of a condition and a result, then the default. */
static const MtVector *
compute_case(MtExpr *expr, MtBatch *batch)
{
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	Branches branches = start_branches(batch, expr->nargs / 2 + 1);
	const uint64 *open = mt_bits_filled(arena, n, true);

	for (int a = 0; a + 1 < expr->nargs && mt_bits_count(open, n) > 0; a += 2)
	{
		const uint64 *taken = mt_bits_and(
			arena, open, mt_expr_decide_among(expr->args[a], batch, open).yes, n);

		take_branch(&branches, expr->args[a + 1], taken);
		open = mt_bits_without(arena, open, taken, n);
	}
	take_branch(&branches, expr->args[expr->nargs - 1], open);
	return join_branches(&branches);
}

/* Finds nodes that give a CaseTestExpr a meaning of their own. */
static bool
rebinds_case_test(Node *node, void *context)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
		case T_Const:
		case T_Param:
		case T_List:
		case T_OpExpr:
		case T_FuncExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_CaseTestExpr:
			return expression_tree_walker(node, rebinds_case_test, context);
		default:
			return true;
	}
}

static Node *
replace_case_test(Node *node, void *operand)
{
	if (node != NULL && IsA(node, CaseTestExpr))
		return operand;
	return expression_tree_mutator(node, replace_case_test, operand);
}

bool
mt_build_case(MtExpr *expr)
{
	const CaseExpr *source = castNode(CaseExpr, expr->source);
	List *args = NIL;
	ListCell *cell;

	if (source->arg != NULL && !mt_expr_is_repeatable(source->arg))
		return false;
	foreach (cell, source->args)
	{
		const CaseWhen *when = lfirst(cell);
		Node *condition = (Node *) when->expr;

		if (source->arg != NULL)
		{
			if (rebinds_case_test(condition, NULL))
				return false;
			condition = replace_case_test(condition, source->arg);
		}
		args = lappend(lappend(args, condition), when->result);
	}
	mt_expr_compile_args(expr, lappend(args, source->defresult));
	expr->compute = compute_case;
	expr->infallible = true;
	return true;
}

static MT_KERNEL void
replace_words(int64 *restrict out, const int64 *restrict words,
			  const uint8 *restrict nulls, int64 word, int n)
{
	for (int i = 0; i < n; i++)
		out[i] = words[i] ^ ((words[i] ^ word) & -(int64) nulls[i]);
}

static MT_KERNEL void
replace_scales(uint8 *restrict scales, const uint8 *restrict nulls, uint8 scale, int n)
{
	for (int i = 0; i < n; i++)
		scales[i] = nulls[i] ? scale : scales[i];
}

/* The vector with a constant in place of its null entries, or NULL if they do not mix.
 */
static const MtVector *
fill_nulls(MtArena *arena, const MtVector *vector, const MtVector *constant)
{
	int n = vector->nentries;

	if (vector->rep != constant->rep || mt_vector_entry_is_null(constant, 0))
		return NULL;
	if (vector->rep == MT_REP_DECIMAL)
	{
		int scale = Max(vector->scale, constant->scale);

		vector = mt_vector_rescale(arena, vector, scale);
		constant = mt_vector_rescale(arena, constant, scale);
		if (vector == NULL || constant == NULL)
			return NULL;
	}

	MtVector *result = mt_vector_copy(arena, vector);
	const uint8 *nulls = (const uint8 *) vector->nulls;
	int64 *words = mt_arena_array(arena, int64, n);

	replace_words(words, vector->ints, nulls, constant->ints[0], n);
	if (vector->display_scales != NULL || constant->display_scales != NULL)
	{
		uint8 *scales = mt_display_scales(arena, vector, n);

		replace_scales(scales, nulls, (uint8) mt_display_scale(constant, 0), n);
		result->display_scales = scales;
	}
	result->ints = words;
	result->nulls = NULL;
	result->min = Min(vector->min, constant->ints[0]);
	result->max = Max(vector->max, constant->ints[0]);
	result->bytes_begin = result->bytes_end = NULL;
	return result;
}

static const MtVector *
coalesce_from(MtExpr *expr, int first, MtBatch *batch)
{
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	const MtVector *value = mt_expr_eval(expr->args[first], batch);
	const uint64 *missing =
		first + 1 < expr->nargs ? mt_null_rows(arena, value, n) : NULL;
	int count = missing != NULL ? mt_bits_count(missing, n) : 0;

	if (count == 0)
		return value;
	check_stack_depth();
	if (count == n)
		return coalesce_from(expr, first + 1, batch);
	if (expr->args[first + 1]->invariant)
	{
		const MtVector *filled =
			fill_nulls(arena, value, mt_expr_eval(expr->args[first + 1], batch));

		if (filled != NULL)
			return filled;
	}

	Branches branches = start_branches(batch, 2);
	const uint64 *present = mt_bits_not(arena, missing, n);
	const MtRow *rows = mt_bits_rows(arena, present, n, &count);

	add_branch(&branches, mt_vector_gather(arena, value, rows, count), present);
	rows = mt_bits_rows(arena, missing, n, &count);
	add_branch(&branches,
			   coalesce_from(expr, first + 1, mt_batch_select(batch, rows, count)),
			   missing);
	return join_branches(&branches);
}

static const MtVector *
compute_coalesce(MtExpr *expr, MtBatch *batch)
{
	return coalesce_from(expr, 0, batch);
}

void
mt_build_coalesce(MtExpr *expr)
{
	mt_expr_compile_args(expr, castNode(CoalesceExpr, expr->source)->args);
	expr->compute = compute_coalesce;
	expr->infallible = true;
}

static const MtVector *
compute_nullif(MtExpr *expr, MtBatch *batch)
{
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	int count;
	const MtVector *value = mt_expr_eval(expr->args[0], batch);
	const MtRow *rows =
		mt_bits_rows(arena, mt_expr_decide(expr->args[2], batch).yes, n, &count);

	if (count == 0)
		return value;

	/* Against one value, rows that share an entry share the answer. */
	MtVector *result = mt_vector_copy(
		arena, expr->args[1]->invariant ? value : mt_vector_flatten(arena, value, n));
	bool *nulls = mt_arena_array0(arena, bool, result->nentries);

	if (result->nulls != NULL)
		memcpy(nulls, result->nulls, result->nentries);
	for (int i = 0; i < count; i++)
		nulls[mt_vector_entry(result, rows[i])] = true;
	result->nulls = nulls;
	return result;
}

bool
mt_build_nullif(MtExpr *expr)
{
	if (!mt_build_over_equality(expr))
		return false;
	expr->compute = compute_nullif;
	return true;
}
