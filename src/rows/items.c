/*
 * items.c
 *		Walks over a range of a tree's keys.
 */
#include "compat.h"

#include "rows/items.h"

bool
mt_items_visit(Relation rel, MtTree tree, uint64 first, uint64 last,
			   MtItemVisitor visitor, void *arg)
{
	PGAlignedBlock copy;
	MtLeaf leaf;

	for (bool more = mt_tree_read(rel, tree, first, &leaf); more;
		 more = mt_tree_next(&leaf, last))
	{
		int count = mt_leaf_count(&leaf);

		if (leaf.first >= count || mt_leaf_key(&leaf, leaf.first) > last)
			continue;
		mt_leaf_detach(&leaf, &copy);
		for (int i = leaf.first; i < count && mt_leaf_key(&leaf, i) <= last; i++)
		{
			Size size;
			const void *payload = mt_leaf_payload(&leaf, i, &size);

			if (!visitor(arg, mt_leaf_key(&leaf, i), payload, size))
			{
				mt_leaf_release(&leaf);
				return false;
			}
		}
	}
	return true;
}

bool
mt_items_sweep(Relation rel, MtTree tree, uint64 first, uint64 last, MtItemJudge judge,
			   void *arg)
{
	bool kept = false;
	MtLeaf leaf;

	/* Asking to write would give an empty fork its first pages. */
	if (!mt_tree_read(rel, tree, first, &leaf))
		return false;
	mt_leaf_release(&leaf);

	for (bool more = mt_tree_write(rel, tree, first, 0, &leaf); more;
		 more = mt_tree_next(&leaf, last))
	{
		uint16 doomed[MT_LEAF_MAX_ITEMS];
		int ndoomed = 0;

		for (int i = leaf.first;
			 i < mt_leaf_count(&leaf) && mt_leaf_key(&leaf, i) <= last; i++)
		{
			if (judge(arg, &leaf, i))
				doomed[ndoomed++] = i;
			else
				kept = true;
		}
		if (ndoomed > 0)
			mt_leaf_remove(&leaf, doomed, ndoomed, NULL);
	}
	return kept;
}

void
mt_item_damaged(Relation rel, const char *what)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("table \"%s\" has a damaged %s",
						   RelationGetRelationName(rel), what)));
	pg_unreachable();
}
