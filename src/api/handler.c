/*
 * handler.c
 *		The function through which PostgreSQL finds the access method.
 */
#include "compat.h"

#include "fmgr.h"

#include "am/callbacks.h"

PG_FUNCTION_INFO_V1(mt_handler);

Datum
mt_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(mt_am_routine());
}
