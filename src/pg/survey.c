/*
 * survey.c
 *		Fingerprints a range of the source, bucket by bucket, in one scan.
 *
 * Memory is bounded by the number of buckets in a window, whatever the number
 * of rows.  Only a bucket that overflows a sum is read again.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "base/text.h"
#include "pg/survey.h"

typedef struct Counted
{
	int64 start; /* the hash key */
	PgdTally *tally;
} Counted;

typedef struct Counting
{
	const PgdGranularity *unit;
	int window;
	HTAB *buckets;
	List *tallies;
	PgdTally *current; /* rows mostly come in order of time */
	int64 current_until;
} Counting;

PgdScan *
pgd_survey_visit(const PgdRows *rows, PgdRange range, PgdRowVisitor visit,
				 void *arg)
{
	PgdScan *scan = palloc(sizeof(PgdScan));

	*scan = (PgdScan){rows->definition, rows->fields, range, visit, arg};
	if (rows->reader)
		rows->reader(scan, rows->contract);
	else
		pgd_source_scan(scan);
	return scan;
}

/* Gives up the latest buckets; the next window will count them. */
static void
shrink_window(PgdScan *scan, Counting *counting)
{
	pgd_tally_sort(counting->tallies);
	while (list_length(counting->tallies) > counting->window * 3 / 4)
	{
		PgdTally *tally = llast(counting->tallies);

		scan->range.until = tally->start;
		hash_search(counting->buckets, &tally->start, HASH_REMOVE, NULL);
		counting->tallies = list_delete_last(counting->tallies);
		list_free_deep(tally->totals);
		pfree(tally);
	}
	counting->current = NULL;
}

static bool
count_row(PgdScan *scan, PgdValue *values)
{
	Counting *counting = scan->arg;
	int64 instant = values[0].whole;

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
			bucket->tally = pgd_tally_new(start, scan->fields, NULL);
			counting->tallies = lappend(counting->tallies, bucket->tally);
		}
		counting->current = bucket->tally;
		counting->current_until = pgd_calendar_next(counting->unit, start);
		MemoryContextSwitchTo(row_context);
	}
	pgd_tally_add(counting->current, scan->fields, values);
	if (list_length(counting->tallies) > counting->window)
		shrink_window(scan, counting);
	return true;
}

static bool
recount_row(PgdScan *scan, PgdValue *values)
{
	pgd_tally_add(scan->arg, scan->fields, values);
	return true;
}

/* The range is of whole buckets. */
PgdSurvey *
pgd_survey(const PgdRows *rows, PgdRange range)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(Counted),
					   .hcxt = CurrentMemoryContext};
	Counting counting = {pgd_settings_bucket(rows->definition->settings),
						 pgd_load_window(rows->definition),
						 hash_create("pg_druid buckets", 64, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	PgdScan *scan = pgd_survey_visit(rows, range, count_row, &counting);
	PgdSurvey *survey = palloc(sizeof(PgdSurvey));

	hash_destroy(counting.buckets);
	pgd_tally_sort(counting.tallies);
	each (PgdTally, tally, counting.tallies)
		while (pgd_tally_cap(tally))
		{
			*tally = *pgd_tally_new(tally->start, rows->fields, tally);
			pgd_survey_visit(
				rows,
				(PgdRange){tally->start,
						   pgd_calendar_next(counting.unit, tally->start)},
				recount_row, tally);
		}
	*survey = (PgdSurvey){counting.tallies, scan->range.until,
						  range.until >= PGD_TIME_MAX ? scan->timeless : -1};
	return survey;
}
