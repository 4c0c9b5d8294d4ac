/*
 * chunk.h
 *		Row-form rows, deformed into columns and kept between scans.  Private to
 *		the stage.
 *
 * A chunk is a run of consecutive ids.  A stored row never changes and a run has
 * no room for another, so a chunk only grows at its end, and serves any snapshot.
 */
#ifndef MT_CHUNK_H
#define MT_CHUNK_H

#include "rows/fold.h"
#include "rows/rows.h"
#include "schema/schema.h"

/* No chunk reaches across a multiple of this many ids. */
#define MT_CHUNK_IDS 2048

#define MT_ROW_COMMITTED 0x01	/* else the stamp may be out of date */
#define MT_ROW_SPECULATIVE 0x02 /* as last seen */
#define MT_ROW_OVERFLOWS 0x04	/* its values are not in the chunk */

typedef struct MtChunkRow
{
	MtStamp inserted;
	TransactionId deleted_by; /* once known to have committed */
	uint32 flags : 3;
	uint32 kilobytes : 29; /* rounded down */
} MtChunkRow;

typedef struct MtChunk
{
	MemoryContext context;
	int references;
	Size kept_bytes; /* what it counts for among the kept chunks */
	MtRowId first_id;
	int count;
	int capacity;
	bool has_large_rows;
	MtChunkRow *rows;

	/* Column c of row i is at c * capacity + i.  Growing leaves old arrays intact. */
	Datum *values;
	bool *nulls;
} MtChunk;

typedef struct MtChunkPin MtChunkPin;

typedef struct MtChunkRequest
{
	Relation rel;
	const MtSchema *schema;
	Snapshot snapshot; /* is told of the writes passed over */
	MtIdRange ids;
	bool keep; /* for later scans */
} MtChunkRequest;

/*
 * The chunk of the first stored row in a range of ids that the snapshot may see, grown
 * as far as it goes within the range; NULL if there is no such row.  It lasts until the
 * holder is reset, or until mt_chunk_release() is given the same *pin.
 */
extern MtChunk *mt_chunk_get(const MtChunkRequest *request, MemoryContext holder,
							 MtChunkPin **pin);
extern void mt_chunk_release(MtChunkPin *pin);

/* Bring a row's stamp and flags up to date. */
extern void mt_chunk_refresh_row(Relation rel, MtChunk *chunk, int row);

/* Let go of a table's chunks that are folded, or of other storage. */
extern void mt_chunks_review(Relation rel, const MtFoldMark *mark, Snapshot snapshot);

#endif
