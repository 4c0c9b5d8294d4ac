/*
 * gather.h
 *		Copy the chosen elements of an array.
 *
 * Where a few rows are deleted, the others come in long runs, which are copied whole.
 */
#ifndef MT_GATHER_H
#define MT_GATHER_H

#include "column/vector.h"

/* Whether the rows, if they ascend, leave out few between the first and the last. */
static inline bool
mt_rows_are_dense(const MtRow *rows, int nrows)
{
	return nrows >= 64 &&
		   (unsigned) (rows[nrows - 1] - rows[0] + 1 - nrows) <= nrows / 16U;
}

static inline bool
mt_eight_rows_follow(const MtRow *rows)
{
	const uint64 each = UINT64CONST(0x0001000100010001);
	uint64 words[2];
	uint64 steps[2];

	memcpy(words, rows, sizeof(words));
	memcpy(steps, (const MtRow[]){0, 1, 2, 3, 4, 5, 6, 7}, sizeof(steps));
	return ((words[0] - steps[0] - rows[0] * each) |
			(words[1] - steps[1] - rows[0] * each)) == 0;
}

/* out[i] = in[rows[i]], for rows in any order.  Pass a constant size. */
static pg_attribute_always_inline void
mt_gather(void *restrict out, const void *restrict in, Size size, const MtRow *rows,
		  int nrows)
{
	int i = 0;

	if (mt_rows_are_dense(rows, nrows))
		for (; i + 8 <= nrows; i += 8)
		{
			if (likely(mt_eight_rows_follow(rows + i)))
				memcpy((char *) out + i * size, (const char *) in + rows[i] * size,
					   8 * size);
			else
				for (int j = i; j < i + 8; j++)
					memcpy((char *) out + j * size, (const char *) in + rows[j] * size,
						   size);
		}
#pragma GCC unroll 4
	for (; i < nrows; i++)
		memcpy((char *) out + i * size, (const char *) in + rows[i] * size, size);
}

#endif
