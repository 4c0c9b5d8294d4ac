/*
 * neighbours.c
 *		Keep the neighbours of values that were looked up.
 */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "table/neighbours.h"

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

struct MtNeighbours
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

MtNeighbours *
mt_neighbours_create(MemoryContext context)
{
	MtNeighbours *kept = MemoryContextAllocZero(context, sizeof(MtNeighbours));

	kept->context = context;
	kept->pause = VALUES_BEFORE_SLICES;
	return kept;
}

static void *
allocate(MtNeighbours *kept, Size size)
{
	kept->bytes += TYPEALIGN(32, size);
	return mt_arena_alloc(kept->arena, size);
}

static void *
keep(MtNeighbours *kept, const void *bytes, Size size)
{
	return bytes != NULL ? memcpy(allocate(kept, size), bytes, size) : NULL;
}

static void
make_room(MtNeighbours *kept)
{
	if (kept->table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(kept->context);

		kept->arena = mt_arena_create();
		kept->table = slice_table_create(kept->context, 256, NULL);
		MemoryContextSwitchTo(caller);
	}
	if (kept->bytes < Max(KEPT_BYTES, (Size) work_mem * 1024))
		return;
	if (kept->hits < kept->misses / 2)
		kept->pause = PAUSE_PER_SLICE * kept->misses;
	kept->hits = kept->misses = 0;
	kept->bytes = 0;
	slice_table_reset(kept->table);
	mt_arena_reset(kept->arena);
}

static void
move_to(MtNeighbours *kept, MtPart *part, int64 position, int ncolumns)
{
	kept->part = NULL;
	make_room(kept);
	kept->granule = mt_part_granule_of(part, position);

	int64 start = mt_part_info(part)->granule_starts[kept->granule];
	SliceKey key = {part, position - (position - start) % SLICE_ROWS};
	Slice *slice = slice_table_lookup(kept->table, key);

	if (slice == NULL)
	{
		Size size = sizeof(MtVector *) * ncolumns;
		const MtVector **columns = memset(allocate(kept, size), 0, size);
		bool found;

		slice = slice_table_insert(kept->table, key, &found);
		slice->columns = columns;
	}
	kept->slice = slice;
	kept->position = position;
	kept->part = part;
}

/* NULL if the column's values are better read singly. */
static const MtVector *
read_slice(MtNeighbours *kept, int column, const MtType *type)
{
	const MtPartInfo *info = mt_part_info(kept->part);
	const int64 *starts = info->granule_starts + kept->granule;
	int64 first = kept->slice->key.first;
	int n = (int) Min(starts[1] - first, SLICE_ROWS);
	MtColumnSize size = mt_part_column_size(kept->part, column);

	/* A column that the part lacks has one value, of any length. */
	if (size.compressed_bytes == 0 ||
		size.uncompressed_bytes > (uint64) info->nrows * WIDEST_VALUE)
		return NULL;

	const MtVector *read = mt_part_few_values(kept->part, kept->granule, column,
											  mt_all_rows() + (first - starts[0]), n);
	MtVector *vector = keep(kept, read, sizeof(MtVector));
	Datum *words = keep(kept, read->datums, sizeof(Datum) * n);

	vector->datums = words;
	vector->nulls = keep(kept, read->nulls, n);
	vector->display_scales = keep(kept, read->display_scales, n);
	vector->bytes_begin = vector->bytes_end = NULL;
	for (int i = 0; vector->rep == MT_REP_POINTER && i < n; i++)
		if (!mt_vector_entry_is_null(vector, i))
			words[i] =
				PointerGetDatum(keep(kept, DatumGetPointer(words[i]),
									 datumGetSize(words[i], false, type->length)));
	kept->misses++;
	return vector;
}

Datum
mt_neighbours_value(MtNeighbours *kept, MtPart *part, const MtSchema *schema,
					int64 position, int column, bool *isnull)
{
	/* A mutation's expression must not be computed for dead neighbours. */
	if (kept->pause-- > 0 || mt_part_has_overlay(part))
		return mt_part_value(part, position, column, isnull);
	if (kept->part != part || kept->position != position)
		move_to(kept, part, position, schema->ncolumns);

	const MtType *type = &schema->columns[column].type;
	const MtVector **vector = &kept->slice->columns[column];

	if (*vector != NULL)
		kept->hits++;
	else if ((*vector = read_slice(kept, column, type)) == NULL)
		return mt_part_value(part, position, column, isnull);

	Datum value = mt_vector_datum(*vector, type,
								  (int) (position - kept->slice->key.first), isnull);

	if (*isnull || (*vector)->rep != MT_REP_POINTER)
		return value;
	return datumCopy(value, false, type->length);
}
