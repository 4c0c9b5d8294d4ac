/*
 * collation.c
 *		A number that changes when a collation starts to sort differently.
 */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"

#include "schema/schema.h"

static char *
text_attribute(int cache_id, HeapTuple tuple, AttrNumber attnum)
{
	bool isnull = true;
	Datum value = 0;

	if (attnum != InvalidAttrNumber)
		value = SysCacheGetAttr(cache_id, tuple, attnum, &isnull);
	return isnull ? "" : TextDatumGetCString(value);
}

static uint32
sign_locale(char provider, const char *locale, const char *rules, bool deterministic)
{
	const char *version;
	char *description;
	pg_crc32c crc;

	if (provider != COLLPROVIDER_ICU &&
		(provider != COLLPROVIDER_LIBC || strcmp(locale, "C") == 0 ||
		 strcmp(locale, "POSIX") == 0))
		return 0;

	version = get_collation_actual_version(provider, locale);
	description = psprintf("%c/%s/%s/%d/%s", provider, locale, rules, deterministic,
						   version != NULL ? version : "");
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, description, strlen(description));
	FIN_CRC32C(crc);
	return Max(crc, 1);
}

static uint32
sign_database(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	char provider = ((Form_pg_database) GETSTRUCT(tuple))->datlocprovider;
	AttrNumber locale = provider == COLLPROVIDER_LIBC ? Anum_pg_database_datcollate
													  : Anum_pg_database_datlocale;
	uint32 signature = sign_locale(
		provider, text_attribute(DATABASEOID, tuple, locale),
		text_attribute(DATABASEOID, tuple, Anum_pg_database_daticurules), true);

	ReleaseSysCache(tuple);
	return signature;
}

static uint32
sign_collation(Oid collation)
{
	HeapTuple tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form;
	AttrNumber locale;
	uint32 signature;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	locale = form->collprovider == COLLPROVIDER_LIBC ? Anum_pg_collation_collcollate
													 : Anum_pg_collation_colllocale;
	signature =
		sign_locale(form->collprovider, text_attribute(COLLOID, tuple, locale),
					text_attribute(COLLOID, tuple, Anum_pg_collation_collicurules),
					form->collisdeterministic);
	ReleaseSysCache(tuple);
	return signature;
}

/* Neither a collation's definition nor its library changes while a backend lives. */
uint32
mt_collation_signature(Oid collation)
{
	static struct
	{
		Oid collation;
		uint32 signature;
	} known[16];
	int slot = (int) (collation % lengthof(known));

	if (!OidIsValid(collation))
		return 0;
	if (known[slot].collation != collation)
	{
		known[slot].signature = collation == DEFAULT_COLLATION_OID
									? sign_database()
									: sign_collation(collation);
		known[slot].collation = collation;
	}
	return known[slot].signature;
}
