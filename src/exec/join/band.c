/*
 * band.c
 *		Narrow a join that has no keys to the build rows within a probe row's bounds.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "column/sort.h"
#include "exec/exec.h"
#include "exec/join/band.h"
#include "schema/builtins.h"

typedef struct Operand
{
	int column; /* -1 if the join has no such bound */
	Oid type;
	Oid other_type;
} Operand;

typedef struct Bound
{
	Operand probe;
	Operand build;
	int64 *sorted; /* for each of the band's rows; they ascend */
} Bound;

struct MtBand
{
	Bound low; /* the build column is at most the probe column */
	Bound high;
	MtArena *arena;
	uint32 *rows; /* those without NULLs */
	uint32 count;
};

bool
mt_band_supported(Oid left, Oid right)
{
	return (mt_is_datetime(left) && mt_is_datetime(right)) ||
		   (mt_is_integer(left) && mt_is_integer(right));
}

static Bound
describe_bound(int probe, int build, const MtType *probe_types,
			   const MtType *build_types)
{
	if (probe < 0)
		return (Bound){{-1}, {-1}};
	return (Bound){{probe, probe_types[probe].oid, build_types[build].oid},
				   {build, build_types[build].oid, probe_types[probe].oid}};
}

MtBand *
mt_band_create(const List *probe_keys, const List *build_keys,
			   const MtType *probe_types, const MtType *build_types)
{
	MtBand *band = palloc(sizeof(MtBand));

	*band = (MtBand){describe_bound(linitial_int(probe_keys), linitial_int(build_keys),
									probe_types, build_types),
					 describe_bound(lsecond_int(probe_keys), lsecond_int(build_keys),
									probe_types, build_types),
					 mt_arena_create()};
	return band;
}

/* A date or time as the wider type that PostgreSQL would compare it in. */
static int64
widen(const Operand *operand, int64 value)
{
	int overflow = 0;

	if (operand->type == TIMESTAMPOID)
		value = timestamp2timestamptz_opt_overflow(value, &overflow);
	else if (operand->other_type == TIMESTAMPOID)
		value = date2timestamp_opt_overflow((DateADT) value, &overflow);
	else
		value = date2timestamptz_opt_overflow((DateADT) value, &overflow);
	return overflow == 0 ? value : overflow > 0 ? PG_INT64_MAX : PG_INT64_MIN;
}

/* The entries of a vector, as words that compare with the other operand's. */
static const int64 *
comparable(const Operand *operand, MtArena *arena, const MtVector *vector)
{
	if (!(operand->type == DATEOID && operand->other_type != DATEOID) &&
		!(operand->type == TIMESTAMPOID && operand->other_type == TIMESTAMPTZOID))
		return vector->ints;

	int64 *words = mt_arena_array0(arena, int64, vector->nentries);

	for (int i = 0; i < vector->nentries; i++)
	{
		if (!mt_vector_entry_is_null(vector, i))
			words[i] = widen(operand, vector->ints[i]);
		CHECK_FOR_INTERRUPTS();
	}
	return words;
}

static const int64 *
build_words(const MtBand *band, const Bound *bound, const MtRowStore *build,
			bool *dropped)
{
	if (bound->build.column < 0)
		return NULL;

	const MtStore *store = &build->columns[bound->build.column];

	for (int i = 0; store->nulls != NULL && i < build->nrows; i++)
		dropped[i] |= store->nulls[i];
	return comparable(&bound->build, band->arena,
					  mt_store_slice(store, band->arena, 0, build->nrows));
}

/* The greatest word so far, which for the sort key is each row's own. */
static int64 *
running_max(const MtBand *band, const int64 *words)
{
	int64 *sorted = mt_arena_array(band->arena, int64, band->count);

	for (uint32 i = 0; words != NULL && i < band->count; i++)
		sorted[i] = Max(words[band->rows[i]], i > 0 ? sorted[i - 1] : PG_INT64_MIN);
	return sorted;
}

void
mt_band_prepare(MtBand *band, const MtRowStore *build)
{
	mt_arena_reset(band->arena);

	MemoryContext caller = MemoryContextSwitchTo(mt_arena_context(band->arena));
	bool *dropped = mt_arena_array0(band->arena, bool, build->nrows);
	const int64 *lows = build_words(band, &band->low, build, dropped);
	const int64 *highs = build_words(band, &band->high, build, dropped);
	MtRowOrder order = mt_row_order_create(build->nrows);

	mt_row_order_refine(
		&order, &(MtSortKey){MT_SORT_INTS, lows != NULL ? lows : highs, dropped}, 1);
	MemoryContextSwitchTo(caller);
	band->rows = order.rows;
	for (band->count = order.count;
		 band->count > 0 && dropped[order.rows[band->count - 1]];)
		band->count--;
	band->low.sorted = running_max(band, lows);
	band->high.sorted = running_max(band, highs);
}

static inline uint32
count_before(const int64 *sorted, uint32 first, uint32 span, int64 word, bool or_equal)
{
	for (; span > 0; span /= 2)
	{
		int64 middle = sorted[first + span / 2];

		first += (middle < word) | (or_equal & (middle == word)) ? span - span / 2 : 0;
	}
	return first;
}

/* For each probe row, how many of the band's rows are before its word. */
static uint32 *
search(const MtBand *band, const Bound *bound, MtBatch *probe, bool or_equal)
{
	MtArena *arena = probe->arena;
	uint32 none = or_equal ? 0 : band->count;
	uint32 *places = mt_arena_array(arena, uint32, probe->nrows);

	if (bound->probe.column < 0)
	{
		for (int i = 0; i < probe->nrows; i++)
			places[i] = band->count - none;
		return places;
	}

	const MtVector *vector = mt_batch_column(probe, bound->probe.column);
	const int64 *words = comparable(&bound->probe, arena, vector);
	const MtVector *range =
		mt_vector_bounded(arena, mt_vector_make(arena, MT_REP_INT, words, vector->nulls,
												vector->nentries));
	uint32 first = count_before(bound->sorted, 0, band->count, range->min, or_equal);
	uint32 last =
		count_before(bound->sorted, first, band->count - first, range->max, or_equal);

	for (int i = 0; i < probe->nrows; i++)
	{
		int entry = mt_vector_entry(vector, i);

		places[i] = mt_vector_entry_is_null(vector, entry)
						? none
						: count_before(bound->sorted, first, last - first, words[entry],
									   or_equal);
	}
	return places;
}

MtCandidates
mt_band_search(const MtBand *band, MtBatch *probe)
{
	return (MtCandidates){band->rows, search(band, &band->high, probe, false),
						  search(band, &band->low, probe, true)};
}
