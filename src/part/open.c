/*
 * open.c
 *		Open a part, and load the sections that describe it.
 */
#include "compat.h"

#include "utils/memutils.h"

#include "part/handle.h"
#include "part/stats.h"

static void
report_damage(MtOrigin *origin, const char *detail)
{
	mt_blob_damaged(&((MtPart *) origin)->source, detail);
}

MtSectionReader
mt_section_open(MtPart *part, MtSection section)
{
	MtSectionReader reader = {.part = part};

	reader.scratch = AllocSetContextCreate(CurrentMemoryContext, "mergetree section",
										   ALLOCSET_DEFAULT_SIZES);
	reader.caller = MemoryContextSwitchTo(reader.scratch);

	char *bytes = palloc_extended(section.size + MT_ARENA_SLACK, MCXT_ALLOC_HUGE);

	if (section.size > 0)
		mt_blob_read(&part->source, section.offset, section.size, bytes);
	reader.in =
		(MtBytesIn){bytes, bytes + section.size, &part->origin, mt_arena_create()};
	MemoryContextSwitchTo(part->loaded->context);
	return reader;
}

void
mt_section_close(MtSectionReader *reader)
{
	MemoryContextSwitchTo(reader->caller);
	MemoryContextDelete(reader->scratch);
	mt_part_cache_grew(reader->part->loaded);
}

static MtSection
find_footer(const MtPart *part)
{
	uint64 size = part->source.blob.size;
	MtTrailer trailer;

	if (size <= sizeof(trailer))
		mt_blob_damaged(&part->source, "The part is too short to have a footer.");
	size -= sizeof(trailer);
	mt_blob_read(&part->source, size, sizeof(trailer), &trailer);
	if (trailer.magic != MT_PART_MAGIC)
		mt_blob_damaged(&part->source, "The part does not end in a footer.");
	if (trailer.version > MT_PART_VERSION)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("part " UINT64_FORMAT " of table \"%s\" has format version %u",
					part->source.part_id, RelationGetRelationName(part->source.rel),
					trailer.version),
			 errdetail("This build of mergetree reads versions up to %d.",
					   MT_PART_VERSION),
			 errhint(
				 "Install the version of mergetree that wrote the table, or a later one.")));
	if (trailer.version == 0 || trailer.footer_size > size)
		mt_blob_damaged(&part->source, "The footer's size or version is not valid.");
	return (MtSection){size - trailer.footer_size, trailer.footer_size};
}

static void
load_footer(MtPart *part)
{
	MtSection section = find_footer(part);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree part", ALLOCSET_SMALL_SIZES);
	MtLoadedPart *loaded = MemoryContextAllocZero(context, sizeof(MtLoadedPart));

	loaded->context = context;
	part->loaded = loaded;

	MtSectionReader reader = mt_section_open(part, section);
	const MtFooter *footer = &loaded->footer;

	mt_footer_read(&reader.in, section.offset, &loaded->footer);
	loaded->columns = palloc0(sizeof(MtLoadedColumn) * (footer->ncolumns + 1));
	loaded->key_marks = palloc0(sizeof(MtKeyMarks) * footer->nkeys);
	for (int c = 0; c < footer->ncolumns; c++)
		loaded->uncompressed_bytes += footer->columns[c].size.uncompressed_bytes;
	mt_section_close(&reader);
}

static void
describe(MtPart *part)
{
	MtLoadedPart *loaded = part->loaded;
	const MtFooter *footer = &loaded->footer;
	const MtSchema *schema = part->schema;
	MtPartInfo *info = &part->info;

	info->ngranules = footer->ngranules;
	info->granule_starts = footer->granule_starts;
	info->nrows = footer->granule_starts[footer->ngranules];
	info->min_row_id = footer->min_row_id;
	info->max_row_id = footer->max_row_id;
	info->uncompressed_bytes = loaded->uncompressed_bytes;
	info->sorted = schema->nkeys > 0 && footer->nkeys == schema->nkeys &&
				   footer->key_signature == schema->key_signature;
	info->unique_keys = info->sorted && (footer->flags & MT_FOOTER_UNIQUE_KEYS);
	info->has_partition = schema->partition != NULL &&
						  footer->partition_signature == schema->partition_signature;
	if (!info->has_partition)
		return;
	if (loaded->partition.values == NULL)
	{
		MtSectionReader reader = mt_section_open(part, footer->partition);

		loaded->partition =
			mt_datum_array_read(&reader.in, &schema->partition->value.type, 1);
		mt_section_close(&reader);
	}
	info->partition = loaded->partition.values[0];
	info->partition_is_null = loaded->partition.nulls[0];
}

static MtPart *
open_source(const MtSchema *schema, MtBlobSource source, bool use_cache)
{
	MtPart *part = palloc0(sizeof(MtPart));

	part->origin = (MtOrigin){report_damage, mt_part_fetch_pages};
	part->source = source;
	part->schema = schema;
	part->context = CurrentMemoryContext;
	part->loaded = use_cache ? mt_part_cache_find(source.blob.id) : NULL;
	if (part->loaded == NULL)
	{
		load_footer(part);
		if (use_cache)
			mt_part_cache_add(part->loaded, source.blob.id);
	}
	describe(part);
	return part;
}

MtPart *
mt_part_open(Relation rel, const MtSchema *schema, uint64 part_id, const MtBlob *blob)
{
	return open_source(
		schema, (MtBlobSource){.rel = rel, .blob = *blob, .part_id = part_id}, true);
}

MtPart *
mt_part_open_image(Relation rel, const MtSchema *schema, const MtImage *image)
{
	return open_source(
		schema, (MtBlobSource){.rel = rel, .blob.size = image->size, .image = image},
		false);
}

MtPart *
mt_part_reopen(const MtPart *part)
{
	return open_source(part->schema, part->source, false);
}

static void
release_window(MtReadWindow *window)
{
	if (window->bytes != NULL)
		pfree(window->bytes);
	*window = (MtReadWindow){0};
}

void
mt_part_release_buffers(MtPart *part)
{
	for (int c = 0; part->columns != NULL && c <= part->schema->ncolumns; c++)
		if (part->columns[c] != NULL)
		{
			release_window(&part->columns[c]->window);
			release_window(&part->columns[c]->bloom_window);
			part->columns[c]->hot_vector = NULL;
		}
	if (part->hot_arena != NULL)
		mt_arena_destroy(part->hot_arena);
	if (part->id_chunk != NULL)
		pfree(part->id_chunk);
	part->hot_arena = NULL;
	part->id_chunk = NULL;
}

void
mt_part_close(MtPart *part)
{
	mt_part_release_buffers(part);
	for (int c = 0; part->columns != NULL && c <= part->schema->ncolumns; c++)
		if (part->columns[c] != NULL)
			pfree(part->columns[c]);
	if (part->columns != NULL)
		pfree(part->columns);
	if (!part->loaded->cached)
		MemoryContextDelete(part->loaded->context);
	pfree(part);
}

const MtPartInfo *
mt_part_info(const MtPart *part)
{
	return &part->info;
}

int
mt_part_granule_of(const MtPart *part, int64 position)
{
	const int64 *starts = part->info.granule_starts;
	int low = 0;

	Assert(position >= 0 && position < part->info.nrows);
	for (int count = part->info.ngranules; count > 1; count -= count / 2)
		low += starts[low + count / 2] <= position ? count / 2 : 0;
	return low;
}

MtOpenColumn *
mt_part_open_column(MtPart *part, int column)
{
	if (unlikely(part->columns == NULL))
		part->columns = MemoryContextAllocZero(
			part->context, sizeof(MtOpenColumn *) * (part->schema->ncolumns + 1));
	if (unlikely(part->columns[column] == NULL))
		part->columns[column] =
			MemoryContextAllocZero(part->context, sizeof(MtOpenColumn));
	return part->columns[column];
}

int
mt_part_stored_column(const MtPart *part, int column)
{
	int nstored = part->loaded->footer.ncolumns;

	if (column == part->schema->ncolumns)
		return nstored;
	return column < nstored && part->schema->columns[column].stored ? column : -1;
}

/* Whether the column's bounds and bloom filters still hold. */
static bool
order_is_current(const MtPart *part, int column)
{
	int stored = mt_part_stored_column(part, column);

	return stored >= 0 && part->loaded->footer.columns[stored].order_signature ==
							  mt_order_signature(mt_part_column(part->schema, column));
}

static MtMarks
read_marks(MtPart *part, MtSection section)
{
	MtSectionReader reader = mt_section_open(part, section);
	int n = part->info.ngranules;
	int64 *sizes = mt_int_array_read(&reader.in, n);
	int64 *offsets = mt_int_array_read(&reader.in, n);
	uint64 end = 0;

	/* What is stored is each block's distance from the end of the one before. */
	for (int g = 0; g < n; g++)
	{
		uint64 room = section.offset - end;

		if ((uint64) offsets[g] >= room || (uint64) sizes[g] - 1 >= room - offsets[g])
			mt_input_damaged(&reader.in, "A block lies outside the part.");
		offsets[g] += (int64) end;
		end = offsets[g] + sizes[g];
	}
	mt_section_close(&reader);
	return (MtMarks){offsets, sizes};
}

const MtMarks *
mt_part_marks(MtPart *part, int column, bool of_bloom)
{
	int stored = mt_part_stored_column(part, column);
	MtLoadedColumn *loaded = &part->loaded->columns[stored];
	MtMarks *marks = of_bloom ? &loaded->bloom_marks : &loaded->marks;

	if (unlikely(marks->offsets == NULL))
	{
		const MtStoredColumn *sections = &part->loaded->footer.columns[stored];

		*marks = read_marks(part, of_bloom ? sections->bloom_marks : sections->marks);
	}
	return marks;
}

static const MtColumnStats *
load_stats(MtPart *part, int column)
{
	const MtColumn *described = mt_part_column(part->schema, column);
	int stored = mt_part_stored_column(part, column);

	if (stored < 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(part->context);
		const MtColumnStats *stats = mt_stats_of_absent(described, &part->info);

		MemoryContextSwitchTo(caller);
		return stats;
	}

	bool current = order_is_current(part, column);
	const MtColumnStats **stats = &part->loaded->columns[stored].stats[current];

	if (*stats == NULL)
	{
		MtSectionReader reader =
			mt_section_open(part, part->loaded->footer.columns[stored].stats);

		*stats = mt_stats_read(&reader.in, &described->type, &part->info, current);
		mt_section_close(&reader);
	}
	return *stats;
}

const MtColumnStats *
mt_part_stats(MtPart *part, int column)
{
	MtOpenColumn *open = mt_part_open_column(part, column);

	if (open->stats == NULL && !mt_part_is_overlaid(part, column))
		open->stats = load_stats(part, column);
	return open->stats;
}

const MtKeyMarks *
mt_part_key_marks(MtPart *part, int key)
{
	MtKeyMarks *marks = &part->loaded->key_marks[key];

	Assert(part->info.sorted);
	if (marks->values == NULL)
	{
		MtSectionReader reader =
			mt_section_open(part, part->loaded->footer.key_marks[key]);
		MtDatumArray array =
			mt_datum_array_read(&reader.in, &part->schema->keys[key].value.type,
								(int64) 2 * part->info.ngranules);

		*marks = (MtKeyMarks){array.values, array.nulls};
		mt_section_close(&reader);
	}
	return marks;
}

bool
mt_part_has_bloom_filter(MtPart *part, int column)
{
	int stored = mt_part_stored_column(part, column);

	return stored >= 0 && !mt_part_is_overlaid(part, column) &&
		   part->loaded->footer.columns[stored].bloom_marks.size > 0 &&
		   order_is_current(part, column);
}

MtColumnSize
mt_part_column_size(MtPart *part, int column)
{
	int stored = mt_part_stored_column(part, column);

	return stored < 0 ? (MtColumnSize){0} : part->loaded->footer.columns[stored].size;
}
