/*
 * buffer.h
 *		A column that grows, and owns its values.
 *
 * Vectors of numerics differ in scale, or are not decimal at all.  A buffer
 * keeps one form for all its rows, and changes it when a vector needs that.
 */
#ifndef MT_BUFFER_H
#define MT_BUFFER_H

#include "column/batch.h"
#include "exec/table/memory.h"

/* In place of the number of a row or a group. */
#define MT_NONE PG_UINT32_MAX

typedef struct MtBuffer
{
	MtType type;
	MtRep rep;
	int scale;
	int count;
	int capacity;
	int64 *words;
	bool *nulls;		   /* NULL until a row is */
	uint8 *display_scales; /* NULL until two differ */
	MtHeap heap;
} MtBuffer;

/* It lives in the current memory context. */
extern void mt_buffer_init(MtBuffer *buffer, const MtType *type);
extern void mt_buffer_reset(MtBuffer *buffer);
extern Size mt_buffer_used(const MtBuffer *buffer);

/* Make room for this many more rows. */
extern void mt_buffer_reserve(MtBuffer *buffer, int nrows);
extern void mt_buffer_append(MtBuffer *buffer, MtArena *arena, const MtVector *vector,
							 int nrows);
extern void mt_buffer_append_nulls(MtBuffer *buffer, int nrows);

/* The vector in the buffer's form, which may change to allow it. */
extern const MtVector *mt_buffer_conform(MtBuffer *buffer, MtArena *arena,
										 const MtVector *vector);

/* Overwrite a row with an entry, not null, of a conformed vector. */
extern void mt_buffer_set(MtBuffer *buffer, uint32 row, const MtVector *vector,
						  int entry);

/*
 * A flat vector that shares the buffer's arrays.  It may have more than
 * MT_BATCH_ROWS entries.
 */
extern MtVector *mt_buffer_slice(const MtBuffer *buffer, MtArena *arena, int first,
								 int count);

/* A flat vector of the given rows.  If some may be MT_NONE, those are NULL. */
extern MtVector *mt_buffer_gather(const MtBuffer *buffer, MtArena *arena,
								  const uint32 *rows, int nrows, bool may_be_none);

/* Buffers for all the columns of some rows. */
typedef struct MtRowBuffer
{
	int ncolumns;
	int nrows;
	MtBuffer *columns;
} MtRowBuffer;

extern void mt_rows_init(MtRowBuffer *rows, int ncolumns, const MtType *types);
extern void mt_rows_reset(MtRowBuffer *rows);
extern Size mt_rows_used(const MtRowBuffer *rows);
extern void mt_rows_append(MtRowBuffer *rows, MtBatch *batch);

#endif
