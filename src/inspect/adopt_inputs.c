/*
 * adopt_inputs.c
 *		Infers an adopted metric's input column when no column has its name.
 *
 * Segments do not record an input, and a spec may name one that has since been
 * renamed.  So the input is the one column whose total equals the metric's.
 */
#include "postgres.h"

#include "druid/totals.h"
#include "inspect/adopt_inputs.h"
#include "model/overrides.h"
#include "source/fingerprint_scan.h"
#include "util/compat.h"

/* The latest bucket may be unfinished, or match two columns by chance. */
#define BUCKETS_TRIED 3

/* Makes the field for a metric over a column, or as stored if that is NULL. */
static PgdField *
as_metric(const Jsonb *metric, PgdColumn *column)
{
	PgdField *field = palloc0(sizeof(PgdField));

	field->name = pgd_json_text(metric, "name");
	field->role = PGD_ROLE_METRIC;
	field->aggregator = pgd_metric_aggregator(pgd_json_text(metric, "type"));
	field->encoding = field->aggregator->takes == PGD_TAKES_INTEGER
						  ? PGD_AS_LONG
						  : PGD_AS_DOUBLE;
	field->column = column;
	if (column)
	{
		field->source = column->name;
		field->encoding = pgd_metric_encoding(field->aggregator, column->type);
	}
	return field;
}

/*
 * Returns the name of the only column that gives a bucket's total, or JSON true
 * if the row count does.  NULL if none or several do.
 */
static Jsonb *
match_bucket(const PgdDefinition *draft, const Jsonb *metric,
			 const PgdFingerprint *druid)
{
	const PgdTotal *total = llast(druid->totals);
	List *fields = list_make1(linitial(draft->fields));
	PgdRange bucket = {
		druid->start, pgd_calendar_next(draft->settings->bucket, druid->start)};
	List *matches = NIL;
	PgdFingerprint *table;

	foreach_ptr(PgdColumn, column, draft->shape->columns)
		if (pgd_type_is_number(column->type) &&
			pgd_metric_takes(as_metric(metric, NULL)->aggregator, column->type))
			fields = lappend(fields, as_metric(metric, column));
	table = pgd_fingerprint_find(
		pgd_fingerprint_scan(&(PgdRowSource){draft, fields}, bucket)
			->fingerprints,
		bucket.since);
	if (table == NULL)
		return NULL;
	if (pgd_json_is(metric, "type", "longSum") && total->integer == table->rows)
		matches = list_make1(pgd_json("true"));
	for (int i = 1; i < list_length(fields); i++)
	{
		const PgdField *field = list_nth(fields, i);

		if (!pgd_totals_field_difference(field, list_nth(table->totals, i),
										 total))
			matches = lappend(matches, pgd_json("%s", field->source));
	}
	return list_length(matches) == 1 ? linitial(matches) : NULL;
}

/* Tries the latest buckets in which the metric has a value. */
static Jsonb *
match_metric(PgdSyncClient client, const PgdDefinition *draft,
			 const Jsonb *metric)
{
	PgdDefinition stored = *draft;
	List *ranges;
	int tried = 0;

	stored.fields =
		list_make2(linitial(draft->fields), as_metric(metric, NULL));
	ranges = pgd_sync_ranges(client, &stored, PGD_ALL_TIME);
	for (; ranges; ranges = list_delete_last(ranges))
		for (List *fingerprints =
				 pgd_sync_totals(client, &stored, llast(ranges));
			 fingerprints; fingerprints = list_delete_last(fingerprints))
		{
			const PgdTotal *total =
				llast(((PgdFingerprint *) llast(fingerprints))->totals);
			Jsonb *match;

			if (total->integer == 0 && total->real == 0)
				continue;
			match = match_bucket(draft, metric, llast(fingerprints));
			if (match || ++tried == BUCKETS_TRIED)
				return match;
		}
	return NULL;
}

/* Returns an object from metric name to match_bucket() result, or NULL. */
Jsonb *
pgd_infer_inputs(PgdSyncClient client, const PgdDefinition *draft)
{
	Jsonb *inputs = NULL;

	foreach_ptr(Jsonb, metric, pgd_overrides_orphan_metrics(draft))
	{
		const PgdAggregator *aggregator =
			pgd_metric_aggregator(pgd_json_text(metric, "type"));
		Jsonb *input;

		if (aggregator == NULL || aggregator->fold <= PGD_FOLD_COUNT)
			continue;
		pgd_scan_lock(draft->shape, true);
		input = match_metric(client, draft, metric);
		if (input)
			inputs = pgd_json_set(inputs, pgd_json_text(metric, "name"), input);
	}
	return inputs;
}
