/*
 * subquery.h
 *		Read what a correlated subquery would give from the columns of its lookup.
 *
 * What a subquery computes from its aggregates stays where the subquery was, and
 * is written so that the planner cannot move it into the lookup.  There it might
 * fail for a key that no row asks for.
 */
#ifndef MT_SUBQUERY_H
#define MT_SUBQUERY_H

#include "plan/rewrite/lookup.h"

typedef enum MtSubqueryKind
{
	MT_OTHER,
	MT_EXISTENCE,
	MT_AGGREGATES, /* of one group */
	MT_FIRST_ROW,  /* LIMIT 1 */
	MT_FIRST_ROWS, /* any LIMIT, in FROM */
	MT_ONLY_ROW	   /* a second one is an error */
} MtSubqueryKind;

/* One that is being replaced. */
typedef struct MtSubquery
{
	Query *query;
	MtSubqueryKind kind;
	MtCorrelation correlation;
	MtLookup *lookup;
} MtSubquery;

/* "plain" is the kind of one that only filters rows. */
extern MtSubqueryKind mt_subquery_kind(const Query *query, MtSubqueryKind plain);

/*
 * Returns true on meeting one that cannot be moved, or whose result over no rows
 * we do not know.
 */
extern bool mt_collect_aggregates(Node *node, List **aggregates);

/* Make a new lookup give the first row of each key, in the subquery's order. */
extern void mt_subquery_keep_first_rows(const MtSubquery *subquery);

/* The value of one of its columns, or of its SubLink, still at the subquery's level. */
extern Expr *mt_subquery_column(MtSubquery *subquery, Expr *expr);
extern Expr *mt_subquery_result(MtSubquery *subquery, MtSubqueryKind plain);

/*
 * An outer row may find several rows, so the host joins these where the subquery
 * was.
 */
extern void mt_subquery_select_first_rows(const MtSubquery *subquery, Query *host);

/* A function of ours that only plans call; InvalidOid if the user may not. */
extern Oid mt_second_row_function(void);
extern Oid mt_after_sort_function(void);

#endif
