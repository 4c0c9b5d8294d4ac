/*
 * snapshot.h
 *		A table as one PostgreSQL snapshot sees it.
 *
 * That is a set of parts, a bitmap of dead rows for each, and the row-form rows
 * that are not yet folded into parts.  Processes that share an MVCC snapshot get
 * the same parts in the same order and the same batches of row-form rows.
 *
 * Any other kind of snapshot stands for "committed by now, or written by this
 * transaction".  Uncommitted rows of others are found only by table/fetch.h.
 */
#ifndef MT_SNAPSHOT_H
#define MT_SNAPSHOT_H

#include "manifest/manifest.h"
#include "part/part.h"
#include "rows/fold.h"
#include "table/mask.h"

typedef struct MtSnapshotPart
{
	const MtEntry *entry;
	const MtEntry *mask; /* NULL if it has none */
	MtPart *part;

	/* Bit (position % 64) of word (position / 64); NULL if no row is dead. */
	const uint64 *dead;
	uint64 ndead;

	/* How many of the dead rows the part's stored mask lacks. */
	uint64 nunfolded;
} MtSnapshotPart;

typedef struct MtSnapshot
{
	Relation rel;
	Snapshot snapshot; /* MVCC; NULL stands for no row-form rows */
	const MtManifest *manifest;
	int nparts;
	MtSnapshotPart *parts; /* oldest first */
	MtFoldMark mark;

	/* private */
	bool owns_snapshot;
	struct MtReplayPin *replay;
} MtSnapshot;

/*
 * Flushes this backend's buffered writes to the table first, and takes the
 * predicate lock of a whole-table read.  The result lives in the current memory
 * context; the relation and the snapshot must outlive it.
 */
extern MtSnapshot *mt_snapshot_take(Relation rel, Snapshot snapshot);
extern void mt_snapshot_release(MtSnapshot *snapshot);

/* The mark of the manifest's fold entry, or all zeros. */
extern MtFoldMark mt_manifest_fold_mark(const MtManifest *manifest);

/*
 * An MVCC snapshot of all that is committed by now or written by this
 * transaction, at any isolation level.  Register it before the next call.
 */
extern Snapshot mt_snapshot_of_now(void);

/*
 * The next batch of visible row-form rows, as mt_fold_read_rows() gives it.
 * Start with *from = 0.  To read a batch again, pass the same *from.
 */
extern MtBatch *mt_snapshot_read_rows(MtSnapshot *snapshot, MtRowId *from,
									  MtArena *arena);

#endif
