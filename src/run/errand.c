/*
 * errand.c
 *		What the steps of a task (task.c, verify.c) have in common.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/text.h"
#include "run/errand.h"
#include "run/guc.h"

/* A pause is a part of the time waited so far, and may be added to a load. */
#define PAUSE_DIVISOR 20
#define MIN_PAUSE_MS 100
#define MAX_PAUSE_MS 30000

/* NULL if the task is gone, or its contract is paused. */
PgdErrand *
pgd_errand_open(PgdActivity *activity)
{
	PgdErrand *errand = palloc0(sizeof(PgdErrand));
	PgdTask *task = pgd_queue_task(activity->key);

	if (task == NULL)
		return NULL;
	errand->job = pgd_queue_job(task->job);
	errand->contract =
		errand->job ? pgd_store_load(errand->job->contract) : NULL;
	if (errand->contract == NULL)
		pgd_queue_drop_task(task);
	if (errand->contract == NULL || errand->contract->copy ||
		(errand->contract->paused && errand->job->kind != PGD_JOB_PROBE))
		return NULL;

	errand->activity = activity;
	errand->memory = activity->state;
	errand->task = task;
	errand->definition = pgd_store_revision(errand->contract, task->revision);
	errand->cluster = pgd_store_cluster(errand->contract);
	errand->intervals =
		pgd_load_intervals(errand->definition, task->load->tallies);
	return errand;
}

/* Asks the Overlord about a task. */
void
pgd_errand_ask(const PgdErrand *errand, const char *task, const char *what,
			   const Jsonb *body, PgdStep next)
{
	pgd_activity_ask(
		errand->activity, errand->cluster, PGD_OVERLORD,
		psprintf("/druid/indexer/v1/task/%s/%s", pgd_client_escape(task), what),
		body, next);
}

void
pgd_errand_pause(const PgdErrand *errand, TimestampTz since, PgdStep next)
{
	long ms = TimestampDifferenceMilliseconds(since, GetCurrentTimestamp()) /
			  PAUSE_DIVISOR;

	pgd_activity_sleep(errand->activity,
					   Max(MIN_PAUSE_MS, Min(ms, MAX_PAUSE_MS)), next);
}

/* Stands for the way by which the task would reach PostgreSQL, if sent now. */
int64
pgd_errand_route(const PgdErrand *errand)
{
	const PgdCluster *cluster = errand->cluster;

	if (errand->task->load->parts == NIL)
		return 0;
	return (int64) pgd_text_hash(pgd_json_print(
		pgd_json("[%s,%s,%s,%s]", errand->task->id, cluster->jdbc_url,
				 cluster->jdbc_user, cluster->jdbc_password)));
}

bool
pgd_errand_overdue(const PgdErrand *errand)
{
	return TimestampDifferenceExceeds(
		errand->task->sent_at, GetCurrentTimestamp(), pgd_guc_task_timeout);
}
