/*
 * options.c
 *		The names and limits of the options, and their storage.
 */
#include "compat.h"

#include <limits.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "schema/options.h"

typedef struct OptionSpec
{
	const char *name;
	bool exclusive; /* readers and merges rely on it */

	/* For numbers. */
	int fallback;
	int min;
	int max;
	int unit;
} OptionSpec;

static const OptionSpec specs[MT_NOPTIONS] = {
	[MT_ORDER_BY] = {"order_by", true},
	[MT_PARTITION_BY] = {"partition_by", true},
	[MT_ENGINE] = {"engine", true},
	[MT_VERSION_COLUMN] = {"version_column", true},
	[MT_DELETED_COLUMN] = {"deleted_column", true},
	[MT_TTL] = {"ttl", true},
	[MT_BLOOM_FILTER] = {"bloom_filter"},
	[MT_INDEX_GRANULARITY] = {"index_granularity", false, 8192, 1, 1048576},
	[MT_COMPRESSION] = {"compression"},
	[MT_COMPRESSION_LEVEL] = {"compression_level", false, 0, 0, 22},
	[MT_PARTS_TO_DELAY_INSERT] = {"parts_to_delay_insert", false, 1000, 1, INT_MAX},
	[MT_PARTS_TO_THROW_INSERT] = {"parts_to_throw_insert", false, 3000, 1, INT_MAX},
	[MT_MAX_DELAY_TO_INSERT] = {"max_delay_to_insert", false, 1000, 0, 3600000,
								GUC_UNIT_MS},
	[MT_MAX_PARTS_IN_TOTAL] = {"max_parts_in_total", false, 100000, 1, INT_MAX},
	[MT_MAX_PARTITIONS_PER_INSERT_BLOCK] = {"max_partitions_per_insert_block", false,
											1000, 1, INT_MAX},
};

/* In the order of MtEngine and MtCompressionOption; the first is the default. */
static const char *const engines[] = {"plain", "replacing", "summing", NULL};
static const char *const compressions[] = {"auto", "lz4", "zstd", "none", NULL};

const char *
mt_option_name(MtOptionId option)
{
	return specs[option].name;
}

MtOptionId
mt_option_find(const char *name)
{
	MtOptionId option = 0;

	while (option < MT_NOPTIONS && strcmp(specs[option].name, name) != 0)
		option++;
	return option;
}

LOCKMODE
mt_option_lock(MtOptionId option)
{
	return specs[option].exclusive ? AccessExclusiveLock : ShareUpdateExclusiveLock;
}

bool
mt_options_are_empty(const MtOptionTexts *texts)
{
	for (int i = 0; i < MT_NOPTIONS; i++)
		if (texts->of[i] != NULL)
			return false;
	return true;
}

static int
parse_choice(const MtOptionTexts *texts, MtOptionId option, const char *const *choices)
{
	const char *text = texts->of[option];
	StringInfoData valid;

	if (text == NULL)
		return 0;
	for (int i = 0; choices[i] != NULL; i++)
		if (pg_strcasecmp(text, choices[i]) == 0)
			return i;

	initStringInfo(&valid);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&valid, "%s\"%s\"", i > 0 ? ", " : "", choices[i]);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": %s", specs[option].name, text),
			 errdetail("Valid values are %s.", valid.data)));
}

/* A duration with no unit is in seconds, and may have a fraction. */
static bool
parse_milliseconds(const char *text, int *result)
{
	double seconds;

	if (parse_real(text, &seconds, 0, NULL))
		text = psprintf("%.3fs", seconds);
	return parse_int(text, result, GUC_UNIT_MS, NULL);
}

static int
parse_number(const MtOptionTexts *texts, MtOptionId option)
{
	const OptionSpec *spec = &specs[option];
	const char *text = texts->of[option];
	bool duration = spec->unit == GUC_UNIT_MS;
	int value;

	if (text == NULL)
		return spec->fallback;
	if ((duration ? parse_milliseconds(text, &value)
				  : parse_int(text, &value, 0, NULL)) &&
		value >= spec->min && value <= spec->max)
		return value;

	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": %s", spec->name, text),
			 duration ? errdetail("Valid values are durations from 0 to %d seconds, "
								  "such as 2 or '500ms'.",
								  spec->max / 1000)
					  : errdetail("Valid values are integers between %d and %d.",
								  spec->min, spec->max)));
}

MtOptions
mt_options_parse(const MtOptionTexts *texts)
{
	return (MtOptions){
		.engine = parse_choice(texts, MT_ENGINE, engines),
		.compression = parse_choice(texts, MT_COMPRESSION, compressions),
		.compression_level = parse_number(texts, MT_COMPRESSION_LEVEL),
		.index_granularity = parse_number(texts, MT_INDEX_GRANULARITY),
		.parts_to_delay_insert = parse_number(texts, MT_PARTS_TO_DELAY_INSERT),
		.parts_to_throw_insert = parse_number(texts, MT_PARTS_TO_THROW_INSERT),
		.max_delay_to_insert_ms = parse_number(texts, MT_MAX_DELAY_TO_INSERT),
		.max_parts_in_total = parse_number(texts, MT_MAX_PARTS_IN_TOTAL),
		.max_partitions_per_insert_block =
			parse_number(texts, MT_MAX_PARTITIONS_PER_INSERT_BLOCK),
	};
}

static List *
reloptions_of(HeapTuple class_tuple)
{
	bool isnull;
	Datum array =
		SysCacheGetAttr(RELOID, class_tuple, Anum_pg_class_reloptions, &isnull);

	return isnull ? NIL : untransformRelOptions(array);
}

static MtOptionTexts
texts_of(List *reloptions)
{
	MtOptionTexts texts = {0};
	ListCell *cell;

	foreach (cell, reloptions)
	{
		DefElem *def = lfirst_node(DefElem, cell);
		MtOptionId option = mt_option_find(def->defname);

		if (option != MT_NOPTIONS)
			texts.of[option] = defGetString(def);
	}
	return texts;
}

List *
mt_reloptions_read(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	List *reloptions;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	reloptions = reloptions_of(tuple);
	ReleaseSysCache(tuple);
	return reloptions;
}

MtOptionTexts
mt_options_read(Oid relid)
{
	return texts_of(mt_reloptions_read(relid));
}

void
mt_reloptions_write(Oid relid, List *reloptions)
{
	Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple old = SearchSysCacheLockedCopy1(RELOID, ObjectIdGetDatum(relid));
	int attnum = Anum_pg_class_reloptions;
	Datum array = transformRelOptions((Datum) 0, reloptions, NULL, NULL, false, false);
	bool isnull = reloptions == NIL;

	if (!HeapTupleIsValid(old))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	CatalogTupleUpdate(pg_class, &old->t_self,
					   heap_modify_tuple_by_cols(old, RelationGetDescr(pg_class), 1,
												 &attnum, &array, &isnull));
	UnlockTuple(pg_class, &old->t_self, InplaceUpdateTupleLock);
	table_close(pg_class, RowExclusiveLock);
	CommandCounterIncrement();
}

static DefElem *
make_option(MtOptionId option, const char *text)
{
	return makeDefElem(pstrdup(specs[option].name), (Node *) makeString(pstrdup(text)),
					   -1);
}

/* Ours come first and in a fixed order, so that a restored table shows the same. */
void
mt_options_write(Oid relid, const MtOptionTexts *texts)
{
	List *old = mt_reloptions_read(relid);
	List *new = NIL;
	ListCell *cell;

	for (MtOptionId option = 0; option < MT_NOPTIONS; option++)
		if (texts->of[option] != NULL)
			new = lappend(new, make_option(option, texts->of[option]));
	foreach (cell, old)
		if (mt_option_find(lfirst_node(DefElem, cell)->defname) == MT_NOPTIONS)
			new = lappend(new, lfirst(cell));

	if (!equal(old, new))
		mt_reloptions_write(relid, new);
}

List *
mt_options_relations(void)
{
	Relation pg_class = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(pg_class, InvalidOid, false, NULL, 0, NULL);
	List *relids = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);
		MtOptionTexts texts;

		if (form->relkind != RELKIND_PARTITIONED_TABLE &&
			!mt_is_mergetree_am(form->relam))
			continue;
		texts = texts_of(reloptions_of(tuple));
		if (!mt_options_are_empty(&texts))
			relids = lappend_oid(relids, form->oid);
	}
	systable_endscan(scan);
	table_close(pg_class, AccessShareLock);
	return relids;
}
