/*
 * history_copy.c
 *		The queries and the spec that copy history within Druid.
 *
 * A copy within one version is a reindex.  It overwrites what it reads, so it
 * must lose no value, and must come out the same if it is repeated.
 */
#include "postgres.h"

#include "druid/broker.h"
#include "druid/history_copy.h"
#include "druid/totals.h"
#include "model/history.h"
#include "model/input.h"
#include "model/overrides.h"
#include "util/text.h"

static PgdField *
planned_source_field(const PgdDefinition *from, const PgdDefinition *to,
					 const PgdField *field, const PgdTaskPlan *task_plan)
{
	return pgd_text_in(field->name, task_plan->unconverted)
			   ? NULL
			   : pgd_history_source_field(from, to, field);
}

static bool
is_stored_long(const PgdField *field)
{
	if (field->aggregator)
		return pgd_text_equal(field->aggregator->stored, "LONG");
	return pgd_fingerprint_jdbc_type(field) == PGD_JDBC_BIGINT;
}

/* An expression for a stored field's value, under whichever name a row has it. */
static char *
value_of(const PgdField *old)
{
	char *value = pgd_spec_identifier(old->name);

	foreach_ptr(char, alias, old->aliases)
		value = psprintf("nvl(%s, %s)", value, pgd_spec_identifier(alias));
	return value;
}

/* Asks the old datasource for the totals that a copy must have. */
Jsonb *
pgd_history_totals_query(const PgdDefinition *from, const PgdDefinition *to,
						 const PgdTaskPlan *task_plan, const List *intervals)
{
	PgdDefinition *reading = pgd_definition_copy(to);
	List *columns = NIL;
	Jsonb *query;

	reading->datasource = from->datasource;
	foreach_ptr(PgdField, field, reading->fields)
	{
		PgdField *old = planned_source_field(from, to, field, task_plan);

		if (old == NULL && field->column == NULL)
			field->aggregator = NULL;
		field->name = old ? old->name : PGD_NO_COLUMN;
		if (old == NULL || old->aliases == NIL)
			continue;
		field->name = psprintf("value,%d", list_length(columns));
		columns = lappend(
			columns,
			pgd_json(
				"{'type':'expression','name':%s,'expression':%s,'outputType':%s}",
				field->name, value_of(old),
				field->metric == NULL	? "STRING"
				: is_stored_long(field) ? "LONG"
										: "DOUBLE"));
	}
	query = pgd_totals_query(reading, intervals);
	return pgd_json_set(
		query, "virtualColumns",
		pgd_json("%J", list_concat(columns,
								   pgd_json_items(query, "virtualColumns"))));
}

static Jsonb *
count_strays(int field, const Jsonb *filter)
{
	return pgd_json(
		"{'type':'filtered','aggregator':{'type':'count','name':%s},'filter':%j}",
		psprintf("stray%d", field), filter);
}

static Jsonb *
is_no_integer_text(const char *name)
{
	return pgd_json(
		"{'type':'not','field':{'type':'or','fields':[{'type':'null',"
		"'column':%s},{'type':'regex','dimension':%s,'pattern':%s}]}}",
		name, name, "\\A-?[0-9]{1,18}\\z");
}

/* Matches values of any type that Druid would silently truncate to a long. */
static Jsonb *
is_no_long(const char *name)
{
	return pgd_json(
		"{'type':'expression','expression':%s}",
		pgd_text_replace(
			"notnull(@) && (isnull(cast(@, 'LONG')) || cast(@, 'DOUBLE') "
			"!= cast(cast(@, 'LONG'), 'DOUBLE'))",
			"@", pgd_spec_identifier(name)));
}

/* Counts, for each field, the values that would not convert. */
Jsonb *
pgd_history_unconvertible_query(const PgdDefinition *from,
								const PgdDefinition *to, const List *intervals)
{
	List *counts = list_make1(pgd_json("{'type':'count','name':'rows'}"));

	for (int i = 1; i < list_length(to->fields); i++)
	{
		const PgdField *field = list_nth(to->fields, i);
		const PgdField *old = pgd_history_source_field(from, to, field);

		if (old && field->column && !old->array &&
			pgd_history_parses_text(old, field))
			counts =
				lappend(counts, count_strays(i, is_no_integer_text(old->name)));
		if (old && pgd_history_in_place(from, to) && is_stored_long(field))
			counts = lappend(counts, count_strays(i, is_no_long(old->name)));
	}
	return pgd_json("{'queryType':'timeseries','dataSource':%s,'intervals':%S,"
					"'granularity':'all','aggregations':%J}",
					from->datasource, intervals, counts);
}

/* By that query's answer: the names of the fields that would lose a value. */
List *
pgd_history_unconvertible(const PgdDefinition *to, const Jsonb *answer)
{
	List *names = NIL;

	for (int i = 1; i < list_length(to->fields); i++)
		if (pgd_broker_any_positive(answer, psprintf("result.stray%d", i)))
			names =
				lappend(names, ((PgdField *) list_nth(to->fields, i))->name);
	return names;
}

static void
add_transform(PgdInputSpec *input_spec, const char *name, const PgdField *old)
{
	input_spec->transforms =
		lappend(input_spec->transforms,
				pgd_spec_transform(name, old ? value_of(old) : "null"));
}

static Jsonb *
merging(const Jsonb *metric, const char *stored)
{
	const Jsonb *inner = pgd_json_get(metric, "aggregator");
	char *name = pgd_json_text(metric, "name");

	if (inner)
		return merging(name ? pgd_json_set(inner, "name", pgd_json("%s", name))
							: inner,
					   stored);
	metric = pgd_json_set(metric, "expression", NULL);
	if (pgd_json_is(metric, "type", "cardinality"))
		metric = pgd_json("{'type':'hyperUnique','name':%s}", name);
	if (pgd_metric_aggregator(pgd_json_text(metric, "type")))
		return pgd_metric_merging(metric, stored ? stored : name);
	return pgd_json_set(metric, "fieldName",
						pgd_json("%s", stored ? stored : name));
}

/* Copies an adopted spec's derived columns, if their inputs are unchanged. */
static void
carry_adopted(const PgdDefinition *from, const PgdDefinition *to,
			  PgdInputSpec *input_spec)
{
	input_spec->stored = true;
	foreach_ptr(Jsonb, metric, pgd_overrides_metrics(to))
		input_spec->metrics = lappend(
			input_spec->metrics,
			merging(metric, pgd_history_same_inputs(
								from, to, pgd_overrides_metric_name(metric))
								? NULL
								: PGD_NO_COLUMN));
	foreach_ptr(Jsonb, dimension, to->settings->overrides.dimensions)
		if (pgd_overrides_derived(to, dimension) &&
			!pgd_history_same_inputs(from, to,
									 pgd_json_text(dimension, "name")))
			input_spec->transforms = lappend(
				input_spec->transforms,
				pgd_spec_transform(pgd_json_text(dimension, "name"), "null"));
}

/* Fields that Druid has discovered are copied as they are. */
static Jsonb *
discovery(const PgdDefinition *from, const PgdDefinition *to)
{
	Jsonb *spec = pgd_spec_discovery(to);
	List *excluded = pgd_json_texts(spec, "dimensionExclusions");

	if (spec == NULL || !from->settings->input->discovers_fields)
		return NULL;
	foreach_ptr(char, name,
				list_concat(pgd_definition_names(from, PGD_ROLE_DIMENSION),
							from->retired))
		if (!pgd_definition_field(to, name) && !pgd_text_in(name, excluded))
			excluded = lappend(excluded, name);
	return pgd_json_set(spec, "dimensionExclusions", pgd_json("%S", excluded));
}

/*
 * Returns the input of a task that reads the old datasource.  It drops nothing
 * that it does not replace, so a missing source cannot empty a bucket.
 */
PgdInputSpec *
pgd_history_copy_spec(const PgdDefinition *from, const PgdDefinition *to,
					  const PgdTaskPlan *task_plan)
{
	PgdInputSpec *input_spec = palloc0(sizeof(PgdInputSpec));
	PgdRange range = pgd_task_plan_range(to, task_plan);
	List *shadowed = NIL;

	input_spec->io =
		pgd_json("{'dropExisting':false,'inputSource':{'type':'druid',"
				 "'dataSource':%s,'interval':%s}}",
				 from->datasource, pgd_calendar_interval(range));
	input_spec->timestamp =
		pgd_json("{'column':%s,'format':'millis'}", PGD_TIME_FIELD);

	foreach_ptr(PgdField, field, to->fields)
	{
		PgdField *old = planned_source_field(from, to, field, task_plan);

		if (field->role == PGD_ROLE_DIMENSION && !field->hidden &&
			(old == NULL || old->aliases ||
			 strcmp(old->name, field->name) != 0))
		{
			add_transform(input_spec, field->name, old);
			shadowed = lappend(shadowed, field->name);
		}
	}
	foreach_ptr(PgdField, field, to->fields)
	{
		PgdField *old = planned_source_field(from, to, field, task_plan);
		char *input = old ? old->name : PGD_NO_COLUMN;
		Jsonb *metric = field->metric;

		if (metric == NULL)
			continue;
		if (pgd_text_in(input, shadowed) || (old && old->aliases))
		{
			input = psprintf("%s,stored", field->name);
			add_transform(input_spec, input, old);
		}
		if (old && old->metric)
			metric = pgd_metric_merging(metric, input);
		else if (field->column)
			metric = pgd_json_set(metric, "fieldName", pgd_json("%s", input));
		input_spec->metrics = lappend(input_spec->metrics, metric);
	}
	input_spec->discovery = discovery(from, to);
	carry_adopted(from, to, input_spec);
	return input_spec;
}
