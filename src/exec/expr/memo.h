/*
 * memo.h
 *		Remember what PostgreSQL computed for each distinct input, across batches.
 *
 * A memo stops growing at a share of work_mem, and gives up when looking values
 * up has cost more than it saved.
 */
#ifndef MT_MEMO_H
#define MT_MEMO_H

#include "exec/expr/kernel.h"

typedef struct MtMemo MtMemo;

extern MtMemo *mt_memo_create(MtArena *arena);
extern bool mt_memo_pays(const MtMemo *memo);

/*
 * Set the value and the null mark of each entry that is not marked already.  Values
 * may be in the memo's arena.
 */
extern void mt_memo_compute(MtMemo *memo, const MtCall *call, Datum *values,
							bool *nulls);

#endif
