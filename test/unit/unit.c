/*
 * unit.c
 *		What the tables in this folder share.  Never installed.
 *
 * They are linked with the extension's own object files, and run in a backend.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "unit.h"

PG_MODULE_MAGIC;

/* Makes one assertion.  No text may have a tab or a line break. */
void
expect(const char *name, const char *got, const char *wanted)
{
	ereport(INFO, (errmsg("unit\t%s\t%s\t%s", name, got, wanted)));
}

void
expect_int(const char *name, int64 got, int64 wanted)
{
	expect(name, psprintf(INT64_FORMAT, got), psprintf(INT64_FORMAT, wanted));
}

/* Milliseconds since 1970 of a time in UTC, by PostgreSQL's own parser. */
int64
instant(const char *time)
{
	Timestamp parsed = DatumGetTimestamp(
		DirectFunctionCall3(timestamp_in, CStringGetDatum(time),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));

	return (parsed - SetEpochTimestamp()) / 1000;
}
