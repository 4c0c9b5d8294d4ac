/*
 * routine.c
 *		Put the access method together.
 */
#include "compat.h"

#include "access/heapam.h"
#include "catalog/pg_am_d.h"

#include "am/callbacks.h"
#include "am/maintenance.h"
#include "am/slot.h"
#include "lifecycle/lifecycle.h"
#include "table/insert.h"

static const TupleTableSlotOps *
slot_callbacks(Relation rel)
{
	return &mt_slot_ops;
}

static void
set_new_storage(Relation rel, const RelFileLocator *locator, char persistence,
				TransactionId *freeze_xid, MultiXactId *min_multi)
{
	mt_insert_flush(rel);
	mt_lifecycle_set_new_filelocator(rel, locator, persistence, freeze_xid, min_multi);
	mt_insert_note_new_parts();
}

static void
empty_storage(Relation rel)
{
	mt_insert_flush(rel);
	mt_lifecycle_nontransactional_truncate(rel);
	mt_insert_note_new_parts();
}

static void
copy_storage(Relation rel, const RelFileLocator *locator)
{
	mt_insert_flush(rel);
	mt_lifecycle_copy_data(rel, locator);
	mt_insert_note_new_parts();
}

/* No value is ever stored there, but SET ACCESS METHOD heap asks the old method. */
static bool
needs_toast_table(Relation rel)
{
	return GetHeapamTableAmRoutine()->relation_needs_toast_table(rel);
}

static Oid
toast_access_method(Relation rel)
{
	return HEAP_TABLE_AM_OID;
}

const TableAmRoutine *
mt_am_routine(void)
{
	static TableAmRoutine routine = {
		.slot_callbacks = slot_callbacks,
		.relation_set_new_filelocator = set_new_storage,
		.relation_nontransactional_truncate = empty_storage,
		.relation_copy_data = copy_storage,
		.relation_needs_toast_table = needs_toast_table,
		.relation_toast_am = toast_access_method,
	};

	if (routine.type == T_Invalid)
	{
		mt_scan_set_callbacks(&routine);
		mt_lookup_set_callbacks(&routine);
		mt_modify_set_callbacks(&routine);
		mt_build_set_callbacks(&routine);
		mt_vacuum_set_callbacks(&routine);
		mt_maintenance_set_callbacks(&routine);
		routine.type = T_TableAmRoutine;
	}
	return &routine;
}
