/*
 * archive.c
 *		The rows of druid.archive: which buckets need no copy before a load empties
 *		their values of a dropped column.
 */
#include "postgres.h"

#include "catalog/archive.h"
#include "catalog/sql.h"

bool
pgd_archive_has(int contract, int revision, int64 start)
{
	return pgd_sql(
			   "SELECT FROM druid.archive WHERE contract = $1 AND revision = $2 AND since = $3",
			   "iim", contract, revision, start) != NIL;
}

/* datasource has the bucket's copy, and is NULL if it had no value to keep. */
void
pgd_archive_add(int contract, int revision, int64 start, const char *datasource)
{
	pgd_sql(
		"INSERT INTO druid.archive VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
		"iimt", contract, revision, start, datasource);
}
