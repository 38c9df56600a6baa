/*
 * check.c
 *		What a job asks Druid before it scans.
 *
 * Has Druid rolled old buckets together?  Is the datasource ours?  Does it hold
 * what the ledger says, and what has a stream added?
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/text.h"
#include "model/input.h"
#include "model/proof.h"
#include "model/segments.h"
#include "pg/merged.h"
#include "run/check.h"
#include "run/compare.h"
#include "run/handover.h"
#include "run/report.h"

static PgdCheck *
state_of(const PgdActivity *activity)
{
	return activity->state;
}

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
go_scan(PgdActivity *activity, const PgdJob *job)
{
	pgd_queue_phase(job, "scan");
	pgd_activity_sleep(activity, 0, state_of(activity)->scan);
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
		contract->accepted->revision != state_of(activity)->revision)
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
		pgd_queue_wait(job, PGD_WAIT_SUPERVISOR_STOP, PGD_STEWARD_WAIT_MS);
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

	return job && (*contract)->accepted->revision ==
					   state_of(activity)->revision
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

static void
on_rolled(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = checked_job(activity, &contract);
	PgdDefinition *serving;

	if (job == NULL)
		return;
	serving = pgd_store_serving(contract);
	pgd_merged_enter(
		(PgdLedger){contract->id, serving},
		pgd_proof_totals(serving,
						 pgd_client_answer(activity->answered, "array")));
	check_datasource(activity, job, contract);
}

/* What is copied goes by the ledger, which must know where the rows now are. */
static void
find_rolled(PgdActivity *activity, const PgdJob *job,
			const PgdContract *contract)
{
	const PgdDefinition *serving = pgd_store_serving(contract);
	const PgdGranularity *unit =
		pgd_settings_bucket(contract->accepted->settings);
	PgdOrder order = pgd_compare_order(contract, contract->accepted, job->range,
									   job->mirror);
	List *intervals = NIL;

	if (serving->version != job->version || job->kind == PGD_JOB_REINDEX)
		each (PgdRange, one,
			  pgd_merged_frozen(&order, audited_range(job, contract, serving)))
			if (pgd_calendar_next(unit, pgd_calendar_floor(unit, one->since)) <
				one->until)
				intervals = lappend(intervals, pgd_calendar_interval(*one));
	if (intervals)
		pgd_activity_query(activity, pgd_store_cluster(contract),
						   pgd_proof_totals_query(serving, intervals),
						   on_rolled);
	else
		check_datasource(activity, job, contract);
}

/* Files with no time pattern are loaded whole, whatever the range. */
static bool
loads_all_files(const PgdJob *job, const PgdContract *contract)
{
	const Jsonb *settings = contract->accepted->settings;

	return job->kind == PGD_JOB_LOAD &&
		   pgd_input_kind(settings) == PGD_INPUT_FILES &&
		   !pgd_input_period(pgd_json_get(settings, "input"));
}

/* The whole buckets of a range that someone gave. */
static PgdRange
named_range(const PgdJob *job, const PgdContract *contract)
{
	return pgd_calendar_widen(pgd_settings_bucket(contract->accepted->settings),
							  job->range);
}

/* True if it has cancelled a job that would replace only part of a segment. */
static bool
refuse_part(const PgdJob *job, const PgdContract *contract)
{
	PgdRange range = named_range(job, contract);
	const PgdRange *cut =
		pgd_merged_cut(pgd_merged_read(contract->id, range, NULL), range);

	if (cut == NULL)
		return false;
	pgd_report_merged(contract, list_make1((void *) cut), job->id);
	pgd_queue_cancel(job, "it would count rows twice; see druid.alerts");
	return true;
}

/* Says which files a load leaves out, or that the first buckets are frozen. */
static void
report_frozen(const PgdJob *job, const PgdContract *contract, bool first)
{
	if (contract->serving == job->version && loads_all_files(job, contract))
		pgd_report_merged(contract,
						  pgd_merged_read(contract->id, PGD_ALL_TIME, NULL),
						  job->id);
	else if (job->kind == PGD_JOB_LOAD && job->range.since > PGD_TIME_MIN &&
			 !pgd_merged_replaceable(contract->accepted))
		pgd_report_merged(
			contract,
			pgd_merged_read(contract->id, named_range(job, contract), NULL),
			job->id);
	else if (first)
		pgd_report_merged(contract,
						  pgd_merged_read(contract->id, PGD_ALL_TIME, NULL), 0);
}

static void
on_units(PgdActivity *activity)
{
	PgdContract *contract;
	PgdJob *job = checked_job(activity, &contract);
	PgdSegments segments = {0};
	bool first;

	if (job == NULL)
		return;
	pgd_segments_add(&segments, pgd_client_answer(activity->answered, "array"),
					 CurrentMemoryContext);
	first = pgd_merged_learn(
		contract->id,
		pgd_segments_merged(
			&segments,
			pgd_settings_bucket(pgd_store_serving(contract)->settings)));
	if (!job->mirror || !pgd_merged_replaceable(contract->accepted))
		report_frozen(job, contract, first);
	else if (refuse_part(job, contract))
		return;
	find_rolled(activity, job, contract);
}

/* Before buckets are compared: has Druid rolled any of them together? */
void
pgd_check(PgdActivity *activity, const PgdJob *job, const PgdContract *contract,
		  PgdStep scan)
{
	PgdDefinition *serving = contract->serving && !contract->held
								 ? pgd_store_serving(contract)
								 : NULL;
	PgdRange old = {0};

	*state_of(activity) = (PgdCheck){contract->accepted->revision, scan};
	pgd_queue_phase(job, "check");
	if (serving)
		old = loads_all_files(job, contract)
				  ? PGD_ALL_TIME
				  : audited_range(job, contract, serving);
	if (old.since < old.until)
		pgd_activity_query(activity, pgd_store_cluster(contract),
						   pgd_segments_units_query(serving->datasource, old),
						   on_units);
	else
		check_datasource(activity, job, contract);
}
