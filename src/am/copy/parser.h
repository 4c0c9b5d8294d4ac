/*
 * parser.h
 *		Parse runs of lines, and load the rows.
 */
#ifndef MT_COPY_PARSER_H
#define MT_COPY_PARSER_H

#include "am/copy/source.h"
#include "table/load.h"

typedef struct MtCopyParser MtCopyParser;

/* Called between rows, every millisecond or so. */
typedef void (*MtCopyPause)(void *arg);

/* Whether rows need nothing but parsing and constraints, which any process can do. */
extern bool mt_copy_parser_suits(CopyFromState copy);

/* From now on the parser gives copy its input.  pause may be NULL. */
extern MtCopyParser *mt_copy_parser_begin(CopyFromState copy, MtLoad *load,
										  MtCopyPause pause, void *pause_arg);
extern void mt_copy_parser_end(MtCopyParser *parser);

/*
 * Load a run, and count its rows.  An error in the data is returned, and the
 * transaction must then abort.  Other errors are raised.
 */
extern ErrorData *mt_copy_parse_run(MtCopyParser *parser, const MtCopyRun *run,
									uint64 *nrows);

/* Load what the source has left after its last run, and return the rows. */
extern uint64 mt_copy_parse_rest(MtCopyParser *parser, MtCopySource *source);

#endif
