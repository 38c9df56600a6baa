/*
 * job.c
 *		The life of a job, apart from its tasks.
 *
 *	check	look at the source, and at the datasource (check.c)
 *	scan	compare one window of the range, and store its tasks (compare.c)
 *	tasks	task.c runs them; once they are gone, take the next window, finish,
 *			or, if any bucket is left over, start again from the check
 *
 * Starting again is always safe and cheap: what is done is in the ledger.
 */
#include "postgres.h"

#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/stream.h"
#include "pg/alert.h"
#include "pg/merged.h"
#include "pg/staging.h"
#include "pg/streams.h"
#include "run/check.h"
#include "run/compare.h"
#include "run/handover.h"
#include "run/job.h"
#include "run/notice.h"
#include "run/report.h"
#include "run/shared.h"

/* A scan that takes longer than this moves to a process of its own. */
#define INLINE_SCAN_MS 300

/* How often the launcher is reminded of a scan, in case it has been lost. */
#define SCAN_REMINDER_MS 10000

#define GIVE_WAY_MS 250

static volatile sig_atomic_t scan_expired;

static void
on_scan_timeout(void)
{
	scan_expired = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static void
scan_within(PgdActivity *activity, int ms)
{
	static TimeoutId timeout;
	PgdJob *job = pgd_queue_job(pgd_activity_id(activity));
	PgdContract *contract = job ? pgd_store_load(job->contract) : NULL;

	if (contract == NULL || contract->paused || !job->open ||
		job->phase != PGD_PHASE_SCAN)
		return;
	if (timeout == 0)
		timeout = RegisterTimeout(USER_TIMEOUT, on_scan_timeout);
	enable_timeout_after(timeout, ms);
	PG_TRY();
	{
		pgd_compare(job);
	}
	PG_FINALLY();
	{
		disable_timeout(timeout, false);
	}
	PG_END_TRY();
	CHECK_FOR_INTERRUPTS();

	/* Whatever kept it from planning may last, and must not make us spin. */
	if (pgd_queue_job(job->id)->phase == PGD_PHASE_CHECK)
		pgd_queue_postpone(job, GIVE_WAY_MS);
}

static bool
is_window_done(const PgdJob *job)
{
	return job->phase == PGD_PHASE_TASKS && job->buckets_left <= 0;
}

static void
scan_inline(PgdActivity *activity)
{
	PgdJob *job;

	scan_within(activity, INLINE_SCAN_MS);

	/* With nothing to load, it need not wait for its turn again to end. */
	job = pgd_queue_job(pgd_activity_id(activity));
	if (job && is_window_done(job) && job->window_until >= job->range.until)
		pgd_activity_sleep(activity, 0, activity->kind->first);
}

static void
scan_apart(PgdActivity *activity)
{
	scan_within(activity, pgd_guc_task_timeout);
}

static void
ask_for_scanner(const PgdJob *job)
{
	pgd_queue_postpone(job, SCAN_REMINDER_MS);
	pgd_shared_wake(MyDatabaseId, job->id);
}

static void
take_over(const PgdContract *contract)
{
	int version = contract->accepted->version;

	if (contract->serving != version)
	{
		if (contract->serving)
		{
			pgd_report_takeover(contract);
			pgd_merged_hand_over(contract->id, version);
		}
		pgd_sql("UPDATE druid.progress SET serving = $2 WHERE contract = $1",
				"ii", contract->id, version);
		pgd_sql(
			"DELETE FROM druid.bucket WHERE contract = $1 AND version < $2 AND "
			"state = 'queued' AND druid_rows = 0",
			"ii", contract->id, version);
		pgd_sql(
			"UPDATE druid.stream SET woken = true WHERE contract = $1 AND version < $2",
			"ii", contract->id, version);
	}
	pgd_sql(
		"UPDATE druid.progress SET surveyed = true WHERE contract = $1 AND NOT surveyed",
		"i", contract->id);
	pgd_staging_discard(contract->id, PGD_ALL_TIME);
	pgd_alert_close(contract, "staging");
	pgd_alert_close(contract, "quarantine");
}

/* Follows a refresh with a stretch of the older buckets, if there are any. */
static bool
queue_sweep(const PgdJob *job, const PgdContract *contract)
{
	PgdLedger ledger = {contract->id, contract->accepted};
	int64 horizon =
		pgd_ledger_horizon(ledger, pgd_calendar_instant(GetCurrentTimestamp()));
	PgdRow *progress =
		pgd_sql_first(pgd_sql_lookup("progress", &contract->id, 1));
	PgdRange range;

	if (horizon == PGD_TIME_MIN ||
		pgd_sql(
			"SELECT FROM druid.job WHERE contract = $1 AND open AND kind = 'sweep'",
			"i", contract->id))
		return false;
	range = pgd_ledger_sweep(ledger, pgd_row_instant(progress, "sweep_at"),
							 horizon);
	pgd_sql("UPDATE druid.progress SET sweep_at = $2 WHERE contract = $1", "im",
			contract->id, range.until);
	pgd_sql("UPDATE druid.job SET noticed = true, busy_ms = $2 WHERE id = $1",
			"ll", pgd_queue_add(contract, PGD_JOB_SWEEP, range, false),
			job->busy_ms);
	return true;
}

static void
finish(const PgdJob *job, const PgdContract *contract)
{
	bool unasked = job->kind == PGD_JOB_REFRESH || job->kind == PGD_JOB_SWEEP;
	bool compared =
		job->kind != PGD_JOB_REINDEX && job->range.until >= PGD_TIME_MAX;
	bool sweeping = false;

	if (compared)
		pgd_sql(
			"UPDATE druid.progress SET compared_at = j.started_at, compared_xid = "
			"j.scanned_xid FROM druid.job j WHERE j.id = $1 AND progress.contract = $2",
			"li", job->id, contract->id);
	if (job->mirror && pgd_merged_replaceable(contract->accepted))
		pgd_merged_replaced(
			contract->id,
			pgd_calendar_widen(
				pgd_settings_bucket(contract->accepted->settings), job->range));
	if (unasked && job->buckets_done == 0)
		pgd_sql("DELETE FROM druid.job WHERE id = $1", "l", job->id);
	else
		pgd_queue_end(job, "done", NULL);

	if (!contract->held)
	{
		if (compared && job->range.since == PGD_TIME_MIN)
			take_over(contract);
		if (job->kind == PGD_JOB_REFRESH &&
			pgd_stream_reads_table(contract->accepted))
			sweeping = queue_sweep(job, contract);
		pgd_report_ledger(contract);
	}
	pgd_report_failure(contract);

	/* The rest comes after the sweep, and is for both. */
	if (!sweeping)
		pgd_queue_next_refresh(contract, unasked ? job->busy_ms : 0);
}

/* True if that was all. */
static bool
close_window(PgdJob *job, const PgdContract *contract)
{
	if (!is_window_done(job))
		return false;
	if (job->window_until >= job->range.until)
	{
		if (pgd_handover_end(job, contract))
			finish(job, contract);
		else
			pgd_queue_wait(job, PGD_WAIT_SUPERVISOR_START, PGD_STEWARD_WAIT_MS);
		return true;
	}
	pgd_sql(
		"UPDATE druid.job SET done_until = window_until, task_failed = false WHERE id = $1",
		"l", job->id);
	pgd_queue_recovered(job);
	job->left.since = job->window_until;
	return false;
}

static void
start_probe(const PgdJob *job, const PgdContract *contract)
{
	PgdLoad load = {PGD_FROM_NOWHERE,
					.parts = list_make1(palloc0(sizeof(PgdPart)))};
	const PgdCluster *cluster = pgd_store_cluster(contract);

	/*
	 * Where Druid never reads PostgreSQL, only a person can say that this is no
	 * clone.
	 */
	if (pgd_json_get(contract->accepted->settings, "input") &&
		!(cluster->jdbc_url && cluster->jdbc_user))
	{
		pgd_notice_home(contract->id, contract->timeline ? PGD_HOME_ELSEWHERE
														 : PGD_HOME_PROVEN);
		pgd_queue_end(job, "done", NULL);
		return;
	}
	pgd_queue_phase(job, "tasks");
	pgd_queue_add_task(job, contract->accepted->revision, &load);
}

static void
begin(PgdActivity *activity)
{
	PgdJob *job = pgd_queue_job(pgd_activity_id(activity));
	PgdAssessment *assessment;
	PgdContract *contract;

	if (job == NULL || !job->open)
		return;
	if (job->phase == PGD_PHASE_SCAN)
	{
		ask_for_scanner(job);
		return;
	}
	assessment = pgd_notice_look(job->contract);
	contract = assessment ? assessment->contract : NULL;
	if (contract == NULL || (contract->paused && job->kind != PGD_JOB_PROBE))
		pgd_queue_postpone(job, GIVE_WAY_MS);
	else if (job->kind == PGD_JOB_PROBE)
		start_probe(job, contract);
	else if (job->version != contract->accepted->version)
		pgd_queue_cancel(job, psprintf("version %d has replaced it",
									   contract->accepted->version));
	else if (contract->held && job->kind != PGD_JOB_REFRESH)
	{
		/* Whatever ends the quarantine queues a load of everything. */
		pgd_queue_cancel(job, "the contract is quarantined");
		pgd_queue_next_refresh(contract, 0);
	}
	else if (!close_window(job, contract))
		pgd_check(activity, job, contract, scan_inline);
}

/* Is a fault of this kind likely to pass by itself? */
bool
pgd_job_passes(int sqlerrcode)
{
	int category = ERRCODE_TO_CATEGORY(sqlerrcode);

	return category == ERRCODE_CONNECTION_EXCEPTION ||
		   category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_OPERATOR_INTERVENTION;
}

/* Puts the error of one of the job's activities on record. */
void
pgd_job_fault(const PgdJob *job, const PgdActivity *activity, bool of_task)
{
	const ErrorData *error = activity->error;
	PgdContract *contract;

	if (pgd_activity_gave_way(error))
	{
		pgd_queue_wait(job, PGD_WAIT_LOCK, GIVE_WAY_MS);
		return;
	}
	pgd_queue_fault(job, error, !pgd_job_passes(error->sqlerrcode), of_task);
	if (of_task)
		pgd_streams_hold(job->contract, job->version, 0);
	contract = pgd_store_load(job->contract);
	if (contract == NULL)
		return;
	ereport(LOG, (errcode(error->sqlerrcode),
				  errmsg("pg_druid job " INT64_FORMAT " of contract \"%s\": %s",
						 job->id, contract->name, error->message),
				  error->detail ? errdetail("%s", error->detail) : 0));
	if (pgd_queue_job(job->id)->failed)
		pgd_report_failure(contract);

	/* One bucket that will not load must not keep new rows out. */
	if (contract->serving == job->version && job->kind != PGD_JOB_REFRESH)
		pgd_queue_next_refresh(contract, 0);
}

static void
on_job_error(PgdActivity *activity)
{
	PgdJob *job = pgd_queue_job(pgd_activity_id(activity));
	bool expired = scan_expired;

	scan_expired = false;
	if (job == NULL || !job->open)
		return;
	if (expired && activity->kind == &pgd_job_kind)
	{
		ask_for_scanner(job);
		return;
	}
	if (expired)
		*activity->error = (ErrorData){
			.sqlerrcode = ERRCODE_PROGRAM_LIMIT_EXCEEDED,
			.message =
				"reading the source took longer than pg_druid.task_timeout",
			.hint = "Index its time column, or raise the setting."};
	if (job->phase == PGD_PHASE_SCAN &&
		(activity->error->sqlerrcode == ERRCODE_UNDEFINED_TABLE ||
		 activity->error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION ||
		 activity->error->sqlerrcode == ERRCODE_UNDEFINED_OBJECT))
		activity->error->hint =
			"The source is read with an empty search_path. Give a function that it calls one of its own, with ALTER FUNCTION ... SET search_path.";
	if (job->phase == PGD_PHASE_SCAN)
		pgd_queue_phase(job, "check");
	pgd_job_fault(job, activity, job->phase == PGD_PHASE_SCAN);
}

const PgdActivityKind pgd_job_kind = {"job", sizeof(PgdCheck), begin,
									  on_job_error};
const PgdActivityKind pgd_scan_kind = {"scan of job", 0, scan_apart,
									   on_job_error};
