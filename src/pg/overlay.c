/*
 * overlay.c
 *		The source, with the rows put back that it lost during a quarantine.
 *
 * Every load reads through this.  Where a staged bucket is frozen, its rows
 * stand in for the table's up to the last time that they cover; everywhere
 * else, and nearly always, it is the table alone.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/text.h"
#include "pg/overlay.h"
#include "pg/sql.h"

typedef struct Overlay
{
	PgdScan *outer;
	List *covered; /* of PgdRange */
} Overlay;

/* Rows that were staged under another clock belong in other buckets. */
char *
pgd_overlay_clock(const PgdDefinition *definition)
{
	const PgdColumn *time = ((PgdField *) linitial(definition->fields))->column;

	return pgd_json_print(
		pgd_json("[%l,%d,%j,%j]", time->id, time->rewrites,
				 pgd_json_get(definition->settings, "time_format"),
				 pgd_json_get(definition->settings, "time_zone")));
}

static bool
pass_row(PgdScan *scan, PgdValue *values)
{
	Overlay *overlay = scan->arg;
	bool more;

	each (PgdRange, range, overlay->covered)
		if (values[0].whole >= range->since && values[0].whole < range->until)
			return true;
	more = overlay->outer->visit(overlay->outer, values);
	scan->range.until = overlay->outer->range.until;
	return more;
}

/* The column of an older shape that has this one's values. */
static PgdColumn *
as_staged(const PgdShape *staged, const PgdColumn *column)
{
	each (PgdColumn, old, staged->columns)
		if (old->id == column->id && old->rewrites == column->rewrites &&
			!pgd_shape_changed_fact(old->facts, column->facts))
			return old;
	return NULL;
}

/* A batch under today's names and types; what has changed since is null. */
static char *
batch_as_table(const PgdScan *scan, const PgdShape *staged)
{
	List *columns = NIL;
	List *outputs = NIL;
	List *inputs = NIL;

	each (PgdField, field, scan->fields)
		if (field->column)
			columns = list_append_unique_ptr(columns, field->column);
	each (PgdColumn, column, columns)
	{
		PgdColumn *old = as_staged(staged, column);
		const char *value = psprintf("NULL::%s%s", column->type->base,
									 column->type->array ? "[]" : "");

		if (old)
		{
			value = quote_identifier(old->name);
			inputs =
				lappend(inputs, psprintf("%s %s", value, column->type->name));
		}
		outputs = lappend(outputs, psprintf("%s AS %s", value,
											quote_identifier(column->name)));
	}
	return psprintf("(SELECT %s FROM jsonb_to_recordset($1) AS batch (%s))",
					pgd_text_join(outputs, ", "), pgd_text_join(inputs, ", "));
}

static void
scan_batch(PgdScan *scan, int contract, int64 since, int64 id)
{
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "pg_druid batch", ALLOCSET_DEFAULT_SIZES));
	PgdRow *batch = pgd_sql_first(pgd_sql(
		"SELECT shape, rows FROM druid.staged_batch WHERE contract = $1 "
		"AND since = $2 AND id = $3",
		"iml", contract, since, id));
	Overlay overlay = {scan};
	PgdScan inner = {scan->definition, scan->fields, scan->range, pass_row,
					 &overlay};

	if (batch)
	{
		inner.from =
			batch_as_table(scan, pgd_record_read(&pgd_shape_record,
												 pgd_row_json(batch, "shape")));
		inner.parameter = pgd_row_json(batch, "rows");
		pgd_source_scan(&inner);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* Like pgd_source_scan(), for a scan with no extra value. */
void
pgd_overlay_scan(PgdScan *scan, int contract)
{
	List *frozen =
		pgd_sql("SELECT since, tally FROM druid.staged_bucket "
				"WHERE contract = $1 AND frozen AND clock = $2 "
				"AND until > $3 AND since < $4",
				"itmm", contract, pgd_overlay_clock(scan->definition),
				scan->range.since, scan->range.until);
	Overlay overlay = {scan};
	PgdScan table = {scan->definition, scan->fields, scan->range, pass_row,
					 &overlay};

	scan->context = CurrentMemoryContext;
	each (PgdRow, bucket, frozen)
	{
		PgdRange *range = palloc(sizeof(PgdRange));

		*range =
			(PgdRange){pgd_row_instant(bucket, "since"),
					   pgd_json_int(pgd_row_json(bucket, "tally"), "last") + 1};
		overlay.covered = lappend(overlay.covered, range);
	}
	pgd_source_scan(&table);
	scan->timeless = table.timeless;

	each (PgdRange, range, overlay.covered)
		each (PgdRow, batch,
			  pgd_sql("SELECT id FROM druid.staged_batch WHERE contract = $1 "
					  "AND since = $2",
					  "im", contract, range->since))
			scan_batch(scan, contract, range->since, pgd_row_int(batch, "id"));
}
