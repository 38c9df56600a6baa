/*
 * evolve.c
 *		The SQL functions that show or start work: druid_drift, druid_plan,
 *		druid_evolve, druid_load, druid_reindex, druid_pause and druid_resume.
 *
 * None of them touches the network.  They queue jobs in the caller's
 * transaction, and the worker takes those up after the commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/text.h"
#include "model/destination.h"
#include "model/input.h"
#include "model/mapping.h"
#include "model/stream.h"
#include "model/supervisor.h"
#include "pg/plan.h"
#include "pg/server.h"
#include "pg/source.h"
#include "pg/streams.h"
#include "run/advice.h"
#include "run/caller.h"
#include "run/compare.h"
#include "run/send.h"
#include "run/settle.h"
#include "run/shared.h"

#define MASK "***"

static void
return_drift(FunctionCallInfo fcinfo, PgdContract *contract)
{
	PgdAssessment *assessment = pgd_settle_assess(contract, NULL);

	each (PgdChange, change, assessment->drift)
		pgd_caller_return(
			fcinfo,
			pgd_json(
				"[%s,%s,%s,%s,%s,%s,%s]", change->column,
				pgd_change_codes[change->kind], pgd_class_names[change->class],
				change->was, change->becomes,
				pgd_advice_action(contract, assessment->wanted, change, false),
				contract->name));
}

PG_FUNCTION_INFO_V1(pgd_drift);
Datum
pgd_drift(PG_FUNCTION_ARGS)
{
	pgd_caller_result(fcinfo);
	if (!PG_ARGISNULL(0))
		return_drift(fcinfo, pgd_caller_contract(fcinfo, PGD_TO_READ));
	else
		each (PgdRow, row, pgd_caller_contracts())
		{
			PgdContract *contract =
				pgd_store_load((int) pgd_row_int(row, "id"));

			if (contract)
				return_drift(fcinfo, contract);
		}
	return (Datum) 0;
}

static PgdAssessment *
assess_for_acceptance(PgdContract *contract)
{
	PgdAssessment *assessment = pgd_settle_assess(contract, NULL);

	pgd_caller_require_source(assessment->wanted->shape);
	pgd_caller_raise(pgd_settle_obstacle(assessment));
	pgd_caller_raise(pgd_mapping_orphan(assessment->wanted));
	return assessment;
}

static const char *
action_of(const PgdAssessment *assessment)
{
	if (!assessment->contract->started)
		return "start";
	if (assessment->breaking)
		return assessment->contract->sent ? "version" : "amend";
	return assessment->drift ? "revise" : "compare";
}

static void
return_task(FunctionCallInfo fcinfo, const char *action, const PgdOrder *order,
			const PgdCluster *cluster, const PgdLoad *load)
{
	const PgdDefinition *definition = order->definition;
	PgdRange range = pgd_load_range(definition, load);

	pgd_caller_return(
		fcinfo, pgd_json("[%s,%d,%s,%s,%s,%l,%j]", action, definition->version,
						 definition->datasource,
						 load->tallies ? pgd_calendar_sql(range.since) : NULL,
						 load->tallies ? pgd_calendar_sql(range.until) : NULL,
						 pgd_load_rows(load),
						 pgd_send_spec(order->contract, definition,
									   &(PgdTask){.load = (PgdLoad *) load},
									   cluster, MASK)));
}

/* Without the cut that the job will take, and what only the running spec has. */
static void
return_supervisor(FunctionCallInfo fcinfo, const char *action,
				  const PgdOrder *order, const PgdCluster *cluster)
{
	const PgdDefinition *definition = order->definition;
	PgdStream *stream = pgd_streams_find(order->contract, definition->version);
	Jsonb *spec = pgd_supervisor_spec(definition, stream ? stream->cuts : NIL,
									  !stream || stream->whole);

	pgd_caller_return(
		fcinfo, pgd_json("[%s,%d,%s,null,null,null,%j]", action,
						 definition->version, definition->datasource,
						 pgd_supervisor_merge(NULL, NULL, spec, "", cluster)));
}

/* With nothing to load there is still one row, to show the spec. */
PG_FUNCTION_INFO_V1(pgd_plan);
Datum
pgd_plan(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_READ);
	PgdCluster *cluster = pgd_store_cluster(contract);
	PgdAssessment *assessment;
	PgdOrder order;
	bool any = false;

	pgd_caller_result(fcinfo);
	cluster->jdbc_password = cluster->input_password = MASK;
	pgd_source_lock(assess_for_acceptance(contract)->wanted->shape, true);
	assessment = assess_for_acceptance(contract);
	order = pgd_compare_order(contract, pgd_settle_revision(assessment),
							  PGD_ALL_TIME, false);
	/* What a running stream has left to load shows only at the Broker. */
	if (pgd_stream_is(order.definition->settings))
	{
		return_supervisor(fcinfo, action_of(assessment), &order, cluster);
		if (contract->sent >= order.definition->version)
			return (Datum) 0;
		any = true;
	}
	while (order.range.since < PGD_TIME_MAX)
	{
		MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
			CurrentMemoryContext, "pg_druid plan", ALLOCSET_DEFAULT_SIZES));
		PgdPlan *plan = pgd_plan_load(&order);

		each (PgdLoad, load, plan->loads)
			return_task(fcinfo, action_of(assessment), &order, cluster, load);
		any |= plan->loads != NIL;
		order.range.since = plan->window.until;
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	if (!any)
		return_task(fcinfo, action_of(assessment), &order, cluster,
					pgd_plan_sample(&order));
	return (Datum) 0;
}

static void
require_worker(const PgdContract *contract)
{
	PgdInputKind input = pgd_input_kind(contract->seen->settings);

	if (!pgd_guc_worker)
		return;
	pgd_shared_require();
	if (input == PGD_INPUT_TABLE ||
		pgd_stream_debezium(contract->seen->settings))
		pgd_server_require_jdbc(pgd_store_cluster(contract));
	if (contract->paused || contract->copy)
		ereport(
			NOTICE,
			(errmsg("Druid contract \"%s\" is paused, so its jobs wait",
					contract->name),
			 errhint("Run %s.", pgd_advice_call("druid_resume", contract))));
}

/*
 * A full load that has not yet looked at the table serves a repeated call too.
 */
static int64
waiting_load(const PgdContract *contract)
{
	return pgd_row_int(
		pgd_sql_first(pgd_sql(
			"SELECT id FROM druid.job WHERE contract = $1 AND open AND "
			"version = $2 AND kind = 'load' AND phase = 'check' AND "
			"attempts = 0 AND done_until IS NULL AND NOT mirror AND "
			"since = '-infinity' AND until = 'infinity' AND NOT EXISTS (SELECT FROM "
			"druid.stream WHERE contract = $1 AND edited_at IS NOT NULL) LIMIT 1",
			"ii", contract->id, contract->accepted->version)),
		"id");
}

PG_FUNCTION_INFO_V1(pgd_evolve);
Datum
pgd_evolve(PG_FUNCTION_ARGS)
{
	bool has_written = TransactionIdIsValid(GetTopTransactionIdIfAny());
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_CHANGE);
	PgdAssessment *assessment;
	const char *action;
	int64 job = 0;

	pgd_caller_result(fcinfo);
	require_worker(contract);
	if (pgd_json_get(contract->seen->settings, "input"))
		pgd_destination_check(pgd_store_cluster(contract),
							  pgd_json_get(contract->seen->settings, "input"));
	assessment = assess_for_acceptance(contract);
	action = action_of(assessment);
	if (!has_written && !assessment->drift && !contract->held)
		job = waiting_load(contract);

	/* Whatever now has the source's old name is accepted as something else. */
	assessment->wanted->shape->former_schema = NULL;
	assessment->wanted->shape->former_name = NULL;
	pgd_settle(assessment, PGD_BY_EVOLVE, true);
	if (!contract->started)
	{
		contract->started = true;
		pgd_store_update(contract);
	}
	if (job == 0)
		job = pgd_settle_queue(contract, PGD_JOB_LOAD, PGD_ALL_TIME, false);
	pgd_caller_return(fcinfo, pgd_json("[%s,%d,%s,%l]", action,
									   contract->accepted->version,
									   contract->accepted->datasource, job));
	return (Datum) 0;
}

static int64
queue_range(FunctionCallInfo fcinfo, PgdJobKind kind, bool mirror)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_QUEUE);
	PgdRange range = pgd_caller_range(fcinfo);
	PgdAssessment *assessment = pgd_settle_assess(contract, NULL);

	require_worker(contract);
	if (!contract->started)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("Druid contract \"%s\" has not been started",
							   contract->name),
						errhint("Run %s.",
								pgd_advice_call("druid_evolve", contract))));
	if (assessment->breaking)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("Druid contract \"%s\" has a breaking change",
							   contract->name),
						errhint("%s", pgd_advice_way_out(contract,
														 assessment->wanted))));
	return pgd_settle_queue(contract, kind, range, mirror);
}

PG_FUNCTION_INFO_V1(pgd_load);
Datum
pgd_load(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(queue_range(fcinfo, PGD_JOB_LOAD,
								!PG_ARGISNULL(3) && PG_GETARG_BOOL(3)));
}

PG_FUNCTION_INFO_V1(pgd_reindex);
Datum
pgd_reindex(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(queue_range(fcinfo, PGD_JOB_REINDEX, false));
}

/* Tasks that Druid already has run on, and are verified after the resume. */
PG_FUNCTION_INFO_V1(pgd_pause);
Datum
pgd_pause(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_CHANGE);

	contract->paused = true;
	pgd_store_update(contract);
	pgd_journal_mark(PGD_EVENT_QUEUED, 0); /* the worker ends its scan */
	PG_RETURN_VOID();
}

/*
 * A copy must still show that Druid reads it and not the original, and its
 * ledger may be behind Druid, which a load checks.
 */
PG_FUNCTION_INFO_V1(pgd_resume);
Datum
pgd_resume(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_CHANGE);
	bool was_copy = contract->copy;

	contract->paused = contract->copy = false;
	if (was_copy)
		contract->timeline = 0;
	pgd_store_update(contract);
	if (contract->started)
		pgd_settle_queue(contract, was_copy ? PGD_JOB_LOAD : PGD_JOB_CHANGE,
						 was_copy ? PGD_ALL_TIME : PGD_RECENT, false);
	PG_RETURN_VOID();
}
