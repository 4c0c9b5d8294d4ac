/*
 * deletions.c
 *		The ids of deleted and updated rows, in order of transaction.
 */
#include "compat.h"

#include "rows/items.h"

void
mt_deletions_log(Relation rel, MtStamp stamp, const MtRowId *ids, int nids)
{
	/* Where this transaction's last entry went, so as not to try full keys again. */
	static uint64 last_xid;
	static uint64 last_key;

	uint64 xid = mt_xid_widen(stamp.xid);
	uint64 key = xid == last_xid ? last_key : MT_LOG_KEY(xid);
	Size size = offsetof(MtLogItem, ids) + nids * sizeof(MtRowId);
	MtLogItem item;
	MtLeaf leaf;

	Assert(nids > 0 && nids <= MT_DELETIONS_PER_ENTRY);
	item.stamp = stamp;
	memcpy(item.ids, ids, nids * sizeof(MtRowId));
	while (!mt_tree_write(rel, MT_TREE_PATCHES, key, size, &leaf))
		key++;
	mt_leaf_insert(&leaf, key, &item, size, NULL);
	mt_leaf_release(&leaf);
	last_xid = xid;
	last_key = key;
}

typedef struct LogVisit
{
	Relation rel;
	MtDeletionsVisitor visitor;
	void *arg;
} LogVisit;

static bool
visit_entry(void *arg, uint64 key, const void *payload, Size size)
{
	const LogVisit *visit = arg;
	const MtLogItem *item = payload;

	if (size <= offsetof(MtLogItem, ids))
		mt_item_damaged(visit->rel, "deletion log");
	visit->visitor(visit->arg, item->stamp, item->ids,
				   (int) ((size - offsetof(MtLogItem, ids)) / sizeof(MtRowId)));
	return true;
}

void
mt_deletions_visit(Relation rel, uint64 from, MtDeletionsVisitor visitor, void *arg)
{
	mt_items_visit(rel, MT_TREE_PATCHES, MT_LOG_KEY(from), PG_UINT64_MAX, visit_entry,
				   &(LogVisit){rel, visitor, arg});
}
