/*
 * node.h
 *		The inside of a condition, shared by the files of this stage.
 *
 * NOT is pushed down to the leaves, so a node says only for which rows a qual
 * is true; false and NULL are the same to it.
 */
#ifndef MT_PRUNE_NODE_H
#define MT_PRUNE_NODE_H

#include "part/key.h"
#include "prune/condition.h"
#include "schema/builtins.h"

/* What is known about a term over some rows.  It may claim too much, never less. */
typedef struct MtExtent
{
	bool nulls;	 /* some may be NULL */
	bool values; /* some may not be */
	bool has_min;
	bool has_max;
	Datum min;
	Datum max;
} MtExtent;

#define MT_ANY_EXTENT ((MtExtent){.nulls = true, .values = true})

static inline MtExtent
mt_point_extent(Datum value, bool isnull)
{
	return (MtExtent){isnull, !isnull, !isnull, !isnull, value, value};
}

/* Something that parts keep bounds of: a column, a key or the partition key. */
typedef struct MtTerm
{
	const MtRowExpr *expr; /* NULL for a column */
	int column;			   /* or -1 */
	int key;			   /* or -1 */
	bool is_partition;
	bool follows_key; /* rows with equal sort keys have equal values */
	bool tested;	  /* some leaf looks at it */

	MtType type;
	Oid collation;
	Oid opfamily;
	Oid opcintype;
	FmgrInfo *compare;

	MtExtent extent; /* of the rows being tested */
} MtTerm;

/* An end of a range.  On a term with int_order it is always inclusive. */
typedef struct MtBound
{
	bool present;
	bool inclusive;
	Datum value;
	FmgrInfo *compare; /* the term's type with the value's; NULL for integers */
} MtBound;

typedef struct MtRange
{
	MtTerm *term;
	MtBound lower;
	MtBound upper;
	bool keep_nulls; /* only in hints */
} MtRange;

/* Tuples of values of the terms' own types, none NULL. */
typedef struct MtTuples
{
	int width;
	int count;
	MtTerm **terms;
	Datum *values; /* tuple after tuple */
} MtTuples;

typedef enum MtPruneNodeKind
{
	MT_PRUNE_FALSE,
	MT_PRUNE_TRUE,
	MT_PRUNE_UNKNOWN,
	MT_PRUNE_AND,
	MT_PRUNE_OR,
	MT_PRUNE_RANGE, /* this and those after it test terms */
	MT_PRUNE_SET,
	MT_PRUNE_IS_NULL
} MtPruneNodeKind;

typedef struct MtPruneNode
{
	MtPruneNodeKind kind;
	bool loose;	   /* true of more rows than the qual that it stands for */
	bool in_spans; /* true of every row inside the condition's spans */
	union
	{
		List *children;
		MtRange range;
		MtTerm *null_term;
		struct
		{
			MtTuples set;	 /* ascending and distinct; terms in sort key order */
			uint64 **hashes; /* per term, if it has a bloom filter */
		};
	};
} MtPruneNode;

/* The same tuples, grouped by the partition that each would be stored in. */
typedef struct MtSplit
{
	MtTuples tuples; /* within a partition, in their original order */
	Datum *partitions;
	bool *partition_nulls;
	SortSupportData order;
} MtSplit;

/*
 * The stretches of the sort order that hold every wanted row.  Each is one of
 * the prefixes, followed by a value of the next key that is in all the ranges.
 */
typedef struct MtSpans
{
	MtTuples prefixes; /* in stored order; one empty tuple if there is no prefix */
	int nranges;
	MtRange *ranges;
} MtSpans;

struct MtCondition
{
	const MtSchema *schema;
	List *quals;
	int ntrusted;
	PlanState *parent;
	MemoryContext context;

	List *terms;
	MtTerm **column_terms;
	List *parameters; /* ExprStates, in the order of their first use */
	int next_parameter;
	MtEvaluator *partition_evaluator;
	MtEvaluator *key_evaluators[MT_MAX_SORT_KEYS];

	/* The rest lasts until a reset, in bound_context. */
	MemoryContext bound_context;
	bool bound;
	bool knows_something;
	List *conjuncts; /* a node for each qual, then the hints */
	List *hints;
	bool hinted_late; /* after the spans were derived */
	bool has_bloom_hashes;

	MtSpans *spans;			/* NULL if the sort key gives none */
	MtQualSet span_quals;	/* true of every row inside them */
	MtTuples near_prefixes; /* those that the granule last tested may hold */
	Datum *near_buffer;
	bool granule_in_span; /* one of them holds all its rows */
	MtSplit *span_split;
	MtSplit *set_split; /* of some other set, if the spans cannot be split */

	/* How many leading keys have to be tested, beyond what the spans do. */
	int residual_keys;
	MtTerm *key_terms[MT_MAX_SORT_KEYS];
};

/* condition.c */
extern MtEvaluator *mt_key_evaluator(MtCondition *condition, int key);
extern MtEvaluator *mt_partition_evaluator(MtCondition *condition);

/* term.c.  Each returns NULL if there is no such term, or it has no order. */
extern MtTerm *mt_column_term(MtCondition *condition, int column);
extern MtTerm *mt_key_term(MtCondition *condition, int key);
extern MtTerm *mt_find_term(MtCondition *condition, Expr *expr);
/* The key that holds a column's values under another collation, if none has its own. */
extern MtTerm *mt_recollated_term(MtCondition *condition, const MtTerm *column);

extern Expr *mt_strip_relabel(Expr *expr);

/* A Datum of a type with int_order, whichever macro made it. */
extern int64 mt_datum_int(Datum value, int length);
extern bool mt_term_holds_int(const MtTerm *term, int64 value);

static inline int
mt_compare_with(const MtTerm *term, FmgrInfo *compare, Datum a, Datum b)
{
	if (term->type.int_order)
		return ((int64) a > (int64) b) - ((int64) a < (int64) b);

	int32 result = DatumGetInt32(FunctionCall2Coll(compare, term->collation, a, b));

	return (result > 0) - (result < 0);
}

static inline int
mt_term_compare(const MtTerm *term, Datum a, Datum b)
{
	return mt_compare_with(term, term->compare, a, b);
}

static inline bool
mt_below_range(const MtRange *range, Datum value)
{
	const MtBound *bound = &range->lower;

	return bound->present && mt_compare_with(range->term, bound->compare, value,
											 bound->value) < (int) !bound->inclusive;
}

static inline bool
mt_above_range(const MtRange *range, Datum value)
{
	const MtBound *bound = &range->upper;

	return bound->present && mt_compare_with(range->term, bound->compare, value,
											 bound->value) >= (int) bound->inclusive;
}

static inline const Datum *
mt_tuple(const MtTuples *tuples, int index)
{
	return tuples->values + (Size) index * tuples->width;
}

/* node.c.  These simplify as they build. */
extern MtPruneNode *mt_prune_make(MtPruneNodeKind kind);
extern MtPruneNode *mt_prune_and(List *children);
extern MtPruneNode *mt_prune_or(List *children);
extern MtPruneNode *mt_prune_range(MtTerm *term, MtBound lower, MtBound upper);
extern MtPruneNode *mt_prune_int_range(MtTerm *term, int64 low, int64 high);
extern MtPruneNode *mt_prune_is_null(MtTerm *term);

/* It takes over the arrays, which may be in any order. */
extern MtPruneNode *mt_prune_set(MtTuples tuples);
extern MtPruneNode *mt_prune_point(MtTerm *term, Datum value);

/* Sort and drop repeats.  With keys, term i goes in the direction of keys[i]. */
extern void mt_tuples_sort(MtTuples *tuples, const MtKey *keys);

/* The nodes under any nesting of ANDs. */
extern List *mt_prune_flatten_and(List *nodes);

/* constant.c */
extern bool mt_is_constant(const MtCondition *condition, Expr *expr);

/*
 * Sets *value, detoasted and in the current memory context, and returns NULL.  If there
 * is no value, returns the node that a comparison with the expression becomes.
 */
extern MtPruneNode *mt_evaluate_constant(MtCondition *condition, Expr *expr,
										 Datum *value);

/* build.c.  A dry run evaluates nothing, and tells only whether the qual is known. */
extern MtPruneNode *mt_build_qual(MtCondition *condition, Expr *qual, bool dry_run);

/* The whole numbers from low to high.  The ends of int64 mean "no bound". */
typedef struct MtInterval
{
	int64 low;
	int64 high;
	bool loose;
} MtInterval;

/* monotonic.c */

/* The whole numbers with an outcome against a number from below to above. */
extern MtInterval mt_interval_of(int outcomes, int64 below, int64 above);

/* The rows for which an expression, through monotonic functions, is in an interval. */
extern MtPruneNode *mt_build_preimage(MtCondition *condition, Expr *expr,
									  MtInterval wanted);

extern bool mt_has_preimage(MtCondition *condition, Expr *expr);

/* The rows whose date or timestamp has one of the outcomes against another type's. */
extern MtPruneNode *mt_build_datetime_comparison(MtCondition *condition, Expr *expr,
												 Oid type, Oid value_type, int64 value,
												 int outcomes);

/* pattern.c */
extern bool mt_is_pattern_match(Oid function);

/* The term in whose order the texts with a given start lie together, or NULL. */
extern MtTerm *mt_pattern_term(MtCondition *condition, Expr *expr, Oid collation);
extern MtPruneNode *mt_build_pattern(MtTerm *term, Oid function, Oid collation,
									 Datum pattern, bool negate);

/* spans.c */
extern void mt_derive_spans(MtCondition *condition);

/* split.c.  NULL unless the tuples decide the partition, and that is safe to ask. */
extern MtSplit *mt_split_tuples(MtCondition *condition, const MtTuples *tuples);
extern MtTuples mt_split_find(MtSplit *split, Datum partition, bool isnull);

/* verdict.c */

/* Whether the tuple's values, from a term on, are within their terms' extents. */
extern bool mt_tuple_in_extents(const MtTuples *set, int index, int from_term);
typedef enum MtVerdict
{
	MT_NO_ROWS,
	MT_SOME_ROWS,
	MT_ALL_ROWS
} MtVerdict;

typedef struct MtBloomProbe
{
	struct MtPart *part;
	int granule;
} MtBloomProbe;

/* Test the rows that the terms' extents describe.  probe may be NULL. */
extern MtVerdict mt_prune_test(const MtPruneNode *node, const MtBloomProbe *probe);

/* The same for all conjuncts.  proven, if given, is complete unless no row matches. */
extern MtVerdict mt_condition_test(const MtCondition *condition,
								   const MtBloomProbe *probe, MtQualSet *proven);

#endif
