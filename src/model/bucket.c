/*
 * bucket.c
 *		Whether a bucket is to be loaded, left alone, or kept as history.
 *
 * PostgreSQL often keeps weeks where Druid keeps years, so rows that left the
 * table are assumed to have been deleted by retention, unless the deletion
 * looks like a correction.
 */
#include "postgres.h"

#include "model/bucket.h"
#include "util/compat.h"

const char *const pgd_bucket_states[] = {
	"queued",  "loading", "verified", "provisional", "kept",
	"expired", "adopted", "empty",	  "streamed",	 NULL};
const char *const pgd_bucket_gaps[] = {"none",	  "gained",	 "thinned",
									   "emptied", "changed", NULL};

/* Is the bucket's earliest row gone?  Retention deletes those first. */
static bool
lost_first_row(const PgdLedgerEntry *entry, const PgdFingerprint *source)
{
	return entry->fingerprint == NULL ||
		   source->first > entry->fingerprint->first;
}

static bool
has_later_rows(const PgdLedgerEntry *entry, const PgdFingerprint *source)
{
	return entry->fingerprint && source->rows > 0 &&
		   source->last > entry->fingerprint->last;
}

/*
 * Has the table lost rows that Druid has?  In its oldest bucket, new rows can
 * hide a loss from the count, so if the earliest row is gone there, any further
 * sign of retention is enough.
 */
static bool
lost_rows(const PgdLedgerEntry *entry, const PgdFingerprint *source,
		  PgdRetention retention)
{
	if (source->rows < entry->druid_rows)
		return true;
	return retention.edge && entry->druid_rows > 0 && entry->fingerprint &&
		   lost_first_row(entry, source) &&
		   (retention.old || source->rows < entry->source_rows ||
			has_later_rows(entry, source));
}

/* Can the verdict depend on PgdRetention.edge, which may cost a query? */
bool
pgd_bucket_depends_on_edge(const PgdLedgerEntry *entry,
						   const PgdFingerprint *source, bool old)
{
	if (source->rows == 0 && old)
		return entry->gap == PGD_GAP_EMPTIED;
	return entry->state == PGD_BUCKET_ADOPTED ||
		   lost_rows(entry, source, (PgdRetention){.old = old, .edge = true});
}

/* Is an adopted bucket known to hold exactly the rows that the table had? */
bool
pgd_bucket_matches_table(const PgdLedgerEntry *entry)
{
	return entry->exact && entry->fingerprint->rows == entry->druid_rows;
}

static bool
would_erase_history(const PgdLedgerEntry *entry, const PgdFingerprint *source,
					PgdRetention retention)
{
	/* A row with a mistyped year has been corrected. */
	if (retention.future && !retention.edge &&
		entry->state != PGD_BUCKET_ADOPTED && entry->state != PGD_BUCKET_KEPT)
		return false;
	if (entry->state == PGD_BUCKET_KEPT &&
		(entry->source_rows < entry->druid_rows || entry->gap != PGD_GAP_NONE))
		return true;
	if (entry->state == PGD_BUCKET_ADOPTED && !pgd_bucket_matches_table(entry))
		return retention.old || retention.edge ||
			   source->rows < entry->druid_rows;
	if (retention.old &&
		(pgd_fingerprint_has_more(entry->fingerprint, source) ||
		 retention.extra_columns))
		return true;
	if (!lost_rows(entry, source, retention))
		return false;

	/* The table lost nothing: the stream has duplicated rows in Druid. */
	if (retention.may_duplicate && entry->state == PGD_BUCKET_STREAMED &&
		entry->source_rows > 0 && source->rows >= entry->source_rows &&
		!retention.edge && !lost_first_row(entry, source))
		return false;

	/* If all rows have one time, a loss of the earliest cannot be seen. */
	return source->rows == 0 || retention.old ||
		   (retention.edge &&
			(lost_first_row(entry, source) ||
			 entry->fingerprint->first == entry->fingerprint->last));
}

static PgdGap
find_gap(const PgdLedgerEntry *entry, const PgdFingerprint *source,
		 PgdRetention retention)
{
	int64 before = entry->state == PGD_BUCKET_KEPT ? entry->source_rows
												   : entry->druid_rows;

	/* Compaction mixes buckets' counts, so compare with the table's last. */
	if (retention.compacted && !entry->exact && entry->gap != PGD_GAP_GAINED)
		return (entry->state == PGD_BUCKET_KEPT ||
				entry->state == PGD_BUCKET_VERIFIED) &&
					   source->rows > entry->source_rows
				   ? PGD_GAP_GAINED
				   : PGD_GAP_NONE;
	if (entry->gap == PGD_GAP_GAINED || source->rows > before ||
		has_later_rows(entry, source))
		return PGD_GAP_GAINED;
	if (source->rows >= entry->druid_rows ||
		(source->rows > 0 && pgd_fingerprint_same(entry->fingerprint, source)))
		return PGD_GAP_CHANGED;

	/* Retention may skip an old row, but never takes a recent bucket first. */
	if (source->rows == 0 && retention.old && entry->gap != PGD_GAP_EMPTIED)
		return PGD_GAP_NONE;
	if (retention.edge)
		return PGD_GAP_NONE;
	return source->rows > 0 ? PGD_GAP_THINNED : PGD_GAP_EMPTIED;
}

/* Updates an entry from the table's fingerprint.  True if it needs a load. */
bool
pgd_bucket_needs_load(PgdLedgerEntry *entry, const PgdFingerprint *source,
					  PgdRetention retention)
{
	bool expired = entry->state == PGD_BUCKET_EXPIRED;
	PgdBucketState state = PGD_BUCKET_QUEUED;
	PgdGap gap = PGD_GAP_NONE;

	if (entry->exact && pgd_fingerprint_same(entry->fingerprint, source) &&
		entry->state == PGD_BUCKET_ADOPTED && !retention.mirror)
		state = PGD_BUCKET_ADOPTED;
	else if (entry->exact && pgd_fingerprint_same(entry->fingerprint, source) &&
			 entry->state != PGD_BUCKET_ADOPTED)
		state = pgd_fingerprint_has_more(entry->fingerprint, source)
					? PGD_BUCKET_KEPT
					: PGD_BUCKET_VERIFIED;
	else if (retention.compacted ||
			 (!retention.mirror &&
			  would_erase_history(entry, source, retention)))
	{
		state = PGD_BUCKET_KEPT;

		gap = expired ? PGD_GAP_NONE : find_gap(entry, source, retention);
	}
	entry->state =
		expired && state != PGD_BUCKET_QUEUED ? PGD_BUCKET_EXPIRED : state;
	entry->gap = gap;
	entry->source_rows = source->rows;
	return state == PGD_BUCKET_QUEUED;
}

/*
 * Updates an entry after its bucket was reindexed. copied has the totals of the
 * current revision's fields.
 */
void
pgd_bucket_reindexed(PgdLedgerEntry *entry, const PgdFingerprint *copied)
{
	List *totals = NIL;

	if (entry->fingerprint == NULL)
	{
		entry->fingerprint = pgd_fingerprint_new(entry->start, NIL, NULL);
		entry->fingerprint->first = entry->start - 1;
		entry->fingerprint->last = PGD_TIME_MAX;
	}
	if (pgd_fingerprint_has_more(entry->fingerprint, copied))
		entry->fingerprint->hash = 0;
	foreach_ptr(PgdTotal, total, copied->totals)
	{
		PgdTotal *known =
			pgd_fingerprint_total(entry->fingerprint, total->name);

		/* These values have no hash yet; any but 0 records that some exist. */
		if (known == NULL &&
			(total->present || total->integer || total->real != 0))
			total->hash = 1;
		totals = lappend(totals, known ? known : total);
	}
	entry->fingerprint->totals = totals;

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
 * Returns true, and marks the entry as streamed, if the stream can explain a
 * difference between Druid and the table.  Druid is always a little behind
 * Debezium.  Any other producer may be ahead of the table, or leave it empty.
 */
bool
pgd_bucket_left_to_stream(PgdLedgerEntry *entry, const PgdFingerprint *source,
						  const PgdStreamPolicy *policy, bool closed)
{
	bool overdue =
		policy->strict || closed ||
		(policy->is_refresh && entry->druid_rows < entry->source_rows);

	if (source->rows > entry->druid_rows
			? overdue
			: source->rows == entry->druid_rows || policy->captures_table ||
				  policy->mirror || entry->state != PGD_BUCKET_STREAMED ||
				  (closed && source->rows > 0))
		return false;
	entry->state = PGD_BUCKET_STREAMED;
	if (policy->is_refresh)
		entry->source_rows = source->rows;
	return true;
}

/* Returns the start of the bucket that holds instant minus lookback. */
int64
pgd_bucket_horizon(const PgdSettings *settings, int64 instant)
{
	int64 horizon = instant - settings->lookback_ms;

	if (horizon <= PGD_TIME_MIN)
		return PGD_TIME_MIN;
	return pgd_calendar_floor(settings->bucket, horizon);
}
