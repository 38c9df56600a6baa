#ifndef PGD_UTIL_TIMEFORMAT_H
#define PGD_UTIL_TIMEFORMAT_H

#include "util/calendar.h"

extern char *pgd_timeformat_check(const char *typed);
extern int64 pgd_timeformat_per_second(const char *format);
extern bool pgd_timeformat_scale(int64 number, int64 per_second,
								 int64 *instant);
extern bool pgd_timeformat_parse(const char *format, const char *text,
								 pg_tz *zone, int64 *instant);
extern bool pgd_timeformat_parse_utc(const char *text, int64 *instant);
extern char *pgd_timeformat_print(const char *pattern, int64 instant);
extern bool pgd_timeformat_parse_interval(const char *text, PgdRange *range);

#endif
