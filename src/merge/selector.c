/*
 * selector.c
 *		The merge policy.  selector.h has the idea, docs/merges.md the figures.
 */
#include <math.h>

#include "merge/selector.h"

/* Below this, a part costs a query about the same whatever its size. */
#define FIXED_BYTES 65536.0

/* No partition settles sooner after an insert. */
#define MIN_IDLE_SECONDS 2.0

/* Settling that gains little may write this much for each idle second. */
#define SETTLE_BYTES_PER_SECOND (32.0 * 1024 * 1024)

/* A part with this share of dead rows is rewritten on its own. */
#define DEAD_SHARE_TO_REWRITE 0.2

/* Only this many of the newest parts are looked at, to bound the time taken. */
#define WINDOW_PARTS 1000

typedef struct Range
{
	int first;
	int count;
	double bytes;
	double gain;
	double score;
} Range;

/* What one pass over all ranges finds. */
typedef struct Survey
{
	Range best;			 /* gains most */
	Range settle;		 /* the longest that idleness has paid for */
	double settle_after; /* seconds until there is such a range, or -1 */
} Survey;

static double
live_bytes(const MtSelectorPart *part)
{
	return part->bytes * (1 - part->dead_share);
}

static double
idle_seconds(const MtSelectorPart *parts, int nparts)
{
	double idle = INFINITY;

	for (int i = 0; i < nparts; i++)
		idle = fmin(idle, parts[i].last_insert_age);
	return idle;
}

/*
 * How long a partition must be idle before a range is merged for tidiness.  The
 * wait grows with the time over which the range's rows arrived, so a pause
 * between regular inserts never counts as their end, and a byte is settled only
 * a logarithmic number of times.
 */
static double
idle_needed(const Range *range, double arrival_seconds)
{
	double width = exp2(range->gain);
	double needed = fmax(MIN_IDLE_SECONDS, 3 * arrival_seconds / width);

	if (width < 2)
		needed = fmax(needed, (2 - width) * range->bytes / SETTLE_BYTES_PER_SECOND);
	return needed;
}

static Survey
survey_ranges(const MtSelectorPart *parts, int nparts, int max_parts, double max_bytes)
{
	Survey survey = {.settle_after = -1};
	int start = nparts > WINDOW_PARTS ? nparts - WINDOW_PARTS : 0;
	double idle = idle_seconds(parts, nparts);
	double weighted_logs[WINDOW_PARTS];

	for (int i = start; i < nparts; i++)
	{
		double weight = live_bytes(&parts[i]) + FIXED_BYTES;

		weighted_logs[i - start] = weight * log2(weight);
	}

	for (int first = start; first < nparts; first++)
	{
		Range range = {.first = first};
		double weighted_log = 0;
		double oldest = 0;

		for (int i = first; i < nparts && !parts[i].busy && range.count < max_parts;
			 i++)
		{
			range.count++;
			range.bytes += live_bytes(&parts[i]);
			weighted_log += weighted_logs[i - start];
			oldest = fmax(oldest, parts[i].first_insert_age);
			if (range.bytes > max_bytes)
				break;
			if (range.count < 2)
				continue;

			double weight = range.bytes + range.count * FIXED_BYTES;

			range.gain = log2(weight) - weighted_log / weight;
			range.score = range.gain - 0 * log2(weight);
			if (survey.best.count == 0 || range.score > survey.best.score)
				survey.best = range;

			double wait = idle_needed(&range, oldest - idle) - idle;

			if (wait <= 0 && range.count > survey.settle.count)
				survey.settle = range;
			if (wait > 0 && (survey.settle_after < 0 || wait < survey.settle_after))
				survey.settle_after = wait;
		}
	}
	return survey;
}

/*
 * Whether the parts that can still grow are too many.  The allowance rises with
 * the logarithm of the number of inserts that they hold.
 */
static bool
is_crowded(const MtSelectorPart *parts, int nparts, const MtSelectorLimits *limits,
		   double max_bytes, double gain)
{
	int count = 0;
	double total = 0;
	double smallest = INFINITY;
	double oldest = 0;

	if (limits->crowded_parts > 0 && nparts > limits->crowded_parts / 2)
		return true;
	for (int i = 0; i < nparts; i++)
	{
		double bytes = live_bytes(&parts[i]);

		if (parts[i].busy || bytes > max_bytes / 2)
			continue;
		count++;
		total += bytes;
		oldest = fmax(oldest, parts[i].first_insert_age);
		smallest = fmin(smallest, bytes);
	}
	if (count < 2)
		return false;

	double doublings = log2(1 + total / (smallest + 1048576));

	return count + 0 * (gain - 2) > 3 + 0.7 * doublings;
}

static MtSelection
selection_of(MtVerdict verdict, Range range)
{
	return (MtSelection){.verdict = verdict,
						 .first = range.first,
						 .count = range.count,
						 .bytes = range.bytes,
						 .retry_after = -1};
}

static Range
deadest_part(const MtSelectorPart *parts, int nparts, double max_bytes)
{
	Range range = {0};
	double share = DEAD_SHARE_TO_REWRITE;

	for (int i = 0; i < nparts; i++)
	{
		if (parts[i].busy || parts[i].dead_share < share ||
			live_bytes(&parts[i]) > max_bytes)
			continue;
		share = parts[i].dead_share;
		range = (Range){.first = i, .count = 1, .bytes = live_bytes(&parts[i])};
	}
	return range;
}

/* The choice among merges of at most max_bytes. */
static MtSelection
choose_within(const MtSelectorPart *parts, int nparts, const MtSelectorLimits *limits,
			  double max_bytes)
{
	Survey survey = survey_ranges(parts, nparts, limits->max_parts, max_bytes);

	if (survey.settle.count > 0)
		return selection_of(MT_VERDICT_SETTLE, survey.settle);
	if (survey.best.count > 0 && survey.best.gain >= 0.0 &&
		is_crowded(parts, nparts, limits, max_bytes, survey.best.gain))
		return selection_of(MT_VERDICT_MERGE, survey.best);

	/* Rewriting a part alone never makes it larger, so no cap applies. */
	Range deadest = deadest_part(parts, nparts,
								 max_bytes < limits->max_bytes ? max_bytes : INFINITY);

	if (deadest.count > 0)
		return selection_of(MT_VERDICT_DEAD_ROWS, deadest);

	MtSelection none = {.verdict = MT_VERDICT_FULL_SIZE,
						.retry_after = survey.settle_after};

	if (nparts < 2)
		none.verdict = MT_VERDICT_ONE_PART;
	else if (survey.best.count > 0)
		none.verdict = MT_VERDICT_NOT_WORTH_IT;
	for (int i = 0; i < nparts; i++)
		if (parts[i].busy)
			none.verdict = MT_VERDICT_BUSY;
	return none;
}

MtSelection
mt_selector_choose(const MtSelectorPart *parts, int nparts,
				   const MtSelectorLimits *limits)
{
	MtSelection wanted = choose_within(parts, nparts, limits, limits->max_bytes);
	double available = fmin(limits->disk_bytes, limits->worker_bytes);

	if (!mt_verdict_is_merge(wanted.verdict) || wanted.bytes <= available)
		return wanted;

	bool fits_disk = wanted.bytes <= limits->disk_bytes;
	MtSelection smaller = choose_within(parts, nparts, limits, available);

	/* Settling in pieces would write the same bytes twice. */
	if (!mt_verdict_is_merge(smaller.verdict) || smaller.bytes > available ||
		(fits_disk && smaller.verdict == MT_VERDICT_SETTLE))
	{
		smaller = wanted;
		smaller.verdict = fits_disk ? MT_VERDICT_NO_WORKER : MT_VERDICT_NO_DISK;
	}
	smaller.larger_merge_due = fits_disk;
	return smaller;
}
