/*
 * symptoms.c
 *		Collects the evidence for druid_diagnose: totals, segments and task
 *		reports.
 *
 * Every total is compared with the table's own, so a change in traffic is never
 * mistaken for a fault.  A bucket whose rows differ is merely stale, and proves
 * nothing about its columns.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"

#include "catalog/task.h"
#include "druid/overlord.h"
#include "druid/totals.h"
#include "inspect/symptoms.h"
#include "model/overrides.h"
#include "util/text.h"

#define REPORTS_READ 8

/* Seconds up to the year 2100, read as milliseconds, end before this. */
#define END_OF_1970 INT64CONST(4200000000)

static void
add_symptom(const PgdDiagnosis *diagnosis, PgdSymptom *symptom,
			const PgdBucketPair *pair, const char *example)
{
	if (symptom->buckets++ == 0)
	{
		symptom->range.since = pair->range.since;
		symptom->example = MemoryContextStrdup(
			diagnosis->comparison->context,
			psprintf("at %s %s", pgd_calendar_iso(pair->range.since), example));
	}
	symptom->range.until = pair->range.until;
}

static double
value_of(const PgdField *field, const PgdTotal *total)
{
	return pgd_fingerprint_jdbc_type(field) == PGD_JDBC_BIGINT
			   ? (double) total->integer
			   : total->real;
}

/* Names another total of the table that equals a value of Druid, or NULL. */
static char *
matching_total(const PgdDiagnosis *diagnosis, const PgdBucketPair *pair,
			   double value, const PgdField *instead_of)
{
	const List *fields = diagnosis->comparison->reading->fields;

	if (instead_of->column && value == (double) pair->table->rows)
		return "the number of rows";
	for (int i = diagnosis->own_fields; i < list_length(fields) && value != 0;
		 i++)
	{
		const PgdField *field = list_nth(fields, i);
		const PgdTotal *total = list_nth(pair->table->totals, i);

		if (field->aggregator && field->column != instead_of->column &&
			fabs(total->real - value) <= total->weight * 1e-9)
			return psprintf("the sum of \"%s\"", field->source);
	}
	return NULL;
}

/* True if some sum agrees, which shows that both sides have the same rows. */
static bool
some_sum_agrees(const PgdDiagnosis *diagnosis, const PgdBucketPair *pair)
{
	for (int i = 1; i < diagnosis->own_fields; i++)
	{
		const PgdField *field =
			list_nth(diagnosis->comparison->reading->fields, i);
		const PgdTotal *table = list_nth(pair->table->totals, i);

		if (field->aggregator && field->aggregator->fold == PGD_FOLD_SUM &&
			value_of(field, table) != 0 &&
			!pgd_totals_field_difference(field, table,
										 list_nth(pair->druid->totals, i)))
			return true;
	}
	return false;
}

/* True, with a symptom added, if the rows agree but the count metric is off. */
static bool
check_count(PgdDiagnosis *diagnosis, const PgdBucketPair *pair, int i)
{
	const PgdField *field = list_nth(diagnosis->comparison->reading->fields, i);
	char *match =
		matching_total(diagnosis, pair, (double) pair->druid->rows, field);

	if (!diagnosis->comparison->countable ||
		pair->druid->rows == pair->table->rows ||
		!(match || some_sum_agrees(diagnosis, pair)))
		return false;
	add_symptom(diagnosis, &diagnosis->symptoms[i], pair,
				psprintf("Druid counts " INT64_FORMAT
						 " and the table has " INT64_FORMAT " rows%s%s",
						 pair->druid->rows, pair->table->rows,
						 match ? "; Druid's number is " : "",
						 match ? match : ""));
	return true;
}

static void
check_field(PgdDiagnosis *diagnosis, const PgdBucketPair *pair, int i,
			bool same_rows, bool counted)
{
	const PgdField *field = list_nth(diagnosis->comparison->reading->fields, i);
	const PgdTotal *table = list_nth(pair->table->totals, i);
	const PgdTotal *druid = list_nth(pair->druid->totals, i);
	char *match;

	if (field->aggregator == NULL)
	{
		bool measured = pgd_totals_field_text(field, table) != NULL;

		if (i >= diagnosis->own_fields
				? table->present > 0 && druid->present == 0
			: counted ? measured && druid->present < table->present
					  : measured && same_rows && table->present > 0 &&
							druid->present == 0)
			add_symptom(diagnosis, &diagnosis->symptoms[i], pair,
						psprintf("the table has " INT64_FORMAT
								 " values and Druid " INT64_FORMAT,
								 table->present, druid->present));
		return;
	}
	if (i >= diagnosis->own_fields ||
		!pgd_totals_field_difference(field, table, druid))
		return;
	match = matching_total(diagnosis, pair, value_of(field, druid), field);
	if (match || counted || some_sum_agrees(diagnosis, pair))
		add_symptom(diagnosis, &diagnosis->symptoms[i], pair,
					psprintf("the table gives %s and Druid %s%s%s",
							 pgd_totals_field_text(field, table),
							 pgd_totals_field_text(field, druid),
							 match ? ", which is " : "", match ? match : ""));
}

static void
note_reloadable(PgdDiagnosis *diagnosis, const PgdBucketPair *pair,
				bool reloadable)
{
	PgdRange *last =
		diagnosis->reloadable ? llast(diagnosis->reloadable) : NULL;
	MemoryContext bucket =
		MemoryContextSwitchTo(diagnosis->comparison->context);

	/* A range ends at PGD_TIME_MAX until a bucket is not reloadable. */
	if (last && last->until == PGD_TIME_MAX && !reloadable)
		last->until = pair->range.since;
	else if (reloadable && (last == NULL || last->until != PGD_TIME_MAX))
	{
		last = palloc(sizeof(PgdRange));
		*last = (PgdRange){pair->range.since, PGD_TIME_MAX};
		diagnosis->reloadable = lappend(diagnosis->reloadable, last);
	}
	MemoryContextSwitchTo(bucket);
}

/*
 * True if retention may have removed rows from the table's bucket.  Where Druid
 * has no count, that can be seen only at the table's oldest rows.
 */
static bool
may_have_lost_rows(PgdDiagnosis *diagnosis, const PgdBucketPair *pair)
{
	bool edge = !diagnosis->table_began;
	bool druid_is_earlier =
		diagnosis->druid_began ||
		(pair->table->rows > 0 &&
		 pair->druid->first <
			 pgd_calendar_floor(
				 diagnosis->comparison->serving->settings->query_granularity,
				 pair->table->first));

	diagnosis->table_began |= pair->table->rows > 0;
	diagnosis->druid_began |= pair->druid->rows > 0;
	return edge && druid_is_earlier && pair->druid->rows > 0 &&
		   !diagnosis->comparison->countable &&
		   !some_sum_agrees(diagnosis, pair);
}

static void
visit(PgdComparison *comparison, const PgdBucketPair *pair)
{
	PgdDiagnosis *diagnosis = comparison->arg;
	int64 table = pair->table->rows;
	int64 druid = pair->druid->rows;
	bool comparable = table > 0 && druid > 0 && !pair->ours &&
					  !pgd_overrides_filters(comparison->serving);
	bool miscounted = false;

	for (int i = 1; i < diagnosis->own_fields && comparable; i++)
		if (((PgdField *) list_nth(comparison->reading->fields, i))->column ==
			NULL)
			miscounted |= check_count(diagnosis, pair, i);
	note_reloadable(diagnosis, pair,
					!may_have_lost_rows(diagnosis, pair) && !pair->compacted &&
						table > 0 && (table >= druid || miscounted));

	if (table == 0 && pair->range.until > 0 && pair->range.since < END_OF_1970)
		add_symptom(diagnosis, &diagnosis->misplaced, pair,
					psprintf("Druid has " INT64_FORMAT " rows", druid));
	if (druid < table && !pair->history && !miscounted &&
		(druid == 0 || comparison->countable))
		add_symptom(diagnosis, &diagnosis->missing, pair,
					psprintf("the table has " INT64_FORMAT
							 " rows and Druid " INT64_FORMAT,
							 table, druid));
	for (int i = 1; i < list_length(comparison->reading->fields); i++)
		if (((PgdField *) list_nth(comparison->reading->fields, i))->column &&
			(i >= diagnosis->own_fields ? table > 0
										: comparable && !pair->history))
			check_field(diagnosis, pair, i,
						!comparison->countable || miscounted,
						comparison->countable && table == druid);
}

/* Adds the columns that an adopted spec neither reads nor excludes. */
static void
add_unread_columns(PgdComparison *comparison)
{
	const PgdDefinition *reading = comparison->reading;
	List *read = list_concat_copy(reading->settings->overrides.inputs,
								  reading->settings->exclude);
	foreach_ptr(PgdColumn, column,
				reading->settings->adopted ? reading->shape->columns : NIL)
		if (!pgd_definition_reads(reading, column) && !column->unique &&
			column->choice == PGD_CHOICE_NONE &&
			!pgd_text_in(column->name, read) &&
			!pgd_definition_field(reading, column->name) &&
			!pgd_overrides_flattens(comparison->serving, column->name))
			pgd_comparison_add_field(comparison, column->name, column, NULL);
}

static void
read_report(PgdDiagnosis *diagnosis, const char *id)
{
	PgdCall *call =
		pgd_sync_call(diagnosis->comparison->client, pgd_overlord_report(id));
	PgdTaskReport *report = pgd_overlord_read_report(call);
	int64 lost = report->thrown_away + report->unparseable +
				 report->unparseable_in_partitioning;

	pgd_client_check_if_any(call);
	if (!diagnosis->time_report &&
		(report->bad_time ||
		 (lost > 0 && !pgd_overrides_filters(diagnosis->comparison->serving))))
		diagnosis->time_report =
			psprintf("task %s could not place " INT64_FORMAT
					 " rows in time, and took " INT64_FORMAT,
					 id, lost, report->processed);
	if (!diagnosis->type_report && report->processed_with_error > 0)
		diagnosis->type_report = psprintf(
			"task %s could not convert a value in " INT64_FORMAT " rows", id,
			report->processed_with_error);
}

/*
 * Reads the reports of others' recent tasks.  Ours are verified anyway, and
 * throw a row away on purpose when the table changes during a read.
 */
static void
read_reports(PgdDiagnosis *diagnosis)
{
	const PgdComparison *comparison = diagnosis->comparison;
	int read = 0;

	foreach_ptr(
		PgdDruidTask, task,
		pgd_overlord_read_tasks(pgd_sync_call(
			comparison->client,
			pgd_overlord_tasks(comparison->serving->datasource, 200, true))))
		if (task->ingests && !pgd_task_id_is_ours(task->id) &&
			read++ < REPORTS_READ)
			read_report(diagnosis, task->id);
}

/* Compares all buckets and reads task reports.  Calls Druid; writes nothing. */
PgdDiagnosis *
pgd_symptoms_collect(PgdContract *contract)
{
	PgdDiagnosis *diagnosis = palloc0(sizeof(PgdDiagnosis));
	PgdComparison *comparison = pgd_comparison_open(contract);

	diagnosis->comparison = comparison;
	diagnosis->own_fields = list_length(comparison->reading->fields);
	add_unread_columns(comparison);
	foreach_ptr(PgdColumn, column, comparison->reading->shape->columns)
		if (pgd_type_is_number(column->type) && !column->unique &&
			list_length(comparison->reading->fields) < MaxHeapAttributeNumber)
			pgd_comparison_add_field(comparison, PGD_NO_COLUMN, column,
									 "doubleSum");
	diagnosis->symptoms =
		palloc0(list_length(comparison->reading->fields) * sizeof(PgdSymptom));

	comparison->visit = visit;
	comparison->arg = diagnosis;
	pgd_comparison_run(comparison, PGD_ALL_TIME);
	read_reports(diagnosis);
	return diagnosis;
}
