/*
 * survey.c
 *		Fingerprints a range of the source, bucket by bucket, in one scan.
 *
 * Memory is bounded by the number of buckets in a window, whatever the number
 * of rows.  Only a bucket that overflows a sum, or is too large for one of
 * Druid's queries, is read again.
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

typedef struct Slot
{
	int64 rows;
	int64 bytes;
	uint64 hash;
} Slot;

typedef struct Histogram
{
	PgdTally *scratch;
	int64 width; /* of a slot in time; 0 to cut by the rows' hashes */
	Slot slots[PGD_SLOTS];
} Histogram;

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

int
pgd_survey_slot(uint64 row_hash)
{
	return (int) (row_hash % PGD_SLOTS);
}

static bool
slot_row(PgdScan *scan, PgdValue *values)
{
	Histogram *histogram = scan->arg;
	int64 bytes = histogram->scratch->bytes;
	uint64 hash = pgd_tally_add(histogram->scratch, scan->fields, values);
	Slot *slot =
		&histogram
			 ->slots[histogram->width ? (values[0].whole - scan->range.since) /
											histogram->width
									  : pgd_survey_slot(hash)];

	slot->rows++;
	slot->bytes += histogram->scratch->bytes - bytes;
	slot->hash += hash;
	return true;
}

static PgdPart *
make_part(const PgdWork *work, PgdRange range, const Slot *sum)
{
	PgdPart *part = palloc0(sizeof(PgdPart));
	PgdPiece *piece = palloc(sizeof(PgdPiece));

	*piece = (PgdPiece){work->tally->start, work->least ? sum->rows : 0,
						(int64) sum->hash};
	part->since = range.since;
	part->until = range.until;
	part->pieces = list_make1(piece);
	return part;
}

/* Cuts by time, which an index serves; rows of one instant are cut by hash. */
static List *
split_range(const PgdRows *rows, const PgdWork *work, PgdRange range,
			int64 query_bytes)
{
	Histogram *histogram = palloc0(sizeof(Histogram));
	int64 span = range.until - range.since;
	int64 width = span > 1 ? (span + PGD_SLOTS - 1) / PGD_SLOTS : 0;
	int count = width ? (int) ((span + width - 1) / width) : PGD_SLOTS;
	List *parts = NIL;

	histogram->scratch = pgd_tally_new(0, rows->fields, work->tally);
	histogram->width = width;
	pgd_survey_visit(rows, range, slot_row, histogram);

	for (int low = 0, high; low < count; low = high)
	{
		Slot sum = histogram->slots[low];
		PgdRange span_of_run = range;

		for (high = low + 1;
			 high < count &&
			 sum.bytes + histogram->slots[high].bytes <= query_bytes;
			 high++)
		{
			sum.rows += histogram->slots[high].rows;
			sum.bytes += histogram->slots[high].bytes;
			sum.hash += histogram->slots[high].hash;
		}
		if (width)
			span_of_run =
				(PgdRange){range.since + low * width,
						   Min(range.until, range.since + high * width)};
		if (sum.rows == 0)
			continue;
		if (width && sum.bytes > query_bytes && sum.rows > 1)
		{
			parts = list_concat(
				parts, split_range(rows, work, span_of_run, query_bytes));
			continue;
		}
		parts = lappend(parts, make_part(work, span_of_run, &sum));
		if (!width)
		{
			((PgdPart *) llast(parts))->low = low;
			((PgdPart *) llast(parts))->high = high;
		}
	}
	return parts;
}

/*
 * The parts of a bucket that is too large for one query.  They cover the rows
 * that it has now; one that arrives between them waits for the next comparison.
 */
List *
pgd_survey_split(const PgdRows *rows, const PgdWork *work, int64 query_bytes)
{
	return split_range(rows, work,
					   (PgdRange){work->tally->first, work->tally->last + 1},
					   query_bytes);
}
