/*
 * refusals.h
 *		What cannot be combined with features that change rows unseen.
 *
 * Engines, ttl, mutations and dropped partitions fire no trigger, check no
 * constraint and reach no subscriber.  Each test looks at the catalogs as they
 * are, so the order in which DDL brought two features together does not matter.
 */
#ifndef MT_REFUSALS_H
#define MT_REFUSALS_H

#include "schema/definition.h"

/* The options must fit each other, and whatever else the table has. */
extern void mt_check_definition(Relation rel, const MtDefinition *definition);

/* Before an index with this access method is built. */
extern void mt_check_new_index(Relation rel, Oid index_method);

/* Before "feature", as an error would name it, removes rows. */
extern void mt_check_row_removal(Relation rel, const char *feature);

/* Before a mutation sets these columns, given as attnum - 1. */
extern void mt_check_mutation(Relation rel, const Bitmapset *columns);

#endif
