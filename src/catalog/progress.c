/*
 * progress.c
 *		Writes druid.progress: how far the worker has come with a contract.
 *
 * pgd_contract_load() reads it.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/progress.h"
#include "catalog/sql.h"

/* The pause after periodic work is at least this multiple of its duration. */
#define REST_FACTOR 9

/*
 * Records that a version has been sent, after which a breaking change makes a
 * new one.  Needs the contract's lock.
 */
void
pgd_progress_set_sent(int contract, int version)
{
	pgd_sql(
		"UPDATE druid.progress SET sent = $2 WHERE contract = $1 AND sent < $2",
		"ii", contract, version);
}

/* Makes a version the one to query; compared_all says that all time was compared. */
void
pgd_progress_set_serving(int contract, int version, bool compared_all)
{
	pgd_sql(
		"UPDATE druid.progress SET serving = $2, surveyed = $3 WHERE contract = $1 "
		"AND (serving, surveyed) <> ($2, $3)",
		"iib", contract, version, compared_all);
}

/* Records that a job has compared the newest rows. */
void
pgd_progress_set_compared(const PgdJob *job)
{
	pgd_sql(
		"UPDATE druid.progress SET compared_at = j.started_at, compared_xid = "
		"j.scanned_xid FROM druid.job j WHERE j.id = $1 AND progress.contract = $2",
		"li", job->id, job->contract);
}

/* Records where the next sweep begins. */
void
pgd_progress_set_sweep_at(int contract, int64 instant)
{
	pgd_sql("UPDATE druid.progress SET sweep_at = $2 WHERE contract = $1", "im",
			contract, instant);
}

/* Records how many rows have no time that Druid can hold. */
void
pgd_progress_set_timeless(int contract, int64 rows)
{
	pgd_sql(
		"UPDATE druid.progress SET timeless = $2 WHERE contract = $1 AND timeless <> $2",
		"il", contract, rows);
}

/* Schedules the next refresh, after periodic work that took busy_ms. */
void
pgd_progress_schedule_refresh(const PgdContract *contract, int64 busy_ms)
{
	int64 period = contract->seen->settings->refresh_ms;

	pgd_sql(
		"UPDATE druid.progress SET refresh_at = CASE WHEN $2 THEN $3 END WHERE contract = $1",
		"ibT", contract->id, period > 0,
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
									Max(period, REST_FACTOR * busy_ms)));
}
