/*
 * calendar.c
 *		Granularities and their buckets, against PostgreSQL's own calendar.
 */
#include "postgres.h"

#include "unit.h"
#include "util/calendar.h"

static const struct
{
	const char *typed;
	const char *name;
} spellings[] = {
	{"hour", "hour"},
	{" HOUR ", "hour"},
	{"hourly", "hour"},
	{"1 hour", "hour"},
	{"pt1h", "hour"},
	{"PT1S", "second"},
	{"15 minutes", "fifteen_minute"},
	{"P1M", "month"},
	{"PT1M", "minute"},
	{"2 hours", "unknown"},
	{"s", "unknown"},
	{"", "unknown"},
};

static const struct
{
	const char *unit;
	const char *time;
	const char *since;
	const char *until;
} buckets[] = {
	/* clang-format off */
	{"none", "1969-12-31 23:59:59.999", "1969-12-31 23:59:59.999", "1970-01-01"},
	{"second", "1969-12-31 23:59:59.999", "1969-12-31 23:59:59", "1970-01-01"},
	{"minute", "2026-07-01 12:34:56", "2026-07-01 12:34", "2026-07-01 12:35"},
	{"five_minute", "2026-07-01 12:34:56", "2026-07-01 12:30", "2026-07-01 12:35"},
	{"ten_minute", "2026-07-01 12:34:56", "2026-07-01 12:30", "2026-07-01 12:40"},
	{"fifteen_minute", "2026-07-01 12:34:56", "2026-07-01 12:30", "2026-07-01 12:45"},
	{"thirty_minute", "2026-07-01 12:34:56", "2026-07-01 12:30", "2026-07-01 13:00"},
	{"hour", "2026-07-01 12:00", "2026-07-01 12:00", "2026-07-01 13:00"},
	{"six_hour", "2026-07-01 17:59", "2026-07-01 12:00", "2026-07-01 18:00"},
	{"eight_hour", "2026-07-01 17:59", "2026-07-01 16:00", "2026-07-02"},
	{"day", "1969-12-31 00:00:00.001", "1969-12-31", "1970-01-01"},
	{"day", "1582-10-04 12:00", "1582-10-04", "1582-10-05"},
	{"week", "2024-01-01", "2024-01-01", "2024-01-08"},
	{"week", "2023-12-31 23:59:59.999", "2023-12-25", "2024-01-01"},
	{"week", "1970-01-01", "1969-12-29", "1970-01-05"},
	{"month", "2024-02-29 23:59:59.999", "2024-02-01", "2024-03-01"},
	{"month", "1900-02-28", "1900-02-01", "1900-03-01"},
	{"month", "1969-12-31", "1969-12-01", "1970-01-01"},
	{"quarter", "2026-06-30", "2026-04-01", "2026-07-01"},
	{"quarter", "2026-10-01", "2026-10-01", "2027-01-01"},
	{"year", "0001-06-01 BC", "0001-01-01 BC", "0001-01-01"},
	{"year", "9998-12-31", "9998-01-01", "9999-01-01"},
	/* clang-format on */
};

static const struct
{
	const char *inner;
	const char *outer;
	bool nests;
} nestings[] = {
	{"day", "day", true},
	{"hour", "week", true},
	{"day", "month", true},
	{"month", "quarter", true},
	{"quarter", "year", true},
	{"week", "month", false},
	{"week", "year", false},
	{"month", "week", false},
	{"year", "quarter", false},
	{"day", "hour", false},
	{"six_hour", "eight_hour", false},
	{"ten_minute", "fifteen_minute", false},
};

static const struct
{
	const char *time;
	const char *iso;
} printings[] = {
	{"2026-07-01 01:02:03.004", "2026-07-01T01:02:03.004Z"},
	{"1969-12-31 23:59:59.999", "1969-12-31T23:59:59.999Z"},
	{"0001-01-01 BC", "0000-01-01T00:00:00.000Z"},
	{"0044-03-15 BC", "-0043-03-15T00:00:00.000Z"},
};

/* A time that is skipped takes the offset before, and one that is repeated the offset after. */
static const struct
{
	const char *zone;
	const char *local;
	const char *utc;
} wall_clocks[] = {
	{"Etc/GMT-3", "2026-07-01 12:00", "2026-07-01 09:00"},
	{"America/New_York", "2018-07-01 12:00", "2018-07-01 16:00"},
	{"America/New_York", "2018-03-11 02:30", "2018-03-11 07:30"},
	{"America/New_York", "2018-11-04 01:30", "2018-11-04 06:30"},
};

static const struct
{
	const char *a;
	const char *b;
	bool same;
} zones[] = {
	{"UTC", "Etc/GMT", true},
	{"Europe/Paris", "europe/paris", true},
	{"UTC", "Europe/London", false},
	{"Nowhere/Else", "Nowhere/Else", false},
};

static void
expect_range(const char *name, PgdRange got, int64 since, int64 until)
{
	expect(name, psprintf(INT64_FORMAT "/" INT64_FORMAT, got.since, got.until),
		   psprintf(INT64_FORMAT "/" INT64_FORMAT, since, until));
}

static Timestamp
timestamp_of(const char *time)
{
	return (instant(time) - instant("2000-01-01")) * 1000;
}

static void
test_ends(void)
{
	const PgdGranularity *week = pgd_calendar_granularity("week");

	expect_range("rows are loaded from 4700 BC to the end of 9998",
				 PGD_ALL_TIME, instant("4700-01-01 BC"), instant("9999-01-01"));
	expect_range("the infinities become those ends",
				 (PgdRange){pgd_calendar_instant(DT_NOBEGIN),
							pgd_calendar_instant(DT_NOEND)},
				 PGD_TIME_MIN, PGD_TIME_MAX);
	expect_range("and those the infinities",
				 (PgdRange){pgd_calendar_timestamp(PGD_TIME_MIN),
							pgd_calendar_timestamp(PGD_TIME_MAX)},
				 DT_NOBEGIN, DT_NOEND);
	expect_range("all time is not widened",
				 pgd_calendar_widen(week, PGD_ALL_TIME), PGD_TIME_MIN,
				 PGD_TIME_MAX);
	expect_range("nor are whole buckets",
				 pgd_calendar_widen(week, (PgdRange){instant("2024-01-01"),
													 instant("2024-01-15")}),
				 instant("2024-01-01"), instant("2024-01-15"));
	expect_range(
		"a part of one is",
		pgd_calendar_widen(
			week, (PgdRange){instant("2024-01-07"), instant("2024-01-08") + 1}),
		instant("2024-01-01"), instant("2024-01-15"));
	expect_int("microseconds round down",
			   pgd_calendar_instant(timestamp_of("1970-01-01") - 1), -1);
}

UNIT_TESTS(calendar)
{
	for (EACH_ROW(row, spellings))
	{
		const PgdGranularity *unit = pgd_calendar_granularity(row->typed);

		expect(psprintf("the granularity \"%s\"", row->typed),
			   unit ? unit->name : "unknown", row->name);
	}
	for (EACH_ROW(row, buckets))
	{
		const PgdGranularity *unit = pgd_calendar_granularity(row->unit);
		int64 start = pgd_calendar_floor(unit, instant(row->time));

		expect_range(psprintf("the %s of %s", row->unit, row->time),
					 (PgdRange){start, pgd_calendar_next(unit, start)},
					 instant(row->since), instant(row->until));
	}
	for (EACH_ROW(row, nestings))
		expect_int(
			psprintf("whether a %s lies within a %s", row->inner, row->outer),
			pgd_calendar_nests(pgd_calendar_granularity(row->inner),
							   pgd_calendar_granularity(row->outer)),
			row->nests);
	for (EACH_ROW(row, printings))
		expect(psprintf("%s in ISO 8601", row->time),
			   pgd_calendar_iso(instant(row->time)), row->iso);
	for (EACH_ROW(row, wall_clocks))
	{
		TimestampTz utc = 0;

		pgd_calendar_localize(timestamp_of(row->local), pg_tzset(row->zone),
							  &utc);
		expect_int(psprintf("%s in %s", row->local, row->zone), utc,
				   timestamp_of(row->utc));
	}
	for (EACH_ROW(row, zones))
		expect_int(psprintf("whether %s is %s", row->a, row->b),
				   pgd_calendar_same_zone(row->a, row->b), row->same);
	test_ends();
}
