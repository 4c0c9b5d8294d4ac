/*
 * parallel.h
 *		Share the runs of one COPY between the leader and its workers.
 */
#ifndef MT_COPY_PARALLEL_H
#define MT_COPY_PARALLEL_H

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "executor/instrument.h"
#include "storage/dsm.h"
#include "storage/shm_toc.h"

#include "am/copy/source.h"
#include "table/load.h"

/* Load the rest of the input, and return how many rows that was. */
extern uint64 mt_copy_rest(CopyFromState copy, MtCopySource *source,
						   const CopyStmt *statement, CommandId command,
						   uint64 rows_before);

/*
 * Between the leader and a worker
 */

#define MT_COPY_KEY_SETUP 1
#define MT_COPY_KEY_STATEMENT 2 /* the columns and the options, as a node string */
#define MT_COPY_KEY_QUEUES 3	/* for each worker: its runs, then its reports */
#define MT_COPY_KEY_USAGE 4		/* an MtCopyUsage for each worker */

#define MT_COPY_RUN_QUEUE_BYTES ((Size) 4 * 1024 * 1024)
#define MT_COPY_REPORT_QUEUE_BYTES ((Size) 64 * 1024)
#define MT_COPY_QUEUE_BYTES (MT_COPY_RUN_QUEUE_BYTES + MT_COPY_REPORT_QUEUE_BYTES)

typedef struct MtCopySetup
{
	Oid relid;
	CommandId command;
	Size memory; /* for each process's load */
	bool flush_each_run;
	bool is_indexed;
	EolType eol_type;
	int file_encoding;
} MtCopySetup;

/* A message to a worker is an MtCopyRun and its text.  An empty one ends the work. */

typedef enum MtCopyReportKind
{
	MT_COPY_RUN_LOADED,
	MT_COPY_RUN_FAILED, /* strings follow; see mt_copy_error_fields */
	MT_COPY_PART_STORED,
	MT_COPY_FINISHED
} MtCopyReportKind;

typedef struct MtCopyReport
{
	MtCopyReportKind kind;
	int sqlstate;
	uint64 line; /* that failed */
	uint64 nrows;
	MtPartNote part;
} MtCopyReport;

typedef struct MtCopyUsage
{
	BufferUsage buffers;
	WalUsage wal;
} MtCopyUsage;

#define MT_COPY_ERROR_FIELDS 9

/* Where an error keeps the strings that a client sees. */
extern void mt_copy_error_fields(ErrorData *error, char **fields[MT_COPY_ERROR_FIELDS]);

extern PGDLLEXPORT void mt_copy_worker_main(dsm_segment *segment, shm_toc *toc);

#endif
