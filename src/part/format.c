/*
 * format.c
 *		Write and parse the footer, and the arrays that sections are made of.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "column/codec/hash.h"
#include "column/codec/ints.h"
#include "part/format.h"

#define MAX_GRANULES (PG_INT32_MAX / 4)

static void *
new_array(Size element_size, int64 n)
{
	return palloc_extended(element_size * n, MCXT_ALLOC_HUGE);
}

static inline int
chunk_length(int64 first, int64 n)
{
	return (int) Min(n - first, MT_BATCH_ROWS);
}

void
mt_int_array_write(MtBytesOut *out, MtArena *arena, const int64 *values, int64 n)
{
	for (int64 first = 0; first < n; first += MT_BATCH_ROWS)
	{
		mt_ints_encode(out, arena, values + first, chunk_length(first, n));
		mt_arena_reset(arena);
	}
}

/* With room for one more. */
int64 *
mt_int_array_read(MtBytesIn *in, int64 n)
{
	int64 *values = new_array(sizeof(int64), n + 1);

	for (int64 first = 0; first < n; first += MT_BATCH_ROWS)
	{
		int count = chunk_length(first, n);

		memcpy(values + first, mt_ints_decode(in, count, NULL, count),
			   sizeof(int64) * count);
		mt_arena_reset(in->arena);
	}
	return values;
}

void
mt_datum_array_write(MtBytesOut *out, MtArena *arena, const MtType *type,
					 MtDatumArray array, int64 n)
{
	MtEncoder encoder = {.type = *type, .option = MT_COMPRESS_LZ4};
	MtBytesOut block = {0};

	for (int64 first = 0; first < n; first += MT_BATCH_ROWS)
	{
		int count = chunk_length(first, n);

		block.size = 0;
		mt_block_encode(&encoder, &block, arena,
						mt_vector_from_datums(arena, type, array.values + first,
											  array.nulls + first, count),
						count);
		mt_put_unsigned(out, block.size);
		mt_put_bytes(out, block.bytes, block.size);
		mt_arena_reset(arena);
	}
	mt_output_free(&block);
}

MtDatumArray
mt_datum_array_read(MtBytesIn *in, const MtType *type, int64 n)
{
	MtDatumArray array = {new_array(sizeof(Datum), n), new_array(sizeof(bool), n)};

	for (int64 first = 0; first < n; first += MT_BATCH_ROWS)
	{
		int count = chunk_length(first, n);
		Size size = mt_get_unsigned(in);
		MtBytesIn block = *in;

		block.end = mt_get_bytes(in, size) + size;

		const MtVector *vector = mt_block_decode(&block, type, count, NULL, count);

		for (int i = 0; i < count; i++)
		{
			bool *isnull = &array.nulls[first + i];
			Datum value = mt_vector_datum(vector, type, i, isnull);

			if (vector->rep == MT_REP_POINTER && !*isnull)
				value = datumCopy(value, false, type->length);
			array.values[first + i] = value;
		}
		mt_arena_reset(in->arena);
	}
	return array;
}

void
mt_datum_list_add(MtDatumList *list, const MtType *type, Datum value, bool isnull)
{
	value = isnull ? (Datum) 0 : datumCopy(value, type->by_value, type->length);
	mt_put_bytes(&list->values, &value, sizeof(value));
	mt_put_bytes(&list->nulls, &isnull, sizeof(isnull));
}

/*
 * The footer
 */

static void
put_section(MtBytesOut *out, MtSection section)
{
	mt_put_unsigned(out, section.size);
	if (section.size > 0)
		mt_put_unsigned(out, section.offset);
}

static MtSection
get_section(MtBytesIn *in, uint64 part_size)
{
	MtSection section = {.size = mt_get_bounded(in, 0, (int64) part_size)};

	if (section.size > 0)
		section.offset = mt_get_bounded(in, 0, (int64) (part_size - section.size));
	return section;
}

static uint32
get_uint32(MtBytesIn *in)
{
	return (uint32) mt_get_bounded(in, 0, PG_UINT32_MAX);
}

void
mt_footer_write(MtBytesOut *out, MtArena *arena, const MtFooter *footer)
{
	mt_put_unsigned(out, footer->flags);
	mt_put_unsigned(out, footer->settings);
	mt_put_unsigned(out, footer->key_signature);
	mt_put_unsigned(out, footer->partition_signature);
	mt_put_unsigned(out, footer->min_row_id);
	mt_put_unsigned(out, footer->max_row_id);
	mt_put_unsigned(out, footer->ngranules);
	mt_int_array_write(out, arena, footer->granule_starts, footer->ngranules + 1);
	mt_put_unsigned(out, footer->ncolumns);
	for (int c = 0; c <= footer->ncolumns; c++)
	{
		const MtStoredColumn *column = &footer->columns[c];

		mt_put_unsigned(out, column->order_signature);
		mt_put_unsigned(out, column->size.compressed_bytes);
		mt_put_unsigned(out, column->size.uncompressed_bytes);
		mt_put_unsigned(out, column->size.encodings);
		put_section(out, column->marks);
		put_section(out, column->stats);
		put_section(out, column->bloom_marks);
	}
	mt_put_unsigned(out, footer->nkeys);
	for (int k = 0; k < footer->nkeys; k++)
		put_section(out, footer->key_marks[k]);
	put_section(out, footer->partition);
	put_section(out, footer->id_map);
}

static void
read_granules(MtBytesIn *in, uint64 part_size, MtFooter *footer)
{
	int ngranules =
		(int) mt_get_bounded(in, 1, (int64) Min(part_size / 2, MAX_GRANULES));
	int64 *starts = mt_int_array_read(in, ngranules + 1);
	bool valid = starts[0] == 0;

	for (int g = 0; g < ngranules; g++)
		valid &= (uint64) starts[g + 1] - (uint64) starts[g] - 1 < MT_BATCH_ROWS;
	if (!valid)
		mt_input_damaged(in, "A granule has an impossible number of rows.");
	footer->ngranules = ngranules;
	footer->granule_starts = starts;
}

void
mt_footer_read(MtBytesIn *in, uint64 part_size, MtFooter *footer)
{
	footer->flags = (uint32) mt_get_bounded(in, 0, MT_FOOTER_ALL_FLAGS);
	footer->settings = get_uint32(in);
	footer->key_signature = get_uint32(in);
	footer->partition_signature = get_uint32(in);
	footer->min_row_id = mt_get_bounded(in, 0, PG_INT64_MAX);
	footer->max_row_id = mt_get_bounded(in, (int64) footer->min_row_id, PG_INT64_MAX);
	read_granules(in, part_size, footer);
	if ((footer->flags & MT_FOOTER_DENSE_IDS) &&
		footer->max_row_id - footer->min_row_id + 1 !=
			(uint64) footer->granule_starts[footer->ngranules])
		mt_input_damaged(in, "The range of row ids does not match the number of rows.");
	footer->ncolumns = (int) mt_get_bounded(in, 0, MaxHeapAttributeNumber);
	footer->columns = new_array(sizeof(MtStoredColumn), footer->ncolumns + 1);
	for (int c = 0; c <= footer->ncolumns; c++)
	{
		MtStoredColumn *column = &footer->columns[c];

		column->order_signature = get_uint32(in);
		column->size.compressed_bytes = mt_get_unsigned(in);
		column->size.uncompressed_bytes = mt_get_unsigned(in);
		column->size.encodings = get_uint32(in);
		column->marks = get_section(in, part_size);
		column->stats = get_section(in, part_size);
		column->bloom_marks = get_section(in, part_size);
	}
	footer->nkeys = (int) mt_get_bounded(in, 0, MT_MAX_SORT_KEYS);
	footer->key_marks = new_array(sizeof(MtSection), footer->nkeys);
	for (int k = 0; k < footer->nkeys; k++)
		footer->key_marks[k] = get_section(in, part_size);
	footer->partition = get_section(in, part_size);
	footer->id_map = get_section(in, part_size);
	if (in->next != in->end)
		mt_input_damaged(in, "The footer has bytes left over.");
}

/*
 * What a part records of the schema
 */

const MtColumn *
mt_part_column(const MtSchema *schema, int column)
{
	static const MtColumn row_ids = {.stored = true,
									 .type = {.oid = INT8OID,
											  .length = sizeof(int64),
											  .align = TYPALIGN_DOUBLE,
											  .by_value = true,
											  .rep = MT_REP_INT,
											  .int_order = true}};

	Assert(column >= 0 && column <= schema->ncolumns);
	return column < schema->ncolumns ? &schema->columns[column] : &row_ids;
}

uint32
mt_order_signature(const MtColumn *column)
{
	Oid type = column->type.oid == VARCHAROID ? TEXTOID : column->type.oid;
	uint32 collation =
		OidIsValid(column->collation) ? mt_collation_signature(column->collation) : 0;

	return collation == 0
			   ? type
			   : (uint32) mt_stable_hash_word((uint64) collation << 32 | type);
}

uint32
mt_settings_signature(const MtSchema *schema)
{
	const MtOptions *options = &schema->options;

	return (uint32) Min(options->index_granularity, MT_BATCH_ROWS) << 8 |
		   (uint32) options->compression_level << 2 | options->compression;
}
