/*
 * verify.c
 *		druid_verify: compares the table with Druid, by bucket and column.
 *
 * ok is null where the two cannot be expected to agree, and the note says why.
 */
#include "postgres.h"

#include "api/caller.h"
#include "druid/broker.h"
#include "druid/totals.h"
#include "inspect/compare.h"
#include "inspect/spec_check_table.h"
#include "model/overrides.h"
#include "util/compat.h"
#include "util/srf.h"

#define HISTORY                                                                \
	"history: the table no longer has these rows, or a rule in Druid drops them"
#define COMPACTED "Druid has rolled this bucket up with its neighbours"
#define ROUNDED "compaction has rounded these segments' times"
#define FILTERED "the adopted spec filters rows"
#define UNCOUNTED "these segments are rolled up, and have no count"

typedef struct Measure
{
	const char *column;
	const char *what;
	bool ok;
	const char *postgres;
	const char *druid;
	const char *note; /* why the two may differ, or NULL */
} Measure;

static void
return_measure(const PgdComparison *comparison, int64 start, Measure m)
{
	const char *note = m.ok ? NULL : m.note;

	pgd_srf_add_row(comparison->arg,
					pgd_json("[%s,%s,%s,%s,%s,%s,%s]", pgd_calendar_sql(start),
							 m.column, m.what,
							 note	? NULL
							 : m.ok ? "true"
									: "false",
							 m.postgres, m.druid, note));
}

static char *
number_text(int64 number)
{
	return psprintf(INT64_FORMAT, number);
}

static void
return_checksum(const PgdComparison *comparison, const PgdBucketPair *pair,
				const char *column, int64 table, int64 druid, const char *note)
{
	return_measure(comparison, pair->range.since,
				   (Measure){column, "checksum", table == druid,
							 number_text(table), number_text(druid), note});
}

static void
visit(PgdComparison *comparison, const PgdBucketPair *pair)
{
	const char *note = pair->compacted								? COMPACTED
					   : pair->history								? HISTORY
					   : pgd_overrides_filters(comparison->serving) ? FILTERED
																	: NULL;
	bool uncounted =
		!comparison->countable && !pair->ours && pair->druid->rows > 0;
	const char *count_note =
		note || !uncounted || pair->druid->rows > pair->table->rows ? note
																	: UNCOUNTED;
	bool explained = pair->table->rows != pair->druid->rows;

	return_measure(comparison, pair->range.since,
				   (Measure){NULL, "rows",
							 pair->table->rows == pair->druid->rows,
							 number_text(pair->table->rows),
							 number_text(pair->druid->rows), count_note});
	for (int i = 1; i < list_length(comparison->reading->fields); i++)
	{
		const PgdField *field = list_nth(comparison->reading->fields, i);
		const PgdTotal *table = list_nth(pair->table->totals, i);
		const PgdTotal *druid = list_nth(pair->druid->totals, i);
		Measure m = {field->name,
					 "values",
					 !pgd_totals_field_difference(field, table, druid),
					 pgd_totals_field_text(field, table),
					 pgd_totals_field_text(field, druid),
					 note};

		if (m.postgres == NULL)
			continue;
		if (field->aggregator)
			m.what = field->aggregator->fold == PGD_FOLD_SUM   ? "sum"
					 : field->aggregator->fold == PGD_FOLD_MIN ? "min"
															   : "max";
		else if (uncounted && !note &&
				 (table->present > 0) == (druid->present > 0))
			m.note = UNCOUNTED;
		return_measure(comparison, pair->range.since, m);
		if (table->checked)
			return_checksum(comparison, pair, field->name, table->checksum,
							druid->checksum,
							note || !uncounted ? note : UNCOUNTED);
		explained |= !m.ok || table->checksum != druid->checksum;
	}

	/* This one is for a wrong time, or values in the wrong rows, which no other shows. */
	if (!explained && pair->druid->checked)
		return_checksum(comparison, pair, PGD_TIME_FIELD, pair->table->checksum,
						pair->druid->checksum,
						note			? note
						: uncounted		? UNCOUNTED
						: pair->rounded ? ROUNDED
										: NULL);
}

/* Returns one row for each run of segments that give a column one type. */
static void
verify_types(const PgdComparison *comparison)
{
	foreach_ptr(PgdField, field, list_copy_tail(comparison->reading->fields, 1))
	{
		PgdSegmentColumn *stored =
			pgd_segments_column(comparison->segments, field->name);
		const char *expected = pgd_broker_stored_type(field);

		foreach_ptr(PgdColumnRun, run, stored ? stored->runs : NIL)
		{
			bool lossy = false;

			if (field->column && !field->path &&
				(field->aggregator == NULL || field->aggregator->stored))
				pgd_spec_coercion(field->column->type, run->type, &lossy);
			return_measure(
				comparison, run->range.since,
				(Measure){field->name, "type",
						  !lossy && (!expected ||
									 pg_strcasecmp(expected, run->type) == 0),
						  field->column ? field->column->type->name : "count",
						  run->type});
		}
	}
}

/* druid_verify() */
PG_FUNCTION_INFO_V1(pgd_compare_totals);
Datum
pgd_compare_totals(PG_FUNCTION_ARGS)
{
	PgdComparison *comparison =
		pgd_comparison_open(pgd_caller_contract(fcinfo, PGD_TO_READ));
	PgdRange range = pgd_caller_range(fcinfo);

	InitMaterializedSRF(fcinfo, 0);
	comparison->visit = visit;
	comparison->arg = fcinfo;
	pgd_comparison_run(comparison, range);
	verify_types(comparison);
	return (Datum) 0;
}
