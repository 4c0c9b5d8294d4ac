/*
 * input.h
 *		The parts of a scan, read one granule at a time.
 *
 * An input is a part or, where key order is needed, a stretch of row-form rows
 * sorted in memory.  Reading a granule prunes it, narrows it to
 * the wanted keys and removes its dead rows.
 */
#ifndef MT_INPUT_H
#define MT_INPUT_H

#include "part/sorter.h"
#include "prune/search.h"
#include "table/reader.h"
#include "table/snapshot.h"

typedef struct MtResorter MtResorter;

typedef struct MtScanInput
{
	const MtSnapshotPart *stored; /* NULL for row-form rows */
	int index; /* in the snapshot, of stored or of what it was sorted from */
	int ngranules;
	bool unique_keys;
	bool partition_is_null; /* these two count if the scan is by partition */
	Datum partition;

	/* For row-form rows. */
	MtSorter *sorter;
	int64 first_row;
	int64 nrows;

	const MtKeyColumn *marks; /* see mt_input_marks */

	/* These last for one pass. */
	MtSearch search;
	bool was_read;
} MtScanInput;

typedef struct MtScan
{
	const MtSchema *schema;
	MtSnapshot *snapshot;
	MtCondition *condition; /* may be NULL */
	MemoryContext context;	/* lasts as long as the reader */

	/* NULL unless rows are compared by key; then every input is in key order. */
	MtKeyOrder *order;
	bool in_order; /* the caller wants the order too */
	bool backward;
	bool by_partition;		  /* each partition can be read by itself */
	MtReadVersions versions;  /* never DEFAULT, and ALL in a plain table */
	Size memory;			  /* for the rows that are held to be merged */
	const Bitmapset *columns; /* as in MtReadOptions */
	MtArena *scratch;		  /* for slices, and for sorting parts */
	MtResorter *resorter;	  /* made on first use */

	/* The row-form rows that may have the wanted keys; NULL if all are read. */
	MtCandidates *candidates;
	bool may_narrow;

	int ninputs;
	MtScanInput *inputs;

	MtReaderShared *shared; /* NULL unless parallel */
	uint64 counters[MT_READ_COUNTERS];
} MtScan;

static inline bool
mt_scan_combines_rows(const MtScan *scan)
{
	return scan->versions != MT_VERSIONS_ALL;
}

/* Make the inputs: once, unless there are sorted candidates. */
extern void mt_scan_open_inputs(MtScan *scan);

/* Start a pass, in the current memory context.  Returns the granules left to test. */
extern int64 mt_scan_search_inputs(MtScan *scan);

/* Count the granules that a pass would read, without reading any. */
extern void mt_scan_survey(MtScan *scan);

/* The keys at the ends of each granule, as in MtKeyMarks. */
extern const MtKeyColumn *mt_input_marks(MtScan *scan, MtScanInput *input);

/*
 * False if the granule has no wanted row.  alone says that no other granule has
 * any of its keys.
 */
extern bool mt_input_read(MtScan *scan, MtScanInput *input, int granule, bool alone,
						  MtArena *arena, MtReadBatch *result);

/* All rows of a granule, dead or not, with a reader's columns. */
extern MtBatch *mt_stored_granule(const MtScan *scan, const MtSnapshotPart *stored,
								  int granule, MtArena *arena);

/* The next batch of row-form rows, with a reader's columns; NULL at the end. */
extern MtBatch *mt_scan_read_row_form(MtScan *scan, MtRowId *from, MtArena *arena);

#endif
