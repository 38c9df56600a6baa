/*
 * jq_convert.c
 *		jq programs that turn a value in a stream's record into the one that
 *		encode.c makes of the same value in the table.
 *
 * The fixed programs are in jq/, and this file combines them for a column.  A
 * program accepts every form that the column can have had within a version, so
 * old and new records can arrive in any order.  Any other form is an error.
 *
 * Druid's jq is jq 1.5 without dates.  Sums and products of integers are exact
 * there, and all else goes through a double.  It compiles a regular expression
 * again for each record, so common forms are read without one.  "try" does not
 * catch a failed tonumber, so check the string first.
 *
 * Any change to a program's text replaces running supervisors on upgrade.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "druid/spec.h"
#include "input/jq_convert.h"
#include "model/encode.h"
#include "util/timeformat.h"

#define RAISE_ERROR "error(\"\")"

/* A smaller number may be milliseconds (to 10209) or microseconds (to 1978). */
#define MAX_MILLIS "2.6e14"

/*
 * A smaller time in microseconds is before May 1970; as milliseconds, before
 * 2287.
 */
#define MIN_MICROS "1e13"

/*
 * A smaller time in milliseconds is before April 1973, so it is probably
 * seconds.
 */
#define MIN_MILLIS "1e11"

/* From the files in jq/; see src/embed.awk. */
extern const char pgd_base64_to_hex_jq[];
extern const char pgd_clock_text_jq[];
extern const char pgd_date_days_jq[];
extern const char pgd_decimal_text_jq[];
extern const char pgd_hex_text_jq[];
extern const char pgd_inet_text_jq[];
extern const char pgd_instant_text_jq[];
extern const char pgd_is_digits_jq[];
extern const char pgd_is_plain_jq[];
extern const char pgd_real_text_jq[];
extern const char pgd_to_millis_jq[];
extern const char pgd_to_single_jq[];
extern const char pgd_whole_text_jq[];

/*
 * Returns a program that runs one of these, by the JSON type of the value.  A
 * type whose program is NULL is an error.
 */
static char *
by_type(const char *number, const char *string, const char *boolean)
{
	return psprintf(
		"if type == \"number\" then %s elif type == \"string\" then %s %selse " RAISE_ERROR
		" end",
		number ? number : RAISE_ERROR, string ? string : RAISE_ERROR,
		boolean ? psprintf("elif type == \"boolean\" then %s ", boolean) : "");
}

/* True if Debezium sends the type in milliseconds, not microseconds. */
bool
pgd_jq_in_millis(const PgdType *type)
{
	return (type->kind == PGD_KIND_TIMESTAMP || type->kind == PGD_KIND_TIME) &&
		   type->size <= 3;
}

/* Why Debezium's form of a type cannot be made into the table's, or NULL. */
const char *
pgd_jq_unreadable(const PgdType *type)
{
	if (type->kind == PGD_KIND_OTHER || type->kind == PGD_KIND_COMPOSITE ||
		type->oid == BITOID || type->oid == VARBITOID)
		return psprintf("Debezium does not send %s exactly", type->name);
	return NULL;
}

/*
 * True if a Debezium record from before this change of type could be misread as
 * one from after it.
 */
bool
pgd_jq_ambiguous(const PgdType *from, const PgdType *to)
{
	if (from->kind == PGD_KIND_TIME || to->kind == PGD_KIND_TIME)
		return pgd_jq_in_millis(from) != pgd_jq_in_millis(to);
	return (from->kind == PGD_KIND_DATE) != (to->kind == PGD_KIND_DATE);
}

/* The connector's setting that gives the form in which a type is read. */
const char *
pgd_jq_advice(const PgdType *type)
{
	if (type->kind == PGD_KIND_NUMERIC || type->kind == PGD_KIND_MONEY)
		return "decimal.handling.mode=string";
	if (type->kind >= PGD_KIND_DATE && type->kind <= PGD_KIND_TIMESTAMP)
		return "time.precision.mode=adaptive";
	return type->kind == PGD_KIND_BYTES ? "binary.handling.mode=bytes" : NULL;
}

/*
 * Translates a jsonpath to jq.  Returns NULL unless it has only keys and
 * subscripts.
 */
char *
pgd_jq_path(const char *jsonpath)
{
	StringInfo program = makeStringInfo();
	const char *c = jsonpath + 1;

	if (*jsonpath != '$')
		return NULL;
	while (*c)
	{
		size_t length = strcspn(c + 1, c[1] == '"' ? "" : ".[]()*?\\\"$@ ");
		const char *step;

		if (*c == '.' && c[1] == '"')
		{
			length = strcspn(c + 2, "\"\\") + 2;
			step = c[length] == '"'
					   ? pgd_spec_identifier(pnstrdup(c + 2, length - 2))
					   : NULL;
		}
		else if (*c == '[' && length && c[length + 1] == ']' &&
				 strspn(c + 1, "0123456789") == length)
			step = pnstrdup(c + 1, length++);
		else
			step = *c == '.' && length
					   ? pgd_spec_identifier(pnstrdup(c + 1, length))
					   : NULL;
		if (step == NULL)
			return NULL;
		appendStringInfo(program, "[%s]", step);
		c += length + 1;
	}
	return psprintf(".%s", program->data);
}

/*
 * Returns a program that converts a numeric timestamp to microseconds.  The
 * unit changes with the column's precision and records do not state it, so it
 * is told from the number's size.
 */
static char *
instant_number(const PgdColumn *column, bool debezium)
{
	const char *limit = NULL;

	if (debezium && column->type->kind == PGD_KIND_DATE)
		return pstrdup(pgd_date_days_jq);
	if (!debezium || pgd_jq_in_millis(column->type))
		limit = MAX_MILLIS;
	else if (column->was_millis)
		limit = MIN_MICROS;
	return psprintf("if length > 9e18 then null %selse . end",
					limit ? psprintf("elif length < %s then . * 1000 ", limit)
						  : "");
}

/*
 * Returns a program that converts a timestamp other than the time column to
 * microseconds.  Such a value may really be near 1970, so a number that fits
 * both units is an error.
 */
static char *
instant(const PgdColumn *column, bool debezium)
{
	char *number = instant_number(column, debezium);

	if (debezium && column->was_millis && !pgd_jq_in_millis(column->type))
		number = psprintf("if . != 0 and length < " MIN_MICROS
						  " then " RAISE_ERROR " else %s end",
						  number);
	return by_type(number, pgd_instant_text_jq, NULL);
}

static char *
real(const PgdField *field)
{
	char *program = by_type(".", pgd_real_text_jq, "if . then 1 else 0 end");

	if (field->column->type->kind == PGD_KIND_FLOAT)
		program = psprintf("%s | %s", program, pgd_to_single_jq);
	if (field->aggregator)
		program = psprintf(
			"%s | if type == \"number\" and length <= %.17g then . else null end",
			program, pgd_encode_limit(field->aggregator));
	return program;
}

static char *
string(const PgdType *type, bool debezium)
{
	const char *cleaned = ".";
	const char *other = debezium ? NULL : "tostring";

	if (type->kind == PGD_KIND_CHAR)
		cleaned = "sub(\" +\\\\z\"; \"\")";
	else if (type->oid == INETOID)
		cleaned = pgd_inet_text_jq;
	return by_type(other, cleaned, other);
}

/* Returns a program that converts a non-null value or array element. */
static char *
scalar(const PgdField *field, bool debezium)
{
	const PgdType *type = field->column->type;

	switch (field->encoding)
	{
		case PGD_AS_TEXT:
			return string(type, debezium);
		case PGD_AS_DECIMAL:
			return by_type(debezium
							   ? NULL
							   : psprintf("tostring | %s", pgd_decimal_text_jq),
						   pgd_decimal_text_jq, NULL);
		case PGD_AS_HEX:
			return by_type(
				NULL, debezium ? pgd_base64_to_hex_jq : pgd_hex_text_jq, NULL);
		case PGD_AS_LONG:
			return by_type(
				"if . == floor and length <= 9223372036854775807 then . else " RAISE_ERROR
				" end",
				pgd_whole_text_jq, "if . then 1 else 0 end");
		case PGD_AS_MILLIS:
			return psprintf("%s | %s", instant(field->column, debezium),
							pgd_to_millis_jq);
		case PGD_AS_MICROS:
			return instant(field->column, debezium);
		case PGD_AS_CLOCK:
			if (debezium && pgd_jq_in_millis(type))
				return by_type("if . > 86400000 then . else . * 1000 end",
							   pgd_clock_text_jq, NULL);
			return by_type(debezium ? "." : NULL, pgd_clock_text_jq, NULL);
		default:
			return real(field);
	}
}

/*
 * Returns a program that reads a field's path in a document.  A value of
 * another type than the contract states becomes null, as in a batch load.
 */
static char *
path_value(const PgdField *field)
{
	const char *value = "if type == \"string\" then . else null end";

	if (field->encoding == PGD_AS_JSON)
		value = "if . == null then null else tojson end";
	else if (field->encoding == PGD_AS_DOUBLE)
		value = "if type == \"number\" then . else null end";
	else if (strcmp(field->path_type, "boolean") == 0)
		value = "if . == true then 1 elif . == false then 0 else null end";
	else if (field->encoding == PGD_AS_LONG)
		value =
			"if type == \"number\" and . == floor and length <= 9223372036854775807 then . else null end";
	return psprintf("(try %s catch null) | %s", pgd_jq_path(field->path),
					value);
}

static char *
unless_null(const char *program)
{
	return psprintf("if . == null then null else %s end", program);
}

/*
 * Returns a program that converts a column's value in a record to the field's.
 */
char *
pgd_jq_value(const PgdField *field, bool debezium)
{
	const PgdType *type = field->column->type;

	/* Debezium sends a JSON document as a string; other producers embed it. */
	if (field->path)
		return unless_null(
			psprintf("%s%s", debezium ? "fromjson | " : "", path_value(field)));
	if (field->encoding == PGD_AS_JSON && debezium)
		return unless_null(
			type->array ? psprintf("map(%s) | tojson", unless_null("fromjson"))
						: by_type(NULL, ".", NULL));
	if (field->encoding == PGD_AS_JSON)
		return unless_null("tojson");
	if (field->array)
		return unless_null(psprintf(
			"if type != \"array\" then " RAISE_ERROR
			" elif [.[] | arrays] != [] then null else map(%s) | tojson end",
			unless_null(scalar(field, debezium))));
	return unless_null(scalar(field, debezium));
}

/*
 * Returns the smallest number accepted in the time column.  A smaller one would
 * be near 1970, and probably has another unit.
 */
static const char *
smallest_time(const PgdColumn *column, bool debezium)
{
	if (debezium && column->type->kind == PGD_KIND_DATE)
		return "0";
	return debezium && !pgd_jq_in_millis(column->type) && !column->was_millis
			   ? MIN_MICROS
			   : MIN_MILLIS;
}

/*
 * Returns a program that converts the time column's value to one that Druid can
 * parse, or to null if Druid cannot hold the row.  Sets *format to the
 * timestampSpec's format.
 */
char *
pgd_jq_time(const PgdField *field, const PgdSettings *settings, bool debezium,
			const char **format)
{
	const PgdColumn *column = field->column;
	PgdTimeSettings clock = pgd_encode_time_settings(settings);
	bool stated =
		clock.format && !(debezium && pgd_type_is_instant(column->type));
	int64 per_second = stated ? pgd_timeformat_per_second(clock.format) : 0;
	bool typed = debezium && pgd_type_is_instant(column->type);
	char *number;

	*format = "auto";
	if (stated && !per_second && strcmp(clock.format, "iso") != 0 &&
		strcmp(clock.format, "auto") != 0)
	{
		*format = clock.format;
		return unless_null(by_type(NULL, ".", NULL));
	}
	if (per_second)
		number = psprintf(
			". / " INT64_FORMAT " * 1000 + 0.0005 | floor | . + 0", per_second);
	else
		number =
			psprintf("if length < %s then " RAISE_ERROR " else . end | %s | %s",
					 smallest_time(column, typed),
					 instant_number(column, typed), pgd_to_millis_jq);
	number = psprintf("%s | if . != null and . >= " INT64_FORMAT
					  " and . < " INT64_FORMAT " then . else %s end",
					  number, pgd_encode_earliest(&clock), PGD_TIME_LAST,
					  debezium ? "null" : RAISE_ERROR);
	return unless_null(psprintf(
		"if type == \"string\" and %s then tonumber else . end | %s",
		per_second ? pgd_is_plain_jq : pgd_is_digits_jq,
		by_type(number, "if endswith(\"infinity\") then null else . end",
				NULL)));
}
