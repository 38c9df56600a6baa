/*
 * round.c
 *		What the steps of a steward (steward.c, vitals.c) have in common.
 *
 * A round looks at one supervisor, does at most one thing to it, and says when
 * the next is due: soon after any change, and ever later up to refresh.
 */
#include "postgres.h"
#include "utils/timestamp.h"

#include "base/text.h"
#include "model/stream.h"
#include "pg/alert.h"
#include "pg/queue.h"
#include "run/job.h"
#include "run/round.h"

#define MIN_PAUSE_MS 100
#define MIN_SETTLED_PAUSE_MS 1000
#define MAX_UNSETTLED_PAUSE_MS 30000

/* With no refresh, a supervisor is watched for this long after a change. */
#define WATCH_MS 60000

/* NULL if the stream is gone, or not ours to run. */
PgdRound *
pgd_round_open(PgdActivity *activity)
{
	PgdRound *round = palloc0(sizeof(PgdRound));
	PgdStream *stream = pgd_streams_get(pgd_activity_id(activity));

	if (stream == NULL)
		return NULL;
	round->contract = pgd_store_load(stream->contract);
	if (round->contract == NULL)
		pgd_sql("DELETE FROM druid.stream WHERE id = $1", "l", stream->id);
	if (round->contract == NULL || round->contract->copy)
		return NULL;
	round->activity = activity;
	round->found = activity->state;
	round->stream = stream;
	round->definition = pgd_store_version(round->contract, stream->version);
	round->cluster = pgd_store_cluster(round->contract);
	round->crew =
		pgd_supervisor_crew(round->found->tasks, stream->posted_after,
							stream->read_until ? stream->read_until : "",
							pgd_calendar_instant(GetCurrentTimestamp()));
	return round;
}

/* A copy that lasts until the round ends. */
Jsonb *
pgd_round_keep(const PgdRound *round, const Jsonb *json)
{
	return memcpy(MemoryContextAlloc(round->activity->context, VARSIZE(json)),
				  json, VARSIZE(json));
}

/* Asks the Overlord about the supervisor, whose id is its datasource. */
void
pgd_round_ask(const PgdRound *round, const char *what, const Jsonb *body,
			  PgdStep next)
{
	pgd_activity_ask(round->activity, round->cluster, PGD_OVERLORD,
					 psprintf("/druid/indexer/v1/supervisor/%s%s",
							  pgd_client_escape(round->definition->datasource),
							  what),
					 body, next);
}

/* The answer to that.  A 404 passes: Druid gives it while anyone replaces the spec. */
Jsonb *
pgd_round_answer(const PgdActivity *activity)
{
	if (pgd_client_status(activity->answered) == 404)
		ereport(ERROR, (errcode(ERRCODE_CONNECTION_EXCEPTION),
						errmsg("the Overlord does not know the supervisor")));
	return pgd_client_answer(activity->answered, "object");
}

void
pgd_round_ask_report(const PgdRound *round, const char *task, PgdStep next)
{
	pgd_activity_ask(
		round->activity, round->cluster, PGD_OVERLORD,
		psprintf("/druid/indexer/v1/task/%s/reports", pgd_client_escape(task)),
		NULL, next);
}

/* Has so long passed since we last changed the supervisor? */
bool
pgd_round_since_act(const PgdRound *round, int ms)
{
	return TimestampDifferenceExceeds(round->stream->acted_at,
									  GetCurrentTimestamp(), ms);
}

/*
 * Records have been skipped, and their rows must come from the table.  If DDL
 * explains that, they do at once.  If not it will go on, so it is left to refresh.
 */
void
pgd_round_dirty(const PgdRound *round)
{
	const PgdStream *stream = round->stream;

	if (stream->dirty || !pgd_stream_debezium(round->definition->settings))
		return;
	pgd_sql("UPDATE druid.stream SET dirty = true WHERE id = $1", "l",
			stream->id);
	if (stream->version == round->contract->accepted->version &&
		stream->cut_revision < round->definition->revision)
		pgd_queue_add(round->contract, PGD_JOB_CHANGE, PGD_RECENT, false);
}

static TimestampTz
next_round(const PgdRound *round, bool settled)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 waited = (now - round->stream->acted_at) / 1000;
	int64 refresh =
		(int64) (pgd_json_real(round->contract->seen->settings, "refresh") *
				 1000);

	if (!settled)
		return TimestampTzPlusMilliseconds(
			now, Max(MIN_PAUSE_MS, Min(waited / 8, MAX_UNSETTLED_PAUSE_MS)));
	if (refresh == 0 && waited > WATCH_MS)
		return DT_NOEND;
	return TimestampTzPlusMilliseconds(
		now, Max(MIN_SETTLED_PAUSE_MS,
				 Min(waited / 2, refresh ? refresh : WATCH_MS)));
}

static void
record_trouble(const PgdContract *contract, const PgdStream *stream,
			   const ErrorData *error, bool failed)
{
	char *text = error->detail
					 ? psprintf("%s: %s", error->message, error->detail)
					 : error->message;

	pgd_sql(
		"UPDATE druid.stream SET attempts = attempts + 1, failed = $2, sqlstate = $3, error = $4, hint = $5 "
		"WHERE id = $1 AND NOT woken",
		"lbttt", stream->id, failed, unpack_sql_state(error->sqlerrcode), text,
		error->hint);
	if (failed)
		pgd_alert_open(contract, "stream", unpack_sql_state(error->sqlerrcode),
					   psprintf("the stream of contract \"%s\" needs attention",
								contract->name),
					   text, error->hint);
}

/* Settled means that Druid is as we want it, even if there is trouble to tell. */
void
pgd_round_end(const PgdRound *round, bool settled, const ErrorData *trouble)
{
	const PgdStream *stream = round->stream;

	pgd_sql(
		"UPDATE druid.stream SET run_at = $2, settled = $3 AND NOT woken WHERE id = $1",
		"lTb", stream->id, next_round(round, settled), settled);
	if (trouble)
		record_trouble(round->contract, stream, trouble, true);
	else if (stream->attempts > 0)
		pgd_sql(
			"UPDATE druid.stream SET attempts = 0, failed = false, sqlstate = NULL, error = NULL, hint = NULL WHERE id = $1",
			"l", stream->id);
	if (settled && !trouble && !stream->dirty &&
		stream->version == round->contract->accepted->version)
		pgd_alert_close(round->contract, "stream");
	if (settled)
		pgd_sql(
			"UPDATE druid.job SET run_at = '-infinity' WHERE contract = $1 AND open AND error IS NULL AND phase <> 'scan' "
			"AND run_at > now()",
			"i", stream->contract);
}

/* Ends a round whose step has failed. */
void
pgd_round_fault(PgdActivity *activity)
{
	PgdStream *stream = pgd_streams_get(pgd_activity_id(activity));
	PgdContract *contract = stream ? pgd_store_load(stream->contract) : NULL;
	const ErrorData *error = activity->error;
	bool gave_way = pgd_activity_gave_way(error);

	if (contract == NULL)
		return;
	pgd_sql(
		"UPDATE druid.stream SET run_at = $2, settled = false WHERE id = $1",
		"lT", stream->id,
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
									gave_way
										? MIN_PAUSE_MS
										: Min(500 << Min(stream->attempts, 10),
											  MAX_UNSETTLED_PAUSE_MS)));
	if (!gave_way)
		record_trouble(contract, stream, error,
					   !pgd_job_passes(error->sqlerrcode) ||
						   stream->attempts >= PGD_PATIENCE);
}
