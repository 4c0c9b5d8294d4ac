/*
 * scan_path.h
 *		What the plain paths of a table share with those that use its sort key.
 */
#ifndef MT_SCAN_PATH_H
#define MT_SCAN_PATH_H

#include "plan/path.h"
#include "table/reader.h"

typedef struct MtScanInfo
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Relation table;
	double rows_read; /* in the granules that pruning leaves */
	Cost run_cost;	  /* of reading and filtering them in no order */
} MtScanInfo;

/* How one path differs from another. */
typedef struct MtScanShape
{
	MtReadOrder order;
	int order_keys;
	List *pathkeys;
	Relids required_outer;
	Cost startup_cost;
	Cost run_cost;
} MtScanShape;

/* Add the path and, if it takes no parameters, a parallel one. */
extern void mt_add_scan_shape(const MtScanInfo *scan, const MtScanShape *shape);

/* The rows read by a search of the sort key alone, even with unknown parameters. */
extern double mt_rows_read_by_key(const MtScanInfo *scan);

/* Of finding nkeys values of the clauses' left sides; negative if the key cannot. */
extern Cost mt_set_search_cost(const MtScanInfo *scan, List *equalities, double nkeys);

extern void mt_add_key_paths(const MtScanInfo *scan);

#endif
