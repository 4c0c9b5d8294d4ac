/*
 * set.h
 *		A fixed set of values or tuples, in which to look up a call's entries.
 */
#ifndef MT_EXPR_SET_H
#define MT_EXPR_SET_H

#include "exec/expr/compare.h"

/* Up to this many words are compared one by one, and so few tuples stay an OR. */
#define MT_FEW_MEMBERS 4

typedef struct MtSet
{
	int width;
	MtComparand *comparands;
	int count;
	Datum *members; /* count tuples of width words */
	int scale;		/* of decimal words */

	uint32 *buckets; /* a member's number plus one */
	uint64 mask;
	int64 min; /* the rest is for single words */
	int64 max;
	uint64 *bitmap;
} MtSet;

/* The caller sets the comparands and the members, at least one, and then indexes it. */
extern MtSet *mt_set_create(int width, int count);
extern void mt_set_index(MtSet *set);

/* For single values made by mt_set_member, before the set is indexed. */
extern void mt_set_drop_repeats(MtSet *set);

/* The entries that are in the set.  The bit of one with a null is arbitrary. */
extern const uint64 *mt_set_probe(const MtSet *set, const MtCall *call,
								  const MtVector *const *keys);

/* Does the member equal entry i of the keys, in all keys that are not null? */
extern bool mt_set_member_matches(const MtSet *set, int member,
								  const MtVector *const *keys, int i);

/* A member for a value that is not null; a copy, if it is passed by reference. */
extern Datum mt_set_member(Datum value, bool by_value, int length);

#endif
