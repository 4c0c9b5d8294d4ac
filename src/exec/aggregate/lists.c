/*
 * lists.c
 *		An accumulator that keeps a list of words for each group.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "exec/aggregate/lists.h"

#define FIRST_CAPACITY 3
#define MAX_WORDS ((int) (MaxAllocSize / sizeof(int64)) - 1)

static void
lists_resize(MtAccumulator *accumulator, int count)
{
	MtLists *self = (MtLists *) accumulator;

	if (count == 0)
		MemoryContextReset(self->memory);
	self->lists = mt_accumulator_grow(accumulator, self->lists, sizeof(MtList), count);
}

void
mt_list_enlarge(MtLists *self, MtList *list, Size more)
{
	if (more > (Size) (MAX_WORDS - list->count))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("too many values in one group of an ordered aggregate"),
				 errdetail("The limit is 1 GB, and the planner expected fewer."),
				 errhint("Run ANALYZE, or set \"mergetree.vectorize\" to off.")));
	list->capacity =
		Min(Max(list->count + (int) more, Max(2 * list->capacity + 1, FIRST_CAPACITY)),
			MAX_WORDS);

	Size size = sizeof(int64) * (list->capacity + 1);
	int64 *block = list->words != NULL ? repalloc(list->words - 1, size)
									   : MemoryContextAlloc(self->memory, size);

	list->words = block + 1;
}

void
mt_list_append(MtLists *self, MtList *list, const char *words, int count)
{
	if (count > list->capacity - list->count)
		mt_list_enlarge(self, list, count);
	memcpy(list->words + list->count, words, sizeof(int64) * count);
	list->count += count;
}

static void
lists_merge(MtAccumulator *accumulator, const MtNumbering *grouping,
			const MtVector *const *state)
{
	MtLists *self = (MtLists *) accumulator;
	const uint32 *groups = mt_numbering_by_row(grouping);
	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(grouping->arena));

	for (int i = 0; i < grouping->nrows; i++)
	{
		bool isnull;
		const char *other = DatumGetPointer(
			mt_vector_datum(state[0], &accumulator->state_type, i, &isnull));

		if (!isnull)
			self->merge(self, &self->lists[groups[i]], VARDATA_ANY(other),
						(int) (VARSIZE_ANY_EXHDR(other) / sizeof(int64)));
	}
	MemoryContextSwitchTo(caller);
}

static const MtVector *
lists_state(MtAccumulator *accumulator, MtArena *arena, int first, int count)
{
	const MtList *lists = ((MtLists *) accumulator)->lists + first;
	Datum *states = mt_arena_array0(arena, Datum, count);
	bool *nulls = mt_arena_array(arena, bool, count);

	for (int i = 0; i < count; i++)
	{
		nulls[i] = lists[i].count == 0;
		if (nulls[i])
			continue;

		char *state = (char *) lists[i].words - VARHDRSZ;

		SET_VARSIZE(state, VARHDRSZ + sizeof(int64) * lists[i].count);
		states[i] = PointerGetDatum(state);
	}
	return mt_vector_make(arena, MT_REP_POINTER, states, nulls, count);
}

/* Setting words aside makes no group smaller, so it waits until memory is short. */
static Size
lists_extra_memory(const MtAccumulator *accumulator)
{
	Size used =
		MemoryContextMemAllocated(((const MtLists *) accumulator)->memory, false);

	return sizeof(int64) * accumulator->count +
		   (used > mt_hash_memory() / 2 ? used : 0);
}

void *
mt_lists_create(Size size, MtAccumulatorAdd add, MtListMerge merge)
{
	MtLists *self = mt_accumulator_create(size, NULL, BYTEAOID);

	self->methods = (MtAccumulatorMethods){lists_resize, add,  lists_merge,
										   lists_state,	 NULL, lists_extra_memory};
	self->accumulator.methods = &self->methods;
	self->merge = merge;
	self->memory = AllocSetContextCreate(CurrentMemoryContext, "mergetree group lists",
										 ALLOCSET_START_SMALL_SIZES);
	return self;
}
