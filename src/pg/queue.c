/*
 * queue.c
 *		The rows of jobs and of their tasks.
 *
 * A user's transaction only adds a job, so a rollback sends nothing.  All else
 * is the worker's.  A job that fails stays open and is tried again: it ends
 * only when it is done, or when a newer one has taken its purpose.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/text.h"
#include "pg/queue.h"

#define MAX_PASSING_DELAY_S 30
#define LASTING_DELAY_S 60
#define MAX_LASTING_DELAY_S 900

/* Unasked work is followed by nine times as much rest. */
#define REST_FACTOR 9

#define KEPT_JOBS 100

#define TASK_PREFIX "pg_druid_"
#define PROBE_PREFIX TASK_PREFIX "probe_"

static const char *const kinds[] = {"load",	   "change", "refresh", "sweep",
									"reindex", "probe",	 NULL};
static const char *const phases[] = {"check", "scan", "tasks", NULL};

static const char *const stops[] = {"none",		"cancelled", "overdue",
									"rerouted", "refused",	 NULL};
static const char *const waits[] = {
	[PGD_WAIT_LOCK] = "lock",
	[PGD_WAIT_FAULT] = "fault",
	[PGD_WAIT_SUPERVISOR_STOP] = "supervisor_stop",
	[PGD_WAIT_SUPERVISOR_START] = "supervisor_start",
	[PGD_WAIT_SLOT] = "slot",
	[PGD_WAIT_INTERVAL_LOCK] = "interval_lock",
	[PGD_WAIT_LOGIN] = "login",
	[PGD_WAIT_SHUTDOWN] = "shutdown",
	[PGD_WAIT_REPORT] = "report",
	[PGD_WAIT_BROKER] = "broker",
};

/* The caller wakes the worker. */
int64
pgd_queue_add(const PgdContract *contract, PgdJobKind kind, PgdRange range,
			  bool mirror)
{
	return pgd_row_int(
		pgd_sql_first(pgd_sql(
			"INSERT INTO druid.job (contract, version, kind, since, until, mirror) "
			"VALUES ($1, $2, $3, CASE WHEN $4 THEN $5 END, $6, $7) RETURNING id",
			"iitbmmb", contract->id, contract->accepted->version, kinds[kind],
			range.since != PGD_FROM_LOOKBACK, range.since, range.until,
			mirror)),
		"id");
}

/* NULL if it has been unpinned or pruned. */
PgdJob *
pgd_queue_job(int64 id)
{
	PgdRow *row = pgd_sql_first(
		pgd_sql("SELECT * FROM druid.job WHERE id = $1", "l", id));
	PgdJob *job = palloc0(sizeof(PgdJob));

	if (row == NULL)
		return NULL;
	job->id = id;
	job->contract = (int) pgd_row_int(row, "contract");
	job->version = (int) pgd_row_int(row, "version");
	job->kind = pgd_row_enum(row, "kind", kinds);
	job->range.since = pgd_row_null(row, "since")
						   ? PGD_FROM_LOOKBACK
						   : pgd_row_instant(row, "since");
	job->range.until = pgd_row_instant(row, "until");
	job->left = job->range;
	if (!pgd_row_null(row, "done_until"))
		job->left.since = pgd_row_instant(row, "done_until");
	job->window_until = pgd_row_instant(row, "window_until");
	job->mirror = pgd_row_bool(row, "mirror");
	job->open = pgd_row_bool(row, "open");
	job->failed = strcmp(pgd_row_text(row, "state"), "failed") == 0;
	job->phase = pgd_row_enum(row, "phase", phases);
	job->buckets_done = (int) pgd_row_int(row, "buckets_done");
	job->buckets_left = (int) pgd_row_int(row, "buckets_left");
	job->busy_ms = pgd_row_int(row, "busy_ms");
	job->created_at = pgd_row_int(row, "created_at");
	job->attempts = (int) pgd_row_int(row, "attempts");
	return job;
}

/* A wait for a lock stays on show through the attempts, until a scan gets through. */
void
pgd_queue_phase(const PgdJob *job, const char *phase)
{
	pgd_sql(
		"UPDATE druid.job SET phase = $2, started_at = coalesce(started_at, now()), "
		"wait = CASE WHEN wait = 'lock' AND $2 <> 'tasks' THEN wait END, "
		"state = CASE state WHEN 'queued' THEN 'running' ELSE state END WHERE id = $1",
		"lt", job->id, phase);
}

/* Ends a job, and prunes the contract's oldest. */
void
pgd_queue_end(const PgdJob *job, const char *state, const char *note)
{
	pgd_sql(
		"UPDATE druid.job SET state = $2, error = $3, hint = NULL, "
		"sqlstate = NULL, run_at = '-infinity', finished_at = clock_timestamp() "
		"WHERE id = $1",
		"ltt", job->id, state, note);
	pgd_sql("DELETE FROM druid.job j WHERE id IN (SELECT id FROM druid.job "
			"WHERE contract = $1 AND NOT open ORDER BY id DESC OFFSET $2) "
			"AND NOT EXISTS (SELECT FROM druid.task WHERE job = j.id)",
			"ii", job->contract, KEPT_JOBS);
}

/* Tasks that Druid may have stay until they are seen to have stopped. */
void
pgd_queue_cancel(const PgdJob *job, const char *reason)
{
	pgd_queue_drop_unsent(job);
	pgd_sql("UPDATE druid.task SET stop = $2 WHERE job = $1", "lt", job->id,
			stops[PGD_STOP_CANCELLED]);
	pgd_queue_end(job, "cancelled", reason);
}

/*
 * Records why a job is held up, and when to try again.  The fault of a task
 * stays on show until a task succeeds; any other, until Druid next answers.
 */
void
pgd_queue_fault(const PgdJob *job, const ErrorData *error, bool lasting,
				bool of_task)
{
	int doubled = 1 << Min(job->attempts, 10);
	bool failed = lasting || job->attempts + 1 >= PGD_PATIENCE;

	/* To try a task again is to read its rows again, so that is done seldom. */
	int delay = lasting || (failed && of_task)
					? Min(LASTING_DELAY_S * doubled, MAX_LASTING_DELAY_S)
					: Min(doubled, MAX_PASSING_DELAY_S);

	pgd_sql(
		"UPDATE druid.job SET attempts = attempts + 1, sqlstate = $2, error = $3, "
		"hint = $4, task_failed = $5, run_at = $6, wait = NULL, state = CASE WHEN open AND $7 "
		"THEN 'failed' ELSE state END WHERE id = $1",
		"ltttbTb", job->id, unpack_sql_state(error->sqlerrcode),
		error->detail ? psprintf("%s: %s", error->message, error->detail)
					  : error->message,
		error->hint, of_task,
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay * 1000),
		failed);
}

void
pgd_queue_postpone(const PgdJob *job, int ms)
{
	pgd_sql("UPDATE druid.job SET run_at = $2 WHERE id = $1", "lT", job->id,
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ms));
}

/* Postpones a job, and shows why. */
void
pgd_queue_wait(const PgdJob *job, PgdWait wait, int ms)
{
	pgd_sql(
		"UPDATE druid.job SET run_at = $2, wait = $3, wait_detail = NULL WHERE id = $1",
		"lTt", job->id, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ms),
		waits[wait]);
}

/* Shows why the worker has not taken up a contract's new jobs. */
void
pgd_queue_wait_unnoticed(int contract, PgdWait wait, const char *detail)
{
	pgd_sql(
		"UPDATE druid.job SET wait = $2, wait_detail = $3 WHERE contract = $1 AND open "
		"AND NOT noticed AND (wait, wait_detail) IS DISTINCT FROM ($2, $3)",
		"itt", contract, waits[wait], detail);
}

/* Shows what a task waits for, in place of what its job last did. */
void
pgd_queue_task_wait(const PgdTask *task, PgdWait wait, const char *detail)
{
	pgd_sql(
		"WITH job AS (UPDATE druid.job SET wait = NULL WHERE id = $4 AND wait IS NOT NULL) "
		"UPDATE druid.task SET wait = $2, wait_detail = $3 WHERE id = $1 "
		"AND (wait, wait_detail) IS DISTINCT FROM ($2, $3)",
		"tttl", task->id, waits[wait], detail, task->job);
}

void
pgd_queue_stop_task(PgdTask *task, PgdStop stop, char *detail)
{
	task->stop = stop;
	task->stop_detail = detail;
	pgd_sql("UPDATE druid.task SET stop = $2, stop_detail = $3 WHERE id = $1",
			"ttt", task->id, stops[stop], detail);
}

void
pgd_queue_recovered(const PgdJob *job)
{
	if (job->attempts > 0)
		pgd_sql(
			"UPDATE druid.job SET state = 'running', attempts = 0, error = NULL, "
			"hint = NULL, sqlstate = NULL WHERE id = $1 AND open "
			"AND NOT task_failed",
			"l", job->id);
}

void
pgd_queue_next_refresh(const PgdContract *contract, int64 busy_ms)
{
	int64 period =
		(int64) (pgd_json_real(contract->seen->settings, "refresh") * 1000);

	pgd_sql("UPDATE druid.progress SET refresh_at = CASE WHEN $2 THEN $3 END "
			"WHERE contract = $1",
			"ibT", contract->id, period > 0,
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
										Max(period, REST_FACTOR * busy_ms)));
}

/* Druid knows a task by its id alone, so no copy of us may ever repeat one. */
void
pgd_queue_add_task(const PgdJob *job, int revision, const PgdLoad *load)
{
	pgd_sql("INSERT INTO druid.task (id, job, contract, revision, load) "
			"VALUES ($1, $2, $3, $4, $5)",
			"tliij",
			psprintf("%s" INT64_FORMAT "_%s",
					 job->kind == PGD_JOB_PROBE ? PROBE_PREFIX : TASK_PREFIX,
					 job->id, pgd_text_random(8)),
			job->id, job->contract, revision,
			pgd_record_write(&pgd_load_record, load));
}

/* Is it the id of a task that some pg_druid has sent? */
bool
pgd_queue_is_task(const char *id)
{
	return strncmp(id, TASK_PREFIX, strlen(TASK_PREFIX)) == 0;
}

/* A probe names a datasource, but writes nothing to it. */
bool
pgd_queue_is_probe(const char *id)
{
	return id && strncmp(id, PROBE_PREFIX, strlen(PROBE_PREFIX)) == 0;
}

PgdTask *
pgd_queue_task(const char *id)
{
	PgdRow *row = pgd_sql_first(
		pgd_sql("SELECT * FROM druid.task WHERE id = $1", "t", id));
	PgdTask *task = palloc(sizeof(PgdTask));

	if (row == NULL)
		return NULL;
	*task =
		(PgdTask){pgd_row_text(row, "id"),
				  pgd_row_int(row, "job"),
				  (int) pgd_row_int(row, "revision"),
				  pgd_record_read(&pgd_load_record, pgd_row_json(row, "load")),
				  pgd_row_int(row, "sent_at"),
				  pgd_row_text(row, "reader"),
				  pgd_row_enum(row, "stop", stops),
				  pgd_row_text(row, "stop_detail"),
				  pgd_row_int(row, "ended_at"),
				  pgd_row_int(row, "route")};
	return task;
}

/* This is also what makes its tokens worthless. */
void
pgd_queue_drop_task(const PgdTask *task)
{
	pgd_sql("DELETE FROM druid.task WHERE id = $1", "t", task->id);
}

void
pgd_queue_drop_unsent(const PgdJob *job)
{
	pgd_sql("DELETE FROM druid.task WHERE job = $1 AND sent_at IS NULL", "l",
			job->id);
}
