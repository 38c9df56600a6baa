/*
 * fingerprint_scan.c
 *		Fingerprints a range of the source, bucket by bucket, in one scan.
 *
 * Memory is bounded by the number of buckets in a window, whatever the number
 * of rows.  Only a bucket that overflows a sum is read again.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "model/task_plan.h"
#include "source/fingerprint_scan.h"
#include "util/compat.h"

typedef struct Counted
{
	int64 start; /* the hash key */
	PgdFingerprint *fingerprint;
} Counted;

typedef struct Counting
{
	const PgdGranularity *unit;
	int window;
	HTAB *buckets;
	List *fingerprints;
	PgdFingerprint *current; /* rows mostly come in order of time */
	int64 current_until;
} Counting;

/* Calls visit for each row in a range, and returns the finished scan. */
PgdScan *
pgd_scan_rows(const PgdRowSource *rows, PgdRange range, PgdRowVisitor visit,
			  void *arg)
{
	PgdScan *scan = palloc(sizeof(PgdScan));

	*scan = (PgdScan){rows->definition,		 rows->fields, range, visit, arg,
					  .within = rows->within};
	if (rows->reader)
		rows->reader(scan, rows->contract);
	else
		pgd_scan_source(scan);
	return scan;
}

/* Drops the latest buckets; the next window will count them. */
static void
shrink_window(PgdScan *scan, Counting *counting)
{
	pgd_fingerprint_sort(counting->fingerprints);
	while (list_length(counting->fingerprints) > counting->window * 3 / 4)
	{
		PgdFingerprint *fingerprint = llast(counting->fingerprints);

		scan->range.until = fingerprint->start;
		hash_search(counting->buckets, &fingerprint->start, HASH_REMOVE, NULL);
		counting->fingerprints = list_delete_last(counting->fingerprints);
		list_free_deep(fingerprint->totals);
		pfree(fingerprint);
	}
	counting->current = NULL;
}

static bool
count_row(PgdScan *scan, PgdValue *values)
{
	Counting *counting = scan->arg;
	int64 instant = values[0].integer;

	if (counting->current == NULL || instant < counting->current->start ||
		instant >= counting->current_until)
	{
		MemoryContext row_context = MemoryContextSwitchTo(scan->context);
		int64 start = pgd_calendar_floor(counting->unit, instant);
		bool found;
		Counted *bucket =
			hash_search(counting->buckets, &start, HASH_ENTER, &found);

		if (!found)
		{
			bucket->fingerprint =
				pgd_fingerprint_new(start, scan->fields, NULL);
			counting->fingerprints =
				lappend(counting->fingerprints, bucket->fingerprint);
		}
		counting->current = bucket->fingerprint;
		counting->current_until = pgd_calendar_next(counting->unit, start);
		MemoryContextSwitchTo(row_context);
	}
	pgd_fingerprint_add(counting->current, scan->fields, values);
	if (list_length(counting->fingerprints) > counting->window)
		shrink_window(scan, counting);
	return true;
}

static bool
recount_row(PgdScan *scan, PgdValue *values)
{
	pgd_fingerprint_add(scan->arg, scan->fields, values);
	return true;
}

/* Counts a range again, for as long as a sum overflows. */
static void
cap_sums(const PgdRowSource *rows, PgdRange range, PgdFingerprint *fingerprint)
{
	while (pgd_fingerprint_cap(fingerprint))
	{
		*fingerprint =
			*pgd_fingerprint_new(fingerprint->start, rows->fields, fingerprint);
		pgd_scan_rows(rows, range, recount_row, fingerprint);
	}
}

/* Fingerprints a part of one bucket. */
PgdFingerprint *
pgd_fingerprint_part(const PgdRowSource *rows, PgdRange range)
{
	PgdFingerprint *fingerprint = pgd_fingerprint_new(
		pgd_calendar_floor(rows->definition->settings->bucket, range.since),
		rows->fields, NULL);

	pgd_scan_rows(rows, range, recount_row, fingerprint);
	cap_sums(rows, range, fingerprint);
	return fingerprint;
}

/*
 * Fingerprints the buckets in a range that is aligned to buckets, up to one
 * window of them.  The caller has locked the source.
 */
PgdScanResult *
pgd_fingerprint_scan(const PgdRowSource *rows, PgdRange range)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(Counted),
					   .hcxt = CurrentMemoryContext};
	Counting counting = {rows->definition->settings->bucket,
						 pgd_task_plan_window(rows->definition),
						 hash_create("pg_druid buckets", 64, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	PgdScan *scan = pgd_scan_rows(rows, range, count_row, &counting);
	PgdScanResult *counted = palloc(sizeof(PgdScanResult));

	hash_destroy(counting.buckets);
	pgd_fingerprint_sort(counting.fingerprints);
	foreach_ptr(PgdFingerprint, fingerprint, counting.fingerprints)
		cap_sums(rows, pgd_calendar_bucket(counting.unit, fingerprint->start),
				 fingerprint);
	*counted =
		(PgdScanResult){counting.fingerprints, scan->range.until,
						range.until >= PGD_TIME_MAX ? scan->timeless : -1};
	return counted;
}
