/*
 * module.c
 *		Start each stage when the library is preloaded.
 */
#include "compat.h"

#include "fmgr.h"
#include "lifecycle/lifecycle.h"
#include "miscadmin.h"
#include "table/entry.h"
#include "table/logical.h"
#include "table/reader.h"
#include "utils/guc.h"

#include "am/callbacks.h"
#include "am/copy/copy.h"
#include "api/ddl/ddl.h"
#include "merge/merge.h"
#include "plan/plan.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("mergetree must be loaded at server start"),
						errhint("Add mergetree to \"shared_preload_libraries\" in "
								"postgresql.conf and restart the server.")));

	mt_wal_init(mt_logical_decode);
	mt_lifecycle_init();
	mt_entry_init();
	mt_schema_init();
	mt_condition_init();
	mt_reader_init();
	mt_copy_init();
	mt_am_init();
	mt_ddl_init();
	mt_merge_init();

	mt_plan_init();
	MarkGUCPrefixReserved("mergetree");
}
