/*
 * plan.h
 *		What is to be done next in a partition, and if nothing, why.
 *
 * This puts a table's manifest, claims and limits before the selector, and adds
 * the rewrites that do not depend on sizes: for ttl, mutations and a changed
 * sort key.  Workers and views ask here alike, so what a view says is what a
 * worker will do.
 */
#ifndef MT_MERGE_PLAN_H
#define MT_MERGE_PLAN_H

#include "merge/selector.h"
#include "table/census.h"
#include "table/status.h"

typedef enum MtPurpose
{
	MT_PURPOSE_NONE,
	MT_PURPOSE_MERGE,
	MT_PURPOSE_DEAD_ROWS,
	MT_PURPOSE_VERSIONS, /* combine the rows of equal keys within a lone part */
	MT_PURPOSE_MUTATION,
	MT_PURPOSE_TTL,	 /* rewrite a part without its expired rows */
	MT_PURPOSE_DROP, /* retire parts unread, since all their rows have expired */
	MT_PURPOSE_SORT	 /* of a part written under another key or collation */
} MtPurpose;

typedef struct MtChoice
{
	const MtPartition *partition;
	MtPurpose purpose;
	List *inputs; /* of MtEntry */
	double bytes; /* to be written */

	/* When the inputs' first rows were committed; 0 if their entries say it well. */
	TimestampTz first_insert_at;

	MtMergeVerdict verdict; /* why the purpose is MT_PURPOSE_NONE */
	double retry_after;		/* seconds until time alone gives work, or -1 */
	bool larger_merge_due;	/* one that needs a worker for large merges */
	bool has_suspects;		/* parts are left alone after a failure */
} MtChoice;

typedef struct MtPlanner MtPlanner;

/* It lives in the current memory context. */
extern MtPlanner *mt_planner_create(Relation rel, const MtCensus *census,
									bool allow_large);
extern MtChoice mt_planner_choose(const MtPlanner *planner,
								  const MtPartition *partition);

/* The claims on the table, as the planner found them. */
extern List *mt_planner_claims(const MtPlanner *planner);

extern const char *mt_purpose_name(MtPurpose purpose);

/* What would call for a rewrite of this part, however recently it was written. */
extern MtPurpose mt_planner_rewrite_purpose(const MtPlanner *planner,
											const MtEntry *part);

/* How many of these parts one merge has the memory for. */
extern int mt_planner_fan_in(const MtPlanner *planner, const List *parts);

/* The largest part that background merges write into the table. */
extern double mt_max_part_bytes(Relation rel);

/* The id of the newest mutation in the manifest, or 0. */
extern uint64 mt_newest_mutation(const MtManifest *manifest);

/* Whether removing an expired row could uncover an older version of its key. */
extern bool mt_expiry_uncovers(const MtSchema *schema);

extern uint32 mt_partition_hash(const char *partition_id);

#endif
