/*
 * split.c
 *		Cuts a bucket that is too large for one of Druid's queries into parts.
 *
 * It is cut along three axes in turn: by time, which an index serves; within
 * one instant, by the rows' keys; and among identical rows, by counting them.
 * Each scan sorts the rows into slots along an axis, and a slot that is still
 * too large is scanned again, so memory does not grow with the rows.
 */
#include "postgres.h"

#include "pg/survey.h"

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
	const PgdRows *rows;
	const PgdWork *work;
	int64 query_bytes;
	List *parts;
	uint64 hash; /* of all parts */
} Splitting;

typedef struct Histogram
{
	PgdPart whole;
	bool by_time;
	int64 origin;
	int64 width;
	PgdTally *scratch;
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
	uint64 hash = pgd_tally_add(histogram->scratch, scan->fields, values);
	int64 place = histogram->by_time ? values[0].whole : pgd_load_key(hash);

	if (pgd_load_takes(&histogram->whole, hash, &(int64){0}))
	{
		add_to_slot(
			&histogram->slots[(place - histogram->origin) / histogram->width],
			&(Slot){1, histogram->scratch->bytes - bytes, hash, place, place});
		histogram->last_hash = hash;
	}
	return true;
}

static void
add_part(Splitting *splitting, PgdPart bounds, int64 rows, uint64 hash)
{
	const PgdWork *work = splitting->work;
	PgdPart *part = palloc(sizeof(PgdPart));
	PgdPiece *piece = palloc(sizeof(PgdPiece));

	*piece = (PgdPiece){work->tally->start, work->least ? rows : 0,
						(int64) hash, work->recent, bounds.since};
	*part = bounds;
	part->pieces = list_make1(piece);
	splitting->parts = lappend(splitting->parts, part);
	splitting->hash += hash;
}

static void
split_identical(Splitting *splitting, PgdPart part, const Slot *all,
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
split(Splitting *splitting, PgdPart whole)
{
	Histogram *histogram = palloc0(sizeof(Histogram));
	const PgdRows *rows = splitting->rows;
	bool by_time = whole.until - whole.since > 1;
	int64 span = by_time	  ? whole.until - whole.since
				 : whole.high ? whole.high - whole.low
							  : PGD_KEYS;

	histogram->whole = whole;
	histogram->by_time = by_time;
	histogram->origin = by_time ? whole.since : whole.low;
	histogram->width = (span + SLOTS - 1) / SLOTS;
	histogram->scratch = pgd_tally_new(0, rows->fields, splitting->work->tally);
	pgd_survey_visit(rows, (PgdRange){whole.since, whole.until}, slot_row,
					 histogram);

	for (int next = 0; next < SLOTS;)
	{
		Slot run = {0};
		PgdPart part = whole;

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
 * The parts of a bucket that is too large for one query.  They cover the rows
 * that it has now; one that arrives between them waits for the next comparison.
 */
List *
pgd_survey_split(const PgdRows *rows, const PgdWork *work, int64 query_bytes)
{
	Splitting splitting = {rows, work, query_bytes};

	split(&splitting, (PgdPart){work->tally->first, work->tally->last + 1});

	/*
	 * These scans came after the bucket's own.  If it has moved since, a piece
	 * must say so, or Druid's rows would be taken for those of the tally.
	 */
	if (splitting.parts)
	{
		PgdPiece *piece =
			linitial(((PgdPart *) linitial(splitting.parts))->pieces);

		piece->hash = (int64) ((uint64) piece->hash +
							   (uint64) work->tally->hash - splitting.hash);
	}
	return splitting.parts;
}
