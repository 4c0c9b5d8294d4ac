/*
 * state.c
 *		Explain the planner's choice, or what keeps workers from acting on it.
 */
#include "compat.h"

#include "access/xlog.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "merge/claim.h"
#include "merge/pool.h"
#include "merge/state.h"
#include "storage/meta.h"

/* A merge that is planned within this many seconds counts as under way. */
#define IMMINENT_SECONDS 10

/* A table that has been due for this long has found no worker. */
#define OVERDUE USECS_PER_SEC

typedef struct Table
{
	Relation rel;
	MtStatus status;
	List *claims;
	bool stopped;
	TimestampTz now;
} Table;

static MtMergeState
merging(const char *cause, const char *reason)
{
	return (MtMergeState){"merging", cause, reason};
}

static MtMergeState
cannot_select(const char *cause, const char *reason)
{
	return (MtMergeState){"cannot_select", cause, reason};
}

static MtMergeState
nothing_to_merge(MtMergeVerdict verdict)
{
	const char *state = "nothing_to_merge";

	if (verdict == MT_VERDICT_ONE_PART)
		return (MtMergeState){state, "one_part", "one part cannot be merged further"};
	if (verdict == MT_VERDICT_FULL_SIZE)
		return (MtMergeState){state, "full_size",
							  "any merge would exceed mergetree.max_part_size"};
	return (MtMergeState){
		state, "not_worth_it",
		"the parts are few, and a merge would write much to gain little"};
}

static const MtClaim *
find_claim(const Table *table, const MtPartition *partition)
{
	ListCell *claim;
	ListCell *part;

	foreach (claim, table->claims)
	{
		const List *one = list_make1(lfirst(claim));

		foreach (part, partition->parts)
			if (mt_claims_include(one, ((MtEntry *) lfirst(part))->id))
				return lfirst(claim);
	}
	return NULL;
}

static bool
has_work(const MtChoice *choice)
{
	return choice->purpose != MT_PURPOSE_NONE || choice->partition->row_form != NIL ||
		   choice->verdict >= MT_VERDICT_NO_DISK || choice->has_suspects ||
		   (choice->retry_after >= 0 && choice->retry_after <= IMMINENT_SECONDS);
}

static bool
is_failing(const Table *table, const MtChoice *choice)
{
	const MtStatus *status = &table->status;

	return choice->has_suspects || status->failures[MT_CHORE_FOLD] > 0 ||
		   (status->failures[MT_CHORE_MERGE] > 0 &&
			status->suspects_until <= table->now);
}

static MtMergeState
explain_work(const Table *table, const MtChoice *choice)
{
	const MtStatus *status = &table->status;

	if (RecoveryInProgress())
		return cannot_select("standby", "merges run on the primary");
	if (RelationUsesLocalBuffers(table->rel))
		return cannot_select(
			"temporary",
			"workers cannot reach a temporary table: its session merges it while writing");
	if (is_failing(table, choice))
		return cannot_select("failing",
							 psprintf("a merge is failing: %s", status->error));
	if (status->holders > 0 || status->locked_since != 0)
		return cannot_select("lock_held",
							 "another transaction holds a lock on the table");
	if (choice->verdict == MT_VERDICT_NO_DISK)
		return cannot_select("no_disk", "there is not enough free disk space");
	if (mt_max_merge_workers == 0 || choice->verdict == MT_VERDICT_NO_WORKER ||
		(status->visitors == 0 && mt_status_due(status) < table->now - OVERDUE))
		return cannot_select("no_worker", "there is no free worker");
	if (choice->partition->row_form != NIL)
		return merging("folding", "small inserts are about to be folded into a part");
	if (choice->purpose != MT_PURPOSE_NONE)
		return merging("starting", "a merge is about to start");
	return merging("settling", "a merge will start once inserts have paused");
}

static MtMergeState
explain(const Table *table, const MtChoice *choice)
{
	const MtClaim *claim = find_claim(table, choice->partition);
	bool work = has_work(choice);

	if (table->stopped && (work || mt_partition_count(choice->partition) > 1))
		return cannot_select("stopped", "merges are stopped");
	if (claim != NULL)
		return merging("running", psprintf("process %d is merging", claim->pid));
	return work ? explain_work(table, choice) : nothing_to_merge(choice->verdict);
}

MtMergeState *
mt_merge_states(Relation rel, const MtCensus *census)
{
	MtMergeState *states =
		palloc(sizeof(MtMergeState) * list_length(census->partitions));
	MtPlanner *planner = mt_planner_create(rel, census, mt_pool_has_room_for_large());
	Table table = {.rel = rel,
				   .status = mt_status_read(RelationGetRelid(rel)),
				   .claims = mt_planner_claims(planner),
				   .stopped = mt_meta_get(rel, MT_COUNTER_MERGES_STOPPED) != 0,
				   .now = GetCurrentTimestamp()};
	ListCell *cell;

	foreach (cell, census->partitions)
	{
		MtChoice choice = mt_planner_choose(planner, lfirst(cell));
		MtMergeState *state = &states[foreach_current_index(cell)];

		*state = explain(&table, &choice);
		state->next_merge_at = MT_NEVER;
		if (choice.purpose != MT_PURPOSE_NONE)
			state->next_merge_at = table.now;
		else if (choice.retry_after >= 0 && choice.retry_after < 100.0 * SECS_PER_YEAR)
			state->next_merge_at =
				table.now + (int64) (choice.retry_after * USECS_PER_SEC);
	}
	return states;
}
