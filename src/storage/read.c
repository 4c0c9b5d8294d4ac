/*
 * read.c
 *		Read blobs.
 *
 * Extents, and small pieces of files, come through shared buffers.  Larger pieces of
 * files go from the operating system's cache straight to the caller, with the pages'
 * heads scattered aside.  Pages never change, so one that passes its check is right.
 * One that does not may be newer in shared buffers, as after redo, and is read there.
 */
#include "compat.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/file.h"
#include "storage/page.h"
#include "storage/smgr.h"
#include "utils/timestamp.h"

/* The pages of one system call stay in the CPU's cache until they are checked. */
#define PAGES_PER_CALL 32
#define MIN_DIRECT_BYTES 4096
#define OPEN_SEGMENTS 16

typedef struct OpenSegment
{
	uint64 blob_id; /* 0 if closed */
	RelFileNumber file;
	BlockNumber segment;
	int fd;
} OpenSegment;

/* A range of a blob, and where it goes. */
typedef struct Request
{
	const MtBlobSource *source;
	uint64 start;
	uint64 end;
	char *dest;
} Request;

char *(*mt_blob_part_name_hook)(Relation rel, uint64 part_id);

static OpenSegment open_segments[OPEN_SEGMENTS];
static int nopened;

static char *
describe(const MtBlobSource *source)
{
	const char *table = source->rel ? RelationGetRelationName(source->rel) : "?";
	const char *part = source->rel && mt_blob_part_name_hook
						   ? mt_blob_part_name_hook(source->rel, source->part_id)
						   : NULL;

	if (source->part_id == 0)
		return psprintf("table \"%s\"", table);
	if (part)
		return psprintf("part %s of table \"%s\"", part, table);
	return psprintf("part " UINT64_FORMAT " of table \"%s\"", source->part_id, table);
}

void
mt_blob_damaged(const MtBlobSource *source, const char *detail)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_CORRUPTED), errmsg("%s is damaged", describe(source)),
		 errdetail_internal("%s", detail),
		 errhint("mergetree.check_table() lists the damage.  Restore the table from a "
				 "backup, or set the part aside with mergetree.detach_part().")));
}

static void
close_segment(OpenSegment *open)
{
	if (open->blob_id == 0)
		return;
	close(open->fd);
	ReleaseExternalFD();
	open->blob_id = 0;
}

void
mt_file_close_all(void)
{
	for (int i = 0; i < Min(nopened, OPEN_SEGMENTS); i++)
		close_segment(&open_segments[i]);
	nopened = 0;
}

static int
open_segment(const MtBlobSource *source, BlockNumber segment)
{
	OpenSegment *open;
	char *path;
	int fd;

	for (open = open_segments; open < open_segments + Min(nopened, OPEN_SEGMENTS);
		 open++)
		if (open->blob_id == source->blob.id && open->file == source->blob.file &&
			open->segment == segment)
			return open->fd;

	open = &open_segments[nopened % OPEN_SEGMENTS];
	close_segment(open);
	path = mt_blob_path(source->rel, &source->blob);
	if (segment > 0)
		path = psprintf("%s.%u", path, segment);
	fd = BasicOpenFile(path, O_RDONLY | PG_BINARY);
	if (fd < 0 && errno == ENOENT)
		mt_blob_damaged(source, psprintf("File \"%s\" is missing.", path));
	if (fd < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open file \"%s\": %m", path)));
	ReserveExternalFD();
	*open = (OpenSegment){source->blob.id, source->blob.file, segment, fd};
	nopened++;
	pfree(path);
	return fd;
}

static uint64
page_start(uint32 index)
{
	return (uint64) index * MT_BLOB_PAGE_BYTES;
}

static void
copy_from_page(const Request *request, uint32 index, const char *payload)
{
	uint64 from = Max(request->start, page_start(index));
	uint64 to = Min(request->end, page_start(index + 1));

	memcpy(request->dest + (from - request->start),
		   payload + (from - page_start(index)), to - from);
}

/* What the buffer manager finds wrong with a page is reported as any other damage. */
static Buffer
pin_page(const MtBlobSource *source, BlockNumber block)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile Buffer buffer = InvalidBuffer;

	PG_TRY();
	{
		if (OidIsValid(source->blob.file))
			buffer = ReadBufferWithoutRelcache(
				mt_file_locator(source->rel->rd_locator, source->blob.file),
				MAIN_FORKNUM, block, RBM_NORMAL, NULL, true);
		else
			buffer = ReadBuffer(source->rel, block);
	}
	PG_CATCH();
	{
		const ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED &&
			error->sqlerrcode != ERRCODE_UNDEFINED_FILE)
			PG_RE_THROW();
		FlushErrorState();
		mt_blob_damaged(source, psprintf("Reading it failed: %s.", error->message));
	}
	PG_END_TRY();
	return buffer;
}

/*
 * A page is summed once each time that it comes into a buffer.  The proof stays in a
 * header field that blobs do not use.  It is kept off the disk, where the page may be
 * damaged, by leaving it only in clean buffers: no blob's page is dirtied twice.  A
 * copy of the page is of no worth in another buffer or after a restart.
 */
static bool
is_sound_in_buffer(Buffer buffer, uint64 blob_id, uint32 index)
{
	Page page = BufferGetPage(buffer);
	const MtPageHead *head = (const MtPageHead *) page;
	TransactionId *proof = &((PageHeader) page)->pd_prune_xid;
	uint32 expected = murmurhash32((uint32) PgStartTime + (uint32) buffer) | 1;

	if (*proof == expected)
		return head->blob_id == blob_id && head->index == index;
	if (!mt_page_is_sound(head, mt_page_payload(page), blob_id, index))
		return false;
	if (!BufferIsLocal(buffer) &&
		!(pg_atomic_read_u32(&GetBufferDescriptor(buffer - 1)->state) & BM_DIRTY))
		*proof = expected;
	return true;
}

static void
read_buffered(const Request *request, uint32 index)
{
	const MtBlobSource *source = request->source;
	BlockNumber block = source->blob.block + index;
	Buffer buffer = pin_page(source, block);
	Page page;
	bool sound;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);
	sound = is_sound_in_buffer(buffer, source->blob.id, index);
	if (sound)
		copy_from_page(request, index, mt_page_payload(page));
	UnlockReleaseBuffer(buffer);
	if (!sound)
		mt_blob_damaged(
			source,
			psprintf("Block %u of %s fails its checksum.", block,
					 OidIsValid(source->blob.file) ? "its file" : "the main fork"));
}

/* The pages lie in one segment. */
static void
read_direct(const Request *request, uint32 first, int npages)
{
	static PGAlignedBlock edges[2];
	const MtBlobSource *source = request->source;
	BlockNumber block = source->blob.block + first;
	int fd = open_segment(source, block / RELSEG_SIZE);
	MtPageHead heads[PAGES_PER_CALL];
	struct iovec pieces[PAGES_PER_CALL][2];
	ssize_t got;

	for (int i = 0; i < npages; i++)
	{
		uint64 start = page_start(first + i);
		char *payload;

		if (start < request->start)
			payload = edges[0].data;
		else if (start + MT_BLOB_PAGE_BYTES > request->end)
			payload = edges[1].data;
		else
			payload = request->dest + (start - request->start);
		pieces[i][0] = (struct iovec){&heads[i], sizeof(MtPageHead)};
		pieces[i][1] = (struct iovec){payload, MT_BLOB_PAGE_BYTES};
	}

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
	got = preadv(fd, (struct iovec *) pieces, 2 * npages,
				 (off_t) (block % RELSEG_SIZE) * BLCKSZ);
	pgstat_report_wait_end();
	if (got >= 0 && got < (ssize_t) npages * BLCKSZ &&
		lseek(fd, 0, SEEK_END) < (off_t) (block % RELSEG_SIZE + npages) * BLCKSZ)
		mt_blob_damaged(source, "Its file is too short.");
	pgBufferUsage.shared_blks_read += npages;

	for (int i = 0; i < npages; i++)
	{
		const char *payload = pieces[i][1].iov_base;

		if (got < (ssize_t) (i + 1) * BLCKSZ ||
			!mt_page_is_sound(&heads[i], payload, source->blob.id, first + i))
			read_buffered(request, first + i);
		else if (payload == edges[0].data || payload == edges[1].data)
			copy_from_page(request, first + i, payload);
	}
}

static void
read_range(const MtBlobSource *source, uint64 offset, Size size, void *dest,
		   bool direct)
{
	Request request = {source, offset, offset + size, dest};
	uint32 end;

	if (offset > source->blob.size || size > source->blob.size - offset)
		mt_blob_damaged(source, "It refers to bytes past its end.");
	if (size == 0)
		return;
	if (source->image)
	{
		source->image->read(source->image, offset, size, dest);
		return;
	}
	if (source->blob.block + source->blob.size / MT_BLOB_PAGE_BYTES > MaxBlockNumber)
		mt_blob_damaged(source, "Its address is not valid.");

	end = mt_pages_for(request.end);
	for (uint32 index = offset / MT_BLOB_PAGE_BYTES; index < end;)
	{
		uint32 left_in_segment =
			RELSEG_SIZE - (source->blob.block + index) % RELSEG_SIZE;
		int npages = (int) Min(Min(end - index, left_in_segment), PAGES_PER_CALL);

		CHECK_FOR_INTERRUPTS();
		if (direct)
		{
			read_direct(&request, index, npages);
			index += npages;
		}
		else
			read_buffered(&request, index++);
	}
}

void
mt_blob_read(const MtBlobSource *source, uint64 offset, Size size, void *dest)
{
	read_range(source, offset, size, dest,
			   OidIsValid(source->blob.file) && size >= MIN_DIRECT_BYTES);
}

void
mt_blob_read_buffered(const MtBlobSource *source, uint64 offset, Size size, void *dest)
{
	read_range(source, offset, size, dest, false);
}
