/*
 * idset.c
 *		A set of row ids: a bit for each id, in the stretches that have any.
 */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "rows/idset.h"

#define STRETCH_IDS 4096

typedef struct Stretch
{
	uint32 number;
	char status;
	uint64 *words;
} Stretch;

#define SH_PREFIX stretches
#define SH_ELEMENT_TYPE Stretch
#define SH_KEY_TYPE uint32
#define SH_KEY number
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct MtIdSet
{
	MemoryContext context;
	stretches_hash *stretches;
	uint64 count;

	/* The stretch last used. */
	uint32 number;
	uint64 *words;
};

MtIdSet *
mt_idset_create(void)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "mergetree row ids", ALLOCSET_DEFAULT_SIZES);
	MtIdSet *set = MemoryContextAllocZero(context, sizeof(MtIdSet));

	set->context = context;
	set->stretches = stretches_create(context, 16, NULL);
	return set;
}

void
mt_idset_destroy(MtIdSet *set)
{
	MemoryContextDelete(set->context);
}

/* The word that holds the id's bit.  NULL if there is none and create is false. */
static inline uint64 *
word_of(MtIdSet *set, MtRowId id, bool create)
{
	uint32 number = id / STRETCH_IDS;

	if (set->words == NULL || set->number != number)
	{
		Stretch *stretch = stretches_lookup(set->stretches, number);

		if (stretch == NULL)
		{
			bool found;

			if (!create)
				return NULL;
			stretch = stretches_insert(set->stretches, number, &found);
			stretch->words = MemoryContextAllocZero(set->context, STRETCH_IDS / 8);
		}
		set->number = number;
		set->words = stretch->words;
	}
	return &set->words[id % STRETCH_IDS / 64];
}

void
mt_idset_add(MtIdSet *set, MtRowId id)
{
	uint64 *word = word_of(set, id, true);

	set->count += !(*word >> (id % 64) & 1);
	*word |= UINT64CONST(1) << (id % 64);
}

void
mt_idset_add_range(MtIdSet *set, MtRowId first, MtRowId last)
{
	for (MtRowId id = first; id <= last; id++)
	{
		CHECK_FOR_INTERRUPTS();
		mt_idset_add(set, id);
	}
}

void
mt_idset_remove(MtIdSet *set, MtRowId id)
{
	if (!mt_idset_has(set, id))
		return;
	*word_of(set, id, false) &= ~(UINT64CONST(1) << (id % 64));
	set->count--;
}

bool
mt_idset_has(MtIdSet *set, MtRowId id)
{
	const uint64 *word = word_of(set, id, false);

	return word != NULL && (*word >> (id % 64) & 1);
}

uint64
mt_idset_count(const MtIdSet *set)
{
	return set->count;
}
