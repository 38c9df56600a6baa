/*
 * sample.c
 *		Reads a few values of a column, to tell seconds from milliseconds.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "source/sample.h"
#include "source/scan.h"
#include "util/compat.h"
#include "util/user.h"

#define SAMPLES 20

/* Returns some values as text, or NIL if the caller may not read them. */
static List *
sample(const PgdShape *shape, const char *value)
{
	MemoryContext caller = CurrentMemoryContext;
	bool owns = has_privs_of_role(GetUserId(), shape->owner);
	List *values = NIL;
	PgdSavedUser saved;

	/* A view's code is its owner's, and must not run as another role. */
	if (!owns && (shape->view || pg_class_aclcheck(shape->oid, GetUserId(),
												   ACL_SELECT) != ACLCHECK_OK))
		return NIL;
	pgd_user_switch(owns ? shape->owner : GetUserId(), &saved);
	SPI_connect();
	if (SPI_execute_plan(
			pgd_scan_prepare(
				shape,
				psprintf(
					"SELECT %s::text FROM %s WHERE %s IS NOT NULL LIMIT %d",
					value, pgd_shape_name(shape), value, SAMPLES),
				0),
			NULL, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not sample %s", pgd_shape_name(shape));
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		values = lappend(values, SPI_getvalue(SPI_tuptable->vals[i],
											  SPI_tuptable->tupdesc, 1));
	SPI_finish();
	pgd_user_restore(&saved);
	return values;
}

/* Does the source have a row that the current user may read? */
bool
pgd_sample_any(const PgdShape *shape)
{
	return sample(shape, "1") != NIL;
}

/*
 * Returns some values of a number or text column, the types that can be misread
 * as times.  NIL for any other column, and for NULL.
 */
List *
pgd_sample(const PgdShape *shape, const PgdColumn *column)
{
	if (column == NULL ||
		!(pgd_type_is_number(column->type) || pgd_type_is_string(column->type)))
		return NIL;
	return sample(shape, quote_identifier(column->name));
}
