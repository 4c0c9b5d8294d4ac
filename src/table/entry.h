/*
 * entry.h
 *		What a part's manifest entry says of it, with no need to open the part.
 */
#ifndef MT_ENTRY_H
#define MT_ENTRY_H

#include "manifest/manifest.h"
#include "schema/schema.h"

/* Set a new part's partition and layout.  The entry points to partition_id. */
extern void mt_entry_describe(MtEntry *entry, const MtSchema *schema,
							  const char *partition_id);

extern const char *mt_entry_partition_id(const MtEntry *entry);

/* The id that the part would get now.  It opens the part if the type has renamable
 * values. */
extern const char *mt_entry_current_partition_id(Relation rel, const MtEntry *entry);

/* A part whose entry has another layout is not in today's order or partitions. */
extern uint64 mt_entry_layout(const MtSchema *schema);

/* Partition, first and last inserted part, and level, as in "all_1_7_2"; palloc'd. */
extern char *mt_part_name(const MtEntry *entry);

/* Have errors about damaged parts use those names. */
extern void mt_entry_init(void);

#endif
