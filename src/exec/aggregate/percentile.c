/*
 * percentile.c
 *		percentile_cont and percentile_disc, by selection instead of sorting.
 *
 * A group's values are kept as words that order as they do.  The one of a given
 * rank is found by counting them into ranges and descending into one range, which
 * is linear whatever the values.
 */
#include "compat.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "column/loops.h"
#include "column/simd.h"
#include "column/sort.h"
#include "exec/aggregate/lists.h"
#include "exec/aggregate/statistics.h"

#define MAX_RANGE_BITS 11

static void
lists_add(MtAccumulator *accumulator, const MtNumbering *grouping,
		  const MtVector *const *arguments)
{
	MtLists *self = (MtLists *) accumulator;
	const MtVector *vector =
		mt_vector_flatten(grouping->arena, arguments[0], grouping->nrows);
	const uint32 *groups = mt_numbering_by_row(grouping);
	const int64 *words = vector->ints;
	const bool *nulls = vector->nulls;
	bool floats = vector->rep == MT_REP_FLOAT;
	int nrows = grouping->nrows;

	for (int i = 0; i < nrows; i++)
	{
		MtList *list = &self->lists[groups[i]];
		int64 word = words[i];

		if (unlikely(list->count == list->capacity))
			mt_list_enlarge(self, list, 1);

		/* A NaN comes last, whatever its sign. */
		if (floats)
			word = isnan(DatumGetFloat8(word)) ? word & PG_INT64_MAX
											   : mt_flip_negative(word);
		list->words[list->count] = word;
		list->count += nulls == NULL || !nulls[i];
	}
}

MtAccumulator *
mt_value_list_create(void)
{
	return mt_lists_create(sizeof(MtLists), lists_add, mt_list_append);
}

/* The value with rank others before it.  The values are reordered. */
static int64
select_rank(int64 *values, int count, int rank)
{
	for (;;)
	{
		int sizes[1 << MAX_RANGE_BITS];
		int64 min;
		int64 max;

		CHECK_FOR_INTERRUPTS();
		mt_find_bounds(values, NULL, count, &min, &max);
		if (min == max || rank == 0 || rank == count - 1)
			return rank == 0 ? min : max;

		int bits = Min(pg_leftmost_one_pos32(count) + 1, MAX_RANGE_BITS);
		int shift = Max(pg_leftmost_one_pos64((uint64) max - min) + 1 - bits, 0);
		uint64 range = 0;
		int kept = 0;

		memset(sizes, 0, sizeof(int) << bits);
		for (int i = 0; i < count; i++)
			sizes[((uint64) values[i] - min) >> shift]++;
		for (; rank >= sizes[range]; range++)
			rank -= sizes[range];
		if (shift == 0)
			return min + (int64) range;
		for (int i = 0; i < count; i++)
		{
			int64 value = values[i];

			if (((uint64) value - min) >> shift == range)
			{
				values[i] = values[kept];
				values[kept++] = value;
			}
		}
		count = kept;
	}
}

/* The value of the rank after that of the given one. */
static MT_KERNEL int64
select_next(const int64 *restrict values, int count, int rank, int64 value)
{
	int64 next = PG_INT64_MAX;
	int64 nabove = 0;

	for (int i = 0; i < count; i++)
	{
		int64 above = -(int64) (values[i] > value);
		int64 candidate = (values[i] & above) | (PG_INT64_MAX & ~above);

		next = Min(next, candidate);
		nabove -= above;
	}
	return count - nabove > rank + 1 ? value : next;
}

/* What an aggregate asks for. */
typedef struct Question
{
	MtType type;
	bool continuous;
	bool descending;
	bool is_array;
	int nfractions;
	const double *fractions;
} Question;

static bool
parse_question(const Aggref *aggref, Question *question)
{
	Oid function = aggref->aggfnoid;

	question->continuous = function == F_PERCENTILE_CONT_FLOAT8_FLOAT8 ||
						   function == F_PERCENTILE_CONT__FLOAT8_FLOAT8;
	question->is_array = function == F_PERCENTILE_CONT__FLOAT8_FLOAT8 ||
						 function == F_PERCENTILE_DISC__FLOAT8_ANYELEMENT;
	if (!question->continuous && !question->is_array &&
		function != F_PERCENTILE_DISC_FLOAT8_ANYELEMENT)
		return false;

	const Const *fraction = linitial(aggref->aggdirectargs);
	Oid order = linitial_node(SortGroupClause, aggref->aggorder)->sortop;
	Oid type = exprType((Node *) linitial_node(TargetEntry, aggref->args)->expr);
	const TypeCacheEntry *operators =
		lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	question->type = mt_type_of(type);
	question->descending = order == operators->gt_opr;
	if (!IsA(fraction, Const) || fraction->constisnull || question->type.oid != type ||
		!(question->type.int_order || type == FLOAT8OID) ||
		!(question->descending || order == operators->lt_opr))
		return false;
	question->nfractions = 1;
	question->fractions = (const double *) &fraction->constvalue;
	if (question->is_array)
	{
		ArrayType *array = DatumGetArrayTypeP(fraction->constvalue);

		if (ARR_NDIM(array) != 1 || ARR_LBOUND(array)[0] != 1 || ARR_HASNULL(array))
			return false;
		question->nfractions = ARR_DIMS(array)[0];
		question->fractions =
			(const double *) ((char *) array + ARR_OVERHEAD_NONULLS(1));
	}
	for (int f = 0; f < question->nfractions; f++)
		if (!(question->fractions[f] >= 0 && question->fractions[f] <= 1))
			return false;
	return true;
}

bool
mt_percentile_supported(const Aggref *aggref)
{
	Question question;

	return parse_question(aggref, &question);
}

static Datum
answer(const Question *question, const MtList *list, double fraction)
{
	int last = list->count - 1;
	double place = question->continuous ? fraction * last
										: Max(ceil(fraction * list->count), 1) - 1;
	bool between = place > floor(place);
	int rank = question->descending ? last - (int) ceil(place) : (int) place;
	int64 lower = select_rank(list->words, list->count, rank);

	if (question->type.rep != MT_REP_FLOAT)
		return Int64GetDatum(lower);
	if (!between)
		return Int64GetDatum(mt_flip_negative(lower));

	int64 upper = select_next(list->words, list->count, rank, lower);
	double from =
		DatumGetFloat8(mt_flip_negative(question->descending ? upper : lower));
	double to = DatumGetFloat8(mt_flip_negative(question->descending ? lower : upper));

	return Float8GetDatum(from + (place - floor(place)) * (to - from));
}

const MtVector *
mt_percentile_result(const Aggref *aggref, MtAccumulator *accumulator, MtArena *arena,
					 int first, const MtRow *rows, int nrows)
{
	const MtList *lists = ((MtLists *) accumulator)->lists + first;
	MtType result_type = mt_type_of(aggref->aggtype);
	Datum *results = mt_arena_array0(arena, Datum, nrows);
	bool *nulls = mt_arena_array(arena, bool, nrows);
	Question question = {0};

	if (!parse_question(aggref, &question))
		elog(ERROR, "unexpected percentile aggregate %u", aggref->aggfnoid);

	const MtType *type = &question.type;
	Datum *answers = mt_arena_array(arena, Datum, question.nfractions);

	for (int i = 0; i < nrows; i++)
	{
		const MtList *list = &lists[rows != NULL ? rows[i] : i];

		nulls[i] = list->count == 0;
		if (nulls[i])
			continue;
		for (int f = 0; f < question.nfractions; f++)
			answers[f] = answer(&question, list, question.fractions[f]);
		results[i] = !question.is_array
						 ? answers[0]
						 : PointerGetDatum(construct_array(answers, question.nfractions,
														   type->oid, type->length,
														   true, type->align));
	}
	return mt_vector_from_datums(arena, &result_type, results, nulls, nrows);
}
