/*
 * part_log.h
 *		A ring in shared memory of what lately happened to parts, in all databases.
 */
#ifndef MT_PART_LOG_H
#define MT_PART_LOG_H

#include "schema/schema.h"
#include "table/status.h"

#define MT_PART_LOG_SIZE 2048
#define MT_PART_NAME_SIZE (MT_PARTITION_ID_SIZE + 56)

typedef enum MtEventKind
{
	MT_EVENT_INSERT,
	MT_EVENT_FOLD,
	MT_EVENT_MERGE,
	MT_EVENT_EXPIRE,
	MT_EVENT_REMOVE,
	MT_EVENT_FAILURE
} MtEventKind;

typedef struct MtEvent
{
	/* Set by the log. */
	TimestampTz at;
	Oid database;

	Oid relid;
	MtEventKind kind;
	int source_parts;
	int64 rows;
	int64 bytes;
	int64 duration_us;
	char partition_id[MT_PARTITION_ID_SIZE]; /* each is empty if it does not apply */
	char part_name[MT_PART_NAME_SIZE];
	char error[MT_ERROR_SIZE];
} MtEvent;

extern void mt_part_log_init(void);
extern void mt_part_log_add(const MtEvent *event);

/* This database's events, oldest first; palloc'd. */
extern MtEvent *mt_part_log_read(int *count);

#endif
