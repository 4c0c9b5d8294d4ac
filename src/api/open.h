/*
 * open.h
 *		Open the table that a SQL function names, with the checks that all share.
 */
#ifndef MT_API_OPEN_H
#define MT_API_OPEN_H

#include "utils/rel.h"

/* Raises an error if there is no such relation. */
extern const char *mt_api_relation_name(Oid relid);
extern void mt_api_require_owner(Oid relid);
pg_noreturn extern void mt_api_not_mergetree(Relation rel);

/* Any relation of the caller's, for a function that writes. */
extern Relation mt_api_open_own(Oid relid, LOCKMODE lock, const char *function);

/*
 * For a function that changes rows through the manifest.  Writers wait until the
 * transaction ends; readers do not.
 */
extern Relation mt_bulk_change_open(Oid relid, const char *function);

/* As mt_fold_now(), and no row that the caller sees stays in row form. */
extern void mt_bulk_change_fold(Relation rel, bool purge_superseded);
extern void mt_bulk_change_close(Relation rel);

#endif
