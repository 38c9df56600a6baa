/*
 * task_plan.c
 *		Groups buckets into tasks, and a task's rows into queries (its parts).
 *
 * Druid holds all of a query's result in its heap, so queries are limited in
 * bytes. A task costs seconds however small it is, so tasks are made large, but
 * not so large that a load uses fewer of them than it may run at once.
 */
#include "postgres.h"

#include "model/task_plan.h"
#include "util/compat.h"

/* Limits on buckets times fields, which is what plans and answers grow with. */
#define CELLS_IN_WINDOW 30000
#define CELLS_IN_TASK 5000

/* Fewer rows than this do not pay for a task of their own. */
#define LEAST_SHARE 250000

static const char *const kinds[] = {"table", "nowhere", "druid", "files", NULL};

static const PgdMember bucket_members[] = {
	PGD_MEMBER("start", PgdPartBucket, start, INT64, NULL),
	PGD_MEMBER("least", PgdPartBucket, least, INT64, NULL),
	PGD_MEMBER("hash", PgdPartBucket, hash, INT64, NULL),
	PGD_MEMBER("recent", PgdPartBucket, recent, BOOL, NULL),
	PGD_MEMBER("first", PgdPartBucket, first, INT64, NULL),
};
static const PgdRecord bucket_record =
	PGD_INNER_RECORD(PgdPartBucket, bucket_members);

static const PgdMember part_members[] = {
	PGD_MEMBER("since", PgdTaskPart, since, INT64, NULL),
	PGD_MEMBER("until", PgdTaskPart, until, INT64, NULL),
	PGD_MEMBER("low", PgdTaskPart, low, INT64, NULL),
	PGD_MEMBER("high", PgdTaskPart, high, INT64, NULL),
	PGD_MEMBER("skip", PgdTaskPart, skip, INT64, NULL),
	PGD_MEMBER("take", PgdTaskPart, take, INT64, NULL),
	PGD_MEMBER("pieces", PgdTaskPart, buckets, RECORDS, &bucket_record),
};
static const PgdRecord part_record =
	PGD_INNER_RECORD(PgdTaskPart, part_members);

static const PgdMember plan_members[] = {
	PGD_MEMBER("origin", PgdTaskPlan, kind, ENUM, kinds),
	PGD_MEMBER("from_revision", PgdTaskPlan, from_revision, INT, NULL),
	PGD_MEMBER("tallies", PgdTaskPlan, fingerprints, RECORDS,
			   &pgd_fingerprint_record),
	PGD_MEMBER("unpartitioned", PgdTaskPlan, unpartitioned, BOOL, NULL),
	PGD_MEMBER("unconverted", PgdTaskPlan, unconverted, TEXTS, NULL),
	PGD_MEMBER("parts", PgdTaskPlan, parts, RECORDS, &part_record),
	PGD_MEMBER("cut", PgdTaskPlan, boundary, RECORD, &pgd_boundary_record),
};
const PgdRecord pgd_task_plan_record = PGD_RECORD(PgdTaskPlan, plan_members, 1);

/* Returns the key by which rows of one instant are divided among parts. */
int64
pgd_task_plan_key(uint64 row_hash)
{
	return (int64) (row_hash % PGD_KEYS);
}

/* Does a row in the part's time range belong to it?  *seen starts at 0. */
bool
pgd_task_plan_takes(const PgdTaskPart *part, uint64 row_hash, int64 *seen)
{
	int64 key = pgd_task_plan_key(row_hash);

	if (part->high && (key < part->low || key >= part->high))
		return false;
	++*seen;
	return !part->take ||
		   (*seen > part->skip && *seen <= part->skip + part->take);
}

/*
 * Would it erase history to load a bucket that now has these rows, the earliest
 * at first?  A bucket under steady updates and deletes never matches its plan,
 * so a recent one is refused only if it has lost its earliest rows, as it would
 * to retention.
 */
bool
pgd_task_plan_shrank(const PgdPartBucket *part_bucket, int64 rows, int64 first)
{
	return rows < part_bucket->least &&
		   (!part_bucket->recent || rows == 0 || first > part_bucket->first);
}

static int
buckets_in(int cells, const PgdDefinition *definition)
{
	return cells / Max(1, list_length(definition->fields));
}

/* How many buckets are compared at a time. */
int
pgd_task_plan_window(const PgdDefinition *definition)
{
	return buckets_in(CELLS_IN_WINDOW, definition);
}

/* Returns the number of buckets.  Files with no stated times count as one. */
int
pgd_task_plan_buckets(const PgdTaskPlan *task_plan)
{
	return Max(1, list_length(task_plan->fingerprints));
}

int64
pgd_task_plan_rows(const PgdTaskPlan *task_plan)
{
	int64 rows = 0;

	foreach_ptr(PgdFingerprint, fingerprint, task_plan->fingerprints)
		rows += fingerprint->rows;
	return rows;
}

/*
 * A task reports only how many of its buckets changed, not which. So those that
 * are likely to change are kept apart from the rest, and so is a split one.
 */
static bool
can_share_task(const PgdBucketPlan *a, const PgdBucketPlan *b)
{
	/* A copy reads one unbroken interval. */
	if (b->kind == PGD_TASK_FROM_DRUID && b->after_gap)
		return false;
	return a->kind == b->kind && a->from_revision == b->from_revision &&
		   a->changing == b->changing && !a->parts && !b->parts;
}

static void
add_to_part(PgdTaskPlan *task_plan, const PgdBucketPlan *work, int64 until,
			bool new_part)
{
	PgdPartBucket *part_bucket = palloc(sizeof(PgdPartBucket));
	PgdTaskPart *part;

	if (new_part)
	{
		part = palloc0(sizeof(PgdTaskPart));
		part->since = work->fingerprint->start;
		task_plan->parts = lappend(task_plan->parts, part);
	}
	part = llast(task_plan->parts);
	*part_bucket = (PgdPartBucket){work->fingerprint->start, work->least,
								   work->fingerprint->hash, work->recent,
								   work->fingerprint->first};
	part->until = until;
	part->buckets = lappend(part->buckets, part_bucket);
}

/* The rows that fill a task, if all the tasks that may run at once are used. */
static int64
fair_share(const List *work, int max_tasks)
{
	int64 rows = 0;

	foreach_ptr(PgdBucketPlan, item, work)
		rows += item->fingerprint->rows;
	return Max(LEAST_SHARE, (rows + max_tasks - 1) / max_tasks);
}

/* Groups a List of PgdBucketPlan, in order of time, into PgdTaskPlans. */
List *
pgd_task_plan_group(const PgdDefinition *definition, const List *work,
					int64 query_bytes, int64 task_rows, int max_tasks)
{
	const PgdGranularity *unit = definition->settings->bucket;
	int most = buckets_in(CELLS_IN_TASK, definition);
	int64 share = fair_share(work, max_tasks);
	const PgdBucketPlan *previous = NULL;
	PgdTaskPlan *task_plan = NULL;
	List *task_plans = NIL;
	int64 rows = 0;
	int64 bytes = 0;

	foreach_ptr(PgdBucketPlan, item, work)
	{
		PgdFingerprint *fingerprint = item->fingerprint;
		bool new_part = true;

		if (previous && can_share_task(previous, item) && rows < share &&
			rows + fingerprint->rows <= task_rows &&
			list_length(task_plan->fingerprints) < most)
			new_part =
				item->after_gap || bytes + fingerprint->bytes > query_bytes;
		else
		{
			task_plan = palloc0(sizeof(PgdTaskPlan));
			task_plan->kind = item->kind;
			task_plan->from_revision = item->from_revision;
			task_plans = lappend(task_plans, task_plan);
			rows = 0;
		}
		task_plan->fingerprints = lappend(task_plan->fingerprints, fingerprint);
		rows += fingerprint->rows;
		bytes = (new_part ? 0 : bytes) + fingerprint->bytes;
		previous = item;

		if (item->parts)
			task_plan->parts = item->parts;
		else if (item->kind == PGD_TASK_FROM_TABLE)
			add_to_part(task_plan, item,
						pgd_calendar_next(unit, fingerprint->start), new_part);
	}
	return task_plans;
}

/* Returns the time from its first bucket to the end of its last. */
PgdRange
pgd_task_plan_range(const PgdDefinition *definition,
					const PgdTaskPlan *task_plan)
{
	if (task_plan->fingerprints == NIL)
		return (PgdRange){PGD_TIME_OUTSIDE, PGD_TIME_OUTSIDE + 1};
	return (PgdRange){
		((PgdFingerprint *) linitial(task_plan->fingerprints))->start,
		pgd_calendar_next(
			definition->settings->bucket,
			((PgdFingerprint *) llast(task_plan->fingerprints))->start)};
}

/* Returns Druid intervals that cover exactly these buckets. */
List *
pgd_task_plan_intervals(const PgdDefinition *definition,
						const List *fingerprints)
{
	const PgdGranularity *unit = definition->settings->bucket;
	List *intervals = NIL;
	PgdRange run = {0};

	foreach_ptr(PgdFingerprint, fingerprint, fingerprints)
	{
		if (intervals && fingerprint->start == run.until)
			intervals = list_delete_last(intervals);
		else
			run.since = fingerprint->start;
		run.until = pgd_calendar_next(unit, fingerprint->start);
		intervals = lappend(intervals, pgd_calendar_interval(run));
	}
	return intervals;
}
