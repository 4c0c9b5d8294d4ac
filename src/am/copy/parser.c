/*
 * parser.c
 *		What CopyFrom() does for each row, for tables that need little of it.
 */
#include "compat.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "am/copy/parser.h"
#include "am/copy/plain.h"

#define ROWS_BETWEEN_PAUSES 1024

struct MtCopyParser
{
	CopyFromState copy;
	MtLoad *load;
	MtCopyPause pause;
	void *pause_arg;
	EState *estate;
	ResultRelInfo *target;
	TupleTableSlot *slot;
	MtPlainLines *plain; /* NULL if the options allow no plain lines */

	/* While lines are tried as plain ones: the rest of the run. */
	const char *untried;
	const char *untried_end;

	/* The input of PostgreSQL's parser: the source if there is one, else this text. */
	MtCopySource *source;
	const char *next;
	const char *end;
};

/* The parser's callback has no argument. */
static MtCopyParser *reading;

static bool
is_order_free(Node *expr)
{
	return expr == NULL || (!contain_volatile_functions(expr) &&
							max_parallel_hazard((Query *) expr) == PROPARALLEL_SAFE);
}

/* Input functions of domains and containers call code that they do not answer for. */
static bool
has_safe_input(Oid type)
{
	Oid element = get_element_type(type);
	Oid input;
	Oid unused;

	if (OidIsValid(element))
		return has_safe_input(element);
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return !DomainHasConstraints(type) && has_safe_input(getBaseType(type));
		case TYPTYPE_BASE:
		case TYPTYPE_ENUM:
			getTypeInputInfo(type, &input, &unused);
			return func_parallel(input) == PROPARALLEL_SAFE;
		default:
			return type < FirstGenbkiObjectId && !type_is_rowtype(type);
	}
}

static bool
has_safe_options(const MtSchema *schema)
{
	for (int k = 0; k < schema->nkeys; k++)
		if (!is_order_free((Node *) schema->keys[k].value.expr))
			return false;
	return (schema->partition == NULL ||
			is_order_free((Node *) schema->partition->value.expr)) &&
		   (schema->ttl == NULL || is_order_free((Node *) schema->ttl->expr));
}

bool
mt_copy_parser_suits(CopyFromState copy)
{
	Relation rel = copy->rel;
	TupleDesc desc = RelationGetDescr(rel);

	if (copy->whereClause != NULL || copy->volatile_defexprs || rel->trigdesc != NULL ||
		RelationGetIndexList(rel) != NIL || !has_safe_options(mt_schema_get(rel)) ||
		!is_order_free((Node *) RelationGetPartitionQual(rel)))
		return false;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped)
			continue;
		if (list_member_int(copy->attnumlist, i + 1)
				? !has_safe_input(attribute->atttypid)
				: !is_order_free(build_column_default(rel, i + 1)))
			return false;
	}
	for (int i = 0; desc->constr != NULL && i < desc->constr->num_check; i++)
		if (!is_order_free(stringToNode(desc->constr->check[i].ccbin)))
			return false;
	return true;
}

static int
give_input(void *dest, int least, int most)
{
	if (reading->source != NULL)
		return (int) mt_copy_source_read(reading->source, dest, most);

	int count = (int) Min(most, reading->end - reading->next);

	memcpy(dest, reading->next, count);
	reading->next += count;

	/* The source reports progress. */
	reading->copy->bytes_processed -= count;
	return count;
}

MtCopyParser *
mt_copy_parser_begin(CopyFromState copy, MtLoad *load, MtCopyPause pause,
					 void *pause_arg)
{
	MtCopyParser *parser = palloc(sizeof(MtCopyParser));

	*parser = (MtCopyParser){
		.copy = copy,
		.load = load,
		.pause = pause,
		.pause_arg = pause_arg,
		.estate = CreateExecutorState(),
		.target = makeNode(ResultRelInfo),
		.slot = MakeSingleTupleTableSlot(RelationGetDescr(copy->rel), &TTSOpsVirtual)};
	InitResultRelInfo(parser->target, copy->rel, 0, NULL, 0);
	parser->plain = mt_plain_lines_begin(copy, parser->estate);
	copy->copy_src = COPY_CALLBACK;
	copy->data_source_cb = give_input;
	return parser;
}

void
mt_copy_parser_end(MtCopyParser *parser)
{
	ExecDropSingleTupleTableSlot(parser->slot);
	FreeExecutorState(parser->estate);
}

static void
check_row(MtCopyParser *parser)
{
	Relation rel = parser->copy->rel;
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;

	parser->slot->tts_tableOid = RelationGetRelid(rel);
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(parser->target, parser->estate, parser->slot,
								   CMD_INSERT);
	if (constraints != NULL)
		ExecConstraints(parser->target, parser->slot, parser->estate);
	if (rel->rd_rel->relispartition)
		ExecPartitionCheck(parser->target, parser->slot, parser->estate, true);
}

static void
restart_input(CopyFromState copy, uint64 lines_before)
{
	copy->raw_buf_index = copy->raw_buf_len = 0;
	copy->input_buf_index = copy->input_buf_len = 0;
	copy->raw_reached_eof = copy->input_reached_eof = copy->input_reached_error = false;
	copy->cur_lineno = lines_before;
}

static inline bool
parse_row(MtCopyParser *parser, ExprContext *row_context, Datum *values, bool *nulls)
{
	if (parser->untried != NULL)
	{
		const char *line = parser->untried;
		Size size = parser->untried_end - line;

		if (size == 0)
			return false;
		parser->untried +=
			mt_plain_line_parse(parser->plain, line, size, values, nulls);
		if (likely(parser->untried != line))
			return true;
		parser->untried += mt_copy_line_length(parser->copy, line, size);
		parser->next = line;
		parser->end = parser->untried;
		restart_input(parser->copy, parser->copy->cur_lineno);
	}
	reading = parser;
	return NextCopyFrom(parser->copy, row_context, values, nulls);
}

static uint64
load_rows(MtCopyParser *parser, uint64 lines_before)
{
	ErrorContextCallback where = {error_context_stack, CopyFromErrorCallback,
								  parser->copy};
	ExprContext *row_context = GetPerTupleExprContext(parser->estate);
	MemoryContext caller = CurrentMemoryContext;
	TupleTableSlot *slot = parser->slot;
	uint64 nrows = 0;

	restart_input(parser->copy, lines_before);
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(row_context);
		ExecClearTuple(slot);
		error_context_stack = &where;
		MemoryContextSwitchTo(row_context->ecxt_per_tuple_memory);

		bool found = parse_row(parser, row_context, slot->tts_values, slot->tts_isnull);

		MemoryContextSwitchTo(caller);
		if (found)
		{
			ExecStoreVirtualTuple(slot);
			check_row(parser);
		}
		error_context_stack = where.previous;
		if (!found)
			return nrows;
		mt_load_values(parser->load, slot->tts_values, slot->tts_isnull, 0);
		if (++nrows % ROWS_BETWEEN_PAUSES == 0 && parser->pause != NULL)
			parser->pause(parser->pause_arg);
	}
}

/* Such errors hold no lock, so the process may go on to wait before it aborts. */
static bool
is_about_data(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_PLPGSQL_ERROR ||
		   category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION;
}

ErrorData *
mt_copy_parse_run(MtCopyParser *parser, const MtCopyRun *run, uint64 *nrows)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	bool well_encoded =
		(Size) pg_encoding_verifymbstr(parser->copy->file_encoding, run->text,
									   (int) run->size) == run->size;

	parser->next = run->text;
	parser->end = parser->untried_end = run->text + run->size;
	parser->untried = parser->plain != NULL && well_encoded ? run->text : NULL;
	*nrows = 0;
	PG_TRY();
	{
		*nrows = load_rows(parser, run->lines_before);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (!is_about_data(geterrcode()))
			PG_RE_THROW();
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}

uint64
mt_copy_parse_rest(MtCopyParser *parser, MtCopySource *source)
{
	parser->source = source;
	parser->untried = NULL;
	return load_rows(parser, mt_copy_source_lines(source));
}
