/*
 * layers.h
 *		Cut a scan in key order into pieces that share no key.
 *
 * A layer is a range of keys in a group of inputs: one partition's, if keys
 * cannot span partitions and no order is wanted, and else all.  A serial scan
 * has one layer for each group.  The processes of a parallel scan cut the groups
 * alike, whatever each has pruned, and claim the layers in turn.
 */
#ifndef MT_LAYERS_H
#define MT_LAYERS_H

#include "table/read/input.h"

/* A row of some keys.  With no keys it is the open end of a range. */
typedef struct MtKeyRef
{
	const MtKeyColumn *keys;
	int row;
} MtKeyRef;

typedef struct MtLayer
{
	MtScanInput **inputs;
	int ninputs;
	MtKeyRef lower; /* inclusive */
	MtKeyRef upper; /* exclusive */
} MtLayer;

typedef struct MtLayers MtLayers;

/* For one pass over searched inputs, in the current memory context. */
extern MtLayers *mt_layers_create(MtScan *scan);
extern bool mt_layers_next(MtLayers *layers, MtLayer *layer);

#endif
