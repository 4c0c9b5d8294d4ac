/*
 * simulate.c
 *		Drive the real selector, and ClickHouse's rule, with patterns of inserts.
 *
 * Both get the same arrivals, workers, merge speed and size cap.  The program
 * fails if ours writes more or keeps more parts, on average over time, in any
 * pattern.  With an argument it runs only patterns of at most that many inserts.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clickhouse_rule.h"

#define KB 1024.0
#define MB (1024 * KB)
#define GB (1024 * MB)
#define HOUR 3600.0
#define DAY (24 * HOUR)
#define YEAR (365 * DAY)

#define WORKERS 4
#define MERGE_BYTES_PER_SECOND (100 * MB)
#define MERGE_START_SECONDS 0.002
#define MAX_MERGE_BYTES (150 * GB)
#define MAX_PARTS 20000

typedef struct Pattern
{
	const char *name;
	double seconds; /* for which one partition is written */
	double gap;		/* between bursts */
	int burst;		/* inserts in a burst, a second apart */
	double bytes;	/* of an insert */
	double spread;	/* if not 0, gaps are Poisson and sizes vary by this factor */
	int partitions; /* written one after another */
} Pattern;

static const Pattern patterns[] = {
	{"100 B, 100 a second, 10 minutes", 600, 0.01, 1, 100, 0, 1},
	{"10 kB a second, a day", DAY, 1, 1, 10 * KB, 0, 1},
	{"1 MB a second, a day", DAY, 1, 1, MB, 0, 1},
	{"1 MB a minute, a month", 30 * DAY, 60, 1, MB, 0, 1},
	{"1 MB a minute, a year", YEAR, 60, 1, MB, 0, 1},
	{"10 MB an hour, a year", YEAR, HOUR, 1, 10 * MB, 0, 1},
	{"1 GB a day, a year", YEAR, DAY, 1, GB, 0, 1},
	{"50 x 20 MB each night, a year", YEAR, DAY, 50, 20 * MB, 0, 1},
	{"random 10 kB to 100 MB, a month", 30 * DAY, 120, 1, MB, 100, 1},
	{"random 1 kB to 100 kB, a day", DAY, 2, 1, 10 * KB, 10, 1},
	{"2 GB a minute, a year (1 PB)", DAY, 60, 1, 2 * GB, 0, 365},
};

typedef struct Part
{
	double bytes;
	double first_insert;
	double last_insert;
	double written;
	double merged_at; /* when the merge that has it ends, or 0 */
	int merge_count;  /* on the first part of a merge */
} Part;

typedef struct Partition
{
	bool ours;
	double now;
	int running;
	int nparts;
	Part parts[MAX_PARTS];
} Partition;

typedef struct Outcome
{
	double inserted;
	double written;
	double part_seconds;
	double seconds;
	int most_parts;
	int settled_parts; /* a day after the last insert */
} Outcome;

static double
random_unit(uint64_t *state)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return ((double) (*state >> 11) + 0.5) / 9007199254740992.0;
}

static MtSelection
choose(const Partition *partition)
{
	static MtSelectorPart parts[MAX_PARTS];
	static double ages[MAX_PARTS];
	const MtSelectorLimits limits = {.max_bytes = MAX_MERGE_BYTES,
									 .disk_bytes = INFINITY,
									 .worker_bytes = INFINITY,
									 .max_parts = MT_MAX_MERGE_PARTS,
									 .crowded_parts = 1000};

	for (int i = 0; i < partition->nparts; i++)
	{
		const Part *part = &partition->parts[i];

		parts[i] =
			(MtSelectorPart){.bytes = part->bytes,
							 .first_insert_age = partition->now - part->first_insert,
							 .last_insert_age = partition->now - part->last_insert,
							 .busy = part->merged_at > 0};
		ages[i] = partition->now - part->written;
	}
	if (partition->ours)
		return mt_selector_choose(parts, partition->nparts, &limits);
	return clickhouse_choose(parts, ages, partition->nparts, MAX_MERGE_BYTES);
}

/* Returns the time of the next event other than an insert. */
static double
start_merges(Partition *partition)
{
	double next = INFINITY;

	while (partition->running < WORKERS)
	{
		MtSelection choice = choose(partition);
		Part *inputs = &partition->parts[choice.first];
		double bytes = 0;

		if (!mt_verdict_is_merge(choice.verdict))
		{
			if (choice.retry_after >= 0)
				next = partition->now + choice.retry_after + 0.001;
			break;
		}
		for (int i = 0; i < choice.count; i++)
			bytes += inputs[i].bytes;
		for (int i = 0; i < choice.count; i++)
			inputs[i].merged_at =
				partition->now + MERGE_START_SECONDS + bytes / MERGE_BYTES_PER_SECOND;
		inputs->merge_count = choice.count;
		partition->running++;
	}
	for (int i = 0; i < partition->nparts; i++)
		if (partition->parts[i].merge_count > 0)
			next = fmin(next, partition->parts[i].merged_at);
	return next;
}

static void
finish_merges(Partition *partition, Outcome *outcome)
{
	int kept = 0;

	for (int i = 0; i < partition->nparts; i++)
	{
		Part part = partition->parts[i];

		if (part.merge_count > 0 && part.merged_at <= partition->now)
		{
			for (; part.merge_count > 1; part.merge_count--)
			{
				part.bytes += partition->parts[++i].bytes;
				part.last_insert = partition->parts[i].last_insert;
			}
			part.merge_count = 0;
			part.merged_at = 0;
			part.written = partition->now;
			outcome->written += part.bytes;
			partition->running--;
		}
		partition->parts[kept++] = part;
	}
	partition->nparts = kept;
}

static void
run_until(Partition *partition, double end, Outcome *outcome)
{
	while (partition->now < end)
	{
		double next = fmin(end, start_merges(partition));

		outcome->part_seconds += partition->nparts * (next - partition->now);
		outcome->seconds += next - partition->now;
		partition->now = next;
		finish_merges(partition, outcome);
	}
}

static void
insert(Partition *partition, double bytes, Outcome *outcome)
{
	if (partition->nparts == MAX_PARTS)
	{
		fprintf(stderr, "merges fell behind\n");
		exit(EXIT_FAILURE);
	}
	partition->parts[partition->nparts++] = (Part){.bytes = bytes,
												   .first_insert = partition->now,
												   .last_insert = partition->now,
												   .written = partition->now};
	outcome->inserted += bytes;
	outcome->written += bytes;
	if (partition->nparts > outcome->most_parts)
		outcome->most_parts = partition->nparts;
}

static Outcome
simulate(const Pattern *pattern, bool ours)
{
	static Partition partition;
	Outcome outcome = {0};
	uint64_t seed = 1;

	for (int i = 0; i < pattern->partitions; i++)
	{
		partition.ours = ours;
		partition.now = 0;
		partition.running = partition.nparts = 0;
		while (partition.now < pattern->seconds)
		{
			double start = partition.now;
			double gap = pattern->gap;
			double bytes = pattern->bytes;

			if (pattern->spread > 0)
			{
				gap *= -log(random_unit(&seed));
				bytes *= pow(pattern->spread, 2 * random_unit(&seed) - 1);
			}
			for (int n = 0; n < pattern->burst; n++)
			{
				run_until(&partition, start + n, &outcome);
				insert(&partition, bytes, &outcome);
			}
			run_until(&partition, start + gap, &outcome);
		}

		Outcome afterwards = {0};

		run_until(&partition, partition.now + DAY, &afterwards);
		outcome.settled_parts = partition.nparts;
	}
	return outcome;
}

int
main(int argc, char **argv)
{
	double most_inserts = argc > 1 ? strtod(argv[1], NULL) : INFINITY;
	int status = EXIT_SUCCESS;

	printf("%-34s %17s %15s %13s %13s\n", "ours / ClickHouse's rule", "amplification",
		   "mean parts", "most parts", "a day later");
	for (size_t i = 0; i < sizeof(patterns) / sizeof(patterns[0]); i++)
	{
		const Pattern *pattern = &patterns[i];

		if (pattern->seconds / pattern->gap * pattern->burst * pattern->partitions >
			most_inserts)
			continue;

		Outcome ours = simulate(pattern, true);
		Outcome theirs = simulate(pattern, false);
		bool worse =
			ours.written > theirs.written || ours.part_seconds > theirs.part_seconds;

		printf("%-34s %7.2f / %7.2f %6.2f / %6.2f %5d / %5d %5d / %5d%s\n",
			   pattern->name, ours.written / ours.inserted,
			   theirs.written / theirs.inserted, ours.part_seconds / ours.seconds,
			   theirs.part_seconds / theirs.seconds, ours.most_parts, theirs.most_parts,
			   ours.settled_parts, theirs.settled_parts, worse ? "  WORSE" : "");
		if (worse)
			status = EXIT_FAILURE;
	}
	return status;
}
