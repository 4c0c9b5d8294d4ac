/*
 * view.c
 *		The entries that a snapshot sees, cached.
 *
 * A backend keeps a copy of a table's entries until the counter of changes
 * moves.  What a snapshot sees of the copy depends only on its verdict on each
 * transaction named there.  So a view is kept with those verdicts, and serves every
 * snapshot that agrees.  Only the newest few transactions need to be asked about.
 *
 * An old snapshot can keep any number of retired entries stored.  A copy leaves out
 * those that are past for the snapshot it was loaded for, and the next load jumps over
 * them.  A snapshot that may still see one of them gets a copy loaded from scratch.
 */
#include "compat.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "manifest/stored.h"
#include "storage/predicate.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* A retired entry stays in copies this long, for the statements that are under way. */
#define PAST_AFTER (2 * USECS_PER_SEC)

typedef enum Verdict
{
	SEEN,
	ABORTED,
	MISSED, /* running when the snapshot was taken */
	OWN
} Verdict;

typedef struct Writer
{
	TransactionId xid;
	bool changes_rows;
	bool ended; /* so outcome is known */
	uint8 outcome;
} Writer;

typedef struct View
{
	MtManifest manifest;
	struct Copy *copy;
	int references;
	dlist_head pins;
	CommandId cid;
	int nunsettled; /* all later verdicts are SEEN or ABORTED */
	uint8 verdicts[FLEXIBLE_ARRAY_MEMBER];
} View;

/* Keeps a view until a caller's memory context is reset. */
typedef struct Pin
{
	MemoryContextCallback callback;
	MemoryContext context;
	View *view;
	dlist_node link;
} Pin;

typedef struct Copy
{
	MemoryContext context;
	int references; /* by the cache, and by each view */
	RelFileLocator locator;
	uint64 incarnation;
	uint64 changes;
	MtEntryList all;

	/* What was left out: retired by committed xids up to one, other than those running.
	 */
	List *past; /* of MtEntryRun */
	TransactionId newest_past;
	TransactionId *running;
	int nrunning;

	int nwriters;
	Writer *writers;	/* newest first */
	CommandId last_cid; /* above every command id of the entries */
	View *views[2];		/* the last for an MVCC snapshot, and for any other */
} Copy;

typedef struct CachedTable
{
	Oid relid;
	Copy *copy;
} CachedTable;

static HTAB *tables;

static void
release_copy(Copy *copy)
{
	if (--copy->references == 0)
		MemoryContextDelete(copy->context);
}

static void
release_view(View *view)
{
	Copy *copy;

	if (!view || --view->references > 0)
		return;
	copy = view->copy;
	pfree((void *) view->manifest.of[0].entries);
	pfree(view);
	release_copy(copy);
}

static void
forget_table(Oid relid)
{
	const CachedTable *table = hash_search(tables, &relid, HASH_REMOVE, NULL);
	Copy *copy = table ? table->copy : NULL;

	if (!copy)
		return;
	release_view(copy->views[0]);
	release_view(copy->views[1]);
	release_copy(copy);
}

static void
at_relcache_invalidation(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	const CachedTable *table;

	if (OidIsValid(relid))
	{
		forget_table(relid);
		return;
	}
	hash_seq_init(&scan, tables);
	while ((table = hash_seq_search(&scan)) != NULL)
		forget_table(table->relid);
}

static int
compare_writers(const void *left, const void *right)
{
	int32 difference =
		(int32) (((const Writer *) right)->xid - ((const Writer *) left)->xid);

	return (difference > 0) - (difference < 0);
}

static void
add_writer(Copy *copy, TransactionId xid, CommandId cid, MtEntryEffect effect)
{
	if (!TransactionIdIsNormal(xid))
		return;
	copy->writers[copy->nwriters++] = (Writer){xid, effect == MT_CHANGES_ROWS};
	copy->last_cid = Max(copy->last_cid, cid + 1);
}

static void
list_writers(Copy *copy)
{
	int distinct = 0;

	copy->writers = palloc(sizeof(Writer) * 2 * copy->all.count);
	for (int i = 0; i < copy->all.count; i++)
	{
		const MtEntry *entry = &copy->all.entries[i];

		add_writer(copy, entry->xmin, entry->cmin, entry->add_effect);
		add_writer(copy, entry->xmax, entry->cmax, entry->retire_effect);
	}
	qsort(copy->writers, copy->nwriters, sizeof(Writer), compare_writers);
	for (int i = 0; i < copy->nwriters; i++)
		if (distinct > 0 && copy->writers[distinct - 1].xid == copy->writers[i].xid)
			copy->writers[distinct - 1].changes_rows |= copy->writers[i].changes_rows;
		else
			copy->writers[distinct++] = copy->writers[i];
	copy->nwriters = distinct;
}

/* Subtransactions aside, which end with their parents. */
static const TransactionId *
running_in(Snapshot snapshot, int *count)
{
	*count = snapshot->takenDuringRecovery ? snapshot->subxcnt : (int) snapshot->xcnt;
	return snapshot->takenDuringRecovery ? snapshot->subxip : snapshot->xip;
}

static bool
was_running(const Copy *copy, TransactionId xid)
{
	for (int i = 0; i < copy->nrunning; i++)
		if (copy->running[i] == xid)
			return true;
	return false;
}

/* Whether the snapshot sees the retirement of every entry that the copy left out. */
static bool
copy_serves(const Copy *copy, Snapshot snapshot)
{
	int count;
	const TransactionId *running = running_in(snapshot, &count);

	if (copy->past == NIL || TransactionIdPrecedes(copy->newest_past, snapshot->xmin))
		return true;
	for (int i = 0; i < count; i++)
		if (TransactionIdPrecedesOrEquals(running[i], copy->newest_past) &&
			!was_running(copy, running[i]))
			return false;
	return TransactionIdPrecedes(copy->newest_past, snapshot->xmax);
}

typedef struct Load
{
	Copy *copy;
	Snapshot snapshot;
	TimestampTz retired_before;
} Load;

static bool
is_past(const MtStoredAct *retired, void *arg)
{
	const Load *load = arg;
	TransactionId xid = retired->xid;

	if (!TransactionIdIsValid(xid) || retired->at > load->retired_before ||
		TransactionIdIsCurrentTransactionId(xid) ||
		XidInMVCCSnapshot(xid, load->snapshot) || !TransactionIdDidCommit(xid))
		return false;
	if (TransactionIdFollows(xid, load->copy->newest_past))
		load->copy->newest_past = xid;
	return true;
}

/*
 * The counters were read first, so a change during the load brings another load.
 * earlier, unless NULL, is a copy of the same storage that serves the snapshot.
 */
static Copy *
load_copy(Relation rel, const MtCounters *counters, Snapshot snapshot,
		  const Copy *earlier)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree manifest", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Copy *copy = palloc0(sizeof(Copy));
	Load load = {copy, snapshot, GetCurrentTimestamp() - PAST_AFTER};
	MtPastEntries past = {is_past, &load, earlier ? earlier->past : NIL};
	const TransactionId *running = running_in(snapshot, &copy->nrunning);

	copy->context = context;
	copy->references = 1;
	copy->locator = rel->rd_locator;
	copy->incarnation = counters->value[MT_COUNTER_INCARNATION];
	copy->changes = counters->value[MT_COUNTER_MANIFEST_CHANGES];
	copy->running = palloc(sizeof(TransactionId) * copy->nrunning);
	for (int i = 0; i < copy->nrunning; i++)
		copy->running[i] = running[i];
	if (past.known != NIL)
		copy->newest_past = earlier->newest_past;
	copy->all = mt_entries_load_present(rel, &past);
	copy->past = past.found;
	list_writers(copy);
	MemoryContextSwitchTo(caller);
	return copy;
}

static Copy *
current_copy(Relation rel, Snapshot snapshot)
{
	Oid relid = RelationGetRelid(rel);
	MtCounters counters;
	CachedTable *table;
	Copy *copy = NULL;

	if (unlikely(!tables))
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedTable)};

		tables =
			hash_create("mergetree manifests", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(at_relcache_invalidation, 0);
	}

	mt_meta_read(rel, &counters);
	table = hash_search(tables, &relid, HASH_FIND, NULL);
	if (table && table->copy->incarnation == counters.value[MT_COUNTER_INCARNATION] &&
		RelFileLocatorEquals(table->copy->locator, rel->rd_locator) &&
		copy_serves(table->copy, snapshot))
		copy = table->copy;
	if (copy && copy->changes == counters.value[MT_COUNTER_MANIFEST_CHANGES])
		return copy;

	copy = load_copy(rel, &counters, snapshot, copy);
	forget_table(relid);
	table = hash_search(tables, &relid, HASH_ENTER, NULL);
	table->copy = copy;
	MemoryContextSetParent(copy->context, CacheMemoryContext);
	return copy;
}

static Verdict
judge(Writer *writer, Snapshot snapshot)
{
	if (!writer->ended && TransactionIdIsCurrentTransactionId(writer->xid))
		return OWN;
	if (writer->ended && writer->outcome == ABORTED)
		return ABORTED;
	if (XidInMVCCSnapshot(writer->xid, snapshot))
		return MISSED;
	if (!writer->ended)
	{
		writer->outcome = TransactionIdDidCommit(writer->xid) ? SEEN : ABORTED;
		writer->ended = true;
	}
	return writer->outcome;
}

static bool
view_serves(const View *view, Snapshot snapshot)
{
	Copy *copy = view->copy;

	for (int i = 0; i < copy->nwriters; i++)
	{
		Verdict verdict;

		if (i >= view->nunsettled &&
			TransactionIdPrecedes(copy->writers[i].xid, snapshot->xmin))
			break;
		verdict = judge(&copy->writers[i], snapshot);
		if (verdict != view->verdicts[i] ||
			(verdict == OWN && Min(snapshot->curcid, copy->last_cid) != view->cid))
			return false;
	}
	return true;
}

static Verdict
verdict_on(const View *view, TransactionId xid, CommandId cid)
{
	const Copy *copy = view->copy;
	const Writer *writer;
	Verdict verdict;

	if (!TransactionIdIsNormal(xid))
		return TransactionIdIsValid(xid) ? SEEN : ABORTED;
	writer = bsearch(&(Writer){xid}, copy->writers, copy->nwriters, sizeof(Writer),
					 compare_writers);
	verdict = view->verdicts[writer - copy->writers];
	if (verdict == OWN)
		return cid < view->cid ? SEEN : MISSED;
	return verdict;
}

static bool
view_shows(const View *view, const MtEntry *entry, Relation rel)
{
	Verdict added = verdict_on(view, entry->xmin, entry->cmin);

	if (verdict_on(view, entry->xmax, entry->cmax) == SEEN)
		return false;
	if (added == SEEN && !entry->extra && entry->extra_size > 0)
		mt_fork_damaged(rel, MT_TREE_MANIFEST);
	return added == SEEN;
}

static View *
build_view(Relation rel, Copy *copy, Snapshot snapshot)
{
	bool *shown = palloc(copy->all.count);
	MemoryContext caller = MemoryContextSwitchTo(copy->context);
	View *view = palloc0(offsetof(View, verdicts) + copy->nwriters);

	view->copy = copy;
	view->references = 1;
	view->cid = Min(snapshot->curcid, copy->last_cid);
	dlist_init(&view->pins);
	for (int i = 0; i < copy->nwriters; i++)
	{
		view->verdicts[i] = judge(&copy->writers[i], snapshot);
		if (view->verdicts[i] > ABORTED)
			view->nunsettled = i + 1;
	}
	for (int i = 0; i < copy->all.count; i++)
		shown[i] = view_shows(view, &copy->all.entries[i], rel);
	mt_entries_arrange(copy->all, shown, &view->manifest);
	copy->references++;
	MemoryContextSwitchTo(caller);
	pfree(shown);
	return view;
}

static void
unpin(void *arg)
{
	Pin *pin = arg;

	dlist_delete(&pin->link);
	release_view(pin->view);
}

static void
pin_to_current_context(View *view)
{
	dlist_iter iter;
	Pin *pin;

	dlist_foreach (iter, &view->pins)
		if (dlist_container(Pin, link, iter.cur)->context == CurrentMemoryContext)
			return;
	pin = palloc(sizeof(Pin));
	*pin = (Pin){{unpin, pin}, CurrentMemoryContext, view};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &pin->callback);
	dlist_push_head(&view->pins, &pin->link);
	view->references++;
}

static void
report_conflicts(Relation rel, const View *view, Snapshot snapshot)
{
	for (int i = 0; i < view->nunsettled; i++)
	{
		TransactionId xid = view->copy->writers[i].xid;

		if (view->verdicts[i] == MISSED && view->copy->writers[i].changes_rows &&
			(TransactionIdIsInProgress(xid) || TransactionIdDidCommit(xid)))
			CheckForSerializableConflictOut(rel, SubTransGetTopmostTransaction(xid),
											snapshot);
	}
}

static View *
find_view(Relation rel, Snapshot snapshot, int slot)
{
	Copy *copy = current_copy(rel, snapshot);
	View *view;

	for (int i = 0; i < 2; i++)
		if ((view = copy->views[slot ^ i]) != NULL && view_serves(view, snapshot))
			return view;
	view = build_view(rel, copy, snapshot);
	release_view(copy->views[slot]);
	copy->views[slot] = view;
	return view;
}

/*
 * Transactions commit in the midst of any loop over them, so "the latest state" too
 * needs a snapshot.  This one is private, works in parallel mode, and leaves no xmin
 * behind in a process that had none.
 */
static View *
find_latest_view(Relation rel)
{
	static SnapshotData latest = {SNAPSHOT_MVCC};
	bool had_xmin = TransactionIdIsValid(MyProc->xmin);
	View *view;

	GetSnapshotData(&latest);
	latest.curcid = InvalidCommandId;
	view = find_view(rel, &latest, 1);
	if (!had_xmin)
		MyProc->xmin = TransactionXmin = InvalidTransactionId;
	return view;
}

const MtManifest *
mt_manifest_get(Relation rel, Snapshot snapshot)
{
	bool mvcc = snapshot && snapshot->snapshot_type == SNAPSHOT_MVCC;
	View *view = mvcc ? find_view(rel, snapshot, 0) : find_latest_view(rel);

	pin_to_current_context(view);
	if (mvcc && view->nunsettled > 0 &&
		CheckForSerializableConflictOutNeeded(rel, snapshot))
		report_conflicts(rel, view, snapshot);
	return &view->manifest;
}

bool
mt_manifest_serves(Relation rel, Snapshot snapshot)
{
	if (!snapshot || snapshot->snapshot_type != SNAPSHOT_MVCC)
		return true;

	const MtEntryList *rewrites =
		&find_view(rel, snapshot, 0)->manifest.of[MT_ENTRY_REWRITE];

	if (rewrites->count == 0)
		return true;
	if (rewrites->entries[0].extra_size != sizeof(TransactionId))
		mt_fork_damaged(rel, MT_TREE_MANIFEST);
	return TransactionIdPrecedes(*(const TransactionId *) rewrites->entries[0].extra,
								 snapshot->xmin);
}

void
mt_manifest_check_snapshot(Relation rel, Snapshot snapshot)
{
	if (!mt_manifest_serves(rel, snapshot))
		ereport(
			ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg(
				 "could not serialize access due to concurrent rewrite of table \"%s\"",
				 RelationGetRelationName(rel)),
			 errdetail(
				 "The table no longer holds its rows as they were when the snapshot was taken."),
			 errhint("The transaction might succeed if retried.")));
}

const MtEntry *
mt_manifest_recall(Relation rel, uint64 id)
{
	const CachedTable *table =
		tables ? hash_search(tables, &RelationGetRelid(rel), HASH_FIND, NULL) : NULL;

	return table ? mt_manifest_find(&(MtManifest){.of[0] = table->copy->all}, 0, id)
				 : NULL;
}
