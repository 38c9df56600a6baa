/*
 * split.c
 *		Splits a bucket that is too large for one of Druid's queries into parts.
 *
 * It is split along three axes in turn: by time, which an index serves; within
 * one instant, by the rows' keys; and among identical rows, by counting them.
 * Each scan sorts the rows into slots along an axis, and a slot that is still
 * too large is scanned again, so memory does not grow with the rows.
 */
#include "postgres.h"

#include "source/split.h"

#define SLOTS 1024

typedef struct Slot
{
	int64 rows;
	int64 bytes;
	uint64 hash;
	int64 least; /* place on the axis */
	int64 greatest;
} Slot;

typedef struct Splitting
{
	const PgdRowSource *rows;
	const PgdBucketPlan *work;
	int64 query_bytes;
	List *parts;
	uint64 hash; /* of all parts */
} Splitting;

typedef struct Histogram
{
	PgdTaskPart outer;
	bool by_time;
	int64 origin;
	int64 width;
	PgdFingerprint *scratch;
	uint64 last_hash;
	Slot slots[SLOTS];
} Histogram;

static void
add_to_slot(Slot *slot, const Slot *more)
{
	if (more->rows == 0)
		return;
	slot->least = slot->rows ? Min(slot->least, more->least) : more->least;
	slot->greatest =
		slot->rows ? Max(slot->greatest, more->greatest) : more->greatest;
	slot->rows += more->rows;
	slot->bytes += more->bytes;
	slot->hash += more->hash;
}

static bool
slot_row(PgdScan *scan, PgdValue *values)
{
	Histogram *histogram = scan->arg;
	int64 bytes = histogram->scratch->bytes;
	uint64 hash = pgd_fingerprint_add(histogram->scratch, scan->fields, values);
	int64 place =
		histogram->by_time ? values[0].integer : pgd_task_plan_key(hash);

	if (pgd_task_plan_takes(&histogram->outer, hash, &(int64){0}))
	{
		add_to_slot(
			&histogram->slots[(place - histogram->origin) / histogram->width],
			&(Slot){1, histogram->scratch->bytes - bytes, hash, place, place});
		histogram->last_hash = hash;
	}
	return true;
}

static void
add_part(Splitting *splitting, PgdTaskPart bounds, int64 rows, uint64 hash)
{
	const PgdBucketPlan *work = splitting->work;
	PgdTaskPart *part = palloc(sizeof(PgdTaskPart));
	PgdPartBucket *part_bucket = palloc(sizeof(PgdPartBucket));

	*part_bucket =
		(PgdPartBucket){work->fingerprint->start, work->least ? rows : 0,
						(int64) hash, work->recent, bounds.since};
	*part = bounds;
	part->buckets = list_make1(part_bucket);
	splitting->parts = lappend(splitting->parts, part);
	splitting->hash += hash;
}

static void
split_identical(Splitting *splitting, PgdTaskPart part, const Slot *all,
				uint64 row_hash)
{
	int64 most = Max(1, splitting->query_bytes / (all->bytes / all->rows));

	for (part.skip = 0; part.skip < all->rows; part.skip += most)
	{
		part.take = Min(most, all->rows - part.skip);
		add_part(splitting, part, part.take, row_hash * (uint64) part.take);
	}
}

static void
split(Splitting *splitting, PgdTaskPart outer)
{
	Histogram *histogram = palloc0(sizeof(Histogram));
	const PgdRowSource *rows = splitting->rows;
	bool by_time = outer.until - outer.since > 1;
	int64 span = by_time	  ? outer.until - outer.since
				 : outer.high ? outer.high - outer.low
							  : PGD_KEYS;

	histogram->outer = outer;
	histogram->by_time = by_time;
	histogram->origin = by_time ? outer.since : outer.low;
	histogram->width = (span + SLOTS - 1) / SLOTS;
	histogram->scratch =
		pgd_fingerprint_new(0, rows->fields, splitting->work->fingerprint);
	pgd_scan_rows(rows, (PgdRange){outer.since, outer.until}, slot_row,
				  histogram);

	for (int next = 0; next < SLOTS;)
	{
		Slot run = {0};
		PgdTaskPart part = outer;

		while (next < SLOTS &&
			   (run.rows == 0 || run.bytes + histogram->slots[next].bytes <=
									 splitting->query_bytes))
			add_to_slot(&run, &histogram->slots[next++]);
		if (run.rows == 0)
			break;
		*(by_time ? &part.since : &part.low) = run.least;
		*(by_time ? &part.until : &part.high) = run.greatest + 1;

		if (run.bytes <= splitting->query_bytes || run.rows == 1)
			add_part(splitting, part, run.rows, run.hash);
		else if (span > 1)
			split(splitting, part);
		else
			split_identical(splitting, part, &run, histogram->last_hash);
	}
	pfree(histogram);
}

/*
 * Returns a List of PgdTaskPart that cover the bucket's current rows.  A row
 * that later arrives between two parts waits for the next comparison.
 */
List *
pgd_split_bucket(const PgdRowSource *rows, const PgdBucketPlan *work,
				 int64 query_bytes)
{
	Splitting splitting = {rows, work, query_bytes};

	split(&splitting,
		  (PgdTaskPart){work->fingerprint->first, work->fingerprint->last + 1});

	/*
	 * The bucket may have changed since its fingerprint was taken.  Add the
	 * difference to one part's hash, so that its read reports the change.
	 */
	if (splitting.parts)
	{
		PgdPartBucket *part_bucket =
			linitial(((PgdTaskPart *) linitial(splitting.parts))->buckets);

		part_bucket->hash =
			(int64) ((uint64) part_bucket->hash +
					 (uint64) work->fingerprint->hash - splitting.hash);
	}
	return splitting.parts;
}
