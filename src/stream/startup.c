/*
 * startup.c
 *		Holds back a change to a supervisor until its new tasks are reading.
 *
 * Druid stops a supervisor to suspend, replace or terminate it, and the
 * supervisor then has its tasks publish.  But it learns of a task that it has
 * created only in its next run, a period later.  If it is stopped
 *	before that run		the task reads on.  A suspended successor resumes it and
 *						pauses it at once, and kills it if the pause is lost
 *	during that run		it kills the task, which "failed to return start time"
 *	while a task starts	it kills the task, which cannot pause yet
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "druid/supervisor.h"
#include "stream/round.h"

#define POLL_MS 200

/* A task that is stuck, or has no slot, delays a change at most this long. */
#define MAX_WAIT_MS 10000

static void
look_again(PgdStep *step, bool started)
{
	((PgdRound *) step->runtime)->started = started;
	pgd_step_after(step, started ? 0 : POLL_MS, step->kind->first);
}

static void
on_live_report(PgdStep *step)
{
	look_again(step, !pgd_overlord_read_report(step->answer)->not_started);
}

/* Raises no error for a bad answer, which could then hold the change back for ever. */
static void
on_status(PgdStep *step)
{
	PgdSupervisorStatus *status =
		pgd_supervisor_read_status(step->answer, false);
	int running = ((PgdRound *) step->runtime)->tasks.running;

	/* No task is about to start if the stream is idle, or cannot be reached. */
	if (status->last_started && status->tasks >= running)
		pgd_step_ask(step, pgd_overlord_report(status->last_started),
					 on_live_report);
	else
		look_again(step, status->idle || (running == 0 && status->last_error));
}

/* True if the supervisor cannot be changed yet.  The round then looks again. */
bool
pgd_startup_await(PgdStep *step)
{
	PgdRound *round = step->runtime;
	TimestampTz now = GetCurrentTimestamp();

	if (round->waiting_since == 0)
		round->waiting_since = now;
	if (round->started || round->live == NULL ||
		pgd_supervisor_is_suspended(round->live) || round->tasks.failures > 0 ||
		TimestampDifferenceExceeds(round->waiting_since, now, MAX_WAIT_MS))
		return false;
	pgd_step_ask(step, pgd_supervisor_status(step->definition->datasource),
				 on_status);
	return true;
}
