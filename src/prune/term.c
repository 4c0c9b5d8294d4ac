/*
 * term.c
 *		Recognise the expressions that parts keep bounds of.
 */
#include "compat.h"

#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "prune/node.h"

static MtTerm *
make_term(MtCondition *condition, const MtType *type, Oid collation)
{
	TypeCacheEntry *entry = lookup_type_cache(type->oid, TYPECACHE_BTREE_OPFAMILY |
															 TYPECACHE_CMP_PROC_FINFO);

	if (!OidIsValid(entry->cmp_proc_finfo.fn_oid))
		return NULL;

	MemoryContext caller = MemoryContextSwitchTo(condition->context);
	MtTerm *term = palloc(sizeof(MtTerm));

	*term = (MtTerm){.column = -1,
					 .key = -1,
					 .type = *type,
					 .collation = collation,
					 .opfamily = entry->btree_opf,
					 .opcintype = entry->btree_opintype,
					 .compare = &entry->cmp_proc_finfo};
	condition->terms = lappend(condition->terms, term);
	MemoryContextSwitchTo(caller);
	return term;
}

static bool
same_value(const MtRowExpr *a, const MtTerm *term)
{
	if (term->expr == NULL)
		return a->attnum == term->column + 1;
	return a == term->expr || equal(a->expr, term->expr->expr);
}

/* A key under another collation than its column's is a term of its own. */
static bool
term_is(const MtTerm *term, const MtKey *key)
{
	return same_value(&key->value, term) && key->value.collation == term->collation;
}

static void
note_roles(const MtSchema *schema, MtTerm *term)
{
	for (int k = schema->nkeys - 1; k >= 0; k--)
		if (term_is(term, &schema->keys[k]))
			term->key = k;
	term->is_partition = schema->partition != NULL && term_is(term, schema->partition);
	term->follows_key =
		term->key >= 0 || (term->is_partition && mt_partition_follows_key(schema));
}

MtTerm *
mt_column_term(MtCondition *condition, int column)
{
	const MtSchema *schema = condition->schema;

	if (column < 0 || column >= schema->ncolumns || !schema->columns[column].stored)
		return NULL;
	if (condition->column_terms[column] != NULL)
		return condition->column_terms[column];

	MtTerm *term = make_term(condition, &schema->columns[column].type,
							 schema->columns[column].collation);

	if (term == NULL)
		return NULL;
	term->column = column;
	note_roles(schema, term);
	return condition->column_terms[column] = term;
}

static MtTerm *
term_of_key(MtCondition *condition, const MtKey *key)
{
	const MtRowExpr *value = &key->value;
	ListCell *cell;

	if (value->attnum != 0 &&
		value->collation == condition->schema->columns[value->attnum - 1].collation)
		return mt_column_term(condition, value->attnum - 1);
	foreach (cell, condition->terms)
		if (term_is(lfirst(cell), key))
			return lfirst(cell);

	MtTerm *term = make_term(condition, &value->type, value->collation);

	if (term == NULL)
		return NULL;
	term->expr = value;
	note_roles(condition->schema, term);
	return term;
}

MtTerm *
mt_key_term(MtCondition *condition, int key)
{
	return term_of_key(condition, &condition->schema->keys[key]);
}

Expr *
mt_strip_relabel(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

static Node *
renumber_vars(Node *node, void *context)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber_vars, context);

	Var *var = (Var *) copyObjectImpl(node);

	var->varno = 1;
	return (Node *) var;
}

static bool
matches_key(Expr *expr, const MtKey *key)
{
	Expr *stored = mt_strip_relabel(key->value.expr);

	return nodeTag(stored) == nodeTag(expr) &&
		   equal(stored, renumber_vars((Node *) expr, NULL));
}

MtTerm *
mt_find_term(MtCondition *condition, Expr *expr)
{
	const MtSchema *schema = condition->schema;

	expr = mt_strip_relabel(expr);
	if (IsA(expr, Var))
		return mt_column_term(condition, ((Var *) expr)->varattno - 1);
	for (int k = 0; k < schema->nkeys; k++)
		if (matches_key(expr, &schema->keys[k]))
			return mt_key_term(condition, k);
	if (schema->partition != NULL && matches_key(expr, schema->partition))
		return term_of_key(condition, schema->partition);
	return NULL;
}

MtTerm *
mt_recollated_term(MtCondition *condition, const MtTerm *column)
{
	const MtSchema *schema = condition->schema;

	for (int k = 0; k < schema->nkeys && column->key < 0 && column->column >= 0; k++)
	{
		const Expr *expr = mt_strip_relabel(schema->keys[k].value.expr);

		if (IsA(expr, Var) && ((const Var *) expr)->varattno == column->column + 1 &&
			schema->keys[k].opfamily == column->opfamily)
			return mt_key_term(condition, k);
	}
	return NULL;
}

int64
mt_datum_int(Datum value, int length)
{
	switch (length)
	{
		case 1:
			return DatumGetBool(value);
		case 2:
			return DatumGetInt16(value);
		case 4:
			return DatumGetInt32(value);
		default:
			return DatumGetInt64(value);
	}
}

bool
mt_term_holds_int(const MtTerm *term, int64 value)
{
	return mt_datum_int(Int64GetDatum(value), term->type.length) == value;
}
