/*
 * plain.c
 *		Split a plain line into fields, and convert them.
 */
#include "compat.h"

#include "executor/executor.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "am/copy/finder.h"
#include "am/copy/plain.h"

/* No more digits than this can overflow a uint64. */
#define MAX_INTEGER_DIGITS 19

typedef enum FieldKind
{
	FIELD_INTEGER,
	FIELD_BOOLEAN,
	FIELD_TEXT,
	FIELD_OTHER
} FieldKind;

typedef struct Field
{
	int column;
	FieldKind kind;
	uint64 max; /* the greatest integer, or the longest text, to convert here */
	Form_pg_attribute attribute;

	/* In the current line. */
	Size end;
	int nspecial; /* quotes in CSV, else backslashes */
} Field;

struct MtPlainLines
{
	CopyFromState copy;
	int nfields;
	Field *fields;
	char delimiter;
	char special;
	bool shows_line; /* a constraint's error would */

	/* The values of the columns that the input lacks. */
	int ncolumns;
	Datum *defaults;
	bool *default_nulls;

	/* One spare byte and the line, which is cut up in place. */
	StringInfoData buffer;
};

static Field
describe_field(CopyFromState copy, int column)
{
	Field field = {.column = column,
				   .kind = FIELD_INTEGER,
				   .attribute = TupleDescAttr(RelationGetDescr(copy->rel), column)};
	Oid input = copy->in_functions[column].fn_oid;

	if (input == F_INT2IN || input == F_INT4IN || input == F_INT8IN)
		field.max = (UINT64CONST(1) << (8 * field.attribute->attlen - 1)) - 1;
	else if (input == F_BOOLIN)
		field.kind = FIELD_BOOLEAN;
	else if (input == F_TEXTIN || input == F_VARCHARIN)
	{
		int32 typmod = field.attribute->atttypmod;

		field.kind = FIELD_TEXT;
		field.max = VARATT_SHORT_MAX - VARHDRSZ_SHORT;
		if (typmod >= VARHDRSZ)
			field.max = Min(field.max, (uint64) typmod - VARHDRSZ);
	}
	else
		field.kind = FIELD_OTHER;
	return field;
}

static void
compute_defaults(MtPlainLines *lines, EState *estate)
{
	CopyFromState copy = lines->copy;

	lines->defaults = palloc0(sizeof(Datum) * lines->ncolumns);
	lines->default_nulls = memset(palloc(lines->ncolumns), true, lines->ncolumns);
	for (int i = 0; i < copy->num_defaults; i++)
	{
		int column = copy->defmap[i];
		Expr *expr = (Expr *) build_column_default(copy->rel, column + 1);

		lines->defaults[column] = ExecEvalExprSwitchContext(
			ExecPrepareExpr(expr, estate), CreateExprContext(estate),
			&lines->default_nulls[column]);
	}
}

MtPlainLines *
mt_plain_lines_begin(CopyFromState copy, EState *estate)
{
	const CopyFormatOptions *options = &copy->opts;
	TupleDesc desc = RelationGetDescr(copy->rel);
	ListCell *cell;

	if (copy->attnumlist == NIL ||
		memchr(options->force_null_flags, true, desc->natts) ||
		memchr(options->force_notnull_flags, true, desc->natts) ||
		(options->null_print_len > 0 &&
		 options->null_print[options->null_print_len - 1] == '\\'))
		return NULL;

	MtPlainLines *lines = palloc0(sizeof(MtPlainLines));

	lines->copy = copy;
	lines->fields = palloc(sizeof(Field) * list_length(copy->attnumlist));
	foreach (cell, copy->attnumlist)
		lines->fields[lines->nfields++] = describe_field(copy, lfirst_int(cell) - 1);
	lines->delimiter = options->delim[0];
	lines->special = (char) (options->csv_mode ? options->quote[0] : '\\');
	lines->shows_line = desc->constr != NULL || copy->rel->rd_rel->relispartition;
	lines->ncolumns = desc->natts;
	compute_defaults(lines, estate);
	initStringInfo(&lines->buffer);
	return lines;
}

static inline bool
is_null_marker(const CopyFormatOptions *options, const char *field, Size length)
{
	return length == (Size) options->null_print_len &&
		   (length == 0 || (field[0] == options->null_print[0] &&
							memcmp(field, options->null_print, length) == 0));
}

/*
 * After an opening quote: skip to the closing one, and return the number of
 * quotes, or 0 unless the field ends there.
 */
static int
skip_quoted(const MtPlainLines *lines, MtFinder *finder)
{
	const char *text = finder->text;
	int nquotes = 1;
	Size place;

	if (lines->copy->opts.escape[0] != lines->special)
		return 0;
	while (mt_find_next(finder, &place) && text[place] != '\n' && text[place] != '\r')
	{
		if (text[place] == lines->delimiter || ++nquotes % 2 == 1)
			continue;

		/* The text ends in a newline, so there is a next byte. */
		char next = text[place + 1];

		if (next != lines->special)
			return next == lines->delimiter || next == '\n' || next == '\r' ? nquotes
																			: 0;
	}
	return 0;
}

/* Find where the fields end, and return the line's length, or 0. */
static inline Size
split_line(MtPlainLines *lines, const char *text, Size size)
{
	const CopyFormatOptions *options = &lines->copy->opts;
	MtFinder finder = {text, size, {lines->delimiter, lines->special, '\n', '\r'}};
	Field *field = lines->fields;
	Field *last = field + lines->nfields - 1;
	char delimiter = lines->delimiter;
	Size start = 0;
	int nspecial = 0;
	Size place;

	while (mt_find_next(&finder, &place))
	{
		char byte = text[place];

		if (unlikely(byte == lines->special))
		{
			if (!options->csv_mode)
				nspecial++;
			else if (place != start || (nspecial = skip_quoted(lines, &finder)) == 0)
				return 0;
			continue;
		}
		if (unlikely(nspecial > 0) && !options->csv_mode &&
			!is_null_marker(options, text + start, place - start))
			return 0;
		field->end = place;
		field->nspecial = nspecial;
		if (unlikely(byte != delimiter || field == last))
		{
			if (field != last)
				return 0;
			if (lines->copy->eol_type == EOL_NL)
				return byte == '\n' ? place + 1 : 0;
			return byte == '\r' && text[place + 1] == '\n' ? place + 2 : 0;
		}
		field++;
		start = place + 1;
		nspecial = 0;
	}
	return 0;
}

/* Drop the outer quotes and one of each inner pair, and return the new length. */
static Size
unquote(char *field, Size length, int nquotes)
{
	char quote = field[0];
	Size kept = 0;

	if (nquotes == 2)
		return length - 2;
	for (Size i = 1; i < length - 1; i += 1 + (field[i] == quote))
		field[++kept] = field[i];
	return kept;
}

/* [-]digits within the field's range. */
static inline bool
parse_integer(const Field *field, const char *text, Size length, Datum *value)
{
	bool negative = text[0] == '-';
	uint64 total = 0;
	bool valid = length - negative - 1 < MAX_INTEGER_DIGITS;

	for (Size i = negative; valid && i < length; i++)
	{
		uint8 digit = (uint8) (text[i] - '0');

		valid = digit <= 9;
		total = total * 10 + digit;
	}
	*value = negative ? -total : total;
	return valid && total <= field->max;
}

/* The bytes just before and after the text may be overwritten. */
static inline Datum
convert(CopyFromState copy, const Field *field, char *text, Size length)
{
	Datum value;

	if (field->kind == FIELD_INTEGER && parse_integer(field, text, length, &value))
		return value;
	if (field->kind == FIELD_TEXT && length <= field->max)
	{
		SET_VARSIZE_SHORT(text - VARHDRSZ_SHORT, length + VARHDRSZ_SHORT);
		return PointerGetDatum(text - VARHDRSZ_SHORT);
	}
	if (field->kind == FIELD_BOOLEAN && length == 1 && (*text == 't' || *text == 'f'))
		return BoolGetDatum(*text == 't');
	text[length] = '\0';
	copy->cur_attname = NameStr(field->attribute->attname);
	copy->cur_attval = text;
	value = InputFunctionCall(&copy->in_functions[field->column], text,
							  copy->typioparams[field->column],
							  field->attribute->atttypmod);
	copy->cur_attname = copy->cur_attval = NULL;
	return value;
}

Size
mt_plain_line_parse(MtPlainLines *lines, const char *text, Size size,
					const bool *wanted, Datum *values, bool *nulls)
{
	CopyFromState copy = lines->copy;
	Size length = split_line(lines, text, size);
	Size start = 0;

	if (length == 0)
		return 0;
	copy->cur_lineno++;
	copy->line_buf_valid = lines->shows_line;
	if (lines->shows_line)
	{
		resetStringInfo(&copy->line_buf);
		appendBinaryStringInfo(&copy->line_buf, text,
							   (int) lines->fields[lines->nfields - 1].end);
	}
	if (lines->nfields < lines->ncolumns)
	{
		memcpy(values, lines->defaults, sizeof(Datum) * lines->ncolumns);
		memcpy(nulls, lines->default_nulls, lines->ncolumns);
	}
	if (unlikely(length + 1 >= (Size) lines->buffer.maxlen))
		enlargeStringInfo(&lines->buffer, (int) length + 1);

	char *line = memcpy(lines->buffer.data + 1, text, length);

	for (const Field *field = lines->fields; field < lines->fields + lines->nfields;
		 start = field++->end + 1)
	{
		char *bytes = line + start;
		Size count = field->end - start;
		bool quoted = field->nspecial > 0 && copy->opts.csv_mode;
		bool isnull = (wanted != NULL && !wanted[field->column]) ||
					  (!quoted && is_null_marker(&copy->opts, bytes, count));

		if (quoted && !isnull)
			count = unquote(bytes++, count, field->nspecial);
		nulls[field->column] = isnull;
		values[field->column] = isnull ? (Datum) 0 : convert(copy, field, bytes, count);
	}
	return length;
}
