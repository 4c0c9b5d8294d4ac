/*
 * partition.c
 *		How partitions are named, and how they relate to the sort key.
 */
#include "compat.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "schema/builtins.h"
#include "schema/schema.h"

bool
mt_equal_means_identical(const MtKey *key)
{
	if (key->value.type.int_order)
		return true;

	Oid proc = get_opfamily_proc(key->opfamily, key->opcintype, key->opcintype,
								 BTEQUALIMAGE_PROC);

	return OidIsValid(proc) && key->opcintype != BPCHAROID &&
		   DatumGetBool(OidFunctionCall1Coll(proc, key->value.collation,
											 ObjectIdGetDatum(key->opcintype)));
}

bool
mt_partition_follows_key(const MtSchema *schema)
{
	const MtRowExpr *partition = &schema->partition->value;
	int ninputs = bms_num_members(partition->inputs);
	Bitmapset *keyed = NULL;

	for (int k = 0; k < schema->nkeys; k++)
	{
		const MtKey *key = &schema->keys[k];

		if (key->value.collation == partition->collation &&
			equal(key->value.expr, partition->expr))
			return true;
		if (key->value.attnum != 0 &&
			bms_is_member(key->value.attnum - 1, partition->inputs) &&
			mt_equal_means_identical(key))
			keyed = bms_add_member(keyed, key->value.attnum - 1);
	}
	return bms_num_members(keyed) == ninputs;
}

static char *
print_value(const MtSchema *schema, Oid type, Datum value)
{
	MtOwnerContext saved;
	Oid function;
	bool is_varlena;
	char *text;

	getTypeOutputInfo(type, &function, &is_varlena);
	if (mt_is_integer(type) || type == TEXTOID)
		return OidOutputFunctionCall(function, value);
	saved = mt_owner_enter(schema->owner);
	text = OidOutputFunctionCall(function, value);
	mt_owner_leave(saved);
	return text;
}

char *
mt_partition_id(const MtSchema *schema, Datum value, bool isnull)
{
	const int hash_chars = 17;
	char *text;
	int length;

	if (schema->partition == NULL)
		return pstrdup(MT_PARTITION_ALL);
	if (isnull)
		return pstrdup("NULL");

	/* Quotes keep the string "NULL" apart from the null value. */
	text = print_value(schema, schema->partition->value.type.oid, value);
	if (strcmp(text, "NULL") == 0 || text[0] == '\'')
		text = psprintf("'%s'", text);

	length = (int) strlen(text);
	if (length < MT_PARTITION_ID_SIZE)
		return text;
	return psprintf(
		"%.*s~%016llx",
		pg_mbcliplen(text, length, MT_PARTITION_ID_SIZE - 1 - hash_chars), text,
		(unsigned long long) hash_bytes_extended((unsigned char *) text, length, 0));
}

bool
mt_partition_ids_can_change(const MtSchema *schema)
{
	const MtKey *key = schema->partition;

	return key != NULL &&
		   (key->value.type.oid >= FirstNormalObjectId || key->opcintype == OIDOID);
}
