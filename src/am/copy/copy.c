/*
 * copy.c
 *		Notice a long COPY into one of our tables, and take it over.
 */
#include "compat.h"

#include "access/xact.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "tcop/utility.h"
#include "utils/rel.h"

#include "am/copy/copy.h"
#include "am/copy/input.h"
#include "am/copy/parallel.h"
#include "am/copy/parser.h"
#include "table/insert.h"
#include "table/logical.h"

/* Starting workers costs as much as parsing a fraction of this. */
#define LONG_INPUT_BYTES ((uint64) 2 * 1024 * 1024)

/* A COPY FROM statement that is running. */
typedef struct Running
{
	const CopyStmt *statement;
	bool sped_up;
	bool decided;
	uint64 rows_seen;

	/* Once the input has been taken from PostgreSQL. */
	CopyFromState copy;
	MtCopySource *source;
	CommandId command;
	uint64 rows_taken_over;
} Running;

static ProcessUtility_hook_type next_process_utility;
static Running *running;

/* A table access method is not told who calls it, but error contexts say so. */
static CopyFromState
calling_copy(void)
{
	if (running == NULL || error_context_stack == NULL ||
		error_context_stack->callback != CopyFromErrorCallback)
		return NULL;
	return error_context_stack->arg;
}

/* Others, such as ON_ERROR, make one line's fate depend on the lines before. */
static bool
has_plain_options(const CopyStmt *statement)
{
	static const char *const plain[] = {
		"format", "delimiter",	"null",	  "header",	  "quote",
		"escape", "force_null", "freeze", "encoding", "force_not_null"};
	ListCell *cell;

	foreach (cell, statement->options)
	{
		Size i = 0;

		while (i < lengthof(plain) &&
			   strcmp(lfirst_node(DefElem, cell)->defname, plain[i]) != 0)
			i++;
		if (i == lengthof(plain))
			return false;
	}
	return true;
}

static bool
can_take_over(Relation rel, CopyFromState copy)
{
	/* An empty last line means that an end marker has been read. */
	return copy->rel == rel && copy->line_buf.len > 0 && !copy->raw_reached_eof &&
		   !IsInParallelMode() && !mt_logical_wanted(rel) &&
		   has_plain_options(running->statement) && mt_copy_source_can_cut(copy) &&
		   mt_copy_parser_suits(copy);
}

void
mt_copy_after_rows(Relation rel, CommandId command, int nrows)
{
	CopyFromState copy = calling_copy();

	if (copy == NULL || running->decided)
		return;
	if (!running->sped_up)
		mt_copy_speed_up_input(copy);
	running->sped_up = true;
	running->rows_seen += nrows;
	if (copy->bytes_processed < LONG_INPUT_BYTES)
		return;
	running->decided = true;
	if (!can_take_over(rel, copy))
		return;

	/* PostgreSQL has yet to index these rows, so let it come to an end first. */
	running->copy = copy;
	running->source = mt_copy_source_begin(copy);
	running->command = command;
}

void
mt_copy_finish(Relation rel)
{
	if (running == NULL || running->source == NULL || running->copy->rel != rel)
		return;

	MtCopySource *source = running->source;

	running->source = NULL;
	mt_insert_flush(rel);
	running->rows_taken_over = mt_copy_rest(running->copy, source, running->statement,
											running->command, running->rows_seen);
	mt_insert_note_new_parts();
	pgstat_count_heap_insert(rel, (PgStat_Counter) running->rows_taken_over);
	CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *receiver,
				QueryCompletion *completion)
{
	Running *outer = running;
	Running current = {.statement = (CopyStmt *) statement->utilityStmt};

	running = IsA(current.statement, CopyStmt) ? &current : NULL;
	PG_TRY();
	{
		next_process_utility(statement, text, read_only_tree, context, params,
							 environment, receiver, completion);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
	if (current.source != NULL)
		elog(ERROR, "COPY ended without finishing its bulk insert");
	if (completion != NULL)
		completion->nprocessed += current.rows_taken_over;
}

void
mt_copy_init(void)
{
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
