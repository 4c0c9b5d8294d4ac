/*
 * dependencies.c
 *		Record in pg_depend what a table's options name.
 */
#include "compat.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "schema/dependencies.h"
#include "schema/schema.h"

/* The table's own columns, row type and partition key are not ours to manage. */
static bool
is_option_dependency(Relation rel, const FormData_pg_depend *dependency)
{
	if (dependency->deptype != DEPENDENCY_NORMAL)
		return false;
	switch (dependency->refclassid)
	{
		case TypeRelationId:
			return dependency->refobjid != rel->rd_rel->reloftype;
		case RelationRelationId:
			return dependency->refobjsubid > 0;
		case AccessMethodRelationId:
			return !OidIsValid(rel->rd_rel->relam);
		case ProcedureRelationId:
		case OperatorRelationId:
		case CollationRelationId:
		case TSConfigRelationId:
		case TSDictionaryRelationId:
			return true;
		default:
			return false;
	}
}

static void
delete_dependencies(Relation rel)
{
	Relation pg_depend = table_open(DependRelationId, RowExclusiveLock);
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	ScanKeyInit(&keys[2], Anum_pg_depend_objsubid, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(0));
	scan = systable_beginscan(pg_depend, DependDependerIndexId, true, NULL, 3, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		if (is_option_dependency(rel, (Form_pg_depend) GETSTRUCT(tuple)))
			CatalogTupleDelete(pg_depend, &tuple->t_self);
	systable_endscan(scan);
	table_close(pg_depend, RowExclusiveLock);
}

/* A table that depended on its own column would be dropped with it. */
static Node *
hide_columns(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, FieldSelect))
	{
		/* The type tells whose field it is. */
		FieldSelect *field =
			(FieldSelect *) expression_tree_mutator(node, hide_columns, NULL);

		if (IsA(field->arg, Const))
			field->arg = (Expr *) makeNullConst(
				exprType((Node *) ((FieldSelect *) node)->arg), -1, InvalidOid);
		return (Node *) field;
	}
	if (IsA(node, Var))
		return (Node *) makeNullConst(INT4OID, -1, InvalidOid);
	return expression_tree_mutator(node, hide_columns, NULL);
}

/* The rows of a declarative partition key look like ours, and are deleted with them. */
static List *
declarative_key_expressions(Relation rel)
{
	PartitionKey key = RelationGetPartitionKey(rel);
	HeapTuple tuple;
	List *exprs = NIL;
	Datum stored;
	bool isnull;

	if (key == NULL)
		return NIL;
	tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(RelationGetRelid(rel)));
	stored =
		SysCacheGetAttr(PARTRELID, tuple, Anum_pg_partitioned_table_partexprs, &isnull);
	if (!isnull)
		exprs = stringToNode(TextDatumGetCString(stored));
	ReleaseSysCache(tuple);
	for (int i = 0; i < key->partnatts; i++)
		exprs = lappend(exprs, makeNullConst(TEXTOID, -1, key->partcollation[i]));
	return exprs;
}

void
mt_dependencies_replace(Relation rel, List *exprs, bool has_options)
{
	ObjectAddress table = {RelationRelationId, RelationGetRelid(rel)};
	ObjectAddress method = {AccessMethodRelationId, mt_am_oid()};

	exprs = list_concat(declarative_key_expressions(rel), exprs);
	delete_dependencies(rel);
	recordDependencyOnExpr(&table, hide_columns((Node *) exprs, NULL), NIL,
						   DEPENDENCY_NORMAL);

	/* Without the extension, a dump of a template could not be restored. */
	if (has_options && !OidIsValid(rel->rd_rel->relam))
		recordDependencyOn(&table, &method, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}
