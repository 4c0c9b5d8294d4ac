/*
 * plain.h
 *		Parse the lines that hold no surprise, several times faster than PostgreSQL.
 *
 * A plain line has the right number of fields and the file's usual line end.  In
 * text format it has no backslash but for NULLs.  In CSV, quotes enclose whole
 * fields and no line break.  Every other line is left to PostgreSQL's parser.
 */
#ifndef MT_COPY_PLAIN_H
#define MT_COPY_PLAIN_H

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"

typedef struct MtPlainLines MtPlainLines;

/* NULL if the options change what a plain line means.  Defaults must be stable. */
extern MtPlainLines *mt_plain_lines_begin(CopyFromState copy, EState *estate);

/*
 * Do what NextCopyFrom() would for the first line of a well-encoded text, and
 * return its length, or return 0 if it is not plain.  The values last until the
 * next call, or are palloc'd.  Unless wanted is NULL, the columns that it does not
 * flag are not converted, and may be left NULL.
 */
extern Size mt_plain_line_parse(MtPlainLines *lines, const char *text, Size size,
								const bool *wanted, Datum *values, bool *nulls);

#endif
