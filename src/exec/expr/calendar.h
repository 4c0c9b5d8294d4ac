/*
 * calendar.h
 *		A function of the day, computed once for each day that a scan meets.
 *
 * It serves as well for other small counts, such as the hours of a day.
 */
#ifndef MT_CALENDAR_H
#define MT_CALENDAR_H

#include "column/vector.h"

typedef struct MtCalendar MtCalendar;

/* Days count from 2000-01-01.  The function must not fail for any ordinary one. */
typedef int64 (*MtDayFunction)(int64 day, const void *argument);

/* The calendar and what the function allocates live in the current context. */
extern MtCalendar *mt_calendar_create(MtDayFunction function, const void *argument,
									  MtRep rep);

/* The results for days with bounds, in any shape.  NULL if they span centuries. */
extern const MtVector *mt_calendar_apply(MtCalendar *calendar, MtArena *arena,
										 const MtVector *days);

#endif
