/*
 * collation.c
 *		What pruning and stored orders need to know of a collation.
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

typedef struct Collation
{
	Oid oid;
	uint32 signature;
	bool keeps_prefixes;
} Collation;

static char *
text_attribute(int cache_id, HeapTuple tuple, AttrNumber attnum)
{
	bool isnull = true;
	Datum value = 0;

	if (attnum != InvalidAttrNumber)
		value = SysCacheGetAttr(cache_id, tuple, attnum, &isnull);
	return isnull ? "" : TextDatumGetCString(value);
}

/*
 * These languages use the root order of ICU and of glibc, in which ASCII letters and
 * digits ascend and no two characters of which one is ASCII count as another letter.
 * Czech has "ch", Danish "aa", and a keyword can ask for numbers to sort by value.
 */
static bool
is_root_order(const char *locale)
{
	static const char *const languages[] = {"C",  "und", "de", "en",
											"fr", "it",	 "nl", "pt"};
	size_t length = strcspn(locale, "_-.@");
	const char *rest = locale + length;

	if ((rest[0] == '_' || rest[0] == '-') && strcspn(rest + 1, "_-.@") == strlen("US"))
		rest += strlen("_US");
	if (rest[0] != '\0' && (rest[0] != '.' || strchr(rest, '@') != NULL))
		return false;
	for (size_t i = 0; i < lengthof(languages); i++)
		if (strlen(languages[i]) == length &&
			strncmp(languages[i], locale, length) == 0)
			return true;
	return false;
}

static Collation
describe_locale(char provider, const char *locale, const char *rules,
				bool deterministic)
{
	const char *version;
	char *description;
	pg_crc32c crc;

	if (provider != COLLPROVIDER_ICU &&
		(provider != COLLPROVIDER_LIBC || strcmp(locale, "C") == 0 ||
		 strcmp(locale, "POSIX") == 0))
		return (Collation){.keeps_prefixes = true};

	version = get_collation_actual_version(provider, locale);
	description = psprintf("%c/%s/%s/%d/%s", provider, locale, rules, deterministic,
						   version != NULL ? version : "");
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, description, strlen(description));
	FIN_CRC32C(crc);
	return (Collation){.signature = Max(crc, 1),
					   .keeps_prefixes =
						   deterministic && rules[0] == '\0' && is_root_order(locale)};
}

static Collation
describe_database(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	char provider = ((Form_pg_database) GETSTRUCT(tuple))->datlocprovider;
	AttrNumber locale = provider == COLLPROVIDER_LIBC ? Anum_pg_database_datcollate
													  : Anum_pg_database_datlocale;
	Collation result = describe_locale(
		provider, text_attribute(DATABASEOID, tuple, locale),
		text_attribute(DATABASEOID, tuple, Anum_pg_database_daticurules), true);

	ReleaseSysCache(tuple);
	return result;
}

static Collation
describe_collation(Oid collation)
{
	HeapTuple tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form;
	AttrNumber locale;
	Collation result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	locale = form->collprovider == COLLPROVIDER_LIBC ? Anum_pg_collation_collcollate
													 : Anum_pg_collation_colllocale;
	result =
		describe_locale(form->collprovider, text_attribute(COLLOID, tuple, locale),
						text_attribute(COLLOID, tuple, Anum_pg_collation_collicurules),
						form->collisdeterministic);
	ReleaseSysCache(tuple);
	return result;
}

/* Neither a collation's definition nor its library changes while a backend lives. */
static const Collation *
find_collation(Oid oid)
{
	static Collation known[16];
	Collation *slot = &known[oid % lengthof(known)];

	if (slot->oid != oid)
	{
		*slot = oid == DEFAULT_COLLATION_OID ? describe_database()
											 : describe_collation(oid);
		slot->oid = oid;
	}
	return slot;
}

uint32
mt_collation_signature(Oid collation)
{
	return OidIsValid(collation) ? find_collation(collation)->signature : 0;
}

bool
mt_collation_keeps_prefixes(Oid collation)
{
	return OidIsValid(collation) && find_collation(collation)->keeps_prefixes;
}
