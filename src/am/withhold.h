/*
 * withhold.h
 *		Keep a rebuilt index from snapshots that see rows which it lacks.
 */
#ifndef MT_WITHHOLD_H
#define MT_WITHHOLD_H

extern void mt_withhold_init(void);

/* Snapshots that miss this transaction will not use the index. */
extern void mt_withhold_index(Oid index);

/* Call when a utility statement ends. */
extern void mt_withhold_finish(void);

#endif
