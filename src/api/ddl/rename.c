/*
 * rename.c
 *		Make the text of options follow a renamed column, function, type or schema.
 */
#include "compat.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "api/ddl/ddl.h"

typedef struct MtRename
{
	Oid relid;
	const MtDefinition *definition;
} MtRename;

void
mt_rename_remember(MtDdl *statement, Oid relid)
{
	MtOptionTexts texts = mt_options_read(relid);
	MemoryContext caller;
	MtRename *rename;
	Relation rel;

	if (mt_options_are_empty(&texts) ||
		(rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return;
	caller = MemoryContextSwitchTo(statement->context);
	rename = palloc(sizeof(MtRename));
	rename->relid = relid;
	rename->definition = mt_definition_read(rel);
	statement->renames = lappend(statement->renames, rename);
	MemoryContextSwitchTo(caller);
	relation_close(rel, AccessShareLock);
}

/* Stored text names anything but a column or a built-in object with a dot. */
void
mt_rename_remember_qualified(MtDdl *statement)
{
	ListCell *cell;

	foreach (cell, mt_options_relations())
	{
		MtOptionTexts texts = mt_options_read(lfirst_oid(cell));
		bool qualified = false;

		for (int i = 0; i < MT_NOPTIONS; i++)
			qualified |= texts.of[i] != NULL && strchr(texts.of[i], '.') != NULL;
		if (qualified)
			mt_rename_remember(statement, lfirst_oid(cell));
	}
}

static bool
texts_equal(MtOptionTexts a, MtOptionTexts b)
{
	for (int i = 0; i < MT_NOPTIONS; i++)
		if (a.of[i] == NULL || b.of[i] == NULL ? a.of[i] != b.of[i]
											   : strcmp(a.of[i], b.of[i]) != 0)
			return false;
	return true;
}

void
mt_renames_finish(MtDdl *statement)
{
	ListCell *cell;

	foreach (cell, statement->renames)
	{
		const MtRename *rename = lfirst(cell);
		Relation rel;
		MtOptionTexts texts;

		CommandCounterIncrement();
		if ((rel = try_relation_open(rename->relid, AccessShareLock)) == NULL)
			continue;

		/* The table was not locked meanwhile, and may have other options by now. */
		if (texts_equal(mt_options_read(rename->relid), rename->definition->texts))
		{
			texts = mt_definition_print(rel, rename->definition);
			if (!texts_equal(texts, rename->definition->texts))
			{
				LockRelationOid(rename->relid, AccessExclusiveLock);
				mt_options_write(rename->relid, &texts);
			}
		}

		/* If its names no longer resolve, the statement fails rather than the table. */
		(void) mt_definition_read(rel);
		relation_close(rel, AccessShareLock);
	}
}
