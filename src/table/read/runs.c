/*
 * runs.c
 *		Merge sorted runs.
 *
 * The runs of one call cover a narrow range of keys, so the keys, less what they
 * all share, usually fit one 64-bit prefix.  Runs are merged two at a time,
 * shortest first, on their prefixes and without branches.  The keys themselves
 * are compared only where prefixes that do not hold them all are equal.
 */
#include "compat.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "column/simd.h"
#include "table/read/runs.h"

/* Runs that differ this much in length interleave predictably. */
#define SKEW 16

struct MtRunMerger
{
	const MtKeyOrder *order;
	SortSupport abbreviations; /* per key; prepared on first use */
	MemoryContext context;
};

typedef struct Sequence
{
	uint64 *prefixes;
	MtRowRef *refs;
	int count;
} Sequence;

typedef struct Merge
{
	MtRunMerger *merger;
	const MtSortedRun *runs;
	int nruns;
	int nrows;
	MtArena *arena;
	Sequence *sequences; /* one for each run, then the results of merges */
	int free_bits;
	bool complete; /* equal prefixes mean equal keys */
} Merge;

MtRunMerger *
mt_run_merger_create(const MtKeyOrder *order)
{
	MtRunMerger *merger = palloc0(sizeof(MtRunMerger));

	merger->order = order;
	merger->context = CurrentMemoryContext;
	return merger;
}

static inline bool
key_is_null(const MtKeyColumn *column, int row)
{
	return column->nulls != NULL && column->nulls[row];
}

/* If the keys before it are constant, a key is sorted, and the runs' ends tell. */
static bool
key_is_constant(const Merge *merge, int k)
{
	const MtKeyColumn *first = &merge->runs[0].keys[k];
	int row = merge->runs[0].begin;

	for (int r = 0; r < merge->nruns; r++)
	{
		const MtSortedRun *run = &merge->runs[r];
		int ends[] = {run->begin, run->end - 1};

		for (size_t e = 0; e < lengthof(ends); e++)
			if (ApplySortComparator(first->values[row], key_is_null(first, row),
									run->keys[k].values[ends[e]],
									key_is_null(&run->keys[k], ends[e]),
									&merge->merger->order->support[k]) != 0)
				return false;
	}
	return true;
}

static MT_KERNEL void
widen_bounds(const int64 *restrict values, int count, int64 *min, int64 *max)
{
	int64 low = *min;
	int64 high = *max;

	for (int i = 0; i < count; i++)
	{
		low = Min(low, values[i]);
		high = Max(high, values[i]);
	}
	*min = low;
	*max = high;
}

/* How values become the next bits of a prefix. */
typedef struct Packing
{
	uint64 flip; /* all ones for a descending key */
	uint64 base;
	int dropped; /* low bits that do not fit */
	int shift;
} Packing;

static MT_KERNEL void
pack_values(uint64 *restrict prefixes, const uint64 *restrict values, int count,
			Packing packing)
{
	for (int i = 0; i < count; i++)
		prefixes[i] |= ((values[i] ^ packing.flip) - packing.base) >>
					   packing.dropped << packing.shift;
}

/* A bit that puts NULLs on their side. */
static void
pack_nulls(Merge *merge, int k)
{
	bool nulls_first = merge->merger->order->schema->keys[k].nulls_first;

	merge->free_bits--;
	for (int r = 0; r < merge->nruns; r++)
	{
		const MtSortedRun *run = &merge->runs[r];

		for (int i = 0; i < merge->sequences[r].count; i++)
			merge->sequences[r].prefixes[i] |=
				(uint64) (key_is_null(&run->keys[k], run->begin + i) != nulls_first)
				<< merge->free_bits;
	}
}

static SortSupport
abbreviation_of(MtRunMerger *merger, int k)
{
	if (merger->abbreviations == NULL)
		merger->abbreviations = MemoryContextAllocZero(
			merger->context, sizeof(SortSupportData) * merger->order->nkeys);

	SortSupport support = &merger->abbreviations[k];

	if (support->comparator == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(merger->context);

		mt_key_sort_support(&merger->order->schema->keys[k], support, true);
		MemoryContextSwitchTo(caller);
	}
	return support->abbrev_converter != NULL &&
				   support->comparator == ssup_datum_unsigned_cmp
			   ? support
			   : NULL;
}

/* A run's values of a key as signed integers in the same order, NULLs all alike. */
static const int64 *
ordered_words(const Merge *merge, const MtSortedRun *run, int k,
			  SortSupport abbreviation, int64 for_null)
{
	const MtKeyColumn *column = &run->keys[k];
	int count = run->end - run->begin;

	if (abbreviation == NULL && column->nulls == NULL)
		return (const int64 *) column->values + run->begin;

	int64 *words = mt_arena_array(merge->arena, int64, count);

	for (int i = 0; i < count; i++)
	{
		Datum value = column->values[run->begin + i];

		if (key_is_null(column, run->begin + i))
			words[i] = for_null;
		else if (abbreviation == NULL)
			words[i] = (int64) value;
		else
			words[i] = (int64) (abbreviation->abbrev_converter(value, abbreviation) ^
								(uint64) PG_INT64_MIN);
	}
	return words;
}

/* A value for NULLs to stand as, that widens the key's range little if at all. */
static int64
stand_in_for_null(const Merge *merge, int k)
{
	for (int r = 0; r < merge->nruns; r++)
		for (int row = merge->runs[r].begin; row < merge->runs[r].end; row++)
			if (!key_is_null(&merge->runs[r].keys[k], row))
				return (int64) merge->runs[r].keys[k].values[row];
	return 0;
}

/* Returns whether all of the key went into the prefixes. */
static bool
pack_key(Merge *merge, int k)
{
	const MtKey *key = &merge->merger->order->schema->keys[k];
	bool is_int = key->value.type.int_order;
	SortSupport abbreviation = is_int ? NULL : abbreviation_of(merge->merger, k);
	bool has_nulls = false;

	if ((!is_int && abbreviation == NULL) || merge->free_bits < 2)
		return false;
	for (int r = 0; r < merge->nruns; r++)
		has_nulls |= merge->runs[r].keys[k].nulls != NULL;
	if (has_nulls)
		pack_nulls(merge, k);

	const int64 **words = mt_arena_array(merge->arena, const int64 *, merge->nruns);
	int64 for_null = has_nulls && is_int ? stand_in_for_null(merge, k) : 0;
	int64 min = PG_INT64_MAX;
	int64 max = PG_INT64_MIN;

	for (int r = 0; r < merge->nruns; r++)
	{
		words[r] = ordered_words(merge, &merge->runs[r], k, abbreviation, for_null);
		widen_bounds(words[r], merge->sequences[r].count, &min, &max);
	}
	if (min == max)
		return is_int;

	int bits = pg_leftmost_one_pos64((uint64) max - (uint64) min) + 1;
	Packing packing = {.flip = key->descending ? PG_UINT64_MAX : 0,
					   .base = key->descending ? ~(uint64) max : (uint64) min,
					   .dropped = Max(bits - merge->free_bits, 0)};

	merge->free_bits -= bits - packing.dropped;
	packing.shift = merge->free_bits;
	for (int r = 0; r < merge->nruns; r++)
		pack_values(merge->sequences[r].prefixes, (const uint64 *) words[r],
					merge->sequences[r].count, packing);
	return is_int && packing.dropped == 0;
}

static void
pack_prefixes(Merge *merge)
{
	int nkeys = merge->merger->order->nkeys;
	int k = 0;

	while (k < nkeys && key_is_constant(merge, k))
		k++;
	while (k < nkeys && pack_key(merge, k))
		k++;
	merge->complete = k == nkeys;
}

static inline int
compare_refs(const Merge *merge, MtRowRef a, MtRowRef b)
{
	return mt_key_compare(merge->merger->order, merge->runs[MT_REF_RUN(a)].keys,
						  MT_REF_ROW(a), merge->runs[MT_REF_RUN(b)].keys,
						  MT_REF_ROW(b));
}

static inline void
copy_rows(Sequence *out, int at, const Sequence *from, int begin, int end)
{
	memcpy(out->prefixes + at, from->prefixes + begin, sizeof(uint64) * (end - begin));
	memcpy(out->refs + at, from->refs + begin, sizeof(MtRowRef) * (end - begin));
}

static inline bool
goes_before(const Merge *merge, bool complete, const Sequence *a, int i,
			const Sequence *b, int j)
{
	if (!complete && unlikely(a->prefixes[i] == b->prefixes[j]))
		return compare_refs(merge, a->refs[i], b->refs[j]) <= 0;
	return a->prefixes[i] <= b->prefixes[j];
}

/* One step from the front and one from the back, which do not wait for each other. */
static pg_attribute_always_inline void
merge_even(const Merge *merge, bool complete, Sequence a, Sequence b, Sequence out)
{
	int i = 0;
	int j = 0;
	int last_i = a.count - 1;
	int last_j = b.count - 1;

	while (i <= last_i && j <= last_j)
	{
		int steps = Max(Min(last_i - i + 1, last_j - j + 1) - 1, 0) / 2;

		do
		{
			bool from_a = goes_before(merge, complete, &a, i, &b, j);
			MtRowRef mask = -(MtRowRef) from_a;

			out.prefixes[i + j] = Min(a.prefixes[i], b.prefixes[j]);
			out.refs[i + j] = (a.refs[i] & mask) | (b.refs[j] & ~mask);
			i += from_a;
			j += !from_a;
			if (steps == 0)
				break;

			bool from_b = goes_before(merge, complete, &a, last_i, &b, last_j);

			mask = -(MtRowRef) from_b;
			out.prefixes[last_i + last_j + 1] =
				Max(a.prefixes[last_i], b.prefixes[last_j]);
			out.refs[last_i + last_j + 1] =
				(b.refs[last_j] & mask) | (a.refs[last_i] & ~mask);
			last_j -= from_b;
			last_i -= !from_b;
		} while (--steps > 0);
	}
	if (i <= last_i)
		copy_rows(&out, i + j, &a, i, last_i + 1);
	else
		copy_rows(&out, i + j, &b, j, last_j + 1);
}

static void
merge_skewed(const Merge *merge, Sequence few, Sequence many, Sequence out)
{
	int j = 0;

	for (int i = 0; i < few.count; i++)
	{
		int low = j;
		int high = j;

		for (int step = SKEW; high < many.count &&
							  goes_before(merge, merge->complete, &many, high, &few, i);
			 step *= 2)
		{
			low = high + 1;
			high = Min(high + step, many.count);
		}
		while (low < high)
		{
			int middle = low + (high - low) / 2;

			if (goes_before(merge, merge->complete, &many, middle, &few, i))
				low = middle + 1;
			else
				high = middle;
		}
		copy_rows(&out, i + j, &many, j, low);
		j = low;
		copy_rows(&out, i + j, &few, i, i + 1);
	}
	copy_rows(&out, few.count + j, &many, j, many.count);
}

static Sequence
make_sequence(MtArena *arena, int count)
{
	return (Sequence){mt_arena_array(arena, uint64, count),
					  mt_arena_array(arena, MtRowRef, count), count};
}

static void
merge_two(const Merge *merge, Sequence shorter, Sequence longer, Sequence out)
{
	CHECK_FOR_INTERRUPTS();
	if (longer.count / SKEW > shorter.count)
		merge_skewed(merge, shorter, longer, out);
	else if (merge->complete)
		merge_even(merge, true, shorter, longer, out);
	else
		merge_even(merge, false, shorter, longer, out);
}

static int
compare_lengths(const void *a, const void *b)
{
	const Sequence *x = a;
	const Sequence *y = b;

	if (x->count != y->count)
		return x->count - y->count;
	return (x->refs[0] > y->refs[0]) - (x->refs[0] < y->refs[0]);
}

static Sequence
concatenate(const Merge *merge)
{
	Sequence all = make_sequence(merge->arena, merge->nrows);
	int count = 0;

	for (int r = 0; r < merge->nruns; count += merge->sequences[r++].count)
		copy_rows(&all, count, &merge->sequences[r], 0, merge->sequences[r].count);
	return all;
}

/*
 * Results come in rising length, so they form a second sorted queue.  They are used up
 * in that order too, and so can share a ring with three places for each row.
 */
static Sequence
merge_all(const Merge *merge)
{
	Sequence *sequences = merge->sequences;
	int next_run = 0;
	int next_result = merge->nruns;
	int end = merge->nruns;
	Size places = (Size) Min(merge->nruns - 1, 3) * merge->nrows;
	uint64 *prefixes = mt_arena_array(merge->arena, uint64, places);
	MtRowRef *refs = mt_arena_array(merge->arena, MtRowRef, places);
	Size place = 0;

	qsort(sequences, merge->nruns, sizeof(Sequence), compare_lengths);
	while (end < 2 * merge->nruns - 1)
	{
		Sequence pair[2];

		for (size_t i = 0; i < lengthof(pair); i++)
			if (next_run < merge->nruns &&
				(next_result == end ||
				 sequences[next_run].count <= sequences[next_result].count))
				pair[i] = sequences[next_run++];
			else
				pair[i] = sequences[next_result++];

		int count = pair[0].count + pair[1].count;

		if (place + count > places)
			place = 0;
		sequences[end] = (Sequence){prefixes + place, refs + place, count};
		merge_two(merge, pair[0], pair[1], sequences[end++]);
		place += count;
	}
	return sequences[end - 1];
}

static MT_KERNEL void
find_equal_neighbours(bool *restrict equal, const uint64 *restrict prefixes, int count)
{
	equal[0] = false;
	for (int i = 1; i < count; i++)
		equal[i] = prefixes[i] == prefixes[i - 1];
}

static bool *
list_repeats(const Merge *merge, const Sequence *all)
{
	bool *repeats = mt_arena_array(merge->arena, bool, all->count);

	find_equal_neighbours(repeats, all->prefixes, all->count);
	for (int i = 1; i < all->count && !merge->complete; i++)
		if (repeats[i])
			repeats[i] = compare_refs(merge, all->refs[i - 1], all->refs[i]) == 0;
	return repeats;
}

MtInterleaving
mt_merge_runs(MtRunMerger *merger, const MtSortedRun *runs, int nruns,
			  bool find_repeats, MtArena *arena)
{
	Merge merge = {.merger = merger,
				   .runs = runs,
				   .nruns = nruns,
				   .arena = arena,
				   .sequences = mt_arena_array(arena, Sequence, 2 * nruns),
				   .free_bits = 64};

	for (int r = 0; r < nruns; r++)
	{
		int count = runs[r].end - runs[r].begin;
		Sequence sequence = make_sequence(arena, count);
		MtRowRef first = MT_REF(r, runs[r].begin);

		memset(sequence.prefixes, 0, sizeof(uint64) * count);
		for (int i = 0; i < count; i++)
			sequence.refs[i] = first + i;
		merge.sequences[r] = sequence;
		merge.nrows += count;
	}
	if (nruns > 1 || find_repeats)
		pack_prefixes(&merge);

	bool all_equal = merge.complete && merge.free_bits == 64;
	Sequence all = all_equal && nruns > 1 ? concatenate(&merge) : merge_all(&merge);

	return (MtInterleaving){runs, nruns, all.count, all.refs,
							find_repeats ? list_repeats(&merge, &all) : NULL};
}
