/*
 * verify.c
 *		Proves, at the Broker, the load of a task that says it succeeded, and
 *		only then enters it in the ledger.
 *
 * What has not arrived yet is waited for, up to the task's deadline.  What has
 * arrived and is wrong fails the job.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/adopted.h"
#include "model/proof.h"
#include "model/stream.h"
#include "pg/files.h"
#include "pg/ledger.h"
#include "pg/streams.h"
#include "run/verify.h"

/* The Broker learns of a segment a moment after the Coordinator does. */
#define ANNOUNCEMENT_MS 5000

static void look(PgdActivity *activity);

pg_noreturn static void mismatch(const PgdErrand *errand, const char *what);

static void
mismatch(const PgdErrand *errand, const char *what)
{
	/* A late record may have come; the next attempt stops the stream. */
	bool raced = pgd_stream_is(errand->definition->settings) &&
				 errand->job->attempts == 0;

	errand->memory->over = true;
	ereport(
		ERROR,
		(errcode(raced ? ERRCODE_T_R_SERIALIZATION_FAILURE
					   : ERRCODE_DATA_EXCEPTION),
		 errmsg("the load of \"%s\" did not verify",
				errand->definition->datasource),
		 errdetail("%s.", what),
		 errhint(
			 "Check that nothing else writes to the datasource. Task %s has the "
			 "details.",
			 errand->task->id)));
}

static void
keep_waiting(const PgdErrand *errand, const char *why)
{
	if (!pgd_errand_overdue(errand))
	{
		pgd_queue_task_wait(errand->task, PGD_WAIT_BROKER, why);
		pgd_errand_pause(errand, errand->memory->ended_at, look);
		return;
	}
	errand->memory->over = true;
	ereport(
		ERROR,
		(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		 errmsg(
			 "the load of \"%s\" was not queryable within pg_druid.task_timeout",
			 errand->definition->datasource),
		 errdetail("%s.", why),
		 errhint("Check Druid's Coordinator and Historicals.")));
}

static List *
totals_of(const PgdErrand *errand)
{
	return pgd_proof_totals(errand->definition, errand->memory->totals);
}

static bool
is_expired(const PgdErrand *errand, const PgdTally *planned, const List *found)
{
	return errand->memory->expired && planned->rows > 0 &&
		   !pgd_tally_find(found, planned->start);
}

/*
 * Do we know what each bucket must hold?  Otherwise only the task's count is
 * checked.
 */
static bool
is_predictable(const PgdErrand *errand)
{
	PgdOrigin origin = errand->task->load->origin;

	return origin == PGD_FROM_DRUID ||
		   (origin == PGD_FROM_TABLE &&
			!pgd_adopted_filters(errand->definition));
}

/* How a bucket differs from the plan, or NULL. */
static char *
difference(const PgdErrand *errand, const PgdTally *planned, const List *found)
{
	if (!is_predictable(errand) || is_expired(errand, planned, found))
		return NULL;
	return pgd_proof_difference(errand->definition, planned,
								pgd_tally_find(found, planned->start));
}

static void
enter_loaded(PgdEntry *entry, PgdTally *planned, const PgdTally *found,
			 PgdBucketState state)
{
	entry->state = state;
	entry->tally = planned;
	entry->exact = state == PGD_BUCKET_VERIFIED ||
				   (state == PGD_BUCKET_EXPIRED && planned->hash);
	if (state == PGD_BUCKET_EXPIRED)
		entry->druid_rows = planned->rows;
	else
		entry->druid_rows = found ? found->rows : 0;
}

/*
 * Druid says how many pieces moved, not which.  If as many buckets differ from
 * the plan, those are the ones; if not, it could be any.
 */
static void
enter_buckets(const PgdErrand *errand)
{
	PgdLedger ledger = {errand->contract->id, errand->definition};
	const PgdLoad *load = errand->task->load;
	List *found = totals_of(errand);
	int differing = 0;

	each (PgdTally, planned, load->tallies)
		differing += difference(errand, planned, found) != NULL;
	each (PgdTally, planned, load->tallies)
	{
		PgdEntry *entry = pgd_ledger_entry(ledger, planned->start);
		PgdBucketState state = PGD_BUCKET_VERIFIED;

		if (is_expired(errand, planned, found))
			state = PGD_BUCKET_EXPIRED;
		else if (load->origin == PGD_FROM_DRUID)
			state = PGD_BUCKET_KEPT;
		else if (differing != errand->memory->moved ||
				 difference(errand, planned, found))
			state = PGD_BUCKET_PROVISIONAL;
		if (errand->job->kind == PGD_JOB_REINDEX)
			pgd_bucket_reindexed(entry, planned);
		else
			enter_loaded(entry, planned,
						 is_predictable(errand)
							 ? pgd_tally_find(found, planned->start)
							 : planned,
						 state);
		pgd_ledger_write(ledger, entry, errand->task->id);
	}
}

static void
enter(const PgdErrand *errand)
{
	const PgdLoad *load = errand->task->load;
	bool files = load->origin == PGD_FROM_FILES;

	/* A bucket that is left over makes the job plan again. */
	if (!files)
		enter_buckets(errand);
	else if (!pgd_files_enter(errand->contract, errand->definition, load,
							  totals_of(errand), errand->memory->expired,
							  errand->task->id))
	{
		pgd_queue_drop_task(errand->task);
		return;
	}
	pgd_sql(
		"UPDATE druid.job SET buckets_done = buckets_done + $2, buckets_left = buckets_left "
		"- $2, rows_done = rows_done + $3, rows_left = greatest(rows_left - $3, 0), "
		"busy_ms = busy_ms + $4 WHERE id = $1",
		"lill", errand->job->id, pgd_load_buckets(load),
		files ? errand->memory->processed : pgd_load_rows(load),
		errand->memory->duration_ms);
	pgd_queue_recovered(errand->job);
	pgd_queue_drop_task(errand->task);
	if (pgd_stream_is(errand->definition->settings))
		pgd_streams_wake(errand->contract->id);
}

static void
on_columns(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	char *missing;

	if (errand == NULL)
		return;
	missing = pgd_proof_missing_column(
		errand->definition, pgd_client_answer(activity->answered, "array"));
	if (missing)
		keep_waiting(
			errand, psprintf("Druid SQL does not know column \"%s\"", missing));
	else
		enter(errand);
}

/* All that will be served is being served. */
static void
compare_totals(const PgdErrand *errand)
{
	List *found = totals_of(errand);

	each (PgdTally, planned,
		  errand->memory->moved ? NIL : errand->task->load->tallies)
	{
		char *instead = difference(errand, planned, found);

		if (instead)
			mismatch(errand,
					 psprintf("For the bucket at %s, the Broker has %s",
							  pgd_calendar_iso(planned->start), instead));
	}
	if (found == NIL)
		enter(errand);
	else
		pgd_activity_query(errand->activity, errand->cluster,
						   pgd_proof_columns_query(errand->definition),
						   on_columns);
}

/* With nothing left to load, what the Broker lacks is dropped by a rule. */
static void
on_published(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);

	if (errand == NULL)
		return;
	errand->memory->expired =
		!pgd_proof_unserved(pgd_client_answer(activity->answered, "array"));
	if (errand->memory->expired)
		pgd_activity_sleep(activity, 0, look);
	else
		keep_waiting(errand, "Some of its segments are not being served");
}

static void
on_totals(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	PgdMemory *memory = activity->state;
	Jsonb *answer;
	int64 expected;
	int64 rows = 0;

	if (errand == NULL)
		return;
	answer = pgd_client_answer(activity->answered, "array");
	if (memory->totals)
		pfree(memory->totals);
	memory->totals = MemoryContextAlloc(activity->context, VARSIZE(answer));
	memcpy(memory->totals, answer, VARSIZE(answer));

	expected = errand->task->load->origin == PGD_FROM_DRUID
				   ? pgd_load_rows(errand->task->load)
				   : memory->processed;
	each (PgdTally, tally, totals_of(errand))
		rows += tally->rows;
	if (rows > expected)
		mismatch(errand, psprintf("The Broker has " INT64_FORMAT
								  " rows, not " INT64_FORMAT,
								  rows, expected));
	if (rows == expected || memory->expired)
		compare_totals(errand);
	else if (memory->confirmed &&
			 TimestampDifferenceExceeds(memory->ended_at, GetCurrentTimestamp(),
										ANNOUNCEMENT_MS))
		pgd_activity_query(activity, errand->cluster,
						   pgd_proof_published_query(errand->definition),
						   on_published);
	else
		keep_waiting(errand, psprintf("The Broker has " INT64_FORMAT
									  " of its " INT64_FORMAT " rows",
									  rows, expected));
}

/* Files replace only the buckets that they have rows for. */
static List *
intervals_of(const PgdErrand *errand, const List *segments)
{
	List *intervals = list_make1(pgd_calendar_interval(
		(PgdRange){PGD_TIME_NOWHERE, PGD_TIME_NOWHERE + 1}));

	if (errand->task->load->origin != PGD_FROM_FILES)
		return errand->intervals;
	each (Jsonb, segment, segments)
		intervals =
			list_concat(intervals, pgd_json_texts(segment, "intervals"));
	return intervals;
}

static void
on_segments(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	Jsonb *answer;
	List *segments;
	char *wrong;

	if (errand == NULL)
		return;
	answer = pgd_client_answer(activity->answered, "array");
	segments = pgd_proof_new_segments(answer, errand->memory->created);
	if (errand->task->load->origin != PGD_FROM_FILES &&
		list_length(segments) < (int) JB_ROOT_COUNT(answer))
	{
		keep_waiting(errand, "The Broker still serves the old segments");
		return;
	}
	wrong = pgd_proof_wrong_type(errand->definition, segments);
	if (wrong)
		mismatch(errand, psprintf("Druid stored %s", wrong));
	pgd_activity_query(activity, errand->cluster,
					   pgd_proof_totals_query(errand->definition,
											  intervals_of(errand, segments)),
					   on_totals);
}

static void
ask_for_segments(const PgdErrand *errand)
{
	List *intervals = errand->intervals
						  ? errand->intervals
						  : list_make1(pgd_calendar_interval(PGD_ALL_TIME));

	pgd_activity_query(errand->activity, errand->cluster,
					   pgd_proof_segments_query(errand->definition, intervals),
					   on_segments);
}

static void
look(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);

	if (errand && errand->task->stop)
		pgd_queue_drop_task(errand->task);
	else if (errand)
		ask_for_segments(errand);
}

/*
 * Begins with the task's own counts.  The only rows that it may have thrown
 * away are the markers that druid.read() adds, one for each piece that moved.
 */
void
pgd_verify(PgdErrand *errand, const Jsonb *counts)
{
	const PgdLoad *load = errand->task->load;
	PgdMemory *memory = errand->memory;
	int64 faulty = pgd_json_int(counts, "unparseable") +
				   pgd_json_int(counts, "processedWithError");
	int pieces = 0;

	memory->processed = pgd_json_int(counts, "processed");
	memory->moved = pgd_json_int(counts, "thrownAway");
	each (PgdPart, part, load->parts)
		pieces += list_length(part->pieces);

	/*
	 * An adopted filter throws rows away too, so only the sum of the counts can
	 * tell.
	 */
	if (pgd_adopted_filters(errand->definition) &&
		load->origin != PGD_FROM_DRUID)
		memory->moved = pieces > 0 && memory->processed + memory->moved !=
										  pgd_load_rows(load);
	if (load->origin == PGD_FROM_FILES && memory->moved > 0)
	{
		memory->over = true;
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg(INT64_FORMAT
					" rows in the files for %s have a time outside it",
					memory->moved, pgd_text_join(errand->intervals, ", ")),
			 errdetail("Druid left them out, and loaded " INT64_FORMAT
					   " others.",
					   memory->processed),
			 errhint(
				 "The format of the time may have changed, as from milliseconds to seconds. Correct the files, or time_format.")));
	}
	if (load->origin == PGD_FROM_FILES && memory->processed == 0 && faulty == 0)
	{
		enter(errand);
		return;
	}
	if (faulty > 0 || memory->moved > pieces)
		mismatch(errand, psprintf("Druid could not parse " INT64_FORMAT
								  " rows, and threw away " INT64_FORMAT,
								  faulty, memory->moved));
	if (load->origin == PGD_FROM_TABLE && is_predictable(errand) &&
		memory->moved == 0 && memory->processed != pgd_load_rows(load))
		mismatch(errand,
				 psprintf("Druid read " INT64_FORMAT " rows, not " INT64_FORMAT,
						  memory->processed, pgd_load_rows(load)));
	ask_for_segments(errand);
}
