#ifndef PGD_UTIL_RANGES_H
#define PGD_UTIL_RANGES_H

#include "util/calendar.h"

extern List *pgd_ranges_add(List *ranges, PgdRange range);
extern List *pgd_ranges_merge(const List *ranges);
extern List *pgd_ranges_reduce(const List *ranges, int most);
extern List *pgd_ranges_clip(const List *ranges, PgdRange to);
extern const PgdRange *pgd_ranges_find(const List *ranges, int64 instant);
extern PgdRange pgd_ranges_span(const List *ranges);
extern List *pgd_ranges_intervals(const List *ranges);

#endif
