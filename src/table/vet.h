/*
 * vet.h
 *		Refuse a row that could never be folded.
 *
 * A fold computes each row's sort key, partition and expiry.  If one of those raised an
 * error then, no later row would be folded either, and in time all inserts would be
 * refused.  So the statement that brings the row, or the expression, computes
 * them too.
 */
#ifndef MT_VET_H
#define MT_VET_H

#include "schema/schema.h"

/* Before a row is stored in row form.  The arrays are indexed by attnum - 1. */
extern void mt_vet_row(Relation rel, const Datum *values, const bool *nulls);

/* Try a schema's ttl on every row of a table that nobody else can write. */
extern void mt_vet_ttl(Relation rel, const MtSchema *schema);

#endif
