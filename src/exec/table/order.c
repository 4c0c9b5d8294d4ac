/*
 * order.c
 *		Sort stored rows as ORDER BY would.
 */
#include "compat.h"

#include "exec/table/order.h"

void
mt_order_refine(MtRowOrder *order, const MtRowStore *rows, const MtOrderKey *keys,
				int nkeys)
{
	MtSortKey *sort_keys = palloc(sizeof(MtSortKey) * nkeys);

	for (int k = 0; k < nkeys; k++)
	{
		const MtStore *values = &rows->columns[keys[k].column];
		const SortSupportData *support = &keys[k].support;

		sort_keys[k] = (MtSortKey){mt_orders_as_words(values)	 ? MT_SORT_INTS
								   : values->rep == MT_REP_FLOAT ? MT_SORT_FLOATS
																 : MT_SORT_DATUMS,
								   values->words, values->nulls, support->ssup_reverse,
								   support->ssup_nulls_first, &values->type,
								   keys[k].operator, support->ssup_collation };
	}
	mt_row_order_refine(order, sort_keys, nkeys);
	pfree(sort_keys);
}
