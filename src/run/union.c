/*
 * union.c
 *		druid_sql: one Druid query over a contract's versions.
 *
 * Each bucket is read from the newest version that has it.  An older version
 * gives a column only where its values mean the same, as when history is
 * carried over.
 *
 * Druid cannot put a UNION ALL with filters or casts under an aggregate.  It
 * can do so with a FULL JOIN, and one in which no rows match is a union.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/carry.h"
#include "pg/ledger.h"
#include "run/caller.h"

/* A query, and the serving version's fields that it has. */
typedef struct Part
{
	char *sql;
	List *fields;
} Part;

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

/* NULL if the old version has nothing that means the same. */
static char *
old_value(const PgdDefinition *from, const PgdDefinition *to,
		  const PgdField *field)
{
	const PgdField *old = pgd_carry_donor(from, to, field);
	char *type = sql_type(field);

	/* Without rollup, each row counts once. */
	if (old == NULL)
		return field->column ? NULL : "CAST(1 AS BIGINT)";
	if (field->role == PGD_ROLE_TIME || type == NULL ||
		pgd_text_equal(sql_type(old), type))
		return quoted(old->name);
	return psprintf("CAST(%s AS %s)", quoted(old->name), type);
}

static Part
select_from(const PgdDefinition *from, const PgdDefinition *to,
			const List *fields, const List *conditions)
{
	List *columns = NIL;
	Part part = {0};

	each (PgdField, field, fields)
	{
		char *name = quoted(field->name);
		char *value = from == to ? name : old_value(from, to, field);

		if (field->hidden || value == NULL)
			continue;
		part.fields = lappend(part.fields, field);
		columns = lappend(columns, strcmp(value, name) == 0
									   ? name
									   : psprintf("%s AS %s", value, name));
	}
	part.sql = psprintf("SELECT %s\nFROM %s%s%s", pgd_text_join(columns, ", "),
						quoted(from->datasource), conditions ? "\nWHERE " : "",
						pgd_text_join(conditions, " AND "));
	return part;
}

/* The join itself supplies nulls, as Druid 28 cannot cast one to an array. */
static Part
join(const List *fields, Part older, Part newer)
{
	List *columns = NIL;
	Part part = {0};

	each (PgdField, field, fields)
	{
		bool in_older = list_member_ptr(older.fields, field);
		bool in_newer = list_member_ptr(newer.fields, field);
		const char *value = in_older ? "o.@" : "n.@";

		if (!in_older && !in_newer)
			continue;
		if (in_older && in_newer)
			value = "CASE WHEN n.__time IS NULL THEN o.@ ELSE n.@ END AS @";
		part.fields = lappend(part.fields, field);
		columns =
			lappend(columns, pgd_text_replace(value, "@", quoted(field->name)));
	}
	part.sql = psprintf(
		"SELECT\n  %s\nFROM (\n%s\n) o FULL JOIN (\n%s\n) n ON o.__time = n.__time",
		pgd_text_join(columns, ",\n  "), older.sql, newer.sql);
	return part;
}

/*
 * A version that could carry nothing over starts wherever retention had got to,
 * which may be inside one of an older version's buckets.  This is the time from
 * which the later versions hold whole rows of both.
 */
static int64
seam(const PgdContract *contract, const PgdDefinition *old)
{
	PgdRow *row = pgd_sql_first(pgd_sql(
		"SELECT version, (tally -> 'first')::int8 AS first FROM druid.bucket WHERE "
		"contract = $1 AND version > $2 AND version <= $3 AND tally ? 'first' ORDER BY 2 LIMIT 1",
		"iii", contract->id, old->version, contract->serving));
	const PgdDefinition *new =
		row ? pgd_store_version(contract, (int) pgd_row_int(row, "version"))
			: NULL;
	int64 first = pgd_row_int(row, "first");
	PgdEntry *entry;
	int64 last;

	if (new == NULL || pgd_carry_possible(old, new))
		return PGD_TIME_MIN;
	entry = pgd_ledger_entry(
		(PgdLedger){contract->id, old},
		pgd_calendar_floor(pgd_settings_bucket(old->settings), first));
	if (entry->tally == NULL || entry->tally->first >= first)
		return pgd_calendar_floor(pgd_carry_unit(new), entry->start);
	last = Min(first, entry->tally->last);
	return pgd_calendar_widen(pgd_carry_unit(new),
							  pgd_calendar_widen(pgd_carry_unit(old),
												 (PgdRange){last, last + 1}))
		.until;
}

/* Conditions for the time that this version has, and no later one does. */
static List *
own_ranges(const PgdContract *contract, const PgdDefinition *old)
{
	List *conditions = NIL;

	each (
		PgdRow, range,
		pgd_sql(
			"SELECT lower(r) AS since, upper(r) AS until FROM unnest((SELECT "
			"range_agg(tstzrange(since, until) * CASE WHEN tstzrange(since, until) && (SELECT "
			"range_agg(tstzrange(since, until)) FROM druid.bucket WHERE contract = $1 AND "
			"version > $2 AND version <= $3 AND loaded_at IS NOT NULL) THEN tstzrange(NULL, "
			"$4) ELSE '(,)' END) FROM druid.bucket WHERE contract = $1 AND version = $2 AND "
			"druid_rows > 0 AND state <> 'expired')) r",
			"iiim", contract->id, old->version, contract->serving,
			seam(contract, old)))
		conditions = lappend(
			conditions,
			psprintf("(__time >= MILLIS_TO_TIMESTAMP(" INT64_FORMAT
					 ") AND __time < MILLIS_TO_TIMESTAMP(" INT64_FORMAT "))",
					 pgd_row_instant(range, "since"),
					 pgd_row_instant(range, "until")));
	return conditions;
}

/* Rows of another table or time, or rolled up among raw ones, miscount. */
static bool
can_join(const PgdDefinition *old, const PgdDefinition *serving)
{
	return serving->era <= old->version &&
		   !pgd_json_is(serving->settings, "on_delete", "mirror") &&
		   (pgd_settings_rollup(serving->settings) ||
			!pgd_settings_rollup(old->settings));
}

static bool
is_complex(const PgdField *field)
{
	return field->aggregator && field->aggregator->stored == NULL;
}

static void
tell_left_out(const PgdDefinition *serving)
{
	List *names = pgd_adopted_names(serving);

	each (PgdField, field, serving->fields)
		if (is_complex(field))
			names = lappend(names, field->name);
	if (names)
		ereport(
			NOTICE,
			(errmsg("the query leaves out \"%s\"",
					pgd_text_join(names, "\", \"")),
			 errdetail(
				 "A sketch, a first or last value, or what an adopted spec derives is not combined from two datasources."),
			 errhint(
				 "Query each datasource by itself; druid.batches says what it holds.")));
}

static List *
every_column(const PgdDefinition *serving)
{
	List *fields = list_copy(serving->fields);

	each (char, name, pgd_adopted_names(serving))
	{
		fields = lappend(fields, palloc0(sizeof(PgdField)));
		((PgdField *) llast(fields))->name = name;
	}
	return fields;
}

static List *
outside(const List *ranges)
{
	return ranges
			   ? list_make1(psprintf("NOT (%s)", pgd_text_join(ranges, " OR ")))
			   : NIL;
}

PG_FUNCTION_INFO_V1(pgd_union);
Datum
pgd_union(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_READ);
	PgdDefinition *serving = pgd_store_serving(contract);
	List *fields = NIL;
	List *taken = NIL;
	Part all = {0};

	each (PgdField, field, serving->fields)
		if (!is_complex(field))
			fields = lappend(fields, field);
	for (int version = 1; version < contract->serving; version++)
	{
		PgdDefinition *old = pgd_store_version(contract, version);
		List *ranges = can_join(old, serving) ? own_ranges(contract, old) : NIL;
		Part part;

		if (ranges == NIL)
			continue;
		part =
			select_from(old, serving, fields,
						lcons(psprintf("(%s)", pgd_text_join(ranges, " OR ")),
							  outside(taken)));
		all = all.sql ? join(fields, all, part) : part;
		taken = list_concat(taken, ranges);
	}
	if (all.sql)
	{
		tell_left_out(serving);
		all = join(fields, all,
				   select_from(serving, serving, fields, outside(taken)));
	}
	else
		all = select_from(serving, serving, every_column(serving), NIL);
	PG_RETURN_TEXT_P(cstring_to_text(all.sql));
}
