/*
 * manifest.h
 *		Which parts exist, and for whom.
 *
 * The manifest is a list of entries that never change, except that each is added
 * by one transaction and later retired by another.  A snapshot thus selects a set
 * of entries as it selects a heap's rows.  Each backend caches the entries that it
 * can still see, and checks one counter to learn that nothing changed.
 */
#ifndef MT_MANIFEST_H
#define MT_MANIFEST_H

#include "datatype/timestamp.h"
#include "storage/blob.h"
#include "utils/snapshot.h"

/* The numbers are stored. */
typedef enum MtEntryKind
{
	MT_ENTRY_PART = 0,	   /* blob: the part; extra: its partition value */
	MT_ENTRY_MASK = 1,	   /* blob or extra: the dead rows of part_id */
	MT_ENTRY_FOLD = 2,	   /* extra: which rows and patches are already in parts */
	MT_ENTRY_MUTATION = 3, /* extra: a lazy update */
	MT_ENTRY_DETACHED = 4, /* blob: that of part_id, which was set aside */
	MT_ENTRY_REWRITE = 5,  /* extra: the xid of the last change before a rewrite */
} MtEntryKind;

#define MT_ENTRY_KINDS 6

/* Whether adding or retiring an entry changes the rows that the table shows. */
typedef enum MtEntryEffect
{
	MT_CHANGES_ROWS = 0, /* an insert, a mutation, a dropped partition */
	MT_KEEPS_ROWS = 1,	 /* a merge or a fold */
} MtEntryEffect;

typedef struct MtEntry
{
	/* Set by the manifest. */
	uint64 id; /* from 1, in order of adding; a part's id is its entry's */
	TimestampTz created_at;
	TimestampTz retired_at;
	TransactionId xmin; /* may be frozen; invalid once known to have aborted */
	TransactionId xmax; /* invalid unless someone has tried to retire it */
	CommandId cmin;
	CommandId cmax;
	uint8 add_effect; /* MtEntryEffect */
	uint8 retire_effect;

	/* Set by whoever adds it.  The manifest only keeps these. */
	uint8 kind; /* MtEntryKind */
	uint8 flags;
	uint32 level;	/* merges behind a part */
	uint64 part_id; /* the part that a mask belongs to */
	uint64 rows;	/* of a part; dead rows of a mask */
	uint64 granules;
	uint64 uncompressed_bytes;
	uint64 min_row_id;
	uint64 max_row_id;
	uint64 first_source; /* ids of the oldest and newest inserted part merged */
	uint64 last_source;	 /* into this one; 0 becomes the entry's own id */
	uint64 mutation_id;	 /* the newest mutation already written into the part */
	uint64 layout;		 /* which sort key and partitioning it was written under */
	int64 expires_min;	 /* bounds of the rows' ttl */
	int64 expires_max;
	uint64 ttl_signature;		 /* which ttl those bounds are of */
	TimestampTz first_insert_at; /* of the inserts merged in; 0 becomes created_at */
	TimestampTz last_insert_at;
	MtBlob blob; /* freed with the entry */
	uint32 extra_size;
	const char *extra; /* any length; aligned to 8 when read */
} MtEntry;

typedef struct MtEntryList
{
	int count;
	const MtEntry *entries; /* by id */
} MtEntryList;

typedef struct MtManifest
{
	uint64 version; /* in one backend, equal versions have equal contents */
	MtEntryList of[MT_ENTRY_KINDS];
} MtManifest;

/*
 * The entries that a snapshot sees; valid until the current memory context is
 * reset.  Reports serializable conflicts with writers that the snapshot misses.
 *
 * Any other than an MVCC snapshot, or NULL, gives the latest committed state with this
 * transaction's changes.  Another's uncommitted part is never shown, since its blob
 * goes the moment that it aborts; rows.h tells whose its ids are.  No row appears in
 * two parts.  Blobs stay readable while the caller has any snapshot.
 */
extern const MtManifest *mt_manifest_get(Relation rel, Snapshot snapshot);

/* False if a rewrite has taken the snapshot's view from it. */
extern bool mt_manifest_serves(Relation rel, Snapshot snapshot);

/* Raises a serialization failure in that case. */
extern void mt_manifest_check_snapshot(Relation rel, Snapshot snapshot);

/* Every stored entry, retired and aborted ones too.  Not cached. */
extern const MtManifest *mt_manifest_get_all(Relation rel);

/* An entry as this backend last read it, or NULL.  For messages: use it at once. */
extern const MtEntry *mt_manifest_recall(Relation rel, uint64 id);

/* Binary search; NULL if absent. */
extern const MtEntry *mt_manifest_find(const MtManifest *manifest, MtEntryKind kind,
									   uint64 id);

/*
 * Add an entry in the current subtransaction, which must be the one that wrote
 * its blob, or a parent of it.  Fills in the manifest's fields and returns the id.
 */
extern uint64 mt_manifest_add(Relation rel, MtEntry *entry, CommandId cid,
							  MtEntryEffect effect);

/* False if it is gone, or retired by a transaction that has not aborted.  Never waits.
 */
extern bool mt_manifest_retire(Relation rel, uint64 id, CommandId cid,
							   MtEntryEffect effect);

/* Sees each entry about to be removed, with no lock held; false keeps it. */
typedef bool (*MtCollectFilter)(const MtEntry *entry, void *arg);

/*
 * Remove the entries that aborted, or whose retirement committed before horizon
 * (see GetOldestNonRemovableTransactionId), and free their blobs and any leaked
 * extents.  Needs no xid.  filter may be NULL.  Returns how many retired or
 * uncommitted entries remain, that is, whether to come back.
 */
extern int mt_manifest_collect(Relation rel, TransactionId horizon,
							   MtCollectFilter filter, void *arg);

/* Leave no xid older than cutoff, which must be at or before the horizon. */
extern void mt_manifest_freeze(Relation rel, TransactionId cutoff);

/* Show this transaction's entries to every snapshot.  For a table nobody else sees. */
extern void mt_manifest_freeze_own(Relation rel);

/*
 * The table was just written anew, with rows that every snapshot sees.  That is wrong
 * for a snapshot that misses last_change or an earlier transaction, which is refused
 * from now on.  This transaction's later commands are refused only if missed_by_us.
 */
extern void mt_manifest_note_rewrite(Relation rel, TransactionId last_change,
									 bool missed_by_us);

/* Point an entry at a copy of its blob.  For storage that nobody else sees. */
extern void mt_manifest_relocate(Relation rel, const MtEntry *entry,
								 const MtBlob *blob);

#endif
