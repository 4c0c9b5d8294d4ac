/*
 * idmap.h
 *		Build the map from row ids to positions.  Private to this stage.
 *
 * The map is a sorted list of ranges of consecutive ids.  An exact range has
 * consecutive positions too.  Where merges have interleaved the rows of several
 * inserts, a loose range says only which granule holds its ids: that takes one
 * range for each insert and granule, in place of one for every few rows.
 */
#ifndef MT_PART_IDMAP_H
#define MT_PART_IDMAP_H

#include "part/format.h"

typedef struct MtIdMapBuilder MtIdMapBuilder;

/* Stores bytes in the part, and says where. */
typedef MtSection (*MtSectionSink)(void *arg, const MtBytesOut *bytes);

/* It lives in the current memory context, and spills to temporary files. */
extern MtIdMapBuilder *mt_id_map_begin(void);

/* Add the next granule's ids. */
extern void mt_id_map_add(MtIdMapBuilder *builder, MtArena *arena, const int64 *ids,
						  int nrows);

/* Returns the map's section, which is empty if the ids just count up. */
extern MtSection mt_id_map_finish(MtIdMapBuilder *builder, MtArena *arena,
								  MtSectionSink sink, void *sink_arg);

#endif
