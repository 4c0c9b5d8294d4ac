/*
 * hazards.c
 *		What must not be computed for more rows, or more often, than was asked.
 *
 * Whatever is not known to be harmless is taken to be a hazard.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "plan/rewrite/rewrite.h"

static bool
is_one_of(Oid function, const char *const *names)
{
	const char *name = function < FirstGenbkiObjectId ? get_func_name(function) : NULL;

	for (; name != NULL && *names != NULL; names++)
		if (strcmp(name, *names) == 0)
			return true;
	return false;
}

static bool
is_exact_number(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID;
}

/* One that neither overflows nor depends on the order of its rows. */
static bool
is_exact_aggregate(const Aggref *aggref)
{
	static const char *const choices[] = {"count",	  "min",	 "max",
										  "bool_and", "bool_or", "every",
										  "bit_and",  "bit_or",	 NULL};
	static const char *const sums[] = {"sum",		 "avg",		 "stddev",
									   "stddev_pop", "var_pop",	 "stddev_samp",
									   "variance",	 "var_samp", NULL};

	return is_one_of(aggref->aggfnoid, choices) ||
		   (is_one_of(aggref->aggfnoid, sums) &&
			is_exact_number(linitial_oid(aggref->aggargtypes)));
}

/* Those of containers call their elements' functions, which may not exist. */
static bool
is_builtin_comparison(Oid operator)
{
	RegProcedure estimator = get_oprrest(operator);
	Oid left;
	Oid right;

	op_input_types(operator, & left, &right);
	return operator<FirstGenbkiObjectId &&(left == ANYENUMOID ||
										   get_typtype(left) != TYPTYPE_PSEUDO) &&
		   (estimator == F_EQSEL || estimator == F_NEQSEL ||
			estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL ||
			estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL);
}

static const Const *
constant(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull
			   ? (const Const *) node
			   : NULL;
}

static bool
is_plain_unit(const Node *node)
{
	static const char *const units[] = {"year", "quarter", "month", "week", "day"};

	for (size_t i = 0; constant(node) != NULL && i < lengthof(units); i++)
		if (pg_strcasecmp(TextDatumGetCString(constant(node)->constvalue), units[i]) ==
			0)
			return true;
	return false;
}

static bool
call_may_fail(Oid function, const List *args, Oid collation)
{
	switch (function)
	{
		/* A numeric has room for 131,072 digits, which is taken to be enough. */
		case F_NUMERIC_ADD:
		case F_NUMERIC_SUB:
		case F_NUMERIC_MUL:
		case F_NUMERIC_UMINUS:
		case F_ABS_NUMERIC:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TEXT_BPCHAR:
		case F_LEFT:
		case F_RIGHT:
		case F_LENGTH_TEXT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_EXISTS:
		case F_JSONB_CONTAINS:
			return false;
		case F_INT4MOD:
		case F_INT4DIV:
		case F_INT84DIV:
			return constant(lsecond(args)) == NULL ||
				   DatumGetInt32(constant(lsecond(args))->constvalue) <= 0;
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
			return !OidIsValid(collation);
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			return !is_plain_unit(linitial(args));
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
		case F_BPCHARLIKE:
		case F_BPCHARNLIKE:
			return !OidIsValid(collation) ||
				   !get_collation_isdeterministic(collation) ||
				   constant(lsecond(args)) == NULL ||
				   strchr(TextDatumGetCString(constant(lsecond(args))->constvalue),
						  '\\') != NULL;
		default:
			return !get_func_leakproof(function);
	}
}

static bool
operator_may_fail(Oid operator, const List * args, Oid collation)
{
	return !is_builtin_comparison(operator) &&
		   call_may_fail(get_opcode(operator), args, collation);
}

static bool
depends_on_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		   IsA(node, GroupingFunc) || IsA(node, SubLink) || IsA(node, CaseTestExpr) ||
		   (IsA(node, Param) && (((const Param *) node)->paramkind != PARAM_EXTERN ||
								 ((const MtRewrite *) context)->doubts_parameters)) ||
		   expression_tree_walker(node, depends_on_row, context);
}

/* Their expressions are not yet in the query. */
static bool
has_virtual_columns(Oid relid)
{
	Relation table = relation_open(relid, AccessShareLock);
	bool found = false;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
		found |= TupleDescAttr(RelationGetDescr(table), i)->attgenerated ==
				 ATTRIBUTE_GENERATED_VIRTUAL;
	relation_close(table, AccessShareLock);
	return found;
}

static bool
entry_may_fail(const MtRewrite *rewrite, const RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_CTE)
		return rte->self_reference ||
			   list_member(rewrite->failing_ctes, makeString(rte->ctename));
	return rte->rtekind == RTE_RELATION &&
		   (rte->relkind == RELKIND_FOREIGN_TABLE || rte->tablesample != NULL ||
			has_virtual_columns(rte->relid));
}

static bool
gives_one_row_at_most(const Query *query)
{
	return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		   !query->hasTargetSRFs;
}

/* Of the node alone, if its operands do not. */
static bool
node_may_fail(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
		{
			const FuncExpr *call = (const FuncExpr *) node;

			return call_may_fail(call->funcid, call->args, call->inputcollid);
		}
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		{
			const OpExpr *call = (const OpExpr *) node;

			return operator_may_fail(call->opno, call->args, call->inputcollid);
		}
		case T_ScalarArrayOpExpr:
			return !is_builtin_comparison(((const ScalarArrayOpExpr *) node)->opno);
		case T_Aggref:
			return !is_exact_aggregate((const Aggref *) node);
		case T_SubLink:
		{
			const SubLink *link = (const SubLink *) node;

			return link->subLinkType == EXPR_SUBLINK
					   ? !gives_one_row_at_most((const Query *) link->subselect)
					   : link->subLinkType != EXISTS_SUBLINK &&
							 link->subLinkType != ANY_SUBLINK &&
							 link->subLinkType != ALL_SUBLINK;
		}
		case T_ArrayExpr:
			return ((const ArrayExpr *) node)->multidims;
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CaseWhen:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_Const:
		case T_FromExpr:
		case T_JoinExpr:
		case T_List:
		case T_NullTest:
		case T_Param:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_TargetEntry:
		case T_Var:
			return false;
		default:
			return true;
	}
}

static bool
may_fail(Node *node, void *context)
{
	if (node == NULL)
		return false;
	check_stack_depth();
	if (IsA(node, RangeTblEntry))
		return entry_may_fail(context, (const RangeTblEntry *) node);
	if (IsA(node, Query))
		return ((const Query *) node)->hasTargetSRFs ||
			   query_tree_walker((Query *) node, may_fail, context,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!node_may_fail(node))
		return expression_tree_walker(node, may_fail, context);

	/* The planner itself evaluates such as now() - interval '1 day', to estimate. */
	return depends_on_row(node, context) || contain_volatile_functions(node);
}

bool
mt_may_fail(const MtRewrite *rewrite, Node *node)
{
	return may_fail(node, unconstify(MtRewrite *, rewrite));
}

/* The select list and HAVING come after the joins, but their subqueries have joins too.
 */
static bool
may_fail_early(Node *node, void *context)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, may_fail_early, context);

	Query query = *(const Query *) node;
	List *late = list_make2(query.targetList, query.havingQual);

	query.targetList = NIL;
	query.havingQual = NULL;
	return may_fail((Node *) &query, context) || may_fail_early((Node *) late, context);
}

bool
mt_may_fail_early(const MtRewrite *rewrite)
{
	return may_fail_early((Node *) rewrite->statement,
						  unconstify(MtRewrite *, rewrite));
}

/* Peers share their rank, and a frame that is not of ROWS has all of them or none. */
static bool
window_depends_on_ties(const Query *query, const WindowFunc *function)
{
	static const char *const ranks[] = {"rank", "dense_rank", "percent_rank",
										"cume_dist", NULL};
	Aggref aggref = {.aggfnoid = function->winfnoid};
	ListCell *cell;

	if (!function->winagg)
		return !is_one_of(function->winfnoid, ranks);
	foreach (cell, query->windowClause)
		if (lfirst_node(WindowClause, cell)->frameOptions & FRAMEOPTION_ROWS)
			return true;
	if (function->args != NIL)
		aggref.aggargtypes = list_make1_oid(exprType(linitial(function->args)));
	return !is_exact_aggregate(&aggref);
}

/* The context is the query that the node is in. */
static bool
may_vary(Node *node, void *context)
{
	if (node == NULL)
		return false;
	check_stack_depth();
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *rte = (const RangeTblEntry *) node;

		return rte->tablesample != NULL || rte->relkind == RELKIND_FOREIGN_TABLE ||
			   rte->self_reference;
	}
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		return query->limitCount != NULL || query->limitOffset != NULL ||
			   query->hasDistinctOn || query->rowMarks != NIL ||
			   query_tree_walker(query, may_vary, query, QTW_EXAMINE_RTES_BEFORE);
	}
	if ((IsA(node, Aggref) && !is_exact_aggregate((const Aggref *) node)) ||
		(IsA(node, SubLink) &&
		 ((const SubLink *) node)->subLinkType == ARRAY_SUBLINK) ||
		(IsA(node, WindowFunc) &&
		 (context == NULL ||
		  window_depends_on_ties(context, (const WindowFunc *) node))))
		return true;
	return expression_tree_walker(node, may_vary, context);
}

static bool
depends_on_order(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
	{
		const Aggref *aggref = (const Aggref *) node;

		/* The last digits of a sum of floats are nothing to rely on. */
		return aggref->aggorder == NIL && !is_exact_aggregate(aggref) &&
			   aggref->aggtype != FLOAT4OID && aggref->aggtype != FLOAT8OID;
	}
	return IsA(node, WindowFunc)
			   ? window_depends_on_ties(context, (const WindowFunc *) node)
			   : expression_tree_walker(node, depends_on_order, context);
}

bool
mt_computes_in_order(Query *query)
{
	return depends_on_order((Node *) list_make2(query->targetList, query->havingQual),
							query);
}

static bool
reads_given_order(const MtRewrite *rewrite, const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_FUNCTION || rte->rtekind == RTE_VALUES ||
			(rte->rtekind == RTE_CTE &&
			 list_member(rewrite->ordered_ctes, makeString(rte->ctename))) ||
			(rte->rtekind == RTE_SUBQUERY && !rte->lateral &&
			 mt_has_given_order(rewrite, rte->subquery)))
			return true;
	}
	return false;
}

bool
mt_has_given_order(const MtRewrite *rewrite, const Query *query)
{
	return query->sortClause != NIL || query->hasTargetSRFs ||
		   reads_given_order(rewrite, query);
}

bool
mt_shows_given_order(const MtRewrite *rewrite, Query *query)
{
	return reads_given_order(rewrite, query) &&
		   (mt_computes_in_order(query) ||
			(query->sortClause == NIL && query->groupClause == NIL && !query->hasAggs));
}

bool
mt_is_repeatable(Node *node)
{
	return !may_vary(node, NULL) && !contain_volatile_functions(node);
}
