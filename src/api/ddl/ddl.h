/*
 * ddl.h
 *		Keep a table's options right through every DDL statement.
 *
 * PostgreSQL rejects options that it does not know, so statement.c takes ours
 * out before a statement runs.  They wait in a change, which is settled against
 * the table's columns at the last moment: before the first row is written to
 * new storage, or else when the statement ends.  Meanwhile hooks.c hears which
 * other tables the statement reaches, through inheritance or a cascade, and
 * each of those is checked at the end.
 */
#ifndef MT_DDL_H
#define MT_DDL_H

#include "nodes/plannodes.h"

#include "schema/definition.h"

extern void mt_ddl_init(void);

/* What a statement asks of our options. */
typedef struct MtOptionEdits
{
	MtOptionTexts template; /* of a new partition's parent */
	MtOptionTexts set;
	bool reset[MT_NOPTIONS];
} MtOptionEdits;

/* One utility statement, while it runs. */
typedef struct MtDdl
{
	struct MtDdl *outer;
	const Node *tree;
	MemoryContext context;

	/* The table that it is about to create, if that takes our options. */
	const char *new_table;
	MtOptionEdits new_options;

	/* The query that fills a new table, and whether it must run without workers. */
	struct QueryDesc *query;
	bool serial;

	int guc_level; /* 0 unless settings were changed for it */

	List *changes;	   /* of MtDdlChange */
	List *renames;	   /* of MtRename */
	List *touched;	   /* OIDs of tables and indexes to check at the end */
	List *constraints; /* OIDs of new constraints, likewise */
} MtDdl;

/* statement.c.  Returns the statement for PostgreSQL to run, a copy if it differs. */
extern PlannedStmt *mt_ddl_prepare(MtDdl *statement, PlannedStmt *planned);

/* change.c */

typedef struct MtDdlChange
{
	Oid relid;
	MtOptionEdits edits;
	bool leaves_mergetree; /* a partitioned table loses its template */

	/* The description of the old storage, if the statement may outdate it. */
	const MtSchema *pinned;
	bool rewritten;

	/* A dropped column that the engine needs; an error unless the table goes too. */
	const char *lost_column;
} MtDdlChange;

/* The change of a locked table, in this statement or one around it. */
extern MtDdlChange *mt_change_of(MtDdl *statement, Oid relid);
extern void mt_change_pin(MtDdlChange *change);
extern void mt_change_settle(MtDdlChange *change);

/* A rewrite has made its transient table, and is about to fill it. */
extern void mt_change_note_rewrite(MtDdl *statement, Relation transient);

/* Call before the column goes.  statement is NULL if there is none. */
extern void mt_change_drop_column(MtDdl *statement, Oid relid, AttrNumber attnum);

/* Settle, rewrite and check what the statement has reached. */
extern void mt_changes_finish(MtDdl *statement);

/* Also after an error. */
extern void mt_changes_release(MtDdl *statement);

/* rename.c.  Remember options while the old names hold, and print them afterwards. */

extern void mt_rename_remember(MtDdl *statement, Oid relid);
extern void mt_rename_remember_qualified(MtDdl *statement);
extern void mt_renames_finish(MtDdl *statement);

#endif
