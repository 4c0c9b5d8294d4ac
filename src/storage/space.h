/*
 * space.h
 *		Allocate runs of blocks in a main fork.
 *
 * A bitmap says which blocks are in use.  The lowest run that fits is taken, so that
 * free space gathers at the end, where it can be cut off.  Taking and giving back are
 * steps of the caller's edit, so no crash leaks a block; an edit has one such step.
 */
#ifndef MT_SPACE_H
#define MT_SPACE_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

extern void mt_space_init_map(PGAlignedBlock *image, int nused);

/* Begins an edit that takes the run.  The fork may not reach that far yet. */
extern BlockNumber mt_space_begin_take(Relation rel, BlockNumber count);

/* Begins an edit that gives a block back, and takes a free one that lies below it. */
extern BlockNumber mt_space_begin_move(Relation rel, BlockNumber block);

/* Adds to the current edit. */
extern void mt_space_give_back(Relation rel, BlockNumber first, BlockNumber count);

/* Where the run would be taken now; InvalidBlockNumber if the map must grow first. */
extern BlockNumber mt_space_find(Relation rel, BlockNumber count);

extern BlockNumber mt_space_used(Relation rel);

/* One past the last block in use. */
extern BlockNumber mt_space_end(Relation rel);

/* Give back the map pages that describe only free blocks at the end. */
extern void mt_space_trim_map(Relation rel);

#endif
