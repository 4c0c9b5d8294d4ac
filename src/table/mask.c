/*
 * mask.c
 *		The stored set of a part's dead rows.
 *
 * A mask is stored as the lengths of alternating runs of live and dead rows, or
 * as the bitmap itself where that is shorter.
 */
#include "compat.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "lib/stringinfo.h"
#include "port/pg_bitutils.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "table/mask.h"

/* A longer mask goes into a blob. */
#define INLINE_BYTES 512

/* Past this, the end of a transaction evicts the masks that it did not use. */
#define CACHE_BYTES ((Size) 16 * 1024 * 1024)

/* The numbers are stored. */
typedef enum MaskEncoding
{
	MASK_RUNS = 1,
	MASK_BITMAP = 2
} MaskEncoding;

/* The start of the entry's extra bytes.  The mask follows, unless it has a blob. */
typedef struct MaskHeader
{
	uint64 token; /* random; keys the cache */
	uint64 encoding;
} MaskHeader;

typedef struct CachedMask
{
	uint64 token;
	uint64 *dead;
	Size bytes;
	uint64 last_used;
} CachedMask;

static MemoryContext cache_context;
static HTAB *cache;
static Size cache_bytes;
static uint64 transaction_number;
static bool cache_grew;

/* The first position from the given one whose bit is as asked, or nrows. */
static uint64
next_position(const uint64 *dead, uint64 nrows, uint64 position, bool is_dead)
{
	while (position < nrows)
	{
		uint64 word = is_dead ? dead[position / 64] : ~dead[position / 64];

		word >>= position % 64;
		if (word != 0)
			return Min(position + pg_rightmost_one_pos64(word), nrows);
		position += 64 - position % 64;
	}
	return nrows;
}

/* False if the runs take more than limit bytes. */
static bool
encode_runs(StringInfo out, const uint64 *dead, uint64 nrows, Size limit)
{
	bool in_dead_run = false;

	for (uint64 position = 0; position < nrows; in_dead_run = !in_dead_run)
	{
		uint64 end = next_position(dead, nrows, position, !in_dead_run);
		uint64 length = end - position;

		for (; length >= 0x80; length >>= 7)
			appendStringInfoCharMacro(out, (char) (length | 0x80));
		appendStringInfoCharMacro(out, (char) length);
		if ((Size) out->len > limit)
			return false;
		position = end;
	}
	return true;
}

static void
set_run(uint64 *dead, uint64 position, uint64 end)
{
	while (position < end)
	{
		uint64 nbits = Min(end - position, 64 - position % 64);

		dead[position / 64] |= (PG_UINT64_MAX >> (64 - nbits)) << (position % 64);
		position += nbits;
	}
}

/* False unless the runs add up to nrows. */
static bool
decode_runs(const uint8 *bytes, Size size, uint64 *dead, uint64 nrows)
{
	uint64 position = 0;
	bool in_dead_run = false;

	for (Size i = 0; i < size; in_dead_run = !in_dead_run)
	{
		uint64 length = 0;
		int shift = 0;

		do
		{
			if (i == size || shift > 56)
				return false;
			length |= (uint64) (bytes[i] & 0x7F) << shift;
			shift += 7;
		} while (bytes[i++] & 0x80);
		if (length > nrows - position)
			return false;
		if (in_dead_run)
			set_run(dead, position, position + length);
		position += length;
	}
	return position == nrows;
}

void
mt_mask_store(Relation rel, uint64 part_id, const uint64 *dead, uint64 part_rows,
			  uint64 ndead, CommandId cid)
{
	struct
	{
		MaskHeader header;
		char bytes[INLINE_BYTES];
	} extra = {{pg_prng_uint64(&pg_global_prng_state), MASK_BITMAP}};
	MtEntry entry = {.kind = MT_ENTRY_MASK,
					 .part_id = part_id,
					 .rows = ndead,
					 .extra = (const char *) &extra,
					 .extra_size = sizeof(MaskHeader)};
	const void *bytes = dead;
	Size size = MT_MASK_WORDS(part_rows) * sizeof(uint64);
	StringInfoData runs;

	initStringInfo(&runs);
	if (encode_runs(&runs, dead, part_rows, Min(size, MaxAllocSize / 4)))
	{
		extra.header.encoding = MASK_RUNS;
		bytes = runs.data;
		size = runs.len;
	}
	if (size <= INLINE_BYTES)
	{
		memcpy(extra.bytes, bytes, size);
		entry.extra_size += size;
	}
	else
		entry.blob = mt_blob_store(rel, bytes, size);
	mt_manifest_add(rel, &entry, cid, MT_KEEPS_ROWS);
	pfree(runs.data);
}

pg_noreturn static void
mask_damaged(Relation rel, const MtEntry *mask)
{
	mt_blob_damaged(&(MtBlobSource){rel, mask->blob, mask->part_id},
					"The mask of deleted rows does not match the part.");
}

/* The bitmap, in the current memory context. */
static uint64 *
decode_mask(Relation rel, const MtEntry *mask, uint64 nrows, Size bitmap_bytes)
{
	const MaskHeader *header = (const MaskHeader *) mask->extra;
	bool in_blob = mask->blob.size > 0;
	Size size = in_blob ? mask->blob.size : mask->extra_size - sizeof(MaskHeader);
	uint64 *dead = palloc_extended(bitmap_bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	if (size > bitmap_bytes || (header->encoding == MASK_BITMAP && size < bitmap_bytes))
		mask_damaged(rel, mask);

	void *bytes =
		header->encoding == MASK_BITMAP ? dead : palloc_extended(size, MCXT_ALLOC_HUGE);

	if (in_blob)
		mt_blob_read(&(MtBlobSource){rel, mask->blob, mask->part_id}, 0, size, bytes);
	else
		memcpy(bytes, header + 1, size);
	if (header->encoding != MASK_BITMAP)
	{
		if (header->encoding != MASK_RUNS || !decode_runs(bytes, size, dead, nrows))
			mask_damaged(rel, mask);
		pfree(bytes);
	}
	return dead;
}

const uint64 *
mt_mask_read(Relation rel, const MtEntry *mask, uint64 part_rows)
{
	if (mask->extra_size < sizeof(MaskHeader) || mask->rows > part_rows)
		mask_damaged(rel, mask);
	if (cache == NULL)
	{
		cache_context = AllocSetContextCreate(TopMemoryContext, "mergetree masks",
											  ALLOCSET_DEFAULT_SIZES);
		cache = hash_create("mergetree masks", 64,
							&(HASHCTL){.keysize = sizeof(uint64),
									   .entrysize = sizeof(CachedMask),
									   .hcxt = cache_context},
							HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	CachedMask *cached = hash_search(cache, mask->extra, HASH_FIND, NULL);

	if (cached == NULL)
	{
		Size bytes = MT_MASK_WORDS(part_rows) * sizeof(uint64);
		uint64 *decoded = decode_mask(rel, mask, part_rows, bytes);
		uint64 *dead = MemoryContextAllocHuge(cache_context, bytes);

		memcpy(dead, decoded, bytes);
		pfree(decoded);
		cached = hash_search(cache, mask->extra, HASH_ENTER, NULL);
		cached->dead = dead;
		cached->bytes = bytes;
		cache_bytes += bytes + sizeof(CachedMask);
		cache_grew = true;
	}
	cached->last_used = transaction_number;
	return cached->dead;
}

const MtEntry **
mt_masks_of_parts(const MtManifest *manifest)
{
	const MtEntryList *parts = &manifest->of[MT_ENTRY_PART];
	const MtEntryList *masks = &manifest->of[MT_ENTRY_MASK];
	const MtEntry **result = palloc0(sizeof(MtEntry *) * parts->count);

	for (int i = 0; i < masks->count; i++)
	{
		const MtEntry *part =
			mt_manifest_find(manifest, MT_ENTRY_PART, masks->entries[i].part_id);

		if (part != NULL)
			result[part - parts->entries] = &masks->entries[i];
	}
	return result;
}

static void
evict_unused(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		event != XACT_EVENT_PREPARE)
		return;
	if (cache_grew && cache_bytes > CACHE_BYTES)
	{
		HASH_SEQ_STATUS scan;
		CachedMask *cached;

		hash_seq_init(&scan, cache);
		while ((cached = hash_seq_search(&scan)) != NULL)
		{
			if (cached->last_used == transaction_number)
				continue;
			cache_bytes -= cached->bytes + sizeof(CachedMask);
			pfree(cached->dead);
			hash_search(cache, &cached->token, HASH_REMOVE, NULL);
		}
	}
	cache_grew = false;
	transaction_number++;
}

void
mt_mask_init(void)
{
	RegisterXactCallback(evict_unused, NULL);
}
