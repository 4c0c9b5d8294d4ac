/*
 * clickhouse_rule.h
 *		A model of ClickHouse's default merge selector, to compare ours with.
 */
#ifndef CLICKHOUSE_RULE_H
#define CLICKHOUSE_RULE_H

#include "merge/selector.h"

/* ages[i] is the seconds since parts[i] was written, by an insert or a merge. */
extern MtSelection clickhouse_choose(const MtSelectorPart *parts, const double *ages,
									 int nparts, double max_bytes);

#endif
