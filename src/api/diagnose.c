/*
 * diagnose.c
 *		druid_diagnose: reports four kinds of fault, each with the calls that
 *		repair it.
 *
 * A repair reloads only buckets for which the table still has every row, so it
 * is safe to run as given.  Where the contract itself is at fault, it builds a
 * new version.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/caller.h"
#include "druid/broker.h"
#include "input/io_config.h"
#include "inspect/spec_check_table.h"
#include "inspect/symptoms.h"
#include "model/overrides.h"
#include "source/sample.h"
#include "util/srf.h"
#include "util/text.h"

#define MAX_CALLS 20

#define TYPE_MISMATCH "column_type_mismatch"
#define SILENT_DROP "silent_drop_on_missing_dimension"
#define AGGREGATION_MISMATCH "rollup_aggregation_mismatch"
#define FORMAT_SHIFT "timestamp_format_shift"

typedef struct Diagnosing
{
	FunctionCallInfo fcinfo;
	const PgdDiagnosis *evidence;
	const PgdDefinition *reading;
	const char *name; /* the contract's, as a literal */
} Diagnosing;

/* The steps that repair one finding. */
typedef struct Repair
{
	const char *alter; /* arguments for druid_alter */
	bool reset_types;
	PgdRange reload;
	bool reindex; /* convert in Druid what the table cannot load again */
	PgdRange erase;
} Repair;

static char *
range_call(const Diagnosing *c, const char *function, PgdRange range,
		   const char *more)
{
	return psprintf("SELECT %s(%s, %s, %s%s);", function, c->name,
					range.since > PGD_TIME_MIN
						? psprintf("'%s'", pgd_calendar_iso(range.since))
						: "NULL",
					range.until < PGD_TIME_MAX
						? psprintf("'%s'", pgd_calendar_iso(range.until))
						: "NULL",
					more);
}

static char *
alter_call(const Diagnosing *c, const Repair *repair)
{
	List *arguments = repair->alter ? list_make1((char *) repair->alter) : NIL;
	List *reset = repair->reset_types ? list_make1("declared_types") : NIL;
	Jsonb *input = c->evidence->comparison->serving->settings->io_config;

	/* A fixed set of files, or a stream, cannot be read again for a range. */
	if (input && !pgd_io_config_period(input) && c->evidence->reloadable)
		reset = lappend(reset, "input");
	if (reset)
		arguments = lappend(
			arguments, psprintf("reset => '{%s}'", pgd_text_join(reset, ",")));
	return arguments ? psprintf("SELECT druid_alter(%s, %s); ", c->name,
								pgd_text_join(arguments, ", "))
					 : "";
}

static char *
repair_sql(const Diagnosing *c, const Repair *repair)
{
	const char *mirror = ", mirror => true";
	List *calls = list_make1(
		psprintf("%sSELECT druid_evolve(%s);", alter_call(c, repair), c->name));
	bool files =
		pgd_io_config_period(
			c->evidence->comparison->serving->settings->io_config) != NULL;
	int64 covered = repair->reload.since;

	foreach_ptr(PgdRange, reloadable,
				files ? list_make1((PgdRange *) &repair->reload)
					  : c->evidence->reloadable)
	{
		PgdRange part = {Max(reloadable->since, repair->reload.since),
						 Min(reloadable->until, repair->reload.until)};

		if (part.since >= part.until || list_length(calls) >= MAX_CALLS)
			continue;
		if (repair->reindex && covered < part.since)
			calls =
				lappend(calls, range_call(c, "druid_reindex",
										  (PgdRange){covered, part.since}, ""));
		calls = lappend(calls, range_call(c, "druid_load", part, mirror));
		covered = part.until;
	}
	if (repair->reindex && covered < repair->reload.until)
		calls = lappend(
			calls, range_call(c, "druid_reindex",
							  (PgdRange){covered, repair->reload.until}, ""));
	if (repair->erase.since < repair->erase.until)
		calls =
			lappend(calls, range_call(c, "druid_load", repair->erase, mirror));
	return pgd_text_join(calls, " ");
}

static void
report(const Diagnosing *c, const char *signature, const char *column,
	   PgdRange where, const char *evidence, Repair repair)
{
	bool placed = where.since < where.until;
	List *extra_columns = NIL;

	foreach_ptr(char, name,
				repair.reload.since < repair.reload.until
					? pgd_overrides_extra_columns(
						  c->evidence->comparison->serving, repair.reload.since)
					: NIL)
		if (!pgd_shape_column(c->reading->shape, name))
			extra_columns = lappend(extra_columns, name);
	if (extra_columns)
		evidence = psprintf(
			"%s The fix empties \"%s\", which only Druid has, in the buckets that it rewrites.",
			evidence, pgd_text_join(extra_columns, "\", \""));

	pgd_srf_add_row(c->fcinfo,
					pgd_json("[%s,%s,%s,%s,%s,%s,%s]", signature,
							 placed ? psprintf("\"%s\" in %s", column,
											   pgd_calendar_interval(where))
									: psprintf("\"%s\"", column),
							 evidence, repair_sql(c, &repair), column,
							 placed ? pgd_calendar_sql(where.since) : NULL,
							 placed ? pgd_calendar_sql(where.until) : NULL));
}

static char *
describe_symptom(const PgdSymptom *symptom)
{
	return psprintf("%s%s", symptom->example,
					symptom->buckets > 1
						? psprintf("; %d buckets differ", symptom->buckets)
						: "");
}

static char *
describe_runs(const PgdSegmentColumn *stored, bool aggregators)
{
	List *runs = NIL;

	foreach_ptr(PgdColumnRun, run,
				list_truncate(list_copy(stored->runs), MAX_CALLS))
		runs = lappend(runs, psprintf("%s from %s",
									  !aggregators		? run->type
									  : run->aggregator ? run->aggregator
														: "a dimension",
									  pgd_calendar_iso(run->range.since)));
	return pgd_text_join(runs, ", ");
}

static void
extend(PgdRange *range, PgdRange by)
{
	bool empty = range->since >= range->until;

	*range = (PgdRange){empty ? by.since : Min(range->since, by.since),
						empty ? by.until : Max(range->until, by.until)};
}

/* Returns a metrics argument that adds field, to replace a truncating sum. */
static char *
with_metric(const Diagnosing *c, const PgdField *field)
{
	List *metrics = list_copy(c->reading->settings->metrics);

	metrics = lappend(metrics, pgd_json("{'type':%s,'name':%s,'fieldName':%s}",
										field->aggregator->type, field->name,
										field->source));
	return psprintf("metrics => %s", quote_literal_cstr(pgd_json_print(
										 pgd_json("%J", metrics))));
}

/* Reports stored types that coerce values or vary by segment; true if any. */
static bool
diagnose_type(const Diagnosing *c, const PgdField *field,
			  const PgdSegmentColumn *stored, const PgdSymptom *symptom)
{
	const char *expected = pgd_broker_stored_type(field);
	const char *effect = NULL;
	Repair repair = {.reindex = field->aggregator == NULL};
	PgdRange where = {0};
	bool lossy;

	if (field->column == NULL || field->path ||
		(field->aggregator && !field->aggregator->stored))
		return false;
	if (field->declared &&
		pgd_spec_coercion(field->column->type,
						  pgd_json_text(field->declared, "type"), &lossy))
	{
		repair = (Repair){.reset_types = true};
		expected = NULL;
	}
	foreach_ptr(PgdColumnRun, run, stored->runs)
	{
		const char *coercion =
			pgd_spec_coercion(field->column->type, run->type, &lossy);

		if (coercion && (lossy || !field->aggregator))
			effect = coercion;
		else if (field->aggregator || expected == NULL ||
				 pg_strcasecmp(expected, run->type) == 0)
			continue;
		extend(&where, run->range);
	}
	if (where.since >= where.until)
		return false;

	repair.reload = where;
	if (field->aggregator && field->metric == NULL)
		repair.alter = with_metric(c, field);

	report(
		c, TYPE_MISMATCH, field->name, where,
		psprintf("Column \"%s\" is %s in the table, and in Druid %s%s%s.%s%s",
				 field->source, field->column->type->name,
				 describe_runs(stored, false), effect ? ": " : "",
				 effect ? effect : "",
				 symptom->buckets
					 ? psprintf(" For example, %s.", describe_symptom(symptom))
					 : "",
				 c->evidence->type_report
					 ? psprintf(" Also, %s.", c->evidence->type_report)
					 : ""),
		repair);
	return true;
}

static void
diagnose_aggregator(const Diagnosing *c, const PgdField *field,
					const PgdSegmentColumn *stored, const PgdSymptom *symptom)
{
	const PgdAggregator *aggregator = field->aggregator;
	const char *merging =
		aggregator->merging ? aggregator->merging : aggregator->type;
	PgdRange where = symptom->range;
	bool mixed = false;

	/* Segments name some sketches' aggregators with a suffix. */
	foreach_ptr(PgdColumnRun, run, stored && field->metric ? stored->runs : NIL)
		if (run->aggregator &&
			strncmp(run->aggregator, merging, strlen(merging)) != 0 &&
			strcmp(run->aggregator, aggregator->type) != 0)
		{
			extend(&where, run->range);
			mixed = true;
		}
	if (where.since < where.until)
		report(
			c, AGGREGATION_MISMATCH, field->name, where,
			psprintf("The contract's \"%s\" is a %s%s.%s%s", field->name,
					 aggregator->type,
					 field->source ? psprintf(" of \"%s\"", field->source) : "",
					 mixed ? psprintf(" Druid's segments have %s.",
									  describe_runs(stored, true))
						   : "",
					 symptom->buckets ? psprintf(" For example, %s.",
												 describe_symptom(symptom))
									  : ""),
			(Repair){.reload = where});
}

static void
diagnose_unread(const Diagnosing *c, const PgdField *field,
				const PgdSymptom *symptom)
{
	const PgdDiagnosis *evidence = c->evidence;
	List *names = NIL;

	/* Each fix names every such column, so they can run in any order. */
	foreach_ptr(char, name, c->reading->settings->dimensions)
		names = lappend(names, quote_literal_cstr(name));
	for (int i = 1; i < list_length(c->reading->fields); i++)
	{
		const PgdField *other = list_nth(c->reading->fields, i);

		if (other->role == PGD_ROLE_DIMENSION && !other->path &&
			(i < evidence->own_fields || evidence->symptoms[i].buckets) &&
			!pgd_text_in(quote_literal_cstr(other->source), names))
			names = lappend(names, quote_literal_cstr(other->source));
	}
	report(
		c, SILENT_DROP, field->name, symptom->range,
		psprintf(
			"The adopted spec neither reads nor excludes column \"%s\": %s. If that is meant, name it "
			"in exclude.",
			field->source, describe_symptom(symptom)),
		(Repair){
			psprintf("dimensions => ARRAY[%s]", pgd_text_join(names, ", ")),
			.reload = symptom->range});
}

static void
diagnose_field(const Diagnosing *c, int i)
{
	const PgdField *field = list_nth(c->reading->fields, i);
	const PgdSymptom *symptom = &c->evidence->symptoms[i];
	const PgdSegmentColumn *stored =
		pgd_segments_column(c->evidence->comparison->segments, field->name);

	if (i >= c->evidence->own_fields)
	{
		if (symptom->buckets)
			diagnose_unread(c, field, symptom);
	}
	else if (stored && diagnose_type(c, field, stored, symptom))
		return;
	else if (field->aggregator)
		diagnose_aggregator(c, field, stored, symptom);
	else if (symptom->buckets)
		report(
			c, SILENT_DROP, field->name, symptom->range,
			psprintf(
				"Column \"%s\" is null in Druid where the table has values: %s.",
				field->source, describe_symptom(symptom)),
			(Repair){.reload = symptom->range});
}

static void
diagnose_time(const Diagnosing *c)
{
	const PgdDiagnosis *evidence = c->evidence;
	const PgdField *time = linitial(c->reading->fields);
	char *format = c->reading->settings->time_format;
	const char *fitting = NULL;
	char *fault =
		format
			? pgd_spec_time_fault(
				  format, pgd_sample(c->reading->shape, time->column), &fitting)
			: NULL;
	Repair repair = {.reload = evidence->missing.range};
	List *signs = NIL;

	if (fault && fitting && strcmp(fitting, "auto") != 0)
	{
		signs = list_make1(psprintf("The contract's %s.", fault));
		repair = (Repair){psprintf("time_format => '%s'", fitting)};
	}
	if (evidence->misplaced.buckets)
		signs = lappend(
			signs,
			psprintf(
				"Druid has rows in 1970, where seconds land when read as milliseconds: %s.",
				describe_symptom(&evidence->misplaced)));
	if (evidence->comparison->segments->far_future)
		signs = lappend(signs,
						psprintf("Druid has " INT64_FORMAT
								 " segments after the year 9999, where "
								 "microseconds land when read as milliseconds.",
								 evidence->comparison->segments->far_future));
	if (evidence->time_report && evidence->missing.buckets)
		signs = lappend(signs, psprintf("The %s.", evidence->time_report));
	if (signs == NIL)
		return;
	if (evidence->missing.buckets)
		signs = lappend(signs, psprintf("Rows are missing: %s.",
										describe_symptom(&evidence->missing)));

	/* No load reaches that far, so leave those segments in the old datasource. */
	if (evidence->comparison->segments->far_future && repair.alter == NULL)
		repair.alter = psprintf(
			"datasource => %s",
			quote_literal_cstr(psprintf(
				"%s_repaired", evidence->comparison->serving->datasource)));
	repair.erase = evidence->misplaced.range;
	report(c, FORMAT_SHIFT, time->source,
		   evidence->missing.buckets ? evidence->missing.range
									 : evidence->misplaced.range,
		   pgd_text_join(signs, " "), repair);
}

PG_FUNCTION_INFO_V1(pgd_diagnose);
Datum
pgd_diagnose(PG_FUNCTION_ARGS)
{
	PgdContract *contract = pgd_caller_contract(fcinfo, PGD_TO_READ);
	PgdDiagnosis *evidence = pgd_symptoms_collect(contract);
	Diagnosing c = {fcinfo, evidence, evidence->comparison->reading,
					quote_literal_cstr(contract->name)};

	InitMaterializedSRF(fcinfo, 0);
	diagnose_time(&c);
	for (int i = 1; i < list_length(c.reading->fields); i++)
		diagnose_field(&c, i);
	return (Datum) 0;
}
