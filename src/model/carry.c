/*
 * carry.c
 *		Copies of history within Druid: what can be taken, and the task's feed.
 *
 * A field is taken only from one that means the same (its column has the same
 * origin) and converts exactly.  Any other is left null, never guessed.
 */
#include "postgres.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/carry.h"

static const PgdGranularity *
query_unit(const PgdDefinition *definition)
{
	return pgd_calendar_granularity(
		pgd_json_text(definition->settings, "query_granularity"));
}

/* Rows can be grouped further, but never taken apart. */
bool
pgd_carry_possible(const PgdDefinition *from, const PgdDefinition *to)
{
	return to->era <= from->version &&
		   pgd_calendar_nests(query_unit(from), query_unit(to)) &&
		   pgd_calendar_nests(pgd_settings_bucket(from->settings),
							  pgd_settings_bucket(to->settings)) &&
		   (pgd_settings_rollup(to->settings) ||
			!pgd_settings_rollup(from->settings));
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
		return new->metric &&
			   old->encoding == new->encoding &&pgd_json_equal(
									pgd_json_set(old->metric, "name", NULL),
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
	if (field->column == NULL)
		return pgd_definition_counter(from);
	each (PgdField, old, from->fields)
		if (can_give(from, old, field))
			return old;
	return NULL;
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

/* Counts, for each field that must parse strings, those that are no integer. */
Jsonb *
pgd_carry_strays_query(const PgdDefinition *from, const PgdDefinition *to,
					   const List *intervals)
{
	List *counts = NIL;

	for (int i = 1; i < list_length(to->fields); i++)
	{
		const PgdField *field = list_nth(to->fields, i);
		const PgdField *old = pgd_carry_donor(from, to, field);

		if (old && field->column && parses_text(old, field))
			counts = lappend(
				counts,
				pgd_json(
					"{'type':'filtered','aggregator':{'type':'count','name':"
					"%s},'filter':{'type':'not','field':{'type':'or','fields':"
					"[{'type':'null','column':%s},{'type':'regex',"
					"'dimension':%s,'pattern':%s}]}}}",
					psprintf("f%d", i), old->name, old->name,
					"\\A-?[0-9]{1,18}\\z"));
	}
	return pgd_json(
		"{'queryType':'timeseries','dataSource':%s,'intervals':%S,"
		"'granularity':'all','aggregations':%J}",
		from->datasource, intervals,
		lappend(counts, pgd_json("{'type':'count','name':'rows'}")));
}

/* The names of the fields that have such strings. */
List *
pgd_carry_strays(const PgdDefinition *to, const Jsonb *answer)
{
	List *names = NIL;

	each (Jsonb, row, pgd_json_items(answer, ""))
		for (int i = 1; i < list_length(to->fields); i++)
			if (pgd_json_int(row, psprintf("result.f%d", i)) > 0)
				names = lappend(names,
								((PgdField *) list_nth(to->fields, i))->name);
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
	pgd_adopted_carry(from, to, feed);
	return feed;
}
