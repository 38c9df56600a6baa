/*
 * validate.c
 *		druid_validate: checks any spec against a table, without calling Druid.
 */
#include "postgres.h"

#include "api/validate.h"
#include "catalog/extension.h"
#include "druid/spec_check.h"
#include "inspect/spec_check_table.h"
#include "source/read_shape.h"
#include "source/sample.h"
#include "util/compat.h"
#include "util/srf.h"

/* Samples the table's time column, and returns the spec's PgdFindings. */
List *
pgd_validate_against_table(const PgdParsedSpec *spec, const PgdShape *shape)
{
	return pgd_spec_check_table(
		spec, shape,
		pgd_sample(
			shape,
			pgd_parsed_field(spec, shape, spec->time_field, false).column));
}

static void
return_findings(FunctionCallInfo fcinfo, const List *findings,
				const char *layer)
{
	foreach_ptr(PgdFinding, finding, findings)
		pgd_srf_add_row(fcinfo, pgd_json("[%s,%s,%s,%s,%s]", finding->severity,
										 finding->path, finding->message,
										 finding->fix, layer));
}

PG_FUNCTION_INFO_V1(pgd_validate);
Datum
pgd_validate(PG_FUNCTION_ARGS)
{
	PgdShape *shape;
	PgdParsedSpec *spec;

	pgd_extension_check_version(ERROR);
	shape = PG_ARGISNULL(0) ? NULL : pgd_read_shape(PG_GETARG_OID(0));
	spec = pgd_spec_parse(PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1));

	if (shape == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("a spec cannot be checked against this relation"),
			 errhint(
				 "Name a table, view, materialized view or foreign table that is not "
				 "temporary.")));
	InitMaterializedSRF(fcinfo, 0);
	return_findings(fcinfo, pgd_spec_check(spec), "structure");
	return_findings(fcinfo, pgd_validate_against_table(spec, shape), "meaning");
	return (Datum) 0;
}
