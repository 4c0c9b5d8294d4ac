/*
 * type.c
 *		Look up how a type is held in vectors.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "column/type.h"

static bool
orders_as_integer(Oid oid)
{
	switch (oid)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case MONEYOID:
			return true;
		default:
			return false;
	}
}

MtType
mt_type_of(Oid oid)
{
	MtType type = {0};

	type.oid = getBaseType(oid);
	get_typlenbyvalalign(type.oid, &type.length, &type.by_value, &type.align);
	type.packable = type.length == -1 && get_typstorage(type.oid) != TYPSTORAGE_PLAIN;
	type.int_order = orders_as_integer(type.oid);
	if (type.oid == FLOAT4OID || type.oid == FLOAT8OID)
		type.rep = MT_REP_FLOAT;
	else if (type.oid == NUMERICOID)
		type.rep = MT_REP_DECIMAL;
	else
		type.rep = type.by_value ? MT_REP_INT : MT_REP_POINTER;
	return type;
}
