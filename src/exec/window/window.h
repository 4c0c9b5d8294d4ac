/*
 * window.h
 *		Window functions over whole sorted partitions.
 *
 * The plan keeps PostgreSQL's WindowAgg nodes, above a sort by groups.  When one
 * of our operators reads them, and their functions are among the common ones, it
 * takes the sorted rows a few partitions at a time and computes each function in
 * one pass.  On meeting what that cannot do, such as a sum too large for a
 * word, it leaves the rest to WindowAgg.  Only ranks go on through a partition that
 * is too large for memory.
 */
#ifndef MT_WINDOW_H
#define MT_WINDOW_H

#include "exec/node/node.h"

/* NULL unless the node is such a window. */
extern MtSource *mt_window_source_create(PlanState *plan);

#endif
