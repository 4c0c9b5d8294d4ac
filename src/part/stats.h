/*
 * stats.h
 *		Compute, store and load a column's statistics.  Private to this stage.
 */
#ifndef MT_PART_STATS_H
#define MT_PART_STATS_H

#include "part/format.h"

/* One entry of MtColumnStats. */
typedef struct MtSummary
{
	uint8 flags;
	uint8 sum_scale;
	Datum min;
	Datum max;
	int64 null_count;
	int128 sum;
} MtSummary;

typedef struct MtStatsBuilder MtStatsBuilder;

/* It, and all that it collects, live in the current memory context. */
extern MtStatsBuilder *mt_stats_begin(const MtSchema *schema, int column);

/* The bounds may point into the values, or be palloc'd. */
extern MtSummary mt_stats_measure(MtStatsBuilder *builder, const MtEncoded *block);

/* Add the next granule. */
extern void mt_stats_add(MtStatsBuilder *builder, MtSummary summary, int nrows);

/* The summary of all granules so far. */
extern MtSummary mt_stats_total(const MtStatsBuilder *builder);

/* Whether two bounds are equal in the column's order. */
extern bool mt_stats_bounds_equal(MtStatsBuilder *builder, Datum a, Datum b);

extern void mt_stats_write(MtStatsBuilder *builder, MtBytesOut *out, MtArena *arena);

/* Unless current, the column's order has changed and only NULL counts are kept. */
extern const MtColumnStats *mt_stats_read(MtBytesIn *in, const MtType *type,
										  const MtPartInfo *info, bool current);

/* The statistics of a column that the part lacks. */
extern const MtColumnStats *mt_stats_of_absent(const MtColumn *column,
											   const MtPartInfo *info);

extern MtSummary mt_stats_entry(const MtColumnStats *stats, int granule);

#endif
