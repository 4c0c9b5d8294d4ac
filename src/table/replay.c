/*
 * replay.c
 *		Add the deletion log to the parts' masks.
 */
#include "compat.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "column/sort.h"
#include "rows/deletions.h"
#include "rows/idset.h"
#include "table/insert.h"
#include "table/replay.h"

/* Looking one id up in a part costs as much as reading this many of its ids. */
#define LOOKUP_COST 32

/* How many tables a backend keeps a replay of. */
#define KEPT_REPLAYS 64

/* How many transactions can take turns in the log, and each still be one Undecided. */
#define INTERLEAVED 16

/* Kept xids are compared in 32 bits. */
#define KEPT_XIDS ((uint64) 1 << 28)

/* Orders MVCC snapshots in time: a later one sees all that an earlier one does. */
typedef struct Moment
{
	uint64 xmax;
	uint32 running;
	CommandId command;
} Moment;

/* Entries of a transaction that had not finished when they were read. */
typedef struct Undecided
{
	uint64 position;
	uint64 end;
	MtStamp stamp; /* the earliest */
} Undecided;

typedef struct PartDeletions
{
	uint64 *dead; /* with the stored mask; NULL while count is 0 */
	uint64 count;
} PartDeletions;

typedef struct Replay
{
	MemoryContext context;
	int references;
	Oid relid;
	uint64 manifest_version;
	uint64 first_xmax;

	Moment moment; /* of the last snapshot served */
	uint64 next_position;
	List *undecided;

	/* Set once it holds deletions that a rollback could take back. */
	FullTransactionId own_transaction;
	uint64 own_generation;

	PartDeletions parts[FLEXIBLE_ARRAY_MEMBER];
} Replay;

struct MtReplayPin
{
	MemoryContextCallback callback;
	Replay *replay;
};

/* What a snapshot sees of the log beyond a replay. */
typedef struct News
{
	MtSnapshot *table;
	uint64 next_position;
	List *undecided;
	bool has_own;

	MtRowId *ids;
	Size count;
	Size capacity;
} News;

static Replay *kept[KEPT_REPLAYS];

/*
 * Reading the log
 */

static void
leave_undecided(News *news, Undecided entry)
{
	int count = list_length(news->undecided);

	for (int i = count - 1; i >= Max(count - INTERLEAVED, 0); i--)
	{
		Undecided *known = list_nth(news->undecided, i);

		if (known->stamp.xid != entry.stamp.xid)
			continue;
		known->position = Min(known->position, entry.position);
		known->end = Max(known->end, entry.end);
		known->stamp.cid = Min(known->stamp.cid, entry.stamp.cid);
		return;
	}

	Undecided *copy = palloc(sizeof(Undecided));

	*copy = entry;
	news->undecided = lappend(news->undecided, copy);
	mt_note_unseen_write(news->table->rel, entry.stamp.xid, news->table->snapshot);
}

static bool
read_entry(void *arg, uint64 position, MtStamp stamp, const MtRowId *ids, int nids)
{
	News *news = arg;

	news->next_position = Max(news->next_position, position + 1);
	if (mt_stamp_unfinished(stamp, news->table->snapshot))
	{
		leave_undecided(news, (Undecided){position, position + 1, stamp});
		return true;
	}
	if (!mt_stamp_visible(stamp, news->table->snapshot))
		return true;
	if (news->count + nids > news->capacity)
	{
		news->capacity = 2 * (news->count + nids);

		Size bytes = news->capacity * sizeof(MtRowId);

		news->ids = news->ids != NULL ? repalloc_huge(news->ids, bytes)
									  : palloc_extended(bytes, MCXT_ALLOC_HUGE);
	}
	memcpy(news->ids + news->count, ids, nids * sizeof(MtRowId));
	news->count += nids;
	news->has_own |= TransactionIdIsCurrentTransactionId(stamp.xid);
	return true;
}

typedef struct Rereading
{
	News *news;
	MtStamp from;
} Rereading;

/* An entry whose xid was frozen or voided since may be any transaction's. */
static bool
reread_entry(void *arg, uint64 position, MtStamp stamp, const MtRowId *ids, int nids)
{
	const Rereading *rereading = arg;

	if (TransactionIdIsNormal(stamp.xid) &&
		(stamp.xid != rereading->from.xid || stamp.cid < rereading->from.cid))
		return true;
	return read_entry(rereading->news, position, stamp, ids, nids);
}

static void
read_news(News *news, const Replay *replay)
{
	Relation rel = news->table->rel;
	const List *undecided = replay != NULL ? replay->undecided : NIL;
	uint64 from =
		replay != NULL ? replay->next_position : news->table->mark.deletions_from;
	ListCell *cell;

	news->next_position = from;
	foreach (cell, undecided)
	{
		const Undecided *entry = lfirst(cell);

		if (mt_stamp_unfinished(entry->stamp, news->table->snapshot))
			leave_undecided(news, *entry);
		else
			mt_deletions_walk(rel, entry->position, entry->end, reread_entry,
							  &(Rereading){news, entry->stamp});
	}
	mt_deletions_walk(rel, from, MT_DELETIONS_END, read_entry, news);
}

/*
 * Finding the rows
 */

static void
mark_dead(Replay *replay, const MtSnapshot *table, int index, uint64 position)
{
	const MtSnapshotPart *part = &table->parts[index];
	PartDeletions *deletions = &replay->parts[index];
	const uint64 *known = deletions->dead != NULL ? deletions->dead : part->dead;

	if (known != NULL && mt_mask_has(known, position))
		return;
	if (deletions->dead == NULL)
	{
		Size bytes = MT_MASK_WORDS(part->entry->rows) * sizeof(uint64);

		deletions->dead = MemoryContextAllocExtended(replay->context, bytes,
													 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		if (part->dead != NULL)
			memcpy(deletions->dead, part->dead, bytes);
	}
	deletions->dead[position / 64] |= UINT64CONST(1) << (position % 64);
	deletions->count++;
}

static void
mark_by_reading_ids(Replay *replay, const MtSnapshot *table, int index,
					MtIdSet *deleted)
{
	MtPart *part = table->parts[index].part;
	const MtPartInfo *info = mt_part_info(part);
	int id_column = mt_schema_get(table->rel)->ncolumns;
	MtArena *arena = mt_arena_create();

	for (int granule = 0; granule < info->ngranules; granule++)
	{
		CHECK_FOR_INTERRUPTS();
		mt_arena_reset(arena);

		MtBatch *batch = mt_part_batch(part, granule, arena);
		const MtVector *ids = mt_batch_column(batch, id_column);

		for (int row = 0; row < batch->nrows; row++)
			if (mt_idset_has(deleted, ids->ints[mt_vector_entry(ids, row)]))
				mark_dead(replay, table, index, info->granule_starts[granule] + row);
	}
	mt_arena_destroy(arena);
}

static void
sort_ids(News *news)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree id sort", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 *ids = memcpy(mt_huge_array(int64, news->count, 0), news->ids,
						sizeof(int64) * news->count);
	MtRowOrder order = mt_row_order_create(news->count);

	mt_row_order_refine(&order, &(MtSortKey){MT_SORT_INTS, ids}, 1);
	for (Size i = 0; i < news->count; i++)
		news->ids[i] = ids[order.rows[i]];
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* How many of the sorted ids are below the given one. */
static Size
count_below(const News *news, MtRowId id)
{
	Size low = 0;
	Size high = news->count;

	while (low < high)
	{
		Size middle = low + (high - low) / 2;

		if (news->ids[middle] < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static MtIdSet *
set_of_ids(const News *news)
{
	MtIdSet *set = mt_idset_create();

	for (Size i = 0; i < news->count; i++)
		mt_idset_add(set, news->ids[i]);
	return set;
}

static void
mark_news(Replay *replay, News *news)
{
	const MtSnapshot *table = news->table;
	MtIdSet *set = NULL;
	uint64 nrows = 0;

	for (int i = 0; i < table->nparts; i++)
		nrows += table->parts[i].entry->rows;

	bool few = news->count <= Min(nrows / LOOKUP_COST, PG_INT32_MAX);

	if (few && news->count > 1)
		sort_ids(news);
	for (int i = 0; i < table->nparts; i++)
	{
		const MtSnapshotPart *part = &table->parts[i];
		Size first = few ? count_below(news, part->entry->min_row_id) : 0;
		Size end = few ? count_below(news, part->entry->max_row_id + 1) : news->count;

		if (first == end)
			continue;
		if (!few || (end - first) * LOOKUP_COST > part->entry->rows)
		{
			set = set != NULL ? set : set_of_ids(news);
			mark_by_reading_ids(replay, table, i, set);
		}
		else
			for (; first < end; first++)
			{
				int64 position = mt_part_find_row(part->part, news->ids[first]);

				CHECK_FOR_INTERRUPTS();
				if (position >= 0)
					mark_dead(replay, table, i, position);
			}
		mt_part_release_buffers(part->part);
	}
	if (set != NULL)
		mt_idset_destroy(set);
}

/*
 * Keeping replays
 */

static void
release_replay(Replay *replay)
{
	if (replay != NULL && --replay->references == 0)
		MemoryContextDelete(replay->context);
}

void
mt_replay_release(MtReplayPin *pin)
{
	if (pin == NULL)
		return;
	release_replay(pin->replay);
	pin->replay = NULL;
}

static void
release_pin(void *pin)
{
	mt_replay_release(pin);
}

static Moment
moment_of(Snapshot snapshot)
{
	return (Moment){mt_xid_widen(snapshot->xmax),
					snapshot->takenDuringRecovery ? (uint32) snapshot->subxcnt
												  : snapshot->xcnt,
					snapshot->curcid};
}

/* Whether the snapshot sees every deletion that the replay holds. */
static bool
can_go_on(const Replay *replay, const MtSnapshot *table)
{
	if (replay->manifest_version != table->manifest->version)
		return false;

	Moment now = moment_of(table->snapshot);
	Moment then = replay->moment;

	if (now.xmax < then.xmax || (now.xmax == then.xmax && now.running > then.running) ||
		now.xmax > replay->first_xmax + KEPT_XIDS)
		return false;
	return !FullTransactionIdIsValid(replay->own_transaction) ||
		   (FullTransactionIdEquals(replay->own_transaction,
									GetTopFullTransactionIdIfAny()) &&
			replay->own_generation == mt_insert_generation() &&
			now.command >= then.command);
}

static Replay *
create_replay(const MtSnapshot *table)
{
	MemoryContext context = AllocSetContextCreate(
		TopMemoryContext, "mergetree deletions", ALLOCSET_START_SMALL_SIZES);
	Replay *replay = MemoryContextAllocZero(
		context, offsetof(Replay, parts) + table->nparts * sizeof(PartDeletions));

	replay->context = context;
	replay->relid = RelationGetRelid(table->rel);
	replay->manifest_version = table->manifest->version;
	replay->first_xmax = mt_xid_widen(table->snapshot->xmax);
	return replay;
}

static MtReplayPin *
pin_replay(Replay *replay)
{
	MtReplayPin *pin = palloc(sizeof(MtReplayPin));

	*pin = (MtReplayPin){{release_pin, pin}, replay};
	replay->references++;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &pin->callback);
	return pin;
}

static void
record_progress(Replay *replay, const News *news)
{
	MemoryContext caller = MemoryContextSwitchTo(replay->context);
	ListCell *cell;

	list_free_deep(replay->undecided);
	replay->undecided = NIL;
	foreach (cell, news->undecided)
		replay->undecided =
			lappend(replay->undecided,
					memcpy(palloc(sizeof(Undecided)), lfirst(cell), sizeof(Undecided)));
	MemoryContextSwitchTo(caller);

	replay->moment = moment_of(news->table->snapshot);
	replay->next_position = news->next_position;
	if (news->has_own)
	{
		replay->own_transaction = GetTopFullTransactionId();
		replay->own_generation = mt_insert_generation();
	}
}

MtReplayPin *
mt_replay_deletions(MtSnapshot *table)
{
	Replay **slot = &kept[RelationGetRelid(table->rel) % KEPT_REPLAYS];
	Replay *replay = *slot != NULL && can_go_on(*slot, table) ? *slot : NULL;
	News news = {table};

	read_news(&news, replay);

	/* Another scan is still using the bitmaps as they are. */
	if (replay != NULL && replay->references > 1 && news.count > 0)
	{
		replay = NULL;
		news = (News){table};
		read_news(&news, NULL);
	}
	if (replay == NULL && news.next_position == table->mark.deletions_from)
	{
		if (*slot != NULL && (*slot)->relid == RelationGetRelid(table->rel))
		{
			release_replay(*slot);
			*slot = NULL;
		}
		return NULL;
	}
	if (replay == NULL)
		replay = create_replay(table);

	MtReplayPin *pin = pin_replay(replay);

	/* An error must not leave a replay half done and kept. */
	release_replay(*slot);
	*slot = NULL;
	if (news.count > 0)
	{
		mark_news(replay, &news);
		pfree(news.ids);
	}
	record_progress(replay, &news);
	list_free_deep(news.undecided);
	release_replay(*slot);
	*slot = replay;
	replay->references++;

	for (int i = 0; i < table->nparts; i++)
	{
		if (replay->parts[i].count == 0)
			continue;
		table->parts[i].dead = replay->parts[i].dead;
		table->parts[i].ndead += replay->parts[i].count;
		table->parts[i].nunfolded = replay->parts[i].count;
	}
	return pin;
}
