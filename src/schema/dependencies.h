/*
 * dependencies.h
 *		Keep what a table's options name from being dropped, or dumped too late.
 */
#ifndef MT_DEPENDENCIES_H
#define MT_DEPENDENCIES_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* exprs are all the expressions of the options that the table has from now on. */
extern void mt_dependencies_replace(Relation rel, List *exprs, bool has_options);

#endif
