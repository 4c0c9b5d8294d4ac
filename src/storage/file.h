/*
 * file.h
 *		Part files; private to this stage and lifecycle/.
 *
 * A part file is a relation file beside its table's main fork.  Its first page is a
 * label, by which the file is recognised without any catalog; its blob follows.
 *
 * pg_upgrade moves only the files of relations, so the extension owns a guard that
 * makes pg_upgrade refuse to run.  While the guard is lifted, no part file is created
 * or unlinked.
 */
#ifndef MT_FILE_H
#define MT_FILE_H

#include "access/xlogreader.h"
#include "storage/blob.h"
#include "storage/lock.h"

typedef struct MtFileLabel
{
	char magic[12];
	uint32 version;
	uint64 blob_id;
	RelFileNumber file;
	RelFileNumber table;	   /* its main fork, which outlives renames and swaps */
	VirtualTransactionId vxid; /* of the creator, or of its parallel leader */
	TransactionId xid;		   /* if the creator had one */
} MtFileLabel;

extern void mt_file_init(void);

static inline RelFileLocator
mt_file_locator(RelFileLocator table, RelFileNumber file)
{
	table.relNumber = file;
	return table;
}

/* Whether the guard is up.  If so, it stays up until the transaction ends. */
extern bool mt_file_lock_guard(void);

/* The file is unlinked if the subtransaction at that nesting level aborts. */
extern RelFileNumber mt_file_create(Relation rel, uint64 blob_id, int level);

/* Hand a file that this transaction made to the current subtransaction. */
extern void mt_file_claim(RelFileLocator file);

/* Write sealed pages at the end of a file, as safely as through shared buffers. */
extern void mt_file_append(RelFileLocator file, BlockNumber block, char *pages,
						   int npages);

/* Copy a file for another table, unchecked: damage is neither an error nor hidden. */
extern RelFileNumber mt_file_copy(RelFileLocator from, Relation to, uint64 blob_id);

/* Unlink at once, on standbys too. */
extern void mt_file_unlink(const RelFileLocator *files, int nfiles);

extern void mt_file_redo_label(XLogReaderState *record);
extern void mt_file_redo_unlink(XLogReaderState *record);

/* Whether the file exists and still is the blob's: numbers are reused in time. */
extern bool mt_file_holds(RelFileLocator file, uint64 blob_id);

/*
 * The labels (MtFileLabel *) of all part files of a database in a tablespace.  A
 * damaged label has only blob_id and file.
 */
extern List *mt_file_list(Oid tablespace, Oid database);

/* Close the descriptors that mt_blob_read() keeps open. */
extern void mt_file_close_all(void);

#endif
