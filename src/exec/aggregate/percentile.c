/*
 * percentile.c
 *		percentile_cont and percentile_disc, by selection instead of sorting.
 */
#include "compat.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "column/sort.h"
#include "exec/aggregate/ranks.h"
#include "exec/aggregate/statistics.h"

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

/* Where a fraction falls among some values, in the order that was asked for. */
static double
place_of(const Question *question, double fraction, int64 count)
{
	return question->continuous ? fraction * (double) (count - 1)
								: Max(ceil(fraction * (double) count), 1) - 1;
}

static int
compare_ranks(const void *a, const void *b)
{
	return (((const MtRank *) a)->rank > ((const MtRank *) b)->rank) -
		   (((const MtRank *) a)->rank < ((const MtRank *) b)->rank);
}

static int64
rank_at(const Question *question, double place, int64 count)
{
	return question->descending ? count - 1 - (int64) place : (int64) place;
}

static Datum
value_at(const Question *question, const MtRank *ranks, double place, int64 count)
{
	MtRank wanted = {rank_at(question, place, count)};
	const MtRank *found = question->nfractions == 1
							  ? &ranks[ranks->rank != wanted.rank]
							  : bsearch(&wanted, ranks, 2 * (Size) question->nfractions,
										sizeof(MtRank), compare_ranks);

	return Int64GetDatum(question->type.rep == MT_REP_FLOAT
							 ? mt_flip_negative(found->word)
							 : found->word);
}

/* There is room for two ranks for each fraction. */
static void
answer(const Question *question, const MtAccumulator *values, int group, int64 count,
	   MtRank *ranks, Datum *answers)
{
	int nranks = 0;

	for (int f = 0; f < question->nfractions; f++, nranks += 2)
	{
		double place = place_of(question, question->fractions[f], count);

		ranks[nranks + question->descending].rank = rank_at(question, place, count);
		ranks[nranks + !question->descending].rank =
			rank_at(question, ceil(place), count);
	}
	if (question->nfractions > 1)
		qsort(ranks, nranks, sizeof(MtRank), compare_ranks);
	mt_select_ranks(values, group, ranks, nranks);
	for (int f = 0; f < question->nfractions; f++)
	{
		double place = place_of(question, question->fractions[f], count);

		answers[f] = value_at(question, ranks, place, count);
		if (place == floor(place))
			continue;

		double from = DatumGetFloat8(answers[f]);
		double to = DatumGetFloat8(value_at(question, ranks, ceil(place), count));

		answers[f] = Float8GetDatum(from + (place - floor(place)) * (to - from));
	}
}

const MtVector *
mt_percentile_result(const Aggref *aggref, MtAccumulator *values, MtArena *arena,
					 int first, const MtRow *rows, int nrows)
{
	MtType result_type = mt_type_of(aggref->aggtype);
	Datum *results = mt_arena_array0(arena, Datum, nrows);
	bool *nulls = mt_arena_array(arena, bool, nrows);
	Question question = {0};

	if (!parse_question(aggref, &question))
		elog(ERROR, "unexpected percentile aggregate %u", aggref->aggfnoid);

	const MtType *type = &question.type;
	Datum *answers = mt_arena_array(arena, Datum, question.nfractions);
	MtRank *ranks = mt_arena_array(arena, MtRank, 2 * question.nfractions);

	for (int i = 0; i < nrows; i++)
	{
		int group = first + (rows != NULL ? rows[i] : i);
		int64 count = mt_value_list_count(values, group);

		nulls[i] = count == 0;
		if (nulls[i])
			continue;
		answer(&question, values, group, count, ranks, answers);
		results[i] = !question.is_array
						 ? answers[0]
						 : PointerGetDatum(construct_array(answers, question.nfractions,
														   type->oid, type->length,
														   true, type->align));
	}
	return mt_vector_from_datums(arena, &result_type, results, nulls, nrows);
}
