/*
 * change.c
 *		Apply what a statement does to a table's options, and rewrite it if need be.
 */
#include "compat.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_constraint.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "am/rewrite.h"
#include "api/ddl/ddl.h"
#include "manifest/manifest.h"
#include "schema/refusals.h"
#include "table/activity.h"
#include "table/mutation.h"
#include "table/vet.h"

static MtDdlChange *
find_change(const MtDdl *statement, Oid relid)
{
	ListCell *cell;

	for (; statement != NULL; statement = statement->outer)
		foreach (cell, statement->changes)
			if (((MtDdlChange *) lfirst(cell))->relid == relid)
				return lfirst(cell);
	return NULL;
}

MtDdlChange *
mt_change_of(MtDdl *statement, Oid relid)
{
	MtDdlChange *change = find_change(statement, relid);
	MemoryContext caller;

	if (change != NULL)
		return change;
	caller = MemoryContextSwitchTo(statement->context);
	change = palloc0(sizeof(MtDdlChange));
	change->relid = relid;
	statement->changes = lappend(statement->changes, change);
	MemoryContextSwitchTo(caller);
	return change;
}

void
mt_change_pin(MtDdlChange *change)
{
	Relation rel = relation_open(change->relid, NoLock);

	if (mt_is_mergetree(rel))
	{
		change->pinned = mt_schema_pin(rel);
		change->rewritten = false;
	}
	relation_close(rel, NoLock);
}

/* The columns of the primary key as a value of order_by, or NULL. */
static const char *
primary_key_text(Relation rel)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach (cell, RelationGetIndexList(rel))
	{
		HeapTuple tuple =
			SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

		for (int i = 0; index->indisprimary && i < index->indnkeyatts; i++)
			appendStringInfo(
				&text, "%s%s", i > 0 ? ", " : "",
				quote_identifier(get_attname(RelationGetRelid(rel),
											 index->indkey.values[i], false)));
		ReleaseSysCache(tuple);
	}
	return text.len > 0 ? text.data : NULL;
}

static MtDefinition *
edited_definition(const MtDdlChange *change, Relation rel)
{
	const MtOptionEdits *edits = &change->edits;
	MtOptionTexts kept = mt_options_are_empty(&edits->template)
							 ? mt_options_read(change->relid)
							 : edits->template;

	if (change->leaves_mergetree)
		return palloc0(sizeof(MtDefinition));
	for (int i = 0; i < MT_NOPTIONS; i++)
		if (edits->set.of[i] != NULL || edits->reset[i])
			kept.of[i] = NULL;

	/* It is written down because a dump restores the primary key after the rows. */
	if (kept.of[MT_ORDER_BY] == NULL && edits->set.of[MT_ORDER_BY] == NULL &&
		rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		kept.of[MT_ORDER_BY] = primary_key_text(rel);
	return mt_definition_parse(rel, &kept, &edits->set);
}

void
mt_change_settle(MtDdlChange *change)
{
	Relation rel = relation_open(change->relid, NoLock);
	const MtDefinition *definition = edited_definition(change, rel);

	if (change->lost_column != NULL && definition->options.engine != MT_ENGINE_PLAIN)
		ereport(
			ERROR,
			(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			 errmsg("cannot drop column \"%s\" of table \"%s\"", change->lost_column,
					RelationGetRelationName(rel)),
			 errdetail("The table's engine uses it to decide which rows are shown."),
			 errhint("Take the column out of the table's options first.")));

	mt_definition_write(rel, definition);
	memset(&change->edits, 0, sizeof(change->edits));

	/* Reading it back shows that the stored text is usable. */
	mt_check_definition(rel, mt_definition_read(rel));
	relation_close(rel, NoLock);
}

void
mt_change_note_rewrite(MtDdl *statement, Relation transient)
{
	MtDdlChange *change = find_change(statement, transient->rd_rel->relrewrite);
	MtOptionTexts texts;

	if (change == NULL)
		return;
	CommandCounterIncrement();
	mt_change_settle(change);
	texts = mt_options_read(change->relid);
	mt_options_write(RelationGetRelid(transient), &texts);
	mt_schema_set_successor(change->relid, transient);
	change->rewritten = true;

	/* PostgreSQL reports the later phases of any rewrite as if it were CLUSTER's. */
	pgstat_progress_start_command(PROGRESS_COMMAND_CLUSTER, change->relid);
	pgstat_progress_update_param(PROGRESS_CLUSTER_PHASE,
								 PROGRESS_CLUSTER_PHASE_SEQ_SCAN_HEAP);
}

/* Those that only an old snapshot sees count too. */
static bool
has_mutations(Relation rel)
{
	return mt_is_mergetree(rel) && !IsBinaryUpgrade &&
		   mt_manifest_get_all(rel)->of[MT_ENTRY_MUTATION].count > 0;
}

/* Returns whether the option read the column. */
static bool
remove_terms(MtDefinition *definition, MtOptionId option, AttrNumber attnum)
{
	int before = list_length(definition->terms[option]);
	ListCell *cell;

	foreach (cell, definition->terms[option])
		if (bms_is_member(attnum - 1, ((MtOptionTerm *) lfirst(cell))->inputs))
			definition->terms[option] =
				foreach_delete_current(definition->terms[option], cell);
	if (before > 0 && definition->terms[option] == NIL)
		definition->texts.of[option] = NULL;
	return list_length(definition->terms[option]) < before;
}

/* Options lose what reads the column, much as the table loses its indexes on it. */
void
mt_change_drop_column(MtDdl *statement, Oid relid, AttrNumber attnum)
{
	MtOptionTexts texts = mt_options_read(relid);
	MtDefinition *definition;
	MtDdlChange *change = NULL;
	Relation rel;

	if (mt_options_are_empty(&texts) && !mt_is_mergetree_oid(relid))
		return;
	rel = relation_open(relid, AccessExclusiveLock);
	if (statement != NULL && has_mutations(rel))
	{
		change = mt_change_of(statement, relid);
		mt_change_pin(change);
	}
	definition = mt_definition_read(rel);
	for (MtOptionId option = 0; option < MT_NOPTIONS; option++)
	{
		if (!remove_terms(definition, option, attnum) || statement == NULL)
			continue;
		change = mt_change_of(statement, relid);
		if (option == MT_PARTITION_BY)
			mt_change_pin(change);
		else if (definition->options.engine != MT_ENGINE_PLAIN && option != MT_TTL &&
				 option != MT_BLOOM_FILTER && change->edits.set.of[option] == NULL &&
				 !change->edits.reset[option])
			change->lost_column = MemoryContextStrdup(
				statement->context, get_attname(relid, attnum, false));
	}

	/* A cascade may have deleted the dependencies already, so only the text changes. */
	texts = mt_definition_print(rel, definition);
	mt_options_write(relid, &texts);
	relation_close(rel, NoLock);
}

static bool
keys_equal(const MtKey *a, const MtKey *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	if (a->opfamily != b->opfamily || a->descending != b->descending ||
		a->nulls_first != b->nulls_first || a->value.attnum != b->value.attnum)
		return false;
	return a->value.attnum != 0 || equal(a->value.expr, b->value.expr);
}

/* PostgreSQL keeps the rows if only a label changes, but bounds depend on the order. */
static bool
columns_compatible(const MtColumn *a, const MtColumn *b)
{
	if (!a->stored || !b->stored || a->type.oid == b->type.oid)
		return true;
	return a->type.rep == b->type.rep && a->type.packable == b->type.packable &&
		   lookup_type_cache(a->type.oid, TYPECACHE_BTREE_OPFAMILY)->btree_opf ==
			   lookup_type_cache(b->type.oid, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* Whether the rows from before a column was added would each count its default. */
static bool
repeats_default(const MtColumn *column)
{
	if (!column->summed || !column->has_missing)
		return false;

	Oid output;
	bool is_varlena;

	getTypeOutputInfo(column->type.oid, &output, &is_varlena);

	const char *text = OidOutputFunctionCall(output, column->missing);

	return text[strspn(text, "0.")] != '\0';
}

static bool
storage_still_fits(const MtSchema *old, const MtSchema *new)
{
	if (old->key_signature != new->key_signature || old->nkeys != new->nkeys ||
		old->partition_signature != new->partition_signature ||
		!keys_equal(old->partition, new->partition) ||
		old->options.engine != new->options.engine ||
		old->version_column != new->version_column ||
		old->deleted_column != new->deleted_column)
		return false;

	/* A timestamp that becomes a timestamptz keeps its order, but not its partition id.
	 */
	if (old->partition != NULL &&
		old->partition->opcintype != new->partition->opcintype)
		return false;
	if (old->version_column != 0 && old->columns[old->version_column - 1].collation !=
										new->columns[new->version_column - 1].collation)
		return false;
	for (int i = 0; i < old->nkeys; i++)
		if (!keys_equal(&old->keys[i], &new->keys[i]))
			return false;
	for (int i = 0; i < old->ncolumns; i++)
		if (!columns_compatible(&old->columns[i], &new->columns[i]))
			return false;
	for (int i = old->ncolumns; i < new->ncolumns; i++)
		if (repeats_default(&new->columns[i]))
			return false;
	return true;
}

static bool
has_new_ttl(const MtSchema *old, const MtSchema *new)
{
	return new->ttl != NULL &&
		   (old->ttl == NULL || !equal(old->ttl->expr, new->ttl->expr));
}

static void
finish_change(MtDdlChange *change)
{
	Relation rel;
	bool outdated = false;

	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(change->relid)))
		return;
	mt_change_settle(change);

	rel = relation_open(change->relid, NoLock);
	if (change->pinned != NULL && !change->rewritten)
	{
		const MtSchema *schema = mt_schema_build(rel);

		outdated =
			!storage_still_fits(change->pinned, schema) ||
			(has_mutations(rel) && !mt_mutations_fit(rel, change->pinned, schema));
		if (!outdated && has_new_ttl(change->pinned, schema))
			mt_vet_ttl(rel, schema);
	}
	if (mt_is_mergetree(rel))
		mt_activity_note_change(rel);
	relation_close(rel, NoLock);
	if (outdated)
		mt_rewrite_table(change->relid);
}

static void
note_constraint(MtDdl *statement, Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint form;

	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_constraint) GETSTRUCT(tuple);
	statement->touched = lappend_oid(statement->touched, form->conrelid);
	statement->touched = lappend_oid(statement->touched, form->confrelid);
	if (form->contype == CONSTRAINT_PRIMARY && mt_is_mergetree_oid(form->conrelid))
		(void) mt_change_of(statement, form->conrelid);
	ReleaseSysCache(tuple);
}

static void
check_table(const MtDdl *statement, Oid relid)
{
	MtOptionTexts texts;
	Relation rel;

	if (get_rel_relkind(relid) == RELKIND_INDEX)
		relid = IndexGetRelation(relid, false);
	if (!mt_is_mergetree_oid(relid) || find_change(statement, relid) != NULL)
		return;
	texts = mt_options_read(relid);
	if ((texts.of[MT_ENGINE] == NULL && texts.of[MT_TTL] == NULL) ||
		(rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return;
	mt_check_definition(rel, mt_definition_read(rel));
	relation_close(rel, NoLock);
}

void
mt_changes_finish(MtDdl *statement)
{
	ListCell *cell;

	if (statement->changes == NIL && statement->constraints == NIL &&
		statement->touched == NIL)
		return;
	CommandCounterIncrement();
	foreach (cell, statement->constraints)
		note_constraint(statement, lfirst_oid(cell));
	foreach (cell, statement->changes)
		finish_change(lfirst(cell));

	list_sort(statement->touched, list_oid_cmp);
	list_deduplicate_oid(statement->touched);
	foreach (cell, list_copy(statement->touched))
		check_table(statement, lfirst_oid(cell));
}

void
mt_changes_release(MtDdl *statement)
{
	ListCell *cell;

	foreach (cell, statement->changes)
	{
		const MtDdlChange *change = lfirst(cell);

		if (change->pinned != NULL)
			mt_schema_unpin(change->relid);
		if (change->rewritten)
			pgstat_progress_end_command();
	}
}
