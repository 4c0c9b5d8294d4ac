/*
 * estimate.c
 *		Tell the planner how much of a table a condition leaves.
 */
#include "compat.h"

#include "utils/memutils.h"

#include "table/read/input.h"

#define SAMPLED_PARTS 32
#define SAMPLED_GRANULES 32

/* The share of the granules in the search's runs that min/max leaves. */
static double
sample_runs(MtSearch *search, int ngranules)
{
	int nsamples = Min(ngranules, SAMPLED_GRANULES);
	int kept = 0;
	int run = 0;
	int64 before_run = 0;

	for (int i = 0; i < nsamples; i++)
	{
		int64 wanted = (2 * (int64) i + 1) * ngranules / (2 * (int64) nsamples);
		MtQualSet proven = 0;

		while (wanted - before_run >= search->runs[run].end - search->runs[run].begin)
		{
			before_run += search->runs[run].end - search->runs[run].begin;
			run++;
		}
		kept += mt_search_granule(search,
								  search->runs[run].begin + (int) (wanted - before_run),
								  true, &proven) == MT_SKIP_NOT;
	}

	/* Granules that were not sampled may match even if none of these does. */
	return nsamples == ngranules ? (double) kept / nsamples : Max(kept, 0.5) / nsamples;
}

static double
part_fraction(Relation rel, MtCondition *condition, const MtEntry *entry)
{
	MtPart *part = mt_part_open(rel, mt_schema_get(rel), entry->id, &entry->blob);
	int ngranules = mt_part_info(part)->ngranules;
	MtSearch search;
	double kept = 0;

	if (mt_search_begin(&search, condition, part, false))
	{
		int found = mt_search_sort_key(&search, ngranules);

		if (found == 1)
			kept = 1;
		else if (found > 1 && mt_search_part_may_match(&search))
			kept = found * sample_runs(&search, found);
	}
	mt_part_close(part);
	return kept / ngranules;
}

/* Parts are sampled in proportion to their rows. */
static double
table_fraction(Relation rel, MtCondition *condition, const MtEntryList *parts)
{
	double total = 0;
	double kept = 0;
	double seen = 0;

	for (int i = 0; i < parts->count; i++)
		total += (double) parts->entries[i].rows;
	for (int i = 0; i < parts->count; i++)
	{
		double share = (double) parts->entries[i].rows / total;
		int hits = (int) ((seen + share) * SAMPLED_PARTS + 0.5) -
				   (int) (seen * SAMPLED_PARTS + 0.5);
		double weight =
			parts->count <= SAMPLED_PARTS ? share : (double) hits / SAMPLED_PARTS;

		if (weight > 0)
			kept += weight * part_fraction(rel, condition, &parts->entries[i]);
		seen += share;
	}
	return Min(kept, 1.0);
}

MtReadEstimate
mt_reader_estimate(Relation rel, List *quals, int ntrusted)
{
	MtReadEstimate estimate = {.fraction = 1};

	if (quals == NIL || !mt_prune_enabled)
		return estimate;

	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree estimate", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const MtEntryList *parts = &mt_manifest_get(rel, NULL)->of[MT_ENTRY_PART];

	if (parts->count > 0)
	{
		MtCondition *condition = mt_condition_create(rel, quals, ntrusted, NULL);

		if (mt_condition_bind(condition))
			estimate.fraction = table_fraction(rel, condition, parts);
		estimate.nprefixes = mt_condition_spans(condition, &estimate.proven);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return estimate;
}
