/*
 * neighbours.h
 *		Single values of parts, for a transaction that looks up many rows.  Private
 *		to table/locate.c.
 *
 * Decoding a value costs nearly as much as decoding its neighbours too.  Rows that
 * arrived together lie in a few places, one for each prefix of the sort key, so a walk
 * along an index soon wants those neighbours.  They are kept, in short slices.
 */
#ifndef MT_NEIGHBOURS_H
#define MT_NEIGHBOURS_H

#include "part/part.h"

typedef struct MtNeighbours MtNeighbours;

/* The parts must last as long as the context. */
extern MtNeighbours *mt_neighbours_create(MemoryContext context);

/* As mt_part_value(). */
extern Datum mt_neighbours_value(MtNeighbours *kept, MtPart *part,
								 const MtSchema *schema, int64 position, int column,
								 bool *isnull);

#endif
