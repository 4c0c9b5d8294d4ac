/*
 * locate.h
 *		Find where a row's values are stored, by its id.  Private to table/fetch.c.
 *
 * A locator remembers, for one table and transaction, the open parts and the
 * last manifest it used.  When successive ids fall in one granule, as they do when
 * UPDATE follows a scan, it decodes that granule once for them all.
 */
#ifndef MT_LOCATE_H
#define MT_LOCATE_H

#include "table/fetch.h"
#include "table/snapshot.h"

typedef struct MtLocator MtLocator;

/* The parts and masks of one manifest.  Valid until the next one is asked for. */
typedef struct MtPartView MtPartView;

typedef enum MtPlacement
{
	MT_ABSENT,
	MT_MASKED,
	MT_PRESENT
} MtPlacement;

extern MtLocator *mt_locator_get(Relation rel);

/* As mt_manifest_get() selects parts. */
extern MtPartView *mt_locator_view(MtLocator *locator, Snapshot snapshot);

/* Whichever view was last used and is still readable, or else the latest. */
extern MtPartView *mt_locator_any_view(MtLocator *locator);

extern const MtFoldMark *mt_view_mark(const MtPartView *view);
extern uint64 mt_view_mutation_level(const MtPartView *view);

/* Unless the row is absent, these fill in its place and its inserter. */
extern MtPlacement mt_view_find(MtPartView *view, MtFoundRow *row);
extern MtPlacement mt_view_find_nearby(MtPartView *view, MtFoundRow *row);

/* Search the retired parts that this backend keeps in existence. */
extern bool mt_locator_find_retired(MtLocator *locator, MtFoundRow *row);

/* Whether the id may be in a part that was dropped or expired, and is still stored. */
extern bool mt_view_may_have_dropped(MtPartView *view, MtRowId id);

/*
 * False if an MVCC snapshot sees every mutation and every dropping of a part.  The
 * answer is kept for the command, so the caller must have locked such changes out.
 */
extern bool mt_locator_may_miss_changes(MtLocator *locator, Snapshot snapshot);

/* One value of a row in a part, palloc'd if passed by reference. */
extern Datum mt_locator_value(const MtFoundRow *row, int column, bool *isnull);

#endif
