/*
 * slices.c
 *		Keep the neighbours of values that were looked up.
 */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "table/slices.h"

#define SLICE_ROWS 64

/* A transaction reads this many values singly first. */
#define VALUES_BEFORE_SLICES 256

/* Longer values cost more to decode than to find. */
#define WIDEST_VALUE 64

/* Or work_mem, if that is more. */
#define KEPT_BYTES ((Size) 16 * 1024 * 1024)

/* If slices were mostly not used again, so many values for each are read singly. */
#define PAUSE_PER_SLICE 16

typedef struct SliceKey
{
	MtPart *part;
	int64 first; /* position */
} SliceKey;

typedef struct Slice
{
	SliceKey key;
	const MtVector **columns; /* flat; NULL until read */
	char status;
} Slice;

#define SH_PREFIX slice_table
#define SH_ELEMENT_TYPE Slice
#define SH_KEY_TYPE SliceKey
#define SH_KEY key
#define SH_HASH_KEY(table, key)                                                        \
	murmurhash32((uint32) (key).first ^ (uint32) (uintptr_t) (key).part)
#define SH_EQUAL(table, a, b) ((a).part == (b).part && (a).first == (b).first)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct MtSlices
{
	MemoryContext context;
	int64 pause;			 /* values still to be read singly */
	slice_table_hash *table; /* NULL until needed */
	MtArena *arena;
	Size bytes;
	int64 hits;
	int64 misses;

	/* The row last asked for, as its other columns tend to follow. */
	MtPart *part;
	int64 position;
	int granule;
	const Slice *slice;
};

MtSlices *
mt_slices_create(MemoryContext context)
{
	MtSlices *slices = MemoryContextAllocZero(context, sizeof(MtSlices));

	slices->context = context;
	slices->pause = VALUES_BEFORE_SLICES;
	return slices;
}

static void *
allocate(MtSlices *slices, Size size)
{
	slices->bytes += TYPEALIGN(32, size);
	return mt_arena_alloc(slices->arena, size);
}

static void *
keep(MtSlices *slices, const void *bytes, Size size)
{
	return bytes != NULL ? memcpy(allocate(slices, size), bytes, size) : NULL;
}

static void
make_room(MtSlices *slices)
{
	if (slices->table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(slices->context);

		slices->arena = mt_arena_create();
		slices->table = slice_table_create(slices->context, 256, NULL);
		MemoryContextSwitchTo(caller);
	}
	if (slices->bytes < Max(KEPT_BYTES, (Size) work_mem * 1024))
		return;
	if (slices->hits < slices->misses / 2)
		slices->pause = PAUSE_PER_SLICE * slices->misses;
	slices->hits = slices->misses = 0;
	slices->bytes = 0;
	slice_table_reset(slices->table);
	mt_arena_reset(slices->arena);
}

static void
move_to(MtSlices *slices, MtPart *part, int64 position, int ncolumns)
{
	slices->part = NULL;
	make_room(slices);
	slices->granule = mt_part_granule_of(part, position);

	int64 start = mt_part_info(part)->granule_starts[slices->granule];
	SliceKey key = {part, position - (position - start) % SLICE_ROWS};
	Slice *slice = slice_table_lookup(slices->table, key);

	if (slice == NULL)
	{
		Size size = sizeof(MtVector *) * ncolumns;
		const MtVector **columns = memset(allocate(slices, size), 0, size);
		bool found;

		slice = slice_table_insert(slices->table, key, &found);
		slice->columns = columns;
	}
	slices->slice = slice;
	slices->position = position;
	slices->part = part;
}

/* NULL if the column's values are better read singly. */
static const MtVector *
read_slice(MtSlices *slices, int column, const MtType *type)
{
	const MtPartInfo *info = mt_part_info(slices->part);
	const int64 *starts = info->granule_starts + slices->granule;
	int64 first = slices->slice->key.first;
	int n = (int) Min(starts[1] - first, SLICE_ROWS);
	MtColumnSize size = mt_part_column_size(slices->part, column);

	/* A column that the part lacks has one value, of any length. */
	if (size.compressed_bytes == 0 ||
		size.uncompressed_bytes > (uint64) info->nrows * WIDEST_VALUE)
		return NULL;

	const MtVector *read = mt_part_few_values(slices->part, slices->granule, column,
											  mt_all_rows() + (first - starts[0]), n);
	MtVector *vector = keep(slices, read, sizeof(MtVector));
	Datum *words = keep(slices, read->datums, sizeof(Datum) * n);

	vector->datums = words;
	vector->nulls = keep(slices, read->nulls, n);
	vector->display_scales = keep(slices, read->display_scales, n);
	vector->bytes_begin = vector->bytes_end = NULL;
	for (int i = 0; vector->rep == MT_REP_POINTER && i < n; i++)
		if (!mt_vector_entry_is_null(vector, i))
			words[i] =
				PointerGetDatum(keep(slices, DatumGetPointer(words[i]),
									 datumGetSize(words[i], false, type->length)));
	slices->misses++;
	return vector;
}

Datum
mt_slices_value(MtSlices *slices, MtPart *part, const MtSchema *schema, int64 position,
				int column, bool *isnull)
{
	/* A mutation's expression must not be computed for dead neighbours. */
	if (slices->pause-- > 0 || mt_part_has_overlay(part))
		return mt_part_value(part, position, column, isnull);
	if (slices->part != part || slices->position != position)
		move_to(slices, part, position, schema->ncolumns);

	const MtType *type = &schema->columns[column].type;
	const MtVector **vector = &slices->slice->columns[column];

	if (*vector != NULL)
		slices->hits++;
	else if ((*vector = read_slice(slices, column, type)) == NULL)
		return mt_part_value(part, position, column, isnull);

	Datum value = mt_vector_datum(*vector, type,
								  (int) (position - slices->slice->key.first), isnull);

	if (*isnull || (*vector)->rep != MT_REP_POINTER)
		return value;
	return datumCopy(value, false, type->length);
}
