/*
 * symbols.c
 *		Learn a table of symbols, and apply it.
 */
#include "compat.h"

#include "column/codec/bitpack.h"
#include "column/codec/hash.h"
#include "column/codec/symbols.h"

#define MAX_SYMBOLS 254
#define PREFIX_SLOT_BITS 11
#define LANES 4

#define TRAINING_ROUNDS 5
#define SAMPLE_BYTES ((Size) 24 * 1024)
#define SAMPLE_CHUNK 384

/* While training, a byte without a symbol is token 256 + byte. */
#define TOKENS 512

/* An escape takes two bytes and slows its whole string down. */
#define SINGLE_BYTE_BONUS 6

/*
 * What to do at a position: the code, the bytes of text consumed, and the bytes
 * of output produced, in one word.
 */
#define STEP(code, consumed, produced) ((code) | (consumed) << 8 | (produced) << 12)
#define STEP_CODE(step) ((step) &0xFF)
#define STEP_CONSUMED(step) (((step) >> 8) & 0xF)
#define STEP_PRODUCED(step) ((step) >> 12)

typedef struct LongSymbol
{
	uint64 bytes;
	uint32 unused_bits;
	uint32 step;
} LongSymbol;

/* Symbols of three or more bytes, one for each slot of three-byte prefixes. */
typedef struct Matcher
{
	LongSymbol by_prefix[1 << PREFIX_SLOT_BITS];
	uint16 by_two_bytes[1 << 16];
} Matcher;

typedef struct Candidate
{
	uint64 bytes;
	uint32 gain;
} Candidate;

#define ST_SORT sort_candidates
#define ST_ELEMENT_TYPE Candidate
#define ST_COMPARE(a, b)                                                               \
	((a)->gain != (b)->gain ? ((a)->gain > (b)->gain ? -1 : 1)                         \
							: ((a)->bytes > (b)->bytes) - ((a)->bytes < (b)->bytes))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline uint32
prefix_slot(uint64 bytes)
{
	return ((uint32) bytes * (0x9E3779U << 8)) >> (32 - PREFIX_SLOT_BITS);
}

static inline int
length_of(uint64 bytes)
{
	return pg_leftmost_one_pos64(bytes) / 8 + 1;
}

static void
build_matcher(Matcher *matcher, const MtSymbols *symbols)
{
	uint16 *pairs = matcher->by_two_bytes;

	/* No word shifted left by 63 bits is 1, so an empty slot matches nothing. */
	for (Size slot = 0; slot < lengthof(matcher->by_prefix); slot++)
		matcher->by_prefix[slot] = (LongSymbol){1, 63, 0};
	for (int byte = 1; byte < 256; byte++)
		pairs[byte] = STEP(MT_SYMBOL_ESCAPE, 1, 2);
	pairs[0] = STEP(MT_SYMBOL_END, 1, 1);
	for (int code = 1; code <= symbols->count; code++)
		if (symbols->lengths[code] == 1)
			pairs[symbols->bytes[code]] = STEP(code, 1, 1);
	for (Size second = 1; second < 256; second++)
		memcpy(pairs + 256 * second, pairs, 256 * sizeof(uint16));
	for (int code = 1; code <= symbols->count; code++)
	{
		uint64 bytes = symbols->bytes[code];
		int length = symbols->lengths[code];
		uint32 unused_bits = 64 - 8 * length;

		if (length == 2)
			pairs[bytes] = STEP(code, 2, 1);
		else if (length > 2)
			matcher->by_prefix[prefix_slot(bytes)] =
				(LongSymbol){bytes << unused_bits, unused_bits, STEP(code, length, 1)};
	}
}

/* Without a branch, because none would be predicted. */
static inline uint32
match(const Matcher *matcher, uint64 word)
{
	const LongSymbol *symbol = &matcher->by_prefix[prefix_slot(word)];
	uint32 step = matcher->by_two_bytes[(uint16) word];
	uint32 found = -(uint32) (word << (symbol->unused_bits & 63) == symbol->bytes);

	return step ^ ((step ^ symbol->step) & found);
}

typedef struct Lane
{
	const char *text;
	uint8 *codes;
} Lane;

static inline void
advance(const Matcher *matcher, Lane *lane)
{
	uint64 word = mt_load64(lane->text);
	uint32 step = match(matcher, word);

	lane->codes[0] = STEP_CODE(step);
	lane->codes[1] = (uint8) word;
	lane->codes += STEP_PRODUCED(step);
	lane->text += STEP_CONSUMED(step);
}

/* Each step waits for the one before, so work on several stretches at once. */
static void
compress_lanes(const Matcher *matcher, Lane *lanes, const char *const *ends)
{
	for (;;)
	{
		Lane a = lanes[0];
		Lane b = lanes[1];
		Lane c = lanes[2];
		Lane d = lanes[3];
		Size steps = Min(Min(ends[0] - a.text, ends[1] - b.text),
						 Min(ends[2] - c.text, ends[3] - d.text)) /
					 MT_SYMBOL_MAX_BYTES;

		if (steps == 0)
			break;
		for (; steps > 0; steps--)
		{
			advance(matcher, &a);
			advance(matcher, &b);
			advance(matcher, &c);
			advance(matcher, &d);
		}
		lanes[0] = a;
		lanes[1] = b;
		lanes[2] = c;
		lanes[3] = d;
	}
	for (int i = 0; i < LANES; i++)
	{
		Lane lane = lanes[i];

		while (lane.text < ends[i])
			advance(matcher, &lane);
		lanes[i] = lane;
	}
}

const uint8 *
mt_symbols_compress(const MtSymbols *symbols, MtArena *arena, const char *text,
					Size size, Size *ncodes)
{
	Matcher *matcher = mt_arena_alloc(arena, sizeof(Matcher));
	uint8 *codes = mt_arena_alloc(arena, 2 * size);
	Lane lanes[LANES];
	const char *bounds[LANES + 1] = {text};

	build_matcher(matcher, symbols);
	for (int i = 0; i < LANES; i++)
	{
		const char *middle = text + (size - 1) * (i + 1) / LANES;

		lanes[i] = (Lane){bounds[i], codes + 2 * (bounds[i] - text)};
		bounds[i + 1] = middle + strlen(middle) + 1;
	}
	compress_lanes(matcher, lanes, bounds + 1);
	*ncodes = 0;
	for (int i = 0; i < LANES; i++)
	{
		const uint8 *first = codes + 2 * (bounds[i] - text);

		memmove(codes + *ncodes, first, lanes[i].codes - first);
		*ncodes += lanes[i].codes - first;
	}
	return codes;
}

/*
 * Training.  Each round parses the sample with the table so far, and keeps the
 * symbols and the pairs of neighboring symbols that cover the most text.
 */

typedef struct Trainer
{
	Matcher matcher;
	uint32 counts[TOKENS];
	Candidate *slots; /* a hash table, by bytes */
	int slot_bits;
} Trainer;

static void
add_gain(Trainer *trainer, uint64 bytes, uint32 gain)
{
	uint64 slot = (bytes * MT_HASH_A) >> (64 - trainer->slot_bits);

	while (trainer->slots[slot].bytes != 0 && trainer->slots[slot].bytes != bytes)
		slot = (slot + 1) & mt_width_mask(trainer->slot_bits);
	trainer->slots[slot].bytes = bytes;
	trainer->slots[slot].gain += gain;
}

static void
count_gains(Trainer *trainer, const MtSymbols *symbols, const char *text, Size size,
			bool with_pairs)
{
	int previous = 0; /* the length of the token before */

	memset(trainer->counts, 0, sizeof(trainer->counts));
	for (const char *next = text; next < text + size;)
	{
		uint32 step = match(&trainer->matcher, mt_load64(next));
		int code = STEP_CODE(step);
		int length = STEP_CONSUMED(step);

		if (code != MT_SYMBOL_END)
		{
			int joined = Min(previous + length, MT_SYMBOL_MAX_BYTES);

			trainer->counts[code == MT_SYMBOL_ESCAPE ? 256 + (uint8) *next : code]++;
			if (with_pairs && previous > 0 && joined > previous)
				add_gain(trainer,
						 mt_load64(next - previous) & mt_width_mask(8 * joined),
						 joined);
		}
		previous = code == MT_SYMBOL_END ? 0 : length;
		next += length;
	}
	for (int token = 1; token < TOKENS; token++)
		if (trainer->counts[token] > 0)
		{
			uint64 bytes = token < 256 ? symbols->bytes[token] : (uint64) token - 256;
			int length = length_of(bytes);

			add_gain(trainer, bytes,
					 trainer->counts[token] *
						 (length == 1 ? SINGLE_BYTE_BONUS : length));
		}
}

static void
keep_best(Trainer *trainer, MtSymbols *symbols)
{
	Candidate *candidates = trainer->slots;
	bool prefix_taken[1 << PREFIX_SLOT_BITS] = {0};
	Size count = 0;

	/* What occurs once or twice would not pay for its place in the table. */
	for (Size slot = 0; slot < (Size) 1 << trainer->slot_bits; slot++)
	{
		Candidate candidate = candidates[slot];

		candidates[count] = candidate;
		count += candidate.gain > 2 * (uint32) length_of(candidate.bytes | 1);
	}
	sort_candidates(candidates, count);
	memset(symbols, 0, sizeof(MtSymbols));
	for (Size i = 0; i < count && symbols->count < MAX_SYMBOLS; i++)
	{
		uint64 bytes = candidates[i].bytes;
		int length = length_of(bytes);

		if (length > 2)
		{
			if (prefix_taken[prefix_slot(bytes)])
				continue;
			prefix_taken[prefix_slot(bytes)] = true;
		}
		symbols->count++;
		symbols->bytes[symbols->count] = bytes;
		symbols->lengths[symbols->count] = (uint8) length;
	}
}

/* Evenly spaced chunks of the text, each ending in a zero byte. */
static const char *
take_sample(MtArena *arena, const char *text, Size *size)
{
	Size nchunks = SAMPLE_BYTES / SAMPLE_CHUNK;

	if (*size <= SAMPLE_BYTES)
		return text;

	char *sample = mt_arena_alloc(arena, SAMPLE_BYTES);

	for (Size i = 0; i < nchunks; i++)
	{
		memcpy(sample + i * SAMPLE_CHUNK, text + i * (*size / nchunks), SAMPLE_CHUNK);
		sample[(i + 1) * SAMPLE_CHUNK - 1] = '\0';
	}
	*size = SAMPLE_BYTES;
	return sample;
}

void
mt_symbols_train(MtSymbols *symbols, MtArena *arena, const char *text, Size size)
{
	const char *sample = take_sample(arena, text, &size);
	Trainer *trainer = mt_arena_alloc(arena, sizeof(Trainer));

	trainer->slot_bits = mt_width_of(size + size / 4 + TOKENS);
	trainer->slots = mt_arena_array(arena, Candidate, (Size) 1 << trainer->slot_bits);
	memset(symbols, 0, sizeof(MtSymbols));
	for (int round = 1; round <= TRAINING_ROUNDS; round++)
	{
		/* Early rounds find only the commonest symbols, and need less text. */
		Size used = round < TRAINING_ROUNDS - 1 ? size / 3 : size;

		memset(trainer->slots, 0, sizeof(Candidate) << trainer->slot_bits);
		build_matcher(&trainer->matcher, symbols);
		count_gains(trainer, symbols, sample, used, round < TRAINING_ROUNDS);
		keep_best(trainer, symbols);
	}
}

void
mt_symbols_write(const MtSymbols *symbols, MtBytesOut *out)
{
	mt_put_unsigned(out, symbols->count);
	mt_put_bytes(out, symbols->lengths + 1, symbols->count);
	for (int code = 1; code <= symbols->count; code++)
		mt_put_bytes(out, &symbols->bytes[code], symbols->lengths[code]);
}

void
mt_symbols_read(MtSymbols *symbols, MtBytesIn *in)
{
	Size total = 0;
	int longest = 0;

	memset(symbols, 0, sizeof(MtSymbols));
	symbols->count = (int) mt_get_bounded(in, 0, MAX_SYMBOLS);
	memcpy(symbols->lengths + 1, mt_get_bytes(in, symbols->count), symbols->count);
	for (int code = 1; code <= symbols->count; code++)
	{
		total += symbols->lengths[code];
		longest = Max(longest, symbols->lengths[code]);
	}
	if (longest > MT_SYMBOL_MAX_BYTES)
		mt_input_damaged(in, "A symbol is too long.");

	const char *next = mt_get_bytes(in, total);

	for (int code = 1; code <= symbols->count; next += symbols->lengths[code++])
		symbols->bytes[code] =
			mt_load64(next) & mt_width_mask(8 * symbols->lengths[code]);
}
