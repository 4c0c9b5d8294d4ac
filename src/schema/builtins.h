/*
 * builtins.h
 *		Families of PostgreSQL's own types, and the outcomes of comparing two values.
 */
#ifndef MT_BUILTINS_H
#define MT_BUILTINS_H

#include "catalog/pg_type.h"

static inline bool
mt_is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static inline bool
mt_is_exact_number(Oid type)
{
	return mt_is_integer(type) || type == NUMERICOID;
}

static inline bool
mt_is_datetime(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* A comparison operator is the set of the outcomes that make it true. */
typedef enum MtOutcome
{
	MT_LESS = 1,
	MT_EQUAL = 2,
	MT_GREATER = 4
} MtOutcome;

/* The same comparison, with its sides exchanged. */
static inline int
mt_outcomes_commuted(int outcomes)
{
	return (outcomes & MT_EQUAL) | (outcomes & MT_LESS ? MT_GREATER : 0) |
		   (outcomes & MT_GREATER ? MT_LESS : 0);
}

#endif
