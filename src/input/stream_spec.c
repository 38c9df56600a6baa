/*
 * stream_spec.c
 *		How a supervisor reads records: each becomes the row that druid.read()
 *		would have given for it.
 *
 * Records race the DDL, so a spec will meet some of a shape that it does not
 * know.  The fence keeps those out: in place of their time it gives a sentence,
 * which Druid cannot parse, and which tells whoever looks what was wrong.
 */
#include "postgres.h"

#include "druid/errors.h"
#include "input/files_spec.h"
#include "input/jq_convert.h"
#include "input/stream_spec.h"
#include "model/encode.h"
#include "model/input.h"
#include "util/text.h"

/* No column's name has a comma. */
#define CUT_FIELD "pg_druid,cut"

/* With schemas on, the envelope is wrapped. */
#define ENVELOPE "(if has(\"payload\") then .payload else . end)"

static char *
sentence(const char *text)
{
	return pgd_spec_identifier(psprintf(PGD_REJECTION_PREFIX "%s", text));
}

/* From a row to a column's value, under whichever name it has there. */
static char *
value_of(const PgdDefinition *definition, const PgdColumn *column)
{
	List *names = pgd_shape_names_of(definition->shape, column);
	char *program = psprintf(".[%s]", pgd_spec_identifier(llast(names)));

	for (int i = list_length(names) - 2; i >= 0; i--)
	{
		char *name = pgd_spec_identifier(list_nth(names, i));

		program = psprintf("(if .[%s] != null then .[%s] else %s end)", name,
						   name, program);
	}
	return program;
}

/* Gives a sentence if a program fails on a column's value. */
static char *
guarded(const PgdColumn *column, const char *program, bool debezium)
{
	const char *advice = debezium ? pgd_jq_advice(column->type) : NULL;

	return psprintf(
		"(try (%s) catch %s)", program,
		sentence(psprintf("a record's \"%s\" cannot be read as %s%s%s",
						  column->name, column->type->name,
						  advice ? ", for which the connector needs " : "",
						  advice ? advice : "")));
}

/* Where a condition holds, a sentence for each value under a name that the table never had. */
static char *
check_names(const PgdDefinition *definition, const char *condition,
			const char *opening)
{
	List *known = list_copy(definition->shape->departed);

	foreach_ptr(PgdColumn, column, definition->shape->columns)
		known = list_concat(lappend(known, column->name), column->former);
	return psprintf(
		"(select(%s) | . as $row | (keys - %s)[] | select($row[.] != null) | %s + . + \"\\\"\")",
		condition, pgd_json_print(pgd_json("%S", known)), sentence(opening));
}

/* This spec would lose such a value.  If new columns are ignored, only a rename matters. */
static char *
check_columns(const PgdDefinition *definition)
{
	List *read = NIL;

	foreach_ptr(PgdColumn, column, definition->shape->columns)
		if (pgd_definition_reads(definition, column))
			read = lappend(read, column->name);
	return check_names(
		definition,
		definition->settings->include_new
			? "true"
			: psprintf("%s - keys != []", pgd_json_print(pgd_json("%S", read))),
		"a record has the unknown column \"");
}

/*
 * A producer may add a field early, and leave one out.  Both at once look like a
 * rename, whose values would be lost unless discovery takes them.  A column that
 * came after the pin may just be late.
 */
static char *
check_renames(const PgdDefinition *definition)
{
	bool discovers = pgd_spec_discovery(definition) != NULL;
	List *absences = list_make1("false");

	foreach_ptr(PgdField, field, list_copy_tail(definition->fields, 1))
		if (field->column && field->column->choice == PGD_CHOICE_NONE &&
			(!discovers || field->key || field->column->not_null))
		{
			List *tests = NIL;

			foreach_ptr(char, name,
						pgd_shape_names_of(definition->shape, field->column))
				tests = lappend(tests,
								psprintf("has(%s)", pgd_spec_identifier(name)));
			absences = lappend(
				absences, psprintf("(%s | not)", pgd_text_join(tests, " or ")));
		}
	return check_names(
		definition, pgd_text_join(absences, " or "),
		"a record lacks one of the table's columns, and has the unknown field \"");
}

/* From a row to its time, unless it is of an unknown shape. */
static char *
fenced_time(const PgdDefinition *definition, List *checks, bool debezium,
			const char **format)
{
	const PgdField *field = linitial(definition->fields);
	char *value = value_of(definition, field->column);
	char *time =
		psprintf("%s | %s", value,
				 pgd_jq_time(field, definition->settings, debezium, format));

	if (debezium)
		checks = lcons(check_columns(definition), checks);
	else
		checks = lcons(psprintf("(select(%s == null) | %s)", value,
								sentence(psprintf("a record has no \"%s\"",
												  field->column->name))),
					   lcons(check_renames(definition), checks));
	return psprintf("[%s][0] // %s", pgd_text_join(checks, ", "),
					guarded(field->column, time, debezium));
}

/* Only inserts count.  What was there before them is loaded from the table. */
static char *
inserts_only(const List *boundaries, const char *time)
{
	const PgdBoundary *first = boundaries ? linitial(boundaries) : NULL;

	return psprintf(
		ENVELOPE
		" | if . == null then null elif (.source | type) != \"object\" then %s "
		"elif .op != \"c\" or %s then null else .after | %s end",
		sentence(
			"a record is no Debezium envelope, for which the connector must not use ExtractNewRecordState"),
		first && pgd_boundary_is_total(first) ? pgd_boundary_sees(first)
											  : "false",
		time);
}

static Jsonb *
flattened(const char *name, const char *program, const char *otherwise)
{
	return pgd_json("{'type':'jq','name':%s,'expr':%s}", name,
					psprintf("try (%s) catch %s", program, otherwise));
}

static void
read_records(PgdInputSpec *input_spec, const PgdDefinition *definition,
			 const List *boundaries)
{
	bool debezium = definition->settings->input->captures_table;
	List *fields = NIL;
	List *checks = NIL;
	const char *format;
	char *time;

	foreach_ptr(PgdField, field, list_copy_tail(definition->fields, 1))
	{
		char *value;

		if (field->column == NULL)
			continue;
		value = psprintf("%s | %s", value_of(definition, field->column),
						 pgd_jq_value(field, debezium));
		checks =
			lappend(checks, guarded(field->column,
									psprintf("%s | empty", value), debezium));
		fields = lappend(
			fields, flattened(field->input,
							  debezium ? psprintf(ENVELOPE ".after | %s", value)
									   : value,
							  "null"));
	}
	time = fenced_time(definition, checks, debezium, &format);
	fields = lcons(flattened(PGD_STREAM_TIME,
							 debezium ? inserts_only(boundaries, time) : time,
							 sentence("a record is no JSON object")),
				   fields);
	input_spec->discovery =
		debezium ? pgd_json("{'dimensionExclusions':[%s]}", CUT_FIELD)
				 : pgd_spec_discovery(definition);
	if (debezium)
		fields = lappend(
			fields, flattened(CUT_FIELD,
							  psprintf(ENVELOPE " | %s",
									   pgd_boundary_first_to_see(boundaries)),
							  "0"));

	input_spec->timestamp =
		pgd_json("{'column':%s,'format':%s,'missingValue':%s}", PGD_STREAM_TIME,
				 format, pgd_calendar_iso(PGD_TIME_OUTSIDE));
	input_spec->io = pgd_json_set(
		input_spec->io, "inputFormat",
		pgd_json_merge(
			pgd_json_get(input_spec->io, "inputFormat"),
			pgd_json(
				"{'type':'json','flattenSpec':{'useFieldDiscovery':%b,'fields':%J}}",
				!debezium && input_spec->discovery, fields)));
}

/* Keeps out times that Druid cannot hold, and the rows that loads have taken. */
static PgdInputSpec *
with_filter(PgdInputSpec *input_spec, const PgdDefinition *definition,
			const List *boundaries)
{
	PgdTimeSettings time = pgd_encode_time_settings(definition->settings);

	input_spec->filter = pgd_json(
		"{'type':'expression','expression':%s}",
		psprintf(
			"__time >= " INT64_FORMAT " && __time < " INT64_FORMAT "%s",
			pgd_encode_earliest(&time), PGD_TIME_LAST,
			pgd_boundary_filter(boundaries, pgd_spec_identifier(CUT_FIELD))));
	return input_spec;
}

/* The supervisor_input callback of a stream that our jq programs read. */
PgdInputSpec *
pgd_stream_spec(const PgdDefinition *definition, const List *boundaries)
{
	PgdInputSpec *input_spec = pgd_spec_for_rows(
		definition, definition->settings->input->captures_table);

	input_spec->io = definition->settings->io_config;
	read_records(input_spec, definition, boundaries);
	return with_filter(input_spec, definition, boundaries);
}

/* That of an adopted supervisor, whose records are read as files are. */
PgdInputSpec *
pgd_stream_spec_adopted(const PgdDefinition *definition, const List *boundaries)
{
	PgdInputSpec *input_spec = pgd_files_spec(definition, &(PgdTaskPlan){0});

	return boundaries ? with_filter(input_spec, definition, boundaries)
					  : input_spec;
}
