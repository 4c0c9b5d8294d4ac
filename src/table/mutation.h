/*
 * mutation.h
 *		Updates that are computed when a part is read, until a merge writes them.
 *
 * A mutation is a manifest entry that gives some columns a new value, as an
 * expression over the row.  It applies to the parts that existed when it was
 * made and to what merges make of those, unless the merge saw the mutation.
 * Row-form rows are folded beforehand, so it never applies to them.
 */
#ifndef MT_MUTATION_H
#define MT_MUTATION_H

#include "manifest/manifest.h"
#include "part/part.h"

typedef struct MtAssignment
{
	AttrNumber attnum;
	Expr *value; /* immutable, of the column's type, over Vars with varno 1 */
} MtAssignment;

/* Add a mutation from a list of MtAssignment.  The command is only for display. */
extern void mt_mutation_add(Relation rel, List *assignments, const char *command);
extern const char *mt_mutation_command(const MtEntry *mutation);

static inline bool
mt_mutation_applies(const MtEntry *mutation, const MtEntry *part)
{
	return part->mutation_id < mutation->id && part->first_source < mutation->id;
}

/* Whether any of the manifest's mutations applies to the part. */
extern bool mt_mutations_pending(const MtManifest *manifest, const MtEntry *part);

/* The id of the newest mutation that shows in the table, written into parts or not. */
extern uint64 mt_mutation_level(const MtManifest *manifest);

/* Whether the mutations that any snapshot sees still mean the same in a changed table.
 */
extern bool mt_mutations_fit(Relation rel, const MtSchema *old, const MtSchema *new);

/* Make a part that was just opened show them. */
extern void mt_mutations_attach(MtPart *part, const MtSchema *schema,
								const MtManifest *manifest, const MtEntry *entry);

#endif
