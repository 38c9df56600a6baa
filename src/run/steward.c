/*
 * steward.c
 *		Brings one version's supervisor to the state that its contract calls for.
 *
 * Each round reads the spec and the tasks, and takes one step towards:
 *	gone	once a later version serves
 *	stopped	in quarantine, in a pause, while a later version is built, and while
 *			a job replaces buckets that the stream writes to
 *	running	with the current revision's spec, unless a person has suspended it
 *
 * What is about to be done is committed first, so a crash can repeat a step but
 * never makes us take our own work for someone else's.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/text.h"
#include "model/stream.h"
#include "model/structure.h"
#include "pg/ledger.h"
#include "run/notice.h"
#include "run/startup.h"
#include "run/steward.h"
#include "run/vitals.h"

/* Changes that come this close together share one restart of the tasks. */
#define MIN_SPACING_MS 2000

/* And so do any that come while the last one's tasks publish, up to this long. */
#define MAX_SPACING_MS 10000

static void ask_for_spec(PgdActivity *activity);

static void
on_acted(PgdActivity *activity)
{
	const char *answer = pgd_client_text(activity->answered);

	if (!strstr(answer, "already suspended") &&
		!strstr(answer, "already running"))
		pgd_round_answer(activity);
}

/*
 * A clone of this database must not touch the original's supervisor, and unlike
 * a load, a POST needs no token.  So it waits for a probe since the last start.
 */
static bool
may_act(const PgdRound *round)
{
	if (round->contract->proved_at < PgStartTime)
		pgd_notice_home(round->contract->id, PGD_HOME_DOUBTFUL);
	else
		pgd_sql(
			"UPDATE druid.stream SET acted_at = clock_timestamp(), run_at = clock_timestamp() + '50 ms', "
			"settled = false WHERE id = $1",
			"l", round->stream->id);
	return round->contract->proved_at >= PgStartTime;
}

/* The next round follows at once, and sees what came of it. */
static void
act(const PgdRound *round, const char *what, const Jsonb *body)
{
	if (!pgd_startup_await(round, ask_for_spec) && may_act(round))
		pgd_round_ask(round, what, body, on_acted);
}

static bool
is_ours(const PgdRound *round)
{
	return round->stream->posted || pgd_stream_taken_over(round->definition);
}

static bool
is_retired(const PgdRound *round)
{
	int version = round->stream->version;

	return !pgd_stream_is(round->definition->settings) ||
		   (version != round->contract->accepted->version &&
			version != round->contract->serving);
}

static bool
is_halted(const PgdRound *round)
{
	return round->contract->held || round->contract->paused ||
		   round->stream->version != round->contract->accepted->version;
}

/* Older buckets seldom get a record, and are replaced with the stream running. */
static bool
is_held(const PgdRound *round)
{
	PgdLedger ledger = {round->contract->id, round->definition};

	return round->stream->holder || round->stream->barred ||
		   pgd_sql(
			   "SELECT FROM druid.bucket WHERE contract = $1 AND version = $2 AND state IN ('queued', 'loading') AND since >= $3 LIMIT 1",
			   "iim", ledger.contract, round->stream->version,
			   pgd_ledger_horizon(ledger,
								  pgd_calendar_instant(GetCurrentTimestamp())));
}

static void
on_offsets(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *offsets = pgd_supervisor_offsets(pgd_round_answer(activity));

	if (round == NULL)
		return;
	pgd_sql("UPDATE druid.stream SET offsets = $2 WHERE id = $1", "lj",
			round->stream->id, offsets);
	pgd_round_end(round, offsets != NULL, NULL);
}

/* That Druid has suspended it proves nothing; that no task is left does. */
static void
stop(const PgdRound *round)
{
	const PgdStream *stream = round->stream;
	const Jsonb *live = is_ours(round) ? round->found->live : NULL;
	bool stopped = (live == NULL || pgd_json_bool(live, "suspended")) &&
				   round->crew.running == 0;

	pgd_sql(
		"UPDATE druid.stream SET stopped_at = CASE WHEN $2 THEN coalesce(stopped_at, clock_timestamp()) END, "
		"suspended = suspended OR $3, resting = CASE WHEN $4 THEN NOT ($3 OR suspended) ELSE resting END, lag = NULL, lag_time = NULL WHERE id = $1",
		"lbbb", stream->id, stopped, live && !pgd_json_bool(live, "suspended"),
		live != NULL);

	/* If the break is undone, these records will hold values that no row has. */
	if (round->contract->held && stream->posted && !stream->barred &&
		pgd_stream_debezium(round->definition->settings))
		pgd_sql("UPDATE druid.stream SET barred = true WHERE id = $1", "l",
				stream->id);
	if (live && !pgd_json_bool(live, "suspended"))
	{
		act(round, "/suspend", pgd_json("{}"));
		return;
	}

	/* The alert says when it stopped, and the next version may go on from here. */
	if (stopped && !stream->stopped_at && round->contract->held)
		pgd_notice_look(round->contract->id);
	if (stopped && !stream->stopped_at)
		pgd_sql(
			"UPDATE druid.job SET run_at = '-infinity' WHERE contract = $1 AND open AND error IS NULL AND phase = 'check'",
			"i", stream->contract);
	if (stopped && !stream->offsets &&
		pgd_streams_predecessor(round->contract) == stream->id)
	{
		if (live)
		{
			pgd_round_ask(round, "/status", NULL, on_offsets);
			return;
		}
		pgd_sql("UPDATE druid.stream SET offsets = 'false' WHERE id = $1", "l",
				stream->id);
	}
	pgd_round_end(round, stopped, NULL);
}

/* Where the version before this one stopped reading, or NULL. */
static Jsonb *
inherited_offsets(const PgdRound *round)
{
	PgdStream *old = pgd_streams_get(pgd_streams_predecessor(round->contract));

	return old && pgd_json_keys(old->offsets) ? old->offsets : NULL;
}

static Jsonb *
spec_to_post(const PgdRound *round, const Jsonb *wanted, const char *stamp)
{
	bool inherits = round->found->model != NULL;
	PgdStream *stream =
		inherits ? pgd_streams_find(round->contract, round->contract->serving)
				 : round->stream;
	Jsonb *posted = stream ? pgd_json_get(stream->posted, "spec") : NULL;

	if (posted == NULL)
		posted =
			pgd_json_get(round->definition->settings, "adopted.supervisor");
	return pgd_supervisor_merge(inherits ? round->found->model
										 : round->found->live,
								posted, wanted, stamp, round->cluster);
}

static Jsonb *
wanted_spec(const PgdRound *round)
{
	return pgd_supervisor_spec(round->definition, round->stream->cuts,
							   round->stream->whole);
}

/* From here on, a breaking change makes a new version; hence the lock. */
static bool
begin_writing(const PgdRound *round)
{
	PgdContract *contract = round->contract;

	if (contract->sent >= round->stream->version)
		return true;
	pgd_notice_lock(contract->id);
	contract = pgd_store_load(contract->id);
	if (contract == NULL || contract->held ||
		contract->accepted->revision != round->definition->revision)
		return false;
	pgd_sql("UPDATE druid.progress SET sent = $2 WHERE contract = $1", "ii",
			contract->id, round->stream->version);
	return true;
}

static void
on_sampled(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	char *stamp = pgd_text_random(8);
	const Jsonb *live;
	bool seeding;

	if (round == NULL || is_halted(round) || is_held(round) ||
		!pgd_json_equal(round->found->wanted, wanted_spec(round)))
		return;
	pgd_client_answer(activity->answered, "object");
	if (!may_act(round) || !begin_writing(round))
		return;

	/* Offsets can be set only on a supervisor that exists, so it starts suspended. */
	live = round->found->live;
	seeding = round->stream->posted ? round->stream->seeding
									: !live && inherited_offsets(round);
	pgd_sql(
		"UPDATE druid.stream SET sending = $2, posted_after = $3, seeding = $4, suspended = suspended OR $4 AND NOT resting WHERE id = $1",
		"ljtb", round->stream->id,
		pgd_json("{'stamp':%s,'revision':%d,'spec':%j}", stamp,
				 round->definition->revision, round->found->wanted),
		round->crew.newest, seeding);
	pgd_activity_ask(
		activity, round->cluster, PGD_OVERLORD, "/druid/indexer/v1/supervisor",
		pgd_json_set(spec_to_post(round, round->found->wanted, stamp),
					 "suspended",
					 pgd_json("%b", seeding || round->stream->resting)),
		on_acted);
}

/* Druid answers 200 to a spec whose every task will fail; its sampler does not. */
static void
sample(const PgdRound *round, const Jsonb *wanted)
{
	if (pgd_startup_await(round, ask_for_spec))
		return;
	pgd_structure_require(pgd_foreign_read(wanted), "the supervisor's spec");
	round->found->wanted = pgd_round_keep(round, wanted);
	pgd_activity_ask(round->activity, round->cluster, PGD_OVERLORD,
					 "/druid/indexer/v1/sampler",
					 pgd_supervisor_sample(spec_to_post(round, wanted, "")),
					 on_sampled);
}

static void
on_model(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *model = pgd_client_status(activity->answered) == 404
					   ? NULL
					   : pgd_client_answer(activity->answered, "object");

	if (round == NULL)
		return;
	if (pgd_json_is(model, "type",
					pgd_json_text(round->definition->settings, "input.type")))
		round->found->model = pgd_round_keep(round, model);
	sample(round, wanted_spec(round));
}

/* A new version keeps what operators have set on the last, and its secrets. */
static void
ask_for_model(const PgdRound *round)
{
	pgd_activity_ask(
		round->activity, round->cluster, PGD_OVERLORD,
		psprintf("/druid/indexer/v1/supervisor/%s",
				 pgd_client_escape(pgd_store_version(round->contract,
													 round->contract->serving)
									   ->datasource)),
		NULL, on_model);
}

static void
on_seeded(PgdActivity *activity)
{
	pgd_round_answer(activity);
	pgd_sql("UPDATE druid.stream SET seeding = false WHERE id = $1", "l",
			pgd_activity_id(activity));
}

static void
run(const PgdRound *round, bool overwrite)
{
	PgdStream *stream = round->stream;
	const Jsonb *live = round->found->live;
	bool suspended = pgd_json_bool(live, "suspended");
	Jsonb *wanted = wanted_spec(round);

	if (live || stream->posted)
		stream->resting = suspended && !stream->suspended;
	pgd_sql(
		"UPDATE druid.stream SET stopped_at = NULL, resting = $2, suspended = suspended AND $3 WHERE id = $1",
		"lbb", stream->id, stream->resting, suspended);
	if (!overwrite && live &&
		pgd_json_equal(wanted, pgd_json_get(stream->posted, "spec")))
	{
		pgd_sql(
			"UPDATE druid.stream SET posted = jsonb_set(posted, '{revision}', to_jsonb($2)) WHERE id = $1 AND posted -> 'revision' <> to_jsonb($2)",
			"li", stream->id, round->definition->revision);
		if (stream->seeding && inherited_offsets(round))
			pgd_round_ask(
				round, "/resetOffsets",
				pgd_json(
					"{'type':'kafka','partitions':{'type':'end','stream':%s,'partitionOffsetMap':%j}}",
					pgd_json_text(wanted, "spec.ioConfig.topic"),
					inherited_offsets(round)),
				on_seeded);
		else if (suspended && stream->suspended)
			act(round, "/resume", pgd_json("{}"));
		else
			pgd_vitals_take(round);
	}
	else if (!live && round->contract->serving != stream->version &&
			 pgd_streams_find(round->contract, round->contract->serving))
		ask_for_model(round);
	else if (suspended || !live ||
			 pgd_round_since_act(round, round->crew.lingering ? MAX_SPACING_MS
															  : MIN_SPACING_MS))
		sample(round, wanted);
	else
		pgd_round_end(round, false, NULL);
}

/* What someone else has done to the parts that the contract owns, or NULL. */
static char *
edits_of(const PgdRound *round)
{
	if (round->stream->posted == NULL)
		return NULL;
	if (round->found->live == NULL)
		return "It has been terminated.";
	return pgd_supervisor_edits(round->stream->owned,
								pgd_supervisor_owned(round->found->live));
}

/* A druid_evolve that comes after the report is leave to overwrite an edit. */
static bool
may_overwrite(const PgdRound *round, char *edits)
{
	const PgdStream *stream = round->stream;

	if (stream->edited_at &&
		pgd_sql(
			"SELECT FROM druid.job WHERE contract = $1 AND kind = 'load' AND created_at > $2",
			"iT", stream->contract, stream->edited_at))
		return true;
	pgd_sql(
		"UPDATE druid.stream SET edited_at = clock_timestamp() WHERE id = $1 AND edited_at IS NULL",
		"l", stream->id);
	pgd_round_end(
		round, false,
		&(ErrorData){
			.sqlerrcode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			.message = psprintf(
				"supervisor \"%s\" was changed in Druid, and no longer follows the table",
				round->definition->datasource),
			.detail = edits,
			.hint = psprintf(
				"Put it back, or run SELECT druid_evolve(%s) to overwrite the change.",
				quote_literal_cstr(round->contract->name))});
	return false;
}

/* For a version that is meant to be read into. */
static void
tend(const PgdRound *round, char *edits)
{
	if (round->found->live && !is_ours(round))
		ereport(
			ERROR,
			(errcode(ERRCODE_DUPLICATE_OBJECT),
			 errmsg(
				 "supervisor \"%s\" already exists in Druid, and is not this contract's",
				 round->definition->datasource),
			 errhint(
				 "Terminate it, or unpin the contract and use druid_adopt.")));
	if (edits && !may_overwrite(round, edits))
		return;
	if (is_held(round) || (!round->stream->begun && !is_ours(round)))
		stop(round);
	else
		run(round, edits != NULL);
}

static void
decide(const PgdRound *round)
{
	const PgdStream *stream = round->stream;
	const Jsonb *live = round->found->live;
	char *edits = edits_of(round);

	if (!edits && stream->edited_at)
		pgd_sql("UPDATE druid.stream SET edited_at = NULL WHERE id = $1", "l",
				stream->id);
	if (is_retired(round) && live && is_ours(round))
		act(round, "/terminate", pgd_json("{}"));
	else if (is_retired(round))
		pgd_sql("DELETE FROM druid.stream WHERE id = $1", "l", stream->id);
	else if (is_halted(round))
		stop(round);
	else
		tend(round, edits);
}

static void look_at_tasks(PgdActivity *activity);

/* A task that failed may have published some of its rows, and has no count. */
static void
on_report(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	Jsonb *counts = pgd_json_get(pgd_client_report(activity->answered),
								 "rowStats.buildSegments");

	if (round == NULL || round->crew.unread == NULL)
		return;
	if (pgd_client_status(activity->answered) != 404)
		pgd_client_check(activity->answered);
	if (round->stream->whole &&
		(counts == NULL || pgd_json_int(counts, "unparseable") > 0))
		pgd_round_dirty(round);
	pgd_sql("UPDATE druid.stream SET read_until = $2 WHERE id = $1", "lt",
			round->stream->id,
			pgd_json_text(round->crew.unread, "createdTime"));
	look_at_tasks(activity);
}

/* Each task that has ended is asked, once, whether it skipped any record. */
static void
look_at_tasks(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);

	if (round == NULL)
		return;
	if (round->crew.unread && round->stream->posted &&
		pgd_stream_debezium(round->definition->settings) && !is_halted(round))
		pgd_round_ask_report(round, pgd_json_text(round->crew.unread, "id"),
							 on_report);
	else
		decide(round);
}

static void
on_tasks(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);

	if (round == NULL)
		return;
	round->found->tasks =
		pgd_round_keep(round, pgd_client_answer(activity->answered, "array"));
	if (round->stream->posted == NULL && round->stream->sending == NULL)
		pgd_sql("UPDATE druid.stream SET read_until = $2 WHERE id = $1", "lt",
				round->stream->id,
				pgd_supervisor_crew(round->found->tasks, "", "", 0).newest);
	look_at_tasks(activity);
}

static void
on_spec(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);
	const PgdStream *stream = round ? round->stream : NULL;
	Jsonb *live = NULL;

	if (round == NULL)
		return;
	if (pgd_client_status(activity->answered) != 404)
		live = pgd_round_keep(round,
							  pgd_client_answer(activity->answered, "object"));
	round->found->live = live;

	/* Druid has no supervisor while anyone replaces it, so it is asked twice. */
	if (!live && is_ours(round) && !is_retired(round) && !stream->stopped_at &&
		stream->attempts == 0)
		pgd_round_answer(activity);

	/* Our last POST has arrived, and this is how Druid spells it. */
	if (stream->sending &&
		pgd_json_is(stream->sending, "stamp",
					pgd_supervisor_stamp(live) ? pgd_supervisor_stamp(live)
											   : ""))
		pgd_sql(
			"UPDATE druid.stream SET posted = sending, sending = NULL, owned = $2 WHERE id = $1",
			"lj", stream->id, pgd_supervisor_owned(live));
	pgd_activity_ask(activity, round->cluster, PGD_OVERLORD,
					 psprintf("/druid/indexer/v1/tasks?max=100&datasource=%s",
							  pgd_client_escape(round->definition->datasource)),
					 NULL, on_tasks);
}

static void
ask_for_spec(PgdActivity *activity)
{
	PgdRound *round = pgd_round_open(activity);

	if (round)
		pgd_round_ask(round, "", NULL, on_spec);
}

/* A round that is cut short is due again at once. */
static void
begin(PgdActivity *activity)
{

	pgd_sql(
		"UPDATE druid.stream SET woken = false, run_at = '-infinity' WHERE id = $1",
		"l", pgd_activity_id(activity));
	pgd_activity_sleep(activity, 0, ask_for_spec);
}

const PgdActivityKind pgd_steward_kind = {"stream", sizeof(PgdFindings), begin,
										  pgd_round_fault};
