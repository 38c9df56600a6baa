/*
 * bucket.c
 *		Whether a bucket is to be loaded, left alone, or kept as history.
 *
 * PostgreSQL often keeps weeks where Druid keeps years, so rows that left the
 * table are taken for retention unless they look like a correction.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/bucket.h"

const char *const pgd_bucket_states[] = {
	"queued",  "loading", "verified", "provisional", "kept",
	"expired", "adopted", "empty",	  "streamed",	 NULL};
const char *const pgd_bucket_gaps[] = {"none",	  "gained",	 "thinned",
									   "emptied", "changed", NULL};

/* Retention takes a bucket's earliest rows. */
static bool
eroded(const PgdEntry *entry, const PgdTally *source)
{
	return entry->tally == NULL || source->first > entry->tally->first;
}

static bool
has_later_rows(const PgdEntry *entry, const PgdTally *source)
{
	return entry->tally && source->rows > 0 &&
		   source->last > entry->tally->last;
}

/*
 * At the table's oldest edge, new rows can hide a loss from the count.  If the
 * earliest row is gone, any further sign of retention is enough.
 */
static bool
lost_rows(const PgdEntry *entry, const PgdTally *source, PgdKeeping keeping)
{
	if (source->rows < entry->druid_rows)
		return true;
	return keeping.edge && entry->druid_rows > 0 && entry->tally &&
		   eroded(entry, source) &&
		   (keeping.old || source->rows < entry->source_rows ||
			has_later_rows(entry, source));
}

/* Can the verdict depend on PgdKeeping.edge, which may cost a query? */
bool
pgd_bucket_minds_edge(const PgdEntry *entry, const PgdTally *source, bool old)
{
	if (source->rows == 0 && old)
		return entry->gap == PGD_GAP_EMPTIED;
	return entry->state == PGD_BUCKET_ADOPTED ||
		   lost_rows(entry, source, (PgdKeeping){.old = old, .edge = true});
}

/* Is an adopted bucket known to hold the very rows that the table had? */
bool
pgd_bucket_is_whole(const PgdEntry *entry)
{
	return entry->exact && entry->tally->rows == entry->druid_rows;
}

static bool
would_erase_history(const PgdEntry *entry, const PgdTally *source,
					PgdKeeping keeping)
{
	/* A row with a mistyped year has been corrected. */
	if (keeping.future && !keeping.edge && entry->state != PGD_BUCKET_ADOPTED &&
		entry->state != PGD_BUCKET_KEPT)
		return false;
	if (entry->state == PGD_BUCKET_KEPT &&
		(entry->source_rows < entry->druid_rows || entry->gap != PGD_GAP_NONE))
		return true;
	if (entry->state == PGD_BUCKET_ADOPTED && !pgd_bucket_is_whole(entry))
		return keeping.old || keeping.edge || source->rows < entry->druid_rows;
	if (keeping.old &&
		(pgd_tally_has_more(entry->tally, source) || keeping.relics))
		return true;
	if (!lost_rows(entry, source, keeping))
		return false;

	/* It is Druid that has grown. */
	if (keeping.doubles && entry->state == PGD_BUCKET_STREAMED &&
		entry->source_rows > 0 && source->rows >= entry->source_rows &&
		!keeping.edge && !eroded(entry, source))
		return false;

	/*
	 * Among rows of one time, such as a date, nothing shows which were first.
	 */
	return source->rows == 0 || keeping.old ||
		   (keeping.edge && (eroded(entry, source) ||
							 entry->tally->first == entry->tally->last));
}

static PgdGap
find_gap(const PgdEntry *entry, const PgdTally *source, PgdKeeping keeping)
{
	int64 before = entry->state == PGD_BUCKET_KEPT ? entry->source_rows
												   : entry->druid_rows;

	/* A merged bucket's count is not its own, unless we loaded it and it still is. */
	if (keeping.merged && !entry->exact && entry->gap != PGD_GAP_GAINED)
		return (entry->state == PGD_BUCKET_KEPT ||
				entry->state == PGD_BUCKET_VERIFIED) &&
					   source->rows > entry->source_rows
				   ? PGD_GAP_GAINED
				   : PGD_GAP_NONE;
	if (entry->gap == PGD_GAP_GAINED || source->rows > before ||
		has_later_rows(entry, source))
		return PGD_GAP_GAINED;
	if (source->rows >= entry->druid_rows ||
		(source->rows > 0 && pgd_tally_same(entry->tally, source)))
		return PGD_GAP_CHANGED;

	/* Retention may pass over a stray old row, but it takes no recent bucket first. */
	if (source->rows == 0 && keeping.old && entry->gap != PGD_GAP_EMPTIED)
		return PGD_GAP_NONE;
	if (keeping.edge)
		return PGD_GAP_NONE;
	return source->rows > 0 ? PGD_GAP_THINNED : PGD_GAP_EMPTIED;
}

/*
 * Brings an entry up to date with what the table holds now.  True if the bucket
 * must be loaded.
 */
bool
pgd_bucket_judge(PgdEntry *entry, const PgdTally *source, PgdKeeping keeping)
{
	bool expired = entry->state == PGD_BUCKET_EXPIRED;
	PgdBucketState state = PGD_BUCKET_QUEUED;
	PgdGap gap = PGD_GAP_NONE;

	if (entry->exact && pgd_tally_same(entry->tally, source) &&
		entry->state == PGD_BUCKET_ADOPTED && !keeping.mirror)
		state = PGD_BUCKET_ADOPTED;
	else if (entry->exact && pgd_tally_same(entry->tally, source) &&
			 entry->state != PGD_BUCKET_ADOPTED)
		state = pgd_tally_has_more(entry->tally, source) ? PGD_BUCKET_KEPT
														 : PGD_BUCKET_VERIFIED;
	else if (keeping.merged ||
			 (!keeping.mirror && would_erase_history(entry, source, keeping)))
	{
		state = PGD_BUCKET_KEPT;

		gap = expired ? PGD_GAP_NONE : find_gap(entry, source, keeping);
	}
	entry->state =
		expired && state != PGD_BUCKET_QUEUED ? PGD_BUCKET_EXPIRED : state;
	entry->gap = gap;
	entry->source_rows = source->rows;
	return state == PGD_BUCKET_QUEUED;
}

/*
 * Brings an entry up to date with a rewrite of its bucket in place, whose
 * totals are those of the current revision's fields.
 */
void
pgd_bucket_reindexed(PgdEntry *entry, const PgdTally *copied)
{
	List *totals = NIL;

	if (entry->tally == NULL)
	{
		entry->tally = pgd_tally_new(entry->start, NIL, NULL);
		entry->tally->first = entry->start - 1;
		entry->tally->last = PGD_TIME_MAX;
	}
	if (pgd_tally_has_more(entry->tally, copied))
		entry->tally->hash = 0;
	each (PgdTotal, total, copied->totals)
	{
		PgdTotal *known = pgd_tally_total(entry->tally, total->name);

		/*
		 * No scan has hashed these values, but a hash says that there are some.
		 */
		if (known == NULL &&
			(total->present || total->whole || total->real != 0))
			total->hash = 1;
		totals = lappend(totals, known ? known : total);
	}
	entry->tally->totals = totals;

	/* It was kept only for the sake of a dropped column. */
	if (entry->state == PGD_BUCKET_KEPT &&
		entry->source_rows == entry->druid_rows && entry->gap != PGD_GAP_GAINED)
	{
		entry->state =
			entry->gap ? PGD_BUCKET_PROVISIONAL : PGD_BUCKET_VERIFIED;
		entry->gap = PGD_GAP_NONE;
	}
}

/*
 * Is a difference between Druid and the table one to leave to the stream?  Druid
 * is always a little behind Debezium.  Any other producer may be ahead of the
 * table, or leave it empty.
 */
bool
pgd_bucket_flows(PgdEntry *entry, const PgdTally *source, const PgdFlow *flow,
				 bool closed)
{
	bool overdue = flow->strict || closed ||
				   (flow->watching && entry->druid_rows < entry->source_rows);

	if (source->rows > entry->druid_rows
			? overdue
			: source->rows == entry->druid_rows || flow->debezium ||
				  flow->erasing || entry->state != PGD_BUCKET_STREAMED ||
				  (closed && source->rows > 0))
		return false;
	entry->state = PGD_BUCKET_STREAMED;
	if (flow->watching)
		entry->source_rows = source->rows;
	return true;
}

/* The start of the bucket that lies lookback before an instant. */
int64
pgd_bucket_horizon(const Jsonb *settings, int64 instant)
{
	int64 horizon =
		instant - (int64) (pgd_json_real(settings, "lookback") * 1000);

	if (horizon <= PGD_TIME_MIN)
		return PGD_TIME_MIN;
	return pgd_calendar_floor(pgd_settings_bucket(settings), horizon);
}
