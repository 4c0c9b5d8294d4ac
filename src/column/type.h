/*
 * type.h
 *		How the values of a PostgreSQL type are held in vectors.
 *
 * Every value is one 8-byte word, so code that only moves values needs no
 * type, and a kernel is written for at most four representations.
 */
#ifndef MT_TYPE_H
#define MT_TYPE_H

typedef enum MtRep
{
	MT_REP_INT,		/* any by-value type but floats: the Datum, sign-extended */
	MT_REP_FLOAT,	/* float8, and float4 widened to it */
	MT_REP_DECIMAL, /* numeric, as an integer times a power of ten */
	MT_REP_POINTER	/* a by-reference Datum, never compressed or external */
} MtRep;

typedef struct MtType
{
	Oid oid; /* the base type, for a domain */
	int16 length;
	char align;
	bool by_value;
	bool packable; /* a varlena that may have a one-byte header */

	/*
	 * MT_REP_DECIMAL is only a preference: a numeric vector that has a value
	 * too large or special for it is MT_REP_POINTER instead.
	 */
	MtRep rep;

	/* The type's default btree order is that of its words as int64. */
	bool int_order;
} MtType;

extern MtType mt_type_of(Oid oid);

/* The size of a by-reference value that is not toasted. */
static inline Size
mt_value_size(const MtType *type, Datum value)
{
	if (type->length == -1)
		return VARSIZE_ANY(DatumGetPointer(value));
	return type->length > 0 ? (Size) type->length : strlen(DatumGetCString(value)) + 1;
}

#endif
