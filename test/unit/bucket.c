/*
 * bucket.c
 *		Which buckets are loaded and which are kept, as docs/loading.md promises.
 */
#include "postgres.h"

#include "model/bucket.h"
#include "unit.h"

/* Druid has ten rows, from time 100 to 200, and a column "a". */
#define LOADED(name)                                                           \
	.state = PGD_BUCKET_##name, .druid_rows = 10, .source_rows = 10,           \
	.exact = true
#define UNPROVEN(name)                                                         \
	.state = PGD_BUCKET_##name, .druid_rows = 10, .source_rows = 10
#define KEPT(rows, kind)                                                       \
	.state = PGD_BUCKET_KEPT, .druid_rows = 10, .source_rows = rows,           \
	.exact = true, .gap = PGD_GAP_##kind

/* What the table has. */
typedef struct Source
{
	int64 rows;
	int64 first;
	int64 last;
	int64 hash;
	bool dropped; /* the column */
} Source;

/* clang-format off */
#define SAME {10, 100, 200, 1}
#define UPDATED {10, 100, 200, 2}
#define GREW {11, 100, 201, 2}
#define LOST_MIDDLE {9, 100, 200, 2}
#define LOST_FIRST {9, 101, 200, 2}
#define EMPTY {0}
/* clang-format on */

/* The verdict is the state, and any gap.  A bucket that is queued is loaded. */
static const struct
{
	const char *name;
	PgdLedgerEntry entry;
	Source source;
	PgdRetention retention;
	const char *verdict;
	bool one_time; /* all the loaded rows are at 100 */
} comparisons[] = {
	/* clang-format off */
	{"a new bucket is loaded", {0}, SAME, {0}, "queued"},
	{"however old", {0}, SAME, {.old = true, .edge = true}, "queued"},
	{"the same rows are left alone", {LOADED(VERIFIED)}, SAME, {.old = true, .edge = true}, "verified"},
	{"even by a mirror", {LOADED(VERIFIED)}, SAME, {.mirror = true}, "verified"},
	{"a provisional bucket is loaded again", {UNPROVEN(PROVISIONAL)}, SAME, {0}, "queued"},
	{"an update is loaded", {LOADED(VERIFIED)}, UPDATED, {.old = true, .edge = true}, "queued"},
	{"an insert is loaded", {LOADED(VERIFIED)}, GREW, {.old = true, .edge = true}, "queued"},

	{"a recent delete is a correction", {LOADED(VERIFIED)}, LOST_MIDDLE, {0}, "queued"},
	{"also of the first row", {LOADED(VERIFIED)}, LOST_FIRST, {0}, "queued"},
	{"also in the oldest bucket, if its first row stays", {LOADED(VERIFIED)}, LOST_MIDDLE, {.edge = true}, "queued"},
	{"the oldest bucket is kept once its first row is gone", {LOADED(VERIFIED)}, LOST_FIRST, {.edge = true}, "kept"},
	{"or if all its rows have one time", {LOADED(VERIFIED)}, {9, 100, 100, 2}, {.edge = true}, "kept", true},
	{"later rows do not hide retention there", {LOADED(VERIFIED)}, {10, 101, 201, 2}, {.edge = true}, "kept gained"},
	{"elsewhere they read as updates", {LOADED(VERIFIED)}, {10, 101, 201, 2}, {0}, "queued"},
	{"an old bucket that lost rows is kept", {LOADED(VERIFIED)}, LOST_MIDDLE, {.old = true}, "kept thinned"},
	{"with no gap at the oldest edge", {LOADED(VERIFIED)}, LOST_FIRST, {.old = true, .edge = true}, "kept"},
	{"an old bucket that is empty is kept", {LOADED(VERIFIED)}, EMPTY, {.old = true}, "kept"},
	{"a recent one too, with a gap", {LOADED(VERIFIED)}, EMPTY, {0}, "kept emptied"},
	{"unless the table has no earlier row", {LOADED(VERIFIED)}, EMPTY, {.edge = true}, "kept"},
	{"that gap outlasts lookback", {KEPT(0, EMPTIED)}, EMPTY, {.old = true}, "kept emptied"},
	{"until retention gets there", {KEPT(0, EMPTIED)}, EMPTY, {.old = true, .edge = true}, "kept"},
	{"a mistyped year is corrected", {LOADED(VERIFIED)}, EMPTY, {.future = true}, "queued"},
	{"unless the whole table is gone", {LOADED(VERIFIED)}, EMPTY, {.future = true, .edge = true}, "kept"},
	{"a mirror follows every delete", {LOADED(VERIFIED)}, EMPTY, {.mirror = true, .old = true, .edge = true}, "queued"},
	{"past ones too", {KEPT(9, THINNED)}, LOST_MIDDLE, {.mirror = true, .old = true}, "queued"},

	{"a kept bucket takes no new rows", {KEPT(5, NONE)}, GREW, {0}, "kept gained"},
	{"not even below Druid's count", {KEPT(5, NONE)}, LOST_MIDDLE, {.old = true, .edge = true}, "kept gained"},
	{"and that gap stays", {KEPT(9, GAINED)}, LOST_MIDDLE, {.old = true, .edge = true}, "kept gained"},
	{"it is verified if its very rows return", {KEPT(0, EMPTIED)}, SAME, {0}, "verified"},

	{"a dropped column is kept", {LOADED(VERIFIED)}, {10, 100, 200, 1, true}, {0}, "kept"},
	{"through an update, if it is old", {LOADED(VERIFIED)}, {10, 100, 200, 2, true}, {.old = true}, "kept changed"},
	{"but not if it is recent", {KEPT(10, NONE)}, {10, 100, 200, 2, true}, {0}, "queued"},
	{"an old bucket with a column that no load fills is kept", {LOADED(VERIFIED)}, UPDATED, {.old = true, .extra_columns = true}, "kept changed"},

	{"an expired bucket is not loaded again", {LOADED(EXPIRED)}, SAME, {.old = true}, "expired"},
	{"and has no gap", {LOADED(EXPIRED)}, LOST_MIDDLE, {.old = true}, "expired"},
	{"it is loaded if its rows change", {LOADED(EXPIRED)}, UPDATED, {.old = true}, "queued"},

	{"an adopted bucket is left alone", {LOADED(ADOPTED)}, SAME, {0}, "adopted"},
	{"but not by a mirror", {LOADED(ADOPTED)}, SAME, {.mirror = true}, "queued"},
	{"it follows the table if it was known to match", {LOADED(ADOPTED)}, UPDATED, {.old = true}, "queued"},
	{"if not, it is kept when old", {UNPROVEN(ADOPTED)}, GREW, {.old = true}, "kept gained"},
	{"or when the table has fewer rows", {UNPROVEN(ADOPTED)}, LOST_MIDDLE, {0}, "kept thinned"},
	{"and loaded otherwise", {UNPROVEN(ADOPTED)}, GREW, {0}, "queued"},

	{"a compacted bucket is never loaded alone", {LOADED(VERIFIED)}, GREW, {.compacted = true, .mirror = true}, "kept gained"},
	{"its count in Druid shows no gap", {UNPROVEN(ADOPTED)}, GREW, {.compacted = true}, "kept"},
	{"a stream's doubles are repaired", {.state = PGD_BUCKET_STREAMED, .druid_rows = 12, .source_rows = 10}, SAME, {.old = true, .may_duplicate = true}, "queued"},
	{"unless the table has lost rows too", {.state = PGD_BUCKET_STREAMED, .druid_rows = 12, .source_rows = 10}, LOST_MIDDLE, {.old = true, .may_duplicate = true}, "kept thinned"},
	/* clang-format on */
};

static PgdFingerprint *
fingerprint_of(Source source)
{
	static PgdField time = {.name = PGD_TIME_FIELD};
	static PgdField column = {.name = "a"};
	PgdFingerprint *fingerprint = pgd_fingerprint_new(
		0, source.dropped ? list_make1(&time) : list_make2(&time, &column),
		NULL);

	fingerprint->rows = source.rows;
	fingerprint->first = source.first;
	fingerprint->last = source.last;
	fingerprint->hash = source.hash + 100 * source.dropped;
	foreach_ptr(PgdTotal, total, fingerprint->totals)
		total->hash = source.hash;
	return fingerprint;
}

static const char *
entry_text(const PgdLedgerEntry *entry)
{
	return entry->gap ? psprintf("%s %s", pgd_bucket_states[entry->state],
								 pgd_bucket_gaps[entry->gap])
					  : pgd_bucket_states[entry->state];
}

static const char *
verdict(PgdLedgerEntry entry, const PgdFingerprint *source,
		PgdRetention retention)
{
	if (pgd_bucket_needs_load(&entry, source, retention) !=
		(entry.state == PGD_BUCKET_QUEUED))
		return "a result that contradicts the state";
	return entry.source_rows == source->rows ? entry_text(&entry)
											 : "a stale count";
}

static void
test_comparisons(void)
{
	List *unasked = NIL;

	for (EACH_ROW(row, comparisons))
	{
		PgdLedgerEntry entry = row->entry;
		PgdFingerprint *source = fingerprint_of(row->source);
		PgdRetention flipped = row->retention;

		if (entry.druid_rows)
			entry.fingerprint =
				fingerprint_of((Source){10, 100, row->one_time ? 100 : 200, 1});
		expect(row->name, verdict(entry, source, row->retention), row->verdict);

		flipped.edge = !flipped.edge;
		if (strcmp(verdict(entry, source, flipped), row->verdict) != 0 &&
			!pgd_bucket_depends_on_edge(&entry, source, flipped.old))
			unasked = lappend(unasked, (char *) row->name);
	}
	expect("the edge is asked for wherever it matters",
		   pgd_text_join(unasked, "; "), "");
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

/* A reindex leaves the dropped column out. */
static const struct
{
	const char *name;
	PgdLedgerEntry entry;
	const char *after;
} reindexes[] = {
	/* clang-format off */
	{"a bucket kept for a column is verified by a reindex", {KEPT(10, NONE)}, "verified"},
	{"or can be loaded again, if its rows changed", {KEPT(10, CHANGED)}, "provisional"},
	{"one kept for its rows stays kept", {KEPT(9, THINNED)}, "kept thinned"},
	{"also if new rows make up its count", {KEPT(10, GAINED)}, "kept gained"},
	/* clang-format on */
};

UNIT_TESTS(bucket)
{
	PgdSettings daily = {.bucket = pgd_calendar_granularity("day"),
						 .lookback_ms = PGD_MILLIS_PER_DAY};

	test_comparisons();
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
	for (EACH_ROW(row, reindexes))
	{
		PgdLedgerEntry entry = row->entry;

		entry.fingerprint = fingerprint_of((Source) SAME);
		pgd_bucket_reindexed(&entry,
							 fingerprint_of((Source){10, 100, 200, 1, true}));
		expect(row->name,
			   pgd_fingerprint_total(entry.fingerprint, "a")
				   ? "still has the column"
				   : entry_text(&entry),
			   row->after);
	}
	expect_int("lookback reaches the start of a bucket",
			   pgd_bucket_horizon(&daily, instant("2026-07-02 15:00")),
			   instant("2026-07-01"));
	daily.lookback_ms = PG_INT64_MAX / 2;
	expect_int("and no further than the earliest time",
			   pgd_bucket_horizon(&daily, 0), PGD_TIME_MIN);
}
