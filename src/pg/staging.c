/*
 * staging.c
 *		Holds the rows that a quarantine keeps from Druid.
 *
 * A staged bucket is a copy of the table's rows in it, as jsonb, and follows
 * the table until that loses rows which Druid would keep.  Then the copy is
 * frozen: it only gains later rows, and overlay.c replays it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/lineage.h"
#include "pg/alert.h"
#include "pg/ledger.h"
#include "pg/overlay.h"
#include "pg/staging.h"
#include "pg/survey.h"

#define BATCH_BYTES (256 * 1024)

typedef struct Holding
{
	int contract;
	PgdRows rows; /* cut into the staged buckets' granularity */
	bool mirror;
	int64 room; /* in bytes; none if negative */
	int64 horizon;
} Holding;

/* One pass over a bucket, which copies the rows that are later than after. */
typedef struct Pass
{
	Holding *holding;
	int64 start;
	int64 after;
	PgdTally *earlier;
	PgdTally *later;
	StringInfoData batch;
	int64 bytes;
	int64 first_batch;
} Pass;

PgdHeld
pgd_staging_held(int contract)
{
	PgdRow *sum = pgd_sql_first(pgd_sql(
		"SELECT count(*) AS buckets, sum((tally -> 'rows')::int8)::int8 AS "
		"rows, sum(bytes)::int8 AS bytes, min(since) AS since, max(until) AS "
		"until FROM druid.staged_bucket WHERE contract = $1",
		"i", contract));

	return (PgdHeld){
		pgd_row_int(sum, "buckets"),
		pgd_row_int(sum, "rows"),
		pgd_row_int(sum, "bytes"),
		{pgd_row_instant(sum, "since"), pgd_row_instant(sum, "until")}};
}

void
pgd_staging_discard(int contract, PgdRange range)
{
	pgd_sql(
		"WITH gone AS (DELETE FROM druid.staged_bucket WHERE contract = $1 AND since >= $2 "
		"AND until <= $3 RETURNING since) DELETE FROM druid.staged_batch WHERE "
		"contract = $1 AND since IN (TABLE gone)",
		"imm", contract, range.since, range.until);
}

static void
flush_batch(Pass *pass)
{
	int64 id;

	if (pass->batch.len == 0)
		return;
	id = pgd_row_int(
		pgd_sql_first(pgd_sql(
			"INSERT INTO druid.staged_batch (contract, since, shape, rows) "
			"VALUES ($1, $2, $3, ($4 || ']')::jsonb) RETURNING id",
			"imjt", pass->holding->contract, pass->start,
			pgd_record_write(&pgd_shape_record,
							 pass->holding->rows.definition->shape),
			pass->batch.data)),
		"id");
	pass->first_batch = Min(pass->first_batch, id);
	resetStringInfo(&pass->batch);
}

static bool
copy_row(PgdScan *scan, PgdValue *values)
{
	Pass *pass = scan->arg;
	int before = pass->batch.len;

	if (values[0].whole <= pass->after)
	{
		pgd_tally_add(pass->earlier, scan->fields, values);
		return true;
	}
	pgd_tally_add(pass->later, scan->fields, values);
	appendStringInfoChar(&pass->batch, before ? ',' : '[');
	JsonbToCString(&pass->batch, &scan->extra_value->root, 0);
	pass->bytes += pass->batch.len - before;
	if (pass->batch.len >= BATCH_BYTES)
		flush_batch(pass);
	return pass->bytes <= pass->holding->room;
}

static Pass *
copy_rows(Holding *holding, int64 start, int64 after)
{
	const PgdRows *rows = &holding->rows;
	const PgdGranularity *unit =
		pgd_settings_bucket(rows->definition->settings);
	Pass *pass = palloc(sizeof(Pass));
	PgdScan scan = {rows->definition,
					rows->fields,
					{start, pgd_calendar_next(unit, start)},
					copy_row,
					pass,
					.extra = pgd_overlay_row(rows->definition->shape)};

	*pass = (Pass){holding,
				   start,
				   after,
				   pgd_tally_new(start, rows->fields, NULL),
				   pgd_tally_new(start, rows->fields, NULL),
				   .first_batch = PG_INT64_MAX};
	initStringInfo(&pass->batch);
	pgd_source_scan(&scan);
	flush_batch(pass);
	return pass;
}

static void
drop_batches(const Pass *pass, int64 from, int64 below)
{
	pgd_sql("DELETE FROM druid.staged_batch WHERE contract = $1 AND since = $2 "
			"AND id >= $3 AND id < $4",
			"imll", pass->holding->contract, pass->start, from, below);
}

/* False, with the copies undone, if they did not fit. */
static bool
keep_pass(const Pass *pass)
{
	if (pass->bytes <= pass->holding->room)
	{
		pass->holding->room -= pass->bytes;
		return true;
	}
	drop_batches(pass, pass->first_batch, PG_INT64_MAX);
	pass->holding->room = -1;
	return false;
}

static void
write_bucket(const Pass *pass, const PgdTally *kept, int64 kept_bytes,
			 bool frozen)
{
	const PgdDefinition *definition = pass->holding->rows.definition;
	const PgdGranularity *unit = pgd_settings_bucket(definition->settings);
	PgdTally sum = {pass->start, kept->rows + pass->later->rows,
					kept->rows ? kept->first : pass->later->first,
					pass->later->rows ? pass->later->last : kept->last,
					(int64) ((uint64) kept->hash + (uint64) pass->later->hash)};

	pgd_sql(
		"INSERT INTO druid.staged_bucket (contract, since, until, granularity, clock, "
		"tally, bytes, frozen) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) "
		"ON CONFLICT (contract, since) DO UPDATE SET tally = $6, bytes = $7, "
		"frozen = $8",
		"immttjlb", pass->holding->contract, pass->start,
		pgd_calendar_next(unit, pass->start), unit->name,
		pgd_overlay_clock(definition),
		pgd_record_write(&pgd_tally_record, &sum), kept_bytes + pass->bytes,
		frozen);
}

/*
 * Copies a bucket afresh, in place of a copy of some bytes, unless that would
 * leave fewer than least rows.
 */
static void
replace_bucket(Holding *holding, int64 start, int64 bytes, int64 least)
{
	Pass *pass;

	holding->room += bytes;
	pass = copy_rows(holding, start, PG_INT64_MIN);
	if (pass->bytes <= holding->room && pass->later->rows < least)
	{
		drop_batches(pass, pass->first_batch, PG_INT64_MAX);
		holding->room -= bytes;
	}
	else if (keep_pass(pass))
	{
		drop_batches(pass, 0, pass->first_batch);
		write_bucket(pass, pass->earlier, 0, false);
	}
}

/* Where lookback would begin, had the staged buckets been loaded. */
static int64
horizon_of(const PgdDefinition *definition, const List *staged, int64 now)
{
	int64 newest = staged ? pgd_row_instant(llast(staged), "since") : now;

	return pgd_bucket_horizon(definition->settings, Min(now, newest));
}

/* Would Druid keep these rows, if it had them and the table only those left? */
static bool
is_history(const PgdDefinition *definition, int64 horizon, PgdTally *held,
		   const PgdTally *left)
{
	PgdEntry entry = {held->start, PGD_BUCKET_VERIFIED,
					  .druid_rows = held->rows, .source_rows = held->rows,
					  .tally = held};
	PgdKeeping keeping = {.old = held->start < horizon};

	if (left->rows >= held->rows)
		return false;
	keeping.edge =
		!pgd_source_has_rows(definition, (PgdRange){PGD_TIME_MIN, held->start});
	return !pgd_bucket_judge(&entry, left, keeping);
}

/* Most changes are new rows at the end, which are only appended. */
static void
follow_bucket(Holding *holding, const PgdRow *staged)
{
	PgdTally *held =
		pgd_record_read(&pgd_tally_record, pgd_row_json(staged, "tally"));
	Pass *pass = copy_rows(holding, held->start, held->last);
	bool frozen =
		pgd_row_bool(staged, "frozen") ||
		(!holding->mirror && is_history(holding->rows.definition,
										holding->horizon, held, pass->earlier));

	if (pass->bytes > 0 && !keep_pass(pass))
		return;
	write_bucket(pass, held, pgd_row_int(staged, "bytes"), frozen);
	if (!frozen && holding->room >= 0 && pass->earlier->hash != held->hash)
		replace_bucket(
			holding, held->start, pgd_row_int(staged, "bytes") + pass->bytes,
			holding->mirror ? 0 : Min(held->rows, pass->earlier->rows));
}

/* Rows that were staged from another table or time belong in no bucket now. */
static void
abandon(const PgdContract *contract, const PgdDefinition *definition)
{
	int64 rows = pgd_row_int(
		pgd_sql_first(pgd_sql(
			"SELECT sum(jsonb_array_length(rows)) AS rows FROM druid.staged_batch JOIN "
			"druid.staged_bucket USING (contract, since) WHERE contract = $1 AND "
			"(frozen OR shape ->> 'oid' <> $2::text)",
			"io", contract->id, definition->shape->oid)),
		"rows");

	pgd_staging_discard(contract->id, PGD_ALL_TIME);
	if (rows > 0)
		pgd_alert_raise(
			contract, "loss",
			psprintf("staged rows of contract \"%s\" cannot be replayed",
					 contract->name),
			psprintf(
				"The table or its time has changed since " INT64_FORMAT
				" rows were staged, so only those that it has now are loaded.",
				rows),
			"If the rest can be restored to the table, they are loaded unattended.");
}

static List *
staged_buckets(const PgdContract *contract, const PgdDefinition *definition)
{
	if (pgd_sql(
			"SELECT FROM druid.staged_bucket WHERE contract = $1 AND clock <> $2",
			"it", contract->id, pgd_overlay_clock(definition)))
		abandon(contract, definition);
	return pgd_sql("SELECT * FROM druid.staged_bucket WHERE contract = $1 "
				   "ORDER BY since",
				   "i", contract->id);
}

/* The definition, cut into the buckets that staging has or is to have. */
static PgdRows
staged_rows(const PgdContract *contract, const PgdDefinition *definition,
			const List *staged)
{
	PgdDefinition *cut = palloc(sizeof(PgdDefinition));
	List *fields = NIL;

	*cut = *definition;
	cut->settings = pgd_json_set(
		definition->settings, "segment_granularity",
		pgd_json(
			"%s",
			staged ? pgd_row_text(linitial(staged), "granularity")
				   : pgd_settings_bucket(contract->accepted->settings)->name));
	each (PgdField, field, definition->fields)
		if (!field->broken)
			fields = lappend(fields, field);
	return (PgdRows){cut, fields};
}

/* The break itself makes no bucket due, so what it touched is not compared. */
static PgdRows
comparable_rows(const PgdContract *contract, PgdRows rows)
{
	List *fields = list_make1(linitial(rows.fields));

	each (PgdField, field, list_copy_tail(rows.fields, 1))
		if (pgd_lineage_unchanged(contract->accepted, rows.definition, field))
			fields = lappend(fields, field);
	rows.fields = fields;
	return rows;
}

static void
hold_due(const PgdContract *contract, Holding *holding, const List *staged,
		 int64 now)
{
	PgdLedger ledger = {contract->id, contract->accepted};
	PgdRows rows = comparable_rows(contract, holding->rows);
	const PgdGranularity *unit = pgd_settings_bucket(rows.definition->settings);
	bool same_buckets =
		unit == pgd_settings_bucket(contract->accepted->settings);
	PgdRange range = pgd_calendar_widen(
		unit, (PgdRange){pgd_ledger_recent(ledger, now), PGD_TIME_MAX});

	while (range.since < PGD_TIME_MAX && holding->room >= 0)
	{
		PgdSurvey *survey = pgd_survey(&rows, range);

		each (PgdTally, tally, survey->tallies)
		{
			PgdEntry *entry = pgd_ledger_entry(ledger, tally->start);
			bool known = false;

			each (PgdRow, bucket, staged)
				known |= pgd_row_instant(bucket, "since") == tally->start;
			if (known || holding->room < 0 ||
				(same_buckets &&
				 !pgd_bucket_judge(entry, tally,
								   (PgdKeeping){holding->mirror})))
				continue;
			if (same_buckets)
				pgd_ledger_write(ledger, entry, NULL);
			replace_bucket(holding, tally->start, 0, 1);
		}
		range.since = survey->until;
	}
}

/*
 * Brings staging up to date for a quarantined contract, whose wanted definition
 * can still tell the time.  False if it is full.
 */
bool
pgd_staging_hold(const PgdContract *contract, const PgdDefinition *wanted,
				 int64 now, int64 limit)
{
	List *staged = staged_buckets(contract, wanted);
	Holding holding = {contract->id, staged_rows(contract, wanted, staged),
					   pgd_json_is(wanted->settings, "on_delete", "mirror"),
					   limit - pgd_staging_held(contract->id).bytes,
					   horizon_of(contract->accepted, staged, now)};

	each (PgdRow, bucket, staged)
	{
		MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
			CurrentMemoryContext, "pg_druid staging", ALLOCSET_DEFAULT_SIZES));

		follow_bucket(&holding, bucket);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	hold_due(contract, &holding, staged, now);
	return holding.room >= 0;
}

static bool
count_row(PgdScan *scan, PgdValue *values)
{
	pgd_tally_add(scan->arg, scan->fields, values);
	return true;
}

/*
 * Before a replay: freezes the buckets that have lost rows since they were last
 * followed.  True if anything is staged.
 */
bool
pgd_staging_freeze(const PgdContract *contract, int64 now)
{
	const PgdDefinition *definition = contract->accepted;
	List *staged = staged_buckets(contract, definition);
	PgdRows times = {definition, list_make1(linitial(definition->fields))};

	if (pgd_json_is(definition->settings, "on_delete", "mirror"))
		return false;
	each (PgdRow, bucket, staged)
	{
		PgdTally *held =
			pgd_record_read(&pgd_tally_record, pgd_row_json(bucket, "tally"));
		PgdTally *left = pgd_tally_new(held->start, times.fields, NULL);

		if (pgd_row_bool(bucket, "frozen"))
			continue;
		pgd_survey_visit(&times, (PgdRange){held->start, held->last + 1},
						 count_row, left);
		if (is_history(definition, horizon_of(definition, staged, now), held,
					   left))
			pgd_sql(
				"UPDATE druid.staged_bucket SET frozen = true WHERE contract = $1 "
				"AND since = $2",
				"im", contract->id, held->start);
	}
	return staged != NIL;
}
