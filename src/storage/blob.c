/*
 * blob.c
 *		Write and free blobs.
 *
 * A writer fills pages in memory.  When they no longer fit, the blob becomes a file;
 * or, if it may not, they wait in a temporary file until the extent's size is known.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "storage/extent.h"
#include "storage/file.h"
#include "storage/fork.h"
#include "storage/page.h"
#include "utils/memutils.h"

/* Also the size from which a part gets a file, whose space is given back at once. */
#define HELD_PAGES 128

struct MtBlobWriter
{
	Relation rel;
	MtBlobPlace place;
	MtBlob blob; /* size counts what was written so far */
	MemoryContext context;
	int level; /* of the subtransaction that began it */

	char *held; /* pages */
	Size capacity;
	BlockNumber npassed; /* pages no longer held */
	BufFile *spill;
};

MtBlobWriter *
mt_blob_begin(Relation rel, MtBlobPlace place)
{
	MtBlobWriter *writer = palloc0(sizeof(MtBlobWriter));

	writer->rel = rel;
	writer->place = place;
	writer->context = CurrentMemoryContext;
	writer->capacity = BLCKSZ;
	writer->held = palloc_aligned(BLCKSZ, PG_IO_ALIGN_SIZE, 0);
	writer->blob.id = mt_random_id();
	writer->level = GetCurrentTransactionNestLevel();
	return writer;
}

uint64
mt_blob_written(const MtBlobWriter *writer)
{
	return writer->blob.size;
}

static RelFileLocator
file_of(const MtBlobWriter *writer)
{
	return mt_file_locator(writer->rel->rd_locator, writer->blob.file);
}

static int
seal_held(MtBlobWriter *writer)
{
	int npages = (int) (mt_pages_for(writer->blob.size) - writer->npassed);

	for (int i = 0; i < npages; i++)
	{
		uint32 index = writer->npassed + i;
		uint64 rest = writer->blob.size - (uint64) index * MT_BLOB_PAGE_BYTES;

		mt_page_seal(writer->held + (Size) i * BLCKSZ, writer->blob.id, index,
					 Min(rest, MT_BLOB_PAGE_BYTES));
	}
	return npages;
}

static void
choose_overflow(MtBlobWriter *writer)
{
	if (writer->place == MT_BLOB_ANYWHERE && RelationIsPermanent(writer->rel) &&
		mt_file_lock_guard())
	{
		writer->blob.file =
			mt_file_create(writer->rel, writer->blob.id,
						   Min(writer->level, GetCurrentTransactionNestLevel()));
		writer->blob.block = 1;
	}
	else
		writer->spill = BufFileCreateTemp(false);
}

static void
pass_held_on(MtBlobWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	int npages = seal_held(writer);

	CHECK_FOR_INTERRUPTS();
	if (writer->npassed == 0)
		choose_overflow(writer);
	if (!writer->spill)
		mt_file_append(file_of(writer), writer->blob.block + writer->npassed,
					   writer->held, npages);
	else if (writer->blob.size <= MT_BLOB_MAX_EXTENT)
		BufFileWrite(writer->spill, writer->held, (Size) npages * BLCKSZ);
	else
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("part of table \"%s\" is too large",
					RelationGetRelationName(writer->rel)),
			 errdetail("A part is limited to 8 GB in a temporary or unlogged table, "
					   "and while an upgrade is prepared.")));
	writer->npassed += npages;
	MemoryContextSwitchTo(caller);
}

static void
hold_at_least(MtBlobWriter *writer, Size size)
{
	if (size <= writer->capacity)
		return;
	while (writer->capacity < size)
		writer->capacity *= 2;
	writer->held = repalloc_huge(writer->held, writer->capacity);
}

void
mt_blob_write(MtBlobWriter *writer, const void *bytes, Size size)
{
	const char *next = bytes;

	while (size > 0)
	{
		Size page = writer->blob.size / MT_BLOB_PAGE_BYTES - writer->npassed;
		Size offset = writer->blob.size % MT_BLOB_PAGE_BYTES;
		Size count = Min(size, MT_BLOB_PAGE_BYTES - offset);

		if (page == HELD_PAGES)
		{
			pass_held_on(writer);
			page = 0;
		}
		hold_at_least(writer, (page + 1) * BLCKSZ);
		memcpy(mt_page_payload(writer->held + page * BLCKSZ) + offset, next, count);
		writer->blob.size += count;
		next += count;
		size -= count;
	}
}

static void
write_extent(MtBlobWriter *writer)
{
	int nheld = seal_held(writer);
	BufferAccessStrategy strategy =
		writer->spill ? GetAccessStrategy(BAS_BULKWRITE) : NULL;
	BlockNumber block =
		mt_extent_create(writer->rel, writer->blob.id, writer->npassed + nheld);

	writer->blob.block = block;
	if (writer->spill && BufFileSeek(writer->spill, 0, 0, SEEK_SET) != 0)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not rewind temporary file")));
	for (BlockNumber i = 0; i < writer->npassed; i++)
	{
		PGAlignedBlock page;

		CHECK_FOR_INTERRUPTS();
		if (BufFileRead(writer->spill, page.data, BLCKSZ) != BLCKSZ)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read temporary file")));
		mt_extent_write(writer->rel, block++, page.data, strategy);
	}
	for (int i = 0; i < nheld; i++)
		mt_extent_write(writer->rel, block++, writer->held + (Size) i * BLCKSZ,
						strategy);
	if (strategy)
		FreeAccessStrategy(strategy);
}

static void
free_writer(MtBlobWriter *writer)
{
	if (writer->spill)
		BufFileClose(writer->spill);
	pfree(writer->held);
	pfree(writer);
}

MtBlob
mt_blob_finish(MtBlobWriter *writer)
{
	MtBlob blob;

	if (OidIsValid(writer->blob.file))
	{
		pass_held_on(writer);
		mt_file_claim(file_of(writer));
	}
	else
		write_extent(writer);
	blob = writer->blob;
	free_writer(writer);
	return blob;
}

void
mt_blob_discard(MtBlobWriter *writer)
{
	if (OidIsValid(writer->blob.file))
	{
		RelFileLocator file = file_of(writer);

		mt_file_unlink(&file, 1);
	}
	free_writer(writer);
}

MtBlob
mt_blob_store(Relation rel, const void *bytes, Size size)
{
	MtBlobWriter *writer = mt_blob_begin(rel, MT_BLOB_EXTENT);

	mt_blob_write(writer, bytes, size);
	return mt_blob_finish(writer);
}

void
mt_blob_free(Relation rel, const MtBlob *blobs, int nblobs)
{
	RelFileLocator *files = palloc(nblobs * sizeof(RelFileLocator));
	int nfiles = 0;

	for (int i = 0; i < nblobs; i++)
	{
		CHECK_FOR_INTERRUPTS();
		files[nfiles] = mt_file_locator(rel->rd_locator, blobs[i].file);
		if (OidIsValid(blobs[i].file))
			nfiles += mt_file_holds(files[nfiles], blobs[i].id);
		else if (blobs[i].id != 0)
			mt_extent_free(rel, blobs[i].id);
	}

	/* Without the guard, finish_upgrade() unlinks what no manifest names. */
	if (nfiles > 0 && mt_file_lock_guard())
		mt_file_unlink(files, nfiles);
	pfree(files);
}

uint64
mt_blob_bytes_on_disk(const MtBlob *blob)
{
	if (blob->id == 0)
		return 0;
	return ((uint64) mt_pages_for(blob->size) + OidIsValid(blob->file)) * BLCKSZ;
}

char *
mt_blob_path(Relation rel, const MtBlob *blob)
{
	RelFileLocator file = mt_file_locator(rel->rd_locator, blob->file);

	return OidIsValid(blob->file) ? mt_relation_path(file) : NULL;
}
