/*
 * alternatives.c
 *		Find the pairs of a join on "a = x OR b = y".
 */
#include "compat.h"

#include "miscadmin.h"

#include "exec/join/alternatives.h"

typedef struct Alternative
{
	int probe_column;
	int build_column;
	MtRowFormat format; /* of that build column alone */
	MtBuildTable table;
	const uint32 *probe_keys; /* of the current batch's rows */
} Alternative;

struct MtAlternatives
{
	MtArena *arena;
	uint32 *all_rows; /* 0, 1, 2 ... */
	int current;
	int count;
	Alternative each[FLEXIBLE_ARRAY_MEMBER];
};

MtAlternatives *
mt_alternatives_create(const MtRowFormat *probe, const MtRowFormat *build)
{
	static const int only_column = 0;
	MtAlternatives *alternatives =
		palloc0(offsetof(MtAlternatives, each) + sizeof(Alternative) * build->nkeys);

	alternatives->arena = mt_arena_create();
	alternatives->count = build->nkeys;
	for (int k = 0; k < build->nkeys; k++)
	{
		Alternative *key = &alternatives->each[k];

		key->probe_column = probe->key_columns[k];
		key->build_column = build->key_columns[k];
		key->format = (MtRowFormat){1, &build->types[key->build_column], 1,
									&only_column, &build->equalities[k]};
		mt_build_init(&key->table, &key->format, false);
	}
	return alternatives;
}

static void
index_rows(Alternative *key, MtArena *arena, const MtStore *store)
{
	mt_build_reset(&key->table);
	for (int first = 0; first < store->count; first += MT_BATCH_ROWS)
	{
		MtBatch batch;

		CHECK_FOR_INTERRUPTS();
		mt_batch_init(&batch, arena, 1, Min(store->count - first, MT_BATCH_ROWS), NULL);
		batch.columns[0] = mt_store_slice(store, arena, first, batch.nrows);
		mt_build_add(&key->table, &batch);
		mt_arena_reset(arena);
	}
	mt_build_seal(&key->table, 0);
}

void
mt_alternatives_prepare(MtAlternatives *alternatives, const MtRowStore *build)
{
	mt_arena_reset(alternatives->arena);
	for (int k = 0; k < alternatives->count; k++)
		index_rows(&alternatives->each[k], alternatives->arena,
				   &build->columns[alternatives->each[k].build_column]);
	alternatives->all_rows = mt_arena_array(alternatives->arena, uint32, build->nrows);
	for (int i = 0; i < build->nrows; i++)
		alternatives->all_rows[i] = i;
}

static MtCandidates
search(MtAlternatives *alternatives, MtBatch *probe)
{
	Alternative *key = &alternatives->each[alternatives->current];
	const MtVector *values = mt_batch_column(probe, key->probe_column);
	const uint32 *starts = key->table.starts;
	uint32 *begins = mt_arena_array0(probe->arena, uint32, probe->nrows);
	uint32 *ends = mt_arena_array0(probe->arena, uint32, probe->nrows);

	key->probe_keys =
		mt_keys_find(key->table.keys, probe->arena, &values, probe->nrows);
	for (int i = 0; i < probe->nrows; i++)
	{
		uint32 number = key->probe_keys[i];

		if (number == MT_NONE)
			continue;
		begins[i] = starts != NULL ? starts[number] : number;
		ends[i] = starts != NULL ? starts[number + 1] : number + 1;
	}
	return (MtCandidates){
		starts != NULL ? key->table.rows_by_key : alternatives->all_rows, begins, ends};
}

MtCandidates
mt_alternatives_first(MtAlternatives *alternatives, MtBatch *probe)
{
	alternatives->current = 0;
	return search(alternatives, probe);
}

bool
mt_alternatives_next(MtAlternatives *alternatives, MtBatch *probe,
					 MtCandidates *candidates)
{
	if (alternatives->current + 1 == alternatives->count)
		return false;
	alternatives->current++;
	*candidates = search(alternatives, probe);
	return true;
}

int
mt_alternatives_drop_repeats(const MtAlternatives *alternatives, MtRow *probe_rows,
							 uint32 *build_rows, int count)
{
	for (int k = 0; k < alternatives->current; k++)
	{
		const Alternative *key = &alternatives->each[k];
		const uint32 *build_keys = key->table.key_of_row != NULL
									   ? key->table.key_of_row
									   : alternatives->all_rows;
		int kept = 0;

		for (int i = 0; i < count; i++)
		{
			probe_rows[kept] = probe_rows[i];
			build_rows[kept] = build_rows[i];
			kept += key->probe_keys[probe_rows[i]] != build_keys[build_rows[i]];
		}
		count = kept;
	}
	return count;
}
