/*
 * format.h
 *		What the writer and the reader of parts agree on.  Private to this stage.
 *
 * A part is its blocks, then sections that describe them, then a footer that
 * says where the sections are.  Sections are made of arrays, which go through
 * the same codecs as the rows.  docs/format.md has the layout.
 */
#ifndef MT_PART_FORMAT_H
#define MT_PART_FORMAT_H

#include "column/codec/codec.h"
#include "part/part.h"

#define MT_PART_MAGIC 0x5452474D /* "MGRT" */
#define MT_PART_VERSION 1

/* The last bytes of a part. */
typedef struct MtTrailer
{
	uint64 footer_size;
	uint32 version;
	uint32 magic;
} MtTrailer;

StaticAssertDecl(sizeof(MtTrailer) == 16, "the trailer is stored");

typedef struct MtSection
{
	uint64 offset;
	uint64 size; /* 0 if there is no such section */
} MtSection;

typedef struct MtStoredColumn
{
	uint32 order_signature; /* see mt_order_signature */
	MtColumnSize size;
	MtSection marks;
	MtSection stats;
	MtSection bloom_marks;
} MtStoredColumn;

#define MT_FOOTER_UNIQUE_KEYS 0x01
#define MT_FOOTER_DENSE_IDS 0x02 /* a row's id is min_row_id + its position */
#define MT_FOOTER_ALL_FLAGS 0x03

typedef struct MtFooter
{
	uint32 flags;
	uint32 settings; /* see mt_settings_signature */
	uint32 key_signature;
	uint32 partition_signature;
	uint64 min_row_id;
	uint64 max_row_id;

	int ngranules;
	int64 *granule_starts; /* entry ngranules is the number of rows */

	int ncolumns;
	MtStoredColumn *columns; /* entry ncolumns is for the row ids */

	int nkeys;
	MtSection *key_marks;
	MtSection partition;
	MtSection id_map;
} MtFooter;

extern void mt_footer_write(MtBytesOut *out, MtArena *arena, const MtFooter *footer);

/* The arrays are palloc'd.  Every section is checked to lie within the part. */
extern void mt_footer_read(MtBytesIn *in, uint64 part_size, MtFooter *footer);

/*
 * Arrays of any length.  Readers palloc their results, and reset the input's
 * arena as they go; so do writers their arena.
 */
extern void mt_int_array_write(MtBytesOut *out, MtArena *arena, const int64 *values,
							   int64 n);
extern int64 *mt_int_array_read(MtBytesIn *in, int64 n);

typedef struct MtDatumArray
{
	Datum *values;
	bool *nulls;
} MtDatumArray;

extern void mt_datum_array_write(MtBytesOut *out, MtArena *arena, const MtType *type,
								 MtDatumArray array, int64 n);
extern MtDatumArray mt_datum_array_read(MtBytesIn *in, const MtType *type, int64 n);

/* An array of Datums that grows in the memory context of its first value. */
typedef struct MtDatumList
{
	MtBytesOut values;
	MtBytesOut nulls;
} MtDatumList;

/* The value is copied into the current memory context. */
extern void mt_datum_list_add(MtDatumList *list, const MtType *type, Datum value,
							  bool isnull);

static inline MtDatumArray
mt_datum_list_array(const MtDatumList *list)
{
	return (MtDatumArray){(Datum *) list->values.bytes, (bool *) list->nulls.bytes};
}

/* An MtBytesOut doubles as a growing array of int64. */
static inline void
mt_int_list_add(MtBytesOut *list, int64 value)
{
	mt_put_bytes(list, &value, sizeof(value));
}

static inline int64 *
mt_int_list_array(const MtBytesOut *list)
{
	return (int64 *) list->bytes;
}

/* Column schema->ncolumns is that of the row ids. */
extern const MtColumn *mt_part_column(const MtSchema *schema, int column);

/* Bounds and bloom filters hold only while this stays the same. */
extern uint32 mt_order_signature(const MtColumn *column);

/* Stands for the options that shape granules. */
extern uint32 mt_settings_signature(const MtSchema *schema);

#endif
