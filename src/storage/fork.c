/*
 * fork.c
 *		Create and open a main fork, and keep the counters in its metapage.
 */
#include "compat.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/edit.h"
#include "storage/fork.h"
#include "storage/lmgr.h"
#include "storage/node.h"
#include "storage/smgr.h"
#include "storage/space.h"

#define META_MAGIC 0x4154454D /* "META" */
#define OPEN_FORKS 64

StaticAssertDecl(sizeof(MtMetaPage) <= BLCKSZ, "the metapage must fit in a block");

typedef struct OpenFork
{
	RelFileLocator locator;
	MtLeafHint hints[MT_TREES + 1];
} OpenFork;

static OpenFork open_forks[OPEN_FORKS];

uint64
mt_random_id(void)
{
	uint64 id = 0;

	while (id == 0)
		if (!pg_strong_random(&id, sizeof(id)))
			elog(ERROR, "could not generate a random number");
	return id;
}

void
mt_fork_damaged(Relation rel, BlockNumber block)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("table \"%s\" is damaged", RelationGetRelationName(rel)),
					errdetail("Block %u of its main fork is not valid.", block),
					errhint("Restore the table from a backup or a standby.")));
}

Buffer
mt_fork_lock(Relation rel, BlockNumber block, int mode)
{
	Buffer buffer = ReadBuffer(rel, block);

	LockBuffer(buffer, mode);
	return buffer;
}

void
mt_fork_extend(Relation rel, BlockNumber nblocks)
{
	static const PGIOAlignedBlock zeros;

	if (smgrnblocks(RelationGetSmgr(rel), MAIN_FORKNUM) >= nblocks)
		return;
	LockRelationForExtension(rel, ExclusiveLock);
	for (BlockNumber block = smgrnblocks(RelationGetSmgr(rel), MAIN_FORKNUM);
		 block < nblocks; block++)
	{
		CHECK_FOR_INTERRUPTS();
		smgrextend(RelationGetSmgr(rel), MAIN_FORKNUM, block, (char *) zeros.data,
				   false);
	}
	UnlockRelationForExtension(rel, ExclusiveLock);
}

Buffer
mt_fork_lock_new(Relation rel, BlockNumber block)
{
	mt_fork_extend(rel, block + 1);
	return ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, NULL);
}

/* A crash may leave the fixed blocks there but blank; that too is an empty fork. */
static bool
is_formatted(Relation rel)
{
	BlockNumber nblocks = smgrnblocks(RelationGetSmgr(rel), MAIN_FORKNUM);
	const MtMetaPage *meta;
	Buffer buffer;
	bool blank;

	if (nblocks == 0)
		return false;
	buffer = mt_fork_lock(rel, MT_META_BLOCK, BUFFER_LOCK_SHARE);
	meta = (const MtMetaPage *) BufferGetPage(buffer);
	blank = PageIsNew((Page) meta);
	if (blank ? nblocks > MT_FIXED_BLOCKS : meta->magic != META_MAGIC)
		mt_fork_damaged(rel, MT_META_BLOCK);
	if (!blank && meta->version != MT_FORMAT_VERSION)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("table \"%s\" has storage format version %u",
							   RelationGetRelationName(rel), meta->version),
						errdetail("This mergetree library reads version %d.",
								  MT_FORMAT_VERSION),
						errhint("Install a newer version of mergetree.")));
	UnlockReleaseBuffer(buffer);
	return !blank;
}

static void
format(Relation rel)
{
	PGAlignedBlock *images = palloc(MT_FIXED_BLOCKS * sizeof(PGAlignedBlock));
	MtMetaPage *meta = (MtMetaPage *) images[MT_META_BLOCK].data;
	Buffer buffers[MT_FIXED_BLOCKS];

	PageInit((Page) meta, BLCKSZ, 0);
	meta->header.pd_lower = sizeof(MtMetaPage);
	meta->magic = META_MAGIC;
	meta->version = MT_FORMAT_VERSION;
	meta->counters.value[MT_COUNTER_INCARNATION] = mt_random_id();
	meta->nmaps = 1;
	meta->maps[0] = MT_FIRST_MAP_BLOCK;
	for (int tree = 1; tree <= MT_TREES; tree++)
		mt_tree_node_init(&images[tree],
						  &(MtTreeNode){.high = PG_UINT64_MAX, .tree = tree});
	mt_space_init_map(&images[MT_FIRST_MAP_BLOCK], MT_FIXED_BLOCKS);

	/* Whoever lost the race must let go before it meets the tree's lock order. */
	mt_fork_extend(rel, MT_FIXED_BLOCKS);
	buffers[MT_META_BLOCK] = mt_fork_lock(rel, MT_META_BLOCK, BUFFER_LOCK_EXCLUSIVE);
	if (PageIsNew(BufferGetPage(buffers[MT_META_BLOCK])))
	{
		XLogRecPtr end;

		mt_edit_begin(rel);
		mt_edit_replace(buffers[MT_META_BLOCK], &images[MT_META_BLOCK]);
		for (BlockNumber block = 1; block < MT_FIXED_BLOCKS; block++)
		{
			buffers[block] = mt_fork_lock(rel, block, BUFFER_LOCK_EXCLUSIVE);
			mt_edit_replace(buffers[block], &images[block]);
			mt_edit_adopt(buffers[block]);
		}
		end = mt_edit_commit();

		/* The fork must not grow before this is durable: see is_formatted(). */
		if (rel->rd_createSubid == InvalidSubTransactionId)
			XLogFlush(end);
	}
	UnlockReleaseBuffer(buffers[MT_META_BLOCK]);
	pfree(images);
}

/*
 * The storage manager forgets a relation's target block whenever its file may have
 * been cut or replaced.  So while that is set, the fork is still formatted and every
 * hint lies inside it, and no system call is needed.
 */
MtLeafHint *
mt_fork_open(Relation rel, bool create)
{
	OpenFork *fork = &open_forks[rel->rd_locator.relNumber % OPEN_FORKS];

	if (unlikely(RelationGetTargetBlock(rel) == InvalidBlockNumber))
	{
		if (!is_formatted(rel))
		{
			if (!create)
				return NULL;
			format(rel);
		}
		RelationSetTargetBlock(rel, MT_META_BLOCK);
	}
	else if (likely(RelFileLocatorEquals(fork->locator, rel->rd_locator)))
		return fork->hints;

	fork->locator = rel->rd_locator;
	memset(fork->hints, 0, sizeof(fork->hints));
	return fork->hints;
}

static const uint64 *
counters_of(Buffer meta)
{
	return ((const MtMetaPage *) BufferGetPage(meta))->counters.value;
}

static void
edit_counter(Buffer meta, int counter, uint64 value)
{
	mt_edit_write(meta, offsetof(MtMetaPage, counters) + counter * sizeof(uint64),
				  &value, sizeof(value));
}

void
mt_fork_stamp(Relation rel, const MtLeafStamp *stamp)
{
	uint32 wanted = stamp->raise | stamp->increment;
	bool changed = false;
	Buffer meta;

	if (wanted == 0)
		return;
	meta = mt_fork_lock(rel, MT_META_BLOCK, BUFFER_LOCK_EXCLUSIVE);
	for (; wanted != 0; wanted &= wanted - 1)
	{
		int counter = pg_rightmost_one_pos32(wanted);
		uint64 old = counters_of(meta)[counter];
		uint64 value = (stamp->increment & MT_COUNTER_BIT(counter))
						   ? old + 1
						   : Max(old, stamp->mark);

		if (value != old)
		{
			edit_counter(meta, counter, value);
			changed = true;
		}
	}
	if (changed)
		mt_edit_adopt(meta);
	else
		UnlockReleaseBuffer(meta);
}

void
mt_meta_read(Relation rel, MtCounters *counters)
{
	Buffer meta;

	if (!mt_fork_open(rel, false))
	{
		memset(counters, 0, sizeof(*counters));
		return;
	}
	meta = mt_fork_lock(rel, MT_META_BLOCK, BUFFER_LOCK_SHARE);
	memcpy(counters, counters_of(meta), sizeof(*counters));
	UnlockReleaseBuffer(meta);
}

uint64
mt_meta_get(Relation rel, MtCounter counter)
{
	MtCounters counters;

	mt_meta_read(rel, &counters);
	return counters.value[counter];
}

static Buffer
lock_for_change(Relation rel)
{
	mt_fork_open(rel, true);
	return mt_fork_lock(rel, MT_META_BLOCK, BUFFER_LOCK_EXCLUSIVE);
}

static uint64
change_and_release(Relation rel, Buffer meta, MtCounter counter, uint64 value)
{
	uint64 old = counters_of(meta)[counter];

	if (value != old)
	{
		mt_edit_begin(rel);
		edit_counter(meta, counter, value);
		mt_edit_commit();
	}
	UnlockReleaseBuffer(meta);
	return old;
}

uint64
mt_meta_add(Relation rel, MtCounter counter, int64 delta)
{
	Buffer meta = lock_for_change(rel);

	return change_and_release(rel, meta, counter, counters_of(meta)[counter] + delta);
}

uint64
mt_meta_set(Relation rel, MtCounter counter, uint64 value)
{
	return change_and_release(rel, lock_for_change(rel), counter, value);
}
