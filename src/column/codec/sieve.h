/*
 * sieve.h
 *		Find the symbol strings that may contain a substring, without decoding them.
 *
 * Wherever the substring occurs, some symbol covers a chosen byte of it.  Either
 * that symbol holds all of the substring, or it has a neighbor that carries on
 * with it.  So there is a code from one small set, or two in a row from two
 * others, and those can be looked for many codes at a time.
 */
#ifndef MT_SIEVE_H
#define MT_SIEVE_H

#include "column/batch.h"
#include "column/codec/symbols.h"

/*
 * List the entries that pass, in order, and return how many; or return -1 after
 * listing most + 1.  The entries' codes lie one after another.
 */
extern int mt_sieve_entries(const MtSieve *sieve, const MtSymbols *symbols,
							const uint8 *codes, Size ncodes, const int64 *tags,
							MtRow *passed, int most);

#endif
