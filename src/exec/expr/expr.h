/*
 * expr.h
 *		Evaluate PostgreSQL expressions and filters over batches.
 *
 * Any expression compiles.  A node with a kernel runs as a dense loop, once per
 * dictionary entry where it can; any other is handed to PostgreSQL, row by row
 * or entry by entry, inside the same batch.  Values and errors are those of
 * PostgreSQL's executor: a branch of CASE, COALESCE, AND or OR that may fail
 * sees only the rows that reach it.
 *
 * Column i of a batch is the Var with varattno i + 1, whatever its varno.  There
 * are no system or whole-row Vars, aggregates, window or set-returning
 * functions.  A SubPlan is evaluated by PostgreSQL, through the parent.
 */
#ifndef MT_EXPR_H
#define MT_EXPR_H

#include "nodes/execnodes.h"

#include "column/batch.h"

/*
 * Expressions over one input.  Those compiled in the same scope compute their
 * common subexpressions once per batch.
 */
typedef struct MtExprScope MtExprScope;
typedef struct MtExpr MtExpr;
typedef struct MtFilter MtFilter;

/*
 * The scope lives in the current memory context.  Parameters come through
 * parent, and are not read before the first evaluation.
 */
extern MtExprScope *mt_expr_scope_create(PlanState *parent);

/* Call before evaluating over another batch than the last. */
extern void mt_expr_scope_next_batch(MtExprScope *scope);

/* Before a rescan: forget parameters and all that was computed from them. */
extern void mt_expr_scope_rescan(MtExprScope *scope);

/* For EXPLAIN: the subexpressions that have no kernel. */
extern List *mt_expr_scope_fallbacks(const MtExprScope *scope);

extern MtExpr *mt_expr_compile(MtExprScope *scope, Expr *expr);

/* The result is in the batch's arena, and of any shape. */
extern const MtVector *mt_expr_eval(MtExpr *expr, MtBatch *batch);

/*
 * The same for some rows, as MtBatchLoad takes them: only those rows of the
 * inputs are loaded.
 */
extern const MtVector *mt_expr_eval_rows(MtExpr *expr, MtBatch *batch,
										 const MtRow *rows, int nrows);

/* As mt_batch_unpacked(): numerics that may be unpacked, or NULL if none can be. */
extern const MtVector *mt_expr_eval_unpacked(MtExpr *expr, MtBatch *batch);

/*
 * A filter for implicitly ANDed quals.  A qual that may fail or leak sees only
 * rows that passed those before it; the others run in the order that proves
 * cheapest.
 */
extern MtFilter *mt_filter_compile(MtExprScope *scope, List *quals);

/*
 * The rows that pass: the batch itself if all do, NULL if none does.  Qual i is
 * skipped if bit i of proven is set.
 */
extern MtBatch *mt_filter_apply(MtFilter *filter, MtBatch *batch, uint64 proven);

/* Write the rows for which a boolean vector is true; return how many. */
extern int mt_select_true(const MtVector *vector, int nrows, MtRow *rows);

#endif
