/*
 * set.c
 *		Index a set by a bitmap or a hash table, and look entries up in it.
 */
#include "compat.h"

#include "port/pg_bitutils.h"
#include "utils/datum.h"

#include "exec/expr/set.h"

/* Words are looked up in a bitmap if it is small, or no larger than they are. */
#define SMALL_BITMAP_BITS (1 << 19)

/* A sparse table ends most misses at the first bucket. */
#define BUCKETS_PER_MEMBER 8
#define MAX_SPARSE_BUCKETS (1 << 18)

static inline bool
is_word(MtComparand comparand)
{
	return comparand == MT_AS_WORD || comparand == MT_AS_DECIMAL;
}

static inline uint64
mix_key(uint64 hash, MtComparand comparand, Datum key)
{
	return is_word(comparand) ? mt_mix(hash, key)
							  : mt_mix_bytes(hash, mt_compared_bytes(comparand, key));
}

static inline bool
same_key(MtComparand comparand, Datum a, Datum b)
{
	return is_word(comparand) ? a == b
							  : mt_bytes_equal(mt_compared_bytes(comparand, a),
											   mt_compared_bytes(comparand, b));
}

static bool
same_members(const MtSet *set, Size a, Size b)
{
	for (int k = 0; k < set->width; k++)
		if (!same_key(set->comparands[k], set->members[a * set->width + k],
					  set->members[b * set->width + k]))
			return false;
	return true;
}

bool
mt_set_member_matches(const MtSet *set, int member, const MtVector *const *keys, int i)
{
	for (int k = 0; k < set->width; k++)
	{
		int entry = mt_arg_index(keys[k], i);

		if (!mt_vector_entry_is_null(keys[k], entry) &&
			!same_key(set->comparands[k], set->members[(Size) member * set->width + k],
					  keys[k]->datums[entry]))
			return false;
	}
	return true;
}

static bool
index_by_bitmap(MtSet *set)
{
	set->min = PG_INT64_MAX;
	set->max = PG_INT64_MIN;
	for (int m = 0; m < set->count; m++)
	{
		set->min = Min(set->min, (int64) set->members[m]);
		set->max = Max(set->max, (int64) set->members[m]);
	}

	uint64 span = (uint64) set->max - (uint64) set->min;

	if (set->count <= MT_FEW_MEMBERS ||
		span >= Max(SMALL_BITMAP_BITS, Min((uint64) set->count * 64, PG_INT32_MAX / 2)))
		return set->count <= MT_FEW_MEMBERS;

	/* One more bit, never set, stands for all words out of range. */
	set->bitmap = palloc0(sizeof(uint64) * mt_bits_words((int) span + 2));
	for (int m = 0; m < set->count; m++)
		mt_bits_set(set->bitmap, set->members[m] - set->min);
	return true;
}

static void
index_by_hash(MtSet *set)
{
	uint64 count = set->count;
	uint64 capacity = pg_nextpower2_64(
		Max(count * 2, Min(count * BUCKETS_PER_MEMBER + 64, MAX_SPARSE_BUCKETS)));

	set->mask = capacity - 1;
	set->buckets =
		palloc_extended(sizeof(uint32) * capacity, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (int m = 0; m < set->count; m++)
	{
		uint64 at = 0;

		for (int k = 0; k < set->width; k++)
			at = mix_key(at, set->comparands[k],
						 set->members[(Size) m * set->width + k]);
		at &= set->mask;
		while (set->buckets[at] != 0 && !same_members(set, m, set->buckets[at] - 1))
			at = (at + 1) & set->mask;
		set->buckets[at] = m + 1;
	}
}

void
mt_set_index(MtSet *set)
{
	if (set->width > 1 || !is_word(set->comparands[0]) || !index_by_bitmap(set))
		index_by_hash(set);
}

void
mt_set_drop_repeats(MtSet *set)
{
	bool *kept = palloc_extended(set->count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	int count = 0;

	index_by_hash(set);
	for (uint64 at = 0; at <= set->mask; at++)
		if (set->buckets[at] != 0)
			kept[set->buckets[at] - 1] = true;
	for (int m = 0; m < set->count; m++)
	{
		if (kept[m])
			set->members[count++] = set->members[m];
		else if (!is_word(set->comparands[0]))
			pfree(DatumGetPointer(set->members[m]));
	}
	pfree(kept);
	pfree(set->buckets);
	set->buckets = NULL;
	set->count = count;
}

static const uint64 *
probe_table(const MtSet *set, const MtCall *call, const MtVector *const *keys)
{
	int n = call->n;
	uint64 *hashes = mt_arena_array0(call->arena, uint64, n);
	uint64 *found = mt_bits_filled(call->arena, n, false);

	for (int k = 0; k < set->width; k++)
	{
		const Datum *words = keys[k]->datums;
		int varies = mt_is_scalar(keys[k]) ? 0 : -1;

		if (is_word(set->comparands[k]))
			for (int i = 0; i < n; i++)
				hashes[i] = mt_mix(hashes[i], words[i & varies]);
		else
			for (int i = 0; i < n; i++)
				if (!mt_call_is_null(call, i))
					hashes[i] =
						mix_key(hashes[i], set->comparands[k], words[i & varies]);
	}

	/* Gather the entries whose first bucket is taken, without a branch. */
	MtRow *candidates = mt_arena_array(call->arena, MtRow, n);
	int ncandidates = 0;

	for (int i = 0; i < n; i++)
	{
		candidates[ncandidates] = (MtRow) i;
		ncandidates += set->buckets[hashes[i] & set->mask] != 0;
	}
	for (int c = 0; c < ncandidates; c++)
	{
		int i = candidates[c];

		for (uint64 at = hashes[i] & set->mask; set->buckets[at] != 0;
			 at = (at + 1) & set->mask)
			if (mt_set_member_matches(set, (int) set->buckets[at] - 1, keys, i))
			{
				mt_bits_set(found, i);
				break;
			}
	}
	return found;
}

const uint64 *
mt_set_probe(const MtSet *set, const MtCall *call, const MtVector *const *keys)
{
	MtArena *arena = call->arena;
	const MtVector *key = keys[0];
	int n = call->n;

	if (set->width > 1 || !is_word(set->comparands[0]))
		return probe_table(set, call, keys);
	if (key->bounded && (key->max < set->min || key->min > set->max))
		return mt_bits_filled(arena, n, false);
	if (set->buckets != NULL)
		return probe_table(set, call, keys);
	if (set->bitmap != NULL)
	{
		bool *found = mt_arena_array(arena, bool, n);
		const uint64 *bitmap = set->bitmap;
		const Datum *words = key->datums;
		uint64 min = set->min;
		uint64 outside = set->max - min + 1;

		for (int i = 0; i < n; i++)
			found[i] = mt_bits_test(bitmap, Min(words[i] - min, outside));
		return mt_bits_from_bools(arena, found, n);
	}

	const uint64 *found = NULL;

	for (int m = 0; m < set->count; m++)
		found = mt_bits_or(arena, found,
						   mt_words_between(arena, key, (int64) set->members[m],
											(int64) set->members[m]),
						   n);
	return found;
}

MtSet *
mt_set_create(int width, int count)
{
	MtSet *set = palloc0(sizeof(MtSet));

	set->width = width;
	set->count = count;
	set->comparands = palloc0(sizeof(MtComparand) * width);
	return set;
}

Datum
mt_set_member(Datum value, bool by_value, int length)
{
	if (length == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	if (!by_value)
		return datumCopy(value, false, length);

	int unused_bits = 64 - length * BITS_PER_BYTE;

	return (int64) (value << unused_bits) >> unused_bits;
}
