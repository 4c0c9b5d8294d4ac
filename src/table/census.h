/*
 * census.h
 *		A table's active parts, by partition.
 *
 * The row-form rows that one transaction put into one partition count as a part
 * until they are folded.  A census opens no part, so it works on damaged tables.
 */
#ifndef MT_CENSUS_H
#define MT_CENSUS_H

#include "utils/hsearch.h"

#include "manifest/manifest.h"
#include "rows/id.h"
#include "schema/schema.h"

typedef struct MtRowFormPart
{
	MtRowId first_id;
	int64 rows;
	bool own; /* written by this transaction */
} MtRowFormPart;

typedef struct MtPartition
{
	char id[MT_PARTITION_ID_SIZE];
	List *parts;	/* of MtEntry, in order of insertion */
	List *row_form; /* of MtRowFormPart */
} MtPartition;

typedef struct MtCensus
{
	const MtSchema *schema;
	const MtManifest *manifest;
	List *partitions; /* of MtPartition */
	HTAB *by_id;
} MtCensus;

/* The stored parts of a manifest.  It lives in the current memory context. */
extern MtCensus *mt_census_take(Relation rel, const MtManifest *manifest);

/* Add the row-form parts, under the MVCC snapshot that gave the manifest. */
extern void mt_census_add_row_form(MtCensus *census, Relation rel, Snapshot snapshot);

/* NULL if it has no part. */
extern MtPartition *mt_census_find(const MtCensus *census, const char *partition_id);

/* The most parts in any one partition. */
extern int mt_census_fullest(const MtCensus *census);

static inline int
mt_partition_count(const MtPartition *partition)
{
	return list_length(partition->parts) + list_length(partition->row_form);
}

#endif
