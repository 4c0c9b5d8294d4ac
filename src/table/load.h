/*
 * load.h
 *		Write many rows straight into parts.
 *
 * A load collects rows until they fill maintenance_work_mem, sorts them, writes
 * a part for each partition and adds those to the manifest.  Rows that would make
 * many small parts first wait for more in part/stash.h.  The load calls
 * table/backpressure.h and table/activity.h itself; indexes, statistics counters
 * and logical decoding are the caller's business.
 *
 * Rows are invisible until flushed.  A flush belongs to the subtransaction that
 * is current, so flush before that changes.  After an error, forget the load:
 * its memory goes with the context in which it began.
 */
#ifndef MT_LOAD_H
#define MT_LOAD_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "rows/rows.h"
#include "schema/schema.h"
#include "table/part_log.h"

typedef struct MtLoad MtLoad;

/* What table/activity.h is told of a new part. */
typedef struct MtPartNote
{
	char partition_id[MT_PARTITION_ID_SIZE];
	char name[MT_PART_NAME_SIZE];
	int64 nrows;
	int64 bytes;
	int64 duration_us;
} MtPartNote;

typedef struct MtLoadOptions
{
	/* The command that adds the parts. */
	CommandId command;

	/*
	 * Ids come from the caller.  Otherwise the load numbers its rows after
	 * sorting them, which takes far less space, and ignores the ids given.
	 */
	bool keep_row_ids;

	/* For folds and rewrites: no backpressure, and not counted as an insert. */
	bool internal;

	/* The newest mutation that the rows show, if they come from a part. */
	uint64 mutation_id;

	/* Flush only when told to; see mt_load_is_full. */
	bool manual_flush;

	/* In bytes; 0 for maintenance_work_mem. */
	Size memory;

	/*
	 * For a parallel worker, whose leader must be the one to wait for merges and
	 * to call mt_load_note_part: this takes the place of both.
	 */
	void (*note_part)(void *arg, const MtPartNote *part);
	void *note_arg;
} MtLoadOptions;

/* The relation must stay open until mt_load_end. */
extern MtLoad *mt_load_begin(Relation rel, MtLoadOptions options);

/* The arrays are indexed by attnum - 1.  Values are detoasted and copied. */
extern void mt_load_values(MtLoad *load, const Datum *values, const bool *nulls,
						   uint64 row_id);
extern void mt_load_slot(MtLoad *load, TupleTableSlot *slot, uint64 row_id);

/* Column i is attnum i + 1; with keep_row_ids, one more holds the ids. */
extern void mt_load_batch(MtLoad *load, MtBatch *batch);

/* Number the coming rows from a reserved id, or with 0, reserve ids as needed. */
extern void mt_load_use_ids(MtLoad *load, uint64 first_id);

/*
 * Until the promise ends, or the subtransaction aborts, every id that this reserves
 * counts as a row of the command, though a load of any process may still hold it.
 * That is enough for a unique check, which needs no values.
 */
extern void mt_load_promise_rows(Relation rel, CommandId command);
extern void mt_load_end_promise(void);

/* For a reservation's stamp, which then gets the command. */
extern bool mt_load_has_promised(Relation rel, MtRowId id, MtStamp *stamp);

extern void mt_load_note_part(Relation rel, const MtPartNote *part);

/*
 * Rows not flushed yet, and the n-th of them.  With manual_flush that is in order
 * of arrival.  Otherwise n must count up from 0, and the load is then of no use.
 * Returns the id that a row must keep for its order of arrival, or MT_NO_ROW_ID.
 */
extern int64 mt_load_pending_rows(const MtLoad *load);
extern uint64 mt_load_pending_row(MtLoad *load, int64 n, Datum *values, bool *nulls);

extern bool mt_load_is_full(const MtLoad *load);

/* Works in parallel mode too, if the transaction already has an xid. */
extern void mt_load_flush(MtLoad *load);

/* Flush, and free the load. */
extern void mt_load_end(MtLoad *load);

#endif
