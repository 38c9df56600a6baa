/*
 * load.c
 *		Groups buckets into tasks, and a task's rows into queries.
 *
 * Druid holds a query's whole result in its heap, so queries are cut by bytes.
 * A task costs seconds however small it is, so tasks are made large, but
 * not so large that a load leaves unused the places that it may have in Druid.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/load.h"

/* Limits on buckets times fields, which is what plans and answers grow with. */
#define CELLS_IN_WINDOW 30000
#define CELLS_IN_TASK 5000

/* Fewer rows than this do not pay for a task of their own. */
#define LEAST_SHARE 250000

static const char *const origins[] = {"table", "nowhere", "druid", "files",
									  NULL};

static const PgdMember piece_members[] = {
	PGD_MEMBER("start", PgdPiece, start, INT64, NULL),
	PGD_MEMBER("least", PgdPiece, least, INT64, NULL),
	PGD_MEMBER("hash", PgdPiece, hash, INT64, NULL),
	PGD_MEMBER("recent", PgdPiece, recent, BOOL, NULL),
	PGD_MEMBER("first", PgdPiece, first, INT64, NULL),
};
static const PgdRecord piece_record = PGD_INNER_RECORD(PgdPiece, piece_members);

static const PgdMember part_members[] = {
	PGD_MEMBER("since", PgdPart, since, INT64, NULL),
	PGD_MEMBER("until", PgdPart, until, INT64, NULL),
	PGD_MEMBER("low", PgdPart, low, INT64, NULL),
	PGD_MEMBER("high", PgdPart, high, INT64, NULL),
	PGD_MEMBER("skip", PgdPart, skip, INT64, NULL),
	PGD_MEMBER("take", PgdPart, take, INT64, NULL),
	PGD_MEMBER("pieces", PgdPart, pieces, RECORDS, &piece_record),
};
static const PgdRecord part_record = PGD_INNER_RECORD(PgdPart, part_members);

static const PgdMember load_members[] = {
	PGD_MEMBER("origin", PgdLoad, origin, ENUM, origins),
	PGD_MEMBER("from_revision", PgdLoad, from_revision, INT, NULL),
	PGD_MEMBER("tallies", PgdLoad, tallies, RECORDS, &pgd_tally_record),
	PGD_MEMBER("unpartitioned", PgdLoad, unpartitioned, BOOL, NULL),
	PGD_MEMBER("unconverted", PgdLoad, unconverted, TEXTS, NULL),
	PGD_MEMBER("parts", PgdLoad, parts, RECORDS, &part_record),
	PGD_MEMBER("cut", PgdLoad, cut, RECORD, &pgd_cut_record),
};
const PgdRecord pgd_load_record = PGD_RECORD(PgdLoad, load_members, 1);

int64
pgd_load_key(uint64 row_hash)
{
	return (int64) (row_hash % PGD_KEYS);
}

/* Is a row in the part's range of time one of its own?  *seen starts at 0. */
bool
pgd_load_takes(const PgdPart *part, uint64 row_hash, int64 *seen)
{
	int64 key = pgd_load_key(row_hash);

	if (part->high && (key < part->low || key >= part->high))
		return false;
	++*seen;
	return !part->take ||
		   (*seen > part->skip && *seen <= part->skip + part->take);
}

/*
 * Would it erase history to load a piece that has turned out to hold so many
 * rows, from this time on?  A bucket under steady updates and deletes is never
 * as it was planned, so a recent one is refused only if it looks like the work
 * of retention, which takes the earliest rows.
 */
bool
pgd_load_shrank(const PgdPiece *piece, int64 rows, int64 first)
{
	return rows < piece->least &&
		   (!piece->recent || rows == 0 || first > piece->first);
}

static int
buckets_in(int cells, const PgdDefinition *definition)
{
	return cells / Max(1, list_length(definition->fields));
}

/* How many buckets are compared at a time. */
int
pgd_load_window(const PgdDefinition *definition)
{
	return buckets_in(CELLS_IN_WINDOW, definition);
}

/* Files whose times nobody has stated count as one bucket. */
int
pgd_load_buckets(const PgdLoad *load)
{
	return Max(1, list_length(load->tallies));
}

int64
pgd_load_rows(const PgdLoad *load)
{
	int64 rows = 0;

	each (PgdTally, tally, load->tallies)
		rows += tally->rows;
	return rows;
}

/*
 * A task can tell only how many of its pieces moved, not which.  So buckets
 * that are likely to move go apart from the rest, as does one of many pieces.
 */
static bool
can_share_task(const PgdWork *a, const PgdWork *b)
{
	/* A copy reads one unbroken interval. */
	if (b->origin == PGD_FROM_DRUID && b->apart)
		return false;
	return a->origin == b->origin && a->from_revision == b->from_revision &&
		   a->moving == b->moving && !a->parts && !b->parts;
}

static void
add_piece(PgdLoad *load, const PgdWork *work, int64 until, bool new_part)
{
	PgdPiece *piece = palloc(sizeof(PgdPiece));
	PgdPart *part;

	if (new_part)
	{
		part = palloc0(sizeof(PgdPart));
		part->since = work->tally->start;
		load->parts = lappend(load->parts, part);
	}
	part = llast(load->parts);
	*piece = (PgdPiece){work->tally->start, work->least, work->tally->hash,
						work->recent, work->tally->first};
	part->until = until;
	part->pieces = lappend(part->pieces, piece);
}

/* The rows that fill a task, if all the tasks that may run at once are used. */
static int64
fair_share(const List *work, int max_tasks)
{
	int64 rows = 0;

	each (PgdWork, item, work)
		rows += item->tally->rows;
	return Max(LEAST_SHARE, (rows + max_tasks - 1) / max_tasks);
}

/* Makes a List of PgdLoad from a List of PgdWork that is in order of time. */
List *
pgd_load_cut(const PgdDefinition *definition, const List *work,
			 int64 query_bytes, int64 task_rows, int max_tasks)
{
	const PgdGranularity *unit = pgd_settings_bucket(definition->settings);
	int most = buckets_in(CELLS_IN_TASK, definition);
	int64 share = fair_share(work, max_tasks);
	const PgdWork *previous = NULL;
	PgdLoad *load = NULL;
	List *loads = NIL;
	int64 rows = 0;
	int64 bytes = 0;

	each (PgdWork, item, work)
	{
		PgdTally *tally = item->tally;
		bool new_part = true;

		if (previous && can_share_task(previous, item) && rows < share &&
			rows + tally->rows <= task_rows &&
			list_length(load->tallies) < most)
			new_part = item->apart || bytes + tally->bytes > query_bytes;
		else
		{
			load = palloc0(sizeof(PgdLoad));
			load->origin = item->origin;
			load->from_revision = item->from_revision;
			loads = lappend(loads, load);
			rows = 0;
		}
		load->tallies = lappend(load->tallies, tally);
		rows += tally->rows;
		bytes = (new_part ? 0 : bytes) + tally->bytes;
		previous = item;

		if (item->parts)
			load->parts = item->parts;
		else if (item->origin == PGD_FROM_TABLE)
			add_piece(load, item, pgd_calendar_next(unit, tally->start),
					  new_part);
	}
	return loads;
}

/* From its first bucket to the end of its last. */
PgdRange
pgd_load_range(const PgdDefinition *definition, const PgdLoad *load)
{
	if (load->tallies == NIL)
		return (PgdRange){PGD_TIME_NOWHERE, PGD_TIME_NOWHERE + 1};
	return (PgdRange){
		((PgdTally *) linitial(load->tallies))->start,
		pgd_calendar_next(pgd_settings_bucket(definition->settings),
						  ((PgdTally *) llast(load->tallies))->start)};
}

/* Exactly the time that some buckets cover, as Druid writes intervals. */
List *
pgd_load_intervals(const PgdDefinition *definition, const List *tallies)
{
	const PgdGranularity *unit = pgd_settings_bucket(definition->settings);
	List *intervals = NIL;
	PgdRange run = {0};

	each (PgdTally, tally, tallies)
	{
		if (intervals && tally->start == run.until)
			intervals = list_delete_last(intervals);
		else
			run.since = tally->start;
		run.until = pgd_calendar_next(unit, tally->start);
		intervals = lappend(intervals, pgd_calendar_interval(run));
	}
	return intervals;
}
