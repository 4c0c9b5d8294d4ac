/*
 * engine.h
 *		Make one row of those that share a sort key.
 *
 * One row of each key survives: that with the highest version and, among those,
 * the highest id, which is the latest insert.  The choice depends only on the
 * rows, so merging any of the parts in any order changes no answer.  In a
 * summing table the survivor's numbers are the sums over the key's rows.
 */
#ifndef MT_ENGINE_H
#define MT_ENGINE_H

#include "table/read/runs.h"
#include "table/reader.h"

typedef struct MtEngineState MtEngineState;

/* It lives in the current memory context.  versions is not DEFAULT or ALL. */
extern MtEngineState *mt_engine_create(const MtSchema *schema, MtReadVersions versions);

/* The rows that come out of an interleaving. */
typedef struct MtOutput
{
	MtInterleaving input;
	int nrows;
	MtRowRef *refs;

	/* If some rows are sums: row i stands for input.refs[groups[i].begin] on. */
	struct MtKeyGroup *groups;

	int64 *survivors; /* see MtReadBatch */
} MtOutput;

typedef struct MtKeyGroup
{
	int begin;
	int end;
} MtKeyGroup;

/* The input must have its repeats, and every row of each of its keys. */
extern MtOutput mt_engine_combine(MtEngineState *engine, MtInterleaving input,
								  MtArena *arena);

extern void mt_output_reverse(MtOutput *output);

/* A combined row that no longer needs the rows it was made from. */
extern MtBatch *mt_copy_first_row(const MtSchema *schema, MtBatch *batch,
								  MtArena *arena);

/* The batch without the rows whose deleted_column hides them; NULL if that is all. */
extern MtBatch *mt_engine_hide_deleted(const MtEngineState *engine, MtBatch *batch);

/* Flags the output's rows that have a sum too large for its column; NULL if none has.
 */
extern const bool *mt_find_overflows(const MtSchema *schema, const MtOutput *output,
									 MtArena *arena);

/* The survivors of the groups, with each summed column replaced when asked for. */
extern MtBatch *mt_summed_batch(const MtSchema *schema, MtBatch *survivors,
								const MtInterleaving *input, const MtKeyGroup *groups,
								MtArena *arena);

#endif
