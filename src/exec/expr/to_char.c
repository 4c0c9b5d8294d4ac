/*
 * to_char.c
 *		Format timestamps, a piece at a time.
 *
 * A format is cut where its fields pass from one unit to another, such as from the
 * day to the hour.  PostgreSQL formats each piece once for each value of its unit.
 */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "exec/expr/datetime.h"
#include "exec/expr/text.h"

#define MAX_PIECES 16

typedef struct Field
{
	const char *names; /* each followed by a space */
	int64 unit;		   /* in microseconds; 0 for those left to PostgreSQL */
	int period;		   /* in units; 0 for days */
} Field;

/* A name is also known in lower case.  It is listed before those that begin it. */
static const Field fields[] = {
	{"TM TZ OF FF US SSSS FX "},
	{"HH24 HH12 HH AM A.M. PM P.M. ", USECS_PER_HOUR, HOURS_PER_DAY},
	{"MI ", USECS_PER_MINUTE, MINS_PER_HOUR},
	{"SS ", USECS_PER_SEC, SECS_PER_MINUTE},
	{"MS ", 1000, 1000},
	{"Day Dy Month Mon A.D. AD B.C. BC CC DAY DDD DD DY D IDDD ID IW IYYY IYY IY I J "
	 "MM MONTH MON Q RM WW W Y,YYY YYYY YYY YY Y ",
	 USECS_PER_DAY},
};

typedef struct Piece
{
	const Field *field;
	Datum format;
	Oid collation;
	MtCalendar *texts;
} Piece;

typedef struct Format
{
	MtZone *zone;
	int64 least_unit;
	bool shows_days;
	int npieces;
	Piece pieces[MAX_PIECES];
} Format;

/* Step over the first of the names that the text begins with. */
static bool
skip_name(const char **at, const char *names)
{
	for (const char *name = names; *name != '\0'; name += strcspn(name, " ") + 1)
	{
		size_t length = strcspn(name, " ");
		size_t lower = 0;

		while (lower < length && (*at)[lower] == mt_ascii_lower(name[lower]))
			lower++;
		if (lower == length || strncmp(*at, name, length) == 0)
		{
			*at += length;
			return true;
		}
	}
	return false;
}

/* Step over a field with its prefix and suffix, or else over literal text. */
static const Field *
skip_item(const char **at)
{
	skip_name(at, "FM ");
	for (size_t f = 0; f < lengthof(fields); f++)
		if (skip_name(at, fields[f].names))
		{
			if (!skip_name(at, "TH ") && strncmp(*at, "SP", 2) == 0)
				return &fields[0];
			return &fields[f];
		}
	if (**at == '"')
		*at += 1 + strcspn(*at + 1, "\"");
	*at += **at != '\0';
	return NULL;
}

static int64
format_piece(int64 count, const void *argument)
{
	const Piece *piece = argument;

	return (int64) DirectFunctionCall2Coll(
		timestamp_to_char, piece->collation,
		TimestampGetDatum(count * piece->field->unit), piece->format);
}

static void
add_piece(Format *format, const Field *field, MtBytes text, Oid collation)
{
	Piece *piece = &format->pieces[format->npieces++];

	*piece = (Piece){
		field, PointerGetDatum(cstring_to_text_with_len(text.data, text.length)),
		collation, mt_calendar_create(format_piece, piece, MT_REP_POINTER)};
	format->least_unit = Min(format->least_unit, field->unit);
	format->shows_days |= field->period == 0;
}

static void *
prepare_format(const MtCall *call)
{
	const char *start = TextDatumGetCString(call->args[1]->datums[0]);
	const char *at = start;
	const Field *current = NULL;
	Format *format = palloc0(sizeof(Format));

	format->zone = mt_zone_of_arg(call, 0);
	format->least_unit = USECS_PER_DAY;
	if (strchr(start, '\\') != NULL || strlen(start) > NAMEDATALEN)
		return NULL;
	while (*at != '\0')
	{
		const char *item = at;
		const Field *field = skip_item(&at);

		if (field == NULL || field == current)
			continue;
		if (field->unit == 0 || format->npieces == MAX_PIECES - 1)
			return NULL;
		if (current != NULL)
		{
			add_piece(format, current, (MtBytes){start, (int) (item - start)},
					  call->expr->collation);
			start = item;
		}
		current = field;
	}
	if (current == NULL)
		return NULL;
	add_piece(format, current, (MtBytes){start, (int) (at - start)},
			  call->expr->collation);
	return format;
}

/* The texts for a flat vector of times, counted in the format's least unit. */
static const MtVector *
format_steps(const Format *format, MtArena *arena, const MtVector *steps)
{
	const MtVector *texts[MAX_PIECES];

	for (int p = 0; p < format->npieces; p++)
	{
		const Field *field = format->pieces[p].field;
		const MtVector *counts =
			field->unit == format->least_unit
				? steps
				: mt_words_quotient(arena, steps, field->unit / format->least_unit);

		if (field->period > 0)
			counts = mt_words_remainder(arena, counts, field->period);
		if ((texts[p] = mt_calendar_apply(format->pieces[p].texts, arena, counts)) ==
			NULL)
			return NULL;
	}
	return format->npieces == 1 ? texts[0]
								: mt_texts_concatenate(arena, texts, format->npieces,
													   NULL, steps->nentries);
}

static const MtVector *
format_times(const MtCall *call)
{
	const Format *format = call->prepared;
	MtArena *arena = call->arena;
	const MtVector *steps = mt_local_arg(call, 0, format->zone);

	if (steps == NULL)
		return NULL;
	if (!format->shows_days)
		steps = mt_words_remainder(arena, steps, USECS_PER_DAY);
	steps = mt_words_quotient(arena, steps, format->least_unit);
	if (format->npieces > 1)
		steps = mt_words_as_range(arena, steps, call->n / 2);

	MtVector *entries = mt_vector_copy(arena, steps);

	entries->shape = MT_FLAT;

	const MtVector *texts = format_steps(format, arena, entries);

	if (texts == NULL || steps->shape == MT_FLAT)
		return texts;

	MtVector *result = mt_vector_copy(arena, texts);

	result->shape = MT_DICTIONARY;
	result->codes = steps->codes;
	return result;
}

const MtKernel mt_to_char_kernels[] = {
	{F_TO_CHAR_TIMESTAMP_TEXT, format_times, .fixed = MT_ARG(1),
	 .prepare = prepare_format},
	{F_TO_CHAR_TIMESTAMPTZ_TEXT, format_times, .fixed = MT_ARG(1),
	 .prepare = prepare_format},
	{InvalidOid},
};
