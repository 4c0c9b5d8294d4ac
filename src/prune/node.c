/*
 * node.c
 *		Make the nodes of a condition, in their simplest form.
 *
 * An equality is a set of one tuple.  An OR of ANDed equalities on the same
 * terms, which is how a tuple IN arrives, thus becomes one sorted set.
 */
#include "compat.h"

#include "lib/qunique.h"
#include "miscadmin.h"

#include "prune/node.h"

MtPruneNode *
mt_prune_make(MtPruneNodeKind kind)
{
	MtPruneNode *node = palloc0(sizeof(MtPruneNode));

	node->kind = kind;
	return node;
}

MtPruneNode *
mt_prune_range(MtTerm *term, MtBound lower, MtBound upper)
{
	MtPruneNode *node = mt_prune_make(MT_PRUNE_RANGE);

	node->range = (MtRange){.term = term, .lower = lower, .upper = upper};
	return node;
}

MtPruneNode *
mt_prune_int_range(MtTerm *term, int64 low, int64 high)
{
	if (low > high)
		return mt_prune_make(MT_PRUNE_FALSE);
	if (low == high)
		return mt_prune_point(term, Int64GetDatum(low));
	return mt_prune_range(term,
						  (MtBound){low != PG_INT64_MIN, true, Int64GetDatum(low)},
						  (MtBound){high != PG_INT64_MAX, true, Int64GetDatum(high)});
}

MtPruneNode *
mt_prune_is_null(MtTerm *term)
{
	MtPruneNode *node = mt_prune_make(MT_PRUNE_IS_NULL);

	node->null_term = term;
	return node;
}

MtPruneNode *
mt_prune_point(MtTerm *term, Datum value)
{
	if (term->type.int_order && !mt_term_holds_int(term, DatumGetInt64(value)))
		return mt_prune_make(MT_PRUNE_FALSE);

	struct Point
	{
		MtPruneNode node;
		MtTerm *term;
		Datum value;
	} *point = palloc(sizeof(struct Point));

	*point = (struct Point){
		{.kind = MT_PRUNE_SET, .set = {1, 1, &point->term, &point->value}},
		term,
		value};
	return &point->node;
}

typedef struct TupleOrder
{
	const MtTuples *tuples;
	const MtKey *keys;
} TupleOrder;

static int
compare_tuples(const void *a, const void *b, void *arg)
{
	const TupleOrder *order = arg;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < order->tuples->width; i++)
	{
		int result = mt_term_compare(order->tuples->terms[i], ((const Datum *) a)[i],
									 ((const Datum *) b)[i]);

		if (result != 0)
			return order->keys != NULL && order->keys[i].descending ? -result : result;
	}
	return 0;
}

void
mt_tuples_sort(MtTuples *tuples, const MtKey *keys)
{
	TupleOrder order = {tuples, keys};
	Size size = sizeof(Datum) * tuples->width;

	if (tuples->count < 2)
		return;
	qsort_arg(tuples->values, tuples->count, size, compare_tuples, &order);
	tuples->count =
		(int) qunique_arg(tuples->values, tuples->count, size, compare_tuples, &order);
}

static bool
term_precedes(const MtTerm *a, const MtTerm *b)
{
	if (a->key != b->key)
		return (unsigned) a->key < (unsigned) b->key;
	return (unsigned) a->column < (unsigned) b->column;
}

static void
swap_terms(MtTuples *tuples, int a, int b)
{
	MtTerm *term = tuples->terms[a];

	tuples->terms[a] = tuples->terms[b];
	tuples->terms[b] = term;
	for (int i = 0; i < tuples->count; i++)
	{
		Datum *tuple = tuples->values + (Size) i * tuples->width;
		Datum value = tuple[a];

		tuple[a] = tuple[b];
		tuple[b] = value;
	}
}

static void
arrange_terms(MtTuples *tuples)
{
	for (int i = 0; i < tuples->width; i++)
		for (int j = i + 1; j < tuples->width; j++)
			if (term_precedes(tuples->terms[j], tuples->terms[i]))
				swap_terms(tuples, i, j);
}

/* A wider integer type can name values that the term cannot have. */
static void
drop_impossible_tuples(MtTuples *tuples)
{
	int kept = 0;

	for (int i = 0; i < tuples->count; i++)
	{
		const Datum *tuple = mt_tuple(tuples, i);
		bool possible = true;

		for (int t = 0; t < tuples->width; t++)
			possible &= !tuples->terms[t]->type.int_order ||
						mt_term_holds_int(tuples->terms[t], DatumGetInt64(tuple[t]));
		if (possible && kept++ < i)
			memcpy(tuples->values + (Size) (kept - 1) * tuples->width, tuple,
				   sizeof(Datum) * tuples->width);
	}
	tuples->count = kept;
}

MtPruneNode *
mt_prune_set(MtTuples tuples)
{
	drop_impossible_tuples(&tuples);
	if (tuples.count == 0)
		return mt_prune_make(MT_PRUNE_FALSE);

	MtPruneNode *node = mt_prune_make(MT_PRUNE_SET);

	arrange_terms(&tuples);
	mt_tuples_sort(&tuples, NULL);
	node->set = tuples;
	return node;
}

static MtPruneNode *
join_children(MtPruneNodeKind kind, List *children, MtPruneNodeKind if_empty)
{
	if (list_length(children) == 1)
		return linitial(children);

	MtPruneNode *node = mt_prune_make(children == NIL ? if_empty : kind);

	node->children = children;
	return node;
}

MtPruneNode *
mt_prune_and(List *children)
{
	bool known = false;
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, children)
	{
		MtPruneNode *child = lfirst(cell);

		if (child->kind == MT_PRUNE_FALSE)
			return child;
		if (child->kind == MT_PRUNE_TRUE)
			continue;
		known |= child->kind != MT_PRUNE_UNKNOWN;
		kept = lappend(kept, child);
	}
	if (kept != NIL && !known)
		return linitial(kept);
	return join_children(MT_PRUNE_AND, kept, MT_PRUNE_TRUE);
}

List *
mt_prune_flatten_and(List *nodes)
{
	List *flat = NIL;
	ListCell *cell;

	foreach (cell, nodes)
	{
		MtPruneNode *node = lfirst(cell);

		if (node->kind == MT_PRUNE_AND)
			flat = list_concat(flat, mt_prune_flatten_and(node->children));
		else
			flat = lappend(flat, node);
	}
	return flat;
}

/*
 * The node as tuples: a set, or an AND of single values and at most one longer
 * set.  They have width 0 if it is anything else.
 */
static MtTuples
as_tuples(const MtPruneNode *node)
{
	MtTuples tuples = {.count = 1};
	ListCell *cell;

	if (node->kind == MT_PRUNE_SET && !node->loose)
		return node->set;
	if (node->kind != MT_PRUNE_AND)
		return (MtTuples){0};
	foreach (cell, node->children)
	{
		const MtPruneNode *child = lfirst(cell);

		if (child->kind != MT_PRUNE_SET || child->loose ||
			(child->set.count > 1 && tuples.count > 1))
			return (MtTuples){0};
		tuples.width += child->set.width;
		tuples.count *= child->set.count;
	}
	tuples.terms = palloc(sizeof(MtTerm *) * tuples.width);
	tuples.values = palloc(sizeof(Datum) * tuples.width * tuples.count);

	int filled = 0;

	foreach (cell, node->children)
	{
		const MtTuples *set = &((const MtPruneNode *) lfirst(cell))->set;

		for (int t = 0; t < set->width; t++, filled++)
		{
			tuples.terms[filled] = set->terms[t];
			for (int i = 0; i < tuples.count; i++)
				tuples.values[(Size) i * tuples.width + filled] =
					mt_tuple(set, set->count > 1 ? i : 0)[t];
		}
	}
	arrange_terms(&tuples);
	return tuples;
}

/* Replace the arms that are tuples over the same terms as the first with one set. */
static List *
unite_sets(List *arms)
{
	MtTuples *sets = palloc(sizeof(MtTuples) * list_length(arms));
	int nsets = 0;
	int64 count = 0;
	List *others = NIL;
	ListCell *cell;

	foreach (cell, arms)
	{
		MtTuples tuples = as_tuples(lfirst(cell));

		if (tuples.width > 0 &&
			(nsets == 0 || (tuples.width == sets[0].width &&
							memcmp(tuples.terms, sets[0].terms,
								   sizeof(MtTerm *) * tuples.width) == 0)))
		{
			sets[nsets++] = tuples;
			count += tuples.count;
		}
		else
			others = lappend(others, lfirst(cell));
	}
	if (nsets < 2 || count > PG_INT32_MAX)
		return arms;

	MtTuples all = {.width = sets[0].width, .terms = sets[0].terms};

	all.values = palloc_extended(sizeof(Datum) * all.width * count, MCXT_ALLOC_HUGE);
	for (int s = 0; s < nsets; s++)
	{
		memcpy(all.values + (Size) all.count * all.width, sets[s].values,
			   sizeof(Datum) * all.width * sets[s].count);
		all.count += sets[s].count;
	}
	return lappend(others, mt_prune_set(all));
}

MtPruneNode *
mt_prune_or(List *children)
{
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, children)
	{
		MtPruneNode *child = lfirst(cell);

		if (child->kind == MT_PRUNE_TRUE || child->kind == MT_PRUNE_UNKNOWN)
			return child;
		if (child->kind != MT_PRUNE_FALSE)
			kept = lappend(kept, child);
	}
	if (list_length(kept) > 1)
		kept = unite_sets(kept);
	return join_children(MT_PRUNE_OR, kept, MT_PRUNE_FALSE);
}
