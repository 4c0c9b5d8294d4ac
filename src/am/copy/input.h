/*
 * input.h
 *		Quick input functions for the commonest spellings of the commonest types.
 *
 * Each knows one plain form, such as 2026-01-31, and gives every other string to
 * PostgreSQL's function, which therefore raises all errors.
 */
#ifndef MT_COPY_INPUT_H
#define MT_COPY_INPUT_H

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"

extern void mt_copy_speed_up_input(CopyFromState copy);

#endif
