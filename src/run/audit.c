/*
 * audit.c
 *		Walks the table and its datasource side by side, bucket by bucket, for
 *		druid_verify and druid_diagnose.
 *
 * It runs in the user's session and writes nothing.  Each window takes one scan
 * and one query, and is forgotten before the next.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/compat.h"
#include "base/text.h"
#include "model/adopted.h"
#include "model/mapping.h"
#include "pg/ledger.h"
#include "pg/merged.h"
#include "pg/survey.h"
#include "run/audit.h"
#include "run/caller.h"
#include "run/guc.h"
#include "run/settle.h"

/*
 * Adds a column to what is compared: as a dimension, or with an aggregator as a
 * metric.
 */
PgdField *
pgd_audit_add_field(PgdAudit *audit, char *name, PgdColumn *column,
					const char *aggregator)
{
	PgdField *field = palloc0(sizeof(PgdField));

	field->name = name;
	field->source = column->name;
	field->column = column;
	field->aggregator = pgd_metric_aggregator(aggregator);
	field->role = aggregator ? PGD_ROLE_METRIC : PGD_ROLE_DIMENSION;
	field->encoding =
		aggregator ? PGD_AS_DOUBLE : pgd_type_encoding(column->type);
	field->array = column->type->array && field->encoding != PGD_AS_JSON;
	audit->reading->fields = lappend(audit->reading->fields, field);
	return field;
}

/* An adopted longSum that truncates is held against the column's true sum. */
static void
add_adopted_metrics(PgdAudit *audit, const List *fields)
{
	each (Jsonb, metric, pgd_adopted_metrics(audit->serving))
	{
		const PgdAggregator *aggregator =
			pgd_metric_aggregator(pgd_json_text(metric, "type"));
		char *input = pgd_json_text(metric, "fieldName");

		if (aggregator == NULL || aggregator->fold <= PGD_FOLD_COUNT ||
			pgd_text_in(input, pgd_adopted_transformed(audit->serving)))
			continue;
		each (PgdField, field, fields)
			if (field->needed && pgd_text_equal(field->input, input) &&
				pgd_type_is_number(field->column->type))
				pgd_audit_add_field(
					audit, pgd_json_text(metric, "name"), field->column,
					psprintf("double%s", aggregator->type +
											 strcspn(aggregator->type, "SM")));
	}
}

/*
 * The serving version's settings, on the table as it is now, whatever drift it
 * has.
 */
static PgdDefinition *
reading_of(PgdContract *contract, const PgdDefinition *serving)
{
	PgdDefinition *wanted = pgd_settle_assess(contract, NULL)->wanted;
	PgdDefinition *reading;

	pgd_caller_require_source(wanted->shape);
	pgd_source_lock(wanted->shape, true);
	wanted = pgd_settle_assess(contract, NULL)->wanted;
	reading = pgd_lineage_follow(serving, serving, wanted->shape);
	reading->settings = pgd_json_set(reading->settings, "input", NULL);
	pgd_mapping_resolve(reading);
	if (!pgd_definition_readable(reading))
		pgd_caller_raise(linitial(reading->problems));
	return reading;
}

PgdAudit *
pgd_audit_open(PgdContract *contract)
{
	PgdAudit *audit = palloc0(sizeof(PgdAudit));
	List *fields;

	audit->contract = contract;
	audit->context = CurrentMemoryContext;
	audit->peer =
		(PgdPeer){pgd_store_cluster(contract), pgd_guc_request_timeout * 10};
	audit->serving = pgd_store_serving(contract);
	audit->reading = reading_of(contract, audit->serving);
	audit->countable = pgd_adopted_comparable(audit->serving);

	fields = audit->reading->fields;
	audit->reading->fields = NIL;
	each (PgdField, field, fields)
		if (!field->broken && !field->hidden &&
			pgd_definition_field(audit->serving, field->name))
			audit->reading->fields = lappend(audit->reading->fields, field);
	add_adopted_metrics(audit, fields);
	return audit;
}

typedef struct Walk
{
	PgdAudit *audit;
	bool any_rows; /* the table has had some so far */
	List *merged;  /* from the first that has not ended */
} Walk;

static void
visit_bucket(Walk *walk, int64 start, const PgdTally *table,
			 const PgdTally *druid, const PgdEntry *entry)
{
	PgdAudit *audit = walk->audit;
	const PgdTally *empty = pgd_tally_new(start, audit->reading->fields, NULL);
	PgdPair pair = {
		{start, pgd_calendar_next(pgd_settings_bucket(audit->reading->settings),
								  start)},
		table ? table : empty,
		druid ? druid : empty};
	bool foreign = entry == NULL || entry->state == PGD_BUCKET_ADOPTED ||
				   (entry->state == PGD_BUCKET_KEPT && entry->tally &&
					entry->tally->hash == 0);
	bool fewer = pair.table->rows < pair.druid->rows;

	while (walk->merged &&
		   ((PgdRange *) linitial(walk->merged))->until <= start)
		walk->merged = list_delete_first(walk->merged);
	pair.ours = !foreign && entry->state != PGD_BUCKET_QUEUED;
	pair.merged = pgd_merged_cut(walk->merged, pair.range) != NULL;
	pair.history =
		pair.merged || (fewer && !walk->any_rows) ||
		(entry && entry->state == PGD_BUCKET_KEPT && fewer &&
		 entry->gap == PGD_GAP_NONE) ||
		(entry && entry->state == PGD_BUCKET_EXPIRED && druid == NULL);
	walk->any_rows |= table != NULL;
	audit->visit(audit, &pair);
}

/* Returns where the next window begins. */
static int64
walk_window(Walk *walk, PgdRange range)
{
	PgdAudit *audit = walk->audit;
	PgdLedger ledger = {audit->contract->id, audit->serving};
	PgdRows rows = {audit->reading, audit->reading->fields};
	List *druid = pgd_ask_totals(audit->peer, audit->reading, &range);
	PgdSurvey *survey = pgd_survey(&rows, range);
	List *entries =
		pgd_ledger_read(ledger, (PgdRange){range.since, survey->until});
	MemoryContext window = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "pg_druid bucket", ALLOCSET_DEFAULT_SIZES));
	MemoryContext bucket = MemoryContextSwitchTo(window);
	int64 previous = PG_INT64_MIN;
	int next = 0;

	each (PgdTally, tally,
		  pgd_tally_sort(list_concat_copy(survey->tallies, druid)))
	{
		PgdEntry *entry;

		if (tally->start == previous || tally->start >= survey->until)
			continue;
		previous = tally->start;
		while (next < list_length(entries) &&
			   ((PgdEntry *) list_nth(entries, next))->start < tally->start)
			next++;
		entry = next < list_length(entries) ? list_nth(entries, next) : NULL;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(bucket);
		visit_bucket(walk, tally->start,
					 pgd_tally_find(survey->tallies, tally->start),
					 pgd_tally_find(druid, tally->start),
					 entry && entry->start == tally->start ? entry : NULL);
		MemoryContextSwitchTo(window);
		MemoryContextReset(bucket);
	}
	return survey->until;
}

void
pgd_audit_run(PgdAudit *audit, PgdRange range)
{
	MemoryContext window = AllocSetContextCreate(
		audit->context, "pg_druid audit", ALLOCSET_DEFAULT_SIZES);
	Walk walk = {audit};
	List *stretches;

	range = pgd_calendar_widen(pgd_settings_bucket(audit->reading->settings),
							   range);
	walk.any_rows = range.since > PGD_TIME_MIN &&
					pgd_source_has_rows(audit->reading,
										(PgdRange){PGD_TIME_MIN, range.since});
	audit->segments =
		pgd_ask_segments(audit->peer, audit->serving->datasource, range,
						 list_length(audit->serving->fields));
	walk.merged = pgd_merged_read(
		audit->contract->id, range,
		pgd_segments_merged(audit->segments,
							pgd_settings_bucket(audit->serving->settings)));
	stretches = pgd_ask_stretches(audit->peer, audit->reading, range);
	MemoryContextSwitchTo(window);
	each (PgdRange, left, stretches)
		while (left->since < left->until)
		{
			left->since = walk_window(&walk, *left);
			MemoryContextReset(window);
		}
	MemoryContextSwitchTo(audit->context);
	MemoryContextDelete(window);
}
