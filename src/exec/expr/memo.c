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

/* A lookup in a table that the processor's cache holds, and in a larger one. */
#define CACHED_ANSWERS 4096
#define NEAR_SECONDS 20e-9
#define FAR_SECONDS 100e-9

typedef struct Answer
{
	Datum value;
	bool isnull;
	uint16 key_size;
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
	bool pays;

	int lookups; /* in this round */
	int misses;
	int timed_calls;
	instr_time call_time;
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

/* Write the arguments that vary; return their size, or -1 if it is too large. */
static int
make_key(char *key, const MtCall *call, int entry)
{
	Size used = 0;

	for (int a = 0; a < call->expr->nargs; a++)
	{
		const MtExpr *input = call->expr->args[a];
		const MtVector *arg = call->args[a];
		int i = mt_arg_index(arg, entry);
		bool isnull = mt_vector_entry_is_null(arg, i);
		bool by_reference = arg->rep == MT_REP_POINTER && !isnull;

		if (input->invariant)
			continue;

		Size size =
			by_reference ? datumGetSize(arg->datums[i], false, input->type.length) : 8;

		if (used + size + 3 > MAX_KEY_SIZE)
			return -1;
		key[used++] = (char) (isnull ? -1 : (int) arg->rep);
		if (isnull)
			continue;
		if (arg->rep == MT_REP_DECIMAL)
		{
			key[used++] = (char) arg->scale;
			key[used++] = (char) (arg->display_scales ? arg->display_scales[i] : -1);
		}
		if (by_reference)
			memcpy(key + used, DatumGetPointer(arg->datums[i]), size);
		else
			memcpy(key + used, &arg->ints[i], 8);
		used += size;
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
remember(MtMemo *memo, uint64 hash, MtBytes key, const MtType *type, Datum value,
		 bool isnull)
{
	Size head = MAXALIGN(offsetof(Answer, key) + key.length);
	Size size = isnull || type->by_value ? 0 : datumGetSize(value, false, type->length);
	bool crowded = memo->count * 2 >= memo->capacity;
	int64 needed = (int64) (TYPEALIGN(32, head + size) +
							(crowded ? 2 * memo->capacity * sizeof(Bucket) : 0));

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
	result->key_size = (uint16) key.length;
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
	INSTR_TIME_ACCUM_DIFF(memo->call_time, end, start);
	memo->timed_calls++;
	return value;
}

static void
end_round(MtMemo *memo)
{
	double call_seconds = INSTR_TIME_GET_DOUBLE(memo->call_time) / memo->timed_calls;
	int hits = memo->lookups - memo->misses;

	double lookup_seconds = memo->count <= CACHED_ANSWERS ? NEAR_SECONDS : FAR_SECONDS;

	memo->pays = hits * call_seconds > memo->lookups * lookup_seconds;
	memo->lookups = memo->misses = 0;
}

Datum
mt_memo_entry(MtMemo *memo, const MtCall *call, int entry, bool *isnull)
{
	char buffer[MAX_KEY_SIZE];
	MtBytes key = {buffer, make_key(buffer, call, entry)};

	if (key.length < 0)
		return mt_fallback_entry(call, entry, isnull);
	if (memo->lookups == ROUND_LOOKUPS)
		end_round(memo);
	memo->lookups++;

	uint64 hash = mt_mix_bytes(0, key);

	for (uint64 at = hash;; at++)
	{
		const Bucket *bucket = &memo->buckets[at & (memo->capacity - 1)];
		const Answer *result = bucket->result;

		if (result == NULL)
			break;
		if (bucket->hash == hash &&
			mt_bytes_equal(key, (MtBytes){result->key, result->key_size}))
		{
			*isnull = result->isnull;
			return result->value;
		}
	}

	Datum value = compute(memo, call, entry, isnull);

	remember(memo, hash, key, &call->expr->type, value, *isnull);
	return value;
}
