/*
 * defaults.c
 *		Keep the defaults of added columns through VACUUM FULL and CLUSTER.
 *
 * Rows that are older than a column get its value from pg_attribute.attmissingval.
 * These commands erase that as their last step, on the assumption that every row was
 * formed anew.  When the storage was cloned instead, the values are put back
 *afterwards.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "lifecycle/internal.h"
#include "lifecycle/lifecycle.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

static List *kept_rows; /* of pg_attribute, in TopTransactionContext */
static int kept_at_level;

static HeapTuple
copy_attribute_row(Oid relid, AttrNumber attnum)
{
	HeapTuple row =
		SearchSysCacheCopy2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum));

	if (!row)
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", attnum,
			 relid);
	return row;
}

void
mt_lifecycle_keep_defaults(Relation rel)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
		if (TupleDescAttr(RelationGetDescr(rel), attnum - 1)->atthasmissing)
			kept_rows =
				lappend(kept_rows, copy_attribute_row(RelationGetRelid(rel), attnum));
	kept_at_level = GetCurrentTransactionNestLevel();
	MemoryContextSwitchTo(caller);
}

/* The table has been locked all along, so nothing else in the rows has changed. */
void
mt_lifecycle_restore_defaults(void)
{
	Relation catalog;
	ListCell *cell;

	if (kept_rows == NIL)
		return;
	CommandCounterIncrement();
	catalog = table_open(AttributeRelationId, RowExclusiveLock);
	foreach (cell, kept_rows)
	{
		HeapTuple kept = lfirst(cell);
		const FormData_pg_attribute *column = (Form_pg_attribute) GETSTRUCT(kept);
		HeapTuple erased = copy_attribute_row(column->attrelid, column->attnum);

		CatalogTupleUpdate(catalog, &erased->t_self, kept);
	}
	table_close(catalog, RowExclusiveLock);
	kept_rows = NIL;
	CommandCounterIncrement();
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		mt_lifecycle_restore_defaults();
	else if (event == XACT_EVENT_ABORT)
		kept_rows = NIL;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB &&
		GetCurrentTransactionNestLevel() <= kept_at_level)
		kept_rows = NIL;
}

void
mt_defaults_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
