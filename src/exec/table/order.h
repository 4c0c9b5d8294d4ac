/*
 * order.h
 *		Compare and sort stored rows as ORDER BY would.
 */
#ifndef MT_ORDER_H
#define MT_ORDER_H

#include "utils/float.h"
#include "utils/sortsupport.h"

#include "column/sort.h"
#include "exec/table/store.h"

/* The operator must be the default "<" or ">" of the type. */
static inline void
mt_order_init(SortSupport order, Oid operator, Oid collation, bool nulls_first)
{
	*order = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
							   .ssup_collation = collation,
							   .ssup_nulls_first = nulls_first};
	PrepareSortSupportFromOrderingOp(operator, order);
}

static inline bool
mt_orders_as_words(const MtStore *values)
{
	return values->type.int_order || values->rep == MT_REP_DECIMAL;
}

/* Negative if a sorts before b.  Both are in the store's form. */
static inline int
mt_order_values(SortSupport order, const MtStore *form, int64 a, bool a_is_null,
				int64 b, bool b_is_null)
{
	int result;

	if (a_is_null || b_is_null)
		return (a_is_null - b_is_null) * (order->ssup_nulls_first ? -1 : 1);
	if (mt_orders_as_words(form))
		result = (a > b) - (a < b);
	else if (form->rep == MT_REP_FLOAT)
		result = float8_cmp_internal(DatumGetFloat8(a), DatumGetFloat8(b));
	else
		result = order->comparator((Datum) a, (Datum) b, order);
	result = (result > 0) - (result < 0);
	return order->ssup_reverse ? -result : result;
}

static inline int
mt_order_rows(SortSupport order, const MtStore *values, uint32 a, uint32 b)
{
	return mt_order_values(order, values, values->words[a],
						   values->nulls != NULL && values->nulls[a], values->words[b],
						   values->nulls != NULL && values->nulls[b]);
}

/* One key of an order, over the columns of some rows. */
typedef struct MtOrderKey
{
	int column;
	Oid operator;
	SortSupportData support;
} MtOrderKey;

static inline int
mt_order_compare(const MtRowStore *rows, MtOrderKey *keys, int nkeys, uint32 a,
				 uint32 b)
{
	int order = 0;

	for (int k = 0; k < nkeys && order == 0; k++)
		order = mt_order_rows(&keys[k].support, &rows->columns[keys[k].column], a, b);
	return order;
}

/* As mt_row_order_refine(), for all of the store's rows. */
extern void mt_order_refine(MtRowOrder *order, const MtRowStore *rows,
							const MtOrderKey *keys, int nkeys);

#endif
