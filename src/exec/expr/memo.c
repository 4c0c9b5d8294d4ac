/*
 * memo.c
 *		A hash table from the bytes of a call's arguments to its result.
 */
#include "compat.h"

#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/datum.h"

#include "exec/expr/bytes.h"
#include "exec/expr/memo.h"

#define MAX_KEY_SIZE 1024
#define FIRST_CAPACITY 256
#define WORK_MEM_SHARE 4

/* The memo is judged after each round of lookups, by timing a few of the calls. */
#define ROUND_LOOKUPS 32768
#define TIMED_CALL_INTERVAL 64
#define CLOCK_SECONDS 20e-9	   /* which reading the clock adds */
#define MAX_CALL_SECONDS 10e-6 /* a longer one may have waited for the processor */

/* A lookup in a table that the processor's cache holds, and in a larger one. */
#define CACHED_ANSWERS 4096
#define NEAR_SECONDS 10e-9
#define FAR_SECONDS 40e-9

/* While the table has room, it is trusted to find this many times as much later. */
#define PROMISE 4

#define PREFETCH_DISTANCE 8

/* A key has one of these for each argument that varies, followed by its bytes. */
typedef struct Form
{
	uint16 length;
	uint8 scale; /* or one of the two below */
	uint8 display_scale;
} Form;

#define NULL_VALUE PG_UINT8_MAX
#define NOT_DECIMAL (PG_UINT8_MAX - 1)

typedef struct Answer
{
	Datum value;
	bool isnull;
	char key[FLEXIBLE_ARRAY_MEMBER];
} Answer;

typedef struct Bucket
{
	uint64 hash;
	const Answer *result;
} Bucket;

struct MtMemo
{
	MtArena *arena;
	Bucket *buckets;
	uint64 capacity;
	uint64 count;
	int64 bytes_left;
	bool is_full;
	bool pays;

	int lookups; /* in this round */
	int misses;
	int timed_calls;
	double call_seconds;
};

MtMemo *
mt_memo_create(MtArena *arena)
{
	MtMemo *memo = mt_arena_alloc0(arena, sizeof(MtMemo));

	memo->arena = arena;
	memo->capacity = FIRST_CAPACITY;
	memo->buckets = mt_arena_array0(arena, Bucket, FIRST_CAPACITY);
	memo->bytes_left = (int64) work_mem * 1024 / WORK_MEM_SHARE;
	memo->pays = true;
	return memo;
}

bool
mt_memo_pays(const MtMemo *memo)
{
	return memo->pays;
}

static inline Form
form_of(const MtCall *call, int a, int entry, MtBytes *bytes)
{
	const MtVector *arg = call->args[a];
	int i = mt_arg_index(arg, entry);
	Form form = {.scale = NOT_DECIMAL};

	*bytes = (MtBytes){(const char *) &arg->ints[i], sizeof(int64)};
	if (mt_vector_entry_is_null(arg, i))
	{
		form.scale = NULL_VALUE;
		bytes->length = 0;
	}
	else if (arg->rep == MT_REP_DECIMAL)
	{
		form.scale = (uint8) arg->scale;
		form.display_scale = (uint8) mt_display_scale(arg, i);
	}
	else if (arg->rep == MT_REP_POINTER)
	{
		int length = call->expr->args[a]->type.length;

		*bytes = length == -1
					 ? mt_varlena_bytes(arg->datums[i])
					 : (MtBytes){DatumGetPointer(arg->datums[i]),
								 (int) datumGetSize(arg->datums[i], false, length)};
	}
	form.length = (uint16) Min(bytes->length, MAX_KEY_SIZE);
	return form;
}

#define FOR_VARYING_ARGS(call)                                                         \
	for (int a = 0; a < (call)->expr->nargs; a++)                                      \
		if (!(call)->expr->args[a]->invariant)

static const uint64 *
hash_entries(const MtCall *call, const bool *skipped)
{
	uint64 *hashes = mt_arena_array0(call->arena, uint64, call->n + PREFETCH_DISTANCE);
	MtBytes bytes;

	FOR_VARYING_ARGS(call)
	{
		for (int i = 0; i < call->n; i++)
			if (!skipped[i] && form_of(call, a, i, &bytes).length < MAX_KEY_SIZE)
				hashes[i] = mt_mix_bytes(hashes[i], bytes);
	}
	return hashes;
}

static inline bool
is_key_of(const char *key, const MtCall *call, int entry)
{
	FOR_VARYING_ARGS(call)
	{
		MtBytes bytes;
		Form form = form_of(call, a, entry, &bytes);

		if (memcmp(key, &form, sizeof(Form)) != 0 ||
			!mt_same_bytes(key + sizeof(Form), bytes.data, bytes.length))
			return false;
		key += sizeof(Form) + bytes.length;
	}
	return true;
}

/* Returns its size, or -1 if it is too large. */
static int
make_key(char *key, const MtCall *call, int entry)
{
	Size used = 0;

	FOR_VARYING_ARGS(call)
	{
		MtBytes bytes;
		Form form = form_of(call, a, entry, &bytes);

		if (used + sizeof(Form) + bytes.length > MAX_KEY_SIZE)
			return -1;
		memcpy(key + used, &form, sizeof(Form));
		memcpy(key + used + sizeof(Form), bytes.data, bytes.length);
		used += sizeof(Form) + bytes.length;
	}
	return (int) used;
}

static void
place(MtMemo *memo, Bucket bucket)
{
	uint64 at = bucket.hash;

	while (memo->buckets[at & (memo->capacity - 1)].result != NULL)
		at++;
	memo->buckets[at & (memo->capacity - 1)] = bucket;
}

static void
grow(MtMemo *memo)
{
	const Bucket *old = memo->buckets;
	uint64 old_capacity = memo->capacity;

	memo->capacity *= 2;
	memo->buckets = mt_arena_array0(memo->arena, Bucket, memo->capacity);
	for (uint64 b = 0; b < old_capacity; b++)
		if (old[b].result != NULL)
			place(memo, old[b]);
}

static void
remember(MtMemo *memo, uint64 hash, const MtCall *call, int entry, Datum value,
		 bool isnull)
{
	const MtType *type = &call->expr->type;
	char buffer[MAX_KEY_SIZE];
	MtBytes key = {buffer, make_key(buffer, call, entry)};

	if (key.length < 0)
		return;

	Size head = MAXALIGN(offsetof(Answer, key) + key.length);
	Size size = isnull || type->by_value ? 0 : datumGetSize(value, false, type->length);
	bool crowded = memo->count * 2 >= memo->capacity;
	int64 needed = (int64) (TYPEALIGN(32, head + size) +
							(crowded ? 2 * memo->capacity * sizeof(Bucket) : 0));

	memo->is_full = needed > memo->bytes_left && head + size < 2 * MAX_KEY_SIZE;
	if (needed > memo->bytes_left)
		return;
	memo->bytes_left -= needed;
	if (crowded)
		grow(memo);

	Answer *result = mt_arena_alloc(memo->arena, head + size);

	if (size > 0)
		value = PointerGetDatum(
			memcpy((char *) result + head, DatumGetPointer(value), size));
	result->value = value;
	result->isnull = isnull;
	memcpy(result->key, key.data, key.length);
	place(memo, (Bucket){hash, result});
	memo->count++;
}

static Datum
compute(MtMemo *memo, const MtCall *call, int entry, bool *isnull)
{
	instr_time start;
	instr_time end;

	if (memo->misses++ % TIMED_CALL_INTERVAL != 0)
		return mt_fallback_entry(call, entry, isnull);
	INSTR_TIME_SET_CURRENT(start);

	Datum value = mt_fallback_entry(call, entry, isnull);

	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	memo->call_seconds += Min(INSTR_TIME_GET_DOUBLE(end), MAX_CALL_SECONDS);
	memo->timed_calls++;
	return value;
}

static void
end_round(MtMemo *memo)
{
	double call_seconds = memo->call_seconds / memo->timed_calls;
	double lookup_seconds = memo->count <= CACHED_ANSWERS ? NEAR_SECONDS : FAR_SECONDS;
	int hits = memo->lookups - memo->misses;

	if (!memo->is_full)
		hits = Min(hits * PROMISE, memo->lookups);
	memo->pays = hits * (call_seconds - CLOCK_SECONDS) > memo->lookups * lookup_seconds;
	memo->lookups = memo->misses = 0;
}

static inline const Answer *
look_up(const MtMemo *memo, uint64 hash, const MtCall *call, int entry)
{
	for (uint64 at = hash;; at++)
	{
		const Bucket *bucket = &memo->buckets[at & (memo->capacity - 1)];

		if (bucket->result == NULL ||
			(bucket->hash == hash && is_key_of(bucket->result->key, call, entry)))
			return bucket->result;
	}
}

void
mt_memo_compute(MtMemo *memo, const MtCall *call, Datum *values, bool *nulls)
{
	const uint64 *hashes = hash_entries(call, nulls);

	for (int i = 0; i < call->n; i++)
	{
		uint64 mask = memo->capacity - 1;

		if (nulls[i])
			continue;
		__builtin_prefetch(&memo->buckets[hashes[i + PREFETCH_DISTANCE] & mask]);
		__builtin_prefetch(
			memo->buckets[hashes[i + PREFETCH_DISTANCE / 2] & mask].result);

		const Answer *answer = look_up(memo, hashes[i], call, i);

		memo->lookups++;
		if (answer != NULL)
		{
			values[i] = answer->value;
			nulls[i] = answer->isnull;
			continue;
		}
		values[i] = compute(memo, call, i, &nulls[i]);
		if (!memo->is_full)
			remember(memo, hashes[i], call, i, values[i], nulls[i]);
	}
	if (memo->lookups >= ROUND_LOOKUPS)
		end_round(memo);
}
