/*
 * validate.c
 *		druid_validate: anyone's spec against a table.  No network, and no
 *		contract.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "base/text.h"
#include "model/meaning.h"
#include "model/structure.h"
#include "pg/catalog.h"
#include "pg/sample.h"
#include "pg/version.h"
#include "run/caller.h"
#include "run/validate.h"

List *
pgd_validate_meaning(const PgdForeign *spec, const PgdShape *shape)
{
	return pgd_meaning_check(
		spec, shape,
		pgd_sample(
			shape,
			pgd_foreign_field(spec, shape, spec->time_field, false).column));
}

static void
return_findings(FunctionCallInfo fcinfo, const List *findings,
				const char *layer)
{
	each (PgdFinding, finding, findings)
		pgd_caller_return(fcinfo,
						  pgd_json("[%s,%s,%s,%s,%s]", finding->severity,
								   finding->path, finding->message,
								   finding->fix, layer));
}

PG_FUNCTION_INFO_V1(pgd_validate);
Datum
pgd_validate(PG_FUNCTION_ARGS)
{
	PgdShape *shape;
	PgdForeign *spec;

	pgd_version_check(ERROR);
	shape = PG_ARGISNULL(0) ? NULL : pgd_catalog_shape(PG_GETARG_OID(0));
	spec = pgd_foreign_read(PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1));

	if (shape == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("a spec cannot be checked against this relation"),
			 errhint(
				 "Name a table, view, materialized view or foreign table that is not "
				 "temporary.")));
	pgd_caller_result(fcinfo);
	return_findings(fcinfo, pgd_structure_check(spec), "structure");
	return_findings(fcinfo, pgd_validate_meaning(spec, shape), "meaning");
	return (Datum) 0;
}
