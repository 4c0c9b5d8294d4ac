/*
 * fuzz.h
 *		What the fuzz targets share: a stand-in for the server, and sample data.
 */
#ifndef MT_FUZZ_H
#define MT_FUZZ_H

#include <setjmp.h>

#include "column/codec/stream.h"
#include "schema/schema.h"

/* Fail the run, as a crash would. */
#define require(condition)                                                             \
	((condition) ? (void) 0 : fuzz_fail(#condition, __FILE__, __LINE__))
pg_noreturn extern void fuzz_fail(const char *condition, const char *file, int line);

/* Where a clean refusal of the input lands.  Outside fuzz_try it is a failure. */
extern bool fuzz_try(void (*work)(void *arg), void *arg);
pg_noreturn extern void fuzz_refuse(const char *why);

/* Free everything that was allocated. */
extern void fuzz_reset(void);

/* One column of each representation. */
#define FUZZ_TYPES 8
extern const MtType fuzz_types[FUZZ_TYPES];

/* Rows whose pattern of runs, repeats and NULLs depends on the seed. */
extern const MtVector *fuzz_vector(MtArena *arena, const MtType *type, uint64 seed,
								   int nrows);

/* Compares every byte of both values. */
extern bool fuzz_same_value(const MtType *type, const MtVector *a, int i,
							const MtVector *b, int j);

/* Add a file to the directory that FUZZ_CORPUS names. */
extern void fuzz_write_seed(int number, const char *bytes, Size size);

extern int LLVMFuzzerInitialize(int *argc, char ***argv);
extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

#endif
