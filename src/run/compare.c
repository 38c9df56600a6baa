/*
 * compare.c
 *		The step of a job that reads the source: it stores the tasks for one
 *		window or, in quarantine, holds the rows instead.
 *
 * It is one transaction, in the worker or in a scanner, and may be cancelled at
 * any point.  It holds the source's lock but not the contract's, so that a long
 * scan delays no user.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/carry.h"
#include "model/input.h"
#include "model/stream.h"
#include "pg/files.h"
#include "pg/inspect.h"
#include "pg/overlay.h"
#include "pg/staging.h"
#include "pg/survey.h"
#include "run/compare.h"
#include "run/guc.h"
#include "run/handover.h"
#include "run/notice.h"
#include "run/report.h"

PgdOrder
pgd_compare_order(const PgdContract *contract, const PgdDefinition *definition,
				  PgdRange range, bool mirror)
{
	return (PgdOrder){
		contract,
		definition,
		range,
		mirror || pgd_json_is(definition->settings, "on_delete", "mirror"),
		.now = pgd_calendar_instant(GetCurrentTimestamp()),
		.query_bytes = (int64) pgd_guc_query_size * 1024,
		.task_rows = pgd_guc_task_rows,
		.max_tasks = pgd_guc_max_tasks,
		.asked = true,
		.carry_until = PGD_TIME_MAX,
		.ordered_at = GetCurrentTimestamp()};
}

/* What a job has yet to compare. */
PgdRange
pgd_compare_range(const PgdJob *job, const PgdContract *contract)
{
	PgdLedger ledger = {contract->id, contract->accepted};
	PgdRange range = job->left;

	if (range.since == PGD_FROM_LOOKBACK)
		range.since = pgd_ledger_recent(
			ledger, pgd_calendar_instant(GetCurrentTimestamp()));
	return pgd_calendar_widen(pgd_settings_bucket(contract->accepted->settings),
							  range);
}

static bool
same_anomalies(const List *a, const List *b)
{
	for (int i = 0; i < list_length(a) && i < list_length(b); i++)
		if (strcmp(((PgdAnomaly *) list_nth(a, i))->field,
				   ((PgdAnomaly *) list_nth(b, i))->field) != 0)
			return false;
	return list_length(a) == list_length(b);
}

/* Starts or ends a quarantine that the rows themselves are the reason for. */
static void
settle_anomalies(const PgdContract *scanned, List *anomalies)
{
	PgdAssessment *assessment;
	PgdContract *contract;

	if (same_anomalies(scanned->seen->anomalies, anomalies))
		return;
	pgd_notice_lock(scanned->id);
	contract = pgd_store_load(scanned->id);
	if (contract == NULL ||
		contract->accepted->version != scanned->accepted->version)
		return;
	assessment = pgd_settle_assess(contract, NULL);
	assessment->wanted->anomalies = anomalies;
	pgd_settle_reassess(assessment);
	pgd_settle(assessment, PGD_BY_WORKER, true);
}

/* The anomalies of the first window of a range that has any. */
static List *
inspect_again(const PgdContract *contract, const PgdDefinition *wanted,
			  PgdRange range)
{
	PgdLedger ledger = {contract->id, contract->accepted};
	int64 horizon =
		pgd_ledger_horizon(ledger, pgd_calendar_instant(GetCurrentTimestamp()));
	List *anomalies = NIL;
	PgdRows rows = {wanted, list_make1(linitial(wanted->fields)),
					pgd_overlay_scan, contract->id};
	List *fields = NIL;

	each (PgdField, field, wanted->fields)
		if ((field->path || field->key) &&
			pgd_lineage_unchanged(contract->accepted, wanted, field))
			fields = lappend(fields, field);
	rows.fields = list_concat_copy(rows.fields, fields);
	while (anomalies == NIL && range.since < range.until)
	{
		PgdSurvey *survey = pgd_survey(&rows, pgd_ledger_window(ledger, range));

		anomalies = pgd_inspect(ledger, wanted, fields,
								(PgdRange){range.since, survey->until},
								survey->tallies, horizon);
		range.since = survey->until;
	}
	return anomalies;
}

/* False if the table has new rows that could not be held. */
static bool
hold(const PgdJob *job, PgdAssessment *assessment)
{
	const PgdContract *contract = assessment->contract;
	const PgdDefinition *wanted = assessment->wanted;
	bool room;

	if (pgd_stream_verbatim(wanted->settings) ||
		pgd_stream_verbatim(contract->accepted->settings))
		return true;
	if (pgd_input_kind(contract->accepted->settings) == PGD_INPUT_FILES)
	{
		PgdOrder order =
			pgd_compare_order(contract, contract->accepted,
							  pgd_compare_range(job, contract), false);

		order.asked = false;
		pgd_files_hold(&order);
		return true;
	}
	if (!pgd_definition_readable(wanted))
		return false;
	room = pgd_staging_hold(contract, wanted,
							pgd_calendar_instant(GetCurrentTimestamp()),
							(int64) pgd_guc_staging_limit * 1024);
	pgd_report_staging(contract, !room);
	if (wanted->anomalies)
	{
		List *left =
			inspect_again(contract, wanted, pgd_compare_range(job, contract));

		/* It may have been the sweep that found them. */
		settle_anomalies(contract,
						 left ? left
							  : inspect_again(contract, wanted, PGD_ALL_TIME));
	}
	return room;
}

static void
report_uncarried(const PgdContract *contract, int revision)
{
	pgd_report_nulls(
		contract,
		pgd_carry_lost(pgd_store_revision(contract, revision),
					   contract->accepted),
		pgd_input_kind(contract->accepted->settings) == PGD_INPUT_FILES
			? "That version has none that convert exactly, and files from before the change are read again only when druid_load names their range."
			: "That version has none that convert exactly.");
}

static void
store_plan(const PgdJob *job, const PgdContract *contract,
		   const PgdOrder *order, const PgdPlan *plan)
{
	PgdLedger ledger = {contract->id, contract->accepted};
	List *carried = NIL; /* revisions */
	int buckets = 0;
	int64 rows = 0;

	each (PgdEntry, entry, plan->entries)
		pgd_ledger_write(ledger, entry, NULL);
	each (PgdEntry, entry, plan->forgotten)
		pgd_ledger_forget(ledger, entry->start);
	if (!order->mirror)
		pgd_report_unloaded(contract, plan->forgotten);
	each (PgdLoad, load, plan->loads)
	{
		pgd_queue_add_task(job, contract->accepted->revision, load);
		buckets += pgd_load_buckets(load);
		rows += pgd_load_rows(load);
		if (load->origin == PGD_FROM_DRUID && job->kind != PGD_JOB_REINDEX)
			carried = list_append_unique_int(carried, load->from_revision);
	}
	for (int i = 0; i < list_length(carried); i++)
		report_uncarried(contract, list_nth_int(carried, i));
	if (plan->timeless >= 0)
		pgd_sql(
			"UPDATE druid.progress SET timeless = $2 WHERE contract = $1 AND timeless <> $2",
			"il", contract->id, plan->timeless);
	pgd_sql(
		"UPDATE druid.job SET buckets_left = $2, rows_left = $3, done_until = $4, "
		"window_until = $5 WHERE id = $1",
		"lilmm", job->id, buckets, rows, plan->window.since,
		plan->window.until);
	pgd_queue_recovered(job);
}

/* False if nothing could be planned, and the job must start over. */
static bool
plan_window(const PgdJob *job, const PgdAssessment *assessment)
{
	const PgdContract *contract = assessment->contract;
	PgdOrder order;
	PgdPlan *plan;

	/*
	 * Until something is sent, version 1 can be amended under its own ledger.
	 */
	if (!contract->sent)
		pgd_sql("DELETE FROM druid.bucket WHERE contract = $1", "i",
				contract->id);
	order = pgd_compare_order(contract, assessment->wanted,
							  pgd_compare_range(job, contract), job->mirror);
	order.asked = job->kind == PGD_JOB_LOAD;
	order.ordered_at = job->created_at;
	if (job->mirror)
		pgd_staging_discard(contract->id, order.range);
	order.revive = job->mirror;
	order.staged = pgd_staging_freeze(contract, order.now);
	if (job->kind == PGD_JOB_REINDEX)
		plan = pgd_plan_reindex(&order);
	else if (pgd_stream_is(order.definition->settings))
		plan = pgd_handover_plan(job, &order, assessment->wanted);
	else
		plan = pgd_plan_load(&order);
	if (plan == NULL)
		return false;
	if (plan->anomalies)
		settle_anomalies(contract, plan->anomalies);
	else
		store_plan(job, contract, &order, plan);
	return plan->anomalies == NIL;
}

/* Takes a job from PGD_PHASE_SCAN to its tasks, or back to the check. */
void
pgd_compare(const PgdJob *job)
{
	TimestampTz began = GetCurrentTimestamp();
	TransactionId next_xid = ReadNextTransactionId();
	PgdContract *contract = pgd_store_load(job->contract);
	PgdAssessment *assessment = NULL;
	bool planned = false;

	if (contract)
	{
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("job " INT64_FORMAT
										" scans the source of contract \"%s\"",
										job->id, contract->name));
		pgd_source_lock(contract->seen->shape, false);
		contract = pgd_store_load(job->contract);
	}
	if (contract && contract->accepted->version == job->version)
		assessment = pgd_settle_assess(contract, NULL);
	if (assessment &&
		(contract->held
			 ? pgd_input_kind(contract->accepted->settings) != PGD_INPUT_FILES
			 : pgd_stream_reads_table(contract->accepted)))
		pgd_settle_require_readable(assessment);

	if (assessment && contract->held && assessment->breaking &&
		!assessment->news && job->kind == PGD_JOB_REFRESH)
	{
		if (!hold(job, assessment))
			next_xid = (TransactionId) pgd_row_int(
				pgd_sql_first(pgd_sql_lookup("progress", &contract->id, 1)),
				"compared_xid");
		pgd_sql(
			"UPDATE druid.job SET buckets_left = 0, window_until = until WHERE id = $1",
			"l", job->id);
		planned = true;
	}
	else if (assessment && !assessment->drift && !contract->held)
		planned = plan_window(job, assessment);

	if (!pgd_sql(
			"UPDATE druid.job SET phase = $2, run_at = '-infinity', scanned_xid = $3, "
			"wait = NULL, busy_ms = busy_ms + $4 WHERE id = $1 AND open AND phase = 'scan' RETURNING 1",
			"ltll", job->id, planned ? "tasks" : "check", (int64) next_xid,
			(int64) TimestampDifferenceMilliseconds(began,
													GetCurrentTimestamp())))
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("the job was cancelled during its scan")));
}
