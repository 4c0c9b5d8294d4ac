/*
 * definition.h
 *		The options that refer to columns, as expression trees.
 *
 * Trees name columns and functions by number, and text names them by name.  So
 * an option follows a rename by being parsed before it and printed after it.
 */
#ifndef MT_DEFINITION_H
#define MT_DEFINITION_H

#include "schema/options.h"

/* One element of an option's comma-separated list. */
typedef struct MtOptionTerm
{
	Expr *expr;
	Bitmapset *inputs; /* the columns it reads, as attnum - 1 */
	bool descending;
	bool nulls_first;
} MtOptionTerm;

typedef struct MtDefinition
{
	MtOptionTexts texts;
	MtOptions options;
	List *terms[MT_NOPTIONS]; /* of MtOptionTerm; NIL for options that have none */
} MtDefinition;

/*
 * Check options against a locked table: those kept from stored text, and those that
 * a user typed, which are read under the session's settings.
 */
extern MtDefinition *mt_definition_parse(Relation rel, const MtOptionTexts *kept,
										 const MtOptionTexts *typed);

/* The table's stored options, which mean the same in any session. */
extern MtDefinition *mt_definition_read(Relation rel);

/* The text to store.  It is fully qualified. */
extern MtOptionTexts mt_definition_print(Relation rel, const MtDefinition *definition);

/* Store that text, and make the table depend on what it names. */
extern void mt_definition_write(Relation rel, const MtDefinition *definition);

/* The columns that an option reads, as attnum - 1. */
extern Bitmapset *mt_definition_inputs(const MtDefinition *definition,
									   MtOptionId option);

/* Whether a summing table adds up this column. */
extern bool mt_definition_sums(const MtDefinition *definition,
							   Form_pg_attribute column);

#endif
