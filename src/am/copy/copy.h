/*
 * copy.h
 *		Make COPY FROM fast, and spread it over parallel workers.
 *
 * PostgreSQL starts every COPY as usual: it checks rights and options, opens the
 * source and reads the header.  Once the input proves long, and nothing needs its
 * rows one at a time, this stage takes the rest over.  The leader cuts it into
 * runs of whole lines.  Each process splits plain lines itself, gives all others
 * to PostgreSQL's parser, and writes the rows as parts of the leader's transaction.
 * The leader alone adds to indexes, in the order of the lines.
 *
 * Of several bad lines the first is reported, in PostgreSQL's words.
 */
#ifndef MT_COPY_H
#define MT_COPY_H

#include "utils/relcache.h"

extern void mt_copy_init(void);

/* Call after each multi_insert.  It may take the rest of a COPY's input away. */
extern void mt_copy_after_rows(Relation rel, CommandId command, int nrows);

/* Call at finish_bulk_insert, to load what was taken. */
extern void mt_copy_finish(Relation rel);

#endif
