/*
 * functions.c
 *		Compute one window function for sorted rows.
 */
#include "compat.h"

#include <math.h>

#include "common/int.h"

#include "exec/window/window.h"

/* Past this, PostgreSQL's sums and averages may raise errors. */
#define LARGEST_PLAIN_FLOAT 1e140

/* Each row's frame is the rows from its start up to, not including, its end. */
typedef struct Frames
{
	uint32 *starts;
	uint32 *ends;
} Frames;

#define FOR_EACH_GROUP(rows, begin, end)                                               \
	for (uint32 group_ = 0, begin = 0, end;                                            \
		 group_ < (uint32) (rows)->ngroups &&                                          \
		 ((end) = (rows)->group_ends[group_], true);                                   \
		 group_++, (begin) = (end))

static bool
is_plain_offset(const Node *offset)
{
	const Const *constant = (const Const *) offset;

	return offset == NULL ||
		   (IsA(offset, Const) && !constant->constisnull &&
			(uint64) DatumGetInt64(constant->constvalue) < PG_INT32_MAX);
}

bool
mt_window_frame_supported(const WindowAgg *window)
{
	int options = window->frameOptions;

	if (options & FRAMEOPTION_EXCLUSION)
		return false;
	if (options & FRAMEOPTION_ROWS)
		return is_plain_offset(window->startOffset) &&
			   is_plain_offset(window->endOffset);
	return (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   !(options & FRAMEOPTION_END_OFFSET);
}

/* How far from the current row one end of a ROWS frame is. */
static int64
reach(const Node *offset, bool precedes, bool unbounded)
{
	int64 distance = unbounded ? PG_INT32_MAX
					 : offset != NULL
						 ? DatumGetInt64(((const Const *) offset)->constvalue)
						 : 0;

	return precedes ? -distance : distance;
}

static Frames
find_frames(const WindowAgg *window, const MtSortedRows *rows, MtArena *arena)
{
	int options = window->frameOptions;
	Frames frames = {mt_arena_array(arena, uint32, rows->nrows),
					 mt_arena_array(arena, uint32, rows->nrows)};
	bool from_first = options & FRAMEOPTION_START_UNBOUNDED_PRECEDING;
	bool to_last = options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING;
	int64 back =
		reach(window->startOffset,
			  from_first || (options & FRAMEOPTION_START_OFFSET_PRECEDING), from_first);
	int64 ahead =
		reach(window->endOffset, options & FRAMEOPTION_END_OFFSET_PRECEDING, to_last);

	FOR_EACH_GROUP(rows, begin, end)
	{
		for (int64 i = begin; i < end; i++)
		{
			frames.starts[i] = (uint32) Min(Max(i + back, (int64) begin), (int64) end);
			frames.ends[i] =
				(uint32) Min(Max(i + ahead + 1, (int64) frames.starts[i]), (int64) end);
		}
		for (uint32 i = end - 1; !to_last && !(options & FRAMEOPTION_ROWS) && i > begin;
			 i--)
			if (mt_sorted_ties(rows, (int) i, window->ordNumCols))
				frames.ends[i - 1] = frames.ends[i];
	}
	return frames;
}

static void
compute_ranks(const MtWindowFunction *function, const MtSortedRows *rows, int64 *ranks)
{
	FOR_EACH_GROUP(rows, begin, end)
	for (uint32 i = begin; i < end; i++)
	{
		if (i == begin || function->kind == MT_WINDOW_ROW_NUMBER)
			ranks[i] = i - begin + 1;
		else if (mt_sorted_ties(rows, (int) i, function->window->ordNumCols))
			ranks[i] = ranks[i - 1];
		else
			ranks[i] =
				function->kind == MT_WINDOW_RANK ? i - begin + 1 : ranks[i - 1] + 1;
	}
}

static void
compute_shift(MtWindowFunction *function, const MtSortedRows *rows, MtArena *arena)
{
	const Const *fallback = function->fallback;
	uint32 outside = fallback != NULL ? (uint32) rows->nrows : MT_NONE;

	if (fallback != NULL)
		mt_store_append(&function->values, arena,
						mt_vector_constant(arena, &function->values.type,
										   fallback->constvalue, fallback->constisnull),
						1);
	FOR_EACH_GROUP(rows, begin, end)
	for (int64 i = begin; i < end; i++)
	{
		int64 row = i + function->shift;

		function->rows[i] = row >= begin && row < end ? (uint32) row : outside;
	}
}

static inline bool
is_null(const MtStore *values, uint32 row)
{
	return values->nulls != NULL && values->nulls[row];
}

static void
count_values(const MtWindowFunction *function, Frames frames, int nrows, MtArena *arena,
			 int64 *counts)
{
	uint32 *before = mt_arena_array(arena, uint32, nrows + 1);

	before[0] = 0;
	for (int i = 0; i < nrows; i++)
		before[i + 1] = before[i] + !is_null(&function->values, i);
	for (int i = 0; i < nrows; i++)
		counts[i] = before[frames.ends[i]] - before[frames.starts[i]];
}

/* A frame's sum is the difference of two running totals. */
static bool
sum_exactly(const MtStore *values, Frames frames, int nrows, MtArena *arena,
			int64 *sums)
{
	int64 *before = mt_arena_array(arena, int64, nrows + 1);
	bool overflows = false;

	before[0] = 0;
	for (int i = 0; i < nrows; i++)
		overflows |= pg_add_s64_overflow(
			before[i], is_null(values, i) ? 0 : values->words[i], &before[i + 1]);
	for (int i = 0; i < nrows; i++)
		overflows |= pg_sub_s64_overflow(before[frames.ends[i]],
										 before[frames.starts[i]], &sums[i]);
	return !overflows;
}

/* For frames that start with their partition, and so only grow. */
static bool
accumulate(const MtWindowFunction *function, const MtSortedRows *rows, Frames frames,
		   int64 *results)
{
	const MtStore *values = &function->values;
	MtWindowKind kind = function->kind;
	bool plain = true;

	FOR_EACH_GROUP(rows, begin, end)
	{
		int64 state =
			kind == MT_WINDOW_MIN ? PG_INT64_MAX : PG_INT64_MIN; /* or minus zero */
		uint32 next = begin;

		for (uint32 i = begin; i < end; i++)
		{
			for (; next < frames.ends[i]; next++)
			{
				int64 word = values->words[next];

				if (is_null(values, next))
					continue;
				if (kind != MT_WINDOW_SUM)
					state = kind == MT_WINDOW_MIN ? Min(state, word) : Max(state, word);
				else
				{
					plain &= fabs(DatumGetFloat8(word)) < LARGEST_PLAIN_FLOAT;
					state = (int64) Float8GetDatum(DatumGetFloat8(state) +
												   DatumGetFloat8(word));
				}
			}
			results[i] = state;
		}
	}
	return plain;
}

static bool
compute_aggregate(MtWindowFunction *function, const MtSortedRows *rows, Frames frames,
				  MtArena *arena, int64 *results)
{
	const MtStore *values = &function->values;
	int nrows = rows->nrows;

	count_values(function, frames, nrows, arena, results);
	if (function->kind == MT_WINDOW_COUNT)
		return true;
	if (values->rep == MT_REP_POINTER || values->display_scales != NULL)
		return false;

	bool *nulls = mt_arena_array(arena, bool, nrows);

	for (int i = 0; i < nrows; i++)
		nulls[i] = results[i] == 0;
	function->computed->nulls = nulls;
	function->computed->scale = values->scale;
	if (function->kind == MT_WINDOW_SUM && values->rep != MT_REP_FLOAT)
		return sum_exactly(values, frames, nrows, arena, results);
	return (function->window->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   accumulate(function, rows, frames, results);
}

bool
mt_window_compute(MtWindowFunction *function, const MtSortedRows *rows, MtArena *arena)
{
	MtWindowKind kind = function->kind;
	int nrows = rows->nrows;

	if (kind < MT_WINDOW_SHIFT || kind > MT_WINDOW_LAST)
	{
		int64 *results = mt_arena_array(arena, int64, nrows);

		function->computed =
			mt_vector_make(arena, function->result_rep, results, NULL, nrows);
		if (kind > MT_WINDOW_LAST)
			return compute_aggregate(function, rows,
									 find_frames(function->window, rows, arena), arena,
									 results);
		compute_ranks(function, rows, results);
		return true;
	}
	function->rows = mt_arena_array(arena, uint32, nrows);
	if (kind == MT_WINDOW_SHIFT)
	{
		compute_shift(function, rows, arena);
		return true;
	}

	Frames frames = find_frames(function->window, rows, arena);

	for (int i = 0; i < nrows; i++)
		function->rows[i] = frames.starts[i] == frames.ends[i] ? MT_NONE
							: kind == MT_WINDOW_FIRST		   ? frames.starts[i]
															   : frames.ends[i] - 1;
	return true;
}
