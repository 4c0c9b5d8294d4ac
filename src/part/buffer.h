/*
 * buffer.h
 *		Rows held in memory until they are made into batches again.
 *
 * A row's words and bytes lie together, so that visiting rows in another order
 * costs one trip to memory for each row and not one for each value.
 */
#ifndef MT_PART_BUFFER_H
#define MT_PART_BUFFER_H

#include "schema/schema.h"

typedef struct MtRowBuffer
{
	const MtSchema *schema;
	int64 nrows;

	/* Each is a word for each column and for the row id, then private bytes. */
	int64 **rows;
	Size bytes; /* of the rows themselves */

	/* Private. */
	int64 capacity;
	MtArena *arena;
	char *free;
	char *end;
	uint8 *kinds;
} MtRowBuffer;

/* Its memory comes from the current context, and ends with that. */
extern void mt_buffer_init(MtRowBuffer *buffer, const MtSchema *schema);
extern void mt_buffer_reset(MtRowBuffer *buffer);

/* Values are detoasted and copied. */
extern void mt_buffer_add(MtRowBuffer *buffer, const Datum *values, const bool *nulls,
						  uint64 row_id);

/* Row ids are taken from column schema->ncolumns, if the batch has it. */
extern void mt_buffer_add_batch(MtRowBuffer *buffer, MtBatch *batch, int first,
								int nrows);

/* The values last until a reset. */
extern void mt_buffer_row(const MtRowBuffer *buffer, int64 n, Datum *values,
						  bool *nulls);

/*
 * A batch that points into the buffer, with the row ids as its last column.  If
 * whole, the first column asked for loads all, in one pass over the rows.
 */
extern MtBatch *mt_buffer_batch(const MtRowBuffer *buffer, MtArena *arena, int64 first,
								int nrows, bool whole);

/* Apart from by-reference values. */
static inline Size
mt_buffer_row_bytes(const MtSchema *schema)
{
	return (sizeof(int64) + 1) * (schema->ncolumns + 1);
}

#endif
