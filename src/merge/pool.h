/*
 * pool.h
 *		The launcher and its workers.
 *
 * The launcher joins no database.  It sleeps until some table is due (see
 * table/status.h), and then wakes or starts a worker in that table's database.
 * A worker visits due tables until none is left, and exits after a while of
 * idleness or when another database needs its place.  One place in the pool is
 * kept from large merges, so that folds and small merges never wait for those.
 */
#ifndef MT_POOL_H
#define MT_POOL_H

#include "storage/latch.h"

#include "merge/settings.h"

/* A merge that writes more than this is large. */
#define MT_SMALL_MERGE_BYTES (16.0 * 1024 * 1024)

typedef enum MtWorkerState
{
	MT_WORKER_NONE,
	MT_WORKER_STARTING,
	MT_WORKER_IDLE,
	MT_WORKER_BUSY,
	MT_WORKER_LARGE_MERGE
} MtWorkerState;

typedef struct MtWorker
{
	MtWorkerState state;
	Oid database;
	Latch *latch; /* NULL before it runs and after it exits */
	bool leave;	  /* exit after the current visit */

	/* The launcher asks for a visit to every table, and the worker reports. */
	bool survey;
	bool surveyed;
	bool survey_again; /* soon, because something was left undecided */
	bool has_extension;
} MtWorker;

/* This process's place, or NULL if it is no worker. */
extern MtWorker *mt_my_worker;

extern void mt_pool_init(void);

/* The array of MT_MAX_WORKERS places, which may be touched only in between. */
extern MtWorker *mt_pool_lock(void);
extern void mt_pool_unlock(void);

extern int mt_pool_count(const MtWorker *workers, MtWorkerState state);

/* Whether one more large merge may run, and the attempt to be that one. */
extern bool mt_pool_has_room_for_large(void);
extern bool mt_pool_begin_large(void);

extern PGDLLEXPORT void mt_launcher_main(Datum argument);
extern PGDLLEXPORT void mt_worker_main(Datum place);

#endif
