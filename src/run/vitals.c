/*
 * vitals.c
 *		The end of a round in which there was nothing to do: is the supervisor
 *		really well?
 *
 * Druid calls one healthy whose every task fails, or that skips every record.
 * So its tasks and their parse errors are looked at, and not only its status.
 */
#include "postgres.h"
#include "utils/timestamp.h"

#include "base/text.h"
#include "druid/failure.h"
#include "model/filefeed.h"
#include "model/stream.h"
#include "model/streamfeed.h"
#include "pg/alert.h"
#include "pg/ledger.h"
#include "run/vitals.h"

/* A supervisor replaces a task that fails, and a few failures are no fault. */
#define TOLERATED_FAILURES 2

/* A supervisor that has had no task for so long will not get one by waiting. */
#define IDLE_MS 90000

static char *
cure(const PgdRound *round)
{
	if (pgd_stream_debezium(round->definition->settings))
		return "Correct the connector, and run druid_evolve. If the record has a column that one transaction added and dropped, add it again, and drop it in another.";
	return "The record is still in the topic. If the producer has changed, alter the table to fit and run druid_evolve. "
		   "To pass over such records, set maxParseExceptions in tuning.";
}

/* A job that is already on its way will look at the table, and start new tasks. */
static bool
is_being_mended(const PgdRound *round)
{
	return round->stream->dirty &&
		   pgd_sql(
			   "SELECT FROM druid.job WHERE contract = $1 AND open AND kind IN ('load', 'change')",
			   "i", round->contract->id);
}

static void
conclude(const PgdRound *round)
{
	ErrorData trouble = {.sqlerrcode = ERRCODE_DATA_EXCEPTION,
						 .message = "the supervisor skips records",
						 .detail = round->found->misfit,
						 .hint = cure(round)};
	bool skipping = *round->found->misfit != '\0';

	/* Whoever lets a producer's records be skipped has not asked for a failure. */
	if (skipping && !pgd_stream_debezium(round->definition->settings))
	{
		pgd_alert_open(
			round->contract, "skipped", round->found->misfit,
			psprintf("the stream of contract \"%s\" skips records",
					 round->contract->name),
			psprintf("For one, %s.", round->found->misfit),
			"They are loaded only if the table has their rows. Close this with druid_dismiss.");
		skipping = false;
	}
	pgd_round_end(round, true,
				  skipping && !is_being_mended(round) ? &trouble : NULL);
	if (skipping)
		pgd_round_dirty(round);
}

/* A column with only nulls in it passes for a string. */
static char *
discovered_type(const Jsonb *column, bool known)
{
	char *type = pgd_json_text(column, "typeSignature");
	char *error = pgd_json_text(column, "errorMessage");

	/* Strings that are still in memory give another error, as they have no range. */
	if (error)
		return strstr(error, "cannot_merge") ? "several types" : "STRING";
	return known || !pgd_text_equal(type, "STRING") ||
				   pgd_json_get(column, "maxValue")
			   ? type
			   : NULL;
}

static void
on_columns(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *columns = NULL;
	List *names = NIL;
	List *types = NIL;

	if (round == NULL)
		return;
	each (Jsonb, merged,
		  pgd_json_items(pgd_client_answer(activity->answered, "array"), ""))
		columns = pgd_json_get(merged, "columns");
	each (char, name, pgd_json_keys(columns))
	{
		char *was =
			pgd_json_text(pgd_json_field(round->stream->discovered, name), "");
		char *type =
			discovered_type(pgd_json_field(columns, name), was != NULL);

		if (type == NULL || pgd_text_equal(was, type) ||
			pgd_definition_field(round->definition, name) ||
			pgd_text_in(name, round->definition->retired))
			continue;
		names = lappend(names, name);
		types = lappend(types, pgd_json("%s", type));
		if (was)
			pgd_alert_raise(
				round->contract, "discovery",
				psprintf(
					"field \"%s\" in the stream of contract \"%s\" was %s, and is now %s",
					pgd_text_clip(name, NAMEDATALEN), round->contract->name,
					was, type),
				"The table has no such column, so Druid gives it the type that its values have, segment by segment.",
				"Add the column to the table, with the type that it is to have. Close this with druid_dismiss.");
	}
	if (names)
		pgd_sql(
			"UPDATE druid.stream SET discovered = discovered || $2 WHERE id = $1",
			"lj", round->stream->id, pgd_json_object(names, types));
	conclude(round);
}

/* The sentence of the fence, for the first record that it has kept out. */
static char *
first_misfit(const List *events)
{
	each (Jsonb, event, events)
		each (char, detail, pgd_json_texts(event, "details"))
			if (pgd_streamfeed_misfit(detail))
				return pgd_streamfeed_misfit(detail);
	return NULL;
}

static void
on_parse_errors(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	char *misfit;
	int64 horizon;

	if (round == NULL)
		return;
	misfit = first_misfit(pgd_json_items(
		pgd_json_parse(pgd_client_text(activity->answered)), ""));

	/* After DDL that the spec has not caught up with, that is to be expected. */
	if (misfit &&
		pgd_json_int(round->stream->posted, "revision") ==
			round->definition->revision &&
		!round->contract->pending_rows)
		strlcpy(round->found->misfit, misfit, sizeof(round->found->misfit));
	if (pgd_stream_debezium(round->definition->settings) ||
		!pgd_filefeed_discovery(round->definition))
	{
		conclude(round);
		return;
	}
	horizon =
		pgd_ledger_horizon((PgdLedger){round->contract->id, round->definition},
						   pgd_calendar_instant(GetCurrentTimestamp()));
	pgd_activity_query(
		activity, round->cluster,
		pgd_json(
			"{'queryType':'segmentMetadata','dataSource':%s,'intervals':[%s],'merge':true,'analysisTypes':['minmax']}",
			round->definition->datasource,
			pgd_calendar_interval((PgdRange){horizon, PGD_TIME_MAX})),
		on_columns);
}

static void
on_failure_report(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *report = pgd_client_report(activity->answered);
	char *trace = pgd_json_text(report, "errorMsg");
	char *misfit =
		first_misfit(pgd_json_items(report, "unparseableEvents.buildSegments"));

	if (round == NULL)
		return;
	if (misfit)
		pgd_round_end(
			round, false,
			&(ErrorData){.sqlerrcode = ERRCODE_DATA_EXCEPTION,
						 .message = "the supervisor has stopped at a record",
						 .detail = misfit,
						 .hint = cure(round)});
	else if (round->crew.failures > TOLERATED_FAILURES)
		pgd_round_end(
			round, false,
			&(ErrorData){
				.sqlerrcode = ERRCODE_EXTERNAL_ROUTINE_EXCEPTION,
				.message = "the supervisor's tasks keep failing",
				.detail = trace ? pgd_failure_cause(trace,
													activity->answered->secrets)
								: NULL,
				.hint = "Druid's log of its last task has the whole error."});
	else
		pgd_round_end(round, false, NULL);
}

static void
on_status(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *status;
	List *errors;
	char *state;

	if (round == NULL)
		return;
	status = pgd_json_get(pgd_round_answer(activity), "payload");
	errors = pgd_json_items(status, "recentErrors");
	state = pgd_json_text(status, "state");

	/* Until Druid has asked Kafka, it says that there is no lag. */
	pgd_sql(
		"UPDATE druid.stream SET lag = CASE WHEN $2 THEN $3 END, lag_time = CASE WHEN $4 THEN $5 * interval '1 ms' END WHERE id = $1",
		"lblbl", round->stream->id,
		pgd_json_keys(pgd_json_get(status, "minimumLag")) != NIL,
		pgd_json_int(status, "aggregateLag"),
		pgd_json_get(status, "aggregateLagMillis") != NULL,
		pgd_json_int(status, "aggregateLagMillis"));

	if (round->stream->resting)
		pgd_round_end(round, true, NULL);
	else if (round->crew.failures)
		pgd_round_ask_report(round, round->crew.failed, on_failure_report);
	else if (errors && !pgd_text_equal(state, "RUNNING") &&
			 !pgd_text_equal(state, "IDLE"))
		ereport(
			ERROR,
			(errcode(ERRCODE_CONNECTION_EXCEPTION),
			 errmsg("the supervisor cannot read its stream"),
			 errdetail("%s", pgd_failure_cause(
								 pgd_json_text(llast(errors), "message")
									 ? pgd_json_text(llast(errors), "message")
									 : "",
								 activity->answered->secrets)),
			 errhint(
				 "Check that the stream is up, and input. If it no longer has the offsets, reset the supervisor in Druid, and run druid_load.")));
	else if (pgd_text_equal(state, "IDLE") ||
			 (round->crew.working && !round->crew.lingering))
		pgd_round_ask(round, "/parseErrors", NULL, on_parse_errors);
	else if (!round->crew.working && pgd_round_since_act(round, IDLE_MS))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_RESOURCES),
						errmsg("the supervisor has no running task"),
						errhint("Check that Druid has free task slots.")));
	else
		pgd_round_end(round, false, NULL);
}

void
pgd_vitals_take(const PgdRound *round)
{
	pgd_round_ask(round, "/status", NULL, on_status);
}
