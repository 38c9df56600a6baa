/*
 * bucket.c
 *		Whether a bucket is to be loaded, left alone, or kept as history.
 *
 * PostgreSQL often keeps weeks where Druid keeps years, so rows that left the
 * table are taken for retention unless they look like a correction.
 */
#include "postgres.h"

#include "model/bucket.h"

const char *const pgd_bucket_states[] = {"queued",		"loading", "verified",
										 "provisional", "kept",	   "expired",
										 "adopted",		"empty",   NULL};
const char *const pgd_bucket_gaps[] = {"none", "gained", "thinned", "changed",
									   NULL};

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

/* At the table's oldest edge, new rows can hide a loss from the count. */
bool
pgd_bucket_lost_rows(const PgdEntry *entry, const PgdTally *source, bool edge)
{
	return source->rows < entry->druid_rows ||
		   (edge && entry->druid_rows > 0 && eroded(entry, source) &&
			has_later_rows(entry, source));
}

static bool
would_erase_history(const PgdEntry *entry, const PgdTally *source,
					PgdKeeping keeping)
{
	if (entry->state == PGD_BUCKET_KEPT &&
		(entry->source_rows < entry->druid_rows || entry->gap != PGD_GAP_NONE))
		return true;
	if (entry->state == PGD_BUCKET_ADOPTED &&
		!(entry->exact && keeping.countable))
		return keeping.old || keeping.edge || source->rows < entry->druid_rows;
	if (keeping.old && pgd_tally_has_more(entry->tally, source))
		return true;
	return pgd_bucket_lost_rows(entry, source, keeping.edge) &&
		   (source->rows == 0 || keeping.old ||
			(keeping.edge && eroded(entry, source)));
}

static PgdGap
find_gap(const PgdEntry *entry, const PgdTally *source, bool edge)
{
	int64 before = entry->state == PGD_BUCKET_KEPT ? entry->source_rows
												   : entry->druid_rows;

	if (entry->gap == PGD_GAP_GAINED || source->rows > before ||
		has_later_rows(entry, source))
		return PGD_GAP_GAINED;
	if (source->rows >= entry->druid_rows)
		return PGD_GAP_CHANGED;
	return source->rows > 0 && !edge ? PGD_GAP_THINNED : PGD_GAP_NONE;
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
	else if (!keeping.mirror && would_erase_history(entry, source, keeping))
	{
		state = PGD_BUCKET_KEPT;
		gap = expired ? PGD_GAP_NONE : find_gap(entry, source, keeping.edge);
	}
	entry->state =
		expired && state != PGD_BUCKET_QUEUED ? PGD_BUCKET_EXPIRED : state;
	entry->gap = gap;
	entry->source_rows = source->rows;
	return state == PGD_BUCKET_QUEUED;
}
