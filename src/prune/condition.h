/*
 * condition.h
 *		What a query's filter says about which rows need reading.
 *
 * A condition is a tree of AND and OR over ranges, sets of tuples and NULL
 * tests, each on a column, a sort key expression or the partition expression.
 * What it cannot express becomes "unknown", so it is never wrong, only vague.
 * Given the bounds of some rows it answers three ways: none matches, some may,
 * or all do.  It compares with the type's btree operator family and collation.
 *
 * Nothing is evaluated before the first row is asked for, so a condition is
 * cheap to make, and parameters need not be set yet.
 */
#ifndef MT_CONDITION_H
#define MT_CONDITION_H

#include "nodes/execnodes.h"

#include "column/vector.h"

typedef struct MtCondition MtCondition;

/* Bit i stands for qual i.  Nothing is ever claimed of quals past the 64th. */
typedef uint64 MtQualSet;

static inline bool
mt_qual_set_has(MtQualSet set, int qual)
{
	return qual < 64 && ((set >> qual) & 1) != 0;
}

/* The setting mergetree.prune.  While it is off, conditions know nothing. */
extern bool mt_prune_enabled;

extern void mt_condition_init(void);

/*
 * A condition for the implicitly ANDed quals (possibly NIL), whose Vars all
 * belong to the table and have varattno = attnum.  It lives in the current
 * memory context, and keeps the list.
 *
 * The first ntrusted quals may see every row: those of the lowest security
 * level.  Later ones are used only if they are leakproof.
 *
 * Parameters and stable functions are evaluated through parent, which needs an
 * ExprContext.  With no parent only constants count.
 */
extern MtCondition *mt_condition_create(Relation rel, List *quals, int ntrusted,
										PlanState *parent);

/* A new condition on the same quals, in which only constants count. */
extern MtCondition *mt_condition_without_parameters(const MtCondition *condition);

/*
 * Before a rescan: forget the values of parameters, and whatever was added at
 * run time.
 */
extern void mt_condition_reset(MtCondition *condition);

/*
 * Hints added at run time, before or during a scan.  The reader may still
 * return rows that they rule out.  Values have the column's type (for integers, any
 * width), compare by its default ordering and collation, and are copied.
 */
typedef struct MtRangeHint
{
	bool has_lower;
	bool has_upper;
	Datum lower; /* inclusive */
	Datum upper; /* inclusive */
	bool keep_nulls;
} MtRangeHint;

/* Calling it again narrows the column's range further, in constant memory. */
extern void mt_condition_add_range(MtCondition *condition, AttrNumber attnum,
								   const MtRangeHint *range);

#define MT_MAX_PUSHED_KEYS 100000

/*
 * Only rows whose columns equal one of nrows tuples are wanted.  values[c] has
 * column c of every tuple; none is NULL, order and repeats do not matter.  The
 * set is sorted, so more than MT_MAX_PUSHED_KEYS do not repay the cost.  It
 * narrows granules to rows only if added before the first batch.
 */
extern void mt_condition_add_set(MtCondition *condition, int ncolumns,
								 const AttrNumber *attnums, const Datum *const *values,
								 int nrows);

/*
 * Whether a set on these columns can do more than a range on each would: it
 * holds the first sort key column, or one with a bloom filter.
 */
extern bool mt_condition_wants_set(const MtCondition *condition, int ncolumns,
								   const AttrNumber *attnums);

/*
 * Only rows with the sort key of this one, indexed by attnum - 1, are wanted.
 * Unlike the other hints, it counts even while mergetree.prune is off.
 */
extern void mt_condition_add_key_of(MtCondition *condition, const Datum *values,
									const bool *nulls);

/* The quals that pruning can use, for EXPLAIN.  It evaluates nothing. */
extern List *mt_condition_useful_quals(MtCondition *condition);

#endif
