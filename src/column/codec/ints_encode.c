/*
 * ints_encode.c
 *		Choose how to store a stream of integers.
 *
 * Each kind is priced in bits, from one pass over the values and a small
 * sample.  Plain bit-packing decodes fastest, so the other kinds pay a
 * surcharge for their decoding time and must still come out cheaper.
 */
#include "compat.h"

#include "column/codec/hash.h"
#include "column/codec/ints.h"
#include "column/loops.h"
#include "column/simd.h"

#define KIND_BIT(kind) (1U << (kind))
#define ALL_KINDS (~0U)

/* Surcharges, in bits. */
#define PRICE_OF_NESTING 128
#define PRICE_PER_RUN 4
#define PRICE_PER_EXCEPTION 6
#define PRICE_PER_EXPANDED_ROW 0.4
#define PRICE_PER_CODE 3
#define PRICE_PER_DELTA 4

#define SAMPLE_SIZE 64
#define SHORTEST_NESTED_STREAM 16

#define ST_SORT sort_int64
#define ST_ELEMENT_TYPE int64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct Stream
{
	MtBytesOut *out;
	MtArena *arena;
	const int64 *values;
	int n;
	unsigned kinds; /* those allowed here and in nested streams */
	int depth;
} Stream;

/* The range that most values fall in.  The others become exceptions. */
typedef struct Window
{
	int64 low;
	uint64 range;
	double bits; /* per value, with the exceptions */
} Window;

typedef struct Dictionary
{
	int64 *entries;
	int nentries;
	int64 *codes;
} Dictionary;

static MtIntsKind encode_stream(const Stream *stream);

static void
encode_nested(const Stream *parent, const int64 *values, int n, unsigned without)
{
	Stream stream = {
		parent->out,	  parent->arena, values, n, parent->kinds & ~without,
		parent->depth + 1};

	encode_stream(&stream);
}

static MT_KERNEL int
count_runs(const int64 *values, int n)
{
	int64 changes = 0;

	for (int i = 1; i < n; i++)
		changes += values[i] != values[i - 1];
	return (int) changes + 1;
}

static MT_KERNEL void
subtract_neighbors(int64 *restrict deltas, const int64 *restrict values, int n)
{
	for (int i = 1; i < n; i++)
		deltas[i - 1] = (int64) ((uint64) values[i] - (uint64) values[i - 1]);
}

static MT_KERNEL int
count_outside(const int64 *values, int n, Window window)
{
	int64 count = 0;

	for (int i = 0; i < n; i++)
		count += (uint64) values[i] - (uint64) window.low > window.range;
	return (int) count;
}

/* Bits for each of count gaps or lengths that add up to n. */
static int
gap_width(int n, int count)
{
	return mt_width_of(n / count) + 1;
}

static double
exception_bits(int n, int count, int width)
{
	if (count == 0)
		return 0;
	return (double) count / n * (width + gap_width(n, count) + PRICE_PER_EXCEPTION);
}

/* The cheapest window on a sample, priced on all values.  Each takes width bits. */
static Window
choose_window(const int64 *values, int n, uint64 step, int width)
{
	int64 sample[SAMPLE_SIZE];
	Window best = {0, PG_UINT64_MAX, width};

	for (uint64 i = 0; i < SAMPLE_SIZE; i++)
		sample[i] = values[(mt_stable_hash_word(i) >> 32) * n >> 32];
	sort_int64(sample, SAMPLE_SIZE);
	for (int outside = 0; outside <= SAMPLE_SIZE / 2; outside += 1 + outside / 4)
	{
		double extra = exception_bits(SAMPLE_SIZE, outside, width);
		uint64 range = PG_UINT64_MAX;
		int64 low = 0;

		for (int first = 0; first <= outside; first++)
		{
			uint64 span = (uint64) sample[first + SAMPLE_SIZE - 1 - outside] -
						  (uint64) sample[first];

			if (span < range)
			{
				range = span;
				low = sample[first];
			}
		}
		if (mt_width_of(range / step) + extra < best.bits)
			best = (Window){low, range, mt_width_of(range / step) + extra};
	}
	if (best.bits < width)
	{
		int narrow = mt_width_of(best.range / step);

		best.range = Max(best.range, mt_width_mask(narrow) * step);

		int count = count_outside(values, n, best);

		best.bits = count == 0 ? width : narrow + exception_bits(n, count, width);
	}
	return best;
}

/* False as soon as the entries would cost more than budget bits. */
static bool
build_dictionary(const Stream *stream, int width, double budget, Dictionary *dictionary)
{
	int n = stream->n;
	int most = 0;

	for (int bits = 1; (1 << (bits - 1)) < n / 2; bits++)
	{
		double affordable = (budget - (double) n * (bits + PRICE_PER_CODE)) / width;

		if (affordable > 1 << (bits - 1))
			most = (int) Min(affordable, 1 << bits);
	}
	if (most < 2)
		return false;

	int slot_bits = mt_width_of(most) + 1;
	MtRow *slots = mt_arena_array0(stream->arena, MtRow, (Size) 1 << slot_bits);
	int64 *entries = mt_arena_array(stream->arena, int64, most);
	int64 *codes = mt_arena_array(stream->arena, int64, n);
	int count = 0;

	for (int i = 0; i < n; i++)
	{
		int64 value = stream->values[i];
		uint64 slot =
			(mt_fold_product(value, MT_HASH_A) * MT_HASH_B) >> (64 - slot_bits);

		while (slots[slot] != 0 && entries[slots[slot] - 1] != value)
			slot = (slot + 1) & mt_width_mask(slot_bits);
		if (slots[slot] == 0)
		{
			if (count == most)
				return false;
			entries[count++] = value;
			slots[slot] = (MtRow) count;
		}
		codes[i] = slots[slot] - 1;
	}
	*dictionary = (Dictionary){entries, count, codes};
	return true;
}

static void
write_packed(const Stream *stream, MtFrame frame)
{
	Size size = mt_packed_size(stream->n, frame.width);

	mt_put_signed(stream->out, frame.base);
	mt_put_unsigned(stream->out, frame.step);
	mt_put_unsigned(stream->out, frame.width);
	mt_pack(mt_output_reserve(stream->out, size), frame, stream->values, stream->n);
	stream->out->size += size;
}

static void
write_runs(const Stream *stream, int nruns)
{
	const int64 *values = stream->values;
	int64 *heads = mt_arena_array(stream->arena, int64, nruns);
	int64 *starts = mt_arena_array(stream->arena, int64, nruns + 1);
	int64 *lengths = mt_arena_array(stream->arena, int64, nruns);
	int count = 1;

	starts[0] = 0;
	for (int i = 1; i < stream->n; i++)
	{
		starts[count] = i;
		count += values[i] != values[i - 1];
	}
	starts[nruns] = stream->n;
	for (int r = 0; r < nruns; r++)
		heads[r] = values[starts[r]];
	subtract_neighbors(lengths, starts, nruns + 1);
	mt_put_unsigned(stream->out, nruns);
	encode_nested(stream, lengths, nruns,
				  KIND_BIT(MT_INTS_DICTIONARY) | KIND_BIT(MT_INTS_DELTA));
	encode_nested(stream, heads, nruns, KIND_BIT(MT_INTS_RUNS));
}

static void
write_exceptions(const Stream *stream, Window window)
{
	int n = stream->n;
	int64 *usual = mt_arena_array(stream->arena, int64, n);
	int64 *exceptions = mt_arena_array(stream->arena, int64, n + 1);
	int64 *rows = mt_arena_array(stream->arena, int64, n + 2);
	int count = 0;

	rows[0] = -1;
	for (int i = 0; i < n; i++)
	{
		int64 value = stream->values[i];
		int64 outside = (uint64) value - (uint64) window.low > window.range;

		exceptions[count] = value;
		rows[count + 1] = i;
		count += (int) outside;
		usual[i] = value ^ ((value ^ window.low) & -outside);
	}

	int64 *gaps = mt_arena_array(stream->arena, int64, count);

	subtract_neighbors(gaps, rows, count + 1);
	mt_put_unsigned(stream->out, count);
	encode_nested(stream, gaps, count,
				  KIND_BIT(MT_INTS_DICTIONARY) | KIND_BIT(MT_INTS_DELTA));
	if (window.range == 0)
		mt_put_signed(stream->out, window.low);
	else
		encode_nested(stream, usual, n, ALL_KINDS);
	encode_nested(stream, exceptions, count, KIND_BIT(MT_INTS_PATCHED));
}

/* Bits per value for the differences between neighbors. */
static double
delta_bits(const int64 *deltas, int n, uint64 step)
{
	int64 min;
	int64 max;

	mt_find_bounds(deltas, NULL, n, &min, &max);

	int width = mt_width_of(((uint64) max - (uint64) min) / step);
	double patched = width == 0 ? 0 : choose_window(deltas, n, step, width).bits;

	return Min(width, patched);
}

/* A way to store a stream, with what pricing it has already worked out. */
typedef struct Choice
{
	MtIntsKind kind;
	double price;
	MtFrame frame;
	int nruns;
	Window window;
	int64 *deltas;
	Dictionary dictionary;
} Choice;

static void
consider(Choice *plan, MtIntsKind kind, double price)
{
	if (price + PRICE_OF_NESTING < plan->price)
	{
		plan->kind = kind;
		plan->price = price + PRICE_OF_NESTING;
	}
}

static void
consider_nesting(const Stream *stream, Choice *plan)
{
	int n = stream->n;
	int width = plan->frame.width;

	if (stream->kinds & KIND_BIT(MT_INTS_RUNS))
	{
		int nruns = plan->nruns = count_runs(stream->values, n);

		consider(plan, MT_INTS_RUNS,
				 n * PRICE_PER_EXPANDED_ROW +
					 nruns * (width + gap_width(n, nruns) + PRICE_PER_RUN));
	}
	if (stream->kinds & KIND_BIT(MT_INTS_PATCHED))
	{
		plan->window = choose_window(stream->values, n, plan->frame.step, width);
		consider(plan, plan->window.range == 0 ? MT_INTS_SPARSE : MT_INTS_PATCHED,
				 n * (PRICE_PER_EXPANDED_ROW + plan->window.bits));
	}
	if ((stream->kinds & KIND_BIT(MT_INTS_DELTA)) && plan->price > n * PRICE_PER_DELTA)
	{
		plan->deltas = mt_arena_array(stream->arena, int64, n);
		subtract_neighbors(plan->deltas, stream->values, n);
		consider(
			plan, MT_INTS_DELTA,
			n * (PRICE_PER_DELTA + delta_bits(plan->deltas, n - 1, plan->frame.step)));
	}
	if ((stream->kinds & KIND_BIT(MT_INTS_DICTIONARY)) &&
		build_dictionary(stream, width, 0.85 * plan->price - PRICE_OF_NESTING,
						 &plan->dictionary))
		plan->kind = MT_INTS_DICTIONARY;
}

static Choice
choose_plan(const Stream *stream)
{
	Choice plan = {.kind = MT_INTS_CONSTANT};
	int64 min;
	int64 max;

	mt_find_bounds(stream->values, NULL, stream->n, &min, &max);
	if (min == max)
		return plan;

	uint64 step = mt_common_step(stream->values, stream->n, min);

	plan.kind = MT_INTS_PACKED;
	plan.frame =
		(MtFrame){min, step, mt_width_of(((uint64) max - (uint64) min) / step)};
	plan.price = (double) stream->n * plan.frame.width;
	if (stream->n >= SHORTEST_NESTED_STREAM && stream->depth < MT_INTS_MAX_DEPTH)
		consider_nesting(stream, &plan);
	return plan;
}

static MtIntsKind
encode_stream(const Stream *stream)
{
	Choice plan = choose_plan(stream);

	mt_put_unsigned(stream->out, plan.kind);
	switch (plan.kind)
	{
		case MT_INTS_CONSTANT:
			mt_put_signed(stream->out, stream->values[0]);
			break;
		case MT_INTS_PACKED:
			write_packed(stream, plan.frame);
			break;
		case MT_INTS_RUNS:
			write_runs(stream, plan.nruns);
			break;
		case MT_INTS_DICTIONARY:
			mt_put_unsigned(stream->out, plan.dictionary.nentries);
			encode_nested(stream, plan.dictionary.entries, plan.dictionary.nentries,
						  KIND_BIT(MT_INTS_DICTIONARY) | KIND_BIT(MT_INTS_RUNS));
			encode_nested(stream, plan.dictionary.codes, stream->n,
						  KIND_BIT(MT_INTS_DICTIONARY) | KIND_BIT(MT_INTS_DELTA));
			break;
		case MT_INTS_DELTA:
			mt_put_signed(stream->out, stream->values[0]);
			encode_nested(stream, plan.deltas, stream->n - 1, KIND_BIT(MT_INTS_DELTA));
			break;
		case MT_INTS_PATCHED:
		case MT_INTS_SPARSE:
			write_exceptions(stream, plan.window);
			break;
	}
	return plan.kind;
}

MtIntsKind
mt_ints_encode(MtBytesOut *out, MtArena *arena, const int64 *values, int n)
{
	Stream stream = {out, arena, values, n, ALL_KINDS, 0};

	Assert(n >= 1 && n <= MT_BATCH_ROWS);
	return encode_stream(&stream);
}
