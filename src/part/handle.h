/*
 * handle.h
 *		An open part, from the inside.  Private to this stage.
 */
#ifndef MT_PART_HANDLE_H
#define MT_PART_HANDLE_H

#include "lib/ilist.h"

#include "part/format.h"

/* Where each granule's block of one column is. */
typedef struct MtMarks
{
	const int64 *offsets; /* NULL until loaded */
	const int64 *sizes;
} MtMarks;

typedef struct MtLoadedColumn
{
	MtMarks marks;
	MtMarks bloom_marks;
	const MtColumnStats *stats[2]; /* by whether the order is still the same */
} MtLoadedColumn;

/* What has been read of a part's description.  Handles share it. */
typedef struct MtLoadedPart
{
	MemoryContext context;
	MtFooter footer;
	uint64 uncompressed_bytes;
	MtLoadedColumn *columns; /* like the footer's */
	MtKeyMarks *key_marks;
	MtDatumArray partition;
	struct MtIdDirectory *id_directory;

	/* For the cache. */
	uint64 blob_id;
	bool cached;
	Size bytes;
	dlist_node recency;
} MtLoadedPart;

/* Some pages of the part, kept because a column's next blocks are in them. */
typedef struct MtReadWindow
{
	char *bytes;
	Size capacity;
	uint64 offset;
	Size size;
	int last_granule;
	int64 steps_less_jumps; /* to a near granule and to a far one; low for lookups */
	Size read_ahead;
} MtReadWindow;

typedef struct MtOpenColumn
{
	MtReadWindow window;
	MtReadWindow bloom_window;
	const MtColumnStats *stats;

	/* For single values: the column's part in the handle's hot granule. */
	const MtVector *hot_vector;
	int hot_reads;
} MtOpenColumn;

struct MtPart
{
	MtOrigin origin;
	MtBlobSource source;
	const MtSchema *schema;
	MtPartInfo info;
	MtLoadedPart *loaded;
	MemoryContext context;
	MtOpenColumn **columns; /* by the schema's columns; made on first use */

	MtPartOverlay *overlay; /* may be NULL */

	int hot_granule;
	MtArena *hot_arena;
	struct MtIdChunk *id_chunk;
	int64 last_id_chunk; /* looked into, plus 1 */
	int last_loose_row;	 /* of its granule, found by searching */

	/* The block being read lazily: its pages, and which are there. */
	char *lazy_pages;
	uint64 lazy_offset;
	Size lazy_size;
	bool lazy_in_pieces; /* smaller than pages */
	bool *lazy_present;
};

/* cache.c */

/* NULL if the part is not cached. */
extern MtLoadedPart *mt_part_cache_find(uint64 blob_id);

/* The cache takes over the part's memory context. */
extern void mt_part_cache_add(MtLoadedPart *loaded, uint64 blob_id);

/* Call after allocating in a loaded part's context. */
extern void mt_part_cache_grew(MtLoadedPart *loaded);

/* open.c */

/* A handle that trusts nothing cached, and lives in the current context. */
extern MtPart *mt_part_reopen(const MtPart *part);

extern MtOpenColumn *mt_part_open_column(MtPart *part, int column);

/* The column's number in the footer, or -1 if the part lacks it. */
extern int mt_part_stored_column(const MtPart *part, int column);

/*
 * Reading a section.  Until it is closed, the current memory context is that of
 * the loaded part, so what is parsed from it stays.
 */
typedef struct MtSectionReader
{
	MtBytesIn in;
	MtPart *part;
	MemoryContext scratch;
	MemoryContext caller;
} MtSectionReader;

extern MtSectionReader mt_section_open(MtPart *part, MtSection section);
extern void mt_section_close(MtSectionReader *reader);

extern const MtMarks *mt_part_marks(MtPart *part, int column, bool of_bloom);

/* read.c */

extern void mt_part_fetch_pages(MtOrigin *origin, const char *bytes, Size size);

/*
 * A column's block or bloom filter, for reading about nvalues values of it.  The
 * bytes last until the next call for any part, or the arena's reset.
 */
extern MtBytesIn mt_part_block(MtPart *part, int granule, int column, bool of_bloom,
							   int nvalues, MtArena *arena);

/* The same for any range of the part, of which a lookup needs few bytes. */
extern MtBytesIn mt_part_pieces(MtPart *part, uint64 offset, Size size, MtArena *arena);

/* A whole column of a granule, kept while single values come from that granule. */
extern const MtVector *mt_part_hot_vector(MtPart *part, int granule, int column);

/* An empty arena that lasts until the next call. */
extern MtArena *mt_part_scratch_arena(void);

static inline bool
mt_part_is_overlaid(const MtPart *part, int column)
{
	return part->overlay != NULL && bms_is_member(column, part->overlay->columns);
}

static inline int
mt_granule_rows(const MtPart *part, int granule)
{
	return (int) (part->info.granule_starts[granule + 1] -
				  part->info.granule_starts[granule]);
}

#endif
