/*
 * worker.c
 *		A parallel worker of COPY: load each run that the leader sends.
 */
#include "compat.h"

#include "access/parallel.h"
#include "access/table.h"
#include "miscadmin.h"
#include "parser/parse_node.h"
#include "pgstat.h"
#include "storage/proc.h"

#include "am/copy/input.h"
#include "am/copy/parallel.h"
#include "am/copy/parser.h"

void
mt_copy_error_fields(ErrorData *error, char **fields[MT_COPY_ERROR_FIELDS])
{
	char **all[MT_COPY_ERROR_FIELDS] = {
		&error->message,	 &error->detail,		&error->hint,
		&error->context,	 &error->schema_name,	&error->table_name,
		&error->column_name, &error->datatype_name, &error->constraint_name};

	memcpy(fields, all, sizeof(all));
}

pg_noreturn static void
lose_leader(void)
{
	ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN),
					errmsg("the leader of the COPY has gone")));
}

static void
send_message(shm_mq_handle *reports, const void *bytes, Size size)
{
	if (shm_mq_send(reports, size, bytes, false, true) != SHM_MQ_SUCCESS)
		lose_leader();
}

static void
send_report(shm_mq_handle *reports, MtCopyReport report)
{
	send_message(reports, &report, sizeof(report));
}

static void
report_part(void *reports, const MtPartNote *part)
{
	send_report(reports, (MtCopyReport){.kind = MT_COPY_PART_STORED, .part = *part});
}

/* The leader raises it if no earlier line fails, and its abort ends this process. */
pg_noreturn static void
report_failure(shm_mq_handle *runs, shm_mq_handle *reports, ErrorData *error,
			   uint64 line)
{
	MtCopyReport report = {
		.kind = MT_COPY_RUN_FAILED, .sqlstate = error->sqlerrcode, .line = line};
	char **fields[MT_COPY_ERROR_FIELDS];
	StringInfoData message;
	void *unwanted;
	Size size;

	initStringInfo(&message);
	appendBinaryStringInfo(&message, (const char *) &report, sizeof(report));
	mt_copy_error_fields(error, fields);
	for (int i = 0; i < MT_COPY_ERROR_FIELDS; i++)
	{
		appendStringInfoString(&message, *fields[i] != NULL ? *fields[i] : "");
		appendStringInfoChar(&message, '\0');
	}
	send_message(reports, message.data, message.len);

	/* The queue frees its space late, so the leader may be waiting to send a run. */
	while (shm_mq_receive(runs, &size, &unwanted, false) == SHM_MQ_SUCCESS)
		continue;
	for (;;)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static int
give_no_input(void *dest, int least, int most)
{
	return 0;
}

static CopyFromState
begin_copy(Relation rel, const MtCopySetup *setup, List *statement)
{
	CopyFromState copy =
		BeginCopyFrom(make_parsestate(NULL), rel, NULL, NULL, false, give_no_input,
					  linitial(statement), lsecond(statement));

	/* One COPY is one row of pg_stat_progress_copy. */
	pgstat_progress_end_command();
	copy->eol_type = setup->eol_type;
	copy->file_encoding = setup->file_encoding;
	mt_copy_speed_up_input(copy);
	return copy;
}

static void
load_runs(const MtCopySetup *setup, CopyFromState copy, MtCopyParser *parser,
		  MtLoad *load, shm_mq_handle *runs, shm_mq_handle *reports)
{
	for (;;)
	{
		MtCopyReport report = {.kind = MT_COPY_RUN_LOADED};
		void *message;
		Size size;

		if (shm_mq_receive(runs, &size, &message, false) != SHM_MQ_SUCCESS)
			lose_leader();
		if (size == 0)
			return;

		MtCopyRun run = *(const MtCopyRun *) message;

		run.text = (const char *) message + sizeof(run);
		mt_load_use_ids(load, run.first_row_id);

		ErrorData *error = mt_copy_parse_run(parser, &run, MT_COPY_LOAD, &report.nrows);

		if (error != NULL)
			report_failure(runs, reports, error, copy->cur_lineno);
		if (setup->flush_each_run)
			mt_load_flush(load);
		send_report(reports, report);
	}
}

void
mt_copy_worker_main(dsm_segment *segment, shm_toc *toc)
{
	const MtCopySetup *setup = shm_toc_lookup(toc, MT_COPY_KEY_SETUP, false);
	MtCopyUsage *usage = shm_toc_lookup(toc, MT_COPY_KEY_USAGE, false);
	char *queues = (char *) shm_toc_lookup(toc, MT_COPY_KEY_QUEUES, false) +
				   MT_COPY_QUEUE_BYTES * ParallelWorkerNumber;
	shm_mq *run_queue = (shm_mq *) queues;
	shm_mq *report_queue = (shm_mq *) (queues + MT_COPY_RUN_QUEUE_BYTES);

	shm_mq_set_receiver(run_queue, MyProc);
	shm_mq_set_sender(report_queue, MyProc);

	shm_mq_handle *runs = shm_mq_attach(run_queue, segment, NULL);
	shm_mq_handle *reports = shm_mq_attach(report_queue, segment, NULL);
	Relation rel = table_open(setup->relid, RowExclusiveLock);
	CopyFromState copy = begin_copy(
		rel, setup, stringToNode(shm_toc_lookup(toc, MT_COPY_KEY_STATEMENT, false)));
	MtLoad *load = mt_load_begin(rel, (MtLoadOptions){.command = setup->command,
													  .keep_row_ids = setup->is_indexed,
													  .memory = setup->memory,
													  .note_part = report_part,
													  .note_arg = reports});
	MtCopyParser *parser =
		mt_copy_parser_begin(copy, load, setup->is_indexed, NULL, NULL);

	InstrStartParallelQuery();
	load_runs(setup, copy, parser, load, runs, reports);
	mt_load_end(load);
	InstrEndParallelQuery(&usage[ParallelWorkerNumber].buffers,
						  &usage[ParallelWorkerNumber].wal);
	send_report(reports, (MtCopyReport){.kind = MT_COPY_FINISHED});
	mt_copy_parser_end(parser);
	EndCopyFrom(copy);
	table_close(rel, RowExclusiveLock);
}
