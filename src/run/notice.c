/*
 * notice.c
 *		The worker's first answer to a commit: it takes note of a contract's new
 *		jobs, even while an older one runs.
 *
 * This is where a break is versioned unattended or its alert opened, where work
 * for an abandoned version stops, and where a failed job gets another chance.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "pg/alert.h"
#include "pg/source.h"
#include "pg/streams.h"
#include "run/notice.h"
#include "run/report.h"

/* A user's open transaction may hold it; the step is then tried again. */
void
pgd_notice_lock(int id)
{
	if (!pgd_store_lock(id, false))
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("the contract is being changed")));
}

void
pgd_notice_home(int id, PgdHome home)
{
	PgdContract *contract;

	pgd_notice_lock(id);
	contract = pgd_store_load(id);
	if (contract == NULL)
		return;
	contract->copy = home == PGD_HOME_ELSEWHERE;
	contract->timeline =
		home == PGD_HOME_PROVEN ? (int) pgd_current_timeline() : 0;
	contract->proved_at = home == PGD_HOME_PROVEN ? GetCurrentTimestamp() : 0;
	pgd_store_update(contract);
}

/*
 * Compares a contract with its source, which catches what no hook saw, and puts
 * the result on record.  NULL if the contract is gone, or not ours to run.
 */
PgdAssessment *
pgd_notice_look(int id)
{
	PgdAssessment *assessment;
	PgdContract *contract;

	pgd_notice_lock(id);
	contract = pgd_store_load(id);
	if (contract == NULL)
		pgd_sql("SELECT druid.forget($1)", "i", id);
	if (contract == NULL || contract->copy || !contract->bound)
		return NULL;

	/* DDL that found the contract locked may have committed by now. */
	pgd_source_lock(contract->seen->shape, false);
	assessment = pgd_settle_assess(pgd_store_load(id), NULL);
	pgd_settle(assessment, PGD_BY_WORKER, true);
	if (assessment->contract->held)
		pgd_report_quarantine(assessment);
	return assessment;
}

/* Jobs that have not begun, and that another such job covers. */
static void
merge_jobs(int contract)
{
	each (
		PgdRow, row,
		pgd_sql(
			"SELECT j.id, min(o.id) AS other FROM druid.job j JOIN druid.job o USING "
			"(contract, version, state) WHERE contract = $1 AND j.open AND o.open AND "
			"state = 'queued' AND j.kind IN ('change', 'refresh') AND (o.kind = j.kind "
			"AND o.id < j.id AND o.until >= j.until AND (o.since = '-infinity' OR "
			"o.since IS NOT DISTINCT FROM j.since) OR o.kind = "
			"'load' AND o.since = '-infinity' AND o.until = 'infinity') GROUP BY 1",
			"i", contract))
		pgd_queue_end(pgd_queue_job(pgd_row_int(row, "id")), "merged",
					  psprintf("job " INT64_FORMAT " covers it",
							   pgd_row_int(row, "other")));
}

static void
take_notice(PgdActivity *activity)
{
	int id = (int) pgd_activity_id(activity);
	PgdAssessment *assessment = pgd_notice_look(id);
	PgdContract *contract = assessment ? assessment->contract : NULL;

	pgd_sql(
		"UPDATE druid.job SET noticed = true, run_at = '-infinity', attempts = 0, "
		"wait = NULL, error = NULL, hint = NULL, sqlstate = NULL, task_failed = false, state = CASE "
		"state WHEN 'failed' THEN 'running' ELSE state END WHERE contract = $1 AND open "
		"AND (NOT noticed OR attempts > 0)",
		"i", id);
	if (contract == NULL)
		return;
	each (
		PgdRow, row,
		pgd_sql(
			"SELECT id FROM druid.job WHERE contract = $1 AND open AND kind <> 'probe'",
			"i", id))
	{
		PgdJob *job = pgd_queue_job(pgd_row_int(row, "id"));

		if (job->version != contract->accepted->version)
			pgd_queue_cancel(job, psprintf("version %d has replaced it",
										   contract->accepted->version));
		else if (contract->held)
			pgd_queue_drop_unsent(job);
	}
	merge_jobs(id);
	pgd_streams_wake(id);
	pgd_alert_announce(contract);
}

static void
on_notice_error(PgdActivity *activity)
{
	const ErrorData *error = activity->error;
	int id = (int) pgd_activity_id(activity);

	if (pgd_activity_gave_way(error))
		pgd_queue_wait_unnoticed(id, PGD_WAIT_LOCK, NULL);
	else
	{
		pgd_queue_wait_unnoticed(id, PGD_WAIT_FAULT, error->message);
		ereport(
			WARNING,
			(errcode(error->sqlerrcode),
			 errmsg("pg_druid could not take up the jobs of contract %d: %s",
					id, error->message)));
	}
	pgd_activity_restart(activity);
}

const PgdActivityKind pgd_notice_kind = {"notice", 0, take_notice,
										 on_notice_error};
