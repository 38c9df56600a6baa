/*
 * job.c
 *		The life of a job, apart from its tasks.
 *
 *	check	look at the source; make sure that the datasource is ours, and for a
 *			load that was asked for, that Druid has what the ledger says
 *	scan	compare one window of the range, and store its tasks (compare.c)
 *	tasks	task.c runs them; once they are gone, take the next window, finish,
 *			or, if any bucket is left over, start again from the check
 *
 * Starting again is always safe and cheap: what is done is in the ledger.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/carry.h"
#include "model/input.h"
#include "model/proof.h"
#include "model/segments.h"
#include "model/stream.h"
#include "pg/alert.h"
#include "pg/staging.h"
#include "pg/streams.h"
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

/* A steward wakes the job that waits for it; this is in case it does not. */
#define STEWARD_WAIT_MS 10000

static volatile sig_atomic_t scan_expired;

/* NULL if the job has ended meanwhile. */
static PgdJob *
open_job(const PgdActivity *activity, PgdContract **contract)
{
	PgdJob *job = pgd_queue_job(pgd_activity_id(activity));

	*contract = job && job->open ? pgd_store_load(job->contract) : NULL;
	return *contract && job->version == (*contract)->accepted->version ? job
																	   : NULL;
}

static void
set_phase(const PgdJob *job, const char *phase)
{
	pgd_sql(
		"UPDATE druid.job SET phase = $2, started_at = coalesce(started_at, now()), "
		"state = CASE state WHEN 'queued' THEN 'running' ELSE state END WHERE id = $1",
		"lt", job->id, phase);
}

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
go_scan(PgdActivity *activity, const PgdJob *job)
{
	set_phase(job, "scan");
	pgd_activity_sleep(activity, 0, scan_inline);
}

static void
ask_for_scanner(const PgdJob *job)
{
	pgd_queue_postpone(job, SCAN_REMINDER_MS);
	pgd_shared_wake(MyDatabaseId, job->id);
}

static PgdRange
audited_range(const PgdJob *job, const PgdContract *contract,
			  const PgdDefinition *definition)
{
	PgdLedger ledger = {contract->id, definition};

	return pgd_calendar_widen(
		pgd_settings_bucket(definition->settings),
		pgd_ledger_window(ledger, pgd_compare_range(job, contract)));
}

static void
ask_for_totals(PgdActivity *activity, const PgdJob *job,
			   const PgdContract *contract, const PgdDefinition *definition,
			   PgdStep next)
{
	pgd_activity_query(
		activity, pgd_store_cluster(contract),
		pgd_proof_totals_query(definition,
							   list_make1(pgd_calendar_interval(
								   audited_range(job, contract, definition)))),
		next);
}

static void
on_streamed(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = open_job(activity, &contract);
	const PgdDefinition *streamed =
		job ? pgd_handover_streamed(contract) : NULL;

	if (streamed == NULL ||
		contract->accepted->revision != *(int *) activity->state)
		return;

	/* What is entered now moves lookback on, past buckets yet to be compared. */
	pgd_sql("UPDATE druid.job SET done_until = $2 WHERE id = $1", "lm", job->id,
			pgd_compare_range(job, contract).since);
	if (pgd_ledger_catch_up(
			(PgdLedger){contract->id, streamed},
			audited_range(job, contract, streamed),
			pgd_proof_totals(streamed,
							 pgd_client_answer(activity->answered, "array")),
			job->kind == PGD_JOB_LOAD))
		pgd_handover_flowing(contract);
	pgd_queue_recovered(job);
	go_scan(activity, job);
}

/* The datasource is ours.  If a stream writes to it, the ledger is behind. */
static void
approach(PgdActivity *activity, const PgdJob *job, const PgdContract *contract)
{
	if (!pgd_handover_begin(job, contract))
		pgd_queue_postpone(job, STEWARD_WAIT_MS);
	else if (pgd_handover_streamed(contract))
		ask_for_totals(activity, job, contract, pgd_handover_streamed(contract),
					   on_streamed);
	else
		go_scan(activity, job);
}

static void
refuse_datasource(const PgdContract *contract, const char *evidence)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DUPLICATE_OBJECT),
		 errmsg(
			 "datasource \"%s\" already exists in Druid, and is not this contract's",
			 contract->accepted->datasource),
		 errdetail("It has %s, and a load would overwrite them.", evidence),
		 errhint(
			 "Choose another name with SELECT druid_alter(%s, datasource => '...'), "
			 "and run druid_evolve again. To take it over, use druid_unpin and druid_adopt.",
			 quote_literal_cstr(contract->name))));
}

/* NULL too if the check began under another revision, and must begin again. */
static PgdJob *
checked_job(const PgdActivity *activity, PgdContract **contract)
{
	PgdJob *job = open_job(activity, contract);

	return job && (*contract)->accepted->revision == *(int *) activity->state
			   ? job
			   : NULL;
}

static void
on_foreign_tasks(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = checked_job(activity, &contract);

	if (job == NULL)
		return;
	each (Jsonb, task,
		  pgd_json_items(pgd_client_answer(activity->answered, "array"), ""))
		if (pgd_json_is(task, "statusCode", "RUNNING") &&
			!pgd_queue_is_probe(pgd_json_text(task, "id")))
			refuse_datasource(contract, "running tasks with rows of their own");
	pgd_queue_recovered(job);
	approach(activity, job, contract);
}

static void
on_foreign_segments(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = checked_job(activity, &contract);

	if (job == NULL)
		return;
	each (Jsonb, row,
		  pgd_json_items(pgd_client_answer(activity->answered, "array"), ""))
		if (pgd_json_int(row, "segments") > 0)
			refuse_datasource(contract, "segments");
	pgd_activity_ask(
		activity, pgd_store_cluster(contract), PGD_OVERLORD,
		psprintf("/druid/indexer/v1/tasks?max=1&datasource=%s",
				 pgd_client_escape(contract->accepted->datasource)),
		NULL, on_foreign_tasks);
}

static void
on_audit(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = checked_job(activity, &contract);

	if (job == NULL)
		return;
	pgd_ledger_audit(
		(PgdLedger){contract->id, contract->accepted},
		audited_range(job, contract, contract->accepted),
		pgd_proof_totals(contract->accepted,
						 pgd_client_answer(activity->answered, "array")));
	pgd_queue_recovered(job);
	go_scan(activity, job);
}

static void
check_datasource(PgdActivity *activity, const PgdJob *job,
				 const PgdContract *contract)
{
	const PgdDefinition *definition = contract->accepted;

	if (!contract->held && contract->sent < definition->version)
		pgd_activity_query(activity, pgd_store_cluster(contract),
						   pgd_proof_published_query(definition),
						   on_foreign_segments);
	else if (!contract->held && job->kind == PGD_JOB_LOAD &&
			 !pgd_json_get(definition->settings, "input"))
		ask_for_totals(activity, job, contract, definition, on_audit);
	else if (!contract->held)
		approach(activity, job, contract);
	else
		go_scan(activity, job);
}

static PgdDefinition *
serving_of(const PgdContract *contract)
{
	return contract->serving == contract->accepted->version
			   ? contract->accepted
			   : pgd_store_version(contract, contract->serving);
}

static void
on_units(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = checked_job(activity, &contract);
	PgdRange merged;

	if (job == NULL)
		return;
	merged = pgd_segments_merged(
		pgd_client_answer(activity->answered, "array"),
		pgd_settings_bucket(serving_of(contract)->settings));
	pgd_sql(
		"UPDATE druid.progress SET merged_until = $2 WHERE contract = $1 AND merged_until < $2",
		"im", contract->id, merged.until);
	if (job->mirror &&
		(merged.since < job->range.since || merged.until > job->range.until))
	{
		pgd_report_merged(contract, merged, true);
		pgd_queue_cancel(job, "it would count rows twice; see druid.alerts");
		return;
	}
	if (merged.since < merged.until && contract->merged_until <= PGD_TIME_MIN &&
		!job->mirror)
		pgd_report_merged(contract, merged, false);
	check_datasource(activity, job, contract);
}

/* Before old buckets are compared: has Druid rolled any of them together? */
static void
check(PgdActivity *activity, const PgdJob *job, const PgdContract *contract)
{
	PgdDefinition *serving =
		contract->serving && !contract->held ? serving_of(contract) : NULL;
	PgdRange old = {0};

	*(int *) activity->state = contract->accepted->revision;
	set_phase(job, "check");
	if (serving && job->kind != PGD_JOB_REINDEX &&
		job->range.since != PGD_FROM_LOOKBACK &&
		pgd_input_kind(serving->settings) != PGD_INPUT_FILES)
		old = audited_range(job, contract, serving);
	if (old.since < old.until)
		pgd_activity_query(activity, pgd_store_cluster(contract),
						   pgd_segments_units_query(serving->datasource, old),
						   on_units);
	else
		check_datasource(activity, job, contract);
}

static void
take_over(const PgdContract *contract)
{
	int version = contract->accepted->version;

	if (contract->serving != version)
	{
		if (contract->serving)
			pgd_report_takeover(contract);
		pgd_sql(
			"UPDATE druid.progress SET serving = $2, merged_until = CASE WHEN $3 THEN merged_until ELSE '-infinity' END WHERE contract = $1",
			"iib", contract->id, version,
			contract->serving &&
				pgd_carry_possible(serving_of(contract), contract->accepted) &&
				!pgd_json_is(contract->accepted->settings, "on_delete",
							 "mirror"));
		pgd_sql(
			"DELETE FROM druid.bucket WHERE contract = $1 AND version < $2 AND "
			"state = 'queued' AND druid_rows = 0",
			"ii", contract->id, version);
		pgd_sql(
			"UPDATE druid.stream SET woken = true WHERE contract = $1 AND version < $2",
			"ii", contract->id, version);
	}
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
	if (job->mirror && job->range.since == PGD_TIME_MIN)
		pgd_sql(
			"UPDATE druid.progress SET merged_until = '-infinity' WHERE contract = $1 AND merged_until <= $2",
			"im", contract->id, job->range.until);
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
			pgd_queue_postpone(job, STEWARD_WAIT_MS);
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
	set_phase(job, "tasks");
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
		check(activity, job, contract);
}

/* Is a fault of this kind likely to pass by itself? */
bool
pgd_job_passes(int sqlerrcode)
{
	int category = ERRCODE_TO_CATEGORY(sqlerrcode);

	return category == ERRCODE_CONNECTION_EXCEPTION ||
		   category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES;
}

/* Puts the error of one of the job's activities on record. */
void
pgd_job_fault(const PgdJob *job, const PgdActivity *activity, bool of_task)
{
	const ErrorData *error = activity->error;
	PgdContract *contract;

	if (pgd_activity_gave_way(error))
	{
		pgd_queue_postpone(job, GIVE_WAY_MS);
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
		activity->error = &(ErrorData){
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
		set_phase(job, "check");
	pgd_job_fault(job, activity, job->phase == PGD_PHASE_SCAN);
}

const PgdActivityKind pgd_job_kind = {"job", sizeof(int), begin, on_job_error};
const PgdActivityKind pgd_scan_kind = {"scan of job", 0, scan_apart,
									   on_job_error};
