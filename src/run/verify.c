/*
 * verify.c
 *		Proves, at the Broker, the load of a task that says it succeeded, and
 *only then enters it in the ledger.
 *
 * What has not arrived yet is waited for, up to the task's deadline.  What has
 * arrived and is wrong fails the job.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/proof.h"
#include "pg/ledger.h"
#include "run/verify.h"

/* The Broker learns of a segment a moment after the Coordinator does. */
#define ANNOUNCEMENT_MS 5000

static void look(PgdActivity *activity);

pg_noreturn static void mismatch(const PgdErrand *errand, const char *what);

static void
mismatch(const PgdErrand *errand, const char *what)
{
	errand->memory->over = true;
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_EXCEPTION),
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

/* How a bucket differs from the plan, or NULL. */
static char *
difference(const PgdErrand *errand, const PgdTally *planned, const List *found)
{
	if (is_expired(errand, planned, found))
		return NULL;
	return pgd_proof_difference(errand->definition, planned,
								pgd_tally_find(found, planned->start));
}

/* The bucket now lacks the columns that the revision has dropped. */
static void
enter_reindexed(PgdEntry *entry, const PgdDefinition *definition)
{
	List *totals = NIL;

	each (PgdTotal, total, entry->tally ? entry->tally->totals : NIL)
	{
		if (pgd_definition_field(definition, total->name))
			totals = lappend(totals, total);
		else if (total->hash != 0)
			entry->tally->hash = 0;
	}
	if (entry->tally)
		entry->tally->totals = totals;
	if (entry->state == PGD_BUCKET_KEPT &&
		entry->source_rows == entry->druid_rows && entry->gap != PGD_GAP_GAINED)
	{
		entry->state =
			entry->gap ? PGD_BUCKET_PROVISIONAL : PGD_BUCKET_VERIFIED;
		entry->gap = PGD_GAP_NONE;
	}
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
enter(const PgdErrand *errand)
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
			enter_reindexed(entry, errand->definition);
		else
			enter_loaded(entry, planned, pgd_tally_find(found, planned->start),
						 state);
		pgd_ledger_write(ledger, entry, errand->task->id);
	}
	pgd_sql(
		"UPDATE druid.job SET buckets_done = buckets_done + $2, buckets_left = buckets_left "
		"- $2, rows_done = rows_done + $3, rows_left = greatest(rows_left - $3, 0), "
		"busy_ms = busy_ms + $4 WHERE id = $1",
		"lill", errand->job->id, list_length(load->tallies),
		pgd_load_rows(load), errand->memory->duration_ms);
	pgd_queue_recovered(errand->job);
	pgd_queue_drop_task(errand->task);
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

static void
on_segments(PgdActivity *activity)
{
	PgdErrand *errand = pgd_errand_open(activity);
	Jsonb *segments;
	char *wrong;

	if (errand == NULL)
		return;
	segments = pgd_client_answer(activity->answered, "array");
	if (!pgd_proof_segments_newer(segments, errand->memory->created))
	{
		keep_waiting(errand, "The Broker still serves the old segments");
		return;
	}
	wrong = pgd_proof_wrong_type(errand->definition, segments);
	if (wrong)
		mismatch(errand, psprintf("Druid stored %s", wrong));
	pgd_activity_query(
		activity, errand->cluster,
		pgd_proof_totals_query(errand->definition, errand->intervals),
		on_totals);
}

static void
ask_for_segments(const PgdErrand *errand)
{
	pgd_activity_query(
		errand->activity, errand->cluster,
		pgd_proof_segments_query(errand->definition, errand->intervals),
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
	if (faulty > 0 || memory->moved > pieces)
		mismatch(errand, psprintf("Druid could not parse " INT64_FORMAT
								  " rows, and threw away " INT64_FORMAT,
								  faulty, memory->moved));
	if (load->origin == PGD_FROM_TABLE && memory->moved == 0 &&
		memory->processed != pgd_load_rows(load))
		mismatch(errand,
				 psprintf("Druid read " INT64_FORMAT " rows, not " INT64_FORMAT,
						  memory->processed, pgd_load_rows(load)));
	ask_for_segments(errand);
}
