/*
 * selector.h
 *		Choose which adjacent parts of one partition to merge next.
 *
 * A merge is judged by its gain: the entropy of its inputs' sizes, in bits.
 * Two equal parts gain 1, eight gain 3, a large part and a crumb almost nothing.
 * On its way from one of N inserts into a single part, a byte gains log2(N)
 * whatever the route, so write amplification is log2(N) over the mean gain.
 * The selector therefore waits as long as the part count allows, and then takes
 * the range that gains most.  When inserts stop, it asks for ever less gain,
 * until one part is left.
 *
 * It takes no locks, reads no clock and needs nothing from the server, so the
 * simulator links it as it is.  The caller must claim the parts it chooses.
 */
#ifndef MT_SELECTOR_H
#define MT_SELECTOR_H

#include <stdbool.h>

/* The most parts in one merge, which with the granule size bounds its memory. */
#define MT_MAX_MERGE_PARTS 64

typedef struct MtSelectorPart
{
	double bytes;
	double dead_share;		 /* of its rows, 0 to 1 */
	double first_insert_age; /* seconds since its oldest rows were inserted */
	double last_insert_age;	 /* and its newest */
	bool busy;				 /* another merge has it */
} MtSelectorPart;

typedef struct MtSelectorLimits
{
	double max_bytes;	 /* of any merged part */
	double disk_bytes;	 /* what the free disk allows */
	double worker_bytes; /* what the asking worker may take on */
	int max_parts;		 /* 2 to MT_MAX_MERGE_PARTS */
	int crowded_parts;	 /* inserts are delayed from this count */
} MtSelectorLimits;

typedef enum MtMergeVerdict
{
	MT_VERDICT_MERGE,	  /* too many parts for their size */
	MT_VERDICT_SETTLE,	  /* inserts have stopped */
	MT_VERDICT_DEAD_ROWS, /* one part, to be rewritten without them */

	/* Nothing to merge. */
	MT_VERDICT_ONE_PART,
	MT_VERDICT_NOT_WORTH_IT, /* not yet: see retry_after */
	MT_VERDICT_FULL_SIZE,	 /* any merge would pass max_bytes */
	MT_VERDICT_BUSY,		 /* what is worth merging is being merged */

	/* A merge is due and cannot be had. */
	MT_VERDICT_NO_DISK,
	MT_VERDICT_NO_WORKER
} MtMergeVerdict;

typedef struct MtSelection
{
	MtMergeVerdict verdict;
	int first; /* the range, also of a merge that cannot be had */
	int count;
	double bytes;		   /* expected size of the result */
	double retry_after;	   /* seconds until time alone changes the verdict, or -1 */
	bool larger_merge_due; /* one that only worker_bytes rules out */
} MtSelection;

static inline bool
mt_verdict_is_merge(MtMergeVerdict verdict)
{
	return verdict <= MT_VERDICT_DEAD_ROWS;
}

/* Parts come oldest first. */
extern MtSelection mt_selector_choose(const MtSelectorPart *parts, int nparts,
									  const MtSelectorLimits *limits);

#endif
