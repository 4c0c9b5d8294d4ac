/*
 * key.c
 *		Evaluate a batch's sort key into arrays of Datums.
 */
#include "compat.h"

#include "catalog/pg_type.h"

#include "part/key.h"

MtKeyOrder *
mt_key_order_create(const MtSchema *schema)
{
	MtKeyOrder *order = palloc0(sizeof(MtKeyOrder));

	order->schema = schema;
	order->nkeys = schema->nkeys;
	order->support = palloc0(sizeof(SortSupportData) * schema->nkeys);
	order->evaluators = palloc0(sizeof(MtEvaluator *) * schema->nkeys);
	order->all_ints = true;
	for (int k = 0; k < schema->nkeys; k++)
	{
		const MtKey *key = &schema->keys[k];

		mt_key_sort_support(key, &order->support[k], false);
		if (key->value.attnum == 0)
			order->evaluators[k] = mt_evaluator_create(schema, &key->value);
		order->all_ints &= key->value.type.int_order && !key->descending;
	}
	return order;
}

MtKeyColumn
mt_key_column_of(MtArena *arena, const MtVector *vector, const MtType *type, int nrows)
{
	vector = mt_vector_flatten(arena, mt_vector_undecimal(arena, vector), nrows);
	if (type->oid != FLOAT4OID)
		return (MtKeyColumn){vector->datums, vector->nulls};

	Datum *values = mt_arena_array(arena, Datum, nrows);

	for (int i = 0; i < nrows; i++)
		values[i] = Float4GetDatum((float4) vector->floats[i]);
	return (MtKeyColumn){values, vector->nulls};
}

const MtKeyColumn *
mt_key_columns(MtKeyOrder *order, MtBatch *batch)
{
	MtKeyColumn *columns = mt_arena_array(batch->arena, MtKeyColumn, order->nkeys);

	for (int k = 0; k < order->nkeys; k++)
	{
		const MtRowExpr *value = &order->schema->keys[k].value;
		const MtVector *vector = order->evaluators[k] != NULL
									 ? mt_evaluate_batch(order->evaluators[k], batch)
									 : mt_batch_column(batch, value->attnum - 1);

		columns[k] = mt_key_column_of(batch->arena, vector, &value->type, batch->nrows);
	}
	return columns;
}
