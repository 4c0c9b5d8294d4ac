/*
 * resort.c
 *		Sort a part's rows into parts in a temporary file.
 */
#include "compat.h"

#include "access/xact.h"
#include "commands/tablespace.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/resowner.h"

#include "part/writer.h"
#include "table/read/live.h"
#include "table/read/resort.h"

/* What a scan's temporary parts share. */
struct MtResorter
{
	MtSchema schema; /* the table's, without what only lasting parts need */
	File file;		 /* -1 once closed */
	uint64 size;
	dlist_node link;
	MemoryContextCallback on_free;
};

typedef struct TemporaryPart
{
	MtImage image;
	File file;
	uint64 start;
	MtSnapshotPart part;
} TemporaryPart;

static dlist_head open_resorters = DLIST_STATIC_INIT(open_resorters);

static void
close_file(void *arg)
{
	MtResorter *resorter = arg;

	if (resorter->file < 0)
		return;
	dlist_delete(&resorter->link);
	FileClose(resorter->file);
	resorter->file = -1;
}

/* These events come before the transaction's resources are released. */
static void
close_all_files(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		return;
	while (!dlist_is_empty(&open_resorters))
		close_file(dlist_head_element(MtResorter, link, &open_resorters));
}

/* A reader may outlive the resource owner under which it opened, and never be ended. */
static File
open_for_transaction(void)
{
	static bool registered;
	ResourceOwner owner = CurrentResourceOwner;

	if (!registered)
		RegisterXactCallback(close_all_files, NULL);
	registered = true;
	PrepareTempTablespaces();
	CurrentResourceOwner = TopTransactionResourceOwner;

	File file = OpenTemporaryFile(false);

	CurrentResourceOwner = owner;
	return file;
}

static MtResorter *
create_resorter(const MtScan *scan)
{
	MtResorter *resorter = palloc0(sizeof(MtResorter));

	resorter->schema = *scan->schema;
	resorter->schema.partition = NULL;
	resorter->schema.options.compression = MT_OPTION_NONE;
	resorter->file = open_for_transaction();
	dlist_push_head(&open_resorters, &resorter->link);
	resorter->on_free = (MemoryContextCallback){close_file, resorter};
	MemoryContextRegisterResetCallback(scan->context, &resorter->on_free);
	return resorter;
}

static void
append_to_file(void *arg, const void *bytes, Size size)
{
	MtResorter *resorter = arg;

	if ((Size) FileWrite(resorter->file, unconstify(void *, bytes), (int) size,
						 (off_t) resorter->size, WAIT_EVENT_BUFFILE_WRITE) != size)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not write to file \"%s\": %m",
												   FilePathName(resorter->file))));
	resorter->size += size;
}

static void
read_from_file(const MtImage *image, uint64 offset, Size size, void *dest)
{
	const TemporaryPart *part = (const TemporaryPart *) image;

	if ((Size) FileRead(part->file, dest, (int) size, (off_t) (part->start + offset),
						WAIT_EVENT_BUFFILE_READ) != size)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not read file \"%s\": %m", FilePathName(part->file))));
}

static MtSnapshotPart *
write_sorted(MtScan *scan, MtSorter *sorter, const MtEntry *entry)
{
	MtResorter *resorter = scan->resorter;
	TemporaryPart *result = palloc(sizeof(TemporaryPart));
	MtPartWriter *writer = mt_part_writer_create(&resorter->schema, (Datum) 0, true,
												 append_to_file, resorter);
	int64 nrows = mt_sorter_rows(sorter);
	const MtSortedRange *ranges;

	result->file = resorter->file;
	result->start = resorter->size;
	(void) mt_sorter_sort(sorter, &ranges);
	for (int64 first = 0; first < nrows; first += MT_BATCH_ROWS)
	{
		mt_part_writer_append(writer,
							  mt_sorter_batch(sorter, scan->scratch, first,
											  (int) Min(nrows - first, MT_BATCH_ROWS)));
		mt_arena_reset(scan->scratch);
	}
	result->image = (MtImage){mt_part_writer_finish(writer).bytes, read_from_file};
	result->part =
		(MtSnapshotPart){.entry = entry,
						 .part = mt_part_open_image(scan->snapshot->rel,
													&resorter->schema, &result->image)};
	mt_sorter_reset(sorter);
	return &result->part;
}

List *
mt_resort_part(MtScan *scan, const MtSnapshotPart *part)
{
	MtSorter *sorter = mt_sorter_create(scan->schema, false);
	int ngranules = mt_part_info(part->part)->ngranules;
	List *sorted = NIL;

	if (scan->resorter == NULL)
		scan->resorter = create_resorter(scan);
	for (int granule = 0; granule < ngranules; granule++)
	{
		MtBatch *batch = mt_part_batch(part->part, granule, scan->scratch);
		MtBatch *live = mt_live_rows(part, granule, batch, NULL, batch->nrows);

		CHECK_FOR_INTERRUPTS();
		if (live != NULL)
			mt_sorter_add_batch(sorter, live);
		mt_arena_reset(scan->scratch);
		if (mt_sorter_rows(sorter) > 0 &&
			(mt_sorter_bytes(sorter) >= scan->memory || granule + 1 == ngranules))
			sorted = lappend(sorted, write_sorted(scan, sorter, part->entry));
	}
	mt_part_release_buffers(part->part);
	mt_sorter_destroy(sorter);
	return sorted;
}
