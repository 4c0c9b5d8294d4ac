/*
 * forms.h
 *		The forms that a block's body takes.  Private to the codecs.
 */
#ifndef MT_FORMS_H
#define MT_FORMS_H

#include "column/codec/codec.h"
#include "column/codec/ints.h"

/* The numbers are stored. */
typedef enum MtForm
{
	MT_FORM_NULL = 0,
	MT_FORM_INTS = 1,
	MT_FORM_DECIMALS = 2,
	MT_FORM_FLOAT_BITS = 3,
	MT_FORM_FLOAT_DECIMALS = 4,
	MT_FORM_BYTES = 5,
	MT_FORM_SYMBOLS = 6,
} MtForm;

/* Bits of MtEncoded.encodings, which are stored. */
#define MT_ENCODING_OF_INTS(kind) (1U << (kind))
#define MT_ENCODING_OF_FORM(form) (1U << (8 + (form)))
#define MT_ENCODING_OF_METHOD(method) (1U << (16 + (method)))
#define MT_ENCODING_OF_PREFACE (1U << 24)

/* Where a block would name its compression, these say what comes instead. */
#define MT_PREFACE_MARK 3
#define MT_CHUNKS_MARK 4

/* Each writer starts with the form, which the caller of a reader has consumed. */
extern MtEncoded mt_numbers_encode(const MtType *type, MtBytesOut *out, MtArena *arena,
								   const MtVector *vector, int nrows);
extern const MtVector *mt_numbers_decode(MtBytesIn *in, MtForm form, int n,
										 const MtRow *rows, int nrows);

/* May replace a method of MT_COMPRESS_AUTO with the one that suits the body. */
extern MtEncoded mt_strings_encode(MtEncoder *encoder, MtBytesOut *out, MtArena *arena,
								   const MtVector *vector, int nrows,
								   MtCompression *method);
extern const MtVector *mt_strings_decode(MtBytesIn *in, MtForm form, const MtType *type,
										 int n, const MtRow *rows, int nrows);

extern const MtVector *mt_strings_sift(MtBytesIn *in, const MtType *type, int n,
									   const MtSieve *sieve);

/* If it pays, put a preface before the block that begins at start and ends out. */
extern bool mt_preface_add(const MtType *type, MtBytesOut *out, Size start,
						   MtArena *arena, const MtVector *strings,
						   const MtVector *distinct, int nrows);

/* The caller has consumed the mark.  NULL if there are no lengths in that unit. */
extern const MtVector *mt_preface_read(MtBytesIn *in, MtLengthUnit unit, int n,
									   const MtRow *rows, int nrows);
extern void mt_preface_skip(MtBytesIn *in);

/*
 * A string's length is stored as a tag: 0 for NULL, else 1 + 2 * length + slow.
 * Slow symbol strings have escapes, or need a four-byte header.
 */
#define MT_STRING_TAG(length, slow) (1 + 2 * (int64) (length) + (slow))
#define MT_TAG_LENGTH(tag) ((Size) ((tag) - ((tag) != 0)) / 2)

/* Tags are below these. */
#define MT_PLAIN_TAGS (UINT64CONST(1) << 31)
#define MT_SYMBOL_TAGS (UINT64CONST(1) << 15)

/* The most bytes after a one-byte varlena header. */
#define MT_SHORT_STRING_MAX (VARATT_SHORT_MAX - 1)

#endif
