/*
 * broker.c
 *		The Broker queries that verify a load, and what their answers mean.
 *
 * A task's SUCCESS is not enough. A load is done when the Broker serves the new
 * segments, they have the right types, their totals are PostgreSQL's, and Druid
 * SQL knows the columns.
 */
#include "postgres.h"

#include <math.h>

#include "druid/broker.h"
#include "druid/spec.h"
#include "util/text.h"

/* Of the sum of magnitudes; Druid adds in another order than we do. */
#define DOUBLE_TOLERANCE 1e-9
#define FLOAT_TOLERANCE 1e-3

#define ISO_LENGTH ((int) sizeof("2026-01-01T00:00:00.000Z") - 1)

#define NO_CACHE                                                               \
	"'useCache':false,'populateCache':false,'useResultLevelCache':false,"      \
	"'populateResultLevelCache':false"

static bool
has_total(const PgdField *field)
{
	return field->aggregator && field->aggregator->fold > PGD_FOLD_COUNT;
}

/* Are its non-null values counted?  Druid's nulls differ for nested values. */
static bool
has_count(const PgdField *field)
{
	return field->role == PGD_ROLE_DIMENSION && !field->hidden &&
		   !field->array && field->encoding != PGD_AS_JSON;
}

/* Returns an aggregator for source rows, many to a stored row under rollup. */
static Jsonb *
count_rows(const PgdDefinition *definition, const char *name)
{
	PgdField *counter = pgd_definition_counter(definition);
	bool uncounted = definition->settings->overrides.uncounted ||
					 definition->settings->overrides.no_rollup;

	if (counter == NULL)
		return pgd_json("{'type':'count','name':%s}", name);

	/* In the segments from before the adoption, a row counts once. */
	if (uncounted)
		return pgd_json(
			"{'type':'longSum','name':%s,'expression':%s}", name,
			psprintf("nvl(%s, 1)", pgd_spec_identifier(counter->name)));
	return pgd_json("{'type':'longSum','name':%s,'fieldName':%s}", name,
					counter->name);
}

/* Asks for each bucket's rows, metric totals and non-null dimension counts. */
Jsonb *
pgd_broker_totals_query(const PgdDefinition *definition, const List *intervals)
{
	List *aggregations = list_make4(
		count_rows(definition, "rows"),
		pgd_json("{'type':'count','name':'stored'}"),
		pgd_json("{'type':'longMin','name':'first','fieldName':'__time'}"),
		pgd_json("{'type':'longMax','name':'last','fieldName':'__time'}"));

	for (int i = 0; i < list_length(definition->fields); i++)
	{
		const PgdField *field = list_nth(definition->fields, i);
		char *name = psprintf("f%d", i);

		if (has_total(field))
			aggregations = lappend(
				aggregations, pgd_json("{'type':%s,'name':%s,'fieldName':%s}",
									   pgd_text_replace(field->aggregator->type,
														"float", "double"),
									   name, field->name));
		else if (has_count(field))
			aggregations = lappend(
				aggregations,
				pgd_json("{'type':'filtered','aggregator':%j,'filter':{'type':"
						 "'not','field':{'type':'null','column':%s}}}",
						 count_rows(definition, name), field->name));
	}
	return pgd_json(
		"{'queryType':'timeseries','dataSource':%s,'intervals':%S,"
		"'granularity':{'type':'period','period':%s,'timeZone':'UTC'},"
		"'aggregations':%J,'context':{'skipEmptyBuckets':true,"
		"'serializeDateTimeAsLong':true," NO_CACHE "}}",
		definition->datasource, intervals, definition->settings->bucket->period,
		aggregations);
}

/* The answer to that query, as fingerprints without hashes. */
List *
pgd_broker_totals(const PgdDefinition *definition, const Jsonb *answer)
{
	List *fingerprints = NIL;

	foreach_ptr(Jsonb, row, pgd_json_items(answer, ""))
	{
		Jsonb *result = pgd_json_get(row, "result");
		PgdFingerprint *fingerprint = pgd_fingerprint_new(
			pgd_json_int(row, "timestamp"), definition->fields, NULL);

		/* Segments that someone else wrote may lack the count. */
		fingerprint->rows =
			Max(pgd_json_int(result, "rows"), pgd_json_int(result, "stored"));
		fingerprint->first = pgd_json_int(result, "first");
		fingerprint->last = pgd_json_int(result, "last");
		for (int i = 0; i < list_length(definition->fields); i++)
		{
			const PgdField *field = list_nth(definition->fields, i);
			PgdTotal *total = list_nth(fingerprint->totals, i);
			char name[16];

			snprintf(name, sizeof(name), "f%d", i);
			if (!has_total(field))
				total->present = pgd_json_int(result, name);
			else if (pgd_fingerprint_jdbc_type(field) == PGD_JDBC_BIGINT)
				total->integer = pgd_json_int(result, name);
			else
				total->real = pgd_json_real(result, name);
			total->weight = fabs(total->real);
		}
		if (fingerprint->rows > 0)
			fingerprints = lappend(fingerprints, fingerprint);
	}
	return fingerprints;
}

/* The number that is compared for a field; NULL if there is none. */
char *
pgd_broker_total_text(const PgdField *field, const PgdTotal *total)
{
	if (has_total(field) && pgd_fingerprint_jdbc_type(field) == PGD_JDBC_DOUBLE)
		return psprintf("%.15g", total->real);
	if (has_total(field) || has_count(field))
		return psprintf(INT64_FORMAT,
						has_total(field) ? total->integer : total->present);
	return NULL;
}

/* Describes how Druid's total of a field differs, or returns NULL. */
char *
pgd_broker_total_difference(const PgdField *field, const PgdTotal *want,
							const PgdTotal *got)
{
	if (has_count(field) && want->present != got->present)
		return psprintf(INT64_FORMAT " values of \"%s\", not " INT64_FORMAT,
						got->present, field->name, want->present);
	if (!has_total(field))
		return NULL;
	if (want->integer != got->integer)
		return psprintf(INT64_FORMAT " in \"%s\", not " INT64_FORMAT,
						got->integer, field->name, want->integer);
	if (!(fabs(want->real - got->real) <=
		  want->weight * (strcmp(field->aggregator->stored, "FLOAT") == 0
							  ? FLOAT_TOLERANCE
							  : DOUBLE_TOLERANCE)))
		return psprintf("%.15g in \"%s\", not %.15g", got->real, field->name,
						want->real);
	return NULL;
}

/* Describes the first difference, or returns NULL.  found may be NULL. */
char *
pgd_broker_difference(const PgdDefinition *definition,
					  const PgdFingerprint *expected,
					  const PgdFingerprint *found)
{
	static const PgdTotal nothing = {0};
	int64 rows = found ? found->rows : 0;

	if (rows != expected->rows)
		return psprintf(INT64_FORMAT " rows, not " INT64_FORMAT, rows,
						expected->rows);
	for (int i = 0; found && i < list_length(definition->fields); i++)
	{
		const PgdField *field = list_nth(definition->fields, i);
		const PgdTotal *want = pgd_fingerprint_total(expected, field->name);
		const PgdTotal *got = pgd_fingerprint_total(found, field->name);
		char *difference = pgd_broker_total_difference(
			field, want ? want : &nothing, got ? got : &nothing);

		if (difference)
			return difference;
	}
	return NULL;
}

Jsonb *
pgd_broker_segments_query(const PgdDefinition *definition,
						  const List *intervals)
{
	return pgd_json("{'queryType':'segmentMetadata','dataSource':%s,"
					"'intervals':%S,'analysisTypes':['interval'],"
					"'context':{" NO_CACHE "}}",
					definition->datasource, intervals);
}

/*
 * The segments that were made at or after a time on the Overlord's clock.
 * Totals cannot tell old segments from new when only a dimension has changed.
 * An id ends in the segment's version, which is a time, and perhaps a number.
 */
List *
pgd_broker_new_segments(const Jsonb *answer, const char *time)
{
	List *segments = NIL;

	foreach_ptr(Jsonb, segment, pgd_json_items(answer, ""))
	{
		char *id = pgd_json_text(segment, "id");
		char *end = id ? strrchr(id, 'Z') : NULL;

		if (end && end + 1 - id >= ISO_LENGTH &&
			strncmp(end + 1 - ISO_LENGTH, time, ISO_LENGTH) >= 0)
			segments = lappend(segments, segment);
	}
	return segments;
}

/* Returns a field's type in segments; NULL if it depends on their values. */
const char *
pgd_broker_stored_type(const PgdField *field)
{
	if (field->aggregator)
		return field->aggregator->stored;
	if (field->declared)
		return pgd_text_in(pgd_json_text(field->declared, "type"),
						   list_make4("string", "long", "float", "double"))
				   ? pgd_json_text(field->declared, "type")
				   : NULL;
	return has_count(field) ? pgd_type_in_druid(field->encoding) : NULL;
}

/* Describes the first column that has the wrong type, or returns NULL. */
char *
pgd_broker_wrong_type(const PgdDefinition *definition, const List *segments)
{
	foreach_ptr(Jsonb, segment, segments)
	{
		Jsonb *columns = pgd_json_get(segment, "columns");

		foreach_ptr(PgdField, field, definition->fields)
		{
			const char *want = pgd_broker_stored_type(field);
			char *got = pgd_json_text(pgd_json_field(columns, field->name),
									  "typeSignature");

			if (want && got && pg_strcasecmp(want, got) != 0)
				return psprintf("column \"%s\" as %s, not %s", field->name, got,
								want);
		}
	}
	return NULL;
}

static Jsonb *
sql_about(const PgdDefinition *definition, const char *query)
{
	return pgd_json("{'query':%s,'parameters':[{'type':'VARCHAR','value':%s}]}",
					query, definition->datasource);
}

/* Asks for the columns that Druid SQL knows, which lag behind the segments. */
Jsonb *
pgd_broker_columns_query(const PgdDefinition *definition)
{
	return sql_about(
		definition,
		"SELECT COLUMN_NAME AS name FROM INFORMATION_SCHEMA.COLUMNS "
		"WHERE TABLE_SCHEMA = 'druid' AND TABLE_NAME = ?");
}

/* Returns the name of a field that is not in that query's answer, or NULL. */
char *
pgd_broker_missing_column(const PgdDefinition *definition, const Jsonb *answer)
{
	List *known = NIL;

	foreach_ptr(Jsonb, row, pgd_json_items(answer, ""))
		known = lappend(known, pgd_json_text(row, "name"));
	foreach_ptr(PgdField, field, definition->fields)
		if (!field->hidden && !pgd_text_in(field->name, known))
			return field->name;
	return NULL;
}

/* Asks how many segments there are, and how many are yet to be served. */
Jsonb *
pgd_broker_published_query(const PgdDefinition *definition)
{
	return sql_about(
		definition, "SELECT COUNT(*) AS segments, COUNT(*) FILTER (WHERE "
					"is_active = 1 AND is_available = 0 AND replication_factor "
					"<> 0) AS unserved FROM sys.segments WHERE datasource = ?");
}

/* Does any row of an answer have a number above zero at this path? */
bool
pgd_broker_any_positive(const Jsonb *answer, const char *path)
{
	foreach_ptr(Jsonb, row, pgd_json_items(answer, ""))
		if (pgd_json_int(row, path) > 0)
			return true;
	return false;
}

/* By pgd_broker_published_query(): is any segment yet to be served? */
bool
pgd_broker_unserved(const Jsonb *answer)
{
	return pgd_broker_any_positive(answer, "unserved");
}

/* Do all metric totals agree, with at least one sum that is not zero? */
bool
pgd_broker_same_sums(const PgdDefinition *definition,
					 const PgdFingerprint *expected,
					 const PgdFingerprint *found)
{
	bool shown = false;

	foreach_ptr(PgdField, field, definition->fields)
	{
		const PgdTotal *want = pgd_fingerprint_total(expected, field->name);
		const PgdTotal *got = pgd_fingerprint_total(found, field->name);

		if (!has_total(field))
			continue;
		if (want == NULL || got == NULL ||
			pgd_broker_total_difference(field, want, got))
			return false;
		shown |= field->aggregator->fold == PGD_FOLD_SUM &&
				 (want->integer != 0 || want->real != 0);
	}
	return shown;
}

/* The request for a native or an SQL query. */
PgdDruidRequest
pgd_broker_request(const Jsonb *query)
{
	bool native = pgd_json_get(query, "queryType") != NULL;

	return (PgdDruidRequest){PGD_BROKER, native ? "/druid/v2" : "/druid/v2/sql",
							 query, native};
}

/* The rows of the answer to any query.  Raises an error if it failed. */
Jsonb *
pgd_broker_rows(const PgdCall *call)
{
	return pgd_client_answer(call, "array");
}

/* By pgd_broker_published_query(): does the datasource have any segment? */
bool
pgd_broker_any_published(const Jsonb *answer)
{
	return pgd_broker_any_positive(answer, "segments");
}

/* The intervals of some segments from pgd_broker_new_segments(). */
List *
pgd_broker_segment_intervals(const List *segments)
{
	List *intervals = NIL;

	foreach_ptr(Jsonb, segment, segments)
		intervals =
			list_concat(intervals, pgd_json_texts(segment, "intervals"));
	return intervals;
}
