/*
 * union.c
 *		druid_sql: one Druid query over a contract's versions.
 *
 * Each bucket is read from the newest version that has it.  An older version
 *gives a column only where its values mean the same, as when history is carried
 *over.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/text.h"
#include "model/carry.h"
#include "run/caller.h"

static char *
quoted(const char *name)
{
	return psprintf("\"%s\"", pgd_text_replace(name, "\"", "\"\""));
}

/* NULL for a type that Druid SQL cannot cast to. */
static char *
sql_type(const PgdField *field)
{
	const char *type = field->aggregator ? field->aggregator->stored
										 : pgd_type_in_druid(field->encoding);

	if (type == NULL || strcmp(type, "json") == 0)
		return NULL;
	if (strcmp(type, "string") == 0)
		type = "VARCHAR";
	else if (pg_strcasecmp(type, "long") == 0)
		type = "BIGINT";
	else
		type = pg_strcasecmp(type, "float") == 0 ? "FLOAT" : "DOUBLE";
	return psprintf("%s%s", type, field->array ? " ARRAY" : "");
}

static char *
old_value(const PgdDefinition *from, const PgdDefinition *to,
		  const PgdField *field)
{
	const PgdField *old = pgd_carry_donor(from, to, field);
	char *type = sql_type(field);
	char *value = old ? quoted(old->name) : "NULL";

	if (old == NULL && field->column == NULL)
		value = "1"; /* without rollup, each row counts once */
	else if (old && old->metric == NULL && field->metric && type == NULL)
		value = "NULL"; /* a raw value is no sketch */
	if (field->role == PGD_ROLE_TIME || type == NULL ||
		(old && pgd_text_equal(sql_type(old), type)))
		return value;
	return psprintf("CAST(%s AS %s)", value, type);
}

static char *
select_from(const PgdDefinition *from, const PgdDefinition *to,
			const char *condition)
{
	List *columns = NIL;

	each (PgdField, field, to->fields)
	{
		char *name = quoted(field->name);
		char *value = from == to ? name : old_value(from, to, field);

		if (field->hidden)
			continue;
		columns = lappend(columns, strcmp(value, name) == 0
									   ? name
									   : psprintf("%s AS %s", value, name));
	}
	return psprintf("SELECT %s\nFROM %s%s%s", pgd_text_join(columns, ", "),
					quoted(from->datasource), condition ? "\nWHERE " : "",
					condition ? condition : "");
}

/* Conditions for the time that this version has, and no later one does. */
static List *
own_ranges(const PgdContract *contract, int version)
{
	List *conditions = NIL;

	each (
		PgdRow, range,
		pgd_sql(
			"SELECT lower(r) AS since, upper(r) AS until FROM unnest((SELECT "
			"range_agg(tstzrange(since, until)) FILTER (WHERE version = $2 AND druid_rows "
			"> 0) - coalesce(range_agg(tstzrange(since, until)) FILTER (WHERE version > $2 "
			"AND loaded_at IS NOT NULL), '{}') FROM druid.bucket WHERE contract = $1 AND "
			"version BETWEEN $2 AND $3)) r",
			"iii", contract->id, version, contract->serving))
		conditions = lappend(
			conditions,
			psprintf("(__time >= MILLIS_TO_TIMESTAMP(" INT64_FORMAT
					 ") AND __time < MILLIS_TO_TIMESTAMP(" INT64_FORMAT "))",
					 pgd_row_instant(range, "since"),
					 pgd_row_instant(range, "until")));
	return conditions;
}

/* Rows of another table or time, or rolled-up rows among raw ones, would
 * miscount. */
static bool
can_join(const PgdDefinition *old, const PgdDefinition *serving)
{
	return serving->era <= old->version &&
		   !pgd_json_is(serving->settings, "on_delete", "mirror") &&
		   (pgd_settings_rollup(serving->settings) ||
			!pgd_settings_rollup(old->settings));
}

PG_FUNCTION_INFO_V1(pgd_union);
Datum
pgd_union(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_READ);
	PgdDefinition *serving =
		contract->serving ? pgd_store_version(contract, contract->serving)
						  : contract->accepted;
	List *selects = NIL;
	List *taken = NIL;

	for (int version = contract->serving - 1; version > 0; version--)
	{
		PgdDefinition *old = pgd_store_version(contract, version);
		List *ranges =
			can_join(old, serving) ? own_ranges(contract, version) : NIL;

		if (ranges)
			selects =
				lappend(selects, select_from(old, serving,
											 pgd_text_join(ranges, " OR ")));
		taken = list_concat(taken, ranges);
	}
	selects = lcons(
		select_from(serving, serving,
					taken ? psprintf("NOT (%s)", pgd_text_join(taken, " OR "))
						  : NULL),
		selects);
	PG_RETURN_TEXT_P(cstring_to_text(pgd_text_join(selects, "\nUNION ALL\n")));
}
