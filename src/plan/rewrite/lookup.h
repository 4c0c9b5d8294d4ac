/*
 * lookup.h
 *		A correlated subquery, computed for many outer rows at once.
 *
 * Its WHERE must compare expressions of its own rows with keys, which are
 * expressions of one outer relation.  The lookup is a subquery with one row for
 * each value of the keys, and that relation is left-joined to it.
 *
 * If all the comparisons are equalities, it can group its rows by its own side of
 * them.  Otherwise, or to skip the rows that nobody will ask for, it joins them to
 * the distinct keys of a second scan of the relation, and groups by those.
 */
#ifndef MT_LOOKUP_H
#define MT_LOOKUP_H

#include "plan/rewrite/rules.h"

typedef struct MtCorrelation
{
	Query *rows;	   /* the subquery without the comparisons */
	List *comparisons; /* OpExprs of the subquery, with the key on the right */
	const Var *anchor; /* a column in a key */
	bool by_equality;  /* alone */
	bool has_equality;
} MtCorrelation;

typedef struct MtLookup
{
	Query *query;
	RangeTblEntry *entry;
	int relation; /* the outer one */
	JoinExpr *join;
} MtLookup;

/*
 * Returns false unless the subquery is correlated only so, and has one group at
 * most.
 */
extern bool mt_correlation_find(const Query *outer, const Query *subquery,
								MtCorrelation *correlation);

/*
 * The keys of the relation's rows that pass the conditions, or NULL if a second scan
 * might not find the same.
 */
extern Query *mt_wanted_keys(const Query *outer, const MtCorrelation *correlation,
							 List *conditions);

/*
 * The lookup starts with the keys as its only columns, and groups by them.  It is
 * added to the outer query's range table, and its join is not yet in the tree.
 */
extern MtLookup *mt_lookup_create(Query *outer, const MtCorrelation *correlation,
								  Query *wanted_keys);

/* Give the lookup a column.  Returns a reference to it from the outer query. */
extern Var *mt_lookup_column(MtLookup *lookup, Expr *expr);

/* Where a relation is in a join tree, and whether an outer join can null it. */
extern Node **mt_find_relation(Node **tree, int relation, bool *nullable);

#endif
