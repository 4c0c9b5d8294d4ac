/*
 * key_path.c
 *		Paths that use a table's sort key as an index: in its order, or once for
 *		each row of another relation.
 */
#include "compat.h"

#include <math.h>

#include "access/stratnum.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "manifest/manifest.h"
#include "part/sorter.h"
#include "plan/scan_path.h"
#include "schema/schema.h"
#include "table/entry.h"

/* The most sets of outer relations to offer a path for. */
#define MAX_PARAMETERIZATIONS 8

/* One pass over a set costs this share of a rescan for each key. */
#define SET_SEARCH_SAVING 0.8

typedef struct KeyedTable
{
	const MtScanInfo *scan;
	const MtSchema *schema;
	IndexOptInfo *index; /* the sort key, as the planner's own functions take it */
	int nparts;
	int partition_parts; /* of a typical partition */
	double granule_rows;
	double unsorted_bytes; /* in parts of another order, which a scan must sort first */
} KeyedTable;

AttrNumber
mt_leading_key_column(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	const MtSchema *schema = mt_is_mergetree(table) ? mt_schema_get(table) : NULL;
	AttrNumber column = InvalidAttrNumber;

	if (schema != NULL && schema->nkeys > 0)
		column = schema->keys[0].value.attnum;
	table_close(table, NoLock);
	return column;
}

static IndexOptInfo *
describe_key(RelOptInfo *rel, const MtSchema *schema)
{
	IndexOptInfo *index = makeNode(IndexOptInfo);

	index->rel = rel;
	index->ncolumns = index->nkeycolumns = schema->nkeys;
	index->indexkeys = palloc(sizeof(int) * schema->nkeys);
	index->indexcollations = palloc(sizeof(Oid) * schema->nkeys);
	index->opfamily = index->sortopfamily = palloc(sizeof(Oid) * schema->nkeys);
	index->opcintype = palloc(sizeof(Oid) * schema->nkeys);
	index->reverse_sort = palloc(sizeof(bool) * schema->nkeys);
	index->nulls_first = palloc(sizeof(bool) * schema->nkeys);
	for (int k = 0; k < schema->nkeys; k++)
	{
		const MtKey *key = &schema->keys[k];
		Expr *expr = copyObject(key->value.expr);

		ChangeVarNodes((Node *) expr, 1, (int) rel->relid, 0);
		if (key->value.attnum == 0)
			index->indexprs = lappend(index->indexprs, expr);
		index->indextlist =
			lappend(index->indextlist,
					makeTargetEntry(expr, (AttrNumber) (k + 1), NULL, false));
		index->indexkeys[k] = key->value.attnum;
		index->indexcollations[k] = key->value.collation;
		index->opfamily[k] = key->opfamily;
		index->opcintype[k] = key->opcintype;
		index->reverse_sort[k] = key->descending;
		index->nulls_first[k] = key->nulls_first;
	}
	return index;
}

static void
count_parts(KeyedTable *table)
{
	if (table->granule_rows > 0)
		return;

	const MtEntryList *parts =
		&mt_manifest_get(table->scan->table, NULL)->of[MT_ENTRY_PART];
	double rows = 1;
	double granules = 1;
	uint64 layout = mt_entry_layout(table->schema);

	table->nparts = parts->count;
	for (int i = 0; i < parts->count; i++)
	{
		const MtEntry *entry = &parts->entries[i];
		const MtEntry *newest = &parts->entries[parts->count - 1];

		rows += (double) entry->rows;
		granules += (double) entry->granules;
		if (entry->layout != layout)
			table->unsorted_bytes +=
				(double) entry->uncompressed_bytes +
				(double) entry->rows * (double) mt_sorter_row_bytes(table->schema);
		table->partition_parts +=
			entry->extra_size == newest->extra_size &&
			(entry->extra_size == 0 ||
			 memcmp(entry->extra, newest->extra, entry->extra_size) == 0);
	}
	table->granule_rows = rows / granules;
}

/* How few leading keys give these pathkeys; the merge need compare no others. */
static int
keys_for_order(PlannerInfo *root, const IndexOptInfo *index, ScanDirection direction,
			   const List *pathkeys)
{
	IndexOptInfo prefix = *index;

	for (prefix.nkeycolumns = 1; prefix.nkeycolumns < index->nkeycolumns;
		 prefix.nkeycolumns++)
		if (list_length(build_index_pathkeys(root, &prefix, direction)) >=
			list_length(pathkeys))
			break;
	return prefix.nkeycolumns;
}

static void
add_ordered_paths(KeyedTable *table, ScanDirection direction)
{
	const MtScanInfo *scan = table->scan;
	List *pathkeys = truncate_useless_pathkeys(
		scan->root, scan->rel,
		build_index_pathkeys(scan->root, table->index, direction));

	if (pathkeys == NIL)
		return;
	count_parts(table);
	if (table->unsorted_bytes > (double) get_hash_memory_limit())
		return;

	int nkeys = keys_for_order(scan->root, table->index, direction, pathkeys);
	bool backward = ScanDirectionIsBackward(direction);
	int ncolumns = list_length(scan->rel->reltarget->exprs);
	double row_nanoseconds = backward ? 1 + ncolumns : 0;
	double first_rows = Min(scan->rows_read, table->granule_rows * table->nparts);

	if (table->nparts > 1)
		row_nanoseconds += 2 * (nkeys + ncolumns) +
						   log2(table->nparts) *
							   (table->schema->keys[0].value.type.int_order ? 2 : 10);

	/* Where order costs nothing, it must still not displace the plain path. */
	MtScanShape shape = {.order = backward ? MT_READ_BACKWARD : MT_READ_FORWARD,
						 .order_keys = nkeys,
						 .pathkeys = pathkeys,
						 .required_outer = scan->rel->lateral_relids,
						 .startup_cost = first_rows * MT_NANOSECONDS(nkeys + ncolumns) +
										 MT_NANOSECONDS(500),
						 .run_cost =
							 scan->run_cost * 1.05 +
							 scan->rows_read * MT_NANOSECONDS(0.5 + row_nanoseconds)};

	mt_add_scan_shape(scan, &shape);
}

/* The btree strategy with which a clause bounds a key from outside the table, or 0. */
static int
strategy_on_key(const KeyedTable *table, const RestrictInfo *clause, int k)
{
	IndexOptInfo *index = table->index;
	int relid = (int) index->rel->relid;

	if (IsA(clause->clause, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *any = (const ScalarArrayOpExpr *) clause->clause;

		return any->useOr && match_index_to_operand(linitial(any->args), k, index) &&
					   !bms_is_member(
						   relid, pull_varnos(table->scan->root, lsecond(any->args)))
				   ? get_op_opfamily_strategy(any->opno, index->opfamily[k])
				   : 0;
	}
	if (!IsA(clause->clause, OpExpr) ||
		list_length(((OpExpr *) clause->clause)->args) != 2)
		return 0;

	const OpExpr *op = (const OpExpr *) clause->clause;

	if ((match_index_to_operand(linitial(op->args), k, index) &&
		 !bms_is_member(relid, clause->right_relids)) ||
		(match_index_to_operand(lsecond(op->args), k, index) &&
		 !bms_is_member(relid, clause->left_relids)))
		return get_op_opfamily_strategy(op->opno, index->opfamily[k]);
	return 0;
}

/* The clauses that narrow a search: equalities on leading keys, then a range. */
static List *
search_clauses(const KeyedTable *table, List *clauses, int *nkeys, Bitmapset **fixed)
{
	List *used = NIL;
	bool is_fixed = true;

	for (int k = 0; k < table->index->nkeycolumns && is_fixed; k++)
	{
		ListCell *cell;

		is_fixed = false;
		foreach (cell, clauses)
		{
			RestrictInfo *clause = lfirst_node(RestrictInfo, cell);
			int strategy = restriction_is_securely_promotable(clause, table->scan->rel)
							   ? strategy_on_key(table, clause, k)
							   : 0;

			if (strategy == 0)
				continue;
			used = lappend(used, clause);
			is_fixed |= strategy == BTEqualStrategyNumber;
			*nkeys = k + 1;
		}
		if (is_fixed && table->index->indexkeys[k] != 0)
			*fixed = bms_add_member(*fixed, table->index->indexkeys[k] - 1);
	}
	return used;
}

static int
parts_searched(const KeyedTable *table, const Bitmapset *fixed_columns)
{
	const MtKey *partition = table->schema->partition;

	return partition != NULL && bms_is_subset(partition->value.inputs, fixed_columns)
			   ? table->partition_parts
			   : table->nparts;
}

typedef struct KeySearch
{
	List *clauses;
	int nkeys;
	int nparts; /* that it has to look into */
	double rows;
} KeySearch;

static KeySearch
plan_search(KeyedTable *table, List *clauses)
{
	const MtScanInfo *scan = table->scan;
	Bitmapset *fixed = NULL;
	KeySearch search = {.rows = scan->rel->tuples};

	search.clauses = search_clauses(table, clauses, &search.nkeys, &fixed);
	if (search.clauses == NIL)
		return search;
	count_parts(table);
	search.nparts = parts_searched(table, fixed);
	search.rows *= clauselist_selectivity(scan->root, search.clauses,
										  (int) scan->rel->relid, JOIN_INNER, NULL);
	return search;
}

double
mt_rows_read_by_key(const MtScanInfo *scan)
{
	KeyedTable table = {.scan = scan, .schema = mt_schema_get(scan->table)};

	if (table.schema->nkeys == 0 || !mt_prune_enabled)
		return scan->rel->tuples;
	table.index = describe_key(scan->rel, table.schema);

	KeySearch search = plan_search(&table, scan->rel->baserestrictinfo);

	return Min(search.rows + search.nparts * table.granule_rows, scan->rel->tuples);
}

/* Its blocks are read, and the keys decoded for fewer and fewer rows. */
static Cost
granule_search_cost(const KeyedTable *table, int nkeys)
{
	double ncolumns = nkeys + list_length(table->scan->rel->reltarget->exprs);

	return MT_NANOSECONDS(1000 + ncolumns * (500 + table->granule_rows * 0.25));
}

static const OpExpr *
equality_on(List *equalities, IndexOptInfo *index, int k)
{
	ListCell *cell;

	foreach (cell, equalities)
		if (index->indexkeys[k] != 0 &&
			match_index_to_operand(linitial(lfirst_node(OpExpr, cell)->args), k, index))
			return lfirst(cell);
	return NULL;
}

static double
count_values(PlannerInfo *root, Node *expr, double nrows)
{
	return estimate_num_groups(root, list_make1(expr), nrows, NULL, NULL);
}

Cost
mt_set_search_cost(const MtScanInfo *scan, List *equalities, double nkeys)
{
	KeyedTable table = {.scan = scan, .schema = mt_schema_get(scan->table)};
	Bitmapset *fixed = NULL;
	int k = 0;

	table.index = describe_key(scan->rel, table.schema);
	for (; k < table.schema->nkeys && equality_on(equalities, table.index, k); k++)
		fixed = bms_add_member(fixed, table.index->indexkeys[k] - 1);
	if (k == 0)
		return -1;
	count_parts(&table);

	/* Keys with the same first value lie close together, and share granules. */
	const OpExpr *first = equality_on(equalities, table.index, 0);
	double all_granules = scan->rel->tuples / table.granule_rows;
	double first_values = count_values(scan->root, lsecond(first->args), nkeys);
	double granules_each =
		all_granules /
		count_values(scan->root, linitial(first->args), scan->rel->tuples);
	double places = Min(nkeys, first_values * (1 + granules_each));
	double granules = Min(places * parts_searched(&table, fixed), all_granules);

	return granules * granule_search_cost(&table, k) * SET_SEARCH_SAVING +
		   MT_NANOSECONDS(nkeys * 400);
}

static void
add_parameterized_path(KeyedTable *table, Relids outer)
{
	const MtScanInfo *scan = table->scan;
	RelOptInfo *rel = scan->rel;
	const ParamPathInfo *parameters = get_baserel_parampathinfo(scan->root, rel, outer);
	KeySearch search = plan_search(
		table, list_concat_copy(rel->baserestrictinfo, parameters->ppi_clauses));

	if (list_difference_ptr(search.clauses, rel->baserestrictinfo) == NIL)
		return;

	MtScanShape shape = {
		.order = MT_READ_UNORDERED,
		.required_outer = outer,
		.startup_cost = MT_NANOSECONDS(table->nparts * 100) +
						search.nparts * granule_search_cost(table, search.nkeys),
		.run_cost =
			search.rows * (scan->run_cost / Max(scan->rows_read, 1) +
						   mt_expression_cost(scan->root, parameters->ppi_clauses))};

	mt_add_scan_shape(scan, &shape);
}

typedef struct KeyOfTable
{
	IndexOptInfo *index;
	int key;
} KeyOfTable;

static bool
member_is_key(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			  EquivalenceMember *member, void *arg)
{
	const KeyOfTable *wanted = arg;

	return list_member_oid(class->ec_opfamilies,
						   wanted->index->opfamily[wanted->key]) &&
		   match_index_to_operand((Node *) member->em_expr, wanted->key, wanted->index);
}

static List *
add_distinct_set(List *sets, Relids set)
{
	ListCell *cell;

	foreach (cell, sets)
		if (bms_equal(lfirst(cell), set))
			return sets;
	return list_length(sets) < MAX_PARAMETERIZATIONS ? lappend(sets, set) : sets;
}

/* The relations that bound each key, alone and with those that bound earlier keys. */
static List *
useful_outer_sets(const KeyedTable *table)
{
	RelOptInfo *rel = table->scan->rel;
	List *sets = NIL;

	for (int k = 0; k < table->index->nkeycolumns; k++)
	{
		KeyOfTable key = {table->index, k};
		List *clauses = rel->has_eclass_joins
							? generate_implied_equalities_for_column(
								  table->scan->root, rel, member_is_key, &key,
								  rel->lateral_referencers)
							: NIL;
		int earlier = list_length(sets);
		ListCell *cell;

		foreach (cell, rel->joininfo)
			if (join_clause_is_movable_to(lfirst(cell), rel) &&
				strategy_on_key(table, lfirst(cell), k) != 0)
				clauses = lappend(clauses, lfirst(cell));
		foreach (cell, clauses)
		{
			Relids outer =
				bms_del_member(bms_union(lfirst_node(RestrictInfo, cell)->clause_relids,
										 rel->lateral_relids),
							   (int) rel->relid);

			if (bms_is_empty(outer))
				continue;
			sets = add_distinct_set(sets, outer);
			for (int i = 0; i < earlier; i++)
				sets = add_distinct_set(sets, bms_union(outer, list_nth(sets, i)));
		}
	}
	return sets;
}

void
mt_add_key_paths(const MtScanInfo *scan)
{
	RelOptInfo *rel = scan->rel;
	bool is_joined = rel->joininfo != NIL || rel->has_eclass_joins;
	KeyedTable table = {.scan = scan, .schema = mt_schema_get(scan->table)};
	ListCell *cell;

	if (table.schema->nkeys == 0 || !enable_indexscan ||
		!has_useful_pathkeys(scan->root, rel))
		return;
	table.index = describe_key(rel, table.schema);
	add_ordered_paths(&table, ForwardScanDirection);
	add_ordered_paths(&table, BackwardScanDirection);
	if (is_joined && mt_prune_enabled)
		foreach (cell, useful_outer_sets(&table))
			add_parameterized_path(&table, lfirst(cell));
}
