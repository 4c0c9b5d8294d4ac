/*
 * definition.c
 *		Parse, check and print the options that refer to columns.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "schema/builtins.h"
#include "schema/definition.h"
#include "schema/dependencies.h"

/* What an option's text may hold. */
typedef struct Grammar
{
	int max_terms; /* 0 for an option that does not refer to columns */
	bool columns_only;
	bool ordered; /* the type needs a default btree ordering */
	const char *expected;
} Grammar;

static const Grammar grammars[MT_NOPTIONS] = {
	[MT_ORDER_BY] = {MT_MAX_SORT_KEYS, false, true,
					 "a list of columns or expressions, each with an optional ASC, "
					 "DESC, NULLS FIRST or NULLS LAST"},
	[MT_PARTITION_BY] = {1, false, true, "one column or expression"},
	[MT_VERSION_COLUMN] = {1, true, true, "the name of one column"},
	[MT_DELETED_COLUMN] = {1, true, false, "the name of one column"},
	[MT_TTL] = {1, false, false, "one column or expression"},
	[MT_BLOOM_FILTER] = {MaxHeapAttributeNumber, true, false, "a list of columns"},
};

typedef struct OptionParser
{
	Relation rel;
	ParseState *pstate;
	bool stored;  /* the text was printed here, not typed */
	bool checked; /* against the columns as they are */
	MtOptionId option;
	const char *text;
} OptionParser;

static void
name_option_in_error(void *arg)
{
	const OptionParser *parser = arg;

	/* A position would be taken to lie in the user's statement. */
	errposition(0);
	errcontext("option %s = %s", mt_option_name(parser->option),
			   quote_literal_cstr(parser->text));
}

pg_noreturn static void
report_malformed(const OptionParser *parser)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": %s",
					mt_option_name(parser->option), parser->text),
			 errdetail("The value must be %s.", grammars[parser->option].expected)));
}

/* Every option is read as an ORDER BY clause.  Returns a list of SortBy. */
static List *
parse_raw(const OptionParser *parser)
{
	List *statements =
		raw_parser(psprintf("SELECT ORDER BY %s", parser->text), RAW_PARSE_DEFAULT);
	SelectStmt *select = castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
	SortBy *first = linitial(select->sortClause);
	List *items = NIL;
	ListCell *cell;

	if (list_length(statements) != 1 || select->limitCount != NULL ||
		select->limitOffset != NULL || select->lockingClause != NIL)
		report_malformed(parser);
	if (list_length(select->sortClause) > 1 || !IsA(first->node, RowExpr))
		return select->sortClause;

	/* "(a, b)", as ClickHouse writes a key, means "a, b". */
	foreach (cell, ((RowExpr *) first->node)->args)
	{
		SortBy *item = copyObject(first);

		item->node = lfirst(cell);
		items = lappend(items, item);
	}
	return items;
}

static Bitmapset *
find_inputs(const OptionParser *parser, Node *expr)
{
	Bitmapset *inputs = NULL;
	ListCell *cell;

	foreach (cell, pull_var_clause(expr, 0))
	{
		AttrNumber attnum = lfirst_node(Var, cell)->varattno;

		if (attnum <= 0 ||
			TupleDescAttr(parser->rel->rd_att, attnum - 1)->attgenerated ==
				ATTRIBUTE_GENERATED_VIRTUAL)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("option \"%s\" can refer only to stored columns",
								   mt_option_name(parser->option)),
							errdetail("System columns, virtual generated columns and "
									  "whole rows are not allowed.")));
		inputs = bms_add_member(inputs, attnum - 1);
	}
	if (inputs == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("each expression in option \"%s\" must refer to a column",
						mt_option_name(parser->option))));
	return inputs;
}

/* Built-in arithmetic on times is stable only because of the time zone, which we fix.
 */
static bool
function_can_drift(Oid function, void *context)
{
	char volatility = func_volatile(function);

	return volatility == PROVOLATILE_VOLATILE ||
		   (volatility == PROVOLATILE_STABLE &&
			(function >= FirstUnpinnedObjectId || get_func_nargs(function) == 0 ||
			 !mt_is_datetime(get_func_rettype(function))));
}

static bool
expiry_can_drift(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SQLValueFunction) ||
		   check_functions_in_node(node, function_can_drift, NULL) ||
		   expression_tree_walker(node, expiry_can_drift, NULL);
}

static void
check_repeatable(MtOptionId option, Expr *expr)
{
	Node *planned = (Node *) expression_planner(copyObject(expr));

	if (option == MT_TTL && expiry_can_drift(planned, NULL))
		ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
						errmsg("option \"ttl\" must depend on the row alone"),
						errhint("Give the time at which a row expires, such as "
								"created_at + interval '90 days', with immutable "
								"functions and without now().")));
	if (option != MT_TTL && contain_mutable_functions(planned))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("functions in option \"%s\" must be marked IMMUTABLE",
						mt_option_name(option)),
				 errhint("Use an expression that depends on the row alone. For a "
						 "timestamp with time zone, name the zone: "
						 "date_trunc('month', ts AT TIME ZONE 'UTC').")));
}

static bool
is_temporary_function(Oid function, void *context)
{
	return isAnyTempNamespace(get_func_namespace(function));
}

static bool
names_temporary_object(Node *node, void *context)
{
	if (node == NULL || IsA(node, Var))
		return false;
	if (!IsA(node, List) && !IsA(node, CaseWhen) &&
		isAnyTempNamespace(GetSysCacheOid1(TYPEOID, Anum_pg_type_typnamespace,
										   ObjectIdGetDatum(exprType(node)))))
		return true;
	return check_functions_in_node(node, is_temporary_function, NULL) ||
		   expression_tree_walker(node, names_temporary_object, NULL);
}

static void
check_lasting(MtOptionId option, Node *expr)
{
	if (names_temporary_object(expr, NULL))
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			 errmsg("option \"%s\" cannot use a temporary function or type",
					mt_option_name(option)),
			 errdetail(
				 "Other sessions could not find it, and the table would be dropped with it.")));
}

static void
check_type(MtOptionId option, Node *expr)
{
	const char *name = mt_option_name(option);
	Oid type = getBaseType(exprType(expr));

	if (grammars[option].ordered &&
		(get_typtype(type) == TYPTYPE_PSEUDO ||
		 !OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr)))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("data type %s has no ordering, which option \"%s\" needs",
						format_type_be(type), name),
				 errhint("Use another column, or an expression whose type has a "
						 "default btree operator class.")));
	if (type_is_collatable(type) && !OidIsValid(exprCollation(expr)))
		ereport(ERROR,
				(errcode(ERRCODE_INDETERMINATE_COLLATION),
				 errmsg("could not determine which collation to use for option "
						"\"%s\"",
						name),
				 errhint("Use the COLLATE clause to set the collation explicitly.")));
	if (option == MT_DELETED_COLUMN && type != BOOLOID)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("option \"%s\" must name a column of type boolean, not %s",
						name, format_type_be(type))));
	if (option == MT_TTL && !mt_is_datetime(type))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("option \"%s\" must give a timestamp or a date, not %s",
							   name, format_type_be(type)),
						errhint("Give the time at which a row expires, such as "
								"created_at + interval '90 days'.")));
}

/*
 * Stored text must resolve even if the owner may not use a schema that it names, as
 * during a restore, which grants rights last.  So names are looked up as a role that
 * may use all.  Only reading a literal can run a user's code, in a domain's
 * constraint: that is done beforehand as the owner, and a parameter takes its place.
 */
static void
become(Oid role)
{
	Oid user;
	int security_context;

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(role, security_context);
}

static bool
read_literals(Node *node, const OptionParser *parser)
{
	ParseState *pstate = parser->pstate;
	TypeCast *cast = (TypeCast *) node;
	ParamRef *place;
	Oid type;
	int32 typmod;

	if (node == NULL)
		return false;
	if (!IsA(node, TypeCast) || !IsA(cast->arg, A_Const))
		return raw_expression_tree_walker(node, read_literals, (void *) parser);

	typenameTypeIdAndMod(pstate, cast->typeName, &type, &typmod);
	cast->typeName = makeTypeNameFromOid(type, typmod);
	become(parser->rel->rd_rel->relowner);
	pstate->p_ref_hook_state =
		lappend(pstate->p_ref_hook_state,
				transformExpr(pstate, node, EXPR_KIND_INDEX_EXPRESSION));
	become(ROLE_PG_READ_ALL_DATA);

	place = makeNode(ParamRef);
	place->number = list_length(pstate->p_ref_hook_state);
	cast->arg = (Node *) place;
	return false;
}

static Node *
literal_of(ParseState *pstate, ParamRef *place)
{
	return copyObject((Node *) list_nth(pstate->p_ref_hook_state, place->number - 1));
}

static Node *
analyze_stored(const OptionParser *parser, Node *raw)
{
	Node *expr;

	parser->pstate->p_paramref_hook = literal_of;
	become(ROLE_PG_READ_ALL_DATA);
	(void) read_literals(raw, parser);
	expr = transformExpr(parser->pstate, raw, EXPR_KIND_INDEX_EXPRESSION);
	become(parser->rel->rd_rel->relowner);
	return expr;
}

static MtOptionTerm *
parse_term(const OptionParser *parser, const SortBy *item)
{
	MtOptionTerm *term = palloc(sizeof(MtOptionTerm));
	bool has_order = item->sortby_dir != SORTBY_DEFAULT ||
					 item->sortby_nulls != SORTBY_NULLS_DEFAULT;
	Node *expr = parser->stored ? analyze_stored(parser, item->node)
								: transformExpr(parser->pstate, item->node,
												EXPR_KIND_INDEX_EXPRESSION);

	assign_expr_collations(parser->pstate, expr);
	if (item->sortby_dir == SORTBY_USING ||
		(has_order && parser->option != MT_ORDER_BY) ||
		(grammars[parser->option].columns_only && !IsA(expr, Var)))
		report_malformed(parser);

	term->expr = (Expr *) expr;
	if (!parser->checked && !IsA(expr, Var))
	{
		check_repeatable(parser->option, term->expr);
		check_lasting(parser->option, expr);
	}
	term->inputs = find_inputs(parser, expr);
	check_type(parser->option, expr);
	term->descending = item->sortby_dir == SORTBY_DESC;
	term->nulls_first = item->sortby_nulls == SORTBY_NULLS_DEFAULT
							? term->descending
							: item->sortby_nulls == SORTBY_NULLS_FIRST;
	return term;
}

static List *
parse_option(OptionParser *parser)
{
	ErrorContextCallback context = {error_context_stack, name_option_in_error, parser};
	int max_terms = grammars[parser->option].max_terms;
	List *terms = NIL;
	List *items;
	ListCell *cell;

	if (parser->text[strspn(parser->text, " \t\r\n")] == '\0')
		return NIL;

	error_context_stack = &context;
	items = parse_raw(parser);
	if (list_length(items) > max_terms && max_terms == 1)
		report_malformed(parser);
	if (list_length(items) > max_terms)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("cannot use more than %d columns in option \"%s\"",
							   max_terms, mt_option_name(parser->option))));
	foreach (cell, items)
		terms = lappend(terms, parse_term(parser, lfirst_node(SortBy, cell)));
	error_context_stack = context.previous;
	return terms;
}

/* Add some options to a definition, in place of any that it has. */
static void
parse_options(MtDefinition *definition, const MtOptionTexts *texts, OptionParser parser)
{
	parser.pstate = make_parsestate(NULL);
	addNSItemToQuery(parser.pstate,
					 addRangeTableEntryForRelation(parser.pstate, parser.rel,
												   AccessShareLock, NULL, false, true),
					 false, true, true);
	for (parser.option = 0; parser.option < MT_NOPTIONS; parser.option++)
	{
		if ((parser.text = texts->of[parser.option]) == NULL)
			continue;
		definition->texts.of[parser.option] = parser.text;
		if (grammars[parser.option].max_terms > 0)
			definition->terms[parser.option] = parse_option(&parser);
	}
	free_parsestate(parser.pstate);
	definition->options = mt_options_parse(&definition->texts);
}

static MtDefinition *
parse_stored(Relation rel, const MtOptionTexts *texts, bool checked)
{
	MtDefinition *definition = palloc0(sizeof(MtDefinition));
	MtOwnerContext saved = mt_owner_enter(rel->rd_rel->relowner);

	parse_options(definition, texts,
				  (OptionParser){.rel = rel, .stored = true, .checked = checked});
	mt_owner_leave(saved);
	return definition;
}

MtDefinition *
mt_definition_parse(Relation rel, const MtOptionTexts *kept, const MtOptionTexts *typed)
{
	MtDefinition *definition = parse_stored(rel, kept, false);

	parse_options(definition, typed, (OptionParser){.rel = rel});
	return definition;
}

MtDefinition *
mt_definition_read(Relation rel)
{
	MtOptionTexts texts = mt_options_read(RelationGetRelid(rel));

	return parse_stored(rel, &texts, true);
}

static void
print_term(StringInfo out, const MtOptionTerm *term, List *names)
{
	char *text = deparse_expression((Node *) term->expr, names, false, false);

	if (out->len > 0)
		appendStringInfoString(out, ", ");

	/* These are always printed in parentheses, which a whole term does not need. */
	if (IsA(term->expr, OpExpr) || IsA(term->expr, CollateExpr))
		appendBinaryStringInfo(out, text + 1, (int) strlen(text) - 2);
	else
		appendStringInfoString(out, text);

	if (term->descending)
		appendStringInfoString(out, " DESC");
	if (term->nulls_first != term->descending)
		appendStringInfoString(out, term->nulls_first ? " NULLS FIRST" : " NULLS LAST");
}

MtOptionTexts
mt_definition_print(Relation rel, const MtDefinition *definition)
{
	MtOptionTexts texts = definition->texts;
	List *names =
		deparse_context_for(RelationGetRelationName(rel), RelationGetRelid(rel));
	MtOwnerContext saved = mt_owner_enter(GetUserId());

	for (MtOptionId option = 0; option < MT_NOPTIONS; option++)
	{
		StringInfoData out;
		ListCell *cell;

		if (texts.of[option] == NULL || grammars[option].max_terms == 0)
			continue;
		initStringInfo(&out);
		foreach (cell, definition->terms[option])
			print_term(&out, lfirst(cell), names);

		/* An empty order_by is kept: it asks for arrival order despite a primary key.
		 */
		texts.of[option] = out.len > 0 || option == MT_ORDER_BY ? out.data : NULL;
	}
	mt_owner_leave(saved);
	return texts;
}

void
mt_definition_write(Relation rel, const MtDefinition *definition)
{
	MtOptionTexts texts = mt_definition_print(rel, definition);
	MtOptionTexts stored = mt_options_read(RelationGetRelid(rel));
	List *exprs = NIL;
	ListCell *cell;

	if (mt_options_are_empty(&texts) && mt_options_are_empty(&stored))
		return;
	for (MtOptionId option = 0; option < MT_NOPTIONS; option++)
		foreach (cell, definition->terms[option])
			exprs = lappend(exprs, ((MtOptionTerm *) lfirst(cell))->expr);
	mt_dependencies_replace(rel, exprs, !mt_options_are_empty(&texts));
	mt_options_write(RelationGetRelid(rel), &texts);
}

Bitmapset *
mt_definition_inputs(const MtDefinition *definition, MtOptionId option)
{
	Bitmapset *inputs = NULL;
	ListCell *cell;

	foreach (cell, definition->terms[option])
		inputs = bms_add_members(inputs, ((MtOptionTerm *) lfirst(cell))->inputs);
	return inputs;
}

bool
mt_definition_sums(const MtDefinition *definition, Form_pg_attribute column)
{
	if (definition->options.engine != MT_ENGINE_SUMMING || column->attisdropped ||
		column->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL ||
		bms_is_member(column->attnum - 1,
					  mt_definition_inputs(definition, MT_ORDER_BY)))
		return false;
	switch (getBaseType(column->atttypid))
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return true;
		default:
			return false;
	}
}
