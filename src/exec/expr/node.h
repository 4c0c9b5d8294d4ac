/*
 * node.h
 *		A compiled expression, as the files of this folder see it.
 *
 * compile.c picks a builder for each node of PostgreSQL's tree.  A builder
 * compiles the node's arguments and sets compute, decide or both; eval.c
 * derives the one from the other, and remembers results within a batch.
 */
#ifndef MT_EXPR_NODE_H
#define MT_EXPR_NODE_H

#include "exec/expr/expr.h"
#include "exec/expr/truth.h"

/* Cheap work is done for all rows, unless fewer than one in this many need it. */
#define MT_SPARSE_ROWS 8

/* An expression this large is not examined for safety or cost at each batch. */
#define MT_HUGE_EXPR_SIZE 256

typedef struct MtKernel MtKernel;
typedef struct MtFallback MtFallback;

struct MtExprScope
{
	PlanState *parent;
	MemoryContext context;
	List *nodes;	 /* every MtExpr */
	List *shared;	 /* those that an equal expression may reuse */
	List *fallbacks; /* Exprs without a kernel */
	uint64 batch_number;
	uint64 scan_number;
	MtArena *constants;
	MtArena *scan_arena;   /* for what depends on parameters; reset at a rescan */
	ExprContext *econtext; /* for PostgreSQL's evaluation; made on first use */
};

struct MtExpr
{
	MtExprScope *scope;
	Expr *source;
	MtType type;
	int nargs;
	MtExpr **args;
	int size; /* the nodes below it, counted once for each use */

	const MtVector *(*compute)(MtExpr *expr, MtBatch *batch);
	MtTruth (*decide)(MtExpr *expr, MtBatch *batch);

	bool invariant;	  /* one value for a whole scan */
	bool is_volatile; /* it or an argument must be evaluated for each row */
	bool infallible;  /* it raises no error, whatever its arguments do */
	bool is_shared;	  /* it has several users, so its result is remembered */
	bool was_compact; /* a column that last had far fewer entries than rows */

	int batches_until_sifting;

	Oid collation;
	const MtKernel *kernel;
	MtFallback *fallback;
	void *detail; /* the builder's own */

	/* Made from invariant arguments on first use, and forgotten at a rescan. */
	bool is_prepared;
	void *prepared;

	const MtVector *result;
	const MtBatch *result_batch;
	uint64 result_batch_number;
};

/* compile.c */
extern void mt_expr_compile_args(MtExpr *expr, List *args);

/* Does evaluating it twice give the same as evaluating it once? */
extern bool mt_expr_is_repeatable(Expr *source);

/* Has it one value for a whole scan? */
extern bool mt_expr_is_invariant(Expr *source);

/* rewrite.c: an equivalent expression that runs faster, or NULL. */
extern Expr *mt_expr_rewrite(Expr *source);

/* eval.c */
extern MtTruth mt_expr_decide(MtExpr *expr, MtBatch *batch);

/* The same, valid only for the rows in among, and no other row can make it fail. */
extern MtTruth mt_expr_decide_among(MtExpr *expr, MtBatch *batch, const uint64 *among);

/* The lengths of a column of strings, if they come sooner than it; else NULL. */
extern const MtVector *mt_expr_measure(const MtExpr *expr, MtBatch *batch,
									   MtLengthUnit unit);

/* Can it be evaluated for rows that would not reach it?  This may become true. */
extern bool mt_expr_is_safe(const MtExpr *expr);

/* Is that also faster than to pick the rows out? */
extern bool mt_expr_is_cheap(const MtExpr *expr);

/* Builders.  One that returns false has changed nothing. */
extern void mt_build_column(MtExpr *expr);
extern void mt_build_constant(MtExpr *expr);
extern void mt_build_invariant(MtExpr *expr);
extern void mt_build_call(MtExpr *expr, Oid function, Oid collation, List *args);
extern void mt_build_boolean(MtExpr *expr);
extern bool mt_build_null_test(MtExpr *expr);
extern void mt_build_boolean_test(MtExpr *expr);
extern bool mt_build_distinct(MtExpr *expr);
extern bool mt_build_case(MtExpr *expr);
extern void mt_build_coalesce(MtExpr *expr);
extern bool mt_build_nullif(MtExpr *expr);
extern bool mt_build_text_cast(MtExpr *expr);
extern bool mt_build_concatenation(MtExpr *expr);
extern bool mt_build_jsonb_path(MtExpr *expr);
extern bool mt_build_subscript(MtExpr *expr);
extern bool mt_build_in_array(MtExpr *expr);
extern bool mt_build_in_list(MtExpr *expr);
extern bool mt_build_in_subquery(MtExpr *expr);
extern bool mt_build_in_tuples(MtExpr *expr);

/* For a node that wraps an operator: the arguments are its two, then their equality. */
extern bool mt_build_over_equality(MtExpr *expr);

/* PostgreSQL evaluates the node, over vectors of its arguments or of its columns. */
extern void mt_build_opaque(MtExpr *expr);

/* The first half of that, for a builder that has a kernel for the usual case. */
extern void mt_build_over_slot(MtExpr *expr);

#endif
