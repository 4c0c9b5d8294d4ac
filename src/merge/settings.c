/*
 * settings.c
 *		Define the settings of merges.
 */
#include "compat.h"

#include <limits.h>

#include "utils/guc.h"

#include "merge/settings.h"

int mt_max_merge_workers;
int mt_old_parts_lifetime;
int mt_max_part_size_mb;
int mt_min_free_disk_mb;
int mt_merge_memory_kb;

void
mt_merge_settings_init(void)
{
	DefineCustomIntVariable(
		"mergetree.max_merge_workers", "Sets the number of background merge workers.",
		"They serve all databases and count against max_worker_processes.",
		&mt_max_merge_workers, 3, 0, MT_MAX_WORKERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"mergetree.old_parts_lifetime",
		"Sets how long retired parts are kept for queries on standbys.",
		"It applies only while there is a standby or a physical replication slot.",
		&mt_old_parts_lifetime, 300, 0, INT_MAX / 1000, PGC_SIGHUP, GUC_UNIT_S, NULL,
		NULL, NULL);
	DefineCustomIntVariable("mergetree.max_part_size",
							"Sets the largest part that a background merge writes.",
							NULL, &mt_max_part_size_mb, 150 * 1024, 1, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MB, NULL, NULL, NULL);
	DefineCustomIntVariable("mergetree.min_free_disk",
							"Sets the disk space that background merges leave free.",
							"A merge uses at most half of the space beyond it.",
							&mt_min_free_disk_mb, 0, 0, INT_MAX, PGC_SIGHUP,
							GUC_UNIT_MB, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"mergetree.merge_memory", "Sets the memory for the inputs of one merge.",
		"It limits how many parts are merged at once.", &mt_merge_memory_kb, 256 * 1024,
		1024, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
}
