/*
 * conditional.c
 *		CASE, COALESCE and NULLIF.
 *
 * Each row takes one branch, which is evaluated for its own rows only.
 */
#include "compat.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "column/loops.h"
#include "column/simd.h"
#include "exec/expr/kernel.h"

/* The branches that rows have taken so far. */
typedef struct Branches
{
	MtBatch *batch;
	int count;
	const MtVector **values; /* for the branch's rows alone */
	const uint64 **masks;
	int varying_rows; /* those whose branch is not constant */
} Branches;

static Branches
start_branches(MtBatch *batch, int limit)
{
	return (Branches){.batch = batch,
					  .values = mt_arena_array(batch->arena, const MtVector *, limit),
					  .masks = mt_arena_array(batch->arena, const uint64 *, limit)};
}

static void
add_branch(Branches *branches, const MtVector *value, const uint64 *mask)
{
	if (value->shape != MT_CONSTANT)
		branches->varying_rows += mt_bits_count(mask, branches->batch->nrows);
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

/* Where nearly all rows take constant branches, the result is a dictionary. */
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
	if (branches->varying_rows > n / MT_SPARSE_ROWS)
	{
		for (int b = 0; b < count; b++)
			targets[b] = mt_bits_rows(arena, branches->masks[b], n, &sizes[b]);
		return mt_vector_scatter(arena, count, branches->values, targets, sizes, n);
	}

	MtRow *codes = mt_arena_array0(arena, MtRow, n);
	int nentries = 0;

	for (int b = 0; b < count; nentries += sizes[b++])
	{
		targets[b] = mt_all_rows() + nentries;
		sizes[b] = 1;
		if (branches->values[b]->shape != MT_CONSTANT)
		{
			const MtRow *rows = mt_bits_rows(arena, branches->masks[b], n, &sizes[b]);

			for (int i = 0; i < sizes[b]; i++)
				codes[rows[i]] = (MtRow) (nentries + i);
		}
		else if (b > 0)
			mt_bits_assign(codes, branches->masks[b], n, (MtRow) nentries);
	}

	MtVector *result =
		mt_vector_copy(arena, mt_vector_scatter(arena, count, branches->values, targets,
												sizes, nentries));

	result->shape = MT_DICTIONARY;
	result->codes = codes;
	result->all_entries_used = true;
	return result;
}

static MT_KERNEL void
replace_bytes(uint8 *restrict bytes, const uint8 *restrict marks, uint8 byte, int n)
{
	for (int i = 0; i < n; i++)
		bytes[i] ^= (bytes[i] ^ byte) & -marks[i];
}

/* The vector with a constant in place of some entries, or NULL if they do not mix. */
static const MtVector *
replace_entries(MtArena *arena, const MtVector *vector, const bool *replaced,
				const MtVector *constant)
{
	bool to_null = mt_vector_entry_is_null(constant, 0);
	int n = vector->nentries;
	const bool *nulls = to_null ? replaced : NULL;

	if (vector->nulls != NULL && vector->nulls != replaced)
	{
		uint8 *merged = memcpy(mt_arena_alloc(arena, n), vector->nulls, n);

		replace_bytes(merged, (const uint8 *) replaced, to_null, n);
		nulls = (const bool *) merged;
	}
	if (to_null)
	{
		MtVector *result = mt_vector_copy(arena, vector);

		result->nulls = nulls;
		return result;
	}
	if (vector->rep != constant->rep)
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
	const uint8 *marks = (const uint8 *) replaced;
	int64 *words = mt_arena_array(arena, int64, n);

	mt_replace_words(words, vector->ints, marks, constant->ints[0], n);
	if (vector->display_scales != NULL || constant->display_scales != NULL)
	{
		uint8 *scales = mt_display_scales(arena, vector, n);

		replace_bytes(scales, marks, (uint8) mt_display_scale(constant, 0), n);
		result->display_scales = scales;
	}
	result->ints = words;
	result->nulls = nulls;
	result->min = Min(vector->min, constant->ints[0]);
	result->max = Max(vector->max, constant->ints[0]);
	result->bytes_begin = result->bytes_end = NULL;
	return result;
}

/* A cheap value for the rows of a mask and a constant for the rest, or NULL. */
static const MtVector *
blend(MtExpr *value, MtExpr *constant, MtBatch *batch, const uint64 *mask)
{
	MtArena *arena = batch->arena;
	int n = batch->nrows;
	int count = mt_bits_count(mask, n);

	if (!constant->invariant || value->invariant || count == n ||
		count <= n / MT_SPARSE_ROWS || !mt_expr_is_cheap(value))
		return NULL;
	return replace_entries(arena,
						   mt_vector_flatten(arena, mt_expr_eval(value, batch), n),
						   mt_bits_to_bools(arena, mt_bits_not(arena, mask, n), n),
						   mt_expr_eval(constant, batch));
}

/* The arguments are pairs of a condition and a result, then the default. */
static const MtVector *
compute_case(MtExpr *expr, MtBatch *batch)
{
	MtArena *arena = batch->arena;
	MtExpr **args = expr->args;
	int n = batch->nrows;
	Branches branches = start_branches(batch, expr->nargs / 2 + 1);
	const uint64 *open = mt_bits_filled(arena, n, true);
	const MtVector *blended;

	for (int a = 0; a + 1 < expr->nargs && mt_bits_count(open, n) > 0; a += 2)
	{
		const uint64 *taken =
			mt_bits_and(arena, open, mt_expr_decide_among(args[a], batch, open).yes, n);

		open = mt_bits_without(arena, open, taken, n);
		if (expr->nargs == 3 && ((blended = blend(args[1], args[2], batch, taken)) ||
								 (blended = blend(args[2], args[1], batch, open))))
			return blended;
		take_branch(&branches, args[a + 1], taken);
	}
	take_branch(&branches, args[expr->nargs - 1], open);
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
		const MtVector *filled = replace_entries(
			arena, value, value->nulls, mt_expr_eval(expr->args[first + 1], batch));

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
