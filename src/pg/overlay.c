/*
 * overlay.c
 *		The source, with the rows put back that it lost during a quarantine.
 *
 * Every load reads through this.  Where a staged bucket is frozen, its rows
 * stand in for the table's up to the last time that they cover; everywhere
 * else, and nearly always, it is the table alone.  A staged value that its
 * column can no longer take is counted as one that Druid cannot hold.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/typcache.h"

#include "base/text.h"
#include "pg/overlay.h"
#include "pg/sql.h"

typedef struct Overlay
{
	PgdScan *outer;
	List *covered;	  /* of PgdRange */
	const List *lost; /* columns in which these rows had a value */
} Overlay;

/* Staged rows that are on their way to a scan. */
typedef struct Batch
{
	PgdScan *scan;
	const PgdShape *staged;
	List *columns; /* today's, that the scan reads; the time first */
} Batch;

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

/*
 * Can to_jsonb() take every value of a type, and give what jsonb_to_recordset()
 * turns back into that value?  An array in an array is read as a dimension.
 */
static bool
survives_jsonb(Oid type, bool in_array)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);
	TupleDesc members;
	Oid cast;

	if (base == JSONOID || base == JSONBOID)
		return base == JSONBOID && !in_array;
	if (OidIsValid(element))
		return !in_array && get_array_type(element) == base &&
			   survives_jsonb(element, true);
	if (!type_is_rowtype(base))
		return find_coercion_pathway(JSONOID, base, COERCION_EXPLICIT, &cast) !=
			   COERCION_PATH_FUNC;
	members = lookup_rowtype_tupdesc_copy(base, -1);
	for (int i = 0; i < members->natts; i++)
		if (!TupleDescAttr(members, i)->attisdropped &&
			!survives_jsonb(TupleDescAttr(members, i)->atttypid, false))
			return false;
	return true;
}

/* jsonb_to_recordset() reads such a string as a literal of the column's type. */
static bool
is_staged_as_text(const PgdColumn *column)
{
	return !survives_jsonb(column->type->oid, column->type->array);
}

/* SQL for a row of a scan, as it is staged. */
char *
pgd_overlay_row(const PgdShape *shape)
{
	List *values = NIL;

	each (PgdColumn, column, shape->columns)
		values = lappend(values,
						 psprintf("source.%s%s", quote_identifier(column->name),
								  is_staged_as_text(column) ? "::text" : ""));
	return psprintf("(SELECT to_jsonb(staged.*) FROM (SELECT %s) AS staged)",
					pgd_text_join(values, ", "));
}

static bool
pass_row(PgdScan *scan, PgdValue *values)
{
	Overlay *overlay = scan->arg;
	bool more;

	each (PgdRange, range, overlay->covered)
		if (values[0].whole >= range->since && values[0].whole < range->until)
			return true;
	for (int i = 0; overlay->lost && i < list_length(scan->fields); i++)
		if (list_member_ptr(overlay->lost,
							((PgdField *) list_nth(scan->fields, i))->column))
			values[i].bad = true;
	more = overlay->outer->visit(overlay->outer, values);
	scan->range.until = overlay->outer->range.until;
	return more;
}

static PgdColumn *
as_staged(const Batch *batch, const PgdColumn *column)
{
	each (PgdColumn, old, batch->staged->columns)
		if (old->id == column->id)
			return old;
	return NULL;
}

static bool
is_rewritten(const PgdColumn *old, const PgdColumn *column)
{
	return old->rewrites != column->rewrites ||
		   pgd_shape_changed_fact(old->facts, column->facts);
}

/* SQL for rows in $1 under today's names and types; some columns as null. */
static char *
as_table(const Batch *batch, const List *columns, const List *lost)
{
	List *outputs = NIL;
	List *inputs = NIL;

	each (PgdColumn, column, columns)
	{
		PgdColumn *old = as_staged(batch, column);
		const char *value = psprintf("NULL::%s%s", column->type->base,
									 column->type->array ? "[]" : "");

		if (old && !is_rewritten(old, column) && !list_member_ptr(lost, column))
		{
			value = quote_identifier(old->name);

			/* As json, the string that holds the text would itself be the value. */
			inputs = lappend(inputs, psprintf("%s %s", value,
											  old->type->oid == JSONOID
												  ? "text"
												  : column->type->name));
			value = psprintf("%s::%s", value, column->type->name);
		}
		outputs = lappend(outputs, psprintf("%s AS %s", value,
											quote_identifier(column->name)));
	}
	return psprintf("(SELECT %s FROM jsonb_to_recordset($1) AS batch (%s))",
					pgd_text_join(outputs, ", "), pgd_text_join(inputs, ", "));
}

static bool
skip_row(PgdScan *scan, PgdValue *values)
{
	return true;
}

/* In SQL_ASCII, a jsonb escape beyond ASCII is "not supported". */
static bool
blames_value(int sqlerrcode)
{
	int category = ERRCODE_TO_CATEGORY(sqlerrcode);

	return category == ERRCODE_DATA_EXCEPTION ||
		   category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   category == ERRCODE_FEATURE_NOT_SUPPORTED;
}

/* Does a column's type take the value that each of these rows has for it? */
static bool
takes_all(const Batch *batch, PgdColumn *column, const List *rows)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	PgdScan trial = {
		batch->scan->definition,
		list_make1(linitial(batch->scan->fields)),
		PGD_ALL_TIME,
		skip_row,
		.extra =
			psprintf("to_jsonb(%s IS NULL)", quote_identifier(column->name)),
		.from =
			as_table(batch, list_make2(linitial(batch->columns), column), NIL),
		.parameter = pgd_json("%J", rows)};
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		pgd_source_scan(&trial);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error && !blames_value(error->sqlerrcode))
		ReThrowError(error);
	return error == NULL;
}

/*
 * Adds each row to those that keep their value in a column, or to the others.
 */
static void
sift(const Batch *batch, PgdColumn *column, List *rows, List **keeping,
	 List **losing)
{
	const PgdColumn *old = as_staged(batch, column);
	int half = list_length(rows) / 2;

	if (is_rewritten(old, column))
		each (Jsonb, row, rows)
		{
			bool null = strcmp(pgd_json_type(pgd_json_field(row, old->name)),
							   "null") == 0;
			List **side = null ? keeping : losing;

			*side = lappend(*side, row);
		}
	else if (takes_all(batch, column, rows))
		*keeping = list_concat(*keeping, rows);
	else if (half == 0)
		*losing = list_concat(*losing, rows);
	else
	{
		sift(batch, column, list_truncate(list_copy(rows), half), keeping,
			 losing);
		sift(batch, column, list_copy_tail(rows, half), keeping, losing);
	}
}

/* Visits rows in groups that lose the same of the changed columns. */
static void
scan_rows(const Batch *batch, Jsonb *rows, const List *changed,
		  const List *lost)
{
	PgdScan *scan = batch->scan;
	List *keeping = NIL;
	List *losing = NIL;

	if (changed == NIL)
	{
		Overlay overlay = {scan, .lost = lost};
		PgdScan inner = {
			scan->definition, scan->fields,
			scan->range,	  pass_row,
			&overlay,		  .from = as_table(batch, batch->columns, lost),
			.parameter = rows};

		pgd_source_scan(&inner);
		return;
	}
	sift(batch, linitial(changed), pgd_json_items(rows, ""), &keeping, &losing);
	if (keeping)
		scan_rows(batch, pgd_json("%J", keeping), list_copy_tail(changed, 1),
				  lost);
	if (losing)
		scan_rows(batch, pgd_json("%J", losing), list_copy_tail(changed, 1),
				  lappend(list_copy(lost), linitial(changed)));
}

static void
scan_batch(PgdScan *scan, const PgdRow *stored)
{
	Batch batch = {scan, pgd_record_read(&pgd_shape_record,
										 pgd_row_json(stored, "shape"))};
	List *changed = NIL;

	each (PgdField, field, scan->fields)
		if (field->column)
			batch.columns =
				list_append_unique_ptr(batch.columns, field->column);
	each (PgdColumn, column, list_copy_tail(batch.columns, 1))
	{
		const PgdColumn *old = as_staged(&batch, column);

		/* A literal does not fit a composite type that has gained a member. */
		if (old && (is_rewritten(old, column) || is_staged_as_text(column) ||
					strcmp(old->type->name, column->type->name) != 0))
			changed = lappend(changed, column);
	}
	scan_rows(&batch, pgd_row_json(stored, "rows"), changed, NIL);
}

static void
scan_bucket(PgdScan *scan, int contract, int64 since)
{
	each (
		PgdRow, batch,
		pgd_sql(
			"SELECT id FROM druid.staged_batch WHERE contract = $1 AND since = $2",
			"im", contract, since))
	{
		MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
			CurrentMemoryContext, "pg_druid batch", ALLOCSET_DEFAULT_SIZES));

		each (
			PgdRow, stored,
			pgd_sql(
				"SELECT shape, rows FROM druid.staged_batch WHERE contract = $1 "
				"AND since = $2 AND id = $3",
				"iml", contract, since, pgd_row_int(batch, "id")))
			scan_batch(scan, stored);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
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
		scan_bucket(scan, contract, range->since);
}
