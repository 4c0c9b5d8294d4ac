/*
 * schema.h
 *		What a table's columns and options mean, parsed once per backend.
 *
 * Options are text in pg_class.reloptions, so that they travel with ordinary
 * DDL and dumps.  The DDL hooks check them and store them fully qualified; this
 * stage resolves them against the table's columns.  The transient table of a
 * rewrite has the same description as the table it will become.
 *
 * DDL that changes how rows compare or which partition they fall in rewrites
 * the table.  The exceptions show in the signatures: a dropped key column, a
 * first key taken from a new primary key, and a new version of a collation.  A
 * part records them, and its order and bounds hold only while they match.
 */
#ifndef MT_SCHEMA_H
#define MT_SCHEMA_H

#include "executor/tuptable.h"
#include "nodes/primnodes.h"
#include "utils/relcache.h"
#include "utils/sortsupport.h"

#include "column/batch.h"

#define MT_AM_NAME "mergetree"
#define MT_MAX_SORT_KEYS 32

/* The most bytes in a partition's id, with the terminator. */
#define MT_PARTITION_ID_SIZE 64

/* The id of the one partition of a table without partition_by. */
#define MT_PARTITION_ALL "all"

typedef enum MtEngine
{
	MT_ENGINE_PLAIN,
	MT_ENGINE_REPLACING,
	MT_ENGINE_SUMMING
} MtEngine;

typedef enum MtCompressionOption
{
	MT_OPTION_AUTO,
	MT_OPTION_LZ4,
	MT_OPTION_ZSTD,
	MT_OPTION_NONE
} MtCompressionOption;

/* The options that do not refer to columns. */
typedef struct MtOptions
{
	MtEngine engine;
	MtCompressionOption compression;
	int compression_level; /* 0 for the method's default, else 1 to 22 */
	int index_granularity;
	int parts_to_delay_insert;
	int parts_to_throw_insert;
	int max_delay_to_insert_ms;
	int max_parts_in_total;
	int max_partitions_per_insert_block;
} MtOptions;

typedef struct MtColumn
{
	bool stored; /* false if dropped or virtual: only NULLs, type is int4's */
	MtType type;
	Oid collation;
	bool bloom_filter;
	bool summed; /* a number outside the sort key of a summing table */

	/* The value in rows written before the column was added; NULL unless set. */
	bool has_missing;
	Datum missing;
} MtColumn;

/* A column, or an expression over the columns of one row. */
typedef struct MtRowExpr
{
	Expr *expr;		   /* simplified as the planner would; Vars have varno 1 */
	AttrNumber attnum; /* the column if expr is nothing more, else 0 */
	Bitmapset *inputs; /* the columns it reads, as attnum - 1 */
	MtType type;
	Oid collation;
} MtRowExpr;

/* An expression with the default btree ordering of its type. */
typedef struct MtKey
{
	MtRowExpr value;
	Oid opfamily;
	Oid opcintype;
	Oid sort_operator; /* "<", or ">" if descending */
	bool descending;
	bool nulls_first; /* in stored order, whatever the direction */
} MtKey;

typedef struct MtSchema
{
	Oid relid;
	Oid owner;
	MtOptions options;

	int ncolumns;			 /* dropped ones included */
	const MtColumn *columns; /* by attnum - 1 */

	/*
	 * For deforming stored rows.  While ALTER TABLE reads the old storage, this
	 * and all else here describe that storage, and RelationGetDescr() does not.
	 */
	TupleDesc desc;

	int nkeys; /* 0 for arrival order */
	const MtKey *keys;
	uint32 key_signature; /* 0 exactly if nkeys is */

	const MtKey *partition;		/* NULL if none; always ascending */
	uint32 partition_signature; /* 0 exactly if there is none */

	const MtRowExpr *ttl; /* NULL if none; a timestamptz, NULL for "never" */

	AttrNumber version_column; /* 0 if none; has a default btree ordering */
	AttrNumber deleted_column; /* 0 if none; boolean */
} MtSchema;

extern void mt_schema_init(void);

/* The access method, or InvalidOid if this database lacks the extension. */
extern Oid mt_am_oid(void);

/* True for a table or materialized view that we store; never for a parent. */
extern bool mt_is_mergetree(Relation rel);
extern bool mt_is_mergetree_oid(Oid relid);
extern bool mt_is_mergetree_am(Oid amoid);

/*
 * The description of a locked table.  It stays readable until the end of the
 * transaction; after DDL in that transaction, ask again.
 */
extern const MtSchema *mt_schema_get(Relation rel);

/*
 * ALTER TABLE changes the catalogs first and reads the old storage afterwards.
 * A pin keeps the description as it is now, but for added columns.  It lasts
 * until it is removed or the table has taken the storage of its successor, the
 * transient table of a rewrite.
 */
extern const MtSchema *mt_schema_pin(Relation rel);
extern void mt_schema_set_successor(Oid relid, Relation successor);
extern void mt_schema_unpin(Oid relid);

/* What the catalogs say, pinned or not, in the current memory context. */
extern MtSchema *mt_schema_build(Relation rel);

/*
 * Stands for the version of a collation: equal on two servers if both sort
 * alike, and 0 for InvalidOid and for collations that compare bytes.
 */
extern uint32 mt_collation_signature(Oid collation);

/*
 * Whether all texts that start with some ASCII sort from that on, and before the same
 * with its last letter or digit raised by one.
 */
extern bool mt_collation_keeps_prefixes(Oid collation);

/* Whether equal values of a key cannot be told apart, as 1.0 and 1.00 can. */
extern bool mt_equal_means_identical(const MtKey *key);

/* Whether rows with equal sort keys always share a partition.  There must be one. */
extern bool mt_partition_follows_key(const MtSchema *schema);

/* The columns (attnum - 1) that expressions read of a relation; all for a whole row. */
extern Bitmapset *mt_columns_read(const void *exprs, Index varno, int ncolumns);

/* Describe an analyzed expression over stored columns. */
extern MtRowExpr mt_row_expr(Expr *expr);

/* Prepare to compare Datums of the key, in the current memory context. */
extern void mt_key_sort_support(const MtKey *key, SortSupport support, bool abbreviate);

/*
 * The name of a partition, palloc'd: the value as text, whatever the session's
 * settings, "NULL", or MT_PARTITION_ALL.  A long one ends in a hash.
 */
extern char *mt_partition_id(const MtSchema *schema, Datum value, bool isnull);

/* Whether DDL can give a value another name, as it can an enum's or a regclass. */
extern bool mt_partition_ids_can_change(const MtSchema *schema);

/*
 * Evaluation.  Whatever an expression calls runs as the table's owner, in a
 * security-restricted operation with a fixed search_path and time zone (UTC),
 * and under a snapshot, which is taken for the call if none is active.
 */
typedef struct MtEvaluator MtEvaluator;

/* It lives in the current memory context. */
extern MtEvaluator *mt_evaluator_create(const MtSchema *schema, const MtRowExpr *expr);

/* Column i of the batch is attnum i + 1.  The result is in the batch's arena. */
extern const MtVector *mt_evaluate_batch(MtEvaluator *evaluator, MtBatch *batch);

/*
 * The same for one row, whose arrays are indexed by attnum - 1 and need only
 * hold the expression's inputs.  The result lasts until the next call.
 */
extern Datum mt_evaluate_row(MtEvaluator *evaluator, const Datum *values,
							 const bool *nulls, bool *isnull);

/* The same context for other work, such as comparing values in a worker. */
typedef struct MtOwnerContext
{
	Oid user;
	int security_context;
	int guc_level;
} MtOwnerContext;

/* After an error, the abort of the (sub)transaction leaves the context. */
extern MtOwnerContext mt_owner_enter(Oid owner);
extern void mt_owner_leave(MtOwnerContext saved);

#endif
