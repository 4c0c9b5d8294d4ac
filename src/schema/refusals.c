/*
 * refusals.c
 *		Refuse combinations that would break an index, a constraint or a publication.
 */
#include "compat.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "catalog/pg_am.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "schema/refusals.h"

/* Who asks, and what the user can do instead. */
typedef struct Feature
{
	Relation rel;
	const char *name;
	const char *hint;
} Feature;

pg_noreturn static void
refuse(const Feature *feature, const char *obstacle, const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("table \"%s\" cannot have both %s and %s",
					RelationGetRelationName(feature->rel), feature->name, obstacle),
			 errdetail_internal("%s", reason), errhint("%s", feature->hint)));
}

static bool
reads_any(Node *expr, const Bitmapset *columns)
{
	return bms_overlap(mt_columns_read(expr, 1, MaxHeapAttributeNumber), columns);
}

static PublicationActions
published_actions(Relation rel)
{
	PublicationDesc publications;

	RelationBuildPublicationDesc(rel, &publications);
	return publications.pubactions;
}

static void
check_removal(const Feature *feature)
{
	const TriggerDesc *triggers = feature->rel->trigdesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (RI_FKey_trigger_type(triggers->triggers[i].tgfoid) == RI_TRIGGER_PK)
			refuse(feature,
				   psprintf("a reference from foreign key \"%s\"",
							get_constraint_name(triggers->triggers[i].tgconstraint)),
				   "Referenced rows would be removed without a check.");
	if (published_actions(feature->rel).pubdelete)
		refuse(feature, "a publication of its deletes",
			   "Subscribers would not learn that rows were removed.");
}

/* What else would stop being true if the values of these columns changed. */
static void
check_new_values(const Feature *feature, const Bitmapset *columns)
{
	Relation rel = feature->rel;
	TupleDesc desc = RelationGetDescr(rel);
	ListCell *cell;

	foreach (cell, copyObject(RelationGetFKeyList(rel)))
	{
		const ForeignKeyCacheInfo *key = lfirst(cell);

		for (int i = 0; i < key->nkeys; i++)
			if (bms_is_member(key->conkey[i] - 1, columns))
				refuse(feature,
					   psprintf("foreign key \"%s\"", get_constraint_name(key->conoid)),
					   "The new values of its columns would not be checked.");
	}
	if (rel->rd_rel->relispartition &&
		reads_any((Node *) RelationGetPartitionQual(rel), columns))
		refuse(feature, "a partition bound on a column that it changes",
			   "Rows would not move to the partition of their new values.");
	for (int c = 0; c < desc->natts; c++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, c);

		if (column->attgenerated == ATTRIBUTE_GENERATED_STORED && column->atthasdef &&
			(bms_is_member(c, columns) ||
			 reads_any(build_column_default(rel, c + 1), columns)))
			refuse(feature,
				   psprintf("generated column \"%s\"", NameStr(column->attname)),
				   "The column would not be computed again.");
	}
}

static void
check_sums(const Feature *feature, const Bitmapset *summed)
{
	TupleDesc desc = RelationGetDescr(feature->rel);

	check_new_values(feature, summed);
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
		if (reads_any(stringToNode(desc->constr->check[i].ccbin), summed))
			refuse(feature,
				   psprintf("check constraint \"%s\"", desc->constr->check[i].ccname),
				   "The sums would not be checked.");
	for (int c = -1; (c = bms_next_member(summed, c)) >= 0;)
		if (DomainHasConstraints(TupleDescAttr(desc, c)->atttypid))
			refuse(feature,
				   psprintf("domain constraints on column \"%s\"",
							NameStr(TupleDescAttr(desc, c)->attname)),
				   "The sums would not be checked.");
}

static Feature
engine_feature(Relation rel, MtEngine engine)
{
	return (Feature){
		rel,
		engine == MT_ENGINE_REPLACING ? "engine \"replacing\"" : "engine \"summing\"",
		"Do without it, or use engine \"plain\" with INSERT ... ON CONFLICT."};
}

/* BRIN indexes stay empty, so nothing can break them. */
static void
check_engine_index(const Feature *feature, Oid index_method, const char *index)
{
	if (index_method != BRIN_AM_OID)
		refuse(feature, index,
			   "An index would find rows that the engine has superseded. The sort key "
			   "is already unique, and serves lookups.");
}

static void
check_engine(Relation rel, MtEngine engine, const Bitmapset *summed)
{
	Feature feature = engine_feature(rel, engine);
	PublicationActions actions = published_actions(rel);
	ListCell *cell;

	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		check_engine_index(&feature, index->rd_rel->relam,
						   psprintf("index \"%s\"", RelationGetRelationName(index)));
		index_close(index, AccessShareLock);
	}
	if (actions.pubinsert || actions.pubupdate || actions.pubdelete)
		refuse(&feature, "a publication",
			   "Subscribers would not learn that rows were superseded.");
	check_sums(&feature, summed);
}

static void
check_options_agree(const MtDefinition *definition, const Bitmapset *summed)
{
	static const MtOptionId for_replacing[] = {MT_VERSION_COLUMN, MT_DELETED_COLUMN};
	static const MtOptionId not_on_sums[] = {MT_PARTITION_BY, MT_TTL};
	MtEngine engine = definition->options.engine;

	if (engine != MT_ENGINE_PLAIN && definition->terms[MT_ORDER_BY] == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("engine \"%s\" needs option \"order_by\"",
						definition->texts.of[MT_ENGINE]),
				 errhint("Set \"order_by\" to the columns that identify a row.")));
	for (size_t i = 0; i < lengthof(for_replacing); i++)
		if (engine != MT_ENGINE_REPLACING && definition->terms[for_replacing[i]] != NIL)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					 errmsg("option \"%s\" needs engine \"replacing\"",
							mt_option_name(for_replacing[i])),
					 errhint("Set engine = 'replacing', or leave the option out.")));
	for (size_t i = 0; i < lengthof(not_on_sums); i++)
		if (bms_overlap(mt_definition_inputs(definition, not_on_sums[i]), summed))
			ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
							errmsg("option \"%s\" cannot use a column that is summed",
								   mt_option_name(not_on_sums[i])),
							errhint("Add the column to \"order_by\".")));
}

void
mt_check_definition(Relation rel, const MtDefinition *definition)
{
	Bitmapset *summed = NULL;

	for (int c = 0; c < RelationGetDescr(rel)->natts; c++)
		if (mt_definition_sums(definition, TupleDescAttr(RelationGetDescr(rel), c)))
			summed = bms_add_member(summed, c);
	check_options_agree(definition, summed);

	/* A template binds only the partitions made from it. */
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return;
	if (definition->options.engine != MT_ENGINE_PLAIN)
		check_engine(rel, definition->options.engine, summed);
	if (definition->terms[MT_TTL] != NIL)
		mt_check_row_removal(rel, "option \"ttl\"");
}

void
mt_check_new_index(Relation rel, Oid index_method)
{
	MtEngine engine = mt_schema_get(rel)->options.engine;
	Feature feature = engine_feature(rel, engine);

	if (engine != MT_ENGINE_PLAIN)
		check_engine_index(&feature, index_method, "an index");
}

void
mt_check_row_removal(Relation rel, const char *feature)
{
	check_removal(&(Feature){rel, feature, "Remove the rows with DELETE instead."});
}

static void
check_mutation_indexes(const Feature *feature, const Bitmapset *columns)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(feature->rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool affected =
			reads_any((Node *) RelationGetIndexExpressions(index), columns) ||
			reads_any((Node *) RelationGetIndexPredicate(index), columns);

		for (int i = 0; i < index->rd_index->indnatts; i++)
			if (index->rd_index->indkey.values[i] > 0)
				affected |=
					bms_is_member(index->rd_index->indkey.values[i] - 1, columns);
		if (affected && index->rd_rel->relam != BRIN_AM_OID)
			refuse(feature, psprintf("index \"%s\"", RelationGetRelationName(index)),
				   "The index would keep the old values.");
		index_close(index, AccessShareLock);
	}
}

void
mt_check_mutation(Relation rel, const Bitmapset *columns)
{
	static const MtOptionId placing[] = {MT_ORDER_BY, MT_PARTITION_BY, MT_TTL,
										 MT_VERSION_COLUMN, MT_DELETED_COLUMN};
	Feature feature = {rel, "this mutation", "Use UPDATE instead."};
	const MtDefinition *definition = mt_definition_read(rel);
	const TriggerDesc *triggers = rel->trigdesc;

	for (size_t i = 0; i < lengthof(placing); i++)
		if (bms_overlap(mt_definition_inputs(definition, placing[i]), columns))
			refuse(&feature, psprintf("its option \"%s\"", mt_option_name(placing[i])),
				   "A mutation cannot change a column that the option uses.");
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		/* Foreign keys are judged by their columns. */
		if (TRIGGER_FOR_UPDATE(trigger->tgtype) && !trigger->tgisinternal &&
			trigger->tgenabled != TRIGGER_DISABLED)
			refuse(&feature, psprintf("trigger \"%s\"", trigger->tgname),
				   "The trigger would not fire.");
	}
	if (published_actions(rel).pubupdate)
		refuse(&feature, "a publication of its updates",
			   "Subscribers would keep the old values.");
	check_mutation_indexes(&feature, columns);
	check_new_values(&feature, columns);
}
