/*
 * partitions.h
 *		Rows set aside by the hash of their keys, to be read back a few
 *		partitions at a time.
 *
 * This one mechanism keeps a hash table within the cache, spills it to disk when
 * memory is short, and hands each parallel process a share of the keys.
 */
#ifndef MT_PARTITIONS_H
#define MT_PARTITIONS_H

#include "exec/table/store.h"
#include "exec/table/run.h"
#include "exec/table/team.h"

typedef struct MtPartitions MtPartitions;

typedef struct MtPartitionRange
{
	int begin;
	int end;
} MtPartitionRange;

/*
 * Rows beyond the given bytes go to the stream, which is closed with the
 * partitions.  They have their own memory context, and keep the format.
 */
extern MtPartitions *mt_partitions_create(const MtRowFormat *format, int level,
										  Size memory, MtStream *stream,
										  MtUsage *usage);
extern void mt_partitions_destroy(MtPartitions *partitions);

extern void mt_partitions_add(MtPartitions *partitions, const MtRowTable *table);

/* The same, leaving the store empty.  See MtRowTable for the rows' partitions. */
extern void mt_partitions_move_rows(MtPartitions *partitions, MtRowStore *rows,
									const uint8 *of_rows);

/*
 * Keep our share of the partitions, with every member's rows for them.  Each
 * member calls this for its stream of the given number.
 */
extern void mt_partitions_exchange(MtPartitions *partitions, MtTeam *team, int stream);

/* Or let every process have every row: publish, wait, and collect. */
extern void mt_partitions_publish(MtPartitions *partitions);
extern void mt_partitions_collect(MtPartitions *partitions, const MtTeam *team,
								  int stream);

/*
 * Advance a range, at first all zeroes, to the next partitions of our share: as
 * many as take the given bytes, at row_size for each row, and at least one.
 */
extern bool mt_partitions_next(const MtPartitions *partitions, MtPartitionRange *range,
							   Size bytes, Size row_size);

/* Read a range, in the order in which each partition's rows were added. */
extern void mt_partitions_open(MtPartitions *partitions, MtPartitionRange range);

/* NULL at the end.  A batch lasts until the next call. */
extern MtBatch *mt_partitions_read(MtPartitions *partitions);

#endif
