/*
 * items.c
 *		Append to a tree, and walk over a range of its keys.
 */
#include "compat.h"

#include "rows/items.h"

uint64
mt_items_append(Relation rel, MtTree tree, MtKeySpace space, uint64 step,
				const void *payload, Size size)
{
	for (;;)
	{
		MtLeaf leaf;

		mt_tree_write(rel, tree, PG_UINT64_MAX, 0, &leaf);

		uint64 key = Max(Max(leaf.mark, space.first - 1) + step, leaf.low);
		bool fits = key <= space.last && mt_leaf_has_room(&leaf, size);

		if (fits)
			mt_leaf_insert(&leaf, key, payload, size, &(MtLeafStamp){.mark = key});
		mt_leaf_release(&leaf);
		if (fits || key > space.last)
			return fits ? key : 0;

		/* Split at the real key, then see what others did meanwhile. */
		if (mt_tree_write(rel, tree, key, size, &leaf))
			mt_leaf_release(&leaf);
	}
}

uint64
mt_items_last_key(Relation rel, MtTree tree)
{
	MtLeaf leaf;

	if (!mt_tree_read(rel, tree, PG_UINT64_MAX, &leaf))
		return 0;

	uint64 last = leaf.mark;

	mt_leaf_release(&leaf);
	return last;
}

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
