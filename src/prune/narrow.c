/*
 * narrow.c
 *		Find the rows of a granule that lie in a condition's spans.
 *
 * Keys are searched one after another, and each is decoded only for the rows
 * that the keys before it have left.  For a single span it is decoded for a sample
 * of those, and then only between the samples on either side of the span's edges.
 */
#include "compat.h"

#include "column/codec/codec.h"
#include "prune/spans.h"

#define ROWS_PER_SAMPLE 32
#define MIN_SAMPLED_ROWS (8 * ROWS_PER_SAMPLE)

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

static void
load_key(Level *level, MtCondition *condition, MtBatch *batch, const MtRow *rows,
		 int nrows)
{
	const MtRowExpr *key = &level->key->value;

	level->vector = key->attnum != 0
						? mt_batch_column_rows(batch, key->attnum - 1, rows, nrows)
						: mt_evaluate_batch(mt_key_evaluator(condition, level->k),
											mt_batch_select(batch, rows, nrows));
	level->plain_integers = level->k < level->spans->prefixes.width &&
							key->type.int_order && !level->key->descending &&
							level->vector->nulls == NULL &&
							level->vector->shape != MT_CONSTANT;
}

/* Whether decoding a few rows twice is cheaper than decoding many once. */
static bool
sampling_pays(MtPart *part, const MtKey *key)
{
	if (key->value.attnum == 0)
		return true;
	if (part == NULL)
		return false;

	MtColumnSize size = mt_part_column_size(part, key->value.attnum - 1);

	return mt_encodings_can_seek(size.encodings) ||
		   size.compressed_bytes * BITS_PER_BYTE < (uint64) mt_part_info(part)->nrows;
}

/* Add the rows after the sample before this one, up to and with this one. */
static int
add_stretch(MtRow *rows, int count, Segment segment, int sample)
{
	int begin = segment.row_begin + sample * ROWS_PER_SAMPLE;

	for (int row = begin; row < Min(begin + ROWS_PER_SAMPLE, segment.row_end); row++)
		rows[count++] = (MtRow) row;
	return count;
}

/* The same as search_segment, for one span.  It loads the key itself. */
static void
search_by_sample(Level *level, MtCondition *condition, MtBatch *batch, Segment segment)
{
	int span = segment.span_begin;
	int count = (segment.row_end - segment.row_begin - 1) / ROWS_PER_SAMPLE;
	MtRow *rows = mt_arena_array(batch->arena, MtRow, count);

	for (int i = 0; i < count; i++)
		rows[i] = (MtRow) (segment.row_begin + (i + 1) * ROWS_PER_SAMPLE - 1);
	load_key(level, condition, batch, rows, count);

	int first = find_row(level, span, 0, count, false);
	int past = find_row(level, span, first, count, true);

	rows = mt_arena_array(batch->arena, MtRow, 2 * ROWS_PER_SAMPLE + 1);
	count = add_stretch(rows, 0, segment, first);
	if (past > first)
		count = add_stretch(rows, count, segment, past);
	rows[count] = (MtRow) segment.row_end;
	load_key(level, condition, batch, rows, count);
	first = find_row(level, span, 0, count, false);
	past = find_row(level, span, first, count, true);
	if (first < past)
		level->found[level->nfound++] =
			(Segment){rows[first], rows[past], span, span + 1};
}

/* part is that of the batch, or NULL. */
static int
find_rows(MtCondition *condition, const MtSpans *spans, MtPart *part, MtBatch *batch,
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
					   .found = mt_arena_array(batch->arena, Segment, capacity)};
		MemoryContext caller = CurrentMemoryContext;

		if (!level.key->value.type.int_order)
			MemoryContextSwitchTo(mt_arena_context(batch->arena));
		if (nsegments == 1 && segments->span_end - segments->span_begin == 1 &&
			nrows >= MIN_SAMPLED_ROWS && sampling_pays(part, level.key))
			search_by_sample(&level, condition, batch, *segments);
		else
		{
			load_key(&level, condition, batch, *rows, nrows);
			for (int s = 0, seen = 0; s < nsegments; s++)
			{
				level.shift = seen - segments[s].row_begin;
				search_segment(&level, segments[s]);
				seen += segments[s].row_end - segments[s].row_begin;
			}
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
	return find_rows(condition, &spans, search->part, batch, rows);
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
	return find_rows(condition, &spans, NULL, batch, rows);
}
