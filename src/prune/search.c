/*
 * search.c
 *		Find the granules of a part that a condition leaves.
 */
#include "compat.h"

#include "miscadmin.h"

#include "prune/node.h"
#include "prune/search.h"
#include "prune/spans.h"

/* After this many tests of key ranges, the rest of a part is left to its granules. */
#define BISECTION_BUDGET 96

static bool
knows_something(const MtSearch *search)
{
	return search->condition != NULL && search->condition->knows_something;
}

static bool
part_is_sorted(const MtSearch *search)
{
	return search->part != NULL && mt_part_info(search->part)->sorted;
}

const MtKeyColumn *
mt_key_marks(MtPart *part, int nkeys)
{
	MtKeyColumn *marks = palloc(sizeof(MtKeyColumn) * nkeys);

	for (int k = 0; k < nkeys; k++)
	{
		const MtKeyMarks *stored = mt_part_key_marks(part, k);

		marks[k] = (MtKeyColumn){stored->values, stored->nulls};
	}
	return marks;
}

/* Forget all but the partition's value. */
static void
reset_extents(const MtSearch *search, bool keys_only)
{
	const MtPartInfo *info = mt_part_info(search->part);
	ListCell *cell;

	foreach (cell, search->condition->terms)
	{
		MtTerm *term = lfirst(cell);

		if (term->is_partition && info->has_partition &&
			(term->follows_key || !keys_only))
			term->extent = mt_point_extent(info->partition, info->partition_is_null);
		else
			term->extent = MT_ANY_EXTENT;
	}
}

bool
mt_search_begin(MtSearch *search, MtCondition *condition, MtPart *part, bool keys_only)
{
	*search = (MtSearch){.condition = condition, .part = part, .keys_only = keys_only};
	if (!knows_something(search))
		return true;

	const MtPartInfo *info = part != NULL ? mt_part_info(part) : NULL;

	if (condition->spans != NULL)
	{
		search->nprefixes = condition->spans->prefixes.count;
		search->prefixes = condition->spans->prefixes.values;
	}
	if (info == NULL || !info->has_partition || condition->schema->partition == NULL)
		return true;

	MtSplit *split =
		condition->span_split ? condition->span_split : condition->set_split;

	if (split != NULL)
	{
		MtTuples found = mt_split_find(split, info->partition, info->partition_is_null);

		if (found.count == 0)
			return false;
		if (split == condition->span_split)
		{
			search->nprefixes = found.count;
			search->prefixes = found.values;
		}
	}
	reset_extents(search, keys_only);
	return mt_condition_test(condition, NULL, NULL) != MT_NO_ROWS;
}

/*
 * Ranges of whole keys
 *
 * The keys from (a1, b1) to (a2, b2) are not a box, but three: a = a1 with b >=
 * b1, a1 < a < a2 with any b, and a = a2 with b <= b2.
 */

#define NO_MARK (-1)

static MtExtent
mark_extent(const MtKeyColumn *marks, int mark)
{
	return mt_point_extent(marks->values[mark],
						   marks->nulls != NULL && marks->nulls[mark]);
}

/* The values of a key from one mark to another.  An open end may count as closed. */
static MtExtent
extent_between(const MtKey *key, const MtKeyColumn *marks, int first, int last,
			   bool open)
{
	MtExtent start = first == NO_MARK ? MT_ANY_EXTENT : mark_extent(marks, first);
	MtExtent stop = last == NO_MARK ? MT_ANY_EXTENT : mark_extent(marks, last);
	const MtExtent *low = key->descending ? &stop : &start;
	const MtExtent *high = key->descending ? &start : &stop;
	const MtExtent *null_end = key->nulls_first ? &start : &stop;
	const MtExtent *value_end = key->nulls_first ? &stop : &start;
	MtExtent extent = {.nulls = null_end->nulls && (!open || null_end->values),
					   .values = value_end->values,
					   .has_min = low->has_min,
					   .has_max = high->has_max,
					   .min = low->min,
					   .max = high->max};

	if (!open || !key->value.type.int_order)
		return extent;

	int64 min = DatumGetInt64(extent.min);
	int64 max = DatumGetInt64(extent.max);

	min += extent.has_min && min < PG_INT64_MAX;
	max -= extent.has_max && max > PG_INT64_MIN;
	extent.values &= !extent.has_min || !extent.has_max || min <= max;
	extent.min = Int64GetDatum(min);
	extent.max = Int64GetDatum(max);
	return extent;
}

static bool
marks_equal(const MtTerm *term, const MtKeyColumn *marks, int first, int last)
{
	MtExtent a = mark_extent(marks, first);
	MtExtent b = mark_extent(marks, last);

	if (a.nulls || b.nulls)
		return a.nulls == b.nulls;
	return mt_term_compare(term, a.min, b.min) == 0;
}

/* Whether a key between two marks may match, given the extents of the keys before k. */
static bool
keys_may_match(const MtSearch *search, int k, int first, int last)
{
	const MtCondition *condition = search->condition;
	const MtKeyColumn *marks = &search->marks[k];
	MtTerm *term = condition->key_terms[k];
	bool deepest = k == condition->residual_keys - 1;

	if (!deepest && first != NO_MARK && last != NO_MARK &&
		marks_equal(term, marks, first, last))
	{
		term->extent = mark_extent(marks, first);
		return keys_may_match(search, k + 1, first, last);
	}
	for (int later = k + 1; later < condition->residual_keys; later++)
		condition->key_terms[later]->extent = MT_ANY_EXTENT;
	term->extent =
		extent_between(&condition->schema->keys[k], marks, first, last, !deepest);
	if ((term->extent.nulls || term->extent.values) &&
		mt_condition_test(condition, NULL, NULL) != MT_NO_ROWS)
		return true;
	if (deepest)
		return false;
	if (first != NO_MARK)
	{
		term->extent = mark_extent(marks, first);
		if (keys_may_match(search, k + 1, first, NO_MARK))
			return true;
	}
	if (last == NO_MARK)
		return false;
	term->extent = mark_extent(marks, last);
	return keys_may_match(search, k + 1, NO_MARK, last);
}

static bool
granules_may_match(const MtSearch *search, MtGranuleRun run)
{
	reset_extents(search, true);
	return keys_may_match(search, 0, 2 * run.begin, 2 * run.end - 1);
}

typedef struct RunList
{
	int count;
	int capacity;
	MtGranuleRun *runs;
	int budget;
} RunList;

/* Runs come in order, and may overlap. */
static void
add_run(RunList *list, MtGranuleRun run)
{
	if (list->count > 0 && list->runs[list->count - 1].end >= run.begin)
	{
		list->runs[list->count - 1].end = run.end;
		return;
	}
	if (list->count == list->capacity)
	{
		Size size =
			sizeof(MtGranuleRun) * (list->capacity = Max(list->capacity * 2, 2));

		list->runs = list->runs == NULL ? palloc(size) : repalloc(list->runs, size);
	}
	list->runs[list->count++] = run;
}

static void
bisect(const MtSearch *search, MtGranuleRun run, RunList *list)
{
	int middle = run.begin + (run.end - run.begin) / 2;

	if (middle == run.begin || list->budget <= 0)
	{
		add_run(list, run);
		return;
	}
	list->budget--;
	if (!granules_may_match(search, run))
		return;
	bisect(search, (MtGranuleRun){run.begin, middle}, list);
	bisect(search, (MtGranuleRun){middle, run.end}, list);
}

/* The first mark from low on that is past a span or, unless past, inside it. */
static int
find_mark(const MtSearch *search, int span, int low, int high, bool past)
{
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (mt_compare_mark_with_span(search, middle, span) < (int) past)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
search_spans(const MtSearch *search, int ngranules, RunList *list)
{
	int nmarks = 2 * ngranules;
	int span = mt_find_span(search, 0, 0, false);
	int mark = 0;

	while (span < search->nprefixes &&
		   (mark = find_mark(search, span, mark, nmarks, false)) < nmarks)
	{
		int past = find_mark(search, span, mark, nmarks, true);
		MtGranuleRun run = {mark / 2, (past + 1) / 2};

		CHECK_FOR_INTERRUPTS();
		if (run.begin < run.end)
			add_run(list, run);
		if (run.end == ngranules)
			break;

		/* The spans that end before the next granule can add nothing. */
		mark = 2 * run.end;
		span = mt_find_span(search, mark, span, false);
	}
}

/* The leading keys whose marks any test looks at. */
static int
keys_needed(const MtCondition *condition)
{
	const MtSpans *spans = condition->spans;
	int count = spans == NULL ? 0 : spans->prefixes.width + (spans->nranges > 0);

	return Max(count, condition->residual_keys);
}

int
mt_search_sort_key(MtSearch *search, int ngranules)
{
	const MtCondition *condition = search->condition;
	bool keyed =
		knows_something(search) && part_is_sorted(search) && keys_needed(condition) > 0;
	RunList list = {0};
	int count = 0;

	if (keyed)
		search->marks = mt_key_marks(search->part, keys_needed(condition));
	if (keyed && condition->spans != NULL)
		search_spans(search, ngranules, &list);
	else
		add_run(&list, (MtGranuleRun){0, ngranules});
	if (keyed && condition->residual_keys > 0)
	{
		RunList coarse = list;

		list = (RunList){.budget = BISECTION_BUDGET};
		for (int i = 0; i < coarse.count; i++)
			bisect(search, coarse.runs[i], &list);
	}
	search->nruns = list.count;
	search->runs = list.runs;
	for (int i = 0; i < list.count; i++)
		count += list.runs[i].end - list.runs[i].begin;
	return count;
}

int
mt_search_seek(const MtSearch *search, int granule, bool backward)
{
	int low = 0;
	int high = search->nruns;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (search->runs[middle].end <= granule)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < search->nruns && search->runs[low].begin <= granule)
		return granule;
	if (backward)
		return low > 0 ? search->runs[low - 1].end - 1 : -1;
	return low < search->nruns ? search->runs[low].begin : -1;
}

/*
 * Min/max
 */

static MtExtent
column_extent(MtPart *part, int column, int entry, int64 nrows)
{
	const MtColumnStats *stats = mt_part_stats(part, column);

	if (stats == NULL)
		return MT_ANY_EXTENT;

	MtExtent extent = {.nulls = stats->null_counts[entry] > 0,
					   .values = stats->null_counts[entry] < nrows,
					   .has_min = (stats->flags[entry] & MT_STATS_HAS_MIN) != 0,
					   .has_max = (stats->flags[entry] & MT_STATS_HAS_MAX) != 0};

	if (extent.has_min)
		extent.min = stats->mins[entry];
	if (extent.has_max)
		extent.max = stats->maxes[entry];
	return extent;
}

/* entry is a granule, or their number for the whole part. */
static void
set_column_extents(const MtSearch *search, int entry, bool keys_only)
{
	const MtPartInfo *info = mt_part_info(search->part);
	int64 nrows = entry == info->ngranules
					  ? info->nrows
					  : info->granule_starts[entry + 1] - info->granule_starts[entry];
	ListCell *cell;

	reset_extents(search, keys_only);
	foreach (cell, search->condition->terms)
	{
		MtTerm *term = lfirst(cell);

		if (term->tested && term->column >= 0 && (term->follows_key || !keys_only))
			term->extent = column_extent(search->part, term->column, entry, nrows);
	}
}

bool
mt_search_part_may_match(MtSearch *search)
{
	if (!knows_something(search) || search->part == NULL)
		return true;
	set_column_extents(search, mt_part_info(search->part)->ngranules,
					   search->keys_only);
	return mt_condition_test(search->condition, NULL, NULL) != MT_NO_ROWS;
}

/* Choose the prefixes that lie between the granule's marks and within its extents. */
static bool
choose_near_prefixes(const MtSearch *search, int granule)
{
	MtCondition *condition = search->condition;
	MtTuples *near = &condition->near_prefixes;
	int begin = mt_find_span(search, 2 * granule, 0, false);
	int end = mt_find_span(search, 2 * granule + 1, begin, true);

	*near = condition->spans->prefixes;
	near->values = unconstify(Datum *, search->prefixes) + (Size) begin * near->width;
	near->count = end - begin;
	condition->granule_in_span =
		near->count == 1 &&
		mt_compare_mark_with_span(search, 2 * granule, begin) == 0 &&
		mt_compare_mark_with_span(search, 2 * granule + 1, begin) == 0;
	if (near->width < 2 || near->count < 2)
		return near->count > 0;

	Size size = sizeof(Datum) * near->width;
	int kept = 0;

	if (condition->near_buffer == NULL)
		condition->near_buffer = MemoryContextAllocHuge(
			condition->bound_context, size * condition->spans->prefixes.count);
	for (int i = 0; i < near->count; i++)
		if (mt_tuple_in_extents(near, i, 1))
			memcpy(condition->near_buffer + (Size) kept++ * near->width,
				   mt_tuple(near, i), size);
	near->values = condition->near_buffer;
	near->count = kept;
	return kept > 0;
}

MtSkip
mt_search_granule(MtSearch *search, int granule, bool alone, MtQualSet *proven)
{
	if (!knows_something(search) || search->part == NULL)
		return MT_SKIP_NOT;

	const MtCondition *condition = search->condition;
	bool keys_only = search->keys_only && !alone;
	MtBloomProbe probe = {search->part, granule};

	set_column_extents(search, granule, keys_only);
	if (condition->spans != NULL && search->marks != NULL &&
		!choose_near_prefixes(search, granule))
		return MT_SKIP_BY_MINMAX;

	MtVerdict verdict = mt_condition_test(condition, NULL, proven);

	if (verdict != MT_SOME_ROWS)
		return verdict == MT_NO_ROWS ? MT_SKIP_BY_MINMAX : MT_SKIP_NOT;
	if (condition->has_bloom_hashes && !keys_only &&
		mt_condition_test(condition, &probe, NULL) == MT_NO_ROWS)
		return MT_SKIP_BY_BLOOM_FILTER;
	if (condition->residual_keys > 0 && search->marks != NULL &&
		!granules_may_match(search, (MtGranuleRun){granule, granule + 1}))
		return MT_SKIP_BY_SORT_KEY;
	return MT_SKIP_NOT;
}
