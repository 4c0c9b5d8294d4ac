/*
 * zone.h
 *		Convert vectors between UTC and a time zone's local time.
 *
 * An offset changes a few times a year, so nearly every batch has just one.
 */
#ifndef MT_ZONE_H
#define MT_ZONE_H

#include "pgtime.h"

#include "column/vector.h"

typedef struct MtZone MtZone;

extern MtZone *mt_zone_create(pg_tz *tz);

/* For timestamps of ordinary years, with bounds.  NULL if they span centuries. */
extern const MtVector *mt_zone_to_local(MtZone *zone, MtArena *arena,
										const MtVector *utc);

/* The reverse.  A time that is skipped or repeated is read as PostgreSQL reads it. */
extern const MtVector *mt_zone_to_utc(MtZone *zone, MtArena *arena,
									  const MtVector *local);

/* The same for single times, once this has been true of a range that holds them. */
extern bool mt_zone_cover(MtZone *zone, int64 first, int64 last);
extern int64 mt_zone_local_time(const MtZone *zone, int64 utc);
extern int64 mt_zone_utc_time(const MtZone *zone, int64 local);

/*
 * Does one offset, in microseconds east, hold from first to last and for some days
 * around?  Then it does not matter whether those two are local times or UTC.
 */
extern bool mt_zone_steady_offset(MtZone *zone, int64 first, int64 last, int64 *offset);

#endif
