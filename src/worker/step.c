/*
 * step.c
 *		Runs each piece of the worker's work as a chain of steps.
 *
 * A step is one short transaction, which may arrange a request to Druid or a
 * pause before the next.  A request is sent only after the commit, so nothing
 * reaches Druid that is not on record, and no transaction is open while Druid
 * works.
 *
 * All lasting state is in the tables: work can be dropped between any two
 * steps, and begins again from its first, which goes by the stored state.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/binding.h"
#include "catalog/extension.h"
#include "catalog/progress.h"
#include "druid/broker.h"
#include "util/guc.h"
#include "util/text.h"
#include "worker/lock_yield.h"
#include "worker/step.h"

#define REPORTED_WAITS 8

/* For a request that reads rows, where any other reads only Druid's state. */
#define QUERY_TIMEOUT_FACTOR 10

/* New work, which lasts until pgd_step_free(). */
PgdStep *
pgd_step_new(const PgdWorkKind *kind, const char *key)
{
	MemoryContext context = AllocSetContextCreate(
		TopMemoryContext, "pg_druid work", ALLOCSET_SMALL_SIZES);
	PgdStep *step = MemoryContextAllocZero(context, sizeof(PgdStep));

	step->kind = kind;
	step->key = MemoryContextStrdup(context, key);
	step->id = strtoll(key, NULL, 10);
	step->context = context;
	step->runtime = MemoryContextAllocZero(context, kind->runtime_size);
	step->next = kind->first;
	return step;
}

void
pgd_step_free(PgdStep *step)
{
	MemoryContextDelete(step->context);
}

/*
 * Runs work in a transaction that is cancelled if it blocks anyone.  Returns
 * its error, in the caller's memory context, or NULL.
 */
ErrorData *
pgd_step_transaction(void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	pgd_lock_yield_enter(true);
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
	if (pgd_lock_yield_leave() && error &&
		error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		error->sqlerrcode = ERRCODE_LOCK_NOT_AVAILABLE;
	MemoryContextSwitchTo(caller);
	return error;
}

static void
check_installed(void *installed)
{
	*(bool *) installed = pgd_extension_is_installed();
}

/* Logs an error and returns true, unless a lock or DROP EXTENSION caused it. */
bool
pgd_step_warn(const char *attempt, const ErrorData *error)
{
	bool installed = true;

	if (pgd_retry_is_lock_conflict(error->sqlerrcode))
		return false;
	pgd_step_transaction(check_installed, &installed);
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
	PgdStep *step = arg;
	const PgdWorkKind *kind = step->kind;
	PgdStepFunction function = step->next;
	bool recovering = function == kind->on_error;

	step->next = NULL;
	step->job = NULL;
	step->task = NULL;
	step->stream = NULL;
	step->contract = NULL;
	step->definition = NULL;
	step->cluster = NULL;
	if (kind->load && !recovering && !kind->load(step))
		return;
	function(step);
	if (kind->save)
		kind->save(step);
}

static bool
try_step(PgdStep *step, PgdStepFunction function)
{
	ErrorData *error;

	step->next = function;
	step->wake_at = 0;
	error = pgd_step_transaction(take_step, step);
	if (error == NULL)
		return true;
	drop_call(&step->call);
	step->error = error;
	return false;
}

/* After an error: begins again from the first step, after ever longer pauses. */
void
pgd_step_restart(PgdStep *step)
{
	memset(step->runtime, 0, step->kind->runtime_size);
	pgd_step_after(step,
				   pgd_retry_after(PGD_RETRY_STEP, step->error->sqlerrcode,
								   step->failures++)
					   .delay_ms,
				   step->kind->first);
}

static void
run_step(PgdStep *step)
{
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("%s %s", step->kind->name, step->key));
	step->answer = step->call;
	step->call = NULL;

	if (!try_step(step, step->next) && !try_step(step, step->kind->on_error))
	{
		/* There is nowhere to record it. */
		pgd_step_warn(psprintf("go on with %s %s", step->kind->name, step->key),
					  step->error);
		pgd_step_restart(step);
	}
	drop_call(&step->answer);
}

/* Takes the steps that are ready.  False once the work is over. */
bool
pgd_step_advance(PgdStep *step, TimestampTz now)
{
	while (step->next &&
		   (step->call ? pgd_client_advance(step->call) : step->wake_at <= now))
		run_step(step);
	return step->next != NULL;
}

/* Shows in pg_stat_activity what the first few are waiting for. */
void
pgd_step_report_waits(const List *steps)
{
	List *waits = NIL;

	foreach_ptr(PgdStep, step, steps)
	{
		if (list_length(waits) == REPORTED_WAITS)
		{
			waits = lappend(waits, psprintf("%d more", list_length(steps) -
														   REPORTED_WAITS));
			break;
		}
		waits = lappend(
			waits, psprintf("%s %s waits for %s", step->kind->name, step->key,
							step->call ? pgd_client_service(step->call)
									   : "its next step"));
	}
	pgstat_report_activity(STATE_IDLE, waits ? pgd_text_join(waits, "; ")
											 : "nothing is due");
}

/* Arranges the next step, after a pause. */
void
pgd_step_after(PgdStep *step, long ms, PgdStepFunction next)
{
	step->next = next;
	step->wake_at =
		ms ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ms) : 0;
}

/* Arranges a request to the contract's server, and the step that gets its answer. */
void
pgd_step_ask(PgdStep *step, PgdDruidRequest request, PgdStepFunction next)
{
	const PgdCluster *cluster =
		step->cluster ? step->cluster : pgd_contract_cluster(step->contract);
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
		step->context, "pg_druid call", ALLOCSET_SMALL_SIZES));

	step->call =
		pgd_client_call(cluster, request,
						pgd_guc_request_timeout *
							(request.reads_rows ? QUERY_TIMEOUT_FACTOR : 1));
	step->next = next;
	MemoryContextSwitchTo(caller);
}

/* The same, for a query to the Broker. */
void
pgd_step_query(PgdStep *step, const Jsonb *query, PgdStepFunction next)
{
	pgd_step_ask(step, pgd_broker_request(query), next);
}

/* Frees *kept, and sets it to a copy of json that lasts as long as the work. */
void
pgd_step_keep(const PgdStep *step, Jsonb **kept, const Jsonb *json)
{
	if (*kept)
		pfree(*kept);
	*kept = json ? memcpy(MemoryContextAlloc(step->context, VARSIZE(json)),
						  json, VARSIZE(json))
				 : NULL;
}

/*
 * True if a probe has shown that this database is no clone; if not, has one
 * queued.  A clone must not write to the original's datasource.  A task that
 * reads PostgreSQL needs a token, which a clone could not supply; any other
 * change must ask this first.
 */
bool
pgd_step_is_no_clone(const PgdStep *step)
{
	if (step->contract->proved_at >= PgStartTime)
		return true;
	pgd_binding_set_clone_status(step->contract->id, PGD_CLONE_MAYBE);
	return false;
}

/*
 * To be called before anything is written to the step's version, after which a
 * breaking change makes a new one.  The first time, it takes the contract's lock,
 * and returns false if DDL has changed the contract since the step's revision.
 */
bool
pgd_step_begin_writing(PgdStep *step)
{
	int id = step->contract->id;

	if (step->contract->sent >= step->definition->version)
		return true;
	pgd_contract_lock_or_yield(id);
	step->contract = pgd_contract_load(id);
	if (step->contract == NULL || step->contract->quarantined ||
		step->contract->accepted->revision != step->definition->revision)
		return false;
	pgd_progress_set_sent(id, step->definition->version);
	return true;
}
