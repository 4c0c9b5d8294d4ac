/*
 * id_order.h
 *		Hand a DELETE its rows in the order of their ids.
 *
 * Patches are stored by id.  Where ids have nothing to do with the sort key, a scan's
 * order would put each patch on another page.
 */
#ifndef MT_ID_ORDER_H
#define MT_ID_ORDER_H

#include "exec/node/emitter.h"

/*
 * The rows of a scan that has its emitter.  If they are to be deleted and nobody reads
 * their values, they are sorted, and have ids alone.
 */
extern MtSource *mt_rows_to_emit(MtNode *scan);

#endif
