/*
 * sorted.c
 *		Hand a sort's rows to a window, with where their groups end.
 */
#include "compat.h"

#include "miscadmin.h"

#include "exec/sort/sorted.h"
#include "exec/sort/state.h"

static inline bool
has_stretch(const MtSortNode *self)
{
	return self->ranges != NULL || self->passes_on;
}

/* A stretch is sorted by the groups' keys too, so neighbours show where they end. */
static void
find_groups_in_stretch(MtSortNode *self, MtSortedRows *rows)
{
	uint32 *ends = mt_arena_array(self->sort_arena, uint32, rows->nrows);
	int nkeys = self->format.nkeys;

	rows->group_ends = ends;
	rows->ngroups = 0;
	for (int i = 1; nkeys > 0 && i < rows->nrows; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (mt_order_compare(&self->rows, self->keys, nkeys, self->sorted[i - 1],
							 self->sorted[i]) != 0)
			ends[rows->ngroups++] = i;
	}
	ends[rows->ngroups++] = rows->nrows;
	if (self->rows_in_group == 0)
		return;
	mt_row_store_append(&self->seam, mt_sorted_slice(rows, self->sort_arena, 0, 1));
	if (mt_order_compare(&self->seam, self->keys, nkeys, 0, 1) == 0)
		rows->rows_before = self->rows_in_group;
}

bool
mt_sorted_peek(MtNode *sort, bool whole, MtSortedRows *rows)
{
	MtSortNode *self = (MtSortNode *) sort;
	Instrumentation *counts = sort->css.ss.ps.instrument;

	if (counts != NULL)
		InstrStartNode(counts);

	bool found = mt_sort_advance(self) && !(whole && has_stretch(self));

	if (counts != NULL)
		InstrStopNode(counts, 0);
	*rows = (MtSortedRows){sort, self->rows.nrows, mt_keys_count(self->groups),
						   self->group_ends};
	if (found && has_stretch(self))
		find_groups_in_stretch(self, rows);
	return found;
}

void
mt_sorted_skip(const MtSortedRows *rows)
{
	MtNode *sort = rows->sort;
	MtSortNode *self = (MtSortNode *) sort;

	self->rows_in_group = 0;
	if (has_stretch(self))
	{
		self->rows_in_group =
			rows->nrows + (rows->ngroups > 1
							   ? -(int64) rows->group_ends[rows->ngroups - 2]
							   : rows->rows_before);
		mt_row_store_reset(&self->seam);
		mt_row_store_append(
			&self->seam, mt_sorted_slice(rows, self->sort_arena, rows->nrows - 1, 1));
	}
	self->next = self->rows.nrows;
	if (sort->css.ss.ps.instrument != NULL)
		InstrUpdateTupleCount(sort->css.ss.ps.instrument, self->rows.nrows);
}

MtBatch *
mt_sorted_slice(const MtSortedRows *rows, MtArena *arena, int first, int count)
{
	const MtSortNode *self = (const MtSortNode *) rows->sort;

	return mt_sort_batch(self, arena, self->sorted + first, count);
}

MtBatch *
mt_sorted_pick(const MtSortedRows *rows, MtArena *arena, const uint32 *places,
			   int count)
{
	const MtSortNode *self = (const MtSortNode *) rows->sort;
	uint32 *picked = mt_arena_array(arena, uint32, count);

	for (int i = 0; i < count; i++)
		picked[i] = self->sorted[places[i]];
	return mt_sort_batch(self, arena, picked, count);
}

bool
mt_sorted_ties(const MtSortedRows *rows, int row, int nkeys)
{
	MtSortNode *self = (MtSortNode *) rows->sort;

	if (row == 0)
		return mt_order_compare(&self->seam, self->keys + self->format.nkeys, nkeys, 0,
								1) == 0;
	return mt_order_compare(&self->rows, self->keys + self->format.nkeys, nkeys,
							self->sorted[row - 1], self->sorted[row]) == 0;
}
