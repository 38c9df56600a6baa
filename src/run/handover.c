/*
 * handover.c
 *		How a job loads buckets of a datasource that a stream writes to.
 *
 * A job first only looks: it holds the Broker's totals against the table's.  If
 * something must be loaded, it starts over with the supervisor stopped, takes a
 * cut, and loads the rows that the cut sees.  The supervisor then goes on with a
 * spec that drops those very rows.  A first load, a new version, a backfill and
 * the repair of skipped or doubled records are all this one protocol.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/stream.h"
#include "pg/alert.h"
#include "pg/server.h"
#include "pg/snapshot.h"
#include "pg/streams.h"
#include "run/handover.h"

/* A row that is dated no further ahead may be a new one, from a fast clock. */
#define CLOCK_SKEW_MS 60000

/* Has no supervisor read anything into this version yet? */
static bool
is_fresh(const PgdStream *stream, const PgdDefinition *definition)
{
	return !stream->posted && !stream->sending &&
		   !pgd_stream_taken_over(definition);
}

static bool
is_unasked(const PgdJob *job)
{
	return job->kind == PGD_JOB_REFRESH || job->kind == PGD_JOB_SWEEP;
}

/* Must Druid have even the rows that the stream is about to bring? */
static bool
is_strict(const PgdJob *job)
{
	return !is_unasked(job) && job->range.since != PGD_FROM_LOOKBACK;
}

static bool
may_load(const PgdJob *job, const PgdStream *stream)
{
	return is_strict(job) || (!stream->resting && !stream->barred &&
							  (stream->settled || !is_unasked(job)));
}

/* Is it the job to load the rows of records that were skipped, or must be? */
static bool
mends_skips(const PgdJob *job, const PgdStream *stream)
{
	if (job->kind == PGD_JOB_REINDEX || job->range.until < PGD_TIME_MAX)
		return false;
	if (job->range.since == PGD_TIME_MIN)
		return stream->dirty || stream->barred;
	return stream->dirty && !stream->barred &&
		   job->range.since == PGD_FROM_LOOKBACK;
}

/* What a person has suspended stays so in the next version. */
static void
enlist(const PgdContract *contract, int version)
{
	pgd_sql(
		"INSERT INTO druid.stream (contract, version, resting) VALUES ($1, $2, EXISTS (SELECT FROM druid.stream WHERE contract = $1 AND version = $3 AND resting)) ON CONFLICT DO NOTHING",
		"iii", contract->id, version, contract->serving);
}

/* False if the job must wait for a steward, which will wake it. */
bool
pgd_handover_begin(const PgdJob *job, const PgdContract *contract)
{
	const PgdDefinition *definition = contract->accepted;
	PgdStream *serving;
	PgdStream *before;
	PgdStream *stream;

	/* An adopted supervisor may meet a new version before it has met a job. */
	if (contract->serving == 1 && job->version > 1 &&
		pgd_stream_taken_over(pgd_store_version(contract, 1)))
		enlist(contract, 1);
	serving = pgd_streams_find(contract, contract->serving);
	before = pgd_streams_get(pgd_streams_predecessor(contract));

	/* What the next version carries over must not grow meanwhile. */
	if (serving && serving->version != job->version && !serving->stopped_at)
		return false;
	if (before && !before->offsets &&
		!pgd_stream_debezium(definition->settings))
		return false;
	if (!pgd_stream_is(definition->settings))
		return true;

	enlist(contract, job->version);
	stream = pgd_streams_find(contract, job->version);
	if (stream == NULL)
		return false;
	if (is_fresh(stream, definition) || job->kind == PGD_JOB_REINDEX ||
		(mends_skips(job, stream) && may_load(job, stream)))
	{
		pgd_streams_hold(contract->id, job->version, job->id);
		stream->holder = job->id;
	}
	return stream->holder != job->id || stream->stopped_at ||
		   is_fresh(stream, definition);
}

/* The version whose ledger a stream has got ahead of, or NULL. */
const PgdDefinition *
pgd_handover_streamed(const PgdContract *contract)
{
	PgdStream *stream = pgd_streams_find(contract, contract->accepted->version);

	if (stream && !is_fresh(stream, contract->accepted))
		return contract->accepted;
	stream = pgd_streams_find(contract, contract->serving);
	return stream ? pgd_store_version(contract, contract->serving) : NULL;
}

/* Will a new version's supervisor meet records of rows that the last one has? */
static bool
rereads(const PgdOrder *order)
{
	const PgdContract *contract = order->contract;
	PgdStream *before = pgd_streams_get(pgd_streams_predecessor(contract));
	Jsonb *settings;

	if (contract->serving == 0 ||
		contract->serving == order->definition->version ||
		(before && strcmp(pgd_json_type(before->offsets), "object") == 0))
		return false;
	settings = pgd_store_version(contract, contract->serving)->settings;
	return !pgd_stream_is(settings) ||
		   pgd_text_equal(pgd_stream_topic(pgd_json_get(settings, "input")),
						  pgd_stream_topic(pgd_json_get(
							  order->definition->settings, "input")));
}

/* From the first bucket that the loads replace to the last row that they have. */
static void
narrow(PgdCut *cut, const PgdDefinition *definition, const List *loads,
	   bool copies)
{
	PgdRange all = {PGD_TIME_MAX, PGD_TIME_MIN};

	each (PgdLoad, load, loads)
	{
		PgdRange range = pgd_load_range(definition, load);

		if (load->origin == PGD_FROM_DRUID && !copies)
			continue;
		if (load->origin == PGD_FROM_TABLE && !cut->lsn &&
			((PgdTally *) llast(load->tallies))->rows > 0)
			range.until =
				Min(((PgdTally *) llast(load->tallies))->last + 1, cut->until);
		all = (PgdRange){Min(all.since, range.since),
						 Max(all.until, range.until)};
		load->cut = cut;
	}
	cut->since = all.since;
	cut->until = all.until;
}

/* The recent buckets that a new version copies.  The table cannot give them new rows. */
static List *
open_copies(const PgdOrder *order, const PgdPlan *plan)
{
	const PgdContract *contract = order->contract;
	List *tallies = NIL;
	int64 horizon;

	if (contract->serving == 0 ||
		contract->serving == order->definition->version)
		return NIL;
	horizon = pgd_ledger_horizon(
		(PgdLedger){contract->id,
					pgd_store_version(contract, contract->serving)},
		order->now);
	each (PgdLoad, load, plan->loads)
		each (PgdTally, tally,
			  load->origin == PGD_FROM_DRUID ? load->tallies : NIL)
			if (tally->start >= horizon)
				tallies = lappend(tallies, tally);
	return pgd_tally_sort(tallies);
}

/* A cut in pieces, which leave some buckets to the stream. */
static List *
cut_around(const PgdCut *cut, const PgdDefinition *definition,
		   const List *tallies)
{
	List *cuts = pgd_cut_read(pgd_cut_write(list_make1((PgdCut *) cut)));

	each (PgdTally, tally, tallies)
	{
		PgdCut *last = llast(cuts);

		if (last->since < tally->start)
		{
			cuts = lappend(cuts, pgd_record_copy(&pgd_cut_record, last));
			last->until = tally->start;
		}
		((PgdCut *) llast(cuts))->since = pgd_calendar_next(
			pgd_settings_bucket(definition->settings), tally->start);
	}
	return cuts;
}

/* Only the last version's offsets can tell which records such a copy lacks. */
static bool
awaits_offsets(const PgdOrder *order, const PgdPlan *plan)
{
	PgdStream *before =
		pgd_streams_get(pgd_streams_predecessor(order->contract));

	return before && !before->offsets && open_copies(order, plan);
}

static void
report_loss(const PgdContract *contract)
{
	pgd_alert_raise(
		contract, "loss",
		psprintf(
			"the stream of contract \"%s\" skipped records that cannot be loaded",
			contract->name),
		"They did not fit the spec, and the table no longer has their bucket whole. From now on the supervisor stops at such a record.",
		"Keep rows in the table until their bucket has closed. Close this with druid_dismiss.");
}

static bool
is_second_look(const PgdJob *job)
{
	return job->kind == PGD_JOB_CHANGE && job->range.until < PGD_TIME_MAX;
}

/*
 * The steward keeps the supervisor stopped only until recent buckets are loaded.
 * A load of an older one may then replace a late record, so it gets a second look.
 */
static void
release(const PgdJob *job, const PgdOrder *order, const PgdCut *cut)
{
	int64 horizon = pgd_ledger_horizon(
		(PgdLedger){job->contract, order->definition}, order->now);
	PgdRange old = {cut->since, Min(cut->until, horizon)};

	pgd_streams_hold(job->contract, job->version, 0);
	if (old.since < old.until)
		pgd_queue_add(order->contract, PGD_JOB_CHANGE, old, false);
}

/* Repairs keep Druid right without any stream, and so would hide a dead one. */
static void
note_silence(const PgdContract *contract, const PgdStream *stream,
			 const PgdPlan *plan)
{
	bool lacking = false;

	each (PgdEntry, entry, plan->entries)
		lacking |= entry->state == PGD_BUCKET_QUEUED &&
				   entry->source_rows > entry->druid_rows;
	if (lacking &&
		pgd_row_bool(
			pgd_sql_first(pgd_sql(
				"UPDATE druid.stream SET silent = silent + 1 WHERE id = $1 RETURNING silent > 1 AS again",
				"l", stream->id)),
			"again"))
		pgd_alert_open(
			contract, "silent", "",
			psprintf(
				"the stream of contract \"%s\" brings none of the table's new rows",
				contract->name),
			"They reach Druid late, when a refresh loads them from the table.",
			"Check the topic's name in input, and that its producer or connector is running.");
}

/* The Broker has rows that only the stream can have brought. */
void
pgd_handover_flowing(const PgdContract *contract)
{
	if (pgd_sql(
			"UPDATE druid.stream SET silent = 0 WHERE contract = $1 AND silent > 0 RETURNING 1",
			"i", contract->id))
		pgd_alert_close(contract, "silent");
}

static void
store_cut(const PgdJob *job, const PgdOrder *order, const PgdStream *stream,
		  PgdCut *cut, const PgdPlan *plan)
{
	const PgdContract *contract = order->contract;
	bool fresh = is_fresh(stream, order->definition);
	bool mended =
		mends_skips(job, stream) && plan->window.until >= PGD_TIME_MAX;
	List *cuts = contract->sent ? stream->cuts : NIL;

	/* All that came before a version's first snapshot is history, in any shape. */
	if (fresh && cut->lsn && cuts == NIL)
	{
		PgdStream *before = pgd_streams_get(pgd_streams_predecessor(contract));
		bool goes_on = before && pgd_json_keys(before->offsets);

		cuts = cut_around(cut, order->definition,
						  goes_on ? open_copies(order, plan) : NIL);
		if (!goes_on && pgd_streams_find(contract, contract->serving) &&
			open_copies(order, plan))
			pgd_alert_raise(
				contract, "loss",
				psprintf(
					"\"%s\" may lack rows that were written during the quarantine",
					order->definition->datasource),
				"The table no longer has a recent bucket whole, so it is copied, and the new supervisor cannot go on from the old one's offsets.",
				"To replace that bucket with the table's rows, use druid_load with mirror. Close this with druid_dismiss.");
		narrow(cut, order->definition, plan->loads, false);
	}
	else
	{
		narrow(cut, order->definition, plan->loads,
			   fresh && !cut->lsn && rereads(order));
		cuts = cut->since < cut->until ? pgd_cut_add(cuts, cut) : cuts;
	}
	pgd_sql(
		"UPDATE druid.stream SET cuts = $2, cut_revision = $3, dirty = dirty AND NOT $4, "
		"barred = barred AND NOT $4 WHERE id = $1",
		"ljib", stream->id, pgd_cut_write(cuts), order->definition->revision,
		mended);
	if (mended && plan->partial)
		report_loss(contract);
	if (job->kind == PGD_JOB_REFRESH && !fresh && !mended)
		note_silence(contract, stream, plan);

	/* A skipped record may have been for any bucket. */
	if (mended && job->range.since == PGD_FROM_LOOKBACK &&
		plan->window.since > PGD_TIME_MIN && !is_unasked(job))
		pgd_queue_add(contract, PGD_JOB_CHANGE,
					  (PgdRange){PGD_TIME_MIN, plan->window.since}, false);
	if (!fresh && job->attempts == 0 && !is_second_look(job))
		release(job, order, cut);
}

static void
set_terms(const PgdJob *job, PgdOrder *order, const PgdStream *stream)
{
	const Jsonb *settings = order->definition->settings;

	order->flow = (PgdFlow){
		.stream = true,
		.debezium = pgd_stream_debezium(settings),
		.strict = is_strict(job) || stream->holder == job->id,
		.watching = job->kind == PGD_JOB_REFRESH,
		.erasing = job->mirror,
		.doubting = stream->barred,
		.closed_until =
			order->now - (int64) (pgd_json_real(settings, "refresh") * 1000)};

	/* With no offsets to go on from, the bucket that was being filled is read again. */
	if (!order->flow.debezium && rereads(order) &&
		pgd_streams_find(order->contract, order->contract->serving))
		order->carry_until = pgd_calendar_floor(
			pgd_settings_bucket(settings),
			pgd_ledger_newest(
				(PgdLedger){job->contract,
							pgd_store_version(order->contract,
											  order->contract->serving)},
				order->now));
}

/*
 * Plans a window.  NULL if the job must start over, with the supervisor stopped.
 * definition is the order's.
 */
PgdPlan *
pgd_handover_plan(const PgdJob *job, PgdOrder *order, PgdDefinition *definition)
{
	PgdStream *stream = pgd_streams_find(order->contract, job->version);
	PgdCut *cut = palloc(sizeof(PgdCut));
	bool stopped = stream && stream->holder == job->id;
	PgdPlan *plan;

	if (stream == NULL)
		return NULL; /* the input has just become a stream */
	set_terms(job, order, stream);
	*cut =
		(PgdCut){PGD_TIME_MIN, order->flow.debezium ? PGD_TIME_MAX : order->now,
				 order->now};
	if (!order->flow.debezium && !is_fresh(stream, definition))
		cut->ahead = order->now + CLOCK_SKEW_MS;
	if (stopped && order->flow.debezium)
		pgd_snapshot_take(cut);
	definition->cut = cut;
	plan = pgd_plan_load(order);
	definition->cut = NULL;
	if (plan->anomalies)
		return plan;

	if (stopped && is_fresh(stream, definition) && awaits_offsets(order, plan))
		return NULL;
	if (stopped)
		store_cut(job, order, stream, cut, plan);
	else if (plan->loads && may_load(job, stream))
	{
		pgd_server_require_jdbc(pgd_store_cluster(order->contract));
		pgd_streams_hold(order->contract->id, job->version, job->id);
		return NULL;
	}
	else if (plan->loads)
		plan->loads = plan->entries = NIL;

	/* A record may be skipped only while the table can make up for it. */
	if (order->flow.debezium && plan->window.until >= PGD_TIME_MAX &&
		plan->partial == stream->whole)
		pgd_sql(
			"UPDATE druid.stream SET whole = NOT whole, woken = true, settled = false WHERE id = $1",
			"l", stream->id);
	return plan;
}

/* False if the job must wait until the supervisor runs as it should. */
bool
pgd_handover_end(const PgdJob *job, const PgdContract *contract)
{
	PgdStream *stream = pgd_streams_find(contract, job->version);

	if (stream == NULL || contract->held)
		return true;
	if (stream->holder == job->id)
		pgd_streams_hold(contract->id, job->version, 0);
	if (!stream->begun && job->kind != PGD_JOB_REINDEX &&
		job->range.since == PGD_TIME_MIN && job->range.until >= PGD_TIME_MAX)
		pgd_sql(
			"UPDATE druid.stream SET begun = true, woken = true, settled = false WHERE id = $1",
			"l", stream->id);
	stream = pgd_streams_get(stream->id);

	/* A failure shows in the status, and its cure may be the next job. */
	return stream == NULL || is_unasked(job) || !stream->begun ||
		   stream->settled ||
		   (stream->failed && contract->serving == job->version);
}
