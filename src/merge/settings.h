/*
 * settings.h
 *		The server settings of merges.
 */
#ifndef MT_MERGE_SETTINGS_H
#define MT_MERGE_SETTINGS_H

#define MT_MAX_WORKERS 64

extern int mt_max_merge_workers;
extern int mt_old_parts_lifetime; /* seconds */
extern int mt_max_part_size_mb;
extern int mt_min_free_disk_mb;
extern int mt_merge_memory_kb;

extern void mt_merge_settings_init(void);

#endif
