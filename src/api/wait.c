/*
 * wait.c
 *		druid_wait and CALL druid.wait: watch druid.status until it is final.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/caller.h"
#include "catalog/status.h"
#include "ddl/drift.h"
#include "ddl/messages.h"
#include "util/text.h"
#include "worker/shmem.h"

#define FIRST_PAUSE_MS 10
#define LAST_PAUSE_MS 250
#define PROGRESS_EVERY_MS 5000

/* So that the quarantine's alert is there for whoever is sent to read it. */
#define NOTICE_WAIT_MS 1000

typedef struct Waiter
{
	const PgdContract *contract;
	TimestampTz began;
	TimestampTz deadline;
	TimestampTz told_at;
	uint64 told_error; /* a hash */
} Waiter;

pg_noreturn static void give_up(const Waiter *waiter, int sqlerrcode,
								const char *what, const char *detail,
								const char *hint);

static void
give_up(const Waiter *waiter, int sqlerrcode, const char *what,
		const char *detail, const char *hint)
{
	ereport(ERROR,
			(errcode(sqlerrcode),
			 errmsg("Druid contract \"%s\" %s", waiter->contract->name, what),
			 detail ? errdetail("%s", detail) : 0,
			 hint ? errhint("%s", hint) : 0));
}

static char *
progress_of(const PgdStatus *status)
{
	char *left = status->time_left;
	char *cause = status->waiting_for;

	return psprintf(INT64_FORMAT " of " INT64_FORMAT " buckets, " INT64_FORMAT
								 " of " INT64_FORMAT " rows%s%s",
					status->buckets_done, status->buckets, status->rows_done,
					status->rows, left ? psprintf(", about %s left", left) : "",
					cause ? psprintf("; waiting for %s", cause) : "");
}

static void
give_up_quarantined(const Waiter *waiter)
{
	PgdContract *contract = pgd_contract_load(waiter->contract->id);
	List *changes = NIL;

	if (contract == NULL)
		return;
	foreach_ptr(PgdChange, change,
				pgd_classify(contract->accepted, contract->seen))
		if (change->class == PGD_CLASS_BREAKING)
			changes = lappend(changes, pgd_classify_describe(change));
	give_up(waiter, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			psprintf("is quarantined: %s", pgd_text_join(changes, "; ")), NULL,
			pgd_messages_resolution(contract, contract->seen));
}

static void
tell(Waiter *waiter, const PgdStatus *status, TimestampTz now)
{
	char *error = status->error;
	char *hint = status->hint;

	if (error && pgd_text_hash(error) != waiter->told_error)
	{
		waiter->told_error = pgd_text_hash(error);
		ereport(NOTICE,
				(errmsg("%s: retrying: %s", waiter->contract->name, error),
				 hint ? errhint("%s", hint) : 0));
	}
	else if (!error && TimestampDifferenceExceeds(waiter->told_at, now,
												  PROGRESS_EVERY_MS))
	{
		waiter->told_at = now;
		ereport(NOTICE, (errmsg("%s: %s", waiter->contract->name,
								progress_of(status))));
	}
}

/* True once the contract is ready. */
static bool
look(Waiter *waiter)
{
	const PgdContract *contract = waiter->contract;
	TimestampTz now = GetCurrentTimestamp();
	PgdStatus *status = pgd_status_read(contract->id);
	const int stopped = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
	char *error = status ? status->error : NULL;
	char *hint = status ? status->hint : NULL;

	if (status == NULL)
		give_up(waiter, ERRCODE_UNDEFINED_OBJECT, "was unpinned meanwhile",
				NULL, NULL);
	if (status->state == PGD_CONTRACT_READY)
		return true;
	if (status->state == PGD_CONTRACT_PINNED)
		give_up(
			waiter, stopped, "has not been started", NULL,
			psprintf("Run %s.", pgd_messages_call("druid_evolve", contract)));
	if (status->state == PGD_CONTRACT_PAUSED)
		give_up(waiter, stopped,
				error ? psprintf("is paused: %s", error) : "is paused", NULL,
				error ? hint
					  : psprintf("Run %s.",
								 pgd_messages_call("druid_resume", contract)));
	if (status->state == PGD_CONTRACT_FAILED)
		give_up(waiter, status->sqlerrcode, psprintf("failed: %s", error),
				"Its job is kept, and will be tried again.", hint);
	if (status->state == PGD_CONTRACT_QUARANTINED &&
		(!status->has_new_jobs || !pgd_guc_worker || !pgd_shmem ||
		 TimestampDifferenceExceeds(waiter->began, now, NOTICE_WAIT_MS)))
		give_up_quarantined(waiter);
	if (!pgd_guc_worker)
		give_up(waiter, stopped, "has jobs that no worker will run", NULL,
				"Set pg_druid.worker = on.");
	pgd_shmem_require();
	if (now >= waiter->deadline)
		give_up(
			waiter, ERRCODE_LOCK_NOT_AVAILABLE,
			error ? psprintf("is not ready, and the wait timed out: %s", error)
				  : "is not ready, and the wait timed out",
			psprintf("The work goes on; done so far: %s.", progress_of(status)),
			hint ? hint : "Wait again, or watch druid.status.");
	tell(waiter, status, now);
	return false;
}

PG_FUNCTION_INFO_V1(pgd_wait);
Datum
pgd_wait(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_READ);
	bool commits = fcinfo->context && IsA(fcinfo->context, CallContext) &&
				   !((CallContext *) fcinfo->context)->atomic;
	TimestampTz now = GetCurrentTimestamp();
	Waiter waiter = {contract, now, PGD_NEVER, now};
	PgdDrift *drift = pgd_drift_read(contract, NULL);
	MemoryContext round;

	if (pgd_events_last(PGD_EVENT_QUEUED, contract->id) ||
		(drift->events && drift->news))
		give_up(&waiter, ERRCODE_ACTIVE_SQL_TRANSACTION,
				"has work in this transaction, which the worker cannot see",
				"Statements that are sent as one string are one transaction.",
				"COMMIT first, then wait.");
	if (!PG_ARGISNULL(1))
		waiter.deadline = DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_pl_interval,
								TimestampTzGetDatum(now), PG_GETARG_DATUM(1)));

	/*
	 * A commit ends the snapshot that CALL began with, and each look's locks.
	 */
	SPI_connect_ext(commits ? SPI_OPT_NONATOMIC : 0);
	round = AllocSetContextCreate(CurrentMemoryContext, "pg_druid wait",
								  ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(round);
	for (int pause = FIRST_PAUSE_MS; !look(&waiter);
		 pause = Min(pause + 10, LAST_PAUSE_MS))
	{
		if (commits)
		{
			SPI_commit();
			SPI_start_transaction();
		}
		MemoryContextSwitchTo(round);
		MemoryContextReset(round);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  pause, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	SPI_finish();
	PG_RETURN_TEXT_P(cstring_to_text("ready"));
}
