/*
 * sums.c
 *		Add up the numbers of a summing table's rows that share a key.
 *
 * As with sum(), NULLs are left out, and the sum of nothing else is NULL.
 */
#include "compat.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "column/decimal.h"
#include "table/read/engine.h"

typedef struct Summed
{
	MtBatch batch;
	const MtSchema *schema;
	MtBatch *survivors;
	MtInterleaving input;
	const MtKeyGroup *groups;
	bool *overflows; /* per group; NULL to raise an error instead */
} Summed;

/* One column's sums for some of the groups. */
typedef struct Sums
{
	const Summed *summed;
	int column;
	const MtType *type;
	const MtVector **vectors; /* per run */
	const MtRow *rows;
	int nrows;
	bool *nulls;
} Sums;

/* The vector and entry of the input's i-th row, or NULL if its value is. */
static inline const MtVector *
addend(const Sums *sums, int i, int *entry)
{
	MtRowRef ref = sums->summed->input.refs[i];
	const MtVector *vector = sums->vectors[MT_REF_RUN(ref)];

	*entry = mt_vector_entry(vector, MT_REF_ROW(ref));
	return mt_vector_entry_is_null(vector, *entry) ? NULL : vector;
}

/* That of the column, or of its domain. */
static int32
type_modifier(const Sums *sums)
{
	Form_pg_attribute column = TupleDescAttr(sums->summed->schema->desc, sums->column);
	int32 typmod = column->atttypmod;

	if (column->atttypid != sums->type->oid)
		(void) getBaseTypeAndTypmod(column->atttypid, &typmod);
	return typmod;
}

static void
report_overflow(const Sums *sums, int r)
{
	const MtSchema *schema = sums->summed->schema;

	if (sums->summed->overflows != NULL)
	{
		sums->summed->overflows[sums->rows[r]] = true;
		return;
	}
	ereport(
		ERROR,
		(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
		 errmsg("sum in column \"%s\" of table \"%s\" is out of range for type %s",
				NameStr(TupleDescAttr(schema->desc, sums->column)->attname),
				get_rel_name(schema->relid),
				format_type_with_typemod(sums->type->oid, type_modifier(sums))),
		 errhint(
			 "With \"mergetree.final\" off, move some of the key's rows to another table.  Then widen the column and insert them again.")));
}

static void
sum_integers(const Sums *sums, Datum *values)
{
	int128 limit = (int128) 1 << (8 * sums->type->length - 1);

	for (int r = 0; r < sums->nrows; r++)
	{
		MtKeyGroup group = sums->summed->groups[sums->rows[r]];
		int128 sum = 0;
		int entry;

		for (int i = group.begin; i < group.end; i++)
		{
			const MtVector *vector = addend(sums, i, &entry);

			sum += vector != NULL ? vector->ints[entry] : 0;
			sums->nulls[r] &= vector == NULL;
		}
		if (sum >= limit || sum < -limit)
			report_overflow(sums, r);
		values[r] = Int64GetDatum((int64) sum);
	}
}

static void
sum_floats(const Sums *sums, Datum *values)
{
	bool is_float4 = sums->type->oid == FLOAT4OID;

	for (int r = 0; r < sums->nrows; r++)
	{
		MtKeyGroup group = sums->summed->groups[sums->rows[r]];
		double sum = -0.0;
		bool all_finite = true;
		int entry;

		for (int i = group.begin; i < group.end; i++)
		{
			const MtVector *vector = addend(sums, i, &entry);

			if (vector == NULL)
				continue;
			sum += vector->floats[entry];
			all_finite &= isfinite(vector->floats[entry]);
			sums->nulls[r] = false;
		}
		if (all_finite && (is_float4 ? isinf((float4) sum) : isinf(sum)))
			report_overflow(sums, r);
		values[r] = is_float4 ? Float4GetDatum((float4) sum) : Float8GetDatum(sum);
	}
}

/* The digits that a numeric column allows before the point, or INT_MAX. */
static int
whole_digits(const Sums *sums)
{
	int32 packed = type_modifier(sums) - VARHDRSZ;

	/* The precision is in the high half, and the scale in the low 11 bits, signed. */
	return packed < 0 ? INT_MAX : (packed >> 16) - (((packed & 0x7FF) ^ 0x400) - 0x400);
}

/* NULL unless all addends are decimals of one scale, and no sum overflows. */
static const MtVector *
sum_decimals(const Sums *sums, int64 *values)
{
	int scale = sums->vectors[0]->scale;
	int64 digits = (int64) whole_digits(sums) + scale;
	int64 most = digits > MT_DECIMAL_MAX_SCALE ? PG_INT64_MAX
											   : mt_powers_of_ten[Max(digits, 0)] - 1;

	for (int run = 0; run < sums->summed->input.nruns; run++)
		if (sums->vectors[run]->rep != MT_REP_DECIMAL ||
			sums->vectors[run]->scale != scale ||
			sums->vectors[run]->display_scales != NULL)
			return NULL;
	for (int r = 0; r < sums->nrows; r++)
	{
		MtKeyGroup group = sums->summed->groups[sums->rows[r]];
		int entry;

		values[r] = 0;
		for (int i = group.begin; i < group.end; i++)
		{
			const MtVector *vector = addend(sums, i, &entry);

			if (vector != NULL &&
				pg_add_s64_overflow(values[r], vector->ints[entry], &values[r]))
				return NULL;
			sums->nulls[r] &= vector == NULL;
		}
		if (values[r] > most || values[r] < -most)
			return NULL;
	}

	MtVector *result = mt_vector_make(
		sums->summed->batch.arena, MT_REP_DECIMAL, values,
		memchr(sums->nulls, true, sums->nrows) != NULL ? sums->nulls : NULL,
		sums->nrows);

	result->scale = scale;
	return result;
}

static void
sum_numerics(const Sums *sums, Datum *values)
{
	MemoryContext caller =
		MemoryContextSwitchTo(mt_arena_context(sums->summed->batch.arena));
	int digits = whole_digits(sums);
	Datum limit = digits == INT_MAX
					  ? (Datum) 0
					  : NumericGetDatum(int64_div_fast_to_numeric(1, -digits));

	for (int r = 0; r < sums->nrows; r++)
	{
		MtKeyGroup group = sums->summed->groups[sums->rows[r]];
		int entry;

		sums->nulls[r] = true;
		for (int i = group.begin; i < group.end; i++)
		{
			const MtVector *vector = addend(sums, i, &entry);

			if (vector == NULL)
				continue;

			Datum value = mt_vector_entry_datum(vector, sums->type, entry);

			CHECK_FOR_INTERRUPTS();
			values[r] = sums->nulls[r]
							? value
							: DirectFunctionCall2(numeric_add, values[r], value);
			sums->nulls[r] = false;
		}
		if (limit != 0 && !sums->nulls[r] &&
			!numeric_is_nan(DatumGetNumeric(values[r])) &&
			DatumGetBool(DirectFunctionCall2(
				numeric_ge, DirectFunctionCall1(numeric_abs, values[r]), limit)))
			report_overflow(sums, r);
	}
	MemoryContextSwitchTo(caller);
}

static const MtVector *
load_summed(MtBatch *batch, int column, const MtRow *rows, int nrows)
{
	const Summed *summed = (const Summed *) batch;
	MtArena *arena = batch->arena;

	if (column >= summed->schema->ncolumns || !summed->schema->columns[column].summed)
		return mt_batch_column_rows(summed->survivors, column, rows, nrows);

	Datum *values = mt_arena_array0(arena, Datum, nrows);
	Sums sums = {.summed = summed,
				 .column = column,
				 .type = &summed->schema->columns[column].type,
				 .vectors =
					 mt_arena_array(arena, const MtVector *, summed->input.nruns),
				 .rows = rows != NULL ? rows : mt_all_rows(),
				 .nrows = nrows,
				 .nulls = memset(mt_arena_alloc(arena, nrows), true, nrows)};

	for (int run = 0; run < summed->input.nruns; run++)
		sums.vectors[run] = mt_batch_column(summed->input.runs[run].batch, column);
	if (sums.type->rep == MT_REP_INT)
		sum_integers(&sums, values);
	else if (sums.type->rep == MT_REP_FLOAT)
		sum_floats(&sums, values);
	else
	{
		const MtVector *decimals = sum_decimals(&sums, (int64 *) values);

		if (decimals != NULL)
			return decimals;
		sum_numerics(&sums, values);
	}
	return mt_vector_from_datums(arena, sums.type, values, sums.nulls, nrows);
}

MtBatch *
mt_summed_batch(const MtSchema *schema, MtBatch *survivors, const MtInterleaving *input,
				const MtKeyGroup *groups, MtArena *arena)
{
	Summed *summed = mt_arena_alloc(arena, sizeof(Summed));

	mt_batch_init(&summed->batch, arena, survivors->ncolumns, survivors->nrows,
				  load_summed);
	summed->schema = schema;
	summed->survivors = survivors;
	summed->input = *input;
	summed->groups = groups;
	summed->overflows = NULL;
	return &summed->batch;
}

const bool *
mt_find_overflows(const MtSchema *schema, const MtOutput *output, MtArena *arena)
{
	bool *overflows = mt_arena_array0(arena, bool, output->nrows);

	for (int first = 0; first < output->nrows; first += MT_BATCH_ROWS)
	{
		Summed summed = {{.arena = arena},		 schema,		   NULL, output->input,
						 output->groups + first, overflows + first};

		for (int c = 0; c < schema->ncolumns; c++)
			if (schema->columns[c].summed)
				(void) load_summed(&summed.batch, c, NULL,
								   Min(output->nrows - first, MT_BATCH_ROWS));
	}
	return memchr(overflows, true, output->nrows) != NULL ? overflows : NULL;
}
