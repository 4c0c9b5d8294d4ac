/*
 * narrow.c
 *		Find the rows of a granule that lie in a condition's spans.
 *
 * Keys are searched one after another, and each is decoded only for the rows
 * that the keys before it have left.
 */
#include "compat.h"

#include "prune/spans.h"

/* Rows that agree on the keys searched so far, and the spans that agree with them. */
typedef struct Segment
{
	int row_begin;
	int row_end;
	int span_begin;
	int span_end;
} Segment;

/* The search of one key. */
typedef struct Level
{
	const MtSpans *spans;
	int k;
	const MtKey *key;
	const MtVector *vector;
	bool plain_integers;
	int shift; /* from a row of the granule to one of the vector */
	Segment *found;
	int nfound;
} Level;

static inline Datum
wanted_value(const Level *level, int span)
{
	return mt_tuple(&level->spans->prefixes, span)[level->k];
}

static pg_attribute_always_inline int
compare_row(const Level *level, int row, int span)
{
	const MtTuples *prefixes = &level->spans->prefixes;
	bool isnull;
	Datum value = mt_vector_datum(level->vector, &level->key->value.type,
								  row + level->shift, &isnull);

	if (level->k == prefixes->width)
		return mt_compare_with_ranges(level->key, level->spans, value, isnull);
	return mt_compare_with_prefix(level->key, prefixes->terms[level->k], value, isnull,
								  wanted_value(level, span));
}

/* find_row for ascending integers, with no branch to mispredict. */
static pg_attribute_always_inline int
find_integer(const int64 *ints, const MtRow *codes, int low, int high, int64 wanted,
			 bool past)
{
	for (int count = high - low; count > 0; count /= 2)
	{
		int middle = low + count / 2;
		int64 value = ints[codes != NULL ? codes[middle] : middle];

		low += (past ? value <= wanted : value < wanted) * (count - count / 2);
	}
	return low;
}

/* The first row that is past a span or, unless past, in it. */
static pg_attribute_always_inline int
find_row(const Level *level, int span, int low, int high, bool past)
{
	const MtVector *vector = level->vector;
	int shift = level->shift;

	if (level->plain_integers)
	{
		int64 wanted = DatumGetInt64(wanted_value(level, span));

		if (vector->shape == MT_FLAT)
			return find_integer(vector->ints, NULL, low + shift, high + shift, wanted,
								past) -
				   shift;
		return find_integer(vector->ints, vector->codes, low + shift, high + shift,
							wanted, past) -
			   shift;
	}
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare_row(level, middle, span) < (int) past)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first span that is past a row or, unless past, holds it. */
static int
find_span(const Level *level, int row, int low, int high, bool past)
{
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare_row(level, row, middle) >= (int) !past)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Rows and spans take turns to skip ahead, so the shorter list sets the cost. */
static void
search_segment(Level *level, Segment segment)
{
	int row = segment.row_begin;
	int span = segment.span_begin;

	while (span < segment.span_end &&
		   (row = find_row(level, span, row, segment.row_end, false)) < segment.row_end)
	{
		if (compare_row(level, row, span) != 0)
		{
			span = find_span(level, row, span + 1, segment.span_end, false);
			continue;
		}

		Segment match = {row, find_row(level, span, row + 1, segment.row_end, true),
						 span, find_span(level, row, span + 1, segment.span_end, true)};

		level->found[level->nfound++] = match;
		row = match.row_end;
		span = match.span_end;
	}
}

static int
list_rows(const Segment *segments, int nsegments, const MtBatch *batch,
		  const MtRow **rows)
{
	int count = 0;

	for (int s = 0; s < nsegments; s++)
		count += segments[s].row_end - segments[s].row_begin;
	if (count == batch->nrows || count == 0)
		*rows = NULL;
	else if (nsegments == 1)
		*rows = mt_all_rows() + segments[0].row_begin;
	else
	{
		MtRow *next = mt_arena_array(batch->arena, MtRow, count);

		*rows = next;
		for (int s = 0; s < nsegments; s++)
			for (int row = segments[s].row_begin; row < segments[s].row_end; row++)
				*next++ = (MtRow) row;
	}
	return count;
}

static const MtVector *
load_key(MtCondition *condition, int k, MtBatch *batch, const MtRow *rows, int nrows)
{
	const MtRowExpr *key = &condition->schema->keys[k].value;

	if (key->attnum != 0)
		return mt_batch_column_rows(batch, key->attnum - 1, rows, nrows);
	return mt_evaluate_batch(mt_key_evaluator(condition, k),
							 mt_batch_select(batch, rows, nrows));
}

static int
find_rows(MtCondition *condition, const MtSpans *spans, MtBatch *batch,
		  const MtRow **rows)
{
	Segment whole = {0, batch->nrows, 0, spans->prefixes.count};
	int nlevels = spans->prefixes.width + (spans->nranges > 0);
	int capacity = Min(spans->prefixes.count, batch->nrows);
	const Segment *segments = &whole;
	int nsegments = 1;
	int nrows = batch->nrows;

	*rows = NULL;
	for (int k = 0; k < nlevels && nrows > 0; k++)
	{
		Level level = {.spans = spans,
					   .k = k,
					   .key = &condition->schema->keys[k],
					   .vector = load_key(condition, k, batch, *rows, nrows),
					   .found = mt_arena_array(batch->arena, Segment, capacity)};
		MemoryContext caller = CurrentMemoryContext;
		int seen = 0;

		level.plain_integers = k < spans->prefixes.width &&
							   level.key->value.type.int_order &&
							   !level.key->descending && level.vector->nulls == NULL &&
							   level.vector->shape != MT_CONSTANT;
		if (!level.key->value.type.int_order)
			MemoryContextSwitchTo(mt_arena_context(batch->arena));
		for (int s = 0; s < nsegments; s++)
		{
			level.shift = seen - segments[s].row_begin;
			search_segment(&level, segments[s]);
			seen += segments[s].row_end - segments[s].row_begin;
		}
		MemoryContextSwitchTo(caller);
		segments = level.found;
		nsegments = level.nfound;
		nrows = list_rows(segments, nsegments, batch, rows);
	}
	return nrows;
}

int
mt_search_rows(MtSearch *search, MtBatch *batch, const MtRow **rows, MtQualSet *proven)
{
	MtCondition *condition = search->condition;

	*rows = NULL;
	if (search->nprefixes == 0 || (search->part != NULL && search->marks == NULL))
		return batch->nrows;
	*proven |= condition->span_quals;

	MtSpans spans = *condition->spans;

	if (search->part != NULL && condition->granule_in_span)
		return batch->nrows;
	if (search->part != NULL)
		spans.prefixes = condition->near_prefixes;
	return find_rows(condition, &spans, batch, rows);
}

int
mt_find_keys(MtCondition *condition, const Datum *keys, int count, MtBatch *batch,
			 const MtRow **rows)
{
	int nkeys = condition->schema->nkeys;
	MtTerm *terms[MT_MAX_SORT_KEYS];
	MtSpans spans = {{nkeys, count, terms, unconstify(Datum *, keys)}};

	for (int k = 0; k < nkeys; k++)
		if ((terms[k] = mt_key_term(condition, k)) == NULL)
		{
			*rows = NULL;
			return batch->nrows;
		}
	return find_rows(condition, &spans, batch, rows);
}
