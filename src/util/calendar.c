/*
 * calendar.c
 *		Instants, Druid's granularities, and the buckets that they make.
 *
 * As in Druid, buckets are aligned in UTC by the proleptic Gregorian calendar,
 * and a week starts on Monday.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "util/calendar.h"
#include "util/text.h"

#define MINUTE_MS INT64CONST(60000)
#define WEEK_MS (7 * PGD_MILLIS_PER_DAY)
#define FIRST_MONDAY (4 * PGD_MILLIS_PER_DAY)

static const PgdGranularity granularities[] = {
	{"none", "PT0.001S", "millisecond", 1, 0},
	{"second", "PT1S", "secondly", 1000, 0},
	{"minute", "PT1M", "minutely", MINUTE_MS, 0},
	{"five_minute", "PT5M", "5_minute", 5 * MINUTE_MS, 0},
	{"ten_minute", "PT10M", "10_minute", 10 * MINUTE_MS, 0},
	{"fifteen_minute", "PT15M", "15_minute", 15 * MINUTE_MS, 0},
	{"thirty_minute", "PT30M", "30_minute", 30 * MINUTE_MS, 0},
	{"hour", "PT1H", "hourly", 60 * MINUTE_MS, 0},
	{"six_hour", "PT6H", "6_hour", 360 * MINUTE_MS, 0},
	{"eight_hour", "PT8H", "8_hour", 480 * MINUTE_MS, 0},
	{"day", "P1D", "daily", PGD_MILLIS_PER_DAY, 0},
	{"week", "P1W", "weekly", WEEK_MS, 0},
	{"month", "P1M", "monthly", 0, 1},
	{"quarter", "P3M", "quarterly", 0, 3},
	{"year", "P1Y", "yearly", 0, 12},
};

/* Takes "hour", "hourly", "1 hour", "15 minutes" or "PT1H"; else gives NULL. */
const PgdGranularity *
pgd_calendar_granularity(const char *typed)
{
	char *word = pgd_text_replace(pgd_text_trim(typed), " ", "_");
	size_t length = strlen(word);
	const char *singular = word;

	if (length > 0 && pg_ascii_tolower(word[length - 1]) == 's')
		singular = pnstrdup(word, length - 1);
	if (strncmp(singular, "1_", 2) == 0)
		singular += 2;
	for (size_t i = 0; i < lengthof(granularities); i++)
		if (pg_strcasecmp(singular, granularities[i].name) == 0 ||
			pg_strcasecmp(singular, granularities[i].adverb) == 0 ||
			pg_strcasecmp(word, granularities[i].period) == 0)
			return &granularities[i];
	return NULL;
}

/* Returns the names of all granularities, the finest first. */
List *
pgd_calendar_granularities(void)
{
	List *names = NIL;

	for (size_t i = 0; i < lengthof(granularities); i++)
		names = lappend(names, (char *) granularities[i].name);
	return names;
}

/* Does every inner bucket lie within one outer bucket? */
bool
pgd_calendar_nests(const PgdGranularity *inner, const PgdGranularity *outer)
{
	if (inner->months)
		return outer->months && outer->months % inner->months == 0;
	return (outer->months ? PGD_MILLIS_PER_DAY : outer->millis) %
			   inner->millis ==
		   0;
}

/* Division that rounds down, also before 1970. */
int64
pgd_calendar_divide(int64 value, int64 divisor)
{
	return value / divisor - (value % divisor < 0);
}

/* Fills in the UTC date and time.  Year 0 is 1 BC. */
void
pgd_calendar_split(int64 instant, struct pg_tm *tm)
{
	int64 days = pgd_calendar_divide(instant, PGD_MILLIS_PER_DAY);
	fsec_t fraction;

	j2date((int) (days + UNIX_EPOCH_JDATE), &tm->tm_year, &tm->tm_mon,
		   &tm->tm_mday);
	dt2time((instant - days * PGD_MILLIS_PER_DAY) * 1000, &tm->tm_hour,
			&tm->tm_min, &tm->tm_sec, &fraction);
}

static int64
month_start(const PgdGranularity *unit, int64 instant, int later)
{
	struct pg_tm tm;
	int month;

	pgd_calendar_split(instant, &tm);
	month = ((tm.tm_mon - 1) / unit->months + later) * unit->months;
	return (date2j(tm.tm_year + month / MONTHS_PER_YEAR,
				   month % MONTHS_PER_YEAR + 1, 1) -
			UNIX_EPOCH_JDATE) *
		   PGD_MILLIS_PER_DAY;
}

/* The start of the bucket that holds an instant. */
int64
pgd_calendar_floor(const PgdGranularity *unit, int64 instant)
{
	int64 origin = unit->millis == WEEK_MS ? FIRST_MONDAY : 0;

	if (unit->months)
		return month_start(unit, instant, 0);
	return pgd_calendar_divide(instant - origin, unit->millis) * unit->millis +
		   origin;
}

/* Returns the start of the bucket after the one that begins at start. */
int64
pgd_calendar_next(const PgdGranularity *unit, int64 start)
{
	return unit->months ? month_start(unit, start, 1) : start + unit->millis;
}

/* The first start of a bucket that is not before an instant. */
int64
pgd_calendar_ceiling(const PgdGranularity *unit, int64 instant)
{
	return pgd_calendar_next(unit, pgd_calendar_floor(unit, instant - 1));
}

/* The bucket that holds an instant. */
PgdRange
pgd_calendar_bucket(const PgdGranularity *unit, int64 instant)
{
	int64 start = pgd_calendar_floor(unit, instant);

	return (PgdRange){start, pgd_calendar_next(unit, start)};
}

/* Extends a range to the bounds of the buckets that it touches. */
PgdRange
pgd_calendar_widen(const PgdGranularity *unit, PgdRange range)
{
	if (range.since > PGD_TIME_MIN && range.since < PGD_TIME_MAX)
		range.since = pgd_calendar_floor(unit, range.since);
	if (range.until < PGD_TIME_MAX)
		range.until =
			pgd_calendar_next(unit, pgd_calendar_floor(unit, range.until - 1));
	return range;
}

/* Converts a timestamp, clamped to PGD_TIME_MIN and PGD_TIME_MAX. */
int64
pgd_calendar_instant(TimestampTz timestamp)
{
	int64 instant = pgd_calendar_divide(timestamp, 1000) +
					PGD_EPOCH_DAYS * PGD_MILLIS_PER_DAY;

	return Max(PGD_TIME_MIN, Min(PGD_TIME_MAX, instant));
}

/* Converts an instant.  PGD_TIME_MIN and PGD_TIME_MAX become infinite. */
TimestampTz
pgd_calendar_timestamp(int64 instant)
{
	if (instant <= PGD_TIME_MIN)
		return DT_NOBEGIN;
	if (instant >= PGD_TIME_MAX)
		return DT_NOEND;
	return (instant - PGD_EPOCH_DAYS * PGD_MILLIS_PER_DAY) * 1000;
}

char *
pgd_calendar_iso(int64 instant)
{
	struct pg_tm tm;

	pgd_calendar_split(instant, &tm);
	return psprintf(
		"%s%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", tm.tm_year < 0 ? "-" : "",
		abs(tm.tm_year), tm.tm_mon, tm.tm_mday, tm.tm_hour, tm.tm_min,
		tm.tm_sec, (int) (instant - pgd_calendar_divide(instant, 1000) * 1000));
}

/* Prints an instant so that PostgreSQL reads it under any DateStyle. */
char *
pgd_calendar_sql(int64 instant)
{
	return pstrdup(timestamptz_to_str(pgd_calendar_timestamp(instant)));
}

/* Prints a range as Druid writes intervals: "start/end" in ISO 8601. */
char *
pgd_calendar_interval(PgdRange range)
{
	return psprintf("%s/%s", pgd_calendar_iso(range.since),
					pgd_calendar_iso(range.until));
}

/* Converts as AT TIME ZONE does.  False if infinite or out of range. */
bool
pgd_calendar_localize(Timestamp local, pg_tz *zone, TimestampTz *result)
{
	struct pg_tm tm;
	fsec_t fraction;
	long offset;

	if (TIMESTAMP_NOT_FINITE(local))
		return false;
	if (pg_get_timezone_offset(zone, &offset))
		*result = local - offset * USECS_PER_SEC;
	else if (timestamp2tm(local, NULL, &tm, &fraction, NULL, NULL) == 0)
		*result = local + DetermineTimeZoneOffset(&tm, zone) * USECS_PER_SEC;
	else
		return false;
	return true;
}

/* Do two zone names always give the same instant?  False for NULL. */
bool
pgd_calendar_same_zone(const char *a, const char *b)
{
	pg_tz *first = a ? pg_tzset(a) : NULL;
	pg_tz *second = b ? pg_tzset(b) : NULL;
	long first_offset;
	long second_offset;

	if (first == NULL || second == NULL)
		return false;
	return first == second || (pg_get_timezone_offset(first, &first_offset) &&
							   pg_get_timezone_offset(second, &second_offset) &&
							   first_offset == second_offset);
}

/* The current time, as an instant. */
int64
pgd_calendar_now(void)
{
	return pgd_calendar_instant(GetCurrentTimestamp());
}
