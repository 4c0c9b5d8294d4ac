/*
 * schema.c
 *		Build a table's description, and cache it.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/tupdesc_details.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "port/pg_crc32c.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "schema/definition.h"

typedef struct CacheEntry
{
	Oid relid;
	MtSchema *schema; /* in a memory context of its own; NULL if invalid */

	MtSchema *pinned; /* in the transaction's memory */
	RelFileNumber successor;
} CacheEntry;

static HTAB *cache;
static CacheEntry *last_used;
static uint64 invalidations;

/* The parent of invalid descriptions, which stay readable until the transaction ends.
 */
static MemoryContext retired;

/* The relations behind the composite types in any table's keys. */
static List *key_row_types;

static bool am_is_known;
static Oid am_oid;
static Oid am_handler;

static Oid
handler_of(Oid amoid)
{
	HeapTuple tuple = SearchSysCache1(AMOID, ObjectIdGetDatum(amoid));
	Oid handler;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	handler = ((Form_pg_am) GETSTRUCT(tuple))->amhandler;
	ReleaseSysCache(tuple);
	return handler;
}

Oid
mt_am_oid(void)
{
	if (!am_is_known)
	{
		am_oid = get_am_oid(MT_AM_NAME, true);
		am_handler = handler_of(am_oid);
		am_is_known = true;
	}
	return am_oid;
}

/* By handler, since CREATE ACCESS METHOD can give it a second name. */
bool
mt_is_mergetree_am(Oid amoid)
{
	if (amoid < FirstNormalObjectId || !OidIsValid(mt_am_oid()))
		return false;
	return amoid == am_oid || handler_of(amoid) == am_handler;
}

bool
mt_is_mergetree(Relation rel)
{
	return rel->rd_tableam != NULL && mt_is_mergetree_am(rel->rd_rel->relam);
}

Oid
mt_relation_method(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid method;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return method;
}

bool
mt_is_mergetree_oid(Oid relid)
{
	return mt_is_mergetree_am(mt_relation_method(relid)) &&
		   get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE;
}

static MtColumn
describe_column(TupleDesc desc, int index)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, index);
	MtColumn column = {0};

	column.stored = !attribute->attisdropped &&
					attribute->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL;
	column.type = mt_type_of(column.stored ? attribute->atttypid : INT4OID);
	if (!column.stored)
		return column;

	column.collation = attribute->attcollation;
	if (attribute->atthasmissing && desc->constr != NULL &&
		desc->constr->missing != NULL && desc->constr->missing[index].am_present)
	{
		column.has_missing = true;
		column.missing = desc->constr->missing[index].am_value;
		if (column.type.length == -1)
			column.missing = PointerGetDatum(PG_DETOAST_DATUM_PACKED(column.missing));
	}
	return column;
}

Bitmapset *
mt_columns_read(const void *exprs, Index varno, int ncolumns)
{
	Bitmapset *attributes = NULL;
	Bitmapset *columns = NULL;

	pull_varattnos(unconstify(void *, exprs), varno, &attributes);
	if (bms_is_member(-FirstLowInvalidHeapAttributeNumber, attributes))
		return bms_add_range(NULL, 0, ncolumns - 1);
	for (int member = -FirstLowInvalidHeapAttributeNumber;
		 (member = bms_next_member(attributes, member)) >= 0;)
		columns =
			bms_add_member(columns, member + FirstLowInvalidHeapAttributeNumber - 1);
	return columns;
}

MtRowExpr
mt_row_expr(Expr *expr)
{
	MtRowExpr result = {0};
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) expr, 0))
		result.inputs =
			bms_add_member(result.inputs, lfirst_node(Var, cell)->varattno - 1);
	result.type = mt_type_of(exprType((Node *) expr));
	result.collation = exprCollation((Node *) expr);
	result.expr = expression_planner(expr);
	if (IsA(result.expr, Var))
		result.attnum = ((Var *) result.expr)->varattno;
	return result;
}

static MtKey *
describe_keys(List *terms)
{
	MtKey *keys = terms == NIL ? NULL : palloc(sizeof(MtKey) * list_length(terms));
	ListCell *cell;

	foreach (cell, terms)
	{
		const MtOptionTerm *term = lfirst(cell);
		MtKey *key = &keys[foreach_current_index(cell)];
		const TypeCacheEntry *type;

		key->value = mt_row_expr(term->expr);
		type = lookup_type_cache(key->value.type.oid, TYPECACHE_BTREE_OPFAMILY |
														  TYPECACHE_LT_OPR |
														  TYPECACHE_GT_OPR);
		key->opfamily = type->btree_opf;
		key->opcintype = type->btree_opintype;
		key->sort_operator = term->descending ? type->gt_opr : type->lt_opr;
		key->descending = term->descending;
		key->nulls_first = term->nulls_first;
	}
	return keys;
}

static MtRowExpr *
describe_ttl(const MtOptionTerm *term)
{
	MtRowExpr *ttl = palloc(sizeof(MtRowExpr));
	Node *expr = (Node *) term->expr;

	expr = coerce_to_target_type(NULL, expr, exprType(expr), TIMESTAMPTZOID, -1,
								 COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
	*ttl = mt_row_expr((Expr *) expr);
	return ttl;
}

/* Rows compare by the fields that remain, so dropping one changes their order. */
static uint32
count_dropped_fields(Oid type)
{
	Oid base = getBaseType(type);
	Oid inner = get_element_type(base);
	uint32 count = 0;
	TupleDesc desc;

	if (type_is_multirange(base))
		inner = get_multirange_range(base);
	else if (type_is_range(base))
		inner = get_range_subtype(base);
	if (OidIsValid(inner))
		return count_dropped_fields(inner);
	if (get_typtype(base) != TYPTYPE_COMPOSITE)
		return 0;

	MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);

	key_row_types = list_append_unique_oid(key_row_types, get_typ_typrelid(base));
	MemoryContextSwitchTo(caller);

	desc = lookup_rowtype_tupdesc_copy(base, -1);
	for (int i = 0; i < desc->natts; i++)
		count += TupleDescAttr(desc, i)->attisdropped
					 ? 1
					 : count_dropped_fields(TupleDescAttr(desc, i)->atttypid);
	return count;
}

/*
 * A signature is stored, so it holds nothing that a rename or pg_upgrade changes.
 * It need not tell two expressions over the same columns apart: going from one
 * to the other rewrites the table.
 */
static uint32
sign_keys(const MtSchema *schema, const MtKey *keys, int nkeys)
{
	pg_crc32c crc;

	if (nkeys == 0)
		return 0;
	INIT_CRC32C(crc);
	for (int i = 0; i < nkeys; i++)
	{
		const MtRowExpr *value = &keys[i].value;
		uint32 key[] = {value->attnum, keys[i].descending, keys[i].nulls_first,
						mt_collation_signature(value->collation)};
		uint32 dropped = count_dropped_fields(value->type.oid);

		COMP_CRC32C(crc, key, sizeof(key));
		if (dropped > 0)
			COMP_CRC32C(crc, &dropped, sizeof(dropped));
		for (int c = -1; (c = bms_next_member(value->inputs, c)) >= 0;)
		{
			uint32 input[] = {c, mt_collation_signature(schema->columns[c].collation)};

			COMP_CRC32C(crc, input, sizeof(input));
		}
	}
	FIN_CRC32C(crc);
	return Max(crc, 1);
}

static AttrNumber
single_column(const MtDefinition *definition, MtOptionId option)
{
	Bitmapset *inputs = mt_definition_inputs(definition, option);

	return (AttrNumber) (inputs == NULL ? 0 : bms_singleton_member(inputs) + 1);
}

MtSchema *
mt_schema_build(Relation rel)
{
	MtSchema *schema = palloc0(sizeof(MtSchema));
	MtOwnerContext saved = mt_owner_enter(rel->rd_rel->relowner);
	const MtDefinition *definition = mt_definition_read(rel);
	Bitmapset *filtered = mt_definition_inputs(definition, MT_BLOOM_FILTER);
	MtColumn *columns;

	schema->relid = RelationGetRelid(rel);
	schema->owner = rel->rd_rel->relowner;
	schema->options = definition->options;
	schema->desc = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	schema->ncolumns = schema->desc->natts;
	schema->columns = columns = palloc(sizeof(MtColumn) * schema->ncolumns);
	for (int i = 0; i < schema->ncolumns; i++)
	{
		columns[i] = describe_column(schema->desc, i);
		columns[i].bloom_filter = bms_is_member(i, filtered);
		columns[i].summed =
			mt_definition_sums(definition, TupleDescAttr(schema->desc, i));
	}

	schema->nkeys = list_length(definition->terms[MT_ORDER_BY]);
	schema->keys = describe_keys(definition->terms[MT_ORDER_BY]);
	schema->key_signature = sign_keys(schema, schema->keys, schema->nkeys);
	schema->partition = describe_keys(definition->terms[MT_PARTITION_BY]);
	schema->partition_signature =
		sign_keys(schema, schema->partition, schema->partition != NULL);
	if (definition->terms[MT_TTL] != NIL)
		schema->ttl = describe_ttl(linitial(definition->terms[MT_TTL]));
	schema->version_column = single_column(definition, MT_VERSION_COLUMN);
	schema->deleted_column = single_column(definition, MT_DELETED_COLUMN);
	mt_owner_leave(saved);
	return schema;
}

/* The pinned description, followed by the columns added since. */
static MtSchema *
add_new_columns(const MtSchema *pinned, Relation rel)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	MtSchema *schema = palloc(sizeof(MtSchema));
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	MtColumn *columns = palloc(sizeof(MtColumn) * desc->natts);

	if (desc->constr == NULL)
		desc->constr = palloc0(sizeof(TupleConstr));
	if (desc->constr->missing == NULL)
		desc->constr->missing = palloc0(sizeof(AttrMissing) * desc->natts);
	for (int i = 0; i < pinned->ncolumns; i++)
	{
		columns[i] = pinned->columns[i];
		*TupleDescAttr(desc, i) = *TupleDescAttr(pinned->desc, i);
		populate_compact_attribute(desc, i);
		desc->constr->missing[i].am_present = columns[i].has_missing;
		desc->constr->missing[i].am_value = columns[i].missing;
	}
	for (int i = pinned->ncolumns; i < desc->natts; i++)
		columns[i] = describe_column(desc, i);

	*schema = *pinned;
	schema->desc = desc;
	schema->ncolumns = desc->natts;
	schema->columns = columns;
	MemoryContextSwitchTo(caller);
	return schema;
}

static void
retire(CacheEntry *entry)
{
	if (entry->schema != NULL)
		MemoryContextSetParent(GetMemoryChunkContext(entry->schema), retired);
	entry->schema = NULL;
	if (entry->pinned == NULL)
		hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
	last_used = NULL;
}

static CacheEntry *
find_entry(Oid relid)
{
	return cache == NULL ? NULL : hash_search(cache, &relid, HASH_FIND, NULL);
}

static void
invalidate_relation(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS status;
	CacheEntry *entry;

	invalidations++;
	if (cache == NULL || (OidIsValid(relid) && !list_member_oid(key_row_types, relid)))
	{
		if ((entry = find_entry(relid)) != NULL)
			retire(entry);
		return;
	}
	hash_seq_init(&status, cache);
	while ((entry = hash_seq_search(&status)) != NULL)
		retire(entry);
}

static CacheEntry *
enter_entry(Oid relid)
{
	CacheEntry *entry;
	bool found;

	if (cache == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

		retired = AllocSetContextCreate(CacheMemoryContext, "mergetree old schemas",
										ALLOCSET_SMALL_SIZES);
		cache = hash_create("mergetree schemas", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	entry = hash_search(cache, &relid, HASH_ENTER, &found);
	if (!found)
		*entry = (CacheEntry){.relid = relid};
	return entry;
}

static const MtSchema *
load(Relation rel)
{
	MemoryContext context = AllocSetContextCreate(
		TopTransactionContext, "mergetree schema", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	uint64 invalidations_before = invalidations;
	MtSchema *schema = mt_schema_build(rel);
	CacheEntry *entry;

	MemoryContextSwitchTo(caller);

	/* One that may be stale already serves this call, and ends with the transaction. */
	if (invalidations != invalidations_before)
		return schema;
	entry = enter_entry(RelationGetRelid(rel));
	if (entry->schema == NULL)
	{
		MemoryContextSetParent(context, CacheMemoryContext);
		entry->schema = schema;
	}
	return schema;
}

const MtSchema *
mt_schema_get(Relation rel)
{
	CacheEntry *entry = last_used;

	if (entry == NULL || entry->relid != RelationGetRelid(rel))
		entry = last_used = find_entry(RelationGetRelid(rel));
	if (entry == NULL)
		return load(rel);

	if (entry->pinned != NULL && entry->successor != rel->rd_locator.relNumber)
	{
		if (entry->pinned->ncolumns < RelationGetDescr(rel)->natts)
			entry->pinned = add_new_columns(entry->pinned, rel);
		return entry->pinned;
	}
	return entry->schema != NULL ? entry->schema : load(rel);
}

const MtSchema *
mt_schema_pin(Relation rel)
{
	MtSchema *schema = unconstify(MtSchema *, mt_schema_get(rel));
	CacheEntry *entry = enter_entry(RelationGetRelid(rel));

	entry->pinned = schema;
	entry->successor = InvalidOid;
	return schema;
}

void
mt_schema_set_successor(Oid relid, Relation successor)
{
	CacheEntry *entry = find_entry(relid);

	if (entry != NULL)
		entry->successor = successor->rd_locator.relNumber;
}

void
mt_schema_unpin(Oid relid)
{
	CacheEntry *entry = find_entry(relid);

	if (entry == NULL)
		return;
	entry->pinned = NULL;
	retire(entry);
}

static void
invalidate_access_method(Datum arg, int cache_id, uint32 hash)
{
	am_is_known = false;
}

/* Other stages may still use a description while a transaction ends, so free it later.
 */
static void
free_retired(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		event != XACT_EVENT_PREPARE)
		return;
	while (retired != NULL && retired->firstchild != NULL)
		MemoryContextSetParent(retired->firstchild, TopTransactionContext);
}

void
mt_schema_init(void)
{
	CacheRegisterRelcacheCallback(invalidate_relation, 0);
	CacheRegisterSyscacheCallback(AMOID, invalidate_access_method, 0);
	RegisterXactCallback(free_retired, NULL);
}

void
mt_key_sort_support(const MtKey *key, SortSupport support, bool abbreviate)
{
	memset(support, 0, sizeof(SortSupportData));
	support->ssup_cxt = CurrentMemoryContext;
	support->ssup_collation = key->value.collation;
	support->ssup_nulls_first = key->nulls_first;
	support->abbreviate = abbreviate;
	PrepareSortSupportFromOrderingOp(key->sort_operator, support);
}
