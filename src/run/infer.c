/*
 * infer.c
 *		What an adopted metric was made from, where no column has its input's
 *		name.
 *
 * Segments do not record an input, and a spec may name one that has since been
 * renamed.  Only totals are evidence: one column's must be the metric's.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/proof.h"
#include "pg/survey.h"
#include "run/infer.h"

/* The latest bucket may be unfinished, or suit two columns by chance. */
#define BUCKETS_TRIED 3

/* A column as a metric's input.  Without one, the metric as Druid has it. */
static PgdField *
as_metric(const Jsonb *metric, PgdColumn *column)
{
	PgdField *field = palloc0(sizeof(PgdField));

	field->name = pgd_json_text(metric, "name");
	field->role = PGD_ROLE_METRIC;
	field->aggregator = pgd_metric_aggregator(pgd_json_text(metric, "type"));
	field->encoding = field->aggregator->takes == PGD_TAKES_WHOLE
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
 * The name of the one column that gives a bucket's total, or true if counting
 * its rows does.  NULL if none or several do.
 */
static Jsonb *
match_bucket(const PgdDefinition *draft, const Jsonb *metric,
			 const PgdTally *druid)
{
	const PgdTotal *total = llast(druid->totals);
	List *fields = list_make1(linitial(draft->fields));
	PgdRange bucket = {
		druid->start,
		pgd_calendar_next(pgd_settings_bucket(draft->settings), druid->start)};
	List *matches = NIL;
	PgdTally *table;

	each (PgdColumn, column, draft->shape->columns)
		if (pgd_type_is_number(column->type) &&
			pgd_metric_takes(as_metric(metric, NULL)->aggregator, column->type))
			fields = lappend(fields, as_metric(metric, column));
	table = pgd_tally_find(
		pgd_survey(&(PgdRows){draft, fields}, bucket)->tallies, bucket.since);
	if (table == NULL)
		return NULL;
	if (pgd_json_is(metric, "type", "longSum") && total->whole == table->rows)
		matches = list_make1(pgd_json("true"));
	for (int i = 1; i < list_length(fields); i++)
	{
		const PgdField *field = list_nth(fields, i);

		if (!pgd_proof_total_difference(field, list_nth(table->totals, i),
										total))
			matches = lappend(matches, pgd_json("%s", field->source));
	}
	return list_length(matches) == 1 ? linitial(matches) : NULL;
}

/* Tries the latest buckets in which the metric has a value. */
static Jsonb *
match_metric(PgdPeer peer, const PgdDefinition *draft, const Jsonb *metric)
{
	PgdDefinition stored = *draft;
	List *stretches;
	int tried = 0;

	stored.fields =
		list_make2(linitial(draft->fields), as_metric(metric, NULL));
	stretches = pgd_ask_stretches(peer, &stored, PGD_ALL_TIME);
	for (; stretches; stretches = list_delete_last(stretches))
		for (List *tallies = pgd_ask_totals(peer, &stored, llast(stretches));
			 tallies; tallies = list_delete_last(tallies))
		{
			const PgdTotal *total =
				llast(((PgdTally *) llast(tallies))->totals);
			Jsonb *match;

			if (total->whole == 0 && total->real == 0)
				continue;
			match = match_bucket(draft, metric, llast(tallies));
			if (match || ++tried == BUCKETS_TRIED)
				return match;
		}
	return NULL;
}

/* For each such metric whose input shows, by its name: see match_bucket(). */
Jsonb *
pgd_infer_inputs(PgdPeer peer, const PgdDefinition *draft)
{
	Jsonb *inputs = NULL;

	each (Jsonb, metric, pgd_adopted_orphan_metrics(draft))
	{
		const PgdAggregator *aggregator =
			pgd_metric_aggregator(pgd_json_text(metric, "type"));
		Jsonb *input;

		if (aggregator == NULL || aggregator->fold <= PGD_FOLD_COUNT)
			continue;
		pgd_source_lock(draft->shape, true);
		input = match_metric(peer, draft, metric);
		if (input)
			inputs = pgd_json_set(inputs, pgd_json_text(metric, "name"), input);
	}
	return inputs;
}
