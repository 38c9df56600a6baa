/*
 * ledger.c
 *		The table that says what Druid holds of each bucket.
 *
 * Only the job that a contract is running writes to it.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/load.h"
#include "model/proof.h"
#include "pg/ledger.h"
#include "pg/sql.h"

/* About how many rows each refresh compares beyond lookback. */
#define SWEEP_ROWS 250000

/* A List of PgdEntry, in order. */
List *
pgd_ledger_read(PgdLedger ledger, PgdRange range)
{
	List *entries = NIL;

	each (PgdRow, row,
		  pgd_sql(
			  "SELECT * FROM druid.bucket WHERE contract = $1 AND version = $2 "
			  "AND since >= $3 AND since < $4 ORDER BY since",
			  "iimm", ledger.contract, ledger.definition->version, range.since,
			  range.until))
	{
		PgdEntry *entry = palloc(sizeof(PgdEntry));

		*entry = (PgdEntry){
			pgd_row_instant(row, "since"),
			pgd_row_enum(row, "state", pgd_bucket_states),
			pgd_row_enum(row, "gap", pgd_bucket_gaps),
			pgd_row_int(row, "druid_rows"),
			pgd_row_int(row, "source_rows"),
			pgd_row_bool(row, "exact"),
			pgd_record_read(&pgd_tally_record, pgd_row_json(row, "tally")),
			pgd_row_null(row, "loaded_at") &&
				pgd_row_int(row, "druid_rows") > 0};
		entries = lappend(entries, entry);
	}
	return entries;
}

/* A bucket's entry; a blank one if it has none. */
PgdEntry *
pgd_ledger_entry(PgdLedger ledger, int64 start)
{
	List *entries = pgd_ledger_read(ledger, (PgdRange){start, start + 1});
	PgdEntry *entry = entries ? linitial(entries) : palloc0(sizeof(PgdEntry));

	entry->start = start;
	return entry;
}

/* The first part of a range, with no more entries than we hold in memory. */
PgdRange
pgd_ledger_window(PgdLedger ledger, PgdRange range)
{
	PgdRow *next = pgd_sql_first(pgd_sql(
		"SELECT since FROM druid.bucket WHERE contract = $1 AND version = $2 "
		"AND since >= $3 AND since < $4 ORDER BY since OFFSET $5 LIMIT 1",
		"iimmi", ledger.contract, ledger.definition->version, range.since,
		range.until, pgd_load_window(ledger.definition)));

	if (next)
		range.until = pgd_row_instant(next, "since");
	return range;
}

/* The start of the newest loaded bucket, or now if that is earlier. */
int64
pgd_ledger_newest(PgdLedger ledger, int64 now)
{
	PgdRow *newest = pgd_sql_first(pgd_sql(
		"SELECT since FROM druid.bucket WHERE contract = $1 AND version = $2 "
		"AND druid_rows > 0 ORDER BY since DESC LIMIT 1",
		"ii", ledger.contract, ledger.definition->version));

	return newest ? Min(now, pgd_row_instant(newest, "since")) : PGD_TIME_MIN;
}

/* Where lookback begins: that long before then. */
int64
pgd_ledger_horizon(PgdLedger ledger, int64 now)
{
	return pgd_bucket_horizon(ledger.definition->settings,
							  pgd_ledger_newest(ledger, now));
}

/* Where a refresh begins: at the horizon, or at an earlier unsettled bucket. */
int64
pgd_ledger_recent(PgdLedger ledger, int64 now)
{
	int64 horizon = pgd_ledger_horizon(ledger, now);
	PgdRow *first = pgd_sql_first(pgd_sql(
		"SELECT since FROM druid.bucket WHERE contract = $1 AND version = $2 "
		"AND state IN ('queued', 'loading', 'provisional') "
		"ORDER BY since LIMIT 1",
		"ii", ledger.contract, ledger.definition->version));

	return first ? Min(horizon, pgd_row_instant(first, "since")) : horizon;
}

/*
 * The next stretch of old buckets to compare; after the last, the first again.
 */
PgdRange
pgd_ledger_sweep(PgdLedger ledger, int64 since, int64 horizon)
{
	PgdRange range = pgd_ledger_window(
		ledger, (PgdRange){since < horizon ? since : PGD_TIME_MIN, horizon});
	PgdRow *last = pgd_sql_first(pgd_sql(
		"SELECT until FROM (SELECT until, sum(source_rows) OVER (ORDER BY since) AS "
		"rows FROM druid.bucket WHERE contract = $1 AND version = $2 "
		"AND since >= $3 AND since < $4) b WHERE rows >= $5 LIMIT 1",
		"iimmi", ledger.contract, ledger.definition->version, range.since,
		range.until, SWEEP_ROWS));

	if (last)
		range.until = pgd_row_instant(last, "until");
	return range;
}

/* Names the task if the entry records a load that has just been proven. */
void
pgd_ledger_write(PgdLedger ledger, const PgdEntry *entry, const char *task)
{
	int64 bad = 0;

	each (PgdTotal, total, entry->tally ? entry->tally->totals : NIL)
		bad += total->bad;
	pgd_sql(
		"INSERT INTO druid.bucket AS b (contract, version, since, until, state, gap, "
		"druid_rows, source_rows, bad_values, exact, tally, task, loaded_at) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, "
		"$9, $10, $11, $12, CASE WHEN $12 IS NOT NULL THEN now() END) "
		"ON CONFLICT (contract, version, since) DO UPDATE SET until = $4, "
		"state = $5, gap = $6, druid_rows = $7, source_rows = $8, "
		"bad_values = $9, exact = $10, tally = $11, task = coalesce($12, b.task), "
		"loaded_at = coalesce(excluded.loaded_at, b.loaded_at)",
		"iimmttlllbjt", ledger.contract, ledger.definition->version,
		entry->start,
		pgd_calendar_next(pgd_settings_bucket(ledger.definition->settings),
						  entry->start),
		pgd_bucket_states[entry->state], pgd_bucket_gaps[entry->gap],
		entry->druid_rows, entry->source_rows, bad, entry->exact,
		pgd_record_write(&pgd_tally_record, entry->tally), task);
}

/* Until the task is proven, Druid may hold the old rows or the new. */
void
pgd_ledger_loading(PgdLedger ledger, int64 start)
{
	pgd_sql(
		"UPDATE druid.bucket SET state = 'loading', exact = false WHERE contract = $1 "
		"AND version = $2 AND since = $3",
		"iim", ledger.contract, ledger.definition->version, start);
}

void
pgd_ledger_expire(PgdLedger ledger, PgdRange range)
{
	pgd_sql(
		"UPDATE druid.bucket SET state = 'expired', gap = 'none' WHERE contract = $1 "
		"AND version = $2 AND since >= $3 AND since < $4",
		"iimm", ledger.contract, ledger.definition->version, range.since,
		range.until);
}

/* The Broker's totals say nothing of when in the bucket its rows are. */
static void
adopt(PgdLedger ledger, PgdTally *found)
{
	found->first = found->start;
	found->last = PGD_TIME_MAX;
	pgd_ledger_write(ledger,
					 &(PgdEntry){found->start, PGD_BUCKET_ADOPTED,
								 .druid_rows = found->rows,
								 .source_rows = found->rows, .tally = found},
					 NULL);
}

/*
 * Withdraws the entries that the Broker's totals contradict.  Druid's rows are
 * only ever counted up: fewer may mean no more than that a Historical is down,
 * while more are history, from after a backup was taken, that a load must not
 * erase.
 */
void
pgd_ledger_audit(PgdLedger ledger, PgdRange range, const List *found)
{
	List *entries = pgd_ledger_read(ledger, range);
	int next = 0;

	each (PgdTally, tally, found)
	{
		while (next < list_length(entries) &&
			   ((PgdEntry *) list_nth(entries, next))->start < tally->start)
			next++;
		if (next == list_length(entries) ||
			((PgdEntry *) list_nth(entries, next))->start != tally->start)
			adopt(ledger, tally);
	}
	each (PgdEntry, entry, entries)
	{
		PgdTally *tally = pgd_tally_find(found, entry->start);
		bool more = tally && tally->rows > entry->druid_rows;

		if (entry->state == PGD_BUCKET_ADOPTED && tally &&
			(more || !entry->exact))
			adopt(ledger, tally);
		if (entry->state == PGD_BUCKET_ADOPTED ||
			(pgd_adopted_filters(ledger.definition) && tally && !more))
			continue;
		if (!more &&
			(!entry->exact || (entry->state == PGD_BUCKET_EXPIRED && !tally) ||
			 !pgd_proof_difference(ledger.definition, entry->tally, tally)))
			continue;
		entry->exact = false;
		entry->druid_rows = more ? tally->rows : entry->druid_rows;
		pgd_ledger_write(ledger, entry, NULL);
	}
}

/*
 * Rollup hides when a bucket's rows were.  Taking the latest that they can have
 * been keeps the table's own from looking as if retention had moved them.
 */
static void
blur(const PgdDefinition *definition, PgdTally *found)
{
	const PgdGranularity *unit = pgd_calendar_granularity(
		pgd_json_text(definition->settings, "query_granularity"));

	found->first = pgd_calendar_next(unit, found->first) - 1;
	found->last =
		Max(pgd_calendar_next(unit, found->last) - 1, found->first + 1);
}

static void
catch_up(PgdLedger ledger, PgdEntry *entry, PgdTally *found, bool doubting)
{
	int64 gained = found->rows - entry->druid_rows;

	if (entry->exact &&
		(gained < 0
			 ? !doubting || entry->state == PGD_BUCKET_EXPIRED
			 : !pgd_proof_difference(ledger.definition, entry->tally, found)))
		return;
	if (entry->state == PGD_BUCKET_ADOPTED && !entry->exact)
	{
		if (gained >= 0)
			adopt(ledger, found);
		return;
	}
	if (entry->state == PGD_BUCKET_KEPT || entry->state == PGD_BUCKET_EXPIRED ||
		entry->state == PGD_BUCKET_LOADING ||
		(entry->state == PGD_BUCKET_QUEUED && entry->source_rows > 0))
	{
		if (gained <= 0)
			return;
		entry->source_rows += gained;
	}
	else
	{
		blur(ledger.definition, found);
		found->updates = entry->tally ? entry->tally->updates : 0;
		entry->state = PGD_BUCKET_STREAMED;
		entry->tally = found;
	}
	entry->exact = false;
	entry->druid_rows += Max(gained, 0);
	pgd_ledger_write(ledger, entry, NULL);
}

/*
 * Enters what a stream has written, from the Broker's totals.  As in an audit,
 * rows are only counted up; only if doubting do fewer withdraw a proven entry.
 * True if it has written any.
 */
bool
pgd_ledger_catch_up(PgdLedger ledger, PgdRange range, const List *found,
					bool doubting)
{
	List *entries = pgd_ledger_read(ledger, range);
	bool gained = false;
	int next = 0;

	each (PgdEntry, entry, entries)
		if (entry->druid_rows > 0 && !pgd_tally_find(found, entry->start))
			catch_up(ledger, entry, pgd_tally_new(entry->start, NIL, NULL),
					 doubting);
	each (PgdTally, tally, found)
	{
		PgdEntry *entry = &(PgdEntry){tally->start};

		while (next < list_length(entries) &&
			   ((PgdEntry *) list_nth(entries, next))->start < tally->start)
			next++;
		if (next < list_length(entries) &&
			((PgdEntry *) list_nth(entries, next))->start == tally->start)
			entry = list_nth(entries, next);
		gained |= tally->rows > entry->druid_rows;
		catch_up(ledger, entry, tally, doubting);
	}
	return gained;
}

void
pgd_ledger_forget(PgdLedger ledger, int64 start)
{
	pgd_sql("DELETE FROM druid.bucket WHERE contract = $1 AND version = $2 "
			"AND since = $3",
			"iim", ledger.contract, ledger.definition->version, start);
}
