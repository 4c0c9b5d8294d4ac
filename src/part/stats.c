/*
 * stats.c
 *		Minimum, maximum, NULL count and sum, for each granule and for the part.
 */
#include "compat.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "column/decimal.h"
#include "column/simd.h"
#include "part/stats.h"
#include "schema/builtins.h"

#define HAS_BOUNDS (MT_STATS_HAS_MIN | MT_STATS_HAS_MAX)
#define LONGEST_BOUND 160

/* Bounds of more text than this are not worth a collation's comparisons. */
#define MOST_COLLATED_BYTES ((uint64) 24 * 1024 * 8)

struct MtStatsBuilder
{
	const MtType *type;
	MemoryContext context;
	bool ordered;
	bool summed;
	bool costly; /* to compare, and not part of the sort key */
	bool bytewise;
	SortSupportData support;

	MtBytesOut flags; /* with the sum's scale above them */
	MtBytesOut null_counts;
	MtBytesOut sums_low;
	MtBytesOut sums_high;
	MtDatumList mins;
	MtDatumList maxes;
	int64 count;

	MtSummary total;
	bool has_values;
};

/* Containers may compare by collations and types that no signature covers. */
static Oid
bounds_operator(const MtType *type)
{
	char kind = get_typtype(type->oid);

	if ((kind != TYPTYPE_BASE && kind != TYPTYPE_ENUM) || type->oid == JSONBOID ||
		(type->length == -1 && OidIsValid(get_element_type(type->oid))))
		return InvalidOid;
	return lookup_type_cache(type->oid, TYPECACHE_LT_OPR)->lt_opr;
}

static bool
is_key_input(const MtSchema *schema, int column)
{
	for (int k = 0; k < schema->nkeys; k++)
		if (bms_is_member(column, schema->keys[k].value.inputs))
			return true;
	return false;
}

MtStatsBuilder *
mt_stats_begin(const MtSchema *schema, int column)
{
	const MtColumn *described = mt_part_column(schema, column);
	const MtType *type = &described->type;
	MtStatsBuilder *builder = palloc0(sizeof(MtStatsBuilder));
	Oid less = type->int_order ? InvalidOid : bounds_operator(type);
	bool collated = OidIsValid(described->collation) &&
					mt_collation_signature(described->collation) != 0;

	builder->type = type;
	builder->context = CurrentMemoryContext;
	builder->ordered = type->int_order || OidIsValid(less);
	builder->summed = mt_is_exact_number(type->oid);
	builder->costly = collated && !is_key_input(schema, column);
	builder->bytewise = !collated && (type->oid == TEXTOID || type->oid == VARCHAROID ||
									  type->oid == BYTEAOID);
	builder->total.flags = builder->summed ? MT_STATS_HAS_SUM : 0;
	if (OidIsValid(less))
	{
		builder->support.ssup_cxt = CurrentMemoryContext;
		builder->support.ssup_collation = described->collation;
		PrepareSortSupportFromOrderingOp(less, &builder->support);
	}
	return builder;
}

static inline int
compare(MtStatsBuilder *builder, Datum a, Datum b)
{
	if (builder->type->int_order)
		return ((int64) a > (int64) b) - ((int64) a < (int64) b);
	return ApplySortComparator(a, false, b, false, &builder->support);
}

bool
mt_stats_bounds_equal(MtStatsBuilder *builder, Datum a, Datum b)
{
	return compare(builder, a, b) == 0;
}

/* Halves are summed apart, so that no granule overflows. */
static MT_KERNEL int128
sum_words(const int64 *words, const uint8 *nulls, int n)
{
	int64 high = 0;
	uint64 low = 0;

	if (nulls == NULL)
		for (int i = 0; i < n; i++)
		{
			high += words[i] >> 32;
			low += (uint32) words[i];
		}
	else
		for (int i = 0; i < n; i++)
		{
			int64 word = words[i] & ((int64) nulls[i] - 1);

			high += word >> 32;
			low += (uint32) word;
		}
	return (int128) high * ((int128) 1 << 32) + low;
}

static Datum
decimal_with_word(const MtVector *values, const MtType *type, int64 word)
{
	int entry = 0;

	while (values->ints[entry] != word || mt_vector_entry_is_null(values, entry))
		entry++;
	return mt_vector_entry_datum(values, type, entry);
}

static void
bound_floats(const MtStatsBuilder *builder, const MtVector *values, MtSummary *summary)
{
	double min = get_float8_infinity();
	double max = -min;
	bool any_nan = false;
	bool all_nan = true;

	for (int i = 0; i < values->nentries; i++)
		if (!mt_vector_entry_is_null(values, i))
		{
			double value = values->floats[i];

			min = value < min ? value : min;
			max = value > max ? value : max;
			any_nan |= isnan(value) != 0;
			all_nan &= isnan(value) != 0;
		}
	min = all_nan ? get_float8_nan() : min;
	max = any_nan ? get_float8_nan() : max;
	summary->min =
		builder->type->length == 4 ? Float4GetDatum((float4) min) : Float8GetDatum(min);
	summary->max =
		builder->type->length == 4 ? Float4GetDatum((float4) max) : Float8GetDatum(max);
}

/* The first eight bytes as a number that orders like them; 0 if there are fewer. */
static inline uint64
leading_bytes(Datum value)
{
	const char *string = DatumGetPointer(value);

	return VARSIZE_ANY_EXHDR(string) < sizeof(uint64)
			   ? 0
			   : pg_bswap64(mt_load64(VARDATA_ANY(string)));
}

static inline int
compare_quickly(MtStatsBuilder *builder, Datum a, Datum b)
{
	if (builder->bytewise)
	{
		uint64 x = leading_bytes(a);
		uint64 y = leading_bytes(b);

		if (x != y && x != 0 && y != 0)
			return x < y ? -1 : 1;
	}
	return ApplySortComparator(a, false, b, false, &builder->support);
}

static void
bound_datums(MtStatsBuilder *builder, const MtVector *values, MtSummary *summary)
{
	bool first = true;

	for (int i = 0; i < values->nentries; i++)
	{
		Datum value = values->datums[i];

		if (mt_vector_entry_is_null(values, i))
			continue;
		if (first)
			summary->min = summary->max = value;
		else if (compare_quickly(builder, value, summary->max) > 0)
			summary->max = value;
		else if (compare_quickly(builder, value, summary->min) < 0)
			summary->min = value;
		first = false;
	}
	if (first || builder->type->by_value)
		return;
	if (mt_value_size(builder->type, summary->min) > LONGEST_BOUND)
		summary->flags &= ~MT_STATS_HAS_MIN;
	if (mt_value_size(builder->type, summary->max) > LONGEST_BOUND)
		summary->flags &= ~MT_STATS_HAS_MAX;
}

MtSummary
mt_stats_measure(MtStatsBuilder *builder, const MtEncoded *block)
{
	const MtVector *values = block->values;
	MtSummary summary = {.null_count = block->null_count};

	if (builder->summed && (values->rep != MT_REP_POINTER || values->nentries == 0))
	{
		summary.flags = MT_STATS_HAS_SUM;
		summary.sum =
			sum_words(values->ints, (const uint8 *) values->nulls, values->nentries);
		summary.sum_scale = (uint8) values->scale;
	}
	if (values->nentries == 0 || !builder->ordered ||
		(builder->costly && values->nentries > 1024 &&
		 block->plain_bytes > MOST_COLLATED_BYTES))
		return summary;
	summary.flags |= HAS_BOUNDS;
	if (values->rep == MT_REP_DECIMAL)
	{
		summary.min = decimal_with_word(values, builder->type, values->min);
		summary.max = decimal_with_word(values, builder->type, values->max);
	}
	else if (builder->type->int_order)
	{
		summary.min = (Datum) values->min;
		summary.max = (Datum) values->max;
	}
	else if (values->rep == MT_REP_FLOAT)
		bound_floats(builder, values, &summary);
	else
		bound_datums(builder, values, &summary);
	return summary;
}

static void
append_summary(MtStatsBuilder *builder, MtSummary *summary)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->context);

	mt_int_list_add(&builder->flags, summary->flags | summary->sum_scale << 8);
	mt_int_list_add(&builder->null_counts, summary->null_count);
	mt_int_list_add(&builder->sums_low, (int64) summary->sum);
	mt_int_list_add(&builder->sums_high, (int64) (summary->sum >> 64));
	mt_datum_list_add(&builder->mins, builder->type, summary->min,
					  !(summary->flags & MT_STATS_HAS_MIN));
	mt_datum_list_add(&builder->maxes, builder->type, summary->max,
					  !(summary->flags & MT_STATS_HAS_MAX));
	summary->min = mt_datum_list_array(&builder->mins).values[builder->count];
	summary->max = mt_datum_list_array(&builder->maxes).values[builder->count];
	builder->count++;
	MemoryContextSwitchTo(caller);
}

/* False on overflow.  The limit leaves readers room to add such sums up. */
static bool
raise_scale(MtSummary *summary, int scale)
{
	const int128 limit = (int128) 1 << 110;
	int64 factor = mt_powers_of_ten[scale - summary->sum_scale];

	if (summary->sum > limit / factor || summary->sum < -limit / factor)
		return false;
	summary->sum *= factor;
	summary->sum_scale = (uint8) scale;
	return true;
}

void
mt_stats_add(MtStatsBuilder *builder, MtSummary summary, int nrows)
{
	MtSummary *total = &builder->total;
	int scale = Max(total->sum_scale, summary.sum_scale);

	append_summary(builder, &summary);
	total->null_count += summary.null_count;
	if (summary.null_count == nrows)
		return;
	if (!builder->has_values)
	{
		total->flags |= summary.flags & HAS_BOUNDS;
		total->min = summary.min;
		total->max = summary.max;
		builder->has_values = true;
	}
	total->flags &= summary.flags;
	if ((total->flags & MT_STATS_HAS_MIN) &&
		compare(builder, summary.min, total->min) < 0)
		total->min = summary.min;
	if ((total->flags & MT_STATS_HAS_MAX) &&
		compare(builder, summary.max, total->max) > 0)
		total->max = summary.max;
	if ((total->flags & MT_STATS_HAS_SUM) && raise_scale(total, scale) &&
		raise_scale(&summary, scale))
		total->sum += summary.sum;
	else
		total->flags &= ~MT_STATS_HAS_SUM;
}

MtSummary
mt_stats_total(const MtStatsBuilder *builder)
{
	return builder->total;
}

void
mt_stats_write(MtStatsBuilder *builder, MtBytesOut *out, MtArena *arena)
{
	MtSummary total = builder->total;

	append_summary(builder, &total);
	mt_int_array_write(out, arena, mt_int_list_array(&builder->null_counts),
					   builder->count);
	mt_int_array_write(out, arena, mt_int_list_array(&builder->flags), builder->count);
	mt_int_array_write(out, arena, mt_int_list_array(&builder->sums_low),
					   builder->count);
	mt_int_array_write(out, arena, mt_int_list_array(&builder->sums_high),
					   builder->count);
	mt_datum_array_write(out, arena, builder->type, mt_datum_list_array(&builder->mins),
						 builder->count);
	mt_datum_array_write(out, arena, builder->type,
						 mt_datum_list_array(&builder->maxes), builder->count);
}

/*
 * Reading
 */

static void *
zeroed_array(Size element_size, int64 n)
{
	return palloc_extended(element_size * n, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static inline int64
rows_of_entry(const MtPartInfo *info, int entry)
{
	return entry == info->ngranules
			   ? info->nrows
			   : info->granule_starts[entry + 1] - info->granule_starts[entry];
}

/* Statistics that know only the NULL counts. */
static MtColumnStats *
blank_stats(const int64 *null_counts, int n)
{
	MtColumnStats *stats = palloc(sizeof(MtColumnStats));
	const void *zeros = zeroed_array(sizeof(int128), n);

	*stats = (MtColumnStats){zeros, zeros, zeros, null_counts, zeros, zeros};
	return stats;
}

const MtColumnStats *
mt_stats_read(MtBytesIn *in, const MtType *type, const MtPartInfo *info, bool current)
{
	int n = info->ngranules + 1;
	const int64 *null_counts = mt_int_array_read(in, n);

	for (int i = 0; i < n; i++)
		if ((uint64) null_counts[i] > (uint64) rows_of_entry(info, i))
			mt_input_damaged(in, "A granule has more NULLs than rows.");
	if (!current)
		return blank_stats(null_counts, n);

	int64 *headers = mt_int_array_read(in, n);
	int64 *low = mt_int_array_read(in, n);
	int64 *high = mt_int_array_read(in, n);
	MtDatumArray mins = mt_datum_array_read(in, type, n);
	MtDatumArray maxes = mt_datum_array_read(in, type, n);
	uint8 *flags = zeroed_array(sizeof(uint8), n);
	uint8 *scales = zeroed_array(sizeof(uint8), n);
	int128 *sums = zeroed_array(sizeof(int128), n);
	MtColumnStats *stats = palloc(sizeof(MtColumnStats));

	for (int i = 0; i < n; i++)
	{
		if ((uint64) headers[i] >> 8 > MT_DECIMAL_MAX_SCALE)
			mt_input_damaged(in, "A sum has an impossible scale.");
		flags[i] = (headers[i] & MT_STATS_HAS_SUM) |
				   (mins.nulls[i] ? 0 : MT_STATS_HAS_MIN) |
				   (maxes.nulls[i] ? 0 : MT_STATS_HAS_MAX);
		scales[i] = (uint8) (headers[i] >> 8);
		sums[i] = (int128) ((uint128) high[i] << 64 | (uint64) low[i]);
	}
	pfree(headers);
	pfree(low);
	pfree(high);
	*stats =
		(MtColumnStats){flags, mins.values, maxes.values, null_counts, sums, scales};
	return stats;
}

const MtColumnStats *
mt_stats_of_absent(const MtColumn *column, const MtPartInfo *info)
{
	int n = info->ngranules + 1;
	int64 *null_counts = zeroed_array(sizeof(int64), n);
	MtColumnStats *stats = blank_stats(null_counts, n);

	if (!column->stored || !column->has_missing)
		for (int i = 0; i < n; i++)
			null_counts[i] = rows_of_entry(info, i);
	else if (OidIsValid(bounds_operator(&column->type)))
	{
		Datum *bounds = zeroed_array(sizeof(Datum), n);

		for (int i = 0; i < n; i++)
			bounds[i] = column->missing;
		stats->flags = memset(zeroed_array(sizeof(uint8), n), HAS_BOUNDS, n);
		stats->mins = stats->maxes = bounds;
	}
	return stats;
}

MtSummary
mt_stats_entry(const MtColumnStats *stats, int granule)
{
	return (MtSummary){stats->flags[granule],		stats->sum_scales[granule],
					   stats->mins[granule],		stats->maxes[granule],
					   stats->null_counts[granule], stats->sums[granule]};
}
