/*
 * writer.h
 *		Write one part from a stream of batches.
 *
 * The caller gives the rows of one partition in sort-key order, in batches of
 * any size with schema->ncolumns + 1 columns, the last holding the row ids.
 * The writer cuts them into granules, and holds back a few megabytes of those
 * so that a column's blocks lie together.  It keeps nothing of a batch.
 */
#ifndef MT_PART_WRITER_H
#define MT_PART_WRITER_H

#include "part/part.h"

typedef struct MtPartWriter MtPartWriter;

typedef struct MtWrittenPart
{
	int64 nrows;
	int ngranules;
	uint64 min_row_id;
	uint64 max_row_id;
	uint64 bytes;
	uint64 uncompressed_bytes;
	bool unique_keys; /* as in MtPartInfo */
} MtWrittenPart;

/* Takes the part's bytes in order. */
typedef void (*MtPartSink)(void *arg, const void *bytes, Size size);

/* The sink whose argument is an MtBlobWriter. */
extern void mt_part_sink_blob(void *blob, const void *bytes, Size size);

/*
 * The writer has a memory context of its own below the current one.  The
 * partition value is copied, and ignored if the table has no partition key.
 */
extern MtPartWriter *mt_part_writer_create(const MtSchema *schema, Datum partition,
										   bool partition_is_null, MtPartSink sink,
										   void *sink_arg);

/* Rows in a full granule.  Batches of a multiple of this are not copied. */
extern int mt_part_granule_rows(const MtSchema *schema);

extern void mt_part_writer_append(MtPartWriter *writer, MtBatch *batch);

/*
 * Append every row of a granule as it is stored, without encoding it again.
 * Returns false, having done nothing, if that would leave small granules or the
 * source was written under other columns or options: append its batch then.
 */
extern bool mt_part_writer_copy_granule(MtPartWriter *writer, MtPart *source,
										int granule);

/* Frees the writer.  With no rows, nothing is written and nrows is 0. */
extern MtWrittenPart mt_part_writer_finish(MtPartWriter *writer);

#endif
