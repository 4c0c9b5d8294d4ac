/*
 * split.c
 *		Divide wanted keys among the partitions that they would be stored in.
 *
 * Under a partition key such as supplier_id % 100, every partition's granules
 * span every supplier, so ranges alone would match each wanted key in all of them.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "prune/node.h"

static bool
cannot_fail(Oid function, List *args)
{
	const Const *divisor = args != NIL ? llast(args) : NULL;

	switch (function)
	{
		case F_INT2MOD:
		case F_INT4MOD:
		case F_INT8MOD:
		case F_MOD_INT2_INT2:
		case F_MOD_INT4_INT4:
		case F_MOD_INT8_INT8:
		case F_INT2DIV:
		case F_INT4DIV:
		case F_INT8DIV:
		case F_INT24DIV:
		case F_INT42DIV:
		case F_INT82DIV:
		case F_INT84DIV:
			return divisor != NULL && IsA(divisor, Const) && !divisor->constisnull &&
				   mt_datum_int(divisor->constvalue, divisor->constlen) > 0;
		case F_INT2AND:
		case F_INT4AND:
		case F_INT8AND:
		case F_INT2SHR:
		case F_INT4SHR:
		case F_INT8SHR:
		case F_HASHINT2:
		case F_HASHINT4:
		case F_HASHINT8:
		case F_HASHTEXT:
		case F_UUID_HASH:
		case F_LEFT:
		case F_RIGHT:
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
			return true;
		default:
			return get_func_leakproof(function);
	}
}

/* A wanted key need not be one that could be stored: 100 / x must not meet 0. */
static bool
may_fail(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, OpExpr))
	{
		if (!cannot_fail(((OpExpr *) node)->opfuncid, ((OpExpr *) node)->args))
			return true;
	}
	else if (IsA(node, FuncExpr))
	{
		if (!cannot_fail(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args))
			return true;
	}
	else if (!IsA(node, Var) && !IsA(node, Const) && !IsA(node, RelabelType) &&
			 !IsA(node, List))
		return true;
	return expression_tree_walker(node, may_fail, context);
}

/* Whether a wanted value can stand for any stored one that equals it, in a function. */
static bool
stands_for_equals(const MtTerm *term)
{
	return term->type.int_order || term->type.oid == UUIDOID ||
		   (term->opcintype == TEXTOID &&
			get_collation_isdeterministic(term->collation));
}

static bool
decides_partition(const MtSchema *schema, const MtTuples *tuples)
{
	const MtRowExpr *partition = &schema->partition->value;
	int column = -1;

	while ((column = bms_next_member(partition->inputs, column)) >= 0)
	{
		const MtTerm *input = NULL;

		for (int t = 0; t < tuples->width; t++)
			if (tuples->terms[t]->column == column)
				input = tuples->terms[t];
		if (input == NULL || !stands_for_equals(input) ||
			(schema->options.engine != MT_ENGINE_PLAIN && !input->follows_key))
			return false;
	}
	return !may_fail((Node *) partition->expr, NULL);
}

/* What it returns by reference is in the arena. */
static void
evaluate_partitions(MtCondition *condition, const MtTuples *tuples, MtArena *arena,
					Datum *partitions, bool *nulls)
{
	const MtSchema *schema = condition->schema;

	for (int first = 0; first < tuples->count; first += MT_BATCH_ROWS)
	{
		int nrows = Min(tuples->count - first, MT_BATCH_ROWS);
		MtBatch batch;

		mt_batch_init(&batch, arena, schema->ncolumns, nrows, NULL);
		for (int t = 0; t < tuples->width; t++)
		{
			const MtTerm *term = tuples->terms[t];

			if (term->column < 0 ||
				!bms_is_member(term->column, schema->partition->value.inputs))
				continue;

			Datum *values = mt_arena_array(arena, Datum, nrows);

			for (int i = 0; i < nrows; i++)
				values[i] = mt_tuple(tuples, first + i)[t];
			batch.columns[term->column] =
				mt_vector_from_datums(arena, &term->type, values, NULL, nrows);
		}

		const MtVector *result =
			mt_evaluate_batch(mt_partition_evaluator(condition), &batch);

		for (int i = 0; i < nrows; i++)
			partitions[first + i] = mt_vector_datum(
				result, &schema->partition->value.type, i, &nulls[first + i]);
	}
}

typedef struct Placement
{
	Datum partition;
	bool isnull;
	int tuple;
} Placement;

static inline int
compare_placements(const Placement *a, const Placement *b, SortSupport order)
{
	int result =
		ApplySortComparator(a->partition, a->isnull, b->partition, b->isnull, order);

	return result != 0 ? result : a->tuple - b->tuple;
}

#define ST_SORT sort_placements
#define ST_ELEMENT_TYPE Placement
#define ST_COMPARE(a, b, order) compare_placements(a, b, order)
#define ST_COMPARE_ARG_TYPE SortSupportData
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE

#include "lib/sort_template.h"

MtSplit *
mt_split_tuples(MtCondition *condition, const MtTuples *tuples)
{
	const MtSchema *schema = condition->schema;
	int count = tuples->count;

	if (schema->partition == NULL || tuples->width == 0 ||
		!decides_partition(schema, tuples))
		return NULL;

	MtSplit *split = palloc0(sizeof(MtSplit));
	Placement *placements = palloc_extended(sizeof(Placement) * count, MCXT_ALLOC_HUGE);
	Size tuple_size = sizeof(Datum) * tuples->width;

	split->partitions = palloc(sizeof(Datum) * count);
	split->partition_nulls = palloc(sizeof(bool) * count);
	mt_key_sort_support(schema->partition, &split->order, false);
	evaluate_partitions(condition, tuples, mt_arena_create(), split->partitions,
						split->partition_nulls);
	for (int i = 0; i < count; i++)
		placements[i] = (Placement){split->partitions[i], split->partition_nulls[i], i};
	sort_placements(placements, count, &split->order);

	split->tuples = *tuples;
	split->tuples.values = palloc_extended(tuple_size * count, MCXT_ALLOC_HUGE);
	for (int i = 0; i < count; i++)
	{
		split->partitions[i] = placements[i].partition;
		split->partition_nulls[i] = placements[i].isnull;
		memcpy(split->tuples.values + (Size) i * tuples->width,
			   mt_tuple(tuples, placements[i].tuple), tuple_size);
	}
	pfree(placements);
	return split;
}

/* The first tuple whose partition is after the given one or, unless past, at it. */
static int
find_boundary(MtSplit *split, Datum partition, bool isnull, bool past)
{
	int low = 0;
	int high = split->tuples.count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (ApplySortComparator(split->partitions[middle],
								split->partition_nulls[middle], partition, isnull,
								&split->order) < (int) past)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

MtTuples
mt_split_find(MtSplit *split, Datum partition, bool isnull)
{
	MtTuples found = split->tuples;
	int begin = find_boundary(split, partition, isnull, false);

	found.values += (Size) begin * found.width;
	found.count = find_boundary(split, partition, isnull, true) - begin;
	return found;
}
