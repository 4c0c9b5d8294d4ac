/*
 * key.h
 *		Compare rows of different batches by the table's sort key.
 *
 * A batch's keys are evaluated once, into plain arrays.  Keys that order as
 * integers are then compared inline, and others by their type's function.
 */
#ifndef MT_PART_KEY_H
#define MT_PART_KEY_H

#include "schema/schema.h"

typedef struct MtKeyOrder
{
	const MtSchema *schema;
	int nkeys;
	SortSupport support;	  /* per key, for ApplySortComparator */
	MtEvaluator **evaluators; /* per key; NULL for a plain column */
	bool all_ints;			  /* every key has int_order and ascends */
} MtKeyOrder;

/* One expression of the key, for each row of a batch. */
typedef struct MtKeyColumn
{
	const Datum *values;
	const bool *nulls; /* NULL if no row is null */
} MtKeyColumn;

/* It lives in the current memory context. */
extern MtKeyOrder *mt_key_order_create(const MtSchema *schema);

/* An array of nkeys columns, in the batch's arena. */
extern const MtKeyColumn *mt_key_columns(MtKeyOrder *order, MtBatch *batch);

/* Any vector as a Datum per row. */
extern MtKeyColumn mt_key_column_of(MtArena *arena, const MtVector *vector,
									const MtType *type, int nrows);

/* Negative, 0 or positive as row i of a is stored before, with or after j of b. */
static inline int
mt_key_compare(const MtKeyOrder *order, const MtKeyColumn *a, int i,
			   const MtKeyColumn *b, int j)
{
	for (int k = 0; k < order->nkeys; k++)
	{
		bool a_null = a[k].nulls != NULL && a[k].nulls[i];
		bool b_null = b[k].nulls != NULL && b[k].nulls[j];
		Datum x = a[k].values[i];
		Datum y = b[k].values[j];
		int result;

		if (order->all_ints && !a_null && !b_null)
			result = ((int64) x > (int64) y) - ((int64) x < (int64) y);
		else
			result = ApplySortComparator(x, a_null, y, b_null, &order->support[k]);
		if (result != 0)
			return result;
	}
	return 0;
}

#endif
