/*
 * insert.h
 *		Take a statement's new rows and deletions, and write them out in time.
 *
 * A statement that inserts few rows stores each at once in row form.  One that
 * inserts many collects them in a load, which writes parts.  What a statement has
 * collected is written when it ends, or earlier if this backend reads the table,
 * so no other code needs to know that it was ever held back.
 */
#ifndef MT_INSERT_H
#define MT_INSERT_H

#include "executor/tuptable.h"
#include "rows/rows.h"

/* What is known of the running statement. */
typedef struct MtStatement
{
	bool many_rows;	   /* it is expected to write many rows */
	bool returns_rows; /* it may show their TIDs */
} MtStatement;

typedef struct MtStatementScope
{
	MtStatement outer;
	uint64 first_writer;
} MtStatementScope;

extern void mt_insert_init(void);

/* Bracket each statement that may write.  After an error, only leave. */
extern MtStatementScope mt_statement_enter(MtStatement statement);
extern void mt_statement_finish(MtStatementScope scope);
extern void mt_statement_leave(MtStatementScope scope);

/* What one command of one subtransaction writes to one table. */
typedef struct MtWriter MtWriter;

/* Valid until the statement ends. */
extern MtWriter *mt_writer_get(Relation rel, CommandId cid);
extern MtStamp mt_writer_stamp(const MtWriter *writer);

/* The caller loads in bulk, with these TABLE_INSERT_* options. */
extern void mt_writer_expect_many(MtWriter *writer, int options);

/* The id of the next row, or MT_NO_ROW_ID if only inserting it will tell. */
extern MtRowId mt_writer_next_id(MtWriter *writer);

/* Returns MT_NO_ROW_ID if the row is numbered later, as nobody needs its id. */
extern MtRowId mt_writer_insert(MtWriter *writer, TupleTableSlot *slot);

/* Insert in row form whatever the statement's size; the token is not 0. */
extern MtRowId mt_writer_insert_speculative(MtWriter *writer, TupleTableSlot *slot,
											uint32 token);

/* Log that a patch has ended a row's life. */
extern void mt_writer_note_deletion(MtWriter *writer, MtRowId id);

/* Write out what this backend holds back for the table; for all, if rel is NULL. */
extern void mt_insert_flush(Relation rel);

/* Whether a statement that writes to the table has not ended yet. */
extern bool mt_insert_is_running(Relation rel);

/*
 * Whether this backend holds the row back.  If tuple is not NULL, it gets the row,
 * palloc'd.
 */
extern bool mt_insert_find(Relation rel, MtRowId id, MtStamp *stamp, HeapTuple *tuple);

/* Changes whenever this transaction's own parts may have. */
extern uint64 mt_insert_generation(void);

/* Parts came or went with no load: by a rollback, or with a table's storage. */
extern void mt_insert_note_new_parts(void);

#endif
