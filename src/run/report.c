/*
 * report.c
 *		The words of the alerts that the worker opens and closes.
 *
 * Whoever is on call must be able to decide from an alert alone: it says what
 * happened, what is at stake, and the exact call that resolves it.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/text.h"
#include "model/bucket.h"
#include "model/carry.h"
#include "model/input.h"
#include "model/stream.h"
#include "pg/alert.h"
#include "pg/files.h"
#include "pg/merged.h"
#include "pg/staging.h"
#include "pg/streams.h"
#include "run/advice.h"
#include "run/guc.h"
#include "run/report.h"

#define MAX_LINES 10
#define STAGING_WARN_PERCENT 80

static char *
lines(List *all)
{
	int more = list_length(all) - MAX_LINES;

	if (more > 0)
		all = lappend(list_truncate(all, MAX_LINES),
					  psprintf("And %d more.", more));
	return pgd_text_join(all, "\n");
}

static char *
size_of(int64 bytes)
{
	return TextDatumGetCString(
		DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static char *
authorship(const PgdContract *contract, const PgdChange *change)
{
	PgdRow *row = pgd_sql_first(pgd_sql(
		"SELECT * FROM druid.change WHERE contract = $1 AND change = $2 AND "
		"column_name IS NOT DISTINCT FROM $3 ORDER BY id DESC LIMIT 1",
		"itt", contract->id, pgd_change_codes[change->kind], change->column));
	char *when =
		row ? pgd_calendar_iso(pgd_row_instant(row, "changed_at")) : "once";

	if (pgd_row_null(row, "statement"))
		return psprintf("Found at %s, with no statement.", when);
	return psprintf("By %s at %s: %s", pgd_row_text(row, "role"), when,
					pgd_text_clip(pgd_row_text(row, "statement"), 500));
}

static char *
holdings(const PgdAssessment *assessment)
{
	const PgdDefinition *wanted = assessment->wanted;
	PgdHeld held = pgd_staging_held(assessment->contract->id);

	if (pgd_input_kind(wanted->settings) == PGD_INPUT_FILES)
		return "Keep the files: the buckets that are 'held' in druid.batches are replayed from them.";
	if (pgd_stream_is(wanted->settings) && held.buckets == 0)
		return "New records wait in the topic.";
	if (held.buckets > 0)
		return psprintf("Held in druid.staging: " INT64_FORMAT
						" rows (%s) in " INT64_FORMAT " buckets, %s.",
						held.rows, size_of(held.bytes), held.buckets,
						pgd_calendar_interval(held.range));
	if (!pgd_definition_readable(wanted))
		return "No rows can be held, as the source or its time cannot be read.";
	return "No rows are held yet; new ones will be, in druid.staging.";
}

/* No fence knows a value that only means something else. */
static char *
stoppage(const PgdContract *contract)
{
	PgdStream *stream = pgd_streams_find(contract, contract->accepted->version);
	PgdRow *first;

	if (stream == NULL || stream->posted == NULL)
		return "";
	if (!stream->stopped_at)
		return " Its supervisor is being stopped.";
	first = pgd_sql_first(pgd_sql(
		"SELECT min(changed_at) AS at FROM druid.change WHERE contract = $1 AND class = 'breaking' AND "
		"changed_at > coalesce((SELECT max(changed_at) FROM druid.change WHERE contract = $1 AND "
		"(change = $3 OR revision < $2)), '-infinity')",
		"iit", contract->id, contract->accepted->revision,
		pgd_change_codes[PGD_CHANGE_BREAK_UNDONE]));
	if (pgd_row_null(first, "at") ||
		pgd_row_int(first, "at") >= stream->stopped_at)
		return " Its supervisor had already stopped.";
	return psprintf(
		" Its supervisor has stopped, and has no task left. Rows written in %s may be there in their new form, or not at all.",
		pgd_calendar_interval(
			(PgdRange){pgd_row_instant(first, "at"),
					   pgd_calendar_instant(stream->stopped_at)}));
}

void
pgd_report_quarantine(const PgdAssessment *assessment)
{
	const PgdContract *contract = assessment->contract;
	PgdProblem *obstacle = pgd_settle_obstacle(assessment);
	List *deltas = NIL;
	List *key = NIL;
	List *details = NIL;

	each (PgdChange, change, assessment->drift)
		if (change->class == PGD_CLASS_BREAKING)
		{
			deltas = lappend(deltas, pgd_classify_describe(change));
			key = lappend(key, psprintf("%d %s", change->attnum,
										pgd_change_codes[change->kind]));
			details =
				lappend(details,
						psprintf("%s: %s %s", (char *) llast(deltas),
								 change->effect, authorship(contract, change)));
		}
	pgd_alert_open(contract, "quarantine",
				   psprintf("%d: %s", contract->accepted->revision,
							pgd_text_join(key, ",")),
				   psprintf("contract \"%s\" is quarantined: %s",
							contract->name,
							pgd_text_clip(pgd_text_join(deltas, "; "), 1000)),
				   psprintf("%s\n\"%s\" gets no more rows meanwhile.%s %s",
							lines(details), contract->accepted->datasource,
							stoppage(contract), holdings(assessment)),
				   obstacle ? obstacle->hint
							: pgd_advice_way_out(contract, assessment->wanted));
}

void
pgd_report_staging(const PgdContract *contract, bool full)
{
	int64 limit = (int64) pgd_guc_staging_limit * 1024;
	int64 bytes = pgd_staging_held(contract->id).bytes;

	if (!full && bytes * 100 < limit * STAGING_WARN_PERCENT)
		pgd_alert_close(contract, "staging");
	else
		pgd_alert_open(
			contract, "staging", full ? "full" : "near",
			psprintf("staging for contract \"%s\" is %s", contract->name,
					 full ? "full" : "nearly full"),
			psprintf("It holds %s of %s. Rows that do not fit are loaded later "
					 "only if the table still has them.",
					 size_of(bytes), size_of(limit)),
			"Resolve the quarantine, or raise pg_druid.staging_limit.");
}

static char *
load_call(const PgdContract *contract, const PgdRow *bucket, const char *more)
{
	return psprintf("SELECT druid_load(%s, '%s', '%s'%s)",
					quote_literal_cstr(contract->name),
					pgd_calendar_iso(pgd_row_instant(bucket, "since")),
					pgd_calendar_iso(pgd_row_instant(bucket, "until")), more);
}

static void
report_gaps(const PgdContract *contract)
{
	List *buckets =
		pgd_sql("SELECT since, until, gap, druid_rows, source_rows FROM "
				"druid.bucket WHERE contract = $1 AND version = $2 AND "
				"gap <> 'none' AND state = 'kept' ORDER BY since",
				"ii", contract->id, contract->accepted->version);
	List *details = NIL;
	uint64 key = 0;

	each (PgdRow, bucket, buckets)
		key += pgd_text_hash(psprintf(
			INT64_FORMAT " %s " INT64_FORMAT " " INT64_FORMAT,
			pgd_row_instant(bucket, "since"), pgd_row_text(bucket, "gap"),
			pgd_row_int(bucket, "druid_rows"),
			pgd_row_int(bucket, "source_rows")));
	each (PgdRow, bucket, buckets)
		details =
			lappend(details,
					psprintf("%s %s: Druid has " INT64_FORMAT
							 " rows, the table " INT64_FORMAT ".",
							 pgd_calendar_iso(pgd_row_instant(bucket, "since")),
							 pgd_row_text(bucket, "gap"),
							 pgd_row_int(bucket, "druid_rows"),
							 pgd_row_int(bucket, "source_rows")));
	if (buckets == NIL)
		pgd_alert_close(contract, "gap");
	else
		pgd_alert_open(
			contract, "gap", psprintf(UINT64_FORMAT, key),
			psprintf("contract \"%s\" has changes that would erase history if "
					 "they were loaded",
					 contract->name),
			lines(details),
			psprintf(
				"To replace Druid's rows with the table's, bucket by "
				"bucket: %s. To keep them, use druid_dismiss.",
				load_call(contract, linitial(buckets), ", mirror => true")));
}

static void
report_unloadable(const PgdContract *contract)
{
	const PgdField *time = linitial(contract->accepted->fields);
	int64 timeless =
		pgd_row_int(pgd_sql_first(pgd_sql_lookup("progress", &contract->id, 1)),
					"timeless");
	List *details = NIL;
	List *key = list_make1(psprintf(INT64_FORMAT, timeless));

	if (timeless > 0)
		details = list_make1(psprintf(INT64_FORMAT
									  " rows are left out, as \"%s\" is null, "
									  "infinite or not a time.",
									  timeless, time->source));
	each (
		PgdRow, row,
		pgd_sql(
			"SELECT t ->> 'name' AS name, sum((t -> 'bad')::int8)::int8 AS bad, "
			"min(since) AS since, max(until) AS until FROM druid.bucket, "
			"jsonb_array_elements(tally -> 'totals') t WHERE contract = $1 AND "
			"version = $2 AND bad_values > 0 AND t ? 'bad' GROUP BY 1 ORDER BY 1",
			"ii", contract->id, contract->accepted->version))
	{
		key =
			lappend(key, psprintf("%s=" INT64_FORMAT, pgd_row_text(row, "name"),
								  pgd_row_int(row, "bad")));
		details = lappend(
			details,
			psprintf(INT64_FORMAT " values of \"%s\" are null in Druid, in %s.",
					 pgd_row_int(row, "bad"), pgd_row_text(row, "name"),
					 pgd_calendar_interval(
						 (PgdRange){pgd_row_instant(row, "since"),
									pgd_row_instant(row, "until")})));
	}
	if (details == NIL)
		pgd_alert_close(contract, "unloadable");
	else
		pgd_alert_open(
			contract, "unloadable", pgd_text_join(key, ","),
			psprintf(
				"contract \"%s\" has rows or values that Druid cannot hold",
				contract->name),
			lines(details),
			"Look for NaN, infinity, a number that overflows a sum, a nested "
			"array or a JSON field of another type; druid.batches has the "
			"buckets. Corrected rows are loaded unattended.");
}

static void
report_lacking(const PgdContract *contract)
{
	List *names = pgd_files_lacking(contract);

	if (pgd_files_absent(contract))
		pgd_alert_open(
			contract, "missing", "",
			psprintf("contract \"%s\" has found no files", contract->name),
			"No path that was looked at had a row; druid.batches has them as 'empty'.",
			"Check the paths in input, as seen from Druid's hosts. For files older than lookback, use druid_load.");
	else if (names == NIL)
		pgd_alert_close(contract, "missing");
	else
		pgd_alert_open(
			contract, "missing", pgd_text_join(names, ","),
			psprintf(
				"the newest files of contract \"%s\" have no value for \"%s\"",
				contract->name, pgd_text_join(names, "\", \"")),
			"The rows were loaded, with nulls there.",
			"Check the field's name in the files, and for a byte-order mark before a header. "
			"Corrected files are loaded by the next refresh, or by druid_load. If it is meant, use druid_dismiss.");
}

void
pgd_report_ledger(const PgdContract *contract)
{
	if (pgd_input_kind(contract->accepted->settings) == PGD_INPUT_FILES)
		report_lacking(contract);
	report_gaps(contract);
	report_unloadable(contract);
}

/* Entries of buckets that were planned, and emptied before Druid read them. */
void
pgd_report_unloaded(const PgdContract *contract, const List *forgotten)
{
	List *details = NIL;

	each (PgdEntry, entry, forgotten)
		if (entry->source_rows > 0)
			details = lappend(details, psprintf("%s had " INT64_FORMAT " rows.",
												pgd_calendar_iso(entry->start),
												entry->source_rows));
	if (details)
		pgd_alert_raise(
			contract, "loss",
			psprintf(
				"rows of contract \"%s\" were removed before Druid had them",
				contract->name),
			lines(details),
			"If they can be restored to the table, they are loaded unattended.");
}

void
pgd_report_nulls(const PgdContract *contract, const List *names,
				 const char *why)
{
	char *message = psprintf("history in \"%s\" has no values for \"%s\"",
							 contract->accepted->datasource,
							 pgd_text_join(names, "\", \""));

	if (names)
		pgd_alert_raise_once(
			contract, "carry",
			psprintf("%d: %s", contract->accepted->version,
					 pgd_text_join(names, ",")),
			message,
			psprintf(
				"Buckets that the table no longer has whole are copied from version "
				"%d; they are 'kept' in druid.batches. %s",
				contract->serving, why),
			"The old datasource still has the old values. Close this with druid_dismiss.");
}

/*
 * A reindex has stopped short of some buckets, as it would lose these values.
 */
void
pgd_report_unconverted(const PgdContract *contract, const List *names,
					   PgdRange range)
{
	pgd_alert_raise(
		contract, "reindex",
		psprintf(
			"the reindex of \"%s\" stopped, as it would destroy values of \"%s\"",
			contract->accepted->datasource, pgd_text_join(names, "\", \"")),
		psprintf(
			"Segments in %s hold values that are not whole numbers, or hold the "
			"column under two names. They are as they were.",
			pgd_calendar_interval(range)),
		"Reindex a narrower range, or give the column a type that fits. Close this with "
		"druid_dismiss.");
}

/* Before a version takes over: has the one that it replaces more history? */
void
pgd_report_takeover(const PgdContract *contract)
{
	const PgdDefinition *old = pgd_store_version(contract, contract->serving);
	PgdRow *left = pgd_sql_first(pgd_sql(
		"SELECT count(*) AS buckets, min(since) AS since, max(until) AS until FROM "
		"druid.bucket, (SELECT coalesce(min(since), 'infinity') AS start, min((tally -> "
		"'first')::int8) AS first FROM druid.bucket WHERE contract = $1 AND version = $3) "
		"new WHERE contract = $1 AND version = $2 AND druid_rows > 0 AND state <> 'expired' "
		"AND (until <= start OR NOT $4 AND (state = 'kept' AND source_rows < druid_rows "
		"OR $5 AND (tally -> 'first')::int8 < first))",
		"iiibb", contract->id, old->version, contract->accepted->version,
		pgd_carry_possible(old, contract->accepted),
		contract->accepted->era <= old->version));

	if (pgd_row_int(left, "buckets") > 0 &&
		!pgd_json_is(contract->accepted->settings, "on_delete", "mirror"))
		pgd_alert_raise(
			contract, "history",
			psprintf("\"%s\" does not reach as far back as \"%s\"",
					 contract->accepted->datasource, old->datasource),
			psprintf(
				"The table no longer has all of %s, and nothing is carried over after a change "
				"of table or time, of what a view reads, or to a finer granularity.",
				pgd_calendar_interval(
					(PgdRange){pgd_row_instant(left, "since"),
							   pgd_row_instant(left, "until")})),
			"Keep the old datasource. Close this with druid_dismiss.");
}

void
pgd_report_failure(const PgdContract *contract)
{
	PgdRow *job = pgd_sql_first(pgd_sql(
		"SELECT sqlstate, error, hint FROM druid.job WHERE contract = $1 "
		"AND open AND state = 'failed' ORDER BY id LIMIT 1",
		"i", contract->id));

	if (job)
		pgd_alert_open(
			contract, "failure", pgd_row_text(job, "sqlstate"),
			psprintf("contract \"%s\" is not being loaded", contract->name),
			pgd_row_text(job, "error"), pgd_row_text(job, "hint"));
	else
		pgd_alert_close(contract, "failure");
}

/* merged is a List of PgdRange, in order.  job has asked for them, or is 0. */
void
pgd_report_merged(const PgdContract *contract, const List *merged, int64 job)
{
	char *message =
		job ? psprintf(
				  "job " INT64_FORMAT
				  " of contract \"%s\" cannot load some buckets, as that would count rows twice",
				  job, contract->name)
			: psprintf("old buckets of contract \"%s\" take no more changes",
					   contract->name);
	PgdRange range;

	if (merged == NIL)
		return;
	range = (PgdRange){((PgdRange *) linitial(merged))->since,
					   ((PgdRange *) llast(merged))->until};
	pgd_alert_raise_once(
		contract, "merged", job ? psprintf(INT64_FORMAT, job) : NULL, message,
		psprintf(
			"In %s, Druid has rounded times to more than a bucket, so none can be replaced by itself.",
			pgd_calendar_interval(range)),
		pgd_merged_replaceable(contract->accepted)
			? psprintf(
				  "To replace them all with the table's rows, run SELECT druid_load(%s, '%s', '%s', mirror => true). Close this with druid_dismiss.",
				  quote_literal_cstr(contract->name),
				  pgd_calendar_iso(range.since), pgd_calendar_iso(range.until))
			: "To read their files again, pin a contract to another datasource. Close this with druid_dismiss.");
}
