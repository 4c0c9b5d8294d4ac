/*
 * operand.h
 *		Compare an expression on the row with a value.  Private to this stage.
 */
#ifndef MT_PRUNE_OPERAND_H
#define MT_PRUNE_OPERAND_H

#include "prune/node.h"

#define MT_KNOWN_OPERATORS 4

/* An operator of a type's default btree family, with the row's side on the left. */
typedef struct MtOrderOperator
{
	Oid oid; /* as written */
	bool commuted;
	Oid opfamily;
	int outcomes; /* 0 if it is not in the family */
	Oid left_type;
	Oid right_type;
	int16 right_length;
	FmgrInfo *cross_compare; /* looked up on first use */
} MtOrderOperator;

typedef struct MtBuilder
{
	MtCondition *condition;
	bool dry_run;

	/* A long IN list repeats the same few. */
	MtOrderOperator operators[MT_KNOWN_OPERATORS];
	int noperators;
} MtBuilder;

/* The side of a comparison that depends on the row, and how it is compared. */
typedef struct MtOperand
{
	Expr *expr;
	MtTerm *term; /* NULL if it is none, but may be a function of one */
	MtOrderOperator *op;
	Oid collation;
} MtOperand;

/* False unless the expression has known bounds, and the operator is of their order. */
extern bool mt_make_operand(MtBuilder *builder, Expr *expr, Oid opno, Oid collation,
							bool commuted, MtOperand *operand);

/* False if no term compares the operand as the operator does. */
extern bool mt_choose_collation(const MtBuilder *builder, MtOperand *operand,
								int outcomes);

/* The rows whose operand compares with a value, not NULL, in one of the outcomes. */
extern MtPruneNode *mt_build_outcomes(const MtBuilder *builder,
									  const MtOperand *operand, int outcomes,
									  Datum value);

#endif
