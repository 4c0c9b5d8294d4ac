/*
 * merge.c
 *		Start the stage.
 */
#include "compat.h"

#include "merge/claim.h"
#include "merge/merge.h"
#include "merge/optimize.h"
#include "merge/pool.h"
#include "table/activity.h"

void
mt_merge_init(void)
{
	mt_merge_settings_init();
	mt_activity_init(mt_tidy_temporary);
	mt_claim_init();
	mt_pool_init();
}
