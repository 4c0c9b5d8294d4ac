/*
 * claim.h
 *		Which parts each process is merging, and how far it has got.
 *
 * A background merge holds no snapshot, so its claim is what keeps its inputs
 * from being chosen again or collected.  A claim ends with its transaction.
 */
#ifndef MT_CLAIM_H
#define MT_CLAIM_H

#include "datatype/timestamp.h"

#include "schema/schema.h"

/* A process may claim the inputs of several small merges at once. */
#define MT_MAX_CLAIMED_PARTS 1024

typedef struct MtProgress
{
	char partition_id[MT_PARTITION_ID_SIZE];
	char purpose[16];
	int source_parts; /* 0 between merges */
	int64 total_rows;
	int64 total_bytes;
	int64 rows_read;
	int64 bytes_written;
	TimestampTz started_at;
} MtProgress;

typedef struct MtClaim
{
	int pid; /* 0 if there is no claim */
	Oid database;
	Oid relid;
	bool background;
	bool cancelled;
	MtProgress progress;
	int nparts;
	uint64 part_ids[MT_MAX_CLAIMED_PARTS]; /* ascending */
} MtClaim;

extern void mt_claim_init(void);

/* Replace this process's claim by one on a list of MtEntry, which may be empty. */
extern void mt_claim_parts(Relation rel, const List *parts);
extern void mt_claim_release(void);

extern void mt_claim_begin_merge(const MtProgress *progress);
extern void mt_claim_advance(int64 rows_read, int64 bytes_written);

/*
 * Check for interrupts.  A background worker also lets go of its catalog
 * snapshot, and raises query_canceled if its claim was cancelled or DDL waits
 * for one of its locks.
 */
extern void mt_claim_yield(Relation rel);
pg_noreturn extern void mt_claim_give_way(Relation rel);

/* Ask background merges of these parts, or with NIL of any, to give up. */
extern void mt_claim_cancel(Relation rel, const List *parts);

/* Copies of the claims on a table, or with InvalidOid on any in this database. */
extern List *mt_claims_on(Oid relid);

extern bool mt_claims_include(const List *claims, uint64 part_id);

#endif
