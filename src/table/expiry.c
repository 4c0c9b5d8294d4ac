/*
 * expiry.c
 *		Evaluate the ttl expression over a part's rows.
 */
#include "compat.h"

#include "common/hashfn.h"

#include "table/expiry.h"

struct MtExpiry
{
	MtEvaluator *evaluator;
	uint64 signature;
	TimestampTz earliest;
	TimestampTz latest;
};

static void
forget_bounds(MtExpiry *expiry)
{
	expiry->earliest = DT_NOEND;
	expiry->latest = DT_NOBEGIN;
}

uint64
mt_expiry_signature(const MtSchema *schema)
{
	if (schema->ttl == NULL)
		return 0;

	char *tree = nodeToString(schema->ttl->expr);
	uint64 hash = hash_bytes_extended((unsigned char *) tree, (int) strlen(tree), 0);

	pfree(tree);
	return hash | 1;
}

MtExpiry *
mt_expiry_begin(const MtSchema *schema)
{
	if (schema->ttl == NULL)
		return NULL;

	MtExpiry *expiry = palloc(sizeof(MtExpiry));

	expiry->evaluator = mt_evaluator_create(schema, schema->ttl);
	expiry->signature = mt_expiry_signature(schema);
	forget_bounds(expiry);
	return expiry;
}

MtBatch *
mt_expiry_filter(MtExpiry *expiry, MtBatch *batch, TimestampTz now)
{
	if (expiry == NULL)
		return batch;

	const MtVector *times = mt_evaluate_batch(expiry->evaluator, batch);
	MtRow *kept = mt_arena_array(batch->arena, MtRow, batch->nrows);
	int nkept = 0;

	for (int row = 0; row < batch->nrows; row++)
	{
		int entry = mt_vector_entry(times, row);
		TimestampTz time =
			mt_vector_entry_is_null(times, entry) ? DT_NOEND : times->ints[entry];

		if (time < now)
			continue;
		kept[nkept++] = (MtRow) row;
		expiry->earliest = Min(expiry->earliest, time);
		expiry->latest = Max(expiry->latest, time);
	}
	if (nkept == batch->nrows)
		return batch;
	return nkept > 0 ? mt_batch_select(batch, kept, nkept) : NULL;
}

void
mt_expiry_measure(MtExpiry *expiry, MtBatch *batch)
{
	mt_expiry_filter(expiry, batch, DT_NOBEGIN);
}

void
mt_expiry_finish(MtExpiry *expiry, MtEntry *entry)
{
	if (expiry == NULL)
		return;
	entry->ttl_signature = expiry->signature;
	entry->expires_min = expiry->earliest;
	entry->expires_max = expiry->latest;
	forget_bounds(expiry);
}
