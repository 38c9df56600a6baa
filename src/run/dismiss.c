/*
 * dismiss.c
 *		druid_dismiss: a person has read an alert, and wants nothing done.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "pg/sql.h"
#include "pg/version.h"

PG_FUNCTION_INFO_V1(pgd_dismiss);
Datum
pgd_dismiss(PG_FUNCTION_ARGS)
{
	int64 id = PG_ARGISNULL(0) ? 0 : PG_GETARG_INT64(0);

	pgd_version_check(ERROR);
	if (!pgd_sql(
			"UPDATE druid.alert a SET dismissed = dismissed OR closed_at IS NULL, closed_at "
			"= coalesce(closed_at, clock_timestamp()) FROM druid.standing c WHERE a.id = $1 "
			"AND c.id = a.contract AND pg_has_role($2, coalesce(c.owner, 0), 'USAGE') "
			"RETURNING 1",
			"lo", id, GetUserId()))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("alert " INT64_FORMAT
							   " does not exist, or is not yours",
							   id),
						errhint("druid.alerts lists the ids.")));
	PG_RETURN_VOID();
}
