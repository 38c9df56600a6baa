/*
 * bucket.c
 *		Which buckets are loaded and which are kept, as docs/loading.md promises.
 */
#include "postgres.h"

#include "model/bucket.h"
#include "unit.h"

#define ONE_HOUR (PGD_MILLIS_PER_DAY / 24)

#define INSERTED PGD_WRITE_INSERTED
#define UPDATED PGD_WRITE_UPDATED
#define MOVED PGD_WRITE_MOVED
#define DELETED PGD_WRITE_DELETED
#define UNLOGGED PGD_WRITE_UNLOGGED

/*
 * The table's rows at one comparison.  Each is a letter for its hour, "a" for 01:00, and
 * a capital has another value.  The verdict is the state, any gap, and the hour of any
 * history line.  A bucket that is queued is loaded.
 */
typedef struct Step
{
	const char *rows;
	PgdBucketFacts facts;
	const char *verdict;
} Step;

/* At first, Druid has the rows "bdfh", unless loaded says otherwise. */
static const struct
{
	const char *name;
	Step steps[3];
	const char *loaded;
	PgdBucketState state;
	bool whole; /* the line cannot divide the bucket */
} stories[] = {
	/* clang-format off */
	{"a new bucket is loaded, however old", {{"b", {.old = true, .oldest = true}, "queued"}}, ""},
	{"the same rows are left alone", {{"bdfh", {.old = true, .oldest = true, .writes = UNLOGGED}, "verified"}}},
	{"an update is loaded", {{"bDfh", {.old = true, .oldest = true, .writes = UPDATED}, "queued"}}},
	{"an insert is loaded", {{"abdfh", {.old = true, .oldest = true, .writes = INSERTED}, "queued"}}},
	{"a move of the oldest row is no loss", {{"dfh", {.old = true, .oldest = true, .writes = MOVED}, "queued"}}},
	{"nor is a move of all", {{"", {.old = true, .writes = MOVED}, "queued"}}},
	{"unless the log may lack a delete", {{"", {.old = true, .writes = MOVED | UNLOGGED}, "kept moved"}}},

	{"a recent delete is followed", {{"bfh", {.writes = DELETED}, "queued"}}},
	{"also of the first row", {{"dfh", {.writes = DELETED}, "queued"}}},
	{"also in the oldest bucket, if its first row stays", {{"bfh", {.oldest = true, .writes = DELETED}, "queued"}}},
	{"but not if it leaves none", {{"", {.writes = DELETED}, "kept emptied"}}},
	{"an old one differs", {{"bfh", {.old = true, .writes = DELETED}, "kept thinned"}, {"bdfh", {.old = true, .writes = INSERTED}, "verified"}}},
	{"also in the oldest bucket", {{"bfh", {.old = true, .oldest = true, .writes = DELETED}, "kept thinned"}}},
	{"also with no log", {{"", {.old = true, .writes = UNLOGGED}, "kept emptied"}}},
	{"late rows do not hide it", {{"bcefh", {.old = true, .writes = DELETED | INSERTED}, "kept gained"}}},
	{"a reload in one transaction is followed", {{"bcefh", {.old = true, .writes = PGD_WRITE_REPLACED | INSERTED}, "queued"}}},
	{"a mistyped year is corrected", {{"", {.future = true, .writes = DELETED}, "queued"}}},
	{"the newest bucket flows again", {{"", {.newest = true, .writes = DELETED}, "kept emptied"}, {"k", {.newest = true, .writes = INSERTED}, "queued"}}},

	{"a purge of the oldest bucket is history", {{"", {.oldest = true, .writes = DELETED}, "kept 24"}}},
	{"until the table has its rows again", {{"", {.oldest = true, .writes = DELETED}, "kept 24"}, {"bdfh", {.writes = INSERTED}, "verified"}}},
	{"a purge into a bucket divides it", {{"fh", {.old = true, .oldest = true, .writes = DELETED}, "trimmed 6"}}},
	{"unless it cannot be divided", {{"fh", {.oldest = true, .writes = DELETED}, "kept 24"}}, .whole = true},
	{"new rows do not hide a purge", {{"dfhk", {.oldest = true, .writes = UNLOGGED}, "trimmed 4"}}},
	{"rows of one time are all the oldest", {{"bb", {.oldest = true, .writes = DELETED}, "trimmed 3"}}, "bbb"},
	{"the rest of a divided bucket follows", {{"fh", {.oldest = true, .writes = DELETED}, "trimmed 6"}, {"fH", {.old = true, .oldest = true, .writes = UPDATED}, "queued 6"}}},
	{"its line moves back", {{"fh", {.oldest = true, .writes = DELETED}, "trimmed 6"}, {"bdfh", {.writes = INSERTED}, "verified"}}},
	{"also from its end", {{"fh", {.oldest = true, .writes = DELETED}, "trimmed 6"}, {"", {.oldest = true, .writes = DELETED}, "kept 24"}, {"bdfh", {.writes = INSERTED}, "verified"}}},
	{"a row before the line differs, and the rest is loaded", {{"fh", {.oldest = true, .writes = DELETED}, "trimmed 6"}, {"cfhk", {.oldest = true, .writes = INSERTED}, "queued gained 6"}}},
	{"a late row differs until it is gone", {{"", {.oldest = true, .writes = DELETED}, "kept 24"}, {"c", {.oldest = true, .writes = INSERTED}, "kept gained 24"}, {"", {.oldest = true, .writes = DELETED}, "kept 24"}}},
	{"a loss becomes history when the purge gets there", {{"bfh", {.old = true, .writes = DELETED}, "kept thinned"}, {"", {.old = true, .oldest = true, .writes = DELETED}, "kept 24"}}},
	{"a bucket that has also gained rows is not divided", {{"bdgh", {.old = true, .writes = DELETED | INSERTED}, "kept gained"}, {"gh", {.old = true, .oldest = true, .writes = DELETED}, "kept gained"}, {"", {.old = true, .oldest = true, .writes = DELETED}, "kept 24"}}},
	{"but a row that has moved from it stays a gap", {{"bfh", {.old = true, .writes = DELETED}, "kept thinned"}, {"fh", {.old = true, .writes = MOVED}, "kept moved"}, {"", {.old = true, .oldest = true, .writes = DELETED}, "kept moved 24"}}},
	{"as does a move during a purge", {{"", {.oldest = true, .writes = DELETED | MOVED}, "kept moved 24"}}},
	{"rows flow into a newest bucket that is history", {{"", {.oldest = true, .newest = true, .writes = DELETED}, "kept 24"}, {"k", {.oldest = true, .newest = true, .writes = INSERTED}, "trimmed 9"}}},

	{"a loss older than retention is history", {{"d", {.has_retention = true, .retained_from = 30 * ONE_HOUR, .writes = DELETED}, "kept 24"}, {"D", {.has_retention = true, .retained_from = 30 * ONE_HOUR, .writes = UPDATED}, "kept changed 24"}}},
	{"a younger one is followed", {{"", {.has_retention = true, .retained_from = -ONE_HOUR, .old = true, .oldest = true, .writes = DELETED}, "queued"}}},
	{"retention can divide a bucket", {{"bh", {.has_retention = true, .retained_from = 5 * ONE_HOUR, .writes = DELETED}, "trimmed 5"}}},
	{"it answers a gap", {{"bfh", {.old = true, .writes = DELETED}, "kept thinned"}, {"bfh", {.old = true, .has_retention = true, .retained_from = 30 * ONE_HOUR}, "kept 24"}}},
	{"a mirror has no line", {{"", {.oldest = true, .writes = DELETED}, "kept 24"}, {"", {.mirror = true}, "queued"}}},

	{"what 0.1 kept at the oldest end is history", {{"", {.old = true, .oldest = true, .writes = UNLOGGED}, "kept 24"}}, .state = PGD_BUCKET_KEPT},
	{"what it kept elsewhere differs", {{"bfh", {.writes = UNLOGGED}, "kept thinned"}}, .state = PGD_BUCKET_KEPT},
	{"unless it is equal", {{"bdfh", {.old = true, .writes = UNLOGGED}, "verified"}}, .state = PGD_BUCKET_KEPT},
	{"an expired bucket has no gap", {{"bfh", {.old = true, .writes = DELETED}, "expired"}}, .state = PGD_BUCKET_EXPIRED},
	{"and is loaded if its rows change", {{"bdfh", {.old = true}, "expired"}, {"bDfh", {.old = true, .writes = UPDATED}, "queued"}}, .state = PGD_BUCKET_EXPIRED},
	{"an adopted bucket is left alone, but not by a mirror", {{"bdfh", {0}, "adopted"}, {"bdfh", {.mirror = true}, "queued"}}, .state = PGD_BUCKET_ADOPTED},
	{"an old one with a column that no load fills is kept", {{"bDfh", {.old = true, .extra_columns = true}, "kept changed"}}, .state = PGD_BUCKET_ADOPTED},
	{"a compacted bucket is never loaded alone", {{"bdfhk", {.compacted = true, .mirror = true}, "kept gained 24"}}},
	{"a stream's rows that the table never had differ", {{"", {.captured = true, .oldest = true}, "kept foreign"}, {"", {.captured = true, .oldest = true}, "kept foreign"}}, .state = PGD_BUCKET_STREAMED},
	/* clang-format on */
};

static PgdFingerprint *
fingerprint_of(PgdRange range, void *rows)
{
	static PgdField time = {PGD_TIME_FIELD, PGD_ROLE_TIME,
							.encoding = PGD_AS_MILLIS};
	static PgdField column = {"a", .encoding = PGD_AS_LONG};
	List *fields = list_make2(&time, &column);
	PgdFingerprint *fingerprint = pgd_fingerprint_new(0, fields, NULL);

	for (const char *row = rows; *row; row++)
	{
		PgdValue values[] = {{.integer = (*row & 31) * ONE_HOUR},
							 {.integer = *row}};

		if (values[0].integer >= range.since && values[0].integer < range.until)
			pgd_fingerprint_add(fingerprint, fields, values);
	}
	return fingerprint;
}

static const char *
entry_text(const PgdLedgerEntry *entry)
{
	List *words = list_make1((char *) pgd_bucket_states[entry->state]);

	if (entry->gap)
		words = lappend(words, (char *) pgd_bucket_gaps[entry->gap]);
	if (entry->history.length)
		words = lappend(
			words, psprintf("%g", (double) entry->history.length / ONE_HOUR));
	return pgd_text_join(words, " ");
}

/* Takes an entry through a step, and returns the verdict. */
static const char *
take_step(PgdLedgerEntry *entry, const Step *step, bool whole)
{
	PgdBucketRows rows = {fingerprint_of(PGD_ALL_TIME, (char *) step->rows),
						  fingerprint_of, (char *) step->rows};
	PgdBucketFacts facts = step->facts;

	facts.unit = pgd_calendar_granularity("day");
	facts.step = whole ? facts.unit : pgd_calendar_granularity("hour");

	/* As if Druid had been found to have the rest. */
	if (entry->state == PGD_BUCKET_TRIMMED)
	{
		entry->state = PGD_BUCKET_VERIFIED;
		entry->exact = true;
		entry->history.rows = entry->druid_rows - entry->fingerprint->rows;
	}
	if (pgd_bucket_needs_load(entry, &rows, &facts) !=
		(entry->state == PGD_BUCKET_QUEUED))
		return "a result that contradicts the state";
	return entry->source_rows == rows.all->rows ? entry_text(entry)
												: "a stale count";
}

static void
test_stories(void)
{
	for (EACH_ROW(story, stories))
	{
		PgdFingerprint *loaded = fingerprint_of(
			PGD_ALL_TIME, (char *) (story->loaded ? story->loaded : "bdfh"));
		bool streamed = story->state == PGD_BUCKET_STREAMED;
		PgdLedgerEntry entry = {0,
								story->state ? story->state
											 : PGD_BUCKET_VERIFIED,
								PGD_GAP_NONE,
								loaded->rows,
								streamed ? 0 : loaded->rows,
								!streamed,
								loaded};
		List *got = NIL;
		List *wanted = NIL;

		for (EACH_ROW(step, story->steps))
			if (step->rows)
			{
				got = lappend(got,
							  (char *) take_step(&entry, step, story->whole));
				wanted = lappend(wanted, (char *) step->verdict);
			}
		expect(story->name, pgd_text_join(got, ", "),
			   pgd_text_join(wanted, ", "));
	}
}

/* Druid has ten rows. */
static const struct
{
	const char *name;
	PgdBucketState state;
	int64 rows_before;
	int64 rows;
	PgdStreamPolicy policy;
	bool closed;
	bool left;
} differences[] = {
	/* clang-format off */
	{"equal counts are not left to the stream", PGD_BUCKET_STREAMED, 10, 10, {0}, false, false},
	{"new rows are", PGD_BUCKET_VERIFIED, 10, 11, {.captures_table = true}, false, true},
	{"unless they have had time to arrive", PGD_BUCKET_STREAMED, 10, 11, {0}, true, false},
	{"or none is to be waited for", PGD_BUCKET_STREAMED, 10, 11, {.strict = true}, false, false},
	{"or they were missing at the last look", PGD_BUCKET_STREAMED, 11, 12, {.is_refresh = true}, false, false},
	{"rows since that look are", PGD_BUCKET_STREAMED, 10, 12, {.is_refresh = true}, false, true},
	{"Debezium is never ahead of the table", PGD_BUCKET_STREAMED, 10, 9, {.captures_table = true}, false, false},
	{"another producer may be", PGD_BUCKET_STREAMED, 9, 9, {0}, false, true},
	{"but not for good", PGD_BUCKET_STREAMED, 9, 9, {0}, true, false},
	{"nor where it has not written", PGD_BUCKET_VERIFIED, 10, 9, {0}, false, false},
	{"it may leave the table empty", PGD_BUCKET_STREAMED, 0, 0, {0}, true, true},
	{"unless the table is to be mirrored", PGD_BUCKET_STREAMED, 0, 0, {.mirror = true}, true, false},
	/* clang-format on */
};

UNIT_TESTS(bucket)
{
	PgdSettings daily = {.bucket = pgd_calendar_granularity("day"),
						 .lookback_ms = PGD_MILLIS_PER_DAY};

	test_stories();
	for (EACH_ROW(row, differences))
	{
		PgdLedgerEntry entry = {.state = row->state,
								.druid_rows = 10,
								.source_rows = row->rows_before};
		bool left = pgd_bucket_left_to_stream(
			&entry, &(PgdFingerprint){.rows = row->rows}, &row->policy,
			row->closed);

		expect(
			row->name, psprintf("%d %s", left, entry_text(&entry)),
			psprintf("%d %s", row->left,
					 row->left ? "streamed" : pgd_bucket_states[row->state]));
	}
	expect_int("lookback reaches the start of a bucket",
			   pgd_bucket_horizon(&daily, instant("2026-07-02 15:00")),
			   instant("2026-07-01"));
	daily.lookback_ms = PG_INT64_MAX / 2;
	expect_int("and no further than the earliest time",
			   pgd_bucket_horizon(&daily, 0), PGD_TIME_MIN);
}
