/*
 * source.c
 *		Read a COPY's input, and find where its lines end.
 *
 * A newline ends a line unless it is quoted (CSV) or follows a backslash (text).
 * Where newlines are mixed the cuts may be wrong, but only after a line that the
 * parser will refuse.
 */
#include "compat.h"

/* Spares the build two libraries' headers.  They shape only Port, which is not used. */
#undef ENABLE_GSS
#undef USE_OPENSSL

#include "commands/progress.h"
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "am/copy/finder.h"
#include "am/copy/source.h"

struct MtCopySource
{
	CopyFromState copy;
	CopySource kind;
	bool at_eof;
	bool stuck; /* what remains cannot be cut */
	uint64 bytes_read;
	uint64 lines;

	char *buffer;
	Size capacity;
	Size start; /* of what has not been handed out */
	Size end;

	/* Of the bytes that mt_copy_source_read has handed out. */
	bool after_backslash;
	bool after_marker;
	bool after_marked_line;
};

/* The whole lines at the start of some text. */
typedef struct Cut
{
	Size size;
	uint64 nlines;
} Cut;

bool
mt_copy_source_can_cut(CopyFromState copy)
{
	return !copy->opts.binary && !copy->need_transcoding &&
		   copy->copy_src != COPY_CALLBACK &&
		   !PG_ENCODING_IS_CLIENT_ONLY(copy->file_encoding) &&
		   (copy->eol_type == EOL_NL || copy->eol_type == EOL_CRNL);
}

static void
show_end_of_input(CopyFromState copy)
{
	copy->raw_buf_index = copy->raw_buf_len = 0;
	copy->input_buf_index = copy->input_buf_len = 0;
	copy->raw_reached_eof = copy->input_reached_eof = true;
	copy->input_reached_error = false;
}

MtCopySource *
mt_copy_source_begin(CopyFromState copy)
{
	MtCopySource *source = MemoryContextAlloc(copy->copycontext, sizeof(MtCopySource));

	Assert(copy->input_buf == copy->raw_buf);
	*source =
		(MtCopySource){.copy = copy,
					   .kind = copy->copy_src,
					   .at_eof = copy->raw_reached_eof,
					   .bytes_read = copy->bytes_processed,
					   .lines = copy->cur_lineno,
					   .buffer = MemoryContextAlloc(copy->copycontext, RAW_BUF_SIZE),
					   .end = copy->raw_buf_len - copy->input_buf_index};
	memcpy(source->buffer, copy->raw_buf + copy->input_buf_index, source->end);
	show_end_of_input(copy);

	/* At its end the parser would skip what a client still sends. */
	copy->copy_src = COPY_CALLBACK;
	return source;
}

void
mt_copy_source_set_run_bytes(MtCopySource *source, Size run_bytes)
{
	Assert(run_bytes >= RAW_BUF_SIZE);
	source->buffer = repalloc(source->buffer, run_bytes);
	source->capacity = run_bytes;
}

/*
 * Reading
 */

/* Receive the client's next message of the COPY protocol.  False after the last. */
static bool
receive_data(StringInfo message)
{
	for (;;)
	{
		HOLD_CANCEL_INTERRUPTS();
		pq_startmsgread();

		int type = pq_getbyte();

		if (type != EOF && (type == 0 || strchr("dcfHS", type) == NULL))
			ereport(ERROR,
					(errcode(ERRCODE_PROTOCOL_VIOLATION),
					 errmsg("unexpected message type 0x%02X during COPY from stdin",
							type)));
		if (type == EOF || pq_getmessage(message, type == 'd' ? PQ_LARGE_MESSAGE_LIMIT
															  : PQ_SMALL_MESSAGE_LIMIT))
			ereport(
				ERROR,
				(errcode(ERRCODE_CONNECTION_FAILURE),
				 errmsg(
					 "unexpected EOF on client connection with an open transaction")));
		RESUME_CANCEL_INTERRUPTS();
		if (type == 'f')
			ereport(ERROR,
					(errcode(ERRCODE_QUERY_CANCELED),
					 errmsg("COPY from stdin failed: %s", pq_getmsgstring(message))));
		if (type == 'd' || type == 'c')
			return type == 'd';
	}
}

/* Returns 0 only at the end. */
static Size
read_input(MtCopySource *source, char *dest, Size size)
{
	StringInfo message = source->copy->fe_msgbuf;
	Size count = 0;

	if (source->kind == COPY_FRONTEND)
	{
		while (!source->at_eof && message->cursor >= message->len)
			source->at_eof = !receive_data(message);
		if (!source->at_eof)
		{
			count = Min(size, (Size) (message->len - message->cursor));
			pq_copymsgbytes(message, dest, (int) count);
		}
	}
	else if (!source->at_eof)
	{
		count = fread(dest, 1, size, source->copy->copy_file);
		if (ferror(source->copy->copy_file))
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read from COPY file: %m")));
		source->at_eof = count == 0;
	}
	source->bytes_read += count;
	return count;
}

static void
fill_buffer(MtCopySource *source)
{
	source->end -= source->start;
	memmove(source->buffer, source->buffer + source->start, source->end);
	source->start = 0;
	while (!source->at_eof && source->end < source->capacity)
		source->end += read_input(source, source->buffer + source->end,
								  source->capacity - source->end);
	source->copy->bytes_processed = source->bytes_read;
	pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED,
								 (int64) source->bytes_read);
}

/*
 * Cutting
 */

static inline bool
may_be_end_marker(const char *text, Size size, Size place)
{
	return place + 1 < size && text[place] == '\\' && text[place + 1] == '.';
}

static Cut
cut_text(const char *text, Size size, Size enough)
{
	MtFinder finder = {text, size, {'\n', '\n', '\\', '\\'}};
	Size escaped = size;
	Cut cut = {0};
	Size place;

	while (cut.size < enough && mt_find_next(&finder, &place))
	{
		if (place == escaped)
			continue;
		if (text[place] == '\n')
			cut = (Cut){place + 1, cut.nlines + 1};
		else if (may_be_end_marker(text, size, place))
			break;
		else
			escaped = place + 1;
	}
	return cut;
}

/* Within quotes PostgreSQL counts each \n as a line, or in a CRLF file each \r. */
static uint64
count_quoted_lines(CopyFromState copy, const char *from, const char *to)
{
	char newline = copy->eol_type == EOL_NL ? '\n' : '\r';
	uint64 count = 0;

	for (; (from = memchr(from, newline, to - from)) != NULL; from++)
		count++;
	return count;
}

static Cut
cut_csv(CopyFromState copy, const char *text, Size size, Size enough)
{
	char quote = copy->opts.quote[0];
	char escape = copy->opts.escape[0];
	MtFinder finder = {text, size, {'\n', '\n', quote, escape}};
	const char *opening = NULL; /* the quote that is open */
	Size escaped = size;
	uint64 nlines = 0;
	Cut cut = {0};
	Size place;

	while (cut.size < enough && !may_be_end_marker(text, size, cut.size) &&
		   mt_find_next(&finder, &place))
	{
		char byte = text[place];

		if (place == escaped)
			continue;
		if (byte == quote && opening != NULL)
		{
			nlines += count_quoted_lines(copy, opening, text + place);
			opening = NULL;
		}
		else if (byte == quote)
			opening = text + place;
		else if (byte == escape && opening != NULL)
			escaped = place + 1;
		else if (byte == '\n' && opening == NULL)
			cut = (Cut){place + 1, ++nlines};
	}
	return cut;
}

/* Stops at the first line end at or after enough bytes. */
static Cut
cut_lines(CopyFromState copy, const char *text, Size size, Size enough)
{
	return copy->opts.csv_mode ? cut_csv(copy, text, size, enough)
							   : cut_text(text, size, enough);
}

Size
mt_copy_line_length(CopyFromState copy, const char *text, Size size)
{
	return cut_lines(copy, text, size, 1).size;
}

bool
mt_copy_source_next(MtCopySource *source, MtCopyRun *run)
{
	if (source->stuck)
		return false;
	fill_buffer(source);

	Cut cut = cut_lines(source->copy, source->buffer, source->end, source->end);

	*run = (MtCopyRun){source->buffer, cut.size, source->lines, cut.nlines};
	source->start = cut.size;
	source->lines += cut.nlines;
	source->stuck = cut.size == 0;
	return !source->stuck;
}

uint64
mt_copy_source_lines(const MtCopySource *source)
{
	return source->lines;
}

/*
 * Before version 18 an end marker may follow a line's data.  The parser then skips
 * the rest of a client's input, but only if it knows that it reads from a client.
 */
static Size
stop_after_marked_line(MtCopySource *source, const char *text, Size size)
{
	Size count = 0;

	for (; count < size && !source->after_marked_line; count++)
	{
		source->after_marked_line = source->after_marker && text[count] == '\n';
		source->after_marker |= source->after_backslash && text[count] == '.';
		source->after_backslash = !source->after_backslash && text[count] == '\\';
	}
	return count;
}

Size
mt_copy_source_read(MtCopySource *source, char *dest, Size size)
{
	if (source->start == source->end)
		fill_buffer(source);
	size = Min(size, source->end - source->start);
	if (source->kind == COPY_FRONTEND && !source->copy->opts.csv_mode)
		size = stop_after_marked_line(source, source->buffer + source->start, size);
	memcpy(dest, source->buffer + source->start, size);
	source->start += size;
	return size;
}

void
mt_copy_source_end(MtCopySource *source)
{
	CopyFromState copy = source->copy;

	/* After an end marker, a client's input is skipped and a file's is left unread. */
	while (source->kind == COPY_FRONTEND && !source->at_eof)
		read_input(source, source->buffer, source->capacity);
	copy->copy_src = source->kind;
	show_end_of_input(copy);
	copy->raw_reached_eof = source->at_eof;
	copy->bytes_processed = source->bytes_read;
	pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED,
								 (int64) source->bytes_read);
	pfree(source->buffer);
	pfree(source);
}
