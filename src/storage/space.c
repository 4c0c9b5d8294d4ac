/*
 * space.c
 *		The allocation map.  The lock on its first page guards all of it.
 */
#include "compat.h"

#include "port/pg_bitutils.h"
#include "storage/edit.h"
#include "storage/fork.h"
#include "storage/space.h"

#define WORDS_PER_MAP ((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) / sizeof(uint64))
#define BLOCKS_PER_MAP ((BlockNumber) (WORDS_PER_MAP * 64))

StaticAssertDecl(BLOCKS_PER_MAP <= PG_UINT16_MAX,
				 "mergetree needs blocks of at most 8 kB");

typedef struct Map
{
	Relation rel;
	Buffer first; /* locked exclusively */
	uint32 npages;
	BlockNumber pages[MT_MAX_MAP_PAGES];
} Map;

void
mt_space_init_map(PGAlignedBlock *image, int nused)
{
	PageInit(image->data, BLCKSZ, 0);
	((PageHeader) image->data)->pd_lower = BLCKSZ;
	*(uint8 *) PageGetContents(image->data) = (1 << nused) - 1;
}

static void
lock_map(Relation rel, Map *map)
{
	Buffer buffer;
	const MtMetaPage *meta;

	map->rel = rel;
	map->first = mt_fork_lock(rel, MT_FIRST_MAP_BLOCK, BUFFER_LOCK_EXCLUSIVE);
	if (PageIsNew(BufferGetPage(map->first)))
		mt_fork_damaged(rel, MT_FIRST_MAP_BLOCK);
	buffer = mt_fork_lock(rel, MT_META_BLOCK, BUFFER_LOCK_SHARE);
	meta = (const MtMetaPage *) BufferGetPage(buffer);
	if (meta->nmaps == 0 || meta->nmaps > MT_MAX_MAP_PAGES)
		mt_fork_damaged(rel, MT_META_BLOCK);
	map->npages = meta->nmaps;
	memcpy(map->pages, meta->maps, meta->nmaps * sizeof(BlockNumber));
	UnlockReleaseBuffer(buffer);
}

static Buffer
lock_map_page(const Map *map, uint32 index)
{
	return index == 0
			   ? map->first
			   : mt_fork_lock(map->rel, map->pages[index], BUFFER_LOCK_EXCLUSIVE);
}

static void
release_map_page(const Map *map, Buffer buffer)
{
	if (buffer != map->first)
		UnlockReleaseBuffer(buffer);
}

static uint64
map_word(Buffer buffer, Size index)
{
	uint64 word = ((const uint64 *) PageGetContents(BufferGetPage(buffer)))[index];

#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return word;
}

static BlockNumber
find_run(const Map *map, BlockNumber count)
{
	BlockNumber start = 0; /* of the free run that reaches the current position */

	for (uint32 index = 0; index < map->npages; index++)
	{
		Buffer buffer = lock_map_page(map, index);
		bool found = false;

		for (Size i = 0; i < WORDS_PER_MAP && !found; i++)
		{
			BlockNumber base = index * BLOCKS_PER_MAP + i * 64;
			uint64 used = map_word(buffer, i);

			if (used == PG_UINT64_MAX && base - start < count)
				start = base + 64;
			else
				for (; used != 0 && !found; used &= used - 1)
				{
					BlockNumber block = base + pg_rightmost_one_pos64(used);

					found = block - start >= count;
					if (!found)
						start = block + 1;
				}
			found = base + 64 - start >= count;
		}
		release_map_page(map, buffer);
		if (found)
			return start;
	}
	return InvalidBlockNumber;
}

/* Returns the map page of the run's end, which stays locked until the commit. */
static Buffer
edit_run(const Map *map, BlockNumber first, BlockNumber count, bool used)
{
	Buffer buffer = InvalidBuffer;

	if ((uint64) first + count > (uint64) map->npages * BLOCKS_PER_MAP ||
		first < MT_FIXED_BLOCKS)
		mt_fork_damaged(map->rel, first);
	while (count > 0)
	{
		BlockNumber bit = first % BLOCKS_PER_MAP;
		BlockNumber nbits = Min(count, BLOCKS_PER_MAP - bit);

		buffer = lock_map_page(map, first / BLOCKS_PER_MAP);
		mt_edit_bits(buffer, bit, nbits, used);
		if (buffer != map->first)
			mt_edit_adopt(buffer);
		first += nbits;
		count -= nbits;
	}
	return buffer;
}

static Buffer
edit_page_count(const Map *map)
{
	Buffer meta = mt_fork_lock(map->rel, MT_META_BLOCK, BUFFER_LOCK_EXCLUSIVE);

	mt_edit_write(meta, offsetof(MtMetaPage, nmaps), &map->npages, sizeof(uint32));
	mt_edit_adopt(meta);
	return meta;
}

/* The new page goes in the lowest free block, where it interrupts no long run. */
static void
grow_map(Map *map)
{
	BlockNumber block = find_run(map, 1);
	bool describes_itself = block == InvalidBlockNumber;
	PGAlignedBlock image;
	Buffer buffer;

	if (map->npages == MT_MAX_MAP_PAGES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the main fork of table \"%s\" is full",
						RelationGetRelationName(map->rel)),
				 errhint("Partition the table, or make it logged so that its parts "
						 "get files of their own.")));
	mt_edit_begin(map->rel);
	if (describes_itself)
		block = map->npages * BLOCKS_PER_MAP;
	else
		edit_run(map, block, 1, true);
	map->pages[map->npages++] = block;
	mt_edit_write(edit_page_count(map),
				  offsetof(MtMetaPage, maps) + (map->npages - 1) * sizeof(block),
				  &block, sizeof(block));
	mt_space_init_map(&image, describes_itself ? 1 : 0);
	buffer = mt_fork_lock_new(map->rel, block);
	mt_edit_replace(buffer, &image);
	mt_edit_adopt(buffer);
	mt_edit_commit();
}

BlockNumber
mt_space_begin_take(Relation rel, BlockNumber count)
{
	BlockNumber first;
	Map map;

	lock_map(rel, &map);
	while ((first = find_run(&map, count)) == InvalidBlockNumber)
		grow_map(&map);
	mt_edit_begin(rel);
	edit_run(&map, first, count, true);
	mt_edit_adopt(map.first);
	return first;
}

BlockNumber
mt_space_begin_move(Relation rel, BlockNumber block)
{
	BlockNumber lower;
	Buffer buffer;
	Map map;

	lock_map(rel, &map);
	lower = find_run(&map, 1);
	Assert(lower < block);
	mt_edit_begin(rel);
	buffer = edit_run(&map, lower, 1, true);
	if (lower / BLOCKS_PER_MAP == block / BLOCKS_PER_MAP)
		mt_edit_bits(buffer, block % BLOCKS_PER_MAP, 1, false);
	else
		edit_run(&map, block, 1, false);
	mt_edit_adopt(map.first);
	return lower;
}

void
mt_space_give_back(Relation rel, BlockNumber first, BlockNumber count)
{
	Map map;

	lock_map(rel, &map);
	edit_run(&map, first, count, false);
	mt_edit_adopt(map.first);
}

BlockNumber
mt_space_find(Relation rel, BlockNumber count)
{
	BlockNumber first;
	Map map;

	lock_map(rel, &map);
	first = find_run(&map, count);
	UnlockReleaseBuffer(map.first);
	return first;
}

BlockNumber
mt_space_used(Relation rel)
{
	BlockNumber used = 0;
	Map map;

	lock_map(rel, &map);
	for (uint32 index = 0; index < map.npages; index++)
	{
		Buffer buffer = lock_map_page(&map, index);

		used += pg_popcount(PageGetContents(BufferGetPage(buffer)), BLOCKS_PER_MAP / 8);
		release_map_page(&map, buffer);
	}
	UnlockReleaseBuffer(map.first);
	return used;
}

static bool
is_map_page(const Map *map, BlockNumber block)
{
	for (uint32 i = 1; i < map->npages; i++)
		if (map->pages[i] == block)
			return true;
	return false;
}

static BlockNumber
find_end(const Map *map, bool count_map_pages)
{
	BlockNumber end = 0;

	for (uint32 index = map->npages; index-- > 0 && end == 0;)
	{
		Buffer buffer = lock_map_page(map, index);

		for (Size i = WORDS_PER_MAP; i-- > 0 && end == 0;)
			for (uint64 used = map_word(buffer, i); used != 0; used &= used - 1)
			{
				BlockNumber block =
					index * BLOCKS_PER_MAP + i * 64 + pg_rightmost_one_pos64(used);

				if (count_map_pages || !is_map_page(map, block))
					end = block + 1;
			}
		release_map_page(map, buffer);
	}
	return Max(end, MT_FIXED_BLOCKS);
}

BlockNumber
mt_space_end(Relation rel)
{
	BlockNumber end;
	Map map;

	lock_map(rel, &map);
	end = find_end(&map, true);
	UnlockReleaseBuffer(map.first);
	return end;
}

/* A map page is described by itself or an earlier one, so the last can go first. */
void
mt_space_trim_map(Relation rel)
{
	uint32 needed;
	Map map;

	lock_map(rel, &map);
	needed = map.npages == 1 ? 1 : (find_end(&map, false) - 1) / BLOCKS_PER_MAP + 1;
	while (map.npages > needed)
	{
		mt_edit_begin(rel);
		edit_run(&map, map.pages[map.npages - 1], 1, false);
		map.npages--;
		edit_page_count(&map);
		mt_edit_commit();
	}
	UnlockReleaseBuffer(map.first);
}
