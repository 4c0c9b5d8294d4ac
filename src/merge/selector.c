/*
 * selector.c
 *		The merge policy.  selector.h has the idea, docs/merges.md the figures.
 *
 * The constants were chosen with the simulator in test/simulator/.
 */
#include <math.h>

#include "merge/selector.h"

#define MB (1024.0 * 1024)

/* Below this, a part costs a query about the same whatever its size. */
#define FIXED_BYTES (MB / 32)

/* Between ranges of like gain, this much of a bit for each halving of the size. */
#define SMALL_RANGE_BONUS 0.13

/*
 * A partition may have BASE_PARTS, one more for each doubling from its smallest
 * part (counted as at least UNIT_BYTES) to its whole size, and BURST_PARTS more
 * while two inserts have come within BURST_SECONDS.  If one of those alone is larger
 * than the unit, merging early costs more, and the burst gets LARGE_BURST_PARTS.
 * Tiny inserts, which the unit counts too few doublings for, get TINY_BURST_PARTS.
 */
#define BASE_PARTS 2.25
#define UNIT_BYTES (8 * MB)
#define BURST_PARTS 1.0
#define LARGE_BURST_PARTS 5.0
#define TINY_BURST_PARTS 2.25
#define TINY_BYTES (MB / 4)
#define BURST_SECONDS 1200.0

/* No partition settles sooner after an insert. */
#define MIN_IDLE_SECONDS 1.0

/* A range settles after this many of the mean gaps between its parts. */
#define IDLE_GAPS 20.0

/* A partition whose rows all came within this time is taken to be one load. */
#define LOAD_SECONDS 300.0
#define LOAD_IDLE_SHARE 0.05

/* Settling that gains little may write this much for each idle second. */
#define SETTLE_BYTES_PER_SECOND (64 * MB)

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

/* How long ago a partition's first and last inserts came. */
typedef struct History
{
	double age;
	double idle;
} History;

/* What one pass over all ranges finds. */
typedef struct Survey
{
	Range best;			 /* by score */
	Range settle;		 /* the longest that idleness has paid for */
	double settle_after; /* seconds until there is such a range, or -1 */
} Survey;

static double
live_bytes(const MtSelectorPart *part)
{
	return part->bytes * (1 - part->dead_share);
}

static History
history_of(const MtSelectorPart *parts, int nparts)
{
	History history = {.idle = INFINITY};

	for (int i = 0; i < nparts; i++)
	{
		history.age = fmax(history.age, parts[i].first_insert_age);
		history.idle = fmin(history.idle, parts[i].last_insert_age);
	}
	return history;
}

/*
 * How long a partition must be idle before a range is merged for tidiness.  The
 * wait grows with the time over which the range's rows arrived, so a pause
 * between regular inserts never counts as their end, and a byte is settled only
 * a logarithmic number of times.
 */
static double
idle_needed(const Range *range, double arrival_seconds, History history)
{
	double width = exp2(range->gain);
	double needed = IDLE_GAPS * arrival_seconds / width;

	if (history.age - history.idle < LOAD_SECONDS)
		needed = LOAD_IDLE_SHARE * (history.age - history.idle);
	if (width < 2)
		needed = fmax(needed, (2 - width) * range->bytes / SETTLE_BYTES_PER_SECOND);
	return fmax(needed, MIN_IDLE_SECONDS);
}

static void
consider(Survey *survey, const Range *range, double oldest, History history)
{
	double wait = idle_needed(range, oldest - history.idle, history) - history.idle;

	if (survey->best.count == 0 || range->score > survey->best.score)
		survey->best = *range;
	if (wait <= 0 && range->count > survey->settle.count)
		survey->settle = *range;
	if (wait > 0 && (survey->settle_after < 0 || wait < survey->settle_after))
		survey->settle_after = wait;
}

static Survey
survey_ranges(const MtSelectorPart *parts, int nparts, int max_parts, double max_bytes)
{
	Survey survey = {.settle_after = -1};
	int start = nparts > WINDOW_PARTS ? nparts - WINDOW_PARTS : 0;
	History history = history_of(parts, nparts);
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
			double size = log2(weight);

			range.gain = size - weighted_log / weight;
			range.score = range.gain - SMALL_RANGE_BONUS * size;
			consider(&survey, &range, oldest, history);
		}
	}
	return survey;
}

static double
burst_allowance(const MtSelectorPart *parts, int nparts)
{
	if (parts[nparts - 2].last_insert_age >= BURST_SECONDS)
		return 0;
	for (int i = nparts - 1; i >= 0 && parts[i].last_insert_age < BURST_SECONDS; i--)
		if (parts[i].first_insert_age == parts[i].last_insert_age &&
			parts[i].bytes >= UNIT_BYTES)
			return LARGE_BURST_PARTS;
	return parts[nparts - 1].bytes < TINY_BYTES ? TINY_BURST_PARTS : BURST_PARTS;
}

/*
 * Whether the parts that can still grow are too many.  A good merge is taken a
 * part earlier for each bit that it gains beyond two, and a poor one later.
 */
static bool
is_crowded(const MtSelectorPart *parts, int nparts, const MtSelectorLimits *limits,
		   double max_bytes, double gain)
{
	int count = 0;
	double total = 0;
	double smallest = INFINITY;

	if (nparts > limits->crowded_parts / 2)
		return true;
	for (int i = 0; i < nparts; i++)
	{
		double bytes = live_bytes(&parts[i]);

		if (parts[i].busy || bytes > max_bytes / 2)
			continue;
		count++;
		total += bytes;
		smallest = fmin(smallest, bytes);
	}

	double allowed = BASE_PARTS + log2(1 + total / (smallest + UNIT_BYTES)) +
					 burst_allowance(parts, nparts);

	return count >= 2 && count + (gain - 2) > allowed;
}

static MtSelection
selection_of(MtMergeVerdict verdict, Range range)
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
	if (survey.best.count > 0 &&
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

	/* Work in pieces would write the same bytes twice, unless it cannot wait. */
	if (!mt_verdict_is_merge(smaller.verdict) || smaller.bytes > available ||
		(fits_disk && smaller.verdict == MT_VERDICT_SETTLE))
	{
		smaller = wanted;
		smaller.verdict = fits_disk ? MT_VERDICT_NO_WORKER : MT_VERDICT_NO_DISK;
	}
	smaller.larger_merge_due = fits_disk;
	return smaller;
}
