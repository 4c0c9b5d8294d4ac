/*
 * source.h
 *		Cut the rest of a COPY's input into runs of whole lines.
 */
#ifndef MT_COPY_SOURCE_H
#define MT_COPY_SOURCE_H

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"

typedef struct MtCopyRun
{
	const char *text;
	Size size;
	uint64 lines_before; /* as PostgreSQL numbers them */
	uint64 nlines;		 /* at least the number of rows */
	uint64 first_row_id; /* of nlines reserved ones, or 0; not set by the source */
} MtCopyRun;

typedef struct MtCopySource MtCopySource;

/* Whether line ends can be found in this input without parsing it. */
extern bool mt_copy_source_can_cut(CopyFromState copy);

/* Take over the input, with what the parser has read ahead.  That now finds its end. */
extern MtCopySource *mt_copy_source_begin(CopyFromState copy);

/* Call before the first run. */
extern void mt_copy_source_set_run_bytes(MtCopySource *source, Size run_bytes);

/*
 * The next run, which lasts until the next call.  False at the end of the input,
 * and at whatever only the parser can judge: an end marker or a very long line.
 */
extern bool mt_copy_source_next(MtCopySource *source, MtCopyRun *run);

/* The bytes in the first line of what is left of a run. */
extern Size mt_copy_line_length(CopyFromState copy, const char *text, Size size);

/* After the last run: the lines so far, and the remaining bytes until 0 is returned. */
extern uint64 mt_copy_source_lines(const MtCopySource *source);
extern Size mt_copy_source_read(MtCopySource *source, char *dest, Size size);

/* Give the input back, at its end. */
extern void mt_copy_source_end(MtCopySource *source);

#endif
