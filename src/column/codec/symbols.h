/*
 * symbols.h
 *		Compress text by replacing common substrings with one-byte codes.
 *
 * The idea is FSST's (Boncz, Neumann and Leis, 2020).  Up to 254 symbols of one
 * to eight bytes are learned from a sample.  Each string decodes alone, at one
 * table look-up and one store for each code.  The text must have no zero byte.
 */
#ifndef MT_SYMBOLS_H
#define MT_SYMBOLS_H

#include "column/codec/stream.h"

#define MT_SYMBOL_END 0		 /* stands for a zero byte; never stored */
#define MT_SYMBOL_ESCAPE 255 /* the next byte stands for itself */
#define MT_SYMBOL_MAX_BYTES 8

typedef struct MtSymbols
{
	uint64 bytes[256]; /* padded with zeros */
	uint8 lengths[256];
	int count; /* codes are 1 to count */
} MtSymbols;

/* The text is strings that each end in a zero byte, followed by slack. */
extern void mt_symbols_train(MtSymbols *symbols, MtArena *arena, const char *text,
							 Size size);

/* The codes, in the arena.  Each string's end with MT_SYMBOL_END. */
extern const uint8 *mt_symbols_compress(const MtSymbols *symbols, MtArena *arena,
										const char *text, Size size, Size *ncodes);

extern void mt_symbols_write(const MtSymbols *symbols, MtBytesOut *out);

/* Codes that the table lacks stand for nothing. */
extern void mt_symbols_read(MtSymbols *symbols, MtBytesIn *in);

#endif
