/*
 * filefeed.c
 *		How a task reads files that someone else wrote.
 *
 * The table says what the files hold, but a file may be older than any DDL.  So
 * each column is read under every name that it has had.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/filefeed.h"
#include "model/input.h"
#include "model/timeformat.h"

/* A string in a Druid expression. */
static char *
literal(const char *text)
{
	return psprintf(
		"'%s'",
		pgd_text_replace(pgd_text_replace(text, "\\", "\\\\"), "'", "\\u0027"));
}

static char *
first_present(const List *names)
{
	char *value = pgd_spec_identifier(linitial(names));

	each (char, name, list_copy_tail(names, 1))
		value = psprintf("nvl(%s, %s)", value, pgd_spec_identifier(name));
	return value;
}

static bool
is_delimited(const PgdDefinition *definition)
{
	return pgd_json_is(definition->settings, "input.inputFormat.type", "csv") ||
		   pgd_json_is(definition->settings, "input.inputFormat.type", "tsv");
}

/*
 * Left alone, Druid cuts 1.9 to 1 in silence, and 1e20 to the largest long; a
 * word in their place is a parse error.
 */
static char *
whole_only(const char *value)
{
	return pgd_text_replace(
		"if(like(cast(@, 'STRING'), '%.%') && (cast(@, 'DOUBLE') != floor(cast(@, 'DOUBLE')) || abs(cast(@, 'DOUBLE')) > 9223372036854775807.0), "
		"concat(cast(@, 'STRING'), ' (not a long)'), cast(@, 'STRING'))",
		"@", value);
}

static bool
is_nested(const PgdField *field)
{
	return field->path || field->array || field->encoding == PGD_AS_JSON;
}

static char *
expression_of(const PgdDefinition *definition, const PgdField *field)
{
	char *value =
		first_present(pgd_shape_names_of(definition->shape, field->column));
	bool nested = is_nested(field);

	/* An adopted spec reads its fields as it always did. */
	if (field->declared || field->hidden)
		return value;
	if (nested && is_delimited(definition))
		value = psprintf("parse_json(%s)", value);
	if (field->path)
		value = psprintf("%s(%s, %s)",
						 field->encoding == PGD_AS_JSON ? "json_query"
														: "json_value",
						 value, literal(field->path));
	if (field->array)
		return value;
	if (field->column->type->kind == PGD_KIND_BOOL ||
		pgd_text_equal(field->path_type, "boolean"))
		return psprintf(
			"case_simple(lower(cast(%s, 'STRING')), 'true', '1', 't', '1', 'false', "
			"'0', 'f', '0', cast(%s, 'STRING'))",
			value, value);

	/* Druid would group a row once for each element of an array. */
	if (field->encoding == PGD_AS_TEXT && !nested && !is_delimited(definition))
		return pgd_text_replace(
			"if(like(to_json_string(@), '[%') || like(to_json_string(@), '{%'), to_json_string(@), @)",
			"@", value);
	return field->encoding == PGD_AS_LONG ? whole_only(value) : value;
}

/* Transforms read the file's fields, and never each other's results. */
static void
read_field(PgdFeed *feed, const PgdDefinition *definition,
		   const PgdField *field)
{
	char *expression = field->column ? expression_of(definition, field) : NULL;

	if (expression && !field->hidden &&
		strcmp(expression, pgd_spec_identifier(field->input)) != 0)
		feed->transforms = lappend(
			feed->transforms, pgd_spec_transform(field->input, expression));
	if (field->metric)
		feed->metrics = lappend(feed->metrics, pgd_spec_metric(field));
}

static char *
parsed_time(const char *value, const char *format)
{
	int64 per_second = pgd_timeformat_per_second(format);

	if (per_second == 1)
		return psprintf("cast(%s, 'LONG') * 1000", value);
	if (per_second)
		return psprintf("div(cast(%s, 'LONG'), " INT64_FORMAT ")", value,
						per_second / 1000);
	if (strcmp(format, "auto") == 0 || strcmp(format, "iso") == 0)
		return psprintf(
			"nvl(cast(%s, 'LONG'), timestamp_parse(replace(%s, ' ', 'T')))",
			value, value);
	return psprintf("timestamp_parse(%s, %s)", value, literal(format));
}

/* An adopted spec may leave rows out on purpose, or set the time itself. */
static bool
wants_every_row(const PgdDefinition *definition)
{
	return !pgd_json_get(definition->settings, "adopted") ||
		   (pgd_input_period(pgd_json_get(definition->settings, "input")) &&
			!pgd_adopted_filters(definition));
}

/* An expression for a sentence about a field's bad JSON, or else for otherwise. */
static char *
json_fault(const PgdDefinition *definition, const PgdField *field,
		   char *otherwise)
{
	char *value =
		first_present(pgd_shape_names_of(definition->shape, field->column));
	char *parsed = is_delimited(definition)
					   ? psprintf("try_parse_json(%s)", value)
					   : value;
	char *opening = psprintf("a value of \"%s\"", field->source);
	char *fault = otherwise;

	if (field->encoding == PGD_AS_JSON)
		fault = psprintf(
			"if(regexp_like(to_json_string(%s), %s), %s, %s)", parsed,
			literal("\\p{Cs}"),
			literal(psprintf("%s has half of a surrogate pair", opening)),
			fault);
	if (is_delimited(definition))
		fault =
			psprintf("if(notnull(%s) && isnull(%s) && !regexp_like(%s, %s), "
					 "concat(%s, regexp_replace(%s, %s, '?')), %s)",
					 value, parsed, value, literal("^\\s*null\\s*$"),
					 literal(psprintf("%s is no JSON: ", opening)), value,
					 literal("\\P{ASCII}"), fault);
	return fault;
}

/*
 * The Overlord cannot read a task's error that has half of a surrogate pair.
 * Druid would quote one from a document, or make one by cutting its quotation of
 * text that is no JSON.  So such a row fails first, where its time is read:
 * parse_json() passes a number, and quotes a sentence.
 */
static char *
checked_time(const PgdDefinition *definition, char *time)
{
	char *digits = psprintf("cast(%s, 'STRING')", time);
	char *checked = digits;

	each (PgdField, field, definition->fields)
		if (is_nested(field) && !field->declared && !field->hidden)
			checked = json_fault(definition, field, checked);
	return checked == digits ? time : psprintf("parse_json(%s)", checked);
}

/*
 * Druid would throw away a row that is outside the task's intervals, and
 * publish the rest. A null time is a parse error instead, so that nothing is
 * published.
 */
static void
read_time(PgdFeed *feed, const PgdDefinition *definition, const PgdLoad *load)
{
	const PgdField *field = linitial(definition->fields);
	List *former =
		list_copy_tail(pgd_shape_names_of(definition->shape, field->column), 1);
	char *format = pgd_json_text(definition->settings, "time_format");
	Jsonb *adopted =
		pgd_json_get(definition->settings, "adopted.keys.timestampSpec");
	PgdRange range = pgd_load_range(definition, load);
	char *time = PGD_TIME_FIELD;

	/*
	 * An adopted spec may have a format that only Druid reads, or a field of
	 * its own.
	 */
	feed->timestamp = pgd_json_merge(
		pgd_json("{'column':%s,'format':'auto'}", field->source), adopted);
	if (format)
		feed->timestamp =
			pgd_json_set(feed->timestamp, "format", pgd_json("%s", format));
	if (pgd_text_in(PGD_TIME_FIELD, pgd_adopted_transformed(definition)))
		return;

	if (former && !pgd_json_get(adopted, "column"))
	{
		feed->timestamp =
			pgd_json_set(feed->timestamp, "missingValue",
						 pgd_json("%s", pgd_calendar_iso(PGD_TIME_NOWHERE)));
		time = psprintf("if(__time == " INT64_FORMAT ", %s, __time)",
						PGD_TIME_NOWHERE,
						parsed_time(first_present(former),
									pgd_json_text(feed->timestamp, "format")));
	}
	if (load->tallies && wants_every_row(definition))
		time = psprintf("if(%s >= " INT64_FORMAT " && %s < " INT64_FORMAT
						", %s, null)",
						time, range.since, time, range.until, time);
	time = checked_time(definition, time);
	if (strcmp(time, PGD_TIME_FIELD) != 0)
		feed->transforms =
			lappend(feed->transforms, pgd_spec_transform(PGD_TIME_FIELD, time));
}

/*
 * Fields that reach the files before their DDL are taken; the table's own are
 * not.
 */
Jsonb *
pgd_filefeed_discovery(const PgdDefinition *definition)
{
	List *dimensions = pgd_definition_names(definition, PGD_ROLE_DIMENSION);
	List *known = list_concat(pgd_json_texts(definition->settings, "exclude"),
							  definition->retired);
	List *excluded = NIL;

	if (pgd_settings_rollup(definition->settings) ||
		pgd_json_get(definition->settings, "adopted") ||
		!pgd_settings_include_new(definition->settings))
		return NULL;
	known = list_concat(known, definition->shape->departed);
	each (PgdColumn, column, definition->shape->columns)
		known = list_concat(lappend(known, column->name), column->former);
	each (char, name, known)
		if (!pgd_text_in(name, dimensions) && !pgd_text_in(name, excluded))
			excluded = lappend(excluded, name);
	return pgd_json("{'useSchemaDiscovery':true,'dimensionExclusions':%S}",
					excluded);
}

/*
 * Nothing is dropped that is not replaced, so an empty path cannot wipe a
 * bucket.
 */
PgdFeed *
pgd_filefeed(const PgdDefinition *definition, const PgdLoad *load,
			 const char *user, const char *password)
{
	Jsonb *input = pgd_json_get(definition->settings, "input");
	PgdFeed *feed = palloc0(sizeof(PgdFeed));

	feed->io = input;
	if (pgd_input_kind(definition->settings) == PGD_INPUT_FILES)
		feed->io =
			pgd_json("{'dropExisting':false,'inputSource':%j,'inputFormat':%j}",
					 pgd_input_source(input, pgd_load_range(definition, load),
									  user, password),
					 pgd_json_get(input, "inputFormat"));
	feed->discovery = pgd_filefeed_discovery(definition);
	read_time(feed, definition, load);
	each (PgdField, field, list_copy_tail(definition->fields, 1))
		read_field(feed, definition, field);
	return feed;
}

/* Did a task fail only because its bucket has no files? */
bool
pgd_filefeed_absent(const PgdDefinition *definition, const char *trace)
{
	static const char *const signs[] = {"FileNotFoundException",
										"NoSuchFileException", "NoSuchKey",
										"is not a directory"};

	for (size_t i = 0; i < lengthof(signs); i++)
		if (strstr(trace, signs[i]) && !strstr(trace, "Permission denied"))
			return pgd_input_period(
					   pgd_json_get(definition->settings, "input")) != NULL;
	return false;
}
