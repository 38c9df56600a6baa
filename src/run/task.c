/*
 * task.c
 *		Follows one task at the Overlord until it has ended.
 *
 * A task that fails is never sent again: it may have published, and the source
 * may have moved.  Its job compares again instead.  A task is given up only
 * once it has been seen to stop, so a bucket never has two.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/text.h"
#include "druid/failure.h"
#include "model/filefeed.h"
#include "pg/streams.h"
#include "run/errand.h"
#include "run/job.h"
#include "run/logins.h"
#include "run/notice.h"
#include "run/send.h"
#include "run/shared.h"
#include "run/task.h"
#include "run/verify.h"

/* A task's report can come a little after its status. */
#define REPORT_WAIT_MS 5000

/* A task that runs longer than this is asked how far it has come. */
#define PROGRESS_AFTER_MS 10000

/* A task that waits longer for its lock may be waiting for a stream to publish. */
#define LOCK_WAIT_MS 3000

static void follow(PgdActivity *activity);

static void
on_shut_down(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);

	if (errand == NULL)
		return;
	if (pgd_client_status(activity->answered) != 404)
		pgd_client_check(activity->answered);
	errand->memory->shut_down = true;
	pgd_activity_sleep(activity, 0, follow);
}

static bool
is_rerouted(const PgdErrand *errand)
{
	return errand->task->route != pgd_errand_route(errand);
}

/*
 * Shows what a running task waits for, and marks it to be shut down if it must
 * be.  Druid would retry a bad address or login for minutes, whatever is mended.
 */
static void
assess_running(const PgdErrand *errand, const Jsonb *status)
{
	PgdTask *task = errand->task;
	char *refusal = NULL;
	bool certain = false;

	if (task->load->parts && !is_rerouted(errand))
		refusal = pgd_logins_refusal(
			errand->cluster, Max(task->sent_at, errand->memory->queued_at),
			&certain);

	if (!task->stop && is_rerouted(errand))
		pgd_queue_stop_task(task, PGD_STOP_REROUTED, NULL);
	else if (!task->stop && refusal && certain)
		pgd_queue_stop_task(task, PGD_STOP_REFUSED, refusal);
	else if (!task->stop && pgd_errand_overdue(errand))
		pgd_queue_stop_task(task, PGD_STOP_OVERDUE, NULL);

	if (task->stop)
		pgd_queue_task_wait(task, PGD_WAIT_SHUTDOWN, NULL);
	else if (pgd_json_is(status, "runnerStatusCode", "PENDING"))
		pgd_queue_task_wait(task, PGD_WAIT_SLOT, NULL);
	else if (pgd_json_is(status, "runnerStatusCode", "WAITING"))
		pgd_queue_task_wait(task, PGD_WAIT_INTERVAL_LOCK, NULL);
	else
		pgd_queue_task_wait(task, refusal ? PGD_WAIT_LOGIN : PGD_WAIT_NONE,
							refusal);
}

/* Only for show, so an answer without the count is no fault. */
static void
on_progress(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	int64 rows = pgd_json_int(pgd_client_report(activity->answered),
							  "rowStats.totals.buildSegments.processed");

	if (errand == NULL)
		return;
	pgd_sql(
		"UPDATE druid.task SET rows_read = $2 WHERE id = $1 AND rows_read < $2",
		"tl", errand->task->id, Min(rows, pgd_load_rows(errand->task->load)));
	pgd_errand_pause(errand, errand->task->sent_at, follow);
}

static void
on_running(PgdErrand *errand, const Jsonb *status)
{
	PgdTask *task = errand->task;

	if (!pgd_json_is(status, "runnerStatusCode", "RUNNING"))
		errand->memory->queued_at = GetCurrentTimestamp();
	if (pgd_json_is(status, "runnerStatusCode", "WAITING") &&
		errand->job->open &&
		TimestampDifferenceExceeds(task->sent_at, GetCurrentTimestamp(),
								   LOCK_WAIT_MS))
	{
		pgd_streams_hold(errand->contract->id, errand->job->version,
						 errand->job->id);
		pgd_shared_wake(MyDatabaseId, 0);
	}
	pgd_queue_recovered(errand->job);
	assess_running(errand, status);
	if (task->stop && !errand->memory->shut_down)
		pgd_errand_ask(errand, task->id, "shutdown", pgd_json("{}"),
					   on_shut_down);
	else if (list_length(task->load->parts) > 1 &&
			 TimestampDifferenceExceeds(
				 Max(task->sent_at, errand->memory->queued_at),
				 GetCurrentTimestamp(), PROGRESS_AFTER_MS))
		pgd_errand_ask(errand, task->id, "reports", NULL, on_progress);
	else
		pgd_errand_pause(errand, task->sent_at, follow);
}

/* The task has ended, because we asked it to. */
static void
on_stopped(const PgdErrand *errand)
{
	PgdStop stop = errand->task->stop;

	errand->memory->over = true;
	if (!errand->job->open || is_rerouted(errand) ||
		stop == PGD_STOP_REROUTED || stop == PGD_STOP_CANCELLED)
		pgd_queue_drop_task(errand->task);
	else if (stop == PGD_STOP_OVERDUE)
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("the task did not finish within pg_druid.task_timeout"),
			 errhint(
				 "Check that Druid has free task slots, or raise the setting.")));
	else
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PASSWORD),
			 errmsg("PostgreSQL refused Druid's JDBC login: %s",
					errand->task->stop_detail),
			 errhint(
				 "Check jdbc_user and jdbc_password in the user mapping, the "
				 "database in jdbc_url, and pg_hba.conf.")));
}

static void
on_failure_report(PgdActivity *activity)
{
	PgdMemory *memory = activity->state;
	Jsonb *report = pgd_client_report(activity->answered);
	char *trace = pgd_json_text(report, "errorMsg");
	PgdErrand *errand = pgd_errand_open(activity);

	if (errand == NULL)
		return;
	if (trace == NULL)
		trace = memory->failure;
	each (Jsonb, event,
		  pgd_json_items(report, "unparseableEvents.buildSegments"))
		trace = psprintf("%s\nCaused by: %s", trace,
						 pgd_text_join(pgd_json_texts(event, "details"), "; "));
	if (errand->task->load->origin == PGD_FROM_FILES &&
		pgd_filefeed_absent(errand->definition, trace))
	{
		pgd_verify(errand, NULL);
		return;
	}
	memory->over = true;
	pgd_failure_raise("Druid's task failed", trace, activity->answered->secrets,
					  ERRCODE_CONNECTION_EXCEPTION);
}

/* For a task whose report turns out to have no cause. */
static void
remember_failure(const PgdErrand *errand, const Jsonb *status)
{
	char *failure = pgd_json_text(status, "errorMsg");

	strlcpy(errand->memory->failure,
			pgd_text_clip(failure ? failure : "No cause is given.", 1000),
			sizeof(errand->memory->failure));
}

/* A parallel task says only that a phase failed; its subtask knows why. */
static void
on_subtasks(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	char *failed = activity->key;

	if (errand == NULL)
		return;
	each (Jsonb, other,
		  pgd_json_items(pgd_client_answer(activity->answered, "array"), ""))
		if (pgd_json_is(other, "groupId", activity->key) &&
			pgd_json_is(other, "statusCode", "FAILED") &&
			pgd_json_text(other, "id") &&
			!pgd_json_is(other, "id", activity->key))
		{
			failed = pgd_json_text(other, "id");
			remember_failure(errand, other);
		}
	pgd_errand_ask(errand, failed, "reports", NULL, on_failure_report);
}

static void
on_failed(const PgdErrand *errand, const Jsonb *status)
{
	if (is_rerouted(errand))
	{
		pgd_queue_drop_task(errand->task);
		return;
	}

	remember_failure(errand, status);
	if (strstr(errand->memory->failure, "phase"))
		pgd_activity_ask(
			errand->activity, errand->cluster, PGD_OVERLORD,
			psprintf(
				"/druid/indexer/v1/tasks?state=complete&max=100&datasource=%s",
				pgd_client_escape(errand->definition->datasource)),
			NULL, on_subtasks);
	else
		pgd_errand_ask(errand, errand->task->id, "reports", NULL,
					   on_failure_report);
}

static void
on_success_report(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	int status = pgd_client_status(activity->answered);
	Jsonb *report = pgd_client_report(activity->answered);
	Jsonb *counts = pgd_json_get(report, "rowStats.buildSegments");

	if (errand == NULL)
		return;
	if (counts == NULL)
		counts = pgd_json_get(report, "rowStats.totals.buildSegments");
	if (counts)
	{
		errand->memory->confirmed =
			pgd_json_bool(report, "segmentAvailabilityConfirmed");
		pgd_verify(errand, counts);
		return;
	}
	if (status != 404)
		pgd_client_check(activity->answered);
	if (!TimestampDifferenceExceeds(errand->memory->ended_at,
									GetCurrentTimestamp(), REPORT_WAIT_MS))
	{
		pgd_queue_task_wait(errand->task, PGD_WAIT_REPORT, NULL);
		pgd_errand_pause(errand, errand->memory->ended_at, follow);
		return;
	}
	errand->memory->over = true;
	ereport(
		ERROR,
		(errcode(ERRCODE_CONNECTION_EXCEPTION),
		 errmsg(
			 "Druid has no report of the task, so its row counts are unknown"),
		 errhint("If this does not pass, check druid.indexer.logs.")));
}

/*
 * After a failover or a recovery to a point in time, Druid may hold loads that
 * this ledger never heard of.  A load compares the two.
 */
static void
on_proven(const PgdErrand *errand)
{
	if (errand->contract->timeline != 0)
		pgd_queue_add(errand->contract, PGD_JOB_LOAD, PGD_ALL_TIME, false);
	pgd_notice_home(errand->contract->id, PGD_HOME_PROVEN);
	pgd_queue_drop_task(errand->task);
	pgd_queue_end(errand->job, "done", NULL);
}

static void
on_succeeded(const PgdErrand *errand, const Jsonb *status)
{
	PgdMemory *memory = errand->memory;
	char *created = pgd_json_text(status, "createdTime");
	char *remark = pgd_json_text(status, "errorMsg");
	PgdLoad *load = errand->task->load;

	/*
	 * With no row to cut ranges by, it has no report and has replaced nothing.
	 */
	if (remark && strstr(remark, "No valid rows") && !load->unpartitioned)
	{
		load->unpartitioned = true;
		pgd_queue_add_task(errand->job, errand->task->revision, load);
		pgd_queue_drop_task(errand->task);
		return;
	}
	if (load->origin == PGD_FROM_NOWHERE)
	{
		on_proven(errand);
		return;
	}

	/* On record, as a worker that takes turns may not see a wait through. */
	memory->ended_at = errand->task->ended_at;
	if (memory->ended_at == 0)
	{
		memory->ended_at = GetCurrentTimestamp();
		pgd_sql("UPDATE druid.task SET ended_at = $2 WHERE id = $1", "tT",
				errand->task->id, memory->ended_at);
	}
	memory->duration_ms = Max(0, pgd_json_int(status, "duration"));
	strlcpy(memory->created, created ? created : "", sizeof(memory->created));
	pgd_errand_ask(errand, errand->task->id, "reports", NULL,
				   on_success_report);
}

static void
on_status(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	Jsonb *status = NULL;

	if (errand == NULL)
		return;
	if (pgd_client_status(activity->answered) != 404)
		status = pgd_json_get(pgd_client_answer(activity->answered, "object"),
							  "status");

	if (pgd_json_is(status, "statusCode", "RUNNING"))
		on_running(errand, status);
	else if (errand->task->stop)
		on_stopped(errand);
	else if (pgd_json_is(status, "statusCode", "FAILED"))
		on_failed(errand, status);
	else if (pgd_json_is(status, "statusCode", "SUCCESS"))
		on_succeeded(errand, status);
	else if (pgd_client_status(activity->answered) == 404 &&
			 errand->memory->accepted)
		ereport(
			ERROR,
			(errcode(ERRCODE_PROTOCOL_VIOLATION),
			 errmsg("the Overlord accepted the task, but does not know it"),
			 errhint(
				 "If this does not pass, check that option overlord of the server leads to one cluster.")));
	else if (pgd_client_status(activity->answered) == 404)
		pgd_send(errand); /* it never arrived */
	else
		ereport(
			ERROR,
			(errcode(ERRCODE_PROTOCOL_VIOLATION),
			 errmsg("the Overlord's answer has no status for the task"),
			 errhint(
				 "If this does not pass, check option overlord of the server.")));
}

static void
follow(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);

	if (errand && errand->task->sent_at == 0)
		pgd_send(errand);
	else if (errand)
		pgd_errand_ask(errand, errand->task->id, "status", NULL, on_status);
}

static void
on_task_error(PgdActivity *activity)
{
	PgdTask *task = pgd_queue_task(activity->key);
	PgdJob *job = task ? pgd_queue_job(task->job) : NULL;
	int code = activity->error->sqlerrcode;
	bool over = ((PgdMemory *) activity->state)->over &&
				!pgd_activity_gave_way(activity->error);

	if (job == NULL)
		return;
	if (over)
	{
		pgd_queue_drop_task(task);

		/*
		 * Only a bad row is this task's own; any other cause awaits the rest
		 * too.
		 */
		if (code != ERRCODE_DATA_EXCEPTION)
			pgd_queue_drop_unsent(job);
	}

	/*
	 * Druid reads another database, and once read this one: we may be a clone.
	 */
	if (over && code == ERRCODE_UNDEFINED_DATABASE &&
		pgd_row_int(
			pgd_sql_first(pgd_sql_lookup("progress", &job->contract, 1)),
			"serving"))
	{
		pgd_notice_home(job->contract, job->kind == PGD_JOB_PROBE
										   ? PGD_HOME_ELSEWHERE
										   : PGD_HOME_DOUBTFUL);
		if (job->kind == PGD_JOB_PROBE)
			pgd_queue_end(job, "cancelled", activity->error->message);
	}
	else
		pgd_job_fault(job, activity, over);
}

const PgdActivityKind pgd_task_kind = {"task", sizeof(PgdMemory), follow,
									   on_task_error};
