/*
 * activity.c
 *		How the worker does many things at once.
 *
 * An activity is a chain of steps.  Each step is one short transaction, which
 * may arrange a call to Druid or a pause before the next.  A call is sent only
 * after the commit, so nothing reaches Druid that is not on record, and no
 * transaction is open while Druid thinks.
 *
 * All that matters is in the tables: an activity can be dropped between any two
 * steps, and begins again from its first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "pg/sql.h"
#include "run/activity.h"
#include "run/guc.h"
#include "run/watchdog.h"

#define FIRST_RETRY_MS 100
#define LAST_RETRY_MS 30000
#define LAST_LOCK_RETRY_MS 1000
#define REPORTED_WAITS 8

/* A query reads data, where any other request reads only Druid's state. */
#define QUERY_TIMEOUT_FACTOR 10

PgdActivity *
pgd_activity_new(const PgdActivityKind *kind, const char *key)
{
	MemoryContext context = AllocSetContextCreate(
		TopMemoryContext, "pg_druid activity", ALLOCSET_SMALL_SIZES);
	PgdActivity *activity =
		MemoryContextAllocZero(context, sizeof(PgdActivity));

	activity->kind = kind;
	activity->key = MemoryContextStrdup(context, key);
	activity->context = context;
	activity->state = MemoryContextAllocZero(context, kind->state_size);
	activity->next = kind->first;
	return activity;
}

void
pgd_activity_free(PgdActivity *activity)
{
	MemoryContextDelete(activity->context);
}

int64
pgd_activity_id(const PgdActivity *activity)
{
	return strtoll(activity->key, NULL, 10);
}

/* Was the error only that someone else needed, or had, a lock? */
bool
pgd_activity_gave_way(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

/* Returns the error that it ended with, in the caller's context, or NULL. */
ErrorData *
pgd_activity_transaction(void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	pgd_watchdog_enter(true);
	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		PushActiveSnapshot(GetTransactionSnapshot());
		work(arg);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();

	/* Any other cancel, such as a remote statement_timeout, is a fault. */
	if (pgd_watchdog_leave() && error &&
		error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		error->sqlerrcode = ERRCODE_LOCK_NOT_AVAILABLE;
	MemoryContextSwitchTo(caller);
	return error;
}

static void
check_installed(void *installed)
{
	*(bool *) installed = pgd_sql_installed();
}

/*
 * Logs an error, unless a lock or DROP EXTENSION explains it.  True if it did.
 */
bool
pgd_activity_warn(const char *attempt, const ErrorData *error)
{
	bool installed = true;

	if (pgd_activity_gave_way(error))
		return false;
	pgd_activity_transaction(check_installed, &installed);
	if (installed)
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("pg_druid could not %s: %s", attempt, error->message)));
	return installed;
}

static void
drop_call(PgdCall **call)
{
	if (*call)
		MemoryContextDelete((*call)->context);
	*call = NULL;
}

static void
take_step(void *arg)
{
	PgdActivity *activity = arg;
	PgdStep step = activity->next;

	activity->next = NULL;
	step(activity);
}

static bool
try_step(PgdActivity *activity, PgdStep step)
{
	ErrorData *error;

	activity->next = step;
	activity->wake_at = 0;
	error = pgd_activity_transaction(take_step, activity);
	if (error == NULL)
		return true;
	drop_call(&activity->call);
	activity->error = error;
	return false;
}

/* After an error: begins again from the first step, after ever longer pauses. */
void
pgd_activity_restart(PgdActivity *activity)
{
	memset(activity->state, 0, activity->kind->state_size);
	pgd_activity_sleep(activity,
					   Min(FIRST_RETRY_MS << Min(activity->failures, 10),
						   pgd_activity_gave_way(activity->error)
							   ? LAST_LOCK_RETRY_MS
							   : LAST_RETRY_MS),
					   activity->kind->first);
	activity->failures++;
}

static void
run_step(PgdActivity *activity)
{
	pgstat_report_activity(
		STATE_RUNNING, psprintf("%s %s", activity->kind->name, activity->key));
	activity->answered = activity->call;
	activity->call = NULL;
	if (!try_step(activity, activity->next) &&
		!(activity->kind->on_error &&
		  try_step(activity, activity->kind->on_error)))
	{
		/* There is nowhere to record it. */
		pgd_activity_warn(
			psprintf("go on with %s %s", activity->kind->name, activity->key),
			activity->error);
		pgd_activity_restart(activity);
	}
	drop_call(&activity->answered);
}

/* Takes the steps that are ready.  False once the activity is over. */
bool
pgd_activity_advance(PgdActivity *activity, TimestampTz now)
{
	while (activity->next &&
		   (activity->call ? pgd_client_advance(activity->call)
						   : activity->wake_at <= now))
		run_step(activity);
	return activity->next != NULL;
}

/* Shows in pg_stat_activity what the first few are waiting for. */
void
pgd_activity_report_waits(const List *activities)
{
	List *waits = NIL;

	each (PgdActivity, activity, activities)
	{
		if (list_length(waits) == REPORTED_WAITS)
		{
			waits = lappend(waits, psprintf("%d more", list_length(activities) -
														   REPORTED_WAITS));
			break;
		}
		waits = lappend(waits, psprintf("%s %s waits for %s",
										activity->kind->name, activity->key,
										activity->call
											? pgd_client_service(activity->call)
											: "its next step"));
	}
	pgstat_report_activity(STATE_IDLE, waits ? pgd_text_join(waits, "; ")
											 : "nothing is due");
}

void
pgd_activity_sleep(PgdActivity *activity, long ms, PgdStep next)
{
	activity->next = next;
	activity->wake_at =
		ms ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ms) : 0;
}

static void
arrange_call(PgdActivity *activity, const PgdCluster *cluster,
			 PgdService service, const char *path, const Jsonb *body,
			 int timeout_ms, PgdStep next)
{
	MemoryContext step = MemoryContextSwitchTo(AllocSetContextCreate(
		activity->context, "pg_druid call", ALLOCSET_SMALL_SIZES));

	activity->call = pgd_client_call(cluster, service, path, body, timeout_ms);
	activity->next = next;
	MemoryContextSwitchTo(step);
}

/* A POST if there is a body, else a GET. */
void
pgd_activity_ask(PgdActivity *activity, const PgdCluster *cluster,
				 PgdService service, const char *path, const Jsonb *body,
				 PgdStep next)
{
	arrange_call(activity, cluster, service, path, body,
				 pgd_guc_request_timeout, next);
}

/* A native or an SQL query for the Broker. */
void
pgd_activity_query(PgdActivity *activity, const PgdCluster *cluster,
				   const Jsonb *query, PgdStep next)
{
	bool native = pgd_json_get(query, "queryType") != NULL;

	arrange_call(activity, cluster, PGD_BROKER,
				 native ? "/druid/v2" : "/druid/v2/sql", query,
				 pgd_guc_request_timeout * (native ? QUERY_TIMEOUT_FACTOR : 1),
				 next);
}
