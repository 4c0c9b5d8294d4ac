/*
 * slices.c
 *		Decode a slice's columns in scratch space, and keep a tight copy.
 */
#include "compat.h"

#include "port/pg_bitutils.h"
#include "utils/datum.h"

#include "table/read/slices.h"

/* Smaller slices would be slow, and larger ones save little. */
#define MIN_SLICE_ROWS 64
#define MAX_SLICE_ROWS 2048

/* However small a granule is, its part keeps read buffers while it is held. */
#define MIN_WEIGHT 1024

/* This many are held whole however wide the rows are.  Any scan takes one. */
#define MIN_WHOLE_GRANULES 4

/* What merging runs, and applying an engine, take for each row. */
#define MERGE_BYTES 64

typedef struct Slice
{
	MtBatch batch;
	MtScan *scan;
	const MtSnapshotPart *part;
	int granule;
	const MtRow *rows;
} Slice;

int
mt_whole_weight(const MtScanInput *input)
{
	if (input->sorter != NULL)
		return (int) Min(input->nrows, MT_BATCH_ROWS);

	/* The last granule is seldom full. */
	const MtPartInfo *info = mt_part_info(input->stored->part);
	int counted = Max(info->ngranules - 1, 1);

	return (int) Max(info->granule_starts[counted] / counted, MIN_WEIGHT);
}

/* What a row of a part takes when it is decoded. */
static uint64
row_bytes(const MtScan *scan, MtPart *part)
{
	const MtSchema *schema = scan->schema;
	uint64 bytes = sizeof(Datum) * scan->order->nkeys;

	for (int c = 0; c < schema->ncolumns; c++)
	{
		bool is_read = scan->columns == NULL || bms_is_member(c, scan->columns);

		for (int k = 0; k < scan->order->nkeys; k++)
			is_read |= bms_is_member(c, schema->keys[k].value.inputs);
		if (is_read)
			bytes += sizeof(Datum);
		if (is_read && !schema->columns[c].type.by_value)
			bytes += mt_part_column_size(part, c).uncompressed_bytes /
					 mt_part_info(part)->nrows;
	}
	return bytes;
}

MtHoldLimits
mt_hold_limits(const MtScan *scan, MtScanInput *const *inputs, int ninputs)
{
	uint64 all_weight = 0;
	uint64 all_bytes = 0;
	uint64 heaviest = 0;

	for (int i = 0; i < ninputs; i++)
		if (inputs[i]->sorter == NULL && inputs[i]->search.nruns > 0)
		{
			uint64 weight = mt_whole_weight(inputs[i]);

			all_weight += weight;
			all_bytes += weight * row_bytes(scan, inputs[i]->stored->part);
			heaviest = Max(heaviest, weight);
		}

	uint64 width = all_bytes / Max(all_weight, 1) + MERGE_BYTES;
	uint64 rows = Max(scan->memory / width, MIN_WHOLE_GRANULES * heaviest);

	/* If not all fit, half of the memory is for slices. */
	return (MtHoldLimits){.weight = (int64) (all_weight <= rows ? rows : rows / 2),
						  .slice_rows = (int) Min(
							  Max(rows / 2 / ninputs, MIN_SLICE_ROWS), MAX_SLICE_ROWS)};
}

static void *
copy_array(MtArena *arena, const void *array, Size size)
{
	return array != NULL ? memcpy(mt_arena_alloc(arena, size), array, size) : NULL;
}

static const Datum *
copy_pointers(MtArena *arena, const MtVector *vector, const MtType *type)
{
	Datum *datums = mt_arena_array0(arena, Datum, vector->nentries);
	Size total = 0;

	for (int i = 0; i < vector->nentries; i++)
		if (!mt_vector_entry_is_null(vector, i))
			total += MAXALIGN(datumGetSize(vector->datums[i], false, type->length));

	char *next = mt_arena_alloc(arena, total);

	for (int i = 0; i < vector->nentries; i++)
		if (!mt_vector_entry_is_null(vector, i))
		{
			Size size = datumGetSize(vector->datums[i], false, type->length);

			datums[i] =
				PointerGetDatum(memcpy(next, DatumGetPointer(vector->datums[i]), size));
			next += MAXALIGN(size);
		}
	return datums;
}

static const MtVector *
load_slice(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const Slice *slice = (const Slice *) batch;
	MtScan *scan = slice->scan;
	MtArena *arena = batch->arena;
	const MtVector *vector = mt_batch_column_rows(
		mt_stored_granule(scan, slice->part, slice->granule, scan->scratch), column,
		mt_rows_compose(scan->scratch, slice->rows, rows, nrows), nrows);

	if (vector->nentries > nrows)
		vector = mt_vector_flatten(scan->scratch, vector, nrows);

	MtVector *copy = mt_vector_copy(arena, vector);
	Size nentries = vector->nentries;

	if (vector->rep == MT_REP_POINTER)
		copy->datums =
			copy_pointers(arena, vector, &scan->schema->columns[column].type);
	else
		copy->ints = copy_array(arena, vector->ints, sizeof(int64) * nentries);
	if (vector->shape == MT_DICTIONARY)
		copy->codes = copy_array(arena, vector->codes, sizeof(MtRow) * nrows);
	copy->nulls = copy_array(arena, vector->nulls, nentries);
	copy->display_scales = copy_array(arena, vector->display_scales, nentries);
	copy->bytes_begin = copy->bytes_end = NULL;
	mt_arena_reset(scan->scratch);
	mt_part_release_buffers(slice->part->part);
	return copy;
}

void
mt_slices_begin(MtSlices *slices, MtScan *scan, const MtSnapshotPart *part, int granule,
				MtBatch *batch, int begin, int end)
{
	const MtVector *positions =
		mt_batch_column(batch, MT_POSITION_COLUMN(scan->schema->ncolumns));
	int64 first = mt_part_info(part->part)->granule_starts[granule];

	*slices = (MtSlices){scan, part, granule, end - begin};
	for (int i = begin; i < end; i++)
	{
		int64 row = positions->ints[mt_vector_entry(positions, i)] - first;

		slices->rows[row / 64] |= UINT64CONST(1) << (row % 64);
	}
}

MtBatch *
mt_slices_take(MtSlices *slices, int most, MtArena *arena)
{
	bool backward = slices->scan->backward;
	int nrows = Min(most, slices->remaining);
	MtRow *rows = mt_arena_array(arena, MtRow, nrows);
	Slice *slice = mt_arena_array(arena, Slice, 1);
	int word = backward ? (int) lengthof(slices->rows) - 1 : 0;

	for (int i = 0; i < nrows; i++)
	{
		while (slices->rows[word] == 0)
			word += backward ? -1 : 1;

		int bit = backward ? pg_leftmost_one_pos64(slices->rows[word])
						   : pg_rightmost_one_pos64(slices->rows[word]);

		slices->rows[word] ^= UINT64CONST(1) << bit;
		rows[backward ? nrows - 1 - i : i] = (MtRow) (word * 64 + bit);
	}
	slices->remaining -= nrows;
	*slice = (Slice){.scan = slices->scan,
					 .part = slices->part,
					 .granule = slices->granule,
					 .rows = rows};
	mt_batch_init(&slice->batch, arena, MT_READ_COLUMNS(slices->scan->schema->ncolumns),
				  nrows, load_slice);
	return &slice->batch;
}

const MtKeyColumn *
mt_marks_of_row(const MtKeyOrder *order, const MtKeyColumn *keys, int row,
				MtArena *arena)
{
	MtKeyColumn *marks = mt_arena_array(arena, MtKeyColumn, order->nkeys);

	for (int k = 0; k < order->nkeys; k++)
	{
		const MtType *type = &order->schema->keys[k].value.type;
		Datum *values = mt_arena_array(arena, Datum, 2);
		bool *nulls = mt_arena_array(arena, bool, 2);

		nulls[0] = nulls[1] = keys[k].nulls != NULL && keys[k].nulls[row];
		values[0] = keys[k].values[row];
		if (!nulls[0] && !type->by_value)
			values[0] = PointerGetDatum(
				copy_array(arena, DatumGetPointer(values[0]),
						   datumGetSize(values[0], false, type->length)));
		values[1] = values[0];
		marks[k] = (MtKeyColumn){values, nulls};
	}
	return marks;
}
