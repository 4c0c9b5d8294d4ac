/*
 * collect.h
 *		Give back the space of what no snapshot can see any more.
 *
 * That is retired parts and masks, folded rows and patches, and whatever aborted
 * transactions wrote.  Parts that a merge is reading stay, and so does anything
 * retired within mergetree.old_parts_lifetime if there is a standby.
 */
#ifndef MT_COLLECT_H
#define MT_COLLECT_H

#include "utils/relcache.h"

/* Needs no xid and no snapshot.  Returns whether something is left for later. */
extern bool mt_collect(Relation rel);

/* The seconds for which retired entries are kept at present; 0 without standbys. */
extern int mt_collect_lifetime(void);

#endif
