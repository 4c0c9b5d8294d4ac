/*
 * replay.h
 *		Add the deletion log to the parts' masks.  Private to table/snapshot.c.
 *
 * A backend keeps the outcome, and a later snapshot of the same parts goes on from
 * there.  So each deletion is looked up once, however many scans follow it.
 */
#ifndef MT_REPLAY_H
#define MT_REPLAY_H

#include "table/snapshot.h"

typedef struct MtReplayPin MtReplayPin;

/*
 * Update dead, ndead and nunfolded of the parts.  The bitmaps last until the pin is
 * released or the current memory context is reset.  The pin may be NULL.
 */
extern MtReplayPin *mt_replay_deletions(MtSnapshot *table);
extern void mt_replay_release(MtReplayPin *pin);

#endif
