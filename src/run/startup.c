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

#include "run/startup.h"

#define POLL_MS 200

/* A task that is stuck, or has no slot, holds a change back for so long. */
#define MAX_WAIT_MS 10000

static void
look_again(PgdActivity *activity, bool started)
{
	PgdFindings *found = activity->state;

	found->started = started;
	pgd_activity_sleep(activity, started ? 0 : POLL_MS, found->again);
}

static void
on_live_report(PgdActivity *activity)
{
	look_again(activity, !pgd_json_is(pgd_client_report(activity->answered),
									  "ingestionState", "NOT_STARTED"));
}

/* Raises no error for a bad answer, which could then hold the change back for ever. */
static void
on_status(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *status = pgd_json_parse(pgd_client_text(activity->answered));
	char *task;

	if (round == NULL)
		return;
	task = pgd_supervisor_last_started(status, round->crew.running);
	if (task)
		pgd_round_ask_report(round, task, on_live_report);
	else
		look_again(activity,
				   pgd_supervisor_at_rest(status, round->crew.running));
}

/*
 * True if the supervisor cannot be changed yet.  The round then goes on with
 * again, which must read the spec and the tasks afresh.
 */
bool
pgd_startup_await(const PgdRound *round, PgdStep again)
{
	PgdFindings *found = round->found;
	TimestampTz now = GetCurrentTimestamp();

	if (found->waiting_since == 0)
		found->waiting_since = now;
	if (found->started || found->live == NULL ||
		pgd_json_bool(found->live, "suspended") || round->crew.failures > 0 ||
		TimestampDifferenceExceeds(found->waiting_since, now, MAX_WAIT_MS))
		return false;
	found->again = again;
	pgd_round_ask(round, "/status", NULL, on_status);
	return true;
}
