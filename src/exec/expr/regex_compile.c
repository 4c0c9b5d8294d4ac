/*
 * regex_compile.c
 *		Parse a regular expression into the matcher's steps.
 *
 * Only a subset of the valid patterns is accepted, so every error is left for
 * PostgreSQL to report.
 */
#include "compat.h"

#include "utils/pg_locale.h"

#include "exec/expr/regex.h"

#define MAX_PATTERN_SIZE 1024
#define MAX_DEPTH 16
#define MAX_REQUIRED 16
#define MAX_BOUND 255
#define ASCII_SIZE 128

typedef enum Kind
{
	CHARACTER,
	CLASS,
	GROUP,

	/* These take no character. */
	START,
	END,
	BOUNDARY
} Kind;

typedef struct Term
{
	Kind kind;
	MtBytes character;
	MtByteClass *members;
	List *branches; /* each a List of Terms */
	int group;		/* 0 if it does not capture */
	int boundaries;
	int min;
	int max;
	bool is_lazy;
} Term;

typedef struct Compiler
{
	const char *at; /* the pattern ends with a zero */
	bool any_case;
	bool c_locale;
	bool failed;
	bool has_lazy;
	bool has_greedy; /* repeat, or a choice */
	bool joinable;	 /* the last step is a literal that the next character may extend */
	MtRegex *regex;
} Compiler;

typedef struct NamedClass
{
	char escape;
	const char *name;
	const char *ranges; /* pairs of first and last */
} NamedClass;

static const NamedClass named_classes[] = {
	{'d', "[:digit:]", "09"},	  {'w', "[:word:]", "09AZaz__"},
	{'s', "[:space:]", "\t\r  "}, {0, "[:alpha:]", "AZaz"},
	{0, "[:alnum:]", "09AZaz"},	  {0, "[:lower:]", "az"},
	{0, "[:upper:]", "AZ"},		  {0, "[:xdigit:]", "09AFaf"},
};

static List *parse_branches(Compiler *compiler, int depth);

static void *
fail(Compiler *compiler)
{
	compiler->failed = true;
	return NULL;
}

static bool
skip(Compiler *compiler, const char *expected)
{
	if (strncmp(compiler->at, expected, strlen(expected)) != 0)
		return false;
	compiler->at += strlen(expected);
	return true;
}

static bool
is_letter(char byte)
{
	return (uint8) (mt_ascii_lower(byte) - 'a') < 26;
}

static bool
is_digit(char byte)
{
	return (uint8) (byte - '0') < 10;
}

static void
add_range(const Compiler *compiler, MtByteClass *members, int first, int last)
{
	for (int byte = first; byte <= last; byte++)
	{
		members->has[byte] = true;
		if (compiler->any_case && is_letter((char) byte))
			members->has[byte ^ ('a' - 'A')] = true;
	}
}

static void
add_members(MtByteClass *members, const MtByteClass *more)
{
	for (size_t byte = 0; byte < lengthof(members->has); byte++)
		members->has[byte] |= more->has[byte];
}

static void
invert(MtByteClass *members)
{
	for (size_t byte = 0; byte < lengthof(members->has); byte++)
		members->has[byte] = !members->has[byte];
}

/* \d and the like; within brackets [:digit:] too, and outside them \D. */
static bool
parse_named_class(Compiler *compiler, MtByteClass *members, bool in_brackets)
{
	for (size_t c = 0; c < lengthof(named_classes); c++)
	{
		const NamedClass *named = &named_classes[c];
		bool has_escape = named->escape != 0;
		bool inverted =
			has_escape && !in_brackets &&
			skip(compiler, (char[]){'\\', (char) (named->escape - 'a' + 'A'), 0});

		if (!inverted &&
			!(has_escape && skip(compiler, (char[]){'\\', named->escape, 0})) &&
			!(in_brackets && skip(compiler, named->name)))
			continue;
		for (const char *range = named->ranges; *range != '\0'; range += 2)
			add_range(compiler, members, range[0], range[1]);
		if (inverted)
			invert(members);
		compiler->regex->plain_ascii_only |= !compiler->c_locale;
		return true;
	}
	return false;
}

/* One ASCII character, perhaps escaped. */
static const char *
parse_ascii(Compiler *compiler)
{
	if (skip(compiler, "\\n"))
		return "\n";
	if (skip(compiler, "\\r"))
		return "\r";
	if (skip(compiler, "\\t"))
		return "\t";

	bool escaped = skip(compiler, "\\");
	char byte = *compiler->at;

	if (byte == '\0' || IS_HIGHBIT_SET(byte) ||
		(escaped && (is_letter(byte) || is_digit(byte))))
	{
		fail(compiler);
		return "?";
	}
	return compiler->at++;
}

static void
parse_brackets(Compiler *compiler, MtByteClass *members)
{
	bool inverted = skip(compiler, "^");
	const char *first = compiler->at;

	do
	{
		const char *at = compiler->at;

		if (parse_named_class(compiler, members, true))
			continue;

		/* A hyphen stands for itself only at either end. */
		if (at[0] == ']' || at[0] == '[' ||
			(at[0] == '-' && at != first && at[1] != ']'))
			fail(compiler);

		uint8 low = *parse_ascii(compiler);
		uint8 high = low;

		if (compiler->at[0] == '-' && compiler->at[1] != ']')
		{
			if (*++compiler->at == '[')
				fail(compiler);
			high = *parse_ascii(compiler);
		}
		if (high < low)
			fail(compiler);
		add_range(compiler, members, low, high);
	} while (!compiler->failed && !skip(compiler, "]"));
	if (inverted)
		invert(members);
}

static void
parse_group(Compiler *compiler, Term *term, int depth)
{
	term->kind = GROUP;
	if (!skip(compiler, "?:"))
		term->group = compiler->regex->ngroups++;
	if (depth == MAX_DEPTH || term->group >= MT_REGEX_MAX_GROUPS)
		fail(compiler);
	else
		term->branches = parse_branches(compiler, depth + 1);
	if (!skip(compiler, ")"))
		fail(compiler);
}

static void
parse_atom(Compiler *compiler, Term *term, int depth)
{
	term->kind = CLASS;
	term->members = palloc0(sizeof(MtByteClass));
	if (skip(compiler, "^"))
		term->kind = START;
	else if (skip(compiler, "$"))
		term->kind = END;
	else if (compiler->at[0] == '\\' && compiler->at[1] != '\0' &&
			 strchr("mMy", compiler->at[1]) != NULL)
	{
		term->kind = BOUNDARY;
		term->boundaries = (compiler->at[1] != 'M' ? MT_WORD_START : 0) |
						   (compiler->at[1] != 'm' ? MT_WORD_END : 0);
		compiler->regex->plain_ascii_only |= !compiler->c_locale;
		compiler->at += 2;
	}
	else if (skip(compiler, "("))
		parse_group(compiler, term, depth);
	else if (skip(compiler, "."))
		invert(term->members);
	else if (skip(compiler, "["))
		parse_brackets(compiler, term->members);
	else if (strchr("*+?{", *compiler->at) != NULL)
		fail(compiler);
	else if (IS_HIGHBIT_SET(*compiler->at))
	{
		term->kind = CHARACTER;
		term->character.data = compiler->at;
		do
			compiler->at++;
		while (compiler->regex->utf8 && mt_is_continuation(*compiler->at));
		term->character.length = (int) (compiler->at - term->character.data);
		compiler->failed |= compiler->any_case && !compiler->c_locale;
	}
	else if (!parse_named_class(compiler, term->members, false))
	{
		term->kind = CHARACTER;
		term->character = (MtBytes){parse_ascii(compiler), 1};
		add_range(compiler, term->members, term->character.data[0],
				  term->character.data[0]);
	}
}

static int
parse_bound(Compiler *compiler)
{
	int bound = 0;

	compiler->failed |= !is_digit(*compiler->at);
	while (is_digit(*compiler->at) && bound <= MAX_BOUND)
		bound = bound * 10 + (*compiler->at++ - '0');
	compiler->failed |= bound > MAX_BOUND;
	return bound;
}

static void
parse_quantifier(Compiler *compiler, Term *term)
{
	bool has_preference = true;

	term->min = term->max = 1;
	if (term->kind >= START)
		return;
	if (skip(compiler, "{"))
	{
		term->min = term->max = parse_bound(compiler);
		has_preference = skip(compiler, ",");
		if (has_preference)
			term->max =
				*compiler->at == '}' ? MT_REGEX_UNBOUNDED : parse_bound(compiler);
		compiler->failed |= !skip(compiler, "}") || term->max < Max(term->min, 1);
	}
	else if (*compiler->at == '*' || *compiler->at == '+' || *compiler->at == '?')
	{
		term->min = *compiler->at == '+';
		term->max = *compiler->at++ == '?' ? 1 : MT_REGEX_UNBOUNDED;
	}
	else
		return;
	term->is_lazy = skip(compiler, "?");
	compiler->has_lazy |= term->is_lazy;
	compiler->has_greedy |= has_preference && !term->is_lazy;
}

static List *
parse_branches(Compiler *compiler, int depth)
{
	List *branches = NIL;

	do
	{
		List *terms = NIL;

		while (!compiler->failed && strchr("|)", *compiler->at) == NULL)
		{
			Term *term = palloc0(sizeof(Term));

			parse_atom(compiler, term, depth);
			parse_quantifier(compiler, term);
			terms = lappend(terms, term);
		}
		compiler->failed |= terms == NIL;
		branches = lappend(branches, terms);
	} while (!compiler->failed && skip(compiler, "|"));
	return branches;
}

static bool
may_be_empty(const Term *group)
{
	ListCell *branch;
	ListCell *cell;

	foreach (branch, group->branches)
	{
		bool empty = true;

		foreach (cell, (List *) lfirst(branch))
		{
			const Term *term = lfirst(cell);

			empty &= term->min == 0 || term->kind >= START ||
					 (term->kind == GROUP && may_be_empty(term));
		}
		if (empty)
			return true;
	}
	return false;
}

/* Past the limit, every step overwrites a spare one. */
static int
add_step(Compiler *compiler, MtRegexStep step)
{
	MtRegex *regex = compiler->regex;
	int at = regex->nsteps;

	compiler->has_greedy |= step.op == MT_REGEX_FORK;
	step.is_meeting = regex->steps[at].is_meeting;
	regex->steps[at] = step;
	compiler->joinable = false;
	if (at < MT_REGEX_MAX_STEPS)
		regex->nsteps++;
	else
		fail(compiler);
	return at;
}

/* Make an earlier fork or jump lead to the next step. */
static void
land(Compiler *compiler, int from, bool is_meeting)
{
	MtRegex *regex = compiler->regex;

	regex->steps[from].target = regex->nsteps;
	regex->steps[regex->nsteps].is_meeting |= is_meeting;
	compiler->joinable = false;
}

static void
emit_character(Compiler *compiler, MtBytes character)
{
	MtRegex *regex = compiler->regex;
	int at = compiler->joinable ? regex->nsteps - 1
								: add_step(compiler, (MtRegexStep){MT_REGEX_LITERAL});
	MtNeedle *literal = &regex->steps[at].literal;
	int size = literal->bytes.length + character.length;
	char *bytes = literal->bytes.data == NULL
					  ? palloc(size)
					  : repalloc(unconstify(char *, literal->bytes.data), size);

	for (int i = 0; i < character.length; i++)
		bytes[literal->bytes.length + i] =
			(char) (compiler->any_case ? mt_ascii_lower(character.data[i])
									   : character.data[i]);
	*literal = (MtNeedle){{bytes, size}, compiler->any_case};
	compiler->joinable = !compiler->failed;
	compiler->failed |= size > MAX_PATTERN_SIZE;
}

/* In characters, or -1 if the branch is not a literal. */
static int
literal_length(const List *terms)
{
	ListCell *cell;

	foreach (cell, terms)
	{
		const Term *term = lfirst(cell);

		if (term->kind != CHARACTER || term->min != 1 || term->max != 1)
			return -1;
	}
	return list_length(terms);
}

static int
longer_first(const ListCell *a, const ListCell *b)
{
	return literal_length(lfirst(b)) - literal_length(lfirst(a));
}

static void emit_term(Compiler *compiler, const Term *term);

static void
emit_branches(Compiler *compiler, List *branches)
{
	List *jumps = NIL;
	ListCell *branch;
	ListCell *cell;

	list_sort(branches, longer_first);
	if (list_length(branches) > 1 && literal_length(llast(branches)) < 0)
		compiler->regex->exact_spans = false;
	foreach (branch, branches)
	{
		bool is_last = lnext(branches, branch) == NULL;
		int fork = is_last ? 0 : add_step(compiler, (MtRegexStep){MT_REGEX_FORK});

		foreach (cell, (List *) lfirst(branch))
			emit_term(compiler, lfirst(cell));
		if (!is_last)
		{
			jumps =
				lappend_int(jumps, add_step(compiler, (MtRegexStep){MT_REGEX_JUMP}));
			land(compiler, fork, false);
		}
	}
	foreach (cell, jumps)
		land(compiler, lfirst_int(cell), true);
}

static void
emit_once(Compiler *compiler, const Term *term)
{
	if (term->kind == CHARACTER)
	{
		emit_character(compiler, term->character);
		return;
	}
	if (term->group > 0)
		add_step(compiler, (MtRegexStep){MT_REGEX_SAVE, 2 * term->group});
	emit_branches(compiler, term->branches);
	if (term->group > 0)
		add_step(compiler, (MtRegexStep){MT_REGEX_SAVE, 2 * term->group + 1});
}

static void
emit_repeats(Compiler *compiler, const Term *term)
{
	bool loops = term->max == MT_REGEX_UNBOUNDED;

	if (term->max > 1)
		compiler->regex->exact_spans = false;
	if (term->min != term->max && term->kind == GROUP && may_be_empty(term))
		fail(compiler);
	for (int i = 0; i < term->min && !compiler->failed; i++)
		emit_once(compiler, term);
	for (int i = loops ? 1 : term->max - term->min; i > 0 && !compiler->failed; i--)
	{
		int fork = add_step(compiler, (MtRegexStep){MT_REGEX_FORK});

		emit_once(compiler, term);
		if (loops)
			add_step(compiler, (MtRegexStep){MT_REGEX_JUMP, fork});
		land(compiler, fork, true);
	}
}

static void
emit_term(Compiler *compiler, const Term *term)
{
	bool is_repeated_ascii = term->kind == CHARACTER && term->min != term->max &&
							 !IS_HIGHBIT_SET(term->character.data[0]);

	if (term->kind == START || term->kind == END)
		add_step(compiler,
				 (MtRegexStep){term->kind == START ? MT_REGEX_START : MT_REGEX_END});
	else if (term->kind == BOUNDARY)
		add_step(compiler, (MtRegexStep){MT_REGEX_BOUNDARY, term->boundaries});
	else if (term->kind == CLASS || is_repeated_ascii)
		add_step(compiler,
				 (MtRegexStep){
					 MT_REGEX_CLASS, .members = term->members, .min = term->min,
					 .max = term->max, .is_lazy = term->is_lazy,
					 .is_any = !memchr(term->members->has, false, ASCII_SIZE + 1)});
	else
		emit_repeats(compiler, term);
}

/* Must what comes from this step on begin with a character outside the class? */
static bool
begins_outside(const MtRegexStep *step, const MtByteClass *members)
{
	while (step->op == MT_REGEX_SAVE)
		step++;
	if (step->op == MT_REGEX_LITERAL)
		return !members->has[(uint8) step->literal.bytes.data[0]];
	if (step->op != MT_REGEX_CLASS)
		return step->op == MT_REGEX_END;
	for (int byte = 0; byte <= ASCII_SIZE; byte++)
		if (members->has[byte] && step->members->has[byte])
			return false;
	return step->min > 0 || begins_outside(step + 1, members);
}

static void
analyze(MtRegex *regex)
{
	bool place_is_fixed = true;

	for (int s = 0; s < regex->nsteps; s++)
	{
		MtRegexStep *step = &regex->steps[s];

		place_is_fixed &= !step->is_meeting;
		if (step->op == MT_REGEX_CLASS)
		{
			step->keeps_all =
				step->min == step->max || begins_outside(step + 1, step->members);
			place_is_fixed &= step->keeps_all;
		}
		else if (step->op == MT_REGEX_FORK || step->op == MT_REGEX_JUMP)
			regex->exact_spans &= place_is_fixed;
	}
}

/* Literals of which a match holds one, and the length of the shortest. */
typedef struct Required
{
	List *needles;
	int length;
} Required;

/*
 * Working back from the end, find for each step the best literals that every path
 * from it must pass, and the bytes that such a path may begin with.  A jump back
 * repeats a group that cannot be empty, and is taken to promise nothing.
 */
static void
find_filters(MtRegex *regex)
{
	Required *required = palloc0(sizeof(Required) * (regex->nsteps + 1));
	MtByteClass *firsts = palloc0(sizeof(MtByteClass) * (regex->nsteps + 1));

	for (int s = regex->nsteps - 1; s >= 0; s--)
	{
		MtRegexStep *step = &regex->steps[s];
		int next = step->op == MT_REGEX_JUMP ? step->target : s + 1;
		bool *first = firsts[s].has;

		step->first_bytes = &firsts[s];
		if (step->op == MT_REGEX_ACCEPT || next < s)
		{
			invert(&firsts[s]);
			continue;
		}
		required[s] = required[next];
		if (step->op != MT_REGEX_LITERAL && step->op != MT_REGEX_END &&
			(step->op != MT_REGEX_CLASS || step->min == 0))
			firsts[s] = firsts[next];
		if (step->op == MT_REGEX_LITERAL)
		{
			uint8 byte = step->literal.bytes.data[0];

			first[byte] = true;
			if (step->literal.fold && is_letter((char) byte))
				first[byte ^ ('a' - 'A')] = true;
			if (step->literal.bytes.length >= required[s].length)
				required[s] =
					(Required){list_make1(&step->literal), step->literal.bytes.length};
		}
		else if (step->op == MT_REGEX_CLASS)
			add_members(&firsts[s], step->members);
		else if (step->op == MT_REGEX_FORK)
		{
			add_members(&firsts[s], &firsts[step->target]);
			required[s].needles =
				list_union_ptr(required[s].needles, required[step->target].needles);
			required[s].length = Min(required[s].length, required[step->target].length);
		}
	}
	if (required[0].length > 0 && list_length(required[0].needles) <= MAX_REQUIRED)
		regex->required = required[0].needles;
	for (int s = 0; regex->utf8 && s < regex->nsteps; s++)
		for (int byte = 0; byte <= PG_UINT8_MAX; byte++)
			firsts[s].has[byte] &= !mt_is_continuation((char) byte);
}

MtRegex *
mt_regex_compile(MtBytes pattern, Oid collation, bool any_case)
{
	MtRegex *regex = palloc0(sizeof(MtRegex));
	Compiler compiler = {.c_locale = lc_ctype_is_c(collation), .regex = regex};

	if (pattern.length > MAX_PATTERN_SIZE)
		return NULL;
	compiler.at = pnstrdup(pattern.data, pattern.length);
	compiler.any_case = skip(&compiler, "(?i)") || any_case;
	if (compiler.any_case && (mt_case_map_create(collation, false) == NULL ||
							  mt_case_map_create(collation, true) == NULL))
		return NULL;
	regex->utf8 = mt_is_utf8();
	regex->ngroups = 1;
	regex->exact_spans = true;

	List *branches = parse_branches(&compiler, 0);

	if (compiler.failed || *compiler.at != '\0')
		return NULL;
	regex->steps = palloc0(sizeof(MtRegexStep) * (MT_REGEX_MAX_STEPS + 1));
	emit_branches(&compiler, branches);
	add_step(&compiler, (MtRegexStep){MT_REGEX_ACCEPT});
	if (compiler.failed)
		return NULL;
	regex->exact_spans &= !(compiler.has_lazy && compiler.has_greedy);
	analyze(regex);
	find_filters(regex);
	return regex;
}
