/*
 * totals.c
 *		druid_verify: the table against Druid, for each bucket and column.
 *
 * ok is null where the two cannot be expected to agree, and the note says why.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/text.h"
#include "model/adopted.h"
#include "model/meaning.h"
#include "model/proof.h"
#include "run/audit.h"
#include "run/caller.h"

#define HISTORY                                                                \
	"history: the table no longer has these rows, or a rule in Druid drops them"
#define MERGED "Druid has rolled this bucket up with its neighbours"
#define FILTERED "the adopted spec filters rows"
#define UNCOUNTED "these segments are rolled up, and have no count"

typedef struct Measure
{
	const char *column;
	const char *what;
	bool ok;
	const char *postgres;
	const char *druid;
	const char *excuse; /* if the two differ */
} Measure;

static void
put(const PgdAudit *audit, int64 start, Measure m)
{
	const char *excuse = m.ok ? NULL : m.excuse;

	pgd_caller_return(audit->arg,
					  pgd_json("[%s,%s,%s,%s,%s,%s,%s]",
							   pgd_calendar_sql(start), m.column, m.what,
							   excuse ? NULL
							   : m.ok ? "true"
									  : "false",
							   m.postgres, m.druid, excuse));
}

static char *
whole(int64 number)
{
	return psprintf(INT64_FORMAT, number);
}

static void
visit(PgdAudit *audit, const PgdPair *pair)
{
	const char *excuse = pair->merged						   ? MERGED
						 : pair->history					   ? HISTORY
						 : pgd_adopted_filters(audit->serving) ? FILTERED
															   : NULL;
	bool uncounted = !audit->countable && !pair->ours && pair->druid->rows > 0;
	const char *count_excuse =
		excuse || !uncounted || pair->druid->rows > pair->table->rows
			? excuse
			: UNCOUNTED;

	put(audit, pair->range.since,
		(Measure){NULL, "rows", pair->table->rows == pair->druid->rows,
				  whole(pair->table->rows), whole(pair->druid->rows),
				  count_excuse});
	for (int i = 1; i < list_length(audit->reading->fields); i++)
	{
		const PgdField *field = list_nth(audit->reading->fields, i);
		const PgdTotal *table = list_nth(pair->table->totals, i);
		const PgdTotal *druid = list_nth(pair->druid->totals, i);
		Measure m = {field->name,
					 "values",
					 !pgd_proof_total_difference(field, table, druid),
					 pgd_proof_total_text(field, table),
					 pgd_proof_total_text(field, druid),
					 excuse};

		if (m.postgres == NULL)
			continue;
		if (field->aggregator)
			m.what = field->aggregator->fold == PGD_FOLD_SUM   ? "sum"
					 : field->aggregator->fold == PGD_FOLD_MIN ? "min"
															   : "max";
		else if (uncounted && !excuse &&
				 (table->present > 0) == (druid->present > 0))
			m.excuse = UNCOUNTED;
		put(audit, pair->range.since, m);
	}
}

/* One row for each stretch of segments that store a column alike. */
static void
verify_types(const PgdAudit *audit)
{
	each (PgdField, field, list_copy_tail(audit->reading->fields, 1))
	{
		PgdStored *stored = pgd_segments_column(audit->segments, field->name);
		const char *expected = pgd_proof_stored_type(field);

		each (PgdRun, run, stored ? stored->runs : NIL)
		{
			bool lossy = false;

			if (field->column && !field->path &&
				(field->aggregator == NULL || field->aggregator->stored))
				pgd_meaning_coercion(field->column->type, run->type, &lossy);
			put(audit, run->range.since,
				(Measure){field->name, "type",
						  !lossy && (!expected ||
									 pg_strcasecmp(expected, run->type) == 0),
						  field->column ? field->column->type->name : "count",
						  run->type});
		}
	}
}

PG_FUNCTION_INFO_V1(pgd_compare_totals);
Datum
pgd_compare_totals(PG_FUNCTION_ARGS)
{
	PgdAudit *audit = pgd_audit_open(pgd_caller_contract(fcinfo, PGD_TO_READ));
	PgdRange range = pgd_caller_range(fcinfo);

	pgd_caller_result(fcinfo);
	audit->visit = visit;
	audit->arg = fcinfo;
	pgd_audit_run(audit, range);
	verify_types(audit);
	return (Datum) 0;
}
