/*
 * chores.h
 *		The work of a visit.  Private to visit.c, which owns transactions and errors.
 */
#ifndef MT_CHORES_H
#define MT_CHORES_H

#include "schema/schema.h"
#include "table/status.h"

/* Milliseconds from a change to the collection after it. */
#define MT_COLLECT_DELAY 1000

typedef enum MtVisitOutcome
{
	MT_VISIT_DONE,
	MT_VISIT_POSTPONED,
	MT_VISIT_LOCKED,
	MT_VISIT_STOPPED,
	MT_VISIT_GONE
} MtVisitOutcome;

typedef struct MtVisit
{
	Oid relid; /* InvalidOid between visits */
	Relation rel;
	MtChore chore;
	MtArrivals arrived; /* when the chore began */
	MtSuspect suspect;	/* to blame if it fails */
	char partition_id[MT_PARTITION_ID_SIZE];
	bool purged; /* superseded rows were masked, so expired ones may go */
} MtVisit;

/* Call with the table open.  A chore that commits closes it, and clears visit->rel. */
extern MtVisitOutcome mt_chore_do(MtVisit *visit);

extern MtStatus *mt_visit_lock_status(const MtVisit *visit);
extern void mt_visit_schedule(const MtVisit *visit, MtChore chore, double milliseconds);

#endif
