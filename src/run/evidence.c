/*
 * evidence.c
 *		Gathers what druid_diagnose judges by: totals, segments and task
 *		reports.
 *
 * Every total is held against the table's own, so a step in the traffic is
 * never taken for a fault.  A bucket whose rows differ is merely stale, and
 * proves nothing about its columns.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/carry.h"
#include "model/proof.h"
#include "pg/queue.h"
#include "run/evidence.h"

#define REPORTS_READ 8

/* Seconds up to the year 2100, read as milliseconds, end before this. */
#define END_OF_1970 INT64CONST(4200000000)

static void
observe(const PgdEvidence *evidence, PgdSymptom *symptom, const PgdPair *pair,
		const char *example)
{
	if (symptom->buckets++ == 0)
	{
		symptom->range.since = pair->range.since;
		symptom->example = MemoryContextStrdup(
			evidence->audit->context,
			psprintf("at %s %s", pgd_calendar_iso(pair->range.since), example));
	}
	symptom->range.until = pair->range.until;
}

static double
value_of(const PgdField *field, const PgdTotal *total)
{
	return pgd_tally_wire(field) == PGD_WIRE_WHOLE ? (double) total->whole
												   : total->real;
}

/* What else in the table a number of Druid's is, in words; NULL if nothing. */
static char *
lookalike(const PgdEvidence *evidence, const PgdPair *pair, double value,
		  const PgdField *instead_of)
{
	const List *fields = evidence->audit->reading->fields;

	if (instead_of->column && value == (double) pair->table->rows)
		return "the number of rows";
	for (int i = evidence->own_fields; i < list_length(fields) && value != 0;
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

/* Does some sum agree, and so show that both sides have the same rows? */
static bool
some_sum_agrees(const PgdEvidence *evidence, const PgdPair *pair)
{
	for (int i = 1; i < evidence->own_fields; i++)
	{
		const PgdField *field = list_nth(evidence->audit->reading->fields, i);
		const PgdTotal *table = list_nth(pair->table->totals, i);

		if (field->aggregator && field->aggregator->fold == PGD_FOLD_SUM &&
			value_of(field, table) != 0 &&
			!pgd_proof_total_difference(field, table,
										list_nth(pair->druid->totals, i)))
			return true;
	}
	return false;
}

/* True if the count is what is wrong, and not the rows. */
static bool
check_count(PgdEvidence *evidence, const PgdPair *pair, int i)
{
	const PgdField *field = list_nth(evidence->audit->reading->fields, i);
	char *like = lookalike(evidence, pair, (double) pair->druid->rows, field);

	if (!evidence->audit->countable || pair->druid->rows == pair->table->rows ||
		!(like || some_sum_agrees(evidence, pair)))
		return false;
	observe(evidence, &evidence->symptoms[i], pair,
			psprintf("Druid counts " INT64_FORMAT
					 " and the table has " INT64_FORMAT " rows%s%s",
					 pair->druid->rows, pair->table->rows,
					 like ? "; Druid's number is " : "", like ? like : ""));
	return true;
}

static void
check_field(PgdEvidence *evidence, const PgdPair *pair, int i, bool same_rows,
			bool counted)
{
	const PgdField *field = list_nth(evidence->audit->reading->fields, i);
	const PgdTotal *table = list_nth(pair->table->totals, i);
	const PgdTotal *druid = list_nth(pair->druid->totals, i);
	char *like;

	if (field->aggregator == NULL)
	{
		bool measured = pgd_proof_total_text(field, table) != NULL;

		if (i >= evidence->own_fields
				? table->present > 0 && druid->present == 0
			: counted ? measured && druid->present < table->present
					  : measured && same_rows && table->present > 0 &&
							druid->present == 0)
			observe(evidence, &evidence->symptoms[i], pair,
					psprintf("the table has " INT64_FORMAT
							 " values and Druid " INT64_FORMAT,
							 table->present, druid->present));
		return;
	}
	if (i >= evidence->own_fields ||
		!pgd_proof_total_difference(field, table, druid))
		return;
	like = lookalike(evidence, pair, value_of(field, druid), field);
	if (like || counted || some_sum_agrees(evidence, pair))
		observe(evidence, &evidence->symptoms[i], pair,
				psprintf("the table gives %s and Druid %s%s%s",
						 pgd_proof_total_text(field, table),
						 pgd_proof_total_text(field, druid),
						 like ? ", which is " : "", like ? like : ""));
}

static void
note_whole(PgdEvidence *evidence, const PgdPair *pair, bool whole)
{
	PgdRange *last = evidence->whole ? llast(evidence->whole) : NULL;
	MemoryContext bucket = MemoryContextSwitchTo(evidence->audit->context);

	/*
	 * A range is open, at PGD_TIME_MAX, until a bucket comes that is not whole.
	 */
	if (last && last->until == PGD_TIME_MAX && !whole)
		last->until = pair->range.since;
	else if (whole && (last == NULL || last->until != PGD_TIME_MAX))
	{
		last = palloc(sizeof(PgdRange));
		*last = (PgdRange){pair->range.since, PGD_TIME_MAX};
		evidence->whole = lappend(evidence->whole, last);
	}
	MemoryContextSwitchTo(bucket);
}

/* Where Druid has no count, retention shows only at the table's oldest edge. */
static bool
may_be_eroded(PgdEvidence *evidence, const PgdPair *pair)
{
	bool edge = !evidence->table_began;
	bool druid_is_earlier =
		evidence->druid_began ||
		(pair->table->rows > 0 &&
		 pair->druid->first <
			 pgd_calendar_floor(pgd_carry_unit(evidence->audit->serving),
								pair->table->first));

	evidence->table_began |= pair->table->rows > 0;
	evidence->druid_began |= pair->druid->rows > 0;
	return edge && druid_is_earlier && pair->druid->rows > 0 &&
		   !evidence->audit->countable && !some_sum_agrees(evidence, pair);
}

static void
visit(PgdAudit *audit, const PgdPair *pair)
{
	PgdEvidence *evidence = audit->arg;
	int64 table = pair->table->rows;
	int64 druid = pair->druid->rows;
	bool comparable = table > 0 && druid > 0 && !pair->ours &&
					  !pgd_adopted_filters(audit->serving);
	bool miscounted = false;

	for (int i = 1; i < evidence->own_fields && comparable; i++)
		if (((PgdField *) list_nth(audit->reading->fields, i))->column == NULL)
			miscounted |= check_count(evidence, pair, i);
	note_whole(evidence, pair,
			   !may_be_eroded(evidence, pair) && !pair->merged && table > 0 &&
				   (table >= druid || miscounted));

	if (table == 0 && pair->range.until > 0 && pair->range.since < END_OF_1970)
		observe(evidence, &evidence->misplaced, pair,
				psprintf("Druid has " INT64_FORMAT " rows", druid));
	if (druid < table && !pair->history && !miscounted &&
		(druid == 0 || audit->countable))
		observe(evidence, &evidence->missing, pair,
				psprintf("the table has " INT64_FORMAT
						 " rows and Druid " INT64_FORMAT,
						 table, druid));
	for (int i = 1; i < list_length(audit->reading->fields); i++)
		if (((PgdField *) list_nth(audit->reading->fields, i))->column &&
			(i >= evidence->own_fields ? table > 0
									   : comparable && !pair->history))
			check_field(evidence, pair, i, !audit->countable || miscounted,
						audit->countable && table == druid);
}

/*
 * In an adopted contract, a column that the spec merely left out was nobody's
 * choice.
 */
static void
add_unread_columns(PgdAudit *audit)
{
	const PgdDefinition *reading = audit->reading;
	List *read = pgd_json_texts(reading->settings, "adopted.inputs");

	read = list_concat(read, pgd_json_texts(reading->settings, "exclude"));
	each (PgdColumn, column,
		  pgd_json_get(reading->settings, "adopted") ? reading->shape->columns
													 : NIL)
		if (!pgd_definition_reads(reading, column) && !column->unique &&
			column->choice == PGD_CHOICE_NONE &&
			!pgd_text_in(column->name, read) &&
			!pgd_definition_field(reading, column->name) &&
			!pgd_adopted_flattens(audit->serving, column->name))
			pgd_audit_add_field(audit, column->name, column, NULL);
}

static void
read_report(PgdEvidence *evidence, const char *id)
{
	Jsonb *report =
		pgd_json_get(pgd_ask_overlord(evidence->audit->peer, "task/", id,
									  "/reports", "object"),
					 "ingestionStatsAndErrors.payload");
	Jsonb *counts = pgd_json_get(report, "rowStats.totals.buildSegments");
	char *text = pgd_json_print(report);
	int64 lost;

	counts = counts ? counts : pgd_json_get(report, "rowStats.buildSegments");
	lost = pgd_json_int(counts, "thrownAway") +
		   pgd_json_int(counts, "unparseable") +
		   pgd_json_int(report, "rowStats.determinePartitions.unparseable");
	if (!evidence->time_report &&
		(strstr(text, "Timestamp[") ||
		 (lost > 0 && !pgd_adopted_filters(evidence->audit->serving))))
		evidence->time_report =
			psprintf("task %s could not place " INT64_FORMAT
					 " rows in time, and took " INT64_FORMAT,
					 id, lost, pgd_json_int(counts, "processed"));
	if (!evidence->type_report &&
		pgd_json_int(counts, "processedWithError") > 0)
		evidence->type_report = psprintf(
			"task %s could not convert a value in " INT64_FORMAT " rows", id,
			pgd_json_int(counts, "processedWithError"));
}

/*
 * Our own tasks throw a row away when the table moves, and are checked anyway.
 */
static void
read_reports(PgdEvidence *evidence)
{
	int read = 0;

	each (Jsonb, task,
		  pgd_json_items(pgd_ask_overlord(
							 evidence->audit->peer,
							 "tasks?state=complete&max=200&datasource=",
							 evidence->audit->serving->datasource, "", "array"),
						 ""))
	{
		char *id = pgd_json_text(task, "id");
		char *type = pgd_json_text(task, "type");

		if (id && type && strncmp(type, "index", strlen("index")) == 0 &&
			!pgd_queue_is_task(id) && read++ < REPORTS_READ)
			read_report(evidence, id);
	}
}

PgdEvidence *
pgd_evidence_gather(PgdContract *contract)
{
	PgdEvidence *evidence = palloc0(sizeof(PgdEvidence));
	PgdAudit *audit = pgd_audit_open(contract);

	evidence->audit = audit;
	evidence->own_fields = list_length(audit->reading->fields);
	add_unread_columns(audit);
	each (PgdColumn, column, audit->reading->shape->columns)
		if (pgd_type_is_number(column->type) && !column->unique &&
			list_length(audit->reading->fields) < MaxHeapAttributeNumber)
			pgd_audit_add_field(audit, PGD_NO_COLUMN, column, "doubleSum");
	evidence->symptoms =
		palloc0(list_length(audit->reading->fields) * sizeof(PgdSymptom));

	audit->visit = visit;
	audit->arg = evidence;
	pgd_audit_run(audit, PGD_ALL_TIME);
	read_reports(evidence);
	return evidence;
}
