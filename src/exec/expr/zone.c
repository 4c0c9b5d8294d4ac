/*
 * zone.c
 *		A time zone as a list of periods with one offset each.
 */
#include "compat.h"

#include "datatype/timestamp.h"

#include "exec/expr/words.h"
#include "exec/expr/zone.h"

#define MAX_PERIODS 512

/* Periods are listed this far around those asked for, to serve later batches. */
#define LISTING_MARGIN (366 * USECS_PER_DAY)

/* More than any offset, or any jump in one. */
#define STEADY_MARGIN (3 * USECS_PER_DAY)

#define UNIX_TO_POSTGRES_SECONDS                                                       \
	((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

struct MtZone
{
	pg_tz *tz;
	int count;
	int64 starts[MAX_PERIODS + 1]; /* and the end of the last */
	int64 offsets[MAX_PERIODS];
};

MtZone *
mt_zone_create(pg_tz *tz)
{
	MtZone *zone = palloc(sizeof(MtZone));

	zone->tz = tz;
	zone->count = 0;
	return zone;
}

static bool
list_periods(MtZone *zone, int64 first, int64 last)
{
	if (zone->count > 0 && zone->starts[0] <= first && last < zone->starts[zone->count])
		return true;

	pg_time_t at = (first - LISTING_MARGIN) / USECS_PER_SEC + UNIX_TO_POSTGRES_SECONDS;

	for (zone->count = 0;; zone->count++)
	{
		pg_time_t next;
		long before;
		long after;
		int before_is_dst;
		int after_is_dst;

		zone->starts[zone->count] = (at - UNIX_TO_POSTGRES_SECONDS) * USECS_PER_SEC;
		if (zone->starts[zone->count] > last + LISTING_MARGIN ||
			zone->count == MAX_PERIODS)
			return zone->starts[zone->count] > last;

		int found = pg_next_dst_boundary(&at, &before, &before_is_dst, &next, &after,
										 &after_is_dst, zone->tz);

		if (found < 0)
			return false;
		zone->offsets[zone->count] =
			pg_localtime(&at, zone->tz)->tm_gmtoff * USECS_PER_SEC;
		at = found ? next : END_TIMESTAMP / USECS_PER_SEC;
	}
}

/* The last of count periods from first on that starts by this time. */
static inline int
period_of(const MtZone *zone, int first, int count, int64 time)
{
	while (count > 1)
	{
		int half = count / 2;

		first += zone->starts[first + half] <= time ? half : 0;
		count -= half;
	}
	return first;
}

bool
mt_zone_cover(MtZone *zone, int64 first, int64 last)
{
	return list_periods(zone, first - STEADY_MARGIN, last + STEADY_MARGIN);
}

int64
mt_zone_local_time(const MtZone *zone, int64 utc)
{
	return utc + zone->offsets[period_of(zone, 0, zone->count, utc)];
}

/* The later offset holds if the time, read with it, is not before the change. */
int64
mt_zone_utc_time(const MtZone *zone, int64 local)
{
	int period = period_of(zone, 0, zone->count, local - USECS_PER_DAY);

	if (period + 1 < zone->count)
		period += local - zone->offsets[period + 1] >= zone->starts[period + 1];
	return local - zone->offsets[period];
}

bool
mt_zone_steady_offset(MtZone *zone, int64 first, int64 last, int64 *offset)
{
	if (!mt_zone_cover(zone, first, last))
		return false;

	int period = period_of(zone, 0, zone->count, first - STEADY_MARGIN);

	*offset = zone->offsets[period];
	return last + STEADY_MARGIN < zone->starts[period + 1];
}

const MtVector *
mt_zone_to_local(MtZone *zone, MtArena *arena, const MtVector *utc)
{
	if (!list_periods(zone, utc->min, utc->max))
		return NULL;

	int first = period_of(zone, 0, zone->count, utc->min);
	int count = period_of(zone, 0, zone->count, utc->max) - first + 1;

	if (count == 1)
		return mt_words_affine(arena, utc, 1, zone->offsets[first]);

	uint64 *local = mt_arena_array(arena, uint64, utc->nentries);

	for (int i = 0; i < utc->nentries; i++)
		local[i] =
			utc->datums[i] + zone->offsets[period_of(zone, first, count, utc->ints[i])];
	return mt_vector_bounded(
		arena, mt_vector_make(arena, MT_REP_INT, local, utc->nulls, utc->nentries));
}

const MtVector *
mt_zone_to_utc(MtZone *zone, MtArena *arena, const MtVector *local)
{
	int64 offset;

	if (!mt_zone_cover(zone, local->min, local->max))
		return NULL;
	if (mt_zone_steady_offset(zone, local->min, local->max, &offset))
		return mt_words_affine(arena, local, 1, -offset);

	int64 *utc = mt_arena_array(arena, int64, local->nentries);

	for (int i = 0; i < local->nentries; i++)
		utc[i] = mt_zone_utc_time(zone, local->ints[i]);
	return mt_vector_bounded(
		arena, mt_vector_make(arena, MT_REP_INT, utc, local->nulls, local->nentries));
}
