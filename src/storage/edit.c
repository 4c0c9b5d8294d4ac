/*
 * edit.c
 *		Run, log and redo the steps of an edit.
 */
#include "compat.h"

#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "storage/edit.h"
#include "storage/fork.h"
#include "storage/wal.h"

#define MAX_PAGES XLR_MAX_BLOCK_ID
#define MAX_STEPS 64

/* The numbers are stored. */
typedef enum StepKind
{
	STEP_WRITE = 0,		/* position: byte offset */
	STEP_INSERT = 1,	/* position: offset number */
	STEP_REMOVE = 2,	/* data: offset numbers */
	STEP_SET_BITS = 3,	/* position: first bit; size: bits; no data */
	STEP_CLEAR_BITS = 4 /* likewise */
} StepKind;

typedef struct Step
{
	uint16 kind;
	uint16 position;
	uint16 size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Step;

typedef struct EditedPage
{
	Buffer buffer;
	const PGAlignedBlock *image;
	bool adopted;
} EditedPage;

static struct
{
	Relation rel;
	int npages;
	int nsteps;
	Size used;
	EditedPage pages[MAX_PAGES];
	Step *steps[MAX_STEPS];
	uint8 step_page[MAX_STEPS];
	uint16 space[BLCKSZ];
} edit;

static Size
step_length(StepKind kind, Size size)
{
	return offsetof(Step, data) + (kind >= STEP_SET_BITS ? 0 : SHORTALIGN(size));
}

static void
run_step(Page page, Step *step)
{
	uint8 *bits = (uint8 *) PageGetContents(page);
	uint32 end = (uint32) step->position + step->size;

	switch ((StepKind) step->kind)
	{
		case STEP_WRITE:
			memcpy(page + step->position, step->data, step->size);
			break;
		case STEP_INSERT:
			if (PageAddItem(page, step->data, step->size, step->position, false,
							false) == InvalidOffsetNumber)
				elog(PANIC, "could not add an item to a mergetree page");
			break;
		case STEP_REMOVE:
			PageIndexMultiDelete(page, (OffsetNumber *) step->data,
								 (int) (step->size / sizeof(OffsetNumber)));
			break;
		case STEP_SET_BITS:
			for (uint32 bit = step->position; bit < end; bit++)
				bits[bit / 8] |= 1 << (bit % 8);
			break;
		case STEP_CLEAR_BITS:
			for (uint32 bit = step->position; bit < end; bit++)
				bits[bit / 8] &= ~(1 << (bit % 8));
			break;
		default:
			elog(PANIC, "unknown mergetree edit step %d", step->kind);
	}
}

static int
page_index(Buffer buffer)
{
	for (int i = 0; i < edit.npages; i++)
		if (edit.pages[i].buffer == buffer)
			return i;
	if (edit.npages == MAX_PAGES)
		elog(ERROR, "too many pages in a mergetree edit");
	edit.pages[edit.npages] = (EditedPage){.buffer = buffer};
	return edit.npages++;
}

static Step *
add_step(Buffer buffer, StepKind kind, Size position, Size size)
{
	Step *step = (Step *) ((char *) edit.space + edit.used);
	Size length = step_length(kind, size);

	if (edit.nsteps == MAX_STEPS || edit.used + length > sizeof(edit.space))
		elog(ERROR, "too many steps in a mergetree edit");
	edit.used += length;
	edit.step_page[edit.nsteps] = page_index(buffer);
	edit.steps[edit.nsteps++] = step;
	step->kind = kind;
	step->position = position;
	step->size = size;
	return step;
}

void
mt_edit_begin(Relation rel)
{
	edit.rel = rel;
	edit.npages = edit.nsteps = 0;
	edit.used = 0;
}

void
mt_edit_write(Buffer buffer, Size offset, const void *bytes, Size size)
{
	Assert(offset + size <= BLCKSZ);
	memcpy(add_step(buffer, STEP_WRITE, offset, size)->data, bytes, size);
}

void
mt_edit_insert(Buffer buffer, int item, uint64 key, const void *payload, Size size)
{
	Step *step = add_step(buffer, STEP_INSERT, item + 1, sizeof(key) + size);

	memcpy(step->data, &key, sizeof(key));
	memcpy(step->data + sizeof(key), payload, size);
}

void
mt_edit_remove(Buffer buffer, const uint16 *items, int nitems)
{
	Step *step = add_step(buffer, STEP_REMOVE, 0, nitems * sizeof(OffsetNumber));
	OffsetNumber *offsets = (OffsetNumber *) step->data;

	for (int i = 0; i < nitems; i++)
		offsets[i] = items[i] + 1;
}

void
mt_edit_bits(Buffer buffer, uint32 first, uint32 count, bool value)
{
	add_step(buffer, value ? STEP_SET_BITS : STEP_CLEAR_BITS, first, count);
}

void
mt_edit_replace(Buffer buffer, const PGAlignedBlock *image)
{
	edit.pages[page_index(buffer)].image = image;
}

void
mt_edit_adopt(Buffer buffer)
{
	edit.pages[page_index(buffer)].adopted = true;
}

static XLogRecPtr
log_edit(void)
{
	XLogRecPtr end;

	XLogBeginInsert();
	for (int i = 0; i < edit.npages; i++)
		XLogRegisterBuffer(i, edit.pages[i].buffer,
						   REGBUF_STANDARD |
							   (edit.pages[i].image ? REGBUF_FORCE_IMAGE : 0));
	for (int i = 0; i < edit.nsteps; i++)
		XLogRegisterBufData(
			edit.step_page[i], (char *) edit.steps[i],
			(int) step_length(edit.steps[i]->kind, edit.steps[i]->size));
	end = XLogInsert(MT_RMGR_ID, MT_WAL_EDIT);
	for (int i = 0; i < edit.npages; i++)
		PageSetLSN(BufferGetPage(edit.pages[i].buffer), end);
	return end;
}

XLogRecPtr
mt_edit_commit(void)
{
	bool logged = RelationNeedsWAL(edit.rel);
	XLogRecPtr end = InvalidXLogRecPtr;

	if (logged &&
		(edit.npages > XLR_NORMAL_MAX_BLOCK_ID || edit.nsteps > XLR_NORMAL_RDATAS))
		XLogEnsureRecordSpace(edit.npages, edit.nsteps);

	START_CRIT_SECTION();
	for (int i = 0; i < edit.npages; i++)
	{
		if (edit.pages[i].image)
			memcpy(BufferGetPage(edit.pages[i].buffer), edit.pages[i].image, BLCKSZ);
		MarkBufferDirty(edit.pages[i].buffer);
	}
	for (int i = 0; i < edit.nsteps; i++)
		run_step(BufferGetPage(edit.pages[edit.step_page[i]].buffer), edit.steps[i]);
	if (logged)
		end = log_edit();
	END_CRIT_SECTION();

	for (int i = 0; i < edit.npages; i++)
		if (edit.pages[i].adopted)
			UnlockReleaseBuffer(edit.pages[i].buffer);
	return end;
}

static Buffer
redo_page(XLogReaderState *record, int block_id)
{
	Buffer buffer;

	if (XLogReadBufferForRedo(record, block_id, &buffer) == BLK_NEEDS_REDO)
	{
		Size size;
		char *steps = XLogRecGetBlockData(record, block_id, &size);

		for (Size done = 0; done < size;)
		{
			Step *step = (Step *) (steps + done);

			run_step(BufferGetPage(buffer), step);
			done += step_length(step->kind, step->size);
		}
		PageSetLSN(BufferGetPage(buffer), record->EndRecPtr);
		MarkBufferDirty(buffer);
	}
	return buffer;
}

/*
 * All pages stay locked to the end, so that a standby's readers see the edit whole.
 * The metapage is locked last, because readers ask for it while they hold a leaf.
 */
void
mt_edit_redo(XLogReaderState *record)
{
	Buffer buffers[MAX_PAGES + 1];
	int nbuffers = 0;
	int meta_id = -1;

	for (int id = 0; id <= XLogRecMaxBlockId(record); id++)
	{
		BlockNumber block;

		XLogRecGetBlockTag(record, id, NULL, NULL, &block);
		if (block == MT_META_BLOCK)
			meta_id = id;
		else
			buffers[nbuffers++] = redo_page(record, id);
	}
	if (meta_id >= 0)
		buffers[nbuffers++] = redo_page(record, meta_id);

	for (int i = 0; i < nbuffers; i++)
		if (BufferIsValid(buffers[i]))
			UnlockReleaseBuffer(buffers[i]);
}
