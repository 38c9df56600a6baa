/*
 * observe.c
 *		Updates the ledger from Broker totals that no task of ours explains.
 *
 * The count of Druid's rows is only ever raised.  Fewer rows may just mean that
 * a Historical is down, while more are history that a load must not erase.
 */
#include "postgres.h"

#include "druid/broker.h"
#include "load/observe.h"
#include "model/overrides.h"

/* The Broker's totals say nothing of when in the bucket its rows are. */
static bool
adopt(PgdLedgerEntry *entry, PgdFingerprint *found)
{
	found->first = found->start;
	found->last = PGD_TIME_MAX;
	*entry = (PgdLedgerEntry){.start = found->start,
							  .state = PGD_BUCKET_ADOPTED,
							  .druid_rows = found->rows,
							  .source_rows = found->rows,
							  .fingerprint = found};
	return true;
}

static bool
audit_rule(PgdLedgerEntry *entry, PgdFingerprint *found, void *definition)
{
	bool more = found && found->rows > entry->druid_rows;

	if (!entry->stored)
		return found && adopt(entry, found);
	if (entry->state == PGD_BUCKET_ADOPTED)
		return found && (more || !entry->exact) && adopt(entry, found);
	if (pgd_overrides_filters(definition) && found && !more)
		return false;
	if (!more &&
		(!entry->exact || (entry->state == PGD_BUCKET_EXPIRED && !found) ||
		 !pgd_broker_difference(definition, entry->fingerprint, found)))
		return false;
	entry->exact = false;
	entry->druid_rows = more ? found->rows : entry->druid_rows;
	return true;
}

/* Adopts buckets that the ledger lacks, and marks those that differ inexact. */
void
pgd_observe_audit(PgdLedger ledger, PgdRange range, const List *found)
{
	pgd_ledger_observe(ledger, range, found, audit_rule,
					   (void *) ledger.definition, NULL);
}

static bool
compacted_rule(PgdLedgerEntry *entry, PgdFingerprint *found, void *arg)
{
	if (found == NULL || entry->druid_rows > 0)
		return false;
	if (entry->state != PGD_BUCKET_KEPT)
		entry->source_rows = 0;
	entry->state = PGD_BUCKET_KEPT;
	entry->druid_rows = found->rows;
	entry->exact = false;
	entry->fingerprint = NULL;
	return true;
}

/* Enters the buckets that compaction has moved rows to, which may have had none. */
void
pgd_observe_compacted(PgdLedger ledger, const List *found)
{
	pgd_ledger_observe(ledger, PGD_NO_TIME, found, compacted_rule, NULL, NULL);
}

typedef struct Streamed
{
	const PgdDefinition *definition;
	bool recheck;
	bool gained;
} Streamed;

/*
 * Rollup hides when a bucket's rows were.  Taking the latest that they can have
 * been keeps the table's own from looking as if retention had moved them.
 */
static void
assume_latest(const PgdDefinition *definition, PgdFingerprint *found)
{
	const PgdGranularity *unit = definition->settings->query_granularity;

	found->first = pgd_calendar_next(unit, found->first) - 1;
	found->last =
		Max(pgd_calendar_next(unit, found->last) - 1, found->first + 1);
}

static bool
streamed_rule(PgdLedgerEntry *entry, PgdFingerprint *found, void *arg)
{
	Streamed *streamed = arg;
	int64 gained;

	if (found == NULL && entry->druid_rows == 0)
		return false;
	if (found == NULL)
		found = pgd_fingerprint_new(entry->start, NIL, NULL);
	gained = found->rows - entry->druid_rows;
	streamed->gained |= gained > 0;

	if (entry->exact &&
		(gained < 0 ? !streamed->recheck || entry->state == PGD_BUCKET_EXPIRED
					: !pgd_broker_difference(streamed->definition,
											 entry->fingerprint, found)))
		return false;
	if (entry->state == PGD_BUCKET_ADOPTED && !entry->exact)
		return gained >= 0 && adopt(entry, found);
	if (entry->state == PGD_BUCKET_KEPT || entry->state == PGD_BUCKET_EXPIRED ||
		entry->state == PGD_BUCKET_LOADING ||
		(entry->state == PGD_BUCKET_QUEUED && entry->source_rows > 0))
	{
		if (gained <= 0)
			return false;
		entry->source_rows += gained;
	}
	else
	{
		assume_latest(streamed->definition, found);
		found->updates = entry->fingerprint ? entry->fingerprint->updates : 0;
		entry->state = PGD_BUCKET_STREAMED;
		entry->fingerprint = found;
	}
	entry->exact = false;
	entry->druid_rows += Max(gained, 0);
	return true;
}

/*
 * Enters what a stream has written, and returns whether that is any row.  Fewer
 * rows make a verified entry inexact only with recheck.
 */
bool
pgd_observe_streamed(PgdLedger ledger, PgdRange range, const List *found,
					 bool recheck)
{
	Streamed streamed = {ledger.definition, recheck};

	pgd_ledger_observe(ledger, range, found, streamed_rule, &streamed, NULL);
	return streamed.gained;
}
