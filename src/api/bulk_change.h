/*
 * bulk_change.h
 *		What the functions that change rows through the manifest have in common.
 */
#ifndef MT_BULK_CHANGE_H
#define MT_BULK_CHANGE_H

#include "utils/rel.h"

/* Check the caller's rights, and shut out writers, but not readers, until commit. */
extern Relation mt_bulk_change_open(Oid relid, const char *function);
extern void mt_bulk_change_close(Relation rel);

#endif
