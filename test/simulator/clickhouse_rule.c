/*
 * clickhouse_rule.c
 *		The formulas of SimpleMergeSelector with its default settings.
 */
#include <math.h>

#include "clickhouse_rule.h"

#define MIB (1024.0 * 1024)
#define FIXED_COST (5 * MIB)
#define MAX_PARTS 100
#define WINDOW 1000

static double
ramp(double x, double low, double high)
{
	return fmin(1, fmax(0, (x - low) / (high - low)));
}

static bool
is_allowed(double sum, double largest, int count, double youngest, int run_length)
{
	double ratio = (sum + count * FIXED_COST) / (largest + FIXED_COST);

	if (ratio < 2)
		return false;

	double size = ramp(log1p(sum), log1p(MIB), log1p(100 * 1024 * MIB));
	double age = ramp(youngest, 10, 3600 + size * (30 * 86400 - 3600));

	return ratio >= 5 - 3 * fmin(1, age + ramp(run_length, 10, 50));
}

static double
score_of(double sum, int count, double left_neighbour)
{
	double score = (sum + count * FIXED_COST) / (count - 1.9);

	if (left_neighbour > 0.9 * sum)
	{
		double distance = fabs(log2(sum / left_neighbour));

		if (distance < 0.5)
			score *= 0.75 + 0.5 * distance;
	}
	return score;
}

static void
choose_in_run(const MtSelectorPart *parts, const double *ages, int begin, int end,
			  double max_bytes, MtSelection *best, double *best_score)
{
	for (int first = end - begin > WINDOW ? end - WINDOW : begin; first < end; first++)
	{
		double sum = parts[first].bytes;
		double largest = sum;
		double youngest = ages[first];

		for (int last = first + 1; last < end && last - first < MAX_PARTS; last++)
		{
			int count = last - first + 1;

			sum += parts[last].bytes;
			largest = fmax(largest, parts[last].bytes);
			youngest = fmin(youngest, ages[last]);
			if (sum > max_bytes)
				break;
			if (!is_allowed(sum, largest, count, youngest, end - begin))
				continue;

			double score =
				score_of(sum, count, first > begin ? parts[first - 1].bytes : 0);

			if (score > *best_score)
				continue;
			while (count >= 3 && parts[first + count - 1].bytes < 0.01 * sum)
				count--;
			*best_score = score;
			best->verdict = MT_VERDICT_MERGE;
			best->first = first;
			best->count = count;
		}
	}
}

MtSelection
clickhouse_choose(const MtSelectorPart *parts, const double *ages, int nparts,
				  double max_bytes)
{
	MtSelection best = {.verdict = MT_VERDICT_NOT_WORTH_IT};
	double best_score = INFINITY;
	double youngest = INFINITY;
	int begin = 0;

	for (int i = 0; i <= nparts; i++)
	{
		if (i < nparts && !parts[i].busy)
		{
			youngest = fmin(youngest, ages[i]);
			continue;
		}
		choose_in_run(parts, ages, begin, i, max_bytes, &best, &best_score);
		begin = i + 1;
	}

	/* ClickHouse polls.  Ages act slowly, so ever longer steps lose nothing. */
	best.retry_after = fmax(10, youngest / 4);
	return best;
}
