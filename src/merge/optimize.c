/*
 * optimize.c
 *		Rounds of merges under the fold lock, until nothing is left to do.
 */
#include "compat.h"

#include <math.h>

#include "access/relation.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "merge/claim.h"
#include "merge/collect.h"
#include "merge/fold.h"
#include "merge/optimize.h"
#include "merge/task.h"
#include "storage/meta.h"
#include "table/activity.h"

typedef struct Round Round;

/* Appends to the round's choices. */
typedef void (*Policy)(Round *round, const MtPartition *partition);

typedef struct Request
{
	Relation rel;
	Policy policy;
	const char *partition_id;
	bool final;
	bool expire;
	CommandId first_command; /* of the merges, after the fold */
} Request;

struct Round
{
	const Request *request;
	const MtSnapshot *table;
	const MtManifest *latest;
	const MtEntry **latest_masks;
	const MtPlanner *planner;
	List *choices;
};

/* Whether no merge or fold that a repeatable snapshot misses has touched a part. */
static bool
is_current(const Round *round, const MtEntry *entry)
{
	const MtEntry *latest = mt_manifest_find(round->latest, MT_ENTRY_PART, entry->id);

	if (latest == NULL)
		return false;

	const MtEntry *mask = mt_snapshot_find_part(round->table, entry->id)->mask;
	const MtEntry *latest_mask =
		round->latest_masks[latest - round->latest->of[MT_ENTRY_PART].entries];

	return (mask ? mask->id : 0) == (latest_mask ? latest_mask->id : 0);
}

static void
add_choice(Round *round, const MtPartition *partition, MtPurpose purpose, List *inputs)
{
	MtChoice *choice = palloc(sizeof(MtChoice));

	*choice = (MtChoice){.partition = partition, .purpose = purpose, .inputs = inputs};
	round->choices = lappend(round->choices, choice);
}

static void
add_group(Round *round, const MtPartition *partition, List *group)
{
	const Request *request = round->request;

	if (list_length(group) > 1)
		add_choice(round, partition, MT_PURPOSE_MERGE, group);
	if (list_length(group) != 1 || !request->final)
		return;

	const MtEntry *entry = linitial(group);
	const MtSnapshotPart *part = mt_snapshot_find_part(round->table, entry->id);
	MtPurpose purpose = mt_planner_rewrite_purpose(round->planner, entry);
	bool has_versions =
		mt_schema_get(request->rel)->options.engine != MT_ENGINE_PLAIN &&
		!mt_part_info(part->part)->unique_keys;

	if (entry->level > 0 && TransactionIdIsCurrentTransactionId(entry->xmin) &&
		entry->cmin >= request->first_command)
		return;
	if (purpose != MT_PURPOSE_NONE || part->ndead > 0 || has_versions)
		add_choice(round, partition,
				   purpose == MT_PURPOSE_TTL ? purpose : MT_PURPOSE_MERGE, group);
}

/* Groups as even as the memory allows, so that further rounds are few. */
static void
merge_everything(Round *round, const MtPartition *partition)
{
	const Request *request = round->request;
	int nparts = list_length(partition->parts);
	int fan_in = mt_planner_fan_in(round->planner, partition->parts);
	int ngroups = (nparts + fan_in - 1) / fan_in;
	int group_size = (nparts + ngroups - 1) / ngroups;
	double max_bytes = request->final && RelationIsPermanent(request->rel)
						   ? INFINITY
						   : mt_max_part_bytes(request->rel);
	List *group = NIL;
	double bytes = 0;
	ListCell *cell;

	foreach (cell, partition->parts)
	{
		MtEntry *entry = lfirst(cell);

		if (!is_current(round, entry))
			continue;

		MtPurpose purpose = mt_planner_rewrite_purpose(round->planner, entry);

		if (purpose == MT_PURPOSE_SORT ||
			(purpose == MT_PURPOSE_DROP && request->expire))
		{
			add_choice(round, partition, purpose, list_make1(entry));
			continue;
		}
		if (list_length(group) == group_size ||
			bytes + (double) entry->blob.size > max_bytes)
		{
			add_group(round, partition, group);
			group = NIL;
			bytes = 0;
		}
		group = lappend(group, entry);
		bytes += (double) entry->blob.size;
	}
	add_group(round, partition, group);
}

static void
merge_as_workers_do(Round *round, const MtPartition *partition)
{
	MtChoice choice = mt_planner_choose(round->planner, partition);

	if (choice.purpose != MT_PURPOSE_NONE &&
		(round->request->expire ||
		 (choice.purpose != MT_PURPOSE_TTL && choice.purpose != MT_PURPOSE_DROP)))
		add_choice(round, partition, choice.purpose, choice.inputs);
}

static void
run_choice(const Round *round, const MtChoice *choice)
{
	Relation rel = round->request->rel;
	MtTask *task = mt_task_create(round->table, choice, round->request->expire);

	mt_claim_cancel(rel, choice->inputs);
	mt_claim_parts(rel, choice->inputs);
	mt_task_write(task);
	if (mt_task_swap(task, round->table))
		mt_task_report(task);
	mt_claim_release();
}

/* Returns whether there was anything to do. */
static bool
run_round(const Request *request)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree optimize", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Snapshot snapshot = RegisterSnapshot(mt_fold_snapshot());
	MtSnapshot *table = mt_snapshot_take(request->rel, snapshot);
	MtCensus *census = mt_census_take(request->rel, table->manifest);
	Round round = {.request = request,
				   .table = table,
				   .latest = mt_manifest_get(request->rel, NULL),
				   .planner = mt_planner_create(request->rel, census, true)};
	ListCell *cell;

	round.latest_masks = mt_masks_of_parts(round.latest);
	foreach (cell, census->partitions)
	{
		const MtPartition *partition = lfirst(cell);

		if (request->partition_id == NULL ||
			strcmp(request->partition_id, partition->id) == 0)
			request->policy(&round, partition);
	}
	foreach (cell, round.choices)
		run_choice(&round, lfirst(cell));

	bool worked = round.choices != NIL;

	mt_snapshot_release(table);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return worked;
}

static void
run_request(Request request)
{
	bool uncovers = mt_expiry_uncovers(mt_schema_get(request.rel));

	mt_fold_lock(request.rel);
	CommandCounterIncrement();

	bool can_fold = mt_fold_is_possible(request.rel);

	if (can_fold)
		mt_fold_now(request.rel, uncovers);
	request.expire = can_fold || !uncovers;
	request.first_command = GetCurrentCommandId(false);
	while (run_round(&request))
		;
	mt_retire_finished_mutations(request.rel);
	CommandCounterIncrement();
}

void
mt_optimize(Relation rel, const char *partition_id, bool final)
{
	if (RelationUsesLocalBuffers(rel))
		mt_collect(rel);
	run_request((Request){.rel = rel,
						  .policy = merge_everything,
						  .partition_id = partition_id,
						  .final = final});
}

void
mt_tidy_temporary(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);

	if (rel == NULL)
		return;
	if (mt_is_mergetree(rel) && mt_meta_get(rel, MT_COUNTER_MERGES_STOPPED) == 0)
	{
		mt_collect(rel);
		run_request((Request){.rel = rel, .policy = merge_as_workers_do});
	}
	relation_close(rel, NoLock);
}

/*
 * The first wait is for a worker that is about to claim parts, and the second
 * for one that was already swapping when its claim was cancelled.
 */
void
mt_set_merges_stopped(Relation rel, bool stopped)
{
	mt_meta_set(rel, MT_COUNTER_MERGES_STOPPED, stopped);
	if (stopped)
	{
		mt_fold_wait(rel);
		mt_claim_cancel(rel, NIL);
		mt_fold_wait(rel);
	}
	mt_activity_note_change(rel);

	/* Without an xid, the commit would not wait for the change to reach disk. */
	GetTopTransactionId();
}
