/*
 * deletions.c
 *		The ids of deleted and updated rows, in order of arrival.
 */
#include "compat.h"

#include "rows/items.h"

void
mt_deletions_log(Relation rel, MtStamp stamp, const MtRowId *ids, int nids)
{
	MtKeySpace log = {MT_LOG_KEY(0), MT_LOG_KEY(MT_DELETIONS_END - 1)};
	MtLogItem item;

	Assert(nids > 0 && nids <= MT_DELETIONS_PER_ENTRY);
	item.stamp = stamp;
	memcpy(item.ids, ids, nids * sizeof(MtRowId));
	if (mt_items_append(rel, MT_TREE_PATCHES, log, 1, &item,
						offsetof(MtLogItem, ids) + nids * sizeof(MtRowId)) == 0)
		mt_item_damaged(rel, "deletion log");
}

typedef struct Walk
{
	Relation rel;
	MtDeletionsWalker walker;
	void *arg;
} Walk;

static bool
walk_item(void *arg, uint64 key, const void *payload, Size size)
{
	const Walk *walk = arg;
	const MtLogItem *item = payload;

	if (size <= offsetof(MtLogItem, ids))
		mt_item_damaged(walk->rel, "deletion log");
	return walk->walker(walk->arg, key - MT_LOG_KEY(0), item->stamp, item->ids,
						(int) ((size - offsetof(MtLogItem, ids)) / sizeof(MtRowId)));
}

void
mt_deletions_walk(Relation rel, uint64 from, uint64 end, MtDeletionsWalker walker,
				  void *arg)
{
	if (from < end)
		mt_items_visit(rel, MT_TREE_PATCHES, MT_LOG_KEY(from), MT_LOG_KEY(end - 1),
					   walk_item, &(Walk){rel, walker, arg});
}

typedef struct Visit
{
	MtDeletionsVisitor visitor;
	void *arg;
} Visit;

static bool
visit_entry(void *arg, uint64 position, MtStamp stamp, const MtRowId *ids, int nids)
{
	const Visit *visit = arg;

	visit->visitor(visit->arg, stamp, ids, nids);
	return true;
}

void
mt_deletions_visit(Relation rel, uint64 from, MtDeletionsVisitor visitor, void *arg)
{
	mt_deletions_walk(rel, from, MT_DELETIONS_END, visit_entry, &(Visit){visitor, arg});
}

typedef struct Search
{
	Snapshot snapshot;
	uint64 position;
} Search;

static bool
pass_finished(void *arg, uint64 position, MtStamp stamp, const MtRowId *ids, int nids)
{
	Search *search = arg;

	if (mt_stamp_unfinished(stamp, search->snapshot))
		return false;
	search->position = position + 1;
	return true;
}

uint64
mt_deletions_first_unfinished(Relation rel, uint64 from, Snapshot snapshot)
{
	Search search = {snapshot, from};

	mt_deletions_walk(rel, from, MT_DELETIONS_END, pass_finished, &search);
	return search.position;
}
