/*
 * shared.h
 *		Fixed areas of shared memory, each with a lock of its own.
 */
#ifndef MT_SHARED_H
#define MT_SHARED_H

#include "storage/lwlock.h"

typedef struct MtSharedArea
{
	const char *name; /* also of the lock's wait event */
	Size size;
	Size size_per_process;
	void (*initialize)(void *memory); /* optional; the memory starts as zeroes */

	/* Set when the server starts, and again after a crash. */
	void *memory;
	LWLock *lock;
} MtSharedArea;

/* Call while the library is preloaded.  The struct must be static. */
extern void mt_shared_request(MtSharedArea *area);

#endif
