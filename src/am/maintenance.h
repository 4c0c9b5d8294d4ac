/*
 * maintenance.h
 *		The callbacks that work on a table as a whole: sizes and estimates,
 *		ANALYZE, TABLESAMPLE, and the copy behind VACUUM FULL and CLUSTER.
 */
#ifndef MT_MAINTENANCE_H
#define MT_MAINTENANCE_H

#include "access/tableam.h"

/*
 * Set relation_size, relation_estimate_size, relation_copy_for_cluster,
 * scan_analyze_next_block, scan_analyze_next_tuple, scan_sample_next_block and
 * scan_sample_next_tuple.
 */
extern void mt_maintenance_set_callbacks(TableAmRoutine *routine);

/* Scans with one of these flags begin, restart and end here. */
#define MT_SAMPLING_SCAN (SO_TYPE_ANALYZE | SO_TYPE_SAMPLESCAN)

extern TableScanDesc mt_sample_begin(Relation rel, Snapshot snapshot, uint32 flags);
extern void mt_sample_rescan(TableScanDesc scan);
extern void mt_sample_end(TableScanDesc scan);

#endif
