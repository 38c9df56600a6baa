/*
 * carry.c
 *		Copies of history within Druid: what can be taken, and the task's feed.
 *
 * A field is taken only from one that means the same (its column has the same
 * origin) and converts exactly.  Any other is left null, never guessed.
 *
 * A copy within one version is a reindex.  It overwrites what it reads, so it
 * must lose no value, and must come out the same if it is repeated.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/carry.h"
#include "model/filefeed.h"
#include "model/input.h"
#include "model/stream.h"

/* What a stored row's time is rounded to. */
const PgdGranularity *
pgd_carry_unit(const PgdDefinition *definition)
{
	return pgd_calendar_granularity(
		pgd_json_text(definition->settings, "query_granularity"));
}

/* Rows can be grouped further, but never taken apart. */
bool
pgd_carry_possible(const PgdDefinition *from, const PgdDefinition *to)
{
	return to->era <= from->version &&
		   pgd_calendar_nests(pgd_carry_unit(from), pgd_carry_unit(to)) &&
		   pgd_calendar_nests(pgd_settings_bucket(from->settings),
							  pgd_settings_bucket(to->settings)) &&
		   (pgd_settings_rollup(to->settings) ||
			!pgd_settings_rollup(from->settings));
}

static bool
in_place(const PgdDefinition *from, const PgdDefinition *to)
{
	return from->version == to->version;
}

static bool
parses_text(const PgdField *old, const PgdField *new)
{
	return old->encoding == PGD_AS_TEXT && new->encoding == PGD_AS_LONG;
}

static bool
converts(const PgdField *old, const PgdField *new)
{
	bool integer = old->encoding == PGD_AS_LONG && !old->path &&
				   old->column->type->kind != PGD_KIND_BOOL;

	if (old->array || new->array)
		return old->array == new->array && old->encoding == new->encoding;
	if (new->encoding == PGD_AS_DOUBLE)
		return old->encoding == PGD_AS_LONG || old->encoding == PGD_AS_FLOAT ||
			   old->encoding == PGD_AS_DOUBLE;
	return old->encoding == new->encoding ||
		   (integer && new->encoding <= PGD_AS_DECIMAL) ||
		   (parses_text(old, new) && !new->metric && !new->path);
}

static bool
can_give(const PgdDefinition *from, const PgdField *old, const PgdField *new)
{
	if (old->column == NULL || old->role == PGD_ROLE_TIME ||
		old->hidden != new->hidden ||
		old->column->origin != new->column->origin ||
		!pgd_text_equal(old->path, new->path))
		return false;
	if (old->metric)
		return new->metric && (old->encoding == new->encoding) &&
			   pgd_json_equal(pgd_json_set(old->metric, "name", NULL),
							  pgd_json_set(new->metric, "name", NULL));

	/* Without rollup a dimension has every row's value, as a metric needs. */
	return (!new->metric || !pgd_settings_rollup(from->settings)) &&
		   converts(old, new);
}

/* The field of an older revision from which one of a newer can be filled. */
PgdField *
pgd_carry_donor(const PgdDefinition *from, const PgdDefinition *to,
				const PgdField *field)
{
	if (field->role == PGD_ROLE_TIME)
		return linitial(from->fields);
	if (in_place(from, to) && pgd_definition_field(from, field->name))
		return pgd_definition_field(from, field->name);
	if (field->column == NULL)
		return pgd_definition_counter(from);
	each (PgdField, old, from->fields)
		if (can_give(from, old, field))
			return old;
	return in_place(from, to) ? pgd_definition_field(to, field->name) : NULL;
}

static PgdField *
donor_in_load(const PgdDefinition *from, const PgdDefinition *to,
			  const PgdField *field, const PgdLoad *load)
{
	return pgd_text_in(field->name, load->unconverted)
			   ? NULL
			   : pgd_carry_donor(from, to, field);
}

/*
 * The new definition as it can be read from the old datasource: its totals
 * there are what the copy must arrive at.
 */
PgdDefinition *
pgd_carry_reading(const PgdDefinition *from, const PgdDefinition *to,
				  const PgdLoad *load)
{
	PgdDefinition *reading = pgd_definition_copy(to);

	reading->datasource = from->datasource;
	each (PgdField, field, reading->fields)
	{
		PgdField *old = donor_in_load(from, to, field, load);

		if (old == NULL && field->column == NULL)
			field->aggregator = NULL;
		field->name = old ? old->name : PGD_NO_COLUMN;
	}
	return reading;
}

static Jsonb *
count_where(const char *what, int field, const Jsonb *filter)
{
	return pgd_json(
		"{'type':'filtered','aggregator':{'type':'count','name':%s},'filter':%j}",
		psprintf("%s%d", what, field), filter);
}

static Jsonb *
has_value(const char *name)
{
	return pgd_json("{'type':'not','field':{'type':'null','column':%s}}", name);
}

static Jsonb *
is_no_integer_text(const char *name)
{
	return pgd_json(
		"{'type':'not','field':{'type':'or','fields':[{'type':'null',"
		"'column':%s},{'type':'regex','dimension':%s,'pattern':%s}]}}",
		name, name, "\\A-?[0-9]{1,18}\\z");
}

/* In a segment of any type.  Druid would cut a fraction off without a word. */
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

static bool
is_stored_long(const PgdField *field)
{
	if (field->aggregator)
		return pgd_text_equal(field->aggregator->stored, "LONG");
	return pgd_tally_wire(field) == PGD_WIRE_WHOLE;
}

/*
 * Counts, for each field, the values that would not convert; and for one that a
 * reindex renames, the values under its old name and under its new.
 */
Jsonb *
pgd_carry_strays_query(const PgdDefinition *from, const PgdDefinition *to,
					   const List *intervals)
{
	List *counts = list_make1(pgd_json("{'type':'count','name':'rows'}"));

	for (int i = 1; i < list_length(to->fields); i++)
	{
		const PgdField *field = list_nth(to->fields, i);
		const PgdField *old = pgd_carry_donor(from, to, field);

		if (old && field->column && !old->array && parses_text(old, field))
			counts = lappend(
				counts, count_where("stray", i, is_no_integer_text(old->name)));
		if (old == NULL || !in_place(from, to))
			continue;
		if (is_stored_long(field))
			counts =
				lappend(counts, count_where("stray", i, is_no_long(old->name)));
		if (strcmp(old->name, field->name) == 0)
			continue;
		counts = lappend(counts, count_where("new", i, has_value(field->name)));
		if (pgd_definition_field(to, old->name) == NULL)
			counts =
				lappend(counts, count_where("old", i, has_value(old->name)));
	}
	return pgd_json("{'queryType':'timeseries','dataSource':%s,'intervals':%S,"
					"'granularity':'all','aggregations':%J}",
					from->datasource, intervals, counts);
}

static bool
counted(const Jsonb *answer, const char *what, int field)
{
	each (Jsonb, row, pgd_json_items(answer, ""))
		if (pgd_json_int(row, psprintf("result.%s%d", what, field)) > 0)
			return true;
	return false;
}

/* By that query's answer: has a reindex given the fields their new names? */
bool
pgd_carry_renamed(const PgdDefinition *to, const Jsonb *answer)
{
	for (int i = 1; i < list_length(to->fields); i++)
		if (counted(answer, "new", i))
			return true;
	return false;
}

/* By that query's answer: the names of the fields that would lose a value. */
List *
pgd_carry_strays(const PgdDefinition *to, const Jsonb *answer)
{
	bool renamed = pgd_carry_renamed(to, answer);
	List *names = NIL;

	for (int i = 1; i < list_length(to->fields); i++)
		if (counted(answer, "stray", i) ||
			(renamed && counted(answer, "old", i)))
			names =
				lappend(names, ((PgdField *) list_nth(to->fields, i))->name);
	return names;
}

static void
add_transform(PgdFeed *feed, const char *name, const PgdField *old)
{
	feed->transforms =
		lappend(feed->transforms,
				pgd_spec_transform(name, old ? pgd_spec_identifier(old->name)
											 : "null"));
}

/* Does what an adopted spec derives under a name come from the same values? */
static bool
same_inputs(const PgdDefinition *from, const PgdDefinition *to,
			const char *name)
{
	List *inputs = pgd_json_texts(
		pgd_json_field(pgd_json_get(to->settings, "adopted.reads"), name), "");

	each (PgdField, field, to->fields)
	{
		PgdField *old = pgd_definition_field(from, field->name);

		if (field->needed && pgd_text_in(field->input, inputs) &&
			(old == NULL || old->column == NULL ||
			 old->encoding != field->encoding ||
			 old->column->origin != field->column->origin))
			return false;
	}
	return true;
}

/* The names of the columns that a copy leaves null. */
List *
pgd_carry_lost(const PgdDefinition *from, const PgdDefinition *to)
{
	List *names = NIL;

	each (PgdField, field, to->fields)
		if (field->column && !field->hidden &&
			!pgd_carry_donor(from, to, field))
			names = lappend(names, field->name);
	each (char, name, pgd_adopted_names(to))
		if (!same_inputs(from, to, name))
			names = lappend(names, name);
	return names;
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

/*
 * A copy takes derived values as they are stored, while their inputs mean the
 * same.
 */
static void
carry_adopted(const PgdDefinition *from, const PgdDefinition *to, PgdFeed *feed)
{
	feed->stored = true;
	each (Jsonb, metric, pgd_adopted_metrics(to))
		feed->metrics =
			lappend(feed->metrics,
					merging(metric, same_inputs(from, to,
												pgd_adopted_metric_name(metric))
										? NULL
										: PGD_NO_COLUMN));
	each (Jsonb, dimension, pgd_json_items(to->settings, "adopted.dimensions"))
		if (pgd_adopted_derived(to, dimension) &&
			!same_inputs(from, to, pgd_json_text(dimension, "name")))
			feed->transforms = lappend(
				feed->transforms,
				pgd_spec_transform(pgd_json_text(dimension, "name"), "null"));
}

/* Fields that Druid has discovered are copied as they are. */
static Jsonb *
discovery(const PgdDefinition *from, const PgdDefinition *to)
{
	Jsonb *spec = pgd_filefeed_discovery(to);
	List *excluded = pgd_json_texts(spec, "dimensionExclusions");

	if (spec == NULL || pgd_input_kind(from->settings) == PGD_INPUT_TABLE ||
		pgd_stream_debezium(from->settings))
		return NULL;
	each (char, name,
		  list_concat(pgd_definition_names(from, PGD_ROLE_DIMENSION),
					  from->retired))
		if (!pgd_definition_field(to, name) && !pgd_text_in(name, excluded))
			excluded = lappend(excluded, name);
	return pgd_json_set(spec, "dimensionExclusions", pgd_json("%S", excluded));
}

/*
 * Reads the old datasource.  Nothing is dropped that the copy does not replace,
 * so a source that has gone missing cannot empty a bucket.
 */
PgdFeed *
pgd_carry_feed(const PgdDefinition *from, const PgdDefinition *to,
			   const PgdLoad *load)
{
	PgdFeed *feed = palloc0(sizeof(PgdFeed));
	PgdRange range = pgd_load_range(to, load);
	List *shadowed = NIL;

	feed->io = pgd_json("{'dropExisting':false,'inputSource':{'type':'druid',"
						"'dataSource':%s,'interval':%s}}",
						from->datasource, pgd_calendar_interval(range));
	feed->timestamp =
		pgd_json("{'column':%s,'format':'millis'}", PGD_TIME_FIELD);

	each (PgdField, field, to->fields)
	{
		PgdField *old = donor_in_load(from, to, field, load);

		if (field->role == PGD_ROLE_DIMENSION && !field->hidden &&
			(old == NULL || strcmp(old->name, field->name) != 0))
		{
			add_transform(feed, field->name, old);
			shadowed = lappend(shadowed, field->name);
		}
	}
	each (PgdField, field, to->fields)
	{
		PgdField *old = donor_in_load(from, to, field, load);
		char *input = old ? old->name : PGD_NO_COLUMN;
		Jsonb *metric = field->metric;

		if (metric == NULL)
			continue;
		if (pgd_text_in(input, shadowed))
		{
			input = psprintf("%s,stored", field->name);
			add_transform(feed, input, old);
		}
		if (old && old->metric)
			metric = pgd_metric_merging(metric, input);
		else if (field->column)
			metric = pgd_json_set(metric, "fieldName", pgd_json("%s", input));
		feed->metrics = lappend(feed->metrics, metric);
	}
	feed->discovery = discovery(from, to);
	carry_adopted(from, to, feed);
	return feed;
}
