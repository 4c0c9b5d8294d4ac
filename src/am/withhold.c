/*
 * withhold.c
 *		Keep a rebuilt index from snapshots that see rows which it lacks.
 *
 * PostgreSQL does that for a new index, through pg_index.indcheckxmin, but assumes that
 * a rebuilt one needs nothing.  A build may run in parallel mode, so the catalog is
 * changed when the statement or its transaction ends.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_index.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/withhold.h"

typedef struct Request
{
	Oid index;
	SubTransactionId subtransaction;
} Request;

static List *requests; /* in TopTransactionContext */

void
mt_withhold_index(Oid index)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Request *request = palloc(sizeof(Request));

	*request = (Request){index, GetCurrentSubTransactionId()};
	requests = lappend(requests, request);
	MemoryContextSwitchTo(caller);
}

/* The row is written even if the flag is set, since snapshots check its xmin. */
static void
set_check_xmin(Oid index)
{
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));

	if (!HeapTupleIsValid(row))
		return;

	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);

	((Form_pg_index) GETSTRUCT(row))->indcheckxmin = true;
	CatalogTupleUpdate(catalog, &row->t_self, row);
	table_close(catalog, RowExclusiveLock);
}

void
mt_withhold_finish(void)
{
	ListCell *cell;

	if (requests == NIL || IsInParallelMode())
		return;

	/* VACUUM FULL has none by now, and the row may have toasted expressions. */
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach (cell, requests)
	{
		const Request *request = lfirst(cell);

		CommandCounterIncrement();
		if (SubTransactionIsActive(request->subtransaction))
			set_check_xmin(request->index);
	}
	PopActiveSnapshot();
	requests = NIL;
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		mt_withhold_finish();
	requests = NIL;
}

void
mt_withhold_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
}
