/*
 * plan.c
 *		Turn the state of a partition into a choice.
 */
#include "compat.h"

#include <math.h>
#include <sys/statvfs.h>

#include "common/hashfn.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "merge/claim.h"
#include "merge/plan.h"
#include "merge/pool.h"
#include "table/backpressure.h"
#include "table/entry.h"
#include "table/expiry.h"
#include "table/mask.h"
#include "table/mutation.h"

#define MB (1024.0 * 1024)

/* Rewriting for ttl writes about this much a second, and comes at least daily. */
#define TTL_BYTES_PER_SECOND (100.0 * 1024)
#define TTL_LONGEST_WAIT 86400.0

/*
 * How far an input reads ahead in each column, and in all: the more columns a part has,
 * the shorter are their runs of blocks.  Each is also rounded out to whole pages.
 */
#define COLUMN_AHEAD_BYTES 65536.0
#define PART_AHEAD_BYTES (16 * MB)
#define COLUMN_EDGE_BYTES (1.5 * MT_BLOB_PAGE_BYTES)

/* A lone inserted part waits this long for others to merge with. */
#define LONE_PART_SECONDS 1.0

struct MtPlanner
{
	Relation rel;
	const MtSchema *schema;
	const MtManifest *manifest;
	const MtEntry **masks;
	List *claims;
	MtStatus status;
	MtSelectorLimits limits;
	TimestampTz now;
	uint64 layout;
	uint64 ttl_signature;
	double table_bytes;
};

const char *
mt_purpose_name(MtPurpose purpose)
{
	static const char *const names[] = {[MT_PURPOSE_NONE] = "none",
										[MT_PURPOSE_MERGE] = "merge",
										[MT_PURPOSE_DEAD_ROWS] = "dead_rows",
										[MT_PURPOSE_MUTATION] = "mutation",
										[MT_PURPOSE_TTL] = "ttl",
										[MT_PURPOSE_DROP] = "ttl",
										[MT_PURPOSE_SORT] = "sort",
										[MT_PURPOSE_VERSIONS] = "versions"};

	return names[purpose];
}

uint32
mt_partition_hash(const char *partition_id)
{
	return hash_bytes((const unsigned char *) partition_id, (int) strlen(partition_id));
}

uint64
mt_newest_mutation(const MtManifest *manifest)
{
	const MtEntryList *mutations = &manifest->of[MT_ENTRY_MUTATION];

	return mutations->count > 0 ? mutations->entries[mutations->count - 1].id : 0;
}

bool
mt_expiry_uncovers(const MtSchema *schema)
{
	if (schema->ttl == NULL || schema->options.engine != MT_ENGINE_REPLACING)
		return false;

	Bitmapset *inputs = bms_copy(schema->ttl->inputs);

	for (int i = 0; i < schema->nkeys; i++)
		if (schema->keys[i].value.attnum != 0)
			inputs = bms_del_member(inputs, schema->keys[i].value.attnum - 1);
	return !bms_is_empty(inputs);
}

double
mt_max_part_bytes(Relation rel)
{
	double bytes = mt_max_part_size_mb * MB;

	return RelationIsPermanent(rel) ? bytes : fmin(bytes, MT_BLOB_MAX_EXTENT / 2.0);
}

/* The largest merge that the free disk allows. */
static double
disk_allowance(Relation rel)
{
	char *path = GetDatabasePath(MyDatabaseId, rel->rd_locator.spcOid);
	struct statvfs disk;

	if (statvfs(path, &disk) != 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not get free space of \"%s\": %m", path)));

	double available = (double) disk.f_bavail * (double) disk.f_frsize;
	ListCell *cell;

	foreach (cell, mt_claims_on(InvalidOid))
	{
		const MtProgress *other = &((const MtClaim *) lfirst(cell))->progress;

		available -= (double) Max(0, other->total_bytes - other->bytes_written);
	}

	/* The other half is for the merge's WAL. */
	return fmax(0, available - mt_min_free_disk_mb * MB) / 2;
}

MtPlanner *
mt_planner_create(Relation rel, const MtCensus *census, bool allow_large)
{
	MtPlanner *planner = palloc(sizeof(MtPlanner));
	const MtOptions *options = &census->schema->options;
	const MtEntryList *parts = &census->manifest->of[MT_ENTRY_PART];
	int crowded = mt_crowded_parts(options);

	if (parts->count > options->max_parts_in_total / 2)
		crowded = 1;
	*planner = (MtPlanner){
		.rel = rel,
		.schema = census->schema,
		.manifest = census->manifest,
		.masks = mt_masks_of_parts(census->manifest),
		.claims = mt_claims_on(RelationGetRelid(rel)),
		.status = mt_status_read(RelationGetRelid(rel)),
		.limits = {.max_bytes = mt_max_part_bytes(rel),
				   .disk_bytes = disk_allowance(rel),
				   .worker_bytes = allow_large ? INFINITY : MT_SMALL_MERGE_BYTES,
				   .crowded_parts = crowded},
		.now = GetCurrentTimestamp(),
		.layout = mt_entry_layout(census->schema),
		.ttl_signature = mt_expiry_signature(census->schema)};
	for (int i = 0; i < parts->count; i++)
		planner->table_bytes += (double) parts->entries[i].blob.size;
	return planner;
}

List *
mt_planner_claims(const MtPlanner *planner)
{
	return planner->claims;
}

static double
seconds_since(const MtPlanner *planner, TimestampTz time)
{
	return ((double) planner->now - (double) time) / USECS_PER_SEC;
}

static double
dead_share(const MtPlanner *planner, const MtEntry *part)
{
	const MtEntry *mask =
		planner->masks[part - planner->manifest->of[MT_ENTRY_PART].entries];

	return mask != NULL ? (double) mask->rows / (double) part->rows : 0;
}

/* Read buffers and a decoded granule, in which even a narrow value takes a word. */
static double
input_memory(const MtEntry *part, double ncolumns)
{
	double stored = (double) part->blob.size;
	double decoded = fmax(1.5 * (double) part->uncompressed_bytes,
						  (double) part->rows * ncolumns * sizeof(Datum));

	return fmin(stored, fmin(ncolumns * COLUMN_AHEAD_BYTES, PART_AHEAD_BYTES)) +
		   ncolumns * fmin(stored, COLUMN_EDGE_BYTES) +
		   decoded / (double) Max(1, part->granules);
}

int
mt_planner_fan_in(const MtPlanner *planner, const List *parts)
{
	double largest = 0;
	ListCell *cell;

	foreach (cell, parts)
		largest = fmax(largest, input_memory(lfirst(cell), planner->schema->ncolumns));
	return (int) fmax(2,
					  fmin(MT_MAX_MERGE_PARTS, mt_merge_memory_kb * 1024.0 / largest));
}

MtPurpose
mt_planner_rewrite_purpose(const MtPlanner *planner, const MtEntry *part)
{
	/* Under an old name, it could be merged with the parts of another value. */
	if (part->layout != planner->layout ||
		strcmp(mt_entry_partition_id(part),
			   mt_entry_current_partition_id(planner->rel, part)) != 0)
		return MT_PURPOSE_SORT;
	if (mt_mutations_pending(planner->manifest, part))
		return MT_PURPOSE_MUTATION;
	if (planner->schema->ttl != NULL)
	{
		if (part->ttl_signature != planner->ttl_signature)
			return MT_PURPOSE_TTL;
		if (part->expires_max < planner->now)
			return MT_PURPOSE_DROP;
		if (part->expires_min < planner->now)
			return MT_PURPOSE_TTL;
	}
	return dead_share(planner, part) > 0 ? MT_PURPOSE_DEAD_ROWS : MT_PURPOSE_NONE;
}

/* The seconds until ttl calls for work on a part; not above 0 if it does now. */
static double
ttl_wait(const MtPlanner *planner, const MtEntry *part)
{
	if (planner->schema->ttl == NULL)
		return INFINITY;
	if (part->ttl_signature != planner->ttl_signature)
		return 0;
	if (part->expires_min == DT_NOEND)
		return INFINITY;

	/* Finding what newer versions hide reads the keys of the whole table. */
	bool uncovers = mt_expiry_uncovers(planner->schema);
	double bytes =
		(double) part->blob.size + (uncovers ? planner->table_bytes / 100 : 0);
	double rest = fmin(TTL_LONGEST_WAIT, 1 + bytes / TTL_BYTES_PER_SECOND) -
				  seconds_since(planner, part->created_at);
	double until_some = -seconds_since(planner, part->expires_min);
	double until_all = -seconds_since(planner, part->expires_max);

	if (part->level == 0 && !uncovers && part->expires_min < part->created_at)
		return 0;
	return fmin(fmax(rest, until_some), uncovers ? INFINITY : until_all);
}

static bool
is_suspect(const MtPlanner *planner, uint32 partition_hash, const MtEntry *part)
{
	if (planner->status.suspects_until <= planner->now)
		return false;
	for (int i = 0; i < MT_MAX_SUSPECTS; i++)
		if (planner->status.suspects[i].partition_hash == partition_hash &&
			part->id <= planner->status.suspects[i].last_part_id)
			return true;
	return false;
}

/* Parts that one transaction wrote all arrived at its commit. */
static MtSelectorPart *
describe_parts(const MtPlanner *planner, MtChoice *choice)
{
	const List *entries = choice->partition->parts;
	uint32 partition_hash = mt_partition_hash(choice->partition->id);
	MtSelectorPart *parts = palloc(sizeof(MtSelectorPart) * list_length(entries));
	const MtEntry *next = NULL;

	for (int i = list_length(entries) - 1; i >= 0; i--)
	{
		const MtEntry *entry = list_nth(entries, i);
		bool suspect = is_suspect(planner, partition_hash, entry);

		parts[i] = (MtSelectorPart){
			.bytes = (double) entry->blob.size,
			.dead_share = dead_share(planner, entry),
			.first_insert_age = fmax(0, seconds_since(planner, entry->first_insert_at)),
			.last_insert_age = fmax(0, seconds_since(planner, entry->last_insert_at)),
			.busy = suspect || mt_claims_include(planner->claims, entry->id)};
		if (next != NULL && entry->level == 0 && next->level == 0 &&
			entry->xmin == next->xmin)
			parts[i].first_insert_age = parts[i].last_insert_age =
				parts[i + 1].last_insert_age;
		choice->has_suspects |= suspect;
		next = entry;
	}
	return parts;
}

static void
retry_within(MtChoice *choice, double seconds)
{
	if (isfinite(seconds) && seconds >= 0 &&
		(choice->retry_after < 0 || seconds < choice->retry_after))
		choice->retry_after = seconds;
}

static void
consider_rewrite(const MtPlanner *planner, MtChoice *choice, MtPurpose purpose,
				 const MtEntry *part)
{
	double bytes = (double) part->blob.size;

	if (bytes > planner->limits.disk_bytes)
		choice->verdict = MT_VERDICT_NO_DISK;
	else if (bytes > planner->limits.worker_bytes)
	{
		choice->verdict = MT_VERDICT_NO_WORKER;
		choice->larger_merge_due = true;
	}
	else if (choice->purpose == MT_PURPOSE_NONE)
	{
		choice->purpose = purpose;
		choice->inputs = list_make1(unconstify(MtEntry *, part));
		choice->bytes = bytes;
	}
}

static void
choose_merge(const MtPlanner *planner, MtChoice *choice, const MtSelectorPart *parts)
{
	const List *entries = choice->partition->parts;
	MtSelectorLimits limits = planner->limits;

	limits.max_parts = mt_planner_fan_in(planner, entries);

	MtSelection selection = mt_selector_choose(parts, list_length(entries), &limits);

	choice->verdict = selection.verdict;
	choice->bytes = selection.bytes;
	choice->larger_merge_due = selection.larger_merge_due;
	retry_within(choice, selection.retry_after);
	if (!mt_verdict_is_merge(selection.verdict))
		return;
	choice->first_insert_at =
		planner->now -
		(int64) (parts[selection.first].first_insert_age * USECS_PER_SEC);
	choice->purpose = selection.count > 1 ? MT_PURPOSE_MERGE : MT_PURPOSE_DEAD_ROWS;
	for (int i = 0; i < selection.count; i++)
		choice->inputs =
			lappend(choice->inputs, list_nth(entries, selection.first + i));
}

/* A partition that one insert has filled would otherwise keep all its versions. */
static void
consider_versions(const MtPlanner *planner, MtChoice *choice,
				  const MtSelectorPart *lone)
{
	const MtEntry *entry = linitial(choice->partition->parts);

	if (planner->schema->options.engine == MT_ENGINE_PLAIN || entry->level > 0 ||
		lone->busy)
		return;

	MtPart *part = mt_part_open(planner->rel, planner->schema, entry->id, &entry->blob);
	bool unique_keys = mt_part_info(part)->unique_keys;

	mt_part_close(part);
	if (unique_keys)
		return;
	if (lone->last_insert_age < LONE_PART_SECONDS)
		retry_within(choice, LONE_PART_SECONDS - lone->last_insert_age);
	else
		consider_rewrite(planner, choice, MT_PURPOSE_VERSIONS, entry);
}

MtChoice
mt_planner_choose(const MtPlanner *planner, const MtPartition *partition)
{
	MtChoice choice = {.partition = partition, .retry_after = -1};
	MtSelectorPart *parts = describe_parts(planner, &choice);
	MtPurpose *purposes = palloc0(sizeof(MtPurpose) * list_length(partition->parts));
	ListCell *cell;

	foreach (cell, partition->parts)
	{
		int i = foreach_current_index(cell);

		if (parts[i].busy)
			continue;

		MtPurpose purpose = mt_planner_rewrite_purpose(planner, lfirst(cell));
		double wait = ttl_wait(planner, lfirst(cell));

		if (purpose == MT_PURPOSE_SORT || purpose == MT_PURPOSE_MUTATION ||
			(purpose != MT_PURPOSE_DEAD_ROWS && wait <= 0))
			purposes[i] = purpose;
		retry_within(&choice, wait);
		if (purposes[i] == MT_PURPOSE_DROP)
			choice.inputs = lappend(choice.inputs, lfirst(cell));
		parts[i].busy = purpose == MT_PURPOSE_SORT;
	}
	if (choice.inputs != NIL)
	{
		choice.purpose = MT_PURPOSE_DROP;
		choice.inputs = list_truncate(choice.inputs, MT_MAX_MERGE_PARTS);
		return choice;
	}

	/* A merge does whatever its inputs need, so it goes first. */
	choose_merge(planner, &choice, parts);
	foreach (cell, partition->parts)
		if (purposes[foreach_current_index(cell)] != MT_PURPOSE_NONE)
			consider_rewrite(planner, &choice, purposes[foreach_current_index(cell)],
							 lfirst(cell));
	if (list_length(partition->parts) == 1)
		consider_versions(planner, &choice, parts);
	return choice;
}
