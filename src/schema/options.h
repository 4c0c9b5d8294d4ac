/*
 * options.h
 *		A table's options as text, and their place in pg_class.reloptions.
 *
 * PostgreSQL skips names that it does not know when it reads reloptions, and
 * validates them only in CREATE and ALTER TABLE.  The DDL hooks keep ours away
 * from those two, and store them here.
 */
#ifndef MT_OPTIONS_H
#define MT_OPTIONS_H

#include "storage/lockdefs.h"

#include "schema/schema.h"

typedef enum MtOptionId
{
	MT_ORDER_BY,
	MT_PARTITION_BY,
	MT_ENGINE,
	MT_VERSION_COLUMN,
	MT_DELETED_COLUMN,
	MT_TTL,
	MT_BLOOM_FILTER,
	MT_INDEX_GRANULARITY,
	MT_COMPRESSION,
	MT_COMPRESSION_LEVEL,
	MT_PARTS_TO_DELAY_INSERT,
	MT_PARTS_TO_THROW_INSERT,
	MT_MAX_DELAY_TO_INSERT,
	MT_MAX_PARTS_IN_TOTAL,
	MT_MAX_PARTITIONS_PER_INSERT_BLOCK,
	MT_NOPTIONS
} MtOptionId;

typedef struct MtOptionTexts
{
	const char *of[MT_NOPTIONS]; /* NULL where not set */
} MtOptionTexts;

extern const char *mt_option_name(MtOptionId option);

/* MT_NOPTIONS if the name is not one of ours. */
extern MtOptionId mt_option_find(const char *name);

/* The lock under which the option may change. */
extern LOCKMODE mt_option_lock(MtOptionId option);

extern bool mt_options_are_empty(const MtOptionTexts *texts);

/* Convert those that do not refer to columns, or say what is allowed. */
extern MtOptions mt_options_parse(const MtOptionTexts *texts);

/* InvalidOid if the relation has no access method, or does not exist. */
extern Oid mt_relation_method(Oid relid);

/* A relation's reloptions as DefElems, or ours among them. */
extern List *mt_reloptions_read(Oid relid);
extern MtOptionTexts mt_options_read(Oid relid);

/* Replace all reloptions, or only ours.  The change is visible on return. */
extern void mt_reloptions_write(Oid relid, List *reloptions);
extern void mt_options_write(Oid relid, const MtOptionTexts *texts);

/* The relations of this database that have any of our options.  Takes no lock. */
extern List *mt_options_relations(void);

#endif
