/*
 * files.c
 *		The ledger of a contract whose rows are in files.
 *
 * Only Druid can see the files, so nothing can be compared.  Buckets within
 * lookback are loaded at each refresh, and older ones once, or when someone
 * asks.  A bucket whose files are gone keeps what it has, and a new version
 * copies it, as it does one whose files are from before a change of meaning.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/carry.h"
#include "model/input.h"
#include "model/proof.h"
#include "pg/files.h"
#include "pg/merged.h"

#define MAX_BUCKETS 100000

/* How many of the newest buckets show whether a column is optional. */
#define TELLING_BUCKETS 30

/* The serving version, while a newer one is built. */
static PgdDefinition *
previous_version(const PgdContract *contract, const PgdDefinition *definition)
{
	if (contract->serving == 0 || contract->serving == definition->version)
		return NULL;
	return pgd_store_version(contract, contract->serving);
}

/* How many rows the previous version could give for a bucket. */
static int64
inherited_rows(const PgdContract *contract, const PgdDefinition *definition,
			   int64 start)
{
	PgdDefinition *previous = previous_version(contract, definition);
	PgdRange range = {
		start,
		pgd_calendar_next(pgd_settings_bucket(definition->settings), start)};
	int64 rows = 0;

	if (previous && pgd_carry_possible(previous, definition))
		each (PgdEntry, entry,
			  pgd_ledger_read((PgdLedger){contract->id, previous}, range))
			rows += entry->state == PGD_BUCKET_EXPIRED ? 0 : entry->druid_rows;
	return rows;
}

/* The latest version in whose files a field meant something else, or 0. */
static int
last_other_meaning(const PgdOrder *order)
{
	each (
		PgdRow, row,
		pgd_sql(
			"SELECT DISTINCT version FROM druid.revision WHERE contract = $1 AND version < $2 "
			"ORDER BY 1 DESC",
			"ii", order->contract->id, order->definition->version))
	{
		PgdDefinition *old = pgd_store_version(
			order->contract, (int) pgd_row_int(row, "version"));

		if (pgd_input_shifted(old->settings, order->definition->settings))
			return old->version;
		each (PgdField, field, order->definition->fields)
		{
			PgdColumn *then = NULL;

			each (char, name,
				  field->column ? pgd_shape_names_of(order->definition->shape,
													 field->column)
								: NIL)
				then = then ? then : pgd_shape_column(old->shape, name);
			if (then && then->origin != field->column->origin)
				return old->version;
		}
	}
	return 0;
}

/*
 * Are a bucket's files those of such a version?  They are if it loaded them
 * once the bucket had ended, and nobody has asked for them since.
 */
static bool
is_outdated(const PgdOrder *order, int version, int64 start)
{
	return version > 0 &&
		   pgd_row_bool(
			   pgd_sql_first(pgd_sql(
				   "SELECT bool_or(version <= $2 AND druid_rows > 0 AND loaded_at >= until) AND NOT bool_or(version > $2 AND state = 'verified') "
				   "AS outdated FROM druid.bucket WHERE contract = $1 AND version = ANY (ARRAY(SELECT generate_series(1, $3))) AND since >= $4 AND since < $5",
				   "iiimm", order->contract->id, version,
				   order->definition->version, start,
				   pgd_calendar_next(
					   pgd_settings_bucket(order->definition->settings),
					   start))),
			   "outdated");
}

static List *
add_buckets(List *starts, const PgdOrder *order, PgdRange range)
{
	const PgdGranularity *unit =
		pgd_settings_bucket(order->definition->settings);

	range = pgd_calendar_widen(unit, range);
	for (int64 start = range.since; start < range.until;
		 start = pgd_calendar_next(unit, start))
	{
		if (list_length(starts) >= MAX_BUCKETS)
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("a load of files can have at most %d buckets",
							MAX_BUCKETS),
					 errhint("Give a shorter range.")));
		starts = lappend(starts, pgd_tally_new(start, NIL, NULL));
	}
	return starts;
}

/* Buckets that this version or the previous one knows of. */
static List *
add_known(List *starts, const PgdOrder *order)
{
	each (
		PgdRow, row,
		pgd_sql(
			"SELECT since, until FROM druid.bucket WHERE contract = $1 AND since >= $4 AND "
			"since < $5 AND (version = $2 AND state IN ('queued', 'loading') OR version = "
			"$3 AND version <> $2 AND state <> 'expired' AND (druid_rows > 0 OR state IN "
			"('queued', 'loading')))",
			"iiimm", order->contract->id, order->definition->version,
			order->contract->serving, order->range.since, order->range.until))
		starts = add_buckets(starts, order,
							 (PgdRange){pgd_row_instant(row, "since"),
										pgd_row_instant(row, "until")});
	return starts;
}

static List *
in_order(List *tallies)
{
	List *unique = NIL;

	each (PgdTally, tally, pgd_tally_sort(tallies))
		if (unique == NIL ||
			((PgdTally *) llast(unique))->start != tally->start)
			unique = lappend(unique, tally);
	return unique;
}

static bool
loaded_since(const PgdOrder *order, int64 start, TimestampTz time)
{
	return pgd_sql(
			   "SELECT FROM druid.bucket WHERE contract = $1 AND version = $2 AND since = $3 "
			   "AND loaded_at >= $4",
			   "iimT", order->contract->id, order->definition->version, start,
			   time) != NIL;
}

static void
add_load(PgdPlan *plan, const PgdOrder *order, PgdOrigin origin, List *tallies)
{
	PgdLedger ledger = {order->contract->id, order->definition};
	PgdLoad *load = palloc0(sizeof(PgdLoad));

	load->origin = origin;
	load->tallies = tallies;
	if (origin == PGD_FROM_DRUID)
		load->from_revision =
			previous_version(order->contract, order->definition)->revision;
	plan->loads = lappend(plan->loads, load);
	each (PgdTally, tally, tallies)
	{
		PgdEntry *entry = pgd_ledger_entry(ledger, tally->start);

		entry->state = PGD_BUCKET_QUEUED;
		plan->entries = lappend(plan->entries, entry);
	}
}

/* True if the previous version has the bucket, and this one has yet to. */
static bool
carry(PgdPlan *plan, const PgdOrder *order, PgdTally *tally,
	  const PgdEntry *entry)
{
	tally->rows =
		entry->druid_rows
			? 0
			: inherited_rows(order->contract, order->definition, tally->start);
	if (tally->rows > 0)
		add_load(plan, order, PGD_FROM_DRUID, list_make1(tally));
	return tally->rows > 0;
}

/* Files may have come for any bucket that was within lookback at the last look. */
static int64
live_since(const PgdOrder *order)
{
	PgdRow *progress =
		pgd_sql_first(pgd_sql_lookup("progress", &order->contract->id, 1));

	return pgd_bucket_horizon(
		order->definition->settings,
		pgd_row_null(progress, "compared_at")
			? order->now
			: Min(order->now, pgd_row_instant(progress, "compared_at")));
}

static void
plan_dated(PgdPlan *plan, const PgdOrder *order, const List *intervals)
{
	PgdLedger ledger = {order->contract->id, order->definition};
	bool asked = order->asked && order->range.since > PGD_TIME_MIN;
	int64 live = live_since(order);
	int other = asked ? 0 : last_other_meaning(order);
	PgdRange range = order->range;
	List *starts = add_known(NIL, order);
	List *merged = pgd_merged_frozen(order, range);

	if (range.until >= PGD_TIME_MAX)
		range.until = order->now + 1;
	if (range.since <= PGD_TIME_MIN)
	{
		range.since = live;
		each (PgdRange, interval, intervals)
			starts = add_buckets(starts, order, *interval);
	}
	each (PgdTally, tally, in_order(add_buckets(starts, order, range)))
	{
		PgdEntry *entry = pgd_ledger_entry(ledger, tally->start);
		bool unsettled = entry->state <= PGD_BUCKET_LOADING;

		if (pgd_merged_has(merged,
						   pgd_settings_bucket(order->definition->settings),
						   tally->start))
		{
			if (!carry(plan, order, tally, entry) && unsettled &&
				entry->druid_rows == 0)
				plan->forgotten = lappend(plan->forgotten, entry);
			continue;
		}
		if (entry->state == PGD_BUCKET_EMPTY &&
			carry(plan, order, tally, entry))
			continue;
		if (is_outdated(order, other, tally->start) &&
			(entry->state == PGD_BUCKET_KEPT ||
			 carry(plan, order, tally, entry)))
			continue;
		if (unsettled ||
			((asked || tally->start >= live) &&
			 !loaded_since(order, tally->start, order->ordered_at)))
			add_load(plan, order, PGD_FROM_FILES, list_make1(tally));
	}
}

/*
 * Files with no pattern are loaded whole.  Those of an adopted spec may be only
 * the last of many batches, so they never replace its history unless mirror
 * says so.
 */
static void
plan_fixed(PgdPlan *plan, const PgdOrder *order)
{
	PgdLedger ledger = {order->contract->id, order->definition};
	bool adopted = pgd_json_get(order->definition->settings, "adopted") != NULL;
	bool loaded = false;
	bool foreign = false;

	each (PgdTally, tally, adopted ? in_order(add_known(NIL, order)) : NIL)
		foreign |=
			carry(plan, order, tally, pgd_ledger_entry(ledger, tally->start));
	each (PgdEntry, entry, pgd_ledger_read(ledger, PGD_ALL_TIME))
	{
		loaded |= entry->state > PGD_BUCKET_LOADING;
		foreign |= entry->state == PGD_BUCKET_ADOPTED ||
				   (adopted && entry->state == PGD_BUCKET_KEPT);
	}
	if (order->contract->serving == order->definition->version &&
		pgd_merged_frozen(order, PGD_ALL_TIME))
		return;
	if ((!loaded || order->asked) &&
		(!foreign || (order->asked && order->mirror && !plan->loads)))
		add_load(plan, order, PGD_FROM_FILES, pgd_files_sample(order)->tallies);
}

PgdPlan *
pgd_files_plan(const PgdOrder *order)
{
	Jsonb *input = pgd_json_get(order->definition->settings, "input");
	PgdPlan *plan = palloc0(sizeof(PgdPlan));

	plan->window = order->range;
	plan->timeless = -1;
	if (pgd_input_kind(order->definition->settings) == PGD_INPUT_STREAM)
		return plan;
	if (pgd_input_period(input))
		plan_dated(plan, order, pgd_input_intervals(input));
	else
		plan_fixed(plan, order);
	return plan;
}

/* The load of a fixed set of files, or of the current bucket's. */
PgdLoad *
pgd_files_sample(const PgdOrder *order)
{
	Jsonb *input = pgd_json_get(order->definition->settings, "input");
	PgdLoad *load = palloc0(sizeof(PgdLoad));

	load->origin = PGD_FROM_FILES;
	if (pgd_input_period(input))
		load->tallies =
			add_buckets(NIL, order, (PgdRange){order->now, order->now + 1});
	else
		each (PgdRange, interval, pgd_input_intervals(input))
			load->tallies =
				in_order(add_buckets(load->tallies, order, *interval));
	return load;
}

/*
 * In quarantine, the files are the staging area: the ledger only notes what is
 * due.
 */
void
pgd_files_hold(const PgdOrder *order)
{
	if (pgd_input_period(pgd_json_get(order->definition->settings, "input")))
		each (PgdEntry, entry, pgd_files_plan(order)->entries)
			pgd_ledger_write(
				(PgdLedger){order->contract->id, order->definition}, entry,
				NULL);
}

/*
 * Records what the Broker has of a task's new segments.  False if a bucket has
 * lost files, and must be copied from the previous version instead.
 */
bool
pgd_files_enter(const PgdContract *contract, const PgdDefinition *definition,
				const PgdLoad *load, const List *found, bool expired,
				const char *task)
{
	PgdLedger ledger = {contract->id, definition};
	bool dated =
		pgd_input_period(pgd_json_get(definition->settings, "input")) != NULL;
	bool complete = true;

	each (PgdTally, planned, load->tallies)
	{
		PgdEntry *entry = pgd_ledger_entry(ledger, planned->start);

		entry->source_rows = 0;
		entry->state = entry->druid_rows ? PGD_BUCKET_KEPT : PGD_BUCKET_EMPTY;
		if (expired)
			entry->state = PGD_BUCKET_EXPIRED;
		if (pgd_tally_find(found, planned->start))
			continue;
		pgd_ledger_write(ledger, entry, task);
		if (dated && entry->state == PGD_BUCKET_EMPTY)
			complete &=
				inherited_rows(contract, definition, planned->start) == 0;
	}
	each (PgdTally, tally, found)
	{
		PgdEntry entry = {tally->start, PGD_BUCKET_VERIFIED,
						  .druid_rows = tally->rows, .source_rows = tally->rows,
						  .tally = tally};

		if (dated && pgd_ledger_entry(ledger, tally->start)->druid_rows == 0 &&
			tally->rows < inherited_rows(contract, definition, tally->start))
		{
			entry = (PgdEntry){tally->start, PGD_BUCKET_EMPTY};
			complete = false;
		}
		pgd_ledger_write(ledger, &entry, task);
	}
	return complete;
}

/*
 * Does the newest of these tallies lack a field that was in every row until it
 * vanished, or that was expected and never came?  Of a metric we know only
 * whether its total is zero.
 */
static bool
lacks(const List *newest_first, const PgdField *field, bool expected)
{
	int without = 0;
	int with = 0;

	each (PgdTally, tally, newest_first)
	{
		const PgdTotal *total = pgd_tally_total(tally, field->name);

		if (total == NULL)
			break;
		if (total->present == tally->rows || total->whole != 0 ||
			total->real != 0)
			with++;
		else if (total->present == 0 && with == 0)
			without++;
		else
			return false;
	}
	return without > 0 && (with > 0 || expected);
}

/*
 * The columns that the files seem not to have.  Druid reads a field that is
 * misnamed, or behind a byte-order mark, as null.  A column that was added
 * after the pin is not expected until it has come.
 */
List *
pgd_files_lacking(const PgdContract *contract)
{
	const PgdDefinition *definition = contract->accepted;
	const PgdDefinition *pinned = pgd_store_revision(contract, 1);
	List *tallies = NIL;
	List *names = NIL;

	each (
		PgdRow, row,
		pgd_sql(
			"SELECT tally FROM druid.bucket WHERE contract = $1 AND version = $2 "
			"AND state = 'verified' AND tally IS NOT NULL ORDER BY since DESC LIMIT $3",
			"iii", contract->id, definition->version, TELLING_BUCKETS))
		tallies = lappend(tallies, pgd_record_read(&pgd_tally_record,
												   pgd_row_json(row, "tally")));
	each (PgdField, field, definition->fields)
		if (field->column && pgd_proof_total_text(field, &(PgdTotal){0}) &&
			lacks(tallies, field,
				  pgd_definition_field(pinned, field->name) != NULL))
			names = lappend(names, field->name);
	return names;
}

/* Has every path so far been empty? */
bool
pgd_files_absent(const PgdContract *contract)
{
	return !pgd_sql(
		"SELECT FROM druid.bucket WHERE contract = $1 AND state <> 'empty' LIMIT 1",
		"i", contract->id);
}
