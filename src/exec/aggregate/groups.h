/*
 * groups.h
 *		Keys and their accumulators, for any number of groups.
 *
 * Groups gather in one table until it outgrows the cache.  Its contents are then
 * set aside by partition, and it starts again.  At the end, each few partitions
 * are merged in that same table, by the process that they fall to.
 */
#ifndef MT_GROUPS_H
#define MT_GROUPS_H

#include "exec/aggregate/accumulator.h"
#include "exec/table/keys.h"
#include "exec/table/team.h"

typedef struct MtGroups MtGroups;

/*
 * It lives in the current memory context, and keeps its arguments.  Accumulators
 * come after those that they depend on.
 */
extern MtGroups *mt_groups_create(int nkeys, MtEquality *equalities, List *accumulators,
								  Size memory, MtUsage *usage);

/* Empty it.  The team may be NULL; if not, the groups use the given stream. */
extern void mt_groups_restart(MtGroups *groups, MtTeam *team, int stream);

/* About this many rows are to come. */
extern void mt_groups_expect(MtGroups *groups, double nrows);

/*
 * The rows' groups, which are made if they are new.  They hold until the next
 * call, by when the caller must have fed the accumulators.
 */
extern MtNumbering mt_groups_find(MtGroups *groups, MtArena *arena,
								  const MtVector *const *keys, int nrows);

/* Add rows that are keys and then each accumulator's state. */
extern void mt_groups_merge(MtGroups *groups, MtArena *arena,
							const MtVector *const *columns, int nrows);

/* Call at the end of input; in a team, when all members have come to it. */
extern void mt_groups_finish(MtGroups *groups);

/* Some finished groups with consecutive numbers.  They last until the next. */
typedef struct MtGroupSlice
{
	int first;
	int count;
} MtGroupSlice;

extern bool mt_groups_next(MtGroups *groups, MtGroupSlice *slice);

/* A key, or after the keys an accumulator's state. */
extern const MtVector *mt_groups_column(MtGroups *groups, MtArena *arena, int column,
										MtGroupSlice slice);

/* Whether the next call to find would set the table's contents aside. */
extern bool mt_groups_full(const MtGroups *groups);

#endif
