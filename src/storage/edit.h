/*
 * edit.h
 *		Change several pages of a main fork atomically.
 *
 * An edit is a list of steps.  Nothing happens before mt_edit_commit(), which runs
 * them and logs them as one record; redo runs the same code.  The caller holds every
 * buffer exclusively locked.  A backend prepares one edit at a time.
 */
#ifndef MT_EDIT_H
#define MT_EDIT_H

#include "access/xlogreader.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

extern void mt_edit_begin(Relation rel);

extern void mt_edit_write(Buffer buffer, Size offset, const void *bytes, Size size);
extern void mt_edit_insert(Buffer buffer, int item, uint64 key, const void *payload,
						   Size size);
extern void mt_edit_remove(Buffer buffer, const uint16 *items, int nitems);

/* Bits count from the start of the page's contents. */
extern void mt_edit_bits(Buffer buffer, uint32 first, uint32 count, bool value);

/* Comes before the page's other steps.  The image must last until the commit. */
extern void mt_edit_replace(Buffer buffer, const PGAlignedBlock *image);

/* Have the commit unlock and unpin the buffer. */
extern void mt_edit_adopt(Buffer buffer);

/* Returns the record's end, or InvalidXLogRecPtr if the table needs no WAL. */
extern XLogRecPtr mt_edit_commit(void);

extern void mt_edit_redo(XLogReaderState *record);

#endif
