/*
 * activity.h
 *		Tell the merge workers, and the part log, what a transaction did to a table.
 *
 * Notes gather in backend memory and reach shared memory when the transaction
 * ends, which wakes a worker if one is needed.  They take no lock and are cheap
 * enough to make for every row.  Shared memory holds only hints and statistics:
 * what there is to do is always read from the table itself.
 */
#ifndef MT_ACTIVITY_H
#define MT_ACTIVITY_H

#include "utils/relcache.h"

/* Rows were stored in row form. */
extern void mt_activity_note_rows(Relation rel, int64 nrows);

/* Patches were written: deletes, updates or row locks. */
extern void mt_activity_note_patches(Relation rel, int64 npatches);

/* A bulk insert wrote a part. */
extern void mt_activity_note_part(Relation rel, const char *partition_id,
								  const char *part_name, int64 nrows, int64 bytes,
								  int64 duration_us);

/* Anything else that may give workers something to do, such as a new option. */
extern void mt_activity_note_change(Relation rel);

/* A user's transaction holds the fold lock, so row-form rows may pile up. */
extern void mt_activity_note_holder(Relation rel);

/* What backpressure.h and vet.h remember of a table for the length of a transaction. */
typedef struct MtAdmission
{
	bool all_rows; /* row-form rows need no further look */
	struct MtInsertCheck *check;
	const struct MtSchema *vetted_under;
	struct List *evaluators; /* of that schema's expressions */
} MtAdmission;

extern MtAdmission *mt_activity_admission(Relation rel);

/*
 * No worker can reach a temporary table.  This is called for one before a
 * commit, when enough has been written to it.
 */
typedef void (*MtTidyTemporary)(Oid relid);

extern void mt_activity_init(MtTidyTemporary tidy_temporary);

/* Count rows that went with their parts as deleted, so that autovacuum cleans indexes.
 */
extern void mt_activity_count_removed(Relation rel, int64 nrows);

#endif
