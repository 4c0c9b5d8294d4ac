/*
 * slices.h
 *		Read some rows of a stored granule a few at a time, in little memory.
 *
 * A merge holds a granule of each part that it is in the middle of, which for
 * hundreds of parts is too much.  A slice keeps only its own rows' values, at the
 * price of reading each block again for the next.
 */
#ifndef MT_SLICES_H
#define MT_SLICES_H

#include "table/read/input.h"

typedef struct MtHoldLimits
{
	int64 weight; /* of the granules that are held whole at one time */
	int slice_rows;
} MtHoldLimits;

/* How a merge of these searched inputs stays within the scan's memory. */
extern MtHoldLimits mt_hold_limits(const MtScan *scan, MtScanInput *const *inputs,
								   int ninputs);

/* What holding one of an input's granules whole counts as, in rows. */
extern int mt_whole_weight(const MtScanInput *input);

typedef struct MtSlices
{
	MtScan *scan;
	const MtSnapshotPart *part;
	int granule;
	int remaining;
	uint64 rows[MT_MASK_WORDS(MT_BATCH_ROWS)]; /* a bit for each that remains */
} MtSlices;

/* The rows are those from begin to end of a batch that was read from the granule. */
extern void mt_slices_begin(MtSlices *slices, MtScan *scan, const MtSnapshotPart *part,
							int granule, MtBatch *batch, int begin, int end);

/* The next rows in the direction of the scan, as a lazy batch in stored order. */
extern MtBatch *mt_slices_take(MtSlices *slices, int most, MtArena *arena);

/* A copy of one row's key, as the two marks of a granule. */
extern const MtKeyColumn *mt_marks_of_row(const MtKeyOrder *order,
										  const MtKeyColumn *keys, int row,
										  MtArena *arena);

#endif
