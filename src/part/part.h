/*
 * part.h
 *		Read one part: its granules, and the summaries that let a query skip them.
 *
 * A part is an immutable blob of rows in sort-key order, cut into granules of
 * at most MT_BATCH_ROWS rows.  Each column of a granule is one encoded block.
 * A row's position is its number in the part, from 0.
 *
 * Opening a part reads only its footer.  A column's marks and statistics, the
 * key index and the id map are read when first asked for, and stay in a cache
 * of the backend.  An MtPart is a cheap handle on that cache plus read buffers.
 * It, and every pointer that it hands out, is valid until the transaction ends;
 * its own memory belongs to the context in which it was opened.
 *
 * Columns count from 0 (attnum - 1).  Column schema->ncolumns holds the row
 * ids.  A column that was added after the part was written reads as its
 * missing value, a dropped one as NULL.  Damage raises data_corrupted.
 */
#ifndef MT_PART_H
#define MT_PART_H

#include "schema/schema.h"
#include "storage/blob.h"

typedef struct MtPart MtPart;

/* What a part says about itself. */
typedef struct MtPartInfo
{
	int64 nrows; /* never 0 */
	int ngranules;
	const int64 *granule_starts; /* positions; entry ngranules is nrows */
	uint64 min_row_id;
	uint64 max_row_id;
	uint64 uncompressed_bytes;

	/* The rows are in the order of today's sort key; false if there is none. */
	bool sorted;

	/* No two rows have equal sort keys.  Only engine tables need it found out. */
	bool unique_keys;

	/* The value of today's partition key, if the part was written under it. */
	bool has_partition;
	bool partition_is_null;
	Datum partition;
} MtPartInfo;

/* The part's id keys the cache, and names the part in errors. */
extern MtPart *mt_part_open(Relation rel, const MtSchema *schema, uint64 part_id,
							const MtBlob *blob);
extern MtPart *mt_part_open_image(Relation rel, const MtSchema *schema,
								  const MtImage *image);

/* Free the handle's buffers early.  Optional; it may still be used afterwards. */
extern void mt_part_release_buffers(MtPart *part);

/* Free the handle.  Optional. */
extern void mt_part_close(MtPart *part);

extern const MtPartInfo *mt_part_info(const MtPart *part);
extern int mt_part_granule_of(const MtPart *part, int64 position);

/*
 * Rows
 */

/*
 * A granule as a lazy batch of schema->ncolumns + 1 columns, in the arena.  Any
 * number of batches of one handle may be alive at once.
 */
extern MtBatch *mt_part_batch(MtPart *part, int granule, MtArena *arena);

/* One column of a granule, for rows as MtBatchLoad takes them. */
extern const MtVector *mt_part_vector(MtPart *part, int granule, int column,
									  const MtRow *rows, int nrows, MtArena *arena);

/*
 * One value, reading only the bytes that hold it.  If passed by reference it is
 * palloc'd, or else belongs to the schema.
 */
extern Datum mt_part_value(MtPart *part, int64 position, int column, bool *isnull);

/* The same for a few rows of a granule: a flat vector, until the next call on any part.
 */
extern const MtVector *mt_part_few_values(MtPart *part, int granule, int column,
										  const MtRow *rows, int nrows);

extern uint64 mt_part_row_id(MtPart *part, int64 position);

/* The position of a row id, or -1 if the part lacks it. */
extern int64 mt_part_find_row(MtPart *part, uint64 row_id);

/* Columns that are computed from the stored row.  They have no summaries. */
typedef struct MtPartOverlay
{
	Bitmapset *columns;
	MtBatch *(*apply)(struct MtPartOverlay *overlay, MtBatch *stored);
} MtPartOverlay;

/* Call before reading from the handle. */
extern void mt_part_set_overlay(MtPart *part, MtPartOverlay *overlay);
extern bool mt_part_has_overlay(const MtPart *part);

/*
 * Summaries.  They count every row of the part, dead or not.
 */

#define MT_STATS_HAS_MIN 0x01
#define MT_STATS_HAS_MAX 0x02
#define MT_STATS_HAS_SUM 0x04

/*
 * Each array has an entry per granule, then entry ngranules for the whole part.
 *
 * A min or max is an actual value, under the default btree order of the type
 * and the column's collation.  It is absent if all rows are NULL, the type has
 * no order, the value is long, or the collation has changed since.
 *
 * Sums exist for integer types and numeric.  That of a numeric is
 * sums[i] / 10^sum_scales[i], and prints with that many digits.
 */
typedef struct MtColumnStats
{
	const uint8 *flags;
	const Datum *mins;
	const Datum *maxes;
	const int64 *null_counts;
	const int128 *sums;
	const uint8 *sum_scales;
} MtColumnStats;

/* NULL for a column of the overlay. */
extern const MtColumnStats *mt_part_stats(MtPart *part, int column);

/*
 * One expression of the sort key at the ends of each granule: entry 2g is for
 * the first row of granule g, and entry 2g + 1 for its last.
 */
typedef struct MtKeyMarks
{
	const Datum *values;
	const bool *nulls;
} MtKeyMarks;

/* Only for a part that is sorted. */
extern const MtKeyMarks *mt_part_key_marks(MtPart *part, int key);

/*
 * Hash a value of the column's own type (or a binary-compatible one) for
 * mt_part_may_contain.  False if the column's equality does not allow filters.
 */
extern bool mt_bloom_hash(const MtColumn *column, Datum value, uint64 *hash);

extern bool mt_part_has_bloom_filter(MtPart *part, int column);

/* False only if the granule certainly holds none of the hashed values. */
extern bool mt_part_may_contain(MtPart *part, int granule, int column,
								const uint64 *hashes, int nhashes);

typedef struct MtColumnSize
{
	uint64 compressed_bytes;
	uint64 uncompressed_bytes;
	uint32 encodings; /* combine with "|", and show with mt_encoding_names */
} MtColumnSize;

extern MtColumnSize mt_part_column_size(MtPart *part, int column);

/*
 * Read all of the part, and compare its summaries, order and id map with its
 * rows.  Raises data_corrupted at the first problem.
 */
extern void mt_part_check(MtPart *part);

#endif
